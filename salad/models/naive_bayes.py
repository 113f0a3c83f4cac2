"""The naive Bayes sub-model, which bags many small Gaussian naive Bayes classifiers."""

import numpy as np

from salad.models.base import SubModel
from salad.models.inference import BaggedQuadratics, Step
from salad.numerics.parameters import Count, Positive, Seed, Share

LOSS = 0
WIN = 1
MIN_BAG_ROWS = 50
PRIOR_WEIGHT = 1e-6  # of a game, so that a bag with one outcome still has two classes


class BaggedNaiveBayes(SubModel):
    """Bagged Gaussian naive Bayes, with rows and features sampled without replacement.

    Parameters
    ----------
    bags : int, default 1000
        Number of classifiers.
    row_share : float, default 0.05
        Fraction of the rows sampled per bag, with a minimum of 50 rows.
    features_per_bag : int, default 8
        Features sampled per bag.
    smoothing : float, default 0.05
        Fraction of a column's variance added to each class variance, which bounds the effect of a rare indicator.
    random_state : int, default 0
        Random seed.
    shared_variance : bool, default False
        Whether both classes use the pooled variance of each feature.

    Examples
    --------
    >>> from salad.models.naive_bayes import BaggedNaiveBayes
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> BaggedNaiveBayes(bags=5).fit(X, X[:, 0] > 0).predict([[2, 0], [-2, 0]]).tolist()
    [True, False]
    """

    def __init__(
        self,
        bags: Count = 1000,
        row_share: Share = 0.05,
        features_per_bag: Count = 8,
        smoothing: Positive = 0.05,
        random_state: Seed = 0,
        shared_variance: bool = False,
    ) -> None:
        self.bags = bags
        self.row_share = row_share
        self.features_per_bag = features_per_bag
        self.smoothing = smoothing
        self.random_state = random_state
        self.shared_variance = shared_variance

    def _fit(self, X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Step:
        rng = np.random.default_rng(self.random_state)
        row_count, feature_count = X.shape
        bag_row_count = min(max(round(self.row_share * row_count), MIN_BAG_ROWS), row_count)
        bag_feature_count = min(self.features_per_bag, feature_count)
        class_weights = np.stack([(1 - y) * weight, y * weight])
        variance = X.var(axis=0, dtype=np.float64)
        # An infinite variance gives a constant column zero precision.
        added_variance = np.where(variance > 0, self.smoothing * variance, np.inf)

        self.features_ = np.empty((self.bags, bag_feature_count), np.int32)
        self.quadratic_ = np.empty((self.bags, bag_feature_count))
        self.linear_ = np.empty((self.bags, bag_feature_count))
        self.intercept_ = np.empty(self.bags)
        for bag in range(self.bags):
            rows = rng.choice(row_count, bag_row_count, replace=False)
            columns = rng.choice(feature_count, bag_feature_count, replace=False)
            values = X[rows[:, None], columns].astype(np.float64)
            self.features_[bag] = columns
            self.quadratic_[bag], self.linear_[bag], self.intercept_[bag] = _fit_bag(
                values, class_weights[:, rows], added_variance[columns], self.shared_variance
            )
        return BaggedQuadratics(self.features_, self.quadratic_, self.linear_, self.intercept_)


def _fit_bag(
    values: np.ndarray, class_weights: np.ndarray, added_variance: np.ndarray, shared_variance: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit one Gaussian naive Bayes classifier, and return the quadratic, linear and constant terms of its logit.

    `class_weights` has two rows: each game's weight as a loss and as a win.
    """
    class_weights = class_weights + PRIOR_WEIGHT / len(values)
    class_totals = class_weights.sum(axis=1)
    normalised_weights = class_weights / class_totals[:, None]
    mean = normalised_weights @ values
    variance = np.maximum(normalised_weights @ values**2 - mean**2, 0)
    if shared_variance:
        variance[:] = np.average(variance, axis=0, weights=class_totals)
    variance += added_variance
    precision = 1 / variance
    log_variance = np.log(np.nan_to_num(variance, posinf=1))
    constant = (mean**2 * precision + log_variance).sum(axis=1) / 2

    quadratic = (precision[LOSS] - precision[WIN]) / 2
    linear = mean[WIN] * precision[WIN] - mean[LOSS] * precision[LOSS]
    intercept = np.log(class_totals[WIN] / class_totals[LOSS]) + constant[LOSS] - constant[WIN]
    return quadratic, linear, intercept
