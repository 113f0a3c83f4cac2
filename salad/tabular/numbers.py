"""Parses cells as flags, numbers, amounts of money, prices and betting lines."""

import math
import re
import unicodedata
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from salad.tabular.loader import reject_cells

type Notation = Literal["american", "decimal", "mixed"]

MISSING_MARKERS = ("", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none")
NO_PRICE_MARKERS = ("nl", "off", "otb")
MAX_AMERICAN_PRICE = 100_000
CURRENCY_PATTERN = "(?i)(?:ca?|us|au?)?[$\u20ac\u00a3]|usd|cad|eur|gbp|aud|sek|kr"
UNITS_PATTERN = "(?i) ?(?:units?|u)$"
_FLAGS = dict.fromkeys(
    ("true", "t", "yes", "y", "1", "1.0", "vrai", "wahr", "\u2705", "\u2714", "\u2713"), True
)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0.00", "faux", "falsch"), False)
_EVEN_MONEY = ("ev", "evs", "even", "evens")
_CENT_SUFFIXES = ("c", "\u00a2")
_MAX_NUMBER_LENGTH = 100
_CACHE_SIZE = 50_000
_ASCII_SYMBOLS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2014": "-", "\u2044": "/", "\u2019": "'"})
_DIGIT_GROUP_SEPARATOR = re.compile(r"(?<=\d)[ '](?=\d{3})")
_ACCOUNTING_NEGATIVE = re.compile(r"^\(-?([^+]+)\)$|^([\d.,]+)-$")  # (110) and 110-
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)(e[+-]?[0-9]{{1,2}})?"
    )
    for mark, group in (".,", ",.")
}
_LINE_AND_PRICE = re.compile(
    r"(?P<line>[ouOU]? ?[-+\u2212]?[\d.,½]{1,5})\s*"
    r"(?:\((?P<bracketed>.+)\)|\s(?P<signed>[-+\u2212]\d{3,}|(?i:even|ev)))"
)


def blank_missing_cells(cells: pd.Series) -> pd.Series:
    """Replace each of `MISSING_MARKERS` with an empty string."""
    return cells.mask(cells.str.lower().isin(MISSING_MARKERS), "")


def parse_flag(text: str) -> bool | None:
    """Return the boolean that `text` spells, such as yes, false or 1, or None."""
    return _FLAGS.get(text.lower())


def parse_flags(cells: pd.Series) -> pd.Series:
    """Parse a column as booleans, or raise `InputError` for the first invalid cell."""
    flags = cells.str.lower().map(_FLAGS)
    reject_cells(cells, flags.isna(), "is not true or false.")
    return flags.astype(bool)


def parse_number(text: str, decimal_mark: str = ".") -> float:
    """Parse one number, or return NaN. `decimal_mark` decides only where both marks are valid, as in 1,234."""
    with_point, with_comma = _parse_with_both_marks(text)
    preferred, other = (with_point, with_comma) if decimal_mark == "." else (with_comma, with_point)
    return other if math.isnan(preferred) else preferred


def _normalize_number(text: str) -> str:
    """Return `text` in lower-case ASCII, with a leading minus sign and no spaces between digit groups."""
    text = unicodedata.normalize("NFKC", text).translate(_ASCII_SYMBOLS).strip().lower().removeprefix("'")
    return _ACCOUNTING_NEGATIVE.sub(r"-\1\2", _DIGIT_GROUP_SEPARATOR.sub("", text))


def _parse_with_both_marks(text: str) -> tuple[float, float]:
    """Return the value of `text` with a decimal point and with a decimal comma, each NaN if it is invalid."""
    if len(text) >= _MAX_NUMBER_LENGTH:
        return math.nan, math.nan
    if not text.isascii() or not text[-1:].isdigit() or " " in text or "'" in text or "E" in text:
        text = _normalize_number(text)
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    with_point = with_comma = math.nan
    if _NUMBER_PATTERNS["."].fullmatch(text):
        with_point = float(text.replace(",", "")) / divisor
    if _NUMBER_PATTERNS[","].fullmatch(text):
        with_comma = float(text.replace(".", "").replace(",", ".")) / divisor
    return with_point, with_comma


def _detect_decimal_marks(texts: Iterable[str]) -> set[str]:
    """Return each decimal mark that is the only valid one for some text."""
    validity = {tuple(map(math.isfinite, _parse_with_both_marks(text))) for text in texts}
    return {mark for mark, is_valid in ((".", (True, False)), (",", (False, True))) if is_valid in validity}


def parse_numbers(
    cells: pd.Series, context: pd.DataFrame | None = None, strict: bool = True, default_mark: str = ""
) -> pd.Series:
    """Parse a column as floats, with NaN for a missing value. `12%` is 0.12.

    An ambiguous value such as 1,234 takes the decimal mark of its column, else that of the cells in `context`,
    else `default_mark`; otherwise it raises `InputError`. An invalid cell raises too, or is NaN unless `strict`.
    """
    codes, texts = pd.factorize(blank_missing_cells(cells))
    parsed = np.array([_parse_with_both_marks(text) for text in texts.tolist()]).reshape(-1, 2)[codes]
    with_point = pd.Series(parsed[:, 0], cells.index, name=cells.name)
    with_comma = pd.Series(parsed[:, 1], cells.index, name=cells.name)
    if strict:
        reject_cells(cells, with_point.isna() & with_comma.isna() & (texts != "")[codes], "is not a number.")
    is_ambiguous = (with_point - with_comma).abs() > 0
    if is_ambiguous.any():
        marks = _detect_decimal_marks(texts)
        if not marks and context is not None:
            marks = _detect_decimal_marks(context.stack().unique())
        marks = marks or set(default_mark)
        if marks == {","}:
            return with_comma.fillna(with_point)
        if marks != {"."}:
            # Without evidence a point is a decimal mark, but a comma remains ambiguous.
            is_ambiguous &= bool(marks) | cells.str.contains(",")
            reject_cells(cells, is_ambiguous, "may have decimals or thousands. Remove thousands separators.")
    return with_point.fillna(with_comma)


