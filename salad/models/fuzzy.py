"""The fuzzy forest sub-model, which grows small trees on each feature's membership of fuzzy classes."""

from typing import Annotated

import numpy as np
from pydantic import Field

from salad.models.base import SubModel
from salad.models.inference import FuzzyTrees, Step, compute_memberships
from salad.numerics.parameters import Count, Depth, Seed
from salad.numerics.trees import grow_forest, transpose_contiguous


class FuzzyForest(SubModel):
    """A random forest on fuzzy class memberships of standardised features.

    Rows are sampled with replacement in proportion to their weight, and a leaf predicts its mean target.

    Parameters
    ----------
    memberships : int, default 5
        Gaussian membership functions per feature.
    trees : int, default 25000
        Number of trees.
    rows_per_tree : int, default 50
        Rows sampled per tree.
    features_per_tree : int, default 48
        Membership columns sampled per tree.
    depth : int, default 4
        Maximum tree depth.
    min_leaf : int, default 4
        Minimum rows in a leaf.
    random_state : int, default 0
        Random seed.

    Examples
    --------
    >>> from salad.models.fuzzy import FuzzyForest
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> FuzzyForest(trees=20).fit(X, X[:, 0] > 0).predict([[2, 0], [-2, 0]]).tolist()
    [True, False]
    """

    def __init__(
        self,
        memberships: Annotated[int, Field(ge=2)] = 5,
        trees: Count = 25_000,
        rows_per_tree: Count = 50,
        features_per_tree: Count = 48,
        depth: Depth = 4,
        min_leaf: Count = 4,
        random_state: Seed = 0,
    ) -> None:
        self.memberships = memberships
        self.trees = trees
        self.rows_per_tree = rows_per_tree
        self.features_per_tree = features_per_tree
        self.depth = depth
        self.min_leaf = min_leaf
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Step:
        forest = grow_forest(
            transpose_contiguous(compute_memberships(X, self.memberships)),
            y,
            weight,
            trees=self.trees,
            rows=self.rows_per_tree,
            features=self.features_per_tree,
            depth=self.depth,
            min_leaf=self.min_leaf,
            seed=self.random_state,
        )
        trees = [tree for tree, _, _ in forest]
        self.feature_ = np.array([tree.feature for tree in trees])
        self.threshold_ = np.array([tree.threshold for tree in trees])
        self.leaf_ = np.array([tree.leaf for tree in trees])
        return FuzzyTrees(self.memberships, (self.feature_, self.threshold_, self.leaf_))
