"""Pre-game features from results alone, for any league: Elo, margin ratings, form and rest.

A game's features use earlier dates only, so neither game of a doubleheader sees the other. Each rating runs with a
grid of parameters, and each season weights them by how well they predicted the earlier seasons.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from salad.features.matrix import build_side_blocks
from salad.models.inference import LOGITS_PER_PROBABILITY
from salad.models.member import NEUTRAL_SITE
from salad.numerics.losses import compute_logit_losses
from salad.numerics.solvers import fit_ridge_logistic

CARRYOVERS = (0.5, 0.65, 0.8, 0.95)  # the fraction of a rating that survives an offseason
ELO_K_FACTORS = (2, 3, 5, 8, 12, 18, 27, 40, 60)
ELO_POINTS_PER_LOGIT = 400 / np.log(10)
TIE_MARGIN = 0.5  # of the mean margin: the size of a tie's Elo update
# The Kalman filter's variance of team strength, relative to that of one game's margin.
TEAM_VARIANCES = (0.008, 0.015, 0.03, 0.06, 0.12, 0.25, 0.5)
# The variance of a team's drift within a season, relative to that of team strength.
DRIFTS = (0.05, 0.25, 0.6, 1.5)
MARGIN_CAP_QUANTILE = 0.9
HOME_ADVANTAGE_PRIOR_GAMES = 30
HOME_ADVANTAGE_HALF_LIFE_GAMES = 1000
FORM_GAMES = 5
FORM_PRIOR_GAMES = 3  # of average results, which shrink a short record
SCHEDULE_DAYS = 7
REST_CAP_QUANTILE = 0.97


class LeagueFeatures(NamedTuple):
    """The features of a league's games, and the other values that are derived from earlier results."""

    features: pd.DataFrame
    elo: np.ndarray
    """Elo's probability of a home win, given no tie."""
    margin_cap: np.ndarray


def compute_league_features(games: pd.DataFrame) -> LeagueFeatures:
    """Return the features of `games`, a `LeagueGames.games`. The first season's are for training only."""
    margin = games["home_score"] - games["away_score"]
    decisive_margin = margin.abs().where(margin != 0)
    margin_cap = _compute_earlier_quantile(decisive_margin, games["season"], MARGIN_CAP_QUANTILE)
    capped_margin = margin.clip(-margin_cap, margin_cap).to_numpy()
    typical_margin = _compute_earlier_quantile(decisive_margin, games["season"], 0.5)
    home_advantage = _compute_home_advantage(games, capped_margin)

    sides = _split_sides(games, capped_margin)
    elo_ratings, elo_log_odds, elo = _compute_elo(games, sides, margin.to_numpy() / typical_margin)
    ratings = _compute_margin_ratings(
        games, sides, capped_margin - home_advantage * ~games["neutral_site"].to_numpy()
    ).assign(elo=elo_ratings)
    families = {"rating": ratings, "team": _compute_form(sides), "rest": _compute_rest(sides)}
    blocks = [
        block
        for family, values in families.items()
        for block in build_side_blocks(family, values, games.index, games.index + len(games), slice(None))
    ]
    # These include the current home advantage even at a neutral site, where each sub-model subtracts it.
    home, away = ratings["margin"].to_numpy().reshape(2, -1)
    by_game = pd.DataFrame(
        {
            NEUTRAL_SITE: games["neutral_site"],
            "game.expected_margin": home - away + home_advantage,
            "game.elo_log_odds": elo_log_odds,
        }
    )
    return LeagueFeatures(pd.concat([*blocks, by_game], axis=1).astype(np.float32), elo, margin_cap)


def _split_sides(games: pd.DataFrame, margin: np.ndarray) -> pd.DataFrame:
    """Return a row for each home team and then each away team, with the team as an integer code."""
    by_side = [
        games[["season", "date"]].assign(
            team=games[side],
            margin=sign * margin,
            scored=games[f"{side}_score"],
            allowed=games[f"{other}_score"],
        )
        for side, other, sign in (("home", "away", 1), ("away", "home", -1))
    ]
    sides = pd.concat(by_side, ignore_index=True)
    return sides.assign(team=pd.factorize(sides["team"])[0])


def _compute_earlier_quantile(values: pd.Series, seasons: pd.Series, quantile: float) -> np.ndarray:
    """Return for each row the `quantile` of `values` in earlier seasons. The first season uses its own."""
    first = seasons.min()
    by_season = {
        season: values[seasons < max(season, first + 1)].quantile(quantile) for season in set(seasons)
    }
    return seasons.map(by_season).fillna(1).to_numpy()


