"""Skater ratings: WAR, the forecast rating, and the on-ice impact that both include.

Both ratings are weighted sums of rates above replacement level, in wins per 82 games. WAR is published, and its
weights predict on-ice goals. The forecast rating is only a model input: its weights predict winners, which favours
scorers. On-ice impact is a ridge regression of five-on-five expected goals on stints, which are intervals with
the same ten skaters on the ice.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numba import njit
from scipy.linalg import cho_factor, cho_solve

from salad.features.history import History
from salad.features.skater_rates import PROSPECT_AGES, SkaterRates
from salad.features.summaries.player_games import STINT_SKATERS
from salad.features.timeline import to_day_numbers
from salad.hockey.calendar import USUAL_SEASON_GAMES
from salad.hockey.rules import FULL_STRENGTH

GOALS_PER_WIN = 5.5
WINS_PER_GOAL_PER_GAME = USUAL_SEASON_GAMES / GOALS_PER_WIN

# The WAR components that are computed from rates. `aging` is computed from age.
WAR_COMPONENTS = ("even_offence", "finishing", "power_play", "even_defence", "penalty_kill", "penalties")
WAR_SUBTOTALS = {
    "offence": ["even_offence", "finishing", "power_play"],
    "defence": ["even_defence", "penalty_kill"],
    "even_strength": ["even_offence", "even_defence"],
    "special_teams": ["power_play", "penalty_kill"],
}
# `war` is the sum of the next five columns.
WAR_COLUMNS = [
    "war",
    "even_strength",
    "finishing",
    "special_teams",
    "penalties",
    "aging",
    "offence",
    "defence",
    "even_offence",
    "power_play",
    "even_defence",
    "penalty_kill",
]


FORECAST_RATING = "forecast_rating"
FORECAST_RATING_COMPONENTS = ("even_strength", "finishing", "special_teams", "penalties")
FIVE_ON_FIVE_SHARE = 0.82
MIN_MINUTES = 5


class SkaterRatings:
    """A lookup of WAR, forecast rating and on-ice impact by skater and date within `history.season`."""

    def __init__(self, history: History) -> None:
        self.history = history
        # A config's keys for these weights match the names of the roster features.
        self.forecast_weights = history.config.weights["war"]
        self.war_weights = history.config.weights["value"]
        self.rates = SkaterRates(history)
        prior = partial(_estimate_prior_impact, self.rates, self.forecast_weights["box_score_prior"])
        self.impact = OnIceImpact(history, prior)

    def __call__(self, skaters: pd.DataFrame) -> pd.DataFrame:
        """Return each skater's rates, `forecast_rating` and its components, `impact` and `age`.

        `skaters` has `player_id`, `is_defence` and `as_of`. Only games before `as_of` are used.
        """
        weights = self.forecast_weights
        rates = self.rates(skaters)
        age = self.history.get_ages(skaters["player_id"], skaters["as_of"])
        prior_impact = self.rates.compute_weighted_sum(weights["box_score_prior"], rates, skaters)
        residual_impact = self.impact.get_residual_impact(skaters["player_id"], skaters["as_of"])
        impact = prior_impact + residual_impact * _estimate_five_on_five_hours(rates)

        goals = pd.DataFrame(
            {
                component: self.rates.compute_weighted_sum(weights[component], rates, skaters)
                for component in FORECAST_RATING_COMPONENTS
            }
        )
        goals["even_strength"] += weights["impact"] * impact
        years_to_prime = weights["prime_age"] - age.clip(
            min=max(PROSPECT_AGES)
        )  # the rate prior covers younger ages
        goals["aging"] = weights["goals_lost_per_year"] * np.nan_to_num(years_to_prime)

        ratings = (goals * WINS_PER_GOAL_PER_GAME).add_prefix(f"{FORECAST_RATING}_")
        ratings[FORECAST_RATING] = ratings.sum(axis=1)
        ratings["impact"] = impact
        ratings["age"] = age
        return rates.join(ratings.astype(np.float32))

    def compute_war_components(self, ratings: pd.DataFrame, skaters: pd.DataFrame) -> pd.DataFrame:
        """Return each skater's WAR components, in goals per game above replacement at usual ice time.

        `ratings` is the result of calling this object with `skaters`.
        """
        weights = self.war_weights
        goals = pd.DataFrame(
            {
                component: self.rates.compute_weighted_sum(weights[component], ratings, skaters)
                for component in WAR_COMPONENTS
            }
        )
        for component, weight in weights["impact"].items():
            goals[component] += weight * ratings["impact"].to_numpy()
        goals["aging"] = weights["goals_lost_per_year"] * np.nan_to_num(weights["prime_age"] - ratings["age"])
        return goals.set_axis(skaters.index)

    def compute_war(self, skaters: pd.DataFrame) -> pd.DataFrame:
        """Return `WAR_COLUMNS` and the expected `stars` per game for each of `skaters`.

        `penalty_kill` requires play-by-play data, and is NaN without it.
        """
        ratings = self(skaters)
        components = self.compute_war_components(ratings, skaters) * WINS_PER_GOAL_PER_GAME
        subtotals = {name: components[columns].sum(axis=1) for name, columns in WAR_SUBTOTALS.items()}
        table = components.assign(war=components.sum(axis=1), **subtotals)[WAR_COLUMNS]
        table["penalty_kill"] = table["penalty_kill"].where(ratings["xg_pk.decay100"].notna())
        return table.assign(stars=ratings["stars.decay100"])


def _estimate_prior_impact(
    skater_rates: SkaterRates, weights: dict[str, float], player_ids: np.ndarray, day: pd.Timestamp
) -> np.ndarray:
    """Estimate the on-ice impact per hour of `player_ids` from their box scores before `day`."""
    skaters = pd.DataFrame({"player_id": player_ids, "as_of": day})
    window = skater_rates.games.before(skaters["player_id"], skaters["as_of"])
    skaters["is_defence"] = window.latest(window.rows["is_defence"].astype(float)) == 1
    rates = skater_rates(skaters)
    return skater_rates.compute_weighted_sum(weights, rates, skaters) / _estimate_five_on_five_hours(rates)


def _estimate_five_on_five_hours(rates: pd.DataFrame) -> np.ndarray:
    """Estimate each skater's five-on-five hours per game from the total minutes in `rates`."""
    return np.fmax(rates["minutes.decay25"].to_numpy(), MIN_MINUTES) / 60 * FIVE_ON_FIVE_SHARE


