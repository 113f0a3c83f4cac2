"""Loading, labelling and fingerprinting of the user-defined classes and functions in a config.

A config specifies such code by a reference (`file.py:name` or `package.module.name`) or, from Python, as the object.
"""

import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from salad.utils.errors import ConfigError, suggest_choice
from salad.utils.hashing import hash_values

# A user's file runs as a module that is named by this prefix and the start of the hash of its source.
_USER_MODULE_PREFIX = "salad_user_"
_MODULE_HASH_LENGTH = 16
_LABEL_HASH_LENGTH = 8
_last_hash_by_input: dict[Path, str] = {}


def is_code(value: Any) -> bool:
    """Return whether `value` is a class, a function or an estimator."""
    return callable(value) or hasattr(value, "fit")


def split_reference(reference: str) -> tuple[str, str]:
    """Split `file.py:name`, `package.module:name` or `package.module.name` into the file or module and the name."""
    separator = ":" if ":" in reference else "."
    source, _, name = reference.rpartition(separator)
    return source, name


def format_label(code: Any) -> str:
    """Return the string that represents `code` in a saved config or a message.

    A reference is returned unchanged. An object gets its name and a short fingerprint, as in `<Votes 1a2b3c4d>`.
    """
    if isinstance(code, str):
        return code
    name = getattr(code, "__name__", type(code).__name__)
    return f"<{name} {compute_fingerprint(code)[:_LABEL_HASH_LENGTH]}>"


def replace_code_with_labels(value: Any) -> Any:
    """Return `value` with each nested class, function or estimator replaced by its label."""
    if isinstance(value, dict):
        return {key: replace_code_with_labels(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [replace_code_with_labels(entry) for entry in value]
    return format_label(value) if is_code(value) else value


def load_reference(reference: Any) -> Any:
    """Import and return the object that `reference` names. A non-string is returned unchanged."""
    if not isinstance(reference, str):
        return reference
    if reference.startswith("<"):
        raise ConfigError(
            f"{reference} was passed from Python, so it cannot be imported. Pass it again in `overrides`."
        )
    module = _import_referenced_module(reference)
    _, name = split_reference(reference)
    if not hasattr(module, name):
        public_names = [
            key for key, value in vars(module).items() if callable(value) and not key.startswith("_")
        ]
        raise ConfigError(
            f"Cannot load '{reference}': it has no '{name}'. {suggest_choice(name, public_names)}"
        )
    return getattr(module, name)


def format_error(error: BaseException) -> str:
    """Format `error` with the innermost line of its traceback that is in a user's file."""
    location = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith(_USER_MODULE_PREFIX):
            location = f" ({Path(frame.f_code.co_filename).name}, line {line})"
    return f"{type(error).__name__}: {error}{location}"


def compute_fingerprint(code: Any) -> str:
    """Return a hash of a user's code, given as a reference or an object, for use in a cache key.

    The hash changes with the code itself and with the modules that it imports.
    """
    if isinstance(code, str):
        return _hash_module_and_imports(_import_referenced_module(code))
    try:
        pickled = cloudpickle.dumps(code)  # holds the code itself, if that was typed into a notebook
    except Exception as error:  # the user's object may raise anything
        raise ConfigError(f"{code!r:.80} cannot be pickled, so it cannot be stored: {error}") from None
    is_estimator = hasattr(code, "fit") and not inspect.isclass(code)
    parameters = code.get_params().values() if is_estimator else ()
    modules = [inspect.getmodule(part) for part in (code, *parameters)]
    module_digests = sorted(_hash_module(module) for module in modules if module)
    return hash_values(hashlib.sha256(pickled).hexdigest(), module_digests)


def hash_inputs(paths: Sequence[Path]) -> dict[str, str]:
    """Return the content hash of each file or directory in `paths`, which user-defined code reads.

    If one has changed since the last call, users' files are unloaded, because they may read it when executed.
    """
    hashes = {path: _hash_content(path) for path in paths}
    if any(_last_hash_by_input.get(path, digest) != digest for path, digest in hashes.items()):
        for name in [name for name in sys.modules if name.startswith(_USER_MODULE_PREFIX)]:
            del sys.modules[name]
    _last_hash_by_input.update(hashes)
    return {str(path): digest for path, digest in hashes.items()}


def _hash_content(path: Path) -> str:
    """Return a hash of the file at `path`, or of the names and contents in that directory."""
    try:
        if path.is_dir():
            return hash_values({child.name: _hash_content(child) for child in path.iterdir()})
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ConfigError(f"inputs: {path} cannot be read: {error.strerror}.") from None


def _import_referenced_module(reference: str) -> ModuleType:
    """Import the module, or run the file, that a reference points into. Any failure raises `ConfigError`."""
    source, _ = split_reference(reference)
    if not source or reference.endswith(".py"):
        raise ConfigError(f"Write '{reference}' as file.py:name or package.module.name.")
    try:
        module = _execute_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        raise ConfigError(f"Cannot load '{reference}': {format_error(error)}") from error
    _hash_module_and_imports(module)  # memoised now, while the files match the loaded code
    return module


def _execute_file(path: Path) -> ModuleType:
    """Execute the Python file at `path` as a module, once per content hash."""
    source = path.read_bytes()  # recompiled, because bytecode caches miss edits within a second
    name = _USER_MODULE_PREFIX + hashlib.sha256(source).hexdigest()[:_MODULE_HASH_LENGTH]
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        cloudpickle.register_pickle_by_value(module)  # workers and later runs do not have the file
    return sys.modules[name]


@cache
def _hash_module_and_imports(module: ModuleType) -> str:
    """Return a hash of `module` and of its direct imports."""
    imported = [value for value in vars(module).values() if inspect.ismodule(value) or callable(value)]
    modules = [module, *map(inspect.getmodule, imported)]
    return hash_values(sorted({_hash_module(dependency) for dependency in modules if dependency}))


@cache
def _hash_module(module: ModuleType) -> str:
    """Return a hash of a module's source and its package's version.

    The result is memoised, because Python keeps running the source that it first imported.
    """
    if module.__name__.startswith(_USER_MODULE_PREFIX):
        return module.__name__
    package = sys.modules.get(module.__name__.partition(".")[0])
    version = getattr(package, "__version__", None)
    file = vars(module).get("__file__") or ""
    has_source = file.endswith(".py") and Path(file).is_file()
    source = Path(file).read_bytes() if has_source else b""
    return hash_values(module.__name__, version, hashlib.sha256(source).hexdigest())
