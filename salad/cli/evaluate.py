"""Commands that score a config on past seasons."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import salad
from salad.cli.options import (
    CacheOption,
    ConfigOption,
    Format,
    FormatOption,
    HomeOption,
    JobsOption,
    LineupChoice,
    LineupsOption,
    SchedulerOption,
    SeasonsOption,
    SetOption,
)
from salad.cli.output import (
    FINE_GAP_STYLES,
    GAP_STYLES,
    RETURN_STYLES,
    print_frame,
    print_heading,
    print_note,
)
from salad.utils.text import quote_shell_argument

if TYPE_CHECKING:
    from salad.report.summary import BacktestSummary

app = typer.Typer()
FETCH_ODDS = "To measure against the market, download past closing lines with `salad odds fetch`."
SCORE_STYLES = GAP_STYLES | {"accuracy": ".1%", "blend_gap": "+z.4f", "gap_games": ".0f"}
BET_STYLES = RETURN_STYLES | {"drawdown": ".0%", "edge": ""}
DataOption = Annotated[
    Path | None,
    typer.Option(
        "--data", help="Another league's games: season, date, home, away, home_score and away_score."
    ),
]


@app.command()
def backtest(
    config: ConfigOption = None,
    seasons: SeasonsOption = None,
    lineups: LineupsOption = LineupChoice.actual,
    out: Annotated[
        Path | None, typer.Option(help="Directory for predictions.csv, bets.csv and the report.")
    ] = None,
    overrides: SetOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    cache: CacheOption = True,
    players: Annotated[
        bool,
        typer.Option(
            "--players", help="Also project every player, into players.csv, and score players' prices."
        ),
    ] = False,
    details: Annotated[
        bool, typer.Option("--details", help="Also print the seasons, baselines, markets and bets.")
    ] = False,
    data: DataOption = None,
) -> None:
    """Replay seasons and score them against the market."""
    from salad.report.summary import BacktestSummary

    run = salad.backtest(
        config, seasons, lineups.value, out, overrides, home, jobs, scheduler, cache, players, data
    )
    findings = BacktestSummary(run)
    if format.is_data:
        print_frame(run.scores, format)
        if findings.can_fetch_odds:
            print_note(FETCH_ODDS)
    else:
        _show_verdict(findings, format)
        if details:
            _show_details(findings, format)
    if not details and not format.is_data:
        print_note(
            f"--details prints the {'seasons and baselines' if data else 'seasons, markets and bets'}."
        )
    lineup_note = "" if data else f", with {lineups} lineups"
    if out:
        print_note(f"Run {run.id}{lineup_note}. Predictions and report.html are in {out}")
    else:
        home_option = f" --home {quote_shell_argument(home)}" if home else ""
        print_note(f"Run {run.id}{lineup_note}. Predictions are in {run.folder}")
        print_note(
            f"Write report.html{'' if data else ' and bets.csv'} with: salad report {run.id}{home_option}"
        )


@app.command()
def report(
    run: Annotated[
        str, typer.Argument(help="A run's id or a part of it, a config's name, last, previous.")
    ] = "last",
    out: Annotated[Path | None, typer.Option(help="Output directory. Default: the run's own.")] = None,
    home: HomeOption = None,
) -> None:
    """Write a backtest's report.html, predictions.csv, scores.csv and bets.csv."""
    print(salad.write_report(run, out, home))


