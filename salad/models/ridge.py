"""The ridge sub-model: a ridge regression on the goal margin, with a logistic link."""

import numpy as np

from salad.models.base import SubModel
from salad.models.inference import LOGITS_PER_PROBABILITY, BaggedLogistics, Step
from salad.numerics.parameters import Positive
from salad.numerics.solvers import compute_weighted_gram, fit_constrained_logistic


def fit_ridge(X: np.ndarray, y: np.ndarray, weight: np.ndarray, penalty: float) -> np.ndarray:
    """Return the slopes of a weighted ridge regression. They equal scikit-learn's, whose module is slow to import."""
    centred = X - np.average(X, axis=0, weights=weight)
    gram = compute_weighted_gram(centred, weight) + penalty * np.eye(X.shape[1])
    return np.linalg.solve(gram, (weight * y) @ centred)


class MarginRidge(SubModel):
    """Ridge regression of the target, followed by a fitted logistic link that corrects the shrinkage.

    Parameters
    ----------
    penalty : float, default 1000
        The ridge penalty, in games.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Coefficients of the log odds.
    intercept_ : float
        Intercept of the log odds.

    Examples
    --------
    >>> from salad.models.ridge import MarginRidge
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> MarginRidge(penalty=10).fit(X, X[:, 0] > 0).predict([[2, 0], [-2, 0]]).tolist()
    [True, False]
    """

    def __init__(self, penalty: Positive = 1000.0) -> None:
        self.penalty = penalty

    def _fit(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Step:
        slopes = fit_ridge(X, y, weight, self.penalty)
        uncalibrated_logits = LOGITS_PER_PROBABILITY * (X @ slopes)
        intercept, slope = fit_constrained_logistic(
            uncalibrated_logits[:, None], y, weight, prior=np.array([0, 1.0]), strength=1.0
        )
        self.coef_ = LOGITS_PER_PROBABILITY * slope * slopes
        self.intercept_ = intercept
        return BaggedLogistics(self.coef_[None], np.array([self.intercept_]))
