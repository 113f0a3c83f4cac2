"""The price check: corrupt prices get no stake and no closing-line value, and sound prices pass."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import salad
from salad.betting.price_selection import CURRENT_KINDS, price_selections, select_latest_prices
from salad.betting.settlement import compute_clv
from salad.betting.stakes import compute_stakes
from salad.config.schema import StakesConfig
from salad.data.odds import checks
from salad.data.odds.consensus import devig_prices
from salad.data.odds.prices import fair_american, to_decimal
from salad.data.price_views import convert_from_view
from salad.data.tables import Tables
from salad.markets.kinds import MARKETS
from tests.conftest import TINY
from tests.small_league import build_moneylines, run_forecast, set_clock

NOW = pd.Timestamp("2024-01-13 18:00", tz="UTC")
UNCAPPED = StakesConfig(game_cap=1, night_cap=1)
GAME_ID = 2023020001


def build_offer(
    book, *prices, market="moneyline", line=np.nan, age_minutes=0, timing="pregame", game_id=GAME_ID
):
    quoted_utc = NOW - pd.Timedelta(minutes=age_minutes) if timing == "pregame" else pd.NaT
    shared = {"game_id": game_id, "market": market, "line": line, "book": book, "timing": timing}
    shared |= {"quoted_utc": quoted_utc, "player_id": 1 if MARKETS[market].is_player_prop else None}
    return [
        shared | {"side": side, "price": price, "origin": book, "origin_mark": None, "seen_utc": NOW}
        for side, price in zip(MARKETS[market].sides, prices, strict=False)
    ]


def check_offers(*offers):
    prices = pd.DataFrame([price for offer in offers for price in offer])
    prices["quoted_utc"] = pd.to_datetime(prices.quoted_utc, utc=True)
    games = prices[["game_id"]].drop_duplicates().assign(start_utc=NOW + pd.Timedelta(hours=5))
    return select_latest_prices(prices.astype({"player_id": "Int32", "price": float}), games, NOW)


def find_faults(*offers):
    return check_offers(*offers).query("fault != ''").set_index("book").fault.to_dict()


def advise(prices, p_by_game):
    """Return the stakes at `prices`, where `p_by_game` is the model's probability of the first side."""
    rows = price_selections(prices, CURRENT_KINDS, UNCAPPED, now=NOW)
    p = rows.game_id.map(p_by_game)
    rows = rows.assign(p=p.where(rows.side.isin(["home", "over"]), 1 - p), p_push=0.0, exclusion="")
    return compute_stakes(rows.assign(date=rows.game_id), UNCAPPED)


