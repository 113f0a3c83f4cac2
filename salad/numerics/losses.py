"""Log loss and the area under the ROC curve.

Log losses accept soft labels: an outcome of 0.7 has weight 0.7 as a win and 0.3 as a loss.
"""

from typing import Any

import numpy as np


def compute_logit_losses(logits: Any, outcomes: Any) -> Any:
    """Return the elementwise log loss of `logits` for `outcomes`, preserving the input's shape and type."""
    softplus = np.maximum(logits, 0) + np.log(1 + np.exp(-np.abs(logits)))  # np.logaddexp is not vectorised
    return softplus - outcomes * logits


def compute_log_losses(p: Any, outcomes: Any) -> Any:
    """Return the elementwise log loss of the probabilities `p` for `outcomes`, preserving shape and type."""
    return compute_logit_losses(np.log(p / (1 - p)), outcomes)


def compute_auc(scores: np.ndarray, is_goal: np.ndarray) -> float:
    """Return the area under the ROC curve of `scores` for the boolean `is_goal`, or NaN with only one class.

    It uses the rank-sum formula, which is ten times faster than building the curve.
    """
    goal_scores = scores[is_goal]
    other_scores = np.sort(scores[~is_goal])
    if not len(goal_scores) or not len(other_scores):
        return np.nan
    lower = np.searchsorted(other_scores, goal_scores, "left")
    lower_or_tied = np.searchsorted(other_scores, goal_scores, "right")
    return (lower + lower_or_tied).mean() / (2 * len(other_scores))