HALF_LIFE_DAYS = 400
REFIT_DAYS = 28
MIN_HOURS = 0.1  # a skater with fewer decayed hours keeps the prior
PRIOR_HOURS = 6.0  # the ridge penalty, as the prior's weight in hours

ImpactPrior = Callable[[np.ndarray, pd.Timestamp], np.ndarray]
"""A function from player ids and a date to their prior impact per hour."""


class OnIceImpact:
    """A lookup of on-ice impact by skater and date, from a regression that is refitted every `REFIT_DAYS`."""

    def __init__(self, history: History, prior: ImpactPrior) -> None:
        self.history = history
        self.prior = prior
        self._coefficients_by_day: dict[int, pd.Series] = {}

    @cached_property
    def _regression(self) -> StintRegression:
        """The regression on the history's stints, which are loaded only on a cache miss."""
        return StintRegression(self.history.load_summaries("stints"), self.prior)

    def get_residual_impact(self, player_ids: pd.Series, dates: pd.Series) -> np.ndarray:
        """Return the expected goals per hour above the prior for `player_ids`, from the last fit before `dates`.

        The result is 0 for a player without stints.
        """
        fit_days = to_day_numbers(dates) // REFIT_DAYS * REFIT_DAYS
        impact = np.zeros(len(player_ids))
        for day in np.unique(fit_days).tolist():
            is_fit_day = fit_days == day
            impact[is_fit_day] = self._get_coefficients(day).reindex(player_ids[is_fit_day], fill_value=0)
        return impact

    def _get_coefficients(self, day: int) -> pd.Series:
        """Return the regression's coefficients for the day number `day`, from memory or the cache if present."""
        if day not in self._coefficients_by_day:
            self._coefficients_by_day[day] = self.history.get_or_compute(
                __name__, day, lambda: self._regression.fit(day)
            )
        return self._coefficients_by_day[day]


