"""Downloads season files from the primary URL or the mirror, with persistent backoff for those that fail."""

import hashlib
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import pandas as pd
from pydantic import BaseModel, Field

from salad.data.feeds.client import Client
from salad.data.feeds.service import MalformedResponseError, NotFoundError, Service
from salad.data.releases import readers
from salad.data.releases.readers import read_plays
from salad.hockey.calendar import get_game_season, is_league_game
from salad.utils.errors import FeedError

MAX_BACKOFF_DAYS = 14
MISSING_GAMES_TTL_DAYS = 30  # for games that a valid file lacked
FIRST_SEASON = 2009
MIRROR_PATH = "sportsdataverse/fastRhockey-nhl-data/main/nhl"
MAX_CONCURRENT_DOWNLOADS = 4
NOT_FOUND_RETRY_INTERVALS = 20  # an upload briefly removes the file that it replaces


class FailureType(IntEnum):
    """Why a file is not requested. The value is the backoff in days, which doubles with each repeat."""

    MISSING = 1
    LATE = 2
    DAMAGED = 7


class DownloadRecord(BaseModel):
    """The last digest and the backoff state of one file at one URL."""

    digest: str = ""
    failure_count: int = Field(default=0, alias="setbacks_in_a_row")
    retry_on: date = Field(default=date.min, alias="rests_until")


class MissingGames(BaseModel):
    """The games that a valid file lacked, and the date on which it was read."""

    game_ids: set[int]
    read_on: date


class DownloadHistory(BaseModel):
    """A `DownloadRecord` for each path, and the `MissingGames` of each file name."""

    copies: dict[str, DownloadRecord] = {}
    missing_games: dict[str, MissingGames] = Field(default={}, alias="shortfalls")

    def is_in_backoff(self, path: str, today: date) -> bool:
        """Return whether `path` must not be requested on `today`."""
        return path in self.copies and today < self.copies[path].retry_on

    def forget_season(self, season: int) -> None:
        """Clear the backoff and the known missing games of every file of `season`."""
        self.copies = {key: record for key, record in self.copies.items() if not key.startswith(f"{season} ")}
        for series in ALL_SERIES:
            self.missing_games.pop(f"{series.stem}_{season + 1}", None)

    def record_failure(self, path: str, failure_type: FailureType, today: date) -> None:
        record = self.copies.setdefault(path, DownloadRecord())
        may_be_uploading = failure_type is FailureType.MISSING and not record.failure_count
        days = 0 if may_be_uploading else min(failure_type * 2**record.failure_count, MAX_BACKOFF_DAYS)
        record.retry_on = today + timedelta(days=days)
        record.failure_count += 1

    def record_download(self, path: str, digest: str, is_behind: bool, today: date) -> None:
        """Record a valid download. It counts as late if it `is_behind` and its `digest` is unchanged."""
        is_unchanged = path in self.copies and self.copies[path].digest == digest
        if is_behind and is_unchanged:
            self.record_failure(path, FailureType.LATE, today)
        else:
            self.copies[path] = DownloadRecord(digest=digest)

    def exclude_known_missing(self, name: str, game_ids: Collection[int]) -> set[int]:
        """Return the `game_ids` that file `name` is not already known to lack."""
        known_missing = self.missing_games[name].game_ids if name in self.missing_games else set()
        return set(game_ids) - known_missing

    def select_games_to_request(self, name: str, game_ids: Collection[int], today: date) -> set[int]:
        """Return the `game_ids` that downloading file `name` might supply on `today`."""
        missing = self.missing_games.get(name)
        if missing and (today - missing.read_on).days >= MISSING_GAMES_TTL_DAYS:
            return set(game_ids)
        return self.exclude_known_missing(name, game_ids)

    def record_missing_games(self, name: str, game_ids: Collection[int], today: date) -> None:
        if game_ids:
            self.missing_games[name] = MissingGames(game_ids=set(game_ids), read_on=today)
        else:
            self.missing_games.pop(name, None)


@dataclass(frozen=True)
class FileSeries:
    """One of sportsdataverse's data sets, which has a file per season."""

    stem: str
    release: str
    """The tag of the GitHub release that holds the series."""
    mirror_directory: str
    """The series' directory in the mirror."""
    read: Callable[[bytes | None], pd.DataFrame]
    max_missing_share: float = 0
    """The share of requested games that a copy may lack before another is downloaded."""

    @cached_property
    def empty_frame(self) -> pd.DataFrame:
        """An empty frame with the columns that `read` returns."""
        return self.read(None)


