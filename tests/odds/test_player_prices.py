"""Each player's price lands on its player, game, market, line and side. The players and prices are made up."""

import json

import pandas as pd
import pytest

from salad.data.odds.consensus import compute_consensus
from salad.data.odds.offers import store_live_offers
from salad.hockey import calendar
from salad.importers.odds.checks import validate_imported_offers
from salad.importers.odds.files import read_api_response
from salad.importers.odds.schema import OddsImportContext
from salad.markets.kinds import MARKETS
from salad.markets.kinds.players import PlayerMarket
from salad.tabular.matching import PlayerMatcher
from salad.utils.errors import InputError

pytestmark = pytest.mark.slow
HEADER = "date,player,market,line,over_price,under_price"
SHOTS = {"game 2, player 1: shots over 2.5 at -120", "game 2, player 1: shots under 2.5 at -110"}


def props(store):
    return {
        f"game {row.game_id % 100}, player {row.player_id % 100}: "
        f"{row.market.removeprefix('player_')} {row.side} {row.line:g} at {row.price:g}"
        for row in store.load().read("book_prices").dropna(subset="player_id").itertuples()
    }


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, "2024-01-13,Aaro Virtanen,SOG,2.5,-120,-110"],
        [HEADER, '2024-01-13,"Virtanen, A.",player_shots_on_goal,2.5,-120,-110'],
        [HEADER, "2024-01-13,9000001,Total Shots O/U,2.5,-120,-110"],
        [f"home,away,{HEADER}", "NYR,STL,2024-01-13,Virtanen,Shots on Goal,2.5,-120,-110"],
        [f"player_id,team,{HEADER}", "9000001.0,,2024-01-13,A misspelling,SOG,2.5,-120,-110"],
        [f"player_id,team,opp,{HEADER}", "77,STL,NYR,2024-01-13,Aaro Virtanen,SOG,2.5,-120,-110"],
        ["date,name,shots_line,over_odds,under_odds,shots", "2024-01-13,Aaro Virtanen,2.5,-120,-110,4"],
        ["date,player,sog_over_2.5,sog_under_2.5", "2024-01-13,Aaro Virtanen,-120,-110"],
        ["date,skater,stat,betting_line,line_over,line_under", "2024-01-13,virtanen,shots,2.5,-120.0,-110.0"],
        [
            "commence_time,home_team,away_team,market,name,description,price,point",
            "2024-01-14T00:00:00Z,STL,NYR,player_shots_on_goal,Under,Aaro Virtanen,-110,2.5",
            "2024-01-14T00:00:00Z,STL,NYR,player_shots_on_goal,Over,Aaro Virtanen,-120,2.5",
        ],
        [
            "date,player,prop,over_under,line,odds",
            "2024-01-13,Aaro Virtanen,Shots,Over,2.5,-120",
            "2024-01-13,Aaro Virtanen,Shots,Under,2.5,-110",
        ],
        [
            "start_time,player_name,team,prop_type,bet_type,line_value,odds_american",
            "2024-01-14T00:00:00Z,Aaro Virtanen,STL,Shots,over,2.5,-120",
            "2024-01-14T00:00:00Z,Aaro Virtanen,STL,Shots,under,2.5,-110",
        ],
    ],
)
def test_player_props_parse_in_each_layout(store, imported, lines):
    assert imported(*lines).left_out.empty
    assert props(store) == SHOTS
    assert store.load().read("prices").empty


def test_player_team_on_date_selects_game(store, imported):
    rows = [
        "2024-01-02,Tom Mover,POINTS,0.5,100,",
        "2024-01-16,Tom Mover,POINTS,0.5,110,",
        "2024-01-17,Nick Brandt,GOALS,0.5,200,",
        "2024-01-17,Sid Scratch,ASSISTS,0.5,300,",
        "2024-01-13,Gus Keeper,player_total_saves,27.5,,-115",
    ]
    assert imported(HEADER, *rows).left_out.empty
    assert props(store) == {
        "game 1, player 5: points over 0.5 at 100",
        "game 4, player 5: points over 0.5 at 110",
        "game 5, player 4: goals over 0.5 at 200",
        "game 5, player 8: assists over 0.5 at 300",
        "game 2, player 3: saves under 27.5 at -115",
    }
    assert compute_consensus(store.load().read("book_prices")).empty


