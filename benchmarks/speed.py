"""Times common commands in this checkout and in an earlier release, each with its own workspace.

    python -m benchmarks.speed [DIRECTORY ...] [--against COMMIT_OR_CHECKOUT] [--only PART ...]

`salad import` reads the directories. The two versions alternate on each command, so that system load affects both
equally. `--only targets` times five headline cases once each.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.measure import Cost, measure

THIS_CHECKOUT = Path(__file__).parents[1]
RELEASE = "fe19e61"
REAL_DIRECTORIES = [Path("../shared/nhl/tables"), Path("../shared/nhl/lines")]
BACKTEST = ["backtest", "--seasons", "2011-2023"]
LEAN = [*BACKTEST, "--config", "lean"]
DAYS = ("2024-01-06", "2024-01-13", "2024-02-10", "2024-02-17", "2024-03-02")
# One weight of each rating, with three values that it does not have.
CHANGED_WEIGHTS = {
    "k.goals.weight": (0.61, 0.62, 0.63),
    "war.impact": (0.51, 0.52, 0.53),
    "goalie.goals_lost_back_to_back": (0.061, 0.062, 0.063),
}
SWEEP = THIS_CHECKOUT / "benchmarks" / "speed_sweep.yaml"

Command = Sequence[object]
Workloads = Iterator[tuple[str | None, list[Command]]]
"""Workloads in order, each a label and the commands whose median cost is reported. Setup has no label."""


@dataclass(frozen=True)
class Version:
    """A checkout of Salad, with a workspace of its own."""

    name: str
    code: Path
    home: Path

    def run_command(self, command: Command) -> Cost:
        """Run one command of this version, and return what it cost."""
        arguments = [sys.executable, "-m", "salad", *command, "--home", self.home]
        return measure(*arguments, cwd=self.code, env=os.environ | {"PYTHONPATH": str(self.code)})

    def get_cache_size_gb(self) -> float:
        """Return the size of this version's cache, in gigabytes."""
        return sum(file.stat().st_size for file in (self.home / "cache").glob("*")) / 1e9


def generate_backtest_workloads() -> Workloads:
    """Yield a backtest with an empty cache, then backtests with one sub-model changed."""
    yield None, [["clear-cache"]]
    yield "Cold 13-season backtest", [BACKTEST]
    penalties = [f"models.margin_ridge.penalty={penalty}" for penalty in (200, 400, 600)]
    yield "Changed ridge, default", [[*BACKTEST, "--set", penalty] for penalty in penalties]


def generate_experiment_workloads() -> Workloads:
    """Yield `lean` backtests with one sub-model or one rating weight changed."""
    yield None, [LEAN]
    penalties = [f"models.margin_ridge.penalty={penalty}" for penalty in (201, 401, 601)]
    yield "Changed ridge, lean", [[*LEAN, "--set", penalty] for penalty in penalties]
    for weight, values in CHANGED_WEIGHTS.items():
        commands: list[Command] = [[*LEAN, "--set", f"features.weights.{weight}={value}"] for value in values]
        yield f"Changed {weight}, lean", commands
    yield "Sweep of 20 trials, lean", [["sweep", SWEEP]]


def generate_forecast_workloads() -> Workloads:
    """Yield a first forecast with an empty cache, then the daily commands."""
    yield None, [["clear-cache"]]
    yield "First forecast, all seasons", [["forecast", "--offline", "--date", "2023-12-02"]]
    yield "A night, stored model", [["forecast", "--offline", "--date", day] for day in DAYS]
    for command in ("ratings", "simulate"):
        yield command, [[command, "--date", day] for day in DAYS[:3]]
    yield "features", [["features", name] for name in ("key", "team", "all")]


def generate_target_workloads() -> Workloads:
    """Yield each of the five headline cases once."""
    yield None, [["clear-cache"]]
    yield "Cold 13-season backtest", [BACKTEST]
    yield None, [LEAN]
    yield "Changed ridge, lean", [[*LEAN, "--set", "models.margin_ridge.penalty=201"]]
    yield "Changed k.goals.weight, lean", [[*LEAN, "--set", "features.weights.k.goals.weight=0.61"]]
    yield "Sweep of 20 trials, lean", [["sweep", SWEEP]]
    yield None, [["forecast", "--offline", "--date", DAYS[0]]]
    yield "A night, stored model", [["forecast", "--offline", "--date", DAYS[1]]]


PARTS = {
    "backtest": generate_backtest_workloads,
    "experiments": generate_experiment_workloads,
    "night": generate_forecast_workloads,
    "targets": generate_target_workloads,
}


def compare_versions(versions: Sequence[Version], workloads: Workloads) -> Iterator[dict]:
    """Run `workloads` with each of `versions`, and yield a row of median costs per workload and version."""
    for label, commands in workloads:
        costs = [[version.run_command(command) for version in versions] for command in commands]
        if label is None:
            continue
        for version, version_costs in zip(versions, zip(*costs, strict=True), strict=True):
            medians = pd.DataFrame(version_costs).median().to_dict()
            yield {"work": label, "version": version.name, **medians, "cache_gb": version.get_cache_size_gb()}


def get_checkout(against: str, temporary_directory: Path) -> Path:
    """Return the directory of the version to compare with, which is given as a directory or as a commit."""
    if Path(against).is_dir():
        return Path(against).resolve()
    archive = subprocess.run(["git", "archive", against], check=True, capture_output=True, cwd=THIS_CHECKOUT)
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as files:
        files.extractall(temporary_directory / "code", filter="data")
    return temporary_directory / "code"


def prepare_workspace(version: Version, directories: Sequence[Path]) -> None:
    """Import `directories` into the workspace of `version`, and warm up its JIT cache."""
    for directory in directories:
        version.run_command(["import", directory.resolve()])
    version.run_command(["backtest", "--seasons", "2011"])
    shutil.rmtree(version.home / "cache")


def main() -> None:
    """Time both versions, and print a table of seconds, CPU seconds, memory and cache."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directories", type=Path, nargs="*", default=REAL_DIRECTORIES)
    parser.add_argument("--against", default=RELEASE, help="a commit, or the directory of a checkout")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=["backtest", "experiments", "night"])
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        temporary_directory = Path(name)
        versions = [
            Version(
                "before", get_checkout(options.against, temporary_directory), temporary_directory / "before"
            ),
            Version("now", THIS_CHECKOUT, temporary_directory / "now"),
        ]
        for version in versions:
            prepare_workspace(version, options.directories)
        rows = [row for part in options.only for row in compare_versions(versions, PARTS[part]())]
    table = pd.DataFrame(rows).pivot_table(index="work", columns="version", sort=False)
    table["times_as_fast", ""] = table["seconds", "before"] / table["seconds", "now"]
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
