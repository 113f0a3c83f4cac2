"""A real Dask scheduler and worker processes, on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import salad
from salad.training.workers import Workers
from salad.utils.errors import InputError, WorkerError
from tests.conftest import TINY

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")
cluster_module = pytest.importorskip("salad.training.cluster")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
ESTIMATOR = """
import os, pathlib, signal
from sklearn.linear_model import LogisticRegression

class Mine(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        if "FATAL_ONCE" in os.environ:
            try:
                os.remove(os.environ["FATAL_ONCE"])
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        return super().fit(X, y, sample_weight)
"""


class Cluster:
    def __init__(self, directory):
        self.directory = directory
        self.workers = []
        self.fatal_once = directory / "fatal_once"
        self.scheduler = self.start_process("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        for _ in range(600):
            try:
                self.address = json.loads((directory / "scheduler.json").read_text())["address"]
                break
            except OSError, ValueError:
                time.sleep(0.1)

    def start_process(self, role, *options):
        environment = os.environ | {
            "FATAL_ONCE": str(self.fatal_once),
            "DASK_TEMPORARY_DIRECTORY": str(self.directory),
            "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        }
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options, *LOOPBACK]
        return subprocess.Popen(command, cwd=self.directory, env=environment, stderr=subprocess.DEVNULL)

    def connect_client(self):
        return distributed.Client(self.address, set_as_default=False)

    def add_worker(self):
        self.workers.append(self.start_process("worker", self.address, "--no-nanny", "--nthreads", "1"))

    def get_live_workers(self):
        return [worker for worker in self.workers if worker.poll() is None]

    def scale_to(self, count):
        for worker in self.get_live_workers()[count:]:
            worker.kill()
            worker.wait()
        while len(self.get_live_workers()) < count:
            self.add_worker()
        with self.connect_client() as client:
            for _ in range(600):
                if len(client.nthreads()) == count:
                    return self.address
                time.sleep(0.1)
        raise TimeoutError

    def stop(self):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    running_cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield running_cluster
    running_cluster.stop()


def test_scheduler_without_workers_is_rejected(cluster, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_SECONDS", 2)
    with pytest.raises(WorkerError, match="has no workers"):
        Workers(scheduler=cluster.scale_to(0))


def test_shared_values_are_sent_once_per_worker(cluster, tmp_path):
    arrivals = tmp_path / "arrivals"

    def record_unpickling():
        with arrivals.open("a") as file:
            print(os.getpid(), file=file)
        return 100

    class Matrix:
        def __reduce__(self):
            return record_unpickling, ()

    def run_task(matrix, number):
        time.sleep(0.05)
        return matrix + number, os.getpid()

    workers = Workers(scheduler=cluster.scale_to(2))
    with cluster.connect_client() as client:
        client.register_plugin(cluster_module._SharedValues([]), name="salad-left-by-a-killed-client")
    results = dict(workers.run_tasks(run_task, [(number,) for number in range(20)], "", (Matrix(),)))
    assert [results[number][0] for number in range(20)] == list(range(100, 120))
    pids = sorted(worker.pid for worker in cluster.get_live_workers())
    assert sorted({pid for _, pid in results.values()}) == pids
    assert sorted(map(int, arrivals.read_text().split())) == pids
    with cluster.connect_client() as client:
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "salad" not in str(plugins)


def test_cluster_results_equal_local_results_after_worker_kill(cluster, warm_home, tmp_path, fits):
    def record_file_opens(dask_worker, directory=str(tmp_path)):
        dask_worker.opened = []
        sys.addaudithook(
            lambda event, event_arguments: (
                event == "open"
                and str(event_arguments[0]).startswith(directory)
                and dask_worker.opened.append(event_arguments[0])
            )
        )

    def run_backtest(revision, **options):
        (tmp_path / "mine.py").write_text(f"{ESTIMATOR}# Revision {revision} invalidates the cache.")
        overrides = {"models.mine": {"kind": f"{tmp_path}/mine.py:Mine", "set": "team"}, "seed": 5}
        return salad.backtest(TINY, overrides=overrides, jobs=1, **options).predictions

    other_home = shutil.copytree(warm_home, tmp_path / "elsewhere")
    address = cluster.scale_to(2)
    with cluster.connect_client() as client:
        client.run(record_file_opens)
        remote = run_backtest(1, scheduler=address)
        assert list(client.run(lambda dask_worker: dask_worker.opened).values()) == [[], []]
    cluster.fatal_once.touch()
    after_kill = run_backtest(2, scheduler=address)
    assert len(cluster.get_live_workers()) == 1
    assert run_backtest(2).equals(after_kill) and not fits  # every fit was made there and cached here
    local = run_backtest(2, home=other_home)
    assert {"mine", "ridge", "lasso"} <= {name for name, _ in fits}
    pd.testing.assert_frame_equal(remote, local, check_exact=True)
    pd.testing.assert_frame_equal(after_kill, local, check_exact=True)


def test_results_are_yielded_before_batch_completes(cluster, tmp_path):
    def run_task(is_late, first_arrived=tmp_path / "first_arrived"):
        for _ in range(200 * is_late):
            time.sleep(0 if first_arrived.exists() else 0.05)
        return first_arrived.exists()

    results = Workers(scheduler=cluster.scale_to(1)).run_tasks(run_task, [(False,), (True,)], "")
    assert next(results) == (0, False)
    (tmp_path / "first_arrived").touch()
    assert list(results) == [(1, True)]


def test_single_worker_runs_tasks_and_propagates_errors(cluster):
    def raise_error():
        raise InputError("No good.")

    workers = Workers(scheduler=cluster.scale_to(1))
    assert list(workers.run_tasks(os.getpid, [()], "")) == [(0, cluster.get_live_workers()[0].pid)]
    with pytest.raises(InputError, match="No good"):
        list(workers.run_tasks(raise_error, [()], ""))


def test_worker_with_different_library_version_is_rejected(cluster, monkeypatch):
    versions = cluster_module.get_library_versions() | {"numpy": "0.1"}
    monkeypatch.setattr(cluster_module, "get_library_versions", lambda: versions)
    with pytest.raises(WorkerError, match="differs from this machine in numpy"):
        list(Workers(scheduler=cluster.scale_to(1)).run_tasks(os.getpid, [()], ""))


def test_replacement_worker_receives_shared_values(cluster):
    def run_task(matrix, target_worker):
        return matrix if os.getpid() != target_worker else os.kill(target_worker, signal.SIGKILL)

    workers = Workers(scheduler=cluster.scale_to(1))
    target_worker = cluster.get_live_workers()[0]
    replacement = threading.Thread(target=lambda: (target_worker.wait(), cluster.add_worker()))
    replacement.start()
    assert dict(workers.run_tasks(run_task, [(target_worker.pid,)] * 2, "", ("matrix",))) == {
        0: "matrix",
        1: "matrix",
    }
    replacement.join()


@pytest.mark.parametrize(("count", "message"), [(1, "no workers left"), (2, "killed every Dask worker")])
def test_task_that_kills_workers_raises_worker_error(cluster, monkeypatch, count, message):
    monkeypatch.setattr(cluster_module, "NO_WORKERS_TIMEOUT_SECONDS", 1 if count == 1 else 60)
    with pytest.raises(WorkerError, match=message):
        list(Workers(scheduler=cluster.scale_to(count)).run_tasks(os._exit, [(1,)], ""))


def test_lost_scheduler_raises_worker_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_SECONDS", 2)
    private_cluster = Cluster(tmp_path)
    try:
        with pytest.raises(WorkerError, match="Lost the Dask cluster"):
            list(
                Workers(scheduler=private_cluster.scale_to(1)).run_tasks(
                    os.kill, [(private_cluster.scheduler.pid, signal.SIGKILL)], ""
                )
            )
    finally:
        private_cluster.stop()


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "127.0.0.1:port", "htp://127.0.0.1:{port}"])
def test_unreachable_scheduler_fails_before_building_features(home, cli, monkeypatch, address):
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = address.format(port=server.getsockname()[1])
    outcome = cli("backtest", "--config", TINY, "--scheduler", address)
    assert outcome.status == 1 and f"No Dask scheduler answers at {address}" in outcome.err
    assert not (home / "cache").exists()


def test_missing_dask_error_names_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="pip install distributed"):
        Workers(scheduler="tcp://127.0.0.1:0")
