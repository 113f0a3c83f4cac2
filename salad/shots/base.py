"""The scikit-learn base class of the shot models."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

from salad.utils.errors import InputError, NotEnoughDataError


class ShotModel(ClassifierMixin, BaseEstimator):
    """Base class of the binary classifiers that predict a goal from a row of the shot table.

    A subclass implements `fit` and `decision_function`.
    """

    def decision_function(self, X: pd.DataFrame) -> np.ndarray:
        """Return the log odds that each shot is a goal."""
        raise NotImplementedError

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        """Return the probabilities of no goal and of a goal, with shape (len(X), 2)."""
        logits = self.decision_function(X)
        return expit(np.column_stack([-logits, logits]))

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Return the most probable class label for each row of `X`."""
        is_likely_goal = self.decision_function(X) > 0
        return self.classes_[is_likely_goal.astype(int)]

    def _validate_labels(self, y: ArrayLike) -> np.ndarray:
        """Validate the labels `y`, set `classes_`, and return `y` as a boolean array."""
        self.classes_ = np.unique(y)
        if not set(self.classes_) <= {0, 1}:
            raise InputError(f"y must be 1 for a goal and 0 otherwise, but has labels {self.classes_}.")
        if len(self.classes_) < 2:
            raise NotEnoughDataError(f"y must contain both classes, 0 and 1, but has only {self.classes_}.")
        return np.asarray(y, bool)
