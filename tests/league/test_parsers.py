"""Damaged documents: the only error allowed is a `FeedError` that names the game and the field."""

import json
import re
from datetime import date

import pytest
from hypothesis import given, settings, strategies as st

from salad.data.league.game import build_game_tables, build_table, parse_game, parse_stars, parse_status
from salad.data.league.players import parse_roster
from salad.data.league.plays import add_on_ice, covers_game, parse_shifts
from salad.data.league.prices import parse_schedule_prices
from salad.data.league.schedule import parse_week
from salad.tabular.numbers import parse_prices
from salad.utils.errors import FeedError
from tests.league.synthetic_api import SyntheticLeague

GAME = 2022020001
DELETED = object()
ODD_VALUES = [None, True, 0, -1, 3, 2**70, 1.5, float("nan"), "", "x", "7", "99:99", "\ud800", "0001-01-01"]
ODD_VALUES += ["9999-12-31T23:59:59-23:00", "9/3", [], [None], {}, {"default": None}]
damage = st.just(DELETED) | st.sampled_from(ODD_VALUES) | st.text(max_size=6) | st.integers()


@pytest.fixture(scope="module")
def synthetic(season):
    feed = SyntheticLeague(season)
    documents = {name: feed.build_gamecenter(GAME, name) for name in ("play-by-play", "boxscore", "landing")}
    plays = documents["play-by-play"]["plays"]
    plays[:] = [play for n, play in enumerate(plays) if n < 60 or play["typeDescKey"] == "goal"]
    documents["chart"] = {"data": feed.build_shift_chart(GAME)["data"][:50]}
    week = feed.build_week(date(2022, 10, 8))
    for game in (game for day in week["gameWeek"] for game in day["games"]):
        game["gameState"] = "FUT"
        for side in ("homeTeam", "awayTeam"):
            game[side]["odds"] = [{"providerId": 9, "value": "-110"}]
    documents |= {"week": week, "roster": feed.build_roster("BOS", 2022)}
    texts = {name: json.dumps(document) for name, document in documents.items()}
    return lambda: (feed.fixtures[GAME], {name: json.loads(text) for name, text in texts.items()})


def iter_paths(container, key, key_path=()):
    """Every place in a document, with the keys that lead to it."""
    key_path += () if isinstance(key, int) else (key,)
    yield key_path, container, key
    if isinstance(value := container[key], dict | list):
        for inner in list(value) if isinstance(value, dict) else range(len(value)):
            yield from iter_paths(value, inner, key_path)


def corrupt_field(data, documents, name):
    """Damages one place, or the same field everywhere, and returns the field's name."""
    found = list(iter_paths(documents, name))
    key_path = data.draw(st.sampled_from(sorted({key_path for key_path, _, _ in found})))
    locations = [(container, key) for at, container, key in found if at == key_path]
    everywhere = [(container, key) for container, key in locations if isinstance(key, str)]
    value = data.draw(damage)
    for container, key in everywhere if data.draw(st.booleans()) else [data.draw(st.sampled_from(locations))]:
        if value is DELETED and container is not documents:
            del container[key]
        else:
            container[key] = None if value is DELETED else value
    return key_path[-1]


def parse_documents(fixture, documents):
    for name in ("play-by-play", "boxscore"):
        parse_status(GAME, documents[name], name)
    game = parse_game(fixture, documents["play-by-play"], documents["boxscore"])
    shifts = parse_shifts(GAME, documents["chart"])
    add_on_ice(game.events, shifts, game.skaters)
    covers_game(shifts, game.skaters)
    game.result |= parse_stars(GAME, documents["landing"])
    return game


@settings(max_examples=250)
@given(data=st.data(), name=st.sampled_from(["play-by-play"] * 3 + ["boxscore"] * 2 + ["landing", "chart"]))
def test_corrupt_game_parses_or_error_names_game_and_field(synthetic, data, name):
    fixture, documents = synthetic()
    corrupt_field(data, documents, name)
    try:
        build_game_tables([parse_documents(fixture, documents)])
    except FeedError as error:
        assert re.match(rf"Game {GAME}\b.*: \S", str(error))


@settings(max_examples=100)
@given(data=st.data(), name=st.sampled_from(["week", "roster"]))
def test_corrupt_schedule_or_roster_parses_or_error_names_field(synthetic, data, name):
    _, documents = synthetic()
    corrupt_field(data, documents, name)
    try:
        prices = parse_schedule_prices(parse_week(documents["week"], date(2022, 10, 8)))
        players = parse_roster("BOS", documents["roster"])
    except FeedError as error:
        assert re.search(r"(schedule|roster of BOS).*: \S.* is (missing|invalid)", str(error))
    else:
        assert not (abs(parse_prices([price["first"] for price in prices])) < 100).any()
        assert len(build_table("players", list(players.values()), "A roster")) == len(players)


def delete_field(documents, name, field):
    for _, container, key in list(iter_paths(documents, name)):
        if key == field:
            del container[key]
    return documents


@pytest.mark.parametrize(
    ("name", "field"),
    [("play-by-play", field) for field in ("score", "plays", "timeInPeriod", "periodType", "gameState")]
    + [("play-by-play", field) for field in ("goalieInNetId", "shootingPlayerId", "lastPeriodType")]
    + [("boxscore", field) for field in ("sog", "toi", "plusMinus", "saveShotsAgainst", "defense")]
    + [("chart", "endTime"), ("landing", "threeStars")],
)
def test_missing_required_field_error_names_field(synthetic, name, field):
    fixture, documents = synthetic()
    with pytest.raises(FeedError, match=rf"Game {GAME}.*{field} is missing"):
        parse_documents(fixture, delete_field(documents, name, field))


@pytest.mark.parametrize(
    ("name", "field", "table", "column"),
    [
        ("boxscore", "blockedShots", "skaters", "blocks"),
        ("play-by-play", "xCoord", "events", "x"),
        ("play-by-play", "situationCode", "events", "home_skaters"),
    ],
)
def test_missing_optional_field_is_null(synthetic, name, field, table, column):
    fixture, documents = synthetic()
    game = parse_documents(fixture, delete_field(documents, name, field))
    assert {row[column] for row in game.get_rows(table)} == {None}


def test_plays_inconsistent_with_score_are_dropped(synthetic):
    fixture, documents = synthetic()
    plays = documents["play-by-play"]["plays"]
    goals = [play for play in plays if play["typeDescKey"] == "goal"]
    for partial in (goals, [play for play in plays if play is not goals[-1]]):
        documents["play-by-play"]["plays"] = partial
        assert parse_documents(fixture, documents).events == []


def test_unknown_play_type_is_skipped_and_unknown_shot_type_kept(synthetic):
    fixture, documents = synthetic()
    plays, count = documents["play-by-play"]["plays"], len(parse_documents(fixture, documents).events)
    plays[0]["typeDescKey"] = "made-up-kind"
    next(play for play in plays if play["typeDescKey"] == "goal")["details"]["shotType"] = "made-up-type"
    events = parse_documents(fixture, documents).events
    assert len(events) == count - 1
    assert "made-up-type" in {event["shot_type"] for event in events}


def test_starter_is_inferred_from_first_shot_faced(synthetic):
    fixture, documents = synthetic()
    starters = {row["player_id"] for row in parse_documents(fixture, documents).goalies if row["starter"]}
    for lineup in documents["boxscore"]["playerByGameStats"].values():
        for goalie in lineup["goalies"]:
            goalie["toi"] = "10:00" if goalie.pop("starter") else "50:00"
    assert {
        row["player_id"] for row in parse_documents(fixture, documents).goalies if row["starter"]
    } == starters
