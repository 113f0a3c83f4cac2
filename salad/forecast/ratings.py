"""Ratings of teams, skaters and goalies as of any day, and the team strengths for the season simulation."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.config.loading import ConfigSource
from salad.config.settings import load_workspace_config
from salad.data.store import OpenWorkspace, open_workspace, resolve_day
from salad.data.tables import Tables, missing_results
from salad.features.config import FeatureConfig
from salad.features.families.rating import AVERAGE_ELO
from salad.features.history import History
from salad.features.lineups import Lineups
from salad.features.matrix import Featurizer
from salad.features.pregame import TeamSnapshot, assign_rested_dates
from salad.forecast.depth_chart import SEASON_ENDING_DATE, RosterState, SeasonLineups
from salad.forecast.freshness import describe_missing_box_scores
from salad.forecast.lineup_overrides import LineupOverride, load_saved_overrides, select_active_overrides
from salad.forecast.player_news import NO_ROSTER_WARNING, DayNews, is_live_day
from salad.hockey import calendar
from salad.hockey.calendar import LAST_SEASON, Day, has_champion
from salad.hockey.games import get_team_codes, split_into_sides
from salad.hockey.standings import ROUNDS, get_round_dates
from salad.hockey.teams import find_franchises
from salad.utils.errors import InputError, NotEnoughDataError, suggest_choice
from salad.utils.workspace import Home

MIN_HORIZON_DAYS = 14
MAX_TEAMS_IN_WARNING = 8

RatingKind = Literal["teams", "skaters", "goalies"]
log = logging.getLogger("salad")

TEAM_COLUMNS = ["team", "strength", "k", "k_offence", "k_defence", "elo", "skater_war", "goalie_war"]
# Rest-of-season goals per game for each unit of a rating. Form has less weight than in a single-game forecast.
STRENGTH_WEIGHTS = {"goals": 0.4, "form": 0.2, "xg": 0.15, "skater_goals": 0.55, "goalie_goals": 0.65}
LOGITS_PER_GOAL = 0.75
HOME_EDGE_GAMES = 4000
# Pseudo-counts that regularize the home edge in a small sample.
PRIOR_HOME_WINS = 55
PRIOR_HOME_LOSSES = 45

LAST_YEAR_DAYS = 365
CARRYOVER_GAMES = 10  # until a team has played this many, last season's players are listed for it
PLAYER_COLUMNS = ["player_id", "name", "team", "position", "games"]
GOALIE_RATES = ["saved_above_average", "saved_above_expected", "stars", "save_pct"]


class Ratings:
    """The ratings of every team, skater and goalie from the games before `day`. Each table is computed on first access.

    They belong to the season of the next game. If there is none, they are as of the day after the last game.
    With `last_season`, later seasons are ignored. `roster_state` supplies the current rosters and absences.
    """

    def __init__(
        self,
        tables: Tables,
        day: pd.Timestamp,
        feature_config: FeatureConfig,
        cache: Cache,
        roster_state: RosterState | None = None,
        last_season: int = LAST_SEASON,
    ) -> None:
        earlier_dates = tables.games["date"][tables.games["date"] < day]
        if earlier_dates.empty:
            raise NotEnoughDataError(f"The workspace has no games before {day:%Y-%m-%d}.")
        self.tables = tables
        self.roster_state = roster_state or RosterState()
        self.last_season = last_season
        self.requested_day = day
        """The `day` argument, which may be later than `self.day`."""
        self.baseline: Ratings | None = None
        """The ratings without lineup overrides, if any were applied."""
        self.last_game_date = earlier_dates.max()
        """The date of the last game before `day`."""

        fixtures = tables.calendar[tables.calendar["season"] <= last_season]
        upcoming_games = fixtures[fixtures["date"] >= day]
        self.day = day if len(upcoming_games) else self.last_game_date + pd.Timedelta(days=1)
        last_played_season = min(tables.seasons[-1], last_season)
        self.season = int(upcoming_games["season"].iloc[0] if len(upcoming_games) else last_played_season)
        self.history = History(tables, self.season, feature_config, cache)
        self.featurizer = Featurizer(self.history)
        self.season_games = tables.calendar[tables.calendar["season"] == self.season]
        teams = split_into_sides(self.season_games)
        self.codes = get_team_codes(teams).groupby(teams["team"]).last()
        """Each team's code in this season, by its franchise code."""

    def copy_for_day(self, day: pd.Timestamp, roster_state: RosterState | None = None) -> Ratings:
        """Return the ratings on another `day` of the same season with `roster_state`, reusing the loaded history."""
        ratings = Ratings(
            self.tables, day, self.history.config, self.history.cache, roster_state, self.last_season
        )
        ratings.history = self.history
        ratings.featurizer = self.featurizer
        return ratings

    def get_team_code(self, name: str) -> str:
        """Return this season's code for the team `name`, or raise `InputError` if it is not in the season."""
        return self.codes[find_team(self, name)]

    @cached_property
    def played_games(self) -> pd.DataFrame:
        """The season's finished games before `day`."""
        games = self.tables.games
        return games[(games["season"] == self.season) & (games["date"] < self.day)]

    @cached_property
    def champion(self) -> str | None:
        """The code of the team that has won the Stanley Cup in `played_games`, if any."""
        if not has_champion(self.played_games):
            return None
        final = self.played_games.iloc[-1]
        return final["home"] if final["home_score"] > final["away_score"] else final["away"]

    @property
    def is_season_over(self) -> bool:
        """Whether the season has a `champion`, or has no game left and a later season has begun."""
        has_games_left = self.season_games["date"].max() >= self.day
        return self.champion is not None or (not has_games_left and self.season < self.tables.seasons[-1])

    @cached_property
    def teams_without_lineup(self) -> list[str]:
        """The codes of the teams that have neither a roster nor a game this season, but played in an earlier one."""
        earlier_games = self.tables.games[self.tables.games["date"] < self.day]
        last_season_played = (
            split_into_sides(earlier_games).groupby("team")["season"].max().reindex(self.codes.index)
        )
        has_roster = self.codes.index.isin(self.roster_state.squads["team"])
        return sorted(self.codes[(last_season_played < self.season) & ~has_roster])

    def warn_of_missing_rosters(self, code: str | None = None) -> None:
        """Log a warning if the team `code`, or by default any team, is in `teams_without_lineup`."""
        teams = [team for team in self.teams_without_lineup if code in (team, None)]
        if teams:
            subject = ", ".join(teams) if len(teams) <= MAX_TEAMS_IN_WARNING else f"{len(teams)} teams"
            log.warning("%s: %s.", subject, NO_ROSTER_WARNING)

    @cached_property
    def teams_on_day(self) -> TeamSnapshot:
        """The season's teams as of `day`, for projecting lineups and computing team ratings."""
        return TeamSnapshot(self.featurizer, self.codes.index, self.day)

    @cached_property
    def lineups(self) -> Lineups:
        """Each team's projected lineup for its next game, with its franchise code as `team`."""
        return self.teams_on_day.project_lineups(self.roster_state.lineup_overrides)

    @cached_property
    def season_lineups(self) -> SeasonLineups:
        """Each team's expected lineup on every remaining day of the season, including the playoffs."""
        regular_days = self.season_games["date"][~self.season_games["playoff"]]
        last_regular_day = regular_days.max() if len(regular_days) else self.day
        first_day = max(self.day, self.season_games["date"].min())
        end_of_playoffs = get_round_dates(last_regular_day, ROUNDS - 1)[-1]
        days = pd.date_range(first_day, max(end_of_playoffs, first_day + pd.Timedelta(days=MIN_HORIZON_DAYS)))
        return SeasonLineups(
            self.featurizer, self.codes.index, self.day, days, last_regular_day, self.roster_state
        )

    @cached_property
    def _team_components(self) -> pd.DataFrame:
        """Each team's ratings, and the value of its average lineup over the rest of the season."""
        return self.teams_on_day.compute_ratings(self.season_lineups.average_lineups())

    @cached_property
    def strength_by_day(self) -> pd.DataFrame:
        """Each team's strength in goals a game above average, by day and by its code in this season."""
        strength = compute_daily_strength(
            self._team_components, self.season_lineups.compute_goal_contributions()
        )
        return strength.set_axis(self.codes.to_numpy(), axis=1)

    @cached_property
    def teams(self) -> pd.DataFrame:
        """The team ratings, sorted by `strength`. `k` and `strength` are in goals per game above average.

        `strength` includes the players and is averaged over the rest of the season. With lineup overrides,
        `strength_before` is its value in `baseline`.
        """
        table = build_team_table(self._team_components, self.codes, self.strength_by_day.mean())
        if self.baseline:
            baseline_strength = table["team"].map(self.baseline.strength_by_day.mean())
            table.insert(table.columns.get_loc("strength"), "strength_before", baseline_strength)
        return table

    @cached_property
    def skaters(self) -> pd.DataFrame:
        """The active skaters, sorted by `war`, with its components and their expected stars per game."""
        return self._assign_season_codes(
            build_skater_table(self.featurizer, self.day, self.roster_state.squads)
        )

    @cached_property
    def goalies(self) -> pd.DataFrame:
        """The active goalies, sorted by `war`, with their unadjusted rates over the last year."""
        return self._assign_season_codes(
            build_goalie_table(self.featurizer, self.day, self.roster_state.squads)
        )

    @cached_property
    def absences(self) -> pd.DataFrame:
        """The players reported out or doubtful and the absent regulars, sorted by `games_out`.

        `games_out` is the expected number of regular-season games missed, and `basis` describes the evidence.
        """
        is_remaining = (self.season_games["date"] >= self.day) & ~self.season_games["playoff"]
        absent = self.season_lineups.list_absences(split_into_sides(self.season_games[is_remaining]))
        absent = absent.join(self.tables.players[["name", "position"]], on="player_id")
        return self._assign_season_codes(
            absent[["player_id", "name", "team", "position", "games_out", "basis"]]
        )

    def get_simulation_inputs(self) -> tuple[pd.DataFrame, float]:
        """Return the team strengths by day and the home edge, both in log odds."""
        earlier_games = self.tables.games[self.tables.games["date"] < self.day]
        return self.strength_by_day * LOGITS_PER_GOAL, estimate_home_edge(earlier_games)

    def _assign_season_codes(self, players: pd.DataFrame) -> pd.DataFrame:
        """Return `players` with `team` as this season's code, using the team in a player's report if he has one."""
        reported_team = (
            players["player_id"].map(self.roster_state.reports.set_index("player_id")["team"]).astype("str")
        )
        team = reported_team.fillna(players["team"])
        return players.assign(team=team.map(self.codes).fillna(team))


