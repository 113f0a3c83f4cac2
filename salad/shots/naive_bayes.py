"""The empirical and parametric naive Bayes shot models (the paper's section 3), and their densities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import digamma, gammaln
from sklearn.utils.validation import check_is_fitted

from salad.shots.base import ShotModel
from salad.shots.predictors import (
    CONTINUOUS_PREDICTORS,
    MAX_MINUTE,
    PREDICTORS,
    REGULATION_MINUTES,
    EncodedPredictor,
    validate_predictors,
)

MIN_DENSITY = 1e-8  # the paper's density outside the range of its kernel estimate
# As in R's `density`, a kernel estimate's grid has 512 points and ends three bandwidths past the data.
GRID_POINTS = 512
GRID_MARGIN = 3
KERNEL_CUTOFF = 30  # in bandwidths; the Gaussian would underflow beyond it
NORMAL_IQR = 1.34  # a normal distribution's interquartile range, in standard deviations
MIN_POSITIVE_VALUE = 0.5  # replaces a zero angle or distance, which integer coordinates produce
PSEUDO_COUNT = 0.5  # replaces a zero count, which would give a class zero probability
MIN_SHAPE = 0.01
MAX_SHAPE = 500.0
MAX_EXPONENT = 600  # keeps a log density finite, so that two can be subtracted

ValueCounts = tuple[np.ndarray, np.ndarray]
"""A predictor's unique values and their counts."""
CLASS_COUNT = 2  # a save and a goal, in that order


class Density(Protocol):
    """The interface of a probability density of one continuous predictor."""

    @classmethod
    def fit(cls, values: np.ndarray, counts: np.ndarray) -> Self:
        """Fit the density to a sample of unique ascending `values` with frequencies `counts`."""

    def logpdf(self, values: np.ndarray) -> np.ndarray:
        """Return the log of the fitted density at each value."""


def compute_log_frequencies(counts: np.ndarray) -> np.ndarray:
    """Return the log relative frequency of each of `counts`, with `PSEUDO_COUNT` in place of zero."""
    return np.log(np.maximum(counts, PSEUDO_COUNT) / counts.sum())


def estimate_bandwidth(values: np.ndarray, counts: np.ndarray) -> float:
    """Return a kernel bandwidth for a sample by Silverman's rule of thumb, as R's `bw.nrd0` does."""
    sample_size = counts.sum()
    if len(values) > 1:
        _, std = _compute_mean_and_std(values, counts)
        sample_std = std * np.sqrt(sample_size / (sample_size - 1))
        spread = min(sample_std, _compute_interquartile_range(values, counts) / NORMAL_IQR) or sample_std
    else:
        spread = abs(values[0]) or 1
    return 0.9 * spread * sample_size**-0.2


@dataclass(frozen=True)
class KernelDensity:
    """A Gaussian kernel density estimate, evaluated on `grid` and interpolated linearly."""

    grid: np.ndarray
    densities: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, counts: np.ndarray, bandwidth: float | None = None) -> Self:
        """Fit the estimate with `bandwidth`, which defaults to `estimate_bandwidth(values, counts)`."""
        bandwidth = bandwidth or estimate_bandwidth(values, counts)
        margin = GRID_MARGIN * bandwidth
        grid, step = np.linspace(values[0] - margin, values[-1] + margin, GRID_POINTS, retstep=True)

        # Each value's count is split between the two grid points around it.
        upper_weight, lower_position = np.modf((values - grid[0]) / step)
        lower_index = lower_position.astype(int)
        grid_indices = np.concatenate([lower_index, lower_index + 1])
        split_counts = np.concatenate([counts * (1 - upper_weight), counts * upper_weight])
        mass = np.bincount(grid_indices, split_counts, GRID_POINTS) / counts.sum()

        distances = np.abs(np.arange(1 - GRID_POINTS, GRID_POINTS)) * step / bandwidth
        kernel = np.exp(-0.5 * np.minimum(distances, KERNEL_CUTOFF) ** 2)
        return cls(grid, np.convolve(kernel / (kernel.sum() * step), mass, "valid"))

    def logpdf(self, values: np.ndarray) -> np.ndarray:
        """Return the log density at `values`, with the density floored at `MIN_DENSITY`."""
        densities = np.interp(values, self.grid, self.densities, left=0, right=0)
        return np.log(np.maximum(densities, MIN_DENSITY))


