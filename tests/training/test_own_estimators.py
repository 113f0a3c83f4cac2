"""Named columns, declared inputs and stackers of user-defined estimators, and one day's feature matrix."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import salad
from salad.utils.errors import ConfigError
from tests.conftest import TINY

OFFSET_MODEL = """
from pathlib import Path
import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

SLOPE = float(Path(__file__).with_name("slope.txt").read_text())

class Offset(ClassifierMixin, BaseEstimator):
    def __init__(self, column="line"):
        self.column = column

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        p_home = expit(SLOPE * X[self.column].fillna(-1).to_numpy())
        return np.column_stack([1 - p_home, p_home])
"""


@pytest.fixture
def offset_kind(tmp_path):
    (tmp_path / "offset.py").write_text(OFFSET_MODEL)
    (tmp_path / "slope.txt").write_text("0.5")
    return f"{tmp_path}/offset.py:Offset"


def test_named_columns_are_unscaled_and_keep_missing_values(offset_kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"other": 1.0, "line": rng.normal(1, 0.5, 150)})
    X.loc[0, "line"] = np.nan
    overrides = {
        "sets.line": ["other", "line"],
        "models": {"ridge": None, "lasso": None},
        "models.offset": {"kind": offset_kind, "set": "line", "feature_format": "named"},
    }
    games = pd.DataFrame({"season": 2020}, X.index)
    model = salad.Salad(TINY, overrides).fit(X, rng.integers(0, 2, 150), games)
    np.testing.assert_allclose(model.forecasts(X)["offset"], expit(0.5 * X["line"].fillna(-1)), atol=1e-6)


@pytest.mark.slow
def test_changed_input_refits_sub_model_and_stacker(warm_home, offset_kind, tmp_path):
    overrides = {
        "inputs": [tmp_path / "slope.txt"],
        "stack": {"kind": offset_kind, "column": "ridge", "method": "lasso"},
        "models.offset": {
            "kind": offset_kind,
            "set": "key",
            "feature_format": "named",
            "column": "diff.rating.k",
        },
    }
    first = salad.backtest(TINY, 2022, overrides=overrides, jobs=1)
    (tmp_path / "slope.txt").write_text("0")
    second = salad.backtest(TINY, 2022, overrides=overrides, jobs=1)
    assert first.predictions[["offset", "stack"]].std().min() > 0.01
    assert second.predictions[["offset", "stack"]].std().max() < 1e-6
    assert first.record["files"] != second.record["files"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"inputs": ["absent.csv"]}, r"inputs: .*absent\.csv does not exist"),
        ({"models.ridge.feature_format": "named"}, "the kind 'ridge' requires 'scaled'"),
        (
            {
                "models.own": {
                    "kind": "sklearn.dummy.DummyClassifier",
                    "set": "components",
                    "feature_format": "named",
                }
            },
            "needs a set without 'components'",
        ),
        ({"stack": {"kind": "sklearn.dummy.DummyClassifier", "stratgy": 1}}, r"stack\.stratgy: unknown key"),
        ({"stack.bgas": 1}, r"stack\.bgas: unknown key"),
    ],
)
def test_invalid_config_is_rejected(overrides, message):
    with pytest.raises(ConfigError, match=message):
        salad.load_config(TINY, overrides)


@pytest.mark.slow
def test_day_matrix_matches_projected_rows_of_season(warm_home):
    X, y, games = salad.feature_matrix("key", 2022, "projected", TINY)
    day = games["date"].iloc[100]
    day_matrix = salad.feature_matrix("key", config=TINY, day=day)
    pd.testing.assert_frame_equal(day_matrix.X, X[games["date"] == day], atol=1e-5)
    assert day_matrix.y.tolist() == y[games["date"] == day].tolist()
    assert salad.feature_matrix("key", config=TINY, day="2022-08-01").X.shape == (0, X.shape[1])
