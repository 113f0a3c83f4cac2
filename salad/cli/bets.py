"""Commands for the bets that the user really placed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer
from typer import Argument, Option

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
from salad.cli.output import RETURN_STYLES, print_frame, print_note
from salad.cli.record import SplitOption, print_totals

if TYPE_CHECKING:
    import pandas as pd

    from salad.tabular.datetimes import DateOrder

app = typer.Typer(no_args_is_help=True, help="Store and settle the bets that you placed.")
STYLES = RETURN_STYLES | {"price": "+.0f", "stake": ",.2f", "staked": ",.2f", "profit": "+z,.2f"}
BRIEF_COLUMNS = ["id", "date", "away", "home", "bet", "price", "book", "stake", "result", "profit", "clv"]
MAX_LABEL_WIDTH = 50  # characters
MAX_IMPORTED_SHOWN = 50


def _print_bets(bets: pd.DataFrame, format: Format) -> None:
    """Print all columns in a data format, or the main columns with truncated labels in a table."""
    if format.is_data:
        print_frame(bets, format)
        return
    columns = [*BRIEF_COLUMNS, "note"] if bets["note"].ne("").any() else BRIEF_COLUMNS
    is_too_wide = bets["bet"].str.len() > MAX_LABEL_WIDTH
    labels = bets["bet"].mask(is_too_wide, bets["bet"].str[: MAX_LABEL_WIDTH - 3] + "...")
    print_frame(bets[columns].assign(bet=labels), format, STYLES)


@app.command("add", context_settings={"ignore_unknown_options": True})  # so that -1.5 is part of the bet
def add_bet(
    bet: Annotated[
        list[str], Argument(help="TOR, TOR -1.5, TOR in 60, TOR over 6.5, or Matthews over 3.5 shots.")
    ],
    price: Annotated[str, Option(help="As +120, -135, 1.85, 6/5 or 48c.")],
    stake: Annotated[float, Option(help="The amount that you risked.")],
    date: DateOption = None,
    book: Annotated[str, Option(help="Where you placed it.")] = "",
    other: Annotated[bool, Option("--other", help="Store it unparsed, for you to settle.")] = False,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Store one bet on a game of that date."""
    if unknown := [word for word in bet if word.startswith("--")]:
        raise typer.BadParameter(f"No such option: {unknown[0]}")
    _print_bets(salad.add_bet(" ".join(bet), price, stake, date, book, other, home), format)


@app.command("import")
def import_bets(
    files: Annotated[
        list[Path], Argument(help="Trackers' exports, or sheets with date, bet, price and stake.")
    ],
    date_order: DateOrderOption = None,
    timezone: SheetZoneOption = None,
    column: ColumnOption = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show how the sheets are parsed, and store nothing.")
    ] = False,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Import the bets in these sheets. Importing a sheet again adds its new rows and updates corrected ones."""
    order = cast("DateOrder", date_order.value) if date_order else None
    bets = salad.import_bets(files, home, order, timezone, parse_column_options(column), dry_run)
    shown = bets if format.is_data or dry_run else bets.tail(MAX_IMPORTED_SHOWN)
    _print_bets(shown, format)
    if len(shown) < len(bets):
        print_note(f"These are the last {len(shown)}. `salad bets list` shows them all.")
    new = bets["change"].eq("new").sum()
    print_note(f"New bets: {new}. Updated: {len(bets) - new}.")
    if dry_run:
        print_note("This was a dry run, so nothing was stored.")


@app.command("list")
def list_bets(by: SplitOption = None, home: HomeOption = None, format: FormatOption = Format.table) -> None:
    """List your bets with their results and closing-line value, and totals by market and by book."""
    bets = salad.list_bets(home)
    if by:
        print_frame(salad.summarise_bets(bets, by.value), format, STYLES)
        return
    _print_bets(bets, format)
    if bets.empty:
        print_note("No bets yet. `salad bets add` stores one.")
    elif not format.is_data:
        print_totals(bets, format, STYLES)


@app.command("settle")
def settle_bet(
    number: Annotated[int, Argument(metavar="ID", help="From `salad bets list`.")],
    result: Annotated[str, Argument(help="won, lost, push, void, half-won, half-lost, cashed-out or open.")],
    profit: Annotated[float | None, Option(help="The profit, if the price does not give it.")] = None,
    home: HomeOption = None,
) -> None:
    """Set a bet's result manually."""
    _print_bets(salad.settle_bet(number, result, home, profit), Format.table)


@app.command("remove")
def remove_bets(
    numbers: Annotated[list[int], Argument(metavar="ID...", help="From `salad bets list`.")],
    home: HomeOption = None,
) -> None:
    """Delete bets by id."""
    salad.remove_bet(numbers, home)
