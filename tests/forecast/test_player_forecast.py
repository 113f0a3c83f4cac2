import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import PoissonRegressor

import salad
from salad.players.count_model import fit_multinomial_shares
from salad.players.distributions import SHOTS_SHAPE, STATISTICS, compute_p_over
from tests.conftest import TINY


@pytest.fixture
def forecaster(morning):
    return salad.open_forecaster(config=TINY)


@pytest.mark.slow
def test_player_goals_and_minutes_sum_to_team_totals(forecaster):
    slate = forecaster.forecast()
    skaters, games = slate.players.query("position != 'G'"), slate.games.set_index("game_id")
    sums = (
        skaters[["goals", "minutes"]]
        .mul(skaters.chance, axis=0)
        .groupby([skaters.is_home, skaters.game_id])
        .sum()
    )
    for is_home, side in ((True, "home"), (False, "away")):
        np.testing.assert_allclose(
            sums.goals[is_home][games.index], games[f"{side}_goals"] - games.p_shootout / 2
        )
    np.testing.assert_allclose(sums.minutes, 297, rtol=1e-4)
    assert slate.players.query("position == 'G'").saves.between(15, 40).all()


@pytest.mark.slow
def test_overrides_redistribute_goals_and_worse_goalie_raises_total(forecaster):
    baseline = forecaster.forecast()
    top_scorer, second_scorer = baseline.players.query("team == 'CHI'").player_id[:2]
    after_override = forecaster.forecast([salad.Change(str(top_scorer), "out")]).players.set_index(
        "player_id"
    )
    assert (
        top_scorer not in after_override.index
        and after_override.goals[second_scorer] > baseline.players.set_index("player_id").goals[second_scorer]
    )
    goalie_ratings = salad.ratings("goalies", config=TINY)
    for team in ("CHI", "BUF", "ANA", "CGY"):
        best, worst = goalie_ratings[goalie_ratings.team == team].player_id.iloc[[0, -1]]
        totals = [
            forecaster.forecast([salad.Change(str(goalie), "start")]).games.expected_total.sum()
            for goalie in (best, worst)
        ]
        assert totals[0] < totals[1]


@pytest.mark.parametrize("statistic", STATISTICS)
def test_tail_probabilities_sum_to_mean(statistic):
    assert sum(compute_p_over(3.2, statistic, count + 0.5) for count in range(80)) == pytest.approx(3.2)


@pytest.mark.slow
def test_integer_line_matches_negative_binomial_with_push(forecaster):
    row = salad.price_players(forecaster.forecast().players, "shots", 2).iloc[0]
    shots = stats.nbinom(SHOTS_SHAPE, SHOTS_SHAPE / (SHOTS_SHAPE + row["mean"]))
    assert [row.p_under, row.p_push, row.p_over] == pytest.approx([shots.cdf(1), shots.pmf(2), shots.sf(2)])


def test_fit_shares_matches_poisson_regression_with_side_intercepts():
    rng, side = np.random.default_rng(0), np.repeat(np.arange(30), 18)
    design = rng.normal(size=(len(side), 2))
    counts = rng.poisson(np.exp(design @ [0.4, -0.2] + rng.normal(0.5, 0.3, 30)[side]))
    expected = PoissonRegressor(alpha=0, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    expected.fit(np.column_stack([design, pd.get_dummies(side)]), counts)
    np.testing.assert_allclose(
        fit_multinomial_shares(design, side, counts, penalty=0), expected.coef_[:2], atol=1e-6
    )


@pytest.mark.slow
def test_markets_and_players_commands_price_and_validate_lines(morning, cli, tmp_path):
    options = ("--offline", "--config", TINY)
    assert "Over 8.5" in cli("markets", "--line", 8.5, "--team", "Chicago", *options).out
    assert "p_over" in cli("players", "--line", "saves=27.5", *options).out
    assert (
        cli("markets", "--line", 5.25, *options).status
        == cli("players", "--line", "hits=2", *options).status
        == 1
    )
    cli("backtest", "--players", "--config", TINY, "--jobs", 1, "--out", tmp_path / "out")
    assert (
        pd.read_csv(tmp_path / "out" / "players.csv")
        .query("position != 'G'")
        .p_goal.between(0.001, 0.8)
        .all()
    )
