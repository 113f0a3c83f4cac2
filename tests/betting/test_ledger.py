"""Prices and stakes on the slate, and how the record grades them."""

import json

import numpy as np
import pandas as pd
import pytest

import salad
from salad.data.store import Store
from salad.hockey import calendar
from salad.utils.errors import StoreError
from salad.utils.workspace import Workspace
from tests.small_league import (
    DAY,
    TODAY,
    build_moneylines,
    get_frames,
    get_full_tables,
    merge_frames,
    read_workspace_files,
    run_forecast,
    set_clock,
    store_frames,
    truncate_frames,
)

pytestmark = pytest.mark.slow
EARLY, LATE = 2022020032, 2022020031  # BUF at CHI at 20:00, CGY at ANA at 22:00


def store_quote(game_id, book, minutes_ago, home_ml, away_ml):
    seen = calendar.now() - pd.Timedelta(minutes=minutes_ago)
    row = {"game_id": game_id, "book": book, "quoted_utc": seen, "home_ml": home_ml, "away_ml": away_ml}
    merge_frames(quotes=pd.DataFrame([row]))


def import_line(directory, home_odds, away_odds, **options):
    path = directory / "prices.csv"
    path.write_text(f"date,home,away,home_odds,away_odds\n2022-10-24,CHI,BUF,{home_odds},{away_odds}\n")
    salad.import_odds(path, **options)


def advance_to_results(monkeypatch):
    """The next morning, with the results but without the simulated bookmaker's lines."""
    results = truncate_frames(get_frames(), TODAY + DAY)
    Store(Workspace.from_home()).update(lambda tables: tables.merge_frames({"games": results["games"]}))
    set_clock(monkeypatch, TODAY + DAY)


def store_favourable_quote(game_id, book, minutes_ago, by=0.08):
    """A quote that underrates the home team."""
    p_home = run_forecast(what_if=True).set_index("game_id").p_home[game_id]
    store_quote(game_id, book, minutes_ago, **build_moneylines(p_home - by))


def test_slate_selects_best_price_across_sources(morning, tmp_path):
    store_quote(EARLY, "a", 5, 400, -500)
    store_quote(EARLY, "sportradar", 5, 450, -560)
    import_line(tmp_path, 420, -560)
    store_quote(LATE, "a", 5, -300, 250)
    slate = run_forecast()
    assert slate[["side", "best_price", "book"]].values.tolist() == [["CHI", 420, "user"], ["CGY", 250, "a"]]
    assert slate.edge.tolist() == pytest.approx([slate.p_bet[0] * 5.2 - 1, (1 - slate.p_bet[1]) * 3.5 - 1])
    assert slate.market_p_home.tolist() == pytest.approx(
        [1 / (1 + np.sqrt(4.2 / (1 / 5.6))), 1 / (1 + np.sqrt((1 / 3) / 2.5))]
    )
    assert slate.no_stake.tolist() == ["check the news"] * 2
    assert run_forecast(devig="proportional").market_p_home[1] < slate.market_p_home[1]
    assert run_forecast(overrides={"stakes.books": "A"}).best_price[0] == 400


def test_format_1_ledger_counts_each_stake_increase_once(morning):
    store_favourable_quote(EARLY, "a", 5)
    run_forecast()
    (path,) = (morning / "ledger").iterdir()
    entry = json.loads(path.read_text()) | {"format_version": 1, "stakes": None, "prices": []}
    path.unlink()
    for hour, stake in enumerate((0.01, 0.01, 0, 0.015)):
        entry["games"][0]["stake"], entry["issued_utc"] = stake, f"2022-10-24T0{hour}:00:00+00:00"
        (path.parent / f"20221024T0{hour}0000-old.json").write_text(json.dumps(entry))
    assert salad.advised_bets().stake.tolist() == pytest.approx([0.01, 0.005])


def test_stale_quotes_get_no_stake(morning):
    store_quote(EARLY, "a", 3 * 60, 400, -500)
    store_quote(LATE, "a", 7 * 60, 400, -500)
    slate = run_forecast()
    assert slate.stake.tolist() == [0, 0]
    assert slate.no_stake.tolist() == ["old price", "no price"] and slate.edge.isna().all()


