"""Whole nights against a synthetic league on loopback, and the rules that keep a forecast safe."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import salad
from salad.training.trainer import Trainer
from salad.utils import hashing
from salad.utils.errors import FeedError, NotEnoughDataError
from tests.conftest import TINY
from tests.league.replay import ReplayServer
from tests.league.synthetic_api import SyntheticLeague
from tests.small_league import (
    DAY,
    OPENING_NIGHT,
    TODAY,
    get_frames,
    get_full_tables,
    run_forecast,
    set_clock,
    store_frames,
    truncate_frames,
)

pytestmark = pytest.mark.slow
EARLY, LATE, LAST_NIGHT = 2022020032, 2022020031, 2022020030


@pytest.fixture
def feed():
    return SyntheticLeague(get_full_tables())


@pytest.fixture
def server(feed, monkeypatch):
    with ReplayServer(feed, monkeypatch) as replay:
        yield replay


@pytest.fixture
def trainings(monkeypatch):
    """The periods for which a model has been trained during the test."""
    periods, train = [], Trainer.fit_members
    monkeypatch.setattr(
        Trainer, "fit_members", lambda self, period: periods.append(period) or train(self, period)
    )
    return periods


def test_nightly_runs_from_empty_workspace_produce_graded_record(server, feed, monkeypatch, trainings):
    for game_id in range(2020020005, 2020040000):  # the first season only supplies history
        feed.fixtures.pop(game_id, None)
        feed.played.discard(game_id)
    set_clock(monkeypatch)
    slate = run_forecast(offline=False)
    assert slate.game_id.tolist() == [EARLY, LATE]
    assert slate.p_home.between(0.2, 0.8).all()
    assert slate.market_p_home.to_numpy() == pytest.approx(0.584, abs=0.001)
    assert salad.record().empty

    set_clock(monkeypatch, TODAY + 2 * DAY)
    assert run_forecast(offline=False).home.tolist() == ["BUF", "COL"]
    graded, results = salad.record(), get_full_tables().games.set_index("game_id").loc[[EARLY, LATE]]
    assert graded.p_home.tolist() == pytest.approx(slate.p_home.tolist())
    assert graded.home_win.tolist() == (results.home_score > results.away_score).tolist()
    assert graded[["price", "price_age_minutes"]].values.tolist() == [["quote", 9 * 60], ["quote", 11 * 60]]
    assert len(trainings) == 1


def test_new_games_and_players_do_not_retrain(morning, monkeypatch, trainings):
    later = truncate_frames(get_frames(), TODAY + 2 * DAY)
    later["skaters"].loc[later["skaters"].index[-1], "player_id"] = 77
    newcomer = later["players"].head(1).assign(player_id=77, name="New Comer")
    store_frames(later | {"players": pd.concat([later["players"], newcomer])})
    set_clock(monkeypatch, TODAY + 2 * DAY)
    assert len(run_forecast()) == 2
    assert not trainings


def test_corrected_past_result_retrains(morning, trainings):
    changed = truncate_frames(get_frames())
    changed["skaters"].loc[changed["skaters"].game_id == 2021020010, "goals"] = 1
    store_frames(changed)
    run_forecast()
    assert len(trainings) == 1


def test_changed_library_version_retrains(morning, monkeypatch, trainings):
    before = run_forecast()
    monkeypatch.setitem(hashing.get_library_versions(), "numpy", "0.1")
    hashing.hash_module_code.cache_clear()
    try:
        assert run_forecast().p_home.tolist() == pytest.approx(before.p_home.tolist())
    finally:
        hashing.hash_module_code.cache_clear()
    assert len(trainings) == 1


def test_replay_matches_backtest_and_skips_ledger(morning, monkeypatch, server):
    live = run_forecast()
    shutil.rmtree(morning / "ledger")
    store_frames(get_frames())
    set_clock(monkeypatch, TODAY + 400 * DAY)
    replay = run_forecast(TODAY, offline=False)
    backtest = salad.backtest(TINY, 2022, "projected", jobs=1).predictions.set_index("game_id")
    assert replay.p_home.tolist() == pytest.approx(live.p_home.tolist(), abs=1e-6)
    assert replay.p_home.tolist() == pytest.approx(backtest.p_home[[EARLY, LATE]].tolist(), abs=1e-6)
    assert replay.market_p_home.notna().all() and replay.stake.eq(0).all()
    assert salad.read_ledger().empty and not server.requests


def test_date_uses_new_york_time_and_started_game_has_no_stake(morning, server, monkeypatch):
    bold = ["stakes.max_disagreement=1", "stakes.min_edge=0"]
    set_clock(monkeypatch, hour=21)  # tomorrow in UTC
    slate = run_forecast(offline=False, overrides=bold)
    assert slate.no_stake.tolist() == ["started", ""]
    assert slate.stake.gt(0).tolist() == [False, True]


def test_postponed_game_is_excluded_from_slate_and_rest_days(morning, server, feed, monkeypatch):
    def days_of_rest():
        forecaster = salad.open_forecaster(TODAY + 2 * DAY, TINY)
        games, projection = forecaster.games, forecaster.projection
        return (
            projection.build_matrix(games, projection.project_lineups(games))
            .features["home.rest.days"]
            .iloc[0]
        )

    assert days_of_rest() == 2
    feed.schedule_states[EARLY] = "PPD"
    assert run_forecast(offline=False).game_id.tolist() == [LATE]
    played = get_full_tables().games.query("date < @TODAY and (home == 'BUF' or away == 'BUF')")
    assert days_of_rest() == min((TODAY + 2 * DAY - played.date.max()).days, 5) > 2


def test_day_without_games_gives_empty_output_in_every_format(morning, cli):
    def run(*options):
        outcome = cli("forecast", "--config", TINY, "--offline", *options)
        assert outcome.status == 0
        return outcome.out

    header = run("--format", "csv").splitlines(keepends=True)[0]
    assert run("--date", "2022-10-25", "--format", "csv") == header
    assert json.loads(run("--date", "2022-10-25", "--format", "json")) == []
    assert run("--date", "2022-10-25") == run("--date", "2023-08-01") == ""
    assert len(salad.read_ledger()) == 2


def test_table_shows_lineup_assumptions(morning, server, cli):
    outcome = cli("forecast", "--config", TINY, "--goalie", "Goalie 0180")
    assert "Goalie 0180" in outcome.out and len(outcome.out.splitlines()) < 15
    assert "Goalie 0180 confirmed" in cli("forecast", "--config", TINY, "--offline", "--details").out


def test_forecast_uses_fresh_store_when_league_is_down(morning, caplog, monkeypatch):
    assert len(run_forecast(offline=False)) == 2
    assert "Continuing with" in caplog.text
    set_clock(monkeypatch, TODAY + 2 * DAY)
    with pytest.raises(NotEnoughDataError, match=r"2 of the recent games, starting with BUF at CHI"):
        run_forecast(offline=False)
    assert len(salad.read_ledger()) == 2


def test_first_run_offline_suggests_demo():
    with pytest.raises(FeedError, match="salad demo"):
        run_forecast(offline=False)


def test_missing_recent_result_raises(morning, server, feed):
    store_frames(truncate_frames(get_frames(), TODAY - DAY))
    feed.has_files = False
    feed.edits[f"v1/gamecenter/{LAST_NIGHT}/boxscore"] = lambda box: box.pop("playerByGameStats")
    with pytest.raises(NotEnoughDataError, match=str(LAST_NIGHT)):
        run_forecast(offline=False)


def test_gap_before_scheduled_games_raises(morning):
    store_frames(
        truncate_frames(get_frames(), OPENING_NIGHT + 2 * DAY)
        | {"schedule": truncate_frames(get_frames())["schedule"]}
    )
    with pytest.raises(NotEnoughDataError, match="no games after 2022-10-09"):
        run_forecast()


def test_incomplete_previous_season_raises(morning):
    store_frames(truncate_frames(get_frames(), pd.Timestamp("2021-10-20")))
    with pytest.raises(NotEnoughDataError, match="games since 2021-10-20"):
        run_forecast(OPENING_NIGHT)


@pytest.mark.parametrize(
    "day, reason", [("2023-05-10", "ends on"), ("2024-01-10", "ends on"), ("2015-01-10", "lacks season 2014")]
)
def test_unknown_schedule_raises(morning, day, reason):
    with pytest.raises(NotEnoughDataError, match=reason):
        run_forecast(day)


def test_market_blend_moves_probability_toward_price(morning, server):
    blend = {"overrides": ["market_blend=true"]}
    plain = run_forecast()
    assert run_forecast(**blend).p_home.tolist() == pytest.approx(plain.p_home.tolist())  # no price yet
    blended = run_forecast(offline=False, **blend)
    own = run_forecast()
    assert (abs(blended.p_home - blended.market_p_home) < abs(own.p_home - own.market_p_home)).all()
    np.testing.assert_allclose(blended.points_market, 100 * (blended.p_home - own.p_home))
    np.testing.assert_allclose(
        blended.filter(like="points_").sum(axis=1), 100 * blended.p_home - 50, atol=1e-4
    )
