import shutil

import pytest
from starlette.testclient import TestClient

import salad
from salad.data.store import Store
from salad.utils.serialization import to_json
from salad.utils.workspace import Workspace
from salad.web.access import AccessPolicy
from salad.web.app_state import SIMULATION_RUNS, AppState
from salad.web.server import create_app
from tests.conftest import TINY
from tests.small_league import DAY, TODAY, run_forecast, set_clock
from tests.web.helpers import advance_days, store_value_quote

CONFIG = ("--config", TINY)
FORECAST_OPTIONS = (*CONFIG, "--offline", "--what-if")
COMMANDS = {
    "slate": ("forecast", *FORECAST_OPTIONS),
    "markets": ("markets", *FORECAST_OPTIONS),
    "players": ("players", *FORECAST_OPTIONS),
    "ratings": ("ratings", *CONFIG),
    "ratings-skaters": ("ratings", "skaters", *CONFIG),
    "ratings-goalies": ("ratings", "goalies", *CONFIG),
}


@pytest.fixture
def client():
    return TestClient(create_app(AppState(TINY, None)), "http://127.0.0.1")


@pytest.mark.slow
def test_each_table_equals_output_of_its_command(morning, client, cli, monkeypatch):
    store_value_quote()
    run_forecast()
    for name, command in COMMANDS.items():
        assert client.get(f"/api/{name}.csv").text == cli(*command, "--format", "csv").out, name

    advance_days(monkeypatch)
    response = client.get("/api/record.json")
    assert response.headers["content-type"] == "application/json" and len(response.json()) == 2
    assert response.text + "\n" == cli("record", "--format", "json").out
    assert client.get("/api/2022-10-23/record.json").json() == []
    replay = cli(*COMMANDS["slate"], "--date", f"{TODAY:%Y-%m-%d}", "--format", "csv").out
    assert client.get("/api/2022-10-24/slate.csv").text == replay
    assert client.get("/api/slate.csv?date=2022-10-24").text == replay


@pytest.mark.slow
def test_playoff_odds_equal_output_of_simulate(client, cli):
    league = salad.simulate_league(seasons=1, teams=32, games_per_team=14, first_season=2022, unplayed_days=8)
    Store(Workspace.from_home()).update(lambda _: league.tables)
    expected = cli("simulate", "--runs", SIMULATION_RUNS, *CONFIG, "--format", "csv").out
    assert client.get("/api/playoff-odds.csv").text == expected and expected.count("\n") == 33


@pytest.mark.slow
def test_day_without_games_has_header_only(morning, client, cli):
    for name in ("slate", "markets", "players"):
        expected = cli(*COMMANDS[name], "--date", "2022-08-01", "--format", "csv").out
        assert client.get(f"/api/2022-08-01/{name}.csv").text == expected and expected.count("\n") == 1


@pytest.mark.slow
def test_published_files_equal_public_responses_and_earlier_days_are_kept(morning, tmp_path, monkeypatch):
    monkeypatch.setattr("salad.web.publishing._list_current_pages", lambda _: {})  # pages are slow to render
    monkeypatch.setattr("salad.web.publishing._list_season_pages", lambda *_: {})
    store_value_quote("cornerbook")
    assert run_forecast().stake[0] > 0
    site = tmp_path / "site"
    salad.publish(site, config=TINY)
    public_client = TestClient(create_app(AppState(TINY, None), AccessPolicy(is_loopback=False)))
    first_day = {path: path.read_text() for path in (site / "api" / "2022-10-24").iterdir()}
    assert len(first_day) == 2 * (len(COMMANDS) + 1)  # and record; playoff odds need 32 teams
    for path, text in first_day.items():
        assert text == public_client.get(f"/api/2022-10-24/{path.name}").text and "cornerbook" not in text

    advance_days(monkeypatch, days=2)
    shutil.rmtree(morning / "receipts")  # the site's manifest alone must allow overwriting
    salad.publish(site, config=TINY)
    assert all(path.read_text() == text for path, text in first_day.items())
    assert (site / "api" / "record.csv").read_text().count("\n") == 3


@pytest.mark.slow
def test_health_needs_no_token_and_returns_503_on_breach(morning, monkeypatch):
    run_forecast()
    client = TestClient(create_app(AppState(TINY, None), AccessPolicy(is_loopback=False)))
    response = client.get("/health")
    assert response.status_code == 200 and response.text == to_json(salad.check_health(config=TINY))

    set_clock(monkeypatch, TODAY + 5 * DAY)
    response = client.get("/health")
    assert response.status_code == 503 and response.json()[0]["status"] == "breach"
    assert str(morning) not in response.text


@pytest.mark.parametrize(
    ("url", "expected_status", "expected_text"),
    [
        ("/api/slat.csv", 404, "'slate'"),
        ("/api/slate.xml", 404, "NAME.csv"),
        ("/api/slate.csv?date=soon", 400, "soon"),
        ("/api/slate.json", 404, "salad sync"),
    ],
)
def test_invalid_request_or_empty_workspace_returns_json_error(client, url, expected_status, expected_text):
    response = client.get(url)
    assert response.status_code == expected_status and expected_text in response.json()["error"]
