"""Simulated feature matrices with correlated columns and a known win probability."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit


class SimulatedGames(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    truth: np.ndarray


def simulate_games(rows=600, columns=12, signal=1.0, seed=0):
    """Simulate games whose column j is a noisy copy of latent factor j % 4. Factors 0 and 1 determine the outcome."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((rows, 4))
    X = 0.8 * factors[:, np.arange(columns) % 4] + 0.6 * rng.standard_normal((rows, columns))
    truth = expit(0.2 + signal * (0.35 * factors[:, 0] - 0.2 * factors[:, 1]))
    return SimulatedGames(X.astype(np.float32), (rng.random(rows) < truth).astype(float), truth)


def predict_win_probability(model, X):
    return model.predict_proba(X)[:, 1]
