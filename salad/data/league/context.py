"""The persistent state of a sync, and the context that its steps share. Deleting the state loses no stored game."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from salad.data.feeds.client import Client
from salad.data.league.schedule import drop_decided_series
from salad.data.releases.files import Archive, DownloadHistory
from salad.data.store import Store
from salad.data.tables import GAME_TABLES, StoredFile, Tables
from salad.hockey import calendar
from salad.hockey.calendar import get_game_season
from salad.utils.errors import FeedError
from salad.utils.workspace import Workspace, write_atomically

FILES_SOURCE = "season files"
API_SOURCE = "league API"
log = logging.getLogger("salad")


class SyncState(BaseModel):
    """What earlier runs learned about the sources, stored in `store/salad-sync.json`."""

    closed: dict[int, int] = {}
    """The game count of each season that has ended and been fully listed."""
    listed_to_the_end: date | None = None
    """The date on which the rest of the current season's schedule was last read."""
    in_bulk: set[int] = set()
    """Seasons loaded from the season files, whose missing data later runs backfill."""
    unconfirmed_sites: set[int] = set()
    """Games whose neutral site is inferred from the venue, and not yet confirmed by the league's schedule."""
    recent_from_files: set[int] = set()
    """Recent games that the season files supplied in full, which need no revision from the API."""
    incomplete: dict[int, date] = {}
    """Games stored without all their plays, shifts or stars, with the date of the first attempt."""
    tried: set[int] = set()
    """Games for which a backfill has been attempted."""
    biographies_read: dict[int, date] = {}
    """The date on which each season's biography report was last read."""
    refreshed: date | None = None
    """The date on which recent games were last refreshed."""
    damaged_files: set[str] = set()
    """The damaged store files for which this state has already been reset."""
    files: DownloadHistory = DownloadHistory()

    def reset_for_damage(self, damaged_files: Sequence[StoredFile]) -> None:
        """Forget what was fetched for each newly damaged store file, so that its rows are fetched again."""
        for file in damaged_files:
            if file.file_name in self.damaged_files:
                continue
            if file.table == "players":
                self.biographies_read.clear()
            elif file.table in GAME_TABLES:
                self.in_bulk.add(file.season)
                self.closed.pop(file.season, None)
                self.listed_to_the_end = None
                self.tried = {game_id for game_id in self.tried if get_game_season(game_id) != file.season}
                self.files.forget_season(file.season)
        self.damaged_files = {file.file_name for file in damaged_files}

    @classmethod
    def load(cls, workspace: Workspace) -> SyncState:
        try:
            return cls.model_validate_json(_get_state_path(workspace).read_bytes())
        except FileNotFoundError, ValidationError:
            return cls()

    def save(self, workspace: Workspace) -> None:
        write_atomically(_get_state_path(workspace), self.model_dump_json(by_alias=True))


def _get_state_path(workspace: Workspace) -> Path:
    return workspace.root / "store" / "salad-sync.json"


class CachingStore(Store):
    """A store that caches the tables from its last write, so that their decoded frames are reused between steps."""

    _tables: Tables | None = None

    def load(self) -> Tables:
        self._tables = self._tables or super().load()
        return self._tables

    def update(self, change: Callable[[Tables], Tables]) -> Tables:
        self._tables = super().update(change)
        return self._tables


@dataclass
class SyncOutcomes:
    """The ids of the games that this run has processed, by outcome."""

    stored: set[int] = field(default_factory=set)
    refreshed: set[int] = field(default_factory=set)
    failed: set[int] = field(default_factory=set)
    without_shifts: set[int] = field(default_factory=set)

    def record_failure(self, game_id: int, error: FeedError) -> None:
        """Record a game as failed, and log `error` as a warning."""
        self.failed.add(game_id)
        prefix = "" if str(error).startswith("Game ") else f"Game {game_id}: "
        log.warning("%s%s", prefix, error)


class SyncContext:
    """The client, store, state and request queues of one run.

    Each of the league's two hosts has a queue, whose thread sends rate-limited requests while the main thread
    parses files. Only the main thread writes to the store and the state.
    """

    def __init__(self, client: Client, store: Store) -> None:
        self.client = client
        self.store = store
        self.today = calendar.today().date()
        self.state = SyncState.load(store.workspace)
        self.state.reset_for_damage(self.tables.damaged_files)
        self.outcomes = SyncOutcomes()
        self.archive = Archive(client, self.state.files, self.today, self.warn)
        self.web_queue = ThreadPoolExecutor(1)
        self.statistics_queue = ThreadPoolExecutor(1)
        self._warnings: set[str] = set()

    @property
    def tables(self) -> Tables:
        """The tables as they are stored now."""
        return self.store.load()

    def ingest(self, incoming: Mapping[str, pa.Table], source: str, unschedule: Iterable[int] = ()) -> None:
        """Validate and store `incoming`. Games that violate an invariant are recorded as rejected from `source`."""
        self.store.update(
            lambda tables: drop_decided_series(tables.ingest(incoming, unschedule, source=source))
        )

    def get_rejected_games(self, source: str) -> set[int]:
        """Return the games whose latest data from `source` failed validation."""
        return {rejection.game_id for rejection in self.tables.rejections if rejection.source == source}

    def save_state(self) -> None:
        """Persist `state` for the next run."""
        self.state.save(self.store.workspace)

    def warn(self, message: str) -> None:
        """Log a warning, unless this run has already logged the same `message`."""
        if message not in self._warnings:
            self._warnings.add(message)
            log.warning("%s", message)

    def log_time_estimate(self, description: str, web_requests: int) -> None:
        """Log the expected duration of `web_requests` requests to the web API, if it is a minute or more."""
        minutes = web_requests * self.client.league.seconds_per_request / 60
        if minutes >= 1 and not self.client.league.is_down:
            duration = f"{minutes:.0f} min" if minutes < 90 else f"{minutes / 60:.1f} h"
            log.info(
                "Fetching %s will take about %s. If interrupted, the next run resumes.", description, duration
            )

    def close(self) -> None:
        """Stop the downloads and requests that are still waiting."""
        self.archive.close()
        for queue in (self.web_queue, self.statistics_queue):
            queue.shutdown(wait=False, cancel_futures=True)
