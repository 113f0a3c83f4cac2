"""The heat map's default model: a logistic regression on linear splines and pairwise interactions."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from salad.numerics.solvers import MAX_ITERATIONS, MAX_STEP_SIZE
from salad.shots.base import ShotModel
from salad.shots.predictors import PREDICTORS, REGULATION_MINUTES, validate_predictors

# A spline is constant beyond its first and last knots.
KNOTS = {
    "distance": (2, 6, 10, 15, 22, 32, 45, 60, 90),  # feet
    "angle": (0, 25, 45, 65, 85, 110),  # degrees
    "height": (70, 79),  # inches
    "weight": (160, 240),  # pounds
}
# The goal rate jumps with the long change, the extra attacker and overtime, so `minute` is a step function.
MINUTE_EDGES = (-np.inf, 2, 20, 40, 57, REGULATION_MINUTES, np.inf)
INTERACTIONS = (
    ("distance", "angle"),
    ("distance", "shot_type"),
    ("distance", "position"),
    ("distance", "manpower"),
    ("distance", "minute"),
    ("distance", "game_type"),
    ("angle", "shot_type"),
    ("angle", "manpower"),
    ("position", "shot_type"),
    ("minute", "game_type"),
    ("minute", "manpower"),
)
# Training rows are merged into bins of these widths. `offset` is the log odds from the earlier stage of a fit.
BIN_WIDTHS = {"distance": 2, "angle": 5, "offset": 0.1}
MAIN_EFFECT_PENALTY = 0.1
CONVERGED_DECREMENT = 0.1  # the squared Newton decrement, which is twice the gain in log likelihood

type Term = tuple[str, ...]
"""The predictor of a main effect, or the two predictors of an interaction."""


class _Basis(NamedTuple):
    """A sparse block of the design matrix: each row's column `indices` and `values`, and the `column_count`."""

    indices: np.ndarray
    values: np.ndarray
    column_count: int


class SplineShotModel(ShotModel):
    """Logistic shot model with linear splines and pairwise interactions. It is the heat map's default.

    The goal rate is nearly constant from the top of the crease to the slot, which a linear term cannot fit.
    Each shot type, position, strength and stage of the game has its own curve in distance, which a ridge penalty
    shrinks toward the common curve. A null or unseen level gets the average of the levels' effects. To omit a
    predictor, fit the model without it.

    Parameters
    ----------
    predictors : sequence of str
        The columns to use. Default: the paper's twelve.
    penalty : float, default 5
        The ridge penalty on the interactions.

    Examples
    --------
    >>> from salad.shots.spline import SplineShotModel
    >>> shots = pd.DataFrame({"distance": [8, 12, 15, 40, 45, 60], "shot_type": "wrist"})
    >>> SplineShotModel().fit(shots, [1, 1, 1, 0, 0, 0]).predict(shots).tolist()
    [1, 1, 1, 0, 0, 0]
    """

    def __init__(self, predictors: Sequence[str] = PREDICTORS, penalty: float = 5.0) -> None:
        self.predictors = predictors
        self.penalty = penalty

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Fit the regression to the shot table `X` and the labels `y`, skipping predictors that are entirely null.

        The predictors without an interaction are fitted in a second stage, on the residuals of the first. They are
        nearly independent of the others, and a joint fit would have ten times as many bins. `stages_` holds the terms
        and the coefficients of each stage.
        """
        is_goal = self._validate_labels(y)
        names = [name for name in validate_predictors(self.predictors) if name in X and X[name].notna().any()]
        self.prior_ = logit(is_goal.mean())
        X = _bin_minutes(X)
        self.means_ = {name: X[name].mean() for name in names if name in KNOTS}
        self.levels_ = {
            name: pd.Index(list(X[name].dropna().unique())) for name in names if name not in KNOTS
        }
        encoded = self._encode(X)
        self.stages_: list[tuple[list[Term], np.ndarray]] = []
        for terms in _split_into_stages(names):
            columns = [term[0] for term in terms if len(term) == 1]
            bins, bin_indices = _aggregate_bins(encoded[[*columns, "offset"]], is_goal)
            blocks = self._build_blocks(bins, terms)
            term_penalties = [self.penalty if len(term) > 1 else MAIN_EFFECT_PENALTY for term in terms]
            penalties = np.repeat([0, *term_penalties], [block.column_count for block in blocks])
            design = _stack_blocks(blocks)
            coefficients = _fit_binomial(design, bins, penalties)
            encoded["offset"] += (design @ coefficients)[bin_indices]
            self.stages_.append((terms, coefficients))
        return self

    def decision_function(self, X: pd.DataFrame) -> np.ndarray:
        """Return the log odds that each shot is a goal."""
        check_is_fitted(self)
        encoded = self._encode(_bin_minutes(X))
        logits = encoded["offset"].to_numpy()
        for terms, coefficients in self.stages_:
            logits = logits + _stack_blocks(self._build_blocks(encoded, terms)) @ coefficients
        return logits

    def _encode(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return `X` with the splines' nulls imputed, levels as codes (-1 for a null), and `prior_` as `offset`."""
        X = X.reindex(columns=[*self.means_, *self.levels_])
        columns = {name: X[name].to_numpy(float, na_value=mean) for name, mean in self.means_.items()}
        columns |= {name: levels.get_indexer(X[name]) for name, levels in self.levels_.items()}
        return pd.DataFrame(columns | {"offset": np.full(len(X), self.prior_)})

    def _build_blocks(self, encoded: pd.DataFrame, terms: list[Term]) -> list[_Basis]:
        """Return the block of the intercept, followed by that of each of `terms`, for the rows of `encoded`."""

        @cache
        def build_basis(name: str) -> _Basis:
            if name in KNOTS:
                return _build_spline_basis(encoded[name].to_numpy(), KNOTS[name])
            return _build_indicator_basis(encoded[name].to_numpy(), len(self.levels_[name]))

        intercept = _build_indicator_basis(np.zeros(len(encoded)), level_count=1)
        return [intercept, *(reduce(_multiply_bases, map(build_basis, term)) for term in terms)]


