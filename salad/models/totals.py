"""The totals model, which forecasts a game's total goals from both lineups, both goalies and league scoring."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from salad.models.config import GOALIE_RATING, TEAM_FEATURES, TotalsConfig
from salad.models.member import PLAYOFF, compute_recency_weights

LEAGUE_GOALS = "home.league.goals"  # the league's recent goals per team and game
SIDES = ("home", "away")
DEFAULT_TOTAL = 5.8  # goals in a game, for when the league's recent scoring is unknown
MAX_Z_SCORE = 4


def get_totals_columns(team_features: Sequence[str]) -> list[str]:
    """Return the feature matrix columns that a totals model on `team_features` uses."""
    team_columns = [f"{side}.{name}" for side in SIDES for name in team_features]
    return [*team_columns, PLAYOFF, LEAGUE_GOALS]


INPUTS = get_totals_columns(TEAM_FEATURES)


@dataclass(frozen=True)
class TotalsModel:
    """A fitted ridge regression that forecasts the total goals in a game.

    It regresses the final total, less the league's recent average, on the sums of the two teams' standardised
    ratings.
    """

    team_features: list[str]
    input_means: np.ndarray
    input_deviations: np.ndarray
    slopes: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, features: pd.DataFrame, games: pd.DataFrame, config: TotalsConfig) -> Self:
        """Fit the totals model to past games, given their features and each one's `season` and `total`."""
        by_team = _get_inputs_by_team(features, config.features)
        both_teams = pd.DataFrame(np.concatenate(by_team))
        means = both_teams.mean().fillna(0).to_numpy()
        deviations = both_teams.std().where(lambda deviation: deviation > 0, 1).to_numpy()

        design = np.column_stack(
            [_sum_standardised_inputs(by_team, means, deviations), np.ones(len(features))]
        )
        residual_total = games["total"].to_numpy() - _get_league_total(features)
        weighted_transpose = design.T * compute_recency_weights(games["season"], config.season_weight)
        # An input is the sum of two standardised ratings, so each game adds about 2 to its diagonal entry.
        gram = weighted_transpose @ design + 2 * config.penalty * np.eye(design.shape[1])
        *slopes, intercept = np.linalg.solve(gram, weighted_transpose @ residual_total)

        if GOALIE_RATING in config.features:
            goalie_index = config.features.index(GOALIE_RATING)
            slopes[goalie_index] = min(
                slopes[goalie_index], -config.least_goalie_effect * deviations[goalie_index]
            )
        return cls(config.features, means, deviations, np.array(slopes), intercept)

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        """Return the expected total goals for each row of `features`."""
        by_team = _get_inputs_by_team(features, self.team_features)
        inputs = _sum_standardised_inputs(by_team, self.input_means, self.input_deviations)
        return _get_league_total(features) + self.intercept + inputs @ self.slopes


def _get_inputs_by_team(features: pd.DataFrame, team_features: list[str]) -> np.ndarray:
    """Return the unscaled `team_features` as an array indexed by side (home, away), game and feature."""
    columns_by_side = [[f"{side}.{name}" for name in team_features] for side in SIDES]
    return np.array([features[[*columns, PLAYOFF]].to_numpy(float) for columns in columns_by_side])


def _sum_standardised_inputs(by_team: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Standardise `by_team` with `means` and `deviations`, impute NaN with 0, and sum over both teams."""
    standardised = np.nan_to_num((by_team - means) / deviations)
    # Unlike clipping, tanh is strictly monotonic.
    bounded = MAX_Z_SCORE * np.tanh(standardised / MAX_Z_SCORE)
    return bounded.sum(axis=0)


def _get_league_total(features: pd.DataFrame) -> np.ndarray:
    """Return the league's recent mean total goals for each row of `features`, or `DEFAULT_TOTAL` if missing."""
    return (2 * features[LEAGUE_GOALS].astype(float)).fillna(DEFAULT_TOTAL).to_numpy()
