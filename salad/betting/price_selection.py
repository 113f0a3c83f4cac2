"""Selects the stored prices that a decision uses, for the slate, the backtest and the record alike."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from salad.config.schema import StakesConfig
from salad.data.odds.checks import UNCONFIRMED, find_price_faults
from salad.data.odds.consensus import (
    ARCHIVES,
    FETCH_WINDOW,
    PriceKind,
    compute_consensus,
    filter_lowest_rank,
    filter_preferred_kind,
    match_books,
    rank_archives,
)
from salad.data.odds.fees import compute_net_decimals
from salad.data.odds.prices import DEFAULT_DEVIG
from salad.data.schemas import GAME_MARKET, ORIGIN, SELECTION
from salad.data.tables import Tables
from salad.markets.selections import filter_valid_prices

CURRENT_KINDS: tuple[PriceKind, ...] = ("quote", "close", "pregame", "open")
"""The kinds of price that a slate uses, in order of preference."""
PUCK_DROP_KINDS: tuple[PriceKind, ...] = ("close", "quote", "pregame", "open")
"""The kinds of price that represent the market at puck drop, in order of preference."""
MAX_QUOTE_AGE = pd.Timedelta(hours=6)
MAX_BETTABLE_AGE = pd.Timedelta(hours=2)
CLOCK_SKEW = pd.Timedelta(minutes=5)
_NO_MAX_AGE = pd.Timedelta(days=36_500)
DATA_VENDORS = ("sportradar",)  # it supplies prices but takes no bets


def select_latest_prices(
    prices: pd.DataFrame, games: pd.DataFrame, now: pd.Timestamp, max_age: pd.Timedelta = _NO_MAX_AGE
) -> pd.DataFrame:
    """Return the untimed prices of `games`, and each book's last quotes before puck drop or `now`.

    The result has `start_utc`, and each price's `fault` from `find_price_faults`. A quote older than `max_age` is
    dropped. So is one that its source has stopped listing, because it could otherwise be selected as the best price.
    """
    prices = filter_valid_prices(prices).merge(games[["game_id", "start_utc"]])
    quotes = prices[prices["quoted_utc"] < prices["start_utc"].clip(upper=now + CLOCK_SKEW)]

    def find_latest_time(group_columns: list[str]) -> pd.Series:
        return quotes.groupby([*GAME_MARKET, *group_columns], dropna=False)["quoted_utc"].transform("max")

    is_latest = quotes["quoted_utc"].eq(find_latest_time(["book"]))
    is_still_listed = quotes["quoted_utc"] >= find_latest_time(ORIGIN) - FETCH_WINDOW
    is_recent = quotes["start_utc"].clip(upper=now) - quotes["quoted_utc"] <= max_age
    latest = pd.concat([quotes[is_latest & is_still_listed & is_recent], prices[prices["quoted_utc"].isna()]])
    return latest.assign(fault=find_price_faults(latest))


def load_current_prices(tables: Tables, games: pd.DataFrame, now: pd.Timestamp) -> pd.DataFrame:
    """Return the latest prices of `games`, without quotes older than `MAX_QUOTE_AGE` at `now` or at puck drop."""
    return select_latest_prices(tables.read_prices(games["game_id"]), games, now, MAX_QUOTE_AGE)


def select_market_prices(prices: pd.DataFrame, kinds: Sequence[PriceKind]) -> pd.DataFrame:
    """Return those of the latest `prices` that represent each market: the credible ones of the first of `kinds`."""
    preferred = filter_preferred_kind(prices, kinds)
    return preferred[preferred["fault"].isin(["", UNCONFIRMED])]


def price_selections(
    prices: pd.DataFrame,
    kinds: Sequence[PriceKind],
    stakes: StakesConfig,
    devig: str = DEFAULT_DEVIG,
    now: pd.Timestamp | None = None,
) -> pd.DataFrame:
    """Return each selection in the latest `prices`, with its consensus `market_p` and its best sound price.

    Each market uses the first of `kinds` that it has. With `stakes.books`, the best price comes from those books only,
    and may be of a later kind. Its columns are `best_price`, `best_decimal` (net of fees), `book`, `timing` and
    `is_stale`, which is whether it is too old to bet at `now`. Without `now`, no price is stale. If a price with a
    fault would have been better, it is given as `suspect_price`, `suspect_book` and `fault`.
    """
    probabilities = compute_consensus(select_market_prices(prices, kinds), devig)
    if stakes.books:
        available = filter_preferred_kind(_filter_books(prices, stakes.books), kinds)
        own_probabilities = compute_consensus(select_market_prices(available, kinds), devig)
        probabilities = pd.concat([probabilities, own_probabilities]).drop_duplicates(SELECTION)
    else:
        available = _filter_books(filter_preferred_kind(prices, kinds), ())

    ranked = _rank_prices(available, stakes.fees, now)
    best = ranked[ranked["fault"].eq("")].drop_duplicates(SELECTION).rename(columns={"price": "best_price"})
    first = ranked.drop_duplicates(SELECTION)
    suspect = first[first["fault"].ne("")].rename(columns={"price": "suspect_price", "book": "suspect_book"})
    parts = [
        probabilities,
        best[[*SELECTION, "best_price", "best_decimal", "book", "timing", "is_stale"]],
        suspect[[*SELECTION, "suspect_price", "suspect_book", "fault"]],
    ]
    priced = pd.concat(parts).groupby(SELECTION, dropna=False, as_index=False).first()
    return priced.assign(is_stale=priced["is_stale"].eq(True))


def _filter_books(prices: pd.DataFrame, books: Collection[str]) -> pd.DataFrame:
    """Return the prices of `books`, or of every book that takes bets if `books` is empty."""
    is_selected = match_books(prices["book"], books) if books else True
    return prices[~match_books(prices["book"], DATA_VENDORS) & is_selected]


def _rank_prices(prices: pd.DataFrame, fees: Mapping[str, str], now: pd.Timestamp | None) -> pd.DataFrame:
    """Return `prices` with `is_stale` and `best_decimal`, best first: the highest after fees that is not stale."""
    # Two archives record one market, so the better of their prices was never on offer.
    is_archived = prices["book"].isin(ARCHIVES)
    archived = prices[is_archived]
    prices = pd.concat(
        [prices[~is_archived], filter_lowest_rank(rank_archives(archived), archived, SELECTION)]
    )
    prices["is_stale"] = False if now is None else ~(now - prices["quoted_utc"] <= MAX_BETTABLE_AGE)
    prices["best_decimal"] = compute_net_decimals(prices, fees)
    return prices.sort_values(["is_stale", "best_decimal", "book"], ascending=[True, False, True])
