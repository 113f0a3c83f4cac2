import json

import numpy as np
import pytest
import xgboost

from salad.models.boosting import CatBoost, XGBoost
from tests.simulated_matrix import predict_win_probability, simulate_games

X, y, _ = simulate_games(1000, signal=2)


def test_xgboost_early_stopping_truncates_to_best_round():
    parameters = {"parallel_trees": 2, "row_share": 0.5, "learning_rate": 0.3, "min_child_weight": 1}
    model = XGBoost(**parameters).fit(X, y)
    assert model.rounds_ < 30
    assert len(model.booster_.get_dump()) == 2 * model.rounds_
    truncated = XGBoost(rounds=model.rounds_, **parameters).fit(X, y)
    np.testing.assert_array_equal(predict_win_probability(model, X), predict_win_probability(truncated, X))


def test_xgboost_without_early_stopping_matches_xgb_classifier():
    common_parameters = {"learning_rate": 0.2, "min_child_weight": 3, "min_split_loss": 0.5}
    model = XGBoost(20, 1, 1, 1, depth=3, patience=None, l1=0.5, l2=4, **common_parameters).fit(X, y)
    reference = xgboost.XGBClassifier(
        n_estimators=20, max_depth=3, max_bin=16, reg_alpha=0.5, reg_lambda=4, n_jobs=1, **common_parameters
    ).fit(X, y, sample_weight=np.ones(1000))
    np.testing.assert_allclose(
        predict_win_probability(model, X), predict_win_probability(reference, X), atol=1e-5
    )


def test_xgboost_defaults_match_article():
    learner = json.loads(XGBoost(rounds=1).fit(X, y).booster_.save_config())["learner"]["gradient_booster"]
    trees = learner["tree_train_param"]
    assert learner["gbtree_model_param"]["num_parallel_tree"] == "24"
    actual = [float(trees[key]) for key in ("subsample", "colsample_bytree", "max_depth")]
    assert actual == pytest.approx([0.05, 0.5, 6])


def test_catboost_converts_counts_to_sampling_fractions():
    booster = CatBoost(iterations=7, features_per_split=3).fit(X, y).booster_
    parameters = booster.get_all_params()
    assert (parameters["subsample"], parameters["rsm"], parameters["depth"]) == pytest.approx((0.05, 0.25, 4))
    assert booster.tree_count_ == 7


@pytest.mark.parametrize("count", [None, 5000])
def test_catboost_disables_sampling_when_count_exceeds_size(count):
    parameters = (
        CatBoost(3, rows_per_iteration=count, features_per_split=count).fit(X, y).booster_.get_all_params()
    )
    assert (parameters["bootstrap_type"], parameters["rsm"]) == ("No", 1)


@pytest.mark.parametrize("features", [1, 12])
def test_converted_catboost_trees_match_catboost_predictions(features):
    values = X[:, :features].round(0 if features == 1 else 6)  # few values make some trees shallow
    model = CatBoost(40, learning_rate=0.2, depth=5).fit(values, y)
    expected = model.booster_.predict(values, prediction_type="Probability")[:, 1]
    np.testing.assert_allclose(predict_win_probability(model, values), expected, atol=1e-6)
