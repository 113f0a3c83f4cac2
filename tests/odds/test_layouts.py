"""Each price lands on its game, book, market, line and time. The games and prices are made up."""

import pandas as pd
import pytest

import salad
from salad.data.odds.prices import to_decimal
from salad.hockey import calendar
from salad.importers.odds import schema
from salad.tabular.columns import Layout
from salad.utils.errors import InputError

pytestmark = pytest.mark.slow
COLUMNS = ["book", "market", "line", "timing", "first_price", "second_price", "draw_price"]
GAME = "2024-01-13,STL,NYR"


def prices(store):
    rows = store.load().read("prices")[COLUMNS].to_numpy()
    return {
        " ".join(f"{cell:g}" if isinstance(cell, float) else cell for cell in row if pd.notna(cell))
        for row in rows
    }


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        (
            "Visitor ML Open,Visitor ML,Home ML Open,Home ML",
            "-140,-150,120,130",
            ["user moneyline open 120 -140", "user moneyline close 130 -150"],
        ),
        (
            "BookA_H,BookA_A,BookB_H,BookB_A,Score_home,Score_away",
            "1.5,2.7,Na,Na,3,2",
            ["booka moneyline pregame -200 170"],
        ),
        (
            "pinnacleHomeOdds,pinnacleAwayOdds,rest_home,rest_away",
            "130,-150,2,2",
            ["pinnacle moneyline pregame 130 -150"],
        ),
        (
            "home_odds,away_odds,home_fair_odds,away_fair_odds,notes,notes",
            "130,-150,140,-140,a,b",
            ["user moneyline pregame 130 -150"],
        ),
        (
            "market,line,home_odds,away_odds",
            "puck line,-1.5,+200,-245",
            ["user puck_line -1.5 pregame 200 -245"],
        ),
        ("handicap,home_odds,away_odds", "1.50E+00,(245),200", ["user puck_line 1.5 pregame -245 200"]),
        ("home_odds,draw_odds,away_odds", "2.5,4,2.5", ["user three_way pregame 150 150 300"]),
        ("over_5.5,under_5.5", "-120,100", ["user total 5.5 pregame -120 100"]),
        ("home_ml,away_ml,spread,line", "130,-150,1.5,6", ["user moneyline pregame 130 -150"]),
        (
            "ml_home,ml_away,spread_home,spread_away,spread_home_odds,spread_away_odds,total_line,total_over_odds,total_under_odds",
            "130,-150,1.5,-1.5,-190,160,6,-105,-115",
            [
                "user moneyline pregame 130 -150",
                "user puck_line 1.5 pregame -190 160",
                "user total 6 pregame -105 -115",
            ],
        ),
        (
            "home_odds,away_odds,line,over_odds,under_odds",
            "130,-150,6.5,100,-120",
            ["user moneyline pregame 130 -150", "user total 6.5 pregame 100 -120"],
        ),
        ("Home Team Odds,Away Team Odds", "130,-150", ["user moneyline pregame 130 -150"]),
        ("Home Line,Away Line", "130,-150", ["user moneyline pregame 130 -150"]),
        ("B365H,B365A,MaxH,MaxA", "2.3,1.625,2.4,1.7", ["b365 moneyline pregame 130 -160"]),
        ("bet-at-home_H,bet-at-home_A", "2.3,1.625", ["bet at home moneyline pregame 130 -160"]),
        ("Book A Home,Book A Away", "130,-150", ["booka moneyline pregame 130 -150"]),
        (
            "home_winner,away_winner,home_money,away_money,home_ml,away_ml",
            "1,0,65,35,130,-150",
            ["user moneyline pregame 130 -150"],
        ),
        (
            "home_ml_open,away_ml_open,current_home_ml,current_away_ml",
            "120,-140,130,-150",
            ["user moneyline open 120 -140", "user moneyline pregame 130 -150"],
        ),
        (
            "home_ml_open,away_ml_open,home_ml,away_ml,home_ml_close,away_ml_close",
            "120,-140,125,-145,130,-150",
            [
                "user moneyline open 120 -140",
                "user moneyline pregame 125 -145",
                "user moneyline close 130 -150",
            ],
        ),
        ("1,X,2", "2.5,4,2.5", ["user three_way pregame 150 150 300"]),
        (
            "home_dk_moneyline_american,away_dk_moneyline_american,home_dk_moneyline_decimal,away_dk_moneyline_decimal",
            "130,-150,2.3,1.67",
            ["dk moneyline pregame 130 -150"],
        ),
        (
            "home_puck_line,home_puck_line_handicap,away_puck_line",
            "-190,1.5,160",
            ["user puck_line 1.5 pregame -190 160"],
        ),
        ("Away Spread,Home PL Odds,Away PL Odds", "-1.5,-190,160", ["user puck_line 1.5 pregame -190 160"]),
        ("home +1.5,away -1.5", "-190,160", ["user puck_line 1.5 pregame -190 160"]),
        (
            "Home Spread,Away Spread,Over,Under",
            "+1.5 (-190),-1.5 (+160),o6.5 -105,u6.5 -115",
            ["user puck_line 1.5 pregame -190 160", "user total 6.5 pregame -105 -115"],
        ),
        (
            "Home Opener,Home Closing Line,Visitor Juice,Home Juice,Opening Total,Closing Total,Over Juice,Under Juice",
            "-1.5,1.5,160,-190,6,6.5,105,-125",
            ["user puck_line 1.5 close -190 160", "user total 6.5 close 105 -125"],
        ),
        (
            "Home Odds Close,Away Odds Close,Home Line Close,Home Line Odds Close,Away Line Odds Close",
            "2.3,1.625,1.5,1.5,2.6",
            ["user moneyline close 130 -160", "user puck_line 1.5 close -200 160"],
        ),
        ("total_goals,over_under,over,under", "9,6.5,100,-120", ["user total 6.5 pregame 100 -120"]),
        ("home_points,away_points,home_odds,away_odds", "3,2,130,-150", ["user moneyline pregame 130 -150"]),
        (
            "away_team_total,away_team_total_over,away_team_total_under",
            "3.5,120,-140",
            ["user away_total 3.5 pregame 120 -140"],
        ),
        ("bet type,hcp,home_odds,away_odds", "spread,1.5,-190,160", ["user puck_line 1.5 pregame -190 160"]),
        (
            "what,home_odds,away_odds,draw_odds",
            "Regulation,150,150,300",
            ["user three_way pregame 150 150 300"],
        ),
        ("site,when,home_odds,away_odds", "Pinnacle,Opening,130,-150", ["pinnacle moneyline open 130 -150"]),
        (
            "decided_in,game_type,period,is_live,status,home_goalie,venue,league,home_ml,away_ml",
            "REG,REG,Full game,False,open,Gus Keeper,First Arena,NHL,130,-150",
            ["user moneyline pregame 130 -150"],
        ),
    ],
)
def test_header_tokens_select_market_side_book_and_timing(store, imported, header, cells, expected):
    assert imported(f"date,home,away,{header}", f"{GAME},{cells}").left_out.empty
    assert prices(store) == set(expected)