def find_team(league_ratings: Ratings, name: str) -> str:
    """Return the franchise code for the team `name`, or raise `InputError` if it is not in `league_ratings.season`."""
    team = find_franchises(pd.Series([name]), league_ratings.codes, league_ratings.season).iloc[0]
    if team not in league_ratings.codes.index:
        raise InputError(f"'{name:.40}' is not a team of season {league_ratings.season}.")
    return team


def ratings(
    kind: RatingKind = "teams",
    day: Day = None,
    config: ConfigSource | None = None,
    home: Home = None,
    changes: Sequence[LineupOverride] = (),
) -> pd.DataFrame:
    """Return the ratings of teams, skaters or goalies, best first.

    Parameters
    ----------
    kind : {"teams", "skaters", "goalies"}, default "teams"
        The table to return.
    day : str or date, optional
        Only games before this day are used. Default: all stored games.
    config : str, path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    home : path, optional
        The workspace directory.
    changes : sequence of Change
        Lineup overrides, which are not saved. An `out` without `until` lasts for the rest of the season.

    Returns
    -------
    pandas.DataFrame
        For teams: `team`, `strength`, `k`, `k_offence`, `k_defence`, `elo`, `skater_war` and `goalie_war`, plus
        `strength_before` with `changes`. For players: `player_id`, `name`, `team`, `position`, `games` and `war`,
        then a skater's WAR components, or a goalie's `saved_above_average`, `saved_above_expected`, `stars` and
        `save_pct`.

    Examples
    --------
    >>> salad.ratings(config="lean").columns[:3].tolist()
    ['team', 'strength', 'k']
    """
    if kind not in get_args(RatingKind):
        raise InputError(f"Unknown ratings kind '{kind}'. {suggest_choice(kind, get_args(RatingKind))}")
    return getattr(open_ratings(day, config, home, changes), kind)


