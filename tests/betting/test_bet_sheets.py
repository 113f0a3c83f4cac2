"""Importing users' sheets and trackers' exports, with synthetic rows on the simulated league."""

import logging
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import salad
from salad.hockey import calendar
from salad.importers.bets import schema
from salad.importers.bets.parser import BetParser
from salad.importers.bets.sheet import read_bet_sheet
from salad.tabular.columns import Layout, SheetOptions
from salad.utils.errors import InputError
from tests.betting.bet_sheets import (
    DAY,
    EARLY,
    HEADER,
    build_named_frames,
    build_named_tables,
    get_box_score,
    importer,
    template_home,
    workspace_path,
)
from tests.small_league import read_workspace_files, store_frames

__all__ = ["importer", "template_home", "workspace_path"]
GAME = "Buffalo Sabres @ Chicago Blackhawks"
PIKKIT = "bet_id,sportsbook,type,status,odds,closing_line,amount,profit,time_placed_iso,bet_info,tags,sports,leagues"
ACTION_NETWORK = (
    "League,Start Time,Game,Pick Desc,Type,Period,Odds,Odds/Spread/Total,Result,"
    "Units Wagered,Units Net,Money Wagered,Money Net,Tag"
)


def get_rows(bets, *columns):
    return bets[list(columns)].astype(object).where(bets.notna(), None).to_numpy().tolist()


@pytest.mark.slow
def test_pikkit_export_imports_without_options(importer, caplog):
    on_the_game = f"{GAME},,Ice Hockey,NHL"
    morning = "2022-10-24T15:00:00.000Z"
    bets = importer(
        PIKKIT,
        f"ticket1,A,straight,SETTLED_WIN,1.91,1.8,10,9.09,2022-10-23T15:00:00.000Z,Chicago Moneyline {on_the_game}",
        f"ticket2,A,straight,SETTLED_LOSS,2,,10,0.00,{morning},Over 5.5 Total {on_the_game}",
        f"ticket3,A,straight,PLACED,1.5,,10,0.00,{morning},Under 5.5 Total {on_the_game}",
        f"ticket4,A,straight,SETTLED_CASH_OUT,3,,10,-4,2022-10-25T01:00:00.000Z,Buffalo Moneyline {on_the_game}",
        f"ticket5,A,parlay,SETTLED_WIN,238.50,,2,475,{morning},Chicago | Heat,,Ice Hockey | Basketball,NHL | NBA",
        f"ticket6,A,straight,SETTLED_WIN,,,10,7,{morning},Chicago -1.5 Spread {on_the_game}",
        f"ticket7,A,straight,SETTLED_WIN,2,,10,10,{morning},Chicago Moneyline,,Basketball,NBA",
        f"ticket8,A,straight,SETTLED_WIN,2,,10,10,{morning},Chicago Moneyline,,Ice Hockey,AHL",
    )  # fmt: skip
    assert get_rows(bets, "game_id", "market", "result", "profit") == [
        [EARLY, "moneyline", "won", 9.09],
        [EARLY, "total", "lost", 0],
        [EARLY, "total", "won", 5],
        [EARLY, "moneyline", "lost", -4],
        [None, "other", "won", 475],
        [None, "other", "won", 7],
    ]
    assert bets.note[:4].tolist() == ["", "Salad has a profit of -10.00", "", "cashed out; live"]
    assert bets.decimal[4] == pytest.approx(238.5)
    assert "other leagues' bets: 2" in caplog.text
    assert salad.summarise_bets(salad.list_bets()).profit[0] == pytest.approx(492.09)


def test_action_network_export_imports_without_options(importer, caplog):
    game = "nhl,2022-10-25T00:00:00.000Z,BUF @ CHI"
    bets = importer(
        "data:text/csv;charset=utf-8,",
        ACTION_NETWORK,
        f"{game},BUF +1.5 -150,spread_away,game,-150,1.5,loss,1,-1,30,-30,",
        f"{game},CHI -120,ml_home,game,-120,-120,pending,1,0,30,0,",
        f"{game},CHI o3.5 +100,home_over,game,100,3.5,win,1,1,30,30,",
        f"{game},BUF @ CHI: u1.5 +100,under,firstperiod,100,1.5,loss,1,-1,30,-30,",
        f"{game},D.Drake u9.5 Shots on Goal +100,custom,game,100,9.5,win,1,1,30,30,",
        f"{game},Drake, Dallas to score,custom,game,200,0,win,1,2,30,60,tag",
    )
    assert bets.market.tolist() == ["puck_line", "moneyline", "home_total", "other", "player_shots"]
    assert bets.profit.tolist() == pytest.approx([-30, 25, 30, -30, 30])
    assert "row 8: it has more cells" in caplog.text


