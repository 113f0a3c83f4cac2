import pytest

from salad.data.simulated import simulate_league
from salad.data.store import Store
from salad.utils.workspace import Workspace
from tests.league.replay import RecordedSource, ReplayServer
from tests.league.synthetic_api import SyntheticLeague


@pytest.fixture(scope="session")
def season():
    """One simulated season, 2022, of four teams: a game a day or so from 8 October, then playoffs."""
    return simulate_league(seasons=1, teams=4, games_per_team=8, first_season=2022, seed=3).tables


@pytest.fixture(scope="session")
def years():
    """Four simulated seasons, 2019 to 2022, of four teams that each host about seven games."""
    return simulate_league(seasons=4, teams=4, games_per_team=14, first_season=2019, seed=3).tables


@pytest.fixture
def feed(season):
    return SyntheticLeague(season, has_files=False)


@pytest.fixture
def server(feed, monkeypatch):
    """At noon on the day of the third game."""
    with ReplayServer(feed, monkeypatch) as replay:
        replay.set_time("2022-10-10 12:00")
        yield replay


@pytest.fixture
def store():
    return Store(Workspace.from_home())


@pytest.fixture(scope="session")
def recorded(shared_nhl):
    return RecordedSource(shared_nhl / "api")
