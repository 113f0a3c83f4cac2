import pytest

import salad
from tests.small_league import morning, trained_home

__all__ = ["morning", "trained_home"]


@pytest.fixture(scope="session")
def full_league_tables():
    """A short simulated season of all 32 teams."""
    return salad.simulate_league(seasons=1, teams=32, games_per_team=12, first_season=2021).tables
