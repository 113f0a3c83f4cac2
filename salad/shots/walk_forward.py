"""Walk-forward prediction of a season's shots, with Platt scaling and an online drift correction."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import clone

from salad.cache import Cache
from salad.data.tables import Tables
from salad.numerics.solvers import compute_gradient, compute_hessian
from salad.shots.base import ShotModel
from salad.shots.boosted import BoostedShotModel
from salad.shots.logistic import compute_linear_predictor, fit_logistic
from salad.shots.table import has_goalie_in_net, shot_table
from salad.utils.hashing import hash_module_code, hash_values

CALIBRATION_PENALTY = 0.1
MAX_ABS_LOGIT = 6.0
CENTER_LOGIT = -2.5
CLOSE_RANGE_FEET = 10
DRIFT_HALF_LIFE_DATES = 90
# The prior standard deviation of each coefficient of the drift correction, in log odds.
DRIFT_PRIOR_STD = {
    "intercept": 0.08,
    "slope": 0.05,
    "empty_net": 0.2,
    "power_play": 0.08,
    "close": 0.1,
    "rebound": 0.15,
}

# The maximum size of the training window that precedes a season.
WINDOW_SHOTS = 250_000
WINDOW_SEASONS = 5
# Below FINAL_FIT_GOALS, a model is refitted whenever the goal count grows by the factor REFIT_GROWTH.
MIN_TRAINING_GOALS = 250
FINAL_FIT_GOALS = 1000
REFIT_GROWTH = 3


class CalibratedShotModel(ShotModel):
    """A shot model with Platt scaling, and a separate intercept for empty nets.

    Naive Bayes is overconfident without it, because its predictors are correlated.

    Parameters
    ----------
    model : ShotModel
        The unfitted model to calibrate. `fit` clones it.

    Examples
    --------
    >>> from salad.shots.naive_bayes import ParametricNaiveBayes
    >>> from salad.shots.walk_forward import CalibratedShotModel
    >>> shots = pd.DataFrame({"distance": [8, 12, 30, 20, 45, 60], "empty_net": 0})
    >>> model = CalibratedShotModel(ParametricNaiveBayes()).fit(shots, [1, 0, 1, 0, 0, 0])
    >>> model.predict_proba(shots).shape
    (6, 2)
    """

    def __init__(self, model: ShotModel) -> None:
        self.model = model

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Fit a clone of `model`, and then the calibration, on the same `X` and `y`."""
        self.model_ = clone(self.model).fit(X, y)
        self.coef_ = fit_logistic(self._build_design(X), self._validate_labels(y), CALIBRATION_PENALTY)
        return self

    def decision_function(self, X: pd.DataFrame) -> np.ndarray:
        """Return the calibrated log odds that each shot is a goal."""
        return compute_linear_predictor(self._build_design(X), self.coef_)

    def _build_design(self, X: pd.DataFrame) -> np.ndarray:
        """Return the design matrix: a constant, the clipped log odds if a goalie is in net, and an empty-net flag."""
        logits = self.model_.decision_function(X).clip(-MAX_ABS_LOGIT, MAX_ABS_LOGIT)
        has_goalie = has_goalie_in_net(X)
        return np.array([np.ones(len(X)), logits * has_goalie, ~has_goalie]).T


def correct_drift(shots: pd.DataFrame, logits: np.ndarray, training_mask: np.ndarray) -> np.ndarray:
    """Return `logits` corrected by the residuals of earlier dates. `shots` must be sorted by date.

    The correction is an online logistic regression, updated after each date by one Newton step on the rows in
    `training_mask`.
    """
    design = _build_drift_design(shots, logits)
    is_goal = shots["goal"].to_numpy()
    prior_precision = np.diag(np.array(list(DRIFT_PRIOR_STD.values())) ** -2.0)
    decay = 0.5 ** (1 / DRIFT_HALF_LIFE_DATES)

    coefficients = np.zeros(len(DRIFT_PRIOR_STD))
    information = np.zeros_like(prior_precision)
    corrected = logits.copy()
    _, starts = np.unique(shots["date"].to_numpy(), return_index=True)
    ends = [*starts[1:], len(shots)]
    for date_rows in map(slice, starts, ends, strict=True):
        corrected[date_rows] += compute_linear_predictor(design[date_rows], coefficients)
        p_goal = expit(corrected[date_rows])
        information = decay * information + compute_hessian(
            p_goal, design[date_rows], training_mask[date_rows]
        )
        gradient = compute_gradient(p_goal, design[date_rows], is_goal[date_rows], training_mask[date_rows])
        coefficients += np.linalg.solve(prior_precision + information, gradient)
    return corrected


