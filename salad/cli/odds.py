"""The `salad odds` commands."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

import salad
from salad.cli.options import (
    ColumnOption,
    DateOption,
    DateOrderOption,
    Format,
    FormatOption,
    HomeOption,
    SheetZoneOption,
    parse_column_options,
)
from salad.cli.output import print_frame, strip_control_characters

if TYPE_CHECKING:
    import pandas as pd

    from salad.tabular.datetimes import DateOrder

_MAX_LISTED_ROWS = 20
app = typer.Typer(help="Bring your own odds.", no_args_is_help=True)
log = logging.getLogger("salad")


@app.command("import")
def import_(
    files: Annotated[list[Path], typer.Argument(help="CSV files, spreadsheets or answers of The Odds API.")],
    timing: Annotated[
        str | None, typer.Option(help="When the prices were taken: open, pregame (the default) or close.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="The book, for rows that name none. Default: user, sbr or oddsportal.")
    ] = None,
    date_order: DateOrderOption = None,
    season: Annotated[
        int | None, typer.Option(help="The first year of a short Sportsbook Reviews Online sheet's season.")
    ] = None,
    timezone: SheetZoneOption = None,
    column: ColumnOption = None,
    report: Annotated[
        Path | None, typer.Option(help="Write the rows that were left out to this CSV.")
    ] = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Store the prices in odds files, and report each column's role.

    A plain file has the columns date, home, away, home_odds and away_odds.
    One of players' prices has date, player, market, line, over_odds and under_odds.
    """
    from salad.utils.outputs import Outputs
    from salad.utils.serialization import to_csv

    column_roles = parse_column_options(column)
    if report:
        Outputs(home).reserve_paths([report])
    order = cast("DateOrder", date_order.value) if date_order else None
    result = salad.import_odds(files, home, timing, source, order, season, timezone, column_roles)
    _log_columns(result.columns)
    print_frame(result.summary, format)
    if report:
        Outputs(home).write(report, to_csv(result.left_out))
        log.info("Prices left out: %d, listed in %s.", len(result.left_out), report)
    else:
        _log_rejected_rows(result.left_out)


@app.command()
def fetch(home: HomeOption = None, format: FormatOption = Format.table) -> None:
    """Download and import public copies of past closing lines, for the seasons in the workspace.

    They are Sportsbook Reviews Online's and OddsPortal's, and are for your personal use.
    """
    result = salad.fetch_odds(home)
    print_frame(result.summary, format)
    if len(result.left_out):
        log.info(
            "Most prices that are left out are blank, or are for games that the workspace does not hold."
        )


@app.command()
def now(date: DateOption = None, home: HomeOption = None, format: FormatOption = Format.table) -> None:
    """Store the feeds' current prices and do nothing else. Run it near puck drop, for closing-line value."""
    stored = salad.fetch_current_odds(date, home)
    print_frame(stored, format)
    if stored.empty:
        log.info("No new price was stored.")


@app.command("list")
def list_(home: HomeOption = None, format: FormatOption = Format.table) -> None:
    """List the imports and feeds that the stored prices came from."""
    print_frame(salad.list_odds(home), format)


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="An import's file name, or its mark in `salad odds list`.")],
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Remove an import, and restore the prices that it replaced."""
    print_frame(salad.remove_odds(name, home), format)


def _log_columns(columns: pd.DataFrame) -> None:
    """Log each column's role, once for each group of files with the same roles."""
    files_by_report: dict[tuple[str, ...], list[str]] = {}
    for file, file_columns in columns.groupby("file", sort=False):
        used = file_columns[file_columns["status"].eq("used")]
        width = max(map(len, used["column"]), default=0)
        lines = [f"  {row.column:{width}}  {row.meaning}" for row in used.itertuples()]
        if ignored := file_columns["column"][file_columns["status"].eq("ignored")].tolist():
            lines.append(f"  Ignored: {', '.join(ignored)}")
        files_by_report.setdefault(tuple(lines), []).append(file)
    for report, files in files_by_report.items():
        others = f" and {len(files) - 1} more" if len(files) > 1 else ""
        log.info("%s", "\n".join(map(strip_control_characters, [f"Columns of {files[0]}{others}:", *report])))


def _log_rejected_rows(left_out: pd.DataFrame) -> None:
    """Log every row of `left_out`, or one for each reason if there are over `_MAX_LISTED_ROWS`."""
    is_truncated = len(left_out) > _MAX_LISTED_ROWS
    listed = left_out.assign(others=0)
    if is_truncated:
        listed["others"] = left_out.groupby("reason")["reason"].transform("size") - 1
        listed = listed.drop_duplicates("reason").nlargest(_MAX_LISTED_ROWS, "others")
    for line in listed.itertuples():
        others = f" (and {line.others} more)" if line.others else ""
        log.warning(
            "%s",
            strip_control_characters(
                f"Left out {line.file}, row {line.row} ({line.game}): {line.reason}{others}."
            ),
        )
    if is_truncated:
        log.warning("Add --report FILE to list all %d prices that were left out.", len(left_out))