def open_ratings(
    day: Day = None,
    config: ConfigSource | None = None,
    home: Home = None,
    changes: Sequence[LineupOverride] = (),
) -> Ratings:
    """Return the ratings of teams, skaters and goalies as one object, which loads the history once.

    Parameters
    ----------
    day : str or date, optional
        Only games before this day are used. Default: all stored games.
    config : str, path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    home : path, optional
        The workspace directory.
    changes : sequence of Change
        Lineup overrides, which are not saved. An `out` without `until` lasts for the rest of the season.

    Returns
    -------
    Ratings
        Its `teams`, `skaters` and `goalies` are the tables of `ratings`. `absences` has the `player_id`, `name`,
        `team`, `position`, `games_out` and `basis` of each player who is expected to miss games.

    Examples
    --------
    >>> league = salad.open_ratings(config="lean")
    >>> league.skaters["war"].is_monotonic_decreasing
    True
    """
    with open_workspace(home) as workspace:
        ratings_day = resolve_ratings_day(workspace.tables, day)
        league_ratings = load_ratings(
            workspace, ratings_day, load_workspace_config(config, home=home).features
        )
        league_ratings.warn_of_missing_rosters()
        return apply_lineup_overrides(workspace, league_ratings, changes)


def load_ratings(
    workspace: OpenWorkspace,
    day: pd.Timestamp,
    feature_config: FeatureConfig,
    last_season: int = LAST_SEASON,
) -> Ratings:
    """Return the ratings on `day`, ignoring seasons after `last_season`, and warn of missing results or box scores.

    For today or later, they also use the stored rosters, the injury list and the saved overrides.
    """
    tables = workspace.tables
    roster_state = _load_roster_state(workspace, day, ()) if is_live_day(tables, day) else None
    league_ratings = Ratings(tables, day, feature_config, workspace.cache, roster_state, last_season)
    if missing_count := len(missing_results(tables, min(day, calendar.today()), LAST_YEAR_DAYS)):
        log.warning(
            "Results are missing for %d games. The ratings stop at %s.",
            missing_count,
            league_ratings.last_game_date.date(),
        )
    if message := describe_missing_box_scores(tables, league_ratings.day):
        log.warning("%s", message)
    return league_ratings


