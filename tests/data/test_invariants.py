"""Imports and syncs leave out games that violate hockey's invariants, and report them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import salad
from salad.data.schemas import conform_to_schema
from salad.data.store import Store
from salad.data.tables import GAME_TABLES, Tables
from salad.hockey import calendar
from salad.utils.workspace import Workspace

NOW = pd.Timestamp("2024-01-13T12:00Z")


@pytest.fixture(scope="module")
def season(league):
    return {name: league.tables.read(name, league.tables.seasons[:1]) for name in GAME_TABLES}


@pytest.fixture(scope="module")
def new_ids(season):
    """The last twelve regular-season games."""
    return season["games"].query("not playoff").game_id.tail(12).tolist()


@pytest.fixture(scope="module")
def stored(season, new_ids):
    return Tables.from_frames({name: rows[rows.game_id < new_ids[0]] for name, rows in season.items()})


@pytest.fixture
def incoming(season, new_ids):
    return {name: rows[rows.game_id.isin(new_ids)] for name, rows in season.items()}


def ingest_frames(tables, frames, source="feed"):
    return tables.ingest(
        {name: conform_to_schema(name, rows, name) for name, rows in frames.items()}, source=source
    )


def shift_games(rows):
    """File each game's rows under the next game."""
    game_ids = rows.game_id.unique()
    return rows.assign(game_id=rows.game_id.map(dict(zip(game_ids, np.roll(game_ids, -1), strict=True))))


