"""One season's features with actual lineups, cached by family under keys that no model or report affects."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.features.families import FAMILIES
from salad.features.history import History
from salad.features.lineups import read_actual_lineups
from salad.features.matrix import (
    GAME,
    Featurizer,
    get_family_cache_key,
    get_feature_family,
    select_fixtures,
    sort_feature_names,
)
from salad.utils.hashing import hash_module_code, hash_values

# Of a family with more features than this, only the differences are cached until something reads the two sides.
# The team statistics' sides are four fifths of the matrix, few configs use them, and they are quick to build again.
MAX_CACHED_FEATURES = 2000
ROW_HASH_BYTES = 7  # so that a hash fits in a signed 64-bit integer


class SeasonLabels(NamedTuple):
    """The rows and columns of one season's feature matrix, which are cached separately from its values."""

    games: pd.DataFrame
    columns: list[str]


class _FamilyMetadata(NamedTuple):
    """The column names and row hashes of one family's part of the feature matrix."""

    columns: list[str]
    row_hashes: np.ndarray


class SeasonFeatures:
    """Builds or reads the features of a history's season. A changed weight rebuilds only the family that uses it."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.cache = history.cache
        self._built: dict[str, pd.DataFrame] = {}

    def get_cached_labels(self) -> SeasonLabels | None:
        """Return the season's labels, or None on a cache miss."""
        return self.cache.get(self.history.get_cache_key(__name__, "labels"))

    def build_features(self) -> SeasonLabels:
        """Build and cache every family that the cache lacks, and return the season's labels."""
        from salad.features.families.rating import (  # imports numba, which is slow
            ELO_INPUTS,
            predict_elo_baseline,
        )

        metadata_by_family = {
            family: self.cache.get(self._get_cache_key(family, "metadata")) for family in [*FAMILIES, GAME]
        }
        missing = [family for family, metadata in metadata_by_family.items() if metadata is None]
        self._build_families(missing)
        for family in missing:
            metadata_by_family[family] = self._cache_family(family)

        elo_inputs = pd.DataFrame(self.get_features(ELO_INPUTS), columns=ELO_INPUTS)
        games = self._get_results().assign(
            neutral=elo_inputs["game.neutral_site"].to_numpy() == 1, elo=predict_elo_baseline(elo_inputs)
        )
        feature_hashes = {
            f"{family} hash": metadata.row_hashes for family, metadata in metadata_by_family.items()
        }
        games["row_hash"] = pd.util.hash_pandas_object(games.assign(**feature_hashes), index=False)
        columns = sort_feature_names(
            column for metadata in metadata_by_family.values() for column in metadata.columns
        )
        labels = SeasonLabels(games, columns)
        self.cache.put(self.history.get_cache_key(__name__, "labels"), labels)
        return labels

    def get_features(self, columns: Sequence[str]) -> np.ndarray:
        """Return `columns` for the season's games, rebuilding any that are not cached."""
        indices_by_family: dict[str, list[int]] = {}
        for index, column in enumerate(columns):
            indices_by_family.setdefault(get_feature_family(column), []).append(index)
        values = np.empty((len(self._games), len(columns)), np.float32)
        for family, indices in indices_by_family.items():
            values[:, indices] = self._get_family_values(family, [columns[index] for index in indices])
        return values

    def _get_family_values(self, family: str, columns: list[str]) -> np.ndarray:
        """Return `columns` of `family`, rebuilding and caching the whole family on a cache miss."""
        key = self._get_cache_key(family, "values")
        features = self._built.get(family)
        if features is None:
            features = self.cache.get(key)
        if features is None or (features.columns.get_indexer(columns) < 0).any():
            self._build_families([family])
            features = self._built[family]
            self.cache.put(key, features)
        return features[columns].to_numpy()

    @cached_property
    def _games(self) -> pd.DataFrame:
        """The season's finished games, in order."""
        games = self.history.tables.games
        return games[games["season"] == self.history.season]

    def _build_families(self, families: list[str]) -> None:
        """Compute the features of `families`, and the game-level features, into `_built`."""
        if not families:
            return
        tables = self.history.tables
        games = select_fixtures(tables, self._games["game_id"])
        registered = [family for family in families if family != GAME]
        parts = Featurizer(self.history).compute_by_family(
            games, read_actual_lineups(tables, games), registered
        )
        self._built |= {family: part.features for family, part in parts.items()}

    def _cache_family(self, family: str) -> _FamilyMetadata:
        """Cache the newly built features of `family`, and return their metadata."""
        features = self._built[family]
        rows = np.ascontiguousarray(features.to_numpy())
        row_hashes = [int.from_bytes(hashlib.sha256(row).digest()[:ROW_HASH_BYTES]) for row in rows]
        metadata = _FamilyMetadata(features.columns.tolist(), np.array(row_hashes))
        if features.shape[1] > MAX_CACHED_FEATURES:
            features = features.loc[:, features.columns.str.startswith("diff.")]
        self.cache.put(self._get_cache_key(family, "values"), features)
        self.cache.put(self._get_cache_key(family, "metadata"), metadata)
        return metadata

    def _get_results(self) -> pd.DataFrame:
        """Return `game_id`, `season`, `date`, `home_win`, `margin` and `total` for each game."""
        games = self._games.reset_index(drop=True)
        teams = self.history.load_summaries("teams", since=self.history.season)
        home_team = teams[teams["is_home"]].set_index("game_id").loc[games["game_id"]]
        return games[["game_id", "season", "date"]].assign(
            home_win=home_team["wins_for"].to_numpy(int),
            margin=(home_team["goals_net_for"] - home_team["goals_net_against"]).to_numpy(),
            total=(games["home_score"].astype(float) + games["away_score"]).to_numpy(),
        )

    def _get_cache_key(self, family: str, content: str) -> str:
        """Return the cache key of a family's `values` or its `metadata`."""
        return hash_values(
            family, content, get_family_cache_key(self.history, family), hash_module_code(__name__)
        )