def test_invalid_row_does_not_abort_import(importer, caplog):
    rows = [
        f"{DAY},Blackhwaks,+100,5",
        f"{DAY},TOR,+100,5",
        "soon,CHI,+100,5",
        f"{DAY},CHI,?,5",
        f"{DAY},CHI,+100,",
    ]
    bets = importer(HEADER, *rows, f"{DAY},CHI,+100,5", "Total,,,30")
    assert get_rows(bets, "bet", "result") == [["Blackhwaks", "open"], ["TOR", "open"], ["CHI", "won"]]
    assert [f"row {row}" in caplog.text for row in range(2, 9)] == [True] * 5 + [False] * 2
    with pytest.raises(InputError, match="row 2: 'soon' is not a date"):
        importer(HEADER, rows[2])


@pytest.mark.slow
def test_periods_and_parlays_stay_open_and_live_bets_have_no_clv(importer):
    rows = ["CHI,1", "CHI,1st period", "CHI,parlay", "CHI -1.5,live", "CHI,live", "CHI,game"]
    bets = importer("date,price,stake,bet,period", *[f"{DAY},+100,5,{row}" for row in rows])
    assert bets.result.tolist() == ["open"] * 4 + ["won"] * 2
    assert bets.clv.notna().tolist() == [False] * 5 + [True]
    overtime = importer("date,price,stake,bet,period", "2022-10-26,+100,5,BUF,regulation", name="later.csv")
    assert get_rows(overtime, "bet", "result") == [["BUF in 60", "lost"]]


def test_rows_sharing_a_ticket_are_parlay_legs(importer):
    bets = importer(f"{HEADER},Bet ID", f"{DAY},CHI,+300,5,1", f"{DAY},CGY,+300,5,1", f"{DAY},CGY,+100,5,2")
    assert bets.result.tolist() == ["open", "open", "won"]


@pytest.mark.parametrize(
    ("headers", "cells", "result", "profit", "note"),
    [
        ("result", "L", "lost", -10, "Salad has it won"),
        ("status,profit", "Refunded,", "void", 0, "Salad has it won"),
        ("status,result", "Settled,half won", "won", 7.5, "half won; Salad has it won"),
        ("status,profit", "Cashed out,", "open", None, "cashed out"),
        ("status,payout", "Cashed out,$12", "won", 2, "cashed out"),
        ("result,payout", "Win,15", "won", 15, ""),
        ("result,profit", "Win,$18.00", "won", 18, "Salad has a profit of +15.00"),
        ("result,profit", "Loss,15", "lost", -10, "Salad has it won"),
        ("result,profit", ",-10", "won", 15, ""),
        ("P/L", "($10.00)", "lost", -10, "Salad has it won"),
        ("profit", "4.00-", "lost", -4, "Salad has it won"),
        ("profit", "#REF!", "open", None, "its profit '#REF!' is not a number"),
        ("result,Free bet?", "lost,yes", "lost", 0, "free bet; Salad has it won"),
        ("result", "disputed", "open", None, "its result 'disputed' is not one that Salad knows"),
    ],
)
def test_sheet_result_and_profit_override_computed_ones(importer, headers, cells, result, profit, note):
    bets = importer(f"{HEADER},{headers}", f"{DAY},CHI,+150,10,{cells}")
    assert get_rows(bets, "result", "profit", "note") == [[result, profit, note]]


@pytest.mark.parametrize(
    ("header", "rows", "prices"),
    [
        ("price", ["parlay,151.00", "Cup,101.0"], [15000, 10000]),
        ("price", ["parlay,151", "CHI,1.50"], [15000, -200]),
        ("price", ["parlay,151", "CHI,-200"], [151, -200]),
        ("price", ["parlay,151.0", "CHI,-200.0"], [151, -200]),
        ("price", ["BUF,150", "CHI,1.50"], [150, -200]),
        ("price", ["BUF,150.0"], [150]),
        ("price", ["parlay,151", "BUF,150", "CHI,1.50"], [151, 150, -200]),
        ("decimal odds", ["parlay,2001"], [200000]),
        ("american odds", ["parlay,151.00"], [151]),
    ],
)
def test_ambiguous_price_uses_column_notation(importer, header, rows, prices):
    assert importer(f"date,stake,bet,{header}", *[f"{DAY},1,{row}" for row in rows]).price.tolist() == prices