def _build_drift_design(shots: pd.DataFrame, logits: np.ndarray) -> np.ndarray:
    """Return the design matrix of the drift correction, with one column per key of `DRIFT_PRIOR_STD`."""
    has_goalie = has_goalie_in_net(shots)
    terms = {
        "intercept": has_goalie,
        "slope": has_goalie * (logits - CENTER_LOGIT),
        "empty_net": ~has_goalie,
        "power_play": has_goalie & (shots["manpower"] == "short"),  # manpower is that of the goalie's side
        "close": has_goalie & (shots["distance"] < CLOSE_RANGE_FEET),
        "rebound": has_goalie & shots["rebound"],
    }
    return np.column_stack([terms[name] for name in DRIFT_PRIOR_STD])


@dataclass(frozen=True)
class ShotFilter:
    """The subset of shots to which a model applies."""

    requires_location: bool
    requires_on_goal: bool

    def get_prediction_mask(self, shots: pd.DataFrame) -> np.ndarray:
        """Return a boolean mask of the rows of `shots` that pass this filter."""
        mask = np.ones(len(shots), bool)
        if self.requires_location:
            mask &= shots["placed"].to_numpy()
        if self.requires_on_goal:
            mask &= shots["on_goal"].to_numpy()
        return mask

    def get_training_mask(self, shots: pd.DataFrame) -> np.ndarray:
        """Return the prediction mask, restricted to games whose non-goals were recorded.

        A game without saves or misses would bias the goal rate upward.
        """
        is_usable = self.get_prediction_mask(shots) & shots["with_saves"].to_numpy()
        if not self.requires_on_goal:
            is_usable &= shots["with_misses"].to_numpy()
        return is_usable


