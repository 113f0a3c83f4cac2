"""A file of features is read rightly or refused. No column that could change a row's meaning is dropped."""

import pandas as pd
import pytest
from hypothesis import given, strategies as st

from salad.features.extra_files import read_extras
from salad.hockey.games import split_into_sides
from salad.utils.errors import InputError


@pytest.fixture(scope="module")
def rows(league):
    teams = split_into_sides(league.tables.games.head(3))
    return teams[["game_id", "team", "opponent", "home", "is_home", "date"]].assign(x=range(len(teams)))


@pytest.fixture(scope="module")
def read(league, tmp_path_factory):
    path = tmp_path_factory.mktemp("features") / "mine.csv"

    def from_frame(frame, index=False):
        frame.to_csv(path, index=index)
        return read_extras(path, league.tables.calendar)

    return from_frame


def test_redundant_columns_are_skipped_and_flags_are_features(rows, read):
    side = rows["is_home"].map({True: "HOME", False: "AWAY"})
    file = read(rows.assign(side=side, season="2019-20", nothing=""), index=True)
    assert file.values.to_dict("list") == {"is_home": [1, 1, 1, 0, 0, 0], "x": [0, 1, 2, 3, 4, 5]}
    assert file.warnings == []


@pytest.mark.slow
@given(
    header=st.sampled_from(["period", "strength", "league", "Player", "stat", "when", "side", ""]),
    words=st.lists(
        st.sampled_from(["PP", "even", "AHL", "postgame", "xG", "first", "P1", ""]), min_size=6, max_size=6
    ),
)
def test_text_column_raises_or_warns(rows, read, header, words):
    sheet = rows[["game_id", "team", "x"]].assign(**{header: words})
    if len(set(words)) > 1:
        with pytest.raises(InputError, match=r"row \d: .* could change what the row means"):
            read(sheet)
    else:
        file = read(sheet)
        assert list(file.values) == ["x"]
        assert words[0] in "".join(file.warnings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda rows: rows.assign(team=rows["team"].iloc[::-1].to_numpy()),
            "row 2: team .* does not play in",
        ),
        (
            lambda rows: rows.assign(opponent=[*rows["opponent"][:5], "SEA"]),
            "row 7: opponent 'SEA' is neither",
        ),
        (lambda rows: rows.assign(date=rows["date"] + pd.Timedelta(days=9)), "row 2: date .* is later than"),
        (lambda rows: rows.assign(**{"": [1, 1, 2, 2, 3, 3]}), "row 2: column 8 '1' needs a heading"),
        (lambda rows: rows[:2][["game_id", "x"]].assign(side=["home", "away"]), "side 'home' is neither"),
    ],
)
def test_row_inconsistent_with_its_game_is_rejected(rows, read, change, message):
    with pytest.raises(InputError, match=message):
        read(change(rows))


def test_game_log_copied_from_a_web_page_and_an_infinite_ratio_are_read(rows, read):
    game = rows["date"].dt.strftime("%Y-%m-%d") + "\N{NO-BREAK SPACE}\N{EN DASH} Bruins 4, Blues 3"
    file = read(rows[["team"]].assign(Game=game, ratio=1 / rows["x"]))
    assert file.values.index.tolist() == list(zip(rows["game_id"], rows["team"], strict=True))
    assert file.values["ratio"].isna().tolist() == [True, *[False] * 5]


def test_rows_without_a_game_are_counted(rows, read):
    sheet = rows[["date", "team", "x"]].copy()
    sheet.loc[4, "date"] = pd.Timestamp("2019-07-01")
    file = read(sheet)
    assert len(file.values) == 5
    assert "1 of 6 rows, such as row 6" in file.warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "lag", "expected"),
    [
        (
            "utc",
            0,
            {(2023020001, "TBL"): {"x": 1}, (2023020002, "PIT"): {"x": 2}, (2023020003, "VGK"): {"x": 3}},
        ),
        (
            "by-situation",
            1,
            {(2023020688, "TOR"): {"xgoalspercentage_all": 0.44, "xgoalspercentage_5on5": 0.47}},
        ),
        ("game-table", 1, {(2023020688, "TOR"): {"cf": 52, "cf_pct": 46.02}}),
    ],
)
def test_shared_feature_layouts_parse(shared_nhl, real_tables, name, lag, expected):
    file = read_extras(shared_nhl / "user-files" / "cases" / f"features-{name}.csv", real_tables.calendar)
    assert file.lag == lag
    for side, values in expected.items():
        assert file.values.loc[side, list(values)].to_dict() == pytest.approx(values)
