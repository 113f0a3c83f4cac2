"""Commands that list, compare and search over runs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import salad
from salad.cli.evaluate import DataOption
from salad.cli.options import Format, FormatOption, HomeOption, JobsOption, SchedulerOption, SetOption
from salad.cli.output import FINE_GAP_STYLES, GAP_STYLES, print_frame, print_heading, print_note
from salad.utils.text import quote_shell_argument

if TYPE_CHECKING:
    from salad.evaluation.runs import Run
    from salad.experiments.comparison import Comparison

app = typer.Typer()
MAX_INLINE_VALUE_LENGTH = 60


@app.command()
def runs(home: HomeOption = None, format: FormatOption = Format.table) -> None:
    """List the stored runs, oldest first. Their gap is to the closing line."""
    from salad.evaluation.metrics import mask_sparse_gaps

    run_table = salad.list_runs(home)
    print_frame(
        run_table if format.is_data else mask_sparse_gaps(run_table),
        format,
        GAP_STYLES | {"seconds": ".0f", "gap_games": ".0f"},
    )
    if run_table.empty:
        print_note("No runs yet. `salad backtest` makes one.")


@app.command()
def compare(
    runs: Annotated[
        list[str],
        typer.Argument(help="Two or more of: a run's id or a part of it, a config's name, last, previous."),
    ],
    home: HomeOption = None,
    format: FormatOption = Format.table,
    data: DataOption = None,
) -> None:
    """Compare each run's config, forecasts, markets and bets with the first's."""
    from salad.experiments.comparison import resolve_runs

    resolved_runs = resolve_runs(runs, home, data)
    if len(runs) == 2:
        _show_comparison(salad.compare(resolved_runs[0], resolved_runs[1]), format)
        return
    table = salad.compare_many(resolved_runs)
    if format.is_data:
        print_frame(table, format)
        return
    first = resolved_runs[0]
    _print_leakage_warnings(resolved_runs, print)
    print(f"What differs from {first.label}, run {first.id}")
    for run in table.itertuples():
        print(f"  {run.run}: {run.changed or 'nothing'}")
        print(f"    Sub-models that differ: {run.sub_models or 'none'}")
    print_heading("Each run's log loss minus the first's, and the smallest gain that its games could detect")
    print_frame(table.loc[:, :"detectable"].drop(columns="changed"), format, FINE_GAP_STYLES)
    print_heading("By season")
    by_season = table.set_index("run").filter(regex=r"^gap_\d").T
    by_season.index = by_season.index.str.removeprefix("gap_")
    print_frame(by_season.reset_index(names="season"), format, dict.fromkeys(by_season, "+z.6f"))
    if len(others := table.set_index("run").loc[:, "verdict":].drop(columns="verdict").T):
        print_heading("By market, in log loss, and the bets' value per game, for which higher is better")
        print_frame(others.reset_index(names="metric"), format, dict.fromkeys(others, "+z.6f"))
    for run in table.itertuples():
        print(f"\n{run.run}: {run.verdict}")


@app.command()
def sweep(
    file: Annotated[Path, typer.Argument(help="A YAML file with a grid, random, tpe or nudge search.")],
    seasons: Annotated[str | None, typer.Option(help="Search on these seasons: 2011-2019.")] = None,
    confirm_seasons: Annotated[str | None, typer.Option(help="Confirm on these later ones.")] = None,
    out: Annotated[Path | None, typer.Option(help="Directory for the best trial's config.")] = None,
    overrides: SetOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    trials: Annotated[
        int | None, typer.Option(min=1, help="Run this many trials, not the file's number.")
    ] = None,
    objective: Annotated[
        str | None, typer.Option(help="stack, models.NAME, markets.NAME or clv, in place of the file's.")
    ] = None,
    data: DataOption = None,
) -> None:
    """Search over config values, and confirm the best trial on later seasons. A repeated sweep resumes."""
    result = salad.sweep(
        file, seasons, confirm_seasons, out, overrides, home, jobs, scheduler, trials, objective, data
    )
    base, best = result.confirmation.first, result.confirmation.second
    print_message: Callable[[str], None] = print_note if format.is_data else print
    _print_leakage_warnings([base, best], print_message)
    if not format.is_data:
        seasons_label = "simulated search seasons" if base.record["simulated"] else "search seasons"
        print(
            f"Trials on the {seasons_label}, best first, with the gap to the base. The best has selection bias."
        )
    print_frame(result.trials, format, FINE_GAP_STYLES | {"clv": ".6f"})
    print_message(f"\n{result.verdict}")
    home_option = f" --home {quote_shell_argument(home)}" if home else ""
    print_note(f"For the details of the confirmation: salad compare {base.id} {best.id}{home_option}")
    if result.is_confirmed:
        data_option = f" --data {quote_shell_argument(data)}" if data else ""
        config_option = f"--config {quote_shell_argument(result.winner)}"
        print_note(f"Run the winner with: salad backtest{home_option}{data_option} {config_option}")


def _show_comparison(comparison: Comparison, format: Format) -> None:
    """Print the config and log loss differences of `comparison`. With CSV or JSON, messages go to stderr."""
    print_message: Callable[[str], None] = print_note if format.is_data else print
    _print_leakage_warnings([comparison.first, comparison.second], print_message)
    for label, run in {"first:": comparison.first, "second:": comparison.second}.items():
        league = "simulated seasons" if run.record["simulated"] else "seasons"
        source = f" of {run.record['league']}" if run.record.get("league") else ""
        print_message(f"{label:8}{run.label}, {league} {run.record['seasons']}{source}, run {run.id}")
    print_message(
        "\nWhat differs" if len(comparison.differences) else "\nNothing differs in config, data or libraries."
    )
    for key, *values in comparison.differences.itertuples(index=False):
        separator = "\n    -> " if max(map(len, values)) > MAX_INLINE_VALUE_LENGTH else " -> "
        print_message(f"  {key}: {separator.join(value or '(not set)' for value in values)}")

    print_message("\nLog loss on shared games. The gap is second minus first.")
    if format.is_data:
        print_frame(comparison.gaps, format)
    else:
        print_frame(comparison.gaps.head(1).drop(columns="metric"), format, FINE_GAP_STYLES)
        sub_models = comparison.sub_models.drop(columns="games").dropna(axis="columns", how="all")
        print_heading("The sub-models that differ" if len(sub_models) else "No sub-model's forecasts differ.")
        print_frame(sub_models, format, FINE_GAP_STYLES | {"weight": ".3f"})
        print_heading("The forecast by season")
        print_frame(comparison.seasons, format, FINE_GAP_STYLES)
        for heading, table in {
            "Each market's log loss": comparison.markets,
            "The bets' closing-line value and profit per game. Here a positive gap favours the second run.": (
                comparison.bets
            ),
        }.items():
            if len(table):
                print_heading(heading)
                table = table.drop(columns=["detectable", "metric"]).rename(columns={"model": "metric"})
                print_frame(table, format, FINE_GAP_STYLES)
    print_message(f"\n{comparison.verdict}")


def _print_leakage_warnings(runs: list[Run], print_message: Callable[[str], None]) -> None:
    """Print the leakage warning of each of `runs` that has one."""
    for run in runs:
        if run.leakage_warning:
            print_message(f"Run {run.id}: {run.leakage_warning}\n")
