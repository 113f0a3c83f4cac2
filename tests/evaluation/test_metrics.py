import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from salad.data.odds.consensus import load_market_p_home
from salad.data.tables import Tables
from salad.evaluation import bet_simulation
from salad.evaluation.metrics import Gap, build_leaderboard, compute_calibration_slope, compute_paired_gap
from salad.numerics.losses import compute_log_losses
from salad.training.sklearn_api import SeasonHeldOut, WalkForward

SEASONS = st.lists(st.integers(2008, 2016), min_size=1, max_size=30).map(np.array)


@given(SEASONS)
def test_season_held_out_excludes_test_and_following_season(seasons):
    for train, test in SeasonHeldOut().split(groups=seasons):
        (held_out,) = set(seasons[test])
        assert set(seasons[train]) == set(seasons) - {held_out, held_out + 1}


@given(SEASONS, st.none() | st.integers(1, 3))
def test_walk_forward_trains_on_latest_earlier_seasons(seasons, window):
    folds = list(WalkForward(window).split(groups=seasons))
    assert len(folds) == len(set(seasons)) - 1
    for train, test in folds:
        earlier = sorted(season for season in set(seasons) if season < seasons[test[0]])
        assert sorted(set(seasons[train])) == earlier[-(window or 99) :]


@pytest.fixture
def games():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 0.5, 20_000)
    won = (rng.random(20_000) < expit(truth)).astype(int)
    return pd.DataFrame({"home_win": won, "overconfident": expit(2 * truth), "closing_line": expit(truth)})


@pytest.mark.parametrize("seasons", ["2012-2013", [2013, 2012], range(2012, 2014), np.array([2012, 2013])])
def test_splitters_use_requested_test_seasons(seasons):
    groups = np.arange(2009, 2016)

    def get_folds(splitter):
        return {groups[test][0]: groups[train].tolist() for train, test in splitter.split(groups=groups)}

    assert get_folds(WalkForward(seasons, train_seasons=2)) == {2012: [2010, 2011], 2013: [2011, 2012]}
    assert get_folds(WalkForward(2011)) == {2011: [2009, 2010]}
    assert list(get_folds(SeasonHeldOut(seasons))) == [2012, 2013]


def test_detectable_gain_has_80_percent_power():
    rng = np.random.default_rng(0)
    games = 2000
    zero_gap = Gap(games, 0, -1e-9, 1e-9)
    spread = np.sqrt(8 * zero_gap.detectable)  # of the true logits that are worth this much against a coin
    actual = []
    for _ in range(300):
        truth = pd.Series(expit(rng.normal(0, spread, games)))
        won = (truth > rng.random(games)).astype(int)
        actual.append(compute_paired_gap(truth, pd.Series(0.5, truth.index), won).finding == "better")
    assert np.mean(actual) == pytest.approx(0.8, abs=0.07)


def test_splitters_work_with_cross_val_score(games):
    scores = cross_val_score(
        LogisticRegression(),
        games[["overconfident"]],
        games["home_win"],
        groups=games.index % 4,
        cv=WalkForward(),
    )
    assert len(scores) == 3
    assert scores.min() > 0.55


def test_scores_match_sklearn_on_priced_games(games):
    games.loc[:99, "closing_line"] = np.nan
    row = build_leaderboard(games, ["overconfident"]).iloc[0]
    y = games["home_win"][100:]
    p = games["overconfident"][100:]
    expected = [
        19_900,
        metrics.log_loss(y, p),
        metrics.brier_score_loss(y, p),
        metrics.accuracy_score(y, p > 0.5),
    ]
    assert row[["games", "log_loss", "brier", "accuracy"]].tolist() == pytest.approx(expected)


def test_gap_interval_matches_paired_t_test(games):
    test = stats.ttest_rel(
        *(compute_log_losses(games[name], games["home_win"]) for name in ("overconfident", "closing_line"))
    )
    gap = compute_paired_gap(games["overconfident"], games["closing_line"], games["home_win"])
    assert (gap.gap_low, gap.gap_high) == pytest.approx(tuple(test.confidence_interval()), abs=1e-6)


def test_calibration_slope_detects_overconfidence(games):
    assert compute_calibration_slope(games["overconfident"], games["home_win"]) == pytest.approx(
        0.5, abs=0.04
    )


def test_closing_line_prefers_sbr_then_oddsportal():
    rows = [
        (1, "oddsportal", -300),
        (1, "sbr", -200),
        (2, "user", -300),
        (2, "oddsportal", -150),
        (3, "user", -100),
    ]
    odds = pd.DataFrame(rows, columns=["game_id", "source", "home_ml"]).assign(timing="close", away_ml=100)
    odds["game_id"] += 2020020000
    actual = load_market_p_home(
        Tables.from_frames({"odds": odds}), pd.Series(2020020000 + np.arange(1, 5)), "close"
    )
    odds = np.sqrt([2, 1.5, 1, np.nan])  # the geometric mean of the odds that the two prices imply
    assert actual.tolist() == pytest.approx(odds / (1 + odds), nan_ok=True)


def make_bets(**columns):
    return pd.DataFrame(columns).assign(price="open", seasons="2020", market="moneyline", player_id=None)


def test_bet_summary_uses_placed_prices():
    two_bets = make_bets(
        date=[1, 2],
        decimal=[2, 2.5],
        stake=[0.01, 0.02],
        edge=[0.04, 0.1],
        result=["won", "lost"],
        clv=[0.1, 0.25],
    )
    summary = bet_simulation.summarise_bets_by_market(two_bets.assign(game_id=[1, 2])).set_index("staking")
    assert summary["bets"].tolist() == [2, 2]
    assert summary["return"].tolist() == pytest.approx([0, (0.01 - 0.02) / 0.03])
    assert summary["claimed"].tolist() == pytest.approx([0.07, 0.08])
    assert summary["drawdown"].tolist() == pytest.approx([0.01, 0.02])
    assert summary.at["flat", "clv"] == pytest.approx((0.1 + 0.25) / 2)


def test_random_bets_lose_bookmaker_margin(games):
    result = np.where(np.random.default_rng(0).random(len(games)) < 0.5, "won", "lost")
    random_bets = make_bets(
        game_id=games.index, date=games.index // 10, decimal=21 / 11, stake=0.01, edge=0, result=result, clv=0
    )
    flat = bet_simulation.summarise_bets_by_market(random_bets).iloc[0]
    assert flat["return_low"] < -1 / 22 < flat["return_high"] < 0
