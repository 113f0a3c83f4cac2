"""Fitted pipeline steps as plain arrays, which transform a feature matrix or return win probabilities.

A stored model contains these steps and no estimators, so inference does not import scikit-learn, XGBoost, CatBoost
or TensorFlow.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

Step = Callable[[np.ndarray], np.ndarray]
"""A fitted stage of a sub-model. It maps a matrix with one row per game to another, or to probabilities."""
Forest = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The features, thresholds and leaves of many trees, with a row for each tree."""

LOGITS_PER_PROBABILITY = 4  # the slope of the logit at a probability of one half
MAX_Z_SCORE = 6
OUTER_CENTRE = 2.0  # standard deviations from the mean to the fuzzy classes "very bad" and "very good"
GAUSSIAN_FWHM = 2 * np.sqrt(2 * np.log(2))  # of a Gaussian, in standard deviations


@dataclass(frozen=True)
class Scaling:
    """A fitted standardisation: each column's mean, reciprocal standard deviation and imputed value."""

    mean: np.ndarray
    factor: np.ndarray
    fill_value: np.ndarray
    """The imputed value, after scaling."""

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Standardise the columns, impute missing values, and clip at `MAX_Z_SCORE` standard deviations."""
        scaled = np.subtract(X, self.mean, dtype=np.float32, order="C")
        scaled *= self.factor
        np.copyto(scaled, self.fill_value, where=np.isnan(scaled))
        return scaled.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=scaled)


@dataclass(frozen=True)
class NamedColumns:
    """The names of unscaled columns, and the value that is imputed in each, which may be NaN."""

    names: list[str]
    fill_value: np.ndarray

    def __call__(self, X: np.ndarray) -> pd.DataFrame:
        """Return `X` as a DataFrame, with missing values imputed."""
        return pd.DataFrame(np.where(np.isnan(X), self.fill_value, X), columns=self.names)


@dataclass(frozen=True)
class ColumnSelection:
    """A fitted feature selection: the columns that the importance forest selected."""

    support: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the selected columns of `X`."""
        return X[:, self.support]


@dataclass(frozen=True)
class PrincipalComponents:
    """A fitted principal component analysis, whose axes are scaled to give each component a variance of 1."""

    mean: np.ndarray
    axes: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Project each row of the feature matrix onto the principal components."""
        return (X - self.mean) @ self.axes


@dataclass(frozen=True)
class ScorePrepender:
    """A fitted weighted sum of the features, which is prepended as a new column."""

    weights: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the feature matrix with each row's score as its first column."""
        return np.column_stack([X @ self.weights, X]).astype(np.float32)


@dataclass(frozen=True)
class BaggedLogistics:
    """One or more fitted logistic regressions, with a row of slopes and an intercept for each."""

    slopes: np.ndarray
    intercepts: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return each game's win probability, averaged over the logistic regressions."""
        return expit(X @ self.slopes.T + self.intercepts).mean(axis=1)


@dataclass(frozen=True)
class BaggedQuadratics:
    """Fitted Gaussian naive Bayes models, with a row for each bag.

    A bag's logit is its intercept plus a quadratic and a linear term in each of the columns in its `features`.
    """

    features: np.ndarray
    quadratic: np.ndarray
    linear: np.ndarray
    intercepts: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return each game's win probability, averaged over the naive Bayes bags."""
        columns = np.ascontiguousarray(X.T, dtype=np.float64)
        probability_sum = np.zeros(len(X))
        bags = zip(self.features, self.quadratic, self.linear, self.intercepts, strict=True)
        for features, quadratic, linear, intercept in bags:
            values = columns[features]
            probability_sum += expit(quadratic @ values**2 + linear @ values + intercept)
        return probability_sum / len(self.features)


@dataclass(frozen=True)
class NetworkWeights:
    """The weights of a neural network with one hidden ReLU layer, in the order in which Keras lists them."""

    hidden_kernel: np.ndarray
    hidden_bias: np.ndarray
    output_kernel: np.ndarray
    output_bias: np.ndarray

    def predict_logits(self, X: np.ndarray) -> np.ndarray:
        """Return the log odds of a home win for each row of `X`."""
        hidden = np.maximum(X @ self.hidden_kernel + self.hidden_bias, 0)
        loss_score, win_score = (hidden @ self.output_kernel + self.output_bias).T
        return win_score - loss_score

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the network's win probability for each game."""
        return expit(self.predict_logits(X.astype(np.float64)))


@dataclass(frozen=True)
class BoostedTrees:
    """A fitted XGBoost or CatBoost model as arrays: trees whose leaves are added to an intercept."""

    trees: Forest
    intercept: float

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the boosted trees' win probability for each game."""
        return expit(self.intercept + _sum_tree_predictions(X, self.trees))


@dataclass(frozen=True)
class FuzzyTrees:
    """A fitted fuzzy forest: the number of fuzzy classes per feature, and the trees that split on them."""

    memberships: int
    trees: Forest

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return each game's win probability, averaged over the fuzzy forest's trees."""
        tree_count = len(self.trees[0])
        return _sum_tree_predictions(compute_memberships(X, self.memberships), self.trees) / tree_count


def compute_memberships(X: np.ndarray, class_count: int) -> np.ndarray:
    """Replace each standardised feature by `class_count` columns, which hold its membership of each fuzzy class.

    The classes are Gaussians, lowest first, whose centres are evenly spaced and whose neighbours cross at a half.
    A value beyond an outer centre belongs fully to that class.
    """
    from skfuzzy import gaussmf

    centres, spacing = np.linspace(-OUTER_CENTRE, OUTER_CENTRE, class_count, retstep=True)
    standard_deviation = float(spacing / GAUSSIAN_FWHM)
    values = np.clip(X, -OUTER_CENTRE, OUTER_CENTRE)[:, :, None]
    memberships = gaussmf(values, centres.astype(np.float32), standard_deviation)
    return memberships.reshape(len(X), -1).astype(np.float32, copy=False)


def _sum_tree_predictions(X: np.ndarray, trees: Forest) -> np.ndarray:
    """Return the sum of the leaf values of `trees` for each row of `X`."""
    from salad.numerics.trees import sum_tree_predictions, transpose_contiguous  # numba is slow to import

    return sum_tree_predictions(transpose_contiguous(X), *trees)
