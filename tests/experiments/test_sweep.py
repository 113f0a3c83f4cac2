import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import salad
from salad.betting.blend import LAST_TUNED_SEASON
from salad.evaluation.metrics import Gap
from salad.experiments.compass import run_compass_search, select_search_parameters
from salad.experiments.objectives import select_objective
from salad.experiments.paired_metrics import PairedMetric
from salad.experiments.search import SweepConfig, load_sweep_config, split_seasons
from salad.experiments.sweep import find_rejection
from salad.experiments.trials import TrialRunner
from salad.utils.errors import ConfigError, SaladError
from salad.utils.workspace import get_shipped_directory
from tests.conftest import TINY
from tests.experiments.conftest import list_trial_changes


@pytest.fixture
def write_sweep(tmp_path):
    def write_file(text):
        (tmp_path / "tune.yaml").write_text(f"base: {TINY}\n{text}")
        return tmp_path / "tune.yaml"

    return write_file


@pytest.mark.slow
def test_sweep_reuses_fits_and_confirms_only_best_trial(warm_home, league, write_sweep, fits, tmp_path):
    *_, train_season, search, confirm = league.tables.seasons
    file = write_sweep("grid:\n  models.ridge.penalty: [0.01, 2e3]\n  stack.bags: [2, 3]")
    result = salad.sweep(file, out=tmp_path / "out", jobs=1)
    assert Counter(fits) == {("ridge", train_season): 2, ("ridge", search): 1}
    assert len(result.trials) == 4 and result.trials["log_loss"].is_monotonic_increasing

    runs = salad.list_runs().query("kind != 'backtest'")
    assert runs.groupby("kind")["seasons"].agg(list).to_dict() == {
        "trial": [f"{search}-{search}"] * 5,
        "confirm": [f"{confirm}-{confirm}"] * 2,
    }
    best = result.trials.iloc[0]
    winner = salad.load_config(result.winner)
    assert winner.models["ridge"].arguments["penalty"] == float(best["models.ridge.penalty"])
    assert winner.stack.bags == int(best["stack.bags"])
    pd.testing.assert_frame_equal(result.confirmation.second.table("trials"), result.trials)
    expected = salad.compare(
        salad.backtest(TINY, confirm, jobs=1), salad.backtest(result.winner, confirm, jobs=1)
    )
    pd.testing.assert_frame_equal(result.confirmation.gaps, expected.gaps)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: {models.ridge.penalty: [5, -1]}", "the trial {models.ridge.penalty: -1}.*greater than 0"),
        ("grid: {models.ridge.penalt: [5]}", "Did you mean 'penalty'"),
        ("grid: {sets.key.features: [diff.rating.elo, diff.rating.eol]}", "no feature matches"),
        ("grid: {seed: []}", "grid.seed: it has no values"),
        ("grid: {seed: 3}", "grid.seed: .*list"),
        ("gird: {seed: [1]}", "Did you mean 'grid'"),
        ("", "one of 'grid', 'random', 'tpe' and 'nudge'"),
        ("objective: markets.totals\ngrid: {seed: [1]}", "Did you mean 'markets.total'"),
        ("objective: models.rigde\ngrid: {seed: [1]}", "no sub-model 'rigde'. Did you mean 'ridge'"),
        ("nudge: {features.weights.fatige: 0.5}", "nudge.features.weights.fatige: .*no number"),
        ("nudge: {seed: 0.5}", "every number under it is zero"),
        ("grid: {" + ", ".join(f"k{n}: [1, 2]" for n in range(40)) + "}", "the limit is 500"),
        ("random: {seed: [1, 2]}\ntrials: 501", "the limit is 500"),
        ("random: {seed: {rang: [1, 2]}}", "random.seed.rang: .*Did you mean 'range'"),
        ("random: {seed: {range: [2, 1]}}", "low below high"),
        ("random: {seed: {log_range: [0, 1]}}", "low above 0"),
    ],
)
def test_invalid_sweep_is_rejected_before_first_trial(warm_home, write_sweep, fits, text, message):
    with pytest.raises(ConfigError, match=message):
        salad.sweep(write_sweep(text), jobs=1)
    assert not fits and len(salad.list_runs()) == 1


def test_compass_search_minimises_convex_loss_without_duplicates():
    start = {"a": 1.0, "b": -0.02, "whole": 20}
    optimum = {"a": 3.0, "b": -0.005, "whole": 27}
    trials = []

    def compute_loss(numbers):
        return sum(np.log(numbers[key] / optimum[key]) ** 2 for key in start)

    def record_trial(changes, key):
        trials.append(start | changes)
        return compute_loss(trials[-1])

    run_compass_search(
        start, dict.fromkeys(start, 0.5), compute_loss(start), record_trial, trials=500, seed=0
    )
    assert min(trials, key=compute_loss) == pytest.approx(optimum, rel=0.01)
    assert len({str(trial) for trial in trials}) == len(trials) < 200


