import numpy as np
import pandas as pd
import pytest
from scipy.stats import skellam

import salad
from salad.data.league.game import load_live_game
from salad.data.tables import Tables
from salad.forecast import win_probability as chain
from salad.forecast.game_preview import describe_playoff_round
from salad.forecast.game_summary import describe_game_state
from salad.utils.errors import NotEnoughDataError
from tests.conftest import TINY
from tests.league.replay import RecordedSource, ReplayServer
from tests.league.synthetic_api import SyntheticLeague
from tests.small_league import (
    DAY,
    TODAY,
    get_frames,
    get_full_tables,
    merge_frames,
    read_workspace_files,
    run_forecast,
    set_clock,
    truncate_frames,
)

SCHEDULED_GAME_ID = 2022020032
FINISHED_GAME_ID = 2022020030
EVEN_STRENGTH = {
    "home_skaters": 5,
    "away_skaters": 5,
    "home_goalie_in": True,
    "away_goalie_in": True,
    "penalty_minutes": np.nan,
}


def compute_final_probability(*plays, p_home=0.5):
    """Return the home win probability after the last of `plays`, in a game that starts at `p_home`."""
    rows = pd.DataFrame(
        [{"game_id": 1, "event": "hit", "is_home": True} | EVEN_STRENGTH | play for play in plays]
    )
    games = pd.DataFrame({"game_id": [1], "playoff": False, "p_home": p_home, "expected_total": 6.23})
    return chain.compute_win_probability(rows.assign(period=rows.seconds // 1200 + 1), games)[-1]


def test_win_probability_starts_at_forecast_and_matches_skellam_at_constant_rates(monkeypatch):
    assert compute_final_probability({"seconds": 0}, p_home=0.68) == pytest.approx(0.68, abs=1e-4)
    monkeypatch.setattr(chain, "SCORE_EFFECTS", {0: (1,) * 7})
    remaining_goal_difference = skellam(1.5, 1.5)
    assert compute_final_probability({"seconds": 1800, "event": "goal"}) == pytest.approx(
        remaining_goal_difference.sf(-1) + remaining_goal_difference.pmf(-1) / 2, abs=0.002
    )


def test_win_probability_responds_to_score_time_strength_and_empty_net():
    goal = {"seconds": 100, "event": "goal"}
    assert (
        0.5
        < compute_final_probability(goal)
        < compute_final_probability(goal, {"seconds": 3000})
        < compute_final_probability(goal, {"seconds": 3590})
        < 1
    )
    penalty = {"seconds": 3300, "event": "penalty", "penalty_minutes": 2, "is_home": False}
    assert (
        compute_final_probability(penalty)
        > compute_final_probability(penalty, {"seconds": 3400, "away_skaters": 4})
        > compute_final_probability({"seconds": 3400})
    )
    pulled = {"seconds": 3100, "away_skaters": 6, "away_goalie_in": False}
    assert compute_final_probability(goal, pulled) != pytest.approx(
        compute_final_probability(goal, {"seconds": 3100}), abs=0.001
    )
    assert compute_final_probability({"seconds": 3700, "event": "goal", "is_home": False}) == 0


@pytest.mark.slow
def test_finished_game_totals_match_box_scores(morning, cli):
    game, plays, skaters, goalies = salad.game_story(FINISHED_GAME_ID, config=TINY)
    replay = salad.forecast_games(game["date"], TINY, offline=True).set_index("game_id")
    assert game["p_home"] == replay.p_home[FINISHED_GAME_ID] == pytest.approx(plays.p_home[0], abs=0.002)
    assert plays.home_score.iloc[-1] == skaters.goals[skaters.is_home].sum()
    assert (
        plays.home_xg.iloc[-1] + plays.away_xg.iloc[-1] == pytest.approx(skaters.xg.sum())
        and len(goalies) >= 2
    )
    assert "Before the game" in cli("game", FINISHED_GAME_ID, "--config", TINY).out
    assert "ten digits" in cli("game", 7).err


@pytest.mark.slow
def test_game_command_accepts_team_and_date_and_lists_assists(morning, cli):
    game = get_full_tables().games.set_index("game_id").loc[FINISHED_GAME_ID]
    date = f"{game.date:%Y-%m-%d}"
    output_by_id = cli("game", FINISHED_GAME_ID, "--config", TINY).out
    for arguments in ([game.away, date], [game.home.lower(), "--date", date], [game.home]):
        assert cli("game", *arguments, "--config", TINY).out == output_by_id
    assert "It has one on 2021-12-04 and on 2022-10-09" in cli("game", game.home, "2022-10-01").err
    assert "neither one team" in cli("game", "New York").err
    assert "needs no date" in cli("game", FINISHED_GAME_ID, date).err

    names = get_full_tables().players.name
    goals = get_full_tables().read("events").query(f"game_id == {FINISHED_GAME_ID} and event == 'goal'")
    lines = output_by_id.split("Goals")[1].splitlines()[3:]
    for goal, line in zip(goals.itertuples(), lines, strict=False):
        assists = ", ".join(
            names[player] for player in (goal.assist1_id, goal.assist2_id) if pd.notna(player)
        )
        assert f" {goal.seconds % 1200 // 60}:{goal.seconds % 60:02d} " in line
        assert names[goal.player_id] in line and assists in line
    assert goals.assist2_id.notna().any()


@pytest.mark.slow
def test_summary_uses_issued_forecast(morning, monkeypatch):
    issued = run_forecast(goalies=["1000180"]).p_home[0]
    merge_frames(**truncate_frames(get_frames(), TODAY + DAY))
    set_clock(monkeypatch, TODAY + DAY)
    game = salad.game_story("CHI", config=TINY).game
    assert (game["p_home"], game["forecast"]) == (pytest.approx(issued), "as issued")
    assert issued != pytest.approx(run_forecast(TODAY).p_home[0])


@pytest.mark.slow
def test_xg_is_nan_when_plays_lack_shooters_or_shots(morning):
    events = get_full_tables().read("events").query(f"game_id == {FINISHED_GAME_ID}")
    missing_columns = ["x", "y", "player_id", "goalie_id", "assist1_id", "assist2_id"]
    merge_frames(
        events=events.assign(**{column: events[column].mask(events.seq >= 0) for column in missing_columns})
    )
    summary = salad.game_story(FINISHED_GAME_ID, config=TINY)
    assert summary.skaters.xg.isna().all() and summary.goalies.xg_against.isna().all()
    assert "locations" in summary.data_limitations and summary.goals.assisted_by.eq("").all()

    merge_frames(events=events.query("event == 'goal'"))
    summary = salad.game_story(FINISHED_GAME_ID, config=TINY)
    assert summary.plays.home_xg.isna().all() and summary.skaters.xg.isna().all() and len(summary.goals)


@pytest.mark.parametrize(
    ("game_id", "expected"),
    [
        (2023030417, "Stanley Cup Final, game 7"),
        (2023030123, "Playoffs, round 1, game 3"),
        (2019030042, "Playoff qualifiers"),
    ],
)
def test_describe_playoff_round_decodes_game_id(game_id, expected):
    assert describe_playoff_round(pd.Series({"game_id": game_id, "playoff": True})) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("snapshot", "state"),
    [("040011Z", "7:12 left in the 1st"), ("041704Z", "intermission after the 1st")],
)
def test_live_game_state_matches_recorded_clock(snapshot, state, shared_nhl, monkeypatch):
    fixture = pd.read_parquet(shared_nhl / "tables" / "games.parquet").query("game_id == 2023020339")
    tables = Tables.from_frames({"schedule": fixture[get_full_tables().schedule.columns]})
    recordings = RecordedSource(
        shared_nhl / "api" / "snapshots" / f"2023-11-30T{snapshot}", shared_nhl / "api"
    )
    with ReplayServer(recordings, monkeypatch):
        _, game = load_live_game(tables, 2023020339)
    assert describe_game_state(game) == f"Under way: {state}"


@pytest.mark.slow
def test_live_game_is_fetched_only_with_live_flag_and_not_stored(morning, monkeypatch):
    with ReplayServer(SyntheticLeague(get_full_tables()), monkeypatch) as server:
        with pytest.raises(NotEnoughDataError, match="--live"):
            salad.game_story(SCHEDULED_GAME_ID, config=TINY)
        assert not server.requests
        with pytest.raises(NotEnoughDataError, match="not started"):
            salad.game_story(SCHEDULED_GAME_ID, live=True, config=TINY)
        files_before = read_workspace_files(morning / "store")
        set_clock(monkeypatch, hour=20.5)
        summary = salad.game_story(SCHEDULED_GAME_ID, live=True, config=TINY)
    assert (
        not summary.game["final"]
        and len(summary.plays) == 50
        and summary.plays.p_home.between(0.01, 0.99).all()
    )
    assert summary.plays.xg.sum() > 0 and read_workspace_files(morning / "store") == files_before
