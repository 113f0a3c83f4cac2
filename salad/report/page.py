"""Renders the HTML report of a stored backtest, with its gap, calibration and bankroll charts."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from salad.evaluation.metrics import Z_95, compute_calibration_slope
from salad.evaluation.runs import Run
from salad.numerics.losses import compute_log_losses
from salad.report.charts import Chart, build_linear_axis, build_time_axis
from salad.report.summary import BacktestSummary
from salad.report.templating import create_environment, format_season_label, read_asset
from salad.utils.errors import InputError, StoreError

TOP_FEATURE_COUNT = 20
_ENVIRONMENT = create_environment("salad.report")
log = logging.getLogger("salad")

GAMES_PER_BIN = 100
MAX_BINS = 10

STYLE_AND_LABEL_BY_PRICE = {
    "open": ("ours", "At the open"),
    "close": ("theirs", "At the close"),
    "pregame": ("good", "Before the game"),
}


def _build_gap_table(rows: pd.DataFrame) -> dict[str, Any]:
    """Return the template context of a table of gaps: its `rows`, and a symmetric axis for their intervals."""
    interval_ends = rows.reindex(columns=["gap_low", "gap_high"]).to_numpy(float)
    max_abs_gap = np.nanmax(np.abs(interval_ends), initial=0)
    return {
        "rows": rows.to_dict("records"),
        "has_gaps": "gap" in rows,
        "axis": build_linear_axis(max_abs_gap, -max_abs_gap),
    }


def _build_template_context(run: Run) -> dict[str, Any]:
    """Return the metrics, tables and charts of the report on `run`. Raise `InputError` unless it is a backtest."""
    if run.record["kind"] != "backtest":
        raise InputError(f"Run {run.id} is not a backtest, so it has no report.")
    summary = BacktestSummary(run)
    games = summary.games
    gap = summary.gap
    sub_models = list(run.record["settings"]["models"])
    format_season = str if summary.league else format_season_label
    weights = run.table("stack_weights").pivot(index="model", columns="season", values="weight")
    return {
        "run": run,
        "record": run.record,
        "span": [format_season(season) for season in games["season"].agg(["min", "max"]).drop_duplicates()],
        "summary": summary,
        "gap": gap,
        "headline_scores": summary.leaderboard.set_index("model").loc[summary.headline].to_dict(),
        "sub_models": sub_models,
        "leaderboard": _build_gap_table(summary.leaderboard.sort_values("log_loss")),
        "comparisons": _build_gap_table(summary.get_gap_table("comparisons")),
        "seasons": _build_gap_table(summary.seasons),
        "gap_chart": build_gap_chart(games, summary.baseline_column, format_season)
        if gap.games > 1
        else None,
        "calibration": build_calibration_chart(games),
        "slope": compute_calibration_slope(games["p_home"], games["home_win"]) if len(games) > 1 else np.nan,
        "correlations": games[sub_models].corr(),
        "weights": weights.reindex(sub_models),
        "format_season": format_season,
    } | _build_on_demand_context(summary)


def _build_on_demand_context(summary: BacktestSummary) -> dict[str, Any]:
    """Return the context of the tables that are computed on first use, with `is_stale` if that is now impossible."""
    run = summary.run
    context: dict[str, Any] = {"importance": [], "bets": [], "markets": {"rows": []}, "is_stale": False}
    try:
        if not summary.league:
            context["markets"] = _build_gap_table(summary.get_gap_table("markets"))
        context["importance"] = run.table("importance").head(TOP_FEATURE_COUNT).to_dict("records")
        if not summary.league:
            context |= {
                "bets": run.table("bets").to_dict("records"),
                "by_edge": run.table("bets_by_edge").to_dict("records"),
                "bankrolls": build_bankroll_charts(run.table("bankroll"), summary.games),
            }
    except StoreError as error:
        log.warning("The report is incomplete. %s", error)
        context["is_stale"] = True
    return context


def render_report_body(run: Run) -> str:
    """Return a backtest's report as an HTML fragment, for a page that already has the report's stylesheet."""
    return _ENVIRONMENT.get_template("report_body.html").render(_build_template_context(run))


def report_page(run: Run) -> str:
    """Render the report of a backtest as a self-contained HTML page.

    Parameters
    ----------
    run : Run
        A stored backtest, as `salad.backtest` or `salad.load_run` returns it.

    Returns
    -------
    str
        The HTML. It references no other file, script or URL.

    Examples
    --------
    >>> from salad.report.page import report_page
    >>> report_page(salad.backtest("lean", jobs=1)).startswith("<!doctype html>")
    True
    """
    return _ENVIRONMENT.get_template("report_layout.html").render(
        _build_template_context(run), css=read_asset("salad.report", "templates/report.css")
    )


def compute_cumulative_gap(games: pd.DataFrame, baseline_column: str) -> pd.DataFrame:
    """Return the cumulative `total` of `p_home`'s log loss minus `baseline_column`'s, and its 95% `margin`."""
    games = games.dropna(subset=["p_home", baseline_column]).sort_values(
        "date", kind="stable", ignore_index=True
    )
    gaps = compute_log_losses(games["p_home"], games["home_win"]) - compute_log_losses(
        games[baseline_column], games["home_win"]
    )
    game_counts = np.arange(1, len(gaps) + 1)
    margin = Z_95 * gaps.std() * np.sqrt(game_counts)
    return games[["season", "date"]].assign(total=gaps.cumsum(), margin=margin)


def build_gap_chart(
    games: pd.DataFrame, baseline_column: str, format_season: Callable[[int], str] = format_season_label
) -> Chart:
    """Chart the cumulative log loss gap to `baseline_column`, with its 95% band."""
    cumulative = compute_cumulative_gap(games, baseline_column)
    steps = np.arange(len(cumulative))
    total = cumulative["total"].to_numpy()
    low = total - cumulative["margin"].to_numpy()
    high = total + cumulative["margin"].to_numpy()
    chart = Chart(
        "The cumulative gap in log loss, with its 95% band",
        build_time_axis(cumulative, format_season),
        build_linear_axis(low, high, 0),
    )
    chart.add_band(steps, low, high, "ours")
    chart.add_reference_line(0)
    chart.add_line(steps, total, "ours")
    return chart


def compute_calibration_bins(p_home: pd.Series, home_win: pd.Series) -> pd.DataFrame:
    """Bin games by quantile of `p_home`, and return each bin's mean forecast, win rate, size and 95% margin."""
    bin_count = int(np.clip(len(p_home) // GAMES_PER_BIN, 1, MAX_BINS))
    bins = (p_home.rank(method="first") - 1) * bin_count // len(p_home)
    p = p_home.groupby(bins).mean()
    games = p_home.groupby(bins).size()
    margin = Z_95 * np.sqrt(p * (1 - p) / games)
    return pd.DataFrame({"p": p, "won": home_win.groupby(bins).mean(), "games": games, "margin": margin})


def build_calibration_chart(games: pd.DataFrame) -> Chart:
    """Chart the home win rate against the mean `p_home` of each quantile bin."""
    bins = compute_calibration_bins(games["p_home"], games["home_win"])
    axis = build_linear_axis(
        bins["p"], bins["won"] - bins["margin"], bins["won"] + bins["margin"], spec=".0%"
    )
    chart = Chart("The share of home wins against the forecast", axis, axis)
    chart.add_line([axis.low, axis.high], [axis.low, axis.high], "reference")
    for row in bins.itertuples():
        title = f"Forecast {row.p:.1%}, won {row.won:.1%} of {row.games:,} games"
        chart.add_marker(row.p, row.won, row.margin, "ours", title)
    return chart


def build_bankroll_charts(bankroll: pd.DataFrame, games: pd.DataFrame) -> dict[str, Chart]:
    """Chart the profit over time under each staking plan, with a line for bets at the open and one for the close."""
    days = games.loc[games["date"].isin(bankroll["date"]), ["season", "date"]]
    days = days.drop_duplicates("date").sort_values("date")
    charts = {}
    for staking, rows in bankroll.groupby("staking"):
        profit = rows["bankroll"] - 1
        chart = Chart(
            f"The profit under {staking} stakes", build_time_axis(days), build_linear_axis(profit, 0)
        )
        chart.add_reference_line(0)
        for price, dates in rows.groupby("price", sort=False)["date"]:
            style, name = STYLE_AND_LABEL_BY_PRICE[price]
            chart.add_line(days["date"].searchsorted(dates), profit[dates.index], style, name)
        charts[staking] = chart
    return charts
