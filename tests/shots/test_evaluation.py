import io

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from salad.cache import Cache
from salad.data.store import Store
from salad.data.tables import Tables
from salad.numerics.losses import compute_auc, compute_logit_losses
from salad.shots import backtest
from salad.shots.boosted import BoostedShotModel
from salad.shots.evaluation import (
    THRESHOLDS,
    LogisticCrossValidator,
    NaiveBayesCrossValidator,
    compute_error_rates,
    cross_validate,
)
from salad.shots.models import PAPER_MODELS
from salad.shots.predictors import PREDICTORS
from salad.shots.selection import select_paper_shots
from salad.utils.workspace import Workspace


@pytest.mark.parametrize("name", PAPER_MODELS)
def test_cross_validators_match_refitting_each_fold(shots_on_goal, name):
    shots = shots_on_goal.copy()
    shots.loc[shots.groupby("goal").head(3).index, "shot_type"] = "rare"
    folds = [np.arange(start, len(shots), 4) for start in range(4)]
    validator = (LogisticCrossValidator if name == "logistic" else NaiveBayesCrossValidator)(
        PAPER_MODELS[name](), shots
    )
    for rows, logits in zip(folds, validator.predict(folds), strict=True):
        training_shots = shots.drop(index=rows)
        expected = (
            PAPER_MODELS[name]()
            .fit(training_shots, training_shots["goal"])
            .decision_function(shots.take(rows))
        )
        np.testing.assert_allclose(logits, expected, atol=0.02 if name == "logistic" else 1e-9)


def test_scores_and_error_rates_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 1, 500).round(1) + 0.01
    probabilities = 1 / (1 + np.exp(-logits))
    goals = rng.random(500) < probabilities
    assert compute_auc(logits, goals) == pytest.approx(metrics.roc_auc_score(goals, logits))
    assert compute_logit_losses(logits, goals).mean() == pytest.approx(metrics.log_loss(goals, probabilities))
    for step in (0, 1200, 5000, -1):
        (tn, fp), (fn, tp) = metrics.confusion_matrix(goals, probabilities >= THRESHOLDS[step])
        expected = [(fp + fn) / 500, fp / (fp + tn), fn / (fn + tp)]
        np.testing.assert_allclose(compute_error_rates(probabilities, goals)[:, step], expected)


def test_shuffled_labels_give_chance_auc(shots_on_goal):
    shuffled = shots_on_goal.assign(goal=np.random.default_rng(0).permutation(shots_on_goal["goal"]))
    assert cross_validate(shuffled, PREDICTORS, 1, 5, 0).table["auc"].between(0.45, 0.53).all()


@pytest.mark.slow
def test_evaluate_command_prints_table_and_writes_figures(league, home, cli, tmp_path):
    options = ["shots", "evaluate", "--seasons", league.tables.seasons[-1], "--repeats", 2, "--folds", 3]
    status, out, err = cli(*options, "--out", tmp_path / "out", "--format", "csv")
    table = pd.read_csv(io.StringIO(out), index_col="model")
    assert status == 0 and "simulated" in err and (table["data"] == "simulated").all()
    assert table.index.tolist() == list(PAPER_MODELS) and (table["auc"] > table["auc_goalie_in"]).all()
    for name, row in table.iterrows():
        assert row[f"fpr_{name}"] == pytest.approx(row[f"fnr_{name}"], abs=0.005)
    assert pd.read_csv(tmp_path / "out" / "rates.csv").groupby("model").size().tolist() == [101] * 3
    assert {path.stem for path in (tmp_path / "out").glob("*.png")} == {"densities", "categories", "errors"}
    assert f"{table['fnr_logistic'].iloc[0]:.4f}" in cli(*options).out


@pytest.mark.slow
def test_backtest_scores_each_model(league, home, cli, monkeypatch):
    monkeypatch.setattr(backtest, "LARGE_MODEL", BoostedShotModel(rounds=30))
    out = cli(
        "shots", "backtest", "--seasons", league.tables.list_seasons("events")[1], "--format", "csv"
    ).out
    table = pd.read_csv(io.StringIO(out), index_col="model")
    assert table.index.tolist() == list(backtest.BACKTEST_MODELS) and table["goals"].nunique() == 1
    assert table["goals_over_expected"].between(0.95, 1.05).all() and table["auc"].between(0.6, 0.85).all()
    assert table["shots"]["boosted"] > table["shots"]["logistic"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evaluate", "--seasons", 1990], "have no plays. These do: 20"),
        (["evaluate", "--folds", 1], "2 to 20 folds"),
        (["evaluate", "--without", "angel"], "Did you mean 'angle'"),
        (["backtest", "--model", "bosted"], "Did you mean 'boosted'"),
        (["map", "--out", "map.txt"], ".png"),
    ],
)
def test_invalid_options_exit_with_error_message(home, cli, arguments, message):
    status, out, err = cli("shots", *arguments)
    assert (status, out) == (1, "") and message in err


@pytest.mark.slow
def test_evaluate_reports_missing_plays_and_locations(league, tmp_path, cli):
    tables_without_events = Tables(
        {key: part for key, part in league.tables.parts.items() if key[0] != "events"}
    )
    store = Store(Workspace(tmp_path / "home"))
    store.update(lambda _: tables_without_events)
    assert "has no plays" in cli("shots", "evaluate").err
    events = league.tables.read("events", league.tables.seasons[-1:])
    store.update(
        lambda _: tables_without_events.merge_frames(
            {"events": events.assign(x=events["x"].mask(events["seq"] >= 0))}
        )
    )
    assert "goals with a location" in cli("shots", "evaluate").err


@pytest.mark.slow
def test_auc_on_real_shots_reaches_paper_values(real_tables):
    shots = select_paper_shots(real_tables, "2010-2014", Cache())
    assert (cross_validate(shots, PREDICTORS, 1, 10, 0).table["auc"] >= [0.7117, 0.7122, 0.7351]).all()
