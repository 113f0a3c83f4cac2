"""Loading of configs: presets, YAML files that extend them, and `key.path=value` overrides.

Merging operates on unvalidated nested dicts. A value of the wrong type is passed through, for validation to report.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from salad.config.schema import Config
from salad.features.config import expand_set_entry
from salad.models.config import UNCHANGED_PRESET, KnownValid, StackConfig, SubModelConfig
from salad.utils import user_code
from salad.utils.config_section import format_validation_error
from salad.utils.errors import ConfigError, suggest_choice
from salad.utils.workspace import get_shipped_directory
from salad.utils.yaml_files import dump_yaml, parse_yaml, read_yaml

type ConfigSource = Config | str | Path
type Overrides = Mapping[str, Any] | Sequence[str] | None
MAX_MERGE_DEPTH = 3  # models.NAME.PARAMETER; deeper values are replaced, not merged
# A run's saved config gives all of these for each set, and then inherits nothing from Salad's own set of that name.
COMPLETE_SET_KEYS = {"features", "components", "importance"}


def list_presets() -> list[str]:
    """Return the sorted names of the built-in configs."""
    return sorted(path.stem for path in get_shipped_directory("configs").glob("*.yaml"))


def load_config(
    source: ConfigSource = "default", overrides: Overrides = None, folder: Path = Path()
) -> Config:
    """Load and validate a config.

    Parameters
    ----------
    source : str, Path or Config, default "default"
        A preset name, a YAML file or a `Config`.
    overrides : mapping or sequence of str, optional
        Values to replace, as ``{"key.path": value}`` or ``["key.path=value"]``.
    folder : Path, default the current directory
        Base of relative paths in `source` and `overrides`. Paths inside a file are relative to that file.

    Returns
    -------
    Config
        The validated config.

    Examples
    --------
    >>> salad.load_config("lean", {"seed": 3}).seed
    3
    """
    if isinstance(source, Config):
        if not overrides:
            return source
        values = source.model_dump()
        origin = source.name
    else:
        values = _read_with_parents(_resolve_config_path(str(source), folder), children=())
        origin = str(source)
    changes = _parse_overrides(overrides)
    values = apply_changes(values, changes, folder)

    is_preset = isinstance(source, str) and source in list_presets()
    estimators_changed = any(str(key_path).startswith(("models", "sets", "stack")) for key_path, _ in changes)
    context = (
        UNCHANGED_PRESET
        if is_preset and not estimators_changed
        else KnownValid(forests=_list_preset_forests())
    )
    try:
        return Config.model_validate(values, context=context)
    except ValidationError as error:
        raise ConfigError(f"Config {origin}: {_format_config_error(error, values)}") from None


@cache
def _list_preset_forests() -> list[dict[str, Any]]:
    """Return the `importance` parameters of the feature sets that every config inherits."""
    sets = [*_read_built_in_sets().values(), *_read_shipped_file("configs", "default")["sets"].values()]
    return [values["importance"] for values in sets if "importance" in values]


@cache
def _read_shipped_file(directory: str, name: str) -> dict[str, Any]:
    """Return the parsed YAML file `name` in a shipped `directory`. Callers must not modify it."""
    return read_yaml(get_shipped_directory(directory) / f"{name}.yaml")


def _read_built_in_sets() -> dict[str, Any]:
    """Return the definition of each feature set in the shipped `features` directory, by name."""
    names = sorted(path.stem for path in get_shipped_directory("features").glob("*.yaml"))
    return {name: deepcopy(_read_shipped_file("features", name)) for name in names}


def format_overrides(overrides: Overrides) -> str:
    """Format overrides as a comma-separated list of `key.path=value`, each as it could be typed after `--set`."""
    texts = [
        f"{key_path}={dump_yaml(user_code.replace_code_with_labels(value), inline=True)}"
        for key_path, value in _parse_overrides(overrides)
    ]
    return ", ".join(texts)


def _parse_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    """Convert `overrides` to pairs of a dotted key path and a value."""
    if isinstance(overrides, Mapping):
        return list(_round_trip_yaml(overrides).items())
    if isinstance(overrides, str):
        overrides = [overrides]
    pairs = []
    for override in overrides or ():
        key_path, separator, value = override.partition("=")
        if not separator or not key_path.strip():
            raise ConfigError(f"--set {override}: write it as key.path=value, as in --set seed=3.")
        pairs.append((key_path.strip(), parse_yaml(value.strip(), f"--set {override}")))
    return pairs


def _round_trip_yaml(value: Any) -> Any:
    """Return `value` after a YAML round trip, as a saved config would load it. Code objects are unchanged."""
    if isinstance(value, Mapping):
        return {key: _round_trip_yaml(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_round_trip_yaml(entry) for entry in value]
    if user_code.is_code(value):
        return value
    try:
        return parse_yaml(dump_yaml(value), "The overrides")
    except yaml.YAMLError:
        raise ConfigError(
            f"An override must be plain data, a function or an estimator, not {value!r:.80}."
        ) from None


def _resolve_config_path(name: str, directory: Path) -> Path:
    """Return the path of the preset `name`, or else of the file `name` relative to `directory`."""
    if name.lower() in list_presets():
        return get_shipped_directory("configs") / f"{name.lower()}.yaml"
    path = resolve_path(name, directory)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a long name)
        yaml_names = [file.name for file in directory.glob("*.y*ml")]
        hint = suggest_choice(name, [*list_presets(), *yaml_names])
        raise ConfigError(f"'{name}' is neither a preset nor a file. {hint}")
    return path


def _read_with_parents(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    """Read the config at `path`, and merge it over the config that it `extends`.

    `children` are the files that extend this one, for cycle detection. A root config inherits the built-in sets.
    """
    if path in children:
        raise ConfigError(f"{path} extends itself, directly or through another file.")
    file_values = {"name": path.stem} | read_yaml(path)
    parent = file_values.pop("extends", None)
    for key in file_values:
        top_key = str(key).partition(".")[0]
        if top_key not in Config.model_fields:
            hint = suggest_choice(str(key), ["extends", *Config.model_fields])
            raise ConfigError(f"Config {path}: {key}: unknown key. {hint}")

    if parent is None:
        inherited = {"sets": _read_built_in_sets()}
    else:
        try:
            parent_path = _resolve_config_path(str(parent), path.parent)
        except ConfigError as error:
            raise ConfigError(f"Config {path}: extends: {error}") from None
        inherited = _read_with_parents(parent_path, (*children, path))
    return apply_changes(inherited, file_values.items(), path.parent)


def _format_config_error(error: ValidationError, values: dict[str, Any]) -> str:
    """Format the first validation failure, with a hint for a missing `extends` or a misspelled name."""
    first_error = error.errors()[0]
    match first_error["loc"]:
        case ("models",) if not values.get("models"):
            return (
                "it has no sub-models. Begin the file with 'extends: default', or list them under 'models'."
            )
        case (section, name, key) if (
            first_error["type"] == "missing"
        ):  # most likely a mistyped sub-model or set
            other_names = [str(other) for other in values[str(section)] if other != name]
            hint = suggest_choice(str(name), other_names)
            hint = hint or "To change a preset, begin the file with 'extends: default'."
            return f"{section}.{name} is new, so it needs '{key}'. {hint}"
    return format_validation_error(error)


def apply_changes(
    values: dict[str, Any], changes: Iterable[tuple[Any, Any]], directory: Path
) -> dict[str, Any]:
    """Return `values` with `changes`, which are pairs of a dotted key path and a value, merged in order.

    Relative paths in `changes` are resolved against `directory`.
    """
    for key_path, value in changes:
        nested_change = value
        for key in reversed(str(key_path).split(".")):
            nested_change = {key: nested_change}
        values = _merge_section(values, nested_change, (), directory, values.get("sets"))
    return values


def resolve_path(name: object, directory: Path) -> Path:
    """Resolve a path that a config gives relative to `directory`, or raise `ConfigError` if it cannot be a path."""
    try:
        return (directory / Path(str(name)).expanduser()).resolve()
    except ValueError, RuntimeError, OSError:
        raise ConfigError(f"{name!r} is not a usable path.") from None


def _merge_section(inherited: dict, change: dict, section: tuple, directory: Path, sets: Any) -> dict:
    """Merge `change` into `inherited`, the config section at the key path `section`.

    `sets` are the feature sets defined so far, which `change` may reference by name.
    """
    merged = dict(inherited)
    if section == ("sets",):
        sets = merged  # a set may reference one defined earlier in the same file
    for key, raw_value in change.items():
        keys = (*section, key)
        value = _expand_short_forms(raw_value, keys, directory, sets)
        if section == ("models",) and value is None:
            if merged.pop(key, None) is None:
                hint = suggest_choice(str(key), map(str, inherited))
                raise ConfigError(f"models.{key}: there is no such sub-model to remove. {hint}")
        elif isinstance(value, dict) and (len(keys) <= MAX_MERGE_DEPTH or keys[0] == "features"):
            retained = _get_inherited_values(inherited.get(key), value, keys, directory)
            merged[key] = _merge_section(retained, value, keys, directory, sets)
        else:
            merged[key] = value
    return merged


def _get_inherited_values(old: Any, new: dict, keys: tuple, directory: Path) -> dict:
    """Return the entries of `old` that still apply after `new` is merged into it at the key path `keys`."""
    if not isinstance(old, dict):
        return {}
    match keys:
        case ("sets", _) if set(new) >= COMPLETE_SET_KEYS:
            return {}
        case ("models", _) | ("stack",) if "kind" in new:
            fields = (StackConfig if keys == ("stack",) else SubModelConfig).model_fields
            if _resolve_reference(new["kind"], directory) != old.get("kind"):
                return {name: old[name] for name in fields if name in old}  # drops the estimator's parameters
    return old


def _expand_short_forms(value: Any, keys: tuple, directory: Path, sets: Any) -> Any:
    """Return the value at `keys` with its short forms written in full, and the user's files as absolute paths."""
    is_single_entry = isinstance(value, str) or user_code.is_code(value)
    entries = [value] if is_single_entry else value
    match keys:
        case ("models", _) | ("stack",) if user_code.is_code(value):
            return {"kind": value}
        case ("models", _, "kind") | ("stack", "kind"):
            return _resolve_reference(value, directory)
        case ("sets", _) if isinstance(value, str):
            return read_yaml(resolve_path(value, directory))
        case ("sets", _) if isinstance(value, list):
            return {"features": value}
        case _ if not isinstance(entries, list):
            return value
        case ("sets", name, "features"):
            return [pattern for entry in entries for pattern in _expand_cyclic_reference(entry, name, sets)]
        case ("inputs",):
            return [resolve_path(entry, directory) for entry in entries]
        case ("features", "functions"):
            return [_resolve_reference(entry, directory) for entry in entries]
        case ("features", "files"):
            return [_resolve_feature_file(entry, directory) for entry in entries]
        case ("features", _):
            return entries
    return value