def convert_to_minutes(rows):
    return rows.assign(toi_seconds=rows.toi_seconds // 60)


def test_simulated_league_passes(season):
    assert ingest_frames(Tables(), season) == Tables.from_frames(season)


@pytest.mark.parametrize(
    ("name", "corrupt", "reason"),
    [
        ("skaters", convert_to_minutes, "skaters' toi_seconds"),
        ("skaters", lambda rows: rows.assign(toi_seconds=rows.toi_seconds * 2), "skaters' toi_seconds"),
        ("goalies", convert_to_minutes, "goalies' toi_seconds"),
        ("skaters", lambda rows: rows.assign(shots=rows.goals), "shots and"),
        ("skaters", lambda rows: rows.assign(shots=rows.shots * 2), "opposing saves"),
        ("skaters", lambda rows: rows.assign(goals=rows.goals + 1), "its skaters have"),
        ("skaters", lambda rows: rows.assign(assists=rows.assists + 2), "assists on"),
        ("skaters", lambda rows: rows[rows.is_home], "has 0 skaters"),
        ("skaters", lambda rows: rows[rows.position != "D"], "skaters"),
        ("goalies", lambda rows: rows.assign(starter=True), "2 starting goalies"),
        ("goalies", lambda rows: rows.assign(saves=0), "its goalies allowed"),
        ("goalies", shift_games, ""),
        ("skaters", shift_games, ""),
        ("events", shift_games, ""),
        ("events", lambda rows: rows[rows.period < 3], ""),
        ("events", lambda rows: rows.assign(seconds=rows.seconds % 1200), "outside their period"),
        ("events", lambda rows: rows.assign(player_id=rows.player_id + 10**6), "not in its box score"),
    ],
)
@pytest.mark.slow
def test_invalid_component_is_left_out_and_the_rest_is_stored(
    stored, incoming, new_ids, name, corrupt, reason
):
    tables = ingest_frames(stored, incoming | {name: corrupt(incoming[name])})
    assert [each.game_id for each in tables.rejections] == new_ids
    assert all(reason in each.reason for each in tables.rejections)
    rejected_tables = {"events"} if name == "events" else {"skaters", "goalies"}
    for table in GAME_TABLES:
        added_count = 0 if table in rejected_tables else len(incoming[table])
        assert len(tables.read_arrow(table)) == len(stored.read_arrow(table)) + added_count


@pytest.mark.parametrize("name", ["skaters", "goalies"])
def test_players_of_other_teams_are_rejected_although_the_totals_fit(stored, incoming, name):
    games = incoming["games"]
    game = games.iloc[0]
    other = games[~games[["home", "away"]].isin([game.home, game.away]).any(axis=1)].iloc[0]
    rows = incoming[name].copy()
    rows.loc[rows.game_id == game.game_id, "player_id"] = rows.player_id[
        rows.game_id == other.game_id
    ].to_numpy()
    (rejection,) = ingest_frames(stored, incoming | {name: rows}).rejections
    assert rejection.game_id == game.game_id and "usually play for" in rejection.reason


def test_invalid_result_leaves_out_the_whole_game_and_keeps_it_scheduled(stored, incoming, new_ids):
    scheduled = stored.merge_frames({"schedule": incoming["games"]})
    games = incoming["games"].assign(home_score=5, away_score=1, decided_in="OT")
    tables = ingest_frames(scheduled, incoming | {"games": games})
    assert tables.parts == scheduled.parts and len(tables.schedule) == len(new_ids)
    assert {each.component for each in tables.rejections} == {"result"}


def test_stored_rows_survive_an_invalid_correction(stored, incoming, new_ids):
    valid = ingest_frames(stored, incoming)
    games = incoming["games"]
    for correction in (
        {"skaters": convert_to_minutes(incoming["skaters"])},
        {"games": games.assign(home_score=games.away_score + 20, decided_in="REG")},
        {"events": shift_games(incoming["events"])},
    ):
        tables = ingest_frames(valid, correction)
        assert tables.parts == valid.parts and len(tables.rejections) == len(new_ids)


@settings(max_examples=8)
@given(data=st.data())
@pytest.mark.slow
def test_unknown_values_never_cause_a_rejection(stored, season, new_ids, data):
    frames = {name: rows[rows.game_id.isin(new_ids)] for name, rows in season.items()}
    optional_columns = ["toi_seconds", "goals", "assists", "shots", "saves", "shots_against"]
    unknown_columns = data.draw(st.sets(st.sampled_from(optional_columns)))
    names = data.draw(st.sets(st.sampled_from(GAME_TABLES))) | {"games"}
    partial = {name: frames[name].drop(columns=list(unknown_columns), errors="ignore") for name in names}
    assert ingest_frames(stored, partial).rejections == ()


@pytest.mark.slow
def test_rejected_game_is_retried_with_backoff_until_it_is_valid(stored, incoming, new_ids, monkeypatch):
    def set_time(time):
        monkeypatch.setattr(calendar, "now", lambda: time)

    invalid = incoming | {"skaters": convert_to_minutes(incoming["skaters"])}
    tables, now = stored, NOW
    for hours in (1, 4, 16, 64, 168, 168):
        set_time(now)
        tables = ingest_frames(tables, invalid)
        now += pd.Timedelta(hours=hours)
        set_time(now - pd.Timedelta(seconds=1))
        assert tables.list_deferred_games("feed") == set(new_ids) and not tables.list_deferred_games("other")
        set_time(now)
        assert not tables.list_deferred_games("feed")
    assert ingest_frames(tables, incoming, "other") == ingest_frames(stored, incoming)


def test_import_reports_rejected_games_until_they_are_imported_again(
    stored, incoming, new_ids, tmp_path, cli
):
    Store(Workspace.from_home()).update(lambda _: stored)
    for name, rows in incoming.items():
        rows.to_parquet(tmp_path / f"{name}.parquet")
    skaters = incoming["skaters"]
    is_invalid = skaters.game_id == new_ids[3]
    skaters.assign(shots=skaters.shots.mask(is_invalid, skaters.goals)).to_parquet(
        tmp_path / "skaters.parquet"
    )

    outcome = cli("import", tmp_path, "--format", "csv")
    assert outcome.status == 0 and f"game {new_ids[3]}, box score" in outcome.err
    assert f"skaters,{len(skaters)},{(~is_invalid).sum()},0,0,0,{is_invalid.sum()}," in outcome.out
    assert f"{new_ids[3]} box score (import): " in cli("status").out

    skaters.to_parquet(tmp_path / "skaters.parquet")
    assert salad.import_tables(tmp_path).set_index("table").added["skaters"] == is_invalid.sum()
    assert "Rejected" not in salad.status().notes


@pytest.mark.slow
def test_every_real_game_imports(real_tables):
    assert real_tables.rejections == ()
    row_counts = [real_tables.read_arrow(name, columns=["game_id"]).num_rows for name in GAME_TABLES]
    assert row_counts == [21_750, 776_668, 81_789, 4_043_433]
