"""Random forests of small regression trees, each grown on a sample of rows and features.

The loops are compiled with numba, because scikit-learn's overhead per tree exceeds the time to grow one. Splits
minimise squared error, which for binary targets is the Gini criterion. Matrices are transposed:
`columns[feature, row]`. Node k has children 2k + 1 and 2k + 2, and every tree is stored at full depth.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import njit

MIN_GAIN = 1e-9
BLOCK_ROWS = 128


class Tree(NamedTuple):
    """A regression tree as arrays: the `feature` and `threshold` of each split, and the value of each `leaf`.

    A row goes right if its feature exceeds the threshold, which is infinite where the tree stopped growing.
    """

    feature: np.ndarray
    threshold: np.ndarray
    leaf: np.ndarray


def grow_forest(
    columns: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    *,
    trees: int,
    rows: int,
    features: int,
    depth: int,
    min_leaf: int,
    seed: int,
) -> Iterator[tuple[Tree, np.ndarray, np.ndarray]]:
    """Yield each tree of a random forest, with the indices of its sampled rows and features.

    A tree samples `rows` rows with replacement in proportion to `weight`, and `features` features without replacement.
    """
    rng = np.random.default_rng(seed)
    feature_count, row_count = columns.shape
    cumulative_weight = np.cumsum(weight[:-1]) / weight.sum()
    for _ in range(trees):
        uniform_draws = np.sort(rng.random(min(rows, row_count)))
        sampled_rows = cumulative_weight.searchsorted(uniform_draws)
        sampled_features = rng.choice(feature_count, min(features, feature_count), replace=False)
        values = columns.take(sampled_features[:, None] * row_count + sampled_rows)
        order = values.argsort(axis=1).astype(np.uint32)
        feature, threshold, leaf = _grow_tree(values, order, y[sampled_rows], depth, min_leaf)
        tree = Tree(sampled_features[feature].astype(np.int32), threshold, leaf.astype(np.float32))
        yield tree, sampled_rows, sampled_features


@njit(cache=True, error_model="numpy")
def _grow_tree(
    values: np.ndarray, order: np.ndarray, target: np.ndarray, depth: int, min_leaf: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grow one tree on `values` and `target`, and return the arrays of a `Tree`.

    `order` holds the argsort of each feature. The tree grows breadth first, so each feature is sorted only once.
    """
    split_count = 2**depth - 1
    node_count = 2 * split_count + 1
    feature = np.zeros(split_count, np.int32)
    threshold = np.full(split_count, np.inf, np.float32)
    count = np.zeros(node_count)
    total = np.zeros(node_count)
    mean = np.zeros(node_count)
    count[0] = len(target)
    mean[0] = target.mean()
    node_of_row = np.zeros(len(target), np.uint32)
    for level in range(depth):
        first_child = 2 ** (level + 1) - 1
        _find_best_splits(
            values, order, target, node_of_row, count[:first_child], mean, min_leaf, feature, threshold
        )
        for row in range(len(target)):
            node = node_of_row[row]
            goes_right = values[feature[node], row] > threshold[node]
            node_of_row[row] = 2 * node + 1 + goes_right
            count[node_of_row[row]] += 1
            total[node_of_row[row]] += target[row]
        for child in range(first_child, 2 * first_child + 1):
            mean[child] = total[child] / count[child] if count[child] else 0
    return feature, threshold, mean[split_count:]


@njit(cache=True, error_model="numpy")
def _find_best_splits(
    values: np.ndarray,
    order: np.ndarray,
    target: np.ndarray,
    node_of_row: np.ndarray,
    count: np.ndarray,
    mean: np.ndarray,
    min_leaf: int,
    feature: np.ndarray,
    threshold: np.ndarray,
) -> None:
    """Find the best split of every node that holds rows, and write it into `feature` and `threshold`."""
    best_gain = np.full(len(count), MIN_GAIN)
    left_count = np.zeros(len(count))
    left_sum = np.zeros(len(count))
    previous_value = np.zeros(len(count), np.float32)
    for candidate in range(len(values)):
        left_count[:] = 0
        left_sum[:] = 0
        for rank in range(len(node_of_row)):
            row = order[candidate, rank]
            node = node_of_row[row]
            value = values[candidate, row]
            left = left_count[node]
            right = count[node] - left
            # The gain is left_sum ** 2 / (left * right), up to a factor that is constant within a node.
            squared_sum = left_sum[node] ** 2
            is_better = squared_sum > best_gain[node] * left * right
            if is_better and min(left, right) >= min_leaf and value > previous_value[node]:
                best_gain[node] = squared_sum / (left * right)
                feature[node] = candidate
                midpoint = np.float32((previous_value[node] + value) / 2)
                threshold[node] = midpoint if midpoint < value else previous_value[node]
            left_count[node] += 1
            left_sum[node] += target[row] - mean[node]
            previous_value[node] = value


@njit(cache=True)
def sum_tree_predictions(
    columns: np.ndarray, feature: np.ndarray, threshold: np.ndarray, leaf: np.ndarray
) -> np.ndarray:
    """Return the sum of a forest's predictions for each row of the transposed matrix `columns`.

    `feature`, `threshold` and `leaf` have one row per `Tree`.
    """
    row_count = columns.shape[1]
    split_count = feature.shape[1]
    total = np.zeros(row_count)
    node_of_row = np.empty(row_count, np.int32)
    for tree in range(len(feature)):
        node_of_row[:] = 0
        # Visiting every row at every split vectorises, and is faster than per-row traversal of a shallow tree.
        for split in range(split_count):
            column = columns[feature[tree, split]]
            split_threshold = threshold[tree, split]
            node = np.int32(split)
            left_child = np.int32(2 * split + 1)
            for row in range(row_count):
                child = np.int32(left_child + np.int32(column[row] > split_threshold))
                node_of_row[row] = child if node_of_row[row] == node else node_of_row[row]
        for row in range(row_count):
            total[row] += leaf[tree, np.uint32(node_of_row[row] - split_count)]
    return total


def transpose_contiguous(X: np.ndarray) -> np.ndarray:
    """Return a C-contiguous copy of `X.T`, copied in cache-sized blocks, which is faster for a wide `X`."""
    columns = np.empty(X.shape[::-1], X.dtype)
    for start in range(0, len(X), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        columns[:, block] = X[block].T
    return columns
