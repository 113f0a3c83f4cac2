from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings, strategies as st

from salad.config.loading import list_presets, load_config
from salad.config.schema import Config
from salad.utils.errors import ConfigError, InputError
from salad.utils.yaml_files import dump_yaml, parse_yaml
from tests.conftest import TINY

LOGISTIC = "sklearn.linear_model.LogisticRegression"
PLAIN = f"extends: {TINY}\nname: Montréal\nmodels:\n  ridge:\n    penalty: 0.0001\nmarket_blend: false\n"


@pytest.fixture
def write_config(tmp_path):
    def write_file(content, name="mine.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.replace("0.0001", "1e-4"),
        PLAIN.replace("false", "no"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("models:\n  ridge:\n    penalty", "models.ridge.penalty"),
    ],
)
def test_config_is_independent_of_encoding_and_notation(write_config, content):
    config = load_config(write_config(content))
    assert config.models["ridge"].arguments == {"penalty": 1e-4}
    assert (config.name, config.market_blend, list(config.models)) == ("Montréal", False, ["ridge", "lasso"])


@pytest.mark.parametrize("source", ["file", "--set"])
@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("sed", "1", "sed: unknown key. Did you mean 'seed'"),
        ("Seed", "1", "Seed: unknown key. Did you mean 'seed'"),
        ("seed", "no", "seed: .*not a boolean"),
        ("target", "Margin", "target: Input should be 'result' or 'margin'"),
        ("features.exlude", "[a]", "features.exlude: unknown key. Did you mean 'exclude'"),
        ("stack.bag", "3", "stack.bag: unknown key. Did you mean 'bags'"),
        ("stack", "3", "stack: Input should be a mapping"),
        ("models.rigde.penalty", "3", "models.rigde is new.*Did you mean 'ridge'"),
        ("models.rigde", "null", "models.rigde: .*to remove. Did you mean 'ridge'"),
        ("models.ridge.penalt", "3", "models.ridge.penalt: unknown key. Did you mean 'penalty'"),
        ("models.ridge.penalty", "-1", "models.ridge.penalty: .*greater than 0"),
        ("models.lasso.bags", "yes", "models.lasso.bags: .*not a boolean"),
        ("models.ridge.kind", "XGBoost", "models.ridge.kind: .*Did you mean 'xgboost'"),
        ("models.ridge.kind", "absent.py:Model", "models.ridge.kind: Cannot load .*absent.py"),
        ("models.ridge.kind", "model.py", "models.ridge.kind: Write .* as file.py:name"),
        ("models.ridge.kind", LOGISTIC[:-1], "Did you mean 'LogisticRegression'"),
        ("models.ridge", "{kind: sklearn.decomposition.PCA}", "neither a classifier"),
        ("models.ridge.kind", "pathlib.Path", "not a scikit-learn classifier"),
        (
            "models.ridge",
            f"{{kind: {LOGISTIC}, max_itr: 5}}",
            "max_itr: unknown key. Did you mean 'max_iter'",
        ),
        ("models.ridge.set", "kye", "models.ridge.set: .*Did you mean 'key'"),
        ("models.elo", "{kind: ridge, set: key}", "models.elo: that name is reserved"),
        ("sets.kye.components", "3", "sets.kye is new.*Did you mean 'key'"),
        ("sets.key.component", "3", "sets.key.component: unknown key. Did you mean 'components'"),
        ("sets.important.importance.tres", "3", "sets.important.importance.tres: .*Did you mean 'trees'"),
        ("totals.penalty", "0", "totals.penalty: .*greater than 0"),
        ("totals.features", "[goalie.wra]", "totals.features.goalie.wra: .*Did you mean 'goalie.war'"),
        ("stack.max_share", "35", "stack.max_share: .*less than or equal to 1"),
        ("sets.mine", "absent.yaml", "Cannot read .*absent.yaml"),
        ("features.exclude", "[*.goalie.*]", "Put quotes around a pattern"),
    ],
)
def test_validation_error_names_key_and_suggestion(write_config, source, key, value, message):
    nested = "".join(f"\n{'  ' * depth}{name}:" for depth, name in enumerate(key.split(".")))
    with pytest.raises(ConfigError, match=message):
        if source == "file":
            load_config(write_config(f"extends: {TINY}{nested} {value}"))
        else:
            load_config(TINY, [f"{key}={value}"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "must hold keys and values"),
        ("extends:default", "a space after each colon"),
        ("seed: 1", "Begin the file with 'extends: default'"),
        ("models: {logistic_a: {bags: 3}}", "begin the file with 'extends: default'"),
        ("Extends: default", "Did you mean 'extends'"),
        ("extends: defualt", "mine.yaml: extends: .*Did you mean 'default'"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: other.yaml", "extends itself"),
        ("seed: 1\nseed: 2", "line 2: .*'seed' appears twice"),
        ("models:\n  a:\n\tkind: ridge", "does not allow tabs"),
        (PLAIN.replace("  ", "\t").replace(": ", ":\t"), "does not allow tabs"),
        (PLAIN.replace("  ", "\N{NO-BREAK SPACE}" * 2), "no-break spaces"),
        ("name: 2024-13-45", "not valid YAML"),
        ("seed: !!python/name:os.getcwd ''", "not valid YAML"),
        ("seed: &a [*a]", "over 100,000 values"),
        (
            "a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
            "over 100,000",
        ),
        pytest.param("#" * 1_000_001, "over 1 MB", id="huge"),
    ],
)
def test_invalid_file_error_names_cause(write_config, content, message):
    write_config("extends: mine.yaml", "other.yaml")
    with pytest.raises(ConfigError, match=message):
        load_config(write_config(content))


