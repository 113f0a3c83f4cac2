"""The replay server must be as strict as the real services, or the other tests prove nothing."""

import json
import logging
import socket
import time
import traceback
from importlib.metadata import version
from urllib.parse import quote, urlencode

import pandas as pd
import pytest
import requests

from salad.data.feeds import service as http
from salad.data.feeds.client import Client, FeedSettings
from salad.data.feeds.service import RejectedRequestError, UnavailableError
from salad.data.league.players import fetch_biographies, fetch_report
from salad.data.league.sync import sync_for_forecast
from salad.hockey import calendar
from salad.hockey.teams import TEAMS
from salad.utils.errors import FeedError, InputError
from tests.league import replay
from tests.league.replay import ESPN, ServiceRules, get_closed_url
from tests.league.synthetic_files import get_release_path

KEY = "made-up-key-0123456789"
ODDS = "v4/sports/icehockey_nhl/odds"
TONIGHT = 2022020003
GAMES = "stats/rest/en/franchise"


class FakeTime:
    """Passes only when someone sleeps."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += max(seconds, 0)


@pytest.fixture
def clock(server, monkeypatch):
    """Salad and the server share a clock that costs no real time, and the server keeps the services' real rates."""
    clock = FakeTime()
    monkeypatch.setattr(http, "time", clock)
    monkeypatch.setattr(http.Service, "pause", lambda _, seconds: clock.sleep(seconds))
    monkeypatch.delenv("SALAD_REQUEST_INTERVAL")
    server.rules = ServiceRules(speed=1)
    server.rules.clock = clock.monotonic
    server.documents |= {"v1/season": [20222023], "stats/rest/en/season": [20222023]}
    return clock


@pytest.fixture
def throttled(server, clock, monkeypatch):
    """A client half a second between requests, and the moments at which the server hears from it."""
    received_times = []
    server.rules = ServiceRules(speed=2)
    server.rules.clock = clock.monotonic
    monkeypatch.setenv("SALAD_REQUEST_INTERVAL", "0.5")
    monkeypatch.setattr(
        server, "queries", type("Log", (), {"append": lambda *_: received_times.append(clock.now)})()
    )
    return Client(FeedSettings.from_environment()), received_times


@pytest.mark.parametrize(
    ("faults", "request_times"),
    [
        ([], [0, 0.5]),
        ([500, 502, 503], [0, 0.5, 1.5, 3.5, 4]),
        ([(429, {"Retry-After": 120})], [0, 120, 120.75]),
        ([429], [0, 50, 50.75]),
        ([(429, {"Retry-After": "soon"})], [0, 50, 50.75]),
        (["cut", "html"], [0, 0.5, 1.5, 2]),
        ([500, 502, "cut"], [0, 0.5, 1.5, 3.5, 4]),
        (["drop"], [0, 0.5, 1]),
        (["redirect"], [0, 0.5, 1]),
    ],
)
def test_request_and_retry_intervals(throttled, server, faults, request_times):
    client, received_times = throttled
    server.inject_faults("season", *faults)
    assert client.fetch_web("season") == client.fetch_web("season") == [20222023]
    assert received_times == request_times


@pytest.mark.parametrize(
    ("fault", "attempts", "message"),
    [
        (500, 5, "status 500"),
        (404, 1, "status 404"),
        (429, 5, "SALAD_REQUEST_INTERVAL"),
        ((429, {"Retry-After": 7200}), 1, "Retry-After is 120 minutes"),
        ("cut", 3, "truncated"),
        ("html", 3, "not JSON"),
        ("drop", 2, "no response"),
        ("redirect", 31, "TooManyRedirects"),
    ],
)
def test_retries_are_bounded(throttled, server, fault, attempts, message):
    server.inject_faults("season", *[fault] * 100)
    with pytest.raises(FeedError, match=message):
        throttled[0].fetch_web("season")
    assert len(server.requests) == attempts


def test_request_rate_stays_just_under_each_host_limit(server, clock):
    client = Client(FeedSettings.from_environment())
    for send_request, rate in (
        (lambda: client.fetch_web("season"), 1),
        (lambda: client.stats.fetch_json("season"), 3),
    ):
        started = clock.now
        for _ in range(150):
            send_request()
        assert 0.9 * rate < 149 / (clock.now - started) <= rate
    assert not server.refusals


