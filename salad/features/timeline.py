"""Point-in-time sums and ratios over the games that a team or player finished before a date.

Every feature reads earlier games through `Timeline.before`, which prevents look-ahead. An entity is a team or
a player, and a query is one entity and one date. All operations are vectorised over queries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_KEY_STRIDE = 1 << 20  # packs an entity and a day into one sortable integer


def to_day_numbers(dates: pd.Series | np.ndarray) -> np.ndarray:
    """Convert `dates` to integer days since 1970-01-01."""
    return np.asarray(dates, "datetime64[D]").astype(np.int64)


class Timeline:
    """A table with one row per entity and game, sorted by entity and date for binary search.

    `entity` is the name of the column that identifies the team or player. `rows` must also have a `date`.
    """

    def __init__(self, rows: pd.DataFrame, entity: str) -> None:
        self.entities = pd.Index(rows[entity].unique()).sort_values()
        keys = self._compute_keys(rows[entity], rows["date"])
        order = np.argsort(keys, kind="stable")
        self.keys = keys[order]
        self.rows = rows.iloc[order].reset_index(drop=True)

    def _compute_keys(self, entities: pd.Series, dates: pd.Series) -> np.ndarray:
        """Return one integer per pair of `entities` and `dates` that sorts by entity and then by date."""
        codes = self.entities.get_indexer(entities)  # -1 for an unknown entity, which sorts before every row
        return codes * _KEY_STRIDE + to_day_numbers(dates) + _KEY_STRIDE // 2

    def before(self, entities: pd.Series, dates: pd.Series) -> GameWindow:
        """Return the window of games strictly before the date, for each pair of `entities` and `dates`."""
        keys = self._compute_keys(entities, dates)
        min_entity_key = keys // _KEY_STRIDE * _KEY_STRIDE
        start = np.searchsorted(self.keys, min_entity_key)
        stop = np.searchsorted(self.keys, keys)
        return GameWindow(self.rows, start, stop)

    def build_postgame_windows(self, season: int) -> GameWindow:
        """Return a window ending at each game of `season`, and at each entity's last earlier game.

        Values precomputed on these windows can answer any query within `season`.
        """
        entity = self.keys // _KEY_STRIDE
        is_earlier = self.rows["season"].to_numpy() < season
        is_superseded = np.zeros(len(entity), bool)
        is_superseded[:-1] = (entity[1:] == entity[:-1]) & is_earlier[1:]
        rows = np.flatnonzero(~is_superseded)
        return GameWindow(self.rows, start=np.searchsorted(entity, entity[rows]), stop=rows + 1)


@dataclass(frozen=True)
class GameWindow:
    """The earlier games of each query, as the range `start:stop` of a timeline's `rows`.

    A method that takes `values` expects one per element of `rows`, and returns one per query.
    """

    rows: pd.DataFrame
    start: np.ndarray
    stop: np.ndarray

    def __getitem__(self, queries: np.ndarray) -> GameWindow:
        """Select `queries` by index array or boolean mask."""
        return GameWindow(self.rows, self.start[queries], self.stop[queries])

    @property
    def games(self) -> np.ndarray:
        """The number of games in each query's window."""
        return self.stop - self.start

    def last(self, games: int | np.ndarray) -> GameWindow:
        """Restrict each window to its last `games` games."""
        return GameWindow(self.rows, np.maximum(self.start, self.stop - games), self.stop)

    def drop_last(self, games: int) -> GameWindow:
        """Remove the last `games` games from each window."""
        return GameWindow(self.rows, self.start, np.maximum(self.start, self.stop - games))

    def in_season(self, season: int) -> GameWindow:
        """Restrict each window to the games of `season`."""
        return GameWindow(self.rows, self._find_season_end(season - 1), self._find_season_end(season))

    def _find_season_end(self, season: int) -> np.ndarray:
        """Return, for each window, the exclusive end index of its rows up to and including `season`."""
        cumulative_count = np.append(0, np.cumsum(self.rows["season"].to_numpy() <= season))
        return self.start + cumulative_count[self.stop] - cumulative_count[self.start]

    def latest(self, values: pd.Series | np.ndarray) -> np.ndarray:
        """Return the element of `values` for each window's last game, or a missing value if it is empty."""
        indices = np.where(self.games > 0, self.stop - 1, -1)
        # Converting a string column to a numpy array is slow.
        array = (
            values.array if isinstance(values, pd.Series) and values.dtype == "str" else np.asarray(values)
        )
        return np.asarray(pd.api.extensions.take(array, indices, allow_fill=True))

    def count_days_since_latest(self, dates: pd.Series) -> np.ndarray:
        """Return the days from each window's last game to `dates`, or NaN if it is empty."""
        return (dates.to_numpy() - self.latest(self.rows["date"])) / np.timedelta64(1, "D")

    def list_row_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """Return aligned arrays of query index and row index, with one element per game in each window."""
        query = np.repeat(np.arange(len(self.stop)), self.games)
        offset = self.stop - np.cumsum(self.games)
        return query, np.arange(len(query)) + offset[query]

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum each column of the two-dimensional `values` over each window."""
        return self._compute_sums(values, decay=np.ones(len(values)))

    def decayed(
        self, values: np.ndarray, half_life: float, season: int, carryover: float = 1.0
    ) -> np.ndarray:
        """Sum each column of `values` over each window, halving the weight every `half_life` games.

        Each off-season between a game and `season` also multiplies that game's weight by `carryover`.
        """
        decay_per_game = 0.5 ** (1 / half_life)
        if carryover == 1:
            return self._compute_sums(values, decay=np.full(len(values), decay_per_game))
        seasons = self.rows["season"].to_numpy(float)
        offseasons_before_row = np.diff(seasons, prepend=seasons[:1]).clip(0)
        sums = self._compute_sums(values, decay=decay_per_game * carryover**offseasons_before_row)
        offseasons_since_latest = np.nan_to_num(season - self.latest(seasons))
        return sums * carryover ** offseasons_since_latest[:, None]

    def _compute_sums(self, values: np.ndarray, decay: np.ndarray) -> np.ndarray:
        """Sum `values` over each window, multiplying the sum by `decay[row]` before adding each row."""
        from salad.features.timeline_kernels import compute_running_sums

        order = np.lexsort((self.stop, self.start))
        contiguous = np.require(values, np.float32, ["C", "W"])
        return compute_running_sums(contiguous, decay, self.start, self.stop, order)


@dataclass(frozen=True)
class RatioStatistics:
    """The per-game numerators and denominators of named statistics, which are summed and then divided.

    If a game lacks either term of a statistic, it contributes to neither sum.
    """

    names: list[str]
    terms: np.ndarray
    """One row per game: all numerators, then all denominators."""

    @classmethod
    def from_terms(cls, ratios: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> RatioStatistics:
        """Build the statistics from `(numerator, denominator)` by name. A denominator of 1 gives a mean."""
        from salad.features.timeline_kernels import stack_ratio_terms

        first_numerator, _ = next(iter(ratios.values()))
        shape = (len(ratios), len(np.asarray(first_numerator)))
        numerators = np.empty(shape, np.float32)
        denominators = np.empty(shape, np.float32)
        for statistic, (numerator, denominator) in enumerate(ratios.values()):
            numerators[statistic] = numerator
            denominators[statistic] = denominator
        return cls(list(ratios), stack_ratio_terms(numerators, denominators))

    def divide_sums(self, sums: np.ndarray) -> np.ndarray:
        """Return the statistics from `sums` of `terms`, with NaN where the denominator is not positive."""
        numerators, denominators = np.split(sums, 2, axis=-1)
        ratios = np.full(numerators.shape, np.nan)
        return np.divide(numerators, denominators, out=ratios, where=denominators > 0)

    def aggregate_window(self, window: GameWindow) -> np.ndarray:
        """Return the statistics over each query's `window`, with all games weighted equally."""
        return self.divide_sums(window.total(self.terms))

    def compute_mean_terms(self, mask: pd.Series) -> np.ndarray:
        """Return the mean of `terms` over the games in `mask` that recorded each statistic."""
        selected = self.terms[mask]
        _, denominators = np.hsplit(selected, 2)
        game_counts = np.maximum((denominators > 0).sum(axis=0), 1)
        return selected.sum(axis=0, dtype=float) / np.tile(game_counts, 2)

    def aggregate_season_windows(
        self, window: GameWindow, season: int, last_games: Sequence[int]
    ) -> dict[str, np.ndarray]:
        """Return the statistics over the prior season, `season` to date, and each of `last_games`.

        This applies the article's first two imputation rules: a missing season value falls back to the prior
        season's, and an incomplete last-N window falls back to the season's.
        """
        this_season = window.in_season(season)
        prior = self.aggregate_window(window.in_season(season - 1))
        to_date = self.aggregate_window(this_season)
        windows = {"prior": prior, "season": np.where(np.isnan(to_date), prior, to_date)}
        for games in last_games:
            recent = self.aggregate_window(this_season.last(games))
            is_missing = np.isnan(recent) | (this_season.games < games)[:, None]
            windows[f"last{games}"] = np.where(is_missing, windows["season"], recent)
        return windows

    def to_frame(self, windows: dict[str, np.ndarray]) -> pd.DataFrame:
        """Concatenate the arrays in `windows` into a DataFrame with columns named `statistic.window`."""
        names = [f"{name}.{window}" for window in windows for name in self.names]
        return pd.DataFrame(np.hstack(list(windows.values()), dtype=np.float32), columns=names, copy=False)
