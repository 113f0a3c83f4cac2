"""The `salad shots` commands, which score the shot models and draw the heat map."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from salad.cli.options import Format, FormatOption, HomeOption, SeasonsOption
from salad.cli.output import print_frame

app = typer.Typer(no_args_is_help=True, help="Shot models: how good they are, and where goals come from.")
WithoutOption = Annotated[list[str] | None, Option(help="Exclude this predictor. Repeatable.")]


@app.command("evaluate")
def run_evaluation(
    seasons: SeasonsOption = None,
    out: Annotated[Path | None, Option(help="A directory for the tables and figures.")] = None,
    repeats: Annotated[int, Option(help="Number of random partitions.")] = 50,
    folds: Annotated[int, Option(help="Folds in each repeat.")] = 10,
    without: WithoutOption = None,
    seed: Annotated[int, Option(help="Seed of the folds.")] = 0,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Cross-validate the two naive Bayes models and the logistic one.

    By default, on the last five seasons that have shot locations.
    """
    from salad.shots.evaluation import evaluate_shots

    table = evaluate_shots(seasons, out, home, repeats, folds, without or (), seed)
    if format.is_data:
        print_frame(table, format)
        return
    rates = table.filter(regex="^(er|fpr|fnr)_").columns
    print_frame(table.drop(columns=rates), format, {"auc_se": ".6f"})
    print("\nError, false-positive and false-negative rates at each model's crossing threshold:")
    crossings = table.melt(["model", "threshold"], rates).assign(
        rate=lambda rows: rows["variable"].str.partition("_")[0],
        of=lambda rows: rows["variable"].str.partition("_")[2],
    )
    by_model = crossings.pivot_table("value", ["model", "threshold", "rate"], "of", sort=False)
    print_frame(by_model.reset_index().sort_values("threshold", kind="stable"), format)


@app.command("backtest")
def run_backtest(
    seasons: SeasonsOption = None,
    model: Annotated[
        list[str] | None,
        Option(help="Repeatable. Default: empirical, parametric, logistic, boosted and boosted_skill."),
    ] = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Score each season's expected goals, made from earlier dates only."""
    from salad.shots.backtest import BACKTEST_MODELS, backtest_shots

    print_frame(
        backtest_shots(seasons, model or BACKTEST_MODELS, home),
        format,
        {"expected": ".0f", "goals_over_expected": ".3f"},
    )


@app.command("map")
def save_map(
    out: Annotated[Path, Option(help="The image to write: .png, .svg or .pdf.")] = Path("shot-map.png"),
    model: Annotated[
        str, Option(help="spline, or the paper's logistic, empirical or parametric.")
    ] = "spline",
    goalie: Annotated[str | None, Option(help="A goalie's name, for his height, weight and hand.")] = None,
    height: Annotated[float | None, Option(help="The goalie's height, in inches.")] = None,
    weight: Annotated[float | None, Option(help="The goalie's weight, in pounds.")] = None,
    catch: Annotated[str | None, Option(help="The goalie's catching hand: left or right.")] = None,
    goalie_at: Annotated[str | None, Option(help="Where the goalie's team plays: home or away.")] = None,
    manpower: Annotated[
        str | None,
        Option(
            help="The strength of the goalie's team: even, short, power-play, or pulled for an empty net."
        ),
    ] = None,
    position: Annotated[str | None, Option(help="The shooter's position: forward or defense.")] = None,
    shot_type: Annotated[str | None, Option(help="wrist, snap, slap, backhand, tip-in and so on.")] = None,
    game_type: Annotated[str | None, Option(help="regular or playoff.")] = None,
    minute: Annotated[float | None, Option(help="Minute of the game, up to 65.")] = None,
    without: WithoutOption = None,
    seasons: SeasonsOption = None,
    home: HomeOption = None,
    format: Annotated[Format | None, Option(case_sensitive=False, help="Also print the grid.")] = None,
) -> None:
    """Save a heat map of the chance that a shot on goal scores.

    A predictor that is not given is omitted. By default, fitted on the last five seasons with shot locations.
    """
    from salad.shots.heat_map import map_shots

    situation = {
        "height": height,
        "weight": weight,
        "catch": catch,
        "home": goalie_at,
        "manpower": manpower,
        "position": position,
        "shot_type": shot_type,
        "game_type": game_type,
        "minute": minute,
    }
    grid = map_shots(out, model, goalie, situation, without or (), seasons, home)
    if format:
        print_frame(grid, format)
