"""A backtest of the default workspace, for tests that need one result table and no stored run."""

import salad
from salad.data.store import open_workspace
from salad.evaluation.backtest import Backtest
from salad.training.workers import Workers
from tests.conftest import TINY


def compute_backtest_table(
    name="predictions", config=TINY, seasons=None, lineups="actual", overrides=None, jobs=1, cache=True
):
    """Return the table `name` of `salad.backtest`, without computing the other tables or the report."""
    loaded_config = salad.load_config(config, overrides)
    with open_workspace(None, cache) as workspace:
        backtest = Backtest(workspace.tables, loaded_config, seasons, lineups, workspace.cache, Workers(jobs))
        return getattr(backtest, name)
