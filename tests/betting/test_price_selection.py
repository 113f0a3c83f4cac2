"""Prices keep their book, timing and origins from an import to a stake. Tonight: BUF at CHI, then CGY at ANA."""

import numpy as np
import pandas as pd
import pytest

import salad
from salad.betting.price_selection import CURRENT_KINDS, price_selections
from salad.config.schema import StakesConfig
from salad.data.odds.offers import FEED_SIDES
from salad.data.price_views import STANDARD_SIDES
from salad.data.store import open_workspace
from salad.data.tables import Tables
from salad.evaluation.backtest import Backtest
from salad.markets.kinds import MARKETS
from salad.training.workers import Workers
from tests.conftest import TINY
from tests.small_league import DAY, SEASON, TODAY, merge_frames, run_forecast, set_clock

GAME = 2022020032


@pytest.fixture
def odds_importer(tmp_path):
    def import_row(name, home_odds, away_odds, game="2022-10-24,CHI,BUF", **options):
        (tmp_path / name).write_text(f"date,home,away,home_odds,away_odds\n{game},{home_odds},{away_odds}\n")
        return salad.import_odds(tmp_path / name, **options).summary.iloc[0]

    return import_row


def get_home_moneyline(**overrides):
    markets = salad.price_markets(None, TINY, overrides, offline=True, what_if=True)
    return markets.query(f"game_id == {GAME} and market == 'moneyline' and side == 'home'").iloc[0]


@pytest.mark.slow
def test_untimed_price_keeps_book_and_timing(morning, odds_importer):
    odds_importer("open.csv", 150, -170, source="pinnacle", timing="open")
    odds_importer("now.csv", 120, -140, source="other")
    at_own_book = get_home_moneyline(**{"stakes.books": ["Pinnacle"]})
    assert at_own_book[["book", "timing", "best_price", "no_stake"]].tolist() == [
        "pinnacle",
        "open",
        150,
        "old price",
    ]
    assert (
        at_own_book.market_p == get_home_moneyline().market_p == pytest.approx(1 / (1 + (1.2 * 1.4) ** 0.5))
    )


def test_best_price_uses_all_books_but_one_archive():
    rows = [("sbr", -120, 100), ("oddsportal", -105, -105), ("booka", -130, 110)]
    odds = pd.DataFrame(rows, columns=["source", "home_ml", "away_ml"]).assign(game_id=GAME, timing="close")
    prices = Tables.from_frames({"odds": odds}).read_prices([GAME])
    prices["fault"] = ""
    best = price_selections(prices, CURRENT_KINDS, StakesConfig()).set_index("side")
    assert best.book.to_dict() == {"away": "booka", "home": "sbr"}
    assert best.market_p["home"] == pytest.approx(1 / (1 + 1.2**-0.5))
    at_one_archive = StakesConfig(books=["oddsportal"])
    assert price_selections(prices, CURRENT_KINDS, at_one_archive).best_price.tolist() == [-105, -105]


@pytest.mark.slow
@pytest.mark.parametrize("removed", ["first.csv", "second.csv"])
def test_price_persists_until_all_its_imports_are_removed(morning, monkeypatch, odds_importer, removed):
    odds_importer("first.csv", 120, -140)
    seen = salad.load_tables().read("quotes")
    set_clock(monkeypatch, hour=12)
    assert odds_importer("second.csv", "+120", -140).unchanged == 1
    salad.remove_odds(removed)
    pd.testing.assert_frame_equal(salad.load_tables().read("quotes"), seen)
    salad.remove_odds(({"first.csv", "second.csv"} - {removed}).pop())
    assert salad.load_tables().read("quotes").empty


@pytest.mark.slow
@pytest.mark.parametrize(("wrong_day", "wrong_hour"), [(TODAY, 15), (TODAY + 400 * DAY, 11)])
@pytest.mark.parametrize("later_price", [120, 135])
def test_import_with_clock_skew_does_not_block_later_imports(
    morning, monkeypatch, odds_importer, wrong_day, wrong_hour, later_price
):
    set_clock(monkeypatch, wrong_day, wrong_hour)
    odds_importer("odds.csv", 120, -140)
    set_clock(monkeypatch, hour=11)
    assert odds_importer("odds.csv", later_price, -140).new == 1
    assert get_home_moneyline()[["best_price", "timing"]].tolist() == [later_price, "pregame"]
    set_clock(monkeypatch, hour=16)
    assert get_home_moneyline().best_price == later_price


def create_backtest(overrides=None):
    with open_workspace(None) as workspace:
        config = salad.load_config(TINY, overrides)
        return Backtest(workspace.tables, config, [SEASON], "actual", workspace.cache, Workers(1))


@pytest.mark.slow
def test_backtest_bets_only_at_configured_books(morning):
    closes = salad.load_tables().read("odds").query("timing == 'close'").drop_duplicates("game_id")
    merge_frames(odds=closes.assign(source="own"))
    assert create_backtest({"stakes.books": ["nobody"]}).placed_bets.empty
    assert set(create_backtest({"stakes.books": ["own"]}).placed_bets.book) == {"own"}


@pytest.mark.slow
def test_backtest_blend_weight_equals_slate_weight(warm_home):
    with open_workspace(warm_home) as workspace:
        tables = workspace.tables
        last = tables.seasons[-1]
        weights = [
            Backtest(
                tables, salad.load_config(TINY), seasons, "actual", workspace.cache, Workers(1)
            ).blend_weights[last]
            for seasons in ([last], [last - 1, last])
        ]
    slate_weight = salad.open_forecaster(tables.games["date"].max(), TINY).blend_weight
    np.testing.assert_allclose(weights, slate_weight)
    assert slate_weight != 0.5


@pytest.mark.slow
def test_slate_lists_moneylines_by_book(morning, odds_importer):
    odds_importer("odds.csv", 120, -140, source="booka")
    offers = salad.open_forecaster(None, TINY).forecast().offers
    assert offers[["game_id", "book", "home_ml", "away_ml"]].values.tolist() == [[GAME, "booka", 120, -140]]
    assert run_forecast().book.iloc[0] == "booka"


def test_views_and_feeds_match_market_sides():
    for name, sides in STANDARD_SIDES.items():
        assert sides[: len(MARKETS[name].sides)] == MARKETS[name].sides
    for name, sides in FEED_SIDES.items():
        assert (sides, name in ("puck_line", "total")) == (MARKETS[name].sides, MARKETS[name]().has_line)


@pytest.mark.slow
def test_unknown_staked_market_is_rejected(morning, cli):
    for command in ("forecast", "backtest"):
        outcome = cli(command, "--config", TINY, "--set", "stakes.markets=[totls]")
        assert outcome.status == 1 and "Did you mean 'total'" in outcome.err
