"""In-memory Parquet files, and the partitions that they form: one for each table and season."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from salad.utils.hashing import DIGEST_LENGTH, hash_values

MAX_CHUNK_ROWS = 20_000
# A season can have millions of prices, so they are split by game and a write re-encodes only the chunks it changes.
CHUNKED_TABLES = ("book_prices",)


@dataclass(frozen=True)
class Chunk:
    """The bytes of one Parquet file."""

    content: bytes = field(repr=False)

    @classmethod
    def encode(cls, rows: pa.Table) -> Chunk:
        """Return a chunk that holds `rows`."""
        sink = pa.BufferOutputStream()
        pq.write_table(rows.combine_chunks(), sink, compression="zstd")
        return cls(sink.getvalue().to_pybytes())

    def decode(self, columns: list[str] | None = None) -> pa.Table:
        """Return the chunk's rows, with `columns` or with all columns."""
        return pq.ParquetFile(pa.BufferReader(self.content)).read(columns)

    def get_range(self, column: str) -> tuple[int, int] | None:
        """Return the minimum and maximum of an integer `column` from the footer, or None if it has no values."""
        names = self._metadata.schema.names
        if column not in names:
            return None
        row_groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        statistics = [group.column(names.index(column)).statistics for group in row_groups]
        bounds = [bound for each in statistics if each.has_min_max for bound in (each.min, each.max)]
        return (min(bounds), max(bounds)) if bounds else None

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self._metadata.num_rows

    @cached_property
    def game_id_range(self) -> tuple[int, int]:
        """The lowest and highest `game_id`, or (0, 0) in a table without that column."""
        return self.get_range("game_id") or (0, 0)

    @cached_property
    def digest(self) -> str:
        """The hash of `content`, which is part of the chunk's file name in the store."""
        return hashlib.sha256(self.content).hexdigest()[:DIGEST_LENGTH]

    @cached_property
    def _metadata(self) -> pq.FileMetaData:
        return pq.read_metadata(pa.BufferReader(self.content))


@dataclass(frozen=True)
class Partition:
    """One season of one table, as chunks with disjoint, ascending ranges of `game_id`."""

    chunks: tuple[Chunk, ...] = ()

    @cached_property
    def digest(self) -> str:
        """A hash of the partition's content."""
        digests = [chunk.digest for chunk in self.chunks]
        return digests[0] if len(digests) == 1 else hash_values(digests)

    def locate_games(self, game_ids: np.ndarray) -> np.ndarray:
        """Return the index of the chunk that holds each of `game_ids`, or that a new game would be added to."""
        first_ids = [chunk.game_id_range[0] for chunk in self.chunks[1:]]
        return np.searchsorted(first_ids, game_ids, side="right")

    def rewrite_chunks(
        self, name: str, schema: pa.Schema, indexes: set[int], transform: Callable[[int, pa.Table], pa.Table]
    ) -> Partition:
        """Return this partition of table `name` with `transform(index, rows)` applied to the chunks at `indexes`.

        An empty partition counts as one empty chunk. A chunk whose rows are unchanged keeps its bytes.
        """
        if not self.chunks:
            return Partition(encode_chunks(name, transform(0, schema.empty_table())))
        chunks: list[Chunk] = []
        for index, chunk in enumerate(self.chunks):
            if index in indexes:
                stored_rows = chunk.decode().cast(schema)
                rows = transform(index, stored_rows)
                chunks += [chunk] if rows.equals(stored_rows) else encode_chunks(name, rows)
            else:
                chunks.append(chunk)
        return Partition(tuple(chunks))


def encode_chunks(name: str, rows: pa.Table) -> tuple[Chunk, ...]:
    """Encode one season's sorted `rows` of table `name`. A game's rows are never split between chunks."""
    if not len(rows):
        return ()
    if name not in CHUNKED_TABLES:
        return (Chunk.encode(rows),)
    game_ids = rows["game_id"].to_numpy()
    chunk_count = math.ceil(len(rows) / MAX_CHUNK_ROWS)
    even_starts = np.arange(chunk_count) * len(rows) // chunk_count
    starts = np.unique(np.searchsorted(game_ids, game_ids[even_starts])).tolist()
    ends = [*starts[1:], len(rows)]
    return tuple(Chunk.encode(rows[start:end]) for start, end in zip(starts, ends, strict=True))