@pytest.mark.slow
def test_nudge_sweep_continues_from_best_and_skips_invalid_values(warm_home, write_sweep, cli):
    file = write_sweep("nudge: {models.ridge.penalty: 1, season_weight: 0.1}\ntrials: 50")
    result = salad.sweep(file, jobs=1, trials=6)
    assert 3 <= len(result.trials) <= 5
    assert (result.trials.query("nudged == 'season_weight'")["to"].astype(float) < 1).all()
    assert result.trials["gap"][0] < 0
    search_season = salad.load_run(result.trials["run"][0]).record["seasons"]
    expected = salad.backtest(result.winner, search_season, jobs=1)
    assert salad.compare(result.trials["run"][0], expected).gap.finding == "same"


def test_rating_sweep_covers_every_winner_model_weight():
    search = load_sweep_config(get_shipped_directory("configs") / "examples" / "retune_ratings.yaml")
    values = salad.load_config(search.base).model_dump()
    all_weights, _ = select_search_parameters(values, {"features.weights": 1})
    nudged, _ = select_search_parameters(values, search.nudge)
    assert set(nudged) == {key for key in all_weights if not key.startswith("features.weights.value.")}
    assert max(search.search_seasons) == LAST_TUNED_SEASON


def test_random_samples_are_seeded_and_follow_distributions():
    space = {"a": ["x", "y"], "b": {"range": [1, 3]}, "c": {"range": [1, 3.0]}, "d": {"log_range": [1e-4, 1]}}

    def sample_trials(**values):
        return pd.DataFrame(list_trial_changes(SweepConfig(random=space, **values)))

    draws = sample_trials(trials=500)
    assert draws[:20].equals(sample_trials()) and not sample_trials().equals(sample_trials(seed=1))
    assert set(draws["a"]) == {"x", "y"}
    assert draws["b"].value_counts(normalize=True).to_dict() == pytest.approx(
        dict.fromkeys((1, 2, 3), 1 / 3), abs=0.07
    )
    assert draws["c"].between(1, 3).all() and draws["c"].nunique() > 300
    assert draws["d"].between(1e-4, 1).all() and (draws["d"] < 0.01).mean() == pytest.approx(0.5, abs=0.07)
    assert len(list_trial_changes(SweepConfig(random={"a": [1, 2]}))) == 2


def test_tpe_concentrates_near_minimum_and_repeats_its_trials():
    def list_values(trials):
        search = SweepConfig(tpe={"x": {"range": [0, 1.0]}}, trials=trials)
        return [trial["x"] for trial in list_trial_changes(search, None, lambda trial: abs(trial["x"] - 0.2))]

    values = list_values(40)
    assert np.median(np.abs(np.array(values[20:]) - 0.2)) < 0.12, "random draws give 0.3"
    assert list_values(15) == values[:15]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["totals.penalty"], "markets.total"),
        (["stakes.min_edge"], "clv"),
        (["totals.penalty", "seed"], "stack"),
        (["models.ridge.penalty"], "stack"),
    ],
)
def test_default_objective_depends_on_searched_values(keys, expected):
    assert select_objective(None, keys).name == expected


GAIN = Gap(900, -0.004, -0.007, -0.001)
LOSS = Gap(900, 0.004, 0.001, 0.007)


@pytest.mark.parametrize(
    ("search_regrets", "metric", "gap", "forecast_gap", "expected"),
    [
        ([-0.01, 0.01], "log_loss", GAIN, GAIN, "^$"),
        ([-0.01], "clv", LOSS, GAIN, "^$"),
        ([-0.01], "clv", GAIN, GAIN, "did not beat it on the confirm"),
        ([-0.01], "log_loss", LOSS, LOSS, "did not beat it on the confirm"),
        ([-0.01], "log_loss", Gap(900, -0.004, -0.009, 0.001), GAIN, "not significant"),
        ([-0.01], "log_loss", Gap(9, -0.2, -0.3, -0.1), GAIN, "too few"),
        ([-0.01], "log_loss", GAIN, LOSS, "worsens the forecast"),
        ([0.0, 0.01], "log_loss", GAIN, GAIN, "no trial beat it"),
        ([0.0, 0.0], "log_loss", GAIN, GAIN, "do not affect"),
    ],
)
def test_only_significant_gain_is_confirmed(search_regrets, metric, gap, forecast_gap, expected):
    confirmation = SimpleNamespace(gap=forecast_gap, second=SimpleNamespace(leakage_warning=""))
    score = PairedMetric("objective", metric, 0.0, gap.gap, gap)
    assert re.search(expected, find_rejection(search_regrets, score, confirmation))


