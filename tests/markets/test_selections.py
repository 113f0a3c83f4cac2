"""Every market comes from one grid, so no two prices contradict each other, and each settles by its own rule."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import salad
from salad.betting.returns import compute_totals
from salad.betting.settlement import compute_profits
from salad.data.tables import Tables
from salad.markets.market import BaseMarket, Outlook
from salad.markets.selections import add_probabilities, list_default_selections, settle_selections


@pytest.fixture(scope="module")
def tables(league):
    return league.tables


@pytest.mark.slow
@given(p_home=st.floats(0.05, 0.95), goals=st.floats(4, 8.5))
def test_market_probabilities_are_consistent(tables, p_home, goals):
    game = tables.games[["game_id"]].iloc[[700]].assign(p_home=p_home, expected_total=goals)
    grids = salad.score_grids(tables, game)
    with patch.object(BaseMarket, "line_limit", 33):  # so that the totals reach the whole grid
        selections = list_default_selections(grids.game_id, np.arange(-16, 32.5, 0.5))
    rows = add_probabilities(selections, Outlook(grids, None)).fillna({"line": 0})
    by_line = rows.groupby(["market", "line"])
    np.testing.assert_allclose(by_line.p.sum() + by_line.p_push.first(), 1)
    p = rows.set_index(["market", "side", "line"]).p.sort_index()
    assert p["moneyline", "home", 0] == pytest.approx(p_home) == p["puck_line", "home", -0.5]
    assert p["puck_line", "home", -1.5] < p["three_way", "home", 0] < p_home
    assert p["puck_line", "home"].diff().min() >= -1e-12
    means = {}
    for market in ("total", "home_total", "away_total"):
        over = p[market, "over"]
        assert over.diff().max() <= 1e-12 and over[6.0] == pytest.approx(over[6.5])
        means[market] = over[over.index % 1 == 0.5].sum()
    assert means["total"] == pytest.approx(goals) == means["home_total"] + means["away_total"]


@pytest.mark.parametrize(
    ("market", "line", "side", "result"),
    [
        ("moneyline", np.nan, "home", "won"),
        ("three_way", np.nan, "home", "lost"),
        ("three_way", np.nan, "draw", "won"),
        ("puck_line", -1.5, "home", "lost"),
        ("puck_line", -1.5, "away", "won"),
        ("puck_line", -1, "home", "push"),
        ("total", 7, "under", "push"),
        ("total", 6.5, "over", "won"),
        ("away_total", 3.5, "over", "lost"),
    ],
)
def test_shootout_result_settles_each_market(tables, market, line, side, result):
    game = tables.games.head(1).assign(home_score=4, away_score=3, decided_in="SO")
    bets = tables.games[["game_id"]].head(2).assign(market=market, player_id=None, line=line, side=side)
    assert settle_selections(bets, Tables.from_frames({"games": game})).tolist() == [result, "open"]


@pytest.mark.slow
def test_return_interval_has_95_percent_coverage():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        bets = pd.DataFrame(
            {"date": np.arange(300) // 3, "stake": rng.uniform(1, 3, 300), "decimal": 2.2, "clv": 0.0}
        )
        bets["result"] = np.where(rng.random(300) < 0.5, "won", "lost")
        summed = compute_totals(bets.assign(profit=compute_profits(bets)))
        covered.append(summed["return_low"] < 0.1 < summed["return_high"])
    assert 0.9 < np.mean(covered) < 0.99
