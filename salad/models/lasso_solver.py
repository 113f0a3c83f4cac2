"""Cross-validated elastic-net logistic regression with glmnet's objective, solved by an active-set method.

Game probabilities stay near 0.5, so a quarter of the Gram matrix is a tight upper bound on the Hessian for every
penalty, and one pass over the data is two float32 products for the whole path. Column 0 of a design matrix is the
intercept.

Coordinate descent converges slowly on nearly collinear columns, such as a stacker's. An active-set method does not,
and adjacent penalties share most of a Cholesky factor. A column is active if its coefficient is non-zero.
"""

import numpy as np
from numba import njit

from salad.numerics.losses import compute_logit_losses
from salad.numerics.solvers import compute_weighted_gram, solve_newton

# A penalty's fit has converged when the root mean square change in its logits from one pass to the next is below this.
PATH_TOLERANCE = 2e-3
MAX_PASSES = 50
MIN_L1_RATIO = 1e-3  # no finite ridge penalty zeroes a coefficient, so the path starts as if from this mix
MIN_VARIANCE = 1e-9
MAX_OUTCOME_VARIANCE = 0.25  # p * (1 - p) at a probability of one half
DAMPING = 1e-7  # on the step, not the solution: keeps the factor defined when columns are collinear
KKT_TOLERANCE = 1e-10  # a column becomes active only if its gradient exceeds its penalty by this much
MAX_ITERATIONS_PER_COLUMN = 20


def fit_cross_validated(
    design: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    fold: np.ndarray,
    penalty_ratios: np.ndarray,
    l1_ratio: float,
) -> tuple[np.ndarray, float]:
    """Choose a logistic regression's penalty by cross-validation, and return its coefficients and that penalty.

    `fold` numbers each row's fold. The candidates are `penalty_ratios` times the penalty that zeroes every slope.
    """
    weight = weight / weight.sum()
    design_float64 = design.astype(np.float64)
    rows_by_fold = [np.flatnonzero(fold == fold_index) for fold_index in range(fold.max() + 1)]
    fold_grams = [compute_weighted_gram(design_float64[rows], weight[rows]) for rows in rows_by_fold]
    gram = np.sum(fold_grams, axis=0)

    gradient_without_slopes = (weight * (y - weight @ y)) @ design_float64
    max_gradient = np.abs(gradient_without_slopes[1:] / _compute_penalty_scales(gram)[1:]).max()
    penalties = penalty_ratios * max_gradient / max(l1_ratio, MIN_L1_RATIO)

    losses = np.zeros(len(penalties))
    for fold_index, test in enumerate(rows_by_fold):
        train = np.flatnonzero(fold != fold_index)
        total_weight = weight[train].sum()
        train_gram = (gram - fold_grams[fold_index]) / total_weight
        path = _fit_path(
            design[train], y[train], weight[train] / total_weight, train_gram, penalties, l1_ratio
        )
        logits = design[test] @ path.T.astype(np.float32)
        losses += weight[test].astype(np.float32) @ compute_logit_losses(
            logits, y[test, None].astype(np.float32)
        )
    best_penalty = penalties[losses.argmin()]
    return _fit_by_newton(design_float64, y, weight, gram, best_penalty, l1_ratio), best_penalty


def _compute_penalty_scales(gram: np.ndarray) -> np.ndarray:
    """Return each coefficient's penalty factor, which is its column's standard deviation according to `gram`.

    The intercept gets 0, and a constant column gets a factor large enough to keep it inactive.
    """
    variance = np.diag(gram) - gram[0] ** 2
    scales = np.sqrt(np.where(variance > MIN_VARIANCE, variance, 1 / MIN_VARIANCE**2))
    scales[0] = 0
    return scales


def _fit_path(
    design: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    gram: np.ndarray,
    penalties: np.ndarray,
    l1_ratio: float,
) -> np.ndarray:
    """Return a row of coefficients for each of `penalties`, by iteratively minimising a quadratic upper bound."""
    hessian_bound = MAX_OUTCOME_VARIANCE * gram
    scales = _compute_penalty_scales(gram)
    weighted_design = design * weight.astype(np.float32)[:, None]
    gradient_at_zero = ((y - 0.5).astype(np.float32) @ weighted_design).astype(np.float64)
    path = np.zeros((len(penalties), len(gram)))
    gradients = np.tile(gradient_at_zero, (len(penalties), 1))
    unconverged = np.arange(len(penalties))
    for _ in range(MAX_PASSES):
        current = path[unconverged]
        step = (
            solve_path(hessian_bound, gradients, current, penalties[unconverged], l1_ratio, scales) - current
        )
        path[unconverged] += step
        mean_squared_change = ((step @ gram) * step).sum(axis=1)
        unconverged = unconverged[mean_squared_change > PATH_TOLERANCE**2]
        if not unconverged.size:
            break
        half_logits = (path[unconverged] / 2).astype(np.float32) @ design.T
        # expit(z) = (1 + tanh(z / 2)) / 2, and numpy's tanh is several times as fast.
        gradients = gradient_at_zero - np.tanh(half_logits, out=half_logits) @ weighted_design / 2
    return path


