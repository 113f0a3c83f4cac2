"""The article's three ways to combine the sub-models: mean, loss-weighted mean and bagged logistic stack."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import entr, expit, logit, softmax

from salad.models.config import StackConfig
from salad.models.inference import LOGITS_PER_PROBABILITY, BaggedLogistics, Step
from salad.models.member import MIN_PROBABILITY
from salad.models.registry import build_estimator, resolve_kind
from salad.models.stack_solver import fit_by_marginal_likelihood, fit_logistic_batch
from salad.numerics.losses import compute_logit_losses
from salad.numerics.solvers import compute_gradient, compute_hessian

ENSEMBLES = ("mean", "weighted_mean", "stack")
# With fewer out-of-sample forecasts, no weights are fitted and each ensemble uses its prior.
MIN_STACK_GAMES = 200
COIN_FLIP_LOSS = np.log(2)
MIN_GAIN = 1e-6
# The intercept and slope that leave a sub-model's logits as they are.
IDENTITY_CALIBRATION = np.array([0.0, 1.0])
# The penalty that holds an intercept at 0 is worth about 40,000 games, since each sub-model has already learned
# home ice from more games than the first layer holds.
INTERCEPT_PENALTY = 10_000.0
# The candidate penalties that hold a calibration's slope at 1, strongest first. Most sub-models are already
# calibrated, so fitting their slopes adds only noise. The weak penalty is for those that are not.
SLOPE_PENALTIES = (3000.0, 10.0)
# The candidate penalties on the distance of the stack's weights from the prior, strongest first.
SHRINKAGES = (10_000.0, 3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0)
# A sub-model is uninformative if its gain over a constant forecast is under this fraction of the best one's.
MIN_RELATIVE_GAIN = 0.2
RELEASE_PENALTY = 2.0  # on a released sub-model's weight, and on that of the rest of the stack
NEW_SUB_MODEL_ODDS_FACTOR = 0.02
MIN_RELEASE_PROBABILITY = 0.05
SCREENING_MARGIN = 1.0  # in log evidence, for the error of the score test
MAX_MEMOISED_FITS = 256  # a sweep refits the stack of each season with most sub-models unchanged
WEIGHT_STEP = 0.25  # in logits, for the finite differences that give a user-defined stacker's weights


class _ReleasedStack(NamedTuple):
    """The intercept and weights of a stack in which one sub-model's weight is free, and its log evidence."""

    coefficients: np.ndarray
    log_evidence: float


