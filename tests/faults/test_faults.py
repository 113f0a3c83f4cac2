"""Kills, a full disk, damaged files and concurrent runs lose no data, and the next run is correct."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import salad
from tests.conftest import TINY
from tests.small_league import (
    DAY,
    TODAY,
    get_frames,
    get_full_tables,
    read_workspace_files,
    run_forecast,
    store_frames,
    truncate_frames,
)

pytestmark = pytest.mark.slow


def simulate_full_disk(patch, after_writes):
    writes = itertools.count()

    def fsync(_):
        if next(writes) >= after_writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    patch.setattr(os, "fsync", fsync)


def export_frames(frames, directory):
    store_frames(frames, directory / "home")
    salad.export_tables(directory / "tables", directory / "home")
    return directory / "tables"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the runs are forked")
def test_each_command_survives_a_kill():
    command = [sys.executable, "-m", "benchmarks.faults", "--kills", "5", "--warm"]
    process = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert process.stdout.endswith("5 kills, 0 failures\n"), process.stdout + process.stderr


def test_full_disk_at_any_write_of_an_import_changes_nothing(morning, tmp_path, cli):
    tables, before = (
        export_frames(truncate_frames(get_frames(), TODAY + DAY), tmp_path / "newer"),
        salad.load_tables(),
    )
    for writes in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            simulate_full_disk(patch, writes)
            if (outcome := cli("import", tables)).status == 0:
                break
        assert "No space left on device" in outcome.err and str(morning) in outcome.err
        assert salad.load_tables() == before and not list(morning.rglob("*.tmp"))
    assert writes > 3 and salad.load_tables().games.equals(
        salad.load_tables(tmp_path / "newer" / "home").games
    )


def test_forecast_is_not_printed_if_the_ledger_write_fails(morning, cli):
    first = run_forecast(out=["Skater 0167 until 2022-12-01"])

    def read_durable_files():
        return {
            path: content
            for path, content in read_workspace_files(morning).items()
            if path.parts[0] not in ("cache", "models")
        }

    before = read_durable_files()
    for options in ([], ["--in", "Skater 0167"], ["--set", "seed=1"]):
        with pytest.MonkeyPatch.context() as patch:
            simulate_full_disk(patch, 0)
            outcome = cli("forecast", "--config", TINY, "--offline", "--jobs", 1, *options)
        assert (outcome.status, outcome.out) == (1, "") and "No space left" in outcome.err
        assert read_durable_files() == before
    pd.testing.assert_frame_equal(run_forecast(), first)


@pytest.mark.parametrize("pattern", ["cache/*", "models/*.model", "models/*.json"])
def test_truncated_cache_and_model_files_are_rebuilt(morning, pattern):
    clean, paths = run_forecast(), list(morning.glob(pattern))
    for path in paths:
        os.truncate(path, path.stat().st_size // 2)
    pd.testing.assert_frame_equal(run_forecast(), clean)
    assert paths and "tiny" in salad.status().notes["Model"]


def test_concurrent_forecasts_train_once_and_keep_both_entries_and_injuries(morning, caplog):
    shutil.rmtree(morning / "models")
    caplog.set_level("INFO", "salad")
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda name: run_forecast(out=[f"{name} until 2022-12-01"]), ["Goalie 0180", "Goalie 0026"]
            )
        )
    assert caplog.text.count("Training the") == 1 and len(salad.read_ledger()) == 4
    assert run_forecast().home_changes.str.contains("Goalie 0180|Goalie 0026").all()


def test_concurrent_imports_are_all_stored(tmp_path):
    games = get_frames()["games"]
    directories = [
        export_frames({"games": rows}, tmp_path / str(season)) for season, rows in games.groupby("season")
    ]
    with ThreadPoolExecutor(len(directories)) as pool:
        list(pool.map(salad.import_tables, directories))
    pd.testing.assert_frame_equal(salad.load_tables().games, get_full_tables().games)


@pytest.mark.parametrize("pattern", ["store/manifest.json", "ledger/*.json", "injuries.json"])
def test_newer_format_is_rejected_without_changes(morning, cli, pattern):
    run_forecast(out=["Skater 0167 until 2022-12-01"])
    (path,) = morning.glob(pattern)
    path.write_text(json.dumps({"format_version": 99, "laid_out": "otherwise"}))
    before = read_workspace_files(morning)
    commands = [["forecast", "--config", TINY, "--offline", "--in", "Skater 0167"]]
    for command in commands + [["record"]] * (pattern != "injuries.json"):
        outcome = cli(*command)
        assert outcome.status == 1 and "Upgrade Salad" in outcome.err
    assert read_workspace_files(morning) == before
