"""Current prices, from the league's schedule and from its betting partner."""

from typing import Any

from pydantic import AliasPath, Field

from salad.data.feeds.documents import (
    UNSTARTED_STATES,
    Document,
    Lenient,
    Row,
    Text,
    Timestamp,
    parse_document,
)
from salad.data.league.schedule import Fixture, Week, iter_league_games
from salad.utils.text import normalize_name

TWO_WAY_PROVIDERS = {7: "fanduel", 8: "sportradar", 9: "draftkings"}  # the others price 60 minutes
PARTNER_MARKETS = {
    "MONEY_LINE_2_WAY": "moneyline",
    "MONEY_LINE_3_WAY": "three_way",
    "PUCK_LINE": "puck_line",
    "OVER_UNDER": "total",
}
_TOTAL_COLUMNS = {"o": "first", "u": "second"}


class _Price(Document):
    description: Text
    value: Lenient[float] = None
    qualifier: Lenient[str] = None


class _PartnerTeam(Document):
    abbrev: Text
    odds: list[_Price] = Field(default_factory=list)


class _PartnerGame(Document):
    start_time_utc: Timestamp = Field(alias="startTimeUTC")
    home_team: _PartnerTeam
    away_team: _PartnerTeam


class _Partner(Document):
    book: Lenient[Text] = Field(None, validation_alias=AliasPath("bettingPartner", "name"))
    updated: Lenient[Timestamp] = Field(None, alias="lastUpdatedUTC")
    games: list[Lenient[_PartnerGame]]


def _identify_game(game: Any) -> Row:
    return {"home": game.home_team.abbrev, "away": game.away_team.abbrev, "start": game.start_time_utc}


def parse_schedule_prices(week: Week) -> list[Row]:
    """Return the two-way moneylines that a week's schedule lists for games that have not started."""
    rows = []
    for _, _, game in iter_league_games(week):
        if isinstance(game, Fixture) and not game.called_off and game.game_state in UNSTARTED_STATES:
            home, away = (
                {offer.provider_id: offer.value for offer in team.odds or ()}
                for team in (game.home_team, game.away_team)
            )
            rows += [
                _identify_game(game)
                | {"book": book, "first": home.get(provider), "second": away.get(provider)}
                for provider, book in TWO_WAY_PROVIDERS.items()
            ]
    return rows


def parse_partner_prices(body: object) -> list[Row]:
    """Return an offer for each game and market in the document of the league's betting partner."""
    partner = parse_document(_Partner, body, "The partner's prices")
    source = {
        "book": normalize_name(partner.book or "the league's partner"),
        "quoted_utc": partner.updated,
    }
    return [
        _identify_game(game) | source | prices | {"market": market}
        for game in filter(None, partner.games)
        for market, prices in _group_prices_by_market(game).items()
    ]


def _group_prices_by_market(game: _PartnerGame) -> dict[str, Row]:
    """Return each market's line and prices. The partner lists the draw, the over and the under under the teams."""
    offers: dict[str, Row] = {}
    for team_column, team in (("first", game.home_team), ("second", game.away_team)):
        for price in team.odds:
            if price.description not in PARTNER_MARKETS:
                continue
            offer = offers.setdefault(PARTNER_MARKETS[price.description], {})
            qualifier = (price.qualifier or "").lower()
            column = "draw" if qualifier == "draw" else _TOTAL_COLUMNS.get(qualifier[:1], team_column)
            offer[column] = price.value
            if column == "first":
                offer["line"] = qualifier
    return offers