class Ensembles:
    """The mean, weighted mean and stack of the sub-models, fitted to their out-of-sample predictions.

    `shares` maps each sub-model to its relative prior weight. The `lasso` stack is the article's, on raw
    probabilities. The `shrunk` stack calibrates each sub-model, then bags logistic regressions on their logits, with
    non-negative weights that are shrunk toward `shares` and capped at `config.max_share`, unless strong evidence
    releases a sub-model from both. Less evidence releases one in `new_names`, whose share is only a default. With
    `config.kind`, that estimator is fitted to the logits instead.
    """

    def __init__(
        self, config: StackConfig, shares: dict[str, float], seed: int, new_names: Collection[str] = ()
    ) -> None:
        self.config = config
        self.shares = shares
        self.seed = seed
        self.new_names = new_names

    def fit(self, first_layer: pd.DataFrame, y: np.ndarray, weight: np.ndarray) -> Self:
        """Fit the ensemble weights to `first_layer`, which has one column of predictions per sub-model."""
        sub_model_count = len(self.shares)
        prior = self._get_prior_coefficients()
        self.calibration_ = np.tile(IDENTITY_CALIBRATION, (sub_model_count, 1))
        self.mean_weights_ = np.full(sub_model_count, 1 / sub_model_count)
        self.bags_ = prior[None]
        self.lasso_: BaggedLogistics | None = None
        self.user_steps_: list[Step] = []
        if len(y) < MIN_STACK_GAMES:
            return self

        y = np.asarray(y, float)
        raw_logits = self._to_logits(first_layer)
        if self.config.method == "shrunk":
            outcomes = (y.tobytes(), np.asarray(weight, float).tobytes())
            self.calibration_ = np.array(
                [_fit_calibration(column.tobytes(), *outcomes) for column in raw_logits.T]
            )
        logits = self._calibrate_logits(raw_logits)
        losses = weight @ compute_logit_losses(logits, y[:, None]) / weight.sum()
        gain = np.maximum(COIN_FLIP_LOSS - losses, MIN_GAIN)
        self.mean_weights_ = gain / gain.sum()  # the article is silent: by gain over a coin flip

        if self.config.kind is not None:
            self.user_steps_ = self._fit_user_stack(logits, y, weight)
        elif self.config.method == "lasso":
            self.lasso_ = self._fit_lasso_stack(expit(logits), y, weight)
        else:
            home_win_rate = np.average(y, weights=weight)
            constant_gain = COIN_FLIP_LOSS - entr(home_win_rate) - entr(1 - home_win_rate)
            skill = gain - constant_gain
            is_uninformative = skill <= MIN_RELATIVE_GAIN * max(skill.max(), 0)
            if not is_uninformative.all():
                prior = self._get_prior_coefficients(is_uninformative)
            self.bags_ = self._fit_shrunk_stack(logits, y, weight, prior, is_uninformative)
            if self.config.release_odds and sub_model_count > 1:
                is_new = np.isin(list(self.shares), list(self.new_names))
                odds = self.config.release_odds * np.where(is_new, NEW_SUB_MODEL_ODDS_FACTOR, 1)
                self.bags_ = _release_sub_models(self.bags_, logits, y, weight, prior, odds)
        return self

    def predict(self, first_layer: pd.DataFrame, neutral: ArrayLike = False) -> pd.DataFrame:
        """Return home-win probabilities, with one column per sub-model and per name in `ENSEMBLES`.

        The sub-model columns are calibrated if the stack calibrates them. Where `neutral` is true, each column's logit
        for an even game is subtracted.
        """
        p = self._combine_predictions(self._to_logits(first_layer))
        if np.any(neutral):
            even_game = np.zeros((1, len(self.shares)))
            p_on_neutral_ice = expit(logit(p) - logit(self._combine_predictions(even_game)))
            p = np.where(np.reshape(neutral, (-1, 1)), p_on_neutral_ice, p)
        return pd.DataFrame(p, first_layer.index, [*self.shares, *ENSEMBLES])

    @property
    def stack_weights(self) -> pd.Series:
        """Each sub-model's weight in the stack: the stack's change in logit per logit of it, for an even game."""
        if self.user_steps_:
            steps = WEIGHT_STEP * np.eye(len(self.shares))
            difference = logit(self._predict_user_stack(steps)) - logit(self._predict_user_stack(-steps))
            weights = difference / (2 * WEIGHT_STEP)
        elif self.lasso_:
            weights = self.lasso_.slopes.mean(axis=0) / LOGITS_PER_PROBABILITY
        else:
            weights = self.bags_[:, 1:].mean(axis=0)
        return pd.Series(weights, list(self.shares))

    def _get_prior_coefficients(self, is_excluded: np.ndarray | bool = False) -> np.ndarray:
        """Return the stack's prior intercept and weights: 0 where `is_excluded`, else proportional to `shares`."""
        shares = np.where(is_excluded, 0, list(self.shares.values()))
        return np.append(0, self.config.total_weight * shares / shares.sum())

    def _fit_user_stack(self, logits: np.ndarray, y: np.ndarray, weight: np.ndarray) -> list[Step]:
        """Fit the estimator `config.kind` to a DataFrame of `logits`, and return its inference steps."""
        from salad.models.pipeline import ColumnNamer, fit_steps  # imports scikit-learn

        estimator = build_estimator(resolve_kind(self.config.kind), self.config.arguments, self.seed)
        transformers = {} if self.config.is_built_in else {"name": ColumnNamer(list(self.shares))}
        return fit_steps("stack", transformers, estimator, logits, y.astype(int), weight)

    def _predict_user_stack(self, logits: np.ndarray) -> np.ndarray:
        """Return the home-win probabilities of the estimator `config.kind` for the sub-models' `logits`."""
        values = logits
        for step in self.user_steps_:
            values = step(values)
        return values.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)

    def _fit_lasso_stack(self, p: np.ndarray, y: np.ndarray, weight: np.ndarray) -> BaggedLogistics:
        """Fit the article's stack, a bagged lasso on the sub-model probabilities `p`."""
        from salad.models.lasso import BaggedLasso  # imports scikit-learn, which a stored model does without

        lasso = BaggedLasso(self.config.bags, random_state=self.seed).fit(p, y, weight)
        return BaggedLogistics(lasso.coef_, lasso.intercept_)

    def _fit_shrunk_stack(
        self,
        logits: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        prior: np.ndarray,
        is_uninformative: np.ndarray,
    ) -> np.ndarray:
        """Fit the `shrunk` stack, and return the intercept and weights of each bootstrap sample as a row."""
        shrinkages = [self.config.shrinkage] if self.config.shrinkage else SHRINKAGES
        candidates = [_build_stack_penalties(shrinkage, is_uninformative) for shrinkage in shrinkages]
        penalties = fit_by_marginal_likelihood(candidates, logits, y, weight, prior).penalties
        prior_shares = prior[1:] / prior[1:].sum()
        max_shares = np.maximum(prior_shares, self.config.max_share)
        counts = _draw_bootstrap_counts(len(y), self.config.bags, self.seed)
        return fit_logistic_batch(logits, y, weight * counts, prior, penalties[None], max_shares)

    def _to_logits(self, first_layer: pd.DataFrame) -> np.ndarray:
        """Return the logits of `first_layer`, with its columns in the order of `shares`."""
        columns = first_layer.columns.tolist()
        return logit(first_layer.to_numpy(float)[:, [columns.index(name) for name in self.shares]])

    def _calibrate_logits(self, raw_logits: np.ndarray) -> np.ndarray:
        """Return `raw_logits` after applying `calibration_`."""
        intercept, slope = self.calibration_.T
        return intercept + slope * raw_logits

    def _combine_predictions(self, raw_logits: np.ndarray) -> np.ndarray:
        """Return the columns of `predict` as an array, without the correction for neutral ice."""
        logits = self._calibrate_logits(raw_logits)
        p = expit(logits)
        if self.user_steps_:
            stack = self._predict_user_stack(logits)
        elif self.lasso_:
            stack = self.lasso_(p)
        else:
            stack = BaggedLogistics(slopes=self.bags_[:, 1:], intercepts=self.bags_[:, 0])(logits)
        mean = p.mean(axis=1)
        weighted_mean = p @ self.mean_weights_
        return np.column_stack([p, mean, weighted_mean, stack])


