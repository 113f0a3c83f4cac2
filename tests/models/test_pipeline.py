import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from salad.models.boosting import XGBoost
from salad.models.pipeline import LinearScore, ScalerImputer
from tests.simulated_matrix import predict_win_probability, simulate_games


def make_skewed_matrix_with_nans(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.gamma(4, size=(rows, 300)).astype(np.float32)
    return np.where(rng.random(X.shape) < 0.2, np.nan, X)


def test_scaler_imputer_matches_sklearn_pipeline():
    train = make_skewed_matrix_with_nans(201, 0)
    test = make_skewed_matrix_with_nans(20, 1)
    expected = make_pipeline(StandardScaler(), SimpleImputer(strategy="median")).fit(train).transform(test)
    np.testing.assert_allclose(ScalerImputer().fit(train).transform(test), expected.clip(-6, 6), atol=1e-4)


def test_goalie_features_are_imputed_with_mean():
    X = np.array([[1, 1], [2, 2], [9, 9]], np.float32)
    goalie, other = ScalerImputer(np.array([True, False])).fit(X).transform(np.full((1, 2), np.nan))[0]
    assert goalie == 0
    assert np.isclose(other, (2 - 4) / X[:, 1].std())


def test_constant_column_is_transformed_to_zero():
    X = np.array([[np.nan, 0.1], [np.nan, 0.1], [np.nan, 0.1]], np.float32)
    assert ScalerImputer().fit(X).transform(np.array([[5.0, 7.0]])).tolist() == [[0, 0]]


X, y, truth = simulate_games(4000, columns=40, signal=2)


def test_linear_score_prepends_closed_form_ridge_prediction():
    weight = np.random.default_rng(0).uniform(0.5, 2, len(X))
    centred = X - np.average(X, axis=0, weights=weight)
    slopes = np.linalg.solve((centred.T * weight) @ centred + 500 * np.eye(40), (centred.T * weight) @ y)
    scored = LinearScore(500).fit(X, y, weight).transform(X)
    np.testing.assert_allclose(scored[:, 0], X @ slopes / (X @ slopes).std(), atol=1e-4)
    np.testing.assert_array_equal(scored[:, 1:], X)


def test_linear_score_of_constant_features_is_zero():
    constant = np.zeros((50, 3), np.float32)
    assert not LinearScore().fit(constant, y[:50]).transform(constant).any()


def test_linear_score_reduces_tree_compute_error():
    def compute_error(features):
        trees = XGBoost(60, 1, 0.3, 1, depth=2, learning_rate=0.08, patience=None, min_split_loss=4)
        trees.fit(features[:3000], y[:3000])
        return ((predict_win_probability(trees, features[3000:]) - truth[3000:]) ** 2).mean()

    assert compute_error(LinearScore().fit(X[:3000], y[:3000]).transform(X)) < compute_error(X)
