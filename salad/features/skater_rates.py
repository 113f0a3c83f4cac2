"""Exponentially weighted per-game rates of each skater, across seasons and teams, shrunk toward an age prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.features.config import key_by_feature_name
from salad.features.history import History
from salad.features.timeline import RatioStatistics, Timeline

# The prior strength in games, for each half-life in games.
PRIOR_GAMES = {8: 2, 25: 6, 100: 15}
REPLACEMENT_GAMES = 30  # skaters with fewer games in a season define replacement level
# Teenagers in the league are above replacement level. The prior is the mean teenager rate at the first of these
# ages, and decreases linearly to replacement level at the second.
PROSPECT_AGES = (18, 22)
# The age prior applies to ice time and shots only. Applying it to scoring increases the winner's log loss.
PROSPECT_COUNTS = (
    "minutes",
    "minutes_5v5",
    "minutes_pp",
    "minutes_pk",
    "shots",
    "attempts",
    "own_xg",
    "shot_volume",
)
TEENAGER_AGE_LIMIT = 20
TEENAGER_PRIOR_GAMES = 100  # the sample size at which the teenager offset is shrunk by half
# Ice time also has a short half-life, because the last few games best predict a skater's role.
ROLE_COUNTS = ("minutes", "minutes_pp")
ROLE_HALF_LIFE = 2
ROLE_PRIOR_GAMES = 0.2
# Usual ice time is a weighted mean over these half-lives. Its prior is weak because a few games identify a role.
USUAL_MINUTES = "usual_minutes"
USUAL_MINUTES_WEIGHTS = {2: 0.45, 8: 0.35, 25: 0.2}
USUAL_MINUTES_PRIOR_GAMES = 0.5
RECORDED_COUNTS = (
    "goals",
    "assists",
    "first_assists",
    "shots",
    "attempts",
    "own_xg",
    "pp_goals",
    "plus_minus",
    "pim",
    "hits",
    "blocks",
    "giveaways",
    "takeaways",
    "stars",
    "minors",
)


class _Priors(NamedTuple):
    """The prior rates of a skater without games. Each field has one row for forwards and one for defencemen."""

    replacement: np.ndarray
    """A replacement skater's rate of each count, or NaN where earlier seasons did not record it."""
    teenager_offsets: np.ndarray
    """The mean teenager rate minus `replacement` for `PROSPECT_COUNTS`, and 0 for other counts."""

    def compute_rates(self, is_defence: pd.Series, age: np.ndarray) -> np.ndarray:
        """Return the prior rates for each pair of `is_defence` and `age`. A NaN age gives replacement level."""
        position = is_defence.to_numpy(int)
        prospect_weight = np.nan_to_num(np.interp(age, PROSPECT_AGES, [1, 0]))
        return self.replacement[position] + prospect_weight[:, None] * self.teenager_offsets[position]


class _SeasonRates(NamedTuple):
    """Every skater's rates after each game of a season, and after the skater's last earlier game."""

    names: list[str]
    games: Timeline
    rates: np.ndarray
    """A row for each row of `games`, and a column for each count and half-life, then one for usual ice time."""
    priors: _Priors


