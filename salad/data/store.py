"""The tables on disk: content-addressed Parquet files, and a manifest whose atomic replacement commits a write."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow.compute as pc
from pydantic import field_validator

from salad.cache import Cache
from salad.data.merging import replace_units
from salad.data.migrations import upgrade_manifest, upgrade_tables
from salad.data.partitions import Chunk, Partition
from salad.data.schemas import SCHEMAS
from salad.data.tables import Rejection, StoredFile, Tables
from salad.hockey import calendar
from salad.hockey.calendar import Day
from salad.utils.errors import NotEnoughDataError, StoreError
from salad.utils.hashing import DIGEST_PATTERN
from salad.utils.text import quote_shell_argument
from salad.utils.workspace import (
    TEMPORARY_FILE_PATTERN,
    CorruptDocumentError,
    DocumentSchema,
    Home,
    Workspace,
    list_matching_files,
    read_document,
    write_atomically,
    write_document,
)

FORMAT_VERSION = 4
SIMULATED_VENUE = "Simulated rink"
MIN_RESTORED_SHARE = 0.9  # of a damaged file's rows, since another source may lack a few games
DEMO_DIRECTORY = "demo"
_FILE_PATTERN = rf"({'|'.join(SCHEMAS)})-\d+-{DIGEST_PATTERN}\.parquet"
_SNAPSHOT_TABLES = ("schedule", "rosters", "news")  # a sync supplies their current state, not their history
log = logging.getLogger("salad")


class _Manifest(DocumentSchema):
    newest_format = FORMAT_VERSION
    simulated: bool
    parts: list[StoredFile]
    damaged: list[StoredFile]
    rejections: list[tuple[int, Literal["result", "box score", "plays"], str, str, datetime, int]]

    @field_validator("parts", "damaged")
    @classmethod
    def _require_known_tables(cls, files: list[StoredFile]) -> list[StoredFile]:
        if any(file.table not in SCHEMAS for file in files):
            raise ValueError("unknown table")
        return files


class _Snapshot(NamedTuple):
    """The stored tables, and the names of the files that were read intact."""

    tables: Tables
    intact_names: set[str]


class Store:
    """The directory in a workspace that holds its tables."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.directory = workspace.root / "store"
        self.manifest = self.directory / "manifest.json"
        self._verified_chunks: dict[str, tuple[tuple[int, int], Chunk]] = {}

    def load(self) -> Tables:
        """Return a snapshot of the stored tables, which is empty if nothing is stored.

        It takes no lock and writes nothing. A missing or corrupt file is listed in `damaged_files`.
        """
        while True:
            manifest = self._read_manifest()
            try:
                tables = self._read_snapshot(manifest).tables
            except StoreError:
                if manifest == self._read_manifest():
                    raise
            else:
                # A concurrent write deletes the files that it supersedes, which would look like damage.
                if (manifest and not tables.damaged_files) or manifest == self._read_manifest():
                    return tables

    def update(self, change: Callable[[Tables], Tables]) -> Tables:
        """Atomically replace the stored tables with `change(stored)`, and return them."""
        self._read_manifest()  # rejects a newer format before a lock file is created
        with self.workspace.lock("store"):
            manifest = self._read_manifest()
            before, intact_names = self._read_snapshot(manifest)
            after = change(before)
            after = (
                replace(after, damaged_files=_list_unrestored_files(after)) if after.damaged_files else after
            )
            if manifest is None and (intact_names or after != before):
                # Otherwise the files of a killed write would be recovered as if they had been committed.
                self._write_tables(before, intact_names)
            if after != before:
                self._write_tables(after, intact_names)
            return after

    def _read_manifest(self) -> _Manifest | None:
        """Return the manifest, or None if it is missing, or is corrupt and can be rebuilt from the file names."""
        try:
            return _Manifest(**read_document(self.manifest, _Manifest, upgrade_manifest))
        except FileNotFoundError:
            return None
        except CorruptDocumentError:
            if list_matching_files(self.directory, _FILE_PATTERN):
                return None
            raise

    def _read_snapshot(self, manifest: _Manifest | None) -> _Snapshot:
        if manifest is None:
            return self._recover_snapshot()
        chunks = self._read_chunks([*manifest.parts, *manifest.damaged])
        tables = _assemble_tables({file: chunks[file] for file in manifest.parts if file in chunks})
        for file in chunks.keys() & manifest.damaged:
            # The file has been restored from a backup. Rows that were stored in the meantime take precedence.
            restored = _assemble_tables({file: chunks[file]})
            rows = {name: restored.read_arrow(name) for name, _ in restored.parts}
            tables = tables.merge_rows(rows, lambda name, newer, older: replace_units(name, older, newer))
        rejections = [
            Rejection(*entry[:4], pd.Timestamp(entry[4]), entry[5]) for entry in manifest.rejections
        ]
        tables = replace(
            tables,
            simulated=manifest.simulated,
            rejections=tuple(rejections),
            damaged_files=tuple(file for file in (*manifest.damaged, *manifest.parts) if file not in chunks),
        )
        return _Snapshot(tables, {file.file_name for file in chunks})

    def _recover_snapshot(self) -> _Snapshot:
        """Read a store that has no usable manifest, from the names of its files."""
        names = sorted(path.stem.split("-") for path in list_matching_files(self.directory, _FILE_PATTERN))
        files = [StoredFile(table, int(season), digest) for table, season, digest in names]
        if not files:
            return _Snapshot(Tables(), set())
        unordered = self._read_chunks(files)
        ordered = sorted(unordered.items(), key=lambda item: (*item[0][:2], item[1].game_id_range))
        for (file, chunk), (next_file, next_chunk) in pairwise(ordered):
            overlaps = next_chunk.game_id_range[0] <= chunk.game_id_range[1]
            if file[:2] == next_file[:2] and (overlaps or file.table != "book_prices"):
                raise StoreError(
                    f"{self.manifest} is missing or damaged, and {file.file_name} and {next_file.file_name} are two "
                    "versions of one table. Restore the manifest from a backup, or move the older file away. "
                    "Nothing was changed."
                )
        log.warning("%s is missing or damaged, so it is rebuilt from %d files.", self.manifest, len(files))
        tables = _assemble_tables(dict(ordered))
        venues = tables.read("games", columns=["venue"])["venue"]
        tables = replace(
            tables,
            simulated=bool(venues.str.startswith(SIMULATED_VENUE).any()),
            damaged_files=tuple(file for file in files if file not in unordered),
        )
        return _Snapshot(tables, {file.file_name for file in unordered})

    def _read_chunks(self, files: Iterable[StoredFile]) -> dict[StoredFile, Chunk]:
        """Return the content of those `files` that match their digests. An unmodified file is verified only once."""
        chunks = {}
        verified_chunks = {}
        for file in files:
            path = self.directory / file.file_name
            try:
                stat = path.stat()
                version = (stat.st_size, stat.st_mtime_ns)
                verified_version, chunk = self._verified_chunks.get(file.file_name, (None, Chunk(b"")))
                if version != verified_version:
                    chunk = Chunk(path.read_bytes())
            except OSError:  # an unreadable file stays in the manifest, so a transient error loses nothing
                continue
            if chunk.digest == file.digest:
                chunks[file] = chunk
                verified_chunks[file.file_name] = (version, chunk)
        self._verified_chunks = verified_chunks
        return chunks

    def _write_tables(self, tables: Tables, intact_names: set[str]) -> None:
        """Write the chunks that are not among `intact_names`, commit the manifest, and delete superseded files."""
        chunks = {
            StoredFile(name, season, chunk.digest, chunk.row_count, *chunk.game_id_range): chunk
            for (name, season), partition in sorted(tables.parts.items())
            for chunk in partition.chunks
        }
        for file, chunk in chunks.items():
            if file.file_name not in intact_names:
                write_atomically(self.directory / file.file_name, chunk.content)
        manifest = {
            "simulated": tables.simulated,
            "parts": list(chunks),
            "damaged": tables.damaged_files,
            "rejections": tables.rejections,
        }
        write_document(self.manifest, manifest, FORMAT_VERSION)
        listed_names = {file.file_name for file in (*chunks, *tables.damaged_files)}
        for path in list_matching_files(self.directory, f"{_FILE_PATTERN}|{TEMPORARY_FILE_PATTERN}"):
            if path.name not in listed_names:
                with suppress(PermissionError):  # Windows cannot delete a file that a reader has open
                    path.unlink()


