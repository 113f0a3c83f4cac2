"""Parses a column of bets' prices, whose notation depends on the whole column, its books and its selections."""

import math
import unicodedata
from collections.abc import Sequence

import pandas as pd

from salad.importers.bets.parser import ParsedBet
from salad.tabular.contracts import AMBIGUOUS_PRICE, mark_contract_prices
from salad.tabular.loader import MAX_QUOTED_LENGTH
from salad.tabular.numbers import Notation, detect_notation, parse_price


def parse_price_column(
    texts: Sequence[str],
    books: Sequence[str],
    selections: Sequence[ParsedBet | None],
    notation: Notation | None = None,
) -> list[float | str]:
    """Return each cell's American price, or the reason that it has none. An unparsed bet's selection is None."""
    is_ambiguous = [False] * len(texts)
    if notation != "decimal":
        long_shots = [selection is None or selection.may_be_long_shot for selection in selections]
        cells = pd.DataFrame({"text": texts, "book": books, "may_be_long_shot": long_shots})
        texts, is_ambiguous = (column.tolist() for column in mark_contract_prices(cells))
    on_parsed_rows = {text for text, selection in zip(texts, selections, strict=True) if selection}
    prices = _parse_distinct_prices(set(texts), on_parsed_rows, notation)
    return [
        f"{text[:MAX_QUOTED_LENGTH]!r} {AMBIGUOUS_PRICE if ambiguous else 'is not a price'}"
        if ambiguous or math.isnan(prices[text])
        else prices[text]
        for text, ambiguous in zip(texts, is_ambiguous, strict=True)
    ]


def _parse_distinct_prices(
    texts: set[str], on_parsed_rows: set[str], notation: Notation | None
) -> dict[str, float]:
    """Return the American price of each of `texts`, or NaN.

    An unsigned number of 100 or more is ambiguous unless `notation` is given. Those with decimals get one notation
    for the whole column, and so do the integers. It is decimal if two of these hold: they have decimals, the column's
    other prices are decimal, and none is in `on_parsed_rows`, so that all may be parlays or futures.
    """
    ambiguous = {text for text in texts if parse_price(text, "decimal") != parse_price(text) >= 100}
    is_decimal_column = detect_notation(texts) == "decimal"
    has_american_decimals = any(
        _has_decimals(text) and detect_notation([text]) == "american" for text in texts
    )

    prices = {text: parse_price(text, notation) for text in texts}
    if notation is None and not has_american_decimals:
        for has_decimals in (False, True):
            group = {text for text in ambiguous if _has_decimals(text) == has_decimals}
            if has_decimals + is_decimal_column + group.isdisjoint(on_parsed_rows) >= 2:
                prices |= {text: parse_price(text, "decimal") for text in group}
    return prices


def _has_decimals(text: str) -> bool:
    return not set(".,").isdisjoint(unicodedata.normalize("NFKC", text))
