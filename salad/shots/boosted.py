"""A gradient-boosted model of goals among unblocked shots, with a correction for arena recording bias."""

import math
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from salad.hockey import rink
from salad.shots.base import ShotModel
from salad.shots.predictors import COMMON_SHOT_TYPES

DISTANCE_QUANTILES = np.linspace(0.02, 0.98, 25)
ARENA_PRIOR_SHOTS = 3000  # an arena with this many shots gets half of its measured correction

# Shot table columns that are used as features without transformation.
TABLE_FEATURES = (
    "x",
    "distance",
    "angle",
    "minute",
    "period_seconds",
    "lead",
    "season",
    "natural_side",
    "attackers",
    "defenders",
    "empty_net",
    "extra_attacker",
    "strength_seconds",
    "penalty_shot",
    "rebound",
    "rush",
    "travel",
    "turn",
    "faceoff_seconds",
    "pressure",
    "last_kind",
    "last_own",
    "last_seconds",
    "last_x",
    "second_last_seconds",
)
# Nulls are imputed: one that is absent from the training data takes an arbitrary branch, and one that is
# present may leak the label.
IMPUTED_VALUES = {"attackers": 5, "defenders": 5, "empty_net": 0, "extra_attacker": 0, "natural_side": 0}
SHOT_TYPE_MASK_INTERVAL = 16  # one training game in this many has null shot types, to train that branch
CLOCK_ROUNDING_SECONDS = 0.5  # added to a time between plays, which is in whole seconds and may be 0
MAX_BINS = 64
# The minimum hessian sum of a leaf. It is reduced when the training data has few goals.
MIN_CHILD_WEIGHT = 20
GOALS_PER_CHILD_WEIGHT = 200
# An update adds few, strongly regularised trees, since half a season has few goals.
UPDATE_ROUNDS = 20
UPDATE_MAX_NON_GOALS = 20_000
UPDATE_PARAMETERS = {"eta": 0.2, "max_depth": 3, "min_child_weight": 10, "lambda": 50}


@dataclass(frozen=True)
class ArenaBias:
    """One arena's recording bias in shot distance and shot count, relative to other arenas."""

    recorded_distances: np.ndarray
    """The `DISTANCE_QUANTILES` of the shot distances that the arena records."""
    distance_shifts: np.ndarray
    """The feet to add at each of those distances to match other arenas."""
    volume: float
    """The log of the arena's shots per game over those in its team's road games."""


def estimate_arena_biases(shots: pd.DataFrame) -> dict[str, ArenaBias]:
    """Estimate each arena's bias from its team's home and road games, keyed by home team code."""
    shots = shots.loc[~shots["neutral_site"], ["arena", "visitor", "distance", "game_id"]]
    distance = shots["distance"].to_numpy()
    game_id = shots["game_id"].to_numpy()

    def count_shots_per_game(rows: np.ndarray) -> float:
        return len(rows) / len(pd.unique(game_id[rows]))

    road_rows_by_team = shots.groupby("visitor").indices
    biases = {}
    for team, home_rows in shots.groupby("arena").indices.items():
        road_rows = road_rows_by_team.get(team)
        if road_rows is None:
            continue
        sample_size = min(len(home_rows), len(road_rows))
        reliability = sample_size / (sample_size + ARENA_PRIOR_SHOTS)
        home_distances = np.quantile(distance[home_rows], DISTANCE_QUANTILES)
        road_distances = np.quantile(distance[road_rows], DISTANCE_QUANTILES)
        biases[team] = ArenaBias(
            recorded_distances=home_distances,
            distance_shifts=reliability * (road_distances - home_distances),
            volume=reliability * np.log(count_shots_per_game(home_rows) / count_shots_per_game(road_rows)),
        )
    return biases


def correct_arena_biases(shots: pd.DataFrame, biases: dict[str, ArenaBias]) -> dict[str, np.ndarray]:
    """Return the bias-corrected `true_distance` and the `arena_volume` of each row of `shots`.

    Shots at a neutral site or in an arena missing from `biases` get no correction.
    """
    distance = shots["distance"].to_numpy()
    shift = np.zeros(len(shots))
    volume = np.zeros(len(shots))
    arenas = shots["arena"].mask(shots["neutral_site"])
    for arena, rows in arenas.groupby(arenas.array).indices.items():
        if bias := biases.get(arena):
            shift[rows] = np.interp(distance[rows], bias.recorded_distances, bias.distance_shifts)
            volume[rows] = bias.volume
    return {"true_distance": distance + shift, "arena_volume": volume}


