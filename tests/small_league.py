"""A simulated league just large enough to train on, and helpers that truncate it at a given day."""

import shutil
from functools import cache

import pandas as pd
import pytest

import salad
from salad.data.odds.prices import fair_american
from salad.data.store import Store
from salad.data.tables import GAME_TABLES, Tables
from salad.hockey import calendar
from salad.utils.workspace import Workspace
from tests.conftest import TINY

SEASON = 2022
OPENING_NIGHT = pd.Timestamp("2022-10-08")
TODAY = pd.Timestamp("2022-10-24")
DAY = pd.Timedelta(days=1)


@cache
def get_full_tables():
    """Return the tables of the three simulated seasons, with every game played."""
    return salad.simulate_league(
        seasons=3, teams=8, games_per_team=26, first_season=SEASON - 2, seed=1
    ).tables


def get_frames():
    """Return a new copy of the simulated league's frames, by table name."""
    return {name: get_full_tables().read(name) for name in (*GAME_TABLES, "players", "odds")}


def truncate_frames(frames, day=TODAY):
    """Return `frames` without the games from `day` on, whose regular-season rows become the `schedule`."""
    future_games = frames["games"][frames["games"].date >= day]
    past_frames = {
        name: rows[~rows.game_id.isin(future_games.game_id)] if "game_id" in rows else rows
        for name, rows in frames.items()
    }
    return past_frames | {
        "schedule": future_games.loc[~future_games.playoff, get_full_tables().schedule.columns]
    }


def store_frames(frames, home=None):
    """Replace the tables in `home` with `frames`. They are not marked as simulated, so that forecasts are live."""
    Store(Workspace.from_home(home)).update(lambda _: Tables.from_frames(frames))


def merge_frames(**frames):
    """Merge `frames`, given by table name, into the default workspace."""
    Store(Workspace.from_home()).update(lambda tables: tables.merge_frames(frames))


def set_clock(monkeypatch, day=TODAY, hour=11):
    """Patch `calendar.now` to `hour` on `day` in New York, and return that time in UTC."""
    now = (day + pd.Timedelta(hours=hour)).tz_localize(calendar.LEAGUE_ZONE).tz_convert("UTC")
    monkeypatch.setattr(calendar, "now", lambda: now)
    return now


def run_forecast(day=None, offline=True, **options):
    """Return `salad.forecast_games` for `day` with the `TINY` config, in this process."""
    return salad.forecast_games(day, TINY, offline=offline, jobs=1, **options)


def build_moneylines(p_home, margin=1.02):
    """Return American moneylines with overround `margin` whose de-vigged home win probability is `p_home`."""
    return {
        "home_ml": float(fair_american(p_home * margin)),
        "away_ml": float(fair_american((1 - p_home) * margin)),
    }


def read_workspace_files(directory):
    """Return the bytes of every file under `directory` except lock files, by relative path."""
    paths = (path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory):
    """A shared, read-only workspace as of `TODAY`, with a trained model and a warm cache."""
    home = tmp_path_factory.mktemp("trained")
    store_frames(truncate_frames(get_frames()), home)
    salad.train(TINY, TODAY, home=home, jobs=1)
    salad.open_forecaster(TODAY, TINY, home=home).forecast()
    return home


@pytest.fixture
def morning(trained_home, tmp_path, monkeypatch):
    """The default workspace, a copy of `trained_home`, at 11:00 in New York. Games: BUF at CHI, then CGY at ANA."""
    set_clock(monkeypatch)
    return shutil.copytree(trained_home, tmp_path / "home")
