"""Determines from the stored tables which seasons, dates and games a sync has to request."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from salad.data.feeds.documents import Row
from salad.data.league.context import SyncState
from salad.data.league.schedule import DateRange
from salad.data.releases.files import FIRST_SEASON
from salad.data.tables import GAME_TABLES, Tables
from salad.hockey import calendar
from salad.hockey.calendar import find_id_gaps, get_game_season, get_season_end, has_champion

DEFAULT_SEASON_COUNT = 12  # the default model's training window
FORECAST_SEASON_COUNT = 9  # a forecast downloads no more, since each costs download and training time
MIN_MODEL_SEASONS = 3  # the oldest of these only supplies history
RECENT_BIOGRAPHY_SEASONS = 3
OLDER_BIOGRAPHY_STEP = 2
MAX_INDIVIDUAL_GAMES = 10  # of an older season, that a forecast downloads individually
MIN_BULK_GAMES = 100
REVISION_DAYS = 3
WEB_REQUESTS_PER_GAME = 3  # the plays, the box score and the stars
MAX_MISSING_ON_ICE_SHARE = 0.25
SEASON_END_MARGIN = timedelta(
    days=31
)  # a final may be delayed, and the feed's own `playoffEndDate` can precede it


@dataclass(frozen=True)
class SyncRequest:
    """The scope of one sync run."""

    seasons: list[int]
    """The seasons to update, newest first."""
    forecast_day: date | None = None
    """The day to forecast, which limits the run to what that day needs. None for a full sync."""
    fills_imports: bool = False
    """Whether to backfill games that the user imported, too."""
    revises: bool = True
    """Whether to download recent games again."""
    backfills_history: bool = True
    """Whether to complete past seasons, which invalidates the trained model."""

    def may_backfill(self, season: int) -> bool:
        """Return whether the run requests the venues, ages and plays that the season files lack for `season`."""
        return self.backfills_history or season == self.seasons[0]

    def needs_biographies(self, season: int) -> bool:
        """Return whether to request the biography report of `season`.

        Adjacent reports list mostly the same players, so a forecast samples the older ones.
        """
        age = self.seasons[0] - season
        return self.backfills_history or age < RECENT_BIOGRAPHY_SEASONS or age % OLDER_BIOGRAPHY_STEP == 0

    def requires_box_scores(self, season: int) -> bool:
        """Return whether the run must get the season's box scores even if they have to come game by game."""
        return self.forecast_day is None or season in self.seasons[:MIN_MODEL_SEASONS]


@dataclass(frozen=True)
class GameJob:
    """One game to download. `fixture` is its row in the `schedule` or `games` table."""

    fixture: Row
    is_repair: bool = False
    """A repair fetches only what the stored game lacks."""
    box_score_only: bool = False
    """The box score alone gives the result and the players' lines, at a third of the requests."""

    @property
    def game_id(self) -> int:
        """The league's id of the game to fetch."""
        return self.fixture["game_id"]

    @property
    def web_requests(self) -> int:
        """The number of requests to the league's web API that the game takes."""
        return 1 if self.box_score_only else WEB_REQUESTS_PER_GAME


def select_default_seasons(tables: Tables, current: int, season_count: int) -> list[int]:
    """Return the newest `season_count` seasons and earlier ones that are unfinished, damaged or at a gap."""
    stored = set(tables.seasons)
    unfinished = set(tables.list_seasons("schedule"))
    recent = range(current - season_count + 1, current + 1)
    earlier = range(min(stored | unfinished, default=recent.start), recent.start)
    incomplete = [season for season in earlier if season in unfinished or not {season, season + 1} <= stored]
    damaged = [
        file.season for file in tables.damaged_files if file.table in GAME_TABLES and file.season < current
    ]
    return sorted({*recent, *incomplete, *damaged}, reverse=True)


def get_season_start(season: int) -> date:
    """Return a day before any season has opened."""
    return date(season, 9, 1)


def has_season_ended(season: int) -> bool:
    """Return whether even a delayed final of the season must have been played."""
    return get_season_end(season) + SEASON_END_MARGIN < calendar.today().date()


def is_fully_listed(season: int, tables: Tables, state: SyncState) -> bool:
    """Return whether the tables list all the games that the season ever had."""
    games = tables.calendar[tables.calendar["season"] == season]
    if season in state.closed and len(games) >= state.closed[season]:
        return True
    return has_champion(tables.games[tables.games["season"] == season]) and not find_id_gaps(
        games["game_id"].tolist()
    )


