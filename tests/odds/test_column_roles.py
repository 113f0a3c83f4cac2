"""A column's role is decided from the whole column. The games, players and prices are made up."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

import salad
from salad.data.odds.odds_api import flatten_response
from salad.data.tables import Tables
from salad.hockey.teams import find_franchises
from salad.importers.odds.checks import split_offers_by_book, validate_imported_offers
from salad.importers.odds.files import read_api_response, read_odds_file
from salad.importers.odds.schema import OddsImportContext
from salad.tabular.matching import PlayerMatcher

GAME = "2024-01-13,STL,NYR"
OTHER_GAME = "2024-01-02,MTL,TOR"
BEST_PRICES = ["dk moneyline 130 nan", "fanduel moneyline nan -150"]


@pytest.fixture(scope="module")
def parse_offers(made_up_tables):
    context = OddsImportContext(PlayerMatcher(made_up_tables))

    def parse_offers(header, *rows):
        content = "\n".join([f"date,home,away,{header}", *rows]).encode()
        offers = validate_imported_offers(read_odds_file(content, Path("odds.csv"), context).offers, context)
        return [
            row.reason or f"{row.book} {row.market} {row.first_price:g} {row.second_price:g}"
            for row in split_offers_by_book(offers).itertuples()
        ]

    return parse_offers


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("home_ml,home_ml_book,away_ml,away_ml_book", [f"{GAME},130,DK,-150,FanDuel"]),
        ("best_home_odds,best_away_odds,best_home_book,best_away_book", [f"{GAME},130,-150,DK,FanDuel"]),
        ("home_ml,book,away_ml,book", [f"{GAME},130,DK,-150,FanDuel"]),
        ("home_ml,away_ml", [f"{GAME},+130 (DK),FanDuel -150"]),
        ("home_ml,away_ml,home_book,away_book", ["2024-01-13,NYR,STL,-150,130,FanDuel,DK"]),
        ("outcome,price,book", [f"{GAME},Blues,130,DK", f"{GAME},Rangers,-150,FanDuel"]),
    ],
)
def test_each_price_keeps_its_adjacent_book(parse_offers, header, rows):
    assert parse_offers(header, *rows) == BEST_PRICES


def test_prices_at_different_books_are_stored_separately(store, imported):
    imported("date,home,away,total,over,over_book,under,under_book", f"{GAME},5.5,-120,DK,105,FanDuel")
    stored = store.load().read_prices([2023020002])
    assert set(zip(stored.book, stored.side, stored.price, strict=True)) == {
        ("dk", "over", -120),
        ("fanduel", "under", 105),
    }


def test_non_book_annotation_rejects_its_price(parse_offers):
    offers = parse_offers(
        "home_ml,away_ml", f"{GAME},130 (live),-150 (DK)", f"{OTHER_GAME},100 (DK),-120 (DK)"
    )
    assert offers == ["'live' is not a price", "dk moneyline 100 -120"]


@pytest.mark.parametrize(
    ("market", "over", "under"),
    [("team_total", "away_over", "away_under"), ("totals", "Rangers Over", "NYR under")],
)
def test_outcome_with_a_team_selects_its_team_total(parse_offers, market, over, under):
    rows = [f"{GAME},{market},{over},3.5,120", f"{GAME},{market},{under},3.5,-150"]
    assert parse_offers("market,selection,line,odds", *rows) == ["user away_total 120 -150"]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("tier", "P1", "P1"),
        ("anything", "P1", "P7"),
        ("anything", "P1", "P1"),
        ("anything", "P1", "P2"),
        ("injuries", "Aaro Virtanen", "Tom Mover"),
        ("home_news", "Aaro Virtanen", "Tom Mover"),
        ("anything", "Aaro Virtanen", ""),
        ("anything", "Virtanen", "Sunny"),
    ],
)
def test_unrelated_column_leaves_totals_unchanged(parse_offers, header, first, second):
    rows = [f"{GAME},5.5,-120,100,{first}", f"{OTHER_GAME},5.5,-120,100,{second}"]
    assert parse_offers(f"total,over,under,{header}", *rows) == ["user total -120 100"] * 2


@pytest.mark.parametrize("header", ["period", "per", "type"])
def test_period_code_in_every_row_is_a_period_under_a_related_header(parse_offers, header):
    assert "whole game" in parse_offers(f"home_ml,away_ml,{header}", f"{GAME},130,-150,P1")[0]


@pytest.mark.parametrize(
    ("header", "cells", "book"),
    [
        ("home_odds,away_odds", "40,62.5", "user"),
        ("home_odds,away_odds", "0.40,$0.625", "user"),
        ("home_ml,away_ml", "40c,62.5\u00a2", "user"),
        ("home_ml,away_ml,book", "40,62.5,Kalshi", "kalshi"),
        ("home_ml,away_ml,book", "0.4,0.625,Polymarket", "polymarket"),
        ("kalshi_home,kalshi_away", "40,62.5", "kalshi"),
        ("home_odds,away_odds,book", "2.5,1.6,Kalshi", "kalshi"),
    ],
)
def test_contract_prices_are_parsed_in_cents_and_dollars(parse_offers, header, cells, book):
    away = "-166.667"
    assert parse_offers(header, f"{GAME},{cells}") == [f"{book} moneyline 150 {away}"]


def test_notation_is_decided_for_each_book(parse_offers):
    rows = [f"{GAME},Blues,40,X", f"{GAME},Rangers,60,X", f"{GAME},Blues,2.5,Y", f"{GAME},Rangers,1.5,Y"]
    assert parse_offers("outcome,price,book", *rows) == ["x moneyline 150 -150", "y moneyline 150 -200"]


def test_one_sided_price_of_unknown_notation_is_rejected(parse_offers):
    (reason,) = parse_offers("player,market,line,over_odds", f"{GAME},Aaro Virtanen,goals,0.5,44")
    assert reason.startswith("'44' may be a contract's price or decimal odds")


def test_period_code_beside_whole_game_rejects_only_its_row(parse_offers):
    offers = parse_offers("home_ml,away_ml,anything", f"{GAME},130,-150,FG", f"{OTHER_GAME},130,-150,P1")
    assert offers[0] == "user moneyline 130 -150"
    assert "whole game" in offers[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("odds/true-column-props", ["player_shots 4.5 105 -135", "player_shots 3.5 -115 -115"]),
        ("odds/injury-column-totals", ["total 7 -105 -115", "total 6.5 -125 105", "total 6 -110 -110"]),
        (
            "odds/team-total-selection",
            ["moneyline nan -120 100", "away_total 3.5 120 -150", "home_total 3.5 -105 -125"],
        ),
        ("three-books", ["moneyline nan -140 110", "moneyline nan -105 -115", "moneyline nan 100 -125"]),
    ],
)
def test_shared_case_imports_without_options(real_games, shared_nhl, name, expected):
    path = shared_nhl / "user-files" / "cases" / f"{name}.csv"
    assert salad.import_odds(path).left_out.empty
    prices = real_games.load().read("book_prices")
    prices = prices.sort_values("side", key=lambda side: side.isin(["away", "under"]))
    offers = prices.groupby(["game_id", "market", "line", "book"], dropna=False).price.agg(list)
    assert sorted(
        f"{market} {line:g} {first:g} {second:g}" for (_, market, line, _), (first, second) in offers.items()
    ) == sorted(expected)
    assert salad.import_odds(path).summary.unchanged.sum() == len(expected)


@pytest.mark.slow
def test_every_recorded_player_price_is_read(shared_nhl):
    paths = sorted(shared_nhl.glob("recordings/odds-api/*.json.gz"))
    events = [json.loads(gzip.decompress(path.read_bytes()))["data"] for path in paths]
    outcomes = flatten_response(events)
    games = outcomes.drop_duplicates("event")
    start = pd.to_datetime(games.commence_time)
    schedule = pd.DataFrame(
        {
            "game_id": 2025020001 + games.event,
            "season": 2025,
            "date": start.dt.tz_convert("America/New_York").dt.tz_localize(None).dt.normalize(),
            "start_utc": start,
            "home": find_franchises(games.home, (), 2025),
            "away": find_franchises(games.away, (), 2025),
            "playoff": False,
            "neutral_site": False,
        }
    ).drop_duplicates(["date", "home"])
    context = OddsImportContext(PlayerMatcher(Tables.from_frames({"schedule": schedule})))
    offers = read_api_response(events, context)
    assert offers.reason.eq("").all() and offers.market.eq("player_shots").all()
    actual = {
        (offer.Index, offer.book, offer.player, offer.line, side, float(price))
        for offer in offers.itertuples()
        for side, price in (("Over", offer.first), ("Under", offer.second))
        if price
    }
    assert len(actual) > 500
    assert actual == {
        (number, book["key"], outcome["description"], outcome["point"], outcome["name"], outcome["price"])
        for number, event in enumerate(events, start=1)
        for book in event["bookmakers"]
        for market in book["markets"]
        for outcome in market["outcomes"]
    }
