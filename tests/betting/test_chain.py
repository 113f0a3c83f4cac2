"""The ledger's hash chain, voids and challengers, on hand-built entries."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import salad
from salad.betting import ledger
from salad.betting.chain import HEAD_FILE, export_ledger, list_entry_paths, read_head, verify_ledger
from salad.betting.record import compare_challengers, load_issued_evidence
from salad.data.store import open_workspace
from salad.utils.errors import StoreError
from salad.utils.workspace import Workspace
from tests.small_league import DAY, TODAY, set_clock

DATA = Path(__file__).parents[1] / "data"
PINNED_HASH = "d34b04931e8c77c95f16e4782c4f249257686146a55ad3ed9e5158dbdcca4030"


def append_forecast(workspace, p_home, config="main", kind="forecast", day=TODAY):
    """Append an entry for the two games of the format 3 workspace, with a stake unless it is a challenger."""
    games = salad.load_tables(workspace.root).games.query("date == @TODAY")
    games = games[["game_id", "start_utc", "home", "away"]].assign(
        p_home=p_home, side=None, best_decimal=None, stake=0.0
    )
    stakes = games[["game_id"]][: int(kind == "forecast")].assign(
        market="moneyline", player_id=None, line=None, side="home", price=150, book="secretbook", stake=0.01
    )
    run = len(ledger.read_entries(workspace, day))
    model = {"config": config, "model": "0" * 24, "libraries": {}}
    ledger.append_entry(workspace, day, run, model, kind, games=games, stakes=stakes)


@pytest.fixture
def workspace(tmp_path):
    """The format 3 workspace, whose entry is unchained, with the pinned format 4 entries.

    Those are a forecast, a challenger, a second forecast, and a void of the first one's stake. Never regenerate them.
    """
    home = shutil.copytree(DATA / "workspace_v3", tmp_path / "home")
    return Workspace(shutil.copytree(DATA / "ledger_v4", home, dirs_exist_ok=True))


def find_alterations(workspace):
    report = verify_ledger(workspace.root).query("status not in ['ok', 'unchained']")
    return dict(zip(report.file, report.status, strict=True))


def test_format_4_ledger_verifies_and_applies_void(workspace, cli):
    assert verify_ledger().status.tolist() == ["unchained", "ok", "ok", "ok", "ok"]
    assert read_head(workspace).hash == PINNED_HASH
    bets = salad.advised_bets(config="main")
    assert bets[["result", "void_reason"]].to_numpy().tolist() == [["void", "price removed"], ["won", ""]]
    assert bets.profit.tolist() == pytest.approx([0, 0.015])
    outcome = cli("record", "--verify")
    assert outcome.status == 0 and "4 chained, 1 unchained" in outcome.out and PINNED_HASH in outcome.out


def test_export_is_verifiable_with_sha256_alone_and_omits_private_fields(workspace):
    lines = export_ledger().splitlines()
    hashes = [hashlib.sha256(line.encode()).hexdigest() for line in lines]
    assert [json.loads(line)["previous_hash"] for line in lines] + [PINNED_HASH] == ["", *hashes]
    assert [game["p_home"] for game in json.loads(lines[2])["games"]] == [0.6, 0.6]
    assert not any(word in export_ledger() for word in ("secretbook", "stake", "price", "salt"))


@pytest.mark.parametrize("index", range(5))
def test_verify_names_changed_and_removed_entry(workspace, index, cli):
    path = list_entry_paths(workspace)[index]
    path.write_text(path.read_text().replace('"run": ', '"run": 1'))
    assert find_alterations(workspace) == {path.name: "changed"}
    path.unlink()
    assert find_alterations(workspace) == {path.name: "removed"}
    outcome = cli("record", "--verify")
    assert outcome.status == 1 and f"{path.name} was removed" in outcome.err


@pytest.mark.parametrize(
    "name",
    ["20221023T000000-backdated.json", *(f"20221024T160000-00000{n}-{'0' * 12}.json" for n in (2, 5))],
)
def test_verify_names_inserted_entry(workspace, name):
    shutil.copy(list_entry_paths(workspace)[1], workspace.root / "ledger" / name)
    assert find_alterations(workspace) == {name: "inserted"}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(index=st.integers(0, 4), position=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_verify_detects_any_flipped_bit(workspace, index, position, bit):
    path = list_entry_paths(workspace)[index]
    original = path.read_bytes()
    content = bytearray(original)
    content[int(position * len(content))] ^= 1 << bit
    path.write_bytes(content)
    alterations = find_alterations(workspace)
    path.write_bytes(original)
    assert alterations == {path.name: "changed"}


def test_verify_accepts_windows_line_endings(workspace):
    for path in list_entry_paths(workspace):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert not find_alterations(workspace)


def test_known_hash_detects_rewritten_chain(workspace, cli, monkeypatch):
    assert cli("record", "--hash", PINNED_HASH[:32]).status == 0
    for path in [*list_entry_paths(workspace)[1:], workspace.root / HEAD_FILE]:
        path.unlink()
    set_clock(monkeypatch)
    append_forecast(workspace, 0.99)
    assert cli("record", "--verify").status == 0
    assert cli("record", "--hash", PINNED_HASH[:32]).status == 1


def test_removal_of_newest_entry_remains_visible_after_append(workspace, monkeypatch):
    newest = list_entry_paths(workspace)[-1]
    newest.unlink()
    set_clock(monkeypatch, hour=9)  # the clock has also moved backwards
    append_forecast(workspace, 0.5)
    assert find_alterations(workspace) == {newest.name: "removed"}


def test_chain_continues_if_killed_before_head_write(workspace, monkeypatch):
    set_clock(monkeypatch, hour=15)
    old_head = (workspace.root / HEAD_FILE).read_bytes()
    append_forecast(workspace, 0.5)
    (workspace.root / HEAD_FILE).write_bytes(old_head)
    append_forecast(workspace, 0.5)
    assert verify_ledger().status.tolist() == ["unchained", *["ok"] * 6]


def test_record_warns_about_edited_entry(workspace, caplog):
    path = list_entry_paths(workspace)[3]
    path.write_text(path.read_text().replace('"price": 150', '"price": 1500'))
    salad.record()
    assert f"{path.name} was changed" in caplog.text


def test_challenger_is_compared_on_same_games_and_excluded_from_record(workspace, cli):
    assert salad.record().p_home.tolist() == [0.6, 0.6]
    challenger = salad.record(config="rival")
    assert challenger.p_home.tolist() == [0.3, 0.3] and not challenger.stake.any()
    differences = np.where(challenger.home_win, np.log(0.6 / 0.3), np.log(0.4 / 0.7))
    half_width = 1.96 * differences.std(ddof=1) / np.sqrt(2)
    (row,) = compare_challengers().itertuples()
    assert (row.config, row.baseline, row.games) == ("rival", "main", 2)
    assert [row.difference, row.difference_high - row.difference] == pytest.approx(
        [differences.mean(), half_width], abs=1e-4
    )
    assert "rival" in cli("record").out
    assert "Did you mean 'rival'" in cli("record", "--config", "rivel").err


def test_damaged_entry_blocks_only_its_own_day(workspace, monkeypatch, caplog):
    (workspace.root / "ledger" / "20221025T020000-late.json").write_bytes(b"\0" * 100)  # 22:00 in New York
    with pytest.raises(StoreError, match=r"late\.json is damaged"):
        ledger.read_entries(workspace, TODAY)
    set_clock(monkeypatch, TODAY + DAY)
    ledger.check_writable(workspace)
    append_forecast(workspace, 0.5, day=TODAY + DAY)
    with open_workspace(None) as opened:
        assert load_issued_evidence(opened, "main", TODAY + DAY).p_home.tolist() == [0.6, 0.6]
    assert "late.json is damaged" in caplog.text


def test_evidence_parses_only_new_entries(workspace, monkeypatch):
    with open_workspace(None) as opened:
        first = load_issued_evidence(opened, "main", TODAY + DAY)
        monkeypatch.setattr(ledger, "read_document", lambda path, *_: pytest.fail(f"{path} was parsed"))
        pd.testing.assert_frame_equal(load_issued_evidence(opened, "main", TODAY + 2 * DAY), first)
        assert ledger.read_entries(opened, TODAY + 2 * DAY) == []
