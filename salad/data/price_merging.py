"""Merging prices into the tables, each with its quote time and the import or feed that supplied it."""

import hashlib

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from salad.data.price_views import drop_superseded_prices, is_dated_by_import
from salad.data.schemas import GAME_MARKET, OFFER, ORIGIN, SCHEMAS
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.hockey.calendar import IDS_PER_SEASON

CONTENT_HASH_LENGTH = 6
_BOOK_LINE = [*GAME_MARKET, "line", "book"]
_IMPORT_COLUMNS = ["seen_utc", "import_number"]


def hash_content(content: bytes) -> str:
    """Return a short hash of a file's `content`, which is stored as `origin_mark`."""
    return hashlib.sha256(content).hexdigest()[:CONTENT_HASH_LENGTH]


def merge_prices(tables: Tables, prices: pd.DataFrame) -> tuple[Tables, pd.Series]:
    """Return `tables` with `prices` merged in, and each offer's outcome.

    An outcome is `new`, `replaced`, `unchanged` or `left_out`. `prices` are rows of `book_prices`, in which the sides
    of one offer share an index label. `timing_stated` marks those whose timing the file or the user gave. An unchanged
    offer is stored under its new origin too, so that it survives the removal of either import.
    """
    game_ids = prices["game_id"].unique()
    import_number = _get_last_import_number(tables, np.unique(game_ids // IDS_PER_SEASON)) + 1
    stored = drop_superseded_prices(tables.read_game_rows("book_prices", game_ids))
    stored_offers = _group_into_offers(
        stored.set_index(stored.groupby([*OFFER, *ORIGIN], dropna=False).ngroup())
    )

    prices = prices.reindex(columns=[*stored.columns, "timing_stated"]).astype(stored.dtypes.to_dict())
    offers = _group_into_offers(prices).assign(seen_utc=calendar.now(), import_number=import_number)
    start = (
        tables.calendar.set_index("game_id")["start_utc"].reindex(offers["game_id"]).set_axis(offers.index)
    )
    offers = _assign_quote_times(offers, stored_offers, start)

    match_labels = _find_matches(offers, stored_offers, [*OFFER, "signature"])
    offers = _copy_from_matches(offers, stored_offers, match_labels, _IMPORT_COLUMNS)
    outcomes = {
        "left_out": offers["quoted_utc"] >= start,
        "unchanged": match_labels.notna() | offers.duplicated([*OFFER, "signature"]),
        "replaced": _find_matches(offers, stored_offers, OFFER).notna(),
    }
    outcome = pd.Series(np.select(list(outcomes.values()), list(outcomes), "new"), offers.index)

    accepted_offers = offers[outcome.ne("left_out")].drop_duplicates([*OFFER, *ORIGIN])
    rows = accepted_offers.join(prices[["side", "price"]])[list(SCHEMAS["book_prices"].columns)]
    return tables.merge_frames({"book_prices": rows}), outcome


def remove_prices(tables: Tables, origin: str | None, origin_mark: str | None) -> Tables:
    """Return `tables` without one import's prices. A feed's `origin_mark` is null, as is a migrated `origin`."""
    has_origin, has_mark = (
        pc.field(column).is_null() if pd.isna(value) else pc.field(column) == value
        for column, value in zip(ORIGIN, (origin, origin_mark), strict=True)
    )
    return tables.delete_rows("book_prices", has_origin & has_mark)


def _get_last_import_number(tables: Tables, seasons: np.ndarray) -> int:
    """Return the highest `import_number` in `seasons`, or 0, without decoding any prices."""
    chunks = [chunk for season in seasons for chunk in tables.get_partition("book_prices", season).chunks]
    return max((bounds[1] for chunk in chunks if (bounds := chunk.get_range("import_number"))), default=0)


def _group_into_offers(prices: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each index label of `prices`, with a hash of its prices as `signature`."""
    hashes = pd.util.hash_pandas_object(prices[["side", "price"]], index=False)
    offers = prices[~prices.index.duplicated()].drop(columns=["side", "price"]).sort_index()
    return offers.assign(signature=hashes.groupby(level=0).sum())


def _find_matches(offers: pd.DataFrame, candidates: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Return for each of `offers` the index label of the last of `candidates` with equal `columns`, or NaN."""
    labelled = candidates[columns].drop_duplicates(keep="last").reset_index(names="twin")
    return offers[columns].merge(labelled, how="left")["twin"].astype(float).set_axis(offers.index)


def _copy_from_matches(
    offers: pd.DataFrame, stored_offers: pd.DataFrame, match_labels: pd.Series, columns: list[str]
) -> pd.DataFrame:
    """Return `offers` with `columns` copied from the rows of `stored_offers` at `match_labels`, where not NaN."""
    originals = stored_offers[columns].reindex(match_labels).set_axis(offers.index)
    return offers.assign(
        **{name: offers[name].mask(match_labels.notna(), originals[name]) for name in columns}
    )


def _assign_quote_times(offers: pd.DataFrame, stored_offers: pd.DataFrame, start: pd.Series) -> pd.DataFrame:
    """Set `quoted_utc` to the current time for untimed `offers` whose game has not started.

    An offer that repeats an earlier import keeps that import's time, so that it counts neither as a new quote nor as
    a closing price.
    """
    now = calendar.now()
    untimed = offers["quoted_utc"].isna() & offers["timing"].ne("open")
    is_upcoming = untimed & (start > now)
    dated_file = (
        stored_offers["origin_mark"].notna()
        & is_dated_by_import(stored_offers)
        & (stored_offers["seen_utc"] <= now)
    )
    earlier = stored_offers[dated_file].sort_values("import_number", kind="stable")

    same_file = _find_matches(offers, earlier, [*_BOOK_LINE, "signature", "origin_mark"])
    same_prices = _find_unchanged_offers(offers, earlier).where(
        is_upcoming, _find_pregame_duplicates(offers, earlier)
    )
    original = same_file.fillna(same_prices).where(untimed)

    offers = offers.assign(quoted_utc=offers["quoted_utc"].mask(is_upcoming, now))
    offers["timing"] = offers["timing"].mask(offers["quoted_utc"].notna(), "pregame")
    return _copy_from_matches(offers, stored_offers, original, ["book", "timing", "quoted_utc"])


def _find_unchanged_offers(offers: pd.DataFrame, earlier: pd.DataFrame) -> pd.Series:
    """Return the label of each offer's duplicate in `earlier`, or NaN if any price for that `game_id` changed."""
    latest = earlier.drop_duplicates(_BOOK_LINE, keep="last")
    match_labels = _find_matches(offers, latest, [*_BOOK_LINE, "signature"])
    moved = _find_matches(offers, latest, _BOOK_LINE).notna() & match_labels.isna()
    return match_labels.mask(offers["game_id"].isin(offers["game_id"][moved]))


def _find_pregame_duplicates(offers: pd.DataFrame, earlier: pd.DataFrame) -> pd.Series:
    """Return the label of each started game's offer in `earlier`, if that shows it is not a closing price."""
    under_any_book = _find_matches(offers, earlier, [*GAME_MARKET, "line", "signature", "origin_mark"])
    under_the_same_name = _find_matches(offers, earlier, [*_BOOK_LINE, "signature", "origin"])
    in_any_file = _find_matches(offers, earlier, [*_BOOK_LINE, "signature"]).mask(
        offers["timing_stated"].eq(True)
    )
    return under_any_book.fillna(under_the_same_name).fillna(in_any_file)
