"""Reads a user's features from a file, and matches its rows to games."""

import hashlib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from salad.hockey.calendar import IDS_PER_SEASON
from salad.hockey.teams import find_franchises, get_franchises
from salad.tabular.columns import Column, Role, Schema, Table, read_table
from salad.tabular.datetimes import convert_to_utc, extract_dates, parse_dates, parse_datetimes
from salad.tabular.loader import build_row_error, read_bytes, reject_cells
from salad.tabular.matching import GameMatcher
from salad.tabular.numbers import parse_flag, parse_number, parse_numbers
from salad.utils.errors import InputError
from salad.utils.text import normalize_name

SCHEMA = Schema(
    roles=[
        Role("game_id", type="number"),
        Role("date", "game date", "datetime"),
        Role("team", "player team"),
        Role("game"),
        Role("situation"),
    ],
    required={"game_id or team": ("game_id", "team"), "game_id or date": ("game_id", "date", "game")},
    hint="It needs a header with game_id, or with date and team",
)
_DASH_AFTER_DATE = re.compile(r"\s[-\u2013\u2014]\s")  # as in "2024-01-13 - Bruins 4, Blues 3"
_GAME_ID_RANGE = (1e9, 1e10)
_INFINITIES = ["inf", "-inf", "Inf", "-Inf"]  # pandas' and R's spellings of a division by zero
_IS_HOME = dict.fromkeys(("home", "h"), True) | dict.fromkeys(("away", "a", "road", "visitor", "v"), False)
_UNEXPLAINED_TEXT = (
    "is neither a number nor a fact of that row's game, so it could change what the row means. "
    "Turn the column into columns of numbers, or delete it."
)


@dataclass(frozen=True)
class ExtraFile:
    """The features in a user's file, matched to games."""

    values: pd.DataFrame
    """A column for each feature, indexed by `game_id`, or by `game_id` and `team`."""
    lag: int
    """The number of its team's games by which each row is delayed."""
    warnings: list[str]
    """A message for the rows and for each column that were skipped."""

    @property
    def is_by_team(self) -> bool:
        """Whether the file has a row for each team in a game, instead of one for the game."""
        return "team" in self.values.index.names


_cache: dict[Path, tuple[object, ExtraFile]] = {}


def convert_to_float32(values: pd.DataFrame) -> pd.DataFrame:
    """Convert `values` to 32-bit floats, with NaN for any that is infinite or out of range."""
    values = values.astype(float)
    return values.where(values.abs() <= np.finfo(np.float32).max).astype(np.float32)


def read_extras(path: Path, calendar: pd.DataFrame, lag: int | None = None) -> ExtraFile:
    """Read a feature file, skipping the rows that match no game in `calendar`.

    A file with a `situation` column, or a `Game` column with the score, describes games after they were played,
    so its `lag` defaults to 1.
    """
    # A backtest requests the file once per season, so the result is cached.
    content = read_bytes(path)
    cache_key = (hashlib.sha256(content).digest(), pd.util.hash_pandas_object(calendar).sum(), lag)
    if path not in _cache or _cache[path][0] != cache_key:
        _cache[path] = (cache_key, _parse_table(read_table(path, SCHEMA, content=content), calendar, lag))
    return _cache[path][1]


def _parse_table(table: Table, calendar: pd.DataFrame, lag: int | None) -> ExtraFile:
    keys = _read_keys(table, GameMatcher(calendar))
    is_matched = keys["game_id"].notna()
    key_names = " and ".join(["game_id" if table.get_column("game_id") else "date", *keys.columns[1:]])
    if (is_duplicate := keys.duplicated() & is_matched).any():
        problem = f"an earlier row has the same {key_names}."
        raise build_row_error(table.get_text("team"), is_duplicate.idxmax(), problem)

    games = _join_games(table, keys, calendar)
    values = read_feature_columns(table)
    warnings = _check_text_columns(table, games)
    if not is_matched.all():
        warnings.append(
            f"leaving out {(~is_matched).sum():,} of {len(keys):,} rows, such as row {is_matched.idxmin()}, "
            "whose teams have no stored game on their dates."
        )
    if values.empty:
        raise InputError(f"{table.path} has no values beside {key_names}.")
    index = pd.MultiIndex.from_frame(keys[is_matched].astype({"game_id": "int64"}))
    values = convert_to_float32(values[is_matched]).set_axis(index)
    if "situation" in keys:
        values = values.unstack("situation")
        values.columns = ["_".join(column) for column in values.columns]
        values.index = pd.MultiIndex.from_frame(values.index.to_frame())  # even if only one level remains

    if lag is None:
        lag = int("situation" in keys or not table.get_column("game_id", "date"))
    if lag and "team" not in keys:
        raise InputError(
            f"{table.path} needs a `team` column, since a lag moves a row to its team's later game."
        )
    return ExtraFile(values, lag, warnings)


