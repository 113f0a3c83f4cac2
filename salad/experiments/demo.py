"""`salad demo`: a backtest and a night's forecast on a simulated league, with no network needed."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from salad.data.simulated import simulate_league
from salad.data.store import Store
from salad.data.tables import Tables
from salad.evaluation.runs import Run
from salad.experiments.evaluate import backtest, write_report
from salad.forecast.nightly import forecast_games
from salad.utils.errors import InputError
from salad.utils.workspace import Home, Workspace

BACKTEST_CONFIG = "quick"
BACKTEST_SEASONS = "2024-2025"


class Demo(NamedTuple):
    """The results of the demo: the simulated league's workspace, its backtest, and its next night's forecast."""

    home: Path
    backtest: Run
    slate: pd.DataFrame


def demo_workspace(home: Home = None) -> Path:
    """Create a workspace with a simulated league, unless it exists. Its last 25 days are unplayed.

    Parameters
    ----------
    home : str or Path, optional
        The workspace in which to create the `demo` directory. By default, `SALAD_HOME`.

    Returns
    -------
    Path
        The demo workspace's directory.

    Examples
    --------
    >>> salad.demo_workspace().name
    'demo'
    """
    workspace = Workspace(Workspace.from_home(home).root / "demo")

    def simulate_if_empty(stored: Tables) -> Tables:
        if not stored.parts:
            league = simulate_league(
                seasons=5, teams=32, games_per_team=40, first_season=2021, unplayed_days=25
            )
            return league.tables
        if not stored.simulated:
            raise InputError(
                f"{workspace.root} contains real games, which the demo does not overwrite. Use another --home."
            )
        return stored

    Store(workspace).update(simulate_if_empty)
    return workspace.root


def demo(home: Home = None, jobs: int | None = None) -> Demo:
    """Backtest two seasons of a simulated league and forecast its next games, offline.

    Parameters
    ----------
    home : str or Path, optional
        The workspace in which to create the `demo` directory. By default, `SALAD_HOME`.
    jobs : int, optional
        Number of worker processes. By default, one per core, up to 4.

    Returns
    -------
    Demo
        A named tuple: the demo's `home`, its `backtest` run, and the `slate` as from `forecast_games`.

    Examples
    --------
    >>> salad.demo().backtest.record["simulated"]  # doctest: +SKIP
    True
    """
    demo_home = demo_workspace(home)
    run = backtest(BACKTEST_CONFIG, BACKTEST_SEASONS, home=demo_home, jobs=jobs)
    write_report(run)
    slate = forecast_games(home=demo_home, jobs=jobs)
    return Demo(demo_home, run, slate)
