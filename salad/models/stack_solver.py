"""Batches of the stack's logistic regressions, which share their inputs, and their selection by empirical Bayes."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from salad.numerics.losses import compute_logit_losses
from salad.numerics.solvers import MAX_ITERATIONS, TOLERANCE, compute_hessian, fit_constrained_logistic

LOG_PRIOR_PER_STEP = -0.5  # the log prior of each penalty relative to the next stronger one


class PenalisedFit(NamedTuple):
    """The penalty on each coefficient of a logistic regression, the coefficients, and their log marginal likelihood."""

    penalties: np.ndarray
    coefficients: np.ndarray
    log_evidence: float


def fit_logistic_batch(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
    penalties: np.ndarray,
    max_shares: np.ndarray | None = None,
) -> np.ndarray:
    """Return the result of `fit_constrained_logistic` for each row of `weights` or of `penalties`, which broadcast.

    All rows are first solved together without the constraints, which seldom bind.
    """
    batch_size = max(len(weights), len(penalties))
    weights = np.broadcast_to(weights, (batch_size, len(y)))
    penalties = np.broadcast_to(penalties, (batch_size, len(prior)))
    design = np.vstack([np.ones(len(y)), X.T])
    rows, columns = np.triu_indices(len(prior))
    products = design[rows] * design[columns]
    hessians = np.empty((batch_size, len(prior), len(prior)))
    coefficients = prior[None]  # one row, so that the first iteration's probabilities are shared
    for _ in range(MAX_ITERATIONS):
        p = expit(coefficients @ design)
        hessians[:, rows, columns] = hessians[:, columns, rows] = (weights * (p - p * p)) @ products.T
        gradients = (weights * (y - p)) @ design.T - penalties * (coefficients - prior)
        steps = np.linalg.solve(hessians + penalties[:, None] * np.eye(len(prior)), gradients[..., None])[
            ..., 0
        ]
        coefficients = coefficients + steps
        is_converged = np.einsum("bi,bij,bj->b", steps, hessians, steps) <= TOLERANCE * weights[0].sum()
        if is_converged.all():
            break

    slopes = coefficients[:, 1:]
    limits = slopes.sum(axis=1, keepdims=True) * (1 if max_shares is None else max_shares)
    is_solved = is_converged & ((slopes >= 0) & (slopes <= limits)).all(axis=1)
    for row in np.flatnonzero(~is_solved):
        coefficients[row] = fit_constrained_logistic(X, y, weights[row], prior, penalties[row], max_shares)
    return coefficients


def fit_by_marginal_likelihood(
    candidates: list[np.ndarray], X: np.ndarray, y: np.ndarray, weight: np.ndarray, prior: np.ndarray
) -> PenalisedFit:
    """Fit a regression for each penalty vector, and return the fit with the highest posterior.

    `candidates` is ordered from the strongest penalty to the weakest. The evidence is Laplace's approximation.
    """
    penalties = np.array(candidates)
    coefficients = fit_logistic_batch(X, y, weight[None], prior, penalties)
    design = np.vstack([np.ones(len(y)), X.T])
    logits = coefficients @ design
    losses = (
        compute_logit_losses(logits, y) @ weight + (penalties * (coefficients - prior) ** 2).sum(axis=1) / 2
    )
    fits = []
    for index, p in enumerate(expit(logits)):
        is_free = np.append(True, coefficients[index, 1:] > 0)
        curvature = compute_hessian(p, design[is_free].T, weight) / penalties[index, is_free]
        complexity = np.linalg.slogdet(np.eye(is_free.sum()) + curvature).logabsdet / 2
        # A weight held at zero adds no complexity. Its prior is half a normal, hence log 2.
        log_evidence = -losses[index] - complexity - np.log(2) * (~is_free).sum()
        fits.append(PenalisedFit(penalties[index], coefficients[index], log_evidence))
    return fits[np.argmax([fit.log_evidence + LOG_PRIOR_PER_STEP * step for step, fit in enumerate(fits)])]
