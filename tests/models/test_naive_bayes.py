import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from salad.models.naive_bayes import BaggedNaiveBayes
from tests.simulated_matrix import predict_win_probability, simulate_games


def test_bags_match_sklearn_on_weighted_soft_targets():
    X, y, truth = simulate_games(signal=3)
    y = (y + truth) / 2
    weight = np.linspace(0.1, 2, 600)
    model = BaggedNaiveBayes(bags=4, row_share=1, smoothing=1e-9).fit(X, y, weight)
    stacked_features = np.vstack([X, X]).astype(float)
    labels = np.repeat([1, 0], 600)
    stacked_weights = np.concatenate([weight * y, weight * (1 - y)])
    expected = [
        predict_win_probability(
            GaussianNB().fit(stacked_features[:, columns], labels, stacked_weights), X[:, columns]
        )
        for columns in model.features_
    ]
    np.testing.assert_allclose(predict_win_probability(model, X), np.mean(expected, axis=0), atol=1e-5)
    assert {len(set(columns)) for columns in model.features_} == {8}


def test_constant_training_column_is_ignored():
    X, y, _ = simulate_games(columns=3)
    model = BaggedNaiveBayes(bags=20).fit(X * [1, 1, 0], y)
    np.testing.assert_array_equal(
        predict_win_probability(model, X), predict_win_probability(model, X * [1, 1, 0])
    )


def test_shared_variance_on_one_feature_matches_lda():
    X, y, _ = simulate_games(2000, columns=1, signal=3)
    X[y == 1] *= 2
    model = BaggedNaiveBayes(1, row_share=1, smoothing=1e-9, shared_variance=True).fit(X, y)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    np.testing.assert_allclose(
        predict_win_probability(model, X), predict_win_probability(expected, X), atol=1e-5
    )