def test_rows_of_outcomes_are_paired(store, imported):
    rows = [
        "h2h,Rangers,-150,",
        "H2H,Blues,130,",
        "spreads,NYR,160,-1.5",
        "spreads,STL,-190,1.5",
        "totals,Under,-115,6",
        "totals,Over,-105,6",
    ]
    imported("date,home_team,away_team,market,outcome_name,price,point", *(f"{GAME},{row}" for row in rows))
    assert prices(store) == {
        "user moneyline pregame 130 -150",
        "user puck_line 1.5 pregame -190 160",
        "user total 6 pregame -105 -115",
    }


def test_outcome_may_state_its_line_and_be_priced_by_several_books(store, imported):
    rows = ["Blues +1.5,-190,-185", "Rangers -1.5,160,", "Over 6,-105,-110", "Under 6,-115,-110"]
    result = imported("date,home,away,selection,DraftKings,FanDuel", *(f"{GAME},{row}" for row in rows))
    assert prices(store) == {
        "draftkings puck_line 1.5 pregame -190 160",
        "draftkings total 6 pregame -105 -115",
        "fanduel total 6 pregame -110 -110",
    }
    assert result.left_out.reason.tolist() == ["no price"]


def test_team_total_goes_to_the_team_that_its_row_describes(store, imported):
    rows = ["Over,Rangers,120,3.5", "Under,Rangers,-140,3.5", "Over,Blues,-130,2.5", "Under,Blues,110,2.5"]
    imported(
        "date,home,away,market,name,description,price,point", *(f"{GAME},team_totals,{row}" for row in rows)
    )
    assert prices(store) == {"user away_total 3.5 pregame 120 -140", "user home_total 2.5 pregame -130 110"}


def test_both_teams_may_share_a_cell(store, imported):
    imported("date,game,home_ml,away_ml", "2024-01-13,NYR @ STL,130,-150")
    assert prices(store) == {"user moneyline pregame 130 -150"}