@pytest.mark.parametrize(
    ("header", "cells", "options", "day"),
    [
        ("date", "2022-10-23T00:00:00Z", {}, "2022-10-22"),
        ("date", "2022-10-22T00:00:00Z", {}, "2022-10-22"),  # Boston did not play on the evening before
        ("date", "10/22/2022 7:00 PM EDT", {}, "2022-10-22"),
        ("date,time", "23.10.2022,02:00", {"timezone": "Europe/Helsinki"}, "2022-10-22"),
        ("date,time", "23.10.2022,02:00", {}, None),
        ("date placed,game date", "2022-10-22,2022-10-23", {}, "2022-10-23"),
        ("placed", "2022-10-21 09:00 ET", {}, "2022-10-22"),
        ("placed", "2022-10-22 23:30 ET", {}, "2022-10-23"),
        ("placed", "2022-10-22 21:40 ET", {}, None),  # late in one game, or just after it
    ],
)
def test_timestamp_selects_game_or_leaves_bet_unparsed(importer, header, cells, options, day):
    bet = importer(f"bet,price,stake,{header}", f"BOS,+100,5,{cells}", **options).iloc[0]
    assert (None if bet.market == "other" else f"{bet.date:%Y-%m-%d}") == day


@pytest.mark.slow
def test_options_resolve_ambiguous_sheet(workspace_path, tmp_path, cli):
    sheet = tmp_path / "wetten.csv"
    sheet.write_text("Tag;Tipp;Quote;Einsatz;Notiz\n11.10.2022;CHI;2,5;10;parlay\n")
    assert "--column" in cli("bets", "import", sheet).err
    meanings = ["Tag=date", "Tipp=bet", "Quote=price", "Einsatz=stake", "Notiz=ignore"]
    options = [word for meaning in meanings for word in ("--column", meaning)]
    assert "--date-order" in cli("bets", "import", sheet, *options).err
    assert "Did you mean 'stake'" in cli("bets", "import", sheet, "--column", "Einsatz=stak").err
    assert cli("bets", "import", sheet, *options, "--date-order", "day-first").status == 0
    assert get_rows(salad.list_bets(), "date", "price") == [[pd.Timestamp("2022-10-11"), 150]]


def test_dry_run_logs_examples_and_stores_nothing(workspace_path, tmp_path, cli):
    sheet = tmp_path / "bets.csv"
    sheet.write_text(f"{HEADER},mood\n{DAY},Blackhawks 4+ goals,+120,5,calm\n{DAY},\x1b[2JCup,+900,1,\n")
    before = read_workspace_files(workspace_path)
    outcome = cli("bets", "import", sheet, "--dry-run")
    assert "'Blackhawks 4+ goals', is CHI team over 3.5 at +120" in outcome.err
    assert "Not used: 'mood'" in outcome.err
    assert "\x1b" not in outcome.err + outcome.out
    assert read_workspace_files(workspace_path) == before


def test_workbook_tab_of_other_league_is_skipped(workspace_path, tmp_path):
    rows = pd.DataFrame({"date": [DAY], "bet": "Chicago", "price": 2.5, "stake": 5})
    with pd.ExcelWriter(tmp_path / "bets.xlsx") as workbook:
        rows.to_excel(workbook, sheet_name="NHL", index=False)
        rows.assign(stake=7).to_excel(workbook, sheet_name="NBA", index=False)
    assert salad.import_bets(tmp_path / "bets.xlsx").stake.tolist() == [5]


@pytest.mark.slow
def test_player_bet_uses_team_on_bet_date(importer):
    drake = get_box_score("skaters", True).player_id.iloc[1]
    roster = pd.DataFrame([{"team": "ANA", "player_id": drake, "date": pd.Timestamp("2022-12-20")}])
    store_frames(build_named_frames() | {"rosters": roster})
    assert get_rows(importer(HEADER, f"{DAY},Drake under 15.5 shots,+100,5"), "game_id", "result") == [
        [EARLY, "won"]
    ]


