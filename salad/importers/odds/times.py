"""Reads the date and start of each row's game, and the time at which its prices were quoted."""

import re
from datetime import UTC, time, tzinfo
from typing import NamedTuple

import pandas as pd

from salad.importers.odds.schema import HEADER_HINT
from salad.importers.odds.vocabulary import Vocabulary
from salad.tabular.columns import Column, Table
from salad.tabular.datetimes import convert_to_utc, extract_dates, is_datetime, parse_datetimes, parse_time
from salad.tabular.matching import SAME_START_TOLERANCE, reject_rows
from salad.utils.errors import InputError

# In any time zone, a timestamp this long after the game's date is when an archive was copied.
_ARCHIVE_DELAY = pd.Timedelta(days=3)
_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
_HAS_TIME = re.compile(r":|^\d{10}")
_HAS_SECONDS = re.compile(r":\d\d:(?!00)")


class _ParsedTimes(NamedTuple):
    """One parsed column, with a value for every row of the table."""

    dates: pd.Series
    utc: pd.Series
    """NaT unless both the time of day and its zone are known."""
    lacks_zone: pd.Series
    zone: tzinfo | None


def _resolve_roles(table: Table, vocabulary: Vocabulary) -> Column:
    """Resolve the time roles that depend on each other, and return the column with the game's date."""
    if not table.get_column("quote_time", "time"):
        for column in table.unknown_columns:
            if (
                not vocabulary.parse(column.label).timing
                and column.compute_share(_ISO_TIMESTAMP.fullmatch) > 0.5
            ):
                column.role = "time"
                break
    if bare_time := table.get_column("time"):
        if table.get_column("start"):
            bare_time.role = "quote_time"
        elif table.get_column("quote_time"):
            bare_time.role = "start"

    def list_dated(role: str, min_share: float) -> list[Column]:
        return [column for column in table.get_columns(role) if column.compute_share(is_datetime) > min_share]

    game_dates = list_dated("game_date", 0) or list_dated("start", 0.5)
    plain_dates = list_dated("date", 0)
    candidates = game_dates or plain_dates or list_dated("time", 0.5) or list_dated("quote_time", 0)
    date = candidates[0] if candidates else table.get_column("game_date", "date", "start", "time")
    if date is None:
        raise InputError(f"{table.path} has no column for date. {HEADER_HINT}.")
    for column in table.get_columns("game_date", "date"):
        column.role = "date" if column is date else "listing_date" if column in plain_dates else ""
    if date.role == "quote_time":
        date.role = "time"
    return date


def add_times(rows: pd.DataFrame, table: Table, vocabulary: Vocabulary, has_players: bool) -> None:
    """Add the date and time columns of an offer to `rows`, and reject the rows whose times are ambiguous."""
    date_column = _resolve_roles(table, vocabulary)
    rows["date"] = date_column.cells
    reject_rows(rows, rows["date"].eq(""), "the date is missing")
    is_valid = rows["reason"].eq("")  # a footer need not have a valid date

    def parse_column(column: Column, default_zone: tzinfo | None = None) -> _ParsedTimes:
        texts = column.cells[is_valid]
        if column is not date_column:
            texts = texts[texts.str.contains(r"\d")]
            if times := [value for value in column.counts if parse_time(value) is not None]:
                dates = rows["day"][texts.index].dt.strftime("%Y-%m-%d ")
                texts = texts.mask(
                    texts.isin(times), dates + texts.str.replace(r"^(\d\d?)\.", r"\1:", regex=True)
                )
        return _parse_times(column, texts, table, vocabulary.parse(column.label).zone, default_zone)

    def require_zone(column: Column, parsed: _ParsedTimes) -> None:
        is_archived = parsed.dates >= rows["day"] + _ARCHIVE_DELAY
        problem = f"'{column.name}' has no time zone; name it with --timezone or `salad settings`"
        reject_rows(rows, parsed.lacks_zone & ~is_archived, problem)

    date = parse_column(date_column)
    zone = date.zone
    rows["day"] = date.dates
    rows["start"] = date.utc.where(pd.Series(date_column.role != "time", rows.index))
    if (column := table.get_column("start")) and column is not date_column:
        start = parse_column(column)
        rows["day"] = start.dates.fillna(rows["day"])
        rows["start"] = start.utc.fillna(rows["start"])
        zone = start.zone or zone
    if column := table.get_column("time"):
        ambiguous = parse_column(column, zone)
        rows["ambiguous_utc"] = ambiguous.utc
        # Without a zone it cannot be compared with the schedule, and these signs suggest a quote time.
        if has_players or column.compute_share(_HAS_SECONDS.search):
            require_zone(column, ambiguous)
    if column := table.get_column("listing_date"):
        listed = parse_column(column)
        rows["listed_on"] = listed.dates
        if (listed.utc - rows["start"]).abs().gt(SAME_START_TOLERANCE).any():
            column.role = "quote_time"

    if quotes := {column: parse_column(column, zone) for column in table.get_columns("quote_time")}:
        for column, parsed in quotes.items():
            require_zone(column, parsed)
        utc = pd.DataFrame({column.name: parsed.utc for column, parsed in quotes.items()})
        rows["quoted_on"] = pd.concat([parsed.dates for parsed in quotes.values()], axis=1).min(axis=1)
        rows["quoted_utc"] = utc.min(axis=1)
        # A price that was first seen before the game was offered then, however long it remained.
        first_seen = [column.name for column in quotes if vocabulary.parse(column.label).has_any("first")]
        rows["latest_utc"] = utc[first_seen or list(utc)].max(axis=1)


def _parse_times(
    column: Column, texts: pd.Series, table: Table, header_zone: tzinfo | None, default_zone: tzinfo | None
) -> _ParsedTimes:
    """Parse `texts`, a subset of `column`. The zone is the header's, else the option's, else the other cells'."""
    distinct = texts.drop_duplicates().rename(column.name)
    distinct.attrs["path"] = table.path
    values = parse_datetimes(distinct, table.options.date_order, "--date-order")
    api_zone = UTC if "commence" in column.label.lower() else None  # The Odds API's name for a start
    cell_zone = next((value.tzinfo for value in values if value.tzinfo), None)
    options = table.options
    zone = header_zone or api_zone or options.zone or cell_zone or default_zone or options.default_zone
    # Programs write a date as midnight, but in a column of times midnight is a time.
    has_times = column.role not in ("date", "listing_date") and column.compute_share(_HAS_TIME.search) > 0
    utc = convert_to_utc(values, zone, has_times)
    lacks_zone = utc.isna() & pd.Series(
        [value.time() != time() for value in values], values.index, dtype=bool
    )

    by_text = pd.DataFrame({"dates": extract_dates(values), "utc": utc, "lacks_zone": lacks_zone})
    by_row = by_text.set_axis(distinct).reindex(texts).set_axis(texts.index).reindex(table.index)
    return _ParsedTimes(by_row["dates"], by_row["utc"], by_row["lacks_zone"].eq(True), zone)