def _fit_by_newton(
    design: np.ndarray, y: np.ndarray, weight: np.ndarray, gram: np.ndarray, penalty: float, l1_ratio: float
) -> np.ndarray:
    """Return the coefficients for `penalty` by Newton's method, which converges even if the bound is loose."""
    penalties = np.array([penalty])
    scales = _compute_penalty_scales(gram)

    def take_penalised_step(current: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        return solve_path(hessian, gradient[None], current[None], penalties, l1_ratio, scales)[0]

    start = np.zeros(len(gram))
    return solve_newton(design, y, weight, start, take_penalised_step, hessian=MAX_OUTCOME_VARIANCE * gram)


@njit(cache=True, fastmath=True, error_model="numpy")
def solve_path(
    hessian: np.ndarray,
    gradients: np.ndarray,
    starts: np.ndarray,
    penalties: np.ndarray,
    l1_ratio: float,
    scale: np.ndarray,
) -> np.ndarray:
    """Solve one elastic-net quadratic problem for each penalty, and return a row of coefficients for each.

    With d = b - start, the coefficients b minimise d'Hd / 2 - gradient'd + penalty * net(scale * b), where
    net(v) is l1_ratio * sum(|v|) + (1 - l1_ratio) * sum(v ** 2) / 2. `gradients` and `starts` have a row for each
    penalty.
    """
    column_count = len(hessian)
    solutions = np.zeros((len(penalties), column_count))
    coefficients = np.zeros(column_count)
    sign = np.zeros(column_count)  # 0 for a column that is not active
    linear_term = np.zeros(column_count)
    active = np.zeros(column_count, np.int64)  # its first `active_count` entries are the active columns
    active_count = 0
    optimum = np.zeros(column_count)  # of the active columns, in their order, if each kept its sign
    cholesky = np.zeros(
        (column_count, column_count)
    )  # of the active columns; its first `factored_count` rows are up to date
    factored_count = 0
    for k in range(len(penalties)):
        l1 = penalties[k] * l1_ratio
        l2 = penalties[k] * (1 - l1_ratio)
        if l2 > 0:  # the ridge is part of the factor, and has changed
            factored_count = 0
        for j in range(column_count):
            linear_term[j] = (
                gradients[k, j]
                + _compute_dot_product(hessian[j], starts[k], column_count)
                + DAMPING * starts[k, j]
            )
        for _ in range(MAX_ITERATIONS_PER_COLUMN * column_count):
            for i in range(factored_count, active_count):
                _extend_cholesky(cholesky, hessian, active, i, DAMPING + l2 * scale[active[i]] ** 2)
            factored_count = active_count
            for i in range(active_count):
                optimum[i] = linear_term[active[i]] - l1 * scale[active[i]] * sign[active[i]]
            _solve_in_place(cholesky, optimum, active_count)

            # Move toward the optimum, until the first penalised coefficient reaches zero and leaves.
            step_length = 1.0
            leaving = -1
            for i in range(active_count):
                j = active[i]
                if l1 * scale[j] > 0 and optimum[i] * sign[j] < 0:
                    length_to_zero = coefficients[j] / (coefficients[j] - optimum[i])
                    if length_to_zero < step_length:
                        step_length = length_to_zero
                        leaving = i
            for i in range(active_count):
                coefficients[active[i]] += step_length * (optimum[i] - coefficients[active[i]])
            if leaving >= 0:
                coefficients[active[leaving]] = 0
                sign[active[leaving]] = 0
                active_count -= 1
                factored_count = leaving
                for i in range(leaving, active_count):
                    active[i] = active[i + 1]
                continue

            # Activate the column whose gradient most exceeds its penalty. If none does, this is the solution.
            max_violation = KKT_TOLERANCE
            entering = -1
            entering_sign = 0.0
            for j in range(column_count):
                if sign[j] == 0:
                    gradient = linear_term[j] - _compute_dot_product(hessian[j], coefficients, column_count)
                    violation = abs(gradient) - l1 * scale[j]
                    if violation > max_violation:
                        max_violation = violation
                        entering = j
                        entering_sign = np.sign(gradient)
            if entering < 0:
                break
            active[active_count] = entering
            sign[entering] = entering_sign
            active_count += 1
        for j in range(column_count):
            solutions[k, j] = coefficients[j]
    return solutions


@njit(cache=True, fastmath=True, inline="always")
def _compute_dot_product(a: np.ndarray, b: np.ndarray, length: int) -> float:
    """Return the dot product of the first `length` entries of two vectors."""
    total = 0.0
    for i in range(length):
        total += a[i] * b[i]
    return total


@njit(cache=True, fastmath=True, error_model="numpy")
def _extend_cholesky(
    cholesky: np.ndarray, hessian: np.ndarray, active: np.ndarray, i: int, ridge: float
) -> None:
    """Fill in row `i` of the lower Cholesky factor of the active columns' Hessian, with `ridge` on its diagonal."""
    row = cholesky[i]
    column = active[i]
    for j in range(i):
        row[j] = (hessian[column, active[j]] - _compute_dot_product(row, cholesky[j], j)) / cholesky[j, j]
    row[i] = np.sqrt(max(hessian[column, column] + ridge - _compute_dot_product(row, row, i), DAMPING))


@njit(cache=True, fastmath=True, error_model="numpy")
def _solve_in_place(cholesky: np.ndarray, values: np.ndarray, size: int) -> None:
    """Replace the first `size` of `values` by the x that solves LL'x = values, where L is the Cholesky factor."""
    for i in range(size):
        values[i] = (values[i] - _compute_dot_product(cholesky[i], values, i)) / cholesky[i, i]
    for i in range(size - 1, -1, -1):
        solved = values[i] / cholesky[i, i]
        values[i] = solved
        for j in range(i):
            values[j] -= cholesky[i, j] * solved
