"""The training dataset interface, and its implementation for an in-memory feature matrix."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from salad.features.config import select_columns
from salad.features.families import FAMILIES
from salad.features.matrix import GAME_FEATURES
from salad.hockey.calendar import FIRST_SEASON, IDS_PER_SEASON
from salad.models.member import is_neutral
from salad.utils.errors import EstimatorError

ALL_ROWS = slice(None)
_BUILT_IN_COLUMNS_ATTR = "salad_features"  # the key in a matrix's `attrs`


class Dataset(ABC):
    """Finished games with their outcomes and features, from which models are trained."""

    games: pd.DataFrame
    """Each game's `season`, `date`, `home_win`, `margin` and `neutral`, in order of date and numbered from 0."""
    columns: list[str]
    """The names of all the features."""
    max_components: int | None = None
    """The limit on a feature set's principal components."""

    @abstractmethod
    def get_features(self, columns: Sequence[str], rows: np.ndarray | slice = ALL_ROWS) -> pd.DataFrame:
        """Return the named features of the games at `rows`, as float32 and indexed like `games`."""

    def select_columns(self, patterns: Sequence[str], key: str) -> list[str]:
        """Return the features that match `patterns`, or raise `ConfigError`, naming the config `key`."""
        return select_columns(self.columns, patterns, key)

    def prefetch_columns(self, columns: Iterable[str]) -> None:  # noqa: B027 (only a stored dataset has a use for it)
        """Register `columns` for the next read, so that the dataset can load them in one batch."""

    @abstractmethod
    def hash_rows(self, rows: np.ndarray, columns: Sequence[str]) -> str:
        """Return a cache key that changes with the outcomes or the `columns` of the games at `rows`."""

    @cached_property
    def closing_line(self) -> np.ndarray:
        """The closing market's probability of a home win in each game, or NaN where there is none."""
        return np.full(len(self.games), np.nan)


class InMemoryDataset(Dataset):
    """A dataset made from the features and results that a user passes to `Salad.fit`.

    Without `games`, the seasons come from the game ids that index `X`, and the margins are unknown.
    """

    def __init__(self, X: pd.DataFrame, y: ArrayLike, games: pd.DataFrame | None) -> None:
        _check_fit_arguments(X, y, games)
        game_metadata = pd.DataFrame() if games is None else games.reset_index(drop=True)
        seasons = get_row_seasons(X, game_metadata.get("season")).astype(int)
        outcomes = pd.DataFrame({"season": seasons, "home_win": np.asarray(y, int), "neutral": is_neutral(X)})
        start_of_year = pd.to_datetime(outcomes["season"].astype(str), format="%Y")
        outcomes["date"] = game_metadata.get("date", start_of_year)
        outcomes["margin"] = game_metadata.get("margin", np.nan)
        outcomes = outcomes.sort_values(["season", "date"], kind="stable")

        self.games = outcomes.reset_index(drop=True)
        self.columns = list(X.columns)
        self._X = X
        self._source_rows = outcomes.index

    def get_features(self, columns: Sequence[str], rows: np.ndarray | slice = ALL_ROWS) -> pd.DataFrame:
        """Return the named features of the games at `rows`, taken from the user's matrix."""
        values = self._X[list(columns)].to_numpy(np.float32)[self._source_rows[rows]]
        return pd.DataFrame(values, self.games.index[rows], columns, copy=False)

    def hash_rows(self, rows: np.ndarray, columns: Sequence[str]) -> str:
        """Return a hash of `rows` only, since the cache of this dataset's fits does not outlive it."""
        return hashlib.sha256(rows.tobytes()).hexdigest()


def record_built_in_columns(X: pd.DataFrame) -> None:
    """Record the current columns of `X` as built-in, in `X.attrs`, which copies and selections preserve."""
    X.attrs[_BUILT_IN_COLUMNS_ATTR] = "\n".join(
        X.columns
    )  # one string, since pandas copies `attrs` at every step


def find_added_columns(X: pd.DataFrame) -> list[str]:
    """Return the user-added columns of `X`, from `X.attrs` or else from the column name prefixes."""
    if _BUILT_IN_COLUMNS_ATTR in X.attrs:
        built_in_columns = set(X.attrs[_BUILT_IN_COLUMNS_ATTR].split("\n"))
        return [name for name in X.columns if name not in built_in_columns]
    prefixes = tuple(f"{side}.{family}." for side in ("home", "away", "diff") for family in FAMILIES)
    facts = [f"game.{fact}" for fact in GAME_FEATURES]
    return [name for name in X.columns if not name.startswith(prefixes) and name not in facts]


def get_row_seasons(X: Any, groups: ArrayLike | None = None) -> np.ndarray:
    """Return the season of each row of `X`: from `groups` if that is given, else from the game ids that index `X`."""
    from_game_ids = groups is None and isinstance(X, pd.DataFrame) and pd.api.types.is_integer_dtype(X.index)
    seasons = np.asarray(X.index // IDS_PER_SEASON if from_game_ids else groups)
    is_numeric = seasons.ndim == 1 and seasons.dtype.kind in "iuf"
    if not is_numeric or (from_game_ids and (seasons < FIRST_SEASON).any()):
        raise EstimatorError("Pass each game's season, such as 2023, as `groups`, or index X by `game_id`.")
    if X is not None and (row_count := np.shape(X)[0]) != len(seasons):
        raise EstimatorError(f"There are {len(seasons):,} seasons in `groups` for {row_count:,} rows of X.")
    return seasons


def _check_fit_arguments(X: pd.DataFrame, y: ArrayLike, games: pd.DataFrame | None) -> None:
    """Raise `EstimatorError` unless the arguments of `Salad.fit` are shaped like those from `feature_matrix`."""
    if not isinstance(X, pd.DataFrame) or not all(isinstance(name, str) for name in X.columns):
        raise EstimatorError(
            "Salad picks features by name, so X must be a DataFrame from `salad.feature_matrix`."
        )
    if np.shape(y) != (len(X),) or not np.isin(y, [0, 1]).all():
        raise EstimatorError(
            "y must hold a 1 for each home win and a 0 for each loss, one for each row of X."
        )
    if games is None:
        return
    if not isinstance(games, pd.DataFrame) or not games.index.equals(X.index) or "season" not in games:
        raise EstimatorError(
            "`games` must have the index of X and a `season`, as from `salad.feature_matrix`."
        )
