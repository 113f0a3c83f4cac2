"""The blend of the model's probability with the market's, from which edges and stakes are computed."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from salad.numerics.solvers import solve_newton

LAST_TUNED_SEASON = 2019
PRIOR_WEIGHT = 0.5
"""The model's weight against the market before there is any evidence."""
PRIOR_WEIGHT_SD = 0.1
"""The standard deviation of the prior, which carries as much information as about 4,000 games."""


def blend_probabilities(p: ArrayLike, market_p: ArrayLike, weight: ArrayLike) -> np.ndarray:
    """Return the weighted mean of `p` and `market_p` on the logit scale. `weight` applies to `p`."""
    weight = np.asarray(weight)
    return expit(weight * logit(np.asarray(p)) + (1 - weight) * logit(np.asarray(market_p)))


def get_model_weights(selections: pd.DataFrame, moneyline_weight: ArrayLike) -> np.ndarray:
    """Return the model's weight for each selection. Only the moneyline has enough games for a fitted weight."""
    return np.where(selections["market"].eq("moneyline"), moneyline_weight, PRIOR_WEIGHT)


def fit_model_weight(graded: pd.DataFrame) -> float:
    """Return the MAP estimate of the model's moneyline weight, from the seasons after `LAST_TUNED_SEASON`.

    `graded` has `season`, `p_home`, `market_p_home` and `home_win`.
    """
    games = graded[graded["season"] > LAST_TUNED_SEASON].dropna(subset=["p_home", "market_p_home"])
    market_logit = logit(games["market_p_home"].to_numpy(float))
    disagreement = logit(games["p_home"].to_numpy(float)) - market_logit
    design = np.column_stack([disagreement, market_logit])
    prior_precision = 1 / PRIOR_WEIGHT_SD**2

    def take_step(coefficients: np.ndarray, slope: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        prior_gradient = (coefficients[0] - PRIOR_WEIGHT) * prior_precision
        update = (slope[0] - prior_gradient) / (hessian[0, 0] + prior_precision)
        return coefficients + np.array([update, 0])  # the market's own logit keeps its coefficient of 1

    home_win = games["home_win"].to_numpy(float)
    weight, _ = solve_newton(design, home_win, np.ones(len(games)), np.array([PRIOR_WEIGHT, 1]), take_step)
    return float(np.clip(weight, 0, 1))
