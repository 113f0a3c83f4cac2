import numpy as np
import pytest

from benchmarks.peers import build_keras_model
from salad.models.inference import NetworkWeights
from salad.models.network import Network, initialise_weights
from salad.models.network_training import GradientDescent, _train_epoch
from salad.utils.errors import ConfigError
from tests.simulated_matrix import predict_win_probability, simulate_games

pytestmark = pytest.mark.slow

X, y, truth = simulate_games(signal=2)


def make_optimiser(start, target, weight, **changes):
    parameters = {
        "batch_size": 50,
        "dropout": 0,
        "learning_rate": 0.05,
        "momentum": 0.9,
        "decay": 0.05,
        "l2": 0.01,
    }
    return GradientDescent(start, X, target, weight, **parameters | changes)


def test_training_updates_match_keras():
    rng = np.random.default_rng(0)
    weight = np.linspace(0.5, 1.5, 600)
    optimiser = make_optimiser(initialise_weights(12, 12, rng), truth, weight)
    model = Network(hidden=12, dropout=0, learning_rate=0.05, decay=0.05, l2=0.01)
    keras_model = build_keras_model(model, 12)
    labels = np.column_stack([1 - truth, truth])
    keras_model.fit(X, labels, sample_weight=weight, batch_size=50, epochs=2, shuffle=False, verbose=0)
    optimiser.run_epoch(np.arange(600), rng)
    weights = optimiser.run_epoch(np.arange(600), rng)
    for actual, expected in zip(weights, keras_model.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    np.testing.assert_allclose(NetworkWeights(*weights)(X), np.asarray(keras_model(X))[:, 1], atol=1e-5)


@pytest.mark.parametrize("dropout", [0.25, 0.5])
def test_dropout_zeroes_units_and_rescales_remainder(dropout):
    rng = np.random.default_rng(0)
    start = [np.zeros((12, 12)), np.ones(12), np.zeros((12, 2)), np.zeros(2)]  # every unit outputs 1
    start = [array.astype(np.float32) for array in start]
    optimiser = (
        make_optimiser(start, np.ones(600), np.ones(600), dropout=dropout, learning_rate=100)
        for _ in range(40)
    )
    # One game moves the weight from a unit to the win score by rate * (1 - 0.5) * output / batch size.
    outputs = np.array([run.run_epoch(np.arange(1), rng)[2][:, 1] for run in optimiser])
    assert (outputs == 0).mean() == pytest.approx(dropout, abs=0.06)
    np.testing.assert_allclose(outputs[outputs != 0], 1 / (1 - dropout), rtol=1e-5)


@pytest.mark.parametrize(("validation", "rows_trained_on"), [("fixed", 540), ("redrawn", 600)])
def test_only_fixed_validation_excludes_rows_from_training(validation, rows_trained_on, monkeypatch):
    epochs = []

    def record_epoch(self, rows, rng, run_epoch=GradientDescent.run_epoch):
        epochs.append(rows)
        return run_epoch(self, rows, rng)

    monkeypatch.setattr(GradientDescent, "run_epoch", record_epoch)
    Network(hidden=12, epochs=10, validation=validation).fit(X, y)
    assert [len(rows) for rows in epochs] == [540] * 10
    assert len(np.unique(epochs)) == rows_trained_on


def test_early_stopping_restores_best_epoch():
    parameters = {"hidden": 12, "patience": 5, "validation": "fixed", "learning_rate": 0.02}
    model = Network(**parameters).fit(X, y)
    assert model.epochs_ == model.best_epoch_ + 5
    truncated = Network(epochs=model.best_epoch_, **parameters).fit(X, y)
    np.testing.assert_array_equal(predict_win_probability(model, X), predict_win_probability(truncated, X))


def test_new_shapes_and_parameters_do_not_retrace():
    Network(hidden=12, epochs=2).fit(X, y)
    Network(hidden=12, epochs=2, l2=0.1).fit(X[:333], y[:333])
    assert _train_epoch.experimental_get_tracing_count() == 1


def test_divergence_error_names_learning_rate():
    with pytest.raises(ConfigError, match="learning_rate"):
        Network(hidden=12, learning_rate=1e9, l2=1).fit(X, y)


def test_linear_start_reduces_error_on_weak_linear_signal():
    X, y, truth = simulate_games(3000, columns=20)

    def compute_error(start):
        parameters = {"epochs": 20, "batch_size": 200, "learning_rate": 0.05, "dropout": 0.1, "l2": 0.003}
        model = Network(patience=None, start=start, decay=0.01, **parameters).fit(X, y)
        return ((predict_win_probability(model, X) - truth) ** 2).mean()

    assert compute_error("linear") < 0.7 * compute_error("glorot")
