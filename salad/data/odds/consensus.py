"""The consensus probability of a selection across books. It is in `data` because training uses it too."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from salad.data.odds.prices import DEFAULT_DEVIG, devig_implied, to_decimal
from salad.data.schemas import GAME_MARKET, OFFER, SELECTION
from salad.data.tables import Tables
from salad.utils.text import normalize_name

PriceKind = Literal["open", "pregame", "quote", "close"]
"""A `quote` is a price with a time. The kind of any other price is its `timing`."""
MORNING_KINDS: tuple[PriceKind, ...] = ("pregame", "open")
ARCHIVES = ("sbr", "oddsportal")
"""Records of the whole market's lines, the most trusted first."""
SHARP_BOOKS = ("pinnacle", "circa", "circasports")
"""Market-making books, whose prices the others follow."""
SHARP_WEIGHT = 0.5
FETCH_WINDOW = pd.Timedelta(minutes=30)
"""Quotes within this interval show the market at the same moment."""
_NEWTON_ITERATIONS = 8


def get_price_kinds(prices: pd.DataFrame) -> pd.Series:
    """Return the `PriceKind` of each price."""
    return prices["timing"].mask(prices["quoted_utc"].notna(), "quote")


def filter_lowest_rank(ranks: pd.Series, prices: pd.DataFrame, group_columns: list[str]) -> pd.DataFrame:
    """Return the prices that have the lowest of `ranks` in their group. A rank of NaN is never the lowest."""
    lowest = ranks.groupby([prices[column] for column in group_columns], dropna=False).transform("min")
    return prices[ranks.eq(lowest)]


def filter_preferred_kind(prices: pd.DataFrame, kinds: Sequence[PriceKind]) -> pd.DataFrame:
    """Return, for each game and market, the prices of the first of `kinds` that it has."""
    ranks = get_price_kinds(prices).map({kind: rank for rank, kind in enumerate(kinds)}).astype(float)
    return filter_lowest_rank(ranks, prices, GAME_MARKET)


def rank_archives(prices: pd.DataFrame) -> pd.Series:
    """Return the index in `ARCHIVES` of each price's book. All other books rank last."""
    ranks = prices["book"].map({book: rank for rank, book in enumerate(ARCHIVES)})
    return ranks.astype(float).fillna(len(ARCHIVES))


def has_all_sides(prices: pd.DataFrame, offer_ids: np.ndarray) -> np.ndarray:
    """Return whether each price's offer, numbered by `offer_ids`, prices every side of its market."""
    return np.bincount(offer_ids)[offer_ids] >= np.where(prices["market"].eq("three_way"), 3, 2)


def devig_prices(
    prices: pd.DataFrame, method: str = DEFAULT_DEVIG, offer_ids: np.ndarray | None = None
) -> np.ndarray:
    """Return each price's probability without the margin, excluding pushes, or NaN if a side has no price.

    Under `power` and `shin`, three-way offers are scaled proportionally. `offer_ids` numbers the offers from 0.
    """
    if offer_ids is None:
        offer_ids = prices.groupby(OFFER, dropna=False, sort=False).ngroup().to_numpy()
    implied = 1 / to_decimal(prices["price"])
    total = np.bincount(offer_ids, implied)[offer_ids]
    probabilities = implied / total
    side_counts = np.bincount(offer_ids)[offer_ids]
    two_way = side_counts == 2
    probabilities[two_way] = devig_implied(implied[two_way], (total - implied)[two_way], method)
    if method == "odds-ratio" and (three_way := side_counts > 2).any():
        probabilities[three_way] = _shift_logits(implied[three_way], offer_ids[three_way])
    return np.where(has_all_sides(prices, offer_ids), probabilities, np.nan)


def _shift_logits(p: np.ndarray, offer_ids: np.ndarray) -> np.ndarray:
    """Return `p` with each offer's logits shifted equally, so that it sums to 1, by Newton's method."""
    for _ in range(_NEWTON_ITERATIONS):
        excess = np.bincount(offer_ids, p)[offer_ids] - 1
        step = excess / np.bincount(offer_ids, p * (1 - p))[offer_ids]
        p = 1 / (1 + (1 / p - 1) * np.exp(step.clip(-1, 1)))
    return p


def compute_consensus(prices: pd.DataFrame, method: str = DEFAULT_DEVIG) -> pd.DataFrame:
    """Return each selection that some book prices on every side, with its consensus probability `market_p`."""
    return pool_probabilities(prices.assign(market_p=devig_prices(prices, method)), SELECTION)


def pool_probabilities(fair: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return one `market_p` for each group of prices with the same `keys`.

    It is the most trusted archive's. Without an archive it is the books' median, moved halfway to the sharp books'.
    Quotes that precede the group's newest by more than `FETCH_WINDOW` do not count.
    """
    fair = fair.dropna(subset="market_p")
    if fair["quoted_utc"].notna().any():
        newest = fair.groupby(keys, dropna=False)["quoted_utc"].transform("max")
        fair = fair[~(newest - fair["quoted_utc"] > FETCH_WINDOW)]
    trusted = filter_lowest_rank(rank_archives(fair), fair, keys)
    is_sharp = match_books(trusted["book"], SHARP_BOOKS)
    columns = trusted[keys].assign(market_p=trusted["market_p"], sharp_p=trusted["market_p"].where(is_sharp))
    medians = columns.groupby(keys, dropna=False, as_index=False).median()
    toward_sharp = (medians.pop("sharp_p") - medians["market_p"]).fillna(0)
    return medians.assign(market_p=medians["market_p"] + SHARP_WEIGHT * toward_sharp)


def match_books(books: pd.Series, names: Iterable[str]) -> pd.Series:
    """Return whether each of `books` is in `names`, ignoring case and punctuation."""
    normalized_names = set(map(normalize_name, names))
    return books.isin([book for book in books.unique() if normalize_name(book) in normalized_names])


def compute_market_p_home(prices: pd.DataFrame) -> pd.Series:
    """Return the consensus probability of a home win, by `game_id`, for the games with a moneyline in `prices`."""
    probabilities = compute_consensus(prices[prices["market"].eq("moneyline")])
    return probabilities[probabilities["side"].eq("home")].set_index("game_id")["market_p"]


def load_market_p_home(tables: Tables, game_ids: Iterable[int], *timings: PriceKind) -> pd.Series:
    """Return the consensus probability of a home win for each of `game_ids`, at the first of `timings` that it has."""
    ids = pd.Index(game_ids, name="game_id")
    prices = filter_preferred_kind(tables.read_prices(ids, "moneyline"), timings)
    return compute_market_p_home(prices).reindex(ids)
