"""The numba kernels of `timeline`, in their own module so that cached features need not import numba."""

import numpy as np
from numba import njit

_BLOCK_ROWS = 64  # fits in the CPU cache


@njit(cache=True)
def compute_running_sums(
    values: np.ndarray, decay: np.ndarray, start: np.ndarray, stop: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Sum `values[start:stop]` for each query, multiplying the sum by `decay[row]` before adding a row.

    `order` sorts the queries by `start` and then `stop`, so that each continues from the previous query's sum.
    """
    sums = np.zeros((len(order), values.shape[1]))
    accumulator = np.zeros(values.shape[1])
    accumulator_start = -1
    row = -1
    for query in order:
        if start[query] != accumulator_start:
            accumulator_start = start[query]
            row = accumulator_start
            accumulator[:] = 0
        while row < stop[query]:
            for column in range(len(accumulator)):
                accumulator[column] = accumulator[column] * decay[row] + values[row, column]
            row += 1
        sums[query] = accumulator
    return sums


@njit(cache=True)
def stack_ratio_terms(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Transpose and concatenate `numerators` and `denominators`, whose shape is (statistics, games).

    If either term of a statistic is NaN, both are set to 0.
    """
    statistic_count, row_count = numerators.shape
    terms = np.zeros((row_count, 2 * statistic_count), np.float32)
    for block in range(0, row_count, _BLOCK_ROWS):
        for statistic in range(statistic_count):
            for row in range(block, min(block + _BLOCK_ROWS, row_count)):
                numerator = numerators[statistic, row]
                denominator = denominators[statistic, row]
                if not np.isnan(numerator + denominator):
                    terms[row, statistic] = numerator
                    terms[row, statistic_count + statistic] = denominator
    return terms
