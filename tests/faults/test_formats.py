"""Every later release must open these simulated workspaces. Never regenerate one: add the next format's."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import salad
from salad.betting import ledger
from salad.data.store import FORMAT_VERSION, Store
from salad.forecast.lineup_overrides import load_saved_overrides
from salad.report.page import report_page
from salad.utils.workspace import Workspace

FORMAT_1_ROW_COUNTS = {
    "games": 278, "schedule": 72, "skaters": 2700, "goalies": 300, "players": 262, "odds": 552, "quotes": 1,
    "rosters": 20, "events": 496,
}  # fmt: skip


def copy_workspace(version, directory):
    return shutil.copytree(Path(__file__).parents[1] / "data" / f"workspace_v{version}", directory / "home")


@pytest.mark.slow
def test_format_1_workspace_opens(tmp_path):
    home = copy_workspace(1, tmp_path)
    tables = salad.load_tables(home)
    assert (
        tables.simulated
        and {name: len(tables.read(name)) for name in FORMAT_1_ROW_COUNTS} == FORMAT_1_ROW_COUNTS
    )
    assert salad.status(home).coverage.games.tolist() == [123, 123, 32]

    graded = salad.record(home)
    assert graded.p_home.tolist() == pytest.approx([0.377417, 0.325125], abs=1e-6)
    assert graded.loc[0, ["price", "price_age_minutes", "home_win"]].tolist() == ["quote", 540, 1]
    assert load_saved_overrides(Workspace(home), pd.Timestamp("2022-12-01")).player_id.tolist() == [1000167]

    run = salad.load_run("last", home)
    assert salad.list_runs(home).log_loss.tolist() == pytest.approx([0.625698], abs=1e-6)
    assert all(len(run.table(path.stem)) for path in run.folder.glob("*.parquet"))
    assert len(run.predictions) == 32 and "Kelly" in report_page(run)
    assert list(salad.load_config(run.folder / "config.yaml").models) == ["ridge", "lasso"]


def test_format_1_prices_survive_the_first_write(tmp_path):
    home = copy_workspace(1, tmp_path)
    old = {
        name: pd.concat(map(pd.read_parquet, sorted(home.glob(f"store/{name}-*"))), ignore_index=True)
        for name in ("odds", "quotes")
    }
    Store(Workspace(home)).update(
        lambda tables: tables.merge_frames({"rosters": tables.read("rosters").head(3)})
    )
    assert (
        not list(home.glob("store/odds-*"))
        and json.loads((home / "store" / "manifest.json").read_text())["format_version"] == FORMAT_VERSION
    )
    for name, rows in old.items():
        pd.testing.assert_frame_equal(salad.load_tables(home).read(name), rows)


FORMAT_2_ROW_COUNTS = {
    "games": 278, "schedule": 72, "skaters": 72, "goalies": 8, "players": 262, "prices": 66, "rosters": 1,
    "news": 1, "events": 502,
}  # fmt: skip


@pytest.mark.slow
def test_format_2_workspace_opens(tmp_path):
    home = copy_workspace(2, tmp_path)
    tables = salad.load_tables(home)
    assert (
        tables.simulated
        and {name: len(tables.read(name)) for name in FORMAT_2_ROW_COUNTS} == FORMAT_2_ROW_COUNTS
    )

    assert salad.record(home).p_home.tolist() == pytest.approx([0.389405, 0.361442], abs=1e-6)
    advised = salad.advised_bets(home)
    assert advised.loc[0, ["stake", "profit"]].tolist() == pytest.approx([0.008473, 0.017669], abs=1e-6)
    assert salad.list_bets(home)[["bet", "profit"]].to_numpy().tolist() == [["CHI", 30], ["Over 5.5", -11]]
    statuses = load_saved_overrides(Workspace(home), pd.Timestamp("2022-10-24")).set_index("player_id").status
    assert statuses.to_dict() == {1000167: "out", 1000180: "start"}

    run = salad.load_run("last", home)
    assert salad.list_runs(home).loc[0, ["log_loss", "overrides"]].tolist() == [
        pytest.approx(0.645528),
        "seed=3",
    ]
    assert all(len(run.table(path.stem)) for path in run.folder.glob("*.parquet"))
    assert len(run.predictions) == 32 and "Kelly" in report_page(run)
    assert salad.load_config(run.folder / "config.yaml").seed == 3


def test_format_2_prices_and_origins_survive_the_first_write(tmp_path):
    home = copy_workspace(2, tmp_path)
    old = pd.read_parquet(next(home.glob("store/prices-*")))
    Store(Workspace(home)).update(lambda tables: tables.drop_table("rosters"))
    assert not list(home.glob("store/prices-*"))
    pd.testing.assert_frame_equal(salad.load_tables(home).read("prices"), old)
    assert salad.list_odds(home).set_index("import").prices.to_dict() == (
        old.origin.fillna("(not recorded)").value_counts().to_dict()
    )


def test_format_2_ledger_prices_and_player_bets_are_migrated(tmp_path):
    home = copy_workspace(2, tmp_path)
    old = pd.DataFrame(json.loads(next(home.glob("ledger/*")).read_text())["prices"])
    prices = ledger.extract_prices(ledger.read_entries(Workspace(home)))
    assert prices.query("side == 'away'").price.tolist() == old.away_ml.tolist() != []

    scorer = (
        salad.load_tables(home)
        .read("skaters")
        .merge(salad.load_tables(home).games)
        .query("goals > 0")
        .iloc[0]
    )
    document = json.loads((home / "bets.json").read_text())
    document["bets"][0] |= {
        "game_id": int(scorer.game_id),
        "date": f"{scorer.date:%Y-%m-%d}",
        "market": "goals",
    }
    document["bets"][0] |= {"player_id": int(scorer.player_id), "line": 0.5, "side": "over"}
    (home / "bets.json").write_text(json.dumps(document))
    assert salad.list_bets(home).set_index("id").loc[1, ["market", "result"]].tolist() == [
        "player_goals",
        "won",
    ]


FORMAT_3_ROW_COUNTS = {
    "games": 278,
    "schedule": 72,
    "skaters": 72,
    "goalies": 8,
    "players": 262,
    "events": 502,
}


def test_format_3_tables_open_with_game_and_player_prices(tmp_path):
    home = copy_workspace(3, tmp_path)
    tables = salad.load_tables(home)
    assert (
        tables.simulated
        and {name: len(tables.read(name)) for name in FORMAT_3_ROW_COUNTS} == FORMAT_3_ROW_COUNTS
    )
    assert tables.read("book_prices").set_index(["market", "side"]).price.to_dict() == {
        ("moneyline", "away"): -290,
        ("moneyline", "home"): 250,
        ("player_shots", "over"): -121,
        ("player_shots", "under"): 103,
    }
    assert salad.list_odds(home)["import"].tolist() == ["lines.csv #e255fd", "props at 1400.csv #6cde2c"]


def test_format_3_ledger_settles_team_and_player_stakes(tmp_path):
    home = copy_workspace(3, tmp_path)
    assert salad.record(home).p_home.tolist() == pytest.approx([0.392858, 0.360164], abs=1e-6)
    advised = salad.advised_bets(home)
    assert advised.bet.tolist() == ["CHI", "Aaro Virtanen over 2.5 shots"]
    assert advised.profit.tolist() == pytest.approx([0.013162 * 2.5, -0.010006], abs=1e-6)


def test_format_3_bets_and_lineup_overrides_open(tmp_path):
    home = copy_workspace(3, tmp_path)
    bets = salad.list_bets(home)
    assert bets.result.tolist() == ["lost", "won", "open"]
    assert bets.profit[:2].tolist() == [-10, 50]

    overrides = load_saved_overrides(Workspace(home), pd.Timestamp("2022-10-24")).set_index("player_id")
    assert overrides.status.to_dict() == {1000170: "out", 1000223: "in"}
    assert overrides.minutes[1000223] == 21


def test_format_4_store_opens_with_chunked_prices_a_rejection_and_a_damaged_file(tmp_path):
    tables = salad.load_tables(copy_workspace(4, tmp_path))
    row_counts = {"games": 29, "players": 104, "book_prices": 116, "skaters": 36, "goalies": 4, "events": 0}
    assert tables.simulated and {name: len(tables.read(name)) for name in row_counts} == row_counts
    assert tables.read("book_prices").price.sum() == -2295
    assert tables.read_prices(tables.games.game_id[-1:]).price.tolist() == [119, -134, 130, -153]
    (rejection,) = tables.rejections
    assert (rejection.game_id, rejection.retry_utc) == (2022020002, pd.Timestamp("2022-10-24T15:00Z"))
    assert [(file.table, file.season, file.row_count) for file in tables.damaged_files] == [
        ("events", 2022, 5)
    ]
