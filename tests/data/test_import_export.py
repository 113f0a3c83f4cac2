import shutil
import time

import pandas as pd
import pytest

import salad
from salad.data.import_export import SIMULATED_NOTICE
from salad.data.schemas import SCHEMAS
from salad.data.store import Store
from salad.utils.errors import InputError
from salad.utils.workspace import Workspace

SCHEDULE = """game_id,season,playoff,date,start_utc,home,away,neutral_site,venue,venue_timezone
2030020001,2030,False,2030-10-02,2030-10-03 00:30:00+00:00,MTL,LAK,False,Aréna,America/Toronto
2030020002,2030,False,2030-10-13,2030-10-13 17:00:00+00:00,BOS,TBL,True,,
"""
RESAVED = """sep=;
Game ID;Date;Start UTC;Home;Away;Neutral Site;Venue;Venue Timezone
2030020001;02.10.2030;03.10.2030 00:30;Montréal Canadiens;LA;FALSE;Aréna;America/Toronto
2030020002;13.10.2030;13.10.2030 17:00;bos;tbl;TRUE;;
;;;;;;;
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """One simulated season, and the directory that it was exported to."""
    root = tmp_path_factory.mktemp("exported")
    tables = salad.simulate_league(seasons=1, teams=6, games_per_team=8, seed=1).tables
    Store(Workspace(root)).update(lambda _: tables)
    salad.export_tables(root / "tables", root)
    return tables, root / "tables"


@pytest.fixture
def export_directory(exported, tmp_path):
    return shutil.copytree(exported[1], tmp_path / "tables")


def load_stored_tables(home=None):
    return Store(Workspace.from_home(home)).load()


def edit_parquet(path, change):
    change(pd.read_parquet(path)).to_parquet(path)


def test_export_round_trips_and_import_is_idempotent(exported, export_directory):
    assert salad.import_tables(export_directory).changed.all()
    assert all(
        load_stored_tables().read_arrow(name) == exported[0].read_arrow(name)
        for name in SCHEMAS.keys() - {"prices", "book_prices"}
    )
    assert not salad.import_tables(export_directory).changed.any()


def test_schema_violation_aborts_the_import_and_names_the_row(export_directory, cli):
    edit_parquet(
        export_directory / "goalies.parquet",
        lambda rows: rows.assign(saves=rows.saves.mask(rows.index == 6, -1)),
    )
    outcome = cli("import", export_directory)
    assert outcome.status == 1
    assert "goalies.parquet, row 7: saves" in outcome.err
    assert not load_stored_tables().parts


def test_replace_affects_only_the_incoming_games(exported, export_directory):
    salad.import_tables(export_directory)
    before = exported[0].read("skaters")
    is_dropped = before.index == before[before.goals == 0].shots.idxmin()
    edit_parquet(
        export_directory / "skaters.parquet",
        lambda rows: rows[~is_dropped & (rows.game_id == before.game_id[is_dropped].item())],
    )
    edit_parquet(export_directory / "games.parquet", lambda rows: rows.head(1).drop(columns="venue_timezone"))
    assert salad.import_tables(export_directory, replace=True).set_index("table").removed["skaters"] == 1
    assert load_stored_tables().read("skaters").equals(before[~is_dropped].reset_index(drop=True))
    assert load_stored_tables().games.equals(exported[0].games)


def test_game_without_score_is_scheduled_until_its_result_is_imported(exported, export_directory):
    for path in set(export_directory.rglob("*.parquet")) - {export_directory / "games.parquet"}:
        path.unlink()
    edit_parquet(
        export_directory / "games.parquet", lambda rows: rows.head(2).assign(home_score=None, away_score=None)
    )
    salad.import_tables(export_directory)
    assert (len(load_stored_tables().games), len(load_stored_tables().schedule)) == (0, 2)
    salad.import_tables(exported[1])
    assert load_stored_tables().schedule.empty


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (
            lambda export_directory: (export_directory / "games.parquet").write_text("x"),
            "games.parquet is not a readable Parquet",
        ),
        (
            lambda export_directory: edit_parquet(export_directory / "games.parquet", lambda rows: rows[1:]),
            "not a finished game",
        ),
        (
            lambda export_directory: shutil.copy(
                next(export_directory.glob("events/*")), export_directory / "events.parquet"
            ),
            "overlap",
        ),
        (
            lambda export_directory: [path.unlink() for path in export_directory.rglob("*.parquet")],
            "holds no tables",
        ),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_invalid_directory_is_rejected(export_directory, corrupt, message):
    corrupt(export_directory)
    with pytest.raises(InputError, match=message):
        salad.import_tables(export_directory)
    assert not load_stored_tables().parts


def test_mixing_simulated_and_real_games_is_rejected(exported, export_directory, tmp_path):
    simulated, real = tmp_path / "simulated", tmp_path / "real"
    (export_directory / SIMULATED_NOTICE).unlink()
    (tmp_path / "schedule.csv").write_text(SCHEDULE, encoding="utf-8")
    salad.import_tables(exported[1], simulated)
    salad.import_tables(export_directory, real)
    for transfer, path, home in [
        (salad.import_tables, export_directory, simulated),
        (salad.import_tables, tmp_path / "schedule.csv", simulated),
        (salad.import_tables, exported[1], real),
    ]:
        with pytest.raises(InputError, match="mix simulated and real"):
            transfer(path, home)


def test_schedule_resaved_by_a_spreadsheet_imports_identically(tmp_path):
    for name, content in {"clean": SCHEDULE.encode(), "resaved": RESAVED.encode("cp1252")}.items():
        (tmp_path / f"{name}.csv").write_bytes(content)
        salad.import_tables(tmp_path / f"{name}.csv", tmp_path / name)
    schedule = load_stored_tables(tmp_path / "clean").schedule
    assert schedule.start_utc[0] == pd.Timestamp("2030-10-03T00:30Z")
    assert schedule.neutral_site.tolist() == [False, True]
    assert load_stored_tables(tmp_path / "resaved").schedule.equals(schedule)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BOS", "BSO", "home 'BSO' is not the name"),
        ("2030020002", "2.03E+09", "game_id '2.03E.09' is not the id"),
        ("2030020002", "2030020001", ".* appears twice"),
        ("2030-10-13 17", "2030-11-13 17", "start_utc .* does not fall on the row's date"),
        (" 17:00:00+00:00", "", "start_utc .* has lost its time"),
        ("17:00:00+00:00", "17:00 XYZ", "start_utc .* unknown time zone"),
        ("True", "maybe", "neutral_site 'maybe' is not true or false"),
    ],
)
def test_invalid_schedule_row_is_named(tmp_path, old, new, message):
    (tmp_path / "schedule.csv").write_text(SCHEDULE.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=f"schedule.csv, row 3: {message}"):
        salad.import_tables(tmp_path / "schedule.csv")


@pytest.mark.slow
def test_csv_tables_import_like_parquet(exported, export_directory, caplog):
    game_ids = exported[0].games.game_id[:10]

    def select_games(rows):
        return rows[rows.game_id.isin(game_ids)] if "game_id" in rows else rows

    for path in list(export_directory.rglob("*.parquet")):
        select_games(pd.read_parquet(path)).to_csv(path.with_suffix(".CSV"), index=False, sep=";")
        path.unlink()
    (export_directory / "notes.csv").write_text("mine")
    report = salad.import_tables(export_directory)
    assert "not imported: notes.csv" in caplog.text and len(report) == 6
    for name in report.table:
        assert (
            load_stored_tables()
            .read(name)
            .equals(select_games(exported[0].read(name)).reset_index(drop=True))
        )


@pytest.mark.slow
def test_partial_table_keeps_stored_rows_and_values(export_directory, tmp_path):
    salad.import_tables(export_directory)
    before, part = load_stored_tables(), tmp_path / "part"
    skaters, plays = before.read("skaters"), before.read("events")
    goals = plays[plays.event == "goal"].drop(columns=["home_on_ice", "away_on_ice"])
    part.mkdir()
    shutil.copy(export_directory / SIMULATED_NOTICE, part)
    for name, rows, count_column in [
        ("skaters", skaters[skaters.player_id == skaters.player_id[0]], "unchanged"),
        ("skaters", skaters.drop(columns="hits"), "unchanged"),
        ("events", goals, "unchanged"),
        ("events", goals.assign(seq=goals.groupby("game_id").cumcount()), "left_out"),
    ]:
        rows.to_parquet(part / f"{name}.parquet")
        report = salad.import_tables(part / f"{name}.parquet")
        assert (
            report[count_column].item() == len(rows)
            and not report.changed.item()
            and load_stored_tables() == before
        )
    skaters.head(3).assign(hits=[99, None, None]).to_parquet(part / "skaters.parquet")
    assert salad.import_tables(part / "skaters.parquet").iloc[0, 2:5].tolist() == [0, 1, 2]
    assert load_stored_tables().read("skaters").hits.tolist() == [99, *skaters.hits[1:]]


@pytest.mark.parametrize("system_zone", ["UTC", "America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize(
    "start_time", ["13:00 EDT", "1:00 PM ET", "10am PT", "19:00 Europe/Berlin", "17:00Z", "20:00 UTC+3"]
)
def test_start_time_zone_is_independent_of_the_system_zone(tmp_path, monkeypatch, system_zone, start_time):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", system_zone)
        time.tzset()
        (tmp_path / "s.csv").write_text(SCHEDULE.replace("17:00:00+00:00", start_time), encoding="utf-8")
        salad.import_tables(tmp_path / "s.csv")
    time.tzset()
    assert load_stored_tables().schedule.start_utc[1] == pd.Timestamp("2030-10-13T17:00Z")


@pytest.mark.slow
def test_real_schedule_imports_completely(shared_nhl):
    salad.import_tables(shared_nhl / "schedule_2026-27.csv")
    games = pd.concat([load_stored_tables().schedule.home, load_stored_tables().schedule.away]).value_counts()
    assert games.tolist() == [84] * 32
