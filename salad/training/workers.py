"""Task execution in this process, in a persistent local process pool, or on a Dask cluster.

joblib's pool treats the import of TensorFlow as a memory leak and replaces the worker, which doubles the time of a
backtest. This pool uses only its `loky` start method, which does not re-execute the caller's script. joblib is
imported lazily, because inference runs no tasks.
"""

import logging
import os
import pickle
import shutil
import signal
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import cloudpickle

from salad.utils import process
from salad.utils.errors import InputError, WorkerError
from salad.utils.progress import track_progress

DEFAULT_MAX_JOBS = 4  # each can take 2 GB
POOL_START_DELAY_SECONDS = 2  # how long `start_in_process` tasks run before the pool starts
log = logging.getLogger("salad")


@dataclass(frozen=True)
class Workers:
    """Runs batches of tasks in `jobs` local processes, or on the Dask cluster whose address is `scheduler`.

    By default there is one local process per core, up to `DEFAULT_MAX_JOBS`.
    """

    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {self.jobs}.")
        if self.scheduler:
            _import_cluster().check_scheduler(self.scheduler)  # now, not after the features are built

    @property
    def local(self) -> Workers:
        """These workers without the cluster, for tasks that need the workspace's disk."""
        return Workers(self.jobs)

    def run_tasks[T](
        self,
        task: Callable[..., T],
        arguments: Sequence[tuple],
        description: str,
        shared: Sequence[Any] = (),
        start_in_process: bool = False,
        libraries: Sequence[Hashable] = (),
    ) -> Iterator[tuple[int, T]]:
        """Run `task(*shared, *item)` for each item of `arguments`, and yield (index, result) as each completes.

        `description` labels the progress bar. With `start_in_process`, tasks begin in this process, since starting
        the pool takes longer than a few ridge regressions. `libraries` labels each task by its imports, so that as few
        processes as possible load each library.
        """
        if not arguments:
            return
        if self.scheduler:
            results = _import_cluster().run_on_cluster(self.scheduler, task, arguments, shared)
        else:
            from joblib import cpu_count

            jobs = self.jobs or min(cpu_count(), DEFAULT_MAX_JOBS)
            if len(arguments) == 1:
                jobs = 1
            pool_delay_seconds = POOL_START_DELAY_SECONDS if start_in_process else 0
            results = _run_locally(
                jobs, task, arguments, shared, pool_delay_seconds, libraries or [None] * len(arguments)
            )
        try:
            with closing(results):
                yield from track_progress(results, description, len(arguments))
        except KeyboardInterrupt:
            log.warning("Interrupted. Completed tasks are cached.")
            raise


def _import_cluster() -> ModuleType:
    """Import the module that runs tasks on Dask, or raise `InputError` if Dask is not installed."""
    try:
        import_module("distributed")
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install distributed") from None
    return import_module("salad.training.cluster")


def _run_locally(
    jobs: int,
    task: Callable,
    arguments: Sequence[tuple],
    shared: Sequence[Any],
    pool_delay_seconds: float,
    groups: Sequence[Hashable],
) -> Generator:
    """Run tasks in this process, last first, for `pool_delay_seconds`, and then the rest in the pool.

    With one job, they all run in this process. If the pool has been started already, they all run there.
    """
    deadline = time.monotonic() + (0 if _has_idle_pool(jobs) else pool_delay_seconds)
    remaining = len(arguments)
    while remaining and (jobs == 1 or time.monotonic() < deadline):
        remaining -= 1
        yield remaining, task(*shared, *arguments[remaining])
    if remaining:
        yield from _run_in_pool(jobs, task, arguments[:remaining], shared, groups[:remaining])


class _ProcessPool:
    """Worker processes and their temporary directory. The workers exit when their pipe from this process closes."""

    def __init__(self, jobs: int) -> None:
        from joblib.externals.loky.backend import get_context

        self.jobs = jobs
        self.temporary_directory = TemporaryDirectory(
            prefix="salad-", dir=os.environ.get("JOBLIB_TEMP_FOLDER"), ignore_cleanup_errors=True
        )
        context = get_context("loky")
        pipe_from_parent, self._pipe_to_workers = context.Pipe(duplex=False)
        initialiser_arguments = (pipe_from_parent, self.temporary_directory.name)
        # An executor for each worker, so that a task can be given to one in particular.
        self.workers = [
            ProcessPoolExecutor(1, context, _initialise_worker, initialiser_arguments) for _ in range(jobs)
        ]

    def close(self) -> None:
        """Stop the workers, even in the middle of a task, and delete their temporary directory."""
        self._pipe_to_workers.close()
        for worker in self.workers:
            worker.shutdown()
        self.temporary_directory.cleanup()


