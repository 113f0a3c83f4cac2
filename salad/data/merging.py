"""Strategies for merging incoming rows into the stored rows of one table, and counts of the resulting changes."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from salad.data.schemas import SCHEMAS

type MergeStrategy = Callable[[str, pa.Table, pa.Table], pa.Table]
"""A function of a table's name, its stored rows and the incoming rows, which returns the rows to store."""
_PLAY_IDENTITY = ["game_id", "seq", "period", "seconds", "event", "is_home"]


def match_games(game_ids: Iterable[int]) -> pc.Expression:
    """Return a filter expression that is true for the rows of `game_ids`."""
    return pc.field("game_id").isin(pa.array(np.fromiter(game_ids, np.int64)))


def replace_units(name: str, stored: pa.Table, incoming: pa.Table) -> pa.Table:
    """Replace every stored row that shares the schema's `unit`, such as a game or a team, with an incoming row."""
    if not len(stored):
        return incoming
    schema = SCHEMAS[name]
    if schema.keeps_known:
        incoming = _fill_nulls(incoming, stored, schema.unit)
    return pa.concat_tables([stored.filter(_find_row_indexes(stored, incoming, schema.unit) < 0), incoming])


def upsert_rows(name: str, stored: pa.Table, incoming: pa.Table) -> pa.Table:
    """Insert or update rows by key. Stored rows that `incoming` lacks are kept, as are values where it has nulls."""
    if not len(stored):
        return incoming
    if name == "events":
        stored, incoming = _resolve_renumbered_games(stored, incoming)
    key = SCHEMAS[name].key
    unmatched = stored.filter(_find_row_indexes(stored, incoming, key) < 0)
    return pa.concat_tables([unmatched, _fill_nulls(incoming, stored, key)])


def count_changes(name: str, stored: pa.Table, incoming: pa.Table, merged: pa.Table) -> Counter[str]:
    """Count the `incoming` rows that were `added`, `replaced`, `unchanged` or `left_out`, and the rows `removed`.

    A game is left out as a whole if `merged` lacks any of its incoming values.
    """
    if not len(stored):
        return Counter(added=len(merged), left_out=len(incoming) - len(merged))
    key = SCHEMAS[name].key
    outcome = _take_matching_rows(incoming, merged, key)
    is_left_out = _compare_rows(_coalesce_columns(incoming, outcome), outcome)
    if SCHEMAS[name].by_season:
        game_ids = incoming["game_id"].to_numpy()
        is_left_out = np.isin(game_ids, game_ids[is_left_out])
    outcome = outcome.filter(~is_left_out)
    previous = _take_matching_rows(outcome, stored, key)
    is_added = previous[key[0]].is_null().to_numpy()
    is_changed = _compare_rows(outcome, previous)
    return Counter(
        added=is_added.sum(),
        replaced=(is_changed & ~is_added).sum(),
        unchanged=(~is_changed).sum(),
        removed=len(stored) + is_added.sum() - len(merged),
        left_out=is_left_out.sum(),
    )


def _resolve_renumbered_games(stored: pa.Table, incoming: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Keep one version of each game whose stored and incoming plays have conflicting `seq` numbers.

    The incoming version wins if it has at least as many non-null values in every column.
    """
    has_stored_seq = _find_row_indexes(incoming, stored, SCHEMAS["events"].key) >= 0
    is_conflicting = has_stored_seq & (_find_row_indexes(incoming, stored, _PLAY_IDENTITY) < 0)
    in_renumbered_game = match_games(incoming["game_id"].filter(is_conflicting).unique().to_numpy())
    stored_counts = _count_values_by_game(stored.filter(in_renumbered_game))
    is_complete = (_count_values_by_game(incoming.filter(in_renumbered_game)) >= stored_counts).all(axis=1)
    return (
        stored.filter(~match_games(is_complete.index[is_complete])),
        incoming.filter(~match_games(is_complete.index[~is_complete])),
    )


def _count_values_by_game(events: pa.Table) -> pd.DataFrame:
    is_valid = pa.table({name: events[name].is_valid() for name in events.column_names}).to_pandas()
    return is_valid.groupby(events["game_id"].to_numpy()).sum()


def _find_row_indexes(rows: pa.Table, candidates: pa.Table, columns: Sequence[str]) -> np.ndarray:
    """Return for each of `rows` the index of the first of `candidates` with equal `columns`, or -1. Nulls are equal."""
    indexed = candidates.select(columns).to_pandas().drop_duplicates().reset_index(names="row_index")
    matches = rows.select(columns).to_pandas().merge(indexed, how="left", on=list(columns))
    return matches["row_index"].fillna(-1).to_numpy(int)


def _take_matching_rows(rows: pa.Table, candidates: pa.Table, columns: Sequence[str]) -> pa.Table:
    """Return for each of `rows` the first of `candidates` with equal `columns`, or a row of nulls."""
    indexes = _find_row_indexes(rows, candidates, columns)
    return candidates.take(pa.array(indexes, mask=indexes < 0))


def _fill_nulls(incoming: pa.Table, stored: pa.Table, columns: Sequence[str]) -> pa.Table:
    return _coalesce_columns(incoming, _take_matching_rows(incoming, stored, columns))


def _coalesce_columns(rows: pa.Table, defaults: pa.Table) -> pa.Table:
    columns = [pc.coalesce(rows[name], defaults[name]) for name in rows.column_names]
    return pa.table(columns, schema=rows.schema)


def _compare_rows(left: pa.Table, right: pa.Table) -> np.ndarray:
    """Return whether each row of `left` differs from the row of `right` at the same index."""
    differs = np.zeros(len(left), bool)
    for columns in zip(left.columns, right.columns, strict=True):
        if not columns[0].equals(columns[1]):
            first, second = map(_join_lists, columns)
            one_is_null = pc.xor(first.is_null(), second.is_null())
            differs |= pc.coalesce(pc.not_equal(first, second), one_is_null).to_numpy(zero_copy_only=False)
    return differs


def _join_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert a column of lists to strings, because Arrow cannot compare lists."""
    return (
        pc.binary_join(column.cast(pa.list_(pa.string())), " ") if pa.types.is_list(column.type) else column
    )
