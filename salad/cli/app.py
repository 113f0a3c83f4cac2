"""The `salad` command: registers the subcommands and prints user errors without a traceback."""

import gc
import logging
import os
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from salad.cli import (
    bets,
    data,
    evaluate,
    experiments,
    explain,
    game,
    nightly,
    odds,
    record,
    season,
    serve,
    settings,
    shots,
    sync,
    watch,
)
from salad.cli.options import HomeOption
from salad.cli.output import print_note, replace_unencodable_characters
from salad.utils import process
from salad.utils.errors import SaladError, WorkerError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
for commands in (
    settings,
    data,
    sync,
    evaluate,
    nightly,
    watch,
    record,
    season,
    game,
    explain,
    experiments,
    serve,
):
    app.add_typer(commands.app)
app.add_typer(odds.app, name="odds")
app.add_typer(bets.app, name="bets")
app.add_typer(shots.app, name="shots")


@app.callback(invoke_without_command=True)
def apply_global_options(
    home: HomeOption = None,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Forecast NHL games, and test the forecasts against the betting market."""
    if show_version:
        print(f"salad {version('salad-nhl')}")
        raise typer.Exit
    if home:
        os.environ["SALAD_HOME"] = str(home)


def main(arguments: list[str] | None = None) -> None:
    """Run one command. A `SaladError` or `OSError` is printed without a traceback, with exit status 1."""
    replace_unencodable_characters()
    log = logging.getLogger("salad")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="salad")
    except WorkerError as error:
        _check_xgboost_loads()
        _exit_with_error(str(error))
    except (SaladError, OSError) as error:
        _exit_with_error(str(error))
    except ValueError:
        _check_xgboost_loads()
        raise


def run_process() -> None:
    """The console entry point: tune this process, which Salad owns, then run `main`."""
    process.tune_process()
    try:
        main()
    finally:
        gc.freeze()  # skips 0.2 s of garbage collection at exit


def _exit_with_error(message: str) -> NoReturn:
    print_note(f"Error: {message}")
    sys.exit(1)


def _check_xgboost_loads() -> None:
    """Exit with installation instructions if XGBoost cannot load OpenMP.

    That import raises `ValueError`, which also terminates a worker process. It takes a second, so it is tried
    only after one of those two errors.
    """
    try:
        import_module("xgboost")
    except ValueError:
        _exit_with_error(
            "XGBoost cannot load, most likely because the OpenMP library is missing. On macOS, run "
            "`brew install libomp`. On Windows, install Microsoft's Visual C++ Redistributable."
        )