def test_layout_can_split_a_column(store, imported, monkeypatch):
    layout = Layout({"Prices": ("home odds", "away odds")}, constants={"book": "mine"})
    monkeypatch.setattr(schema, "LAYOUTS", [layout])
    result = imported("Date,Home,Away,Prices,Note", f"{GAME},130/-150,x")
    assert prices(store) == {"mine moneyline pregame 130 -150"}
    assert result.columns.set_index("column").status[["Prices", "Note"]].tolist() == ["used", "ignored"]


def test_column_option_maps_unknown_headers(store, tmp_path, cli):
    (tmp_path / "de.csv").write_text("Tag;Heim;Gast;Q1;Q2\n13.01.2024;STL;NYR;2,30;1,625")
    assert "--column" in cli("odds", "import", tmp_path / "de.csv").err
    meanings = ["Tag=date", "heim=home", "Gast=away", "Q1=tipico home odds", "Q2=tipico away odds"]
    cli(
        "odds",
        "import",
        tmp_path / "de.csv",
        *(word for meaning in meanings for word in ("--column", meaning)),
    )
    assert prices(store) == {"tipico moneyline pregame 130 -160"}


def test_swapped_sides_negate_handicap_and_log_warning(store, imported, caplog):
    imported("date,home,away,market,line,home_odds,away_odds", "2024-01-13,NYR,STL,puck line,-1.5,160,-190")
    assert (
        prices(store) == {"user puck_line 1.5 pregame -190 160"} and "row 2 has home and away" in caplog.text
    )


def test_unsupported_market_is_rejected(imported):
    with pytest.raises(InputError, match="only prices on the whole game"):
        imported("date,home,away,market,home_odds,away_odds", f"{GAME},1st period ML,130,-150")


def test_start_time_overrides_download_date(store, imported):
    imported(
        "date,commence_time,home,away,ml_home,ml_away", "2024-01-16,2024-01-18T00:00:00Z,BOS,BUF,-104,-116"
    )
    assert store.load().read("odds").iloc[0].tolist() == [2023020005, "user", "pregame", -104, -116]


@pytest.mark.parametrize(
    ("header", "early", "late", "options"),
    [
        ("last_update", "2024-01-13T23:50:00Z", "2024-01-14T01:50:00Z", {}),
        ("snapshot_utc", "2024-01-13 23:50", "2024-01-14 01:50", {}),
        ("Updated (ET)", "6:50 PM", "8:50 PM", {}),
        ("time", "2024-01-13T23:50:00Z", "2024-01-14T01:50:00Z", {}),
        ("anything", "2024-01-13T23:50:00Z", "2024-01-14T01:50:00Z", {}),
        ("timestamp", "1705189800", "1705197000", {}),
        ("scraped at", "2024-01-14 01:50", "2024-01-14 03:50", {"timezone": "Europe/Helsinki"}),
    ],
)
def test_quote_time_after_start_is_rejected_as_in_play(store, imported, header, early, late, options):
    result = imported(
        f"date,home,away,home_odds,away_odds,{header}",
        f"{GAME},130,-150,{early}",
        f"{GAME},-900,600,{late}",
        **options,
    )
    assert result.left_out[["row", "reason"]].to_numpy().tolist() == [[3, "in-play price"]]
    assert store.load().read("quotes").quoted_utc.tolist() == [pd.Timestamp("2024-01-13T23:50Z")]
    assert store.load().read("odds").empty


def test_bare_time_that_fits_the_schedule_is_the_start(store, imported):
    imported("date,time,home,away,home_odds,away_odds", "2024-01-18,00:05 UTC,BOS,BUF,-104,-116")
    assert store.load().read("odds").iloc[0].tolist() == [2023020005, "user", "pregame", -104, -116]


def test_download_dated_after_the_game_began_is_not_a_close(store, imported):
    header = "date,commence_time,home,away,ml_home,ml_away"
    late = "2024-01-14,2024-01-14T00:05:00Z,STL,NYR,-300,240"
    result = imported(header, late, "2024-01-14,2024-01-17T00:00:00Z,BOS,BUF,-104,-116")
    assert result.left_out.row.tolist() == [2] and "in-play" in result.left_out.reason[0]
    assert imported(header, late).left_out.empty, "alone, the date may be that of the start in UTC"


def test_naive_quote_time_requires_timezone_option(imported):
    with pytest.raises(InputError, match="--timezone"):
        imported("date,home,away,home_odds,away_odds,updated", f"{GAME},130,-150,2024-01-13 21:50")


