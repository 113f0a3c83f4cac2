"""The record of a set of bets: its interval, its splits and its closing-line value."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import salad
from benchmarks import intervals
from salad.betting.returns import compute_totals
from salad.betting.settlement import compute_clv, compute_profits
from salad.data.odds.consensus import compute_consensus
from salad.markets.selections import SELECTION_TYPES

NO_TIME = pd.Series(pd.NaT, [0], "datetime64[us, UTC]")


def build_even_bets(won, lost, **columns):
    bets = pd.DataFrame({"result": ["won"] * won + ["lost"] * lost})
    bets = bets.assign(date=0, stake=1.0, decimal=2.0, clv=np.nan, **columns)
    return bets.assign(profit=compute_profits(bets))


def build_closing_prices(game_id, market, line, prices_by_side, book="sbr"):
    rows = pd.DataFrame({"side": list(prices_by_side), "price": list(prices_by_side.values())})
    rows = rows.assign(game_id=game_id, market=market, player_id=None, line=line, book=book, timing="close")
    return rows.assign(quoted_utc=NO_TIME, seen_utc=NO_TIME).astype(SELECTION_TYPES)


def test_return_interval_matches_wilson_interval():
    totals = compute_totals(build_even_bets(10, 3))
    wins = stats.binomtest(10, 13).proportion_ci(method="wilsoncc")
    assert [totals["return_low"], totals["return_high"]] == pytest.approx(2 * np.array(wins) - 1, abs=1e-4)
    assert totals["return_low"] < 0


@pytest.mark.slow
@pytest.mark.parametrize("prices", intervals.PRICE_RANGES.values(), ids=list(intervals.PRICE_RANGES))
def test_interval_covers_true_return_for_few_correlated_bets(prices):
    assert intervals.estimate_coverage(13, prices, top_ups=2, records=100) >= 0.95


def test_totals_split_by_market_and_by_book():
    bets = build_even_bets(2, 1, market=["total", "moneyline", "total"], book=["FanDuel", "fanduel", ""])
    assert salad.summarise_bets(bets, "market").set_index("market").profit.to_dict() == {
        "moneyline": 1,
        "total": 0,
    }
    assert salad.summarise_bets(bets, "book").set_index("book").profit.to_dict() == {
        "(none)": -1,
        "fanduel": 2,
    }


def test_sharp_book_moves_consensus_halfway_from_median():
    evens = {"home": -110, "away": -110}
    offers = [build_closing_prices(1, "moneyline", np.nan, evens, book) for book in ("fanduel", "betmgm")]
    sharp = build_closing_prices(1, "moneyline", np.nan, {"home": -150, "away": 150}, "Pinnacle")
    probabilities = compute_consensus(pd.concat([*offers, sharp])).set_index("side").market_p
    assert probabilities["home"] == pytest.approx(0.55)


@pytest.mark.parametrize(("side", "line"), [("over", 5.5), ("over", 6), ("under", 6), ("under", 7.5)])
def test_clv_of_moved_total_matches_score_grid(league, side, line):
    game = league.tables.games[["game_id"]].iloc[[700]]
    game_id = game.game_id.iloc[0]

    def compute_probability(expected_total, side, line):
        scores, probabilities = salad.score_grids(
            league.tables, game.assign(p_home=0.5, expected_total=expected_total)
        ).outcomes
        goals = scores.home + scores.away
        over = probabilities[0, goals > line].sum()
        under = probabilities[0, goals < line].sum()
        return (over if side == "over" else under) / (over + under)

    closing_total = optimize.brentq(lambda goals: compute_probability(goals, "over", 6.5) - 0.5, 4, 9)
    bet = game.assign(market="total", player_id=None, line=line, side=side, decimal=1.95).astype(
        SELECTION_TYPES
    )
    prices = build_closing_prices(game_id, "total", 6.5, {"over": -110, "under": -110})
    value = compute_clv(bet, prices.assign(fault=""), league.tables).iloc[0]
    assert value == pytest.approx(compute_probability(closing_total, side, line) * 1.95 - 1, abs=0.004)
