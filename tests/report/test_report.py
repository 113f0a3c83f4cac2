import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

import salad
from salad.data.store import Store
from salad.evaluation.metrics import Gap
from salad.report.charts import build_linear_axis
from salad.report.page import build_gap_chart, compute_calibration_bins, compute_cumulative_gap, report_page
from salad.report.summary import BacktestSummary, format_verdict
from salad.utils.errors import InputError
from salad.utils.workspace import Workspace
from tests.conftest import TINY

SECTIONS = [
    "verdict",
    "gap",
    "leaderboard",
    "rivals",
    "seasons",
    "calibration",
    "importance",
    "sub-models",
    "markets",
    "bankroll",
]


@pytest.fixture(scope="module")
def reported_home(backtested_home, tmp_path_factory):
    """A copy of `backtested_home` in which reports may store their tables."""
    return shutil.copytree(backtested_home, tmp_path_factory.mktemp("reported") / "home")


@pytest.fixture
def run(reported_home):
    return salad.load_run("last", reported_home)


def has_null_text(page):
    return re.search(r"\b(nan|inf|None)\b", page)


@pytest.mark.slow
def test_report_is_complete_and_self_contained(run):
    page = report_page(run)
    assert re.findall(r'id="([^"]+)"', page) == SECTIONS
    assert f"{run.record['log_loss']:.4f}" in page
    assert f"<small>{run.record['games']} games</small>" in page
    assert "This league is simulated" in page and "promises no profit" in page
    assert not re.search(r"https?:|<script|src=|url\(|@import", page)
    assert not has_null_text(page)


@pytest.mark.slow
def test_real_league_report_has_no_simulated_label(run):
    assert "simulated" not in report_page(replace(run, record=run.record | {"simulated": False}))


@pytest.mark.parametrize(
    ("gap", "expected_text"),
    [
        (Gap(900, -0.004, -0.007, -0.001), "beat the closing line"),
        (Gap(900, -0.004, -0.009, 0.001), "cannot be told apart"),
        (Gap(900, 0.004, -0.001, 0.009), "cannot be told apart"),
        (Gap(900, 0.004, 0.001, 0.007), "did worse"),
        (Gap(3, -0.2, -0.3, -0.1), "too few games"),
    ],
)
def test_verdict_depends_on_confidence_interval(gap, expected_text):
    assert expected_text in format_verdict(gap, "the closing line")


@pytest.mark.slow
def test_gap_chart_ends_at_overall_gap_and_interval(run):
    games = run.predictions.dropna(subset="closing_line")
    model_loss = log_loss(games["home_win"], games["p_home"])
    market_loss = log_loss(games["home_win"], games["closing_line"])
    last = compute_cumulative_gap(run.predictions, "closing_line").iloc[-1]
    assert last["total"] / len(games) == pytest.approx(model_loss - market_loss)
    assert (last["total"] + last["margin"]) / len(games) == pytest.approx(run.record["gap_high"])
    chart = build_gap_chart(run.predictions, "closing_line")
    svg_x, svg_y = map(float, chart.shapes[-1]["points"].split()[-1].split(","))
    assert svg_x == 100
    assert chart.y.high - svg_y / 100 * (chart.y.high - chart.y.low) == pytest.approx(last["total"], abs=0.02)


def test_calibration_bins_match_scikit_learn():
    rng = np.random.default_rng(0)
    p = pd.Series(rng.uniform(0.3, 0.8, 2000))
    won = (p > rng.random(2000)).astype(int)
    win_rate, forecast = calibration_curve(won, p, n_bins=10, strategy="quantile")
    bins = compute_calibration_bins(p, won)
    np.testing.assert_allclose(bins[["won", "p"]].T, [win_rate, forecast])


@pytest.mark.parametrize("values", [[0], [0.48, 0.52], [-31.0, 260.0], [np.nan, 1e-5, 3e-5]])
def test_linear_axis_covers_values_with_distinct_labels(values):
    axis = build_linear_axis(values)
    assert 0 < np.nanmin(axis.to_percent(values)) <= np.nanmax(axis.to_percent(values)) < 100
    assert 2 <= len(set(axis.labels.values())) == len(axis.ticks) <= 7


def restrict_prices_to_games(home, game_ids):
    """Delete the workspace's prices for all games except `game_ids`."""

    def filter_prices(tables):
        prices = tables.read("book_prices")
        return tables.drop_table("book_prices").merge_frames(
            {"book_prices": prices[prices["game_id"].isin(game_ids)]}
        )

    Store(Workspace(home)).update(filter_prices)


@pytest.mark.slow
def test_backtest_command_prints_verdict_first_and_details_on_request(warm_home, cli):
    brief = cli("backtest", "--config", TINY, "--jobs", 1).out
    assert re.match(r"Over .* games the model .* the closing line", brief.splitlines()[1])
    assert brief.count("gap_high") == 1
    detailed = cli("backtest", "--config", TINY, "--jobs", 1, "--details").out
    assert detailed.startswith(brief)
    assert "by season" in detailed and "advised bets" in detailed


