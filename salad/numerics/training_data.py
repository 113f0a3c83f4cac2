"""Validation of a classifier's parameters and of the arguments of its `fit` method."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import validate_data

from salad.numerics.parameters import validate_parameters
from salad.utils.config_section import ConfigKeyError
from salad.utils.errors import EstimatorError, NotEnoughDataError


class TrainingData(NamedTuple):
    """A classifier's validated training data, as arrays."""

    features: np.ndarray
    target: np.ndarray
    """Each row's soft label from 0 to 1, for the second of `classes`."""
    weight: np.ndarray
    """Each row's weight. Weights are positive and have a mean of 1."""
    classes: np.ndarray


def validate_training_data(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
) -> TrainingData:
    """Validate the parameters of `estimator` and `X`, `y` and `sample_weight`, dropping zero-weight rows."""
    name = type(estimator).__name__
    try:
        validate_parameters(type(estimator), estimator.get_params(deep=False))
    except ConfigKeyError as error:
        raise EstimatorError(f"{name}'s {error.key}: {error}") from None
    features, labels = validate_data(estimator, X, y, dtype=np.float32, order="C")
    target, classes = _encode_target(name, labels)
    weight = _validate_weights(name, sample_weight, len(features))

    has_weight = weight > 0
    if not has_weight.all():
        features = features[has_weight]
        target = target[has_weight]
        weight = weight[has_weight]
    if np.ptp(target) == 0:
        raise NotEnoughDataError(
            f"{name} cannot be fitted on games with one outcome: y must contain more than one class."
        )
    return TrainingData(features, target, weight / weight.mean(), classes)


def _encode_target(estimator_name: str, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert binary `labels`, or soft labels from 0 to 1, to a float target and the two classes."""
    target_type = type_of_target(labels, input_name="y", raise_unknown=True)
    if target_type == "binary":
        classes, target = np.unique(labels, return_inverse=True)
        return target.astype(np.float64), classes
    if target_type == "continuous" and ((labels >= 0) & (labels <= 1)).all():
        return labels.astype(np.float64), np.array([0, 1])
    raise EstimatorError(
        f"Only binary classification is supported. {estimator_name} takes two labels, or soft labels between "
        f"0 and 1, but these targets are {target_type}."
    )


def _validate_weights(estimator_name: str, sample_weight: ArrayLike | None, row_count: int) -> np.ndarray:
    """Return `sample_weight` as an array of length `row_count`, or ones for None. Raise `EstimatorError` if invalid."""
    if sample_weight is None:
        return np.ones(row_count)
    weight = np.asarray(sample_weight, dtype=np.float64)
    is_valid = np.isfinite(weight) & (weight >= 0)
    if weight.shape != (row_count,) or not is_valid.all() or not weight.any():
        raise EstimatorError(
            f"{estimator_name} requires sample_weight to have one finite, non-negative weight per row, not all zero."
        )
    return weight
