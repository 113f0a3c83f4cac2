"""Any league's games, read from a user's file or DataFrame in place of the workspace's NHL tables."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.data.odds.prices import devig, to_decimal
from salad.data.store import open_workspace
from salad.data.tables import Tables
from salad.features.extra_files import convert_to_float32, read_feature_columns
from salad.hockey.calendar import FIRST_SEASON, LAST_SEASON
from salad.tabular.columns import IGNORE, Role, Schema, Table, read_table
from salad.tabular.datetimes import parse_dates
from salad.tabular.loader import reject_cells
from salad.tabular.numbers import NO_PRICE_MARKERS
from salad.utils.errors import InputError, NotEnoughDataError
from salad.utils.hashing import hash_values
from salad.utils.workspace import Home, Workspace

type GameData = Path | str | pd.DataFrame | None

REQUIRED_COLUMNS = ("season", "date", "home", "away", "home_score", "away_score")
SCHEMA = Schema(
    roles=[
        Role("season"),
        Role("date", "game date, gameday", "datetime"),
        Role("home", "home team"),
        Role("away", "away team, visitor"),
        Role("home_score", "home goals, home points, home runs", "number"),
        Role("away_score", "away goals, away points, away runs", "number"),
        Role("home_ml", "home moneyline, home odds", "price"),
        Role("away_ml", "away moneyline, away odds", "price"),
        Role("neutral_site", "neutral", "flag"),
        Role(IGNORE, "draw_ml, draw moneyline, draw odds, game_id, match id, id, index", is_repeatable=True),
    ],
    required={name: [name] for name in REQUIRED_COLUMNS},
)
MIN_SEASONS = 3  # one of history, one to train on and one to test
GAME_ID_BYTES = 6  # so that an ID is exact as a float, and in a spreadsheet
RARE_TEAM_FRACTION = 0.25  # of the median team's games in a season
MAX_LISTED_NAMES = 10
log = logging.getLogger("salad")


@dataclass(frozen=True)
class LeagueGames:
    """The finished games of any league, in order of date, with the user's numeric columns."""

    name: str
    """The file's name, or "DataFrame"."""
    games: pd.DataFrame
    """`game_id`, the `REQUIRED_COLUMNS`, `neutral_site`, and the market's probability as `closing_line`."""
    extras: pd.DataFrame
    """The other numeric columns, aligned with `games`."""
    simulated: ClassVar[bool] = False

    @property
    def seasons(self) -> list[int]:
        """The seasons, in order."""
        return self.games["season"].unique().tolist()

    def compute_fingerprint(self) -> str:
        """Return a hash of the games and the extra columns."""
        row_hashes = pd.util.hash_pandas_object(pd.concat([self.games, self.extras], axis=1)).to_numpy()
        return hash_values(list(self.extras), hashlib.sha256(row_hashes).hexdigest())


type GameSource = Tables | LeagueGames


def hash_games(tables: GameSource) -> str:
    """Return a hash of the games and prices in `tables`."""
    if isinstance(tables, LeagueGames):
        return tables.compute_fingerprint()
    prices = [tables.parts["book_prices", season].digest for season in tables.list_seasons("book_prices")]
    return hash_values(tables.compute_fingerprint(), prices)


class OpenGames(NamedTuple):
    """The games that an experiment runs on, with the directory of its workspace and its cache."""

    root: Path
    tables: GameSource
    cache: Cache


@contextmanager
def open_games(home: Home, data: GameData, cached: bool = True) -> Iterator[OpenGames]:
    """Load the games in `data`, or for None the workspace's. If `cached` is false, the cache is temporary."""
    if data is None:
        with open_workspace(home, cached) as opened:
            yield OpenGames(opened.root, opened.tables, opened.cache)
        return
    workspace = Workspace.from_home(home)
    league = read_league_games(data)
    with TemporaryDirectory() as temporary_directory:
        cache = Cache.from_workspace(workspace) if cached else Cache(Path(temporary_directory))
        yield OpenGames(workspace.root, league, cache)
        cache.trim()


def read_league_games(data: Path | str | pd.DataFrame) -> LeagueGames:
    """Read and validate a table of games. Rows without a score are skipped."""
    if isinstance(data, pd.DataFrame):
        content = data.to_csv(index=any(name and name not in data for name in data.index.names))
        table = read_table("DataFrame", SCHEMA, content=content.encode())
    else:
        table = read_table(Path(data).expanduser(), SCHEMA)
    games = _parse_games(table)
    is_played = games["home_score"].notna()
    if not is_played.all():
        log.info("%s: skipping %d games without a score.", table.path, (~is_played).sum())
    games = games[is_played].sort_values(["date", "home", "away"], kind="stable")
    games["season"] = _number_seasons(games, table)
    if (season_count := games["season"].nunique()) < MIN_SEASONS:
        raise NotEnoughDataError(
            f"{table.path} has results for {season_count} seasons, but {MIN_SEASONS} are required: "
            "one of history, one to train on and one to test."
        )
    games = games.sort_values("season", kind="stable")
    games.insert(0, "game_id", _hash_game_ids(games))
    extras = convert_to_float32(read_feature_columns(table)).loc[games.index]
    if text_columns := [column.name for column in table.unknown_columns]:
        log.info("%s: ignoring the text columns %s.", table.path, ", ".join(text_columns))
    _warn_of_irregular_rows(games, table.path)
    return LeagueGames(Path(table.path).name, games.reset_index(drop=True), extras.reset_index(drop=True))


