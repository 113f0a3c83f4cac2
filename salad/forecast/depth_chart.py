"""Project each player's availability, and each team's lineup from its depth chart, for the rest of a season."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from salad.features.history import History
from salad.features.lineups import USUAL_DEFENCEMEN, USUAL_FORWARDS, LineupOverrides, Lineups
from salad.features.matrix import Featurizer
from salad.features.playoff_race import RESTING_GAMES
from salad.features.pregame import assign_rested_dates
from salad.features.projected.candidates import RECENT_GAMES, Appearances
from salad.features.skater_ratings import FORECAST_RATING, WINS_PER_GOAL_PER_GAME
from salad.features.timeline import GameWindow
from salad.hockey.calendar import LAST_SEASON, get_planned_game_count, get_season_end

DAYS_PER_GAME = 2.2
# A regular who has missed m games in a row misses k more with probability (m + 2) / (m + 2 + k). This, and the
# 30 games for a player with no appearance this season, were fitted on the seasons 2009 to 2018.
ABSENCE_OFFSET_GAMES = 2
UNSEEN_PLAYER_MISSED_GAMES = 30
BACKUP_IDLE_GAMES = 6  # consecutive games that a healthy backup may not play
# The `until` of a player who is out for the rest of the season.
SEASON_ENDING_DATE = pd.Timestamp(get_season_end(LAST_SEASON))

DEPTH_ORDER_COLUMN = "minutes.decay25"
MAX_GOALIES = 5
# A goalie's workload is his share of his team's starts while he is available.
WORKLOAD_HALF_LIFE_GAMES = 20
MAX_GAP_DAYS = 14  # a longer gap between two of his games is an injury or an off-season, and is clipped
WORKLOAD_PRIOR_GAMES = 14
CALL_UP_WORKLOAD = 0.03  # the workload of a new or replacement-level goalie
# Unreported absences are listed only for these goalies, and for skaters in this top share of the lineup slots.
MIN_REGULAR_WORKLOAD = 0.25
REGULAR_SLOT_SHARE = 2 / 3
PLAYOFF_WORKLOAD_POWER = 4  # the busier goalie gets most of the playoffs' starts


def _build_empty_reports() -> pd.DataFrame:
    """Return an empty frame with the columns `player_id`, `team`, `status`, `until` and `p_play`."""
    dtypes = {
        "player_id": "int64",
        "team": "str",
        "status": "str",
        "until": "datetime64[us]",
        "p_play": "float64",
    }
    return pd.DataFrame(columns=list(dtypes)).astype(dtypes)


@dataclass(frozen=True)
class RosterState:
    """The rosters and reports that supplement past games. All fields are empty in a replay of a past day."""

    squads: pd.DataFrame = field(default_factory=_build_empty_reports)
    """The `team` and `player_id` of each player on a stored roster."""
    reports: pd.DataFrame = field(default_factory=_build_empty_reports)
    """At most one report for each player, from `DayNews.select_season_reports`."""
    teams_with_known_injuries: frozenset[str] = frozenset()
    lineup_overrides: LineupOverrides = field(default_factory=LineupOverrides)
    """The lineup projection's input for the next game."""


