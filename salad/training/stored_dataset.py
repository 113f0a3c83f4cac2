"""The dataset of a workspace's finished games, with actual-lineup features cached by season and family."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import compress

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.data.odds.consensus import load_market_p_home
from salad.data.tables import Tables
from salad.features.config import FeatureConfig
from salad.features.history import LOOKBACK_SEASONS, History
from salad.features.matrix import (
    select_fixtures,
)
from salad.features.summaries import is_summarised, summarise_season
from salad.features.user_features import UserFeatures
from salad.training.dataset import ALL_ROWS, Dataset
from salad.training.league_games import GameSource, LeagueGames
from salad.training.season_features import SeasonFeatures, SeasonLabels
from salad.training.workers import Workers
from salad.utils.errors import NotEnoughDataError
from salad.utils.hashing import hash_module_code, hash_values

MAX_COLUMNS_IN_MEMORY = 500
LEAKAGE_CHECK_GAMES = 100  # a user's extra features are checked for leaks on the newest season with this many
log = logging.getLogger("salad")


class StoredDataset(Dataset):
    """The finished games of some of a workspace's seasons, with their features for the actual lineups.

    Features are built once per season and cached, and their values are loaded only when they are asked for. Here
    `games` also has each game's `game_id`, final `total`, `elo` forecast, and a `row_hash` of its features.
    """

    def __init__(
        self,
        tables: Tables,
        seasons: Sequence[int],
        feature_config: FeatureConfig,
        cache: Cache,
        workers: Workers,
    ) -> None:
        self.tables = tables
        self.seasons = list(seasons)
        self.feature_config = feature_config
        self.cache = cache
        self.workers = workers.local
        self._prefetch_columns: set[str] = set()
        self._in_memory = pd.DataFrame()

        extras = UserFeatures(feature_config.functions, feature_config.files, tables, feature_config.market)
        cached = {season: self._get_season_features(season).get_cached_labels() for season in seasons}
        built = self._build_seasons([season for season in seasons if cached[season] is None])
        labels = {season: cached[season] or built[season] for season in seasons}
        self.games = pd.concat([season_labels.games for season_labels in labels.values()], ignore_index=True)
        self._row_hashes = self.games["row_hash"].to_numpy()

        self._extra_features = self.games[[]]
        if feature_config.functions or feature_config.files:
            self._check_leakage(extras)
        if feature_config.functions or feature_config.files or feature_config.market:
            self._extra_features = pd.concat(
                extras(
                    select_fixtures(tables, season_labels.games["game_id"]),
                    partial(History, tables, season, feature_config, cache),
                )
                for season, season_labels in labels.items()
            )
        self._extra_names = list(self._extra_features)
        self.columns = [*labels[seasons[0]].columns, *self._extra_names]

    @cached_property
    def closing_line(self) -> np.ndarray:
        """The stored closing market's probability of a home win in each game, or NaN where there is none."""
        return load_market_p_home(self.tables, self.games["game_id"], "close").to_numpy()

    def get_features(self, columns: Sequence[str], rows: np.ndarray | slice = ALL_ROWS) -> pd.DataFrame:
        """Return the named features of the games at `rows`. A narrow selection stays in memory for the next call."""
        if len(columns) > MAX_COLUMNS_IN_MEMORY:
            return self._read_features(columns, rows)
        if not set(columns) <= set(self._in_memory):
            self._in_memory = self._read_narrow_matrix(sorted({*columns, *self._prefetch_columns}))
        return self._in_memory[list(columns)].iloc[rows]

    def prefetch_columns(self, columns: Iterable[str]) -> None:
        """Add `columns` to the next cache read, unless that would exceed `MAX_COLUMNS_IN_MEMORY`."""
        expected = self._prefetch_columns.union(columns)
        if len(expected) <= MAX_COLUMNS_IN_MEMORY:
            self._prefetch_columns = expected

    def hash_rows(self, rows: np.ndarray, columns: Sequence[str]) -> str:
        """Return a hash of these games' outcomes and built-in features, and of any extra features in `columns`."""
        extra_names = [name for name in self._extra_names if name in columns]
        extra_values = b"".join(self._extra_features[name].to_numpy()[rows].tobytes() for name in extra_names)
        return f"{self._row_hashes[rows].sum()} {hashlib.sha256(extra_values).hexdigest()}"

    def _check_leakage(self, extras: UserFeatures) -> None:
        """Raise an error if the user-defined features in `extras` leak the results of their games."""
        outcomes = pd.concat(
            summarise_season(self.tables, season, "teams", self.feature_config.producers, self.cache)
            for season in self.seasons
        )
        season_to_check = int(self.games["season"].tail(LEAKAGE_CHECK_GAMES).iloc[0])
        history = History(self.tables, season_to_check, self.feature_config, self.cache)
        extras.reject_leaks(select_fixtures(self.tables, self.games["game_id"]), history, outcomes)

    def _build_seasons(self, seasons: list[int]) -> dict[int, SeasonLabels]:
        """Build and cache the features of `seasons` in parallel, and return the labels by season."""
        shared = (self.tables, self.feature_config, self.cache)
        if len(seasons) > 1:  # summaries come first, or neighbouring seasons would each make the same ones
            earliest = seasons[0] - LOOKBACK_SEASONS
            summary_arguments = [
                (season,)
                for season in self.tables.seasons
                if earliest <= season <= seasons[-1]
                and not is_summarised(self.tables, season, self.feature_config.producers, self.cache)
            ]
            list(self.workers.run_tasks(_cache_summaries, summary_arguments, "Reading plays", shared))
        build_arguments = [(season,) for season in seasons]
        built = self.workers.run_tasks(_build_season, build_arguments, "Building features", shared)
        return {seasons[index]: labels for index, labels in built}

    def _read_narrow_matrix(self, columns: list[str]) -> pd.DataFrame:
        """Read `columns` for all games, and cache them together, which is far quicker to load than their families."""
        rows = np.arange(len(self.games))
        key = hash_values(
            "matrix", columns, self.hash_rows(rows, columns), hash_module_code(SeasonFeatures.__module__)
        )
        return self.cache.fetch(key, lambda: self._read_features(columns, ALL_ROWS))

    def _read_features(self, columns: Sequence[str], rows: np.ndarray | slice) -> pd.DataFrame:
        """Read the named features of the games at `rows` from the cache, a season at a time to limit memory use."""
        games = self.games.iloc[rows]
        is_extra = pd.Index(columns).isin(self._extra_names)
        built_in = list(compress(columns, ~is_extra))
        X = np.empty((len(games), len(columns)), np.float32)
        X[:, is_extra] = self._extra_features[list(compress(columns, is_extra))].iloc[rows]
        for season, indices in games.groupby("season").indices.items():
            first_row_of_season = np.argmax(self.games["season"] == season)
            season_values = self._get_season_features(int(season)).get_features(built_in)
            X[np.ix_(indices, ~is_extra)] = season_values[games.index[indices] - first_row_of_season]
        return pd.DataFrame(X, games.index, columns, copy=False)

    def _get_season_features(self, season: int) -> SeasonFeatures:
        """Return the reader of the built-in features of `season`."""
        return SeasonFeatures(History(self.tables, season, self.feature_config, self.cache))


