import pandas as pd
import pyarrow as pa
import pytest

from salad.data.schemas import conform_to_schema
from salad.utils.errors import InputError


def modify_third_row(league, name, **values):
    rows = league.tables.read_arrow(name).slice(0, 4).to_pydict()
    for column, value in values.items():
        if isinstance(value, str) and not isinstance(rows[column][0], str):
            rows[column] = list(map(str, rows[column]))
        rows[column][2] = value
    return pa.table(rows)


@pytest.mark.parametrize(
    ("name", "values", "problem"),
    [
        ("games", {"home_score": 3, "away_score": 3}, "a final score is never level"),
        ("games", {"home": "BOS", "away": "BOS"}, "a team cannot play itself"),
        ("games", {"season": 1950}, "game_id must start with the season"),
        ("games", {"home": "bos"}, "home is 'bos' but must be a team code"),
        ("games", {"decided_in": "EXTRA"}, "decided_in is 'EXTRA' but must be one of"),
        ("games", {"date": None}, "date is empty"),
        ("games", {"home_score": "three"}, "home_score 'three' is not a valid"),
        ("games", {"home_score": 2.5}, "home_score '2.5' is not a valid"),
        ("games", {"venue_timezone": "Eastern"}, "venue_timezone 'Eastern' is not an IANA"),
        ("skaters", {"goals": -1}, "goals is '-1' but must be from 0"),
        ("goalies", {"saves": 31, "shots_against": 30}, "saves cannot exceed"),
        ("odds", {"home_ml": 1.9}, "an American price is at least 100"),
        ("odds", {"home_ml": float("nan")}, "home_ml is empty"),
    ],
)
def test_invalid_row_is_rejected_with_its_origin_and_number(league, name, values, problem):
    with pytest.raises(InputError, match=f"mine, row 3: {problem}"):
        conform_to_schema(name, modify_third_row(league, name, **values), "mine")


def test_duplicate_key_is_rejected(league):
    with pytest.raises(InputError, match=r"row 3: .* appears twice"):
        conform_to_schema("games", league.tables.games.iloc[[0, 1, 0]], "mine")


def test_absent_column_is_null_if_nullable_and_otherwise_rejected(league):
    skaters = league.tables.read_arrow("skaters").slice(0, 4)
    assert conform_to_schema("skaters", skaters.drop_columns("hits"), "mine")["hits"].null_count == 4
    with pytest.raises(InputError, match="mine has no column 'is_home'"):
        conform_to_schema("skaters", skaters.drop_columns("is_home"), "mine")


def test_duplicate_column_is_rejected(league):
    games = league.tables.read_arrow("games")
    with pytest.raises(InputError, match="two columns named 'home'"):
        conform_to_schema("games", games.append_column("home", games["away"]), "mine")


def test_mixed_type_column_raises_input_error(league):
    games = league.tables.games.head(2).assign(home_score=pd.Series([3, "x"]))
    with pytest.raises(InputError, match=r"mine.*home_score"):
        conform_to_schema("games", games, "mine")


def test_nan_in_nullable_count_becomes_null(league):
    hits = conform_to_schema("skaters", modify_third_row(league, "skaters", hits=float("nan")), "mine")[
        "hits"
    ]
    assert hits[2].as_py() is None