class StintRegression:
    """A ridge regression of each stint's net expected goals on its skaters, shrunk toward `prior`.

    The normal equations are accumulated, so that a fit for a later day adds only the newer stints.
    """

    def __init__(self, stints: pd.DataFrame, prior: ImpactPrior) -> None:
        stints = stints.sort_values("date", kind="stable")
        self.prior = prior
        self.days = to_day_numbers(stints["date"])
        codes, self.player_ids = pd.factorize(stints[STINT_SKATERS].to_numpy().ravel(), sort=True)
        self.skaters = codes.reshape(-1, len(STINT_SKATERS))
        # Weights grow with the date instead of decaying, so that the sums can be accumulated incrementally.
        weight = np.exp2((self.days - self.days[:1]) / HALF_LIFE_DAYS)
        self.hours = stints["seconds"].to_numpy() * weight / 3600
        self.net_xg = stints["xg"].to_numpy() * weight
        self._clear_sums()

    def _clear_sums(self) -> None:
        """Reset the normal equations to zero stints."""
        player_count = len(self.player_ids)
        self._gram = np.zeros((player_count, player_count))
        self._moments = np.zeros(player_count)
        self._stint_count = 0

    def _accumulate_stints(self, stint_count: int) -> None:
        """Update the normal equations to contain exactly the first `stint_count` stints."""
        if stint_count < self._stint_count:
            self._clear_sums()
        new_stints = slice(self._stint_count, stint_count)
        _add_stints(
            self._gram,
            self._moments,
            self.skaters[new_stints],
            self.hours[new_stints],
            self.net_xg[new_stints],
        )
        self._stint_count = stint_count

    def fit(self, day: int) -> pd.Series:
        """Return each skater's expected goals per hour above the prior, from the stints before day number `day`."""
        stint_count = int(np.searchsorted(self.days, day))
        if not stint_count:
            return pd.Series(dtype=float)
        self._accumulate_stints(stint_count)

        decay = np.exp2((self.days[0] - day) / HALF_LIFE_DAYS)
        active = np.flatnonzero(decay * self._gram.diagonal() > MIN_HOURS)
        player_ids = self.player_ids[active]
        prior = self.prior(player_ids, pd.Timestamp(day, unit="D"))

        penalty = PRIOR_HOURS / decay  # on the scale of the undecayed sums
        gram = self._gram.take(active, axis=0).take(active, axis=1)
        gram[np.diag_indices_from(gram)] += penalty
        moments = self._moments[active] + penalty * prior
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        return pd.Series(cho_solve(factor, moments, check_finite=False) - prior, player_ids)


@njit(cache=True)
def _add_stints(
    gram: np.ndarray, moments: np.ndarray, skaters: np.ndarray, hours: np.ndarray, net_xg: np.ndarray
) -> None:
    """Add stints to the normal equations: X'Wy to `moments`, and the lower triangle of X'WX to `gram`.

    A stint's row of X is +1 for its five home skaters and -1 for its five away skaters.
    """
    for stint in range(len(skaters)):
        for slot in range(2 * FULL_STRENGTH):
            skater = skaters[stint, slot]
            is_home = slot < FULL_STRENGTH
            moments[skater] += net_xg[stint] if is_home else -net_xg[stint]
            gram[skater, skater] += hours[stint]
            for other_slot in range(slot):
                are_teammates = is_home == (other_slot < FULL_STRENGTH)
                other = skaters[stint, other_slot]
                product = hours[stint] if are_teammates else -hours[stint]
                # A feed can list one skater twice, and then both triangles' terms fall on the diagonal.
                gram[max(skater, other), min(skater, other)] += product * (1 + (skater == other))
