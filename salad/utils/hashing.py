"""Short hashes of values, library versions and source code, which serve as the keys of cached results."""

import hashlib
import json
import re
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

LIBRARIES = (
    "numpy",
    "pandas",
    "scipy",
    "scikit-learn",
    "scikit-fuzzy",
    "numba",
    "pyarrow",
    "catboost",
    "xgboost",
    "xgboost-cpu",
    "tensorflow",
    "tensorflow-cpu",
)
DIGEST_LENGTH = 24
DIGEST_PATTERN = f"[0-9a-f]{{{DIGEST_LENGTH}}}"  # a regular expression that matches any digest
_ROOT = Path(__file__).parents[2]
# A dotted name of one of Salad's modules, and the names that are imported from it, if any.
_MODULE_REFERENCE = re.compile(r"\b(salad(?:\.\w+)+|salad(?= import))(?: import (\([^)]*\)|.*))?")


def hash_values(*parts: object) -> str:
    """Return a short hash of JSON-like values, dates and paths, which is the same in every process."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


@cache
def get_library_versions() -> dict[str, str]:
    """Return the installed versions of Python and of the libraries that models and cached numbers depend on."""
    versions = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


@cache
def hash_module_code(module: str) -> str:
    """Return a hash of the library versions and of the source of `module` and every Salad module that it uses."""
    sources = [_read_module_source(name) for name in sorted(find_module_dependencies(module))]
    return hash_values(get_library_versions(), sources)


def find_module_dependencies(module: str) -> set[str]:
    """Return `module` and every Salad module that it imports or names in a registry, directly or indirectly."""
    visited: set[str] = set()
    unvisited = {module}
    while unvisited:
        visited |= unvisited
        referenced = {other for name in unvisited for other in _find_referenced_modules(name)}
        unvisited = referenced - visited
    return visited


@cache
def _find_referenced_modules(module: str) -> list[str]:
    """Return a module's own package and the Salad modules that its source names.

    The source is searched as text, which is quicker than parsing it and also finds the entries of registries.
    """
    package = module.rpartition(".")[0]
    candidates = [package]
    for dotted_name, imported in _MODULE_REFERENCE.findall(_read_module_source(module)):
        candidates.append(dotted_name)
        candidates += [f"{dotted_name}.{name}" for name in re.findall(r"\b[a-z_]+\b", imported)]
    return [name for name in candidates if "." in name and _find_module_file(name)]


@cache
def _read_module_source(module: str) -> str:
    """Return the source code of one of Salad's modules, or an empty string if there is no such module."""
    file = _find_module_file(module)
    return file.read_text(encoding="utf-8") if file else ""


@cache
def _find_module_file(module: str) -> Path | None:
    """Return the file of one of Salad's modules or packages without importing it, or None if there is none."""
    stem = _ROOT.joinpath(*module.split("."))
    for file in (stem.with_suffix(".py"), stem / "__init__.py"):
        if file.is_file():
            return file
    return None
