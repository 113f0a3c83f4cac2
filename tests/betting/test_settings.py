"""The workspace's settings, and what previews and published slates show."""

import json
import shutil

import pandas as pd
import pytest

import salad
from salad.config.settings import load_backtest_config, load_workspace_config
from salad.data.odds.prices import to_decimal
from salad.hockey import calendar
from tests.conftest import TINY
from tests.small_league import build_moneylines, get_frames, merge_frames, read_workspace_files, run_forecast

EARLY = 2022020032


def list_saved_settings():
    return salad.settings().query("not is_default").set_index("setting").value.to_dict()


def test_settings_persist_until_unset(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(TINY, "own.yaml")
    assert (
        cli("settings", "--bankroll", 1000, "--book", "FanDuel", "--book", "a,b", "--fee", "a=3%").status == 0
    )
    assert (
        cli("settings", "--timezone", "America/Toronto", "--config", "own.yaml", "--fee", "b=none").status
        == 0
    )
    assert cli("settings", "--unset", "bankroll", "--unset", "fees.b").status == 0
    assert list_saved_settings() == {
        "config": str(tmp_path / "own.yaml"),
        "books": "fanduel,a,b",
        "timezone": "America/Toronto",
        "fees.a": "3%",
    }
    monkeypatch.chdir(tmp_path / "home")
    assert load_workspace_config("lean").name == "lean"
    backtest_config = load_backtest_config(None)
    assert backtest_config.models.keys() == salad.load_config(TINY).models.keys()
    assert [backtest_config.stakes.fees, backtest_config.stakes.books] == [{"a": "3%"}, []]
    (tmp_path / "own.yaml").unlink()
    assert "salad settings --config" in cli("forecast", "--offline").err


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--bankroll", "-5", "bankroll"),
        ("--bankroll", "inf", "bankroll"),
        ("--book", " ", "name of a book"),
        ("--fee", "a", "BOOK=FEE"),
        ("--fee", "a=2", "fees.a"),
        ("--timezone", "America/Torono", "America/Toronto"),
        ("--config", "leen", "lean"),
        ("--unset", "bankrol", "bankroll"),
    ],
)
def test_invalid_setting_saves_nothing(cli, option, value, message):
    outcome = cli("settings", "--timezone", "UTC", option, value)
    assert outcome.status == 1 and message in outcome.err and not list_saved_settings()


def test_newer_settings_format_is_not_overwritten(cli, tmp_path):
    salad.settings(bankroll=5)
    (tmp_path / "home" / "settings.json").write_text(json.dumps({"format_version": 2}))
    assert "newer Salad" in cli("settings", "--bankroll", 10).err


@pytest.fixture
def quotes(morning):
    """Two books underrate CHI, and kalshi pays slightly more before its fee."""
    p_home = run_forecast(what_if=True).p_home[0]
    rows = [
        {"book": book} | build_moneylines(p_home - gap) for book, gap in [("acme", 0.1), ("kalshi", 0.103)]
    ]
    rows = pd.DataFrame(rows).assign(game_id=EARLY, quoted_utc=calendar.now())
    merge_frames(quotes=rows)
    return rows.set_index("book")


@pytest.mark.slow
def test_settings_and_fees_enter_best_price_stake_and_settlement(quotes, cli):
    assert run_forecast(what_if=True).book[0] == "acme"
    salad.settings(TINY, bankroll=2000, books=["kalshi"], timezone="Asia/Tokyo")
    overridden = run_forecast(what_if=True, overrides={"stakes.bankroll": 10, "stakes.books": "acme"}).iloc[0]
    assert [overridden.book, overridden.amount] == ["acme", 10 * overridden.stake]

    game = salad.forecast_games(overrides={"stakes.game_cap": 0.05}, offline=True, jobs=1).iloc[0]
    cost = 1 / float(to_decimal(quotes.home_ml["kalshi"]))
    net_decimal = 1 / (cost + 0.07 * cost * (1 - cost))
    edge = game.p_bet * net_decimal - 1
    assert [game.edge, game.amount] == pytest.approx([edge, 2000 * 0.2 * edge / (net_decimal - 1)], rel=1e-5)
    assert "JST" in cli("forecast", "--offline").out

    salad.settings(fees={"kalshi": "none"})
    merge_frames(games=get_frames()["games"])
    assert salad.advised_bets().profit[0] == pytest.approx(game.stake * (net_decimal - 1), rel=1e-5)


@pytest.mark.slow
def test_only_forecast_records_and_published_slate_has_only_recorded_stakes(quotes, morning):
    def build_public_slate():
        return salad.open_forecaster(None, TINY).forecast(own_bets=False)

    salad.settings(bankroll=2000, books=["acme"])
    preview = salad.price_markets(None, TINY, offline=True).query("stake > 0")
    salad.project_players(None, TINY, offline=True)
    assert not read_workspace_files(morning / "ledger") and not build_public_slate().markets.stake.any()

    assert run_forecast().stake[0] == preview.stake.item()
    public = build_public_slate()
    assert public.games.staked[0] == pytest.approx(preview.stake.item()) and not public.markets.stake.any()
    assert public.games.amount.isna().all()
    assert "acme" not in "".join(frame.to_csv() for frame in (public.games, public.markets, public.advised))


@pytest.mark.slow
def test_logged_bet_without_bankroll_blocks_only_its_own_side(quotes):
    stake = run_forecast(what_if=True).stake[0]
    salad.add_bet("over 6.5", -110, 1, game_id=EARLY)
    assert run_forecast(what_if=True).stake[0] == stake > 0
    salad.add_bet("CHI", 120, 1)
    assert run_forecast(what_if=True).loc[0, ["stake", "staked", "no_stake"]].tolist() == [
        0,
        0,
        "already staked",
    ]
