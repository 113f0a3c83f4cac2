"""A forecast for a date uses results from earlier dates only. Every case starts from an empty cache."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import salad
from salad.betting.blend import PRIOR_WEIGHT
from salad.data.store import Store, open_workspace
from salad.data.tables import Tables
from salad.evaluation.backtest import Backtest
from salad.features.lineups import read_actual_lineups
from salad.features.matrix import select_fixtures
from salad.hockey import calendar
from salad.shots.producers import PRODUCERS
from salad.training.workers import Workers
from salad.utils.workspace import Workspace
from tests.alterations import PER_GAME_TABLES, add_heavy_loss, delete_from_day, read_frames, scramble_from_day
from tests.conftest import TINY

pytestmark = pytest.mark.slow

# Every step that is fitted: all four shot models, the importance forest, PCA, and a refit within the season.
ALL_FITTED_STEPS = {
    "refit": "month",
    "features.expected_goals": list(PRODUCERS[::-1]),
    "sets.important.importance": {"keep": 30, "trees": 100},
    "models.selected": {"kind": "ridge", "set": "important"},
    "models.reduced": {"kind": "ridge", "set": "components"},
}


class Outputs(NamedTuple):
    projected: pd.DataFrame
    actual: pd.DataFrame
    slate: pd.DataFrame
    others: list[pd.DataFrame]
    """Every market and player, and the ratings."""


def compute_outputs(tables, day, overrides, home):
    Store(Workspace(home)).update(lambda _: tables)
    salad.train(TINY, day, overrides, home, jobs=1)
    forecaster = salad.open_forecaster(day, TINY, overrides, home)
    games = select_fixtures(tables, forecaster.games["game_id"])
    projection = forecaster.projection
    slate = forecaster.forecast()
    ratings = salad.open_ratings(day, salad.load_config(TINY, overrides), home)
    priced_columns = slate.games.loc[:, "market_p_home":"no_stake"].columns
    return Outputs(
        projection.build_matrix(games, projection.project_lineups(games)).features,
        projection.build_matrix(games, read_actual_lineups(tables, games)).features,
        slate.games.drop(columns=priced_columns).loc[:, :"away_goals"],
        [
            slate.markets.loc[:, :"fair_decimal"],
            slate.players,
            ratings.teams,
            ratings.skaters,
            ratings.goalies,
        ],
    )


class Case(NamedTuple):
    tables: Tables
    day: pd.Timestamp
    overrides: dict
    baseline: Outputs

    def recompute_outputs(self, tables, home):
        return compute_outputs(tables, self.day, self.overrides, home)


def select_first_games(real_tables, seasons):
    """Return the first 500 games of each of `seasons`, with their moneylines."""
    frames = read_frames(real_tables, seasons)
    for name in ("games", *PER_GAME_TABLES):
        frames[name] = frames[name][frames[name]["game_id"] % 1_000_000 <= 20_500]
    return Tables.from_frames(frames)


@pytest.fixture(scope="module", params=["simulated", "real"])
def case(request, tmp_path_factory):
    if request.param == "real":
        tables = select_first_games(request.getfixturevalue("real_tables"), [2021, 2022, 2023])
        day = pd.Timestamp("2023-11-18")
        overrides = ALL_FITTED_STEPS | {"refit": "season"}
    else:
        tables = salad.simulate_league(seasons=3, teams=12, games_per_team=44, seed=2).tables
        days = tables.games["date"][tables.games["season"] == tables.seasons[-1]]
        day = days[days.dt.day > 10].iloc[120]
        overrides = ALL_FITTED_STEPS
    return Case(
        tables, day, overrides, compute_outputs(tables, day, overrides, tmp_path_factory.mktemp("untouched"))
    )


def assert_identical(left, right):
    pd.testing.assert_frame_equal(left, right, check_exact=True)


def assert_projected_outputs_identical(perturbed, expected):
    assert_identical(perturbed.projected, expected.projected)
    assert_identical(perturbed.slate, expected.slate)
    for actual_frame, expected_frame in zip(perturbed.others, expected.others, strict=True):
        assert_identical(actual_frame, expected_frame)


def test_cases_cover_every_feature_family(case):
    varying = case.baseline.projected.columns[case.baseline.projected.nunique() > 1]
    expected_features = [
        "rating.k",
        "roster.war",
        "roster.impact",
        "roster.stars.decay25",
        "goalie.war",
        "rest.fatigue",
    ]
    expected_features += ["team.playoff_race"]
    expected_features += [f"team.xg_{name}_adj_diff60.season" for name in PRODUCERS[:3]] + [
        "team.xg_adj_diff60.season"
    ]
    assert {f"diff.{name}" for name in expected_features} <= set(varying)


def test_outputs_are_invariant_to_scrambled_future(case, tmp_path):
    perturbed = case.recompute_outputs(scramble_from_day(case.tables, case.day), tmp_path)
    assert_projected_outputs_identical(perturbed, case.baseline)
    assert not perturbed.actual.equals(case.baseline.actual), "the scrambling reached the day's own lineups"


def test_outputs_are_invariant_to_deleted_future(case, tmp_path):
    perturbed = case.recompute_outputs(delete_from_day(case.tables, case.day), tmp_path)
    assert_projected_outputs_identical(perturbed, case.baseline)


def test_actual_lineup_features_ignore_same_game_statistics(case, tmp_path):
    perturbed = case.recompute_outputs(scramble_from_day(case.tables, case.day, keep_lineups=True), tmp_path)
    assert_identical(perturbed.actual, case.baseline.actual)


def test_earlier_result_changes_forecast(case, tmp_path):
    team = case.baseline.slate["home"].iloc[0]
    games = case.tables.games
    earlier = games[(games["home"] == team) & (games["date"] < case.day)]["game_id"].iloc[-1]
    perturbed = case.recompute_outputs(add_heavy_loss(case.tables, earlier), tmp_path)
    assert (
        perturbed.projected["home.rating.goals"].iloc[0]
        < case.baseline.projected["home.rating.goals"].iloc[0]
    )
    assert not np.isclose(perturbed.slate["p_home"].iloc[0], case.baseline.slate["p_home"].iloc[0], atol=1e-5)


class Advice(NamedTuple):
    markets: pd.DataFrame
    """The slate's `p_bet` and stake for every selection."""
    bets: pd.DataFrame
    """The backtest's bets up to the day, at the close and at the open, before they are settled."""


