"""Every name in the API reference documents its parameters and has an example that runs."""

import doctest
import inspect
import re
import shutil
from annotationlib import Format
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

import salad
from salad.data.store import Store
from salad.utils.workspace import Workspace

API_REFERENCE = (Path(__file__).parents[1] / "docs" / "api-reference.rst").read_text(encoding="utf-8")
DOCUMENTED_NAMES = [
    *(f"salad.{name}" for name in salad.__all__),
    *re.findall(r"autoclass:: (\S+)", API_REFERENCE),
]


@pytest.mark.parametrize("name", DOCUMENTED_NAMES)
def test_docstring_has_example_and_documents_every_parameter(name):
    documented = resolve_name(name)
    docstring = inspect.getdoc(documented)
    assert "Examples\n--------" in docstring
    if inspect.isclass(documented) and issubclass(documented, Exception):
        return
    signature = inspect.signature(documented, annotation_format=Format.STRING)
    entries = re.findall(r"^([\w*, ]+?)(?: :|$)", docstring, flags=re.MULTILINE)
    assert set(signature.parameters) - set(re.findall(r"\w+", " ".join(entries))) == set()
    if inspect.isfunction(documented) and signature.return_annotation != "None":
        assert "Returns\n-------" in docstring


@pytest.fixture(scope="module")
def template_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("examples")
    league = salad.simulate_league(seasons=4, teams=12, games_per_team=44, seed=1, unplayed_days=5)
    Store(Workspace(home)).update(lambda _: league.tables)
    return home


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.slow
@pytest.mark.parametrize("name", DOCUMENTED_NAMES)
def test_docstring_example_runs(name, template_home, shared_cache, tmp_path, monkeypatch):
    home = shutil.copytree(template_home, tmp_path / "home")
    if name != "salad.clear_cache":
        (home / "cache").symlink_to(shared_cache, target_is_directory=True)
    working_directory = tmp_path / "work"
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)

    documented = resolve_name(name)
    namespace = {"salad": salad, "np": np, "pd": pd, name.rpartition(".")[2]: documented}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(documented), namespace, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    results = runner.run(example)
    assert results.failed == 0
    if results.attempted == results.skipped:
        pytest.skip("the example needs a live service, or never returns")
