"""YAML loading and dumping for configs, feature sets and sweeps."""

import re
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import yaml

from salad.utils.errors import ConfigError
from salad.utils.text import decode_text

MAX_FILE_BYTES = 1_000_000
MAX_NODE_COUNT = 100_000  # aliases can expand a small file to billions of nodes
UNWRAPPED_WIDTH = 10**6
_SCIENTIFIC_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")


class _Loader(yaml.SafeLoader):
    """A safe YAML loader that rejects duplicate keys and oversized documents."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        """Construct a dict, rejecting a duplicate key, which would silently replace the first value."""
        seen = set()
        for key, _ in node.value:
            name = str(key.value)
            if name in seen:
                raise yaml.MarkedYAMLError(problem=f"'{name}' appears twice", problem_mark=key.start_mark)
            if name.startswith("\N{NO-BREAK SPACE}"):  # YAML reads it as part of the key, not as indentation
                raise yaml.MarkedYAMLError(
                    problem="it is indented with no-break spaces. Use spaces", problem_mark=key.start_mark
                )
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_document(self, node: yaml.Node) -> Any:
        """Construct a document, unless it exceeds `MAX_NODE_COUNT` nodes with its aliases expanded."""
        nodes = [node]
        for parent in nodes:  # the list grows as it is walked
            if isinstance(parent, yaml.MappingNode):
                nodes += [value for _, value in parent.value]
            elif isinstance(parent, yaml.SequenceNode):
                nodes += parent.value
            if len(nodes) > MAX_NODE_COUNT:
                raise yaml.YAMLError(f"it holds over {MAX_NODE_COUNT:,} values, the limit")
        return super().construct_document(node)


class _Dumper(yaml.CSafeDumper):
    """A safe YAML writer that also takes paths and numpy's numbers."""


# PyYAML alone reads 1e-4 as text.
for _yaml_class in (_Loader, _Dumper):
    _yaml_class.add_implicit_resolver("tag:yaml.org,2002:float", _SCIENTIFIC_NUMBER, list("-+.0123456789"))
_Dumper.add_multi_representer(PurePath, lambda dumper, path: dumper.represent_str(str(path)))
for _number_type in (np.float32, np.float64, np.int32, np.int64):
    _Dumper.add_representer(_number_type, lambda dumper, number: dumper.represent_data(number.item()))


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML file of keys and values, or raise a `ConfigError` that says what is wrong with it."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB, the limit for a YAML file.")
    document = parse_yaml(decode_text(content), str(path))
    if not isinstance(document, dict):
        raise ConfigError(
            f"{path} must hold keys and values, with a space after each colon, as in 'seed: 3'."
        )
    return document


def parse_yaml(text: str, origin: str) -> Any:
    """Parse YAML text, or raise a `ConfigError` that names the line and `origin`, where the text came from."""
    try:
        return yaml.load(text, _Loader)
    except Exception as error:  # a bad date or tag raises whatever its Python type does
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or error
        message = f"{origin}{line}: not valid YAML: {problem}."
        context = str(getattr(error, "context", ""))
        if "alias" in context or "flow" in context:
            message += " Put quotes around a pattern that starts with * or {."
        elif r"'\t'" in message:
            message += " YAML does not allow tabs. Use spaces."
        raise ConfigError(message) from None


def dump_yaml(value: Any, inline: bool = False) -> str:
    """Return YAML text that `parse_yaml` reads back as `value`. With `inline`, the text is a single line."""
    if not inline:
        return yaml.dump(value, Dumper=_Dumper, sort_keys=False)
    # Inside a list, a lone number or word gets no end-of-document marker.
    in_list = yaml.dump(
        [value], Dumper=_Dumper, sort_keys=False, default_flow_style=True, width=UNWRAPPED_WIDTH
    )
    return in_list.removeprefix("[").removesuffix("]\n")