class BoostedShotModel(ShotModel):
    """XGBoost classifier of goals among unblocked shots, for an average shooter and goalie.

    The features are the shot's location and type, the preceding plays, the strength, the score and the arena's
    recording bias.

    Parameters
    ----------
    rounds : int, default 60
        The number of boosting rounds.
    learning_rate : float, default 0.22
        The shrinkage of each tree.
    depth : int, default 5
        The maximum tree depth.
    most_non_goals : int, default 60000
        Non-goals are downsampled to at most this many. Every goal is kept.

    Examples
    --------
    >>> from salad.cache import Cache
    >>> from salad.shots.boosted import BoostedShotModel
    >>> from salad.shots.table import shot_table
    >>> tables = salad.load_tables()
    >>> shots = shot_table(tables, tables.list_seasons("events")[0], Cache())
    >>> BoostedShotModel(rounds=5).fit(shots, shots["goal"]).predict_proba(shots[:3]).shape
    (3, 2)
    """

    def __init__(
        self, rounds: int = 60, learning_rate: float = 0.22, depth: int = 5, most_non_goals: int = 60_000
    ) -> None:
        self.rounds = rounds
        self.learning_rate = learning_rate
        self.depth = depth
        self.most_non_goals = most_non_goals

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Estimate the arena biases and train the booster on the shot table `X` and the labels `y`."""
        is_goal = self._validate_labels(y)
        self.arena_biases_ = estimate_arena_biases(X)

        is_kept, self.logit_offset_ = _downsample_non_goals(is_goal, self.most_non_goals)
        shots = X[is_kept]
        is_goal = is_goal[is_kept]

        is_type_visible = shots["typed"] & (shots["game_id"] % SHOT_TYPE_MASK_INTERVAL > 0)
        features = self.build_features(shots.assign(typed=is_type_visible))
        parameters = {
            "eta": self.learning_rate,
            "max_depth": self.depth,
            "min_child_weight": min(MIN_CHILD_WEIGHT, is_goal.sum() / GOALS_PER_CHILD_WEIGHT),
            "lambda": 10,
        }
        self.booster_ = _train_booster(features, is_goal, parameters, self.rounds)
        self.updates_: list[Any] = []
        return self

    def fit_update(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Return a copy of this model with `UPDATE_ROUNDS` more trees, fitted to its residuals on `X` and `y`.

        This tracks a change in how shots are recorded as accurately as a full refit, in a fifth of the time.
        """
        is_goal = np.asarray(y, bool)
        is_kept, logit_offset = _downsample_non_goals(is_goal, UPDATE_MAX_NON_GOALS)
        features = self.build_features(X[is_kept])
        current_logits = self._predict_logits(features) - logit_offset
        update = _train_booster(features, is_goal[is_kept], UPDATE_PARAMETERS, UPDATE_ROUNDS, current_logits)
        model = copy(self)
        model.updates_ = [*self.updates_, update]
        return model

    def build_features(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the float32 feature matrix of `X`. No feature depends on the shot's outcome."""
        shots = X.fillna(IMPUTED_VALUES)
        # Where misses have types, nearly all shots without one are goals, so the most frequent type is imputed.
        type_code = pd.Index(COMMON_SHOT_TYPES).get_indexer(shots["shot_type"]).clip(0)
        x = shots["x"].to_numpy(float)
        y = shots["y"].to_numpy(float)
        inverse_seconds = 1 / (shots["last_seconds"].to_numpy() + CLOCK_ROUNDING_SECONDS)

        columns = {name: shots[name].to_numpy() for name in TABLE_FEATURES}
        columns |= correct_arena_biases(shots, self.arena_biases_)
        columns |= {
            "width": np.abs(y),
            "opening": rink.compute_open_angle(x, y),
            "speed": shots["travel"].to_numpy() * inverse_seconds,
            "turn_speed": shots["turn"].to_numpy() * inverse_seconds,
            "advantage": (shots["attackers"] - shots["defenders"]).to_numpy(),
            "defenseman": (shots["position"] == "defense").to_numpy(),
            "shot_type": np.where(shots["typed"], type_code, np.nan),
        }
        values = np.array(list(columns.values()), np.float32).T
        return pd.DataFrame(values, columns=list(columns), copy=False)

    def decision_function(self, X: pd.DataFrame) -> np.ndarray:
        """Return the boosted trees' log odds that each shot is a goal."""
        check_is_fitted(self)
        return self._predict_logits(self.build_features(X))

    def _predict_logits(self, features: pd.DataFrame) -> np.ndarray:
        """Return the summed log odds of `booster_` and `updates_` for each row of `features`."""
        logits = (
            self.booster_.inplace_predict(features, predict_type="margin").astype(float) + self.logit_offset_
        )
        for update in self.updates_:
            logits = update.inplace_predict(features, predict_type="margin", base_margin=logits).astype(float)
        return logits


def _downsample_non_goals(is_goal: np.ndarray, max_non_goals: int) -> tuple[np.ndarray, float]:
    """Return a mask of all goals and a systematic sample of non-goals, and the offset that corrects the log odds.

    Goals are the minority class, so downsampling the rest saves time at little cost in accuracy.
    """
    sampling_interval = max(math.ceil(np.count_nonzero(~is_goal) / max_non_goals), 1)
    is_kept = is_goal | (np.cumsum(~is_goal) % sampling_interval == 0)
    return is_kept, -np.log(sampling_interval)


def _train_booster(
    features: pd.DataFrame,
    is_goal: np.ndarray,
    parameters: dict[str, float],
    rounds: int,
    base_logits: np.ndarray | None = None,
) -> Any:
    """Train an XGBoost booster on `features` and `is_goal`, with `base_logits` as its base margin."""
    import xgboost

    fixed_parameters = {
        "objective": "binary:logistic",
        "colsample_bytree": 0.5,
        "max_bin": MAX_BINS,
        "nthread": 1,
    }
    training_matrix = xgboost.QuantileDMatrix(
        features, is_goal, base_margin=base_logits, max_bin=MAX_BINS, nthread=1
    )
    return xgboost.train(fixed_parameters | parameters, training_matrix, rounds)