class SkaterRates:
    """A lookup of per-game rates by skater and date within `history.season`.

    A column is named by its count and its half-life in games, as in `goals.decay100`. The last column is
    `usual_minutes`, from which ice time is projected.
    """

    def __init__(self, history: History) -> None:
        season_rates = history.get_or_compute(__name__, "rates", lambda: _compute_season_rates(history))
        self.history = history
        self.names = season_rates.names
        self.games = season_rates.games
        self._rates = season_rates.rates
        self._priors = season_rates.priors

        windows = [(name, half_life) for half_life in PRIOR_GAMES for name in self.names]
        windows += [(name, ROLE_HALF_LIFE) for name in ROLE_COUNTS]
        count_by_column = {f"{name}.decay{half_life}": name for name, half_life in windows}
        count_by_column[USUAL_MINUTES] = "minutes"
        self.columns = pd.Index(count_by_column)
        self._count_indices = [self.names.index(name) for name in count_by_column.values()]

    def __call__(self, skaters: pd.DataFrame) -> pd.DataFrame:
        """Return the rates of each `player_id` in `skaters` before `as_of`, or the prior if it has no games.

        A rate is NaN if neither the skater's games nor earlier seasons recorded its count.
        """
        window = self.games.before(skaters["player_id"], skaters["as_of"])
        has_played = window.games > 0
        rates = np.empty((len(skaters), len(self.columns)), np.float32)
        rates[has_played] = self._rates[window.stop[has_played] - 1]

        new_skaters = skaters[~has_played]
        age = self.history.get_ages(new_skaters["player_id"], new_skaters["as_of"])
        rates[~has_played] = self._priors.compute_rates(new_skaters["is_defence"], age)[
            :, self._count_indices
        ]
        return pd.DataFrame(rates, columns=self.columns, copy=False)

    def compute_weighted_sum(
        self, weights: dict[str, float], rates: pd.DataFrame, skaters: pd.DataFrame
    ) -> np.ndarray:
        """Return the sum of `weights` times each skater's `rates` above replacement, treating NaN as 0."""
        position = skaters["is_defence"].to_numpy(int)
        terms = []
        for name, weight in key_by_feature_name(weights).items():
            count = name.partition(".")[0]
            replacement = np.nan_to_num(self._priors.replacement[position, self.names.index(count)])
            terms.append(weight * np.nan_to_num(rates[name].to_numpy() - replacement))
        return np.sum(terms, axis=0, dtype=float)


def _compute_season_rates(history: History) -> _SeasonRates:
    """Compute every skater's postgame rates for all queries within `history.season`."""
    rows = history.skaters.rows
    season = history.season
    ratios = RatioStatistics.from_terms(
        {name: (values, 1) for name, values in _build_game_counts(history).items()}
    )
    priors = _fit_priors(history, ratios)

    window = history.skaters.build_postgame_windows(season)
    latest_games = rows[["player_id", "date", "is_defence"]].iloc[window.stop - 1]
    age = history.get_ages(latest_games["player_id"], latest_games["date"])
    prior_rates = priors.compute_rates(latest_games["is_defence"], age)
    # The numerators and denominators of one game at the prior rates. A NaN rate has zero weight.
    prior_game = np.hstack([np.nan_to_num(prior_rates), ~np.isnan(prior_rates)])

    def compute_shrunk_rates(columns: list[int] | slice, half_life: int, prior_games: float) -> np.ndarray:
        """Return the decayed rates from `columns` of `ratios.terms`, with `prior_games` of the prior added."""
        sums = window.decayed(ratios.terms[:, columns], half_life, season)
        return ratios.divide_sums(sums + prior_games * prior_game[:, columns])

    rates = [compute_shrunk_rates(slice(None), half_life, games) for half_life, games in PRIOR_GAMES.items()]
    rates.append(
        compute_shrunk_rates(_get_term_indices(ratios, ROLE_COUNTS), ROLE_HALF_LIFE, ROLE_PRIOR_GAMES)
    )
    usual_minutes = [
        weight
        * compute_shrunk_rates(_get_term_indices(ratios, ["minutes"]), half_life, USUAL_MINUTES_PRIOR_GAMES)
        for half_life, weight in USUAL_MINUTES_WEIGHTS.items()
    ]
    rates.append(np.sum(usual_minutes, axis=0))
    return _SeasonRates(
        names=ratios.names,
        games=Timeline(latest_games, "player_id"),
        rates=np.hstack(rates, dtype=np.float32),
        priors=priors,
    )


def _get_term_indices(ratios: RatioStatistics, names: Sequence[str]) -> list[int]:
    """Return the column indices in `ratios.terms` of the numerators of `names`, then of their denominators."""
    numerators = [ratios.names.index(name) for name in names]
    return numerators + [column + len(ratios.names) for column in numerators]


