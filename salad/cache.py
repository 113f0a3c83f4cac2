"""The disk cache, which keeps each result under a digest of everything that it was computed from."""

import os
import pickle
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from salad.utils.errors import InputError
from salad.utils.hashing import DIGEST_PATTERN
from salad.utils.workspace import TEMPORARY_FILE_PATTERN, Workspace, list_matching_files, write_atomically

BYTES_PER_GB = 1e9
DEFAULT_LIMIT_GB = 3.0
CHECKSUM_BYTES = 4
TEMPORARY_FILE_TTL_SECONDS = 600  # a newer one may belong to a run that is still writing it


def save_with_checksum(path: Path, value: object) -> None:
    """Pickle `value` to a file that starts with a checksum, so that `load_with_checksum` can detect damage."""
    pickled = cloudpickle.dumps(value, protocol=5)  # cloudpickle can hold a class from a user's own file
    write_atomically(path, _compute_checksum(pickled) + pickled, durable=False)


def load_with_checksum(path: Path) -> Any:
    """Return the value that `save_with_checksum` wrote to `path`, or None if it is absent, corrupt or outdated."""
    try:
        content = memoryview(path.read_bytes())
    except FileNotFoundError:
        return None
    pickled = content[CHECKSUM_BYTES:]
    if not pickled or content[:CHECKSUM_BYTES] != _compute_checksum(pickled):
        return None
    try:
        return pickle.loads(pickled)
    except ImportError, AttributeError:  # it holds a class that has since moved
        return None


def _compute_checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)


def get_size_limit_bytes() -> float:
    """Return the cache's size limit in bytes, which `SALAD_CACHE_GB` may set. A bad setting raises `InputError`."""
    setting = os.environ.get("SALAD_CACHE_GB") or DEFAULT_LIMIT_GB
    with suppress(ValueError):
        gigabytes = float(setting)
        if gigabytes >= 0:
            return gigabytes * BYTES_PER_GB
    raise InputError(f"SALAD_CACHE_GB must be a number of gigabytes, such as 2.5, not '{setting}'.")


@dataclass(frozen=True)
class Cache:
    """A directory of recomputable results, each in a file named by its key from `hash_values`.

    `Cache()` has no directory and stores nothing. A `read_only` cache serves its entries and stores no new ones.
    """

    directory: Path | None = None
    read_only: bool = False

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> Cache:
        """Return the cache in the `cache` directory of `workspace`."""
        get_size_limit_bytes()  # a bad setting stops a command before its work, not after
        return cls(workspace.root / "cache", workspace.is_read_only)

    def __contains__(self, key: str) -> bool:
        """Return whether something is cached under `key`, without reading it. It may still prove damaged."""
        return self.directory is not None and (self.directory / key).is_file()

    def get(self, key: str) -> Any:
        """Return the value cached under `key` and mark it as recently used, or return None if there is none."""
        if self.directory is None:
            return None
        value = load_with_checksum(self.directory / key)
        if value is not None and not self.read_only:
            with suppress(
                FileNotFoundError, PermissionError
            ):  # trimmed by another run, or another user's file
                os.utime(self.directory / key)
        return value

    def put(self, key: str, value: object) -> None:
        """Store a value in the cache under `key`, replacing any earlier one."""
        if self.directory is not None and not self.read_only:
            # The cache may be cleared in the middle of the write, and Windows replaces no file that is being read.
            with suppress(FileNotFoundError, PermissionError):
                save_with_checksum(self.directory / key, value)

    def fetch[T](self, key: str, compute: Callable[[], T]) -> T:
        """Return the value cached under `key`. If there is none, call `compute` and cache its result first."""
        value = self.get(key)
        if value is None:
            value = compute()
            self.put(key, value)
        return value

    def get_size_bytes(self) -> int:
        """Return the total size of the cache's files, in bytes."""
        return sum(stat.st_size for _, stat in self._list_files())

    def trim(self) -> None:
        """Evict the least recently used entries beyond the size limit, and stale temporary files."""
        if self.read_only:
            return
        remaining_bytes = get_size_limit_bytes()
        for path, stat in sorted(self._list_files(), key=lambda file: -file[1].st_mtime):
            if path.suffix == ".tmp":
                is_evicted = time.time() - stat.st_mtime > TEMPORARY_FILE_TTL_SECONDS
            else:
                remaining_bytes -= stat.st_size
                is_evicted = remaining_bytes < 0
            if is_evicted:
                # Another run may have deleted the file, or have it open.
                with suppress(FileNotFoundError, PermissionError):
                    path.unlink()

    def clear(self) -> None:
        """Delete every entry, and no other file in the directory."""
        for path, _ in self._list_files():
            path.unlink(missing_ok=True)

    def _list_files(self) -> list[tuple[Path, os.stat_result]]:
        """Return the path and `stat` result of each entry and each temporary file."""
        if self.directory is None:
            return []
        files = []
        for path in list_matching_files(self.directory, f"{DIGEST_PATTERN}|{TEMPORARY_FILE_PATTERN}"):
            with suppress(FileNotFoundError):  # another run may have trimmed it
                files.append((path, path.stat()))
        return files
