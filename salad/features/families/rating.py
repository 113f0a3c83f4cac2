"""The `rating` features: Elo, and K, a team's offence and defence from four Kalman filters.

Elo uses FiveThirtyEight's published formula and constants for the NHL.
"""

import numpy as np
import pandas as pd
from numba import njit

from salad.features.family import Family
from salad.features.history import History
from salad.features.lineups import Lineups
from salad.features.summaries.team_games import ATTEMPTS_PER_SHOT, GOALS_PER_SHOT

AVERAGE_ELO = 1500  # ratings are computed as points above this
ELO_SEASON_CARRYOVER = 0.7
_ELO_K_FACTOR = 6.0
_HOME_ICE_POINTS = 50.0
_PLAYOFF_MULTIPLIER = 1.25
_POINTS_PER_LOGIT = 400 / np.log(10)
# The update is linear in the log of the goal margin.
_MARGIN_SLOPE = 0.6686
_MARGIN_INTERCEPT = 0.8048
# Autocorrelation adjustment: a favourite's expected margin is larger, so its update is discounted.
_FAVOURITE_BASE = 2.05
_FAVOURITE_DISCOUNT_PER_POINT = 0.001


def compute_elo_probability(difference: np.ndarray, neutral: np.ndarray, playoff: np.ndarray) -> np.ndarray:
    """Return the home win probability, given the home-minus-away Elo `difference`."""
    adjusted_difference = difference + _HOME_ICE_POINTS * (1 - neutral)
    multiplier = 1 + (_PLAYOFF_MULTIPLIER - 1) * playoff
    return 1 / (1 + np.exp(-adjusted_difference * multiplier / _POINTS_PER_LOGIT))


_compute_elo_probability_jit = njit(cache=True)(compute_elo_probability)


@njit(cache=True)
def compute_elo_ratings(
    games: np.ndarray,
    team: np.ndarray,
    season: np.ndarray,
    neutral: np.ndarray,
    playoff: np.ndarray,
    margin: np.ndarray,
) -> np.ndarray:
    """Return each team's postgame Elo rating, in points above average.

    The result and all arguments except `games` have one row per team and game. `games` holds each game's home and
    away row indices, in chronological order.
    """
    postgame_ratings = np.zeros(len(team))
    rating = np.zeros(len(team))
    last_season = np.zeros(len(team))
    for home, away in games:
        for row in (home, away):
            rating[team[row]] *= ELO_SEASON_CARRYOVER ** (season[row] - last_season[team[row]])
            last_season[team[row]] = season[row]
        p_home = _compute_elo_probability_jit(
            rating[team[home]] - rating[team[away]], neutral[home], playoff[home]
        )
        winner_difference = _POINTS_PER_LOGIT * np.log(p_home / (1 - p_home)) * np.sign(margin[home])
        margin_weight = _MARGIN_SLOPE * np.log(abs(margin[home])) + _MARGIN_INTERCEPT
        weight = (
            margin_weight
            * _FAVOURITE_BASE
            / (_FAVOURITE_DISCOUNT_PER_POINT * winner_difference + _FAVOURITE_BASE)
        )
        residual = (margin[home] > 0) - p_home
        update = _ELO_K_FACTOR * weight * residual
        rating[team[home]] += update
        rating[team[away]] -= update
        postgame_ratings[home] = rating[team[home]]
        postgame_ratings[away] = rating[team[away]]
    return postgame_ratings


OFFENCE, DEFENCE = range(2)
# The league level and home advantage are running means with a minimum learning rate, so that they track trends.
_MIN_LEAGUE_LEARNING_RATE = 0.002
_MIN_HOME_LEARNING_RATE = 0.0004
_HOME_ADVANTAGE_PRIOR_ROWS = 100
_HOME_ADVANTAGE_SHARE = 0.5  # added for the home team and subtracted for the away team