@dataclass(frozen=True)
class WalkForwardPredictor:
    """Predicts one season's shots with models that are fitted on earlier dates only.

    Shot tables are loaded lazily, and fitted models are cached.
    """

    tables: Tables
    season: int
    cache: Cache
    window_shots: int = WINDOW_SHOTS
    _windows: dict[ShotFilter, pd.DataFrame] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def shots(self) -> pd.DataFrame:
        """The shot table of `season`."""
        return shot_table(self.tables, self.season, self.cache)

    @cached_property
    def earlier_shots(self) -> pd.DataFrame:
        """The shots of the most recent earlier seasons, enough to fill `window_shots` with located shots."""
        earlier_seasons = [season for season in self.tables.list_seasons("events") if season < self.season]
        by_season: list[pd.DataFrame] = []
        usable_shot_count = 0
        for season in reversed(earlier_seasons[-WINDOW_SEASONS:]):
            shots = shot_table(self.tables, season, self.cache)
            by_season.insert(0, shots)
            usable_shot_count += (shots["placed"] & shots["with_misses"]).sum()
            if usable_shot_count >= self.window_shots:
                break
        return pd.concat(by_season or [self.shots[:0]], ignore_index=True)

    def predict_logits(
        self, model: ShotModel, shot_filter: ShotFilter, prediction_mask: np.ndarray
    ) -> np.ndarray:
        """Return the walk-forward log odds of a goal for the rows of `shots` in `prediction_mask`.

        Other rows are NaN, as are those before `MIN_TRAINING_GOALS` goals are available.
        """
        logits = np.full(len(self.shots), np.nan)
        if not prediction_mask.any():
            return logits
        fit_rows = list(self._iterate_refit_rows(shot_filter))
        loaders_by_start_row = {
            row: partial(self._get_fitted_model, row, model, shot_filter) for row in fit_rows
        }
        if isinstance(model, BoostedShotModel) and (
            update := self._select_update_rows(fit_rows, shot_filter)
        ):
            loaders_by_start_row[update.stop] = partial(self._get_updated_model, update, model, shot_filter)
        starts = sorted(loaders_by_start_row)
        ends = [*starts[1:], len(logits)]
        for start, end in zip(starts, ends, strict=False):
            rows = start + np.flatnonzero(prediction_mask[start:end])
            if len(rows):
                shots = self.shots.take(rows)
                uncorrected = loaders_by_start_row[start]().decision_function(shots)
                training_mask = replace(shot_filter, requires_location=False).get_training_mask(shots)
                logits[rows] = correct_drift(shots, uncorrected, training_mask)
        return logits

    def _get_fitted_model[Model: ShotModel](self, row: int, model: Model, shot_filter: ShotFilter) -> Model:
        """Return a copy of `model` that is fitted on the window and on this season's shots before `row`."""
        key = self._build_model_key(row, model, shot_filter)
        return self.cache.fetch(key, partial(self._fit, model, shot_filter, self.shots[:row]))

    def _get_updated_model(self, rows: slice, model: BoostedShotModel, shot_filter: ShotFilter) -> ShotModel:
        """Return a copy of `model` that is fitted before these rows of the season's shots, and updated with them."""

        def fit_update() -> ShotModel:
            shots = self.shots[rows]
            shots = shots[shot_filter.get_training_mask(shots)]
            return self._get_fitted_model(rows.start, model, shot_filter).fit_update(shots, shots["goal"])

        return self.cache.fetch(
            hash_values("updated", self._build_model_key(rows.stop, model, shot_filter)), fit_update
        )

    def _build_model_key(self, row: int, model: ShotModel, shot_filter: ShotFilter) -> str:
        """Return the cache key of `model` fitted on the shots before `row` of this season."""
        season_hash = pd.util.hash_pandas_object(self.shots[:row]).sum() if row else 0
        return self._build_cache_key(type(model).__name__, model.get_params(), shot_filter, season_hash)

    def _fit[Model: ShotModel](
        self, model: Model, shot_filter: ShotFilter, season_shots: pd.DataFrame
    ) -> Model:
        """Fit a clone of `model` on the training rows of the window and of `season_shots`."""
        if shot_filter not in self._windows:
            self._windows[shot_filter] = self.earlier_shots.take(self._select_window_rows(shot_filter))
        shots = self._windows[shot_filter]
        if len(season_shots):
            shots = pd.concat([shots, season_shots[shot_filter.get_training_mask(season_shots)]])
        return clone(model).fit(shots, shots["goal"])

    def _build_cache_key(self, *parts: object) -> str:
        """Return a cache key from `parts`, the earlier seasons' data and this module's code."""
        earlier_data = self.tables.compute_fingerprint(through=self.season - 1)
        return hash_values("shot model", earlier_data, hash_module_code(__name__), self.window_shots, *parts)

    def _select_window_rows(self, shot_filter: ShotFilter) -> np.ndarray:
        """Return the training row indices of `earlier_shots` for `shot_filter`.

        Misses count toward `window_shots` for every model, so that all models train on the same date range.
        """
        is_usable = shot_filter.get_training_mask(self.earlier_shots)
        counts_toward_window = is_usable | replace(shot_filter, requires_on_goal=False).get_training_mask(
            self.earlier_shots
        )
        window = np.flatnonzero(counts_toward_window)[-self.window_shots :]
        return window[is_usable[window]]

    def _count_window_labels(self, shot_filter: ShotFilter) -> np.ndarray:
        """Return the numbers of non-goals and goals in the training window."""
        is_goal = self.earlier_shots["goal"].to_numpy()[self._select_window_rows(shot_filter)]
        return np.bincount(is_goal, minlength=2)

    def _iterate_refit_rows(self, shot_filter: ShotFilter) -> Iterator[int]:
        """Yield the rows of the season's shots, each the first of a date, just before which the model is fitted."""
        window_non_goals, window_goals = self.cache.fetch(
            self._build_cache_key(shot_filter), partial(self._count_window_labels, shot_filter)
        )
        is_usable = shot_filter.get_training_mask(self.shots)
        is_goal = self.shots["goal"].to_numpy()
        goals_before = window_goals + np.append(0, np.cumsum(is_usable & is_goal))
        non_goals_before = window_non_goals + np.append(0, np.cumsum(is_usable & ~is_goal))
        _, date_start_rows = np.unique(self.shots["date"].to_numpy(), return_index=True)

        required_goals = MIN_TRAINING_GOALS
        for row in date_start_rows:
            if goals_before[row] >= required_goals and non_goals_before[row]:
                yield row
                if goals_before[row] >= FINAL_FIT_GOALS:
                    return
                required_goals = REFIT_GROWTH * goals_before[row]

    def _select_update_rows(self, fit_rows: list[int], shot_filter: ShotFilter) -> slice | None:
        """Return the slice of `shots` from the last fit to 1 January, on which the boosted model is updated.

        Return None before 1 January, or if the slice has fewer than `MIN_TRAINING_GOALS` goals.
        """
        new_year = int(self.shots["date"].searchsorted(pd.Timestamp(self.season + 1, 1, 1)))
        earlier_fits = [row for row in fit_rows if row <= new_year]
        if not earlier_fits or new_year == len(self.shots):
            return None
        rows = slice(earlier_fits[-1], new_year)
        shots = self.shots[rows]
        goals = shots["goal"][shot_filter.get_training_mask(shots)].sum()
        return rows if goals >= MIN_TRAINING_GOALS else None