def compute_advice(tables, day, home):
    morning = (day + pd.Timedelta(hours=14)).tz_localize("UTC")
    day_game_ids = tables.games["game_id"][tables.games["date"] == day]
    closes = tables.read("odds").query("timing == 'close'").drop_duplicates("game_id").merge(day_game_ids)
    quotes = closes[["game_id", "home_ml", "away_ml"]].assign(book="fresh", quoted_utc=morning)
    tables = tables.merge_frames({"quotes": quotes})  # a slate stakes only at fresh prices
    # As if real, since a simulated league gets no stakes.
    Store(Workspace(home)).update(lambda _: replace(tables, simulated=False))
    config = salad.load_config(TINY, {"stakes.min_edge": 0.001})
    with open_workspace(home) as workspace:
        seasons = [season for season in tables.seasons if season >= calendar.get_season(day)]
        bets = Backtest(
            workspace.tables, config, seasons, "projected", workspace.cache, Workers(1)
        ).placed_bets
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calendar, "now", lambda: morning)
        forecaster = salad.open_forecaster(day, config, home=home)
        assert forecaster.blend_weight != PRIOR_WEIGHT, "the blend weight is fitted on an earlier season"
        markets = forecaster.forecast().markets
    bets = bets[bets["date"] <= day].drop(columns="result")
    return Advice(markets, bets.reset_index(drop=True))


def replace_prices(tables, source, game_ids):
    """Return `tables` with the moneylines of `game_ids` taken from `source`."""
    odds = source.read("odds")
    return tables.merge_frames({"odds": odds[odds["game_id"].isin(game_ids)]})


@pytest.fixture(scope="module", params=["simulated", "real"])
def staking_case(request, tmp_path_factory):
    """The tables, a day with an untuned season before it and a full season after it, and that day's advice."""
    if request.param == "real":
        tables = select_first_games(request.getfixturevalue("real_tables"), range(2018, 2023))
        day = pd.Timestamp("2021-11-13")
    else:
        tables = salad.simulate_league(
            seasons=5, teams=12, games_per_team=30, seed=2, first_season=2018
        ).tables
        day = tables.games["date"][tables.games["season"] == 2021].iloc[90]
    return tables, day, compute_advice(tables, day, tmp_path_factory.mktemp("advised"))


def test_blend_and_stakes_are_invariant_to_scrambled_future(staking_case, tmp_path):
    tables, day, advice = staking_case
    assert advice.markets["stake"].gt(0).any(), set(advice.markets["no_stake"])
    assert set(advice.bets["price"][advice.bets["date"] == day]) == {"open", "close"}

    day_game_ids = tables.games["game_id"][tables.games["date"] == day]
    perturbed = compute_advice(
        replace_prices(scramble_from_day(tables, day), tables, day_game_ids), day, tmp_path
    )
    assert_identical(perturbed.markets, advice.markets)
    # The score grids of a whole backtest are solved together, so their last digits depend on the batch.
    pd.testing.assert_frame_equal(perturbed.bets, advice.bets, rtol=1e-9, atol=1e-12)


def test_earlier_prices_change_blend_and_stakes_but_not_forecast(staking_case, tmp_path):
    tables, day, advice = staking_case
    earlier = tables.games[tables.games["season"] == 2020]
    shuffled = scramble_from_day(tables, earlier["date"].min())
    perturbed = compute_advice(replace_prices(tables, shuffled, earlier["game_id"]), day, tmp_path)
    assert perturbed.markets["p"].equals(advice.markets["p"])
    for column in ("p_bet", "stake"):
        assert not perturbed.markets[column].equals(advice.markets[column])
        assert perturbed.bets[column].sum() != pytest.approx(advice.bets[column].sum(), rel=1e-6)
