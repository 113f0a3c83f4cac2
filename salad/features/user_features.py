"""User features, computed from the functions and files that a config lists."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.data.tables import Tables
from salad.features.config import FeatureFileConfig
from salad.features.extra_files import ExtraFile, convert_to_float32, read_extras
from salad.features.families.market import compute_market_features
from salad.features.history import History
from salad.features.leak_detection import compute_game_counts, find_leaking_features, reject_lookahead
from salad.features.matrix import build_side_blocks, select_fixtures
from salad.features.timeline import Timeline
from salad.hockey.games import split_into_sides
from salad.utils import user_code
from salad.utils.errors import ConfigError
from salad.utils.hashing import hash_module_code, hash_values

FILE_HINT = "Delete the column."
FILL_HINT = "To give the other games a value, write the file as {{path: {name}, fill: 0}}. Otherwise delete the column."
FUNCTION_HINT = "Return 0 instead of NaN where it does not apply, or remove it."
log = logging.getLogger("salad")


class UserFeatures:
    """The user's feature `functions` and `files`, and the `market` family if it is enabled.

    Their values are not cached, so edits and new prices apply immediately.
    """

    def __init__(
        self,
        functions: Sequence[str | Callable],
        files: Sequence[FeatureFileConfig],
        tables: Tables,
        market: bool = False,
    ) -> None:
        self.functions = {
            user_code.format_label(reference): user_code.load_reference(reference) for reference in functions
        }
        self.files = {file.path: read_extras(file.path, tables.calendar, file.lag) for file in files}
        self.tables = tables
        self.market = market
        self._fill_values = {file.path: file.fill for file in files if file.fill is not None}
        self._trusted_paths = {file.path for file in files if file.lag == 0}
        self._warned_paths: set[Path] = set()

    def __call__(self, games: pd.DataFrame, get_history: Callable[[], History]) -> pd.DataFrame:
        """Return one row of user features per row of `games`, calling `get_history` only if there are functions.

        `games` has `as_of` and only the columns that are known before the game.
        """
        games = games.reset_index(drop=True)
        if not (self.functions or self.files or self.market):
            return games[[]]
        teams = split_into_sides(games)
        per_team = []
        if self.functions:
            history = get_history()
            for label, function in self.functions.items():
                per_team.append(_call_feature_function(label, function, teams, history))

        blocks = [compute_market_features(self.tables, games)] if self.market else []
        for path, file in self.files.items():
            if file.is_by_team:
                per_team.append(self._get_file_values(path, teams))
            else:
                blocks.append(self._get_file_values(path, games).add_prefix("game.extra."))
        home_rows = games.index
        away_rows = games.index + len(games)
        for values in per_team:
            blocks += build_side_blocks("extra", values, home_rows, away_rows, diff_mask=slice(None))

        features = pd.concat(blocks, axis=1)
        if len(duplicates := features.columns[features.columns.duplicated()]):
            raise ConfigError(f"Duplicate user feature name '{duplicates[0]}'.")
        return features

    def reject_leaks(self, games: pd.DataFrame, history: History, outcomes: pd.DataFrame) -> None:
        """Raise `ConfigError` if a user feature contains information that was unavailable before its game.

        A constant feature is also an error. `outcomes` holds the team summaries of the finished `games`. Functions
        are checked for leaks on `history.season` only. A file with an explicit `lag: 0` logs a warning for a leak.
        """
        season_teams = split_into_sides(games[games["season"] == history.season])
        for label, function in self.functions.items():
            compute = partial(_call_feature_function, label, function)
            values = compute(season_teams, history)
            reject_lookahead(label, compute, values, season_teams, history)
            if message := self._describe_leaks(label, values, season_teams, outcomes, history.cache):
                raise ConfigError(message)
            constants = _find_constants(chain([values], _compute_by_season(compute, history)))
            if len(constants):
                raise ConfigError(f"{_describe_constant(label, constants)} {FUNCTION_HINT}")

        for path, file in self.files.items():
            for remark in file.warnings:
                log.warning("%s: %s", path, remark)
            self._reject_constant_columns(path)
            if message := self._describe_file_leaks(path, games, outcomes, history.cache):
                if path not in self._trusted_paths:
                    raise ConfigError(f"{message} {_suggest_lag_fix(path, file)}")
                log.warning("%s The file is used unchanged because the config sets `lag: 0`.", message)

    def _reject_constant_columns(self, path: Path) -> None:
        """Raise `ConfigError` if a flag in `path` is always 1, or if the file has several rows and nothing varies.

        Any other constant only logs a warning, because exports have columns such as `season` beside their features.
        """
        teams = split_into_sides(select_fixtures(self.tables, self.tables.games["game_id"]))
        values = self._get_file_values(path, teams)
        constants = _find_constants([values])
        is_uninformative = len(self.files[path].values) > 1 and values.nunique().max() == 1
        if len(rejected := constants[constants.eq(1) | is_uninformative]):
            hint = FILE_HINT if path in self._fill_values else FILL_HINT.format(name=path.name)
            raise ConfigError(f"{_describe_constant(str(path), rejected)} {hint}")
        if len(constants):
            log.warning(
                "%s: no model can learn from the constant features %s.", path, ", ".join(constants.index)
            )

    def _describe_file_leaks(
        self, path: Path, games: pd.DataFrame, outcomes: pd.DataFrame, cache: Cache
    ) -> str:
        """Return a message naming the features in `path` that leak on `games`, or "" if none does."""
        teams = split_into_sides(games)
        values = self._get_file_values(path, teams)
        if not self.files[path].is_by_team:
            values = values.where(teams["is_home"], axis=0)  # one observation per game
        return self._describe_leaks(str(path), values, teams, outcomes, cache)

    def _describe_leaks(
        self, source: str, values: pd.DataFrame, teams: pd.DataFrame, outcomes: pd.DataFrame, cache: Cache
    ) -> str:
        """Return a message naming the columns of `values` that leak on `teams`, or "" if none does."""
        has_values = values.notna().any(axis=1).groupby(teams["season"]).transform("any")
        if not has_values.any():
            return ""
        values = values[has_values]
        teams = teams[has_values]

        def find_leaks() -> dict[str, str]:
            return find_leaking_features(values, teams, compute_game_counts(self.tables, teams, outcomes))

        row_hashes = pd.util.hash_pandas_object(values.set_axis(teams["game_id"])).to_numpy()
        fingerprint = self.tables.compute_fingerprint(teams["season"].max())
        inputs = (list(values), hashlib.sha256(row_hashes).hexdigest(), fingerprint, list(outcomes))
        leaks = cache.fetch(hash_values("leaks", inputs, hash_module_code(__name__)), find_leaks)
        if not leaks:
            return ""
        first, *others = leaks
        message = (
            f"The feature '{first}' of {source} leaks {leaks[first]}, which is unavailable before the game."
        )
        return f"{message} Other leaking features: {', '.join(map(str, others))}." if others else message

    def _get_file_values(self, path: Path, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the values in `path` for the games or sides in `rows`, shifted by the file's lag."""
        file = self.files[path]
        if file.lag:
            window = Timeline(split_into_sides(self.tables.games), "team").before(rows["team"], rows["as_of"])
            earlier_game = window.drop_last(file.lag - 1).latest(window.rows["game_id"])
            rows = rows.assign(game_id=np.nan_to_num(earlier_game).astype("int64"))
        keys = pd.MultiIndex.from_frame(rows[file.values.index.names])
        values = file.values.reindex(keys).set_axis(rows.index)
        if path in self._fill_values:
            return values.fillna(self._fill_values[path])
        if len(rows) and not keys.isin(file.values.index).any() and path not in self._warned_paths:
            self._warned_paths.add(path)
            date_range = f"from {rows['date'].min():%Y-%m-%d} to {rows['date'].max():%Y-%m-%d}"
            log.warning("%s has no row for any game %s, so its features are missing.", path, date_range)
        return values


