"""A market or a page is one new file and one line in a registry."""

import pandas as pd
import pytest

import salad
from salad.markets.kinds import MARKETS
from salad.web.pages import PAGES
from tests.conftest import TINY
from tests.small_league import (
    DAY,
    SEASON,
    TODAY,
    get_frames,
    get_full_tables,
    merge_frames,
    morning,
    set_clock,
    trained_home,
    truncate_frames,
)

__all__ = ["morning", "trained_home"]
pytestmark = pytest.mark.slow
STAKED = {"stakes.markets": ["odd_even"], "stakes.max_disagreement": 1}


@pytest.fixture
def odd_even(monkeypatch):
    monkeypatch.setitem(MARKETS.import_paths, "odd_even", "tests.additions.parity:OddEven")


def import_even_money(games, path, **options):
    """Offers +100 on both sides, though most games end with an odd total."""
    rows = games[["date", "home", "away"]].merge(pd.DataFrame({"outcome": ["Odd", "Even"]}), how="cross")
    rows.assign(market="Odd or Even", price="+100", book="BookA").to_csv(path, index=False)
    return salad.import_odds(path, **options).summary


def is_odd(games):
    return (games.home_score + games.away_score) % 2 == 1


def test_new_market_is_imported_priced_staked_typed_and_settled(odd_even, morning, monkeypatch, tmp_path):
    games = get_full_tables().games.query("date == @TODAY")
    assert import_even_money(games, tmp_path / "odds.csv")[["market", "new"]].values.tolist() == [
        ["odd_even", 2]
    ]

    markets = salad.price_markets(None, TINY, STAKED, offline=True)
    odd = markets.query("market == 'odd_even' and side == 'odd'").set_index("game_id")
    over = markets.query("market == 'total' and side == 'over'").set_index(["line", "game_id"])
    assert (odd.p > over.p_push[5.0] + over.p_push[7.0]).all()
    assert odd[["market_p", "best_price", "book"]].drop_duplicates().values.tolist() == [[0.5, 100, "booka"]]
    assert markets.query("stake > 0").bet.tolist() == [f"{home} parity odd" for home in games.home]
    salad.forecast_games(None, TINY, STAKED, offline=True, jobs=1)
    for home in games.home:
        salad.add_bet(f"{home} parity even", "+100", 10)

    set_clock(monkeypatch, TODAY + DAY)
    merge_frames(**truncate_frames(get_frames(), TODAY + DAY))
    assert salad.list_bets().profit.tolist() == [-10 if won else 10 for won in is_odd(games)]
    assert salad.advised_bets().result.tolist() == ["won" if won else "lost" for won in is_odd(games)]


def test_new_market_is_backtested(odd_even, morning, tmp_path):
    games = salad.load_tables().games.query("season == @SEASON")
    import_even_money(games, tmp_path / "odds.csv", timing="close")
    run = salad.backtest(TINY, SEASON, overrides=STAKED, jobs=1)
    assert run.table("markets").set_index("market").games["odd_even"] == len(games)
    flat = run.table("bets").query("staking == 'flat'").iloc[0]
    assert [flat.bets, flat["return"]] == pytest.approx([len(games), 2 * is_odd(games).mean() - 1])


def test_new_market_prices_survive_an_export(odd_even, morning, tmp_path):
    import_even_money(get_full_tables().games.query("date == @TODAY"), tmp_path / "odds.csv")
    salad.export_tables(tmp_path / "tables")
    salad.import_tables(tmp_path / "tables", tmp_path / "other")
    prices = salad.load_tables(tmp_path / "other").read("book_prices").query("market == 'odd_even'")
    assert prices.side.tolist() == ["even", "odd"] * 2


def test_new_page_is_published_and_linked(morning, monkeypatch, tmp_path):
    monkeypatch.setitem(PAGES.import_paths, "draft", "tests.additions.draft:Draft")
    salad.publish(tmp_path / "site", config=TINY)
    assert "8 teams will pick" in (tmp_path / "site" / "draft.html").read_text(encoding="utf-8")
    assert 'href="draft.html"' in (tmp_path / "site" / "index.html").read_text(encoding="utf-8")