GAME_INFO = FileSeries("game_info", "nhl_game_info", "game_info", readers.read_game_info)
START_TIMES = FileSeries("nhl_schedule", "nhl_schedules", "schedules", readers.read_start_times)
SKATERS = FileSeries("skater_box", "nhl_skater_boxscores", "skater_box", readers.read_skaters)
GOALIES = FileSeries("goalie_box", "nhl_goalie_boxscores", "goalie_box", readers.read_goalies)
NAMES = FileSeries(
    "game_rosters", "nhl_game_rosters", "game_rosters", readers.read_names, max_missing_share=0.1
)
STARS = FileSeries("three_stars", "nhl_three_stars", "three_stars", readers.read_stars, max_missing_share=0.1)
PLAYS = FileSeries("play_by_play_lite", "nhl_pbp_lite", "pbp_lite", read_plays, max_missing_share=0.1)
ALL_SERIES = (GAME_INFO, START_TIMES, SKATERS, GOALIES, NAMES, STARS, PLAYS)


class FileLocation(NamedTuple):
    """The service and path of one copy of a file. `year` is the season's end year in its name."""

    service: Service
    path: str
    year: int


@dataclass
class DownloadResult:
    """The result of requesting one location: the file's bytes or the error, and its rows once it is parsed."""

    location: FileLocation
    content: bytes | FeedError
    rows: pd.DataFrame | None = None


class Archive:
    """The services, download threads and download history that one run uses for season files."""

    def __init__(
        self, client: Client, history: DownloadHistory, today: date, warn: Callable[[str], None]
    ) -> None:
        self.client = client
        self.history = history
        self.today = today
        self.warn = warn
        self.services = [client.releases, client.raw]
        self.downloads = ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS)
        self.parser = ThreadPoolExecutor(1)

    def list_locations(self, series: FileSeries, year: int) -> list[FileLocation]:
        """Return the locations of the file for `year`, primary URL first."""
        name = f"{series.stem}_{year}.parquet"
        paths = {
            self.client.releases: f"{series.release}/{name}",
            self.client.raw: f"{MIRROR_PATH}/{series.mirror_directory}/parquet/{name}",
        }
        return [FileLocation(service, paths[service], year) for service in self.services]

    def close(self) -> None:
        """Cancel the downloads that have not started."""
        for executor in (self.downloads, self.parser):
            executor.shutdown(wait=False, cancel_futures=True)


