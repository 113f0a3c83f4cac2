"""Commands that talk to the outside sources."""

import typer

import salad
from salad.cli.options import Format, FormatOption, HomeOption, SeasonsOption
from salad.cli.output import print_frame
from salad.utils.errors import FeedError

app = typer.Typer()


@app.command()
def sync(seasons: SeasonsOption = None, home: HomeOption = None, format: FormatOption = Format.table) -> None:
    """Fetch games from the season files and the league: by default twelve seasons and any gap before them."""
    report = salad.sync(seasons, home)
    print_frame(report, format)
    if failed := report["failed"].sum():
        raise FeedError(
            f"{failed} of the downloads failed. The rest is stored, and the next sync tries again."
        )


@app.command()
def doctor(home: HomeOption = None, format: FormatOption = Format.table) -> None:
    """Fetch a small slice of each outside source, and say what works and what a failure costs."""
    checks = salad.doctor()
    if format.is_data:
        print_frame(checks, format)
    else:
        for check in checks.itertuples():
            print(f"{check.status:7}{check.source}: {check.detail}")
            if check.costs:
                print(f"{'':7}{check.costs}")
    enabled = checks[checks["status"].ne("off")]
    if enabled["detail"].str.contains("no response").all():
        raise FeedError(
            "No source responds, so this machine seems to be offline. `salad demo` needs no network."
        )
    if failed := enabled["status"].eq("failed").sum():
        raise FeedError(f"{failed} of the sources failed. Please include this output if you report it.")