def _resolve_feature_file(entry: Any, directory: Path) -> Any:
    """Return an entry of `features.files`, which may be a bare path, as a dict whose `path` is absolute."""
    values = entry if isinstance(entry, dict) else {"path": entry}
    if "path" not in values:
        return values
    return values | {"path": resolve_path(values["path"], directory)}


def _expand_cyclic_reference(entry: Any, name: str, sets: Any) -> list:
    """Return `[entry]`, or its current patterns if it would make the feature set `name` cyclic.

    Other references are preserved, so that later changes to those sets propagate. In `key: [key, more]`, `key` expands.
    """
    if not isinstance(entry, str) or not isinstance(sets, dict):
        return [entry]
    entries_by_set = {
        other: [pattern for pattern in definition["features"] if isinstance(pattern, str)]
        for other, definition in sets.items()
        if isinstance(definition, dict) and isinstance(definition.get("features"), list)
    }
    if entry == name:
        return entries_by_set.get(name, [entry])
    is_cyclic = name in expand_set_entry(entry, entries_by_set | {name: [name]})
    return expand_set_entry(entry, entries_by_set) if is_cyclic else [entry]


def _resolve_reference(reference: Any, directory: Path) -> Any:
    """Make the file in a reference like `file.py:name` absolute, and return anything else as it is."""
    if not isinstance(reference, str):
        return reference
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        return reference
    return f"{resolve_path(file, directory)}:{name}"
