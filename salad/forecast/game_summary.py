"""Find a finished or live game, and build its summary: plays, win probability and box scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.betting import ledger
from salad.cache import Cache
from salad.config.loading import ConfigSource
from salad.config.schema import Config
from salad.config.settings import load_workspace_config
from salad.data.schemas import SCHEMAS, UNBLOCKED
from salad.data.store import OpenWorkspace, open_workspace
from salad.data.tables import Tables
from salad.features.summaries.team_games import GOALS_PER_UNBLOCKED_SHOT
from salad.forecast.lineup_summary import add_names_and_teams, get_player_names
from salad.forecast.slate import Forecaster
from salad.forecast.win_probability import compute_win_probability
from salad.hockey import calendar
from salad.hockey.calendar import Day, parse_day
from salad.hockey.rules import PERIOD_SECONDS, REGULATION_PERIODS
from salad.hockey.teams import find_franchises, get_franchises
from salad.models.totals import DEFAULT_TOTAL
from salad.shots.producers import expected_goals
from salad.training.workers import Workers
from salad.utils.errors import InputError, NotEnoughDataError
from salad.utils.workspace import Home, Workspace

BASELINE_P_HOME = 0.54
FALLBACK_SHOT_MODEL = "boosted"  # used if `features.producers` is empty
PLAY_COLUMNS = [
    "game_id",
    "seq",
    "period",
    "seconds",
    "event",
    "is_home",
    "team",
    "player_id",
    "name",
    "x",
    "y",
    "shot_type",
    "xg",
    "home_score",
    "away_score",
    "home_xg",
    "away_xg",
    "p_home",
    "assist1_id",
    "assist1",
    "assist2_id",
    "assist2",
    "goal_type",
]

GAME_ID_DIGITS = 10

_PERIOD_NAMES = {1: "1st", 2: "2nd", 3: "3rd", 4: "OT"}
_FINAL_STATES = {"REG": "Final", "OT": "Final, in overtime", "SO": "Final, in a shootout"}


class GameSummary(NamedTuple):
    """A finished or live game's result, pre-game forecast, plays and box scores."""

    game: pd.Series
    """The fixture, the score, whether that is `final`, and the `p_home` and `expected_total` at puck drop.

    `forecast` is the source of those two: `as issued`, `a replay` or `the usual home edge`. A game in progress
    also has its `period`, its `seconds_left`, and whether it is `in_intermission` or `in_shootout`.
    """
    plays: pd.DataFrame
    """Each play, with the score, each side's cumulative expected goals and `p_home` after it."""
    skaters: pd.DataFrame
    goalies: pd.DataFrame

    @property
    def goals(self) -> pd.DataFrame:
        """The goal rows of `plays`, with a formatted `period`, the `time` in the period, and `assisted_by`."""
        goals = self.plays[self.plays["event"] == "goal"].reset_index(drop=True)
        seconds_into_period = goals["seconds"] - (goals["period"].astype(int) - 1) * PERIOD_SECONDS
        assists = goals[["assist1", "assist2"]].fillna("").to_numpy()
        return goals.assign(
            period=goals["period"].map(format_period),
            time=seconds_into_period.map(format_clock),
            assisted_by=[", ".join(filter(None, names)) for names in assists],
        )

    @property
    def shot_totals(self) -> pd.Series:
        """Each team's shots on goal by its code, from the box score or else the plays. Empty if neither has them."""
        if len(self.skaters) and self.skaters["shots"].notna().all():
            return self.skaters.groupby("team")["shots"].sum()
        if not self.has_xg:
            return pd.Series(dtype=float)
        return self.plays["event"].isin(["goal", "shot"]).groupby(self.plays["team"]).sum()

    @property
    def has_xg(self) -> bool:
        """Whether any row of `plays` has an `xg` value."""
        return bool(self.plays["xg"].notna().any())

    @property
    def located_shots(self) -> pd.DataFrame:
        """The unblocked shots in `plays` that have `x` and `y` coordinates."""
        return self.plays[self.plays["event"].isin(UNBLOCKED)].dropna(subset=["x", "y"])

    @property
    def data_limitations(self) -> str:
        """A sentence that describes the game's missing data, or "" if none is missing."""
        if self.plays.empty and not self.game["final"]:
            return "The league has listed no play yet."
        if self.plays.empty:
            stored = "box score" if len(self.skaters) else "score"
            return f"Only this game's {stored} is stored, so it has no list of goals and no expected goals."
        if not self.has_xg:
            return "This game's shots are not among its plays, so it has no expected goals."
        if self.located_shots.empty:
            unrecorded = "locations" if self.plays["player_id"].notna().any() else "locations and shooters"
            return (
                f"The {unrecorded} of this game's shots were not recorded, so its expected goals are approximate: "
                "they use only the strength state and the previous play."
            )
        return ""


