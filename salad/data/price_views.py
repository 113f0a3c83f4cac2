"""Selection of the active prices in `book_prices`, and its views `prices`, `odds`, `quotes` and `lines`.

A price that a later import supersedes stays stored, in case that import is removed. A view has one row for each
offer and one column for each side.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from salad.data.schemas import GAME_MARKET, OFFER, SCHEMAS


def drop_superseded_prices(prices: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `prices` that no later import supersedes, once for each origin."""
    prices = prices.assign(import_number=prices["import_number"].fillna(0))
    if prices["import_number"].nunique() <= 1:
        return prices
    latest = prices.groupby(OFFER, dropna=False)["import_number"].transform("max")
    prices = prices[prices["import_number"].eq(latest)]
    return prices.drop(_find_clock_skewed_prices(prices))


def select_active_prices(prices: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `prices` that no later import supersedes, without duplicates."""
    return drop_superseded_prices(prices).drop_duplicates([*OFFER, "side"], ignore_index=True)


def is_dated_by_import(prices: pd.DataFrame) -> pd.Series:
    """Return whether each price's `quoted_utc` is the time of its import, because it had none."""
    return prices["quoted_utc"].eq(prices["seen_utc"])


def _find_clock_skewed_prices(prices: pd.DataFrame) -> pd.Index:
    """Return the index of prices whose import time is after that of a later import of the same book and market."""
    newest_first = prices[is_dated_by_import(prices)].sort_values("import_number", ascending=False)
    earliest_since = newest_first.groupby([*GAME_MARKET, "book"], dropna=False)["quoted_utc"].cummin()
    return newest_first.index[newest_first["quoted_utc"] > earliest_since]


PRICE_COLUMNS = ["first_price", "second_price", "draw_price"]
_TEAMS = ("home", "away", "draw")
_OVER_UNDER = ("over", "under")
STANDARD_SIDES = {
    "moneyline": _TEAMS,
    "three_way": _TEAMS,
    "puck_line": _TEAMS,
    "total": _OVER_UNDER,
    "home_total": _OVER_UNDER,
    "away_total": _OVER_UNDER,
}
"""The side that each of `PRICE_COLUMNS` stands for, in the views and the feeds."""
NUMBERED_SIDES = ("first", "second", "third")
"""What stands for the sides of any other market, which only that market can name."""


class PriceView(NamedTuple):
    """One of the tables in which prices are imported and exported: its markets, and the names of its columns."""

    markets: tuple[str, ...]
    timed: bool
    column_names: dict[str, str]
    implied_values: dict[str, str]


_MONEYLINES = {"first_price": "home_ml", "second_price": "away_ml"}
NARROW_VIEWS = {
    "odds": PriceView(("moneyline",), False, _MONEYLINES | {"book": "source"}, {"market": "moneyline"}),
    "quotes": PriceView(("moneyline",), True, _MONEYLINES, {"market": "moneyline", "timing": "pregame"}),
    "lines": PriceView(("total", "puck_line"), False, {"book": "source"}, {}),
}
VIEWS = ("prices", *NARROW_VIEWS)


def format_origins(prices: pd.DataFrame) -> pd.Series:
    """Return each price's origin as displayed: a feed's name, or a file's name and content hash."""
    return prices["origin"] + (" #" + prices["origin_mark"]).fillna("")


def split_sides(offers: pd.DataFrame, sides: Mapping[str, Sequence[str]] = STANDARD_SIDES) -> pd.DataFrame:
    """Convert `offers`, which have `PRICE_COLUMNS`, to one row for each price, keeping index labels."""
    shared = offers.drop(columns=PRICE_COLUMNS)
    parts = []
    for side_index, column in enumerate(PRICE_COLUMNS):
        side_by_market = {
            market: names[side_index] for market, names in sides.items() if side_index < len(names)
        }
        side = offers["market"].map(side_by_market).astype("str").fillna(NUMBERED_SIDES[side_index])
        parts.append(shared.assign(side=side, price=offers[column]).dropna(subset="price"))
    return pd.concat(parts)


def convert_from_view(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Convert `rows` of view `name` to rows of `book_prices`, keeping index labels."""
    if view := NARROW_VIEWS.get(name):
        standard_names = {view_name: standard_name for standard_name, view_name in view.column_names.items()}
        rows = rows.rename(columns=standard_names).assign(**view.implied_values)
    types = SCHEMAS["book_prices"].arrow.empty_table().to_pandas().dtypes.to_dict()
    types |= dict.fromkeys(("player_id", "import_number"), "Int32")
    prices = split_sides(rows.reindex(columns=list(SCHEMAS["prices"].columns)))
    return pd.DataFrame(
        {
            column: prices.get(column, pd.Series(index=prices.index, dtype=dtype))
            for column, dtype in types.items()
        }
    ).astype(types)


def _get_side_indexes(prices: pd.DataFrame) -> pd.Series:
    """Return each price's index in `PRICE_COLUMNS`, or NaN if no view can represent its offer."""
    side_indexes = (
        prices["side"].map({side: side_index for side_index, side in enumerate(NUMBERED_SIDES)}).astype(float)
    )
    for market, sides in STANDARD_SIDES.items():
        is_in_market = prices["market"].eq(market)
        side_indexes[is_in_market] = prices["side"][is_in_market].map(
            {side: side_index for side_index, side in enumerate(sides)}
        )
    main_side_count = (
        side_indexes.lt(2).groupby([prices[column] for column in OFFER], dropna=False).transform("sum")
    )
    return side_indexes.where(main_side_count.eq(2) & prices["player_id"].isna())


def _is_in_view(view: PriceView, rows: pd.DataFrame) -> pd.Series:
    return rows["market"].isin(view.markets) & rows["quoted_utc"].notna().eq(view.timed)


def convert_to_view(name: str, prices: pd.DataFrame) -> pd.DataFrame:
    """Convert active `prices` to the rows of view `name`."""
    view = NARROW_VIEWS.get(name)
    if view:
        prices = prices[_is_in_view(view, prices)]
    side_indexes = _get_side_indexes(prices)
    offers = prices[side_indexes.eq(0)]
    offers = offers.assign(origin=format_origins(offers)).rename(columns={"price": PRICE_COLUMNS[0]})
    for side_index, column in enumerate(PRICE_COLUMNS[1:], start=1):
        side = prices.loc[side_indexes.eq(side_index), [*OFFER, "price"]].rename(columns={"price": column})
        offers = offers.merge(side, on=OFFER, how="left")
    offers = offers.rename(columns=view.column_names if view else {})
    return offers[list(SCHEMAS[name].columns)].sort_values(list(SCHEMAS[name].key), ignore_index=True)


def split_for_export(prices: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Assign each of the active `prices` to the narrowest table that can represent it, without its origin."""
    tables = {name: convert_to_view(name, prices) for name in NARROW_VIEWS}
    others = convert_to_view("prices", prices)
    for view in NARROW_VIEWS.values():
        others = others[~_is_in_view(view, others)]
    return tables | {
        "prices": others.drop(columns=["origin", "seen_utc"]),
        "book_prices": prices.loc[_get_side_indexes(prices).isna(), [*OFFER, "side", "price"]],
    }