def test_extends_merges_keys_and_resolves_paths_per_file(write_config, tmp_path):
    write_config("features: [diff.rating.elo]", "team/elo.yaml")
    write_config(
        f"extends: {TINY}\nfeatures: {{files: extra.csv}}\nsets: {{elo_only: elo.yaml}}", "team/base.yaml"
    )
    config = load_config(write_config("extends: team/base.yaml\nmodels: {lasso: {bags: 7}, ridge: null}"))
    assert config.name == "mine"
    assert list(config.models) == ["lasso"]
    assert config.models["lasso"].arguments == load_config(TINY).models["lasso"].arguments | {"bags": 7}
    assert [file.path for file in config.features.files] == [tmp_path / "team" / "extra.csv"]
    assert config.sets["elo_only"].features == ["diff.rating.elo"]


def test_changed_kind_drops_parameters_and_overrides_apply_in_order():
    config = load_config(TINY, [f"models.lasso={{kind: {LOGISTIC}}}", "models.lasso={tol: 1e-3}"])
    assert (config.models["lasso"].set, config.models["lasso"].arguments) == ("team", {"tol": 0.001})


def test_set_name_expands_to_patterns(write_config):
    key = load_config(TINY).sets["key"].features
    config = load_config(write_config(f"extends: {TINY}\nsets:\n  key: [key, a.b]\n  more: [key, c.d]"))
    assert config.get_patterns("more") == [*key, "a.b", "c.d"]


def test_set_change_propagates_to_referencing_sets(write_config):
    config = load_config(TINY, ["sets.small=[a.b]", "sets.large=[small, c.d]"])
    for source in (config, write_config(config.to_yaml())):
        assert load_config(source, ["sets.small=[small, e.f]"]).get_patterns("large") == ["a.b", "e.f", "c.d"]


def test_cyclic_set_reference_expands_to_previous_patterns():
    config = load_config(TINY, ["sets.small=[a.b]", "sets.large=[small, c.d]", "sets.small=[large, e.f]"])
    assert config.get_patterns("small") == ["a.b", "c.d", "e.f"]


