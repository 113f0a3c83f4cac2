"""Forecasts and player bets, checked against the simulated league's true probabilities."""

import numpy as np
import pandas as pd
import pytest

import salad
from benchmarks import planted, props
from salad.cache import Cache
from salad.data.store import Store
from salad.data.tables import Tables
from salad.evaluation.backtest import Backtest
from salad.evaluation.metrics import compute_paired_gap
from salad.training.workers import Workers
from salad.utils.workspace import Workspace
from tests.alterations import read_frames
from tests.backtesting import compute_backtest_table
from tests.conftest import TINY

pytestmark = pytest.mark.slow


def compute_forecasts(tables, cache_directory):
    return Backtest(
        tables, salad.load_config("lean"), tables.seasons[-2:], "actual", Cache(cache_directory), Workers(1)
    ).forecasts


def compute_expected_log_loss(p, truth):
    """Return the log loss of `p` in expectation over `truth`, which removes sampling noise."""
    return -(truth * np.log(p) + (1 - truth) * np.log(1 - p)).mean()


@pytest.fixture(scope="module")
def full_size_league(tmp_path_factory):
    """A simulated league of the NHL's size, and a directory for its cache."""
    league = salad.simulate_league(seasons=6, teams=32, games_per_team=82, seed=0)
    return league, tmp_path_factory.mktemp("cache")


def test_ensemble_recovers_half_of_possible_gain(full_size_league):
    league, cache_directory = full_size_league
    games = compute_forecasts(league.tables, cache_directory).merge(
        league.games, on="game_id", suffixes=("", "_true")
    )
    loss = {
        name: compute_expected_log_loss(games[name], games["p_home_true"])
        for name in ("home_win_rate", "p_home", "p_home_true", "elo")
    }
    recovered = (loss["home_win_rate"] - loss["p_home"]) / (loss["home_win_rate"] - loss["p_home_true"])
    print(f"recovered {recovered:.1%}")
    assert recovered >= 0.5 and loss["p_home"] < loss["elo"]


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_outcomes_give_no_gain(league, tmp_path, seed):
    frames = read_frames(league.tables)
    outcome = ["home_score", "away_score", "decided_in"]
    frames["games"][outcome] = (
        frames["games"][outcome].sample(frac=1, random_state=seed).reset_index(drop=True)
    )
    games = compute_forecasts(Tables.from_frames(frames, simulated=True), tmp_path)
    gap = compute_paired_gap(games["p_home"], games["home_win_rate"], games["home_win"])
    print(gap)
    assert gap.gap_high > 0
    assert gap.gap > -0.005, "unshuffled, the gain is about 0.02"


@pytest.mark.parametrize(("preset", "seeds"), [("lean", 5), ("default", 1)])
def test_stack_recovers_most_of_planted_feature_gain(full_size_league, preset, seeds):
    """The planted gain is five times the benchmark's, since there are far fewer games."""
    league, cache_directory = full_size_league
    seasons = league.tables.seasons[-2:]
    gains = planted.measure_gains(
        league.tables, preset, seasons, seeds, 0.01, Cache(cache_directory), Workers(1)
    )
    print(gains)
    assert (gains["possible"] > 0.003).all() and (gains["share"] >= 0.7).all()


def test_claimed_return_is_within_realised_interval(league, tmp_path):
    rows = props.backtest_props(league.tables, TINY, seed=0, home=tmp_path / "home")
    assert sorted(rows.market) == ["player_assists", "player_goals", "player_points", "player_shots"]
    assert (rows.bets > 150).all() and (rows.blend_gap < 0).all()
    # One of four 95% intervals may miss by chance, but a claim must never overstate the return.
    assert (rows.claimed <= rows.return_high).all() and (rows.claimed >= rows.return_low).sum() >= 3


def test_projected_shots_track_league_level_after_trend_ends(league, tmp_path):
    """Shots are thinned by a tenth a season, until the last, which keeps the level of the one before.

    A model that carries the trend on runs nearly 4% low all season. The level settles in the first quarter.
    """
    frames = read_frames(league.tables)
    skaters = frames["skaters"]
    first, *_, last = league.tables.seasons
    retention_rate = 0.9 ** (np.minimum(skaters.game_id // 10**6, last - 1) - first)
    saved = np.random.default_rng(0).binomial((skaters.shots - skaters.goals).astype(int), retention_rate)
    skaters["shots"] = skaters.goals + saved
    del frames["events"]
    Store(Workspace(tmp_path / "home")).update(lambda _: Tables.from_frames(frames, simulated=True))

    projected = compute_backtest_table("players", seasons=[last]).query("position != 'G'")
    projected = projected[projected.game_id > projected.game_id.quantile(0.25)]
    actual = pd.merge(projected[["game_id", "player_id"]], skaters)
    assert projected.shots.mean() == pytest.approx(actual.shots.mean(), rel=0.02)
    assert projected.blocks.mean() == pytest.approx(actual.blocks.mean(), rel=0.03)
