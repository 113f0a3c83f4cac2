"""Newton solvers for penalised and constrained logistic regression, and the thread limit for linear algebra.

"Gradient" is the gradient of the log likelihood, and "Hessian" is the negated Hessian of the log likelihood.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy.special import expit
from threadpoolctl import ThreadpoolController

MAX_ITERATIONS = 50
TOLERANCE = 1e-8  # on the squared Newton decrement per unit of weight
MIN_VARIANCE = 1e-12
MAX_STEP_SIZE = 2.0  # the maximum change of a coefficient per iteration of `fit_ridge_logistic`

NewtonStep = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""A function from the current coefficients, and the gradient and Hessian there, to the next coefficients."""


def compute_weighted_gram(design: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return X'WX, where X is `design` and W is the diagonal matrix of `weight`."""
    scaled = design * np.sqrt(weight)[:, None]
    return scaled.T @ scaled


def compute_gradient(
    p: np.ndarray, design: np.ndarray, y: np.ndarray, weight: np.ndarray | float = 1
) -> np.ndarray:
    """Return the gradient of the logistic log likelihood of `y` at the predicted probabilities `p`."""
    return (weight * (y - p)) @ design


def compute_hessian(p: np.ndarray, design: np.ndarray, weight: np.ndarray | float = 1) -> np.ndarray:
    """Return the negated Hessian of the logistic log likelihood at the predicted probabilities `p`."""
    variance = np.maximum(p * (1 - p), MIN_VARIANCE)
    return compute_weighted_gram(design, weight * variance)


def solve_newton(
    design: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    start: np.ndarray,
    step: NewtonStep,
    hessian: np.ndarray | None = None,
    reuses: int = 1,
) -> np.ndarray:
    """Return logistic regression coefficients, iterating `step` from `start` until convergence.

    A precomputed `hessian` near `start` is used for the first `reuses` iterations.
    """
    coefficients = start
    for iteration in range(MAX_ITERATIONS):
        p = expit(design @ coefficients)
        if hessian is None or iteration >= reuses:
            hessian = compute_hessian(p, design, weight)
        gradient = compute_gradient(p, design, y, weight)
        delta = step(coefficients, gradient, hessian) - coefficients
        coefficients = coefficients + delta
        if delta @ hessian @ delta <= TOLERANCE * weight.sum():
            break
    return coefficients


def fit_constrained_logistic(
    X: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    prior: np.ndarray,
    strength: np.ndarray | float,
    max_shares: np.ndarray | None = None,
) -> np.ndarray:
    """Fit a logistic regression with non-negative slopes and an L2 penalty centred on `prior`.

    The result, like `prior`, is the intercept followed by one slope per column of `X`. The penalty on each
    coefficient is `strength / 2 * (coefficient - prior) ** 2`. `max_shares` bounds each slope's share of their sum.
    """
    penalty = np.diag(np.broadcast_to(strength, prior.shape))
    slope_count = X.shape[1]
    slope_selector = np.eye(slope_count + 1)[1:]
    constraints = slope_selector
    if max_shares is not None:
        share_constraints = np.outer(max_shares, slope_selector.sum(axis=0)) - slope_selector
        constraints = np.vstack([slope_selector, share_constraints[max_shares < 1]])

    def take_step(current: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        linear_term = gradient + hessian @ current + penalty @ prior
        coefficients, is_active = _minimise_quadratic(hessian + penalty, linear_term, constraints)
        slopes = np.where(is_active[:slope_count], 0, coefficients[1:].clip(0))  # exact zeros
        return np.append(coefficients[0], slopes)

    design = np.column_stack([np.ones(len(X)), X])
    return solve_newton(design, y, weight, prior, take_step)


def _minimise_quadratic(
    hessian: np.ndarray, linear_term: np.ndarray, constraints: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise `x'Hx / 2 - linear_term'x` subject to `constraints @ x >= 0`. Return x and the active constraints.

    The Lagrange multipliers are the solution of a non-negative least-squares problem.
    """
    from scipy.optimize import nnls  # slow to import, and most commands fit nothing

    cholesky = np.linalg.cholesky(hessian)
    scaled_constraints = np.linalg.solve(cholesky, constraints.T)
    scaled_optimum = np.linalg.solve(cholesky, linear_term)
    multipliers, _ = nnls(scaled_constraints, -scaled_optimum)
    return np.linalg.solve(cholesky.T, scaled_optimum + scaled_constraints @ multipliers), multipliers > 0


def fit_ridge_logistic(design: np.ndarray, y: np.ndarray, prior: np.ndarray, strength: float) -> np.ndarray:
    """Fit an unconstrained logistic regression on `design`, with an L2 penalty centred on `prior`.

    The penalty on each coefficient is `strength / 2 * (coefficient - prior) ** 2`. No intercept is added.
    """

    def take_step(current: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        penalised_hessian = hessian + strength * np.eye(len(current))
        penalised_gradient = gradient - strength * (current - prior)
        delta = np.linalg.solve(penalised_hessian, penalised_gradient)
        return current + delta / max(1, np.abs(delta).max() / MAX_STEP_SIZE)

    return solve_newton(design, y, np.ones(len(y)), prior, take_step)


def limit_to_one_thread() -> AbstractContextManager:
    """Return a context manager that limits BLAS and OpenMP to one thread.

    Folds run in parallel, and results must not depend on the core count. Unlike `threadpool_limits(1)`, this scans
    the loaded libraries only on the first call.
    """
    return _get_threadpool_controller().limit(limits=1)


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()
