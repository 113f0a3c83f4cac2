import numpy as np
import pandas as pd
import pytest

from salad.forecast.win_probability import compute_win_probability


def compute_probabilities(playoff, p_home=0.7):
    """Return the home win probability at puck drop, in a tied overtime, and on a home power play in it."""
    plays = pd.DataFrame({"period": [1, 4, 4], "seconds": [0, 3610, 3620], "away_skaters": [5, 5, 4]}).assign(
        game_id=1,
        event="hit",
        is_home=True,
        home_skaters=5,
        home_goalie_in=True,
        away_goalie_in=True,
        penalty_minutes=np.nan,
    )
    games = pd.DataFrame({"game_id": [1], "playoff": playoff, "p_home": p_home, "expected_total": 6.0})
    return compute_win_probability(plays, games)


def test_playoff_overtime_is_even_except_on_power_play():
    start, tied, power_play = compute_probabilities(playoff=True)
    assert (start, tied) == pytest.approx((0.7, 0.5), abs=1e-3)
    assert power_play > 0.5 and power_play == compute_probabilities(playoff=True, p_home=0.3)[2]


def test_regular_season_overtime_keeps_pregame_edge():
    assert compute_probabilities(playoff=False)[1] > 0.55
