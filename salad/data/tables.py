"""An immutable snapshot of all the tables, kept as Parquet bytes and decoded on demand."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from salad.data.invariants import COMPONENT_TABLES, Violation, validate_games
from salad.data.merging import MergeStrategy, match_games, replace_units
from salad.data.partitions import CHUNKED_TABLES, Partition, encode_chunks
from salad.data.price_views import VIEWS, convert_from_view, convert_to_view, select_active_prices
from salad.data.schemas import SCHEMAS, Rows, conform_to_schema, convert_to_frame
from salad.hockey import calendar
from salad.hockey.calendar import IDS_PER_SEASON
from salad.utils.errors import InputError
from salad.utils.hashing import hash_values

NO_SEASON = 0  # the partition key of a table that is not split by season
GAME_TABLES = ("games", "skaters", "goalies", "events")
INITIAL_RETRY_HOURS = 1
RETRY_BACKOFF_FACTOR = 4
MAX_RETRY_HOURS = 7 * 24
log = logging.getLogger("salad")


class Rejection(NamedTuple):
    """A game's result, box score or plays that `source` supplied and that violated an invariant."""

    game_id: int
    component: str
    reason: str
    source: str
    rejected_utc: pd.Timestamp
    attempt_count: int

    @property
    def retry_utc(self) -> pd.Timestamp:
        """The time from which a sync requests the game again."""
        hours = INITIAL_RETRY_HOURS * RETRY_BACKOFF_FACTOR ** (self.attempt_count - 1)
        return self.rejected_utc + pd.Timedelta(hours=min(hours, MAX_RETRY_HOURS))


class StoredFile(NamedTuple):
    """A Parquet file's entry in the store's manifest. Formats 1 to 3 have only the first three fields."""

    table: str
    season: int
    digest: str
    row_count: int | None = None
    first_game_id: int = 0
    last_game_id: int = 0

    @property
    def file_name(self) -> str:
        """The name of the file in the store's directory."""
        return f"{self.table}-{self.season}-{self.digest}.parquet"

    @property
    def holds_prices(self) -> bool:
        """Whether the file has prices, in the current format or an earlier one."""
        return self.table in ("book_prices", *VIEWS)