def _show_verdict(findings: BacktestSummary, format: Format) -> None:
    """Print the verdict and the leaderboard of `findings`."""
    from salad.betting.blend import LAST_TUNED_SEASON

    run = findings.run
    record = run.record
    if run.leakage_warning:
        print(f"{run.leakage_warning}\n")
    if findings.league:
        print(f"Seasons {record['seasons']} of {findings.league}, config {run.label}")
    else:
        seasons = "Simulated seasons" if record["simulated"] else "Seasons"
        print(f"{seasons} {record['seasons']}, config {run.label}, {record['lineups']} lineups")
    print(findings.verdict)
    if findings.missing_odds:
        print(findings.missing_odds)
    if findings.can_fetch_odds:
        print(FETCH_ODDS)
    if findings.is_real_nhl and findings.games["season"].min() <= LAST_TUNED_SEASON:
        print(f"The presets were tuned on seasons up to {LAST_TUNED_SEASON}, so those scores are in-sample.")
    gap_suffix = f", and its gap to {findings.baseline_name}" if findings.is_priced else ""
    print_heading(f"Each forecast's scores{gap_suffix}. The {findings.headline} is the model.")
    print_frame(findings.leaderboard, format, SCORE_STYLES)


def _show_details(findings: BacktestSummary, format: Format) -> None:
    """Print the non-empty season, baseline, market and bet tables of `findings`."""
    print_heading(f"The {findings.headline} by season")
    print_frame(findings.seasons, format, SCORE_STYLES)
    if len(comparisons := findings.get_gap_table("comparisons")):
        print_heading(
            f"The {findings.headline}'s log loss minus each baseline's, on the games that both cover"
        )
        print_frame(comparisons, format, SCORE_STYLES)
    if len(markets := findings.get_gap_table("markets")):
        print_heading("Each market's log loss minus the books'")
        print_frame(markets, format, SCORE_STYLES)
    if len(bets := findings.run.table("bets")):
        print_heading("The advised bets, at the listed prices. A past edge promises no profit.")
        print_frame(bets, format, BET_STYLES)
        print_heading("The same bets by the size of their edge, with Kelly stakes")
        print_frame(findings.run.table("bets_by_edge"), format, BET_STYLES)


@app.command()
def cv(
    config: ConfigOption = None,
    seasons: SeasonsOption = None,
    holdout: Annotated[int | None, typer.Option(help="A later season, as a final test.")] = None,
    overrides: SetOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    cache: CacheOption = True,
    data: DataOption = None,
) -> None:
    """Cross-validate every sub-model and ensemble, with each season held out."""
    from salad.evaluation.metrics import mask_sparse_gaps

    run = salad.cv(config, seasons, holdout, overrides, home, jobs, scheduler, cache, data)
    print_frame(
        run.scores if format.is_data else mask_sparse_gaps(run.scores),
        format,
        GAP_STYLES | {"gap_games": ".0f"},
    )
    print_note(
        "As in the article, the log loss of weighted_mean and stack is the mean of 100 random splits. Their gap is "
        "that of each game's average forecast, on the games with a closing line, so the two can disagree."
    )
    print_note(
        f"Run {run.id} of {run.label}. These folds also train on later seasons; "
        "for a forecast's real skill, use `salad backtest`."
    )


@app.command()
def ablate(
    config: ConfigOption = None,
    seasons: SeasonsOption = None,
    lineups: LineupsOption = LineupChoice.actual,
    overrides: SetOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
    jobs: JobsOption = None,
    data: DataOption = None,
) -> None:
    """Measure the contribution of each feature family, expected-goals producer and sub-model."""
    table = salad.ablate(config, seasons, lineups.value, overrides, home, jobs, data)
    print_frame(table, format, FINE_GAP_STYLES | {"correlation": ".3f", "weight": ".3f"})
    print_note("The gap is the log loss without the part, less that with it. Above zero, the part helps.")


@app.command()
def demo(home: HomeOption = None, jobs: JobsOption = None) -> None:
    """Run a backtest and a forecast offline, on a simulated league."""
    from salad.cli.slate_output import show_slate
    from salad.report.summary import BacktestSummary

    result = salad.demo(home, jobs)
    _show_verdict(BacktestSummary(result.backtest), Format.table)
    print_heading("The next night of the simulated league")
    show_slate(result.slate, Format.table)
    print(f"\nThe report: {result.backtest.folder / 'report.html'}")
    print(f"The app:    salad serve --home {quote_shell_argument(result.home)}")
