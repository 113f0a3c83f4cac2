"""The twelve predictors of the naive Bayes shot paper (its Table 2.1). A null is an unknown value."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from salad.hockey import rink
from salad.hockey.rules import REGULATION_SECONDS
from salad.utils.errors import InputError, suggest_choice

CONTINUOUS_PREDICTORS = ("angle", "distance", "height", "minute", "weight")
CATEGORICAL_PREDICTORS = ("catch", "game_type", "home", "manpower", "position", "shot_side", "shot_type")
PREDICTORS = CONTINUOUS_PREDICTORS + CATEGORICAL_PREDICTORS
LOCATION_PREDICTORS = ("angle", "distance", "shot_side")
GOALIE_PREDICTORS = ("catch", "height", "weight")
REGULATION_MINUTES = REGULATION_SECONDS // 60
MAX_MINUTE = 65  # the end of a regular-season overtime

# `home`, `manpower` and `shot_side` are the goalie's. The league adds shot types, so theirs is an open list.
LEVELS = {
    "catch": ("left", "right"),
    "game_type": ("regular", "playoff"),
    "home": ("home", "away"),
    "manpower": ("even", "short", "power-play", "pulled"),
    "position": ("forward", "defense"),
    "shot_side": ("left", "right"),
}
COMMON_SHOT_TYPES = ("wrist", "snap", "slap", "backhand", "tip-in", "deflected", "wrap-around")


@dataclass(frozen=True)
class EncodedPredictor:
    """A label-encoded column: its sorted unique `values`, and each row's index into them in `codes`.

    The code of a null is `len(values)`.
    """

    values: np.ndarray
    codes: np.ndarray

    @classmethod
    def from_column(cls, column: pd.Series) -> EncodedPredictor:
        """Encode a column of a shot table as its distinct values and a code for each shot."""
        codes, values = pd.factorize(column, sort=True)
        value_type = float if column.name in CONTINUOUS_PREDICTORS else object
        return cls(np.asarray(values, value_type), np.where(codes < 0, len(values), codes))

    def count_by_group(self, groups: np.ndarray, group_count: int) -> np.ndarray:
        """Return the contingency table of `groups` (rows) by non-null value (columns)."""
        code_count = len(self.values) + 1
        flat_indices = groups * code_count + self.codes
        counts = np.bincount(flat_indices, minlength=group_count * code_count).reshape(
            group_count, code_count
        )
        return counts[:, :-1]


def build_categorical(name: str, *conditions: np.ndarray) -> pd.Categorical:
    """Build a categorical predictor's column from one condition for each of its `LEVELS`.

    A shot gets the last level whose condition holds, or null if none does.
    """
    reversed_codes = range(len(conditions))[::-1]
    codes = np.select(conditions[::-1], reversed_codes, default=-1)
    return pd.Categorical.from_codes(codes, LEVELS[name])


def compute_location_predictors(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray | pd.Categorical]:
    """Return `angle`, `distance` and `shot_side` for the coordinates `x` and `y`. The side is null where y is 0."""
    return {
        "angle": np.abs(rink.compute_bearing(x, y)),
        "distance": rink.compute_distance(x, y),
        "shot_side": build_categorical("shot_side", y < 0, y > 0),
    }


def validate_predictors(names: Iterable[str]) -> tuple[str, ...]:
    """Return `names` without duplicates. Raise `InputError` for a name that is not in `PREDICTORS`."""
    unique_names = tuple(dict.fromkeys(names))
    for name in unique_names:
        if name not in PREDICTORS:
            raise InputError(f"Unknown shot predictor '{name}'. {suggest_choice(name, PREDICTORS)}")
    return unique_names