def _assemble_tables(chunks: dict[StoredFile, Chunk]) -> Tables:
    """Group `chunks`, which are in `game_id` order within each partition, into tables of the current format."""
    partitions = defaultdict(list)
    for file, chunk in chunks.items():
        partitions[file.table, file.season].append(chunk)
    return upgrade_tables(Tables({key: Partition(tuple(each)) for key, each in partitions.items()}))


def _list_unrestored_files(tables: Tables) -> tuple[StoredFile, ...]:
    """Return the damaged files whose rows have not been imported or synced again."""
    return tuple(file for file in tables.damaged_files if not _is_restored(tables, file))


def _is_restored(tables: Tables, file: StoredFile) -> bool:
    name = "book_prices" if file.holds_prices else file.table
    if file.row_count is None or name in _SNAPSHOT_TABLES:
        return (name, file.season) in tables.parts
    rows = tables.read_arrow(name, [file.season], [SCHEMAS[name].key[0]])
    if SCHEMAS[name].by_season:
        game_id = pc.field("game_id")
        rows = rows.filter((game_id >= file.first_game_id) & (game_id <= file.last_game_id))
    return len(rows) >= MIN_RESTORED_SHARE * file.row_count


def get_getting_started_hint(workspace: Workspace) -> str:
    """Return the next steps for an empty `workspace`, which depend on whether it contains the demo."""
    demo = Workspace(workspace.root / DEMO_DIRECTORY)
    demo_step = "`salad demo` to try Salad"
    if Store(demo).manifest.exists():
        demo_step = f"add `--home {quote_shell_argument(demo.root)}` to use the demo's simulated league"
    return f"Run `salad sync` to fetch games, `salad import DIR` to load tables, or {demo_step}."


