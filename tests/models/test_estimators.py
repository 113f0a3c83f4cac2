"""The contract of every sub-model, on simulated games."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from salad.features.importance import ImportanceForest
from salad.models.boosting import CatBoost, XGBoost
from salad.models.fuzzy import FuzzyForest
from salad.models.lasso import BaggedLasso
from salad.models.naive_bayes import BaggedNaiveBayes
from salad.models.network import Network
from salad.models.pipeline import ScalerImputer
from salad.models.ridge import MarginRidge
from salad.utils.errors import InputError, NotEnoughDataError
from tests.simulated_matrix import predict_win_probability, simulate_games

pytestmark = pytest.mark.slow

SMALL_MODELS = [
    BaggedLasso(bags=3, penalties=20),
    XGBoost(rounds=40, parallel_trees=2, row_share=0.5, learning_rate=0.1, min_child_weight=5),
    CatBoost(iterations=100, learning_rate=0.05),
    Network(hidden=12, epochs=30, learning_rate=0.01),
    BaggedNaiveBayes(bags=50, row_share=0.3, features_per_bag=4),
    FuzzyForest(trees=200),
]
GAMES = simulate_games(signal=3)
TEST_GAMES = simulate_games(2000, signal=3, seed=1)


@pytest.fixture(params=SMALL_MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def test_model_recovers_half_of_possible_gain(model):
    assert is_classifier(model)
    probabilities = model.fit(GAMES.X, GAMES.y).predict_proba(TEST_GAMES.X)
    baseline_loss = log_loss(TEST_GAMES.y, np.full(2000, TEST_GAMES.y.mean()))
    optimal_loss = log_loss(TEST_GAMES.y, TEST_GAMES.truth)
    assert log_loss(TEST_GAMES.y, probabilities) < baseline_loss - 0.5 * (baseline_loss - optimal_loss)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert model.classes_.tolist() == [0, 1]
    np.testing.assert_array_equal(model.predict(TEST_GAMES.X), probabilities[:, 1] > 0.5)


def test_random_state_determines_predictions(model):
    first, repeated, other = (
        predict_win_probability(model.set_params(random_state=seed).fit(GAMES.X, GAMES.y), TEST_GAMES.X)
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, other)


def test_single_row_prediction_equals_batch_prediction(model):
    model.fit(GAMES.X, GAMES.y)
    single_row_predictions = [predict_win_probability(model, row[None])[0] for row in TEST_GAMES.X[:5]]
    np.testing.assert_allclose(
        single_row_predictions, predict_win_probability(model, TEST_GAMES.X)[:5], rtol=0, atol=1e-12
    )


def test_soft_targets_are_not_rounded(model):
    p = predict_win_probability(model.fit(GAMES.X, 0.6 + 0.2 * GAMES.truth), TEST_GAMES.X)
    assert p.mean() == pytest.approx(0.6 + 0.2 * TEST_GAMES.truth.mean(), abs=0.02)
    assert np.corrcoef(p, TEST_GAMES.truth)[0, 1] > 0.5


def test_sample_weight_determines_direction_of_fit(model):
    X = np.vstack([GAMES.X, GAMES.X])
    y = np.concatenate([GAMES.y, 1 - GAMES.y])
    for weights, direction in [([1, 0.05], 1), ([0.05, 1], -1)]:
        p = predict_win_probability(model.fit(X, y, np.repeat(weights, 600)), TEST_GAMES.X)
        assert direction * np.corrcoef(p, TEST_GAMES.truth)[0, 1] > 0.7


def test_fit_ignores_zero_weight_rows_and_weight_scale(model):
    expected = predict_win_probability(model.fit(GAMES.X[:400], GAMES.y[:400]), TEST_GAMES.X)
    model.fit(GAMES.X, GAMES.y, np.repeat([8, 0], [400, 200]))
    np.testing.assert_array_equal(predict_win_probability(model, TEST_GAMES.X), expected)


def test_fit_accepts_constant_duplicate_and_sparse_columns(model):
    X = GAMES.X[:40].copy()
    X[:, 2] = 0
    X[:, 3] = X[:, 0]
    X[:, 4] = 6 * (np.arange(40) == 7)
    p = predict_win_probability(model.fit(X, GAMES.y[:40]), TEST_GAMES.X)
    assert ((p >= 0) & (p <= 1)).all()


def test_constant_features_give_base_rate_or_error(model):
    X = np.zeros_like(GAMES.X)
    if isinstance(model, CatBoost):
        with pytest.raises(NotEnoughDataError, match="differs"):
            model.fit(X, GAMES.y)
        return
    p = predict_win_probability(model.fit(X, np.arange(600) % 10 < 7), X[:3])
    np.testing.assert_allclose(p, 0.7, atol=0.04)


def test_invalid_training_data_is_rejected(model):
    with pytest.raises(InputError, match="between 0 and 1"):
        model.fit(GAMES.X, 2 * GAMES.truth)
    with pytest.raises(InputError, match="weight"):
        model.fit(GAMES.X, GAMES.y, -np.ones(600))
    with pytest.raises(NotEnoughDataError, match="one outcome"):
        model.fit(GAMES.X, np.ones(600))
    with pytest.raises(NotFittedError):
        model.predict(GAMES.X)


@pytest.mark.parametrize("estimator_class", [*map(type, SMALL_MODELS), ImportanceForest])
def test_parameter_types_accept_default_and_reject_negative(estimator_class):
    for parameter in inspect.signature(estimator_class).parameters.values():
        adapter = TypeAdapter(parameter.annotation)
        assert adapter.validate_python(parameter.default, strict=True) == parameter.default
        with pytest.raises(ValidationError):
            adapter.validate_python(-1)


def test_unpickled_models_predict_silently_without_tensorflow():
    models = [clone(model).fit(GAMES.X, GAMES.y) for model in SMALL_MODELS]
    stored = (models, TEST_GAMES.X, [model.predict_proba(TEST_GAMES.X) for model in models])
    script = (
        "import pickle, sys\n"
        "models, X, expected = pickle.load(sys.stdin.buffer)\n"
        "assert all(abs(m.predict_proba(X) - p).max() < 1e-12 for m, p in zip(models, expected))\n"
        "assert 'tensorflow' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(stored), capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_fit_prints_nothing_and_writes_no_files(model, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model.fit(GAMES.X, GAMES.y)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def get_expected_failures(estimator):
    if isinstance(estimator, ScalerImputer):
        return {}
    reason = (
        "weights are scaled to a mean of 1, and samples are drawn by row, so a weight of 2 is not two copies"
    )
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [
        *SMALL_MODELS,
        MarginRidge(1.0),
        ImportanceForest(keep=2, trees=20, features_per_tree=2),
        ScalerImputer(),
    ],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


def test_invalid_parameter_error_names_parameter(model):
    with pytest.raises(ValueError, match=f"{type(model).__name__}'s random_state: .*not -1"):
        model.set_params(random_state=-1).fit(GAMES.X, GAMES.y)
