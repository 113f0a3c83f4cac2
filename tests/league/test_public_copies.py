"""`salad odds fetch`, against synthetic copies and against real files in the same layouts."""

import pandas as pd
import pytest

import salad
from salad.data.tables import Tables
from salad.utils.errors import FeedError, InputError, NotEnoughDataError
from tests.conftest import TINY
from tests.league.replay import get_closed_url
from tests.league.synthetic_api import SyntheticLeague
from tests.league.synthetic_files import ODDSPORTAL, WORKBOOKS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def priced():
    """Four simulated seasons, whose closes are in the workbooks up to 2019 and in OddsPortal's export after that."""
    tables = salad.simulate_league(seasons=4, teams=8, games_per_team=26, first_season=2017, seed=1).tables
    closes = tables.read("odds").query("timing == 'close'").drop_duplicates("game_id")
    closes = closes[closes.game_id.lt(2020_000_000) | (closes.game_id % 10**6).lt(30_000)]
    closes = closes[
        closes[["home_ml", "away_ml"]].min(axis=1) > -900
    ]  # the price check rejects heavier favourites
    sources = closes.game_id.lt(2020_000_000).map({True: "sbr", False: "oddsportal"})
    unpriced = Tables({key: part for key, part in tables.parts.items() if key[0] != "book_prices"})
    return unpriced.merge_frames({"odds": closes.assign(source=sources).round({"home_ml": 0, "away_ml": 0})})


@pytest.fixture
def feed(priced):
    return SyntheticLeague(priced)


def store_games(store, tables, seasons):
    store.update(lambda _: Tables.from_frames({"games": tables.read("games", seasons)}))


def test_sync_fetch_and_backtest_from_empty_workspace(server, priced, store, cli):
    server.set_time("2021-09-15 12:00")
    assert cli("sync", "--seasons", "2017-2020").status == 0
    fetched = cli("odds", "fetch")
    assert fetched.status == 0 and "nhlodds2018-19.xlsx" in fetched.out
    for words in ("Sportsbook Reviews Online", "OddsPortal", "wsmadsen/Merge-NHL-Odds", "personal use"):
        assert words in fetched.err
    pd.testing.assert_frame_equal(store.load().read("odds"), priced.read("odds"))
    assert len(server.find_requests("xlsx")) == 3, "only the workbooks of the stored seasons"
    assert cli("backtest", "--config", TINY, "--jobs", 1).status == 0
    assert -0.2 < salad.list_runs().gap.item() < 0.2


def test_fetch_odds_is_idempotent(server, priced, store):
    store_games(store, priced, [2019, 2020])
    first = salad.fetch_odds().summary
    before = store.load().read("odds")
    again = salad.fetch_odds().summary
    assert again.unchanged.sum() == first.new.sum() > 0 and not again.new.any()
    assert store.load().read("odds").equals(before) and len(salad.list_odds()) == 2


@pytest.mark.parametrize("fault", [404, "html"])
def test_invalid_copy_is_named_and_others_are_imported(server, priced, store, fault):
    store_games(store, priced, [2018, 2019, 2020])
    server.inject_faults("2018-19", fault)
    with pytest.raises(FeedError, match=r"(?s)nhlodds2018-19\.xlsx.*Imported 2 of the 3"):
        salad.fetch_odds()
    assert store.load().list_seasons("book_prices") == [2019, 2020]


def test_fetch_odds_reports_offline_once(priced, store, monkeypatch):
    monkeypatch.setenv("SALAD_RAW_URL", get_closed_url())
    store_games(store, priced, [2018, 2019])
    with pytest.raises(FeedError, match=r"^Cannot use [^\n]*no response[^\n]*\nImported 0 of the 3"):
        salad.fetch_odds()


def test_fetch_odds_downloads_nothing_without_covered_games(server, store):
    with pytest.raises(NotEnoughDataError, match="salad sync"):
        salad.fetch_odds()
    later = salad.simulate_league(seasons=1, teams=4, games_per_team=2, first_season=2025, seed=1).tables
    store_games(store, later, [2025])
    with pytest.raises(InputError, match="2007-2024"):
        salad.fetch_odds()
    assert not server.requests


def test_real_odds_files_match_stored_closing_prices(server, shared_nhl, real_tables, store):
    copies = {
        f"{WORKBOOKS}/nhlodds2013-14.xlsx": "sbro-nhl-odds-2013-14.xlsx",
        f"{ODDSPORTAL}/raw_data/oddsportal_nhl.csv": "oddsportal-nhl-2023-24.csv",
    }
    server.documents |= {
        path: (shared_nhl / "user-files" / name).read_bytes() for path, name in copies.items()
    }
    server.set_time("2024-08-15 12:00")
    store_games(store, real_tables, [2013, 2023])
    salad.fetch_odds()
    closes = store.load().read("odds").query("timing == 'close'")
    same = closes.merge(real_tables.read("odds"))
    assert len(closes) > 2600 and len(same) > 0.99 * len(closes)
