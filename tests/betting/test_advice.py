"""Earlier advice is always listed, separately from the bets that the user logged."""

import pandas as pd
import pytest
from scipy.special import expit, logit

import salad
from salad.forecast.prediction import Predictor
from salad.hockey import calendar
from tests.conftest import TINY
from tests.league.replay import ReplayServer
from tests.league.synthetic_api import SyntheticLeague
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
    truncate_frames,
)

pytestmark = pytest.mark.slow
EARLY = 2022020032


def store_quote(p_home):
    offer = {"game_id": EARLY, "book": "fanduel", "quoted_utc": calendar.now()} | build_moneylines(p_home)
    merge_frames(quotes=pd.DataFrame([offer]))


def advance_to_results(monkeypatch):
    """Store the results without the simulated closing lines, and move the clock to the next morning."""
    played = truncate_frames(get_frames(), TODAY + DAY)
    del played["odds"]
    merge_frames(**played)
    set_clock(monkeypatch, TODAY + DAY)


@pytest.fixture
def advised(morning):
    """The early game's row of the 11:00 slate, which put a stake on CHI."""
    store_quote(run_forecast(what_if=True).p_home[0] - 0.08)
    game = run_forecast().iloc[0]
    assert game.side == "CHI" and game.stake > 0 and game.advised == ""
    return game


def test_earlier_advice_is_listed_apart_from_placed_bets(advised, monkeypatch, cli):
    set_clock(monkeypatch, hour=12)
    standing = f"CHI {advised.best_price:+.0f} fanduel {advised.stake:.1%} at 11:00 ET"
    game = run_forecast().iloc[0]
    assert [game.advised, game.no_stake, game.your_bets] == [standing, "advised earlier", ""]

    salad.add_bet("CHI", 120, 15)
    printed = cli("forecast", "--offline", "--config", TINY).out
    assert standing in printed and "CHI +120 for 15" in printed


def test_shortened_price_does_not_withdraw_advice(advised, monkeypatch):
    set_clock(monkeypatch, hour=12)
    store_quote(advised.p_home)
    game = run_forecast().iloc[0]
    assert game.stake == 0 and game.advised.startswith("CHI") and game.withdrawn == ""


def test_reversed_edge_withdraws_advice_and_stakes_opponent_in_full(advised, monkeypatch, cli):
    set_clock(monkeypatch, hour=12)
    monkeypatch.setattr(Predictor, "_blend_with_market", lambda self, stack, market: stack - 0.16)
    game = run_forecast().iloc[0]

    p_away = 1 - game.p_bet
    whole_stake = min(0.2 * (p_away * game.best_decimal - 1) / (game.best_decimal - 1), 0.015)
    assert [game.side, game.staked, game.advised] == ["BUF", 0, ""]
    assert game.stake == pytest.approx(whole_stake)
    assert game.withdrawn.startswith("CHI") and game.withdrawn.endswith("its edge is gone")
    printed = cli("forecast", "--offline", "--config", TINY).out
    assert "now withdrawn" in printed and " more" not in printed


def test_odds_now_stores_later_price_for_clv(advised, morning, monkeypatch, cli):
    def read_files_outside_store():
        return {
            path: content
            for path, content in read_workspace_files(morning).items()
            if path.parts[0] != "store"
        }

    with ReplayServer(SyntheticLeague(get_full_tables()), monkeypatch) as server:
        set_clock(monkeypatch, hour=18.5)
        before = read_files_outside_store()
        assert "draftkings" in cli("odds", "now").out
        assert read_files_outside_store() == before and salad.load_tables().read("news").empty
        assert not server.find_requests("injuries|gamecenter|parquet")

    later = salad.load_tables().read_prices([EARLY], "moneyline").query("quoted_utc == quoted_utc.max()")
    implied = later.assign(p=[100 / (p + 100) if p > 0 else p / (p - 100) for p in later.price])
    implied = implied.pivot(index="book", columns="side", values="p")
    closing_p = expit((logit(implied.home) - logit(implied.away)) / 2).median()
    advance_to_results(monkeypatch)
    assert salad.advised_bets().clv[0] == pytest.approx(closing_p * advised.best_decimal - 1)


def test_advised_price_gives_no_clv(advised, monkeypatch):
    advance_to_results(monkeypatch)
    total = salad.summarise_bets(salad.advised_bets()).iloc[0]
    assert [total.bets, total.clv_bets] == [1, 0] and pd.isna(total.clv)


def test_odds_now_fails_when_no_source_responds(morning, cli):
    outcome = cli("odds", "now")
    assert outcome.status == 1 and "No price was stored" in outcome.err