class SeasonFile:
    """The rows of one series for one season, merged from its copies. Game ids, not names, determine the season."""

    def __init__(self, archive: Archive, series: FileSeries, season: int) -> None:
        self.archive = archive
        self.series = series
        self.season = season
        self.problems: list[str] = []
        """An error message for each location that failed."""
        self._name = f"{series.stem}_{season + 1}"
        self._rows = series.empty_frame
        self._was_read = False
        self._queued_years: set[int] = set()
        self._untried: list[FileLocation] = []
        self._download: Future[list[DownloadResult]] | None = None
        if season >= FIRST_SEASON:
            self._queue_locations(season + 1)

    def start_download(self) -> None:
        """Begin in the background the download that `load_rows` will need."""
        if self._untried and self._download is None:
            self._download = self.archive.downloads.submit(_download_first_available, list(self._untried))

    def start_parsing(self) -> None:
        """Parse a started download in the background. The rows are large, so call this shortly before their use."""
        if self._download is not None:
            self._download = self.archive.parser.submit(_parse_download, self.series, self._download)

    def load_rows(self, requested: Collection[int] | None = None) -> pd.DataFrame:
        """Return the rows loaded so far, after trying further locations while they lack the `requested` games.

        If `requested` is None, any copy with rows of the season suffices.
        """
        while self._untried and self._needs_another_copy(requested):
            self.start_download()
            assert self._download is not None
            results = self._download.result()
            self._download = None
            for result in results:
                self._untried.remove(result.location)
                self._add_result(result, requested)
        return self._rows

    def load_unless_known_missing(self, requested: Collection[int]) -> pd.DataFrame:
        """Return `load_rows(requested)`, without downloading for games that the file recently lacked."""
        games_to_request = self.archive.history.select_games_to_request(
            self._name, requested, self.archive.today
        )
        rows = self.load_rows(games_to_request)
        if games_to_request and rows.empty and self.problems and self.series is not STARS:
            self.archive.warn(self.problems[0])
        return rows

    def record_missing_games(self, game_ids: Collection[int]) -> None:
        """Record that the file, as read in this run, lacks `game_ids`."""
        if self._was_read:
            self.archive.history.record_missing_games(self._name, game_ids, self.archive.today)

    def retain_games(self, game_ids: Collection[int]) -> None:
        """Release the rows of all games except `game_ids`, and try no further locations."""
        self._rows = self._rows[self._rows["game_id"].isin(game_ids)]
        self._untried = []
        self._download = None

    def _needs_another_copy(self, requested: Collection[int] | None) -> bool:
        if requested is None:
            return self._rows.empty
        return len(self._find_missing_games(requested)) > self.series.max_missing_share * len(requested)

    def _find_missing_games(self, requested: Collection[int]) -> set[int]:
        return set(requested) - set(self._rows["game_id"].unique())

    def _queue_locations(self, year: int) -> None:
        if year not in self._queued_years:
            self._queued_years.add(year)
            for location in self.archive.list_locations(self.series, year):
                if not self.archive.history.is_in_backoff(
                    self._get_history_key(location), self.archive.today
                ):
                    self._untried.append(location)

    def _get_history_key(self, location: FileLocation) -> str:
        return f"{self.season} {location.path}"

    def _add_result(self, result: DownloadResult, requested: Collection[int] | None) -> None:
        """Add the rows of games that no earlier copy had, or record why this copy is invalid."""
        location = result.location
        if isinstance(result.content, FeedError):
            self._record_failed_download(location, result.content)
            return
        try:
            rows = self.series.read(result.content) if result.rows is None else result.rows
        except FeedError as error:
            self._record_problem(
                location, f"{_get_url(location)} cannot be used. {error}", FailureType.DAMAGED
            )
            return
        game_ids = rows["game_id"].drop_duplicates()
        season_rows = rows[rows["game_id"].isin(game_ids[is_league_game(game_ids, self.season)])]
        if season_rows.empty and len(rows) and not get_game_season(rows["game_id"]).eq(self.season).any():
            self._record_wrong_season(location, int(get_game_season(rows["game_id"]).median()))
            return
        new_rows = season_rows[~season_rows["game_id"].isin(self._rows["game_id"].unique())]
        self._rows = pd.concat([self._rows, new_rows], ignore_index=True) if len(self._rows) else new_rows
        self._was_read = True
        history = self.archive.history
        is_behind = bool(history.exclude_known_missing(self._name, self._find_missing_games(requested or ())))
        digest = hashlib.sha256(result.content).hexdigest()[:16]
        history.record_download(self._get_history_key(location), digest, is_behind, self.archive.today)

    def _record_failed_download(self, location: FileLocation, error: FeedError) -> None:
        if isinstance(error, NotFoundError):
            self._record_problem(location, f"{_get_url(location)} is missing.", FailureType.MISSING)
        elif isinstance(error, MalformedResponseError):
            self._record_problem(location, f"{_get_url(location)} is truncated.", FailureType.DAMAGED)
        else:
            self._record_problem(location, str(error), None)  # the next run may find the service working

    def _record_wrong_season(self, location: FileLocation, actual_season: int) -> None:
        """Record that `location` holds `actual_season`. Consecutive files tend to share the same offset."""
        problem = f"{_get_url(location)} holds season {actual_season}, not season {self.season}."
        self._record_problem(location, problem, FailureType.DAMAGED)
        shift = actual_season - self.season
        if location.year == self.season + 1 and abs(shift) == 1:
            self._queue_locations(location.year - shift)

    def _record_problem(self, location: FileLocation, problem: str, failure_type: FailureType | None) -> None:
        self.problems.append(problem)
        if failure_type:
            self.archive.history.record_failure(
                self._get_history_key(location), failure_type, self.archive.today
            )
        if failure_type is not FailureType.MISSING:  # whether a missing file matters shows only later
            self.archive.warn(problem)


def _download_first_available(locations: list[FileLocation]) -> list[DownloadResult]:
    """Request `locations` in order until one returns a file. If none does, retry the first 404."""
    results = []
    for location in locations:
        results.append(_download_file(location))
        if isinstance(results[-1].content, bytes):
            return results
    for index, result in enumerate(results):
        if isinstance(result.content, NotFoundError):
            result.location.service.pause(result.location.service.interval * NOT_FOUND_RETRY_INTERVALS)
            results[index] = _download_file(result.location)
            break
    return results


def _parse_download(series: FileSeries, download: Future[list[DownloadResult]]) -> list[DownloadResult]:
    results = download.result()
    for result in results:
        if isinstance(result.content, bytes) and result.rows is None:
            with suppress(FeedError):  # the main thread parses it again, and records the error
                result.rows = series.read(result.content)
    return results


def _download_file(location: FileLocation) -> DownloadResult:
    try:
        return DownloadResult(location, location.service.fetch_bytes(location.path))
    except FeedError as error:
        return DownloadResult(location, error)


def _get_url(location: FileLocation) -> str:
    return f"{location.service.base}/{location.path}"
