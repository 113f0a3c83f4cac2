"""Runs batches of tasks on a Dask cluster.

Dask loses scattered data with the worker that held it. So nothing is scattered: what the tasks share goes in a
worker plugin, which the scheduler keeps and gives once to each worker, and the rest travels inside the task.
"""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, cast

import cloudpickle
from distributed import Client, KilledWorker, Scheduler, WorkerPlugin, get_worker, wait
from joblib import parallel_config

from salad.utils.errors import WorkerError
from salad.utils.hashing import get_library_versions, hash_module_code

CONNECT_TIMEOUT_SECONDS = 4
NO_WORKERS_TIMEOUT_SECONDS = 60  # long enough for a worker to restart
POLL_INTERVAL_SECONDS = 0.5
_PLUGIN_PREFIX = "salad-"


class _SharedValues(WorkerPlugin):
    """A Dask plugin that only carries the values which all the tasks of a batch share."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Client]:
    """Connect to the Dask scheduler at `address`, or raise `WorkerError` if it is absent or has no workers."""
    with _suppress_dask_logs():
        try:
            client = Client(address.strip(), timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise WorkerError(
                f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
                "and give its address as tcp://HOST:PORT."
            ) from None
        with client:
            try:
                client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
            except TimeoutError:
                raise WorkerError(
                    f"The scheduler at {address} has no workers. Start some with `dask worker {address}`."
                ) from None
            yield client


@contextmanager
def _suppress_dask_logs() -> Iterator[None]:
    """Suppress Dask's log messages and warnings, since each failure raises `WorkerError`."""
    dask_log = logging.getLogger("distributed")
    level = dask_log.level
    dask_log.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        dask_log.setLevel(level)


def check_scheduler(address: str) -> None:
    """Raise `WorkerError` unless a Dask scheduler answers at `address` and has a worker."""
    with connect_to_scheduler(address):
        pass


def run_on_cluster(
    address: str, task: Callable, arguments: Sequence[tuple], shared: Sequence[Any]
) -> Generator:
    """Run `task(*shared, *task_arguments)` for each tuple in `arguments` on the cluster at `address`.

    It yields (index, result) as each finishes.
    """
    with connect_to_scheduler(address) as client:
        plugin_name = _PLUGIN_PREFIX + client.id
        try:
            _broadcast_shared_values(client, plugin_name, shared)
            pending = set()
            for index, task_arguments in enumerate(arguments):
                call = cloudpickle.dumps(
                    (task, task_arguments)
                )  # cloudpickle can carry a class from a user's own file
                pending.add(client.submit(_run_call, plugin_name, _get_versions(), index, call, pure=False))
            while pending:
                finished, pending = _wait_for_completion(client, pending)
                for index, result in client.gather(list(finished)):
                    yield index, pickle.loads(result)
        except KilledWorker:
            raise WorkerError(
                "A task killed every Dask worker that ran it, probably by running out of memory."
            ) from None
        except (CancelledError, OSError) as error:
            raise WorkerError(f"Lost the Dask cluster at {address}: {error}") from None
        finally:
            if client.status == "running":
                with suppress(Exception):  # else the next run removes it
                    client.unregister_worker_plugin(plugin_name)


def _wait_for_completion(client: Client, pending: set) -> tuple[set, set]:
    """Wait until one of `pending` completes, and return the sets of completed and pending futures.

    It raises an error if the cluster is lost or stays without workers, where Dask would block indefinitely.
    """
    last_seen_workers = time.monotonic()
    while time.monotonic() - last_seen_workers < NO_WORKERS_TIMEOUT_SECONDS:
        with suppress(TimeoutError), client.as_current():
            return wait(pending, timeout=POLL_INTERVAL_SECONDS, return_when="FIRST_COMPLETED")
        if client.status != "running":
            raise CancelledError("the scheduler does not answer")
        if client.nthreads():
            last_seen_workers = time.monotonic()
    raise WorkerError("The Dask cluster has no workers left.")


def _broadcast_shared_values(client: Client, plugin_name: str, shared: Sequence[Any]) -> None:
    """Remove orphaned plugins, then send `shared` to every worker as the plugin `plugin_name`."""
    try:
        for orphaned_plugin in client.run_on_scheduler(_find_orphaned_plugins):
            with suppress(ValueError):  # another client has already removed it
                client.unregister_worker_plugin(orphaned_plugin)
        client.register_plugin(_SharedValues(shared), name=plugin_name)
    except (ImportError, AttributeError, pickle.UnpicklingError) as error:
        raise WorkerError(
            f"Install this version of Salad on the Dask scheduler and every worker: {error}"
        ) from None


def _find_orphaned_plugins(dask_scheduler: Scheduler) -> list[str]:
    """Return the names of Salad's plugins, each holding a feature matrix, whose clients have been killed."""
    salad_plugins = [name for name in dask_scheduler.worker_plugins if name.startswith(_PLUGIN_PREFIX)]
    return [name for name in salad_plugins if name.removeprefix(_PLUGIN_PREFIX) not in dask_scheduler.clients]


def _get_versions() -> dict[str, str]:
    """Return this machine's library versions and a hash of its copy of the code that fits sub-models."""
    return get_library_versions() | {"Salad's code": hash_module_code("salad.training.folds")}


def _run_call(
    plugin_name: str, client_versions: dict[str, str], index: int, call: bytes
) -> tuple[int, bytes]:
    """Run one pickled call on a Dask worker, and return `index` and its pickled result.

    Raises `WorkerError` if the worker's versions differ from `client_versions`, which are part of the cache key.
    """
    worker = get_worker()
    worker_versions = _get_versions()
    for name in client_versions | worker_versions:
        if worker_versions.get(name) != client_versions.get(name):
            raise WorkerError(
                f"The Dask worker {worker.address} differs from this machine in {name}: "
                f"{worker_versions.get(name)} there, {client_versions.get(name)} here. "
                "Install the same versions on both."
            )
    try:
        task, arguments = pickle.loads(call)
    except ImportError as error:
        raise WorkerError(
            f"The Dask worker {worker.address} lacks a module that the config uses: {error}"
        ) from None
    shared = cast(_SharedValues, worker.plugins[plugin_name]).values
    with parallel_config("sequential"):  # else an estimator's own joblib calls fan out over the cluster
        return index, cloudpickle.dumps(task(*shared, *arguments))
