"""The small league with its results known and a few well-known names, and a way to import a sheet into it.

On 2022-10-24 Chicago beat Buffalo 4-1 at home from 00:00 UTC, and Calgary won 5-4 in Anaheim. Two days later
Buffalo beat Boston 3-2 in overtime. Boston played on both 22 and 23 October.
"""

import shutil
from functools import cache

import pytest

import salad
from salad.data.tables import Tables
from tests.small_league import get_frames, get_full_tables, store_frames

EARLY = 2022020032
DAY = "2022-10-24"
HEADER = "date,bet,price,stake"
CHICAGO_SKATERS = [
    "Brayden Point",
    "Dallas Drake",
    "Ryan O'Reilly",
    "J.T. Miller",
    "Rick Nash",
    "Sebastian Aho",
]
BUFFALO_SKATERS = ["James van Riemsdyk", "Tim Stützle", "Steve Ott", "Sebastian Aho"]


def get_box_score(table, is_home):
    return get_full_tables().read(table).query(f"game_id == {EARLY} and is_home == {is_home}")


@cache
def build_named_frames():
    names = dict(zip(get_box_score("skaters", True).player_id, CHICAGO_SKATERS, strict=False))
    names |= dict(zip(get_box_score("skaters", False).player_id, BUFFALO_SKATERS, strict=False))
    names[get_box_score("goalies", True).query("starter").player_id.item()] = "Marc-André Fleury"
    players = get_full_tables().read("players")
    players["name"] = players.player_id.map(names).fillna(players.name)
    return get_frames() | {"players": players}


@cache
def build_named_tables():
    return Tables.from_frames(build_named_frames())


@pytest.fixture(scope="session")
def template_home(tmp_path_factory):
    """A workspace that tests copy and never modify."""
    home = tmp_path_factory.mktemp("played")
    store_frames(build_named_frames(), home)
    return home


@pytest.fixture
def workspace_path(template_home, tmp_path):
    """The default workspace of this test."""
    return shutil.copytree(template_home, tmp_path / "home")


@pytest.fixture
def importer(workspace_path, tmp_path):
    """Saves lines as a sheet and imports it, returning the new and updated bets in the order of their ids."""

    def save_and_import(*lines, name="bets.csv", **options):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return salad.import_bets(tmp_path / name, **options).sort_values("id", ignore_index=True)

    return save_and_import
