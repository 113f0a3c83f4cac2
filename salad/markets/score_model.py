"""The model of 60-minute scores, fitted on earlier dates only.

1. Exponentially weighted means give the scoring rates of the league and of each team.
2. Two Poissons are reweighted by margin and by total. The margin weights capture the excess of ties and the effect
   of empty-net goals. The weight on the squared total makes totals underdispersed.
3. That grid is adjusted to a game's `p_home` and expected total. A shift adds to both teams' log scoring rates. A
   tilt adds to the home team's and subtracts from the away team's.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, logit, softmax

from salad.hockey.teams import get_franchises


class Smoothing(NamedTuple):
    """The half-life, in games, of an exponentially weighted mean, and the weight of its prior."""

    half_life: float
    prior_games: float
    """The weight of the prior, which does not decay."""


_LEAGUE_SMOOTHING = Smoothing(400, 10)
_TEAM_SMOOTHING = Smoothing(60, 60)
_PLAYOFF_SMOOTHING = Smoothing(400, 200)
_SHOOTOUT_SMOOTHING = Smoothing(150, 5)  # in games that go past regulation
PRIOR_GOALS = 5.5
PRIOR_SHOOTOUT_SHARE = 0.5
MEAN_OVERTIME_RATE = 0.23  # each adds a goal to the final score


def compute_prior_ewma(
    values: np.ndarray, dates: np.ndarray, days: np.ndarray, smoothing: Smoothing, prior: float | np.ndarray
) -> np.ndarray:
    """Return, for each of `days`, the exponentially weighted mean of `values` on earlier `dates`, which are sorted."""
    decay = 0.5 ** (1 / smoothing.half_life)
    prior_game_counts = np.searchsorted(dates, days)
    weight = (1 - decay**prior_game_counts) / (1 - decay) + smoothing.prior_games
    deviations = np.reshape(values - prior, (len(values), int(np.prod(values.shape[1:]))))
    running_sums = pd.DataFrame(deviations, dtype=float).ewm(halflife=smoothing.half_life).sum().to_numpy()
    sums = np.insert(running_sums, 0, 0, axis=0)[prior_game_counts]
    return prior + (sums / weight[:, None]).reshape(len(days), *values.shape[1:])


def get_regulation_scores(games: pd.DataFrame) -> np.ndarray:
    """Return the home and away goals of each game after 60 minutes."""
    final = games[["home_score", "away_score"]].to_numpy(int)
    return np.where((games["decided_in"] == "REG").to_numpy()[:, None], final, final.min(axis=1)[:, None])


def estimate_league_goals(history: pd.DataFrame, days: np.ndarray) -> np.ndarray:
    """Return the expected 60-minute total of an average regular-season game on each of `days`."""
    regular = history[~history["playoff"]]
    totals = get_regulation_scores(regular).sum(axis=1)
    return compute_prior_ewma(totals, regular["date"].to_numpy(), days, _LEAGUE_SMOOTHING, PRIOR_GOALS)


def estimate_shootout_share(history: pd.DataFrame, days: np.ndarray) -> np.ndarray:
    """Return the share of regular-season overtimes that reach a shootout, as of each of `days`."""
    tied_games = history[~history["playoff"] & (history["decided_in"] != "REG")]
    shootout = (tied_games["decided_in"] == "SO").to_numpy(float)
    return compute_prior_ewma(
        shootout, tied_games["date"].to_numpy(), days, _SHOOTOUT_SMOOTHING, PRIOR_SHOOTOUT_SHARE
    )


def estimate_game_goals(history: pd.DataFrame, fixtures: pd.DataFrame) -> np.ndarray:
    """Return each fixture's expected 60-minute total: the league mean, scaled by attack and defence ratings."""
    dates = history["date"].to_numpy()
    days = fixtures["date"].to_numpy()
    relative_goals = get_regulation_scores(history) / (estimate_league_goals(history, dates)[:, None] / 2)
    in_playoffs = history["playoff"].to_numpy()

    def estimate_playoff_factor(games: pd.DataFrame) -> np.ndarray:
        totals = relative_goals[in_playoffs].mean(axis=1)
        factor = compute_prior_ewma(
            totals, dates[in_playoffs], games["date"].to_numpy(), _PLAYOFF_SMOOTHING, 1
        )
        return np.where(games["playoff"], factor, 1)

    # One row for each side of each game, holding goals for and against.
    for_and_against = (
        np.stack([relative_goals, relative_goals[:, ::-1]], axis=1)
        / estimate_playoff_factor(history)[:, None, None]
    )
    history_teams = _list_franchises(history)
    fixture_teams = _list_franchises(fixtures)
    rows_by_team = history_teams.groupby(history_teams).indices
    rates = np.ones((len(fixture_teams), 2))
    for team, fixture_rows in fixture_teams.groupby(fixture_teams).indices.items():
        if (rows := rows_by_team.get(team)) is not None:
            values = for_and_against.reshape(-1, 2)[rows]
            rates[fixture_rows] = compute_prior_ewma(
                values, dates[rows // 2], days[fixture_rows // 2], _TEAM_SMOOTHING, 1
            )
    attack, defence = rates.reshape(-1, 2, 2).transpose(2, 0, 1)
    return (
        estimate_league_goals(history, days)
        * estimate_playoff_factor(fixtures)
        * (attack * defence[:, ::-1]).mean(axis=1)
    )


def _list_franchises(games: pd.DataFrame) -> pd.Series:
    codes = pd.Series(games[["home", "away"]].to_numpy().ravel())
    return get_franchises(codes, games["season"].to_numpy().repeat(2))


GRID_SIZE = 16  # goals from 0 to 15 for each side
HOME_GOALS, AWAY_GOALS = np.indices((GRID_SIZE, GRID_SIZE))
TOTAL = HOME_GOALS + AWAY_GOALS
MARGIN = HOME_GOALS - AWAY_GOALS
_SHAPE_SMOOTHING = Smoothing(1500, 100)
_TYPICAL_TILT = 0.11
_MAX_SHAPE_ITERATIONS = 12
_SHAPE_TOLERANCE = 1e-9
_FEATURES = np.stack([TOTAL, (TOTAL - 6) ** 2 / 10, *(abs(MARGIN) == goals for goals in range(5))], axis=-1)
_PRIOR_WEIGHTS = np.array([np.log(PRIOR_GOALS / 2), 0, 0.3, -0.2, 0, 0.2, 0])
_POISSON = -gammaln(HOME_GOALS + 1) - gammaln(AWAY_GOALS + 1)


def fit_even_grids(history: pd.DataFrame, days: np.ndarray) -> np.ndarray:
    """Return, for each of `days`, the 60-minute score distribution of two average teams."""
    unique_days, day_indices = np.unique(days, return_inverse=True)
    features = _FEATURES.reshape(GRID_SIZE**2, -1)
    # Differences in strength widened the historical margins. Fitting a mixture of tilts removes that effect.
    uneven = (_POISSON + np.log(np.cosh(_TYPICAL_TILT * MARGIN))).ravel()
    prior = softmax(uneven + features @ _PRIOR_WEIGHTS) @ features
    observed = _FEATURES[tuple(get_regulation_scores(history).clip(max=GRID_SIZE - 1).T)]
    means = compute_prior_ewma(observed, history["date"].to_numpy(), unique_days, _SHAPE_SMOOTHING, prior)
    weights = _fit_log_weights(uneven + features @ _PRIOR_WEIGHTS, features, means) + _PRIOR_WEIGHTS

    return softmax(_POISSON.ravel() + weights @ features.T, axis=1).reshape(-1, GRID_SIZE, GRID_SIZE)[
        day_indices
    ]


def _fit_log_weights(base: np.ndarray, features: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the maximum-likelihood log weights, under which the mean of `features` equals each row of `means`."""
    feature_count = features.shape[1]
    products = (features[:, :, None] * features[:, None, :]).reshape(len(features), -1)
    weights = np.zeros_like(means)
    for _ in range(_MAX_SHAPE_ITERATIONS):
        cells = softmax(base + weights @ features.T, axis=1)
        fitted = cells @ features
        covariance = (cells @ products).reshape(-1, feature_count, feature_count) - fitted[
            :, :, None
        ] * fitted[:, None, :]
        step = np.linalg.solve(covariance, (means - fitted)[..., None])[..., 0]
        weights += step / np.maximum(1, abs(step).max(axis=1, keepdims=True))
        if abs(step).max(initial=0) < _SHAPE_TOLERANCE:
            break
    return weights


_MAX_TILT_ITERATIONS = 60
_MAX_TILT_STEP = 0.5
_TILT_TOLERANCE = 1e-10
_SOLVABLE_P_HOME = (0.05, 0.95)  # beyond these, no scoring rates give both the chance and a low total

# What is summed over a grid: the final total, the three results after 60 minutes, and the grid itself.
_OUTCOMES = np.stack([TOTAL + (MARGIN == 0), MARGIN > 0, MARGIN < 0, MARGIN == 0, np.ones_like(TOTAL)])
_FINAL_TOTAL, _WIN, _LOSS, _TIE, _MASS = range(len(_OUTCOMES))
# Each outcome is summed as it is, then times the total and times the margin, which give its two derivatives.
_FACTORS = np.stack([np.ones_like(TOTAL), TOTAL, MARGIN])
_BASIS = (_FACTORS[:, None] * _OUTCOMES).reshape(-1, GRID_SIZE**2).T.astype(float)


def tilt_grids(
    even: np.ndarray, p_home: np.ndarray, total: np.ndarray, shootout: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each game's 60-minute grid, and its probability of a home win after regulation ends tied.

    `shootout` is the share of tied games that reach a shootout.
    """
    grids, tilt = _solve_tilts(even, p_home.clip(*_SOLVABLE_P_HOME), total, shootout)
    return _rescale_grids(p_home, grids, _compute_p_home_if_tied(tilt, shootout))


def _compute_p_home_if_tied(tilt: np.ndarray, shootout: np.ndarray) -> np.ndarray:
    """Return the probability of a home win from a tie: by scoring rates in overtime, and 0.5 in a shootout."""
    return (1 - shootout) * expit(2 * tilt) + shootout / 2


def _solve_tilts(
    even: np.ndarray, p_home: np.ndarray, total: np.ndarray, shootout: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the grids that match `p_home` and `total`, and their tilts, by Newton's method."""
    shift = np.zeros(len(even))
    tilt = np.zeros(len(even))
    goals = np.arange(GRID_SIZE)
    for _ in range(_MAX_TILT_ITERATIONS):
        grids = even * np.exp(np.outer(shift + tilt, goals))[:, :, None]
        grids *= np.exp(np.outer(shift - tilt, goals))[:, None, :]
        sums = (grids.reshape(-1, GRID_SIZE**2) @ _BASIS).T.reshape(len(_FACTORS), len(_OUTCOMES), -1)
        mass = sums[0, _MASS]
        mean = sums[0] / mass
        slope = (sums[1:] - mean * sums[1:, [_MASS]]) / mass  # by the shift, then by the tilt

        p_home_if_tied = _compute_p_home_if_tied(tilt, shootout)
        win = mean[_WIN] + mean[_TIE] * p_home_if_tied
        loss = mean[_LOSS] + mean[_TIE] * (1 - p_home_if_tied)
        residual = np.column_stack([total - mean[_FINAL_TOTAL], logit(p_home) - np.log(win / loss)])
        if np.abs(residual).max(initial=0) < _TILT_TOLERANCE:
            break

        win_slope = slope[:, _WIN] + slope[:, _TIE] * p_home_if_tied
        win_slope[1] += mean[_TIE] * (1 - shootout) * 2 * expit(2 * tilt) * expit(-2 * tilt)
        jacobian = np.stack([slope[:, _FINAL_TOTAL], win_slope / (win * loss)]).transpose(2, 0, 1)
        step = np.linalg.solve(jacobian, residual[..., None])[..., 0]
        step /= np.maximum(1, np.abs(step).max(axis=1, keepdims=True) / _MAX_TILT_STEP)
        shift += step[:, 0]
        tilt += step[:, 1]
    return grids / mass[:, None, None], tilt


def _rescale_grids(
    p_home: np.ndarray, grids: np.ndarray, p_home_if_tied: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `grids` and `p_home_if_tied` with wins and losses rescaled to match `p_home` exactly."""
    win = np.tensordot(grids, MARGIN > 0) + np.tensordot(grids, MARGIN == 0) * p_home_if_tied
    win_scale = p_home / win
    loss_scale = (1 - p_home) / (1 - win)
    tie_scale = win_scale * p_home_if_tied + loss_scale * (1 - p_home_if_tied)
    scales = np.column_stack([loss_scale, tie_scale, win_scale])[:, np.sign(MARGIN) + 1]
    return grids * scales, win_scale * p_home_if_tied / tie_scale
