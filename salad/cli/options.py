"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from salad.utils.errors import InputError


class Format(StrEnum):
    """The output formats of a table."""

    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"

    @property
    def is_data(self) -> bool:
        """Whether the format is machine-readable, and so has every column and no headings."""
        return self in (Format.csv, Format.json)


class LineupChoice(StrEnum):
    """The lineups that a replay may use: those at puck drop, or those projected in the morning."""

    actual = "actual"
    projected = "projected"


class DateOrderChoice(StrEnum):
    """The orders in which a sheet may write a date such as 01/02/2024."""

    day_first = "day-first"
    month_first = "month-first"


HomeOption = Annotated[
    Path | None, Option("--home", help="The workspace. Default: SALAD_HOME, else your user data directory.")
]
FormatOption = Annotated[Format, Option("--format", case_sensitive=False, help="How to print the result.")]
SeasonsOption = Annotated[
    str | None, Option("--seasons", help="Seasons by first year, both ends included: 2011-2023.")
]
DateOption = Annotated[
    str | None, Option("--date", help="A date such as 2024-01-13. Default: today in New York.")
]
ConfigOption = Annotated[
    str | None, Option("--config", help="A preset or a YAML file. Default: see `salad settings`.")
]
SetOption = Annotated[
    list[str] | None, Option("--set", help="Override one value: key.path=value. Repeatable.")
]
JobsOption = Annotated[
    int | None, Option("--jobs", min=1, help="Processes to use. Default: one a core, up to 4.")
]
SchedulerOption = Annotated[
    str | None, Option("--scheduler", help="Fit on the Dask cluster at this scheduler URL.")
]
CacheOption = Annotated[bool, Option("--cache/--no-cache", help="Reuse and keep features and fits.")]

LineupsOption = Annotated[LineupChoice, Option(help="As known at puck drop, or in the morning.")]
OfflineOption = Annotated[bool, Option("--offline", help="Use the stored games without syncing.")]
GoalieOption = Annotated[list[str] | None, Option("--goalie", help="A confirmed starter. Repeatable.")]
InOption = Annotated[list[str] | None, Option("--in", help="A skater who plays: 'NAME' or 'NAME for TOR'.")]
OutOption = Annotated[
    list[str] | None, Option("--out", help="A player who is out: 'NAME' or 'NAME until 2027-01-20'.")
]
MinutesOption = Annotated[
    list[str] | None, Option("--minutes", help="A skater's ice time: 'NAME=21'. Repeatable.")
]
LineupFileOption = Annotated[
    Path | None, Option(help="A sheet with player, status, until, team, date and minutes.")
]
WhatIfOption = Annotated[bool, Option("--what-if", help="Remember no change, and stay out of the ledger.")]

DateOrderOption = Annotated[
    DateOrderChoice | None, Option(case_sensitive=False, help="How to read dates such as 01/02/2024.")
]
SheetZoneOption = Annotated[str | None, Option(help="The time zone of times without one, such as ET.")]
ColumnOption = Annotated[list[str] | None, Option(help="A column's role, as in 'Heim=home'. Repeatable.")]


def parse_column_options(options: list[str] | None) -> dict[str, str]:
    """Parse `--column HEADER=ROLE` options into a mapping from header to role."""
    for text in options or ():
        if "=" not in text:
            raise InputError(f"--column {text}: write it as HEADER=ROLE, as in --column 'Heim=home'.")
    return dict(text.rsplit("=", 1) for text in options or ())
