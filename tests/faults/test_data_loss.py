"""No sequence of imports, exports and kills loses a stored value or touches a file that Salad did not write."""

import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import salad
from salad.data.schemas import SCHEMAS
from salad.data.store import Store
from salad.utils.errors import InputError, SaladError, StoreError
from salad.utils.serialization import to_csv
from salad.utils.workspace import Workspace
from tests.conftest import TINY
from tests.small_league import TODAY, read_workspace_files

pytestmark = pytest.mark.slow
LEAGUE = salad.simulate_league(seasons=1, teams=4, games_per_team=2).tables
NAMES = ["games", "skaters", "goalies", "events", "odds", "players"]
USER_FILES = [
    "store/games.parquet",
    "store/mine.parquet",
    "store/.mine.tmp",
    "taken/games.parquet",
    "models/mine.model",
]


class SimulatedKill(BaseException):
    """Stands in for the end of the process: nothing is written after it."""


def run_with_kill(changes, action):
    count = itertools.count()

    def wrap_with_kill(change):
        def call(*arguments, **options):
            if next(count) >= changes:
                raise SimulatedKill
            return change(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(SimulatedKill, InputError):
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, wrap_with_kill(getattr(Path, name)))
        action()
        return True
    return False


def collect_values(tables):
    values = set()
    for name in NAMES:
        key = SCHEMAS[name].key
        for row in tables.read_arrow(name).to_pylist():
            values |= {
                (name, *map(row.get, key), column, str(value))
                for column, value in row.items()
                if value is not None
            }
    return values


KILL = st.integers(0, 30) | st.just(10**6)
PART = st.tuples(st.just("part"), st.sampled_from(NAMES), st.integers(0, 1000), KILL)
STEPS = PART | st.tuples(
    st.sampled_from(["export", "import"]), st.sampled_from(["out", "taken", "store"]), st.just(0), KILL
)


@settings(max_examples=25)
@given(st.lists(STEPS | st.just(("lose the manifest", "", 0, 0)), min_size=3, max_size=7))
def test_imports_exports_and_kills_lose_no_value(tmp_path_factory, steps):
    home, input_directory = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("scratch")
    for name in USER_FILES:
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text("mine")
    LEAGUE.read("games").to_parquet(input_directory / "games.parquet")
    salad.import_tables(input_directory, home)
    store = Store(Workspace(home))
    stored_values, exported = collect_values(store.load()), None
    for number, (action, target, seed, changes) in enumerate(steps):
        if action == "part":
            optional = [label for label, column in SCHEMAS[target].columns.items() if column.nullable]
            rows = (
                LEAGUE.read(target).sample(frac=0.5, random_state=seed).drop(columns=optional[seed % 3 :: 3])
            )
            rows.to_parquet(path := input_directory / f"{target}.parquet")
            run_with_kill(changes, lambda path=path: salad.import_tables(path, home))
        elif action == "export":
            if run_with_kill(changes, lambda target=target: salad.export_tables(home / target, home)):
                exported = stored_values
        elif action == "import":
            run_with_kill(changes, lambda target=target: salad.import_tables(home / target, home))
        else:
            manifest = store.manifest.read_bytes()
            store.manifest.unlink()
            try:
                store.update(lambda tables: tables)
            except StoreError:  # it refuses to choose between two versions that a kill left
                store.manifest.write_bytes(manifest)
        before, stored_values = stored_values, collect_values(store.load())
        assert before <= stored_values
        assert all((home / name).read_text() == "mine" for name in USER_FILES)
        with suppress(SaladError):  # an export either imports whole or not at all
            salad.import_tables(home / "out", input_directory / str(number))
            assert collect_values(salad.load_tables(input_directory / str(number))) in (
                exported,
                stored_values,
            )


def test_missing_manifest_is_rebuilt(home, league, caplog):
    (home / "store" / "manifest.json").unlink()
    assert salad.load_tables() == league.tables and "is rebuilt" in caplog.text


def test_export_does_not_overwrite_another_workspaces_export(home, tmp_path):
    other = shutil.copytree(home, tmp_path / "other")
    salad.export_tables(tmp_path / "out", other)
    before = read_workspace_files(tmp_path / "out")
    with pytest.raises(InputError, match="this workspace did not write"):
        salad.export_tables(tmp_path / "out")
    salad.export_tables(tmp_path / "out", other)
    assert read_workspace_files(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["backtest", "--config", TINY, "--jobs", 1, "--out", "."], "scores.csv"),
        (["shots", "evaluate", "--repeats", 1, "--folds", 2, "--out", "."], "table.csv"),
        (["shots", "map"], "shot-map.png"),
    ],
)
def test_output_overwrites_only_its_own_unmodified_file(warm_home, tmp_path, monkeypatch, cli, command, name):
    monkeypatch.chdir(tmp_path)
    assert [cli(*command).status for _ in range(2)] == [0, 0]
    Path(name).write_text("mine")
    outcome = cli(*command)
    assert outcome.status == 1 and name in outcome.err and Path(name).read_text() == "mine"


def test_training_prunes_only_its_own_models(morning):
    for number in range(12):
        (path := morning / "models" / f"mine-{number}.model").write_text("mine")
        os.utime(path, (0, 0))
    salad.train(TINY, TODAY, jobs=1)
    assert len(list(morning.glob("models/mine-*"))) == 12 and "tiny" in salad.status().notes["Model"]


@pytest.mark.parametrize("text", ['{"format_version": 1}', '{"format_version": 1, "settings": 3}', "[]", "{"])
def test_damaged_run_is_reported_and_skipped(warm_home, cli, text):
    next(warm_home.glob("runs/*/run.json")).write_text(text)
    outcome = cli("runs")
    assert outcome.status == 0 and "run.json is damaged" in outcome.err


def test_csv_escapes_spreadsheet_formulas():
    assert to_csv(pd.DataFrame({"=1+1": ["@x"]})) == "'=1+1\n'@x\n"
