import re

import pytest

import salad
from salad.config.schema import Config
from salad.experiments.search import load_sweep_config
from salad.features.config import FeatureConfig
from salad.models.config import FeatureSetConfig, StackConfig, SubModelConfig
from salad.utils.workspace import get_shipped_directory
from tests.experiments.conftest import list_trial_changes

RETUNE = get_shipped_directory("configs") / "examples" / "retune_ratings.yaml"
EXAMPLES = sorted(set(RETUNE.parent.glob("*.yaml")) - {RETUNE})


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs_with_reduced_config(warm_home, cli, example):
    removed_models = [name for name in salad.load_config("default").models if name != "logistic_c"]
    overrides = [
        "features.expected_goals=[]",
        "models.logistic_c={bags: 2, penalties: 4, folds: 2}",
        "stack.bags=2",
    ]
    options = [
        f"--set={change}" for change in (*overrides, *(f"models.{name}=null" for name in removed_models))
    ]
    command = ["sweep", example] if "sweep" in example.stem else ["backtest", "--config", example]
    outcome = cli(*command, *options, "--jobs", 1)
    assert outcome.status == 0, outcome.err
    assert "simulated" in outcome.out.lower()
    run = salad.load_run("last")
    assert run.record["config"].startswith(example.stem)
    assert 0.6 < run.record["log_loss"] < 0.75


@pytest.mark.slow
def test_rating_sweep_writes_config_with_changed_weights(warm_home, cli, tmp_path):
    seasons = ["--seasons", 2021, "--confirm-seasons", 2022]
    options = [
        "--trials",
        2,
        "--set",
        "features.expected_goals=[]",
        "--jobs",
        1,
        "--out",
        tmp_path / "my sweep",
    ]
    outcome = cli("sweep", RETUNE, *seasons, *options)
    assert outcome.status == 0, outcome.err
    (winner,) = (tmp_path / "my sweep").iterdir()
    assert salad.load_config(winner).features.weights != salad.load_config().features.weights
    assert salad.list_runs().query("kind == 'trial'")["log_loss"].nunique() == 3


def test_manual_documents_every_key_and_its_yaml_loads(tmp_path):
    manual = (get_shipped_directory("configs").parent / "docs" / "experiments.md").read_text(encoding="utf-8")
    for section in (Config, FeatureConfig, FeatureSetConfig, SubModelConfig, StackConfig):
        assert [key for key in section.model_fields if not re.search(rf"[`.]{key}[`.]", manual)] == []
    (tmp_path / "my_set.yaml").write_text("features: [game.playoff]")
    (tmp_path / "my_models.py").write_text("from sklearn.naive_bayes import GaussianNB as MyClassifier")
    file = tmp_path / "block.yaml"
    for block in re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL):
        if block.startswith("base:"):
            file.write_text(block)
            assert len(list_trial_changes(load_sweep_config(file), salad.load_config())) > 1
        else:
            file.write_text(block if block.startswith("extends:") else f"extends: default\n{block}")
            assert salad.load_config(file).models != salad.load_config("default").models or "sets:" in block
