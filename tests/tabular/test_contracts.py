"""The notation of a column that may hold contract prices."""

import pandas as pd
import pytest
from hypothesis import given, strategies as st

from salad.data.odds.prices import to_decimal
from salad.tabular.contracts import mark_contract_prices
from salad.tabular.numbers import parse_prices


def resolve_texts(texts, book, may_be_long_shot):
    """Return the marked texts, with ? for an ambiguous one."""
    prices = pd.DataFrame({"text": texts, "book": book, "may_be_long_shot": may_be_long_shot})
    marked, is_ambiguous = mark_contract_prices(prices)
    return marked.mask(is_ambiguous, "?").tolist()


@pytest.mark.parametrize(
    ("texts", "book", "may_be_long_shot", "expected"),
    [
        ("48 3 +120", "Kalshi", True, "48c 3c +120"),
        ("1.92 6.25 2", "Kalshi", True, "1.92 6.25 2"),
        ("1.92 48", "Kalshi", True, "1.92 ?"),
        ("2", "Kalshi", True, "?"),
        ("48 9", "", False, "48c 9c"),
        ("48 +120", "", False, "? +120"),
        ("48 1.91", "", False, "? 1.91"),
        ("41 1.91", "", True, "41 1.91"),
        ("41 9", "", True, "? 9"),
        ("41.00", "", True, "41.00"),
        ("0,48 +120", "", True, "48c +120"),
        ("0.91 1.05", "", False, "? 1.05"),
    ],
)
def test_column_and_book_decide_the_notation(texts, book, may_be_long_shot, expected):
    assert resolve_texts(texts.split(), book, may_be_long_shot) == expected.split()


@given(st.integers(5, 99), st.sampled_from(["{}", "{}c", "{}\u00a2", "0.{:02}", "$0.{:02}"]))
def test_contract_returns_one_for_its_cost(cents, template):
    (text,) = resolve_texts([template.format(cents)], "kalshi", True)
    assert to_decimal(parse_prices([text])) * cents == pytest.approx(100)
