"""The library as a notebook uses it, on a simulated league."""

import ast
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import salad
from salad.features.families import FAMILIES
from salad.features.family import Family
from salad.utils.errors import ConfigError, InputError
from tests.conftest import TINY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def matrix(backtested_home):
    return salad.feature_matrix(config=TINY, home=backtested_home)


def test_feature_matrix_is_indexed_by_game_id(matrix, league, backtested_home):
    games = league.tables.games.query("season > 2019").set_index("game_id")
    assert all(part.index.equals(games.index) and part.index.name == "game_id" for part in matrix)
    assert matrix.y.eq(games["home_score"] > games["away_score"]).all()
    assert matrix.games[["season", "date"]].equals(games[["season", "date"]])
    assert (matrix.games["margin"] * (2 * matrix.y - 1) >= -1).all()
    key = salad.feature_matrix("key", 2022, config=TINY, home=backtested_home).X
    assert key.shape[1] == 16 and key.equals(matrix.X.loc[key.index, key.columns])


def test_projected_lineups_change_only_player_features(matrix, warm_home):
    X = salad.feature_matrix("key", 2022, "projected", TINY).X
    is_unchanged = np.isclose(X, matrix.X.loc[X.index, X.columns], atol=1e-4).all(axis=0)
    assert is_unchanged.tolist() == [name.split(".")[1] not in ("roster", "goalie") for name in X]


@pytest.mark.parametrize("seasons", [[2020, 2021], [2021, 2020]])
def test_salad_fit_reproduces_backtest_predictions(matrix, backtested_home, seasons):
    X, y, games = matrix
    earlier = pd.concat(games[games["season"] == season] for season in seasons)
    model = salad.Salad(TINY).fit(X.loc[earlier.index], y[earlier.index], earlier)
    replayed = (
        salad.load_run("last", backtested_home).predictions.query("season == 2022").set_index("game_id")
    )
    np.testing.assert_allclose(
        model.predict_proba(X.loc[replayed.index])[:, 1], replayed["p_home"], atol=1e-9
    )


@pytest.mark.parametrize(("splitter", "folds"), [(salad.WalkForward(), 2), (salad.SeasonHeldOut(), 3)])
def test_salad_and_pipeline_work_with_cross_val_score(matrix, splitter, folds):
    X, y, games = matrix
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(alpha=100))
    for model, features in ((salad.Salad(TINY), X), (pipeline, X.filter(like="diff.rating."))):
        by_id = cross_val_score(model, features, y, cv=splitter, scoring="neg_log_loss")
        by_group = cross_val_score(
            model, features, y, groups=games["season"], cv=splitter, scoring="neg_log_loss"
        )
        assert len(by_id) == folds and by_id.tolist() == by_group.tolist() and -by_id.mean() < np.log(2)


