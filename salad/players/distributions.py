"""The distribution of each player statistic given its mean. Shape parameters were tuned on seasons up to 2019-20."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betainc, pdtrc

from salad.data.odds.prices import fair_american
from salad.utils.errors import InputError, suggest_choice

STATISTICS = ("shots", "goals", "assists", "points", "saves", "blocks")
MAX_LINE = 100
# Negative binomial shape parameters. The distribution tends to a Poisson as the shape increases.
SHOTS_SHAPE = 40.0
BLOCKS_SHAPE = 10.0
SAVES_SHAPE = 60.0
PULLED_SAVES_SHAPE = 5.0
# A starter is pulled from about one game in twenty, and then makes 45% of a whole game's saves.
P_PULLED = 0.055
PULLED_SAVES_SHARE = 0.45
PUSH_DECIMALS = 12  # rounding makes the push probability exactly 0 on a half line


def compute_p_over(mean: ArrayLike, statistic: str, line: float) -> np.ndarray:
    """Return the probability that `statistic` exceeds `line`, for each expected count in `mean`.

    Shots and blocks are negative binomial, saves are a mixture of two negative binomials, and the others are Poisson.
    """
    means = np.asarray(mean, float)
    count = np.floor(line)
    if count < 0:
        return np.where(np.isnan(means), np.nan, 1.0)
    if statistic == "shots":
        return _compute_negative_binomial_tail(means, SHOTS_SHAPE, count)
    if statistic == "blocks":
        return _compute_negative_binomial_tail(means, BLOCKS_SHAPE, count)
    if statistic == "saves":
        return _compute_saves_tail(means, count)
    return pdtrc(count, means)


def validate_player_line(line: float) -> None:
    """Raise `InputError` unless `line` is from 0 to `MAX_LINE`."""
    if not 0 <= line <= MAX_LINE:
        raise InputError(f"A player's line is from 0 to {MAX_LINE}, not {line:g}.")


def price_players(players: pd.DataFrame, statistic: str, line: float) -> pd.DataFrame:
    """Price the over and the under of one line for each player, conditional on the player playing.

    Parameters
    ----------
    players : DataFrame
        The result of `project_players`.
    statistic : {"shots", "goals", "assists", "points", "saves", "blocks"}
        The statistic to price. Players without a projection of it are omitted.
    line : float
        The line, from 0 to 100. An integer line can push.

    Returns
    -------
    DataFrame
        One row per player and game, with `game_id`, `team`, `player_id`, `name`, `chance` (the probability of
        playing), `mean`, `statistic`, `line`, `p_over`, `p_push`, `p_under`, and the fair prices `over_american` and
        `under_american`.

    Raises
    ------
    SaladError
        If `statistic` is unknown or `line` is out of range.

    Examples
    --------
    >>> players = pd.DataFrame(
    ...     {"game_id": [1], "team": "TOR", "player_id": 2, "name": "Skater", "chance": 1.0, "goals": 0.5}
    ... )
    >>> prices = salad.price_players(players, "goals", 0.5)
    >>> prices[["p_over", "over_american"]].round(3).to_dict("records")
    [{'p_over': 0.393, 'over_american': 154.0}]
    """
    if statistic not in STATISTICS:
        raise InputError(f"'{statistic}' is not a statistic. {suggest_choice(statistic, STATISTICS)}")
    validate_player_line(line)
    columns = ["game_id", "team", "player_id", "name", "chance", statistic]
    rows = players.loc[players[statistic].notna(), columns]
    max_under_count = np.ceil(line) - 1
    p_over = compute_p_over(rows[statistic], statistic, line)
    p_under = 1 - compute_p_over(rows[statistic], statistic, max_under_count)
    p_push = (1 - p_over - p_under).round(PUSH_DECIMALS) + 0.0  # adding 0.0 turns -0.0 into 0.0
    return rows.rename(columns={statistic: "mean"}).assign(
        statistic=statistic,
        line=line,
        p_over=p_over,
        p_push=p_push,
        p_under=p_under,
        over_american=np.round(fair_american(p_over / (p_over + p_under))),
        under_american=np.round(fair_american(p_under / (p_over + p_under))),
    )


def _compute_negative_binomial_tail(mean: np.ndarray, shape: float, count: float) -> np.ndarray:
    """Return P(X > `count`) for a negative binomial X with `mean` and `shape`."""
    return betainc(count + 1, shape, mean / (shape + mean))


def _compute_saves_tail(mean: np.ndarray, count: float) -> np.ndarray:
    """Return P(saves > `count`) for a starter with `mean` saves, mixing complete games and replacements."""
    mean_if_finishes = mean / (1 - P_PULLED * (1 - PULLED_SAVES_SHARE))
    mean_if_pulled = mean_if_finishes * PULLED_SAVES_SHARE
    over_if_finishes = _compute_negative_binomial_tail(mean_if_finishes, SAVES_SHAPE, count)
    over_if_pulled = _compute_negative_binomial_tail(mean_if_pulled, PULLED_SAVES_SHAPE, count)
    return (1 - P_PULLED) * over_if_finishes + P_PULLED * over_if_pulled