@lru_cache(MAX_MEMOISED_FITS)
def _fit_calibration(logit_bytes: bytes, y_bytes: bytes, weight_bytes: bytes) -> np.ndarray:
    """Return the intercept and slope that calibrate one sub-model. The float arrays are bytes, to be hashable."""
    logits, y, weight = map(np.frombuffer, (logit_bytes, y_bytes, weight_bytes))
    candidates = [np.array([INTERCEPT_PENALTY, penalty]) for penalty in SLOPE_PENALTIES]
    return fit_by_marginal_likelihood(
        candidates, logits[:, None], y, weight, IDENTITY_CALIBRATION
    ).coefficients


@lru_cache(MAX_MEMOISED_FITS)
def _draw_bootstrap_counts(game_count: int, bag_count: int, seed: int) -> np.ndarray:
    """Return how often each game is in each bootstrap sample, with a row per sample."""
    rng = np.random.default_rng(seed)
    return rng.multinomial(game_count, np.full(game_count, 1 / game_count), bag_count).astype(np.uint8)


def _build_stack_penalties(shrinkage: float, is_uninformative: np.ndarray) -> np.ndarray:
    """Return the penalties on the stack's intercept and on each sub-model's weight.

    Sub-models flagged in `is_uninformative` get the maximum shrinkage, so that the stack does not fit their noise.
    """
    max_shrinkage = max(shrinkage, *SHRINKAGES)
    return np.append(INTERCEPT_PENALTY, np.where(is_uninformative, max_shrinkage, shrinkage))


