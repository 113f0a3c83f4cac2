"""Constrained types for estimator parameters, such as `Count` and `Share`, and their validation."""

import inspect
from functools import cache
from typing import Annotated, Any, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from salad.utils.config_section import ConfigKeyError, reject_booleans

Count = Annotated[int, Field(ge=1)]
Depth = Annotated[int, Field(ge=1, le=10)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=1)]
ProperShare = Annotated[float, Field(gt=0, lt=1)]


def validate_parameters(estimator: type, parameters: dict[str, Any]) -> dict[str, Any]:
    """Return `parameters` converted to the types that annotate the constructor of `estimator`.

    An invalid value raises `ConfigKeyError`. A parameter without an annotation is returned unchanged.
    """
    constructor = inspect.getattr_static(estimator, "__init__")
    annotations = get_type_hints(constructor, include_extras=True)
    reject_booleans(parameters, annotations)
    converted = {}
    for key, value in parameters.items():
        try:
            converted[key] = (
                _get_type_adapter(annotations[key]).validate_python(value) if key in annotations else value
            )
        except ValidationError as error:
            raise ConfigKeyError(key, f"{error.errors()[0]['msg']}, not {value!r}.") from None
    return converted


@cache
def _get_type_adapter(annotation: Any) -> TypeAdapter:
    """Return a pydantic `TypeAdapter` for `annotation`, cached because construction is slow."""
    return TypeAdapter(annotation)
