"""Roles, notations and decimal marks are decided from whole columns."""

import math

import pandas as pd
import pytest

from salad.tabular.columns import Role, Schema, SheetOptions, read_table
from salad.tabular.numbers import detect_notation, parse_amounts, parse_prices
from salad.utils.errors import InputError

SCHEMA = Schema(
    [Role("stake", "wager", "amount"), Role("bet", "wager"), Role("price", "odds", "price")],
    required={"price": ["price"]},
)


def parse_table(text, **columns):
    return read_table("mine.csv", SCHEMA, SheetOptions(columns=columns), text.encode())


@pytest.mark.parametrize(("cells", "role"), [(["$10", "20", "TOR"], "stake"), (["TOR", "COL", "20"], "bet")])
def test_shared_alias_takes_the_role_of_most_cells(cells, role):
    table = parse_table("odds,Wager\n" + "\n".join(f"120,{cell}" for cell in cells))
    assert [column.role for column in table.columns] == ["price", role]


def test_column_option_overrides_any_role():
    table = parse_table("odds,Quote,wager\n1.5,120,10", Quote="price", wager="ignore")
    assert table.parse("price").tolist() == [120]
    assert [column.name for column in table.unknown_columns] == ["odds"]
    with pytest.raises(InputError, match="Did you mean 'stake'"):
        parse_table("odds\n120", odds="steak")


def test_header_only_sheet_gives_an_empty_table():
    table = parse_table("odds,wager,notes\n")
    assert table.parse("price").empty and table.parse("stake").empty


def test_unknown_columns_report_words_and_true_flags():
    table = parse_table("odds,live,notes,count\n120,yes,,7\n130,no,1st period,8")
    findings = table.check_unknown_columns(lambda column: column.statements)
    assert {column.name: by_row.dropna().to_dict() for column, by_row in findings} == {
        "live": {2: "live"},
        "notes": {3: "1st period"},
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [(["$2,500", "$40"], [2500, 40]), (["2.500 kr", "x"], [2500, math.nan]), (["1,5 €", "(3)"], [1.5, -3])],
)
def test_amounts_use_their_columns_decimal_mark(cells, expected):
    assert parse_amounts(pd.Series(cells, dtype="str")).tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("other", "expected"), [("2.50", 15000), ("-150", 151), ("151", 151)])
def test_long_price_uses_its_columns_notation(other, expected):
    assert parse_prices(["151"], detect_notation(["151", other])).item() == expected
