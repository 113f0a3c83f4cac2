"""The state that requests share: the workspace, an in-memory cache, and the log messages of each render."""

import logging
from bisect import bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock, RLock
from typing import Any

import pandas as pd

from salad.cache import Cache
from salad.config.loading import ConfigSource
from salad.config.settings import SETTINGS_FILE, load_workspace_config
from salad.data.store import OpenWorkspace, Store, load_tables
from salad.data.tables import Tables
from salad.forecast.lineup_overrides import LineupOverride
from salad.forecast.nightly import create_offline_forecaster
from salad.forecast.ratings import Ratings, load_ratings
from salad.forecast.season.outlook import SeasonOutlook
from salad.forecast.season.state import build_league_table
from salad.forecast.season_odds import simulate_from_ratings
from salad.forecast.slate import Forecaster, Slate
from salad.hockey import calendar
from salad.hockey.calendar import LAST_SEASON
from salad.utils.workspace import Home, Workspace

MAX_CACHED_RESULTS_PER_KIND = 2
SIMULATION_RUNS = 20_000
SAVED_NEWS_FILE = "injuries.json"
USER_DATA_PATHS = ("ledger", SAVED_NEWS_FILE, "bets.json", SETTINGS_FILE)


@dataclass
class CapturedLogs:
    """The warnings logged inside `capture_logs`, and the latest message of any level as `progress`."""

    warnings: list[str] = field(default_factory=list)
    progress: str = ""


# Captures can be nested, so each thread has a stack of them.
_active_captures: ContextVar[tuple[CapturedLogs, ...]] = ContextVar("active_captures", default=())


class _CaptureHandler(logging.Handler):
    """A log handler that adds each record to the active captures of the current thread."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= logging.WARNING:
            add_page_warnings([message])
        for captured_logs in _active_captures.get():
            captured_logs.progress = message


_HANDLER = _CaptureHandler()


def add_page_warnings(warnings: list[str]) -> None:
    """Add `warnings` to the current thread's active captures, without duplicates."""
    for captured_logs in _active_captures.get():
        captured_logs.warnings += [warning for warning in warnings if warning not in captured_logs.warnings]


@contextmanager
def capture_logs(captured_logs: CapturedLogs | None = None) -> Iterator[CapturedLogs]:
    """Capture the current thread's log messages in `captured_logs`, or in a new `CapturedLogs`."""
    captured_logs = captured_logs or CapturedLogs()
    logging.getLogger("salad").addHandler(_HANDLER)
    token = _active_captures.set((*_active_captures.get(), captured_logs))
    try:
        yield captured_logs
    finally:
        _active_captures.reset(token)


class _LazyResult:
    """A value that is computed once, under a lock, by the first request that needs it."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._is_computed = False
        self._value: Any = None
        self._warnings: list[str] = []

    def get_value[T](self, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, and add the warnings that it logged to the current page."""
        with self._lock:
            if not self._is_computed:
                with capture_logs() as captured_logs:
                    self._value = compute()
                self._warnings = captured_logs.warnings
                self._is_computed = True
        add_page_warnings(self._warnings)
        return self._value