@pytest.mark.slow
@pytest.mark.parametrize("priced_games", [0, 12])
def test_market_gap_is_omitted_with_few_or_no_odds(league, warm_home, cli, priced_games):
    restrict_prices_to_games(warm_home, league.tables.games["game_id"].tail(priced_games))
    printed = cli("backtest", "--config", TINY, "--jobs", 1, "--details").out
    run = salad.load_run("last")
    page = report_page(run)
    for text in (printed, page):
        assert "Elo stands in for the market" in text
        assert ("only 12 of these" in text) == bool(priced_games)
        assert "closing_line" not in text
        assert "odds fetch" not in text, "there are no odds to fetch for a simulated league"
        assert not re.search(r"\b0 games", text)
    assert printed.count("gap_high") == 1, "only the table of rivals has gaps"
    assert "gap" not in repr(run)
    assert not has_null_text(page)
    assert str(run.record["gap"])[:6] not in cli("runs").out


@pytest.mark.slow
def test_real_games_without_odds_suggest_fetching_them(warm_home, cli):
    Store(Workspace(warm_home)).update(
        lambda tables: replace(tables.drop_table("book_prices"), simulated=False)
    )
    assert "`salad odds fetch`" in cli("backtest", "--config", TINY, "--jobs", 1).out
    assert "salad odds fetch" in report_page(salad.load_run("last"))


@pytest.mark.slow
def test_partly_priced_season_has_no_gap_and_verdict_reports_coverage(league, warm_home):
    games = league.tables.games
    last_season = games["game_id"][games["season"] == 2022]
    restrict_prices_to_games(warm_home, [*games["game_id"][games["season"] == 2021], *last_season.head(40)])
    summary = BacktestSummary(salad.backtest(TINY, jobs=1))
    assert summary.seasons["gap"].notna().tolist() == [True, False]
    priced = summary.games["closing_line"].count()
    assert summary.verdict.startswith(f"Over {priced} of the {len(summary.games)} games")


@pytest.mark.slow
def test_report_renders_with_one_season_one_model_and_no_odds(league, warm_home, tmp_path):
    restrict_prices_to_games(warm_home, [])
    config = tmp_path / "one.yaml"
    config.write_text("models:\n  ridge: {kind: ridge, set: key}\nstack: {method: shrunk, bags: 2}\n")
    run = salad.backtest(config, str(league.tables.seasons[-1]), out=tmp_path / "out", home=warm_home, jobs=1)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert page == report_page(run)
    for expected_text in ("Elo stands in for the market", "nothing to correlate", "no prices to bet at"):
        assert expected_text in page
    assert "closing line" not in page
    assert not has_null_text(page)


@pytest.mark.slow
def test_summary_names_pregame_prices(run):
    summary = BacktestSummary(run)
    vars(summary)["games"] = run.predictions.dropna(subset="closing_line").assign(market_timing="pregame")
    assert "the last pre-game price" in summary.verdict
    for names in (summary.leaderboard["model"], summary.get_gap_table("comparisons")["against"]):
        assert "pregame_line" in set(names) and "closing_line" not in set(names)


@pytest.mark.slow
def test_report_escapes_config_name(run):
    page = report_page(replace(run, record=run.record | {"config": "<img src=x>"}))
    assert "&lt;img src=x&gt;" in page and "<img" not in page


@pytest.mark.slow
def test_report_rejects_cross_validation_run(run):
    with pytest.raises(InputError, match="not a backtest"):
        report_page(replace(run, record=run.record | {"kind": "cv"}))


@pytest.mark.slow
def test_report_files_are_written_only_on_request(warm_home, cli, tmp_path):
    run = salad.load_run("last")
    assert not [*run.folder.glob("*.html"), *run.folder.glob("*bet*")]
    written = pd.read_csv(run.folder / "predictions.csv", parse_dates=["date"])
    pd.testing.assert_frame_equal(written, run.predictions, check_dtype=False)
    assert cli("report", "--out", tmp_path / "out").out.strip() == str(tmp_path / "out" / "report.html")
    assert len(pd.read_csv(tmp_path / "out" / "predictions.csv")) == len(run.predictions)
    bets = pd.read_csv(tmp_path / "out" / "bets.csv")
    assert len(bets) == run.table("bets").query("staking == 'kelly'")["bets"].sum() > 0
    assert salad.write_report(run) == run.folder / "report.html"


@pytest.mark.slow
def test_report_of_irreproducible_run_omits_bets_and_says_so(warm_home):
    run = salad.load_run("last")
    predictions = run.predictions
    predictions.assign(stack=predictions["stack"] + 0.01).to_parquet(run.folder / "predictions.parquet")
    page = salad.write_report(run).read_text(encoding="utf-8")
    assert "Run the backtest again" in page and "No bets were placed" not in page
    assert (run.folder / "predictions.csv").exists() and not (run.folder / "bets.csv").exists()
