"""Importing a sheet again, and opening bets in format 1."""

import json

import pandas as pd
import pytest

import salad
from salad.utils.errors import InputError
from tests.betting.bet_sheets import DAY, EARLY, get_box_score, importer, template_home, workspace_path

__all__ = ["importer", "template_home", "workspace_path"]
pytestmark = pytest.mark.slow
HEADER = "date,bet,price,stake,book"
FIRST = f"{DAY},CGY,+110,20,A"
MIDDLE = f"{DAY},CHI,+100,200,A"
LAST = f"{DAY},CGY over 6.5,-110,50,A"


def test_same_selection_at_two_books_or_rows_is_two_bets(importer):
    assert len(importer(HEADER, MIDDLE, MIDDLE)) == 2
    assert importer(HEADER, MIDDLE, name="copy.csv").empty
    assert len(importer(HEADER, f"{DAY},CHI,+100,200,B", name="other.csv")) == 1


def test_export_matches_manual_bet_but_not_another_ticket(importer):
    salad.add_bet("CHI", -110, 10, DAY)
    row = f"{DAY},Chicago ML,1.91,10,A"
    assert importer(f"{HEADER},ticket", f"{row},ticket1").id.tolist() == [1]
    assert importer(f"{HEADER},ticket", f"{row},ticket2", name="other.csv").id.tolist() == [2]
    assert importer(
        f"{HEADER},ticket", f"{DAY},Chicago ML,1.91,15,A,ticket1", name="third.csv"
    ).id.tolist() == [1]


@pytest.mark.parametrize("name", ["bets.csv", "bets (1).csv"])
@pytest.mark.parametrize(
    ("corrected", "change"),
    [
        (f"{DAY},CHI,+100,20,A", "stake 200.00 to 20.00"),
        (f"{DAY},CHI,+120,200,A", "price +100 to +120"),
        (f"{DAY},CHI,+100,200,B", "book 'A' to 'B'"),
    ],
)
def test_corrected_row_updates_bet_and_reports_change(importer, caplog, name, corrected, change):
    importer(HEADER, FIRST, MIDDLE, LAST)
    bets = importer(HEADER, FIRST, corrected, LAST, name=name)
    assert bets.id.tolist() == [2]
    assert change in bets.change[0]
    assert change in caplog.text
    assert len(salad.list_bets()) == 3


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([MIDDLE], [f"{DAY},CHI over 6.5,+100,200,A"]),
        ([MIDDLE], [f"{DAY},CHI,+100,25,A"]),
        ([f"{DAY},CHI 1st period,+100,200,A"], [MIDDLE]),
        ([MIDDLE, FIRST], [FIRST, f"{DAY},CHI,+100,25,A"]),
        ([FIRST, MIDDLE, LAST], [FIRST, f"{DAY},CHI,+120,25,A", LAST]),
        ([FIRST, MIDDLE, LAST], [FIRST, f"{DAY},BUF,+100,200,A", LAST]),
        ([FIRST, MIDDLE, LAST], [FIRST, "2022-10-27,CHI,+100,200,A", LAST]),
    ],
)
def test_row_that_may_be_another_bet_keeps_both(importer, caplog, before, after):
    importer(HEADER, *before)
    assert importer(HEADER, *after).change.tolist() == ["new"]
    assert len(salad.list_bets()) == len(before) + 1
    assert "No longer in the sheet" in caplog.text


def test_placement_time_identifies_a_bet(importer):
    header = f"{HEADER},placed"
    importer(header, f"{MIDDLE},{DAY} 10:00")
    assert importer(header, f"{MIDDLE},{DAY} 10:00", timezone="ET").empty
    assert importer(header, f"{DAY},CHI,+100,20,A,{DAY} 10:00").id.tolist() == [1]
    assert importer(header, f"{DAY},CHI,+100,20,A,{DAY} 11:00").id.tolist() == [2]


def test_removed_id_is_never_reused(importer, workspace_path):
    importer(HEADER, FIRST, MIDDLE)
    path = workspace_path / "bets.json"
    path.write_text(json.dumps({"format_version": 2, "bets": json.loads(path.read_text())["bets"]}))
    salad.remove_bet(2)
    assert salad.add_bet("BUF", 100, 5, DAY).id.tolist() == [3]
    with pytest.raises(InputError, match="no bet 2: it was removed"):
        salad.remove_bet(2)
    assert salad.list_bets().id.tolist() == [1, 3]


def test_corrected_misspelling_is_settled(importer):
    importer(HEADER, f"{DAY},Blackhwaks,+100,5,A")
    assert importer(HEADER, f"{DAY},Blackhawks,+100,5,A")[["id", "result"]].to_numpy().tolist() == [
        [1, "won"]
    ]


def test_reused_file_name_loses_no_bets(importer, caplog):
    importer(HEADER, MIDDLE, FIRST)
    assert importer(HEADER, FIRST, "2022-10-27,CHI,+100,200,A").change.tolist() == ["new"]
    assert "bet 1, 'CHI' on 2022-10-24" in caplog.text
    assert importer(HEADER, "2022-10-22,CHI,+100,200,A").change.tolist() == ["new"]
    salad.remove_bet([1, 2])
    assert salad.list_bets().id.tolist() == [4, 3]


def test_manual_result_persists_until_sheet_result_changes(importer):
    row = f"{DAY},Cup,+900,1,A"
    importer(f"{HEADER},result", f"{row},won")
    salad.settle_bet(1, "cashed out", profit=4)
    assert importer(f"{HEADER},result", f"{row},won").empty
    assert salad.list_bets().profit.tolist() == [4]
    assert importer(f"{HEADER},result", f"{row},lost").profit.tolist() == [-1]
    assert importer(f"{HEADER},result", f"{row},").result.tolist() == ["open"]


def test_format_1_bets_open_unchanged_and_match_their_sheet(importer, workspace_path):
    drake = int(get_box_score("skaters", True).player_id.iloc[1])
    plain = {"date": DAY, "game_id": EARLY, "player_id": None, "line": None, "stake": 10.0, "book": ""}
    on_drake = plain | {"player_id": drake, "side": "over"}
    old_bets = [
        plain | {"bet": "CHI", "market": "moneyline", "side": "home", "price": 100.0, "result": "void"},
        on_drake | {"bet": "Dallas Drake over 0.5 goals", "market": "goals", "line": 0.5, "price": 600.0},
        on_drake | {"bet": "Dallas Drake over 1.5 shots", "market": "shots", "line": 1.5, "price": 120.0},
        plain | {"bet": "Over 3.5", "market": "total", "line": 3.5, "side": "over", "price": 130.0},
        plain | {"bet": "BUF +2.5", "market": "puck_line", "line": -2.5, "side": "away", "price": 320.0},
        plain | {"bet": "Cup", "market": "other", "side": None, "game_id": None, "price": 151.0},
    ]
    numbered = [bet | {"id": number} for number, bet in enumerate(old_bets, start=1)]
    (workspace_path / "bets.json").write_text(json.dumps({"format_version": 1, "bets": numbered}))

    listed = salad.list_bets()
    assert listed.bet.tolist() == [bet["bet"] for bet in old_bets]
    assert listed.market[1:3].tolist() == ["player_goals", "player_shots"]

    assert importer("date,stake,bet,price", f"{DAY},10,CHI,+100", f"{DAY},10,Drake over 1.5 shots,+120").empty
    pd.testing.assert_frame_equal(salad.list_bets(), listed)
    assert listed.result[0] == "void"
