"""The two gradient-boosted sub-models, which wrap XGBoost and CatBoost."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import logit

from salad.models.base import SubModel, split_train_validation
from salad.models.inference import BoostedTrees, Forest, Step
from salad.numerics.parameters import Count, Depth, NonNegative, ProperShare, Seed, Share
from salad.numerics.trees import transpose_contiguous
from salad.utils.errors import NotEnoughDataError

QUANTILE_SAMPLE_ROWS = 2000  # enough rows to estimate a few dozen bin borders


class XGBoost(SubModel):
    """Gradient-boosted trees, trained with XGBoost.

    The article does not specify the learning rate, the bin count or the regularisation.

    Parameters
    ----------
    rounds : int, default 500
        Maximum number of boosting rounds.
    parallel_trees : int, default 24
        Trees per round.
    row_share : float, default 0.05
        Fraction of the rows sampled per tree.
    feature_share : float, default 0.5
        Fraction of the features sampled per tree.
    depth : int, default 6
        Maximum tree depth.
    learning_rate : float, default 0.05
        Shrinkage of each round.
    patience : int or None, default 30
        Rounds without improvement before early stopping. None runs every round on all rows.
    validation_share : float, default 0.1
        Fraction of the rows held out for early stopping.
    bins : int, default 16
        Histogram bins per feature.
    min_child_weight : float, default 15
        Minimum Hessian sum in a leaf. One game contributes about 0.25.
    min_split_loss : float, default 0
        Minimum loss reduction of a split.
    l1 : float, default 0
        L1 penalty on leaf values.
    l2 : float, default 1
        L2 penalty on leaf values.
    random_state : int, default 0
        Random seed.

    Attributes
    ----------
    booster_ : xgboost.Booster
        The trees up to the best round.
    rounds_ : int
        Number of rounds retained.

    Examples
    --------
    >>> from salad.models.boosting import XGBoost
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> XGBoost(rounds=3, patience=None).fit(X, X[:, 0] > 0).rounds_
    3
    """

    def __init__(
        self,
        rounds: Count = 500,
        parallel_trees: Count = 24,
        row_share: Share = 0.05,
        feature_share: Share = 0.5,
        depth: Depth = 6,
        learning_rate: Share = 0.05,
        patience: Count | None = 30,
        validation_share: ProperShare = 0.1,
        bins: Annotated[int, Field(ge=2, le=256)] = 16,
        min_child_weight: NonNegative = 15.0,
        min_split_loss: NonNegative = 0.0,
        l1: NonNegative = 0.0,
        l2: NonNegative = 1.0,
        random_state: Seed = 0,
    ) -> None:
        self.rounds = rounds
        self.parallel_trees = parallel_trees
        self.row_share = row_share
        self.feature_share = feature_share
        self.depth = depth
        self.learning_rate = learning_rate
        self.patience = patience
        self.validation_share = validation_share
        self.bins = bins
        self.min_child_weight = min_child_weight
        self.min_split_loss = min_split_loss
        self.l1 = l1
        self.l2 = l2
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Step:
        import xgboost

        def quantize(rows: np.ndarray | slice, reference: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
            return xgboost.QuantileDMatrix(
                X[rows], y[rows], weight=weight[rows], max_bin=self.bins, ref=reference, nthread=1
            )

        rng = np.random.default_rng(self.random_state)
        border_sample = quantize(np.sort(rng.permutation(len(X))[:QUANTILE_SAMPLE_ROWS]))
        if self.patience is None:
            training = quantize(slice(None), reference=border_sample)
            evaluation_sets = []
        else:
            training_rows, validation_rows = split_train_validation(len(X), self.validation_share, rng)
            training = quantize(training_rows, reference=border_sample)
            evaluation_sets = [(quantize(validation_rows, reference=training), "validation")]
        mean_target = np.average(y, weights=weight)
        parameters: dict[str, Any] = {
            "objective": "binary:logistic",
            "eval_metric": "logloss",
            "base_score": mean_target,
            "tree_method": "hist",
            "max_bin": self.bins,
            "num_parallel_tree": self.parallel_trees,
            "subsample": self.row_share,
            "colsample_bytree": self.feature_share,
            "max_depth": self.depth,
            "learning_rate": self.learning_rate,
            "min_child_weight": self.min_child_weight,
            "min_split_loss": self.min_split_loss,
            "reg_alpha": self.l1,
            "reg_lambda": self.l2,
            "seed": self.random_state,
            "nthread": 1,
        }
        booster = xgboost.train(
            parameters,
            training,
            self.rounds,
            evals=evaluation_sets,
            early_stopping_rounds=self.patience,
            verbose_eval=False,
        )
        self.rounds_ = booster.best_iteration + 1 if evaluation_sets else self.rounds
        self.booster_ = booster[: self.rounds_]
        return BoostedTrees(_convert_xgboost_trees(self.booster_, self.depth), intercept=logit(mean_target))


def _convert_xgboost_trees(booster: Any, depth: int) -> Forest:
    """Convert the trees of `booster` to arrays of complete binary trees of height `depth`.

    A shallower leaf becomes a split that sends every row left, to a copy of that leaf.
    """
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees = model["trees"]

    def concatenate_field(field: str) -> np.ndarray:
        return np.concatenate([tree[field] for tree in trees])

    # Nodes are numbered through all the trees in turn.
    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left = concatenate_field("left_children")
    right = concatenate_field("right_children")
    is_leaf = left < 0
    children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]

    levels = [roots[:, None]]
    for _ in range(depth):
        levels.append(children[levels[-1]].reshape(len(roots), -1))
    splits = np.hstack(levels[:-1])
    leaves = levels[-1]

    feature = np.where(is_leaf, 0, concatenate_field("split_indices")).astype(np.int32)
    condition = concatenate_field("split_conditions").astype(np.float32)  # for a leaf, this is its value
    # XGBoost sends a row that equals the condition right, where a `Tree` would send it left.
    threshold = np.where(is_leaf, np.float32(np.inf), np.nextafter(condition, np.float32(-np.inf)))
    return feature[splits], threshold[splits], condition[leaves]


class CatBoost(SubModel):
    """Gradient-boosted oblivious trees, trained with CatBoost.

    The article does not specify the learning rate, `borders`, `features_per_split` or `l2`.

    Parameters
    ----------
    iterations : int, default 20000
        Number of trees.
    learning_rate : float, default 0.0005
        Shrinkage of each tree.
    rows_per_iteration : int or None, default 50
        Expected number of rows sampled to choose a tree's splits, or None for all. Leaf values use all rows.
    depth : int, default 4
        Tree depth.
    borders : int, default 15
        Quantisation borders per feature.
    features_per_split : int or None, default 128
        Expected number of candidate features per split, or None for all.
    l2 : float, default 30
        L2 penalty on leaf values.
    random_state : int, default 0
        Random seed.

    Attributes
    ----------
    booster_ : catboost.CatBoost
        The fitted model.

    Examples
    --------
    >>> from salad.models.boosting import CatBoost
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> CatBoost(iterations=5).fit(X, X[:, 0] > 0).booster_.tree_count_
    5
    """

    def __init__(
        self,
        iterations: Count = 20_000,
        learning_rate: Share = 0.0005,
        rows_per_iteration: Annotated[int, Field(ge=20)] | None = 50,
        depth: Depth = 4,
        borders: Annotated[int, Field(ge=1, le=254)] = 15,
        features_per_split: Count | None = 128,
        l2: NonNegative = 30.0,
        random_state: Seed = 0,
    ) -> None:
        self.iterations = iterations
        self.learning_rate = learning_rate
        self.rows_per_iteration = rows_per_iteration
        self.depth = depth
        self.borders = borders
        self.features_per_split = features_per_split
        self.l2 = l2
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Step:
        import catboost

        if not np.ptp(X, axis=0).any():
            raise NotEnoughDataError(
                "CatBoost needs a feature that differs between games, but every column of X is constant."
            )
        row_count, feature_count = X.shape
        row_share = (self.rows_per_iteration or row_count) / row_count
        feature_share = (self.features_per_split or feature_count) / feature_count
        row_sampling: dict[str, Any] = {"bootstrap_type": "No"}
        if row_share < 1:
            row_sampling = {"bootstrap_type": "Bernoulli", "subsample": row_share}
        parameters = {
            "loss_function": "CrossEntropy",
            "iterations": self.iterations,
            "learning_rate": self.learning_rate,
            "depth": self.depth,
            "border_count": self.borders,
            "dev_max_subset_size_for_build_borders": QUANTILE_SAMPLE_ROWS,
            "rsm": min(feature_share, 1),
            "l2_leaf_reg": self.l2,
            **row_sampling,
            "boosting_type": "Plain",
            "boost_from_average": True,
            "leaf_estimation_iterations": 1,
            "leaf_estimation_backtracking": "No",
            "metric_period": self.iterations,
            "random_seed": self.random_state,
            "thread_count": 1,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
        # CatBoost takes a column-major matrix without copying it.
        pool = catboost.Pool(transpose_contiguous(X).T, y, weight=weight, thread_count=1)
        self.booster_ = catboost.CatBoost(parameters).fit(pool)
        return _convert_catboost_trees(self.booster_, self.depth)


def _convert_catboost_trees(booster: Any, depth: int) -> BoostedTrees:
    """Convert the oblivious trees of `booster` to arrays of complete binary trees of height `depth`.

    A shallower tree is padded with initial levels that send every row left.
    """
    with TemporaryDirectory() as temporary_directory:
        model_path = Path(temporary_directory) / "model.json"
        booster.save_model(str(model_path), format="json")
        trees = json.loads(model_path.read_bytes())["oblivious_trees"]

    feature = np.zeros((len(trees), depth), np.int32)
    threshold = np.full((len(trees), depth), np.inf, np.float32)
    leaf = np.zeros((len(trees), 2**depth))
    for tree_index, tree in enumerate(trees):
        leaf[tree_index, : len(tree["leaf_values"])] = tree["leaf_values"]
        for levels_above_leaves, split in enumerate(tree["splits"] or (), start=1):
            feature[tree_index, -levels_above_leaves] = split["float_feature_index"]
            threshold[tree_index, -levels_above_leaves] = split["border"]

    splits_by_level = 2 ** np.arange(depth)
    forest = (feature.repeat(splits_by_level, axis=1), threshold.repeat(splits_by_level, axis=1), leaf)
    _, intercept = booster.get_scale_and_bias()
    return BoostedTrees(forest, intercept)
