"""Readers for ESPN's scoreboard and injury list. Its ids are its own, so teams and players come by name."""

from collections.abc import Iterator
from datetime import date
from typing import Literal, NamedTuple

from pydantic import AliasChoices, AliasPath, Field

from salad.data.feeds.documents import Date, Document, Lenient, Row, Text, Timestamp, parse_document
from salad.utils.errors import FeedError
from salad.utils.text import normalize_name

_MARKET_SIDES = {"moneyline": ("home", "away"), "puck_line": ("home", "away"), "total": ("over", "under")}
_GOALIE_STATUSES = {"confirmed": "start", "expected": "expected"}
_DOUBTFUL_STATUSES = ("daytoday", "questionable", "doubtful", "probable", "gametimedecision")


class PlayerReport(NamedTuple):
    """A player's `status` (start, expected, doubtful or out) and, if ESPN gives one, his return date `until`."""

    name: str
    team: str
    status: str
    position: str | None
    until: date | None = None


def _build_game_alias(*path: str) -> AliasChoices:
    """Return an alias that finds `path` in an event's first competition, or else in the event itself."""
    return AliasChoices(AliasPath("competitions", 0, *path), AliasPath(*path))


class _ProbableGoalie(Document):
    name: Text = Field(
        validation_alias=AliasChoices(AliasPath("athlete", "fullName"), AliasPath("athlete", "displayName"))
    )
    status: Text = Field(validation_alias=AliasPath("status", "type"))


class _Team(Document):
    home_away: Literal["home", "away"]
    name: Text = Field(
        validation_alias=AliasChoices(AliasPath("team", "displayName"), AliasPath("team", "abbreviation"))
    )
    probables: list[Lenient[_ProbableGoalie]] = Field(default_factory=list)


class _Side(Document):
    """The current price of one side of a market, which the scoreboard calls `close`."""

    price: Text | float = Field(validation_alias=AliasPath("close", "odds"))
    line: Lenient[Text] = Field(None, validation_alias=AliasPath("close", "line"))


class _Market(Document):
    home: _Side | None = None
    away: _Side | None = None
    over: _Side | None = None
    under: _Side | None = None


class _Book(Document):
    name: Text = Field(validation_alias=AliasPath("provider", "name"))
    moneyline: Lenient[_Market] = None
    puck_line: Lenient[_Market] = Field(None, alias="pointSpread")
    total: Lenient[_Market] = None


class _Game(Document):
    start: Timestamp = Field(validation_alias=_build_game_alias("date"))
    state: Text = Field("pre", validation_alias=_build_game_alias("status", "type", "state"))
    teams: list[_Team] = Field(validation_alias=_build_game_alias("competitors"), min_length=2, max_length=2)
    books: list[Lenient[_Book]] = Field(default_factory=list, validation_alias=_build_game_alias("odds"))


class _Scoreboard(Document):
    events: list[Lenient[_Game]]


class _Injury(Document):
    name: Text = Field(validation_alias=AliasPath("athlete", "displayName"))
    status: Text
    position: Lenient[Text] = Field(None, validation_alias=AliasPath("athlete", "position", "abbreviation"))
    return_date: Lenient[Date] = Field(None, validation_alias=AliasPath("details", "returnDate"))


class _TeamInjuries(Document):
    display_name: Text
    injuries: list[Lenient[_Injury]] = Field(default_factory=list)


class _InjuryList(Document):
    injuries: list[_TeamInjuries]


def parse_scoreboard(body: object) -> tuple[list[PlayerReport], list[Row]]:
    """Return the probable goalies and the prices of the games that are still to start."""
    games = parse_document(_Scoreboard, body, "ESPN's scoreboard").events
    if games and not any(games):
        raise FeedError("ESPN's scoreboard has changed format: none of its games can be read.")
    upcoming = [game for game in games if game and game.state == "pre"]
    goalies = [goalie for game in upcoming for goalie in _iter_probable_goalies(game)]
    prices = [price for game in upcoming for price in _iter_prices(game)]
    return goalies, prices


def parse_injuries(body: object) -> list[PlayerReport]:
    """Return a report for each player whom the injury list has as out or doubtful."""
    teams = parse_document(_InjuryList, body, "ESPN's injury list").injuries
    entries = [(team.display_name, injury) for team in teams for injury in team.injuries]
    if entries and not any(injury for _, injury in entries):
        raise FeedError("ESPN's injury list has changed format: none of its entries can be read.")
    reports = []
    for team, injury in entries:
        if injury is None or normalize_name(injury.status) == "active":
            continue
        status = "doubtful" if normalize_name(injury.status) in _DOUBTFUL_STATUSES else "out"
        reports.append(PlayerReport(injury.name, team, status, injury.position, injury.return_date))
    return reports


def _iter_probable_goalies(game: _Game) -> Iterator[PlayerReport]:
    """Yield each team's first goalie who is confirmed or expected."""
    for team in game.teams:
        for goalie in team.probables:
            if goalie and goalie.status in _GOALIE_STATUSES:
                yield PlayerReport(goalie.name, team.name, _GOALIE_STATUSES[goalie.status], position="G")
                break


def _iter_prices(game: _Game) -> Iterator[Row]:
    """Yield a row for each book and market that has both of its sides priced."""
    teams: Row = {team.home_away: team.name for team in game.teams}
    for book in filter(None, game.books):
        for market, (first_side, second_side) in _MARKET_SIDES.items():
            sides = getattr(book, market) or _Market()
            first = getattr(sides, first_side)
            second = getattr(sides, second_side)
            if first and second:
                yield {
                    **teams,
                    "start": game.start,
                    "book": normalize_name(book.name),
                    "market": market,
                    "line": first.line,
                    "first": first.price,
                    "second": second.price,
                }
