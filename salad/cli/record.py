"""The command `salad record`, and the totals that it shares with `salad bets list`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import salad
from salad.cli.nightly import PRICE_STYLES
from salad.cli.options import (
    Format,
    FormatOption,
    HomeOption,
)
from salad.cli.output import GAP_STYLES, RETURN_STYLES, Styles, print_frame, print_heading, print_note
from salad.utils.errors import StoreError

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
MAX_GAMES_SHOWN = 20
_GRADE_COLUMNS = [
    "date",
    "away",
    "home",
    "p_home",
    "home_win",
    "market_p_home",
    "log_loss",
    "stake",
    "profit",
    "taken",
]
_OPEN_BET_COLUMNS = ["date", "away", "home", "bet", "price", "book", "stake"]
_STYLES = {
    **GAP_STYLES,
    **PRICE_STYLES,
    **RETURN_STYLES,
    "median_age_minutes": ".0f",
    "profit": "+z.2%",
    "price": "+.0f",
    "baseline_log_loss": ".4f",
    **dict.fromkeys(("difference", "difference_low", "difference_high"), "+.4f"),
}


class Split(StrEnum):
    """The columns by which totals can be grouped."""

    market = "market"
    book = "book"


SplitOption = Annotated[
    Split | None, Option(case_sensitive=False, help="Print only the totals, split this way.")
]


def print_totals(bets: pd.DataFrame, format: Format, styles: Styles) -> None:
    """Print the bets' total, and then their totals by market and by book."""
    print_heading("In all, with a 95% interval. Closing-line value (clv) is known for clv_bets of them")
    print_frame(salad.summarise_bets(bets), format, styles)
    for split in Split:
        print_heading(f"By {split}")
        print_frame(salad.summarise_bets(bets, split.value), format, styles)


def _print_verification(report: pd.DataFrame, format: Format) -> None:
    """Print a result of `verify_ledger`, or raise `StoreError` with the altered entries."""
    from salad.betting.chain import describe_alterations

    if format.is_data:
        print_frame(report, format)
    if alterations := describe_alterations(report):
        raise StoreError("\n".join(["The ledger was altered.", *alterations]))
    print_line = print_note if format.is_data else print
    chained = report[report["status"].eq("ok")]
    print_line(f"Entries intact: {len(chained)} chained, {len(report) - len(chained)} unchained.")
    if len(chained):
        print_line(f"Newest hash: {chained['hash'].iloc[-1]}")


@app.command()
def record(
    by: SplitOption = None,
    config: Annotated[
        str | None, Option(help="Grade only this config, which may be a challenger: its name or YAML file.")
    ] = None,
    challengers: Annotated[
        bool, Option("--challengers", help="Print only the comparison of the challengers.")
    ] = False,
    verify: Annotated[
        bool,
        Option("--verify", help="Check the ledger's hash chain, and exit with status 1 if it was altered."),
    ] = False,
    known_hash: Annotated[
        str | None, Option("--hash", help="Verify, and require this hash from a notification or the site.")
    ] = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Grade the forecasts that were really issued, and the stakes that they advised."""
    if verify or known_hash is not None:
        _print_verification(salad.verify_ledger(home, known_hash), format)
        return
    if challengers:
        print_frame(salad.compare_challengers(home), format, _STYLES)
        return
    if config and config.endswith((".yaml", ".yml")):
        config = salad.load_config(config).name
    if by:
        print_frame(salad.summarise_bets(salad.advised_bets(home, config), by.value), format, _STYLES)
        return
    graded = salad.record(home, config)
    if graded.empty:
        print_note("No issued forecast has a result yet.")
    if format.is_data:
        print_frame(graded, format)
        return
    if len(graded):
        print_frame(graded.tail(MAX_GAMES_SHOWN)[_GRADE_COLUMNS], format, _STYLES)
        print_heading(f"All {len(graded)} graded games, by the kind of last pre-game price")
        summary = salad.summarise_record(graded).drop(columns=["staked", "profit"])
        print_frame(summary, format, _STYLES | {"price": ""})
        if len(comparison := salad.compare_challengers(home)):
            print_heading("Challengers on the same games. A negative difference favours the challenger")
            print_frame(comparison, format, _STYLES)

    bets = salad.advised_bets(home, config)
    still_open = bets[bets["result"] == "open"]
    if len(still_open):
        print_heading("Advised and still open")
        print_frame(still_open[_OPEN_BET_COLUMNS], format, _STYLES)
    if len(bets):
        print_heading("The totals count every advised stake at its own price, in shares of the bankroll.")
        print_totals(bets, format, _STYLES)
