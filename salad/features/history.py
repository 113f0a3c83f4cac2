"""The finished games that are available to one season's features, as timelines."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.data.tables import Tables
from salad.features.config import FeatureConfig
from salad.features.summaries import SummaryKind, average_expected_goals, summarise_season
from salad.features.timeline import GameWindow, RatioStatistics, Timeline, to_day_numbers
from salad.utils.hashing import hash_module_code, hash_values

LOOKBACK_SEASONS = 5
LEAGUE_HALF_LIFE_DAYS = 60  # counting only days with games
DAYS_PER_YEAR = 365.25


class History:
    """The finished games of `season` and the `LOOKBACK_SEASONS` before it, as team, skater and goalie timelines.

    It contains the whole of `season`, so features must read it through `Timeline.before`. The limit on the lookback
    bounds the cost of a forecast.
    """

    def __init__(self, tables: Tables, season: int, config: FeatureConfig, cache: Cache) -> None:
        self.tables = tables
        self.season = season
        self.config = config
        self.cache = cache
        self._seasons = [other for other in tables.seasons if season - LOOKBACK_SEASONS <= other <= season]

    def get_season_history(self, season: int) -> History:
        """Return the `History` of `season`, with the same tables, config and cache."""
        return self if season == self.season else History(self.tables, season, self.config, self.cache)

    def load_summaries(self, kind: SummaryKind, since: int = 0) -> pd.DataFrame:
        """Return the game summaries of `kind` for the history's seasons from season `since` on."""
        seasons = [season for season in self._seasons if season >= since] or [self.season]
        summaries = [
            summarise_season(self.tables, season, kind, self.config.producers, self.cache)
            for season in seasons
        ]
        rows = pd.concat(summaries, ignore_index=True)
        if self.config.average_expected_goals:
            average_expected_goals(rows, kind, self.config.producers)
        return rows

    def get_or_compute[T](self, module: str, name: object, compute: Callable[[], T]) -> T:
        """Return the cached value for `module` and `name`, calling `compute` on a cache miss."""
        return self.cache.fetch(self.get_cache_key(module, name), compute)

    def get_cache_key(self, module: str, name: object) -> str:
        """Return a hash of `name`, the games, and the source code and config that `module` depends on."""
        fingerprint = self.tables.compute_fingerprint(self.season)
        inputs = (
            self.season,
            self.config.producers,
            self.config.average_expected_goals,
            self.config.get_weight_dependencies(module),
            fingerprint,
        )
        return hash_values(module, name, inputs, hash_module_code(module))

    @cached_property
    def teams(self) -> Timeline:
        """The timeline of team games, keyed by franchise code."""
        return Timeline(self.load_summaries("teams"), "team")

    @cached_property
    def skaters(self) -> Timeline:
        """The timeline of skater games, keyed by `player_id`."""
        return Timeline(self.load_summaries("skaters"), "player_id")

    @cached_property
    def goalies(self) -> Timeline:
        """The timeline of goalie games, without unused backups, which only some sources list."""
        return Timeline(self.load_summaries("goalies").query("toi_seconds > 0 or starter"), "player_id")

    def get_ages(self, player_ids: pd.Series, dates: pd.Series) -> np.ndarray:
        """Return the age in years of each of `player_ids` on `dates`, or NaN without a birth date."""
        birth_dates = self.tables.players["birth_date"].reindex(player_ids).to_numpy()
        return (dates.to_numpy() - birth_dates) / np.timedelta64(1, "D") / DAYS_PER_YEAR

    def compute_league_rate(
        self,
        rows: pd.DataFrame,
        numerator: pd.Series,
        denominator: pd.Series | int,
        dates: pd.Series | None = None,
    ) -> np.ndarray:
        """Return the exponentially weighted league ratio of `numerator` to `denominator` before each date.

        Both are aligned with `rows`. The result is aligned with `dates` if given, and otherwise with `rows`.
        """
        ratio = RatioStatistics.from_terms({"rate": (numerator.to_numpy(), denominator)})
        days = to_day_numbers(rows["date"])
        first_day = days.min() if len(days) else 0
        days -= first_day
        game_days = np.flatnonzero(np.bincount(days))
        daily_sums = np.column_stack([np.bincount(days, term)[game_days] for term in ratio.terms.T])
        # Window n holds the first n days with games.
        stops = np.arange(len(game_days) + 1)
        window = GameWindow(pd.DataFrame(index=game_days), np.zeros_like(stops), stops)
        rates = ratio.divide_sums(window.decayed(daily_sums, LEAGUE_HALF_LIFE_DAYS, self.season))[:, 0]
        return rates[np.searchsorted(game_days, days if dates is None else to_day_numbers(dates) - first_day)]