def test_interval_increases_after_first_429(server, clock, monkeypatch):
    monkeypatch.setenv("SALAD_REQUEST_INTERVAL", "0.7")
    client = Client(FeedSettings.from_environment())
    for _ in range(150):
        client.fetch_web("season")
    assert server.refusals.pop() == ("v1/season", "too many requests")
    assert not server.refusals


def test_user_agent_has_library_and_salad_versions():
    assert http.get_user_agent() == f"python-requests/{requests.__version__} salad/{version('salad-nhl')}"


def test_espn_403_warning_names_disable_setting(server, caplog):
    server.inject_faults("injuries", 403)
    sync_for_forecast()
    assert "access denied, status 403. SALAD_ESPN=off" in caplog.text
    assert "network" not in caplog.text


@pytest.mark.parametrize(("value", "request_count"), [("off", 0), ("0", 0), ("On", 2), ("", 2)])
def test_espn_setting_disables_requests_without_warning(server, monkeypatch, caplog, value, request_count):
    monkeypatch.setenv("SALAD_ESPN", value)
    sync_for_forecast()
    assert len(server.find_requests("^apis/")) == request_count
    assert "ESPN" not in caplog.text


def test_service_is_marked_down_after_three_initial_failures(throttled, server):
    client, _ = throttled
    server.inject_faults("v1", *[503] * 100)
    for _ in range(10):
        with pytest.raises(FeedError, match="status 503"):
            client.fetch_web("season")
    assert len(server.requests) == 3 * 5


def test_read_timeout_marks_service_unavailable(monkeypatch):
    monkeypatch.setattr(http, "FIRST_TIMEOUT", (1, 0.05))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("SALAD_NHL_WEB_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(UnavailableError, match="no response"):
            Client(FeedSettings.from_environment()).fetch_web("season")


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/"])
def test_base_url_accepts_version_suffix(monkeypatch, suffix):
    monkeypatch.setenv("SALAD_NHL_WEB_URL", (url := get_closed_url()) + suffix)
    assert FeedSettings.from_environment().web_url == f"{url}/v1"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SALAD_NHL_STATS_URL", "localhost"),
        ("SALAD_BACKFILL_MINUTES", "nan"),
        ("SALAD_RAW_URL", "github"),
        ("SALAD_ESPN", "never"),
    ]
    + [("SALAD_REQUEST_INTERVAL", value) for value in ("fast", "-1", "450")],
)
def test_invalid_setting_error_names_variable(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name):
        FeedSettings.from_environment()


@pytest.fixture
def priced(server, feed, monkeypatch):
    monkeypatch.setenv("ODDS_API_KEY", KEY)
    game = feed.fixtures[TONIGHT]
    home, away = TEAMS[game["home"]].name, TEAMS[game["away"]].name
    market = {"key": "h2h", "outcomes": [{"name": away, "price": 125}, {"name": home, "price": -140}]}
    book = {"key": "betmgm", "last_update": "2022-10-10T15:55:00Z", "markets": [market]}
    event = {"commence_time": game["start_utc"].isoformat(), "home_team": home, "away_team": away}
    server.documents[ODDS] = [event | {"bookmakers": [book]}]
    return server


def test_moneylines_are_stored_with_book_and_timestamp(priced, store, caplog):
    caplog.set_level(logging.INFO, "salad")
    priced.headers = {"x-requests-remaining": "497"}
    sync_for_forecast()
    quotes = store.load().read("quotes").round({"home_ml": 0, "away_ml": 0})
    assert list(quotes.itertuples(index=False, name=None)) == [
        (TONIGHT, "betmgm", pd.Timestamp("2022-10-10T15:55:00Z"), -140, 125),
        (TONIGHT, "draftkings", calendar.now(), -150, 130),
        (TONIGHT, "fanduel", calendar.now(), -154, 130),
    ]
    assert f"apiKey={KEY}" in priced.queries[-1] and "497 credits left" in caplog.text


def test_odds_api_is_not_requested_after_games_start(priced, store):
    priced.set_time("2022-10-10 23:00")
    sync_for_forecast()
    assert not priced.find_requests(ODDS)
    assert store.load().read("quotes").empty