def test_invalid_arguments_raise_input_error(matrix, backtested_home):
    X, y, games = matrix
    for call, message in [
        (lambda: salad.WalkForward(train_seasons=2021), "how many earlier seasons"),
        (lambda: salad.WalkForward("2021-22"), "2023 for 2023-24"),
        (lambda: next(salad.WalkForward(2020).split(X)), "can be tested are: 2021-2022"),
        (lambda: next(salad.WalkForward().split(X.to_numpy())), "season"),
        (lambda: next(salad.SeasonHeldOut().split(X, groups=games["date"])), "season"),
        (lambda: salad.Salad(TINY).fit(X.to_numpy(), y), "by name"),
        (lambda: salad.Salad(TINY).fit(X, games["margin"]), "1 for each home win"),
        (lambda: salad.Salad(TINY).fit(X, y, games[1:]), "index of X"),
        (lambda: salad.Salad(TINY).fit(X, y).predict(X.iloc[:, :5]), "has no column"),
        (lambda: salad.feature_matrix("kee", home=backtested_home), "Did you mean 'key'"),
        (lambda: salad.feature_matrix(lineups="morning", home=backtested_home), "'actual' or 'projected'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("name", ["tip", "diff.extra.tip", "diff.rating.tip"])
def test_added_column_is_rejected_unless_in_feature_set(matrix, name):
    X, y, games = matrix
    X = X.assign(**{name: y + np.random.default_rng(0).normal(size=len(y))})
    with pytest.raises(InputError, match=f"No sub-model would read the column '{name}'") as error_info:
        salad.Salad(TINY).fit(X, y, games)
    overrides = ast.literal_eval(re.search(r"overrides=(\{.*\})", str(error_info.value))[1])
    p_home = salad.Salad(TINY, overrides).fit(X, y, games).predict_proba(X)[:, 1]
    assert np.corrcoef(p_home, X[name])[0, 1] > 0.5


def test_added_column_is_detected_by_name_without_attrs(matrix):
    X = pd.DataFrame(matrix.X.to_numpy(), matrix.X.index, matrix.X.columns)
    salad.Salad(TINY).fit(X, matrix.y)
    with pytest.raises(InputError, match="column 'season'"):
        salad.Salad(TINY).fit(X.join(matrix.games["season"]), matrix.y)


def test_overrides_accept_estimator_and_function_objects(warm_home):
    def build_overrides(shrink):
        class ShrunkLogistic(LogisticRegression):
            def predict_proba(self, X):
                return super().predict_proba(X * shrink)

        def get_last_result(teams, history):
            past = history.teams.before(teams["team"], teams["as_of"])
            return past.latest(past.rows["wins_for"])

        return {
            "features.functions": [get_last_result],
            "sets.mine": ["key", "diff.extra.get_last_result"],
            "models.a_class": {"kind": ShrunkLogistic, "set": "mine", "alpha": 100},
            "models.a_pipeline": {
                "kind": make_pipeline(StandardScaler(), LogisticRegression()),
                "set": "key",
            },
            "models.a_pipeline.logisticregression__alpha": 100,
            "models.a_regressor": {"kind": LinearRegression, "set": "core"},
            "models.a_forest": {"kind": ExtraTreesRegressor(10, min_samples_leaf=30), "set": "core"},
        }

    run = salad.backtest(TINY, 2022, overrides=build_overrides(1), jobs=2)
    losses = run.scores.query("season == 'all'").set_index("model")["log_loss"]
    assert (losses.filter(like="a_") < np.log(2)).sum() == 4
    edited = salad.backtest(TINY, 2022, overrides=build_overrides(0.5), jobs=1)
    changed = (run.predictions != edited.predictions).filter(regex="^a_").any()
    assert changed[changed].index.tolist() == ["a_class"]
    assert "models.a_class.kind" in salad.compare(run, edited).differences["key"].tolist()
    with pytest.raises(ConfigError, match="passed from Python"):
        salad.load_config(run.folder / "config.yaml")


def test_run_repr_is_short_table(backtested_home):
    run = salad.load_run("last", backtested_home)
    assert len(repr(run).splitlines()) < 15 and f"{run.record['log_loss']:.3f}"[:4] in repr(run)
    assert "<table" in run._repr_html_() and run.id in run._repr_html_()


@pytest.mark.parametrize(
    ("key", "feature"),
    [
        ("war.finishing.goals_decay100", "diff.roster.war"),
        ("k.goals.weight", "diff.rating.k"),
        ("goalie.goals_lost_per_year", "diff.goalie.war"),
        ("fatigue.back_to_back", "diff.rest.fatigue"),
    ],
)
def test_rating_weight_changes_only_its_feature(matrix, warm_home, key, feature):
    X = salad.feature_matrix("core", 2022, config=TINY, overrides={f"features.weights.{key}": 0.01}).X
    assert [name for name in X if not X[name].equals(matrix.X.loc[X.index, name])] == [feature]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("k.gaols.weight=1", "weights.k.gaols: unknown key. Did you mean 'goals'"),
        ("fatigue.rested=high", "a number"),
    ],
)
def test_invalid_weight_error_names_key(override, message):
    with pytest.raises(ConfigError, match=message):
        salad.load_config("default", [f"features.weights.{override}"])


def test_registered_family_gets_attribution_column(home, monkeypatch):
    class Evenings(Family):
        cause = "evening"

        def __call__(self, teams, lineups):
            return pd.DataFrame({"alphabet": [ord(team[0]) for team in teams["team"]]})

    monkeypatch.setattr(sys.modules[Family.__module__], "Evenings", Evenings, raising=False)
    monkeypatch.setitem(FAMILIES.import_paths, "evening", f"{Family.__module__}:Evenings")
    day = salad.load_tables().games["date"].iloc[-60]
    overrides = {"sets.key": ["key", "diff.evening.*"]}
    slate = salad.forecast_games(day, TINY, overrides, offline=True, jobs=1)
    assert slate["points_evening"].abs().max() > 0
    np.testing.assert_allclose(slate.filter(like="points_").sum(axis=1), 100 * slate["p_home"] - 50)


FORECAST = """
import sys, salad
assert len(salad.forecast_games(sys.argv[1], "lean", offline=True, jobs=1))
print(*sys.modules)
"""


def test_stored_model_inference_imports_no_training_library(warm_home):
    day = f"{salad.load_tables().games['date'].iloc[-60]:%Y-%m-%d}"
    salad.forecast_games(day, "lean", offline=True, jobs=1)
    result = subprocess.run([sys.executable, "-c", FORECAST, day], capture_output=True, text=True, check=True)
    assert not {"sklearn", "xgboost", "tensorflow"} & set(result.stdout.split())
