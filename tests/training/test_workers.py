import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pytest

from salad.training.workers import Workers
from salad.utils.errors import WorkerError

pytestmark = pytest.mark.slow

MATRIX = np.ones((1000, 1000), np.float32)
LONG_RUN = """
import os, signal, time
from salad.cli.app import app, main
from salad.training.workers import Workers

def task():
    os.write(1, b"working\\n")
    time.sleep(120)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
app.command("long")(lambda: list(Workers(2).run_tasks(task, [(), ()], "")))
main(["long"])
"""


def test_killed_worker_raises_error_and_pool_recovers():
    with pytest.raises(WorkerError, match="fewer --jobs"):
        list(Workers(2).run_tasks(signal.raise_signal, [(signal.SIGKILL,)] * 2, ""))
    assert dict(Workers(2).run_tasks(pow, [(2,), (3,)], "", (10,))) == {0: 100, 1: 1000}


def test_workers_share_one_memory_map_that_is_deleted():
    results = dict(Workers(2).run_tasks(lambda X: (str(X.filename), X.sum()), [(), ()], "", (MATRIX,)))
    assert results[0] == results[1] and results[0][1] == MATRIX.size
    assert not Path(results[0][0]).exists()


def test_full_disk_raises_worker_error(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(joblib, "dump", raise_disk_full)
    with pytest.raises(WorkerError, match=r"No space left on device.*JOBLIB_TEMP_FOLDER"):
        list(Workers(2).run_tasks(np.sum, [(), ()], "", (MATRIX,)))


@pytest.mark.parametrize("stop", ["ctrl-c", "kill"])
def test_workers_exit_with_parent_process(stop):
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", LONG_RUN], text=True, start_new_session=True, **pipes
    ) as run:
        assert [run.stdout.readline() for _ in range(2)] == ["working\n"] * 2
        if stop == "kill":
            run.kill()
        else:
            os.killpg(run.pid, signal.SIGINT)
        _, errors = run.communicate(timeout=30)  # returns once no worker holds the pipes
    if stop == "ctrl-c":
        assert (run.returncode, errors) == (130, "Interrupted. Completed tasks are cached.\n")
    else:
        assert "Traceback" not in errors


def test_tasks_with_same_library_have_worker_affinity():
    def get_worker_pid():
        time.sleep(0.1)
        return os.getpid()

    list(Workers(2).run_tasks(get_worker_pid, [()] * 2, ""))  # both have started
    libraries = ["slow"] * 3 + ["other"] * 9
    results = dict(Workers(2).run_tasks(get_worker_pid, [()] * 12, "", libraries=libraries))
    assert len({results[position] for position in range(3)}) == 1
    assert len({results[position] for position in range(3, 12)}) == 2, (
        "an idle worker takes tasks from the other group"
    )