def test_newer_roster_selects_traded_players_team(store, imported):
    roster = pd.DataFrame({"team": ["EDM"], "player_id": 9000001, "date": pd.Timestamp("2024-01-19")})
    store.update(lambda tables: tables.merge_frames({"rosters": roster}))
    imported(HEADER, "2024-01-13,Aaro Virtanen,goals,0.5,200,", "2024-01-20,Aaro Virtanen,goals,0.5,250,")
    assert props(store) == {
        "game 2, player 1: goals over 0.5 at 200",
        "game 6, player 1: goals over 0.5 at 250",
    }


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (",,2024-01-13,Aaro Virtannen,SOG,2.5,-120,-110", "'Aaro Virtannen' is not a known player"),
        (",,2024-01-13,Gus Keeper,SOG,2.5,-120,-110", "not a known player who can have this market"),
        ("MTL,TOR,2024-01-02,Nick Brandt,SOG,2.5,-120,-110", "on neither team of this game"),
        (",,2024-01-15,Aaro Virtanen,SOG,2.5,-120,-110", "has no game on this date"),
        (",,2024-01-20,Sam Twin,SOG,2.5,-120,-110", "fits several players"),
        ("STL,NYR,2024-01-13,,SOG,4.5,-120,-110", "no player is named"),
        ("STL,NYR,2024-01-13,Aaro Virtanen,,5.5,-120,-110", "names no market"),
        ("STL,NYR,2024-01-13,Aaro Virtanen,totals,5.5,-120,-110", "not a player's market"),
        (",,2024-01-13,Aaro Virtanen,player_power_play_points,0.5,200,-280", "on the whole game"),
        (",,2024-01-13,Aaro Virtanen,player_goal_scorer_first,,900,", "does not store this market"),
        (",,2024-01-13,Aaro Virtanen,Last Goal Scorer,,900,", "does not store this market"),
        (",,2024-01-13,Aaro Virtanen,Playoff goals,4.5,100,-130", "does not store this market"),
        (",,2024-01-13,Aaro Virtanen,Goals + Saves,0.5,100,-130", "does not store this market"),
        (",,2024-01-13,Aaro Virtanen,Goals,,200,", "the line is missing"),
        (",,2024-01-13,Aaro Virtanen,Anytime scorer,1.5,900,", "two different lines"),
        (",,2024-01-13,Aaro Virtanen,SOG,2.5,-120,oops", "'oops' is not a price"),
    ],
)
def test_unmatched_player_or_market_is_rejected_with_reason(imported, row, reason):
    with pytest.raises(InputError, match=reason):
        imported(f"home,away,{HEADER}", row)


def test_conflicting_player_name_and_id_are_rejected(imported):
    with pytest.raises(InputError, match="not a known player"):
        imported(f"player_id,{HEADER}", "9000002,2024-01-13,Aaro Virtanen,SOG,2.5,-120,-110")


def test_tagged_namesake_disambiguates_untagged_name(store, imported):
    imported(HEADER, "2024-01-20,Sam Twin,goals,0.5,200,", "2024-01-20,Sam Twin (2004),goals,0.5,900,")
    assert props(store) == {
        "game 6, player 6: goals over 0.5 at 200",
        "game 6, player 7: goals over 0.5 at 900",
    }


def test_utc_dates_do_not_match_next_days_game(imported):
    with pytest.raises(InputError, match="a day late"):
        imported(
            HEADER, "2024-01-14,Aaro Virtanen,SOG,2.5,-120,-110", "2024-01-17,Nick Brandt,SOG,2.5,-120,-110"
        )


def test_market_may_state_its_own_line_and_side(store, imported):
    rows = ["Anytime Goal Scorer,3.20", "2+ Goals,13.00", "3+ goals,151.00"]
    imported("date,player,market,odds", *(f"2024-01-13,Aaro Virtanen,{row}" for row in rows))
    assert props(store) == {
        "game 2, player 1: goals over 0.5 at 220",
        "game 2, player 1: goals over 1.5 at 1200",
        "game 2, player 1: goals over 2.5 at 15000",
    }


