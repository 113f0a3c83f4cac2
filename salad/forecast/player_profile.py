"""Build a player's profile: his totals and ratings by season, and his latest season's games and shots."""

from functools import cached_property, partial
from typing import NamedTuple

import pandas as pd

from salad.config.loading import ConfigSource
from salad.config.settings import load_workspace_config
from salad.data.rosters import TeamMembership
from salad.data.schemas import UNBLOCKED
from salad.data.store import OpenWorkspace, open_workspace
from salad.data.tables import Tables
from salad.features.history import History
from salad.features.matrix import Featurizer
from salad.features.pregame import assign_rested_dates
from salad.features.summaries import SummaryKind
from salad.forecast.goalie_records import GOALIE_COUNTS, load_goalie_games
from salad.forecast.ratings import Ratings, load_ratings, resolve_ratings_day
from salad.hockey.calendar import Day
from salad.hockey.games import SIDE_KEY, get_opponent_codes, get_team_codes, split_into_sides
from salad.hockey.player_names import find_player
from salad.utils.workspace import Home

GAME_COLUMNS = [*SIDE_KEY, "date", "playoff", "team", "opponent"]
SKATER_COUNTS = ["goals", "assists", "shots", "plus_minus", "pim", "toi_seconds"]
_ALL_COUNTS = list(dict.fromkeys([*SKATER_COUNTS, *GOALIE_COUNTS]))
SEASON_TOTALS_KEY = ["player_id", "season", "playoff", "team"]
SHOT_COLUMNS = ["game_id", "event", "x", "y", "shot_type", "player_id", "goalie_id"]


class Career(NamedTuple):
    """A player's biography, his totals and rating in each season, and the games and shots of his latest season.

    The three tables are empty if he has no stored game.
    """

    player: pd.Series
    seasons: pd.DataFrame
    """A row for each `season` and `team`, and another for the `playoff` games, sorted by date.

    It has his `games`, his totals, the `last_date` on which he played, and his rating after that whole season.
    """
    games: pd.DataFrame
    """His box score in each game of his latest season, and whether the game `has_located_shots`."""
    shots: pd.DataFrame
    """The unblocked shots that he took in that season's games or, for a goalie, faced."""


class _SeasonLog(NamedTuple):
    """One season's box scores, and its unblocked shots that have coordinates."""

    box_scores: pd.DataFrame
    shots: pd.DataFrame


def player_career(
    player: str | int, day: Day = None, config: ConfigSource | None = None, home: Home = None
) -> Career:
    """Return a player's totals and ratings by season, and the games and shots of his latest season.

    Parameters
    ----------
    player : str or int
        The player's name or id.
    day : str or date, optional
        Only games before this day are used. Default: all stored games.
    config : str, path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    home : path, optional
        The workspace directory.

    Returns
    -------
    Career
        A named tuple. `player` is a Series with his biography. `seasons` has `season`, `playoff`, `team`, `games`,
        `last_date`, his totals and `war`. A goalie's totals include `wins`, `losses`, `overtime_losses` and
        `shutouts`. `games` has his box scores, and `shots` has the `game_id`, `event`, `x`, `y` and `shot_type` of
        the unblocked shots that he took or, as a goalie, faced.

    Examples
    --------
    >>> player_id = salad.ratings("skaters", config="lean")["player_id"].iloc[0]
    >>> career = salad.player_career(player_id, config="lean")
    >>> {"season", "games", "goals", "war"} <= set(career.seasons)
    True
    """
    with open_workspace(home) as workspace:
        league_ratings = load_ratings(
            workspace,
            resolve_ratings_day(workspace.tables, day),
            load_workspace_config(config, home=home).features,
        )
        return CareerIndex(workspace, league_ratings).get_career(player)


