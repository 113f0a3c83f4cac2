"""ESPN's readers, on synthetic documents that are laid out as its real ones are."""

from datetime import date
from types import SimpleNamespace

import pandas as pd
import pytest

from salad.data.espn.documents import PlayerReport, parse_injuries, parse_scoreboard
from salad.data.pregame import PregameFetcher
from salad.data.store import Store
from salad.utils.errors import FeedError
from salad.utils.workspace import Workspace
from tests.small_league import TODAY, get_frames, set_clock, store_frames, truncate_frames

START = "2022-10-25T00:30Z"


def build_injury(name, position, status="Out", **details):
    athlete = {"displayName": name, "position": {"abbreviation": position}}
    return {"athlete": athlete, "status": status, "details": details}


def build_injury_list(*injuries):
    return {"injuries": [{"displayName": "Buffalo Sabres", "injuries": list(injuries)}]}


def build_competitors(name_field):
    def team(side, name, goalie, status):
        probable = {"athlete": {name_field: goalie}, "status": {"type": status}}
        return {"homeAway": side, "team": {"displayName": name}, "probables": [probable]}

    return [
        team("home", "Chicago Blackhawks", "Mads Net", "confirmed"),
        team("away", "Buffalo Sabres", "Kay Pad", "expected"),
    ]


def build_full_event(state="pre", odds=()):
    competition = {
        "date": START,
        "status": {"type": {"state": state}},
        "competitors": build_competitors("fullName"),
    }
    return {"competitions": [competition | {"odds": list(odds)}]}


def build_brief_event(state="pre"):
    """A game whose time and state are on the event alone, and whose goalies have only a `displayName`."""
    competition = {"competitors": build_competitors("displayName")}
    return {"date": START, "status": {"type": {"state": state}}, "competitions": [competition]}


@pytest.mark.parametrize("event", [build_full_event, build_brief_event])
def test_scoreboard_goalies_come_from_unstarted_games_only(event):
    goalies, _ = parse_scoreboard({"events": [event("in"), event("pre"), event("post")]})
    assert goalies == [
        PlayerReport("Mads Net", "Chicago Blackhawks", "start", "G"),
        PlayerReport("Kay Pad", "Buffalo Sabres", "expected", "G"),
    ]


def test_scoreboard_prices_are_current_and_two_sided():
    def side(odds, **line):
        return {"close": {"odds": odds, **line}, "open": {"odds": "+999", **line}}

    book = {
        "provider": {"name": "DraftKings"},
        "moneyline": {"home": side("-140")},
        "pointSpread": {"home": side("+175", line="-1.5"), "away": side("-210", line="+1.5")},
        "total": {"over": side("-102", line="o5.5"), "under": side("-118", line="u5.5")},
    }
    _, prices = parse_scoreboard({"events": [build_full_event(odds=[book])]})
    game = {
        "home": "Chicago Blackhawks",
        "away": "Buffalo Sabres",
        "start": pd.Timestamp(START),
        "book": "draftkings",
    }
    assert prices == [
        game | {"market": "puck_line", "line": "-1.5", "first": "+175", "second": "-210"},
        game | {"market": "total", "line": "o5.5", "first": "-102", "second": "-118"},
    ]


def test_injuries_keep_position_and_return_date():
    listed = build_injury_list(
        build_injury("Sam Twin", "LW", "Injured Reserve", returnDate="2022-11-01"),
        build_injury("Kay Pad", "G", "Day-To-Day"),
        build_injury("Jan Roe", "D", "Active"),
        {"status": "Out"},
    )
    assert parse_injuries(listed) == [
        PlayerReport("Sam Twin", "Buffalo Sabres", "out", "LW", date(2022, 11, 1)),
        PlayerReport("Kay Pad", "Buffalo Sabres", "doubtful", "G"),
    ]


def test_document_without_valid_entries_raises():
    with pytest.raises(FeedError, match="changed format"):
        parse_scoreboard({"events": [{"competitions": []}]})
    with pytest.raises(FeedError, match="changed format"):
        parse_injuries(build_injury_list({"player": "Sam Twin"}))


def test_injury_matches_namesake_by_position(monkeypatch, caplog):
    set_clock(monkeypatch)
    tables = truncate_frames(get_frames())
    last_home_game = tables["games"].query("home == 'BUF'")["game_id"].iloc[-1]
    dressed = tables["skaters"].query(f"game_id == {last_home_game} and is_home")
    centre, other_centre = dressed.query("position == 'C'")["player_id"].iloc[:2]
    defenceman = dressed.query("position == 'D'")["player_id"].iloc[0]
    names = {centre: "Sam Twin", defenceman: "Sam Twin", other_centre: "John Mill"}
    players = tables["players"]
    tables["players"] = players.assign(name=players["player_id"].map(names).fillna(players["name"]))
    store_frames(tables)

    listed = build_injury_list(
        build_injury("Sam Twin", "D"), build_injury("Johnny Mill", "LW"), build_injury("Kay Mill", "C")
    )
    client = SimpleNamespace(espn=SimpleNamespace(fetch_json=lambda path: listed))
    stored = Store(Workspace.from_home())
    PregameFetcher(client, stored, TODAY).fetch_espn_injuries()

    assert set(stored.load().read("news")["player_id"]) == {defenceman, other_centre}
    assert "Kay Mill (Buffalo Sabres)" in caplog.text