def _read_keys(table: Table, matcher: GameMatcher) -> pd.DataFrame:
    """Return each row's `game_id`, which is NaN if it matches no game, and any `team` and `situation`."""
    keys = pd.DataFrame({"game_id": np.nan}, table.index)
    names = table.get_text("team")
    if table.get_column("game_id"):
        keys["game_id"] = table.parse("game_id", strict=True)
        is_id = keys["game_id"].between(*_GAME_ID_RANGE) & (keys["game_id"] % 1 == 0)
        problem = "is not a game's id, which has ten digits, as in 2023020001."
        reject_cells(table.get_text("game_id"), ~is_id, problem)
        teams = find_franchises(names, matcher.franchises, keys["game_id"] // IDS_PER_SEASON)
    else:
        texts = table.get_text("date" if table.get_column("date") else "game")
        datetimes = parse_datetimes(texts.str.split(_DASH_AFTER_DATE).str[0])
        dates = extract_dates(datetimes)
        teams = matcher.find_franchises(names, dates)
        starts = convert_to_utc(datetimes, has_times=True)
        if not starts.isin(matcher.calendar["start_utc"]).all() or not _are_game_starts(
            teams, starts, matcher
        ):
            starts = convert_to_utc(datetimes)  # a column that is all midnight then holds dates
        keys["game_id"] = matcher.match_team(teams, dates, starts)
    if table.get_column("team"):
        reject_cells(names, teams.isna(), "names no single team. Use a code such as TOR.")
        keys["team"] = teams
    if table.get_column("situation"):
        keys["situation"] = table.get_text("situation").map(normalize_name)
    return keys


def _are_game_starts(teams: pd.Series, starts: pd.Series, matcher: GameMatcher) -> bool:
    """Return whether each of `starts` is exactly the start of a game of its team."""
    team_starts = {(team, game.start) for game in matcher.games_by_id.values() for team in game.teams}
    return team_starts.issuperset(zip(teams, starts, strict=True))


def _join_games(table: Table, keys: pd.DataFrame, calendar: pd.DataFrame) -> pd.DataFrame:
    """Add the `home` and `away` franchises of each row's game to `keys`, and reject a row that contradicts it."""
    by_id = calendar.set_index("game_id")
    games = keys.join(by_id[["home", "away"]].apply(get_franchises, args=(by_id["season"],)), on="game_id")
    if "team" in keys:
        is_absent = games["home"].notna() & games["team"].ne(games["home"]) & games["team"].ne(games["away"])
        reject_cells(table.get_text("team"), is_absent, "does not play in that row's game.")
    if table.get_column("game_id"):
        texts = table.get_text("date")
        texts = texts[texts.ne("")]
        # An earlier date is when the row was recorded, and the next day may be the game's date in UTC.
        is_later = (parse_dates(texts) - keys["game_id"].map(by_id["date"])[texts.index]).dt.days > 1
        reject_cells(texts, is_later, "is later than that row's game, so the row is not known before it.")
    return games


def _name_features(columns: list[Column]) -> list[str]:
    """Convert headers to snake case. `CF%` becomes `cf_pct` if there is also a `CF`."""
    headers = [unicodedata.normalize("NFKC", column.header).lower() for column in columns]
    names = ["_".join(re.findall(r"[^\W_]+", header)) for header in headers]
    name_counts = Counter(names)
    header_counts = Counter(headers)
    return [
        f"{name}_pct" if name and "%" in header and name_counts[name] > header_counts[header] else name
        for header, name in zip(headers, names, strict=True)
    ]


def read_feature_columns(table: Table) -> pd.DataFrame:
    """Return the columns of numbers and flags as floats, and give them the role `feature`."""
    context = table.to_frame()
    features: dict[str, pd.Series] = {}
    columns = table.unknown_columns
    for column, name in zip(columns, _name_features(columns), strict=True):
        cells = column.cells.replace(_INFINITIES, "").rename(name or column.name.strip("[]"))
        present = cells[cells.ne("")]
        if present.empty or _is_row_label(name, present):
            column.role = "label"
            continue
        if name and column.compute_share(lambda value: parse_flag(value) is not None) == 1:
            values = column.map_values(parse_flag).astype(float)
        elif any(np.isfinite(parse_number(value)) for value in column.counts):
            reject_cells(cells, cells.ne("") & (not name), "needs a heading above it.")
            values = parse_numbers(cells, context)
        else:
            continue
        if not features.setdefault(name, values).equals(values):
            raise InputError(f"{table.path} has two different columns for '{name}'. Rename or delete one.")
        column.role = "feature"
    return pd.DataFrame(features, table.index)


def _is_row_label(name: str, cells: pd.Series) -> bool:
    """Return whether a column is the row index that pandas and R write, or seasons such as 2023-24."""
    if not name:
        return cells.str.fullmatch(r"\d+").all() and cells.is_unique
    return name == "season" and cells.str.fullmatch(r"\d{4}\D\d{2,4}").all()


def _check_text_columns(table: Table, games: pd.DataFrame) -> list[str]:
    """Reject a text column unless it repeats a fact of each row's game or is constant. Return warnings."""
    warnings = []
    for column, _ in table.check_unknown_columns(lambda column: column.counts):
        cells = column.cells[column.cells.ne("")]
        if (is_unexplained := _find_unexplained_cells(cells, games.loc[cells.index])).any():
            if column.cells.nunique() > 1:
                reject_cells(cells, is_unexplained, _UNEXPLAINED_TEXT)
            warnings.append(f"leaving out {column.name}, which is '{cells.iloc[0]}' in every row.")
    return warnings


def _find_unexplained_cells(cells: pd.Series, games: pd.DataFrame) -> pd.Series:
    """Mark the cells that differ from the fact of their game that most of `cells` repeat.

    The facts are the home team, the away team, the row's team, its opponent, and whether it is at home.
    """
    home = games["home"]
    away = games["away"]
    teams = find_franchises(cells, home.dropna(), games["game_id"] // IDS_PER_SEASON)
    agreements = [teams.eq(home), teams.eq(away)]
    venues = cells.map(normalize_name).map(_IS_HOME)
    if "team" in games:
        is_home = games["team"].eq(home)
        agreements += [teams.eq(games["team"]), teams.eq(away.where(is_home, home)), venues.eq(is_home)]
    is_unverifiable = home.isna() & (teams.notna() | venues.notna())
    return ~max(agreements, key=pd.Series.sum) & ~is_unverifiable