def game_story(
    game_id: int | str,
    live: bool = False,
    config: ConfigSource | None = None,
    home: Home = None,
    day: Day = None,
) -> GameSummary:
    """Return a finished or live game's plays, win probability and box scores.

    Parameters
    ----------
    game_id : int or str
        The league's game id, or a team name.
    live : bool, default False
        Fetch a game that has no stored result from the league's feed.
    config : str, path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    home : path, optional
        The workspace directory.
    day : str or date, optional
        With a team name, the date of its game. Default: its latest game that has started.

    Returns
    -------
    GameSummary
        A named tuple. `game` is a Series with the fixture, the score and the pre-game `p_home`. `plays` has a row
        for each event, with `period`, `seconds`, `event`, `team`, `name`, `x`, `y`, `xg`, a `goal_type` such as
        `PP` or `EN`, and the running `home_score`, `away_score`, `home_xg`, `away_xg` and `p_home`. `skaters` and
        `goalies` are the box scores, with `xg` and `xg_against`.

    Examples
    --------
    >>> game_id = salad.load_tables().games["game_id"].iloc[-1]
    >>> summary = salad.game_story(game_id, config="lean")
    >>> bool(summary.plays["p_home"].between(0, 1).all())
    True
    """
    loaded_config = load_workspace_config(config, home=home)
    with open_workspace(home) as workspace:
        fixture = find_game(workspace.tables, game_id, day)
        summary = build_game_summary(workspace, loaded_config, fixture, live)
    if summary is None:
        matchup = f"{fixture['away']} at {fixture['home']} on {fixture['date']:%Y-%m-%d}"
        hint = "It has not started" if live else "If it is under way, add --live"
        raise NotEnoughDataError(f"{matchup} has no result. {hint}; `salad markets` has its forecast.")
    return summary


def build_game_summary(
    workspace: OpenWorkspace,
    config: Config,
    fixture: pd.Series,
    live: bool,
    replay_forecast: Callable[[], pd.DataFrame] | None = None,
) -> GameSummary | None:
    """Return the summary of `fixture`, or None if it has no score. With `live`, fetch a game in progress.

    `replay_forecast` returns the games of that day's slate, for a caller that has already computed them.
    """
    tables, game = _load_game(workspace.tables, fixture["game_id"], live)
    if game is None:
        return None
    replay_forecast = replay_forecast or (
        lambda: Forecaster(workspace, config, fixture["date"], Workers()).forecast().games
    )
    game = pd.Series(game.to_dict() | _get_pregame_forecast(workspace, fixture, replay_forecast))
    shot_model = next(iter(config.features.producers), FALLBACK_SHOT_MODEL)
    plays = _build_play_table(tables, game, shot_model, workspace.cache)

    skaters = _load_box_scores(tables, "skaters", fixture)
    skaters["xg"] = _sum_xg_by_player(skaters, plays, "player_id")
    skaters = skaters.sort_values(
        ["is_home", "goals", "assists", "toi_seconds"],
        ascending=[True, False, False, False],
        ignore_index=True,
    )
    goalies = _load_box_scores(tables, "goalies", fixture)
    goalies = goalies.query("starter or toi_seconds > 0").reset_index(drop=True)
    goalies["xg_against"] = _sum_xg_by_player(goalies, plays, "goalie_id")
    return GameSummary(game, plays[PLAY_COLUMNS], skaters, goalies)


def _load_game(tables: Tables, game_id: int, live: bool) -> tuple[Tables, pd.Series | None]:
    """Return tables that contain the plays of `game_id`, and its row with the score, or None if it has no score."""
    stored = tables.games[tables.games["game_id"] == game_id]
    if len(stored):
        return tables, stored.assign(final=True).iloc[0]
    if live and not tables.simulated:
        from salad.data.league.game import load_live_game  # lazy: imports the HTTP clients

        return load_live_game(tables, game_id)
    return tables, None


def _get_pregame_forecast(
    workspace: OpenWorkspace, fixture: pd.Series, replay_forecast: Callable[[], pd.DataFrame]
) -> dict[str, float | str]:
    """Return `p_home`, `expected_total` and their source for `fixture`: the ledger, `replay_forecast` or a baseline."""
    game_id = fixture["game_id"]
    columns = ["p_home", "expected_total"]
    if issued := load_issued_forecasts(workspace, _convert_to_frame(fixture)).get(game_id):
        return issued.game[columns].to_dict() | {"forecast": "as issued"}
    try:
        return replay_forecast().set_index("game_id").loc[game_id, columns].to_dict() | {
            "forecast": "a replay"
        }
    except NotEnoughDataError:
        return {"p_home": BASELINE_P_HOME, "expected_total": DEFAULT_TOTAL, "forecast": "the usual home edge"}


