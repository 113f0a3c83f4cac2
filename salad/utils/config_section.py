"""The base class of config and sweep-file sections, and the formatting of their validation errors."""

from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from salad.utils.errors import suggest_choice


class ConfigKeyError(ValueError):
    """A validation error in one `key` of a section. `format_validation_error` prefixes the section's path."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


class ConfigSection(BaseModel):
    """An immutable section of a config or sweep file, which rejects unknown keys."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        """Reject unknown keys, unless the section allows extra keys, and booleans in non-boolean fields."""
        if isinstance(values, dict):
            if cls.model_config.get("extra") != "allow":
                reject_unknown_keys(values, list(cls.model_fields))
            types = {key: field.annotation for key, field in cls.model_fields.items()}
            reject_booleans(values, types)
        return values


def reject_unknown_keys(values: dict, known_keys: list[str]) -> None:
    """Raise `ConfigKeyError`, with a suggestion, for the first key of `values` that is not among `known_keys`."""
    for key in values:
        if key not in known_keys:
            raise ConfigKeyError(str(key), f"unknown key. {suggest_choice(str(key), known_keys)}")


def reject_booleans(values: dict, types: dict[str, Any]) -> None:
    """Raise `ConfigKeyError` for a key whose value is a boolean although its type in `types` is not.

    YAML reads yes, no, on and off as booleans, which would otherwise be coerced to the numbers 1 and 0.
    """
    for key, value in values.items():
        if isinstance(value, bool) and key in types:
            allowed_types = (types[key], *get_args(types[key]))
            if bool not in allowed_types:
                raise ConfigKeyError(key, "expected a number or a quoted string, not a boolean.")


def format_validation_error(error: ValidationError) -> str:
    """Format the first validation failure in `error`, prefixed with the dotted path of its key."""
    first_error = error.errors()[0]
    keys = [str(key) for key in first_error["loc"]]
    cause = first_error.get("ctx", {}).get("error")
    if isinstance(cause, ConfigKeyError):
        return f"{'.'.join([*keys, cause.key])}: {cause}"
    key_path = ".".join(keys)
    if first_error["type"] == "missing":
        return f"{key_path} is missing."
    needs_mapping = first_error["type"] in ("model_type", "dict_type")
    problem = "Input should be a mapping" if needs_mapping else first_error["msg"]
    return f"{key_path}: {problem}, not {first_error['input']!r:.80}."
