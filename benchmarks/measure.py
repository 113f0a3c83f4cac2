"""Wall time, CPU time and peak memory of a command and all its workers."""

import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryFile
from threading import Event
from typing import Any, NamedTuple

import psutil

SECONDS_BETWEEN_LOOKS = 0.5


class Cost(NamedTuple):
    """The time and the memory that a command took."""

    seconds: float
    cpu_seconds: float
    peak_gb: float


def measure(*command: object, out: Any = subprocess.DEVNULL, log: Any = None, **options: Any) -> Cost:
    """Run a command and return its cost. Memory that processes share, such as the feature matrix, counts once."""
    cpu_before = _children_cpu()
    started = time.perf_counter()
    with TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=log or errors, **options)
        with ThreadPoolExecutor(1) as watcher:  # apart, so that the command's end is seen at once
            finished = Event()
            peak = watcher.submit(_peak_memory, psutil.Process(process.pid), finished)
            try:
                status = process.wait()
                seconds = time.perf_counter() - started
            finally:
                finished.set()
        if status:
            errors.seek(0)
            sys.exit(f"{command} failed:\n{errors.read()}")
    return Cost(seconds, _children_cpu() - cpu_before, peak.result() / 1e9)


def salad(*arguments: object) -> Cost:
    """Run one of Salad's commands and return its cost."""
    return measure(sys.executable, "-m", "salad", *arguments)


def _peak_memory(process: psutil.Process, finished: Event) -> int:
    """Watch a process and its workers until they have `finished`, and return the most bytes that they held."""
    peak = 0
    while not finished.wait(SECONDS_BETWEEN_LOOKS):
        with suppress(psutil.Error):
            peak = max(peak, sum(map(_memory, [process, *process.children(recursive=True)])))
    return peak


def _memory(process: psutil.Process) -> int:
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.rss)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
