import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from salad.models.fuzzy import FuzzyForest
from salad.models.inference import compute_memberships
from salad.numerics.trees import grow_forest, sum_tree_predictions
from tests.simulated_matrix import predict_win_probability, simulate_games


def test_adjacent_gaussian_memberships_cross_at_half():
    memberships = compute_memberships(np.array([[0.5, -9]], np.float32), 5)
    distances = np.array([2.5, 1.5, 0.5, 0.5, 1.5, 0, 1, 2, 3, 4])
    np.testing.assert_allclose(memberships, [0.5 ** (2 * distances) ** 2], rtol=1e-4)


@pytest.mark.parametrize(("depth", "min_leaf"), [(1, 1), (3, 15), (6, 10)])
def test_trees_match_sklearn_on_same_sample(depth, min_leaf):
    X, _, y = simulate_games()
    X[:, :4] = X[:, :4].round()  # tied values must stay on one side of a split
    columns = X.T.copy()
    for tree, rows, sampled_features in grow_forest(
        columns, y, np.ones(600), trees=5, rows=200, features=6, depth=depth, min_leaf=min_leaf, seed=0
    ):
        assert (len(rows), len(set(sampled_features))) == (200, 6)
        reference = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=min_leaf, random_state=0)
        expected = reference.fit(X[rows][:, sampled_features], y[rows]).predict(X[:, sampled_features])
        np.testing.assert_allclose(
            sum_tree_predictions(columns, *(part[None] for part in tree)), expected, atol=1e-6
        )


def test_forest_fits_non_monotonic_effect():
    X = simulate_games(columns=2).X
    model = FuzzyForest(trees=100).fit(X, np.abs(X[:, 0]) < 0.7)
    low, middle, high = predict_win_probability(model, [[-1.5, 0], [0, 0], [1.5, 0]])
    assert max(low, high) < 0.1 < 0.9 < middle
