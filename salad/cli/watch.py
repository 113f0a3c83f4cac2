"""The command `salad watch`."""

from contextlib import suppress
from typing import Annotated

import typer
from typer import Option

import salad
from salad.cli.options import ConfigOption, HomeOption, OfflineOption

app = typer.Typer()


@app.command()
def watch(
    once: Annotated[bool, Option("--once", help="Do what is due and exit, as from cron.")] = False,
    offline: OfflineOption = False,
    config: ConfigOption = None,
    challenger: Annotated[
        list[str] | None, Option(help="Also record this config, without stakes. Repeatable.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Run each day's forecasts when they are due, and notify the Apprise URLs in SALAD_NOTIFY_URLS."""
    with suppress(KeyboardInterrupt):
        outcomes = salad.watch(config, challenger or (), once, offline, home)
        if outcomes["error"].ne("").any():  # each has been logged
            raise typer.Exit(1)
