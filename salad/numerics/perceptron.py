"""A small multilayer perceptron that ranks the members of groups, such as the candidates for a lineup.

It uses numpy alone, because importing TensorFlow or XGBoost takes longer than fitting it.
"""

from dataclasses import dataclass
from itertools import cycle, pairwise

import numpy as np
from scipy.special import expit

HIDDEN_UNITS = 64
MAX_Z_SCORE = 5
SCALING_ROWS = 20_000  # enough to estimate the means and standard deviations
MAX_SHIFT_STEP = 1.5
# The settings of AdamW.
BATCH_ROWS = 512
MAX_STEPS = 800
MAX_EPOCHS = 4
WARMUP_STEPS = 20
LEARNING_RATE = 0.015
WEIGHT_DECAY = 0.1
MOMENT_DECAY = 0.9
SQUARE_DECAY = 0.99
EPSILON = 1e-7
TRAINING_SHIFT_STEPS = 2


@dataclass(frozen=True)
class Perceptron:
    """One hidden ReLU layer on standardised inputs."""

    mean: np.ndarray
    factor: np.ndarray
    """The reciprocal standard deviation of each input, or 0 if it was constant in training."""
    weights: np.ndarray
    """A column per hidden unit. A row per input, then the biases and the output weights."""

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the logit of each row of `X`, without the offset."""
        return _compute_layers(self.weights, self.standardise(X).astype(float))[1]

    def standardise(self, X: np.ndarray) -> np.ndarray:
        """Return the clipped z-scores of `X`, followed by a column of ones."""
        z_scores = ((X - self.mean) * self.factor).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        return np.column_stack([z_scores, np.ones(len(X), X.dtype)])


def _compute_layers(weights: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the hidden activations and the logit of each row of `inputs`."""
    activations = np.maximum(inputs @ weights[:-1], 0)
    return activations, activations @ weights[-1]


def compute_gradient(
    weights: np.ndarray, inputs: np.ndarray, y: np.ndarray, offset: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return the gradient of the summed log loss, with each of `groups` normalised to its number of positive `y`."""
    activations, logits = _compute_layers(weights, inputs)
    logits = normalise_logits(
        logits + offset, groups, np.bincount(groups, y), step_count=TRAINING_SHIFT_STEPS
    )
    error = (expit(logits) - y).astype(inputs.dtype)
    return np.vstack([inputs.T @ ((activations > 0) * error[:, None]) * weights[-1], error @ activations])


def normalise_logits(
    logits: np.ndarray,
    groups: np.ndarray,
    totals: np.ndarray,
    is_free: np.ndarray | bool = True,
    step_count: int = 16,
) -> np.ndarray:
    """Shift each group's `is_free` logits by Newton's method, so that its probabilities sum to its `totals`.

    The shift is at most `step_count * MAX_SHIFT_STEP`, also in a group that cannot reach its total.
    """
    for _ in range(step_count):
        p = expit(logits)
        slope = np.bincount(groups, p * (1 - p) * is_free, len(totals)) + EPSILON
        step = (totals - np.bincount(groups, p, len(totals))) / slope
        logits = logits + step.clip(-MAX_SHIFT_STEP, MAX_SHIFT_STEP)[groups] * is_free
    return logits


def fit_perceptron(X: np.ndarray, y: np.ndarray, offset: np.ndarray, groups: np.ndarray) -> Perceptron:
    """Fit a perceptron whose output plus `offset` is the logit of the binary `y`, up to a constant per group.

    `groups` holds integers from 0. The output starts at 0, and few rows take few steps, so that it stays small.
    """
    rng = np.random.default_rng(0)
    # The groups are shuffled once, and a batch never splits one.
    groups = rng.permutation(groups.max() + 1)[groups]
    order = np.argsort(groups)
    bounds = np.append(np.searchsorted(groups[order], groups[order[::BATCH_ROWS]]), len(X))
    batch_rows = [order[start:stop] for start, stop in pairwise(bounds)][:MAX_STEPS]

    sample = X[order[:SCALING_ROWS]].astype(float)
    deviation = sample.std(axis=0)
    factor = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > EPSILON)
    weights = np.zeros((X.shape[1] + 2, HIDDEN_UNITS), np.float32)
    weights[:-1] = rng.normal(0, 0.5 / np.sqrt(X.shape[1]), weights[:-1].shape)
    model = Perceptron(sample.mean(axis=0).astype(X.dtype), factor.astype(X.dtype), weights)
    batches = [
        (model.standardise(X[rows]), y[rows], offset[rows], groups[rows] - groups[rows[0]])
        for rows in batch_rows
    ]
    step_count = min(MAX_STEPS, MAX_EPOCHS * len(batches))

    moment = np.zeros_like(weights)
    square = np.zeros_like(weights)
    for step, batch in zip(range(step_count), cycle(batches)):
        gradient = compute_gradient(weights, *batch)
        moment += (1 - MOMENT_DECAY) * (gradient - moment)
        square += (1 - SQUARE_DECAY) * (gradient**2 - square)
        rate = LEARNING_RATE * min(1 - step / step_count, (step + 1) / WARMUP_STEPS)
        weights -= rate * (moment / (np.sqrt(square) + EPSILON) + WEIGHT_DECAY * weights)
    return model