CORRUPTIONS = {
    "sides swapped": lambda first, second: (second, first),
    "digit appended": lambda first, second: (first * 10, second),
    "digit prepended": lambda first, second: (first + 1000 * np.sign(first), second),
    "sign lost": lambda first, second: (-first, second),
    "decimal read as American": lambda first, second: (round(100 * float(to_decimal(first))), second),
    "cents read as decimal": lambda first, second: (
        100 * round(100 / float(to_decimal(first))) - 100,
        second,
    ),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_price_gets_no_stake_while_other_books_disagree(corruption):
    random = np.random.default_rng(0)
    offers = []
    p_books = pd.Series(np.nan, range(300))
    for game_id in p_books.index:
        market, line = [("moneyline", np.nan), ("total", 6.5), ("player_goals", 0.5)][game_id % 3]
        logits = random.normal(random.uniform(-1.1, 1.1), 0.02, random.integers(2, 6))
        p_books[game_id] = expit(np.median(logits[1:]))
        for book, book_logit in zip(["corrupt", *"abcd"], logits, strict=False):
            prices = np.round(fair_american(expit(np.array([book_logit, -book_logit]) + 0.09)))
            if book == "corrupt":
                prices = CORRUPTIONS[corruption](*prices)[: 1 if game_id % 6 == 2 else 2]
            options = {"market": market, "line": line, "age_minutes": random.choice([0, 0, 100])}
            offers.append(build_offer(book, *prices, game_id=game_id, **options))
    prices = check_offers(*offers)

    # Near even odds an error can leave an ordinary price: +108/-112 for -108/-112 is what an exchange might offer.
    max_return = 0.06 if corruption == "sign lost" else 0.03
    for model_bias in (-0.08, 0, 0.08):
        stakes = advise(prices, p_books + model_bias).query("stake > 0")
        p_side = stakes.game_id.map(p_books).where(stakes.side.isin(["home", "over"]), lambda p: 1 - p)
        is_contradicted = p_side * stakes.best_decimal - 1 > max_return
        assert stakes[stakes.book.eq("corrupt") & is_contradicted].empty
    assert stakes.book.ne("corrupt").sum() > 50


def test_swapped_book_is_outvoted_and_reported():
    books = [("a", 200, -245), ("b", 205, -250), ("c", 195, -240), ("d", -245, 200)]
    away = advise(check_offers(*(build_offer(*book) for book in books)), {GAME_ID: 0.3}).iloc[0]
    assert away[["side", "best_price", "suspect_price", "suspect_book"]].tolist() == ["away", -240, 200, "d"]
    assert [away.stake, away.no_stake] == [0, "check the price"]


def test_two_books_that_disagree_are_both_disputed():
    faults = find_faults(build_offer("a", -120, 100), build_offer("b", 100, -120))
    assert faults == {"a": checks.DISPUTED, "b": checks.DISPUTED}
    assert not find_faults(build_offer("a", -120, 100), build_offer("b", -105, -115))


def test_totals_are_compared_across_lines():
    sound = [build_offer(book, 105, -125, market="total", line=6.5) for book in "ab"]
    assert not find_faults(*sound, build_offer("c", -160, 135, market="total", line=5.5))
    assert find_faults(*sound, build_offer("c", 135, -160, market="total", line=5.5)) == {
        "c": checks.DISPUTED
    }


@pytest.mark.parametrize("age_minutes", [100, 200])
@pytest.mark.parametrize("fresh_prices", [(165, -195), (-105, -115)])
def test_older_quotes_do_not_outvote_fresh_quote(age_minutes, fresh_prices):
    older = [build_offer(book, -135, 115, age_minutes=age_minutes) for book in "abc"]
    home = advise(check_offers(*older, build_offer("d", *fresh_prices)), {GAME_ID: 0.5}).iloc[1]
    assert home.market_p == pytest.approx(expit(-np.diff(logit(1 / to_decimal(fresh_prices)))[0] / 2))
    assert home.stake == 0


def test_move_is_confirmed_by_second_fresh_book():
    older = [build_offer(book, -125, 105, age_minutes=100) for book in "abc"]
    lone = find_faults(*older, build_offer("d", 165, -195))
    assert lone == dict.fromkeys("abc", checks.OUTDATED) | {"d": checks.UNCONFIRMED}
    assert find_faults(*older, build_offer("d", 165, -195), build_offer("e", 160, -190)).keys() == set("abc")


def test_price_far_from_own_open_needs_confirmation():
    opening = build_offer("a", -200, 170, timing="open")
    assert find_faults(opening, build_offer("a", 170, -200)) == {"a": checks.UNCONFIRMED}
    assert not find_faults(opening, build_offer("a", 170, -200), build_offer("b", 165, -195))


def test_lone_long_price_is_checked_against_model():
    prices = check_offers(build_offer("a", 2500, -5000, market="player_goals", line=0.5))
    over = advise(prices, {GAME_ID: 0.13}).iloc[0]
    assert [over.stake, over.no_stake] == [0, "check the price"] and np.isnan(over.edge)


def test_stored_in_play_close_gives_no_clv():
    opening = build_offer("a", -110, -110, market="total", line=6.0, timing="open")
    prices = check_offers(opening, build_offer("a", 340, -500, market="total", line=6.5, timing="close"))
    assert prices.fault.tolist() == ["", "", checks.CLOSE_FAR_FROM_OPEN, checks.CLOSE_FAR_FROM_OPEN]
    bet = prices.tail(1)[["game_id", "market", "player_id", "line", "side"]].assign(decimal=1.9)
    assert compute_clv(bet, prices, Tables()).isna().all()


def test_odds_ratio_shifts_three_way_logits_equally():
    prices = check_offers(build_offer("a", -110, 240, 330, market="three_way"))
    p = devig_prices(prices)
    assert p.sum() == pytest.approx(1)
    assert np.ptp(logit(p) - logit(1 / to_decimal(prices.price))) == pytest.approx(0, abs=1e-9)
    assert np.isnan(devig_prices(prices.head(2))).all()


@pytest.mark.slow
def test_real_prices_are_rarely_rejected(shared_nhl):
    files = {"odds": "tables/odds.parquet", "lines": "lines/lines.parquet"}
    prices = pd.concat(
        convert_from_view(view, pd.read_parquet(shared_nhl / file)) for view, file in files.items()
    )
    is_rejected = checks.find_price_faults(prices).ne("").to_numpy()
    assert prices.assign(is_rejected=is_rejected).groupby("market").is_rejected.mean().max() < 0.005
    assert 2014030152 in prices.game_id[is_rejected].to_numpy()  # its close has swapped sides


def import_moneylines(path, **p_home_by_book):
    rows = [{"book": book} | build_moneylines(p_home) for book, p_home in p_home_by_book.items()]
    pd.DataFrame(rows).round().assign(date="2022-10-24", home="CHI", away="BUF").to_csv(path, index=False)
    salad.import_odds(path)


@pytest.mark.slow
def test_slate_reports_swapped_price(morning, tmp_path, cli):
    import_moneylines(tmp_path / "odds.csv", a=0.3, b=0.3, c=0.31, swapped=0.7)
    printed = cli("forecast", "--offline", "--config", TINY).out
    assert "Check the price, BUF at CHI: BUF +227 swapped (the other books disagree)" in printed
    assert "swapped" not in salad.advised_bets().book.to_numpy()


@pytest.mark.slow
def test_advice_is_voided_only_if_its_price_is_removed_or_rejected(morning, tmp_path, monkeypatch):
    p_home = run_forecast(what_if=True).p_home[0]
    import_moneylines(tmp_path / "first.csv", a=p_home - 0.1)
    stake = run_forecast().stake[0]
    backup = shutil.copytree(morning, tmp_path / "backup")
    (entry,) = (morning / "ledger").glob("[0-9]*.json")
    content = entry.read_bytes()

    set_clock(monkeypatch, hour=11.1)
    import_moneylines(tmp_path / "others.csv", b=p_home, c=p_home)
    assert salad.advised_bets()[["result", "void_reason"]].values.tolist() == [
        ["void", "its price was rejected"]
    ]
    assert run_forecast().withdrawn[0].endswith("its price was rejected")
    assert stake > 0 and entry.read_bytes() == content

    monkeypatch.setenv("SALAD_HOME", str(backup))
    set_clock(monkeypatch, hour=13)
    import_moneylines(tmp_path / "moved.csv", b=p_home, c=p_home)
    salad.remove_odds("moved.csv")
    assert salad.advised_bets().result.tolist() == ["open"]
    corrupt_entry = backup / "ledger" / f"20220101{entry.name[8:]}"
    corrupt_entry.write_text("{")
    salad.remove_odds("first.csv", backup)
    corrupt_entry.unlink()
    assert salad.advised_bets()[["result", "profit"]].values.tolist() == [["void", 0]]
    assert run_forecast().staked[0] == 0


@pytest.mark.slow
def test_superseded_quote_does_not_void_advice(morning, tmp_path, monkeypatch):
    p_home = run_forecast(what_if=True).p_home[0]
    import_moneylines(tmp_path / "stale.csv", b=p_home, c=p_home)
    set_clock(monkeypatch, hour=11.05)
    import_moneylines(tmp_path / "leader.csv", a=p_home - 0.11)
    set_clock(monkeypatch, hour=11.2)
    import_moneylines(tmp_path / "followers.csv", b=p_home - 0.1, c=p_home - 0.1)
    assert run_forecast().stake[0] > 0
    assert run_forecast().stake[0] == pytest.approx(0, abs=1e-6)
    assert salad.advised_bets()[["book", "result"]].values.tolist() == [["a", "open"]]
