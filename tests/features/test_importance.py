import numpy as np
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier

from salad.features.importance import ImportanceForest
from salad.numerics.trees import grow_forest
from tests.simulated_matrix import simulate_games

X, y, truth = simulate_games(1500, columns=40, signal=4)
INFORMATIVE_COLUMNS = list(range(0, 40, 4))
FOREST = ImportanceForest(keep=10, trees=600, features_per_tree=3)


def test_informative_features_are_selected():
    for target in (y, truth):
        forest = clone(FOREST).fit(X, target)
        np.testing.assert_array_equal(forest.transform(X), X[:, INFORMATIVE_COLUMNS])


def test_importance_matches_scikit_learn_out_of_bag_accuracy():
    weight = np.linspace(0.5, 1.5, 1500)
    forest = ImportanceForest(trees=30, features_per_tree=15, depth=1).fit(X, y, weight)
    accuracy = []
    feature_masks = []
    for _, rows, sampled_features in grow_forest(
        X.T.copy(), y, weight, trees=30, rows=200, features=15, depth=1, min_leaf=30, seed=0
    ):
        tree = DecisionTreeClassifier(max_depth=1, min_samples_leaf=30).fit(
            X[rows][:, sampled_features], y[rows]
        )
        out_of_bag = np.setdiff1d(np.arange(1500), rows)
        accuracy.append(
            accuracy_score(
                y[out_of_bag],
                tree.predict(X[out_of_bag][:, sampled_features]),
                sample_weight=weight[out_of_bag],
            )
        )
        feature_masks.append(np.isin(np.arange(40), sampled_features))
    accuracy = np.array(accuracy)
    expected = [accuracy[trees].mean() - accuracy[~trees].mean() for trees in np.transpose(feature_masks)]
    np.testing.assert_allclose(forest.feature_importances_, expected, atol=1e-9)


def test_sample_weights_change_selection():
    stacked = np.vstack([X, np.roll(X, 2, axis=1)])
    targets = np.concatenate([y, y])
    for weights, shift in [([1, 0.02], 0), ([0.02, 1], 2)]:
        selected = clone(FOREST).fit(stacked, targets, np.repeat(weights, 1500)).get_support(indices=True)
        assert (selected - shift).tolist() == INFORMATIVE_COLUMNS


def test_importances_are_deterministic_given_seed():
    first = ImportanceForest(trees=20, features_per_tree=5, random_state=1)
    repeated = ImportanceForest(trees=20, features_per_tree=5, random_state=1)
    other = ImportanceForest(trees=20, features_per_tree=5, random_state=2)
    scores = [forest.fit(X, y).feature_importances_.tolist() for forest in (first, repeated, other)]
    assert scores[0] == scores[1] != scores[2]


def test_all_features_are_selected_when_fewer_than_keep():
    forest = ImportanceForest(trees=10).fit(X[:30], y[:30])
    assert forest.get_support().all()
    assert (forest.feature_importances_ == 0).all()


def test_constant_columns_rank_last():
    padded = np.column_stack([np.zeros((1500, 20)), X])
    assert ImportanceForest(40, trees=20, features_per_tree=5).fit(padded, y).get_support()[20:].all()
