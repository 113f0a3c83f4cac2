"""Parses cells as dates and times, with the same result on every machine."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pandas as pd
from dateutil import parser

from salad.hockey.calendar import FIRST_SEASON, LAST_SEASON
from salad.tabular.loader import reject_cells
from salad.tabular.numbers import parse_number
from salad.utils.errors import InputError

DateOrder = Literal["day-first", "month-first"]

_UTC_OFFSET_HOURS = {"utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3}
_UTC_OFFSET_HOURS |= {"adt": -3, "ast": -4, "edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7}
_UTC_OFFSET_HOURS |= {"pdt": -7, "pst": -8, "aest": 10, "aedt": 11}
# These names follow daylight saving time, so each maps to a city instead of an offset.
_ZONE_CITIES = {"eastern": "New_York", "central": "Chicago", "mountain": "Denver", "pacific": "Los_Angeles"}
_ZONE_CITIES |= {f"{name[0]}t": city for name, city in _ZONE_CITIES.items()}
_ZONE_SUFFIX = re.compile(r"(?P<rest>.*?[\d\s])[(\[]?(?P<name>[A-Za-z][A-Za-z_/]+)(?: [Tt]ime)?[)\]]?")
_MAX_TEXT_LENGTH = 80
_MONTH_COUNT = 12
_SECONDS_PER_DAY = 86_400
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_DEFAULTS = (datetime(4, 1, 1), datetime(4, 3, 3))
_MONTH_NAMES = parser.parserinfo()


class _Candidates(NamedTuple):
    """The value of one text in each date order, or None where it is invalid."""

    day_first: datetime | None = None
    month_first: datetime | None = None


def find_timezone(name: str) -> tzinfo | None:
    """Return the time zone for a name such as `EDT`, `ET`, `Eastern` or `America/Toronto`, or None."""
    key = name.lower()
    if key in _UTC_OFFSET_HOURS:
        return timezone(timedelta(hours=_UTC_OFFSET_HOURS[key]))
    if key in _ZONE_CITIES:
        return ZoneInfo(f"America/{_ZONE_CITIES[key]}")
    if "/" in name:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name)
    return None


def is_datetime(text: str) -> bool:
    """Return whether `text` is a complete date in either order, with an optional time and zone."""
    return any(_parse_candidates(text))


def parse_time(text: str) -> time | None:
    """Return the time of day in a text without a date, such as `7:05 PM ET`, or None."""
    if not re.match(r"(?i)\d\d?([:.]\d\d(?![-/.]?\d)| ?[ap]\.?m)", text):
        return None
    value = _parse_candidates("2000-01-02 " + re.sub(r"^(\d\d?)\.", r"\1:", text)).month_first
    return value.timetz() if value and (value.year, value.month, value.day) == (2000, 1, 2) else None


@lru_cache(maxsize=50_000)
def _parse_candidates(text: str) -> _Candidates:
    if len(text) >= _MAX_TEXT_LENGTH:
        return _Candidates()
    text = unicodedata.normalize("NFKC", text)
    try:
        value = _parse_machine_format(text)
        candidates = _Candidates(value, value) if value else _parse_text(text)
        value = candidates.day_first or candidates.month_first
        if value and FIRST_SEASON <= value.year <= LAST_SEASON:
            value.utcoffset()  # raises for an offset of a day or more
            return candidates
    except ValueError, ArithmeticError:
        pass
    return _Candidates()


def _parse_machine_format(text: str) -> datetime | None:
    """Parse ISO 8601, a spreadsheet serial or Unix time. Any other number raises `ValueError`."""
    with suppress(ValueError):
        return datetime.fromisoformat(text.removesuffix(".0"))
    if not text.replace(",", ".").replace(".", "", 1).isdigit():
        return None
    number = parse_number(text.replace(",", "."))
    if 1e4 <= number < 1e5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * _SECONDS_PER_DAY))
    for units_per_second in (1, 1000):
        if 1e9 <= number / units_per_second < 2e9:
            return datetime.fromtimestamp(number // units_per_second, UTC)
    raise ValueError(f"{text} is not a date")


def _parse_text(text: str) -> _Candidates:
    """Parse `text` with dateutil, and derive the date orders that it allows from its first number."""
    text = re.sub(r"(?i)\b(?:utc|gmt)(?=[+-]\d)", "", text)  # dateutil reads UTC+1 as an hour behind
    zone = None
    if (suffix := _ZONE_SUFFIX.fullmatch(text)) and (zone := find_timezone(suffix["name"])):
        text = suffix["rest"]
    text = text.replace("_", "-")
    value = parser.parse(text, default=_DEFAULTS[0], tzinfos=_build_offset_zone)
    # dateutil fills a missing day or month from its default, which a second default reveals.
    if (
        1 in (value.day, value.month)
        and parser.parse(text, default=_DEFAULTS[1], ignoretz=True).date() != value.date()
    ):
        return _Candidates()
    value = value.replace(tzinfo=value.tzinfo or zone)

    numbers = re.findall(r"\d+", text)
    if any(map(_MONTH_NAMES.month, re.findall("[A-Za-z]+", text))):
        return _Candidates(value, value)
    if len(numbers[0]) >= 4:
        is_year_month_day = len(numbers[0]) > 4 or int(numbers[1]) == value.month
        return _Candidates(value, value) if is_year_month_day else _Candidates()
    if int(numbers[0]) != value.month:
        return _Candidates(day_first=value if int(numbers[0]) == value.day else None)
    swapped = value.replace(day=value.month, month=value.day) if value.day <= _MONTH_COUNT else None
    return _Candidates(swapped, value)


def _build_offset_zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Return the zone for an `offset` in seconds. dateutil would drop an unknown `name`, so this raises."""
    if name and offset is None:
        raise ValueError(f"unknown time zone {name}")
    return None if offset is None else timezone(timedelta(seconds=offset))