def test_delisted_quote_is_not_best_price(morning):
    store_quote(EARLY, "withdrawn", 90, 400, -500)
    store_quote(EARLY, "current", 10, 330, -400)
    store_quote(EARLY, "current", 1, 300, -360)
    assert run_forecast().loc[0, ["book", "best_price"]].tolist() == ["current", 300]


def test_untimed_price_gets_no_edge(morning, tmp_path):
    import_line(tmp_path, 400, -500, timing="open")
    slate = run_forecast()
    assert slate.no_stake[0] == "old price" and np.isnan(slate.edge[0]) and slate.market_p_home[0] < 0.2


def test_record_grades_last_pregame_forecast_and_entries_are_immutable(morning, monkeypatch):
    run_forecast()
    first = read_workspace_files(morning / "ledger")
    set_clock(monkeypatch, hour=19.0001)
    store_quote(EARLY, "a", 20, 500, -600)
    store_favourable_quote(EARLY, "a", 0, by=0.07)
    evening = run_forecast(goalies=["Goalie 0180"])
    set_clock(monkeypatch, hour=21)
    store_quote(EARLY, "a", 0, -900, 700)  # in play
    night = run_forecast(goalies=["Goalie 0256", "Goalie 0026"])
    advance_to_results(monkeypatch)

    graded = salad.record()
    assert graded.p_home.tolist() == pytest.approx([evening.p_home[0], night.p_home[1]])
    assert evening.p_home[0] != night.p_home[0] and evening.p_home[1] != night.p_home[1]
    assert graded.price.fillna("none").tolist() == ["quote", "none"]
    assert graded.price_age_minutes[0] == pytest.approx(60, abs=0.1)
    assert graded.market_p_home[0] == pytest.approx(evening.market_p_home[0])
    expected_profit = evening.stake[0] * (evening.best_decimal[0] - 1)
    assert expected_profit > 0 and graded.profit.tolist() == pytest.approx([expected_profit, 0])
    assert graded.log_loss[0] == pytest.approx(-np.log(evening.p_home[0]))
    assert salad.summarise_record(graded).price.tolist() == ["none", "quote"]
    assert first.items() < read_workspace_files(morning / "ledger").items()


def test_entry_stores_time_model_lineups_and_prices(morning):
    store_quote(EARLY, "a", 5, 400, -500)
    run_forecast()
    (entry,) = map(json.loads, read_workspace_files(morning / "ledger").values())
    assert pd.Timestamp(entry["issued_utc"]) == calendar.now()
    assert (morning / "models" / f"{entry['model']}.model").exists()
    assert sum(player["chance"] for player in entry["lineups"]) == pytest.approx(4 * 19)
    assert {price["side"]: price["price"] for price in entry["prices"]} == {"home": 400, "away": -500}


def test_ledger_prices_survive_store_rebuild(morning):
    store_quote(EARLY, "a", 60, 400, -500)
    run_forecast()
    store_frames({"games": get_frames()["games"]})
    assert salad.record().loc[0, ["price", "price_age_minutes"]].tolist() == ["quote", 10 * 60]


def test_pregame_import_is_not_labelled_close(morning, monkeypatch, tmp_path, cli):
    import_line(tmp_path, "2.13", "1.77")
    run_forecast()
    advance_to_results(monkeypatch)
    salad.import_odds(tmp_path.glob("*.csv"), source="renamed")
    assert salad.record().price[0] == "quote"
    assert "close" not in cli("record").out
    import_line(tmp_path, "2.20", "1.72", timing="close")
    assert salad.record().price[0] == "close"


def test_postponed_game_is_not_graded(morning):
    run_forecast()
    games = get_full_tables().read("games")
    for column in ("date", "start_utc"):
        games[column] = games[column].mask(games.game_id == EARLY, games[column] + DAY)
    merge_frames(games=games)
    assert salad.record().game_id.tolist() == [LATE]


@pytest.mark.parametrize("format, out", [("table", ""), ("json", "[\n\n]\n"), ("csv", "game_id,date,")])
def test_empty_record_prints_valid_output(morning, cli, format, out):
    outcome = cli("record", "--format", format)
    assert outcome.status == 0 and outcome.out.startswith(out) and "No issued forecast" in outcome.err


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 1}'])
def test_corrupt_entry_error_names_file(morning, content):
    run_forecast()
    (morning / "ledger" / "20220101T000000-damaged.json").write_text(content)
    with pytest.raises(StoreError, match=r"damaged\.json is damaged"):
        salad.record()
