"""Bagged lasso logistic regression, which serves as the article's Logistic A, B, C and PCA, and its stacker."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from salad.models.base import SubModel
from salad.models.inference import BaggedLogistics, Step
from salad.numerics.parameters import Count, ProperShare, Seed


class BaggedLasso(SubModel):
    """Bagged elastic-net logistic regression, with a cross-validated penalty per bag.

    It follows glmnet: each fit standardises its columns, the intercept is unpenalised, and the penalties decrease
    geometrically from the one that zeroes all coefficients. Duplicates of a row share an inner fold, since otherwise
    the selected penalty is too small.

    Parameters
    ----------
    bags : int, default 100
        Number of bootstrap samples.
    penalties : int, default 100
        Number of penalties on the regularisation path.
    folds : int, default 5
        Number of inner cross-validation folds.
    l1_ratio : float, default 1
        Elastic-net mixing parameter, from ridge (0) to lasso (1).
    smallest_penalty : float, default 0.0001
        Ratio of the smallest penalty to the largest.
    random_state : int, default 0
        Random seed.

    Attributes
    ----------
    coef_ : ndarray of shape (bags, n_features)
        Coefficients of each bag.
    intercept_ : ndarray of shape (bags,)
        Intercept of each bag.
    penalty_ : ndarray of shape (bags,)
        Selected penalty of each bag.

    Examples
    --------
    >>> from salad.models.lasso import BaggedLasso
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> BaggedLasso(bags=2, penalties=5).fit(X, X[:, 0] > 0).coef_.shape
    (2, 3)
    """

    def __init__(
        self,
        bags: Count = 100,
        penalties: Annotated[int, Field(ge=2)] = 100,
        folds: Annotated[int, Field(ge=2)] = 5,
        l1_ratio: Annotated[float, Field(ge=0, le=1)] = 1.0,
        smallest_penalty: ProperShare = 1e-4,
        random_state: Seed = 0,
    ) -> None:
        self.bags = bags
        self.penalties = penalties
        self.folds = folds
        self.l1_ratio = l1_ratio
        self.smallest_penalty = smallest_penalty
        self.random_state = random_state

    def generate_resamples(self, row_count: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield each bootstrap sample as its distinct row indices, their counts and their inner folds."""
        rng = np.random.default_rng(self.random_state)
        for _ in range(self.bags):
            counts = np.bincount(rng.integers(row_count, size=row_count))
            sampled_rows = np.flatnonzero(counts)
            inner_fold = rng.permutation(len(sampled_rows)) % self.folds
            yield sampled_rows, counts[sampled_rows], inner_fold

    def _fit(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Step:
        from salad.models.lasso_solver import fit_cross_validated  # numba is slow to import

        # Standardising here only protects float32 precision: each fit rescales its own penalties.
        mean = X.mean(axis=0, dtype=np.float64)
        deviation = X.std(axis=0, dtype=np.float64)
        deviation[deviation == 0] = 1
        design = np.column_stack([np.ones(len(X)), (X - mean) / deviation]).astype(np.float32)
        penalty_ratios = np.geomspace(1, self.smallest_penalty, self.penalties)

        coefficients = np.empty((self.bags, design.shape[1]))
        self.penalty_ = np.empty(self.bags)
        for bag, (rows, counts, inner_fold) in enumerate(self.generate_resamples(len(X))):
            coefficients[bag], self.penalty_[bag] = fit_cross_validated(
                design[rows], y[rows], weight[rows] * counts, inner_fold, penalty_ratios, self.l1_ratio
            )
        self.coef_ = coefficients[:, 1:] / deviation
        self.intercept_ = coefficients[:, 0] - self.coef_ @ mean
        return BaggedLogistics(self.coef_, self.intercept_)
