"""Thread and memory tuning for the processes that Salad starts. A program that imports Salad is not tuned."""

import ctypes
import gc
import os
import sys
from contextlib import suppress

# The numbers of two of glibc's `mallopt` settings.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_TRIM_THRESHOLD_BYTES = 512 * 2**20


def tune_process() -> None:
    """Set this process's threads and memory management, which saves about a sixth of a command's time.

    It must be called before numpy is imported.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # work is shared among processes instead
    gc.set_threshold(100_000, 20, 20)  # imports make many objects and no garbage
    if sys.platform == "linux":
        _reuse_freed_memory()


def _reuse_freed_memory() -> None:
    """Make glibc keep the memory of freed arrays, instead of asking the system for each new one."""
    with suppress(OSError, AttributeError):  # the C library is not glibc
        c_library = ctypes.CDLL(None)
        c_library.mallopt(_M_MMAP_MAX, 0)
        c_library.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
