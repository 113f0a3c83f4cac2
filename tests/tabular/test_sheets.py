import csv
import io
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from salad.tabular import loader
from salad.tabular.columns import read_sheet
from salad.tabular.datetimes import parse_dates
from salad.tabular.numbers import parse_numbers
from salad.utils.errors import InputError
from salad.utils.text import decode_text

COLUMNS = ["team", "home_odds"]
ROWS = [["Montréal", "\u2013110"], ["Boston", "1.5"]]
CLEAN = "team,home_odds\nMontréal,\u2013110\nBoston,1.5\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("sheets") / "mine.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(path, COLUMNS, **options)

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def column(*cells):
    return pd.Series(cells, range(2, len(cells) + 2), dtype="str", name="x")


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", ",,\n", "\n\n  \n,\n")),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Odds; week 2, by team\n\n" + CLEAN,
        CLEAN.replace("team,home_odds", '" Team ",HomeOdds'),
        CLEAN.replace("Boston", "# a note, with, commas\n---,---\nteam,home_odds\nBoston"),
    ],
)
def test_encoding_separator_and_line_ending_do_not_change_cells(read, content):
    assert read(content).to_dict("split", index=False) == {"columns": COLUMNS, "data": ROWS}


def test_short_utf8_is_not_decoded_as_windows_1252(read):
    assert read("team;home_odds\nMontréal \u2013 x;\u2212110\n").team.item() == "Montréal \u2013 x"


def test_index_and_errors_use_file_row_numbers(read):
    sheet = read("Title\n\nteam,home_odds,My Notes\nBoston\n\n#N/A,lots,x\n")
    assert sheet.to_dict("index") == {
        4: {"team": "Boston", "home_odds": ""},
        6: {"team": "#N/A", "home_odds": "lots"},
    }
    with pytest.raises(InputError, match=r"mine.csv, row 6: home_odds 'lots' is not a number"):
        parse_numbers(sheet[sheet.team != "Boston"]["home_odds"])


def test_shirt_number_is_not_a_comment(read):
    assert read("team,home_odds\n#97,1\n#TOR,2\n").team.tolist() == ["#97"]


def test_opendocument_sheet_is_read_unless_its_repeated_rows_pass_the_limit(read):
    def saved(last_rows):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        rows = [(1, COLUMNS), (1, ROWS[0]), (1, ROWS[1]), (1_000_000, last_rows)]
        xml = "".join(
            f'<table:table-row table:number-rows-repeated="{count}">{"".join(map(cell.format, cells))}'
            "</table:table-row>"
            for count, cells in rows
        )
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            archive.writestr("content.xml", f'<table:table table:name="one">{xml}</table:table>')
        return content.getvalue()

    assert read(saved([])).to_numpy().tolist() == ROWS
    with pytest.raises(InputError, match="over the limit"):
        read(saved(["x"]))


def test_column_name_takes_precedence_over_alias(read):
    assert read("club,home_odds\nA,1", aliases={"club": "team"}).team.item() == "A"
    assert read("club,team,home_odds\nA,B,1", aliases={"club": "team"}).team.item() == "B"


def test_every_sheet_that_holds_the_table_is_read(read):
    first = [[], [None, "Team", "Home odds", "Day"], [None, "Boston", 110, date(2024, 1, 2)]]
    sheet = read(workbook(notes=[["hello"]], one=first, two=[COLUMNS, ["Dallas", 1.91]]), optional=["day"])
    assert sheet.to_dict("index") == {
        "3 of sheet 'one'": {"team": "Boston", "home_odds": "110", "day": "2024-01-02"},
        "2 of sheet 'two'": {"team": "Dallas", "home_odds": "1.91", "day": ""},
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("team,price\nA,1", "no column for home_odds"),
        ("team,home_odds\nBoston,1,91", "row 2 has more cells than the header's 2"),
        ('team,home_odds\n"Boston,1\nDallas,2\n', "row 2: a quote is never closed"),
        ("team,home_odds,Team\nA,1,B", "two different columns for 'team'"),
        (b"PK\x03\x04 cut short", "not a readable spreadsheet"),
        (b"\xd0\xcf\x11\xe0 cut short", "not a readable spreadsheet"),
    ],
)
def test_invalid_file_error_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"mine.csv.*{message}"):
        read(content)


def test_oversized_files_are_rejected(read, monkeypatch):
    monkeypatch.setattr(loader, "MAX_MEGABYTES", 1)
    monkeypatch.setattr(loader, "MAX_UNPACKED_MEGABYTES", 1)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2_000_000)
    far_cell = workbook(one=[COLUMNS, *[[]] * 2000, {"XFD": 1}])
    for content in ("x" * 1_000_001, CLEAN + "\n" * loader.MAX_ROWS, packed.getvalue(), far_cell):
        with pytest.raises(InputError, match="over the limit"):
            read(content)