@pytest.mark.slow
def test_listing_round_trips(importer, workspace_path, tmp_path, cli):
    rows = [
        "BUF +1.5,,,",
        "BUF team under 2.5,,,",
        "CHI draw,,,",
        "Sebastian Aho (BUF) 1+ shots,,,",
        "Drake goal,void,,",
    ]
    rows += [
        "live CHI,cashed out,2.5,",
        "BUF free bet,,,@book",
        "CHI,half lost,,",
        "=1+1,,,",
        "CHI 1st period,won,,",
    ]
    importer("date,price,stake,bet,result,profit,book", *[f"{DAY},+150,10,{row}" for row in rows])
    listed = salad.list_bets()
    exported = cli("bets", "list", "--format", "csv").out
    assert "'=1+1" in exported
    assert importer(exported, name="listing.csv").empty
    pd.testing.assert_frame_equal(salad.list_bets(), listed)

    (workspace_path / "bets.json").unlink()
    again = importer(exported, name="listing.csv")
    pd.testing.assert_frame_equal(again.drop(columns=["change", "note"]), listed.drop(columns="note"))
    assert again.note[:8].tolist() == listed.note[:8].tolist()


def test_listing_without_notes_imports(importer):
    header = "id,date,game_id,home,away,bet,market,line,side,price,decimal,book,stake,result,profit,clv"
    bets = importer(
        header,
        f"1,{DAY},{EARLY},CHI,BUF,BUF -1.5,puck_line,1.5,away,300.0,4.0,,5.0,lost,-5.0,",
        f"2,{DAY},{EARLY},CHI,BUF,Dallas Drake under 9.5 points,points,9.5,under,100.0,2.0,,5.0,open,,",
        f"3,{DAY},,,,CHI,other,,,151.0,2.51,,5.0,open,,",
    )
    assert get_rows(bets, "market", "line", "price", "result") == [
        ["puck_line", 1.5, 300, "lost"],
        ["player_points", 9.5, 100, "won"],
        ["other", None, 151, "open"],
    ]


ANY_HEADER = st.sampled_from(["", "Notes", "Type", "Period", "League", "Tags"]) | st.text(
    "bcdfgjkqz", min_size=3
)
QUALIFYING_CELLS = [
    "1st period",
    "2P",
    "OT",
    "regulation",
    "60 min",
    "live",
    "in-play",
    "parlay",
    "SGP",
    "NBA",
]
QUALIFYING_CELLS += ["lay", "futures", "draw no bet", "void", "free bet", "part of a 3-leg parlay"]
QUALIFYING_FLAGS = [("Live?", "yes"), ("is_parlay", "TRUE"), ("1st period", "x"), ("Regulation", "Y")]
QUALIFYING_FLAGS += [("Incl. OT", "no"), ("Legs", "3"), ("Parlay id", "A17"), ("is_free_bet", "1")]


@pytest.fixture(scope="module")
def parser():
    return BetParser(build_named_tables())


@pytest.mark.slow
@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["CHI", "BUF +1.5", "CHI over 6.5", "CHI team over 2.5", "Drake 2+ shots"]),
    st.tuples(ANY_HEADER, st.sampled_from(QUALIFYING_CELLS)) | st.sampled_from(QUALIFYING_FLAGS),
)
def test_qualifying_column_is_never_ignored(parser, tmp_path, words, column):
    header, cell = column
    (tmp_path / "bets.csv").write_text(f"{HEADER},{header}\n{DAY},{words},+100,5,{cell}\n")
    sheet = read_bet_sheet(tmp_path / "bets.csv", parser, SheetOptions())
    if not sheet.other_leagues:
        bet = sheet.bets[2]
        is_applied = bet.live or bet.free or bet.bet == "CHI in 60"
        assert is_applied or (bet.market == "other" and bet.doubt)


def test_irrelevant_columns_do_not_affect_parsing(importer, caplog):
    caplog.set_level(logging.WARNING)
    headers = "Notes,Live,Legs,Goalie,Home/Away,Balance,Kind,To win,Closing odds"
    bets = importer(
        f"{HEADER},{headers}", f"{DAY},CHI,+100,5,hot goalie & won in OT,no,1,Fleury,Home,-1.25,ML,5,-120"
    )
    assert get_rows(bets, "bet", "note") == [["CHI", ""]]
    assert caplog.text == ""


