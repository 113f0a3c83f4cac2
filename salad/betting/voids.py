"""Voids advice whose price was later removed, corrected or rejected, by appending to the ledger."""

import logging

import pandas as pd

from salad.betting import ledger
from salad.betting.price_selection import CLOCK_SKEW
from salad.data.odds.checks import find_price_faults
from salad.data.odds.consensus import FETCH_WINDOW
from salad.data.schemas import GAME_MARKET, SELECTION
from salad.data.store import Store
from salad.data.tables import Tables
from salad.markets.selections import filter_valid_prices
from salad.utils.workspace import Workspace

REMOVED = "its price was removed or corrected"
REJECTED = "its price was rejected"
log = logging.getLogger("salad")


def find_void_reasons(stakes: pd.DataFrame, tables: Tables, earlier: Tables | None = None) -> pd.Series:
    """Return the `void_reason` of each of the ledger's `stakes`, including any that is not yet recorded.

    A price is rejected if it fails the check against the other books' quotes of its own time. It is removed if
    `earlier` has it and `tables` does not. Absence alone proves nothing, since a store can be rebuilt.
    """
    reasons = stakes["void_reason"].copy()
    active = stakes[reasons.eq("")]
    if active.empty:
        return reasons
    quotes = _read_quotes(active, tables)
    advised = _find_advised_quotes(active, quotes)
    reasons.loc[_find_rejected_stakes(advised, quotes)] = REJECTED
    if earlier is not None:
        stored_earlier = _find_advised_quotes(active, _read_quotes(active, earlier))
        reasons.loc[stored_earlier.index.difference(advised.index)] = REMOVED
    return reasons


def _read_quotes(stakes: pd.DataFrame, tables: Tables) -> pd.DataFrame:
    prices = tables.read_prices(stakes["game_id"].unique()).dropna(subset="quoted_utc")
    return filter_valid_prices(prices.merge(stakes[GAME_MARKET].drop_duplicates()))


def _find_advised_quotes(stakes: pd.DataFrame, quotes: pd.DataFrame) -> pd.DataFrame:
    """Return the last of `quotes` on which each stake can have rested, under the stake's index label."""
    matches = stakes[[*SELECTION, "book", "price", "issued_utc"]].reset_index(names="stake_id").merge(quotes)
    known = matches[matches["quoted_utc"] <= matches["issued_utc"] + CLOCK_SKEW]
    return known.sort_values("quoted_utc").drop_duplicates("stake_id", keep="last").set_index("stake_id")


def _find_rejected_stakes(advised: pd.DataFrame, quotes: pd.DataFrame) -> pd.Series:
    """Return the labels of the `advised` quotes that have a fault, given each book's nearest quote in time."""
    times = advised[[*GAME_MARKET, "issued_utc"]].assign(advised_utc=advised["quoted_utc"]).reset_index()
    peers = times.merge(quotes)
    # A quote that was superseded before `issued_utc` cannot refute the advised one.
    known_utc = peers["quoted_utc"].where(peers["quoted_utc"] <= peers["issued_utc"])
    latest_known_utc = known_utc.groupby([peers["stake_id"], peers["book"]]).transform("max")
    is_superseded = peers["quoted_utc"] < latest_known_utc
    peers = peers[~is_superseded | peers["quoted_utc"].eq(peers["advised_utc"])]
    distance = (peers["quoted_utc"] - peers["advised_utc"]).abs()
    is_nearest = distance.eq(distance.groupby([peers["stake_id"], peers["book"]]).transform("min"))
    peers = peers[is_nearest & (distance <= FETCH_WINDOW)]
    # Each stake is checked as a separate game, all of whose quotes are simultaneous.
    faults = find_price_faults(peers.assign(game_id=peers["stake_id"], quoted_utc=peers["advised_utc"]))
    faulty = peers[faults.ne("")]
    return faulty.merge(advised[[*SELECTION, "book", "price"]].reset_index())["stake_id"]


def void_advice(workspace: Workspace, day: pd.Timestamp | None = None, earlier: Tables | None = None) -> None:
    """Append the voids that `find_void_reasons` finds, for `day` or for all days. The caller holds the ledger lock."""
    stakes = ledger.extract_stakes(ledger.read_entries(workspace, day, skip_corrupt=day is None))
    stakes = stakes[stakes["void_reason"].eq("")]
    if stakes.empty:
        return
    stakes = stakes.assign(void_reason=find_void_reasons(stakes, Store(workspace).load(), earlier))
    voided = stakes[stakes["void_reason"].ne("")]
    ledger.append_voids(workspace, voided)
    for stake in voided.itertuples():
        log.warning(
            "The stake advised at %+.0f (%s) on game %d is void: %s.",
            *(stake.price, stake.book, stake.game_id, stake.void_reason),
        )