@pytest.mark.parametrize(
    ("header", "early", "late"),
    [
        ("time", "2024-01-13T17:00Z", "2024-01-14T01:00Z"),
        (
            "first_seen_at,last_seen_at",
            "2024-01-13T17:00Z,2024-01-14T00:30Z",
            "2024-01-14T01:00Z,2024-01-14T01:00Z",
        ),
    ],
)
def test_players_price_keeps_its_book_and_time(store, imported, header, early, late):
    row = "2024-01-13,Aaro Virtanen,SOG,2.5"
    result = imported(
        f"{HEADER},book,{header}", f"{row},-120,-110,BookA,{early}", f"{row},-400,280,BookA,{late}"
    )
    assert result.left_out.reason.tolist() == ["in-play price"]
    stored = store.load().read("book_prices")
    assert props(store) == SHOTS
    assert set(zip(stored.book, stored.quoted_utc, strict=True)) == {
        ("booka", pd.Timestamp("2024-01-13T17:00Z"))
    }


class Hits(PlayerMarket):
    statistic = "hits"
    spellings = ("hits", "body checks")


def test_newly_registered_players_market_is_read(store, imported, monkeypatch):
    monkeypatch.setitem(MARKETS.import_paths, "player_hits", f"{__name__}:Hits")
    imported(HEADER, "2024-01-13,Aaro Virtanen,player_body_checks_alternate,1.5,140,")
    assert props(store) == {"game 2, player 1: hits over 1.5 at 140"}


def outcome(name, player, price, point=None):
    return {"name": name, "description": player, "price": price} | ({} if point is None else {"point": point})


MARKETS_OF_AN_EVENT = {
    "player_shots_on_goal": [
        outcome("Over", "Aaro Virtanen", -120, 2.5),
        outcome("Under", "Aaro Virtanen", -110, 2.5),
        outcome("Over", "Nobody Known", -120, 2.5),
    ],
    "player_shots_on_goal_alternate": [
        outcome("Over", "Aaro Virtanen", -125, 2.5),
        outcome("Over", "Aaro Virtanen", 190, 3.5),
    ],
    "player_goal_scorer_anytime": [outcome("Yes", "Benoit Lefevre", 700)],
    "player_goals_alternate": [outcome("Over", "Benoit Lefevre", 650, 0.5)],
    "player_goal_scorer_last": [outcome("Yes", "Benoit Lefevre", 3000)],
    "h2h": [{"name": "St Louis Blues", "price": 130}, {"name": "New York Rangers", "price": -150}],
}
EVENT = {
    "commence_time": "2024-01-14T00:10:00Z",
    "home_team": "St Louis Blues",
    "away_team": "New York Rangers",
    "bookmakers": [
        {
            "key": "booka",
            "markets": [
                {"key": key, "last_update": "2024-01-13T17:00:00Z", "outcomes": outcomes}
                for key, outcomes in MARKETS_OF_AN_EVENT.items()
            ],
        }
    ],
}
OF_THE_EVENT = SHOTS | {"game 2, player 1: shots over 3.5 at 190", "game 2, player 2: goals over 0.5 at 700"}


def test_saved_event_of_the_odds_api_gives_its_players_prices(store, imported):
    assert len(imported(json.dumps(EVENT), name="event.json").left_out) == 4
    assert props(store) == OF_THE_EVENT
    assert store.load().read("quotes").home_ml.tolist() == [130]


def test_live_event_is_stored_when_the_registrys_markets_are_given(store, monkeypatch):
    monkeypatch.setattr(calendar, "now", lambda: pd.Timestamp("2024-01-13T17:01Z"))
    tables = store.load()
    context = OddsImportContext(PlayerMatcher(tables))
    offers = validate_imported_offers(read_api_response(EVENT, context), context)
    left_out = store_live_offers(store, "feed", offers, context.sides)
    assert props(store) == OF_THE_EVENT
    assert left_out.reason.str.contains("'Nobody Known'").sum() == 1