def _release_sub_models(
    bags: np.ndarray,
    logits: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    prior: np.ndarray,
    odds: np.ndarray,
) -> np.ndarray:
    """Return the Bayesian model average of `bags` and of the stacks in which one sub-model's weight is free.

    Each of those stacks has prior `odds` against it, and its evidence is measured against the `prior` weights.
    """
    indices = _screen_releases(prior, logits, y, weight, min_gain=np.log(odds * MIN_RELEASE_PROBABILITY))
    if not indices:
        return bags
    prior_loss = weight @ compute_logit_losses(logits @ prior[1:], y)
    log_odds = [
        _fit_released_stack(prior, index, logits, y, weight).log_evidence + prior_loss - np.log(odds[index])
        for index in indices
    ]
    probabilities = softmax([0, *log_odds])[1:]
    stack = bags.mean(axis=0)
    shift = np.zeros_like(stack)
    for index, probability in zip(indices, probabilities, strict=True):
        if probability > MIN_RELEASE_PROBABILITY:
            shift += probability * (_fit_released_stack(stack, index, logits, y, weight).coefficients - stack)
    return bags + shift


def _screen_releases(
    prior: np.ndarray, logits: np.ndarray, y: np.ndarray, weight: np.ndarray, min_gain: np.ndarray
) -> list[int]:
    """Return the indices of the sub-models whose release could gain `min_gain` in log evidence, by a score test."""
    centred = logits - weight @ logits / weight.sum()
    p = expit(logits @ prior[1:])
    gradient = compute_gradient(p, centred, y, weight)
    hessian = compute_hessian(p, centred, weight)
    indices = []
    for index in range(logits.shape[1]):
        directions = _get_release_directions(prior, index)
        score = gradient @ directions
        curvature = directions.T @ hessian @ directions + RELEASE_PENALTY * np.eye(2)
        complexity = np.linalg.slogdet(curvature / RELEASE_PENALTY).logabsdet
        gain = (score @ np.linalg.solve(curvature, score) - complexity) / 2
        if directions[:, 0].any() and gain > min_gain[index] - SCREENING_MARGIN:
            indices.append(index)
    return indices


def _get_release_directions(stack: np.ndarray, index: int) -> np.ndarray:
    """Return two columns: the weights in `stack` without the sub-model at `index`, and that sub-model alone."""
    own = np.eye(len(stack) - 1)[index]
    return np.column_stack([stack[1:] * (1 - own), own])


def _fit_released_stack(
    stack: np.ndarray, index: int, logits: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> _ReleasedStack:
    """Refit the weight of the sub-model at `index` in the coefficients `stack`, and the others' by one factor."""
    directions = _get_release_directions(stack, index)
    # Centred, so that the home advantage does not grow with the sum of the weights.
    means = weight @ logits / weight.sum()
    inputs = logits @ directions - means @ directions
    prior = np.array([stack[0] + means @ stack[1:], 1, stack[1 + index]])
    penalties = np.array([INTERCEPT_PENALTY, RELEASE_PENALTY, RELEASE_PENALTY])
    fit = fit_by_marginal_likelihood([penalties], inputs, y, weight, prior)
    weights = directions @ fit.coefficients[1:]
    coefficients = np.append(fit.coefficients[0] - means @ weights, weights)
    return _ReleasedStack(coefficients, fit.log_evidence)
