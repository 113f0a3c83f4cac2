"""The `salad serve` and `salad publish` commands."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import salad
from salad.cli.options import ConfigOption, DateOption, HomeOption
from salad.cli.output import print_note

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[int, Option(help="0 selects a free port.")] = 8000,
    host: Annotated[
        str,
        Option(help="The address to listen on. Off loopback, private data and saving need SALAD_WEB_TOKEN."),
    ] = "127.0.0.1",
    config: ConfigOption = None,
    home: HomeOption = None,
) -> None:
    """Start the web app: games, teams, players, playoff odds, the shot map and the record."""
    salad.serve(port, host, config, home)
    logging.disable()  # a fit interrupted by Ctrl+C would log errors during interpreter shutdown


@app.command()
def publish(
    folder: Annotated[Path, typer.Argument(help="The output directory.")],
    date: DateOption = None,
    config: ConfigOption = None,
    home: HomeOption = None,
) -> None:
    """Write the day's pages as a static site, without your bets."""
    pages = salad.publish(folder, date, config, home)
    print_note(f"Wrote {len(pages):,} pages. Open {folder / 'index.html'}")