class _AffinityQueue:
    """The indices of pending tasks, dispatched so that the tasks of one group tend to share a worker."""

    def __init__(self, groups: Sequence[Hashable]) -> None:
        self._pending: dict[Hashable, deque[int]] = {}
        for index, group in enumerate(groups):
            self._pending.setdefault(group, deque()).append(index)
        self._group_by_worker: dict[Hashable, Hashable] = {}

    def __bool__(self) -> bool:
        return bool(self._pending)

    def pop_task(self, worker: Hashable) -> int:
        """Return the next task index for `worker`: from its group, else an unassigned group, else the largest."""
        if worker not in self._group_by_worker or self._group_by_worker[worker] not in self._pending:
            unclaimed = [group for group in self._pending if group not in self._group_by_worker.values()]
            largest = max(self._pending, key=lambda group: len(self._pending[group]))
            self._group_by_worker[worker] = unclaimed[0] if unclaimed else largest
        group = self._group_by_worker[worker]
        index = self._pending[group].popleft()
        if not self._pending[group]:
            del self._pending[group]
        return index


_idle_pools: list[_ProcessPool] = []


def _run_in_pool(
    jobs: int, task: Callable, arguments: Sequence[tuple], shared: Sequence[Any], groups: Sequence[Hashable]
) -> Generator:
    """Run `task(*shared, *task_arguments)` for each tuple in `arguments` in `jobs` local processes.

    It yields (index, result) as each finishes. The workers map the `shared` arrays from one temporary file.
    `groups` has a label for each task, and tasks with one label go to one worker while the others have work.
    """
    pool = _acquire_pool(jobs)
    shared_file = Path(pool.temporary_directory.name) / uuid.uuid4().hex
    try:
        calls = _serialise_calls(task, arguments, shared, shared_file)
        yield from _run_calls(pool, calls, shared_file, _AffinityQueue(groups))
    except BrokenProcessPool:
        pool.close()
        raise WorkerError(
            "A worker process was killed, probably by running out of memory. Completed tasks are cached; "
            "run the command again with fewer --jobs."
        ) from None
    except BaseException:
        pool.close()
        raise
    with suppress(PermissionError):  # Windows keeps a file that is mapped
        shared_file.unlink()
    _idle_pools.append(pool)


def _run_calls(pool: _ProcessPool, calls: list[bytes], shared_file: Path, queue: _AffinityQueue) -> Generator:
    """Submit `calls` to `pool` in the order of `queue`, and yield (index, result) as each completes."""
    running: dict[Future, tuple[ProcessPoolExecutor, int]] = {}

    def submit_next_task(worker: ProcessPoolExecutor) -> None:
        if queue:
            index = queue.pop_task(worker)
            running[worker.submit(_run_call, shared_file, calls[index])] = (worker, index)

    for worker in pool.workers:
        submit_next_task(worker)
    while running:
        finished, _ = wait(running, return_when=FIRST_COMPLETED)
        for future in finished:
            worker, index = running.pop(future)
            submit_next_task(worker)
            yield index, pickle.loads(future.result())


def _has_idle_pool(jobs: int) -> bool:
    """Return whether a pool of `jobs` workers has been started already, and is waiting for tasks."""
    return any(pool.jobs == jobs for pool in _idle_pools)


def _acquire_pool(jobs: int) -> _ProcessPool:
    """Return the idle pool if it has `jobs` workers, and otherwise start a new one."""
    try:
        pool = _idle_pools.pop()
    except IndexError:
        return _ProcessPool(jobs)
    if pool.jobs == jobs:
        return pool
    pool.close()
    return _ProcessPool(jobs)


def _serialise_calls(
    task: Callable, arguments: Sequence[tuple], shared: Sequence[Any], shared_file: Path
) -> list[bytes]:
    """Write the shared values to `shared_file`, and return each call as the bytes to send to a worker."""
    import joblib

    try:
        joblib.dump(tuple(shared), shared_file)
        return [cloudpickle.dumps((task, task_arguments)) for task_arguments in arguments]
    except (OSError, TypeError, pickle.PicklingError) as error:
        raise WorkerError(
            f"Cannot send tasks to worker processes: {error}. Use --jobs 1, or if the disk is full, "
            "set JOBLIB_TEMP_FOLDER to a directory with space for the feature matrix."
        ) from None


def _initialise_worker(pipe_from_parent: Connection, temporary_directory: str) -> None:
    """Limit a new worker to one thread, and make it exit when `pipe_from_parent` closes."""

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            pipe_from_parent.recv()
        shutil.rmtree(temporary_directory, ignore_errors=True)
        os._exit(1)

    from threadpoolctl import threadpool_limits

    process.tune_process()
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    threading.Thread(target=exit_with_parent, daemon=True).start()


@lru_cache(maxsize=1)
def _load_shared_values(shared_file: Path) -> tuple:
    """Memory-map `shared_file`, once per worker and batch."""
    import joblib

    return joblib.load(shared_file, mmap_mode="r")


def _run_call(shared_file: Path, call: bytes) -> bytes:
    """Run the pickled `call` with the values in `shared_file`, and return the pickled result."""
    task, arguments = pickle.loads(call)
    return cloudpickle.dumps(task(*_load_shared_values(shared_file), *arguments))