@dataclass(frozen=True)
class Tables:
    """An immutable snapshot of a workspace's tables.

    Frames are sorted by their key. Nullable columns have pandas' nullable types, and dates are datetimes.
    """

    parts: Mapping[tuple[str, int], Partition] = field(default_factory=dict)
    simulated: bool = False
    rejections: tuple[Rejection, ...] = ()
    """The components of games that failed validation and for which no valid rows have arrived since."""
    damaged_files: tuple[StoredFile, ...] = ()
    """The store's missing or corrupt files, whose rows are absent from this snapshot."""

    @classmethod
    def from_frames(cls, frames: Mapping[str, Rows], simulated: bool = False) -> Tables:
        """Return tables that hold `frames`, which maps table names to rows. See `merge_frames`."""
        return cls(simulated=simulated).merge_frames(frames)

    def read_arrow(
        self, name: str, seasons: Iterable[int] | None = None, columns: list[str] | None = None
    ) -> pa.Table:
        """Return table `name` as an Arrow table, optionally limited to `seasons` and `columns`."""
        schema = SCHEMAS[name].arrow
        if name in VIEWS:
            view = convert_to_view(name, select_active_prices(self.read("book_prices", seasons)))
            rows = pa.Table.from_pandas(view, schema).replace_schema_metadata()
            return rows.select(columns or schema.names)
        empty = schema.empty_table().select(columns or schema.names)
        decoded = [
            chunk.decode(columns).cast(empty.schema)
            for season in (self.list_seasons(name) if seasons is None else seasons)
            for chunk in self.get_partition(name, season).chunks
        ]
        return pa.concat_tables(decoded or [empty])

    def read(
        self, name: str, seasons: Iterable[int] | None = None, columns: list[str] | None = None
    ) -> pd.DataFrame:
        """Return table `name` as a new DataFrame, optionally limited to `seasons` and `columns`."""
        return convert_to_frame(name, self.read_arrow(name, seasons, columns))

    def read_box_scores(self, name: str, seasons: Iterable[int]) -> pd.DataFrame:
        """Return the `skaters` or `goalies` table, with counts as floats that are NaN where unknown."""
        table = self.read_arrow(name, seasons)
        columns = SCHEMAS[name].columns
        fields = [
            each.with_type(pa.float32()) if columns[each.name].nullable else each for each in table.schema
        ]
        return table.cast(pa.schema(fields)).to_pandas()

    def read_game_rows(
        self, name: str, game_ids: Iterable[int], condition: pc.Expression | None = None
    ) -> pd.DataFrame:
        """Return the stored rows of table `name` for `game_ids` that meet `condition`, decoding only their chunks."""
        ids = np.unique(np.fromiter(game_ids, np.int64))
        row_filter = match_games(ids) if condition is None else match_games(ids) & condition
        schema = SCHEMAS[name].arrow
        decoded = [schema.empty_table()]
        for season in np.intersect1d(ids // IDS_PER_SEASON, self.list_seasons(name)).tolist():
            partition = self.parts[name, season]
            for index in np.unique(partition.locate_games(ids[ids // IDS_PER_SEASON == season])):
                decoded.append(partition.chunks[index].decode().cast(schema).filter(row_filter))
        return convert_to_frame(name, pa.concat_tables(decoded))

    def read_prices(self, game_ids: Iterable[int], market: str | None = None) -> pd.DataFrame:
        """Return the active rows of `book_prices` for `game_ids`, in `market` or in all markets."""
        condition = pc.field("market") == market if market else None
        return select_active_prices(self.read_game_rows("book_prices", game_ids, condition))

    def iterate_frames(self, name: str, columns: list[str] | None = None) -> Iterator[pd.DataFrame]:
        """Yield stored table `name` one chunk at a time, to bound memory. No game spans two frames."""
        schema = SCHEMAS[name].arrow.empty_table().select(columns or list(SCHEMAS[name].columns)).schema
        for season in self.list_seasons(name):
            for chunk in self.parts[name, season].chunks:
                yield convert_to_frame(name, chunk.decode(columns).cast(schema))

    @cached_property
    def games(self) -> pd.DataFrame:
        """Finished games, in chronological order."""
        return _sort_chronologically(self.read("games"))

    @cached_property
    def schedule(self) -> pd.DataFrame:
        """Unplayed games, in chronological order."""
        return _sort_chronologically(self.read("schedule"))

    @cached_property
    def calendar(self) -> pd.DataFrame:
        """Finished and scheduled games together, with the columns of `schedule`."""
        return _sort_chronologically(pd.concat([self.games[self.schedule.columns], self.schedule]))

    @cached_property
    def players(self) -> pd.DataFrame:
        """Players' biographies, indexed by `player_id`."""
        return self.read("players").set_index("player_id")

    @property
    def seasons(self) -> list[int]:
        """The seasons that have a finished game."""
        return self.list_seasons("games")

    def list_seasons(self, name: str) -> list[int]:
        """Return the seasons in which table `name` has rows."""
        return sorted(season for table, season in self.parts if table == name)

    def get_partition(self, name: str, season: int) -> Partition:
        """Return the partition of table `name` for `season`, which is empty if it has no rows."""
        return self.parts.get((name, season), Partition())

    def list_deferred_games(self, source: str) -> set[int]:
        """Return the games that were rejected from `source` and whose retry is not yet due."""
        now = calendar.now()
        return {each.game_id for each in self.rejections if each.source == source and now < each.retry_utc}

    def describe_damaged_inputs(self) -> str | None:
        """Return a message if a damaged file held inputs of the forecast, which prices are not, or else None."""
        names = [file.file_name for file in self.damaged_files if not file.holds_prices]
        if not names:
            return None
        return (
            f"The forecast lacks the rows of damaged store files: {', '.join(names)}. "
            "Run `salad sync` or `salad import` to restore them."
        )

    def compute_fingerprint(self, through: int | None = None) -> str:
        """Return a hash of the games, box scores and plays up to season `through`, and of their players."""
        digests = self._season_digests
        return hash_values([digests[season] for season in digests if through is None or season <= through])

    @cached_property
    def _season_digests(self) -> dict[int, str]:
        biographies = pd.util.hash_pandas_object(self.players.drop(columns="name"))
        digests = {}
        for season in self.seasons:
            ids = [self.read_arrow(name, [season], ["player_id"])[0].unique() for name in GAME_TABLES[1:]]
            involved = biographies[biographies.index.isin(pa.concat_arrays(ids).drop_null().to_numpy())]
            parts = [self.parts[name, season].digest for name in GAME_TABLES if (name, season) in self.parts]
            digests[season] = hash_values(parts, involved.to_numpy().sum())
        return digests

    def truncate_at_season(self, season: int, played: Mapping[str, pa.Table]) -> Tables:
        """Return these tables without the games of `season` and later, except for the `played` rows of `season`."""
        parts = {
            key: part for key, part in self.parts.items() if key[0] not in GAME_TABLES or key[1] < season
        }
        parts |= {
            (name, season): Partition(encode_chunks(name, rows)) for name, rows in played.items() if len(rows)
        }
        return replace(self, parts=parts)

    def drop_table(self, name: str) -> Tables:
        """Return these tables with table `name` empty."""
        return replace(self, parts={key: part for key, part in self.parts.items() if key[0] != name})

    def delete_rows(self, name: str, condition: pc.Expression) -> Tables:
        """Return these tables without the rows of table `name` for which `condition` is true."""
        is_kept = ~pc.coalesce(condition, pc.scalar(False))
        tables = self
        for season in self.list_seasons(name):
            partition = self.parts[name, season]
            indexes = set(range(len(partition.chunks)))
            partition = partition.rewrite_chunks(
                name, SCHEMAS[name].arrow, indexes, lambda _, rows: rows.filter(is_kept)
            )
            tables = tables._set_partition(name, season, partition)
        return tables

    def merge_frames(self, frames: Mapping[str, Rows], unschedule: Iterable[int] = ()) -> Tables:
        """Return these tables with `frames` merged in, and the games in `unschedule` removed from the schedule.

        Rows are checked against their schemas only. Games from a file or a feed must go through `ingest`.
        """
        incoming = {name: conform_to_schema(name, rows, f"The {name} table") for name, rows in frames.items()}
        stored_tables = {name: rows for name, rows in incoming.items() if name not in VIEWS}
        self._require_finished_games(stored_tables)
        tables = self.merge_rows(stored_tables)._update_schedule(incoming, unschedule)
        for name in incoming.keys() & VIEWS:
            prices = convert_from_view(name, convert_to_frame(name, incoming[name]))
            tables = tables.merge_frames({"book_prices": prices})
        return tables

    def merge_rows(self, incoming: Mapping[str, pa.Table], strategy: MergeStrategy = replace_units) -> Tables:
        """Return these tables with `incoming`, which conforms to the schemas, merged in by `strategy` unchecked."""
        tables = self
        for name, rows in incoming.items():
            for season, season_rows in split_by_season(name, rows).items():
                tables = tables._merge_season(name, season, season_rows, strategy)
        return tables

    def ingest(
        self,
        incoming: Mapping[str, pa.Table],
        unschedule: Iterable[int] = (),
        strategy: MergeStrategy = replace_units,
        source: str = "sync",
    ) -> Tables:
        """Return these tables with `incoming` merged in, except for what violates hockey's invariants.

        Every import and sync passes through here. `incoming` conforms to the schemas. An invalid result, box score
        or set of plays keeps its stored rows, and is logged and added to `rejections` under `source`. Finished games
        and those in `unschedule` are removed from the schedule.
        """
        self._require_finished_games(incoming)
        tables = self.merge_rows({name: incoming[name] for name in incoming.keys() - GAME_TABLES}, strategy)
        rows_by_season: dict[int, dict[str, pa.Table]] = {}
        for name in incoming.keys() & GAME_TABLES:
            for season, rows in split_by_season(name, incoming[name]).items():
                rows_by_season.setdefault(season, {})[name] = rows
        violations: list[Violation] = []
        for season, season_rows in sorted(rows_by_season.items()):
            tables, season_violations = tables._ingest_season(season, season_rows, strategy)
            violations += season_violations
        tables = tables._record_rejections(_list_component_games(incoming), violations, source)
        return tables._update_schedule(incoming, unschedule)

    def _ingest_season(
        self, season: int, incoming: Mapping[str, pa.Table], strategy: MergeStrategy
    ) -> tuple[Tables, list[Violation]]:
        """Merge and validate one season's `incoming` rows of `GAME_TABLES`."""
        # The plays are slow to decode, and unless some are incoming only a changed result is compared with them.
        game_ids = _list_component_games(incoming)
        needs_plays = "events" in incoming or ("games" in incoming and ("games", season) in self.parts)
        stored = {
            name: self.read_arrow(name, [season] if name != "events" or needs_plays else [])
            for name in GAME_TABLES
        }
        merged = stored | {name: strategy(name, stored[name], rows) for name, rows in incoming.items()}
        valid, violations = validate_games(stored, merged, game_ids)
        tables = self
        for name in incoming:
            rows = _sort_by_key(name, valid[name])
            if not rows.equals(stored[name]):
                tables = tables._set_partition(name, season, Partition(encode_chunks(name, rows)))
        return tables, violations

    def _record_rejections(
        self, incoming_ids: Mapping[str, set[int]], violations: list[Violation], source: str
    ) -> Tables:
        """Add `violations` to `rejections`, and remove the rejections that valid incoming rows have resolved."""
        failed = {(violation.game_id, violation.component) for violation in violations}
        rejections = {
            (each.game_id, each.component, each.source): each
            for each in self.rejections
            if each.game_id not in incoming_ids[each.component] or (each.game_id, each.component) in failed
        }
        for violation in violations:
            key = (violation.game_id, violation.component, source)
            attempt_count = rejections[key].attempt_count + 1 if key in rejections else 1
            rejections[key] = Rejection(*violation, source, calendar.now(), attempt_count)
        if violations:
            log.warning(
                "%d game(s) from %s failed validation, and the invalid rows were left out. `salad status` lists "
                "them. The first is game %d, %s: %s.",
                len({violation.game_id for violation in violations}),
                source,
                *min(violations),
            )
        return replace(self, rejections=tuple(rejections[key] for key in sorted(rejections)))

    def _require_finished_games(self, incoming: Mapping[str, pa.Table]) -> None:
        """Raise `InputError` if an incoming box score or play belongs to no stored or incoming result."""
        for name in sorted(incoming.keys() & GAME_TABLES[1:]):
            game_ids = incoming[name]["game_id"].unique().to_numpy()
            results = self.read_arrow("games", np.unique(game_ids // IDS_PER_SEASON).tolist(), ["game_id"])
            orphans = np.setdiff1d(game_ids, results["game_id"].to_numpy())
            if "games" in incoming:
                orphans = np.setdiff1d(orphans, incoming["games"]["game_id"].to_numpy())
            if len(orphans):
                raise InputError(f"The {name} table has game_id {orphans[0]}, which is not a finished game.")

    def _update_schedule(self, incoming: Mapping[str, pa.Table], unschedule: Iterable[int]) -> Tables:
        """Remove finished games and those in `unschedule` from the schedule."""
        game_ids = list(unschedule)
        if incoming.keys() & {"games", "schedule"}:
            game_ids += self.read_arrow("games", self.list_seasons("schedule"), ["game_id"])[0].to_pylist()
        return self.delete_rows("schedule", match_games(game_ids)) if game_ids else self

    def _merge_season(self, name: str, season: int, incoming: pa.Table, strategy: MergeStrategy) -> Tables:
        """Merge one season's `incoming` rows into the chunks of their games."""
        partition = self.get_partition(name, season)
        chunk_indexes = np.zeros(len(incoming), int)
        if name in CHUNKED_TABLES:
            chunk_indexes = partition.locate_games(incoming["game_id"].to_numpy())

        def merge_chunk(index: int, stored: pa.Table) -> pa.Table:
            return _sort_by_key(name, strategy(name, stored, incoming.filter(chunk_indexes == index)))

        indexes = set(np.unique(chunk_indexes).tolist())
        partition = partition.rewrite_chunks(name, SCHEMAS[name].arrow, indexes, merge_chunk)
        return self._set_partition(name, season, partition)

    def _set_partition(self, name: str, season: int, partition: Partition) -> Tables:
        parts = {key: part for key, part in self.parts.items() if key != (name, season)}
        if partition.chunks:
            parts[name, season] = partition
        return replace(self, parts=parts)


def split_by_season(name: str, rows: pa.Table) -> dict[int, pa.Table]:
    """Return the `rows` of table `name` by partition key: the season, or `NO_SEASON`."""
    if not SCHEMAS[name].by_season:
        return {NO_SEASON: rows} if len(rows) else {}
    seasons = rows["game_id"].to_numpy() // IDS_PER_SEASON
    if (np.diff(seasons) < 0).any():
        order = np.argsort(seasons, kind="stable")
        rows, seasons = rows.take(order), seasons[order]
    # Slices share memory with `rows`.
    groups = zip(*np.unique(seasons, return_index=True, return_counts=True), strict=True)
    return {int(season): rows.slice(start, count) for season, start, count in groups}


def missing_results(tables: Tables, day: pd.Timestamp, within_days: int | None = None) -> pd.DataFrame:
    """Return the scheduled games before `day`, or only in the `within_days` before it, that have no result."""
    days_before = (day - tables.schedule.date).dt.days
    is_overdue = days_before.between(1, float("inf") if within_days is None else within_days)
    return tables.schedule[is_overdue].reset_index(drop=True)


def _list_component_games(incoming: Mapping[str, pa.Table]) -> dict[str, set[int]]:
    """Return the ids of the games that have `incoming` rows, for each component."""
    game_ids: dict[str, set[int]] = {component: set() for component in COMPONENT_TABLES}
    for component, names in COMPONENT_TABLES.items():
        for name in incoming.keys() & names:
            game_ids[component].update(incoming[name]["game_id"].unique().to_pylist())
    return game_ids


def _sort_by_key(name: str, rows: pa.Table) -> pa.Table:
    return rows.sort_by([(column, "ascending") for column in SCHEMAS[name].key])


def _sort_chronologically(games: pd.DataFrame) -> pd.DataFrame:
    return games.sort_values(["date", "start_utc", "game_id"], ignore_index=True)
