import inspect
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer

import salad
from salad.cli.app import app
from salad.data.store import Store
from salad.utils.text import quote_shell_argument
from salad.utils.workspace import Workspace
from tests.conftest import TINY

ROOT = Path(__file__).parents[1]
PAPER_SUB_MODELS = [
    "logistic_a",
    "logistic_b",
    "logistic_c",
    "logistic_pca",
    "xgboost",
    "network_a",
    "network_b",
    "naive_bayes",
    "catboost_a",
    "catboost_b",
    "fuzzy_forest",
]


@pytest.mark.slow
def test_demo_runs_every_stage_and_is_labelled_simulated(cli, tmp_path):
    outcome = cli("demo", "--jobs", 1)
    assert outcome.status == 0
    assert {*PAPER_SUB_MODELS, "stack"} <= {line.split(" ")[0] for line in outcome.out.splitlines()}
    assert "Simulated seasons" in outcome.out
    assert "Win %" in outcome.out
    assert re.search(r" at .* \(simulated\)", outcome.out), "the reason for no stake"
    assert Path(re.search(r"The report: (.+)", outcome.out)[1]).is_file()
    assert "salad serve --home" in outcome.out.splitlines()[-1]
    assert [path.name for path in (tmp_path / "home").iterdir()] == ["demo"], (
        "the user's own workspace is untouched"
    )

    home = tmp_path / "home" / "demo"
    pooled = salad.load_run("last", home).scores.query("season == 'all'").set_index("model")
    assert (pooled["log_loss"][[*PAPER_SUB_MODELS, "stack"]] < pooled["log_loss"]["home_win_rate"]).all()
    simulated = cli("simulate", "--home", home, "--config", "quick", "--runs", 500, "--format", "csv")
    odds = pd.read_csv(io.StringIO(simulated.out))
    assert (len(odds), odds["p_playoffs"].sum(), odds["p_cup"].sum()) == pytest.approx((32, 16, 1))


@pytest.mark.parametrize("preset", ["paper", "quick", "default", "market"])
def test_preset_includes_paper_sub_models(preset):
    models = salad.load_config(preset).models
    paper = salad.load_config("paper").models
    assert [models[name].kind for name in PAPER_SUB_MODELS] == [model.kind for model in paper.values()]
    empirical = "empirical_paper" if preset in ("paper", "quick") else "empirical"
    assert {empirical, "parametric"} <= set(salad.load_config(preset).features.expected_goals)
    assert salad.load_config(preset).market_blend == (preset == "market")


@pytest.mark.slow
def test_status_reports_coverage_per_season(warm_home, league, cli):
    salad.train(TINY, jobs=1)
    coverage = json.loads(cli("status", "--format", "json").out)
    assert [season["games"] for season in coverage] == league.tables.games.groupby("season").size().tolist()
    assert re.search(r"simulated league.*Model: tiny, for season 2022", cli("status").out, re.DOTALL)


@pytest.mark.slow
def test_status_reports_missing_data_in_real_tables(real_tables, tmp_path):
    Store(Workspace(tmp_path)).update(lambda _: real_tables)
    coverage = salad.status(tmp_path).coverage.set_index("season")
    assert coverage.loc[2021, ["games", "plays", "shot_places", "stars"]].tolist() == [1401, 1311, 110, 0]


@pytest.mark.parametrize("command", ["backtest", "cv", "train", "ratings", "simulate", "features", "record"])
def test_empty_workspace_error_suggests_import(cli, command):
    outcome = cli(command)
    assert outcome.status == 1
    assert "salad import" in outcome.err


@pytest.mark.parametrize(
    ("platform", "path", "expected"),
    [
        ("win32", r"C:\Users\Ann\salad", r"C:\Users\Ann\salad"),
        ("win32", r"C:\Users\Ann Lee\R&D", r'"C:\Users\Ann Lee\R&D"'),
        ("linux", "/home/ann lee/$5", "'/home/ann lee/$5'"),
    ],
)
def test_shell_argument_is_quoted_per_platform(monkeypatch, platform, path, expected):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        assert quote_shell_argument(path) == expected


@pytest.mark.slow
def test_help_loads_no_heavy_library():
    code = "import sys, salad.cli.app; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "pandas", "sklearn", "pydantic"} & set(loaded)


@pytest.mark.parametrize(
    ("command", "function"),
    [
        ("backtest", "backtest"),
        ("cv", "cv"),
        ("train", "train"),
        ("simulate", "simulate"),
        ("sweep", "sweep"),
    ],
)
def test_each_python_parameter_has_an_option(command, function):
    options = {option.name for option in typer.main.get_command(app).commands[command].params}
    option_names = {"day": "date", "changes": "lineup_file"}
    parameters = inspect.signature(getattr(salad, function)).parameters
    assert {option_names.get(name, name) for name in parameters} <= options


def test_every_exported_name_exists_and_is_in_the_manual():
    manual = (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8")
    assert [name for name in salad.__all__ if not getattr(salad, name) or f"`{name}" not in manual] == []
