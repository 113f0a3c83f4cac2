import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import salad
from salad.cache import Cache
from salad.data.tables import Tables
from salad.features import skater_ratings
from salad.features.config import FeatureConfig
from salad.features.families.rating import RatingFamily, compute_elo_probability
from salad.features.history import History
from salad.features.summaries.player_games import STINT_SKATERS
from salad.forecast.ratings import Ratings
from salad.hockey.games import split_into_sides
from tests.conftest import TINY


@pytest.fixture(scope="module")
def ratings(league, tmp_path_factory):
    day = league.tables.games["date"].max() + pd.Timedelta(days=1)
    return Ratings(
        league.tables,
        day,
        FeatureConfig(expected_goals=["boosted"]),
        Cache(tmp_path_factory.mktemp("cache")),
    )


@pytest.mark.parametrize("rating", ["k", "strength"])
@pytest.mark.slow
def test_team_ratings_correlate_with_true_strengths(ratings, league, rating):
    true_strengths = league.teams[league.teams["season"] == ratings.season].set_index("team")["strength"]
    assert ratings.teams.set_index("team")[rating].corr(true_strengths) >= 0.8


@pytest.mark.parametrize("rating", ["war", "stars"])
@pytest.mark.slow
def test_skater_ratings_correlate_with_true_strengths(ratings, league, rating):
    regulars = ratings.skaters[ratings.skaters["games"] >= 26].merge(league.skaters)
    assert len(regulars) > 150
    assert regulars[rating].corr(regulars["strength"]) >= 0.6


@pytest.mark.slow
def test_war_equals_sum_of_components(ratings):
    np.testing.assert_allclose(
        ratings.skaters.loc[:, "even_strength":"aging"].sum(axis=1), ratings.skaters["war"], atol=1e-4
    )
    np.testing.assert_allclose(
        ratings.skaters.eval("offence + defence + penalties + aging"), ratings.skaters["war"], atol=1e-4
    )


@pytest.mark.slow
def test_war_requires_only_box_scores(league):
    names = ("games", "skaters", "goalies", "players")
    tables = Tables.from_frames({name: league.tables.read(name) for name in names})
    skaters = Ratings(
        tables, tables.games["date"].max(), FeatureConfig(expected_goals=["boosted"]), Cache()
    ).skaters
    regulars = skaters[skaters["games"] >= 26].merge(league.skaters)
    assert regulars["war"].corr(regulars["strength"]) >= 0.6


def test_stint_regression_matches_scikit_learn_ridge():
    rng = np.random.default_rng(0)
    skaters = np.array([rng.permutation(24)[:10] for _ in range(600)]) + 100
    day = pd.Timestamp(skater_ratings.REFIT_DAYS * 700, unit="D")
    days_ago = np.sort(rng.integers(-20, 300, 600))[::-1]
    stints = pd.DataFrame(skaters, columns=STINT_SKATERS).assign(
        seconds=rng.uniform(20, 600, 600),
        xg=rng.normal(0, 0.1, 600),
        date=day - pd.to_timedelta(days_ago, "D"),
    )
    prior = rng.normal(0, 0.2, 24)
    regression = skater_ratings.StintRegression(stints, lambda players, _: prior[players - 100])
    day_number = skater_ratings.REFIT_DAYS * 700
    regression.fit(day_number + 40)  # a later fit must not affect an earlier one

    design = np.zeros((600, 24))
    is_earlier = days_ago > 0
    hours = stints["seconds"] / 3600
    np.put_along_axis(design, skaters - 100, np.repeat([[1, -1]], 5, axis=1), axis=1)
    weight = hours * 0.5 ** (days_ago / skater_ratings.HALF_LIFE_DAYS) * is_earlier
    ridge = Ridge(skater_ratings.PRIOR_HOURS, fit_intercept=False).fit(
        design, stints["xg"] / hours - design @ prior, weight
    )
    np.testing.assert_allclose(regression.fit(day_number), ridge.coef_, atol=1e-9)


@pytest.mark.slow
def test_elo_matches_fivethirtyeight_replay(real_tables, shared_nhl):
    games = real_tables.games[real_tables.games["season"] == 2014].reset_index(drop=True)
    only_games = Tables.from_frames({"games": real_tables.read("games")})
    elo = RatingFamily(History(only_games, 2014, FeatureConfig(), Cache()))(
        split_into_sides(games.assign(as_of=games["date"])), None
    )["elo"]
    p_home = compute_elo_probability(
        np.subtract(*np.split(elo.to_numpy(), 2)), games["neutral_site"], games["playoff"]
    )
    peers = pd.read_parquet(shared_nhl / "peers.parquet").query("source == 'fivethirtyeight_replay'")
    assert abs(p_home - games[["game_id"]].merge(peers)["p_home"]).mean() < 0.002


@pytest.mark.slow
def test_ratings_command_prints_three_tables_and_simulation_notice(warm_home, cli):
    outcome = cli("ratings", "--config", TINY, "--top", 3)
    assert [line.split()[0] for line in outcome.out.splitlines() if " after the games of " in line] == [
        "Teams",
        "Skaters",
        "Goalies",
    ]
    assert "simulated" in outcome.err
    assert salad.ratings("skaters", config=TINY)["name"].iloc[0] in outcome.out