def find_overdue_games(tables: Tables, season: int) -> pd.DataFrame:
    """Return the season's scheduled games that are dated before today."""
    schedule = tables.schedule
    return schedule[schedule["season"].eq(season) & (schedule["date"] < calendar.today())]


def needs_bulk_load(season: int, tables: Tables, state: SyncState) -> bool:
    """Return whether `season` lacks so many games that the season files should be read before the schedule."""
    if any(file.table == "games" and file.season == season for file in tables.damaged_files):
        return True
    if season in tables.list_seasons("schedule"):
        return len(find_overdue_games(tables, season)) >= MIN_BULK_GAMES
    return not is_fully_listed(season, tables, state)


def find_gap_ranges(season: int, dates: pd.Series) -> list[DateRange]:
    """Return a date range around each gap in the game ids that index `dates`."""
    date_ranges = []
    for before, after in find_id_gaps(dates.index.tolist()):
        bounds = [get_season_start(season) if before is None else dates[before].date(), dates[after].date()]
        date_ranges.append(DateRange(min(bounds), max(bounds)))
    return date_ranges


def get_revision_cutoff() -> pd.Timestamp:
    """Return the first date whose games the league may still revise."""
    return calendar.today() - pd.Timedelta(days=REVISION_DAYS)


def find_revisable_games(tables: Tables, last_refresh: date | None) -> set[int]:
    """Return the stored games that are recent, or were so when recent games were last downloaded again."""
    dates = tables.games["date"]
    is_recent = dates >= get_revision_cutoff()
    if last_refresh:
        is_recent |= (pd.Timestamp(last_refresh) - dates).dt.days.between(0, REVISION_DAYS)
    return set(tables.games["game_id"][is_recent])


def find_games_missing_from(name: str, tables: Tables, seasons: Iterable[int]) -> set[int]:
    """Return the finished games with no row in table `name`, in those `seasons` that the sources cover."""
    recorded = [season for season in seasons if season >= FIRST_SEASON]
    return _read_game_ids("games", tables, recorded) - _read_game_ids(name, tables, recorded)


def find_games_without_box_scores(tables: Tables, seasons: list[int]) -> set[int]:
    """Return the finished games of these seasons that lack their skaters or their goalies."""
    return find_games_missing_from("skaters", tables, seasons) | find_games_missing_from(
        "goalies", tables, seasons
    )


def find_incomplete_games(tables: Tables, seasons: list[int]) -> set[int]:
    """Return the finished games that lack stars, plays or many of their on-ice lists."""
    games = tables.read("games", seasons, ["game_id", "star1_id"]).set_index("game_id")
    events = tables.read("events", seasons, ["game_id", "home_on_ice"])
    share_without_lists = events["home_on_ice"].isna().groupby(events["game_id"]).mean()
    is_missing_lists = share_without_lists.reindex(games.index, fill_value=1.0) > MAX_MISSING_ON_ICE_SHARE
    return set(games.index[games["star1_id"].isna() | is_missing_lists])


def plan_started_games(tables: Tables, seasons: Iterable[int]) -> list[GameJob]:
    """Return a job for each scheduled game that should have started, newest season first."""
    started = tables.read_arrow("schedule", seasons).filter(pc.field("start_utc") <= calendar.now())
    order = [("season", "descending"), ("start_utc", "ascending"), ("game_id", "ascending")]
    return [GameJob(fixture) for fixture in started.sort_by(order).to_pylist()]


def plan_revisions(tables: Tables, game_ids: Collection[int]) -> list[GameJob]:
    """Return a job that downloads each of `game_ids` again in full, oldest first."""
    return [GameJob(fixture) for fixture in _read_stored_fixtures(tables, game_ids, "ascending")]


def plan_repairs(tables: Tables, game_ids: Collection[int]) -> list[GameJob]:
    """Return a job that fetches the missing data of each of `game_ids`, newest first."""
    return [
        GameJob(fixture, is_repair=True) for fixture in _read_stored_fixtures(tables, game_ids, "descending")
    ]


def _read_stored_fixtures(tables: Tables, game_ids: Collection[int], order: str) -> list[dict]:
    games = tables.read_arrow("games", {get_game_season(game_id) for game_id in game_ids})
    selected = games.filter(pc.field("game_id").isin(pa.array(list(game_ids), pa.int64())))
    return selected.sort_by([("start_utc", order), ("game_id", order)]).to_pylist()


def _read_game_ids(name: str, tables: Tables, seasons: list[int]) -> set[int]:
    return set(tables.read_arrow(name, seasons, ["game_id"])["game_id"].unique().to_pylist())
