"""Timings of Salad's estimators and of reference implementations, on the same task and one thread.

The lasso's reference is `python-glmnet`, which is not a dependency of Salad.
"""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from salad.models.lasso import BaggedLasso
from salad.models.network import Network, initialise_weights
from salad.numerics.losses import compute_logit_losses


def compare_lasso_with_glmnet(X: np.ndarray, y: np.ndarray, bags: int, tolerance: float) -> dict[str, float]:
    """Time both implementations on the same bags, inner folds and penalties, with 0/1 targets.

    glmnet gets each resample as weights, as `BaggedLasso` does, which saves it a third of the rows. `tolerance` is
    glmnet's; at its default 1e-7 it stops short of the optimum on correlated columns.
    """
    from glmnet import LogitNet

    def fit_path(
        rows: np.ndarray, counts: np.ndarray, penalties: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        net = LogitNet(lambda_path=penalties, n_splits=0, tol=tolerance)
        net.fit(features[rows], y[rows], sample_weight=counts)
        return net.coef_path_[0], net.intercept_path_[0]

    def fit_with_glmnet() -> np.ndarray:
        total = np.zeros(len(y))
        for rows, counts, fold in estimator.generate_resamples(len(y)):
            penalties = _compute_max_penalty(features[rows], y[rows], counts) * penalty_ratios
            loss = np.zeros(len(penalties))
            for held_out in fold == np.arange(estimator.folds)[:, None]:
                coef, intercept = fit_path(rows[~held_out], counts[~held_out], penalties)
                logits = features[rows[held_out]] @ coef + intercept
                loss += counts[held_out] @ compute_logit_losses(logits, y[rows[held_out], None])
            coef, intercept = fit_path(rows, counts, penalties)
            total += expit(features @ coef[:, loss.argmin()] + intercept[loss.argmin()])
        return total / bags

    features = X.astype(np.float64)
    estimator = BaggedLasso(bags=bags)
    penalty_ratios = np.geomspace(1, estimator.smallest_penalty, estimator.penalties)
    BaggedLasso(bags=1).fit(X, y)  # loads the compiled solver
    return _time_implementations(lambda: estimator.fit(X, y).predict_proba(X)[:, 1], fit_with_glmnet)


def compare_network_with_keras(X: np.ndarray, y: np.ndarray, epochs: int) -> dict[str, float]:
    """Time both implementations on Network A for `epochs` epochs on all rows, from the same weights.

    Times include tracing and compiling (for `Network`, only on a process's first fit), but not importing. Shuffles
    and dropout masks differ, and so do the probabilities; the tests compare the two step for step.
    """
    import_module("salad.models.network_training")  # first, because it sets TensorFlow's log level
    import_module("keras")

    def fit_with_keras() -> np.ndarray:
        model = build_keras_model(estimator, X.shape[1])
        model.fit(X, np.column_stack([1 - y, y]), batch_size=estimator.batch_size, epochs=epochs, verbose=0)
        return np.asarray(model(X))[:, 1]

    estimator = Network(epochs=epochs, patience=None)
    return _time_implementations(lambda: estimator.fit(X, y).predict_proba(X)[:, 1], fit_with_keras)


def build_keras_model(network: Network, input_count: int) -> Any:
    """Return a compiled Keras model with the layers, optimiser and initial weights of `network`."""
    import keras

    keras.utils.set_random_seed(network.random_state)
    penalty = keras.regularizers.L2(network.l2) if network.l2 else None
    model = keras.Sequential(
        [
            keras.Input((input_count,)),
            keras.layers.Dense(network.hidden, activation="relu", kernel_regularizer=penalty),
            keras.layers.Dropout(network.dropout),
            keras.layers.Dense(2, activation="softmax", kernel_regularizer=penalty),
        ]
    )
    model.set_weights(
        initialise_weights(input_count, network.hidden, np.random.default_rng(network.random_state))
    )
    rate = keras.optimizers.schedules.InverseTimeDecay(network.learning_rate, 1, network.decay)
    model.compile(keras.optimizers.SGD(rate, momentum=network.momentum), "categorical_crossentropy")
    return model


def _compute_max_penalty(X: np.ndarray, y: np.ndarray, counts: np.ndarray) -> float:
    weight = counts / counts.sum()
    centred = X - weight @ X
    standard_deviation = np.sqrt(weight @ centred**2)
    varies = np.ptp(X, axis=0) > 0
    return np.abs(((weight * y) @ centred)[varies] / standard_deviation[varies]).max()


def _time_implementations(
    run_salad: Callable[[], np.ndarray], run_peer: Callable[[], np.ndarray]
) -> dict[str, float]:
    with threadpool_limits(1):
        start = time.process_time()
        salad_probabilities = run_salad()
        middle = time.process_time()
        peer_probabilities = run_peer()
        end = time.process_time()
    return {
        "cpu_seconds": middle - start,
        "peer_cpu_seconds": end - middle,
        "ratio": (end - middle) / (middle - start),
        "largest_difference": float(np.abs(salad_probabilities - peer_probabilities).max()),
    }
