"""Settles bets: their results, profits and closing-line value."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from salad.betting.price_selection import select_latest_prices
from salad.data.odds.consensus import (
    PriceKind,
    compute_market_p_home,
    devig_prices,
    filter_lowest_rank,
    get_price_kinds,
    pool_probabilities,
)
from salad.data.schemas import GAME_MARKET, SELECTION
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.markets.selections import convert_closing_probabilities, settle_selections

SETTLED_COLUMNS = [
    "date",
    "game_id",
    "home",
    "away",
    "bet",
    "market",
    "line",
    "side",
    "price",
    "decimal",
    "book",
    "stake",
    "result",
    "profit",
    "clv",
    "player_id",
]
_CLV_KINDS: Sequence[PriceKind] = ("close", "quote")
"""The kinds of price that can be shown to be later than a bet, in order of preference."""


def settle_bets(bets: pd.DataFrame, tables: Tables, prices: pd.DataFrame) -> pd.DataFrame:
    """Return `bets` with `result`, `profit` and `clv`, the closing-line value according to `prices`.

    Each bet is a selection with `date`, `stake` and a `decimal` price. An existing `result` is kept. A bet is void if
    its game was moved to another date.
    """
    games = tables.calendar[tables.calendar["game_id"].isin(bets["game_id"])]
    dates = games.set_index("game_id")["date"].reindex(bets["game_id"])
    is_same_date = bets["date"].eq(dates.to_numpy())
    result = settle_selections(bets, tables).where(is_same_date, "void")
    bets = bets.assign(result=bets["result"].fillna(result) if "result" in bets else result)

    now = calendar.now()
    last_prices = select_latest_prices(prices, games[games["start_utc"] <= now], now)
    return bets.assign(
        profit=compute_profits(bets), clv=compute_clv(bets, last_prices, tables).where(is_same_date)
    )


def compute_profits(bets: pd.DataFrame) -> pd.Series:
    """Return each bet's profit from its `stake`, `decimal` and `result`, or NaN while it is open."""
    payoffs = {"won": bets["decimal"] - 1, "lost": -1, "push": 0, "void": 0}
    payoff = np.select([bets["result"].eq(result) for result in payoffs], list(payoffs.values()), np.nan)
    return bets["stake"] * payoff


def compute_clv(bets: pd.DataFrame, prices: pd.DataFrame, tables: Tables) -> pd.Series:
    """Return each bet's closing-line value: its expected return, excluding pushes, at the last of `prices`.

    `prices` are from `select_latest_prices`, and those with a fault are ignored. A bet with an `issued_utc` is valued
    only by later prices. If its line has moved, the probability at the nearest closing line is converted to its line.
    """
    prices = prices[prices["game_id"].isin(bets["game_id"]) & prices["fault"].eq("")]
    prices = prices[get_price_kinds(prices).isin(_CLV_KINDS)]
    if prices.empty:
        return pd.Series(np.nan, bets.index)
    closing = _find_closing_lines(bets, prices)
    has_moved = closing["line"].notna() & closing["line"].ne(closing["closing_line"])
    if has_moved.any():
        moved = closing[has_moved]
        moved = moved.assign(p_home=moved["game_id"].map(compute_market_p_home(prices)))
        closing.loc[has_moved, "market_p"] = convert_closing_probabilities(moved, tables)
    market_p = closing.set_index("bet")["market_p"].reindex(range(len(bets))).to_numpy()
    return market_p * bets["decimal"] - 1


def _find_closing_lines(bets: pd.DataFrame, prices: pd.DataFrame) -> pd.DataFrame:
    """Return each bet's row index as `bet`, its selection, the nearest `closing_line`, and `market_p` at that line."""
    fair = prices.assign(market_p=devig_prices(prices)).dropna(subset="market_p")
    fair = fair.rename(columns={"line": "closing_line"})
    issued = bets.get("issued_utc", pd.Series(pd.NaT, bets.index, prices["quoted_utc"].dtype))
    numbered = bets[SELECTION].assign(bet=np.arange(len(bets)), issued_utc=issued)
    candidates = numbered.merge(fair, on=[*GAME_MARKET, "side"])

    known_since = candidates[["quoted_utc", "seen_utc"]].min(axis=1).where(candidates["quoted_utc"].notna())
    later = candidates[~(known_since <= candidates["issued_utc"])]
    best_kind = filter_lowest_rank(get_price_kinds(later).map(_CLV_KINDS.index).astype(int), later, ["bet"])
    by_line = pool_probabilities(best_kind, ["bet", *SELECTION, "closing_line"])
    distance = (by_line["closing_line"] - by_line["line"]).abs()
    return by_line.loc[distance.sort_values(kind="stable").index].drop_duplicates("bet")
