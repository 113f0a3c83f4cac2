"""Compass search over the numbers of a config, which `nudge` selects.

From a tuned start with dozens of numbers, it gains more in the same number of trials than Optuna's CMA-ES or TPE.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from salad.utils.errors import ConfigError, suggest_choice

NUDGE_SIGNIFICANT_DIGITS = 3
type NumericValues = dict[str, float]


def select_search_parameters(
    config_values: Mapping[str, Any], steps: Mapping[str, float]
) -> tuple[NumericValues, NumericValues]:
    """Return the initial value and the step of each number in `config_values` under a key of `steps`.

    The longest matching key determines the step. A number is excluded if it or its step is zero.
    """
    numbers = dict(_flatten_numeric_values(config_values, prefix=""))
    step_by_key: NumericValues = {}
    for section in sorted(steps, key=len):
        matching_keys = [key for key in numbers if f"{key}.".startswith(f"{section}.")]
        if not matching_keys:
            raise ConfigError(
                f"nudge.{section}: the config has no number there. {suggest_choice(section, numbers)}"
            )
        step_by_key |= dict.fromkeys(matching_keys, steps[section])
    start = {key: value for key, value in numbers.items() if value and step_by_key.get(key)}
    if not start:
        raise ConfigError("nudge: every number under it is zero, or has a step of zero.")
    return start, {key: step_by_key[key] for key in start}


def _flatten_numeric_values(config_values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    """Yield the dotted key and the value of every number in `config_values`, recursively."""
    for key, value in config_values.items():
        if isinstance(value, Mapping):
            yield from _flatten_numeric_values(value, f"{prefix}{key}.")
        elif type(value) in (int, float):
            yield f"{prefix}{key}", value


def run_compass_search(
    start: NumericValues,
    steps: NumericValues,
    start_loss: float,
    objective: Callable[[NumericValues, str], float],
    trials: int,
    seed: int,
) -> None:
    """Minimise `objective` in at most `trials` calls, passing the values changed from `start` and the latest key.

    Each value in turn is multiplied by 1 plus its step or, if that does not reduce the loss, divided by it. The better
    value is retained. If neither reduces the loss, the step is halved.
    """
    rng = np.random.default_rng(seed)
    steps = dict(steps)
    best = dict(start)
    best_loss = start_loss
    evaluated = [best]
    while steps:
        for key in rng.permutation(list(steps)).tolist():
            values = [value for value in _get_neighbours(best[key], steps[key]) if value != best[key]]
            if not values:  # the step is below the rounding precision
                del steps[key]
                continue
            for value in values:
                candidate = best | {key: value}
                if candidate in evaluated:
                    continue
                if len(evaluated) > trials:
                    return
                evaluated.append(candidate)
                changes = {name: number for name, number in candidate.items() if number != start[name]}
                loss = objective(changes, key)
                if loss < best_loss:
                    best = candidate
                    best_loss = loss
                    break
            else:
                steps[key] /= 2


def _get_neighbours(value: float, step: float) -> list[float]:
    """Return `value` multiplied and divided by `1 + step`, rounded, and as integers if `value` is one."""
    scaled = [value * (1 + step), value / (1 + step)]
    if isinstance(value, int):
        return [round(number) for number in scaled]
    return [float(f"{number:.{NUDGE_SIGNIFICANT_DIGITS}g}") for number in scaled]
