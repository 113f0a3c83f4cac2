"""The scikit-learn pipeline of a sub-model: preprocessing, fitting, and conversion to inference steps."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data
from threadpoolctl import threadpool_limits

from salad.models.base import SubModel
from salad.models.config import FeatureSetConfig
from salad.models.inference import (
    ColumnSelection,
    NamedColumns,
    PrincipalComponents,
    Scaling,
    ScorePrepender,
    Step,
)
from salad.models.ridge import fit_ridge
from salad.numerics.solvers import limit_to_one_thread
from salad.utils import user_code
from salad.utils.errors import ConfigError

COLUMN_BLOCK_SIZE = 128


class ScalerImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Standardise features and impute missing values.

    A column that is constant or missing throughout training becomes 0. `StandardScaler` with `SimpleImputer` gives the
    same values, but is ten times slower on thousands of columns.

    Parameters
    ----------
    by_mean : bool or ndarray of bool, default False
        Columns to impute with the mean, which are the goalie features. The others use the median.

    Examples
    --------
    >>> from salad.models.pipeline import ScalerImputer
    >>> ScalerImputer().fit_transform([[1.0], [3.0], [np.nan]]).ravel().tolist()
    [-1.0, 1.0, 0.0]
    """

    def __init__(self, by_mean: np.ndarray | bool = False) -> None:
        self.by_mean = by_mean

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Compute the mean, standard deviation and median of each column of `X`."""
        values = self._validate_input(X, reset=True)
        starts = range(0, values.shape[1], COLUMN_BLOCK_SIZE)
        statistics = [
            _compute_column_statistics(values[:, start : start + COLUMN_BLOCK_SIZE]) for start in starts
        ]
        mean, factor, median = np.hstack(statistics).astype(np.float32)
        scaled_median = (median - mean) * factor
        self.fitted_ = Scaling(mean, factor, fill_value=np.where(self.by_mean, 0, scaled_median))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return `X` standardised, with missing values imputed and outliers clipped."""
        check_is_fitted(self)
        return self.fitted_(self._validate_input(X, reset=False))

    def _validate_input(self, X: ArrayLike, reset: bool) -> Any:
        """Validate `X`, allowing NaN, and return it as a float32 array."""
        return validate_data(self, X, dtype=np.float32, ensure_all_finite=False, reset=reset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _compute_column_statistics(block: np.ndarray) -> np.ndarray:
    """Return three rows: the mean, reciprocal standard deviation and median of each column, ignoring NaN.

    The reciprocal is 0 for a constant column.
    """
    sorted_values = np.array(block.T, np.float32, order="C")
    sorted_values.sort()  # NaN sorts last
    is_present = ~np.isnan(sorted_values)
    count = np.maximum(is_present.sum(axis=1), 1)
    sorted_values[~is_present] = 0
    column_indices = np.arange(len(sorted_values))
    median = (sorted_values[column_indices, (count - 1) // 2] + sorted_values[column_indices, count // 2]) / 2
    has_variance = sorted_values[column_indices, count - 1] > sorted_values[:, 0]
    mean = sorted_values.sum(axis=1) / count.astype(np.float32)

    # In place, to save memory: the values become their deviations from the mean.
    sorted_values -= mean[:, None]
    sorted_values *= is_present
    deviation = np.sqrt(np.einsum("ij,ij->i", sorted_values, sorted_values) / count)
    reciprocal = np.divide(1, deviation, out=np.zeros(len(mean)), where=has_variance)
    return np.array([mean, reciprocal, median])


class LinearScore(TransformerMixin, BaseEstimator):
    """Prepend the standardised prediction of a ridge regression to scaled features.

    The log odds of a game are nearly linear in many features, which trees need many splits to approximate.

    Parameters
    ----------
    penalty : float, default 1000
        The ridge penalty, in games.

    Examples
    --------
    >>> from salad.models.pipeline import LinearScore
    >>> LinearScore().fit_transform(np.eye(3), np.array([0, 1, 1])).shape
    (3, 4)
    """

    def __init__(self, penalty: float = 1000.0) -> None:
        self.penalty = penalty

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        """Regress the target on the features, and keep the score's weights in `fitted_`."""
        weights = fit_ridge(X, y, np.ones(len(y)) if sample_weight is None else sample_weight, self.penalty)
        deviation = (X @ weights).std()
        self.fitted_ = ScorePrepender(weights / (deviation or 1))
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the features with the score as their first column."""
        return self.fitted_(X)


class ColumnNamer(TransformerMixin, BaseEstimator):
    """Convert an array of unscaled features to a DataFrame.

    Missing values stay NaN, except in a column that had none in training, where the estimator cannot expect them.
    There they become the median.

    Parameters
    ----------
    columns : list of str
        The name of each column.

    Examples
    --------
    >>> from salad.models.pipeline import ColumnNamer
    >>> ColumnNamer(["a", "b"]).fit([[1, np.nan], [3, 5]]).transform([[np.nan, np.nan]]).to_dict("list")
    {'a': [2.0], 'b': [nan]}
    """

    def __init__(self, columns: list[str]) -> None:
        self.columns = columns

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Compute the median of each column of `X`, which is NaN if any of its values is."""
        self.fitted_ = NamedColumns(self.columns, np.median(np.asarray(X, float), axis=0))
        return self

    def transform(self, X: np.ndarray) -> Any:
        """Return `X` as a DataFrame."""
        return self.fitted_(X)


def accepts_soft_targets(estimator: BaseEstimator) -> bool:
    """Return whether `estimator` accepts targets between 0 and 1. A user-defined classifier needs binary labels."""
    return isinstance(estimator, SubModel) or is_regressor(estimator)


def build_transformers(
    columns: list[str], feature_set: FeatureSetConfig, row_count: int, seed: int
) -> dict[str, Any]:
    """Return a sub-model's unfitted stages by name: scaling and imputation, and any selection, PCA and linear score."""
    is_goalie_feature = np.array([".goalie." in column for column in columns])
    transformers: dict[str, Any] = {"prepare": ScalerImputer(by_mean=is_goalie_feature)}
    max_components = min(row_count, len(columns))
    if feature_set.importance is not None:
        from salad.features.importance import ImportanceForest  # imports numba, which is slow

        forest = ImportanceForest(**{"random_state": seed} | feature_set.importance)
        transformers["select"] = forest
        max_components = min(max_components, forest.keep)
    if feature_set.components:
        from sklearn.decomposition import PCA  # slow to import

        transformers["reduce"] = PCA(
            min(feature_set.components, max_components),
            whiten=True,
            svd_solver="randomized",
            iterated_power=2,
            random_state=seed,
        )
    if feature_set.linear_score:
        transformers["score"] = LinearScore(feature_set.linear_score)
    return transformers


def fit_steps(
    key: str,
    transformers: dict[str, Any],
    estimator: BaseEstimator,
    X: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
) -> list[Step]:
    """Fit `transformers` and `estimator` in turn, and return their inference steps. Errors name the config `key`."""
    with limit_to_one_thread():
        for (
            transformer
        ) in transformers.values():  # `sklearn.pipeline` takes longer to import than a ridge to fit
            X = transformer.fit_transform(
                X, target, **dict.fromkeys(_find_weight_parameters(transformer), weight)
            )
    final_step: Step
    if isinstance(estimator, SubModel):
        final_step = estimator.fit(X, target, weight).fitted_
    else:
        with _wrap_user_errors(key, "fit"):
            estimator.fit(X, target, **dict.fromkeys(_find_weight_parameters(estimator), weight))
        final_step = UserEstimatorStep(key, estimator)
    return [*map(_convert_to_step, transformers.values()), final_step]


@dataclass(frozen=True)
class UserEstimatorStep:
    """The final step of the sub-model or stack at the config `key`: a fitted user-defined classifier or regressor."""

    key: str
    estimator: BaseEstimator

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return the estimator's forecast for each game, or raise `ConfigError` if it fails or is not finite."""
        with _wrap_user_errors(self.key, "forecast"):
            if is_regressor(self.estimator):
                forecast = self.estimator.predict(X)
            else:
                forecast = np.asarray(self.estimator.predict_proba(X))[:, 1]
            return np.asarray_chkfinite(forecast, float)


def _convert_to_step(transformer: Any) -> Step:
    """Convert a fitted `transformer` to the equivalent inference step."""
    if hasattr(transformer, "components_"):
        deviation = np.sqrt(transformer.explained_variance_).clip(np.finfo(np.float32).eps)
        return PrincipalComponents(transformer.mean_, transformer.components_.T / deviation)
    if hasattr(transformer, "support_"):
        return ColumnSelection(transformer.support_)
    return transformer.fitted_


@contextmanager
def _wrap_user_errors(key: str, action: str) -> Iterator[None]:
    """Limit the block to one thread, suppress its warnings, and re-raise any exception as `ConfigError`."""
    try:
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        raise ConfigError(f"{key} failed to {action}: {user_code.format_error(error)}") from error


def _find_weight_parameters(estimator: BaseEstimator) -> list[str]:
    """Return the names of the sample-weight parameters of `estimator.fit`, recursing into pipelines."""
    if hasattr(estimator, "named_steps"):
        return [
            f"{name}__{inner}" for name, step in estimator.steps for inner in _find_weight_parameters(step)
        ]
    if hasattr(estimator, "fit") and has_fit_parameter(estimator, "sample_weight"):
        return ["sample_weight"]
    return []