def apply_lineup_overrides(
    workspace: OpenWorkspace, league_ratings: Ratings, lineup_overrides: Sequence[LineupOverride]
) -> Ratings:
    """Return `league_ratings` with `lineup_overrides` applied and the original as `baseline`. Nothing is saved.

    An `out` without `until` lasts for the rest of the season, including the playoffs. An `in` makes the player
    available from `requested_day` on, for the override's `team`.
    """
    lineup_overrides = select_active_overrides(lineup_overrides, league_ratings.requested_day)
    if not lineup_overrides:
        return league_ratings
    day = league_ratings.requested_day
    scenario = league_ratings.copy_for_day(day, _load_roster_state(workspace, day, lineup_overrides))
    scenario.baseline = league_ratings
    return scenario


def _load_roster_state(
    workspace: OpenWorkspace, day: pd.Timestamp, lineup_overrides: Sequence[LineupOverride]
) -> RosterState:
    """Return the `RosterState` from `lineup_overrides` and, if `day` is live, the feeds and the saved overrides."""
    day_news = DayNews(workspace.tables, day, is_live_day(workspace.tables, day))
    saved = load_saved_overrides(workspace, day)
    if not day_news.live:
        saved = saved[:0]
    resolved = day_news.resolve_overrides(lineup_overrides)
    is_season_ending = resolved["status"].eq("out") & resolved["until"].isna()
    for name in day_news.players["name"][resolved["player_id"][is_season_ending]]:
        log.info(
            "%s is assumed to miss the rest of the season. Add 'until DATE' for a shorter absence.", name
        )
    season_overrides = resolved.assign(
        until=pd.to_datetime(resolved["until"]).mask(is_season_ending, SEASON_ENDING_DATE)
    )
    return RosterState(
        squads=day_news.squads[["team", "player_id"]],
        reports=day_news.select_season_reports(season_overrides, saved),
        teams_with_known_injuries=frozenset(day_news.teams_with_known_injuries),
        lineup_overrides=day_news.build_lineup_overrides(day_news.select_reports(resolved, saved)),
    )


def resolve_ratings_day(tables: Tables, day: Day) -> pd.Timestamp:
    """Return `day` as a date or, if it is None, the later of today and the day after the last game in `tables`."""
    resolved_day = resolve_day(tables, day)
    if day is not None:
        return resolved_day
    return max(resolved_day, tables.games["date"].max() + pd.Timedelta(days=1))


