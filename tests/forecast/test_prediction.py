"""Forecast attributions, and forecasts from incomplete or unusual data."""

from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import salad
from salad.cache import Cache
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.shots.producers import expected_goals
from salad.utils.errors import NotEnoughDataError
from tests.alterations import read_frames
from tests.conftest import TINY
from tests.small_league import (
    DAY,
    TODAY,
    build_moneylines,
    get_frames,
    merge_frames,
    run_forecast,
    set_clock,
    store_frames,
    truncate_frames,
)

pytestmark = pytest.mark.slow

FAMILIES_BY_GROUP = {"team": "team|rating", "lineup": "roster", "goalie": "goalie", "rest": "rest"}


def test_attributions_are_shapley_values_that_sum_to_forecast(morning):
    forecaster = salad.open_forecaster(config=TINY)
    games = forecaster.games
    projection = forecaster.projection
    matrix = projection.build_matrix(games, projection.project_lineups(games))

    @cache
    def predict_with_groups(groups):
        features = matrix.features.copy()
        for group in FAMILIES_BY_GROUP.keys() - groups:
            features.loc[:, features.columns.str.match(rf"\w+\.({FAMILIES_BY_GROUP[group]})\.")] = np.nan
        weighted = forecaster.model.winner.predict(features)["stack"] * matrix.probability
        return weighted.groupby(matrix.game_id).sum()[games.game_id].to_numpy()

    orders = list(permutations(FAMILIES_BY_GROUP))
    expected = pd.DataFrame(0.0, games.index, list(FAMILIES_BY_GROUP))
    for order in orders:
        for index, group in enumerate(order):
            gain = predict_with_groups(frozenset(order[: index + 1])) - predict_with_groups(
                frozenset(order[:index])
            )
            expected[group] += 100 * gain / len(orders)

    slate = forecaster.forecast().games
    assert expected.abs().max().gt(0.01).all()
    np.testing.assert_allclose(slate[[f"points_{group}" for group in FAMILIES_BY_GROUP]], expected, atol=1e-3)
    np.testing.assert_allclose(slate.filter(like="points_").sum(axis=1), 100 * slate.p_home - 50, atol=1e-3)


def test_forecast_tolerates_one_missing_box_score_but_not_many(morning):
    frames = truncate_frames(get_frames())

    def drop_box_scores(game_ids):
        return frames | {
            name: frames[name][~frames[name].game_id.isin(game_ids)] for name in ("skaters", "goalies")
        }

    store_frames(drop_box_scores(frames["games"].game_id[-1:]))
    assert len(run_forecast()) == 2
    store_frames(drop_box_scores(frames["games"].game_id[frames["games"].date > TODAY - 10 * DAY]))
    with pytest.raises(NotEnoughDataError, match="Box scores are missing"):
        run_forecast()


def test_home_ice_is_zero_at_neutral_site_but_not_outdoors(morning):
    baseline, frames = run_forecast(), truncate_frames(get_frames())
    venues = [("Wrigley Field", "US/Central"), ("Avicii Arena", "Europe/Stockholm")]
    for game_id, venue in zip(baseline.game_id, venues, strict=True):
        game = frames["schedule"].game_id == game_id
        frames["schedule"].loc[game, ["neutral_site", "venue", "venue_timezone"]] = [True, *venue]
    store_frames(frames)
    relocated = run_forecast()
    assert baseline.points_home_ice.min() > 0.5
    assert relocated.points_home_ice.tolist() == pytest.approx([baseline.points_home_ice[0], 0], abs=1e-4)


def test_season_without_missed_shots_does_not_inflate_next_season_xg(league):
    frames, season = read_frames(league.tables), league.tables.seasons[-1]
    plays = frames["events"]
    frames["events"] = plays[(plays.event != "miss") | (plays.game_id // 1_000_000 != season - 1)]
    first_events = slice(0, 10_000)
    complete_xg, incomplete_xg = (
        expected_goals(tables, season, ["boosted"], Cache())["boosted"][first_events].sum()
        for tables in (league.tables, Tables.from_frames(frames))
    )
    assert incomplete_xg / complete_xg == pytest.approx(1, abs=0.03)


def test_game_in_progress_does_not_block_next_day_forecast(morning, monkeypatch, caplog):
    store_frames(truncate_frames(get_frames(), pd.Timestamp("2022-10-26")))
    set_clock(monkeypatch, pd.Timestamp("2022-10-27"), hour=0.2)
    assert len(run_forecast("2022-10-27")) and "still be under way" in caplog.text
    set_clock(monkeypatch, pd.Timestamp("2022-10-27"), hour=9)
    with pytest.raises(NotEnoughDataError, match="Results are missing"):
        run_forecast("2022-10-27")


def test_damaged_store_file_suppresses_stakes(morning, caplog):
    games = run_forecast(what_if=True)
    prices = [
        {"game_id": game.game_id, "book": "fanduel", "quoted_utc": calendar.now()}
        | build_moneylines(game.p_home - 0.07)
        for game in games.itertuples()
    ]
    merge_frames(quotes=pd.DataFrame(prices))
    assert run_forecast(what_if=True).stake.gt(0).all()

    path = max((morning / "store").glob("events-*"))
    path.write_bytes(path.read_bytes()[:100])
    slate = run_forecast()
    assert slate.p_home.notna().all() and slate.stake.eq(0).all() and slate.no_stake.eq("damaged data").all()
    assert path.name in caplog.text and salad.advised_bets().empty
