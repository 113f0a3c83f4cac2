"""Ensemble members: their training targets and weights, their specification and their fitted form."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from salad.models.config import FeatureSetConfig, SubModelConfig, Target
from salad.models.inference import Step
from salad.models.registry import build_estimator, resolve_kind
from salad.numerics.solvers import limit_to_one_thread

MARGIN_CAP = 3  # goals
WIN_BONUS = 0.5  # goals added to the winner's margin
NEUTRAL_SITE = "game.neutral_site"
PLAYOFF = "game.playoff"
# Predictions are clipped, so that one overconfident sub-model cannot dominate the log loss.
MIN_PROBABILITY = 0.01


def compute_margin_target(games: pd.DataFrame) -> np.ndarray:
    """Return the home margin of `games`, clipped to `MARGIN_CAP`, plus `WIN_BONUS`, scaled to [0, 1].

    The margin excludes empty-net and shootout goals. If any margin is missing, `home_win` is returned instead.
    """
    if games["margin"].isna().any():
        return games["home_win"].to_numpy(float)
    bonus = np.where(games["home_win"], WIN_BONUS, -WIN_BONUS)
    margin = games["margin"].clip(-MARGIN_CAP, MARGIN_CAP).to_numpy(float) + bonus
    max_margin = MARGIN_CAP + WIN_BONUS
    return 0.5 + margin / (2 * max_margin)


def compute_recency_weights(seasons: pd.Series, season_weight: float) -> np.ndarray:
    """Return `season_weight` raised to each game's age in seasons, so that the latest season has weight 1."""
    season_age = (seasons.max() - seasons).to_numpy(float)
    return season_weight**season_age


def is_neutral(features: pd.DataFrame) -> np.ndarray:
    """Return a mask of the neutral-site games in `features`, all False if the column is absent."""
    if NEUTRAL_SITE not in features:
        return np.zeros(len(features), bool)
    return features[NEUTRAL_SITE].to_numpy() == 1


@dataclass(frozen=True)
class TargetCalibration:
    """An affine map from the logit of a predicted target to the log odds of a home win.

    A margin target has less variance than the binary result, so its slope exceeds 1. For a binary target the map is
    the identity.
    """

    mean_target_logit: float
    home_win_logit: float
    slope: float

    @classmethod
    def fit(cls, target: np.ndarray, home_win: np.ndarray, weight: np.ndarray) -> TargetCalibration:
        """Fit the map through the weighted means, with the regression slope of `home_win` on `target`."""
        covariance = np.cov(target, home_win, aweights=weight)
        mean_target, home_win_rate = np.average([target, home_win], axis=1, weights=weight)
        return cls(logit(mean_target), logit(home_win_rate), slope=covariance[0, 1] / covariance[0, 0])

    def __call__(self, target_logits: np.ndarray) -> np.ndarray:
        """Convert the logits of forecasts of the target into log odds of a home win."""
        return self.home_win_logit + self.slope * (target_logits - self.mean_target_logit)


@dataclass(frozen=True)
class Member:
    """A fitted sub-model, which turns its named columns of the feature matrix into home-win probabilities."""

    name: str
    columns: list[str]
    steps: list[Step]
    """The fitted stages, from scaling to the estimator. Together they forecast the sub-model's target."""
    calibration: TargetCalibration

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        """Return the home-win probability for each row of `features`."""
        X = features[self.columns].to_numpy(np.float32)
        return self.predict_array(X, is_neutral(features))

    def predict_array(self, X: np.ndarray, neutral: np.ndarray) -> np.ndarray:
        """Return the home-win probability of each row of `X`, which contains exactly `columns`.

        Where `neutral` is true, the home advantage of a game between two average teams is subtracted from the logit.
        """
        logits = self._predict_logits(X)
        if neutral.any():
            is_game_type = np.isin(self.columns, [NEUTRAL_SITE, PLAYOFF])
            imputed_teams = np.where(is_game_type, X[neutral], np.float32(np.nan))
            logits[neutral] -= self._predict_logits(imputed_teams)
        return expit(logits)

    def _predict_logits(self, X: np.ndarray) -> np.ndarray:
        """Return the log odds of a home win for each row of `X`, without the neutral-site correction."""
        with limit_to_one_thread():
            for step in self.steps:
                X = step(X)
        forecast = X.astype(float).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return self.calibration(logit(forecast))


@dataclass(frozen=True)
class MemberSpec:
    """The specification of one unfitted sub-model: its estimator, features, target and seed."""

    name: str
    config: SubModelConfig
    columns: list[str]
    feature_set: FeatureSetConfig
    target: Target
    season_weight: float
    seed: int

    def fit(self, X: np.ndarray, games: pd.DataFrame) -> Member:
        """Fit the sub-model to `games`, which has `season`, `home_win` and `margin`, and their features `X`."""
        # This imports scikit-learn, which inference does not need.
        from salad.models.pipeline import ColumnNamer, accepts_soft_targets, build_transformers, fit_steps

        estimator = build_estimator(resolve_kind(self.config.kind), self.config.arguments, self.seed)
        home_win = games["home_win"].to_numpy(int)
        uses_margin = self.target == "margin" and accepts_soft_targets(estimator)
        target = compute_margin_target(games) if uses_margin else home_win
        weight = compute_recency_weights(games["season"], self.season_weight)
        if self.config.feature_format == "named":
            transformers = {"name": ColumnNamer(self.columns)}
        else:
            transformers = build_transformers(self.columns, self.feature_set, len(X), self.seed)
        steps = fit_steps(f"models.{self.name}", transformers, estimator, X, target, weight)
        return Member(self.name, self.columns, steps, TargetCalibration.fit(target, home_win, weight))
