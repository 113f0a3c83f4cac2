import copy
import json
from types import SimpleNamespace
from typing import NamedTuple

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import salad
from salad.data.feeds.client import select_bookmakers
from salad.data.odds.odds_api import ODDS_API, load_user_books, parse_game_offers
from salad.data.odds.offers import store_feed_offers, validate_feed_offers
from salad.data.schemas import SCHEMAS
from salad.hockey.teams import find_franchises
from salad.utils.errors import FeedError


class Read(NamedTuple):
    quotes: pd.DataFrame
    left_out: pd.DataFrame


def read_quotes(body, calendar):
    rows = validate_feed_offers(parse_game_offers(body), SimpleNamespace(calendar=calendar))
    rows = rows.query("market != 'total'")
    quotes = rows.query("reason == ''").rename(columns={"first_price": "home_ml", "second_price": "away_ml"})
    return Read(quotes[list(SCHEMAS["quotes"].columns)], rows.query("reason != ''"))


def outcomes(response):
    return response[0]["bookmakers"][0]["markets"][1]["outcomes"]


def test_outcomes_are_matched_by_name_and_the_game_by_teams_and_time(response, made_up_tables):
    for body in (response, response[0], {"data": response}, response * 2):
        quotes, left_out = read_quotes(body, made_up_tables.calendar)
        assert quotes.drop_duplicates().to_numpy().tolist() == [
            [2023020001, "book", pd.Timestamp("2024-01-02T18:00Z"), 130, -150]
        ]
        assert left_out.empty


def test_decimal_prices_stay_with_their_teams_when_the_home_side_differs(response, made_up_tables):
    response[0].update(home_team=response[0]["away_team"], away_team=response[0]["home_team"])
    outcomes(response)[0]["price"], outcomes(response)[1]["price"] = 1.8, 2.1
    quotes = read_quotes(response, made_up_tables.calendar).quotes
    assert (quotes.home_ml.item(), quotes.away_ml.item()) == (110, -125)


@pytest.mark.parametrize(
    ("corrupt", "reason"),
    [
        (lambda a: a[0]["bookmakers"][0].update(last_update="2024-01-03T00:05:00Z"), "in-play"),
        (lambda a: outcomes(a).append({"name": "Draw", "price": 300}), "three-way"),
        (lambda a: outcomes(a)[0].update(price=150), "not a two-way"),
        (lambda a: outcomes(a).pop(), "no price"),
        (lambda a: a[0].update(commence_time="2024-01-04T00:10:00Z"), "no game between"),
        (lambda a: a[0].update(home_team="Laval Rocket"), "'Laval Rocket' is not the name"),
        (lambda a: a[0].update(home_team="\ud800"), "home_team is missing or unreadable"),
        (lambda a: a[0].pop("commence_time"), "commence_time is missing"),
    ],
)
def test_invalid_price_is_rejected_with_reason(response, made_up_tables, corrupt, reason):
    corrupt(response)
    quotes, left_out = read_quotes(response, made_up_tables.calendar)
    assert quotes.empty
    assert reason in left_out.reason.iloc[0]


def test_empty_response_is_valid_but_error_body_raises(made_up_tables):
    assert read_quotes([], made_up_tables.calendar).quotes.empty
    with pytest.raises(FeedError, match="version 4"):
        read_quotes({"message": "Usage quota has been reached"}, made_up_tables.calendar)


def test_request_names_ten_bookmakers_with_pinnacle_and_the_users_first(store):
    defaults = select_bookmakers(load_user_books(store.workspace)).split(",")
    salad.settings(books=["Kalshi", "Corner Shop", "FanDuel"])
    selected = select_bookmakers(load_user_books(store.workspace)).split(",")
    assert defaults[0] == "pinnacle" and selected[:3] == ["pinnacle", "kalshi", "fanduel"]
    assert len(set(defaults)) == len(set(selected)) == len(selected) == 10


@pytest.mark.slow
def test_feed_prices_pass_the_price_check(store, response, monkeypatch):
    monkeypatch.setattr("salad.hockey.calendar.now", lambda: pd.Timestamp("2024-01-02T19:00Z"))
    for outcome in response[0]["bookmakers"][0]["markets"][0]["outcomes"]:
        outcome["point"] = 1.5
    left_out = store_feed_offers(store, store.load(), ODDS_API, parse_game_offers(response))
    assert "not a game's total" in left_out.reason.item()
    assert set(store.load().read("book_prices").market) == {"moneyline"}


def iterate_slots(node):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from iterate_slots(node[key])


INVALID_VALUES = st.sampled_from([[], {}, "\ud800", "0001-01-01T00:00:00+14:00", "2024-01-02T18:00:00+05:30"])


@pytest.mark.slow
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), value=st.none() | st.integers() | st.floats() | st.text() | INVALID_VALUES)
def test_corrupt_event_does_not_affect_other_events(response, made_up_tables, data, value):
    corrupted = copy.deepcopy(response)
    corrupted[0]["bookmakers"][0]["key"] = "other"
    node, key = data.draw(st.sampled_from(list(iterate_slots(corrupted))))
    node[key] = value
    quotes = read_quotes(corrupted + response, made_up_tables.calendar).quotes
    assert "book" in made_up_tables.merge_frames({"quotes": quotes}).read("quotes").book.tolist()


@pytest.mark.slow
def test_every_price_in_recorded_response_is_parsed(shared_nhl):
    body = json.loads(next(shared_nhl.glob("user-files/the-odds-api*.json")).read_bytes())
    events = pd.DataFrame(body)
    start = pd.to_datetime(events.commence_time)
    calendar = events.assign(
        game_id=2025020001 + events.index,
        season=2025,
        start_utc=start,
        date=start.dt.tz_convert("America/New_York").dt.tz_localize(None).dt.normalize(),
        home=find_franchises(events.home_team),
        away=find_franchises(events.away_team),
    )
    expected = [
        outcome["price"]
        for event in body
        for book in event["bookmakers"]
        for market in book["markets"]
        for outcome in market["outcomes"]
        if outcome["name"] == event["home_team"]
    ]
    assert read_quotes(body, calendar).quotes.home_ml.tolist() == expected