@njit(cache=True)
def run_kalman_filter(
    games: np.ndarray,
    team: np.ndarray,
    season: np.ndarray,
    neutral: np.ndarray,
    observed: np.ndarray,
    process_variance: float,
    season_start_variance: float,
    season_carryover: float,
) -> np.ndarray:
    """Return each team's postgame offence and defence, in units of `observed` above the league level.

    The result and all arrays except `games` have one row per team and game. `games` holds each game's home and away
    row indices, in chronological order. The covariance is diagonal, and variances are relative to the observation
    noise of one game.
    """
    postgame_ratings = np.zeros((len(team), 2))
    rating = np.zeros((len(team), 2))
    variance = np.zeros((len(team), 2))
    last_season = np.zeros(len(team))
    league_level = 0.0
    home_advantage = 0.0
    observation_count = 0
    for home, away in games:
        for row in (home, away):
            if season[row] > last_season[team[row]]:
                rating[team[row]] *= season_carryover ** (season[row] - last_season[team[row]])
                variance[team[row]] = season_start_variance
                last_season[team[row]] = season[row]
            variance[team[row]] += process_variance

        for row, opponent_row, advantage_share in (
            (home, away, _HOME_ADVANTAGE_SHARE),
            (away, home, -_HOME_ADVANTAGE_SHARE),
        ):
            if np.isnan(observed[row]):
                continue
            if observation_count == 0:
                league_level = observed[row]
            observation_count += 1
            offence = (team[row], OFFENCE)
            defence = (team[opponent_row], DEFENCE)
            home_ice = advantage_share * (1 - neutral[row])
            expected = league_level + home_ice * home_advantage + rating[offence] - rating[defence]
            residual = observed[row] - expected

            total_variance = 1 + variance[offence] + variance[defence]
            offence_gain = variance[offence] / total_variance
            defence_gain = variance[defence] / total_variance
            rating[offence] += offence_gain * residual
            rating[defence] -= defence_gain * residual
            variance[offence] *= 1 - offence_gain
            variance[defence] *= 1 - defence_gain

            league_level += max(1 / observation_count, _MIN_LEAGUE_LEARNING_RATE) * residual
            home_learning_rate = max(
                1 / (observation_count + _HOME_ADVANTAGE_PRIOR_ROWS), _MIN_HOME_LEARNING_RATE
            )
            home_advantage += home_learning_rate * home_ice / _HOME_ADVANTAGE_SHARE**2 * residual

        for row in (home, away):
            postgame_ratings[row] = rating[team[row]]
    return postgame_ratings


ELO_INPUTS = ["diff.rating.elo", "game.neutral_site", "game.playoff"]
# The observed count of each Kalman filter, and the value of one unit in goals.
FILTERED_COUNTS = {
    "goals": ("goals_net", 1.0),
    "shots": ("even_shots_best", GOALS_PER_SHOT),
    "attempts": ("corsi_best", GOALS_PER_SHOT / ATTEMPTS_PER_SHOT),
    "xg": ("xg_best", 1.0),
}


def predict_elo_baseline(features: pd.DataFrame) -> np.ndarray:
    """Return the home win probability from the `ELO_INPUTS` columns of `features`."""
    difference, neutral, playoff = features[ELO_INPUTS].to_numpy(float).T
    return compute_elo_probability(difference, neutral, playoff)


class RatingFamily(Family):
    """The Elo and K ratings of each team, precomputed for every game in one pass over the history."""

    cause = "team"

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self.filter_parameters = history.config.weights["k"]
        rows = history.teams.rows
        sorted_rows = rows.sort_values(["date", "game_id", "is_home"], ascending=[True, True, False]).index
        games = sorted_rows.to_numpy().reshape(-1, 2)  # home and away row indices
        team = history.teams.entities.get_indexer(rows["team"])
        season = rows["season"].to_numpy(float, copy=True)
        neutral = rows["neutral_site"].to_numpy(float, copy=True)
        playoff = rows["playoff"].to_numpy(float, copy=True)

        goal_margin = rows["goals_all_for"] - rows["goals_all_against"]
        shootout_margin = 2 * rows["wins_for"] - 1
        margin = goal_margin.mask(goal_margin == 0, shootout_margin).to_numpy(float, copy=True)
        self.elo = compute_elo_ratings(games, team, season, neutral, playoff, margin)

        self.filter_states = {}
        for name, (count, goal_value) in FILTERED_COUNTS.items():
            parameters = self.filter_parameters[name]
            self.filter_states[name] = run_kalman_filter(
                games,
                team,
                season,
                neutral,
                observed=rows[f"{count}_for"].to_numpy(float) * goal_value,
                process_variance=float(parameters["drift_per_game"]),
                season_start_variance=float(parameters["variance_in_autumn"]),
                season_carryover=float(parameters["summer_keeps"]),
            )

    def __call__(self, teams: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
        """Return the ratings of each row of `teams`. They do not depend on `lineups`."""
        return self.compute_features(teams)

    def compute_features(self, teams: pd.DataFrame) -> pd.DataFrame:
        """Return the ratings of each `team` from games before `as_of`, or 0 for a team without games.

        Elo is in points above average. K and its components are in goals per game above average.
        """
        window = self.history.teams.before(teams["team"], teams["as_of"])
        offseason_count = self.history.season - window.latest(window.rows["season"].astype(float))
        ratings = {"elo": window.latest(self.elo) * ELO_SEASON_CARRYOVER**offseason_count}
        for component, column in {"offence": OFFENCE, "defence": DEFENCE}.items():
            combined = 0
            for name, parameters in self.filter_parameters.items():
                rating = (
                    window.latest(self.filter_states[name][:, column])
                    * parameters["summer_keeps"] ** offseason_count
                )
                ratings[f"{name}_{component}"] = rating
                combined += rating * parameters["weight"]
            ratings[f"k_{component}"] = combined
        for name in (*FILTERED_COUNTS, "k"):
            ratings[name] = ratings[f"{name}_offence"] + ratings[f"{name}_defence"]
        ratings["form"] = (ratings["shots"] + ratings["attempts"]) / 2
        return pd.DataFrame(ratings).fillna(0)
