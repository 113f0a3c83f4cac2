"""Recognizes the prices of exchange contracts, which pay 1 and are written in cents (48) or dollars (0.48)."""

import re
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from salad.tabular.numbers import detect_notation
from salad.utils.text import normalize_name

CONTRACT_EXCHANGES = ("kalshi", "polymarket", "robinhood", "sporttrade", "predictit", "forecastex")
AMBIGUOUS_PRICE = (
    "may be a contract's price or decimal odds; write it as in 48c or 48.00, or name the exchange"
)
MIN_LONG_SHOT = 15
"""No main line has decimal odds this long."""
_MIN_USUAL_CENTS = 5  # contracts rarely trade below this, and most decimal odds are below it
_UNSIGNED_NUMBER = re.compile(r"\$?(\d{1,2}(?:[.,]\d*)?|[.,]\d+)")


class _Cell(NamedTuple):
    """One distinct row of `mark_contract_prices`."""

    text: str
    book: str
    may_be_long_shot: bool
    number: float
    """The result of `parse_unsigned_number`."""

    @property
    def is_short_decimal(self) -> bool:
        """Whether the cell is a number such as 1.91, which is no contract's price."""
        return 1 < self.number < _MIN_USUAL_CENTS and not self.number.is_integer()


def is_contract_exchange(book: str) -> bool:
    """Return whether `book` names one of `CONTRACT_EXCHANGES`."""
    return normalize_name(book).startswith(CONTRACT_EXCHANGES)


def parse_unsigned_number(text: str) -> float:
    """Return the value of an unsigned number under 100, or 0 for any other text."""
    match = _UNSIGNED_NUMBER.fullmatch(text)
    return float(match[1].replace(",", ".")) if match else 0.0


def mark_contract_prices(prices: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return the `text` of `prices` with each contract's price in the form `48c`, and whether each is ambiguous.

    `prices` is one column of a sheet, with each cell's `book`, and whether its selection `may_be_long_shot`.
    Each book's cells are judged together.
    """
    if not any(map(parse_unsigned_number, prices["text"].unique())):
        return prices["text"], pd.Series(False, prices.index)
    keys = list(zip(*(prices[name].tolist() for name in _Cell._fields[:3]), strict=True))
    cells_by_book: dict[str, list[_Cell]] = {}
    for text, book, may_be_long_shot in set(keys):
        cell = _Cell(text, book, may_be_long_shot, parse_unsigned_number(text))
        cells_by_book.setdefault(normalize_name(book), []).append(cell)
    is_decimal_column = any(cell.is_short_decimal for cells in cells_by_book.values() for cell in cells)
    resolved = {
        cell[:3]: text
        for book, cells in cells_by_book.items()
        for cell, text in _resolve_cells(cells, is_contract_exchange(book), is_decimal_column).items()
    }
    texts = pd.Series([resolved.get(key, key[0]) for key in keys], prices.index, dtype="str")
    is_ambiguous = texts.isna()
    return texts.mask(is_ambiguous, prices["text"]), is_ambiguous


def _resolve_cells(
    cells: Collection[_Cell], is_exchange: bool, is_decimal_column: bool
) -> dict[_Cell, str | None]:
    """Return the new text of one book's contract prices, and None for its ambiguous cells."""
    dollars = [cell for cell in cells if 0 < cell.number < 1]
    numbers = [cell for cell in cells if cell.number >= 1]
    large = [cell for cell in numbers if cell.number >= MIN_LONG_SHOT]
    too_large = [cell for cell in large if is_exchange or not cell.may_be_long_shot]
    if any(cell.is_short_decimal for cell in numbers):
        # Beside 1.05, a cell of 0.91 may be a typo or Hong Kong odds.
        return dict.fromkeys([*dollars, *too_large])

    resolved: dict[_Cell, str | None] = {cell: f"{100 * cell.number:g}c" for cell in dollars}
    if is_exchange:
        is_in_cents = any(cell.number >= _MIN_USUAL_CENTS for cell in numbers)
        ambiguous = numbers
    else:
        # Beside +120, a cell of 48 may be a typo for +148.
        has_other_notation = detect_notation(cell.text for cell in cells if not cell.number) is not None
        is_in_cents = bool(too_large) and not has_other_notation
        ambiguous = too_large + [cell for cell in large if cell.text.isdigit() and not is_decimal_column]
    if is_in_cents:
        return resolved | {cell: f"{cell.number:g}c" for cell in numbers}
    return resolved | dict.fromkeys(ambiguous)
