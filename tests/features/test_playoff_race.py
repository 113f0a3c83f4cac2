import numpy as np
import pandas as pd
import pytest

from salad.features.playoff_race import compute_playoff_race
from salad.features.timeline import Timeline
from salad.hockey.calendar import get_planned_game_count


def compute_race(wins, losses, overtime_losses=0, season=2023, history_season=None, playoff=False):
    counts = [wins, losses, overtime_losses]
    rows = pd.DataFrame(
        {
            "team": "BOS",
            "season": history_season or season,
            "date": pd.date_range("2000-01-01", periods=sum(counts)),
            "wins_for": np.repeat([1, 0, 0], counts),
            "wins_against": np.repeat([0, 1, 1], counts),
            "regulation_wins_against": np.repeat([0, 1, 0], counts),
        }
    )
    window = Timeline(rows, "team").before(pd.Series(["BOS"]), pd.Series(pd.to_datetime(["2001-01-01"])))
    return compute_playoff_race(window, season, pd.Series([playoff]))[0]


def test_late_race_is_high_only_near_cutoff():
    assert compute_race(42, 30, 9) > 0.9
    assert compute_race(58, 20, 3) < 0.01
    assert compute_race(25, 50, 6) < 0.01


def test_race_increases_through_season():
    assert (
        0
        < compute_race(10, 7, 3)
        < 0.01
        < compute_race(20, 14, 6)
        < 0.1
        < compute_race(30, 21, 9)
        < compute_race(40, 28, 12)
    )


def test_two_overtime_losses_equal_win_and_loss():
    assert compute_race(40, 30, 8) == compute_race(41, 31, 6) != compute_race(40, 32, 6)


def test_race_is_zero_in_opener_and_playoffs():
    assert compute_race(42, 30, 10, history_season=2022) == 0
    assert compute_race(42, 30, 10, playoff=True) == 0


def test_race_uses_shortened_season_length():
    assert compute_race(24, 17, 6, season=2012) > 0.9 > 0.2 > compute_race(24, 17, 6)


@pytest.mark.slow
def test_planned_season_lengths_match_real_data_except_2019(real_tables):
    regular = real_tables.games[~real_tables.games["playoff"]]
    played = regular.melt("season", ["home", "away"]).groupby(["season", "value"]).size()
    for season, games in played.groupby("season").median().drop(2019).items():
        assert get_planned_game_count(season) == games
    assert played[2019].max() < get_planned_game_count(2019)