def list_team_players(
    history: History, appearances: pd.DataFrame, day: pd.Timestamp, roster_state: RosterState, goalies: bool
) -> pd.DataFrame:
    """Return the skaters, or the goalies if `goalies`, who belong to a team on `day`, with consecutive games `missed`.

    `season` is that of the player's last row in `appearances`, or NaN if he has none. `status`, `until` and `p_play`
    come from `roster_state.reports`.
    """
    past_appearances = appearances[
        (appearances["date"] < day) & (appearances["season"] >= history.season - 1)
    ]
    last_games = _get_last_appearances(history, past_appearances, roster_state, goalies)
    reports = roster_state.reports.set_index("player_id").reindex(last_games.index)
    roster_team = roster_state.squads.set_index("player_id")["team"].reindex(last_games.index)
    team = reports["team"].fillna(roster_team).fillna(last_games["team"])
    players = last_games.assign(team=team).join(reports[["status", "until", "p_play"]])

    team_past = history.teams.before(team, pd.Series(day, team.index))
    games_since = _slice_games_since_appearance(history, team_past, players)
    missed = pd.Series(_count_missed_games(history, games_since, past_appearances["game_id"]), team.index)
    if goalies:
        may_be_unlisted_backup = team.isin(_find_teams_without_listed_backup(past_appearances))
        missed = (missed - BACKUP_IDLE_GAMES * may_be_unlisted_backup).clip(lower=0)

    # Without a roster, last season's players are kept until the team has played in the new season.
    is_from_last_season = last_games["season"] < history.season
    has_likely_left = (team_past.in_season(history.season).games > 0) | (games_since.games >= RECENT_GAMES)
    is_listed = roster_team.notna() | reports["status"].notna()
    missed += UNSEEN_PLAYER_MISSED_GAMES * (is_from_last_season & has_likely_left & ~is_listed)

    injuries_are_known = team.isin(roster_state.teams_with_known_injuries)
    is_available = reports["status"].isin(["in", "start"]) | (team != last_games["team"])
    is_available |= roster_team.notna() & injuries_are_known & reports["status"].isna()
    # A roster omits long-term absences, so only an injury list can confirm that a player has left the team.
    is_off_roster = team.isin(roster_state.squads["team"]) & ~is_listed
    has_left = is_off_roster & (injuries_are_known | is_from_last_season)
    missed = missed.mask(is_available, 0).mask(is_off_roster, missed.clip(lower=1))
    return players.assign(missed=missed)[team.notna() & ~has_left].reset_index()


def _get_last_appearances(
    history: History, past_appearances: pd.DataFrame, roster_state: RosterState, goalies: bool
) -> pd.DataFrame:
    """Return each player's last row of `past_appearances` by `player_id`, or NaN if he is only in `roster_state`."""
    last_games = past_appearances.drop_duplicates("player_id", keep="last").set_index("player_id")
    listed_ids = pd.concat([roster_state.squads["player_id"], roster_state.reports["player_id"]])
    position = listed_ids.map(history.tables.players["position"])
    matching_ids = listed_ids[position.notna() & (position.eq("G") == goalies)]
    player_ids = last_games.index.union(matching_ids.unique()).rename("player_id")
    return last_games.filter(["team", "season", "date", "is_defence"]).reindex(player_ids)


def _find_teams_without_listed_backup(past_appearances: pd.DataFrame) -> pd.Index:
    """Return the teams with one goalie in their last game of `past_appearances`. Some sources omit the backup."""
    in_last_game = past_appearances[
        past_appearances["date"] == past_appearances.groupby("team")["date"].transform("max")
    ]
    goalies_listed = in_last_game.groupby("team").size()
    return goalies_listed.index[goalies_listed == 1]


def _slice_games_since_appearance(
    history: History, team_past: GameWindow, players: pd.DataFrame
) -> GameWindow:
    """Restrict each window of `team_past` to the games after the `date` in the same row of `players`."""
    day_after = players["date"].fillna(history.tables.games["date"].min()) + pd.Timedelta(days=1)
    start_index = history.teams.before(players["team"], day_after).stop
    return GameWindow(team_past.rows, np.minimum(start_index, team_past.stop), team_past.stop)


def _count_missed_games(history: History, games: GameWindow, box_score_game_ids: pd.Series) -> np.ndarray:
    """Count the current-season games in each window of `games` that are in `box_score_game_ids`, except rest games."""
    rows = history.teams.rows
    games_left = get_planned_game_count(history.season) - rows.groupby(["team", "season"]).cumcount()
    is_rest_window = ~rows["playoff"] & (games_left <= RESTING_GAMES)
    is_counted = (
        rows["season"].eq(history.season) & rows["game_id"].isin(box_score_game_ids) & ~is_rest_window
    )
    return games.total(is_counted.to_numpy()[:, None])[:, 0]


def compute_availability(players: pd.DataFrame, days: pd.DatetimeIndex) -> np.ndarray:
    """Return the probability that each of `players`, rows of `list_team_players`, is available on each of `days`."""
    is_reported = players["status"].isin(["out", "doubtful"]).to_numpy()[:, None]
    missed = players["missed"].to_numpy(float)[:, None]
    absence_length = np.maximum(missed, is_reported) + ABSENCE_OFFSET_GAMES
    # A reported absence includes the next game. An unreported one may end before it.
    additional_games = (days - days[0]).days.to_numpy() / DAYS_PER_GAME + ~is_reported
    is_out = np.where(is_reported | (missed > 0), absence_length / (absence_length + additional_games), 0)

    until = players["until"].to_numpy()[:, None]
    is_out = np.where(is_reported & ~np.isnat(until), days.to_numpy() <= until, is_out)
    return 1 - is_out * (1 - players[["p_play"]].fillna(0).to_numpy())


