"""Regression tests on the latest real seasons. `benchmarks/` reports the exact figures.

Most of these seasons are held out from tuning, and a tight bound would tune on them indirectly. Each bound is
therefore loose, and only a defect or leakage should cross it.
"""

from dataclasses import replace

import pandas as pd
import pytest

import salad
from benchmarks import accuracy
from benchmarks.lineups import compute_lineup_accuracy
from salad.data.store import Store, open_workspace
from salad.data.tables import NO_SEASON
from salad.features.history import History
from salad.hockey.calendar import IDS_PER_SEASON
from salad.utils.workspace import Workspace

pytestmark = pytest.mark.slow

FIRST_STORED = 2018
LATER = "2020-2023"


@pytest.fixture(scope="module")
def workspace(real_tables, shared_nhl, tmp_path_factory):
    home = tmp_path_factory.mktemp("accuracy")
    parts = {
        key: part for key, part in real_tables.parts.items() if key[1] == NO_SEASON or key[1] >= FIRST_STORED
    }
    lines = pd.read_parquet(shared_nhl / "lines" / "lines.parquet")
    lines = lines[lines["game_id"] // IDS_PER_SEASON >= FIRST_STORED]
    Store(Workspace(home)).update(lambda _: replace(real_tables, parts=parts).merge_frames({"lines": lines}))
    with open_workspace(home) as opened:
        yield opened


@pytest.fixture(scope="module")
def run(workspace):
    return salad.backtest("lean", LATER, home=workspace.root, jobs=1, players=True)


def test_market_gaps_are_near_zero(run):
    markets = run.table("markets").set_index("market")
    assert set(markets.index) == {"moneyline", "puck_line", "total"}
    assert markets["gap"]["moneyline"] < 0.005, "Elo is at 0.01"
    assert markets["gap"].between(-0.015, 0.01).all()


def test_bets_have_bounded_drawdown_and_claimed_edge(run):
    bets = run.table("bets").set_index(["price", "staking"]).loc["close", "kelly"]
    assert bets["bets"] > 100
    assert bets["claimed"] < 0.1
    assert bets["return_high"] > 0
    assert bets["drawdown"] < 0.7


def test_player_projections_are_accurate_and_calibrated(workspace, run):
    scores = accuracy.evaluate_players(workspace.tables, run.table("players"))
    assert (scores["log_loss"][["p_shots_over_2_5", "p_goal", "p_assist"]] < [0.51, 0.40, 0.53]).all()
    assert scores["worst_tenth"].max() < 0.04
    assert scores["error"]["saves"] < scores["error"]["saves, recent average"]


def test_skater_ratings_correlate_with_season_results(workspace, run):
    correlations = accuracy.evaluate_ratings(workspace, [2023])
    assert (correlations["war"] > 0.2).all()


def test_in_game_win_probability_is_calibrated(workspace, run):
    results = workspace.tables.games.assign(home_win=lambda games: games["home_score"] > games["away_score"])
    earlier = results.loc[
        results["season"] < accuracy.FIRST_HOLDOUT_SEASON, ["game_id", "season", "home_win"]
    ]
    newest = run.predictions.query("season == 2023")
    scores = accuracy.evaluate_win_probability(
        workspace.tables, pd.concat([earlier.astype({"home_win": int}), newest])
    )
    assert scores["worst_tenth"]["all"] < 0.06
    periods = scores.filter(like="period", axis=0)
    assert (periods["log_loss"] < periods["logistic"] + 0.005).all()


def test_lineup_projection_is_accurate_without_unused_backups(workspace, run):
    goalies = workspace.tables.read("goalies", [2023]).query("toi_seconds > 0")
    played = workspace.tables.merge_frames({"goalies": goalies})
    shares = compute_lineup_accuracy(History(played, 2023, salad.load_config().features, workspace.cache))
    assert shares["skaters, projected"] > shares["skaters, as last game"] - 0.005
    assert shares["goalies, projected"] > 0.6


def test_eliminated_team_has_zero_cup_probability_on_off_day(workspace, run):
    odds = salad.simulate("2024-06-03", 1000, config="lean", home=workspace.root).set_index("team")
    assert odds.loc["DAL", ["p_cup", "status"]].tolist() == [0, "eliminated"]
    assert (odds["p_cup"] > 0).sum() == 2


def test_default_shot_map_ranks_slap_above_wrist_shots_in_slot(workspace):
    shot_map = salad.load_shot_map(home=workspace.root)

    def get_slot_probability(shot_type):
        return shot_map.grid(shot_type=shot_type).query("60 < x < 80 and abs(y) < 10")["p_goal"].mean()

    assert 0.1 < get_slot_probability("wrist") < get_slot_probability("slap") < 0.35
