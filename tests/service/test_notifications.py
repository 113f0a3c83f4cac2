"""Messages and their delivery, offline."""

import logging
from unittest.mock import Mock

import pandas as pd
import pytest

import salad
from salad.betting.ledger import read_entries
from salad.hockey import calendar
from salad.service import watch as watch_module
from salad.service.messages import Composer
from salad.service.state import WatchState
from salad.service.watch import watch
from salad.utils.errors import ConfigError, InputError
from salad.utils.workspace import Workspace
from tests.conftest import TINY
from tests.small_league import DAY, TODAY, build_moneylines, merge_frames, run_forecast, set_clock


def store_quote(p_home):
    quote = {"game_id": 2022020032, "book": "a", "quoted_utc": calendar.now()} | build_moneylines(p_home)
    merge_frames(quotes=pd.DataFrame([quote]))


@pytest.mark.slow
def test_new_and_withdrawn_advice_is_sent_once_despite_damaged_old_entry(morning, webhooks, monkeypatch):
    salad.settings(config=TINY, timezone="America/New_York")
    (morning / "ledger").mkdir()
    (morning / "ledger" / "20221023T150000-damaged.json").write_text("")
    phone = webhooks[0]
    watch(once=True, offline=True)
    p_home = read_entries(Workspace(morning), TODAY)[0]["games"][0]["p_home"]
    assert phone.messages[0]["message"].startswith(
        f"20:00 BUF at CHI: BUF {1 - p_home:.0%}\n22:00 CGY at ANA"
    )

    set_clock(monkeypatch, hour=15)
    store_quote(p_home - 0.07)
    stake = run_forecast().stake[0]  # a manual run's advice is sent too
    watch(once=True, offline=True)
    assert f", stake {stake:.1%}, take from " in phone.messages[-1]["message"]

    set_clock(monkeypatch, hour=19.5)
    store_quote(p_home - 0.18)
    for _ in range(2):
        watch(once=True, offline=True)
    assert phone.titles == ["slate for Mon Oct 24", "new advice", "withdrawn advice"]

    set_clock(monkeypatch, hour=21.5)  # the second game has its own run
    assert watch(once=True, offline=True).task.tolist() == ["forecast"]


def test_invalid_url_error_omits_the_url(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("SALAD_NOTIFY_URLS", "json://127.0.0.1/a, nosuchservice://hunter2")
    with pytest.raises(InputError, match="URL 2 in SALAD_NOTIFY_URLS") as raised:
        watch(once=True, offline=True)
    assert "hunter2" not in str(raised.value) + caplog.text


def test_challenger_must_have_its_own_name():
    with pytest.raises(ConfigError, match="distinct names"):
        watch("lean", ["lean"], once=True, offline=True)


def test_unexpected_error_is_sent_once_without_its_message(webhooks, monkeypatch):
    def raise_error(*_, **__):
        raise RuntimeError("hunter2")

    monkeypatch.setattr(watch_module, "prepare_forecast_run", raise_error)
    for day in (TODAY, TODAY + DAY):
        set_clock(monkeypatch, day)
        assert "forecast" in watch(once=True, offline=True).query("error != ''").task.tolist()
    (message,) = webhooks[0].messages
    assert "Unexpected RuntimeError" in message["message"] and "hunter2" not in message["message"]


def test_loop_greets_new_url_once_on_a_day_without_games(home, webhooks, monkeypatch, cli):
    set_clock(monkeypatch, pd.Timestamp("2030-08-01"))
    sleep = Mock(side_effect=[None, KeyboardInterrupt])
    monkeypatch.setattr(watch_module, "time", Mock(sleep=sleep))
    assert cli("watch", "--offline").status == 0 and sleep.call_count == 2
    assert [webhook.titles for webhook in webhooks] == [["watching"]] * 2


def test_breach_is_sent_once_until_it_has_cleared_for_two_weeks(monkeypatch):
    state = WatchState(first_run_utc=calendar.now())
    composer = Composer(Workspace.from_home(), state, bankroll=None)
    statuses = ["breach"] * 20 + ["ok", "breach"] * 5 + ["ok"] * 15 + ["breach"]
    for index, status in enumerate(statuses):
        set_clock(monkeypatch, TODAY + index * DAY)
        composer.forget_old_events()
        composer.report_breaches({"gap": ""} if status == "breach" else {})
    assert [(message.created_utc.date() - TODAY.date()).days for message in state.outbox] == [0, 45]
