"""Declares the column roles and the layouts of odds sheets, and the context in which a sheet is read."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import pandas as pd

from salad.hockey.calendar import FIRST_SEASON
from salad.hockey.teams import get_team_spellings
from salad.importers.odds.vocabulary import Vocabulary
from salad.markets.kinds import create_markets
from salad.markets.market import BaseMarket
from salad.tabular.columns import Column, Layout, Role, Schema, SheetOptions
from salad.tabular.datetimes import is_datetime, parse_time
from salad.tabular.matching import PlayerMatcher
from salad.utils.errors import InputError
from salad.utils.text import normalize_name

LAYOUTS: list[Layout] = []
"""Sources whose headers the vocabulary does not cover. Each entry translates one source's headers."""

MATCHUP = re.compile(r"(?P<away>.+?)(?: ?@ ?| at )(?P<home>.+)")
HEADER_HINT = "Use --column, or a header such as date, home, away, home_odds, away_odds"
_MIN_FIT = 0.01  # accepts a column, but ranks it last


def _compute_team_share(column: Column) -> float:
    return column.compute_share(lambda value: normalize_name(value) in get_team_spellings(FIRST_SEASON))


def _score_teams(column: Column) -> float:
    return _compute_team_share(column) or _MIN_FIT * (not column.has_type("number"))


def _score_dates(column: Column) -> float:
    return round(column.compute_share(is_datetime), 1) or _MIN_FIT


def _score_times(column: Column) -> float:
    return round(column.compute_share(lambda value: is_datetime(value) or parse_time(value) is not None), 1)


def _has_teams(column: Column) -> bool:
    return _compute_team_share(column) > 0.5


def _has_matchups(column: Column) -> bool:
    return column.compute_share(MATCHUP.fullmatch) > 0.5


_SIDES = "home away draw over under"
ROLES = [
    Role("home", "home neutral", accepts=_score_teams, keywords="home", modifiers="team name id"),
    Role(
        "away",
        "visitor neutral, away neutral",
        accepts=_score_teams,
        keywords="away",
        modifiers="team name id",
    ),
    Role("matchup", accepts=_has_matchups, keywords="game", modifiers="name"),
    Role("player_id", keywords="player+id goalie+id"),
    Role("player", keywords="player", modifiers="name goalie"),
    Role("goalie", keywords="goalie", modifiers="name"),
    Role("opponent", accepts=_has_teams, keywords="opponent", modifiers="team name player"),
    Role("team", accepts=_has_teams, keywords="team name", modifiers="player"),
    Role(
        "start", type="datetime", accepts=_score_times, keywords="start", modifiers="date time game updated"
    ),
    Role("game_date", type="datetime", accepts=_score_dates, keywords="game+date", modifiers="time updated"),
    Role("start", type="datetime", accepts=_score_times, keywords="game+time game+updated"),
    Role("date", type="datetime", accepts=_score_dates, keywords="date", modifiers="time"),
    Role("time", type="datetime", accepts=_score_times, keywords="time"),
    Role(
        "quote_time",
        type="datetime",
        accepts=lambda column: column.has_type("datetime"),
        is_repeatable=True,
        keywords="updated date+price time+price date+line time+line date+book time+book date+market time+market",
        modifiers="first unknown name source bet result type point book_name market_name extreme",
    ),
    Role("book", is_repeatable=True, keywords="book", modifiers="name id"),
    Role(
        "book",
        accepts=lambda column: not column.has_type("number"),
        is_repeatable=True,
        keywords="book",
        modifiers=f"name price line team market_name timing_name book_name extreme {_SIDES}",
    ),
    Role("source", keywords="source", modifiers="name id"),
    Role("timing", is_repeatable=True, keywords="timing"),
    Role(
        "period",
        "per, prd, part, game part",
        is_repeatable=True,
        keywords="period",
        modifiers="name id type game",
    ),
    Role(
        "market",
        accepts=lambda column: "line" not in column.label.lower() or not column.has_type("line"),
        is_repeatable=True,
        keywords="market type",
        modifiers="bet name player line",
    ),
    # These only identify the header row. `price_columns` groups the prices, and `sbr` reads its own layout.
    Role(
        "(price)",
        is_assigned=False,
        keywords=f"price juice market_name book_name {_SIDES}",
        modifiers="*",
    ),
    Role("(sbr)", "vh", is_assigned=False),
]
_GAME_ROLES = ("matchup", "player", "player_id", "goalie", "team", "(sbr)")
_REQUIRED = {
    "date": ("date", "game_date", "start", "time", "quote_time"),
    "home": ("home", *_GAME_ROLES),
    "away": ("away", *_GAME_ROLES),
    "home_odds, away_odds": ("(price)", "(sbr)"),
}
ROLE_DESCRIPTIONS = {
    "home": "home team",
    "away": "away team",
    "matchup": "away team at home team",
    "player_id": "player's id",
    "team": "the row's own team",
    "start": "start of the game",
    "date": "date of the game",
    "listing_date": "day of the listing",
    "time": "start of the game if it fits the schedule, else time of the prices",
    "quote_time": "time of the prices",
    "outcome": "side that the row prices",
    "filter": "marks rows to leave out",
}


class NoPricesError(InputError):
    """Raised for a readable file without a valid price, which does not stop the import of other files."""


class ColumnUsage(NamedTuple):
    """How one column of a file was used."""

    status: Literal["used", "unused prices", "ignored"]
    meaning: str
    """The column's role, or why it was not used."""


class SheetOffers(NamedTuple):
    """A file's unvalidated offers, as `salad.data.odds.offers` describes them, and each column's usage by name."""

    offers: pd.DataFrame
    columns: dict[str, ColumnUsage]


@dataclass(frozen=True)
class OddsImportContext:
    """The league, the markets and the options of one import. `import_odds` documents the options."""

    players: PlayerMatcher
    timing: str | None = None
    source: str | None = None
    season: int | None = None
    options: SheetOptions = field(default_factory=SheetOptions)
    markets: dict[str, BaseMarket] = field(default_factory=lambda: dict(create_markets()))

    @cached_property
    def sides(self) -> dict[str, tuple[str, ...]]:
        """The sides of each market."""
        return {name: market.sides for name, market in self.markets.items()}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary of cells, and of the headers in a sheet of player props."""
        return Vocabulary(self.markets, self.source)

    @cached_property
    def game_vocabulary(self) -> Vocabulary:
        """The vocabulary without player props, for headers in which "goals" and "points" are a team's score."""
        markets = {name: market for name, market in self.markets.items() if not market.is_player_prop}
        return Vocabulary(markets, self.source)

    @cached_property
    def schema(self) -> Schema:
        """The schema of any odds sheet."""
        return Schema(
            ROLES, _REQUIRED, HEADER_HINT, LAYOUTS, lambda label: self.game_vocabulary.parse(label).tags
        )

    def list_markets(self, attribute: str) -> list[str]:
        """Return the names of the markets whose `attribute` is true."""
        return [name for name, market in self.markets.items() if getattr(market, attribute)]

    def mirror_markets(self, rows: pd.DataFrame, is_mirrored: pd.Series) -> None:
        """Replace the `market` of the marked rows with its counterpart for the other team."""
        mirrors = {name: market.mirror for name, market in self.markets.items() if market.mirror}
        rows["market"] = rows["market"].mask(is_mirrored, rows["market"].replace(mirrors))
