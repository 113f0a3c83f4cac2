"""The learned lineup models, and the perceptron that they share."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from salad.cache import Cache
from salad.data.tables import Tables
from salad.features.config import FeatureConfig
from salad.features.history import History
from salad.features.lineups import LineupOverrides, read_actual_lineups
from salad.features.matrix import select_fixtures
from salad.features.projected import LineupProjector
from salad.numerics import perceptron
from tests.alterations import delete_from_day, read_frames, scramble_from_day


def project_lineups(tables, game_ids, lineup_overrides=None, cache=None):
    games = select_fixtures(tables, game_ids)
    history = History(tables, games["season"].iloc[0], FeatureConfig(), cache or Cache())
    return LineupProjector(history)(games, lineup_overrides)


def test_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(perceptron, "TRAINING_SHIFT_STEPS", 30)
    rng = np.random.default_rng(0)
    inputs, offset, weights = rng.normal(size=(12, 3)), rng.normal(size=12), rng.normal(size=(4, 5))
    groups, y = np.repeat([0, 1, 2], 4), np.tile([1.0, 0, 1, 0], 3)

    def compute_loss(weights):
        logits = np.maximum(inputs @ weights[:-1], 0) @ weights[-1] + offset
        p = expit(perceptron.normalise_logits(logits, groups, np.full(3, 2), step_count=30))
        return -np.log(np.where(y, p, 1 - p)).sum()

    steps = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
    expected = [(compute_loss(weights + step) - compute_loss(weights - step)) / 2e-6 for step in steps]
    gradient = perceptron.compute_gradient(weights, inputs, y, offset, groups)
    np.testing.assert_allclose(gradient.ravel(), expected, atol=1e-5)


def test_perceptron_learns_interaction_and_ignores_constant_input():
    X = np.random.default_rng(0).normal(size=(9000, 3)).astype(np.float32)
    X[:, 2] = 1
    y = np.eye(3)[(X[:, 0] * X[:, 1]).reshape(-1, 3).argmax(axis=1)].ravel()
    model = perceptron.fit_perceptron(X, y, np.zeros(len(X)), np.arange(len(X)) // 3)
    assert (model(X).reshape(-1, 3).argmax(axis=1) == y.reshape(-1, 3).argmax(axis=1)).mean() > 0.9
    np.testing.assert_array_equal(model(X * np.float32([1, 1, 50])), model(X))


def test_normalised_probabilities_sum_to_totals_and_keep_fixed_logits():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(500), 20)
    logits = rng.normal(rng.normal(0, 3, 500)[groups], 4)
    is_free = np.arange(len(groups)) % 20 > 0
    totals = rng.uniform(2, 18, 500)
    normalised = perceptron.normalise_logits(logits, groups, totals, is_free)
    np.testing.assert_allclose(np.bincount(groups, expit(normalised)), totals, atol=1e-6)
    np.testing.assert_array_equal(normalised[~is_free], logits[~is_free])


@pytest.mark.slow
@pytest.mark.parametrize("season_count", [1, 2])
@pytest.mark.parametrize("lists_backups", [True, False])
def test_projection_works_with_few_seasons_and_without_backups(league, season_count, lists_backups):
    frames = read_frames(league.tables, league.tables.seasons[-season_count:])
    if not lists_backups:
        frames["goalies"] = frames["goalies"].query("toi_seconds > 0")
    tables = Tables.from_frames({name: frames[name] for name in ("games", "skaters", "goalies", "players")})
    games = tables.games.tail(200)
    projected = project_lineups(tables, games["game_id"])
    actual = read_actual_lineups(tables, games)
    dressed = projected.skaters.merge(actual.skaters.drop(columns="chance"))
    assert dressed["chance"].sum() > 0.88 * len(actual.skaters)
    favourites = projected.goalies.drop_duplicates(["game_id", "is_home"]).drop(columns="chance")
    assert len(favourites.merge(actual.goalies)) > 0.6 * len(actual.goalies)


@pytest.mark.slow
def test_projection_learns_from_earlier_seasons_only(league, tmp_path):
    tables = league.tables
    games = tables.games[tables.games["season"] == tables.seasons[-2]]
    day = games["date"].iloc[150]
    game_ids = games["game_id"][games["date"] == day]
    cache = Cache(tmp_path)
    project_lineups(
        tables, tables.games["game_id"].tail(1), cache=cache
    )  # caches the examples of `day`'s season
    expected = project_lineups(tables, game_ids, cache=cache).players
    for altered in (scramble_from_day(tables, day), delete_from_day(tables, day)):
        pd.testing.assert_frame_equal(project_lineups(altered, game_ids).players, expected, check_exact=True)

    # The first season is outside the two from which the predictors come, so it acts only through training.
    shorter = Tables.from_frames(read_frames(tables, tables.seasons[1:]))
    assert not project_lineups(shorter, game_ids, cache=cache).players.equals(expected)


@pytest.mark.slow
def test_fully_confirmed_lineup_is_exact(league):
    games = league.tables.games.iloc[[-40]]
    actual = read_actual_lineups(league.tables, games).players.query("is_home")
    confirmed = actual[["player_id"]].assign(team=games["home"].item())
    projected = project_lineups(league.tables, games["game_id"], LineupOverrides(confirmed=confirmed))
    chances = projected.players.query("is_home").set_index("player_id")["chance"]
    assert chances.to_dict() == dict.fromkeys(actual["player_id"], 1.0)
