"""The age of a forecast's inputs, and checks that the stored games are complete enough to forecast a day."""

import logging

import pandas as pd

from salad.data.store import OpenWorkspace, resolve_day
from salad.data.sync_time import read_sync_time
from salad.data.tables import Tables, missing_results
from salad.hockey import calendar
from salad.hockey.calendar import IDS_PER_TYPE, get_season
from salad.hockey.games import split_into_sides
from salad.utils.errors import NotEnoughDataError

RECENT_DAYS = 30
MAX_GAME_DURATION = pd.Timedelta(hours=6)
FORM_SEASONS = 3
MAX_OLDER_MISSING_RESULTS = 50  # missing results in those seasons, before the recent days
MAX_SCHEDULE_GAP_DAYS = 3
MAX_GAMES_PER_DAY = 16
MIN_GAME_SKATERS = 28  # of both teams, in a complete box score
FORM_GAMES = 10
MAX_MISSING_FORM_GAMES = 2  # missing box scores among one team's last `FORM_GAMES`
MAX_MISSING_BOX_SCORES = 100  # in this season and the last
OFF_SEASON_START = (7, 1)  # month and day
OFF_SEASON_END = (9, 20)
log = logging.getLogger("salad")


def get_input_times(
    workspace: OpenWorkspace, games: pd.DataFrame, prices: pd.DataFrame, live: bool
) -> pd.DataFrame:
    """Return `results_utc`, `news_utc` and `prices_utc` by `game_id`, for one day's `games` and their `prices`.

    Results date from the last successful sync, or from the start of the last stored game if that is later.
    A replay, which is not `live`, uses neither later results nor news.
    """
    tables = workspace.tables
    last_game = tables.games["start_utc"][tables.games["date"] < games["date"].min()].max()
    result_times = [last_game, read_sync_time(workspace)] if live else [last_game]
    times = pd.DataFrame(index=pd.Index(games["game_id"])).assign(
        results_utc=max(filter(pd.notna, result_times), default=pd.NaT),
        news_utc=get_news_time(tables) if live else pd.NaT,
        prices_utc=prices.groupby("game_id")["quoted_utc"].max(),
    )
    return times.apply(pd.to_datetime, utc=True).astype("datetime64[us, UTC]")


def get_news_time(tables: Tables) -> pd.Timestamp:
    """Return when a feed last supplied an injury, a goalie or a scratch, or NaT if none has."""
    seen = tables.read("news", columns=["seen_utc"])["seen_utc"]
    return seen[seen <= calendar.now()].max()


def require_fresh_data(tables: Tables, day: pd.Timestamp, knows_schedule: bool) -> None:
    """Raise `NotEnoughDataError` if results before `day` are missing, or if its schedule is unknown."""
    games = tables.calendar[tables.calendar["date"] == day]
    if games.empty:
        problem = None if knows_schedule else _describe_unknown_schedule(tables, day)
    else:
        problem = _describe_missing_results(
            tables, day, games["season"].iloc[0]
        ) or describe_missing_box_scores(tables, day)
        if not problem and not knows_schedule:
            problem = _describe_unlisted_games(tables, games)
    if problem:
        raise NotEnoughDataError(f"{problem} Run `salad sync`, or `salad import` tables that have them.")


def _describe_unknown_schedule(tables: Tables, day: pd.Timestamp) -> str | None:
    """Describe why a day without stored games may have had some all the same."""
    if OFF_SEASON_START <= (day.month, day.day) <= OFF_SEASON_END:
        return None
    unknown = f"so the games of {day:%Y-%m-%d} are unknown."
    last_known = tables.calendar["date"].max()
    if day > last_known:
        return f"The workspace ends on {last_known:%Y-%m-%d}, {unknown}"
    if not tables.calendar["season"].eq(get_season(day)).any():
        return f"The workspace lacks season {get_season(day)}, {unknown}"
    return None


def _describe_missing_results(tables: Tables, day: pd.Timestamp, season: int) -> str | None:
    """Describe the results before `day` that are missing and that team form depends on."""
    # A simulated league's results never come, so its coming days are all forecast from the last one played.
    due = min(day, resolve_day(tables, None))
    recent = missing_results(tables, due, RECENT_DAYS)
    under_way = recent["start_utc"].between(calendar.now() - MAX_GAME_DURATION, calendar.now())
    if under_way.any():
        log.warning("%d of last night's games may still be under way, and do not count yet.", under_way.sum())
    recent = recent[~under_way]
    if len(recent):
        first = recent.iloc[0]
        return (
            f"Results are missing for {len(recent)} of the recent games, starting with {first['away']} at "
            f"{first['home']} on {first['date']:%Y-%m-%d} ({first['game_id']}), so a forecast would rest on "
            "stale form."
        )
    older = missing_results(tables, due).query(f"season > {season - FORM_SEASONS}")
    if len(older) > MAX_OLDER_MISSING_RESULTS:
        return f"Results are missing for {len(older):,} games since {older['date'].min():%Y-%m-%d}."
    if season - 1 not in tables.seasons and tables.seasons[0] < season:
        return f"The workspace has no results from season {season - 1}, so team form is stale."
    return None


def describe_missing_box_scores(tables: Tables, day: pd.Timestamp) -> str | None:
    """Describe the box scores whose absence would leave lineups and players' form frozen.

    A workspace that has no box scores at all is consistent, and passes.
    """
    season = get_season(day, tables.calendar)
    games = tables.games[(tables.games["date"] < day) & (tables.games["season"] >= season - 1)]
    skaters = tables.read("skaters", [season - 1, season], ["game_id"])
    goalies = tables.read("goalies", [season - 1, season], ["game_id"])
    skaters_listed = games["game_id"].map(skaters["game_id"].value_counts())
    is_complete = (skaters_listed >= MIN_GAME_SKATERS) & games["game_id"].isin(goalies["game_id"])
    incomplete = games[~is_complete]
    if incomplete.empty or not tables.list_seasons("skaters"):
        return None
    team_games = (
        split_into_sides(games.assign(lacks=~is_complete)).query("season == @season").sort_values("date")
    )
    latest_games = team_games.groupby("team").tail(FORM_GAMES)
    max_missing_count = latest_games.groupby("team")["lacks"].sum().max()
    if max_missing_count > MAX_MISSING_FORM_GAMES or len(incomplete) > MAX_MISSING_BOX_SCORES:
        return (
            f"Box scores are missing for {len(incomplete):,} games from {incomplete['date'].min():%Y-%m-%d} to "
            f"{incomplete['date'].max():%Y-%m-%d}, so lineups and form would be stale."
        )
    return None


def _describe_unlisted_games(tables: Tables, games: pd.DataFrame) -> str | None:
    """Describe the weeks of results that a schedule of the day's `games` alone would hide.

    The league numbers its games in order of date, so the numbers show how many came before.
    """
    first = games.loc[games["game_id"].idxmin()]
    last_listed = tables.calendar["date"][tables.calendar["date"] < first["date"]].max()
    if first["playoff"] or not (first["date"] - last_listed).days > MAX_SCHEDULE_GAP_DAYS:
        return None
    listed = tables.calendar["season"].eq(first["season"]) & (tables.calendar["game_id"] <= first["game_id"])
    unlisted = first["game_id"] % IDS_PER_TYPE - listed.sum()
    if unlisted > MAX_GAMES_PER_DAY:
        return (
            f"The workspace has no games after {last_listed:%Y-%m-%d}, and by their numbers about {unlisted} "
            f"come before {first['game_id']}, so a forecast would rest on stale form."
        )
    return None
