"""The refit schedule: the periods for which a model is fitted, and the training rows of each."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.config.schema import Config
from salad.utils.errors import NotEnoughDataError

MIN_TRAINING_GAMES = 100


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of a dataset: the row indices that a model is trained on, and those that it then forecasts."""

    train: np.ndarray
    test: np.ndarray


class Period(NamedTuple):
    """The range of games that one fitted model forecasts: a season, or the month of it that starts on `since`.

    The period's model learns from earlier seasons, and from this season's games before `since`.
    """

    season: int
    since: pd.Timestamp | None = None

    @classmethod
    def from_date(cls, config: Config, season: int, as_of: pd.Timestamp) -> Period:
        """Return the period in which a day of a season falls, under `config.refit`."""
        since = as_of.replace(day=1) if config.refit == "month" else None
        return cls(int(season), since)


def group_by_period(config: Config, games: pd.DataFrame, as_of: str = "date") -> dict[Period, np.ndarray]:
    """Group the row indices of `games` by refit period, earliest first. `as_of` names the column of dates."""
    months = games[as_of].to_numpy("datetime64[M]") if config.refit == "month" else np.zeros(len(games))
    groups = games.groupby([games["season"], months]).indices.values()
    indices_by_period = {
        Period.from_date(config, games["season"].iat[rows[0]], games[as_of].iat[rows[0]]): rows
        for rows in groups
    }
    return dict(sorted(indices_by_period.items()))


class Schedule:
    """A config's refit schedule applied to a dataset's `games`, which must be in order of date."""

    def __init__(self, config: Config, games: pd.DataFrame) -> None:
        self.config = config
        self.games = games
        self._get_rows_before = cache(self._find_rows_before)

    def can_train(self, period: Period) -> bool:
        """Return whether at least `MIN_TRAINING_GAMES` games precede `period`."""
        return len(self._get_rows_before(period)) >= MIN_TRAINING_GAMES

    def get_training_rows(self, period: Period) -> np.ndarray:
        """Return the training row indices of `period`, or raise `NotEnoughDataError` if there are too few."""
        if not self.can_train(period):
            raise build_insufficient_history_error(period)
        return self._get_rows_before(period)

    @cached_property
    def folds(self) -> dict[Period, Fold]:
        """The walk-forward fold of each period that has enough history: it trains on the games before the period."""
        return {
            period: Fold(train=self._get_rows_before(period), test=rows)
            for period, rows in group_by_period(self.config, self.games).items()
            if self.can_train(period)
        }

    def get_first_layer_folds(self, period: Period) -> list[Fold]:
        """Return the folds whose out-of-sample predictions train the stack of `period`."""
        train = self.get_training_rows(period)
        if self.config.first_layer == "season_held_out":
            return build_held_out_folds(self.games, train)
        return [
            fold for fold in self.folds.values() if train[0] <= fold.test[0] and fold.test[-1] <= train[-1]
        ]

    def _find_rows_before(self, period: Period) -> np.ndarray:
        """Return the rows of the games before a period, going back at most the config's `train_seasons`."""
        seasons = self.games["season"].to_numpy()
        is_before = mask_earlier_seasons(seasons, period.season, self.config.train_seasons)
        if period.since is not None:
            is_before |= (seasons == period.season) & (self.games["date"] < period.since).to_numpy()
        return np.flatnonzero(is_before)


def mask_earlier_seasons(seasons: np.ndarray, test_season: int, max_seasons: int | None) -> np.ndarray:
    """Return a mask of the last `max_seasons` of `seasons` before `test_season`, or of all for None."""
    earlier = np.unique(seasons[seasons < test_season])
    if max_seasons:
        earlier = earlier[-max_seasons:]
    return np.isin(seasons, earlier)


def mask_held_out_training_seasons(seasons: np.ndarray, test_season: int) -> np.ndarray:
    """Return a mask of the `seasons` other than `test_season` and the next, whose features depend on it."""
    return (seasons < test_season) | (seasons > test_season + 1)


def build_held_out_folds(games: pd.DataFrame, rows: np.ndarray) -> list[Fold]:
    """Return the article's season-held-out folds within `rows`, without those that have too few training games."""
    seasons = games["season"].to_numpy()[rows]
    folds = [
        Fold(train=rows[mask_held_out_training_seasons(seasons, season)], test=rows[seasons == season])
        for season in np.unique(seasons)
    ]
    return [fold for fold in folds if len(fold.train) >= MIN_TRAINING_GAMES]


def build_insufficient_history_error(period: Period) -> NotEnoughDataError:
    """Return the error for a `period` with fewer than `MIN_TRAINING_GAMES` training games."""
    return NotEnoughDataError(
        f"Forecasts for season {period.season} need two earlier seasons: the first only supplies history, and the "
        f"model learns from at least {MIN_TRAINING_GAMES} games after it. For the NHL, `salad status` shows what the "
        "workspace has. Add more with `salad sync` or `salad import`."
    )
