"""Series scores, goal types and goalies' records."""

import pandas as pd
import pytest

from salad.forecast.game_preview import describe_series
from salad.forecast.game_summary import classify_goals
from salad.forecast.goalie_records import load_goalie_games
from salad.hockey.games import SIDE_KEY
from tests.small_league import get_full_tables


@pytest.mark.parametrize(
    ("skaters", "goalies_in", "expected_type"),
    [
        ((5, 5), (True, True), ""),
        ((5, 4), (True, True), "PP"),
        ((4, 5), (True, True), "SH"),
        ((6, 5), (False, True), ""),
        ((6, 4), (False, True), "PP"),
        ((5, 6), (True, False), "EN"),
        ((4, 6), (True, False), "SH EN"),
        ((1, 0), (False, True), "PS"),
        ((None, None), (None, None), ""),
    ],
)
def test_classify_goals_for_either_side(skaters, goalies_in, expected_type):
    """Each pair has the scoring team's value first."""
    plays = pd.DataFrame({"event": "goal", "is_home": [True, False]}).assign(
        home_skaters=pd.array(skaters, "Int8"),
        away_skaters=pd.array(skaters[::-1], "Int8"),
        home_goalie_in=pd.array(goalies_in, "boolean"),
        away_goalie_in=pd.array(goalies_in[::-1], "boolean"),
    )
    assert classify_goals(plays).tolist() == [expected_type] * 2


@pytest.mark.parametrize("has_plays", [True, False])
def test_each_side_has_one_goalie_of_record(has_plays):
    tables = get_full_tables() if has_plays else get_full_tables().drop_table("events")
    sides = load_goalie_games(tables, 2021).groupby(SIDE_KEY)[["wins", "losses", "overtime_losses"]].sum()
    games = tables.games.query("season == 2021").set_index("game_id").sort_index()
    assert sides.sum(axis=1).eq(1).all()
    assert sides.xs(True, level="is_home").wins.tolist() == (games.home_score > games.away_score).tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("season", "name", "expected_record"),
    [
        (2023, "Connor Hellebuyck", [37, 19, 4, 5]),
        (2022, "Linus Ullmark", [40, 6, 1, 2]),
        (2015, "Braden Holtby", [48, 9, 7, 3]),
        (2007, "Martin Brodeur", [44, 27, 6, 4]),
    ],
)
def test_goalie_records_equal_official_ones(real_tables, season, name, expected_record):
    games = load_goalie_games(real_tables, season).merge(real_tables.games.query("not playoff")[["game_id"]])
    own_games = games[games.player_id.map(real_tables.players.name) == name]
    assert own_games[["wins", "losses", "overtime_losses", "shutouts"]].sum().tolist() == expected_record


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game_id", "final", "expected_text"),
    [
        (2023030411, False, ""),
        (2023030414, False, "FLA leads the series 3-0"),
        (2023030417, False, "Series tied 3-3"),
        (2023030417, True, "FLA wins the series 4-3"),
        (2023020002, True, ""),
        (2019030002, True, ""),  # a round-robin game
    ],
)
def test_describe_series(real_tables, game_id, final, expected_text):
    game = real_tables.games.assign(final=final).query("game_id == @game_id").iloc[0]
    assert describe_series(real_tables, game) == expected_text.replace("-", "\N{EN DASH}")
