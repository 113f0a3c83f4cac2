"""Feature matrices of finished games: the public `feature_matrix`, and cached batches with projected lineups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.config.loading import ConfigSource, Overrides
from salad.config.schema import Config
from salad.config.settings import load_workspace_config
from salad.data.store import OpenWorkspace, open_workspace, resolve_day
from salad.data.tables import Tables
from salad.features.config import FeatureConfig
from salad.features.families import FAMILIES
from salad.features.history import History
from salad.features.lineups import LineupKind, validate_lineup_kind
from salad.features.matrix import (
    GAME,
    Featurizer,
    MatchupMatrix,
    get_family_cache_key,
    get_feature_family,
    join_matrices,
    select_fixtures,
)
from salad.features.pregame import PregameFeaturizer
from salad.features.projected import LineupProjector
from salad.features.timeline import to_day_numbers
from salad.hockey.calendar import Day, Seasons, parse_seasons
from salad.training.dataset import Dataset, record_built_in_columns
from salad.training.folds import select_set_columns
from salad.training.stored_dataset import select_seasons
from salad.training.trainer import build_dataset
from salad.training.workers import Workers
from salad.utils.errors import InputError, suggest_choice
from salad.utils.hashing import hash_module_code, hash_values
from salad.utils.workspace import Home


class FeatureMatrix(NamedTuple):
    """Finished games as the three arguments of `Salad.fit`, each indexed by `game_id` and in order of date."""

    X: pd.DataFrame
    """The features as they were known before each game: unscaled, with NaN for missing values."""
    y: pd.Series
    """The result of each game: 1 for a home win and 0 for a loss."""
    games: pd.DataFrame
    """Each game's `season`, its `date`, and the home team's `margin` without empty-net and shootout goals."""


def feature_matrix(
    feature_set: str | None = None,
    seasons: Seasons = None,
    lineups: LineupKind = "actual",
    config: ConfigSource | None = None,
    home: Home = None,
    overrides: Overrides = None,
    day: Day = None,
) -> FeatureMatrix:
    """Return the features and results of finished games, or of one day's games, such as tonight's.

    Parameters
    ----------
    feature_set : str, optional
        Name of a feature set. By default, all features.
    seasons : int, str or iterable of int, optional
        Seasons to include. By default, all but the first, which only supplies history.
    lineups : {"actual", "projected"}, default "actual"
        With "projected", features are averaged over the possible starting goalies.
    config : str, Path or Config, optional
        A preset name, a YAML file or a `Config`. By default, the config in `settings`.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.
    overrides : mapping or sequence of str, optional
        Config values to replace, as in `load_config`.
    day : str or date, optional
        A date or "today". If given, the rows are that day's games, played or not, with lineups projected from earlier
        games. It replaces `seasons` and `lineups`.

    Returns
    -------
    FeatureMatrix
        A named tuple indexed by `game_id`: `X` (one column per feature), `y` (1 for a home win) and `games`
        (`season`, `date`, `margin`). With `day`, `y` and `margin` are NaN for an unplayed game, and `games` also has
        `home` and `away`.

    Examples
    --------
    >>> X, y, games = salad.feature_matrix("key", config="lean")
    >>> list(games.columns)
    ['season', 'date', 'margin']
    >>> tonight = salad.feature_matrix("key", config="lean", day="today")
    >>> tonight.X.columns.equals(X.columns), bool(tonight.y.isna().all())
    (True, True)
    """
    loaded_config = load_workspace_config(config, overrides, home)
    requested_seasons = parse_seasons(seasons)
    validate_lineup_kind(lineups)
    with open_workspace(home) as workspace:
        if day is not None:
            date = resolve_day(workspace.tables, None if day == "today" else day)
            return _build_day_matrix(workspace, loaded_config, feature_set, date)
        return _build_matrix(workspace, loaded_config, feature_set, requested_seasons, lineups)


def list_features(
    feature_set: str | None = None,
    config: ConfigSource | None = None,
    overrides: Overrides = None,
    home: Home = None,
) -> pd.DataFrame:
    """List the features, with summary statistics from the latest season.

    Parameters
    ----------
    feature_set : str, optional
        Name of a feature set. By default, all features.
    config : str, Path or Config, optional
        A preset name, a YAML file or a `Config`. By default, the config in `settings`.
    overrides : mapping or sequence of str, optional
        Config values to replace, as in `load_config`.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.

    Returns
    -------
    DataFrame
        One row per feature: `feature`, `mean`, `std` and `known`, the fraction of non-missing values.

    Examples
    --------
    >>> list(salad.list_features("key", config="lean").columns)
    ['feature', 'mean', 'std', 'known']
    """
    with open_workspace(home) as workspace:
        loaded_config = load_workspace_config(config, overrides, home)
        newest_season = workspace.tables.seasons[-1:]
        X = _build_matrix(workspace, loaded_config, feature_set, newest_season, "actual").X
    summary = pd.DataFrame({"mean": X.mean(), "std": X.std(), "known": X.notna().mean()})
    return summary.reset_index(names="feature")


def _build_matrix(
    workspace: OpenWorkspace,
    config: Config,
    feature_set: str | None,
    requested_seasons: list[int] | None,
    lineups: LineupKind,
) -> FeatureMatrix:
    """Build the `FeatureMatrix` of `requested_seasons` from an open workspace."""
    seasons = select_seasons(workspace.tables, requested_seasons, workspace.tables.seasons[1:])
    dataset, columns = _load_set(workspace, config, feature_set, seasons)
    games = dataset.games.set_index("game_id")
    if lineups == "actual":
        X = dataset.get_features(columns).set_axis(games.index)
    else:
        X = _build_projected_features(workspace, config, games, columns)
    record_built_in_columns(X)
    return FeatureMatrix(X, games["home_win"], games[["season", "date", "margin"]])


def _build_day_matrix(
    workspace: OpenWorkspace, config: Config, feature_set: str | None, day: pd.Timestamp
) -> FeatureMatrix:
    """Build the `FeatureMatrix` of the games on `day`, which has no rows on a day without games."""
    tables = workspace.tables
    games = tables.calendar[tables.calendar["date"] == day].set_index("game_id")
    played_seasons = tables.games["season"][tables.games["date"] <= day]
    dataset, columns = _load_set(
        workspace, config, feature_set, played_seasons[-1:].tolist() or tables.seasons[:1]
    )
    games = games[["season", "date", "home", "away"]].join(
        dataset.games.set_index("game_id")[["margin", "home_win"]]
    )
    X = pd.DataFrame(index=games.index, columns=columns, dtype=np.float32)
    if len(games):
        X = _build_projected_features(workspace, config, games, columns)
    record_built_in_columns(X)
    return FeatureMatrix(X, games["home_win"], games.drop(columns="home_win"))


def _load_set(
    workspace: OpenWorkspace, config: Config, feature_set: str | None, seasons: list[int]
) -> tuple[Dataset, list[str]]:
    """Return the dataset of `seasons`, and the names of its features in `feature_set`."""
    if feature_set is not None and feature_set not in config.sets:
        raise InputError(
            f"'{feature_set}' is not a feature set. {suggest_choice(str(feature_set), config.sets)}"
        )
    dataset = build_dataset(workspace.tables, seasons, config, workspace.cache, Workers())
    return dataset, select_set_columns(config, feature_set, dataset)


def _build_projected_features(
    workspace: OpenWorkspace, config: Config, games: pd.DataFrame, columns: list[str]
) -> pd.DataFrame:
    """Return `columns` for `games` with projected lineups, averaged over the possible starting goalies."""
    by_season = []
    for season, game_ids in games.groupby("season").groups.items():
        projection = PregameFeaturizer(workspace.tables, season, config.features, workspace.cache)
        season_games = select_fixtures(workspace.tables, game_ids)
        matrix = projection.build_matrix(season_games, projection.project_lineups(season_games))
        by_season.append(matrix.average_by_game(matrix.features[columns]))
    return pd.concat(by_season).reindex(games.index).astype(np.float32)


def build_projected_matrices(
    tables: Tables,
    feature_config: FeatureConfig,
    batches: Sequence[pd.DataFrame],
    required_features: list[str],
    cache: Cache,
    workers: Workers,
) -> list[MatchupMatrix]:
    """Return a feature matrix with projected lineups for each batch of games, which must lie within one season.

    Each matrix has at least `required_features`. The lineups and each family are cached separately, so a
    changed weight rebuilds only the family that uses it.
    """
    projections = [
        PregameFeaturizer(tables, _get_batch_season(games), feature_config, cache) for games in batches
    ]
    required_by_family: dict[str, set[str]] = {GAME: set()}
    for feature in required_features:
        if get_feature_family(feature) in FAMILIES:
            required_by_family.setdefault(get_feature_family(feature), set()).add(feature)

    parts_by_batch = []
    features_to_build = {}
    for batch_index, games in enumerate(batches):
        history = projections[batch_index].history
        parts = {family: cache.get(_get_part_key(history, games, family)) for family in required_by_family}
        parts_by_batch.append(parts)
        features = _find_uncached_features(parts, required_by_family)
        if features or parts[GAME] is None:
            features_to_build[batch_index] = features

    stale_batches = list(features_to_build)
    arguments = [(batches[batch_index], features) for batch_index, features in features_to_build.items()]
    shared = (tables, feature_config, cache)
    for index, parts in workers.local.run_tasks(_build_parts, arguments, "Projecting lineups", shared):
        parts_by_batch[stale_batches[index]] |= parts
    return [
        projection.add_user_features(games, join_matrices(parts))
        for projection, games, parts in zip(projections, batches, parts_by_batch, strict=True)
    ]


def _get_batch_season(games: pd.DataFrame) -> int:
    return int(games["season"].iloc[0])


def _find_uncached_features(
    parts: dict[str, MatchupMatrix | None], required_by_family: dict[str, set[str]]
) -> set[str]:
    """Return the cached and required features of each family whose cached part lacks a required feature."""
    features: set[str] = set()
    for family, part in parts.items():
        cached = set() if part is None else set(part.features.columns.tolist())
        if not required_by_family[family] <= cached:
            features |= required_by_family[family] | cached
    return features


def _hash_batch(games: pd.DataFrame) -> str:
    """Return a hash of the `game_id` and `as_of` columns of `games`, and of this module's code."""
    return hash_values(
        games["game_id"].tolist(), to_day_numbers(games["as_of"]).tolist(), hash_module_code(__name__)
    )


def _get_part_key(history: History, games: pd.DataFrame, family: str) -> str:
    """Return the cache key of the projected features of `family` for `games`."""
    lineups_key = history.get_cache_key(LineupProjector.__module__, _hash_batch(games))
    return hash_values(lineups_key, family, get_family_cache_key(history, family))


def _build_parts(
    tables: Tables,
    feature_config: FeatureConfig,
    cache: Cache,
    games: pd.DataFrame,
    required_features: set[str],
) -> dict[str, MatchupMatrix]:
    """Build and cache the `required_features` features of a batch of games, by family. This runs in a worker."""
    history = History(tables, _get_batch_season(games), feature_config, cache)
    featurizer = Featurizer(history)
    lineups = history.get_or_compute(
        LineupProjector.__module__, _hash_batch(games), lambda: featurizer.lineup_projector(games)
    )
    parts = featurizer.compute_by_family(games, lineups, FAMILIES, required_features)
    for family, part in parts.items():
        cache.put(_get_part_key(history, games, family), part)
    return parts