def test_price_takes_the_time_of_its_first_import_and_keeps_it(store, imported, monkeypatch):
    def at(moment):
        monkeypatch.setattr(calendar, "now", lambda: pd.Timestamp(moment, tz="UTC"))

    def times():
        return store.load().read("prices").quoted_utc.dt.hour.tolist()

    header, other = "date,home,away,home_odds,away_odds,book", "2024-01-16,BOS,BUF,-200,170,A"
    at("2024-01-13 15:00")
    assert (
        imported(header, f"{GAME},130,-150,A", f"{GAME},135,-155,B").summary.timing.tolist()
        == ["pregame"] * 2
    )
    at("2024-01-13 18:00")
    imported(header, f"{GAME},130,-150,A", f"{GAME},135,-155,B", other)
    assert times() == [15, 15, 18], "a longer file does not make its old rows fresh"
    at("2024-01-13 20:00")
    imported(header, f"{GAME},130,-150,A", f"{GAME},145,-165,B")
    assert times() == [15, 20, 15, 20, 18], "a moved price shows a new look at the game"
    at("2024-01-14 12:00")
    before = store.load().read("prices").drop(columns="origin")
    for options in ({}, {"timing": "close"}, {"name": "copy.csv"}):
        imported(header, f"{GAME},130,-150,A", f"{GAME},135,-155,B", **options)
        assert store.load().read("prices").drop(columns="origin").equals(before)
    imported(header, f"{GAME},130,-150,A", name="closes.csv", timing="close")
    assert store.load().read("odds").timing.tolist() == ["close"]


def test_untimed_file_is_pregame_until_imported_as_closes(store, imported):
    lines = ["date,home,away,home_odds,away_odds", f"{GAME},130,-150"]
    assert imported(*lines).summary.timing.tolist() == ["pregame"]
    assert imported(*lines, timing="close").summary.new.tolist() == [1]
    assert "user moneyline close 130 -150" in prices(store)


def test_oddsportal_layout_is_closing_lines_under_any_source(store, imported):
    imported("date,team_1,team_2,moneyline_1,moneyline_2", f"{GAME},130,-150", source="mine")
    assert prices(store) == {"mine moneyline close 130 -150"}


def test_workspace_time_zone_applies_to_naive_times_only(store, imported):
    salad.settings(timezone="Europe/Helsinki")
    header = "date,home,away,home_odds,away_odds,updated"
    imported(header, f"{GAME},130,-150,2024-01-13 20:00")
    imported(header, f"{GAME},130,-150,2024-01-13 20:00", timezone="UTC")
    imported(f"{header} (ET)", f"{GAME},130,-150,2024-01-13 17:00")
    assert sorted(store.load().read("quotes").quoted_utc.dt.hour) == [18, 20, 22]


def test_prices_without_a_recorded_origin_can_be_removed(store, imported, cli):
    odds = {"game_id": 2023020001, "source": "old", "timing": "close", "home_ml": 100, "away_ml": -120}
    store.update(lambda tables: tables.merge_frames({"odds": pd.DataFrame([odds])}))
    imported("date,home,away,home_odds,away_odds", f"{GAME},130,-150")
    assert salad.list_odds()["import"][0] == "(not recorded)"
    assert cli("odds", "remove", "(not recorded)").status == 0
    assert prices(store) == {"user moneyline pregame 130 -150"}


