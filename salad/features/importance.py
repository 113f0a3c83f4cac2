"""Feature selection by a forest of small trees, which defines the article's feature set 5."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from salad.numerics.parameters import Count, Depth, Seed
from salad.numerics.training_data import validate_training_data
from salad.numerics.trees import grow_forest, sum_tree_predictions, transpose_contiguous


class ImportanceForest(SelectorMixin, BaseEstimator):
    """Select the features whose trees have the highest out-of-bag accuracy.

    A feature's importance is the mean out-of-bag accuracy of the trees that sampled it, minus that of the other
    trees. It is 0 if either group is empty. Constant columns rank last.

    Parameters
    ----------
    keep : int, default=1079
        The number of features to select.
    trees : int, default=10000
        The number of trees.
    rows_per_tree : int, default=200
        The number of rows that each tree samples, with replacement.
    features_per_tree : int, default=100
        The number of features that each tree samples, without replacement.
    depth : int, default=2
        The maximum depth of a tree. The article states none; shallow trees are cheaper, and their accuracy
        has less variance.
    min_leaf : int, default=30
        The minimum number of rows in a leaf.
    random_state : int, default=0
        The seed for sampling rows and features.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        The importance of each feature.
    support_ : ndarray of shape (n_features,)
        The boolean mask of the selected features.

    Notes
    -----
    `sample_weight` sets both a row's sampling probability and its weight in the accuracy. Predicting a win for a
    target of 0.7 counts as 0.7 correct.

    Examples
    --------
    >>> from salad.features.importance import ImportanceForest
    >>> X = np.random.default_rng(0).normal(size=(400, 6))
    >>> selector = ImportanceForest(keep=1, trees=50, features_per_tree=2).fit(X, X[:, 3] > 0)
    >>> selector.get_support(indices=True).tolist()
    [3]
    """

    def __init__(
        self,
        keep: Count = 1079,
        trees: Count = 10_000,
        rows_per_tree: Count = 200,
        features_per_tree: Count = 100,
        depth: Depth = 2,
        min_leaf: Count = 30,
        random_state: Seed = 0,
    ) -> None:
        self.keep = keep
        self.trees = trees
        self.rows_per_tree = rows_per_tree
        self.features_per_tree = features_per_tree
        self.depth = depth
        self.min_leaf = min_leaf
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees on `X` and `y`, and set `feature_importances_` and `support_`."""
        features, target, weight, _ = validate_training_data(self, X, y, sample_weight)
        columns = transpose_contiguous(features)
        forest = grow_forest(
            columns,
            target,
            weight,
            trees=self.trees,
            rows=min(self.rows_per_tree, len(target) - 1),  # so that a row is always out of bag
            features=self.features_per_tree,
            depth=self.depth,
            min_leaf=self.min_leaf,
            seed=self.random_state,
        )
        # A tree's correct weight is that of predicting only losses, plus a gain for each predicted win.
        correct_if_loss = weight * (1 - target)
        gain_if_win = weight * (2 * target - 1)
        total_correct_if_loss = correct_if_loss.sum()
        total_weight = weight.sum()

        trees_with = np.zeros(len(columns))
        accuracy_sum_with = np.zeros(len(columns))
        accuracy_sum = 0.0
        for tree, sampled_rows, sampled_features in forest:
            bag = np.unique(sampled_rows)
            p_win = sum_tree_predictions(columns, tree.feature[None], tree.threshold[None], tree.leaf[None])
            predicts_win = p_win > 0.5
            predicts_win[bag] = False
            correct = total_correct_if_loss - correct_if_loss[bag].sum() + (gain_if_win * predicts_win).sum()
            accuracy = correct / (total_weight - weight[bag].sum())
            trees_with[sampled_features] += 1
            accuracy_sum_with[sampled_features] += accuracy
            accuracy_sum += accuracy

        trees_without = self.trees - trees_with
        with np.errstate(divide="ignore", invalid="ignore"):
            difference = accuracy_sum_with / trees_with - (accuracy_sum - accuracy_sum_with) / trees_without
        self.feature_importances_ = np.where((trees_with > 0) & (trees_without > 0), difference, 0)
        is_constant = np.ptp(columns, axis=1) == 0
        ranking = np.lexsort((-self.feature_importances_, is_constant))
        self.support_ = np.isin(np.arange(len(columns)), ranking[: self.keep])
        return self

    def __sklearn_tags__(self) -> Tags:
        """Return the estimator tags, which require a binary target."""
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _get_support_mask(self) -> np.ndarray:
        """Return the boolean mask of the selected features, for `transform`."""
        check_is_fitted(self)
        return self.support_