def _compute_home_advantage(games: pd.DataFrame, values: np.ndarray) -> np.ndarray:
    """Return the exponentially weighted mean of `values` in home games on earlier dates."""
    is_at_home = ~games["neutral_site"].to_numpy()
    daily = pd.DataFrame({"total": values * is_at_home, "games": is_at_home}).groupby(games["date"]).sum()
    total = weight = 0.0
    means = {}
    for date, day_total, day_games in daily.itertuples():
        means[date] = total / (weight + HOME_ADVANTAGE_PRIOR_GAMES)
        decay = 0.5 ** (day_games / HOME_ADVANTAGE_HALF_LIFE_GAMES)
        total = total * decay + day_total
        weight = weight * decay + day_games
    return games["date"].map(means).to_numpy()


def _iterate_days(games: pd.DataFrame) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield the row indices of each date's games, and whether that date starts a season."""
    last_season = None
    for (season, _), rows in sorted(games.groupby(["season", "date"]).indices.items()):
        yield rows, season != last_season
        last_season = season


def _sum_earlier_seasons(values: np.ndarray, seasons: pd.Series) -> np.ndarray:
    """Return for each row of `values` the sum of the rows in earlier `seasons`. The first season uses its own."""
    return pd.DataFrame(values).groupby(seasons).sum().cumsum().shift().bfill().loc[seasons].to_numpy()