def test_remove_restores_replaced_prices(store, imported, cli):
    header = "date,home,away,home_odds,away_odds"
    imported(header, f"{GAME},130,-150", name="right.csv")
    before = store.load()
    imported(header, f"{GAME},-150,130", "2024-01-02,MTL,TOR,100,-120", name="wrong.csv")
    assert store.load().read("odds").home_ml.tolist() == [100, -150]
    assert salad.list_odds().prices.tolist() == [1, 2]
    assert "is not an import" in cli("odds", "remove", "other.csv").err
    assert cli("odds", "remove", "wrong.csv").status == 0 and store.load() == before


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            ["snapshot-day1", "snapshot-day2"],
            ["2023030112 booka moneyline -172 144", "2023030113 booka moneyline -104 -116"],
        ),
        (["snapshot-in-play"], ["2023020688 booka moneyline -148 124"]),
        (["puck-line"], ["2023020662 user puck_line 200 -245"]),
        (["sides-exchanged"], ["2023020681 user moneyline -188 158", "2023020682 user moneyline 114 -134"]),
        (
            ["columns-per-book"],
            [
                "2023020681 booka moneyline -200 170",
                "2023020682 booka moneyline 110 -125",
                "2023020682 bookb moneyline 120 -125",
            ],
        ),
        (
            ["visitor-ml"],
            [
                f"202302068{n} user moneyline {p}"
                for n, p in ((1, "-188 158"), (1, "-175 150"), (2, "114 -134"), (2, "108 -128"))
            ],
        ),
    ],
)
def test_shared_cases_store_expected_prices(real_games, shared_nhl, files, expected):
    for name in files:
        salad.import_odds(shared_nhl / "user-files" / "cases" / f"{name}.csv")
    rows = real_games.load().read("prices").itertuples()
    assert [f"{r.game_id} {r.book} {r.market} {r.first_price:g} {r.second_price:g}" for r in rows] == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            ["open-min-max-close"],
            [
                "662 moneyline close 1.82 2.05",
                "662 puck_line -1.5 close 2.95 1.42",
                "662 total 7 close 2.05 1.8",
                "662 moneyline open 1.85 2",
                "662 puck_line -1.5 open 3 1.4",
                "662 total 6.5 open 1.8 2.05",
            ],
        ),
        (
            ["juice"],
            [
                "662 moneyline close -124 104",
                "662 moneyline open -120 100",
                "662 puck_line -1.5 close 200 -240",
                "662 total 7 close 105 -125",
                "661 puck_line -1.5 close -120 100",
                "661 total 6.5 close -110 -110",
            ],
        ),
        (
            ["player-props"],
            ["662 player_shots 4.5 pregame -120 -110", "662 player_points 1.5 pregame 150 -200"],
        ),
        (
            ["puck-line-spread-column"],
            ["662 moneyline pregame -124 104", "662 puck_line -1.5 pregame 200 -240"],
        ),
        (["daily-1", "daily-2"], ["664 moneyline pregame 300 -380"]),
    ],
)
def test_shared_column_cases_store_expected_prices(real_games, shared_nhl, files, expected):
    result = salad.import_odds(
        [shared_nhl / "user-files" / "cases" / "odds" / f"{name}.csv" for name in files]
    )
    rows = (
        real_games.load()
        .read("book_prices")
        .sort_values("side", key=lambda side: side.isin(["away", "under"]))
    )
    if files == ["open-min-max-close"]:
        rows["price"] = to_decimal(rows.price).round(2)
    offers = rows.groupby(["game_id", "market", "line", "timing"], dropna=False).price.agg(list)
    assert {
        f"{game % 1000} {market} {line:g} {timing} {first:g} {second:g}".replace(" nan", "")
        for (game, market, line, timing), (first, second) in offers.items()
    } == set(expected)
    assert rows.book.nunique() == 1
    assert result.left_out.reason.str.contains("has other prices").tolist() == [True, True] * (len(files) - 1)


def test_shared_in_play_price_is_rejected(real_games, shared_nhl):
    with pytest.raises(InputError, match="in-play"):
        salad.import_odds(shared_nhl / "user-files" / "cases" / "odds" / "daily-2.csv")


def test_shared_in_play_total_is_no_close_and_gives_no_clv(real_games, shared_nhl):
    cases = shared_nhl / "user-files" / "cases"
    result = salad.import_odds(cases / "odds" / "in-play-total.csv")
    assert result.left_out[["row", "timing"]].to_numpy().tolist() == [[2, "close"]]
    assert prices(real_games) == {
        "user total 6 open -110 -110",
        "user total 6 open -105 -115",
        "user total 6 close -112 -108",
    }
    bets = salad.import_bets(cases / "bets" / "in-play-total-bets.csv")
    assert bets.result.tolist() == ["won"] and bets.clv.isna().all()


def test_shared_moved_total_gives_labelled_clv(real_games, shared_nhl):
    cases = shared_nhl / "user-files" / "cases" / "bets"
    salad.import_odds(cases / "moved-total-odds.csv")
    bet = salad.import_bets(cases / "moved-total-bets.csv").iloc[0]
    assert bet.clv > 0 and bet.note == "CLV against a pre-game price"


def test_shared_contract_prop_is_in_cents(real_games, shared_nhl):
    salad.import_odds(shared_nhl / "user-files" / "cases" / "odds" / "contract-props-in-cents.csv")
    stored = real_games.load().read("book_prices")
    assert set(zip(stored.book, stored.side, stored.price.round(), strict=True)) == {
        ("kalshi", "over", 127),
        ("booka", "over", 120),
        ("booka", "under", -150),
    }


def test_lines_table_imports_every_row(real_games, shared_nhl):
    lines = pd.read_parquet(shared_nhl / "lines" / "lines.parquet")
    assert salad.import_tables(shared_nhl / "lines").added.tolist() == [len(lines)]
    assert len(
        real_games.load().read("lines").merge(lines.astype({"first_price": float, "second_price": float}))
    ) == len(lines)