def _build_play_table(tables: Tables, game: pd.Series, shot_model: str, cache: Cache) -> pd.DataFrame:
    """Return the events of `game` with `xg` from `shot_model`, the running totals and the win probability."""
    season = int(game["season"])
    columns = [name for name in SCHEMAS["events"].columns if not name.endswith("on_ice")]
    events = tables.read("events", [season], columns)
    row_indices = np.flatnonzero(events["game_id"] == game["game_id"])
    plays = events.iloc[row_indices].reset_index(drop=True)

    is_unblocked_shot = plays["event"].isin(UNBLOCKED)
    if game["final"] and not plays["event"].eq("shot").any():
        # The source lists only goals, from which expected goals would be biased.
        plays["xg"] = np.nan
    else:
        xg = expected_goals(tables, season, [shot_model], cache)[shot_model].iloc[row_indices]
        plays["xg"] = xg.astype(float).fillna(GOALS_PER_UNBLOCKED_SHOT).to_numpy() * is_unblocked_shot
    for side, is_side in (("home", plays["is_home"]), ("away", ~plays["is_home"])):
        plays[f"{side}_score"] = (plays["event"].eq("goal") & is_side).cumsum()
        plays[f"{side}_xg"] = (plays["xg"] * is_side).cumsum()
    return plays.assign(
        team=np.where(plays["is_home"], game["home"], game["away"]),
        name=get_player_names(tables, plays["player_id"].dropna()),
        assist1=get_player_names(tables, plays["assist1_id"].dropna()),
        assist2=get_player_names(tables, plays["assist2_id"].dropna()),
        p_home=compute_win_probability(plays, _convert_to_frame(game)),
        goal_type=classify_goals(plays),
    )


def classify_goals(plays: pd.DataFrame) -> pd.Series:
    """Return `PP`, `SH`, `PS` (penalty shot), `EN`, a pair such as `SH EN`, or "" for each row of `plays`."""
    is_home = plays["is_home"]
    # An extra attacker for a pulled goalie is not a power play, so goalies are counted too.
    home_players = (plays["home_skaters"] + plays["home_goalie_in"]).astype(float)
    away_players = (plays["away_skaters"] + plays["away_goalie_in"]).astype(float)
    advantage = (home_players - away_players).where(is_home, away_players - home_players)
    defending_skaters = plays["away_skaters"].where(is_home, plays["home_skaters"]).astype(float)
    strength = np.select([defending_skaters == 0, advantage > 0, advantage < 0], ["PS", "PP", "SH"], "")
    has_goalie = plays["away_goalie_in"].where(is_home, plays["home_goalie_in"]).fillna(True).astype(bool)
    goal_types = pd.Series(strength, plays.index, dtype="str") + has_goalie.map(
        {True: "", False: " EN"}
    ).astype("str")
    return goal_types.str.strip().where(plays["event"].eq("goal"), "")


def _load_box_scores(tables: Tables, kind: str, fixture: pd.Series) -> pd.DataFrame:
    """Return the rows for `fixture` in the table `kind` (`skaters` or `goalies`), with `name` and `team`."""
    season_rows = tables.read_box_scores(kind, [fixture["season"]])
    return add_names_and_teams(
        tables, _convert_to_frame(fixture), season_rows[season_rows["game_id"] == fixture["game_id"]]
    )


def _sum_xg_by_player(players: pd.DataFrame, plays: pd.DataFrame, column: str) -> pd.Series:
    """Return the `xg` in `plays` summed by the id in `column` for each of `players`, or NaN if no shot has an id."""
    if not (plays["xg"].gt(0) & plays[column].notna()).any():
        return pd.Series(np.nan, players.index)
    return players["player_id"].map(plays.groupby(column)["xg"].sum()).fillna(0)


def _convert_to_frame(game: pd.Series) -> pd.DataFrame:
    """Convert the Series `game` to a one-row DataFrame with inferred dtypes."""
    return game.to_frame().T.infer_objects()


def find_game(tables: Tables, id_or_team: int | str, day: Day = None) -> pd.Series:
    """Return the calendar row for `id_or_team`: a game id, or a team's game on `day`.

    If `day` is None, a team selects its latest game that has started.
    """
    text = str(id_or_team).strip()
    if not text.isdecimal():
        games = _get_team_games(tables, text)
        return (
            _get_latest_started_game(tables, games, text)
            if day is None
            else _get_game_on_day(games, text, parse_day(day))
        )
    if day is not None:
        raise InputError(f"Game id {text:.40} needs no date. Pass either an id, or a team and a date.")
    return get_fixture(tables, text)


