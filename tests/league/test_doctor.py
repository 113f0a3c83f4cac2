"""`salad doctor` against a simulated league."""

import pytest

import salad
from tests.league import replay
from tests.league.replay import ESPN
from tests.league.synthetic_api import SyntheticLeague
from tests.league.synthetic_files import get_release_path

pytestmark = pytest.mark.slow
GAME = 2021020002


@pytest.fixture
def feed(years):
    return SyntheticLeague(years)


@pytest.fixture
def server(server, feed, monkeypatch):
    fixture = feed.fixtures[GAME]
    known = {
        "KNOWN_GAME": GAME,
        "KNOWN_DAY": fixture["date"],
        "KNOWN_TEAM": fixture["home"],
        "SEASON_OF_FILES": 2021,
        "SEASON_OF_ODDS": 2019,
    }
    for name, value in known.items():
        monkeypatch.setattr(f"salad.data.doctor.{name}", value)
    return server


def get_failures():
    return salad.doctor().query("status == 'failed'").set_index("source").detail.to_dict()


def test_doctor_passes_all_sources_and_stores_nothing(server, cli, store, monkeypatch):
    monkeypatch.setenv("ODDS_API_KEY", "made-up-key")
    server.documents["v4/sports/icehockey_nhl/events"] = []
    server.headers = {"x-requests-remaining": "497"}
    outcome = cli("doctor")
    assert outcome.status == 0 and "497 credits left" in outcome.out
    assert all(line.startswith("ok") for line in outcome.out.splitlines())
    assert len(server.requests) < 40 and not store.workspace.root.exists()


def test_doctor_attributes_each_failure_to_its_source(server, feed):
    server.documents[f"{ESPN}injuries"] = {"hurt": []}
    server.documents[get_release_path("goalie_box", 2022)] = b"<h1>A synthetic error</h1>"
    server.inject_faults("shiftcharts", 404)
    failed = get_failures()
    assert list(failed) == ["League shift charts", "Season files", "ESPN injuries"]
    assert "goalie_box_2022.parquet cannot be used" in failed["Season files"]


def test_doctor_fails_report_without_paging(server, monkeypatch):
    get_page = replay.get_page
    monkeypatch.setattr(replay, "get_page", lambda rows, query: get_page(rows, {"limit": "10"}))
    assert list(get_failures()) == ["League biographies"]


def test_doctor_fails_inconsistent_files(server, feed):
    feed.files.edits = {"skater_box": lambda rows: rows.assign(goals=1)}
    assert (
        list(get_failures().values())
        == [f"The files agree on only 0 of {len(feed.tables.read('games', [2021]))} games."] * 2
    )


def test_doctor_skips_disabled_sources(server, monkeypatch):
    monkeypatch.setenv("SALAD_ESPN", "off")
    checks = salad.doctor()
    assert checks.source[checks.status == "off"].tolist() == [
        "ESPN scoreboard",
        "ESPN injuries",
        "The Odds API",
    ]
    assert not server.find_requests("^apis/|^v4/")


def test_doctor_reports_offline(cli, monkeypatch):
    monkeypatch.setenv("ODDS_API_KEY", "made-up-key")
    outcome = cli("doctor")
    assert outcome.status == 1 and "offline" in outcome.err and "made-up-key" not in outcome.out + outcome.err