class AppState:
    """The workspace and config that all requests share, with an in-memory cache of tables, slates and ratings.

    With `public`, slates ignore the user's bets and bankroll. With `snapshot`, the tables are never reloaded.
    """

    def __init__(
        self, config: ConfigSource | None, home: Home, public: bool = False, snapshot: bool = False
    ) -> None:
        self.workspace = Workspace.from_home(home)
        self.home = self.workspace.root
        self.config = load_workspace_config(config, home=home)
        self.public = public
        self.snapshot = snapshot
        self._results: dict[str, OrderedDict[Hashable, _LazyResult]] = defaultdict(OrderedDict)
        self._lock = Lock()
        self._start_times: list[pd.Timestamp] = []  # of the loaded tables' scheduled games, sorted

    def get_version(self) -> str:
        """Return a hash of the date, the last puck drop, and the mtimes of the tables, user data and runs."""
        user_paths = [self.home / name for name in USER_DATA_PATHS]
        runs = self.home.glob("runs/*/run.json")
        modification_times = frozenset(_get_mtime_ns(path) for path in (*user_paths, *runs))
        started_count = bisect_right(self._start_times, calendar.now())
        last_start = self._start_times[started_count - 1] if started_count else None
        return str(hash((self.get_tables_version(), modification_times, last_start)))

    def get_tables_version(self) -> Hashable:
        """Return a value that changes with the stored tables and the date, which invalidates the cache."""
        if self.snapshot:
            return None
        return _get_mtime_ns(Store(self.workspace).manifest), calendar.today()

    def memoize[T](self, kind: str, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, cached by `kind`, `key` and the version of the tables.

        Each `kind` has an LRU cache of `MAX_CACHED_RESULTS_PER_KIND` entries.
        """
        key = (key, self.get_tables_version())
        with self._lock:
            results = self._results[kind]
            result = results.setdefault(key, _LazyResult())
            results.move_to_end(key)
            if len(results) > MAX_CACHED_RESULTS_PER_KIND:
                results.popitem(last=False)
        return result.get_value(compute)

    @property
    def tables(self) -> Tables:
        """The workspace's tables."""
        return self.memoize("tables", None, self._load_tables)

    def _load_tables(self) -> Tables:
        tables = load_tables(self.home)
        self._start_times = sorted(tables.schedule["start_utc"])
        return tables

    @property
    def opened(self) -> OpenWorkspace:
        """The workspace with its tables and cache, in the form that the forecasting functions take."""
        return OpenWorkspace(self.home, self.tables, Cache.from_workspace(self.workspace))

    def get_forecaster(self, day: pd.Timestamp) -> Forecaster | None:
        """Return the forecaster for a day, or None if the day has no games."""
        return self.memoize(
            "forecaster", day, lambda: create_offline_forecaster(self.opened, self.config, day)
        )

    def get_slate(self, day: pd.Timestamp, overrides: tuple[LineupOverride, ...] = ()) -> Slate | None:
        """Return the slate of `day` with the lineup `overrides` applied, or None if the day has no games."""
        forecaster = self.get_forecaster(day)
        if forecaster is None:
            return None
        version = None
        if forecaster.live and not self.snapshot:
            # Prices age and games start, so a live slate is cached for one minute.
            version = (self.get_version(), calendar.now().floor("min"))
        kind = "what-if" if overrides else "slate"
        return self.memoize(
            kind, (day, overrides, version), lambda: forecaster.forecast(overrides, own_bets=not self.public)
        )

    def get_ratings(self, day: pd.Timestamp, last_season: int = LAST_SEASON) -> Ratings:
        """Return the league's ratings from the games before `day`, ignoring seasons after `last_season`."""
        news_mtime = _get_mtime_ns(self.home / SAVED_NEWS_FILE)
        return self.memoize(
            "ratings" if last_season == LAST_SEASON else "past season's ratings",
            (day, last_season, news_mtime),
            lambda: load_ratings(self.opened, day, self.config.features, last_season),
        )

    def get_league_table(self, season: int, day: pd.Timestamp) -> pd.DataFrame:
        """Return the standings of `season` from the games before `day`, indexed by team code."""
        return self.memoize(
            "league table",
            (season, day),
            lambda: build_league_table(self.tables, season, day).set_index("team", drop=False),
        )

    def get_outlook(self, ratings: Ratings) -> SeasonOutlook:
        """Return the odds from `SIMULATION_RUNS` simulations of the season with `ratings`."""
        baseline = self.get_outlook(ratings.baseline) if ratings.baseline else None
        return self.memoize(
            "outlook", ratings, lambda: simulate_from_ratings(ratings, SIMULATION_RUNS, baseline=baseline)
        )


def _get_mtime_ns(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0