def describe_absences(players: pd.DataFrame) -> list[str]:
    """Return the `basis` text for each of `players`, from his `status`, `until` and `missed`."""
    phrases = []
    for player in players.itertuples():
        if pd.isna(player.status):
            phrases.append(f"has missed {player.missed:.0f} in a row")
        elif pd.isna(player.until):
            phrases.append(f"{player.status}, with no return date")
        elif player.until == SEASON_ENDING_DATE:
            phrases.append("out for the season")
        else:
            phrases.append(f"{player.status} through {player.until:%Y-%m-%d}")
    return phrases


class SeasonLineups:
    """The expected lineups of `teams` on each of `days`, from the games before `day` and `roster_state`.

    `teams` are franchise codes. The `days` after `last_regular_day` are the playoffs.
    """

    def __init__(
        self,
        featurizer: Featurizer,
        teams: pd.Index,
        day: pd.Timestamp,
        days: pd.DatetimeIndex,
        last_regular_day: pd.Timestamp,
        roster_state: RosterState,
    ) -> None:
        self.featurizer = featurizer
        self.history = featurizer.history
        self.teams = teams
        self.day = day
        self.days = days
        self.last_regular_day = last_regular_day
        self.roster_state = roster_state

    @cached_property
    def skaters(self) -> pd.DataFrame:
        """All skaters in depth chart order, with each one's `goals` per game above replacement."""
        skaters = self._list_players(self.featurizer.lineup_projector.skaters.appearances)
        is_listed_defence = skaters["player_id"].map(self.history.tables.players["position"]).eq("D")
        skaters["is_defence"] = skaters["is_defence"].fillna(is_listed_defence).astype(bool)
        skater_ratings = self.featurizer.get_family("roster").skater_ratings(skaters)
        skaters = skaters.assign(
            goals=skater_ratings[FORECAST_RATING] / WINS_PER_GOAL_PER_GAME,
            # A training camp roster includes many players who will be cut.
            is_established=skaters["season"].notna() | skaters["status"].notna(),
            minutes=skater_ratings[DEPTH_ORDER_COLUMN],
        )
        return skaters.sort_values(
            ["is_established", "minutes", "player_id"], ascending=False, ignore_index=True
        )

    @cached_property
    def goalies(self) -> pd.DataFrame:
        """Up to `MAX_GOALIES` goalies per team, with each one's `workload` and `goals` per game above replacement."""
        goalies = self._list_players(self.featurizer.lineup_projector.starters.appearances)
        war = self.featurizer.get_family("goalie").compute_features(goalies)["war"]
        goalies = goalies.assign(
            goals=war / WINS_PER_GOAL_PER_GAME, workload=self._estimate_workload(goalies)
        )
        expected_workload = goalies["workload"] * compute_availability(goalies, self.days).mean(axis=1)
        by_workload = goalies.loc[expected_workload.sort_values(ascending=False, kind="stable").index]
        return by_workload.groupby("team").head(MAX_GOALIES).reset_index(drop=True)

    @cached_property
    def dress_probabilities(self) -> np.ndarray:
        """The probability of dressing, by row of `skaters` and day. Lineup slots are filled in depth chart order."""
        skaters = self.skaters
        available = compute_availability(skaters, self.days)
        groups = [skaters["team"], skaters["is_defence"]]
        slots_filled_above = pd.DataFrame(available).groupby(groups).cumsum().to_numpy() - available
        return (_count_lineup_slots(skaters)[:, None] - slots_filled_above).clip(0, available)

    @cached_property
    def start_probabilities(self) -> np.ndarray:
        """The probability of starting, by row of `goalies` and day. Available goalies split starts by `workload`."""
        goalies = self.goalies
        slots = (goalies["side"].to_numpy(), goalies.groupby("team").cumcount().to_numpy())
        shape = (len(self.teams), MAX_GOALIES, len(self.days))
        power = np.where(self.days > self.last_regular_day, PLAYOFF_WORKLOAD_POWER, 1)
        available = np.zeros(shape)
        available[slots] = compute_availability(goalies, self.days)
        weights = np.zeros(shape)
        weights[slots] = goalies[["workload"]].to_numpy() ** power

        probabilities = np.zeros(shape)
        for is_available in np.array(list(product([False, True], repeat=MAX_GOALIES)))[:, :, None]:
            p_subset = np.where(is_available, available, 1 - available).prod(axis=1, keepdims=True)
            available_weights = weights * is_available
            total_weight = available_weights.sum(axis=1, keepdims=True) + CALL_UP_WORKLOAD**power
            probabilities += p_subset * available_weights / total_weight
        return probabilities[slots]

    def compute_goal_contributions(self) -> dict[str, pd.DataFrame]:
        """Return `skater_goals` and `goalie_goals` per game above replacement, each by day and team."""
        return {
            "skater_goals": self._sum_goals_by_day_and_team(self.skaters, self.dress_probabilities),
            "goalie_goals": self._sum_goals_by_day_and_team(self.goalies, self.start_probabilities),
        }

    def average_lineups(self) -> Lineups:
        """Return the lineups with each player's `chance` averaged over `days`."""
        skaters = self.skaters.assign(chance=self.dress_probabilities.mean(axis=1))
        goalies = self.goalies.assign(chance=self.start_probabilities.mean(axis=1))
        return Lineups(skaters[skaters["chance"] > 0].reset_index(drop=True), goalies)

    def list_absences(self, games: pd.DataFrame) -> pd.DataFrame:
        """Return the reported players and the absent regulars, with the expected `games_out` among `games`."""
        skaters = self.skaters
        is_missing = skaters["missed"] > 0
        available_above = (~is_missing).groupby([skaters["team"], skaters["is_defence"]]).cumsum()
        skaters = skaters.assign(
            is_regular=available_above < _count_lineup_slots(skaters) * REGULAR_SLOT_SHARE
        )
        goalies = self.goalies.assign(is_regular=self.goalies["workload"] >= MIN_REGULAR_WORKLOAD)
        players = pd.concat([skaters, goalies], ignore_index=True)
        is_reported = players["status"].isin(["out", "doubtful"])
        has_played = players["season"] == self.history.season
        players = players[is_reported | (players["is_regular"] & has_played & (players["missed"] > 0))]

        games_by_day = pd.crosstab(games["team"], games["date"])
        games_by_day = games_by_day.reindex(index=players["team"], columns=self.days, fill_value=0)
        games_out = ((1 - compute_availability(players, self.days)) * games_by_day.to_numpy()).sum(axis=1)
        players = players.assign(games_out=games_out, basis=describe_absences(players))
        return players.sort_values("games_out", ascending=False, ignore_index=True)

    def _sum_goals_by_day_and_team(self, players: pd.DataFrame, probabilities: np.ndarray) -> pd.DataFrame:
        """Return the `goals` of `players`, weighted by `probabilities` and summed by day and team."""
        goals = pd.DataFrame(probabilities * players[["goals"]].to_numpy(), columns=self.days)
        return goals.groupby(players["team"]).sum().reindex(self.teams).T

    def _list_players(self, appearances: Appearances) -> pd.DataFrame:
        """Return the skaters or goalies of `appearances` who belong to `teams`, with the team's index as `side`."""
        players = list_team_players(
            self.history, appearances.by_player.rows, self.day, self.roster_state, appearances.goalies
        )
        players = assign_rested_dates(players, self.day).assign(side=self.teams.get_indexer(players["team"]))
        return players[players["side"] >= 0].reset_index(drop=True)

    def _estimate_workload(self, goalies: pd.DataFrame) -> np.ndarray:
        """Estimate the share of team games that each of `goalies` starts while he is available."""
        timeline = self.history.goalies
        gap_days = timeline.rows.groupby("player_id")["date"].diff().dt.days
        team_games = np.fmin(gap_days, MAX_GAP_DAYS) / DAYS_PER_GAME
        past = timeline.before(goalies["player_id"], goalies["as_of"])
        by_game = np.column_stack([timeline.rows["starter"], team_games])
        starts, games = past.decayed(by_game, WORKLOAD_HALF_LIFE_GAMES, self.history.season).T
        return np.maximum(starts / (games + WORKLOAD_PRIOR_GAMES), CALL_UP_WORKLOAD)


def _count_lineup_slots(skaters: pd.DataFrame) -> np.ndarray:
    """Return the number of lineup slots at the position of each of `skaters`."""
    return np.where(skaters["is_defence"], USUAL_DEFENCEMEN, USUAL_FORWARDS)