def parse_datetimes(
    cells: pd.Series, order: DateOrder | None = None, option: str = "", strict: bool = True
) -> pd.Series:
    """Parse a column as `datetime` objects, which have a time zone only where the cell names one.

    Dates such as 01/02/2024 are read in `order`, else in the only order that fits the whole column. If both fit,
    the `InputError` suggests `option`. A cell that is not a date raises too, or is None unless `strict`.
    """
    if order is not None and order not in get_args(DateOrder):
        raise InputError(f"The date order is '{order}' but must be day-first or month-first.")
    distinct = cells.drop_duplicates()
    candidates = pd.DataFrame(
        list(map(_parse_candidates, distinct.tolist())), distinct.index, _Candidates._fields, dtype=object
    )
    is_valid = candidates.notna().any(axis="columns")
    if strict:
        problem = "is not a date with a year, or has an unknown time zone. Write it as in 2024-01-13."
        reject_cells(distinct, ~is_valid, problem)
    distinct = distinct[is_valid]
    candidates = candidates[is_valid]
    if order:
        values = candidates[order.replace("-", "_")]
        reject_cells(distinct, values.isna(), f"is not a {order} date.")
    else:
        values = _infer_date_order(distinct, candidates["day_first"], candidates["month_first"], option)
    value_by_text = dict(zip(distinct.tolist(), values.tolist(), strict=True))
    return pd.Series(list(map(value_by_text.get, cells.tolist())), cells.index, dtype=object, name=cells.name)


def _infer_date_order(
    cells: pd.Series, day_first: pd.Series, month_first: pd.Series, option: str
) -> pd.Series:
    """Return `day_first` or `month_first`, whichever fits all `cells`, or raise `InputError` if that is ambiguous."""
    remedy = "Write dates year first, as in 2024-01-13" + (f", or use {option}." if option else ".")
    reject_cells(cells, cells.str.match(r"\d\d-\d\d-\d\d\b"), f"may start or end with its year. {remedy}")

    has_one_order = day_first.isna() | month_first.isna()
    if not has_one_order.any():
        reject_cells(cells, day_first.ne(month_first), f"may be day first or month first. {remedy}")
        return day_first
    first_row = has_one_order.idxmax()
    values = day_first if day_first[first_row] else month_first
    problem = f"has day and month in another order than row {first_row}. Write dates year first."
    reject_cells(cells, values.isna(), problem)

    # A spreadsheet in the other locale converts the dates that it can, swapped, and leaves the rest as text.
    is_converted = ~has_one_order & day_first.eq(month_first)
    if (has_one_order | is_converted).all() and all(
        value.day <= _MONTH_COUNT for value in values[is_converted]
    ):
        is_affected = is_converted & values.map(lambda value: value.day != value.month)
        problem = (
            "differs in format from the other dates, so a spreadsheet may have swapped its day and month."
        )
        reject_cells(cells, is_affected, f"{problem} {remedy}")
    return values


def parse_dates(cells: pd.Series, order: DateOrder | None = None, option: str = "") -> pd.Series:
    """Apply `parse_datetimes`, and drop the times of day."""
    return extract_dates(parse_datetimes(cells, order, option))


def parse_utc_times(cells: pd.Series) -> pd.Series:
    """Parse a column as UTC timestamps. A time without a zone is in UTC."""
    return convert_to_utc(parse_datetimes(cells), UTC, has_times=True)


def extract_dates(values: pd.Series) -> pd.Series:
    """Return the dates of `parse_datetimes` values as written, with no time zone conversion."""
    dates = [value and value.date() for value in values]
    return pd.Series(dates, values.index, dtype="datetime64[us]", name=values.name)


def convert_to_utc(values: pd.Series, zone: tzinfo | None = None, has_times: bool = False) -> pd.Series:
    """Convert `parse_datetimes` values to UTC, using `zone` for naive ones. Those that stay naive give NaT.

    Programs write a date as 00:00Z, so a column that is all midnight gives NaT unless `has_times` is true.
    """
    has_times = has_times or any(value and value.time() != time() for value in values)
    zoned = [value and value.replace(tzinfo=value.tzinfo or zone) for value in values]
    known = [value if has_times and value and value.tzinfo else None for value in zoned]
    return pd.Series(pd.to_datetime(known, utc=True).as_unit("us"), values.index)