@dataclass(frozen=True)
class Normal:
    """A normal distribution, which the paper uses for a goalie's height and weight."""

    mean: float
    std: float

    @classmethod
    def fit(cls, values: np.ndarray, counts: np.ndarray) -> Self:
        """Fit a normal distribution by maximum likelihood. A constant sample gets `std` = 1."""
        mean, std = _compute_mean_and_std(values, counts)
        return cls(mean, std if len(values) > 1 else 1.0)

    def logpdf(self, values: np.ndarray) -> np.ndarray:
        """Return the log of the normal density at each value."""
        standardised = (values - self.mean) / self.std
        return -0.5 * standardised**2 - np.log(self.std * np.sqrt(2 * np.pi))


@dataclass(frozen=True)
class Gamma:
    """A gamma distribution, which the paper uses for a shot's distance."""

    shape: float
    scale: float

    @classmethod
    def fit(cls, values: np.ndarray, counts: np.ndarray) -> Self:
        """Fit a gamma distribution to a sample by maximum likelihood."""
        values = np.maximum(values, MIN_POSITIVE_VALUE)
        mean = np.average(values, weights=counts)
        log_mean_gap = np.log(mean) - np.average(np.log(values), weights=counts)
        shape = _solve_for_shape(lambda shape: log_mean_gap + digamma(shape) - np.log(shape))
        return cls(shape, mean / shape)

    def logpdf(self, values: np.ndarray) -> np.ndarray:
        """Return the log of the gamma density at each value."""
        scaled = np.maximum(values, MIN_POSITIVE_VALUE) / self.scale
        return (self.shape - 1) * np.log(scaled) - scaled - gammaln(self.shape) - np.log(self.scale)


@dataclass(frozen=True)
class Weibull:
    """A Weibull distribution, which the paper uses for a shot's angle."""

    shape: float
    scale: float

    @classmethod
    def fit(cls, values: np.ndarray, counts: np.ndarray) -> Self:
        """Fit a Weibull distribution to a sample by maximum likelihood."""
        values = np.maximum(values, MIN_POSITIVE_VALUE)
        max_value = values[-1]
        logs = np.log(values / max_value)  # relative to the largest, so that no power overflows
        frequencies = counts / counts.sum()
        mean_log = frequencies @ logs

        def compute_score(shape: float) -> float:
            powers = frequencies * np.exp(shape * logs)
            return powers @ logs / powers.sum() - 1 / shape - mean_log

        shape = _solve_for_shape(compute_score)
        mean_power = frequencies @ np.exp(shape * logs)
        return cls(shape, scale=max_value * mean_power ** (1 / shape))

    def logpdf(self, values: np.ndarray) -> np.ndarray:
        """Return the log of the Weibull density at each value."""
        logs = np.log(np.maximum(values, MIN_POSITIVE_VALUE) / self.scale)
        power = np.exp(np.minimum(self.shape * logs, MAX_EXPONENT))
        return np.log(self.shape / self.scale) + (self.shape - 1) * logs - power


@dataclass(frozen=True)
class WeightedUniform:
    """The density of a shot's minute: uniform over regulation, and uniform over five minutes of overtime.

    These are the paper's equations 5 and 6. The two fields are the log densities.
    """

    regulation: float
    overtime: float

    @classmethod
    def fit(cls, values: np.ndarray, counts: np.ndarray) -> Self:
        """Fit both log densities from the relative frequencies of regulation and overtime shots."""
        in_overtime = values > REGULATION_MINUTES
        regulation_share, overtime_share = compute_log_frequencies(
            np.bincount(in_overtime, counts, minlength=2)
        )
        overtime_minutes = MAX_MINUTE - REGULATION_MINUTES
        return cls(regulation_share - np.log(REGULATION_MINUTES), overtime_share - np.log(overtime_minutes))

    def logpdf(self, values: np.ndarray) -> np.ndarray:
        """Return the log density of a shot at each of these minutes of the game."""
        return np.where(values > REGULATION_MINUTES, self.overtime, self.regulation)