def test_player_in_unknown_column_leaves_bet_unparsed(importer):
    bets = importer(f"{HEADER},game,Who", f"{DAY},over 0.5 goals,+100,5,BUF @ CHI,Dallas Drake")
    assert "its column 'Who'" in bets.note[0]


def test_spare_lines_complete_but_never_change_a_bet(importer):
    rows = ["CHI over", "CHI puck line", "BUF +2.5", "CHI ML", "CHI"]
    bets = importer("date,price,stake,spread,total,bet", *[f"{DAY},+100,5,-1.5,6.5,{row}" for row in rows])
    assert bets.bet[:4].tolist() == ["Over 6.5", "CHI -1.5", "BUF +2.5", "CHI"]
    assert bets.market[3:].tolist() == ["moneyline", "other"]


def test_new_layout_needs_only_a_declaration(importer, monkeypatch):
    lines = [
        "Slate,Fixture code,Call,Quote,Outlay",
        "10/11/2022,,CHI,151,5",
        "24/10/2022,BUF~CHI,over 6.5,1.9,10",
    ]
    with pytest.raises(InputError, match="has no column for"):
        importer(*lines)
    layout = Layout(
        {
            "Slate": "date",
            "Fixture code": ("away", "home"),
            "Call": "bet",
            "Quote": "decimal",
            "Outlay": "stake",
        },
        constants={"book": "Acme"},
        separator="~",
        date_order="day-first",
    )
    monkeypatch.setattr("salad.importers.bets.sheet.SCHEMA", replace(schema.SCHEMA, layouts=[layout]))
    bets = importer(*lines)
    assert get_rows(bets[1:], "game_id", "bet", "stake", "book") == [[EARLY, "Over 6.5", 10, "Acme"]]
    assert bets.decimal.tolist() == pytest.approx([151, 1.9])
    assert bets.date[0] == pd.Timestamp("2022-11-10")


def test_currency_amount_has_thousands_beside_american_prices(importer):
    bets = importer(HEADER, f'{DAY},CHI,+120,"$2,500"', f"{DAY},CGY,+110,$40")
    assert bets.profit.tolist() == pytest.approx([3000, 44])


@pytest.mark.parametrize("header", [HEADER, PIKKIT, ACTION_NETWORK])
def test_header_only_sheet_imports_no_bets(importer, header):
    assert importer(header).empty


@pytest.mark.parametrize(
    ("header", "cells", "markets"),
    [
        ("Account", ["P1", "A7"], ["moneyline", "moneyline"]),
        ("Priority", ["P1", "P4"], ["moneyline", "moneyline"]),
        ("Anything", ["P1", "P1"], ["moneyline", "moneyline"]),
        ("Part", ["P1", "P2"], ["other", "other"]),
        ("Part", ["P1", "Q1"], ["other", "other"]),
        ("Notes", ["P1", "hot goalie"], ["other", "moneyline"]),
        ("Parlay id", ["P1", "A7"], ["other", "other"]),
    ],
)
def test_whole_column_decides_whether_p1_is_a_period(importer, header, cells, markets):
    bets = importer(f"{HEADER},{header}", f"{DAY},CHI,+100,5,{cells[0]}", f"{DAY},CGY,+100,5,{cells[1]}")
    assert bets.market.tolist() == markets


@pytest.mark.parametrize(
    ("header", "row", "profit"),
    [
        ("bet,wager", "CHI,10", 15),
        ("wager,stake", "CHI,10", 15),
        ("outcome,stake", "CHI,10", 15),
        ("bet,stake,outcome", "CHI,10,lost", -10),
        ("bet,stake,win", "CHI,10,0", -10),
        ("bet,stake,win", "BUF,10,15", -10),
        ("bet,stake,win/loss", "CHI,10,-4", -4),
    ],
)
def test_cells_decide_the_role_of_an_ambiguous_header(importer, header, row, profit):
    assert importer(f"date,price,{header}", f"{DAY},+150,{row}").profit.tolist() == [profit]


@pytest.mark.parametrize(
    ("headers", "cells", "price"),
    [
        ("boosted_price", "+225", 225),
        ("Boost", "3.25", 225),
        ("Boosted", "yes", 150),
        ("Boost %", "50", 225),
        ("Profit boost,To win", "50%,22.50", 225),
        ("Profit boost,To win", "50%,15.00", 150),
    ],
)
def test_boost_sets_the_price(importer, headers, cells, price):
    bets = importer(f"{HEADER},{headers}", f"{DAY},CHI,+150,10,{cells}")
    assert get_rows(bets, "price", "profit") == [[price, price / 10]]


