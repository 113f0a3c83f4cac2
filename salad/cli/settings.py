"""The `salad settings` command."""

from typing import Annotated

import typer
from typer import Option

import salad
from salad.cli.options import Format, FormatOption, HomeOption
from salad.cli.output import print_frame
from salad.utils.errors import InputError

app = typer.Typer()


@app.command()
def settings(
    config: Annotated[str | None, Option(help="The preset or YAML file that commands use.")] = None,
    bankroll: Annotated[float | None, Option(help="Your bankroll, to get stakes as amounts.")] = None,
    books: Annotated[
        list[str] | None, Option("--book", help="A book that you can bet at. Repeatable. Replaces the list.")
    ] = None,
    fees: Annotated[
        list[str] | None,
        Option("--fee", help="BOOK=2% (of net winnings), BOOK=kalshi, BOOK=contract:RATE or BOOK=none."),
    ] = None,
    timezone: Annotated[str | None, Option(help="For displayed times, such as America/Toronto.")] = None,
    unset: Annotated[
        list[str] | None, Option(help="Restore a setting's default, such as bankroll. Repeatable.")
    ] = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Show or set the workspace's config, bankroll, books, fees and time zone."""
    for text in fees or ():
        if "=" not in text:
            raise InputError(f"--fee {text}: write it as BOOK=FEE, as in --fee smarkets=2%.")
    fee_by_book = dict(text.rsplit("=", 1) for text in fees or ())
    print_frame(salad.settings(config, bankroll, books, fee_by_book, timezone, unset or (), home), format)
