"""The paper's logistic shot model (its section 3.3)."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from salad.numerics.solvers import MAX_STEP_SIZE, solve_newton
from salad.shots.base import ShotModel
from salad.shots.predictors import (
    CONTINUOUS_PREDICTORS,
    PREDICTORS,
    EncodedPredictor,
    validate_predictors,
)


def fit_logistic(design: np.ndarray, is_goal: np.ndarray, penalty: float) -> np.ndarray:
    """Fit a ridge logistic regression and return its coefficients.

    The first column of `design` must be the constant, whose coefficient is not penalised.
    """
    penalties = np.append(0, np.full(design.shape[1] - 1, penalty))
    start = np.append(logit(is_goal.mean()), np.zeros(design.shape[1] - 1))

    def take_step(current: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        delta = np.linalg.solve(hessian + np.diag(penalties), gradient - penalties * current)
        return current + delta / max(1, np.abs(delta).max() / MAX_STEP_SIZE)

    return solve_newton(design, is_goal, np.ones(len(is_goal)), start, take_step)


def compute_linear_predictor(design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return `design @ coefficients`, with a rounding that, unlike BLAS's, does not depend on the other rows."""
    total = np.zeros(len(design))
    for column, coefficient in zip(design.T, coefficients, strict=True):
        total += column * coefficient
    return total


class LogisticShotModel(ShotModel):
    """Logistic regression of goals among shots on goal, linear in each predictor (the paper's section 3.3).

    Null values are mean-imputed, so that missingness cannot leak the label. That averages log odds, not
    probabilities: to omit a predictor, fit the model without it.

    Parameters
    ----------
    predictors : sequence of str
        The columns to use. Default: the paper's twelve.
    penalty : float, default 0.1
        The ridge penalty. Every shot on an empty net scores, so the unpenalised likelihood has no maximum.

    Examples
    --------
    >>> from salad.shots.logistic import LogisticShotModel
    >>> shots = pd.DataFrame({"distance": [8, 12, 15, 40, 45, 60]})
    >>> model = LogisticShotModel(["distance"]).fit(shots, [1, 1, 1, 0, 0, 0])
    >>> model.predict(pd.DataFrame({"distance": [10, 50]})).tolist()
    [1, 0]
    """

    def __init__(self, predictors: Sequence[str] = PREDICTORS, penalty: float = 0.1) -> None:
        self.predictors = predictors
        self.penalty = penalty

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Fit the regression to the shot table `X` and the labels `y`, skipping predictors that are entirely null.

        `scales_` holds each continuous predictor's mean and standard deviation, and `frequencies_` each level's
        relative frequency.
        """
        is_goal = self._validate_labels(y)
        self.scales_: dict[str, tuple[float, float]] = {}
        self.frequencies_: dict[str, dict[str, float]] = {}
        for name in validate_predictors(self.predictors):
            if name not in X or (non_null := X[name].dropna()).empty:
                continue
            if name in CONTINUOUS_PREDICTORS:
                values = non_null.to_numpy(float)
                self.scales_[name] = (values.mean(), values.std() or 1.0)
            else:
                frequencies = non_null.value_counts(normalize=True)
                self.frequencies_[name] = frequencies[frequencies > 0].to_dict()
        self.coef_ = fit_logistic(self.build_design(X), is_goal, self.penalty)
        return self

    def build_design(self, X: pd.DataFrame) -> np.ndarray:
        """Return the design matrix: a constant, the standardised continuous predictors, and centred indicators.

        Each level of a categorical predictor has an indicator. A null or an unseen level is 0 in all of that
        predictor's columns.
        """
        X = X.reindex(columns=[*self.scales_, *self.frequencies_])
        columns = [np.ones(len(X))]
        for name, (mean, std) in self.scales_.items():
            values = X[name].to_numpy(float, na_value=np.nan)
            columns.append(np.nan_to_num((values - mean) / std))
        for name, frequencies in self.frequencies_.items():
            predictor = EncodedPredictor.from_column(X[name])
            is_observed = np.array([value in frequencies for value in predictor.values], bool)
            for level, frequency in frequencies.items():
                indicator_by_value = is_observed * ((predictor.values == level) - frequency)
                indicator_by_code = np.append(indicator_by_value, 0.0)  # the last code is null
                columns.append(indicator_by_code[predictor.codes])
        return np.array(columns).T

    def decision_function(self, X: pd.DataFrame) -> np.ndarray:
        """Return the logistic regression's log odds that each shot is a goal."""
        check_is_fitted(self)
        return compute_linear_predictor(self.build_design(X), self.coef_)
