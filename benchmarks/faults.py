"""Kills commands at seeded moments on a small simulated league, and checks what is left and the next run.

    python -m benchmarks.faults [--kills 50] [--seed 0] [--warm]

Rounds alternate: one kills just before a random step that changes a file, the next after a random time.
"""

import argparse
import logging
import os
import pickle
import random
import shutil
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pytest

import salad
from salad.data.tables import GAME_TABLES
from tests.conftest import TINY
from tests.league.replay import ReplayServer
from tests.league.synthetic_api import SyntheticLeague
from tests.small_league import (
    DAY,
    SEASON,
    TODAY,
    get_frames,
    get_full_tables,
    read_workspace_files,
    run_forecast,
    set_clock,
    store_frames,
    truncate_frames,
)

START = TODAY - 4 * DAY
Command = Callable[[Path], str]


class Outcome(NamedTuple):
    """A finished command's output, its number of file operations, and its duration."""

    answer: str
    steps: int
    seconds: float


def build_commands(exported: Path) -> dict[str, Command]:
    """Return the commands to kill, by name. Each gives its answer as text, and the store is compared as well."""
    other = ["seed=1"]  # so that there is something to fit
    return {
        "import": lambda home: str(len(salad.import_tables(exported, home))),
        "sync": lambda home: salad.sync(SEASON, home)[["failed", "missing"]].to_csv(),
        "train": lambda home: salad.train(TINY, overrides=other, home=home, jobs=1).to_csv(),
        "backtest": lambda home: salad.backtest(
            TINY, overrides=other, home=home, jobs=1
        ).predictions.to_csv(),
        "forecast": lambda home: run_forecast(offline=False, overrides=other, home=home).to_csv(),
    }


def run_command(command: Command, home: Path, step: int = -1, seconds: float | None = None) -> Outcome | None:
    """Run a command in a forked process, and kill it before its `step`th change to a file or after `seconds`.

    Returns None if it was killed.
    """
    report = home.with_name("outcome")
    child = os.fork()
    if not child:
        steps = 0
        started = time.perf_counter()

        def count_step(event: str, arguments: tuple) -> None:
            nonlocal steps
            writes = event == "open" and "w" in (arguments[1] or "")
            if (writes or event in ("os.rename", "os.remove")) and str(arguments[0]).startswith(str(home)):
                if steps == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                steps += 1

        try:
            sys.addaudithook(count_step)
            report.write_bytes(pickle.dumps((command(home), steps, time.perf_counter() - started)))
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status not in (0, -signal.SIGKILL):
        sys.exit(f"A run failed with status {status}.")
    return None if status else Outcome(*pickle.loads(report.read_bytes()))


def find_losses(before: Path, after: Path) -> list[str]:
    """Return what the workspace `before` held and `after` does not. Raises if any of `after` cannot be opened."""
    old = salad.load_tables(before)
    new = salad.load_tables(after)
    kept = read_workspace_files(after)
    for read in (salad.record, salad.list_runs, salad.status):
        read(after)
    lost = [
        str(path)
        for path, content in read_workspace_files(before).items()
        if path.parts[0] in ("ledger", "runs", "injuries.json") and kept.get(path) != content
    ]
    for name in (*GAME_TABLES, "odds"):
        if Counter(old.read(name).game_id) - Counter(new.read(name).game_id):
            lost.append(f"rows of {name}")
    return lost


def prepare_workspaces(directory: Path, patch: pytest.MonkeyPatch, warm: bool) -> None:
    """Make `start`, a workspace in use and four days behind, and `exported`, tables that are up to date."""
    store_frames(truncate_frames(get_frames()), directory / "newer")
    salad.export_tables(directory / "exported", directory / "newer")
    store_frames(truncate_frames(get_frames(), START), directory / "start")
    set_clock(patch, START)
    run_forecast(out=["Skater 0167 until 2022-12-01"], home=directory / "start")
    salad.backtest(TINY, home=directory / "start", jobs=1)
    if not warm:
        salad.clear_cache(directory / "start")
    set_clock(patch)


def main(kills: int, seed: int, warm: bool) -> int:
    logging.getLogger("salad").setLevel(logging.ERROR)
    rng = random.Random(seed)
    patch = pytest.MonkeyPatch()
    failures = 0
    patch.delenv("ODDS_API_KEY", raising=False)
    with TemporaryDirectory() as temporary_directory, ReplayServer(SyntheticLeague(get_full_tables()), patch):
        start = Path(temporary_directory) / "start"
        home = Path(temporary_directory) / "home"
        prepare_workspaces(Path(temporary_directory), patch, warm)

        def reset_workspace() -> Path:
            shutil.rmtree(home, ignore_errors=True)
            return shutil.copytree(start, home)

        commands = build_commands(Path(temporary_directory) / "exported")
        clean = {
            name: (run_command(command, reset_workspace()), salad.load_tables(home))
            for name, command in commands.items()
        }
        for kill in range(kills):
            round_, command_index = divmod(kill, len(commands))
            name, command = list(commands.items())[command_index]
            expected, tables = clean[name]
            assert expected
            while True:  # a run can beat the clock
                kill_point: dict = {"step": rng.randrange(expected.steps)}
                if round_ % 2:
                    kill_point = {"seconds": round(rng.uniform(0, expected.seconds), 3)}
                if run_command(command, reset_workspace(), **kill_point) is None:
                    break
            problems = find_losses(start, home)
            rerun = run_command(command, home)
            if not rerun or rerun.answer != expected.answer:
                problems.append("another answer")
            if salad.load_tables(home) != tables:
                problems.append("another store")
            failures += bool(problems)
            print(name, kill_point, ", ".join(problems) or "ok", flush=True)
    print(f"{kills} kills, {failures} failures")
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--warm", action="store_true", help="start from cached features, which is quicker")
    sys.exit(bool(main(**vars(parser.parse_args()))))
