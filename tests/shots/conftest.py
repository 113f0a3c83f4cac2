import pytest

from salad.cache import Cache
from salad.shots.selection import select_paper_shots


@pytest.fixture(scope="package")
def shots_on_goal(league):
    """One simulated season's goals and saves."""
    return select_paper_shots(league.tables, league.tables.list_seasons("events")[0], Cache())
