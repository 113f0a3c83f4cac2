import logging
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

import salad
from salad.cli.app import main
from salad.data.simulated import simulate_league
from salad.data.store import Store
from salad.utils import process
from salad.utils.workspace import Workspace
from tests.league.replay import get_closed_url, set_service_urls

SHARED_NHL = Path(__file__).parents[2] / "shared" / "nhl"
TINY = Path(__file__).parent / "configs" / "tiny.yaml"

process.tune_process()  # as the command line does
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """No test reaches the user's workspace or the league's hosts, or uses an API key."""
    for name in [name for name in os.environ if name.startswith("SALAD_") or "ODDS_API" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SALAD_HOME", str(tmp_path / "home"))
    set_service_urls(get_closed_url(), monkeypatch)
    yield
    logger = logging.getLogger("salad")  # configured by every in-process CLI call
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def shared_nhl():
    if not SHARED_NHL.is_dir():
        pytest.skip("needs the real NHL data in ../shared/nhl")
    return SHARED_NHL


@pytest.fixture(scope="session")
def real_tables(shared_nhl, tmp_path_factory):
    home = tmp_path_factory.mktemp("real")
    salad.import_tables(shared_nhl / "tables", home)
    return salad.load_tables(home)


@pytest.fixture(scope="session")
def league():
    """A small simulated league."""
    return simulate_league(seasons=4, teams=12, games_per_team=44, seed=1)


@pytest.fixture
def home(league, tmp_path):
    """The default workspace of this test, holding the simulated league."""
    Store(Workspace(tmp_path / "home")).update(lambda _: league.tables)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def backtested_home(league, tmp_path_factory):
    """Shared, so never changed: the simulated league after one backtest of the tiny config."""
    home = tmp_path_factory.mktemp("backtested")
    Store(Workspace(home)).update(lambda _: league.tables)
    salad.backtest(TINY, home=home, jobs=1)
    return home


@pytest.fixture
def warm_home(backtested_home, tmp_path):
    """The default workspace of this test: a copy of `backtested_home`."""
    return shutil.copytree(backtested_home, tmp_path / "home")


class CliResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs `salad ARGUMENTS...` in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return CliResult(stop.value.code or 0, *capsys.readouterr())

    return run