def compute_daily_strength(ratings: pd.DataFrame, lineup_goals: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return each team's strength in goals per game above average, by day and team.

    `ratings` has a row for each team, and `lineup_goals` has the components that vary by day.
    """
    static_components = ratings[[name for name in STRENGTH_WEIGHTS if name not in lineup_goals]]
    strength = (static_components - static_components.mean()).fillna(0) @ pd.Series(STRENGTH_WEIGHTS)[
        static_components.columns
    ]
    lineup_strength = 0
    for name, goals in lineup_goals.items():
        lineup_strength += STRENGTH_WEIGHTS[name] * goals.sub(goals.mean(axis=1), axis=0).fillna(0)
    return lineup_strength + strength.to_numpy()


def build_team_table(ratings: pd.DataFrame, codes: pd.Series, strength: pd.Series) -> pd.DataFrame:
    """Return the `TEAM_COLUMNS` from `ratings`, `codes` and `strength`, sorted by `strength`."""
    table = ratings.assign(
        team=codes.to_numpy(), strength=strength.to_numpy(), elo=ratings["elo"] + AVERAGE_ELO
    )
    return table[TEAM_COLUMNS].sort_values("strength", ascending=False, ignore_index=True)


def estimate_home_edge(games: pd.DataFrame) -> float:
    """Estimate the home advantage in log odds from the last `HOME_EDGE_GAMES` rows of `games`."""
    recent = games.tail(HOME_EDGE_GAMES)
    wins = (recent["home_score"] > recent["away_score"]).sum()
    losses = len(recent) - wins
    return float(np.log((wins + PRIOR_HOME_WINS) / (losses + PRIOR_HOME_LOSSES)))


def build_skater_table(featurizer: Featurizer, day: pd.Timestamp, squads: pd.DataFrame) -> pd.DataFrame:
    """Return the skaters who are active on `day` or in `squads`, with WAR and its components, sorted by WAR."""
    appearances = featurizer.lineup_projector.skaters.appearances.by_player.rows
    skaters = _select_active_players(featurizer.history, appearances, day, squads)
    return _join_and_sort_by_war(skaters, featurizer.get_family("roster").skater_ratings.compute_war(skaters))


def build_goalie_table(featurizer: Featurizer, day: pd.Timestamp, squads: pd.DataFrame) -> pd.DataFrame:
    """Return the goalies who are active on `day` or in `squads`, with WAR and the last year's rates, sorted by WAR."""
    timeline = featurizer.history.goalies
    family = featurizer.get_family("goalie")
    goalies = _select_active_players(featurizer.history, timeline.rows, day, squads)
    last_year = timeline.before(goalies["player_id"], goalies["as_of"]).last(goalies["games"].to_numpy())
    rates = pd.DataFrame(family.ratios.aggregate_window(last_year), columns=family.ratios.names)
    return _join_and_sort_by_war(goalies, family.compute_features(goalies)[["war"]].join(rates[GOALIE_RATES]))


def _select_active_players(
    history: History, appearances: pd.DataFrame, day: pd.Timestamp, squads: pd.DataFrame
) -> pd.DataFrame:
    """Return the last row of `appearances` before `day` for each player who is in `squads` or has played this season.

    For a team with no roster and fewer than `CARRYOVER_GAMES` games, last season's players are included. `games`
    is the player's game count in the last year.
    """
    past_appearances = appearances[appearances["date"] < day]
    is_in_last_year = past_appearances["date"] >= day - pd.Timedelta(days=LAST_YEAR_DAYS)
    game_counts = is_in_last_year.groupby(past_appearances["player_id"]).transform("sum")
    players = past_appearances.assign(games=game_counts).drop_duplicates("player_id", keep="last")
    players = assign_rested_dates(players, day)

    team_games = history.teams.before(players["team"], players["as_of"]).in_season(history.season).games
    has_unknown_roster = (team_games < CARRYOVER_GAMES) & ~players["team"].isin(squads["team"])
    is_carried_over = (players["season"] == history.season - 1) & has_unknown_roster
    played_this_season = players["season"] == history.season
    players = players[played_this_season | is_carried_over | players["player_id"].isin(squads["player_id"])]

    current_team = players["player_id"].map(squads.set_index("player_id")["team"]).astype("str")
    players["team"] = current_team.fillna(players["team"])
    return players.join(history.tables.players[["name", "position"]], on="player_id").reset_index(drop=True)


def _join_and_sort_by_war(players: pd.DataFrame, ratings: pd.DataFrame) -> pd.DataFrame:
    """Join the `PLAYER_COLUMNS` of `players` with `ratings`, and sort by `war` in descending order."""
    return players[PLAYER_COLUMNS].join(ratings).sort_values("war", ascending=False, ignore_index=True)