def _compute_mean_and_std(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """Return a sample's mean and its standard deviation, without Bessel's correction."""
    mean = np.average(values, weights=counts)
    variance = np.average((values - mean) ** 2, weights=counts)
    return mean, np.sqrt(variance)


def _compute_interquartile_range(values: np.ndarray, counts: np.ndarray) -> float:
    """Return the distance between a sample's quartiles, each interpolated between the two nearest ranks."""
    ranks = (counts.sum() - 1) * np.array([0.25, 0.75])
    cumulative_counts = np.cumsum(counts)
    lower_values = values[np.searchsorted(cumulative_counts, np.floor(ranks), "right")]
    upper_values = values[np.searchsorted(cumulative_counts, np.ceil(ranks), "right")]
    lower_quartile, upper_quartile = lower_values + ranks % 1 * (upper_values - lower_values)
    return upper_quartile - lower_quartile


def _solve_for_shape(compute_score: Callable[[float], float]) -> float:
    """Return the maximum-likelihood shape: the root of the increasing function `compute_score`.

    A constant sample has no root and gets `MAX_SHAPE`.
    """
    if compute_score(MAX_SHAPE) > 0:
        return brentq(compute_score, MIN_SHAPE, MAX_SHAPE, xtol=1e-10)
    return MAX_SHAPE


PARAMETRIC_DENSITIES: dict[str, type[Density]] = {
    "angle": Weibull,
    "distance": Gamma,
    "height": Normal,
    "minute": WeightedUniform,
    "weight": Normal,
}


class NaiveBayes(ShotModel):
    """Base class of the naive Bayes classifiers of shots on goal. A subclass fits the densities.

    A predictor that is null, absent or at an unseen level is omitted from that shot's likelihood. After `fit`,
    `densities_[name]` holds a continuous predictor's densities for saves and for goals, and
    `log_frequencies_[name]` a categorical predictor's log frequencies among saves and goals, by level.
    """

    def __init__(self, predictors: Sequence[str] = PREDICTORS) -> None:
        self.predictors = predictors

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Fit each predictor's class-conditional distributions to the shot table `X` and the labels `y`."""
        outcomes = self._validate_labels(y).astype(int)
        value_counts = {}
        for name in validate_predictors(self.predictors):
            if name in X:
                predictor = EncodedPredictor.from_column(X[name])
                value_counts[name] = (predictor.values, predictor.count_by_group(outcomes, CLASS_COUNT))
        return self.fit_counts(np.bincount(outcomes), value_counts)

    def fit_counts(self, class_counts: np.ndarray, value_counts: Mapping[str, ValueCounts]) -> Self:
        """Fit the model from sufficient statistics.

        `class_counts` holds the numbers of saves and goals. Each entry of `value_counts` has one row per class.
        """
        saves, goals = class_counts
        self.prior_ = np.log(goals / saves)
        self.densities_: dict[str, list[Density]] = {}
        self.log_frequencies_: dict[str, dict[str, np.ndarray]] = {}
        for name, (values, counts_by_outcome) in value_counts.items():
            is_known_for_both_outcomes = counts_by_outcome.any(axis=1).all()
            if not is_known_for_both_outcomes:
                continue
            if name in CONTINUOUS_PREDICTORS:
                samples = [(values[counts > 0], counts[counts > 0]) for counts in counts_by_outcome]
                self.densities_[name] = self._fit_densities(name, samples)
            else:
                is_observed = counts_by_outcome.any(axis=0)
                log_frequencies = np.column_stack(
                    [compute_log_frequencies(counts[is_observed]) for counts in counts_by_outcome]
                )
                self.log_frequencies_[name] = dict(zip(values[is_observed], log_frequencies, strict=True))
        return self

    def compute_log_likelihood_ratios(self, name: str, predictor: EncodedPredictor) -> np.ndarray:
        """Return the goal-to-save log likelihood ratio of each of `predictor.values`, followed by 0 for null."""
        if name in self.densities_:
            save_density, goal_density = self.densities_[name]
            save_log_likelihood = save_density.logpdf(predictor.values)
            goal_log_likelihood = goal_density.logpdf(predictor.values)
        else:
            frequencies_by_level = self.log_frequencies_.get(name, {})
            log_frequencies = [frequencies_by_level.get(level, (0, 0)) for level in predictor.values]
            save_log_likelihood, goal_log_likelihood = np.array(log_frequencies).reshape(-1, CLASS_COUNT).T
        return np.append(goal_log_likelihood - save_log_likelihood, 0.0)

    def decision_function(self, X: pd.DataFrame) -> np.ndarray:
        """Return each shot's log odds: `prior_` plus the log likelihood ratio of each non-null predictor."""
        check_is_fitted(self)
        logits = np.full(len(X), self.prior_)
        for name in [*self.densities_, *self.log_frequencies_]:
            if name in X:
                predictor = EncodedPredictor.from_column(X[name])
                logits += self.compute_log_likelihood_ratios(name, predictor)[predictor.codes]
        return logits

    def _fit_densities(self, name: str, samples: list[ValueCounts]) -> list[Density]:
        """Fit a continuous predictor's density among saves and its density among goals, from a sample of each."""
        raise NotImplementedError


class EmpiricalNaiveBayes(NaiveBayes):
    """Naive Bayes shot model with a kernel density for each continuous predictor (the paper's section 3.1).

    Parameters
    ----------
    predictors : sequence of str
        The columns to use. Default: the paper's twelve.
    shared_bandwidth : bool, default True
        Use the larger of the two classes' bandwidths for both. False is the paper's method, with one per class. Saves
        are more numerous, so their density then has higher peaks at integer heights, which biases the goal
        probability downward.

    Examples
    --------
    >>> from salad.shots.naive_bayes import EmpiricalNaiveBayes
    >>> shots = pd.DataFrame({"distance": [8, 12, 15, 40, 45, 60]})
    >>> model = EmpiricalNaiveBayes(["distance"]).fit(shots, [1, 1, 1, 0, 0, 0])
    >>> model.predict(pd.DataFrame({"distance": [10, 50]})).tolist()
    [1, 0]
    """

    def __init__(self, predictors: Sequence[str] = PREDICTORS, shared_bandwidth: bool = True) -> None:
        super().__init__(predictors)
        self.shared_bandwidth = shared_bandwidth

    def _fit_densities(self, name: str, samples: list[ValueCounts]) -> list[Density]:
        bandwidth = max(estimate_bandwidth(*sample) for sample in samples) if self.shared_bandwidth else None
        return [KernelDensity.fit(values, counts, bandwidth) for values, counts in samples]


class ParametricNaiveBayes(NaiveBayes):
    """Naive Bayes shot model with a parametric density for each continuous predictor (the paper's section 3.2).

    The distributions are those of the paper's Table 3.2.1, fitted by maximum likelihood.

    Parameters
    ----------
    predictors : sequence of str
        The columns to use. Default: the paper's twelve.

    Examples
    --------
    >>> from salad.shots.naive_bayes import ParametricNaiveBayes
    >>> shots = pd.DataFrame({"distance": [8, 12, 15, 40, 45, 60]})
    >>> model = ParametricNaiveBayes(["distance"]).fit(shots, [1, 1, 1, 0, 0, 0])
    >>> model.predict(pd.DataFrame({"distance": [10, 50]})).tolist()
    [1, 0]
    """

    def _fit_densities(self, name: str, samples: list[ValueCounts]) -> list[Density]:
        return [PARAMETRIC_DENSITIES[name].fit(values, counts) for values, counts in samples]
