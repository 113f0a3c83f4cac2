"""Any league's games as a dataset. The leagues here are simulated."""

import numpy as np
import pandas as pd
import pytest

import salad
from salad.cache import Cache
from salad.config.loading import list_presets
from salad.evaluation.backtest import Backtest
from salad.training.folds import FoldRunner
from salad.training.league_dataset import LeagueDataset
from salad.training.league_features import compute_league_features
from salad.training.league_games import read_league_games
from salad.training.workers import Workers
from salad.utils.errors import InputError, NotEnoughDataError
from tests.conftest import SHARED_NHL, TINY

BASKETBALL = {"mean_score": 100, "spread": 0.045}
SOCCER = {"mean_score": 1.3, "spread": 0.35}


def simulate_games(mean_score, spread, seasons=4, rounds=34, teams=16, seed=0):
    """Return games with Poisson scores. `form` is each team's true strength, which is known before the game."""
    rng = np.random.default_rng(seed)
    strength = rng.normal(0, spread, teams)
    rows = []
    for season in range(2015, 2015 + seasons):
        strength = 0.8 * strength + rng.normal(0, 0.6 * spread, teams)
        for day in pd.date_range(f"{season}-03-01", periods=rounds, freq="3D"):
            for home, away in rng.permutation(teams).reshape(-1, 2):
                edge = strength[home] - strength[away] + spread / 2
                scores = rng.poisson(mean_score * np.exp([edge / 2, -edge / 2]))
                rows.append((season, day, f"Team {home}", f"Team {away}", *scores, *strength[[home, away]]))
    columns = ["season", "date", "home", "away", "home_score", "away_score", "home_form", "away_form"]
    return pd.DataFrame(rows, columns=columns)


@pytest.fixture(scope="module")
def games():
    return simulate_games(**SOCCER)


def drop_form(games):
    return games.drop(columns=["home_form", "away_form"])


def build_dataset(games, overrides=None):
    league = read_league_games(games)
    return LeagueDataset(league, league.seasons, salad.load_config(TINY, overrides).features, Cache())


def run_backtest(games, config=TINY):
    return Backtest(read_league_games(games), salad.load_config(config), None, "actual", Cache(), Workers(1))


@pytest.mark.slow
@pytest.mark.parametrize("sport", [BASKETBALL, SOCCER])
def test_stack_beats_home_win_rate_and_uses_extra_columns(sport):
    games = simulate_games(**sport)
    plain = run_backtest(drop_form(games)).scores.query("season == 'all'").set_index("model")["log_loss"]
    informed = run_backtest(games).scores.query("season == 'all'").set_index("model")["log_loss"]
    assert plain["stack"] < plain["home_win_rate"] - 0.015
    assert plain["stack"] < plain["elo"] + 0.005
    assert informed["stack"] < plain["stack"] - 0.003
    assert informed["ridge_33"] == plain["ridge_33"]


def test_ties_update_features_but_have_no_row(games):
    is_tie = games["home_score"] == games["away_score"]
    with_ties, without_ties = build_dataset(drop_form(games)), build_dataset(drop_form(games)[~is_tie])
    assert is_tie.mean() > 0.2
    assert with_ties.games["game_id"].tolist() == without_ties.games["game_id"].tolist()
    assert with_ties.games["home_win"].sum() == (games["home_score"] > games["away_score"]).sum()
    assert not with_ties.get_features(["diff.rating.elo"]).equals(
        without_ties.get_features(["diff.rating.elo"])
    )


def test_features_ignore_results_of_same_and_later_dates(games):
    day = games.query("season == 2017")["date"].iloc[100]
    doubleheader = games[games["date"] == day].assign(home_score=9)
    original = read_league_games(pd.concat([games, doubleheader])).games
    changed = original[original["date"] <= day].copy()
    changed.loc[changed["date"] == day, ["home_score", "away_score"]] = [0, 30]
    for full, truncated in zip(
        compute_league_features(original), compute_league_features(changed), strict=True
    ):
        np.testing.assert_allclose(full[: len(changed)], truncated, rtol=1e-5, atol=1e-6)
    assert original["game_id"].is_unique


@pytest.mark.slow
def test_predictions_are_invariant_to_score_scale_and_row_order(games):
    games = drop_form(games)
    scaled = games.assign(home_score=7 * games["home_score"], away_score=7 * games["away_score"])
    expected = run_backtest(games).predictions
    pd.testing.assert_frame_equal(
        run_backtest(scaled.sample(frac=1, random_state=0)).predictions, expected, atol=1e-4
    )


