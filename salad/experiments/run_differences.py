"""The differences between two runs in their configs, data, code and libraries."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from salad.evaluation.runs import Run
from salad.models.registry import KINDS
from salad.utils.yaml_files import dump_yaml

# What is compared from the runs' records, besides their configs.
RECORD_KEYS = ("kind", "seasons", "lineups", "data", "code", "files", "libraries")


def diff_runs(first: Run, second: Run) -> pd.DataFrame:
    """Return a row for each config or record key whose value differs between `first` and `second`."""
    rows = _diff_mappings(_get_comparable_values(first), _get_comparable_values(second), prefix="")
    return pd.DataFrame(rows, columns=["key", "first", "second"], dtype="str")


def _get_comparable_values(run: Run) -> dict[str, Any]:
    """Return the config of `run` without its name, merged with the `RECORD_KEYS` of its record."""
    config = {key: value for key, value in run.record["settings"].items() if key != "name"}
    # To a scikit-learn estimator 1 may be a count and 1.0 a share, so only built-in estimators are normalised.
    models = {
        name: _normalise_integral_floats(model) if model["kind"] in KINDS else model
        for name, model in config["models"].items()
    }
    record = {key: run.record[key] for key in RECORD_KEYS if key in run.record}
    return _normalise_integral_floats(config) | {"models": models} | record


def _normalise_integral_floats(value: Any) -> Any:
    """Return `value` with nested floats such as 300.0 converted to int, undoing the coercion by validation."""
    if isinstance(value, dict):
        return {key: _normalise_integral_floats(entry) for key, entry in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _diff_mappings(
    first: dict[str, Any], second: dict[str, Any], prefix: str
) -> Iterator[tuple[str, str, str]]:
    """Yield the dotted key and both formatted values wherever `first` and `second` differ, recursively."""
    for key in first | second:
        if isinstance(first.get(key), dict) and isinstance(second.get(key), dict):
            yield from _diff_mappings(first[key], second[key], f"{prefix}{key}.")
            continue
        first_text = _format_value(first, key)
        second_text = _format_value(second, key)
        if first_text != second_text:
            yield prefix + key, first_text, second_text


def _format_value(values: dict[str, Any], key: str) -> str:
    """Format `values[key]` as one line, or return "" if `key` is absent."""
    value = values.get(key, "")
    return value if isinstance(value, str) else dump_yaml(value, inline=True)