def test_price_failure_warns_and_key_is_not_written(priced, store, caplog):
    priced.inject_faults(ODDS, 401)
    sync_for_forecast()
    assert "No prices from The Odds API" in caplog.text and "credits" in caplog.text
    assert set(store.load().read("quotes").book) == {"draftkings", "fanduel"}
    files = [file for file in store.workspace.root.rglob("*") if file.is_file()]
    assert not any(KEY.encode() in file.read_bytes() for file in files)


@pytest.mark.parametrize("fault", [401, 429, 500, "cut", "drop", "html", "redirect", "offline"])
def test_key_is_absent_from_logs_and_tracebacks(priced, monkeypatch, caplog, fault):
    caplog.set_level(logging.DEBUG)
    if fault == "offline":
        monkeypatch.setenv("SALAD_ODDS_API_URL", get_closed_url())
    priced.inject_faults(ODDS, *[fault] * 100)
    client = Client(FeedSettings.from_environment())
    with pytest.raises(FeedError) as caught:
        client.fetch_odds_api_prices()
    assert caught.value.__context__ is None
    assert KEY not in "".join(traceback.format_exception(caught.value)) + caplog.text + repr(client.settings)
    client.fetch_web("schedule/2022-10-10")
    assert "/v1/schedule/2022-10-10" in caplog.text  # so urllib3's logs were being captured


def test_shift_chart_timeout_affects_only_its_game(server, store, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT", (1, 0.2))
    server.inject_faults("shiftcharts", *[lambda: time.sleep(0.3)] * 2)
    sync_for_forecast()
    assert store.load().read("events").groupby("game_id").home_on_ice.count().iloc[-1] > 0


@pytest.fixture
def get(server):
    yield lambda path, **options: requests.get(f"{server.url}/{path}", **options)
    server.refusals.clear()


def test_server_caps_page_size_and_overlaps_unsorted_pages(server, get):
    server.documents["stats/rest/en/franchise"] = {"data": [{"id": number} for number in range(300)]}
    pages = [get(f"stats/rest/en/franchise?limit=-1&start={start}").json() for start in (0, 100, 200)]
    assert [(len(page["data"]), page["total"]) for page in pages] == [(100, 300)] * 3
    assert len({row["id"] for page in pages for row in page["data"]}) < 250


@pytest.mark.parametrize(
    ("path", "per_second", "first_refused"),
    [("v1/x", 4, 34), ("stats/x", 13, 51), ("v1/x", 1, 0), ("stats/x", 3, 0)],
)
def test_server_rate_limits_match_measurements(path, per_second, first_refused):
    rules = ServiceRules(speed=1)
    rules.clock = iter(number / per_second for number in range(200)).__next__
    refusals = [rules.check_request(path, {}, {}) for _ in range(200)]
    refused = [number for number, refusal in enumerate(refusals, start=1) if refusal]
    assert min(refused, default=0) == first_refused
    assert {(refusal.status, refusal.headers) for refusal in refusals if refusal} <= {
        (429, (("Retry-After", 60),))
    }


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        (f"{ESPN}injuries", {}, 200),
        (f"{ESPN}injuries", {"User-Agent": "salad"}, 403),
        (f"{ESPN}injuries", {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64)"}, 403),
        (f"{ESPN}scoreboard?dates=20221010-20221011", {}, 400),
        ("v1/schedule/2022-10-10", {"User-Agent": "Python-urllib/3.11"}, 403),
        (get_release_path("game_info", 2023), {"Range": "bytes=-1000"}, 501),
        ("v4/sports/icehockey_nhl/odds", {}, 401),
    ],
)
def test_server_rejects_and_records_invalid_requests(server, get, path, headers, status):
    assert get(path, headers=headers).status_code == status
    assert len(server.refusals) == (status != 200)


@pytest.fixture
def read_games(server):
    server.documents[GAMES] = {"data": [{"id": number} for number in range(1312)]}
    return lambda: fetch_report(Client(FeedSettings.from_environment()).stats, "franchise", "id", {})


def test_report_is_fetched_in_pages_of_100(server, read_games):
    assert read_games() == server.documents[GAMES]["data"]
    assert len(server.requests) == 14


def test_report_is_refetched_when_total_changes(server, read_games):
    rows = server.documents[GAMES]["data"]
    server.inject_faults("franchise", None, lambda: rows.insert(0, {"id": -1}))
    assert read_games() == rows and len(rows) == 1313


