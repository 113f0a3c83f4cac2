"""A made-up odds layout is one declaration, with no parsing code."""

import pytest

import salad
from salad.importers.odds import schema
from salad.tabular.columns import Layout
from salad.utils.errors import InputError
from tests.odds.conftest import made_up_tables, store

__all__ = ["made_up_tables", "store"]
TIPPSTUBE = Layout(
    columns={
        "Spieltag": "date",
        "Heim": "home",
        "Gast": "away",
        "Sieg": ("home ml", "away ml"),
        "Tore": "total",
        "Mehr": "over odds",
        "Weniger": "under odds",
    },
    constants={"book": "tippstube", "timing": "open"},
    date_order="day-first",
)


def test_declared_layout_imports_without_options(store, tmp_path, monkeypatch):
    path = tmp_path / "quoten.csv"
    path.write_text("Spieltag;Heim;Gast;Sieg;Tore;Mehr;Weniger\n02.01.2024;MTL;TOR;2,30/1,625;6,5;2,00;1,80")
    with pytest.raises(InputError, match="no column for date"):
        salad.import_odds(path)

    monkeypatch.setattr(schema, "LAYOUTS", [TIPPSTUBE])
    assert salad.import_odds(path).left_out.empty
    prices = store.load().read_prices([2023020001])
    assert set(zip(prices.book, prices.timing, strict=True)) == {("tippstube", "open")}
    assert dict(zip(prices.side, prices.price, strict=True)) == {
        "home": 130,
        "away": -160,
        "over": 100,
        "under": -125,
    }
    assert prices.line.dropna().tolist() == [6.5, 6.5]
