import io

import numpy as np
import pandas as pd
import pytest

import salad
from salad.data.store import Store
from salad.models.member import MemberSpec
from salad.utils.workspace import Workspace
from tests.alterations import add_heavy_loss
from tests.backtesting import compute_backtest_table
from tests.conftest import TINY

pytestmark = pytest.mark.slow


def run_backtest(**options):
    return salad.backtest(TINY, jobs=1, **options)


@pytest.fixture
def fits(monkeypatch):
    """The name and training seasons of each sub-model that gets fitted."""
    fitted = []
    fit = MemberSpec.fit

    def record_fit(spec, X, games):
        member = fit(spec, X, games)
        fitted.append((spec.name, sorted(set(games["season"]))))
        return member

    monkeypatch.setattr(MemberSpec, "fit", record_fit)
    return fitted


def test_backtest_command_writes_all_games_and_scores_all_models(warm_home, league, cli, tmp_path):
    options = ["--seasons", "2021-2022", "--out", tmp_path / "out", "--format", "csv", "--jobs", 1]
    outcome = cli("backtest", "--config", TINY, *options)
    scores = pd.read_csv(io.StringIO(outcome.out))
    predictions = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert set(predictions["game_id"]) == set(league.tables.games.query("season >= 2021")["game_id"])
    assert predictions["p_home"].equals(predictions["stack"])
    assert set(scores["season"]) == {"all", "2021", "2022"}
    baselines = {"coin_flip", "home_win_rate", "elo", "ridge_33", "opening_line", "closing_line"}
    assert set(scores["model"]) == {"ridge", "lasso", "mean", "weighted_mean", "stack"} | baselines
    assert "actual lineups" in outcome.err


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"refit": "month"},
        {"first_layer": "season_held_out", "stack.method": "lasso"},
        {"market_blend": True},
    ],
)
def test_past_forecast_equals_projected_backtest(warm_home, overrides):
    predictions = compute_backtest_table(seasons=[2022], lineups="projected", overrides=overrides)
    for day in predictions["date"].iloc[[0, 180]]:
        slate = salad.forecast_games(day, TINY, overrides, offline=True, jobs=1)
        replayed = predictions[predictions["date"] == day]
        assert slate["game_id"].tolist() == replayed["game_id"].tolist()
        np.testing.assert_allclose(slate["p_home"], replayed["p_home"], atol=1e-6)


def test_backtest_refits_only_invalidated_models(warm_home, league, fits):
    run_backtest()
    assert fits == []
    run_backtest(overrides={"models.ridge.penalty": 50})
    assert sorted(fits) == [("ridge", [2020]), ("ridge", [2020, 2021])]
    fits.clear()
    changed = league.tables.games.query("season == 2021")["game_id"].iloc[50]
    Store(Workspace(warm_home)).update(lambda tables: add_heavy_loss(tables, changed))
    run_backtest()
    assert sorted(fits) == [(name, [2020, 2021]) for name in ("lasso", "ridge", "ridge_33")]


def test_interrupted_backtest_resumes_from_cache(warm_home, fits, monkeypatch):
    fit = MemberSpec.fit

    def fit_or_interrupt(spec, X, games):
        if len(fits) == 3:
            raise KeyboardInterrupt
        return fit(spec, X, games)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MemberSpec, "fit", fit_or_interrupt)
        compute_backtest_table(overrides={"season_weight": 0.5})
    compute_backtest_table(overrides={"season_weight": 0.5})
    assert len([name for name, _ in fits if name != "ridge_33"]) == 4


def test_predictions_depend_on_seed_but_not_on_cache_or_jobs(warm_home):
    first = salad.load_run("last").predictions
    pd.testing.assert_frame_equal(compute_backtest_table(jobs=2, cache=False), first, check_exact=True)
    assert not compute_backtest_table(overrides={"seed": 1})["lasso"].equals(first["lasso"])


def test_odds_affect_only_market_blend(warm_home):
    blended = {"market_blend": True}
    before = compute_backtest_table(overrides=blended)
    swap = {"home_ml": "away_ml", "away_ml": "home_ml"}
    Store(Workspace(warm_home)).update(
        lambda tables: tables.merge_frames({"odds": tables.read("odds").rename(columns=swap)})
    )
    after = compute_backtest_table(overrides=blended)
    assert after["stack"].equals(before["stack"])
    assert abs(after["p_home"] - before["p_home"]).mean() > 0.02


def test_opening_bets_ignore_previous_day_results(warm_home, league):
    def compute_opening_bankroll(tables):
        Store(Workspace(warm_home)).update(lambda _: tables)
        return (
            compute_backtest_table("bankroll", seasons=[2022], overrides=["stakes.markets=[moneyline]"])
            .query("price == 'open' and staking == 'kelly'")
            .set_index("date")["bankroll"]
        )

    games = league.tables.games.query("season == 2022")
    shifted_games = games.assign(date=games["date"] - pd.Timedelta(days=1))
    before = compute_opening_bankroll(league.tables)
    previous_game = (
        games.merge(shifted_games[["date", "home"]].rename(columns={"home": "away"}))
        .query("home_score < away_score")
        .iloc[3]
    )
    change = (
        compute_opening_bankroll(add_heavy_loss(league.tables, previous_game["game_id"])) - before
    ).fillna(1)
    assert change[: previous_game["date"] + pd.Timedelta(days=1)].abs().max() < 1e-12
    assert change.abs().max() > 1e-7


def test_cv_excludes_test_and_following_season(warm_home, fits, cli):
    outcome = cli(
        "cv", "--config", TINY, "--set", "seed=5", "--holdout", 2022, "--format", "csv", "--jobs", 1
    )
    table = pd.read_csv(io.StringIO(outcome.out)).set_index("model")
    assert list(table.index[:5]) == ["ridge", "lasso", "mean", "weighted_mean", "stack"]
    assert table[["log_loss", "holdout_log_loss"]].stack().between(0.55, 0.75).all()
    assert sorted(seasons for name, seasons in fits if name == "ridge") == [[2020], [2020, 2021]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["backtest", "--seasons", "2020"], "two earlier seasons"),
        (["backtest", "--seasons", "1990"], "None of those seasons"),
        (["backtest", "--seasons", "2021-22"], "2023 for 2023-24"),
        (["cv", "--seasons", "2020-2022", "--holdout", "2021"], "must come after"),
        (["cv", "--seasons", "2021"], "at least two seasons"),
    ],
)
def test_invalid_season_arguments_exit_with_error(warm_home, cli, arguments, message):
    outcome = cli(*arguments, "--config", TINY, "--jobs", 1)
    assert (outcome.status, outcome.out) == (1, "")
    assert message in outcome.err