def _compute_elo(
    games: pd.DataFrame, sides: pd.DataFrame, margin: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the Elo rating of each row of `sides`, and each game's log odds and probability of a home win.

    Both assume no tie, and the log odds ignore a neutral site.

    An update grows with the log of `margin`, which is in units of a typical one. A tie counts as half a win.
    """
    k_factor, carryover = np.array(list(product(ELO_K_FACTORS, CARRYOVERS))).T
    home, away = sides["team"].to_numpy().reshape(2, -1)
    result = (np.sign(margin) + 1) / 2
    advantage = LOGITS_PER_PROBABILITY * _compute_home_advantage(games, result - 0.5)
    home_logit = advantage * ~games["neutral_site"].to_numpy()
    margin_weight = np.log2(1 + np.where(margin == 0, TIE_MARGIN, abs(margin)))
    rating = np.zeros((sides["team"].nunique(), len(k_factor)))
    pregame = np.empty((2, len(games), len(k_factor)))
    for rows, starts_season in _iterate_days(games):
        if starts_season:
            rating *= carryover
        pregame[:, rows] = rating[home[rows]], rating[away[rows]]
        p_home = expit(home_logit[rows, None] + (pregame[0, rows] - pregame[1, rows]) / ELO_POINTS_PER_LOGIT)
        update = k_factor * margin_weight[rows, None] * (result[rows, None] - p_home)
        np.add.at(rating, home[rows], update)
        np.add.at(rating, away[rows], -update)

    logits = home_logit[:, None] + (pregame[0] - pregame[1]) / ELO_POINTS_PER_LOGIT
    best = _sum_earlier_seasons(compute_logit_losses(logits, result[:, None]), games["season"]).argmin(axis=1)
    # Elo predicts the share of points. Among decisive games the favourite wins more often than that.
    slopes = np.empty(len(games))
    for season, rows in games.groupby("season").indices.items():
        is_earlier = (games["season"] < season).to_numpy() & (margin != 0)
        season_logits = logits[:, best[rows[0]], None]
        slopes[rows] = fit_ridge_logistic(
            season_logits[is_earlier], result[is_earlier], np.ones(1), strength=10
        )
    best_logits = logits[games.index, best]
    log_odds = slopes * (best_logits - home_logit + advantage)
    return pregame[:, games.index, best].ravel(), log_odds, expit(slopes * best_logits)


def _compute_margin_ratings(games: pd.DataFrame, sides: pd.DataFrame, margin: np.ndarray) -> pd.DataFrame:
    """Return the expected `margin` of each row of `sides` against an average team, from Kalman filters.

    The filters are averaged by their likelihood in earlier seasons. `margin_fast` and `margin_slow` average only
    those with the shortest and the longest memory.
    """
    grid = np.array(list(product(TEAM_VARIANCES, DRIFTS, CARRYOVERS)))
    team_variance, drift, carryover = grid.T
    home, away = sides["team"].to_numpy().reshape(2, -1)
    team_games = sides.groupby(["season", "team"]).size().groupby("season").median()
    season_length = games["season"].map(team_games.shift(fill_value=team_games.iloc[0])).to_numpy()
    rating = np.zeros((sides["team"].nunique(), len(grid)))
    variance = np.tile(team_variance, (len(rating), 1))
    pregame = np.empty((2, len(games), len(grid)), np.float32)
    for rows, starts_season in _iterate_days(games):
        if starts_season:
            rating *= carryover
            variance = carryover**2 * variance + (1 - carryover**2) * team_variance
        teams = np.array([home[rows], away[rows]])
        pregame[:, rows] = rating[teams]
        residual = margin[rows, None] - (rating[teams[0]] - rating[teams[1]])
        gain = variance[teams] / (1 + variance[teams].sum(axis=0))
        np.add.at(rating, teams, gain * np.array([residual, -residual]))
        np.multiply.at(variance, teams, 1 - gain)
        np.add.at(variance, teams, drift * team_variance / season_length[rows[0]])

    squared_errors = _sum_earlier_seasons((margin[:, None] - pregame[0] + pregame[1]) ** 2, games["season"])
    earlier_games = _sum_earlier_seasons(np.ones(len(games)), games["season"])
    log_likelihood = -earlier_games / 2 * np.log(squared_errors.clip(np.finfo(float).tiny))
    masks = {
        "margin": np.ones(len(grid), bool),
        "margin_fast": (drift == max(DRIFTS)) & (carryover == min(CARRYOVERS)),
        "margin_slow": (drift == min(DRIFTS)) & (carryover == max(CARRYOVERS)),
    }
    return pd.DataFrame(
        {
            name: (pregame[:, :, mask] * softmax(log_likelihood[:, mask], axis=1)).sum(axis=2).ravel()
            for name, mask in masks.items()
        }
    )


def _compute_form(sides: pd.DataFrame) -> pd.DataFrame:
    """Return the mean results of each row's team: this `season`, in its `last5` dates, and in the `prior` season."""
    daily_scores = sides.groupby("date")["scored"].agg(["sum", "size"])
    earlier_scores = daily_scores.cumsum().shift()
    league_score = sides["date"].map(earlier_scores["sum"] / earlier_scores["size"])
    results = pd.DataFrame(
        {
            "win_rate": np.sign(sides["margin"]) / 2,
            "margin": sides["margin"],
            "scored": sides["scored"] - league_score,
            "allowed": sides["allowed"] - league_score,
            "games": 1,
        }
    )
    season_index = pd.Series(pd.factorize(sides["season"])[0], name="season")
    keys = [sides["team"], season_index, sides["date"]]
    daily = results.groupby(keys).sum()
    earlier = daily.groupby(["team", "season"]).cumsum().groupby(["team", "season"]).shift(fill_value=0)
    recent = earlier - earlier.groupby(["team", "season"]).shift(FORM_GAMES, fill_value=0)
    rows = pd.MultiIndex.from_arrays(keys)
    prior_rows = pd.MultiIndex.from_arrays([sides["team"], season_index - 1])
    totals = {
        "season": earlier.reindex(rows),
        "last5": recent.reindex(rows),
        "prior": daily.groupby(["team", "season"]).sum().reindex(prior_rows, fill_value=0),
    }
    features = {
        f"{name}.{window}": (total[name] / (total["games"] + FORM_PRIOR_GAMES)).to_numpy()
        for window, total in totals.items()
        for name in results.columns.drop("games")
    }
    return pd.DataFrame(
        features | {"is_new": (totals["prior"]["games"].to_numpy() == 0) & (season_index > 0)}
    )


def _compute_rest(sides: pd.DataFrame) -> pd.DataFrame:
    """Return the rest of each row's team, from the dates of its earlier games. A season opener has full rest."""
    days = sides["date"].to_numpy("datetime64[D]").astype(int)
    days_since_game = pd.Series(np.nan, sides.index)
    recent_games = np.zeros(len(sides))
    for rows in sides.groupby(["team", "season"]).indices.values():
        played = np.sort(days[rows])
        earlier_count = np.searchsorted(played, days[rows])
        days_since_game.iloc[rows] = np.where(earlier_count, days[rows] - played[earlier_count - 1], np.nan)
        recent_games[rows] = earlier_count - np.searchsorted(played, days[rows] - SCHEDULE_DAYS + 1)
    full_rest = _compute_earlier_quantile(days_since_game, sides["season"], REST_CAP_QUANTILE)
    return pd.DataFrame(
        {
            "days": np.fmin(days_since_game, full_rest),
            "back_to_back": days_since_game == 1,
            f"games_in_{SCHEDULE_DAYS - 1}_days": recent_games,
        }
    )