@pytest.mark.parametrize("preset", ["default", "lean"])
@pytest.mark.parametrize("name", ["key", "core"])
def test_feature_added_to_key_or_core_is_in_every_sub_model(preset, name):
    config = load_config(preset, {f"sets.{name}": [name, "diff.extra.*"]})
    assert all("diff.extra.*" in config.get_patterns(model.set) for model in config.models.values())


def test_complete_set_definition_inherits_nothing(write_config):
    saved = "{features: [a.b], components: null, importance: {keep: 3}}"
    config = load_config(write_config(f"models.one: {{kind: ridge, set: key}}\nsets.important: {saved}"))
    assert config.sets["important"].importance == {"keep": 3}


@pytest.mark.parametrize("preset", ["default", "lean"])
def test_previously_documented_overrides_load(preset):
    config = load_config(
        preset, ["models.margin_ridge.penalty=600", "models.goal_model=null", "stack.total_weight=1.06"]
    )
    assert config.models["margin_ridge"].arguments == {"penalty": 600}


def test_python_overrides_are_normalised_without_mutation():
    overrides = {"seed": np.int64(4), "features": {"files": ["extra.csv"]}}
    assert load_config(TINY, overrides).seed == 4
    assert overrides["features"] == {"files": ["extra.csv"]}
    with pytest.raises(ConfigError, match="plain data"):
        load_config(TINY, {"seed": object()})


@pytest.mark.parametrize("preset", list_presets())
def test_config_round_trips_through_yaml(write_config, preset):
    overrides = {
        "name": "1e-4",
        "features.files": [Path("é x.csv")],
        "sets.key.importance": {"keep": 3},
        "sets.components.components": None,
        "models.no": {"kind": LOGISTIC, "set": "key", "tol": 1e-5, "class_weight": {0: 1, 1: 2}},
    }
    for config in (load_config(preset.upper()), load_config(preset, overrides)):
        reloaded = load_config(write_config(config.to_yaml()))
        assert reloaded == config
        assert list(reloaded.models) == list(config.models)


WORDS = st.sampled_from(
    [
        *Config.model_fields,
        "extends",
        "ridge",
        "key",
        "kind",
        "set",
        "files",
        "functions",
        "importance",
        "penalty",
    ]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS | st.text(max_size=6)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | SCALARS, inner, max_size=3),
    max_leaves=5,
)
PATHS = st.sampled_from(
    ["", "models.", "models.ridge.", "sets.", "sets.key.", "features.", "sets.important.importance."]
)
SMALL = load_config(TINY)


@pytest.mark.slow
@given(VALUES)
def test_any_value_round_trips_through_yaml(value):
    assert parse_yaml(dump_yaml(value), "") == value == parse_yaml(dump_yaml(value, inline=True), "")


@pytest.mark.slow
@settings(max_examples=300)
@given(PATHS, WORDS, VALUES | st.text("[]{}:,*&!<-'\"~\0/ ae1.", max_size=8).map(lambda text: (text,)))
def test_any_override_loads_or_raises_config_error(path, key, value):
    text = value[0] if isinstance(value, tuple) else yaml.safe_dump(value, sort_keys=False)
    with suppress(ConfigError):
        assert load_config(SMALL, [f"{path}{key}={text}"]).to_yaml()


@given(
    st.dictionaries(WORDS, VALUES, max_size=3).map(lambda tree: dump_yaml(tree).encode())
    | st.binary(max_size=30)
)
def test_any_file_loads_or_raises_input_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_bytes(b"models.one: {kind: ridge, set: key}\n" + content)
    with suppress(InputError):
        assert load_config(path).models


@pytest.mark.parametrize("preset", list_presets())
def test_preset_validation_is_idempotent(preset):
    config = load_config(preset)
    assert Config.model_validate(config.model_dump()).to_yaml() == config.to_yaml()