def get_fixture(tables: Tables, game_id: int | str) -> pd.Series:
    """Return the calendar row for `game_id`, or raise `InputError` if it is neither played nor scheduled."""
    text = str(game_id)
    if text.isdecimal() and len(text) <= GAME_ID_DIGITS:
        games = tables.calendar[tables.calendar["game_id"] == int(text)]
        if len(games):
            return games.iloc[0]
    raise InputError(
        f"Game '{text:.40}' is neither played nor scheduled. An id has ten digits, as in 2023020001."
    )


def _get_team_games(tables: Tables, name: str) -> pd.DataFrame:
    """Return the calendar rows of the franchise that matches `name`, or raise `InputError`."""
    games = tables.calendar
    team = find_franchises(pd.Series([name]), games["home"].unique(), games["season"].max()).iloc[0]
    if pd.isna(team):
        raise InputError(f"'{name:.40}' is neither one team nor a game's id, such as TOR or 2023020001.")
    home, away = (get_franchises(games[side], games["season"]) for side in ("home", "away"))
    return games[home.eq(team) | away.eq(team)]


def _get_latest_started_game(tables: Tables, games: pd.DataFrame, team: str) -> pd.Series:
    """Return the last of `games` that has a result or has started, or raise `InputError` naming `team`."""
    has_started = games["game_id"].isin(tables.games["game_id"])
    if not tables.simulated:  # a simulated league does not follow the clock
        has_started |= games["start_utc"] <= calendar.now()
    if not has_started.any():
        raise InputError(f"{team} has no stored game that has started.")
    return games[has_started].iloc[-1]


def _get_game_on_day(games: pd.DataFrame, team: str, day: pd.Timestamp) -> pd.Series:
    """Return the row of `games` on `day`, or raise `InputError` with the nearest game dates of `team`."""
    dates = games["date"]
    if dates.eq(day).any():
        return games[dates == day].iloc[0]
    nearest = pd.concat([dates[dates < day].tail(1), dates[dates > day].head(1)]).dt.strftime("%Y-%m-%d")
    hint = f" It has one on {' and on '.join(nearest)}." if len(nearest) else ""
    raise InputError(f"{team} has no game on {day:%Y-%m-%d}.{hint}")


class IssuedForecast(NamedTuple):
    """One game's last forecast that was written to the ledger before puck drop."""

    issued_utc: pd.Timestamp
    config: str
    game: pd.Series
    """The game's row of the slate. An entry of an older format lacks some of today's columns."""
    lineups: list[dict]
    """The players who were expected in the day's games, as rows of `Slate.lineups`."""
    news: list[dict]
    """The reports on the day's players, as rows of `Slate.news`."""
    stakes: pd.DataFrame
    """Every stake that a run of that day advised on the game, as rows of `ledger.advised_stakes`."""


def load_issued_forecasts(workspace: Workspace, fixtures: pd.DataFrame) -> dict[int, IssuedForecast]:
    """Return the `IssuedForecast` by game id for each of `fixtures` that has one. All must be on the same date."""
    entries = ledger.read_entries(workspace, fixtures["date"].iloc[0])
    start_times = fixtures.set_index("game_id")["start_utc"].to_dict()
    latest_by_game = {}
    for entry in entries:
        for game in entry["games"]:
            if (
                game["game_id"] in start_times
                and pd.Timestamp(entry["issued_utc"]) < start_times[game["game_id"]]
            ):
                latest_by_game[game["game_id"]] = (entry, game)

    stakes = ledger.extract_stakes(entries)
    return {
        game_id: IssuedForecast(
            issued_utc=pd.Timestamp(entry["issued_utc"]),
            config=entry["config"],
            game=pd.Series(game),
            lineups=entry.get("lineups", []),
            news=entry.get("news", []),
            stakes=stakes[stakes["game_id"] == game_id],
        )
        for game_id, (entry, game) in latest_by_game.items()
    }


def format_period(period: int) -> str:
    """Format `period` as `1st`, `2nd`, `3rd`, `OT`, `2OT` and so on."""
    return _PERIOD_NAMES.get(period, f"{period - REGULATION_PERIODS}OT")


def format_clock(seconds: float) -> str:
    """Format `seconds` as minutes and seconds, such as 7:05."""
    minutes, remainder = divmod(int(seconds), 60)
    return f"{minutes}:{remainder:02d}"


def describe_game_state(game: pd.Series) -> str:
    """Format the final state of `game`, a `GameSummary.game`, or its period and clock if it is in progress."""
    if game["final"]:
        return _FINAL_STATES[game["decided_in"]]
    if game["in_shootout"]:
        return "Under way: shootout"
    if pd.isna(game["period"]):
        return "Under way"
    period = format_period(game["period"])
    if game["in_intermission"]:
        return f"Under way: intermission after the {period}"
    if pd.isna(game["seconds_left"]):
        return f"Under way: {period}"
    return f"Under way: {format_clock(game['seconds_left'])} left in the {period}"
