import pandas as pd
import pytest

from salad.hockey.calendar import get_season


@pytest.mark.parametrize(
    ("day", "season"),
    [
        ("2024-06-30", 2023),
        ("2024-07-15", 2024),
        ("2020-09-28", 2019),
        ("2021-01-13", 2020),
        ("2021-07-07", 2020),
    ],
)
def test_get_season_of_date(day, season):
    assert get_season(pd.Timestamp(day)) == season


def test_final_in_july_belongs_to_the_previous_season():
    games = pd.DataFrame({"season": [2029], "date": pd.to_datetime(["2030-07-03"])})
    assert [get_season(pd.Timestamp(day), games) for day in ("2030-07-03", "2030-07-04")] == [2029, 2030]
