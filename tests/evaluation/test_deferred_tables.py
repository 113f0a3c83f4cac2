"""The tables that a stored run computes on demand."""

import numpy as np
import pandas as pd
import pytest

import salad
from salad.data.store import Store
from salad.utils.errors import StoreError
from salad.utils.workspace import Workspace
from tests.alterations import add_heavy_loss
from tests.backtesting import compute_backtest_table

pytestmark = pytest.mark.slow


def test_deferred_bets_equal_direct_computation_and_are_stored(warm_home):
    run = salad.load_run("last")
    assert not (run.folder / "bets.parquet").exists()
    pd.testing.assert_frame_equal(run.table("bets"), compute_backtest_table("bets"), check_dtype=False)
    assert (run.folder / "bets.parquet").exists()


def test_market_losses_cover_every_game_market(warm_home):
    run = salad.load_run("last")
    losses = run.table("market_losses")
    assert set(losses["market"]) == {
        "moneyline",
        "three_way",
        "puck_line",
        "total",
        "home_total",
        "away_total",
    }
    assert not losses.duplicated(["game_id", "market"]).any()
    games = run.predictions.merge(losses.query("market == 'moneyline'"), on="game_id", validate="1:1")
    p_winner = games["p_home"].where(games["home_win"] == 1, 1 - games["p_home"])
    assert len(games) == len(run.predictions)
    np.testing.assert_allclose(games["loss"], -np.log(p_winner), atol=1e-6)


def test_changed_data_blocks_only_tables_that_need_models(warm_home, league):
    changed = league.tables.games.query("season == 2021")["game_id"].iloc[50]
    Store(Workspace(warm_home)).update(lambda tables: add_heavy_loss(tables, changed))
    run = salad.load_run("last")
    assert len(run.table("markets"))
    with pytest.raises(StoreError, match="data or code has changed"):
        run.table("importance")
