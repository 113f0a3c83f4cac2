"""Price arithmetic on arrays. A price is an American moneyline unless named otherwise; NaN is unknown."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from salad.utils.errors import InputError, suggest_choice

DEFAULT_DEVIG = "odds-ratio"
# Implied probabilities sum to about 1.04 on the winner, to just under 1 for the best of many books, and to
# about 0.83 for 60-minute prices with the draw left out.
PLAUSIBLE_TOTALS = (0.95, 1.15)


def to_decimal(american: ArrayLike) -> np.ndarray:
    """Return the decimal price of each moneyline: what a winning stake of 1 returns, the stake included."""
    american = np.asarray(american, dtype=float)
    size = np.where(np.abs(american) >= 100, np.abs(american), np.nan)
    return 1 + np.where(american > 0, size / 100, 100 / size)


def fair_american(p: ArrayLike) -> np.ndarray:
    """Return the moneyline at which a bet that wins with probability `p` breaks even."""
    p = np.asarray(p, dtype=float)
    p = np.where((p > 0) & (p < 1), p, np.nan)
    return np.where(p > 0.5, -100 * p / (1 - p), 100 * (1 - p) / p)


def sum_implied_probabilities(*prices: ArrayLike) -> np.ndarray:
    """Return the sum of the outcomes' implied probabilities: 1 plus the bookmaker's margin."""
    return np.sum([1 / to_decimal(price) for price in prices], axis=0)


def is_complete(*prices: ArrayLike) -> np.ndarray:
    """Return whether `prices` can be the prices of all of a market's outcomes. False where any is unknown."""
    total = sum_implied_probabilities(*prices)
    return (total >= PLAUSIBLE_TOTALS[0]) & (total <= PLAUSIBLE_TOTALS[1])


def _devig_odds_ratio(home: np.ndarray, away: np.ndarray) -> np.ndarray:
    """Shift both sides' logits by the same amount, which takes more of the margin from a long shot."""
    return 1 / (1 + np.sqrt((1 / home - 1) / (1 / away - 1)))


def _devig_proportional(home: np.ndarray, away: np.ndarray) -> np.ndarray:
    return home / (home + away)


def _devig_power(home: np.ndarray, away: np.ndarray) -> np.ndarray:
    """Raise both implied probabilities to the power at which they sum to 1.

    That sum is convex in the power, so Newton's method from 0 never overshoots.
    """
    k = np.zeros_like(home + away)
    for _ in range(40):
        excess = home**k + away**k - 1
        slope = home**k * np.log(home) + away**k * np.log(away)
        k = k - excess / slope
    return home**k


def _devig_shin(home: np.ndarray, away: np.ndarray) -> np.ndarray:
    """With two outcomes, Shin's model takes the same amount of the margin from each side."""
    return home - (home + away - 1) / 2


_METHODS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "odds-ratio": _devig_odds_ratio,
    "proportional": _devig_proportional,
    "power": _devig_power,
    "shin": _devig_shin,
}


def devig(home_ml: ArrayLike, away_ml: ArrayLike, method: str = DEFAULT_DEVIG) -> np.ndarray:
    """Return the home team's win probability, with the margin removed by `method`."""
    return devig_implied(1 / to_decimal(home_ml), 1 / to_decimal(away_ml), method)


def devig_implied(implied: np.ndarray, other_implied: np.ndarray, method: str) -> np.ndarray:
    """Return one side's probability without the margin, from both sides' implied probabilities."""
    check_devig_method(method)
    return _METHODS[method](implied, other_implied)


def check_devig_method(method: str) -> None:
    """Raise `InputError` if `method` is not a de-vig method."""
    if method not in _METHODS:
        raise InputError(f"'{method}' is not a way to de-vig. {suggest_choice(method, _METHODS)}")