def _compute_by_season(
    compute: Callable[[pd.DataFrame, History], pd.DataFrame], history: History
) -> Iterator[pd.DataFrame]:
    """Yield the result of `compute` for the finished games of each stored season but the first, newest first."""
    games = history.tables.games
    for season in history.tables.seasons[:0:-1]:
        fixtures = select_fixtures(history.tables, games["game_id"][games["season"] == season])
        yield compute(split_into_sides(fixtures), history.get_season_history(season))


def _find_constants(batches: Iterable[pd.DataFrame]) -> pd.Series:
    """Return the value of each column that has only one in all `batches`, which are read until every column varies."""
    extremes = pd.DataFrame()
    for values in batches:
        extremes = pd.concat([extremes, values.agg(["min", "max"])])
        if extremes.nunique().gt(1).all():
            break
    return extremes.max()[extremes.nunique() == 1]


def _describe_constant(source: str, constants: pd.Series) -> str:
    """Return the error message for the first of the `constants` of `source`."""
    return (
        f"The feature '{constants.index[0]}' of {source} is {constants.iloc[0]:g} in every finished game that has a "
        "value, so no model can learn from it."
    )


def _suggest_lag_fix(path: Path, file: ExtraFile) -> str:
    """Return the part of the error message that explains how to fix the leaking `file`."""
    if file.lag:
        return "Each row must hold only what was known by the end of its own game."
    lagged_entry = f"{{path: {path.name}, lag: 1}}"
    if file.is_by_team:
        return f"If its rows describe games after they were played, write it as {lagged_entry}."
    return f"If its rows describe games after they were played, give each team a row, and write it as {lagged_entry}."


def _call_feature_function(
    label: str, function: Callable, teams: pd.DataFrame, history: History
) -> pd.DataFrame:
    """Return `function(teams, history)`, raising `ConfigError` if it fails or returns a different index."""
    try:
        values = convert_to_float32(pd.DataFrame(function(teams.copy(), history)))
    except Exception as error:  # user code can raise any exception
        raise ConfigError(f"The feature function {label} failed: {user_code.format_error(error)}") from error
    if not values.index.sort_values().equals(teams.index):
        raise ConfigError(
            f"{label} must return a row for each of the {len(teams)} rows of `teams`, under the same index; "
            f"it returned {len(values)}."
        )
    if list(values.columns) == [0]:  # a bare array or series
        values.columns = [getattr(function, "__name__", "value")]
    return values.sort_index()
