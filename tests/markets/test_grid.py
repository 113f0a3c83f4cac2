import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.stats import skellam

from benchmarks.score_checks import evaluate_scores
from salad.data.tables import Tables
from salad.markets.grid import score_grids, score_markets
from salad.markets.score_model import GRID_SIZE, MARGIN, TOTAL, Smoothing, compute_prior_ewma, fit_even_grids
from salad.utils.errors import InputError, NotEnoughDataError


@settings(max_examples=20)
@given(p_home=st.floats(1e-9, 1 - 1e-9), row=st.integers(0, 1000))
def test_grid_is_normalized_and_matches_p_home(league, p_home, row):
    (grid,) = score_grids(league.tables, league.games.iloc[[row]].assign(p_home=p_home)).final
    assert grid.min() >= 0 and grid.trace() == 0
    assert grid.sum() == pytest.approx(1, abs=1e-12)
    assert np.tril(grid).sum() == pytest.approx(p_home, abs=1e-12)


def test_markets_agree_with_each_other(league):
    markets = score_markets(league.tables, league.games)
    np.testing.assert_allclose(markets.p_home, league.games.p_home, atol=1e-12)
    np.testing.assert_allclose(markets.p_home_60 + markets.p_overtime + markets.p_away_60, 1)
    assert markets.eval("p_home_by_2 < p_home_60 < p_home and p_over_6_5 < p_over_5_5").all()
    assert ((markets.p_shootout == 0) == league.tables.games.playoff).all()
    grid = score_grids(league.tables, league.games.tail(1)).final[0]
    home, away = map(int, markets.score_1.iloc[-1].split("-"))
    assert grid[home, away] == grid.max() == pytest.approx(markets.p_score_1.iloc[-1])


def test_grid_depends_only_on_earlier_dates(league):
    games = league.tables.games
    day = games.date[700]
    night = league.games[games.date == day]

    def compute_markets(frames):
        return score_markets(Tables.from_frames(frames), night)

    def inflate_scores(rows):
        return games.assign(
            home_score=games.home_score.mask(rows, 12), decided_in=games.decided_in.mask(rows, "REG")
        )

    expected = compute_markets({"games": games})
    pd.testing.assert_frame_equal(compute_markets({"games": inflate_scores(games.date >= day)}), expected)
    unplayed = {"games": games[games.date < day], "schedule": games[games.date >= day]}
    pd.testing.assert_frame_equal(compute_markets(unplayed), expected)
    assert (
        compute_markets({"games": inflate_scores(games.index == 680)}).expected_total
        > expected.expected_total
    ).all()


def test_game_without_history_uses_priors(league):
    tables = Tables.from_frames({"schedule": league.tables.games.head(1)})
    (game,) = score_markets(tables, league.games.head(1)).itertuples()
    assert 5 < game.expected_total < 6.5 and 0.18 < game.p_overtime < 0.27
    assert score_markets(tables, league.games.head(0)).empty


def test_even_grid_recovers_known_distribution():
    rng = np.random.default_rng(0)
    tilt = rng.choice([-0.11, 0.11], 20_000)
    home, away = rng.poisson(3 * np.exp([tilt, -tilt]))
    day = np.array(["2020-01-02"], "datetime64[us]")
    history = pd.DataFrame({"home_score": home, "away_score": away, "decided_in": "REG"})
    (grid,) = fit_even_grids(history.assign(date=day[0] - np.timedelta64(1, "D")), day)
    assert grid.shape == (GRID_SIZE, GRID_SIZE)
    assert grid[MARGIN == 0].sum() == pytest.approx(skellam.pmf(0, 3, 3), abs=0.012)
    assert (grid * TOTAL).sum() == pytest.approx(6, abs=0.1)


def test_ewma_excludes_same_day():
    means = compute_prior_ewma(
        np.array([4.0, 8, 100]), np.array([1, 2, 3]), np.array([1, 3]), Smoothing(1, 2), prior=1
    )
    assert means == pytest.approx([1, (2 * 1 + 0.5 * 4 + 8) / 3.5])


@pytest.mark.parametrize("bad", [{"p_home": 1.0}, {"p_home": np.nan}, {"game_id": 2019029999}])
def test_invalid_row_error_names_game(league, bad):
    games = league.games.head(1).assign(**bad)
    with pytest.raises(InputError, match=str(games.game_id[0])):
        score_markets(league.tables, games)


@pytest.mark.slow
def test_true_probabilities_beat_league_rates_and_reversed_ones_lose(league):
    true, reverse = (
        evaluate_scores(league.tables, league.games.assign(p_home=p)).set_index("market")
        for p in (league.games.p_home, 1 - league.games.p_home)
    )
    assert true.gap_high["three_way"] < 0 < reverse.gap_low["three_way"]
    assert true.observed["overtime"] == (league.tables.games.decided_in != "REG").mean()
    with pytest.raises(NotEnoughDataError):
        evaluate_scores(league.tables, league.games.head(0))


@pytest.mark.slow
def test_real_scores_beat_league_rates(real_tables, shared_nhl):
    elo = pd.read_parquet(shared_nhl / "peers.parquet").query("source == 'fivethirtyeight_replay'")
    checks = evaluate_scores(real_tables, elo[elo.game_id > 2011_000_000]).set_index("market")
    assert checks.predicted["overtime"] == pytest.approx(checks.observed["overtime"], abs=0.015)
    assert (checks.gap_high.drop("overtime") < 0).all()