def select_seasons(
    tables: GameSource, requested: Sequence[int] | None, default_seasons: Sequence[int]
) -> list[int]:
    """Return the stored seasons among `requested`, or `default_seasons` if none is requested.

    Logs a warning for requested seasons that are not stored, and raises `NotEnoughDataError` if the result is empty.
    """
    seasons = (
        [season for season in requested if season in tables.seasons] if requested else list(default_seasons)
    )
    source, remedy = "The workspace", " Add more with `salad sync` or `salad import`."
    if isinstance(tables, LeagueGames):
        source, remedy = tables.name, ""
    stored_seasons_text = f"{source} has {', '.join(map(str, tables.seasons))}."
    if not seasons:
        problem = "None of those seasons is stored." if requested else "There are too few seasons to test on."
        raise NotEnoughDataError(f"{problem} {stored_seasons_text}{remedy}")
    if requested and (missing := sorted(set(requested) - set(seasons))):
        log.warning("Skipping missing seasons: %s. %s", ", ".join(map(str, missing)), stored_seasons_text)
    return seasons


def _cache_summaries(tables: Tables, feature_config: FeatureConfig, cache: Cache, season: int) -> None:
    """Compute and cache the game summaries of `season`. Runs in a worker, and returns nothing."""
    summarise_season(tables, season, "teams", feature_config.producers, cache)


def _build_season(tables: Tables, feature_config: FeatureConfig, cache: Cache, season: int) -> SeasonLabels:
    """Build and cache the features of `season`. Runs in a worker, and returns only the labels."""
    return SeasonFeatures(History(tables, season, feature_config, cache)).build_features()