class CareerIndex:
    """Careers from the games before `league_ratings.day`. The data that all players share is loaded once."""

    def __init__(self, workspace: OpenWorkspace, league_ratings: Ratings) -> None:
        self.tables = workspace.tables
        self.ratings = league_ratings
        self._logs: dict[int, _SeasonLog] = {}
        self._season_totals = self._load_season_totals()

    def get_career(self, name: str | int, season: int | None = None) -> Career:
        """Return the career of the player `name`, with the games and shots of `season`, by default his latest."""
        player_id = self._find_player_id(name)
        biography = self._biographies.loc[player_id]
        is_goalie = biography["position"] == "G"
        count_columns = GOALIE_COUNTS if is_goalie else SKATER_COUNTS
        unused_columns = [column for column in _ALL_COUNTS if column not in count_columns]
        id_column = "goalie_id" if is_goalie else "player_id"

        seasons = self._season_totals[self._season_totals["player_id"] == player_id]
        latest_season = int(seasons["season"].iloc[-1]) if len(seasons) else self.ratings.season
        box_scores, shots = self._load_season_log(season or latest_season)
        games = box_scores.loc[box_scores["player_id"] == player_id, [*GAME_COLUMNS, *count_columns]]
        games["has_located_shots"] = games["game_id"].isin(shots["game_id"][shots["event"] == "shot"])
        return Career(
            player=pd.Series({"player_id": player_id} | biography.to_dict()),
            seasons=seasons.drop(columns=unused_columns).reset_index(drop=True),
            games=games.reset_index(drop=True),
            shots=shots[shots[id_column] == player_id].reset_index(drop=True),
        )

    def _find_player_id(self, name: str | int) -> int:
        """Return the id for `name`, a name or an id. An ambiguous name prefers a player who has a team."""
        players = self._biographies
        if str(name).isdecimal() and int(name) in players.index:
            return int(name)
        return find_player(players, str(name), prefer=players.index[players["team"].notna()])

    @cached_property
    def _biographies(self) -> pd.DataFrame:
        """Every player's biography with his current team, by `player_id`."""
        players = TeamMembership(self.tables, self.ratings.day, live=True).players
        return players.join(self.tables.players.drop(columns=["name", "position", "birth_date"]))

    @cached_property
    def box_score_coverage(self) -> pd.DataFrame:
        """The number of finished games, as `total`, and of those with a box score, as `stored`, by season."""
        games = self.tables.games[self.tables.games["date"] < self.ratings.day]
        game_ids = self.tables.read_arrow("goalies", None, ["game_id"])[0].unique().to_numpy()
        return games["game_id"].isin(game_ids).groupby(games["season"]).agg(total="size", stored="sum")

    def _load_season_totals(self) -> pd.DataFrame:
        """Return the rows of `Career.seasons` for all players."""
        games = self.tables.games[self.tables.games["date"] < self.ratings.day]
        season_totals = []
        for season, last_date in games.groupby("season")["date"].max().items():
            if season in self.tables.list_seasons("skaters"):
                history = self.ratings.history.get_season_history(season)
                is_current_season = season == self.ratings.season
                day = self.ratings.day if is_current_season else last_date + pd.Timedelta(days=1)
                season_totals.append(
                    history.get_or_compute(__name__, day, partial(_compute_season_totals, history, day))
                )
        if not season_totals:
            return pd.DataFrame(columns=[*SEASON_TOTALS_KEY, "games", "last_date", *_ALL_COUNTS])
        return pd.concat(season_totals, ignore_index=True)

    def _load_season_log(self, season: int) -> _SeasonLog:
        """Return the box scores and shots of `season`, cached after the first call."""
        if season not in self._logs:
            box_scores = _load_season_box_scores(self.tables, season, self.ratings.day)
            self._logs[season] = _SeasonLog(box_scores, _load_located_shots(self.tables, season, box_scores))
        return self._logs[season]


def find_last_appearances(tables: Tables) -> pd.DataFrame:
    """Return the `team`, `season` and `date` of each player's last box score in `tables`, indexed by `player_id`."""
    lineups = pd.concat(
        [tables.read(kind, None, [*SIDE_KEY, "player_id"]) for kind in ("skaters", "goalies")]
    )
    teams = split_into_sides(tables.games)
    appearances = lineups.merge(teams[[*SIDE_KEY, "season", "date"]].assign(team=get_team_codes(teams)))
    latest = appearances.loc[appearances.groupby("player_id")["date"].idxmax()]
    return latest.set_index("player_id")[["team", "season", "date"]]


def _load_season_box_scores(tables: Tables, season: int, day: pd.Timestamp) -> pd.DataFrame:
    """Return the box scores of all players who played in `season` before `day`, sorted by date."""
    teams = split_into_sides(tables.games[(tables.games["season"] == season) & (tables.games["date"] < day)])
    teams = teams.assign(team=get_team_codes(teams), opponent=get_opponent_codes(teams))
    skaters = tables.read_box_scores("skaters", [season])
    goalies = load_goalie_games(tables, season)
    game_columns = teams[[*SIDE_KEY, "season", "date", "playoff", "team", "opponent"]]
    return pd.concat([skaters, goalies]).merge(game_columns).sort_values("date")


def _load_located_shots(tables: Tables, season: int, box_scores: pd.DataFrame) -> pd.DataFrame:
    """Return the unblocked shots of `season` that have coordinates and belong to a game in `box_scores`."""
    events = tables.read("events", [season], SHOT_COLUMNS)
    shots = events[events["event"].isin(UNBLOCKED) & events["game_id"].isin(box_scores["game_id"].unique())]
    return shots.dropna(subset=["x", "y"]).fillna({"player_id": 0, "goalie_id": 0})


def _compute_season_totals(history: History, day: pd.Timestamp) -> pd.DataFrame:
    """Return each player's totals by team in `history.season` before `day`, with his WAR on `day`."""
    grouped = _load_season_box_scores(history.tables, history.season, day).groupby(SEASON_TOTALS_KEY)
    totals = grouped[_ALL_COUNTS].sum(min_count=1)
    season_totals = grouped["date"].agg(games="size", last_date="max").join(totals).reset_index()

    featurizer = Featurizer(history)
    skaters = _get_last_games(history, "skaters", day)
    goalies = _get_last_games(history, "goalies", day)
    skater_war = (
        featurizer.get_family("roster").skater_ratings.compute_war(skaters).set_axis(skaters["player_id"])
    )
    goalie_war = (
        featurizer.get_family("goalie").compute_features(goalies)[["war"]].set_axis(goalies["player_id"])
    )
    ratings = pd.concat([skater_war, goalie_war])
    return season_totals.join(ratings[~ratings.index.duplicated()], on="player_id").sort_values("last_date")


def _get_last_games(history: History, kind: SummaryKind, day: pd.Timestamp) -> pd.DataFrame:
    """Return each player's last row of `kind` in `history.season` before `day`, as a rating query for `day`."""
    rows = history.load_summaries(kind, since=history.season)
    rows = rows[(rows["toi_seconds"] != 0) & (rows["date"] < day)].sort_values("date")
    return assign_rested_dates(rows.drop_duplicates("player_id", keep="last").reset_index(drop=True), day)
