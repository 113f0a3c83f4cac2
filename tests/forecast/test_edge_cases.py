"""Unusual leagues and sparse stores give a plausible forecast or a clear error."""

import numpy as np
import pandas as pd
import pytest

import salad
from salad.hockey import calendar
from salad.utils.errors import NotEnoughDataError
from tests.conftest import TINY
from tests.small_league import (
    OPENING_NIGHT,
    SEASON,
    TODAY,
    get_frames,
    get_full_tables,
    merge_frames,
    run_forecast,
    set_clock,
    store_frames,
    truncate_frames,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]
STRENGTH = [f"{side}_{what}" for side in ("home", "away") for what in ("skaters", "goalie_in", "on_ice")]


def drop_tables(*names):
    return {name: rows for name, rows in get_frames().items() if name not in names}


def clear_columns(table, columns, since):
    changed = get_frames()
    rows = changed[table]
    for column in columns:
        rows[column] = rows[column].mask(rows.game_id >= since * calendar.IDS_PER_SEASON)
    return changed


def get_first_host():
    return get_full_tables().games.query("date == @OPENING_NIGHT").home.iloc[0]


def recode_first_host(before, now):
    """The first host of opening night, under one code in earlier seasons and another in this one."""
    changed = get_frames()
    games = changed["games"]
    for side in ("home", "away"):
        games[side] = games[side].mask(
            games[side] == get_first_host(), np.where(games.season < SEASON, before, now)
        )
    return changed


def run_checked_forecast(**options):
    slate = run_forecast(**options)
    assert len(slate) and slate.p_home.between(0.15, 0.85).all()
    assert slate.expected_total.between(4, 8).all()
    assert np.isfinite(slate.drop(columns="p_bet").filter(regex="^p_|^points_|_american$").to_numpy()).all()
    assert np.isfinite(salad.ratings(config=TINY).strength).all()
    return slate


SPARSE_STORES = {
    "box scores only": lambda: drop_tables("events"),
    "games only": lambda: drop_tables("events", "skaters", "goalies", "players", "odds"),
    "no strength": lambda: clear_columns("events", STRENGTH, SEASON - 1),
    "no coordinates": lambda: clear_columns("events", ["x", "y"], SEASON - 1),
    "no stars": lambda: clear_columns("games", ["star1_id", "star2_id", "star3_id"], SEASON - 2),
}


@pytest.mark.parametrize("kind", SPARSE_STORES)
def test_sparse_store_supports_every_command(morning, kind):
    store_frames(truncate_frames(SPARSE_STORES[kind]()))
    run_checked_forecast()
    assert salad.train(TINY, jobs=1).games.item() > 100
    assert salad.backtest(TINY, SEASON, jobs=1).predictions.p_home.between(0.1, 0.9).all()
    assert salad.status().coverage.season.tolist() == [SEASON - 2, SEASON - 1, SEASON]


def test_two_seasons_raise_clear_error_but_support_ratings(morning):
    since = (SEASON - 1) * calendar.IDS_PER_SEASON
    store_frames(
        truncate_frames(
            {name: rows.query(f"game_id > {since}") for name, rows in drop_tables("players").items()}
        )
    )
    for command in (run_forecast, lambda: salad.train(TINY, jobs=1), lambda: salad.backtest(TINY, jobs=1)):
        with pytest.raises(NotEnoughDataError, match=r"two earlier seasons|too few seasons"):
            command()
    assert len(salad.ratings(config=TINY)) == 8


def test_opening_night_has_full_lineups_and_relocation_keeps_history(morning, monkeypatch):
    set_clock(monkeypatch, OPENING_NIGHT)
    store_frames(truncate_frames(get_frames(), OPENING_NIGHT))
    usual = run_checked_forecast()
    players = salad.open_forecaster(config=TINY).forecast().lineups
    assert players.groupby(["team", "position"]).chance.sum().round(3).tolist() == [6, 12, 1] * 2 * len(usual)

    store_frames(truncate_frames(recode_first_host("ARI", "UTA"), OPENING_NIGHT))
    moved = run_checked_forecast()
    assert moved.home[0] == "UTA" and moved.home_changes[0] == usual.home_changes[0]
    assert moved.p_home.tolist() == pytest.approx(usual.p_home.tolist(), abs=0.02)


def test_expansion_team_gets_no_stake_without_roster_and_games(morning, monkeypatch, caplog):
    now = set_clock(monkeypatch, OPENING_NIGHT)
    store_frames(truncate_frames(recode_first_host(get_first_host(), "QUE"), OPENING_NIGHT))
    game = get_full_tables().games.query("date == @OPENING_NIGHT").game_id.iloc[0]
    merge_frames(
        quotes=pd.DataFrame(
            [{"game_id": game, "book": "a", "quoted_utc": now, "home_ml": 400, "away_ml": -500}]
        )
    )
    assert run_checked_forecast().loc[0, ["home_goalies", "no_stake"]].tolist() == [
        "unknown",
        "unknown lineup",
    ]

    dressed = pd.concat(
        get_full_tables().read(name).query(f"game_id == {game} and is_home")
        for name in ("skaters", "goalies")
    )
    merge_frames(rosters=dressed[["player_id"]].assign(team="QUE", date=OPENING_NIGHT))
    slate = run_checked_forecast()
    assert "Goalie" in slate.home_goalies[0] and np.isnan(slate.edge[0])
    assert "QUE: too few games" in caplog.text


def test_goalie_without_biography_is_projected_and_confirmable(morning):
    changed = truncate_frames(get_frames(), TODAY)
    goalies = changed["goalies"]
    goalies.loc[
        (goalies.game_id > SEASON * calendar.IDS_PER_SEASON) & (goalies.player_id == 1000180), "player_id"
    ] = 7
    store_frames(changed)
    assert "Player 7" in run_checked_forecast().home_goalies[0]
    assert run_checked_forecast(goalies=["7"]).home_goalies[0] == "Player 7 confirmed"