def _fit_priors(history: History, ratios: RatioStatistics) -> _Priors:
    """Estimate the rates of replacement-level skaters and of teenagers from the seasons before `history.season`."""
    rows = history.skaters.rows
    is_earlier = rows["season"] < history.season
    games_in_season = rows.groupby(["player_id", "season"])["game_id"].transform("size")
    is_replacement = is_earlier & (games_in_season < REPLACEMENT_GAMES)
    is_teenager = is_earlier & (history.get_ages(rows["player_id"], rows["date"]) < TEENAGER_AGE_LIMIT)

    replacement = []
    teenager_offsets = []
    for position_mask in (~rows["is_defence"], rows["is_defence"]):
        replacement_rates = ratios.divide_sums(ratios.compute_mean_terms(is_replacement & position_mask))
        teenager_rates = ratios.divide_sums(ratios.compute_mean_terms(is_teenager & position_mask))
        teenager_game_count = (is_teenager & position_mask).sum()
        shrinkage_weight = teenager_game_count / (teenager_game_count + TEENAGER_PRIOR_GAMES)
        replacement.append(replacement_rates)
        teenager_offsets.append(shrinkage_weight * np.nan_to_num(teenager_rates - replacement_rates))
    return _Priors(np.array(replacement), np.array(teenager_offsets) * np.isin(ratios.names, PROSPECT_COUNTS))


def _build_game_counts(history: History) -> dict[str, pd.Series]:
    """Return the numerator of each skater rate for every skater game in `history`."""
    rows = history.skaters.rows
    is_defence = rows["is_defence"]
    game_fraction = rows["toi_seconds"] / 3600

    def subtract_league_rate(count: str, exposure: str, mask: pd.Series | bool = True) -> pd.Series:
        """Return the column `count` minus `exposure` times the league rate of the rows in `mask`."""
        rate = history.compute_league_rate(rows, rows[count] * mask, rows[exposure] * mask)
        return rows[count] - rows[exposure] * rate

    defence_shooting = subtract_league_rate("goals", "shots", mask=is_defence)
    forward_shooting = subtract_league_rate("goals", "shots", mask=~is_defence)
    counts = {name: rows[name] for name in RECORDED_COUNTS}
    counts |= {
        "minutes": rows["toi_seconds"] / 60,
        "minutes_5v5": rows["seconds_5v5"] / 60,
        "minutes_pp": rows["seconds_pp"] / 60,
        "minutes_pk": rows["seconds_pk"] / 60,
        "finishing": subtract_league_rate("own_goals", "own_xg"),
        "shooting": defence_shooting.where(is_defence, forward_shooting),
        "scoring": subtract_league_rate("goals", "toi_seconds"),
        "playmaking": subtract_league_rate("assists", "toi_seconds"),
        "shot_volume": subtract_league_rate("shots", "toi_seconds"),
        "pp_scoring": subtract_league_rate("pp_goals", "toi_seconds"),
        "penalty_diff": rows["minors_drawn"] - rows["minors"],
        "faceoff_diff": rows["faceoffs_won"] - rows["faceoffs_lost"],
    }
    for measure in ("xg", "corsi", "goals"):
        counts[f"{measure}_5v5_diff"] = rows[f"{measure}_5v5_for"] - rows[f"{measure}_5v5_against"]
        counts[f"{measure}_pp"] = subtract_league_rate(f"{measure}_pp_for", "seconds_pp")
        counts[f"{measure}_pk"] = -subtract_league_rate(f"{measure}_pk_against", "seconds_pk")
    for measure in ("goals", "shots", "xg"):
        counts[f"team_{measure}"] = rows[f"team_{measure}"] * game_fraction
    for measure in ("xg", "goals"):
        counts[f"{measure}_5v5_allowed"] = subtract_league_rate(f"{measure}_5v5_against", "seconds_5v5")
        counts[f"{measure}_5v5_created"] = subtract_league_rate(f"{measure}_5v5_for", "seconds_5v5")
    for measure in ("goals", "shots"):
        allowed = rows[f"team_{measure}_against"]
        counts[f"team_{measure}_allowed"] = (
            allowed - history.compute_league_rate(rows, allowed, 1)
        ) * game_fraction
    return counts
