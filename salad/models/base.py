"""The base class that makes each of Salad's sub-models a scikit-learn classifier."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from salad.models.inference import Step
from salad.numerics.solvers import limit_to_one_thread
from salad.numerics.training_data import validate_training_data


class SubModel(ClassifierMixin, BaseEstimator, ABC):
    """Base class of the built-in home-win classifiers.

    Fitting and prediction are single-threaded, because folds run in parallel. A subclass implements `_fit`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels of a home loss and a home win.
    fitted_ : callable
        Maps a feature matrix to home-win probabilities.

    Examples
    --------
    >>> from salad.models.base import SubModel
    >>> class WinRate(SubModel):
    ...     def _fit(self, X, y, weight):
    ...         return lambda X: np.full(len(X), np.average(y, weights=weight))
    >>> WinRate().fit(np.eye(4), [1, 1, 1, 0]).predict_proba(np.eye(4))[0].tolist()
    [0.25, 0.75]
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Validate the parameters and the training data, and fit the classifier.

        Parameters
        ----------
        X : array-like of shape (n_games, n_features)
            Standardised features without missing values.
        y : array-like of shape (n_games,)
            Two class labels, or soft targets in [0, 1]: 0.7 counts as 0.7 of a win and 0.3 of a loss.
        sample_weight : array-like of shape (n_games,), optional
            Non-negative weights, which are normalised to a mean of 1.

        Returns
        -------
        self
            The fitted classifier.
        """
        features, target, weight, classes = validate_training_data(self, X, y, sample_weight)
        with limit_to_one_thread():
            self.fitted_ = self._fit(features, target, weight)
        self.classes_ = classes
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the home-loss and home-win probabilities of each row of `X`, as two columns."""
        check_is_fitted(self, "classes_")
        features = validate_data(self, X, dtype=np.float32, order="C", reset=False)
        with limit_to_one_thread():
            p_win = self.fitted_(features).astype(np.float64)
        return np.column_stack([1 - p_win, p_win])

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class label for each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @abstractmethod
    def _fit(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Step:
        """Fit to validated `X` and `y`, and return a function from features to home-win probabilities.

        `weight` is positive and has a mean of 1.
        """


def split_train_validation(
    row_count: int, validation_fraction: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return random training and validation row indices. Both arrays are non-empty."""
    shuffled_indices = rng.permutation(row_count)
    validation_count = min(max(round(validation_fraction * row_count), 1), row_count - 1)
    return shuffled_indices[validation_count:], shuffled_indices[:validation_count]
