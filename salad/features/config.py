"""The `features` section of a config, and the patterns that select a feature set's columns."""

import fnmatch
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from salad.utils.config_section import ConfigKeyError, ConfigSection, reject_unknown_keys
from salad.utils.errors import ConfigError, suggest_choice
from salad.utils.workspace import get_shipped_directory
from salad.utils.yaml_files import read_yaml

ShotModelName = Literal["empirical", "empirical_paper", "parametric", "logistic", "boosted"]
NON_NEGATIVE_WEIGHTS = ("drift_per_game", "variance_in_autumn", "summer_keeps")
MAX_LAG_GAMES = 100
OPT_IN_FAMILIES = ("extra", "market")  # only a pattern that names one of these selects its features
# The weight groups in each module's cache keys, so that changing a weight invalidates few entries.
# An unlisted module depends on every weight.
WEIGHT_DEPENDENCIES = {
    "families.team": [],
    "families.rating": ["k"],
    "families.rest": ["fatigue"],
    "families.roster": ["war", "value"],
    "families.goalie": ["goalie"],
    "projected": [],
    "skater_rates": [],
    "skater_ratings": ["war.box_score_prior"],
}


@cache
def load_default_weights() -> dict[str, Any]:
    """Return the default rating weights from `configs/weights/ratings.yaml`."""
    return read_yaml(get_shipped_directory("configs") / "weights" / "ratings.yaml")


def key_by_feature_name(weights: dict[str, float]) -> dict[str, float]:
    """Return `weights` keyed by feature name, so that `goals_decay100` becomes `goals.decay100`.

    Config keys cannot contain dots, which separate the segments of a key path.
    """
    return {name.replace("_decay", ".decay"): weight for name, weight in weights.items()}


class FeatureFileConfig(ConfigSection):
    """A user feature file: its `path`, the `lag` in games by which its rows are shifted, and its default value."""

    path: Path
    lag: int | None = Field(None, ge=0, le=MAX_LAG_GAMES)
    fill: float | None = Field(None, allow_inf_nan=False)
    """The value of a blank cell, and of a game without a row. By default these are missing, and imputed."""


class FeatureConfig(ConfigSection):
    """The `features` config section: shot models, excluded features, user features and rating weights."""

    expected_goals: list[ShotModelName] = Field(default_factory=list)
    average_expected_goals: bool = False
    """Whether team and goalie ratings use the mean of the shot models in `expected_goals`, instead of the first."""
    market: bool = False
    """Whether to add the `market` family, whose features are prices."""
    exclude: list[str] = Field(default_factory=list)
    functions: list[str | Callable] = Field(default_factory=list)
    files: list[FeatureFileConfig] = Field(default_factory=list)
    weights: dict[str, Any] = Field(default_factory=load_default_weights)

    @field_validator("files", mode="before")
    @classmethod
    def _normalise_files(cls, value: Any) -> Any:
        """Convert each bare path in `value` to a mapping with a `path` key."""
        if not isinstance(value, list):
            return value
        return [file if isinstance(file, dict) else {"path": file} for file in value]

    @field_validator("weights")
    @classmethod
    def _apply_default_weights(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        """Merge the partial `overrides` into the default weights."""
        return _merge_weights(load_default_weights(), overrides)

    @property
    def producers(self) -> list[str]:
        """The distinct shot models in `expected_goals`, in order."""
        return list(dict.fromkeys(self.expected_goals))

    def get_weight_dependencies(self, module: str) -> list[Any]:
        """Return the weight groups that the cached results of the dotted `module` depend on."""
        key_paths = WEIGHT_DEPENDENCIES.get(module.removeprefix(f"{__package__}."), list(self.weights))
        return [reduce(getitem, key_path.split("."), self.weights) for key_path in key_paths]


def _merge_weights(defaults: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge `overrides` into the nested `defaults`, raising `ConfigKeyError` for an invalid key or value."""
    reject_unknown_keys(overrides, list(defaults))
    weights = dict(defaults)
    for key, value in overrides.items():
        if isinstance(defaults[key], dict):
            if not isinstance(value, dict):
                raise ConfigKeyError(key, f"it must be a mapping with the keys {', '.join(defaults[key])}.")
            try:
                value = _merge_weights(defaults[key], value)
            except ConfigKeyError as error:
                raise ConfigKeyError(f"{key}.{error.key}", str(error)) from None
        elif type(value) not in (int, float) or not math.isfinite(value):
            raise ConfigKeyError(key, f"it must be a number, not {value!r}.")
        elif key in NON_NEGATIVE_WEIGHTS and value < 0:
            raise ConfigKeyError(key, f"it cannot be negative, but is {value!r}.")
        weights[key] = value
    return weights


def expand_set_entry(entry: str, sets: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the patterns of the set that `entry` names, recursively, or `[entry]` if it is not in `sets`."""
    if entry not in sets:
        return [entry]
    other_sets = {name: entries for name, entries in sets.items() if name != entry}  # prevents cycles
    return [pattern for child in sets[entry] for pattern in expand_set_entry(child, other_sets)]


def select_columns(columns: Sequence[str], patterns: Sequence[str], key: str) -> list[str]:
    """Return the `columns` that match the glob `patterns`, in pattern order. `{a,b}` matches a or b.

    A pattern without a match raises `ConfigError`, which names the config `key`.
    """
    column_set = set(columns)
    expanded_patterns = [expanded for pattern in patterns for expanded in _expand_braces(pattern)]
    selected = []
    for pattern in expanded_patterns:
        matches = [pattern] if pattern in column_set else fnmatch.filter(columns, pattern)
        for family in OPT_IN_FAMILIES:
            if family not in pattern:
                matches = [name for name in matches if f".{family}." not in name]
        if not matches:
            raise ConfigError(f"{key}: no feature matches '{pattern}'. {suggest_choice(pattern, columns)}")
        selected += matches
    return list(dict.fromkeys(selected))


def _expand_braces(pattern: str) -> list[str]:
    """Apply brace expansion to `pattern`, so that `a.{b,c}` gives `a.b` and `a.c`."""
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    prefix = pattern[: braces.start()]
    suffix = pattern[braces.end() :]
    alternatives = [alternative.strip() for alternative in braces[1].split(",")]
    return [
        expanded for alternative in alternatives for expanded in _expand_braces(prefix + alternative + suffix)
    ]