@pytest.mark.parametrize(
    ("rows", "results"),
    [
        (["BUF,2.4,42", "BOS,2.6,39", "BUF draw,4.2,24"], ["lost", "lost", "won"]),
        (["BUF,2.4,42", "BUF draw,4.2,24"], ["open", "won"]),
        (["BUF,2.4,42", "BOS,2.6,39"], ["open", "open"]),
        (["BUF ML,2.4,42", "BUF draw,4.2,24"], ["won", "won"]),
        (["BUF ML,2.4,42", "BOS in 60,2.6,39", "BUF draw,4.2,24"], ["won", "lost", "won"]),
        (["BUF,1.9,10", "BOS,2.0,10", "BUF draw,4.2,10"], ["won", "lost", "won"]),
    ],
)
def test_two_legs_of_a_three_way_market_never_both_win(importer, rows, results):
    assert importer(HEADER, *[f"2022-10-26,{row}" for row in rows]).result.tolist() == results


def test_exchange_title_gives_the_other_team_the_opposite_handicap(importer):
    rows = [f"{DAY},Spread: Blackhawks (-1.5),{team},BUY,0.625,10" for team in ("Sabres", "Blackhawks")]
    bets = importer("date,market,outcome,side,price,stake", *rows)
    assert bets.bet.tolist() == ["BUF +1.5", "CHI -1.5"]
    assert bets.profit.tolist() == pytest.approx([-10, 6])


def test_fees_reduce_computed_profit_but_not_a_given_one(importer):
    salad.settings(fees={"acme": "2%"})
    rows = ["48,24,Kalshi,", "48,24,Kalshi,26", "+100,50,Acme,", "+100,50,B,"]
    bets = importer(f"{HEADER},book,profit", *[f"{DAY},CHI,{row}" for row in rows])
    assert bets.profit.tolist() == pytest.approx([25.12, 26, 49, 50])
    assert bets.note.tolist() == ["after fees", "", "after fees", ""]


def test_ambiguous_contract_price_is_skipped_with_advice(importer, caplog):
    assert len(importer(HEADER, f"{DAY},CHI,+120,5", f"{DAY},CGY,48,5")) == 1
    assert "row 3: '48' may be a contract's price or decimal odds" in caplog.text
    assert salad.add_bet("CHI", 40, 5, DAY).price.tolist() == [150]
    with pytest.raises(InputError, match="as in 48c"):
        salad.add_bet("Drake 3+ goals", 40, 5, DAY)


def test_workspace_time_zone_applies_to_naive_times(importer):
    salad.settings(timezone="Europe/Helsinki")
    bets = importer("date,time,bet,price,stake", "23.10.2022,02:00,BOS,+100,5")
    assert bets.date.tolist() == [pd.Timestamp("2022-10-22")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("logged", "placed", "price", "note"),
    [
        ("2022-10-24T23:00Z", "", "+400", ""),
        ("2022-10-25T01:00Z", "", "+100", "no CLV: logged during the game"),
        ("2022-10-25T01:00Z", "2022-10-24T23:00Z", "+100", ""),
        ("2022-10-26T12:00Z", "", "+100", ""),
        ("2022-10-26T12:00Z", "", "+400", "no CLV: not a pre-game price"),
    ],
)
def test_bet_logged_after_puck_drop_has_clv_only_if_it_was_pregame(
    importer, monkeypatch, logged, placed, price, note
):
    close = {"game_id": EARLY, "source": "sbr", "timing": "close", "home_ml": -110, "away_ml": -110}
    store_frames(build_named_frames() | {"odds": pd.DataFrame([close])})
    with monkeypatch.context() as patch:
        patch.setattr(calendar, "now", lambda: pd.Timestamp(logged))
        importer(f"{HEADER},placed", f"{DAY},CHI,{price},5,{placed}")
    bet = salad.list_bets().iloc[0]
    assert (bet.result, bet.note, pd.isna(bet.clv)) == ("won", note, bool(note))


def test_conflicting_duplicate_columns_are_rejected(importer):
    with pytest.raises(InputError, match="two different columns 'stake'"):
        importer(f"{HEADER},stake", f"{DAY},CHI,+100,5,7")