def _parse_games(table: Table) -> pd.DataFrame:
    """Return the typed columns of `table`, with `season` still as text, or raise `InputError` for an invalid cell."""
    texts = {name: table.get_text(name) for name in (*REQUIRED_COLUMNS, "neutral_site")}
    for name in ("home", "away"):  # a team may be called "NA"
        texts[name] = table.get_columns(name)[0].raw_cells
    for name in ("season", "date", "home", "away"):
        reject_cells(texts[name], texts[name].eq(""), "is empty.")
    games = pd.DataFrame({"season": texts["season"], "date": parse_dates(texts["date"])})

    names = pd.concat([texts["home"], texts["away"]], keys=["home", "away"])
    names = names.groupby(names.str.casefold().str.split().str.join(" ")).transform("first")
    games = games.assign(home=names["home"], away=names["away"])
    reject_cells(texts["away"], games["home"].eq(games["away"]), "is also the home team.")

    for name, other in (("home_score", "away_score"), ("away_score", "home_score")):
        games[name] = table.parse(name, strict=True)
        reject_cells(texts[name], games[name].isna() & texts[other].ne(""), f"is empty, but {other} is not.")
        reject_cells(texts[name], games[name] < 0, "is negative.")
    is_neutral = table.parse("neutral_site")
    reject_cells(
        texts["neutral_site"], is_neutral.isna() & texts["neutral_site"].ne(""), "is not true or false."
    )
    return games.assign(neutral_site=is_neutral.fillna(False).astype(bool), closing_line=_parse_market(table))


def _parse_market(table: Table) -> np.ndarray:
    """Return the market's probability of a home win given no tie, or NaN for a game that lacks a price."""
    if len(table.get_columns("home_ml", "away_ml")) == 1:
        raise InputError(f"{table.path} needs both home_ml and away_ml, or neither.")
    prices = []
    for name in ("home_ml", "away_ml"):
        prices.append(table.parse(name))
        text = table.get_text(name)
        is_invalid = prices[-1].isna() & ~text.str.lower().isin(["", "0", "0.0", *NO_PRICE_MARKERS])
        reject_cells(text, is_invalid, "is not a price, such as -125 or 1.80.")
    home, away = 1 / to_decimal(prices)
    is_three_way = home + away < 1  # the draw has the rest
    return np.where(is_three_way, home / (home + away), devig(*prices))


def _number_seasons(games: pd.DataFrame, table: Table) -> pd.Series:
    """Return each game's season as a year: the one in its label, else that of its first game.

    If neither increases from season to season, the seasons are numbered consecutively.
    """
    spans = games.groupby("season")["date"].agg(["min", "max"]).sort_values("min")
    latest_earlier_date = games["season"].map(spans["max"].cummax().shift())
    is_overlapping = games["date"] <= latest_earlier_date
    if is_overlapping.any():
        label = games["season"][is_overlapping].iloc[0]
        earlier = spans["max"].iloc[: spans.index.get_loc(label)].idxmax()
        raise InputError(
            f"{table.path}: season '{label}' starts on {spans.at[label, 'min']:%Y-%m-%d} "
            f"(row {is_overlapping.idxmax()}), but season '{earlier}' ends on {spans.at[earlier, 'max']:%Y-%m-%d} "
            f"(row {games['date'][games['season'] == earlier].idxmax()}). Seasons must not overlap."
        )
    labelled_years = spans.index.to_series().str.extract(r"(\d{4})", expand=False).astype(float)
    first_years = spans["min"].dt.year
    for years in (labelled_years, first_years):
        if (
            years.between(FIRST_SEASON, LAST_SEASON).all()
            and years.is_unique
            and years.is_monotonic_increasing
        ):
            break
    else:
        years = pd.Series(first_years.min() + np.arange(len(spans)), spans.index)
    if not years.eq(labelled_years).all():
        log.info(
            "%s: the seasons are named %s.", table.path, ", ".join(f"{y} ({s})" for s, y in years.items())
        )
    return games["season"].map(years).astype("int64")


def _hash_game_ids(games: pd.DataFrame) -> list[int]:
    """Return an ID for each game from its date and teams, so that runs on two versions of a file can be paired."""
    keys = games[["date", "home", "away"]].astype(str)
    keys["repeat"] = keys.groupby(list(keys)).cumcount().astype(str)  # a doubleheader
    digests = [hashlib.sha256("\t".join(key).casefold().encode()).digest() for key in keys.to_numpy()]
    return [int.from_bytes(digest[:GAME_ID_BYTES]) for digest in digests]


def _warn_of_irregular_rows(games: pd.DataFrame, path: str) -> None:
    """Log the tied games, the repeated rows, and the teams with so few games that their names may be misspelled."""
    if tie_count := games["home_score"].eq(games["away_score"]).sum():
        log.info("%s: %d tied games update the ratings, but are pushes and are not scored.", path, tie_count)
    if (is_repeat := games.duplicated(list(REQUIRED_COLUMNS))).any():
        message = (
            "%s: %d rows, such as row %s, repeat a game's date, teams and score. They count as doubleheaders."
        )
        log.warning(message, path, is_repeat.sum(), is_repeat.idxmax())
    counts = games.melt("season", ["home", "away"], value_name="team").groupby(["season", "team"]).size()
    is_rare = counts < RARE_TEAM_FRACTION * counts.groupby("season").transform("median")
    if len(names := counts[is_rare].index.unique("team")):
        message = "%s: %d names have few games in a season, and each is rated as a separate team: %s."
        log.warning(message, path, len(names), ", ".join(names[:MAX_LISTED_NAMES]))