@pytest.mark.slow
def test_sub_model_objective_ranks_by_its_own_loss_and_fits_nothing_else(warm_home, league, fits):
    *_, train_season, search_season, _ = league.tables.seasons
    search = {
        "base": TINY,
        "objective": "models.ridge",
        "grid": {"season_weight": [0.5], "models.ridge.penalty": [0.01, 2e3]},
    }
    trials = salad.sweep(search, jobs=1).trials
    assert "lasso" not in salad.load_run(trials["run"][0]).predictions
    assert Counter(fits)["ridge", train_season] == 2 and Counter(fits)["lasso", train_season] <= 1
    for trial in trials.to_dict("records"):
        changes = {"models.ridge.penalty": float(trial["models.ridge.penalty"])}
        games = salad.backtest(TINY, search_season, overrides=changes, jobs=1).predictions
        assert trial["log_loss"] == pytest.approx(log_loss(games["home_win"], games["ridge"]))
    assert trials["log_loss"].is_monotonic_increasing


@pytest.mark.slow
def test_market_and_clv_objectives_match_backtests(warm_home, league):
    season = league.tables.seasons[-2]
    best = salad.sweep({"base": TINY, "grid": {"totals.penalty": [0.01, 3000]}}, jobs=1).trials.iloc[0]
    run = salad.backtest(TINY, season, overrides={"totals.penalty": float(best["totals.penalty"])}, jobs=1)
    assert best["log_loss"] == pytest.approx(
        run.table("market_losses").query("market == 'total'")["loss"].mean()
    )

    trials = salad.sweep({"base": TINY, "grid": {"stakes.min_edge": [0.01, 1]}}, jobs=1).trials
    assert trials["clv"].is_monotonic_decreasing
    bets = salad.backtest(TINY, season, overrides={"stakes.min_edge": 0.01}, jobs=1).table("placed_bets")
    total_clv = trials.set_index("stakes.min_edge").eval("clv * games")
    assert total_clv.to_dict() == pytest.approx({"0.01": bets.query("price == 'open'")["clv"].sum(), "1": 0})


@pytest.mark.slow
def test_command_recommends_only_confirmed_trial(warm_home, write_sweep, cli, tmp_path):
    file = write_sweep("grid: {stack.total_weight: [1]}")
    options = ["--jobs", 1, "--out", tmp_path / "out"]
    confirmed = cli("sweep", file, "--set", "stack.total_weight=20", *options)
    assert "Confirmed" in confirmed.out and "tune-winner.yaml" in confirmed.err
    rejected = cli("sweep", write_sweep("grid: {stack.total_weight: [20]}"), *options)
    assert "keep the base" in rejected.out and "backtest" not in rejected.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["tune-unconfirmed.yaml"]


@pytest.mark.slow
def test_interrupted_sweep_resumes_until_its_inputs_change(warm_home, monkeypatch):
    search = {"base": TINY, "random": {"models.ridge.penalty": {"log_range": [1, 1e4]}}, "trials": 3}
    run_backtest = TrialRunner.run_backtest

    def interrupt_third_trial(runner, kind, trial, *arguments):
        if trial.config.name == "sweep-3":
            raise KeyboardInterrupt
        return run_backtest(runner, kind, trial, *arguments)

    def list_trial_runs():
        return set(salad.list_runs().query("kind == 'trial'")["run"])

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrialRunner, "run_backtest", interrupt_third_trial)
        salad.sweep(search, jobs=1)
    finished_runs = list_trial_runs()
    result = salad.sweep(search, jobs=1)
    assert len(finished_runs) == len(result.study.trials) == 3
    assert len(list_trial_runs() - finished_runs) == 1
    changed = salad.sweep(search, overrides={"seed": 1}, jobs=1, trials=1)
    assert changed.trials["run"][0] not in set(result.trials["run"])


TABLES = SimpleNamespace(
    seasons=list(range(2007, 2024)),
    games=pd.DataFrame({"season": np.repeat(range(2007, 2024), 1000), "home_score": 1, "away_score": 0}),
)


@pytest.mark.parametrize(
    ("search", "confirm", "expected"),
    [
        (None, None, (2009, 2019, 2020, 2023)),
        ("2011-2015", None, (2011, 2015, 2016, 2023)),
        (None, 2022, (2009, 2021, 2022, 2022)),
    ],
)
def test_split_seasons_holds_out_latest_seasons(search, confirm, expected):
    early, late = split_seasons(TABLES, search, confirm)
    assert (early[0], early[-1], late[0], late[-1]) == expected


@pytest.mark.parametrize(
    ("search", "confirm"),
    [("2011-2020", "2020-2023"), ("2020", "2015"), ("2011-2023", None), (None, "2009-2023")],
)
def test_split_seasons_requires_later_confirm_seasons(search, confirm):
    with pytest.raises(SaladError, match="confirm"):
        split_seasons(TABLES, search, confirm)
