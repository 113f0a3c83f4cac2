"""Commands that import, export and describe the workspace's data."""

from pathlib import Path
from typing import Annotated

import typer

import salad
from salad.cli.options import ConfigOption, Format, FormatOption, HomeOption, SetOption
from salad.cli.output import print_frame, print_note

app = typer.Typer()


@app.command("import")
def import_tables(
    source: Annotated[
        Path, typer.Argument(help="A directory of Parquet or CSV tables, one table, or a schedule.")
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop stored rows of these games that the tables lack.")
    ] = False,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Merge tables into the workspace, leaving out games that fail validation."""
    print_frame(salad.import_tables(source, home, replace), format)


@app.command("export")
def export_tables(
    directory: Annotated[Path, typer.Argument(help="The output directory.")],
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Write the workspace's tables as Parquet files."""
    print_frame(salad.export_tables(directory, home), format)


@app.command("status")
def show_status(
    config: ConfigOption = None, home: HomeOption = None, format: FormatOption = Format.table
) -> None:
    """Show coverage per season, the current model, rejected games, damaged files and the health checks."""
    coverage, notes = salad.status(home)
    print_frame(coverage, format)
    print_line = print_note if format.is_data else print
    for label, text in notes.items():
        print_line(f"{label}: {text}")
    print_line("Health:")
    for check in salad.check_health(home, config).itertuples():
        print_line(f"  {check.check:10}{check.status:9}{check.detail}")


@app.command("features")
def list_features(
    feature_set: Annotated[str | None, typer.Argument(help="The name of a feature set.")] = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """List every feature, or those of one set."""
    print_frame(salad.list_features(feature_set, config, overrides, home), format)


@app.command("clear-cache")
def clear_cache(home: HomeOption = None) -> None:
    """Empty the cache. Tables, models, the ledger and runs stay."""
    print_note(f"Freed {salad.clear_cache(home) / 1e9:.2f} GB.")


@app.command("clear-problems")
def clear_problems(home: HomeOption = None) -> None:
    """Forget the rejected games and damaged store files that `salad status` lists."""
    print_note(f"Cleared {salad.clear_problems(home)} problem(s).")