def test_rest_counts_days_since_previous_game(games):
    dataset = build_dataset(drop_form(games).drop(games.index[8:16]))  # the second round
    days = (
        dataset.get_features(["home.rest.days", "home.rest.games_in_6_days"])
        .groupby(dataset.games["date"])
        .max()
    )
    assert days.iloc[2:4].to_numpy().tolist() == [[3, 1], [3, 2]]
    assert 3 < days.iloc[1, 0] < 6, "the gap of 6 days is capped at the league's usual maximum"


@pytest.mark.parametrize("preset", list_presets())
def test_every_sub_model_of_presets_sees_ratings_and_extra_columns(games, preset):
    runner = FoldRunner(build_dataset(games), salad.load_config(preset), Cache(), Workers(1))
    for spec in runner.specs.values():
        assert "diff.extra.form" in spec.columns
        assert any(".rating." in column for column in spec.columns)


def test_unknown_pattern_is_rejected(games):
    config = salad.load_config("lean", {"sets.key": ["key", "diff.extra.from"]})
    with pytest.raises(salad.SaladError, match=r"no feature matches 'diff\.extra\.from'"):
        FoldRunner(build_dataset(games), config, Cache(), Workers(1))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["2014-15", "2015/2016", "20162017", "Season 2017"], [2014, 2015, 2016, 2017]),
        (["S9", "S10", "S11", "S12"], [2015, 2016, 2017, 2018]),
        (["Apertura 2015", "Clausura 2015", "Apertura 2016", "Clausura 2016"], [2015, 2016, 2017, 2018]),
    ],
)
def test_text_seasons_become_years(games, labels, expected):
    assert read_league_games(games.assign(season=np.take(labels, games["season"] - 2015))).seasons == expected


def test_prices_become_closing_line_and_never_features(games):
    three_way = read_league_games(games.assign(home_ml=2.0, draw_ml=3.5, away_ml=4.0))
    assert three_way.games["closing_line"].to_numpy() == pytest.approx(2 / 3)
    assert list(three_way.extras) == ["home_form", "away_form"]
    assert read_league_games(games.assign(home_ml=-110, away_ml=-110)).games["closing_line"].eq(0.5).all()
    assert read_league_games(games).games["closing_line"].isna().all()


def test_leaking_column_is_rejected_unless_excluded(games):
    rng = np.random.default_rng(0)
    shots = {
        f"{side}_shots": games[f"{side}_score"] + rng.poisson(4, len(games)) for side in ("home", "away")
    }
    with pytest.raises(
        InputError, match=r"'home\.extra\.shots' of DataFrame leaks its own game's .*'\*\.extra\.shots'"
    ):
        build_dataset(games.assign(**shots))
    build_dataset(games.assign(**shots), {"features.exclude": ["*.extra.shots"]})


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("home_score", "three", "row 7: home_score 'three' is not a number"),
        ("home_score", "", "row 7: home_score '' is empty, but away_score is not"),
        ("away_score", "-1", "row 7: away_score '-1' is negative"),
        ("date", "soon", "row 7: date 'soon'"),
        ("date", "2018-05-05", "season '2015' ends on 2018-05-05 .row 7"),
        ("home", "", "row 7: home '' is empty"),
        ("home_ml", "cheap", "row 7: home_ml 'cheap' is not a price"),
        ("new_coach", "1", "imputed to a constant"),
    ],
)
def test_invalid_cell_is_reported(games, tmp_path, column, value, message):
    cells = drop_form(games).assign(home_ml=-110, away_ml=-110).astype(str)
    cells.loc[5, column] = value
    cells.to_csv(tmp_path / "games.csv", index=False)
    with pytest.raises(InputError, match=message):
        build_dataset(tmp_path / "games.csv")


def test_unplayed_games_do_not_count_as_seasons(games):
    unplayed = games.copy()
    unplayed.loc[games["season"] > 2016, ["home_score", "away_score"]] = np.nan
    with pytest.raises(NotEnoughDataError, match="results for 2 seasons"):
        read_league_games(unplayed)


def test_small_league_is_tested_once_it_has_enough_training_games():
    assert run_backtest(simulate_games(**BASKETBALL, seasons=5, rounds=10, teams=8)).seasons == [2018, 2019]


@pytest.mark.slow
def test_stack_is_as_good_as_elo_on_nfl(shared_nhl):
    backtest = run_backtest(SHARED_NHL.parent / "other-leagues" / "nfl.csv", "lean")
    gaps = backtest.comparisons.set_index("against")["gap"]
    assert gaps["elo"] <= 0 < gaps["closing_line"]