def _split_into_stages(names: list[str]) -> tuple[list[Term], list[Term]]:
    """Return the terms of those predictors in `names` that are in `INTERACTIONS`, and the terms of the others."""
    interacting = {name for pair in INTERACTIONS for name in pair}
    first_stage: list[Term] = [(name,) for name in names if name in interacting]
    first_stage += [pair for pair in INTERACTIONS if set(pair) <= set(names)]
    return first_stage, [(name,) for name in names if name not in interacting]


def _bin_minutes(shots: pd.DataFrame) -> pd.DataFrame:
    """Return `shots` with any `minute` column replaced by the index of its interval of `MINUTE_EDGES`."""
    if "minute" not in shots:
        return shots
    return shots.assign(minute=pd.cut(shots["minute"].astype(float), MINUTE_EDGES, labels=False))


def _aggregate_bins(encoded: pd.DataFrame, is_goal: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Return each occupied bin's mean of `encoded`, `goal_rate` and count of `shots`, and each row's bin index."""
    keys = [encoded[name].to_numpy() // BIN_WIDTHS.get(name, 1) for name in encoded]
    groups = encoded.assign(goal_rate=is_goal).groupby(keys)
    bins = groups.mean().assign(shots=groups.size()).reset_index(drop=True)
    return bins, groups.ngroup().to_numpy()


def _build_spline_basis(values: np.ndarray, knots: Sequence[float]) -> _Basis:
    """Return the linear B-splines of `values`, in which each row has weights on its two adjacent `knots`."""
    position = np.interp(values, knots, range(len(knots)))
    lower = np.minimum(position.astype(int), len(knots) - 2)
    upper_weight = position - lower
    return _Basis(
        np.column_stack([lower, lower + 1]), np.column_stack([1 - upper_weight, upper_weight]), len(knots)
    )


def _build_indicator_basis(codes: np.ndarray, level_count: int) -> _Basis:
    """Return the one-hot encoding of `codes`, with a row of zeros for the code -1."""
    column = codes.astype(int)[:, None]
    return _Basis(column.clip(0), (column >= 0).astype(float), level_count)


def _multiply_bases(first: _Basis, second: _Basis) -> _Basis:
    """Return the row-wise Kronecker product of `first` and `second`."""
    indices = first.indices[:, :, None] * second.column_count + second.indices[:, None]
    values = first.values[:, :, None] * second.values[:, None]
    shape = (len(values), -1)
    return _Basis(indices.reshape(shape), values.reshape(shape), first.column_count * second.column_count)


def _stack_blocks(blocks: Sequence[_Basis]) -> csr_array:
    """Return the design matrix whose columns are those of `blocks`, in order."""
    offsets = np.cumsum([0, *(block.column_count for block in blocks)])
    indices = np.hstack([block.indices + offset for block, offset in zip(blocks, offsets, strict=False)])
    values = np.hstack([block.values for block in blocks])
    row_starts = np.arange(len(values) + 1) * values.shape[1]
    return csr_array((values.ravel(), indices.ravel(), row_starts), (len(values), offsets[-1]))


def _fit_binomial(design: csr_array, bins: pd.DataFrame, penalties: np.ndarray) -> np.ndarray:
    """Return the coefficients of a binomial regression on `bins`, with ridge `penalties`, by Newton's method."""
    offset, goal_rate, shots = bins[["offset", "goal_rate", "shots"]].to_numpy().T
    coefficients = np.zeros(design.shape[1])
    transposed = design.T.tocsr()
    for _ in range(MAX_ITERATIONS):
        p_goal = expit(offset + design @ coefficients)
        gradient = transposed @ (shots * (goal_rate - p_goal)) - penalties * coefficients
        weighted = diags_array(shots * p_goal * (1 - p_goal)) @ design
        hessian = (transposed @ weighted).toarray() + np.diag(penalties)
        step = np.linalg.solve(hessian, gradient)
        coefficients += step / max(1, np.abs(step).max() / MAX_STEP_SIZE)
        if step @ gradient < CONVERGED_DECREMENT:
            break
    return coefficients
