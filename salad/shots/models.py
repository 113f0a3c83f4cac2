"""The expected-goals models by name, and their fallback for shots without a recorded location."""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from salad.shots.base import ShotModel
from salad.shots.boosted import BoostedShotModel
from salad.shots.logistic import LogisticShotModel
from salad.shots.naive_bayes import EmpiricalNaiveBayes, ParametricNaiveBayes
from salad.shots.predictors import GOALIE_PREDICTORS, PREDICTORS
from salad.shots.walk_forward import CalibratedShotModel, ShotFilter, WalkForwardPredictor

PRIOR_SHOTS = 20
LAST_PLAY_BIN_SECONDS = (3, 10, 30)
# A strength is coded as two digits, the attackers and the defenders. These codes lie outside that range.
UNKNOWN_STRENGTH = -1
PENALTY_SHOT = 100
EMPTY_NET = 101
NO_LAST_PLAY = 99

ON_GOAL_MODELS: dict[str, Callable[..., ShotModel]] = {
    "empirical": EmpiricalNaiveBayes,
    "parametric": ParametricNaiveBayes,
    "logistic": LogisticShotModel,
}
# The same models with the paper's bandwidth, which is biased, for reproducing its results.
PAPER_MODELS = ON_GOAL_MODELS | {"empirical": partial(EmpiricalNaiveBayes, shared_bandwidth=False)}
ON_GOAL_PRODUCERS = ON_GOAL_MODELS | {"empirical_paper": PAPER_MODELS["empirical"]}
# Expected goals are for an average goalie, so the goalie's attributes are excluded.
PREDICTORS_WITHOUT_GOALIE = tuple(name for name in PREDICTORS if name not in GOALIE_PREDICTORS)


class GoalRateModel(ShotModel):
    """Hierarchical goal rates by game situation, for shots without a recorded location.

    Shots are grouped by strength, then by the type of the previous play, then by the time since that play.
    Each group's rate is shrunk toward its parent group's.

    Examples
    --------
    >>> from salad.cache import Cache
    >>> from salad.shots.models import GoalRateModel
    >>> from salad.shots.table import shot_table
    >>> tables = salad.load_tables()
    >>> shots = shot_table(tables, tables.list_seasons("events")[0], Cache())
    >>> GoalRateModel().fit(shots, shots["goal"]).predict_proba(shots[:3]).shape
    (3, 2)
    """

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Estimate the overall goal rate, and then the shrunk rates at each level of the hierarchy."""
        is_goal = self._validate_labels(y)
        self.base_rate_ = is_goal.mean()
        self.rates_ = []
        coarser_rate = np.full(len(X), self.base_rate_)
        for groups in _compute_group_codes(X):
            by_group = pd.DataFrame({"excess": is_goal - coarser_rate, "rate": coarser_rate}).groupby(groups)
            group_rates = by_group["rate"].first() + by_group["excess"].sum() / (
                by_group.size() + PRIOR_SHOTS
            )
            self.rates_.append(group_rates)
            coarser_rate = group_rates.reindex(groups).to_numpy()
        return self

    def decision_function(self, X: pd.DataFrame) -> np.ndarray:
        """Return each shot's log odds of a goal, from its most specific group in the training data."""
        rate = np.full(len(X), self.base_rate_)
        for group_rates, groups in zip(self.rates_, _compute_group_codes(X), strict=True):
            finer_rate = group_rates.reindex(groups).to_numpy()
            rate = np.where(np.isnan(finer_rate), rate, finer_rate)
        return logit(rate)


def _compute_group_codes(shots: pd.DataFrame) -> list[np.ndarray]:
    """Return each shot's group code at each of the three levels, coarsest first.

    A child's code is its parent's code with digits appended.
    """
    skaters = (10 * shots["attackers"] + shots["defenders"]).fillna(UNKNOWN_STRENGTH)
    special_cases = [shots["penalty_shot"], shots["empty_net"] == 1]
    by_strength = np.select(special_cases, [PENALTY_SHOT, EMPTY_NET], skaters).astype(int)

    was_own_play = shots["last_own"] > 0
    last_play = (2 * shots["last_kind"] + was_own_play).fillna(NO_LAST_PLAY).to_numpy(int)
    by_last_play = 100 * by_strength + last_play

    elapsed_bin = np.searchsorted(LAST_PLAY_BIN_SECONDS, shots["last_seconds"])
    by_elapsed_time = 10 * by_last_play + elapsed_bin
    return [by_strength, by_last_play, by_elapsed_time]


def predict_expected_goals(predictor: WalkForwardPredictor, producer: str) -> np.ndarray:
    """Return the expected goals of each of a season's unblocked shots, from the shot model named `producer`."""
    if producer in ON_GOAL_PRODUCERS:
        model = CalibratedShotModel(ON_GOAL_PRODUCERS[producer](PREDICTORS_WITHOUT_GOALIE))
        return expit(predict_shot_logits(predictor, model, on_goal_only=True))
    return expit(predict_shot_logits(predictor, BoostedShotModel(), on_goal_only=False))


def predict_shot_logits(predictor: WalkForwardPredictor, model: ShotModel, on_goal_only: bool) -> np.ndarray:
    """Return the walk-forward log odds of a goal for each unblocked shot of `predictor.season`.

    `GoalRateModel` is the fallback where `model` has no prediction. With `on_goal_only`, a miss gets -inf.
    """
    located_filter = ShotFilter(requires_location=True, requires_on_goal=on_goal_only)
    fallback_filter = ShotFilter(requires_location=False, requires_on_goal=on_goal_only)
    is_eligible = fallback_filter.get_prediction_mask(predictor.shots)
    logits = predictor.predict_logits(
        model, located_filter, prediction_mask=located_filter.get_prediction_mask(predictor.shots)
    )
    is_missing = np.isnan(logits)
    fallback_logits = predictor.predict_logits(
        GoalRateModel(), fallback_filter, prediction_mask=is_eligible & is_missing
    )
    logits = np.where(is_missing, fallback_logits, logits)
    return np.where(is_eligible, logits, -np.inf)