WORDS = st.text(st.characters(categories=["L", "N"]) | st.sampled_from(' ,;|"\t'), max_size=8)


@given(st.lists(st.tuples(WORDS, WORDS), max_size=4), st.sampled_from(loader.SEPARATORS))
def test_any_text_survives_a_round_trip(read, pairs, separator):
    rows = [[f"a{team}z", f"a{price}z"] for team, price in pairs]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([COLUMNS, *rows])
    assert read(text.getvalue()).to_numpy().tolist() == rows


@given(
    st.sampled_from([CLEAN.encode(), workbook(one=[COLUMNS, *ROWS])]), st.integers(0), st.binary(max_size=9)
)
def test_corrupt_bytes_give_table_or_input_error(read, content, position, noise):
    position %= len(content)
    try:
        sheet = read(content[:position] + noise + content[position + len(noise) :])
    except InputError as error:
        assert "mine.csv" in str(error)
    else:
        assert set(COLUMNS) <= set(sheet)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "1,234", "1,234.5", "", "NA"], [1.5, 1234, 1234.5, np.nan, np.nan]),
        (["1,5", "1,234", "1.234,5", "1 234"], [1.5, 1.234, 1234.5, 1234]),
        (["1.234", "7"], [1.234, 7]),
        (["\u22123", "(3)", "12%", "1E3", "0,125"], [-3, -3, 0.12, 1000, 0.125]),
    ],
)
def test_numbers_follow_their_columns_decimal_mark(cells, expected):
    np.testing.assert_allclose(parse_numbers(column(*cells)), expected)


def test_ambiguous_comma_uses_context_or_raises():
    assert parse_numbers(column("1,234"), pd.DataFrame({"y": ["0,5"]})).item() == 1.234
    with pytest.raises(InputError, match="row 2: x '1,234' may have decimals or thousands"):
        parse_numbers(column("1,234"))


@pytest.mark.parametrize(
    "text",
    [
        *["2024-01-13", "2024/1/13", "20240113", "45304", "45304,8", "13.01.2024", "1/13/24 7:00 PM"],
        *["13 Jan 2024", "13-Jan-24", "Saturday, January 13th, 2024", "2024-01-13T22:00:00-08:00"],
    ],
)
def test_dates_are_read_in_any_usual_spelling(text):
    assert parse_dates(column(text)).item() == pd.Timestamp("2024-01-13")


def test_date_order_comes_from_column_or_option():
    assert parse_dates(column("01/02/2024", "13/02/2024"))[2] == pd.Timestamp("2024-02-01")
    assert parse_dates(column("01/02/2024", "02/13/2024"))[2] == pd.Timestamp("2024-01-02")
    assert parse_dates(column("01/02/2024"), "day-first")[2] == pd.Timestamp("2024-02-01")
    with pytest.raises(InputError, match="not a day-first date"):
        parse_dates(column("02/13/2024"), "day-first")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["02/02/2024", "01/02/2024"], "row 3.*day first or month first.*--order"),
        (["13/01/2024", "01/14/2024"], "row 3.*another order than row 2"),
        (["13/01/2024", "2024-05-01"], "row 3.*may have swapped"),
        (["24-01-13"], "may start or end with its year"),
        *(([text], "not a date") for text in ["", "13 Jan", "Jan 2024", "113", "2024-13-01", "31/02/2024"]),
    ],
)
def test_ambiguous_date_raises(cells, message):
    with pytest.raises(InputError, match=message):
        parse_dates(column(*cells), option="--order")


@given(
    st.lists(st.dates(date(2000, 1, 1), date(2060, 1, 1)), min_size=1, max_size=3),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y-%m-%d", "%d %b %y", "%Y-%b-%d"]),
)
def test_formatted_dates_round_trip_or_raise(days, spelling):
    try:
        read_back = parse_dates(column(*(day.strftime(spelling) for day in days)))
    except InputError as error:
        assert "%b" not in spelling, error
    else:
        assert read_back.dt.date.tolist() == days


@pytest.mark.parametrize("parse", [parse_numbers, parse_dates])
@given(st.text() | st.lists(st.sampled_from([*"0129 -+/.,:%eTZ", "2024", "Jan", "2024-01-13"])).map("".join))
def test_any_cell_gives_value_or_input_error(parse, text):
    try:
        assert len(parse(column(text))) == 1
    except InputError as error:
        assert "row 2" in str(error)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_text_decodes_alike_in_every_encoding(encoding):
    assert decode_text("Montréal".encode(encoding)) == "Montréal"
