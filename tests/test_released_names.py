"""Names and parameters that a released manual has shown must keep working."""

import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

import salad

LINES = (Path(__file__).parent / "released_names.txt").read_text(encoding="utf-8").splitlines()
RELEASED_PARAMETERS = {
    name: parameters for name, *parameters in (line.split() for line in LINES if not line.startswith("#"))
}


@pytest.mark.parametrize("name", RELEASED_PARAMETERS)
def test_released_name_keeps_its_parameters_in_order(name):
    exported = resolve_name(name)
    assert callable(exported) or name.rpartition(":")[2].isupper()
    if expected := RELEASED_PARAMETERS[name]:
        parameters = inspect.signature(exported).parameters
        assert set(expected) <= set(parameters)
        positional = [key for key, value in parameters.items() if value.kind is value.POSITIONAL_OR_KEYWORD]
        assert positional[: len(expected)] == expected[: len(positional)]


def test_every_export_is_listed_as_released():
    assert {f"salad:{name}" for name in salad.__all__} <= RELEASED_PARAMETERS.keys()