def load_tables(home: Home = None) -> Tables:
    """Load a snapshot of the workspace's tables.

    The rows of a damaged store file are omitted, with a warning.

    Parameters
    ----------
    home : path-like, optional
        The workspace directory. Defaults to `SALAD_HOME`, then to the user data directory.

    Returns
    -------
    Tables
        An immutable snapshot, with the DataFrames `games`, `schedule` and `players`, the list `seasons`, and
        `read(name, seasons, columns)` for any table.

    Raises
    ------
    NotEnoughDataError
        If the workspace has no finished games.

    Examples
    --------
    >>> tables = salad.load_tables()
    >>> list(tables.read("skaters", tables.seasons[-1:], ["game_id", "goals"]))
    ['game_id', 'goals']
    """
    workspace = Workspace.from_home(home)
    tables = Store(workspace).load()
    if tables.damaged_files:
        log.warning(
            "Missing or damaged in %s, so their rows are left out: %s. Run `salad sync` or import them again.",
            workspace.root / "store",
            ", ".join(file.file_name for file in tables.damaged_files),
        )
    if not tables.seasons:
        raise NotEnoughDataError(
            f"The workspace {workspace.root} has no finished games. {get_getting_started_hint(workspace)}"
        )
    return tables


@dataclass(frozen=True)
class OpenWorkspace(Workspace):
    """A workspace with a snapshot of its tables, and the cache that a command uses."""

    tables: Tables
    cache: Cache


@contextmanager
def open_workspace(home: Home, cached: bool = True) -> Iterator[OpenWorkspace]:
    """Load the workspace for one command. If `cached` is false, the command gets an empty temporary cache."""
    workspace = Workspace.from_home(home)
    tables = load_tables(home)
    if tables.simulated:
        log.info("This workspace holds a simulated league.")
    if cached:
        cache = Cache.from_workspace(workspace)
        yield OpenWorkspace(workspace.root, tables, cache)
        cache.trim()
    else:
        with TemporaryDirectory() as temporary_directory:
            yield OpenWorkspace(workspace.root, tables, Cache(Path(temporary_directory)))


def resolve_day(tables: Tables, day: Day) -> pd.Timestamp:
    """Parse `day`. None is today in New York or, in a simulated league, the next unplayed date."""
    if day is None and tables.simulated:
        return tables.schedule["date"].min() if len(tables.schedule) else tables.games["date"].max()
    return calendar.parse_day(day)