def parse_amounts(cells: pd.Series, context: pd.DataFrame | None = None) -> pd.Series:
    """Parse a column of money or units, such as `$2,500` or `1.5u`, with NaN for an invalid cell.

    A currency has no third decimal, so `$2,500` and `2.500 kr` are thousands.
    """
    texts = cells.str.replace(CURRENCY_PATTERN, "", regex=True).str.replace(UNITS_PATTERN, "", regex=True)
    texts = texts.str.strip().str.replace(r"^([+\-\u2212(]) ", r"\1", regex=True)
    texts.attrs = cells.attrs
    has_currency = cells.str.contains(CURRENCY_PATTERN)
    if has_currency.any():
        uses_comma = texts[has_currency].str.contains(",").any() or cells.str.contains("$", regex=False).any()
        return parse_numbers(texts, strict=False, default_mark="." if uses_comma else ",")
    return parse_numbers(texts, context, strict=False)


def detect_notation(texts: Iterable[str]) -> Notation | None:
    """Return the notation that a column's unambiguous prices show, or None if it has only values such as 151."""
    notations: set[Notation] = set()
    for text in map(_normalize_number, set(texts)):
        if math.isnan(parse_price(text)):
            continue
        if text[0] in "+-":
            notations.add("american")
        elif parse_number(text, "," if "," in text else ".") < 100:
            notations.add("decimal")
    return "mixed" if len(notations) > 1 else next(iter(notations), None)


def parse_prices(values: ArrayLike, notation: Notation | None = None) -> np.ndarray:
    """Apply `parse_price` to an array of numbers or text."""
    array = np.asarray(values, dtype=object)
    codes, distinct = pd.factorize(array.ravel(), use_na_sentinel=False)
    prices = np.array([parse_price(str(value), notation) for value in distinct], dtype=float)
    return prices[codes].reshape(array.shape)


@lru_cache(maxsize=_CACHE_SIZE)
def parse_price(text: str, notation: Notation | None = None) -> float:
    """Return the American price for `-125`, `1.80`, `1,80`, `4/5`, `evens` or a contract's `48c`, or NaN.

    Only an unsigned number of 100 or more is ambiguous. It is American unless `notation` is `decimal`.
    """
    text = _normalize_number(text).replace(" ", "")
    if text in _EVEN_MONEY:
        return 100.0
    if text.startswith(("+", "-")):
        # Of the two values of -1,200 or -125.000, only one is in range.
        values = sorted(filter(math.isfinite, _parse_with_both_marks(text)), key=abs)
        price = next((value for value in values if abs(value) >= 100), math.nan)
    elif text.endswith(_CENT_SUFFIXES):
        cents = parse_number(text[:-1].replace(",", "."))
        price = convert_profit(100 / cents - 1) if cents > 0 else math.nan
    elif "/" in text:
        try:
            price = convert_profit(float(Fraction(text)))
        except ValueError, ArithmeticError:
            return math.nan
    else:
        number = parse_number(text, "," if "," in text else ".")
        price = number if number >= 100 and notation != "decimal" else convert_profit(number - 1)
    is_in_range = abs(price) <= MAX_AMERICAN_PRICE or (notation == "decimal" and price > 0)  # as for a parlay
    return round(price, 6) if is_in_range and "%" not in text else math.nan


def convert_profit(profit: float) -> float:
    """Return the American price at which a stake of 1 wins `profit`."""
    if not profit > 0:
        return math.nan
    return 100 * profit if profit >= 1 else -100 / profit


def parse_lines(cells: pd.Series) -> pd.Series:
    """Apply `parse_line` to a column."""
    texts = cells.astype("str").fillna("")
    return texts.map({text: parse_line(text) for text in texts.unique()}).astype(float)


@lru_cache(maxsize=_CACHE_SIZE)
def parse_line(text: str) -> float:
    """Return the handicap or total in `-1.5`, `6,5`, `o5.5` or `5½`, or NaN. `3+` is over 2.5."""
    text = _normalize_number(text.replace("½", ".5")).replace(" ", "")
    if text in ("pk", "pick"):
        return 0.0
    if re.fullmatch(r"[0-9]{1,2}\+", text):
        return int(text[:-1]) - 0.5
    line = parse_number(text.removeprefix("o").removeprefix("u").replace(",", "."))
    return line if abs(line) < 100 and "%" not in text else math.nan


def split_line_and_price(text: str) -> tuple[str, str]:
    """Split a cell such as `-1.5 (+200)` into its line and its price. Any other cell has the line ""."""
    match = _LINE_AND_PRICE.fullmatch(text)
    return (match["line"], match["bracketed"] or match["signed"]) if match else ("", text)
