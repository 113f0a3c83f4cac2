"""The `roster` features: rates and ratings aggregated over the skaters in a lineup.

Two misleading feature names are retained because configs and stored runs contain them: `roster.value` is the
lineup's WAR in goals per game, and `roster.war` is the skaters' mean forecast rating.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from salad.features.family import Family
from salad.features.history import History
from salad.features.lineups import DEFENCE_MINUTES, FORWARD_MINUTES, LIKELY_PLAYER_PROBABILITY, Lineups
from salad.features.skater_rates import USUAL_MINUTES
from salad.features.skater_ratings import FORECAST_RATING, SkaterRatings
from salad.hockey.games import SIDE_KEY
from salad.hockey.rules import SKATERS_DRESSED

FORECAST_RATING_FEATURE = "war"
WAR_GOALS_FEATURE = "value"
POSITION_FEATURES = [FORECAST_RATING_FEATURE, "impact", "stars.decay100", "minutes.decay25", "age"]

# Below these counts a lineup is incomplete, and its skaters' usual minutes are not rescaled.
MIN_FORWARDS = 10
MIN_DEFENCEMEN = 5
PROBABILITY_TOLERANCE = 0.01


class RosterFamily(Family):
    """The rates, ratings and ages of each team's skaters, averaged over the lineup."""

    cause = "lineup"

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self.skater_ratings = SkaterRatings(history)

    def __call__(self, teams: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
        """Return the features of each row of `teams`, or NaN for a side that is not in `lineups`."""
        skaters = lineups.skaters.merge(teams[[*SIDE_KEY, "as_of"]].reset_index(names="side"))
        return self.compute_features(skaters, len(teams), lineups.minutes)

    def compute_features(
        self, skaters: pd.DataFrame, lineup_count: int, minutes_overrides: Mapping[int, float]
    ) -> pd.DataFrame:
        """Return one row of features per lineup, weighting each skater by `probability`.

        `skaters` has `player_id`, `is_defence`, `probability`, `as_of`, and the lineup index as `side`. With
        `minutes_overrides`, the weights are also multiplied by the resulting ratio of ice time.
        """
        side = skaters["side"]
        probability = skaters["chance"]
        ratings = self.skater_ratings(skaters)
        weight = probability * compute_minutes_ratio(skaters, ratings, minutes_overrides)
        by_skater = ratings.drop(columns=USUAL_MINUTES)
        by_skater.columns = by_skater.columns.str.replace(FORECAST_RATING, FORECAST_RATING_FEATURE)

        blocks = [_compute_weighted_means(side, by_skater, weight, lineup_count)]
        for group, is_member in {
            "forwards": ~skaters["is_defence"],
            "defence": skaters["is_defence"],
        }.items():
            means = _compute_weighted_means(
                side, by_skater[POSITION_FEATURES], weight * is_member, lineup_count
            )
            blocks.append(means.add_suffix(f".{group}"))
        blocks.append(self._compute_lineup_war(skaters, ratings, lineup_count, minutes_overrides))
        max_rating = ratings[FORECAST_RATING][probability >= LIKELY_PLAYER_PROBABILITY].groupby(side).max()
        return pd.concat(blocks, axis=1).join(max_rating.rename(f"{FORECAST_RATING_FEATURE}.best"))

    def _compute_lineup_war(
        self,
        skaters: pd.DataFrame,
        ratings: pd.DataFrame,
        lineup_count: int,
        minutes_overrides: Mapping[int, float],
    ) -> pd.DataFrame:
        """Return each lineup's WAR and its components in goals per game, at projected ice time."""
        goals = self.skater_ratings.compute_war_components(ratings, skaters).add_prefix(
            f"{WAR_GOALS_FEATURE}_"
        )
        goals[WAR_GOALS_FEATURE] = goals.sum(axis=1)
        minutes_ratio = project_minutes(skaters, ratings, minutes_overrides) / ratings["minutes.decay25"]
        goals = goals.mul(minutes_ratio.where(np.isfinite(minutes_ratio), 1), axis=0)
        return SKATERS_DRESSED * _compute_weighted_means(
            skaters["side"], goals, skaters["chance"], lineup_count
        )


def project_minutes(
    skaters: pd.DataFrame, rates: pd.DataFrame, minutes_overrides: Mapping[int, float] | None = None
) -> pd.Series:
    """Return each skater's ice time conditional on dressing, or the value in `minutes_overrides`.

    The usual minutes in `rates` are scaled to sum to the available minutes of each side and position.
    """
    is_defence = skaters["is_defence"]
    probability = skaters["chance"]
    fixed_minutes = skaters["player_id"].map(minutes_overrides or {}).astype(float)
    usual_minutes = rates[USUAL_MINUTES].astype(float).where(fixed_minutes.isna())
    by_skater = pd.DataFrame(
        {"dressed": probability, "usual": usual_minutes * probability, "fixed": fixed_minutes * probability}
    )
    totals = by_skater.groupby([skaters["side"], is_defence]).transform("sum")

    available_minutes = (np.where(is_defence, DEFENCE_MINUTES, FORWARD_MINUTES) - totals["fixed"]).clip(
        lower=0
    )
    min_skaters = np.where(is_defence, MIN_DEFENCEMEN, MIN_FORWARDS)
    is_complete = totals["dressed"] >= min_skaters - PROBABILITY_TOLERANCE
    return fixed_minutes.fillna(usual_minutes * (available_minutes / totals["usual"]).where(is_complete, 1))


def compute_minutes_ratio(
    skaters: pd.DataFrame, rates: pd.DataFrame, minutes_overrides: Mapping[int, float]
) -> pd.Series:
    """Return the ratio of each skater's projected ice time with `minutes_overrides` to that without."""
    if not minutes_overrides:
        return pd.Series(1.0, skaters.index)
    return (project_minutes(skaters, rates, minutes_overrides) / project_minutes(skaters, rates)).fillna(1)


def _compute_weighted_means(
    groups: pd.Series, values: pd.DataFrame, weights: pd.Series, group_count: int
) -> pd.DataFrame:
    """Return the weighted mean of each column of `values` per group, ignoring NaN.

    `groups` holds indices from 0 to `group_count - 1`.
    """
    rows = np.arange(len(groups))
    weight_by_group = sparse.csr_array(
        (weights.to_numpy(np.float32), (groups, rows)), shape=(group_count, len(rows))
    )
    array = np.ascontiguousarray(values.to_numpy(np.float32))
    with np.errstate(invalid="ignore"):
        means = weight_by_group @ array / (weight_by_group @ np.ones((len(rows), 1), np.float32))
        # Masking is slow, and most seasons have few columns with NaN.
        has_nan = np.isnan(means).any(axis=0)
        incomplete = array[:, has_nan]
        is_known = ~np.isnan(incomplete)
        means[:, has_nan] = weight_by_group @ np.where(is_known, incomplete, 0) / (weight_by_group @ is_known)
    return pd.DataFrame(means, columns=values.columns)