def test_report_with_unstable_total_raises(server, read_games):
    rows = server.documents[GAMES]["data"]
    server.inject_faults("franchise", *[rows.pop] * 100)
    with pytest.raises(FeedError, match="keeps changing"):
        read_games()


@pytest.mark.parametrize("ignored", ["sort", "start"])
def test_overlapping_pages_raise(read_games, monkeypatch, ignored):
    get_page = replay.get_page

    def get_page_ignoring_parameter(rows, query):
        return get_page(rows, {name: value for name, value in query.items() if name != ignored})

    monkeypatch.setattr(replay, "get_page", get_page_ignoring_parameter)
    with pytest.raises(FeedError, match="of its 1,312 rows"):
        read_games()


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"data": [{"id": number} for number in range(10_500)]}, "truncated"),
        ({"message": "No."}, 'rejects the query: "No."'),
    ],
)
def test_truncated_report_and_error_message_raise(server, read_games, report, message):
    server.documents[GAMES] = report
    with pytest.raises(FeedError, match=message):
        read_games()


VALID_QUERY = {
    "isAggregate": "false",
    "isGame": "false",
    "sort": '[{"property":"playerId","direction":"ASC"}]',
    "start": "0",
    "limit": "100",
    "cayenneExp": "gameTypeId=2 and seasonId<=20222023 and seasonId>=20222023",
}


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({}, 200),
        *[({name: None}, 400) for name in VALID_QUERY],
        ({"limit": "-1"}, 400),
        ({"limit": "101"}, 400),
        ({"start": "150"}, 400),
        (
            {"sort": '[{"property":"playerId","direction":"ASC"},{"property":"height","direction":"ASC"}]'},
            400,
        ),
        ({"cayenneExp": "seasonId=20222023"}, 400),
        ({"cayenneExp": "seasonId<=20222023 and seasonId>=20222023 and gameTypeId=2"}, 400),
        ({"cayenneExp": "gameTypeId=2 and playerId=1 and seasonId<=20222023 and seasonId>=20222023"}, 400),
    ],
)
def test_server_accepts_only_league_site_report_queries(get, changes, status):
    query = {name: value for name, value in (VALID_QUERY | changes).items() if value is not None}
    response = get(f"stats/rest/en/skater/bios?{urlencode(query, quote_via=quote)}")
    assert response.status_code == status
    assert ("Unsupported request" in response.text) == (status == 400)


def test_server_rejects_season_filter_on_game_report(get):
    response = get("stats/rest/en/game?cayenneExp=season=20222023")
    assert (response.status_code, response.json()) == (400, {"message": "Invalid filter"})


def test_biography_query_is_url_encoded_as_documented(server):
    assert fetch_biographies(Client(FeedSettings.from_environment()).stats, 2022)
    expression = "gameTypeId%3D2%20and%20seasonId%3C%3D20222023%20and%20seasonId%3E%3D20222023"
    assert all(
        f"isAggregate=false&isGame=false&cayenneExp={expression}&" in query for query in server.queries
    )


@pytest.mark.parametrize("status", [400, 403, 422])
def test_client_error_affects_only_its_route_and_quotes_message(server, status):
    client = Client(FeedSettings.from_environment())
    server.inject_faults("bios", *[(status, {}, b'{"message":"Unsupported request (RULE)"}')] * 12)
    for season in range(2011, 2023):
        with pytest.raises(
            RejectedRequestError, match=rf'skater/bios: .*{status} "Unsupported request \(RULE\)"'
        ):
            fetch_biographies(client.stats, season)
    assert len(server.requests) == 12
    assert client.fetch_shift_chart(2022020001)["data"]


def test_service_that_denies_three_urls_is_marked_down(server):
    client = Client(FeedSettings.from_environment())
    server.inject_faults("v1", *[403] * 10)
    for day in range(10, 20):
        with pytest.raises(FeedError, match="access denied"):
            client.fetch_web(f"schedule/2022-10-{day}")
    assert len(server.requests) == 3


def test_quoted_message_is_truncated_and_has_no_key_or_control_characters(priced):
    message = f"Bad key {KEY}\n\x1b[31m" + "x" * 1000
    priced.inject_faults(ODDS, (422, {}, json.dumps({"message": message}).encode()))
    with pytest.raises(FeedError, match=r'"Bad key \*\*\* \[31mx{100,200}"'):
        Client(FeedSettings.from_environment()).fetch_odds_api_prices()
