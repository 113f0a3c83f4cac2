"""The small files of bets in ../shared, on the real tables."""

import pandas as pd
import pytest

import salad
from salad.data.store import Store
from salad.utils.workspace import Workspace

pytestmark = pytest.mark.slow
PROFITS = {
    "two-goals": [-10, -10, -10, -10],
    "utc-start": [9.09],
    "tracker-export": [8, 10.5, -10],
    "picks-app-export": [20.4, -20],
    "status-column": [9.5, 0],
    "other-sport-and-period": [None, -10, 75],
    "same-bet-book-a same-bet-book-b": [20, 20],
    "corrected-1 corrected-2": [22, 25, 25],
    "traded-player": [66.67, 66.67],
    "long-decimal-price": [1500, 1000],
    "own-export": [9.1, -10, 9.1, 9.1, 9.1, 9.1, 9.1, None],
    "own-sheet": [10.5, -10, 1, 10],
    "thousands": [3000, 44],
    "header-only": [],
    "next-export-1 next-export-2": [45.45, 45.45],
    "top-up-1 top-up-2": [95.24, 27.5],
    "contracts-in-cents": [26 - 0.88, -32 - 0.81],  # 50 contracts each, at a fee of 0.07 p (1 - p)
    "contracts-in-dollars": [6],
    "boosted-price": [22.5, 12],
    "three-way-legs": [-56, -24, 80.8],
}
COLUMNS = {"our_price": "price", "our_stake": "stake"}


@pytest.fixture(scope="module")
def real_home(real_tables, tmp_path_factory):
    """The real tables, with a roster from after Jake Guentzel was traded to Carolina."""
    guentzel = real_tables.players.query("name == 'Jake Guentzel'").index.item()
    roster = pd.DataFrame([{"team": "CAR", "player_id": guentzel, "date": pd.Timestamp("2024-03-09")}])
    home = tmp_path_factory.mktemp("real_bets")
    Store(Workspace(home)).update(
        lambda _: real_tables.drop_table("events").merge_frames({"rosters": roster})
    )
    return home


@pytest.mark.parametrize("names", PROFITS)
def test_shared_case_has_expected_profits(shared_nhl, real_home, tmp_path, names):
    (real_home / "bets.json").unlink(missing_ok=True)
    for name in names.split():
        content = (shared_nhl / "user-files" / "cases" / "bets" / f"{name}.csv").read_bytes()
        (tmp_path / "bets.csv").write_bytes(content)
        salad.import_bets(tmp_path / "bets.csv", real_home, columns=COLUMNS)
    profits = salad.list_bets(real_home).profit.round(2)
    assert [None if pd.isna(profit) else profit for profit in profits] == PROFITS[names]
