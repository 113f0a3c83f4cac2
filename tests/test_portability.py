"""Platform differences: the encoding of a pipe, and a missing OpenMP library."""

import io
import json
import sys
from importlib.metadata import version

import pandas as pd
import pytest

import salad
from salad.cli.app import main
from salad.utils.errors import WorkerError

NAMES = ["Tim Stölz", "Matěj Mill", "Иван"]


@pytest.fixture
def run_piped(monkeypatch):
    """Runs `salad runs`, made to print `NAMES`, and returns the bytes that reach a pipe like Windows's."""

    def run(encoding, *arguments):
        pipe = io.TextIOWrapper(io.BytesIO(), encoding=encoding, newline="\r\n")
        monkeypatch.setattr(sys, "stdout", pipe)
        monkeypatch.setattr(salad, "list_runs", lambda *_, **__: pd.DataFrame({"name": NAMES, "gap": -0.5}))
        with pytest.raises(SystemExit) as stop:
            main(["runs", *arguments])
        assert not stop.value.code
        pipe.flush()
        return pipe.buffer.getvalue()

    return run


@pytest.mark.parametrize(
    ("encoding", "rule", "names"),
    [
        ("utf-8", "\N{BOX DRAWINGS LIGHT HORIZONTAL}", NAMES),
        ("cp1252", "-", ["Tim Stölz", "Mat?j Mill", "????"]),
        ("ascii", "-", ["Tim St?lz", "Mat?j Mill", "????"]),
    ],
)
def test_table_uses_pipe_encoding_and_stays_aligned(run_piped, encoding, rule, names):
    lines = run_piped(encoding).decode(encoding).splitlines()
    assert lines == ["name            gap", rule * 19, *(f"{name:10}  -0.5000" for name in names)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "ascii"])
def test_csv_json_and_markdown_are_utf8_in_any_pipe(run_piped, encoding):
    assert pd.read_csv(io.BytesIO(run_piped(encoding, "--format", "csv")))["name"].tolist() == NAMES
    assert [row["name"] for row in json.loads(run_piped(encoding, "--format", "json"))] == NAMES
    assert all(name.encode() in run_piped(encoding, "--format", "markdown") for name in NAMES)


@pytest.fixture
def without_openmp(tmp_path, monkeypatch):
    """Shadow XGBoost with a module that fails as it does on macOS without libomp."""
    (tmp_path / "xgboost.py").write_text("raise ValueError('XGBoost Library could not be loaded.')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xgboost", raising=False)


def patch_list_runs_to_raise(error, monkeypatch):
    def list_runs(*_, **__):
        raise error

    monkeypatch.setattr(salad, "list_runs", list_runs)


@pytest.mark.parametrize("error", [ValueError("not loaded"), WorkerError("A worker process was killed.")])
def test_missing_openmp_error_gives_install_command(without_openmp, cli, monkeypatch, error):
    patch_list_runs_to_raise(error, monkeypatch)
    outcome = cli("runs")
    assert outcome.status == 1
    assert "brew install libomp" in outcome.err


def test_other_errors_do_not_mention_xgboost(cli, monkeypatch):
    patch_list_runs_to_raise(WorkerError("A worker process was killed."), monkeypatch)
    assert cli("runs").err == "Error: A worker process was killed.\n"
    patch_list_runs_to_raise(ValueError("a bug"), monkeypatch)
    with pytest.raises(ValueError, match="a bug"):
        cli("runs")


def test_version_prints_the_version_and_runs_no_command(cli):
    outcome = cli("--version", "runs")
    assert outcome == (0, f"salad {version('salad-nhl')}\n", "")
