import asyncio
import re

import pytest
from starlette.testclient import TestClient

import salad
from salad.web.access import SESSION_COOKIE, TOKEN_VARIABLE, AccessPolicy
from salad.web.app_state import AppState
from salad.web.data_files import DATA_TABLES
from salad.web.pages import PAGES
from salad.web.server import MAX_FORM_BYTES, create_app
from tests.conftest import TINY
from tests.small_league import run_forecast
from tests.web.helpers import EARLY_GAME_ID, PREVIOUS_GAME_ID, SKATER_ID, store_value_quote

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
ORIGIN = {"Origin": "https://salad.test"}
REMOTE_POLICY = AccessPolicy(is_loopback=False, token=TOKEN)
INVALID_FORM = {"action": "none"}  # an authorized request gets 400, and saves nothing


def create_client(policy=REMOTE_POLICY, config=TINY, base_url="https://salad.test"):
    return TestClient(create_app(AppState(config, None), policy), base_url, follow_redirects=False)


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 200),
        ({"Host": "other.test:8000"}, 403),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ],
)
def test_loopback_server_without_token_rejects_remote_host_origin_or_proxy(headers, expected_status):
    client = create_client(AccessPolicy(), base_url="http://127.0.0.1:8000")
    assert client.get("/stamp", headers=headers).status_code == expected_status


@pytest.mark.parametrize(
    ("policy", "headers", "expected_status"),
    [
        (REMOTE_POLICY, ORIGIN, 401),
        (REMOTE_POLICY, ORIGIN | {"Authorization": "Bearer wrong"}, 401),
        (REMOTE_POLICY, ORIGIN | {"Cookie": f"{SESSION_COOKIE}={TOKEN}"}, 401),
        (REMOTE_POLICY, BEARER, 400),
        (AccessPolicy(is_loopback=True, token=TOKEN), ORIGIN, 401),
        (AccessPolicy(is_loopback=True, token=TOKEN), BEARER | {"X-Forwarded-For": "192.0.2.1"}, 400),
        (AccessPolicy(is_loopback=False), ORIGIN, 401),
        (AccessPolicy(is_loopback=False), ORIGIN | {"Authorization": "Bearer None"}, 401),
    ],
)
def test_write_requires_token_off_loopback_or_when_one_is_set(policy, headers, expected_status):
    assert create_client(policy).post("/", data=INVALID_FORM, headers=headers).status_code == expected_status


def test_wrong_bearer_token_is_rejected_instead_of_reading_public_data():
    assert create_client().get("/stamp", headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_public_error_omits_workspace_path(tmp_path):
    client = create_client()
    assert str(tmp_path) in client.get("/api/slate.json", headers=BEARER).text
    assert str(tmp_path) not in client.get("/api/slate.json").text


def test_session_cookie_authorizes_same_origin_writes_until_sign_out():
    client = create_client()
    rejected = client.post("/login", data={"token": "wröng"}, headers=ORIGIN)
    assert rejected.status_code == 403 and "incorrect" in rejected.text and not client.cookies
    assert client.post("/login", data={"token": TOKEN}).status_code == 403 and not client.cookies

    cookie = client.post("/login", data={"token": TOKEN}, headers=ORIGIN).headers["set-cookie"]
    assert TOKEN not in cookie and "HttpOnly" in cookie and "Secure" in cookie
    behind_proxy = ORIGIN | {"Host": "127.0.0.1:8000", "Sec-Fetch-Site": "same-origin"}
    for headers, expected_status in [
        (ORIGIN, 400),
        (behind_proxy, 400),
        ({"Origin": "https://other.test"}, 403),
    ]:
        session = {"Cookie": cookie.partition(";")[0]}
        assert client.post("/", data=INVALID_FORM, headers=headers | session).status_code == expected_status

    client.post("/login", data={"sign_out": "1"}, headers=ORIGIN)
    assert client.post("/", data=INVALID_FORM, headers=ORIGIN).status_code == 401


def test_short_token_is_rejected_without_being_printed(cli, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "too-short")
    outcome = cli("serve", "--port", 0)
    assert outcome.status == 1 and TOKEN_VARIABLE in outcome.err and "too-short" not in outcome.err
    assert TOKEN not in repr(REMOTE_POLICY)


@pytest.mark.parametrize("path", ["/", "/login"])
def test_oversized_body_is_rejected_before_it_is_read_whole(path):
    chunk_size = 1000
    received_chunks, sent_messages = [], []

    async def receive():
        received_chunks.append(b"x" * chunk_size)
        return {"type": "http.request", "body": received_chunks[-1], "more_body": len(received_chunks) < 100}

    async def send(message):
        sent_messages.append(message)

    headers = [(b"host", b"localhost"), (b"origin", b"http://localhost")]
    scope = {"type": "http", "method": "POST", "path": path, "headers": headers}
    asyncio.run(create_app(AppState(TINY, None))(scope, receive, send))
    assert sent_messages[0]["status"] == 413
    assert len(received_chunks) == MAX_FORM_BYTES // chunk_size + 1


@pytest.mark.slow
def test_responses_without_token_have_no_private_data(morning, tmp_path, monkeypatch):
    monkeypatch.setattr("salad.web.server.RENDER_TIMEOUT_SECONDS", None)
    stakes = {"stakes.bankroll": 987654, "stakes.books": ["cornerbook"]}
    store_value_quote("cornerbook")
    salad.backtest(TINY, overrides=stakes, jobs=1)
    assert run_forecast(overrides=stakes, out=[f"{SKATER_ID} until 2022-11-30"]).stake[0] > 0
    salad.add_bet("CHI", 777, 4321, book="cornerbook")
    # The lookbehinds exclude the digits of an unrounded probability.
    private_pattern = re.compile(
        rf"(?<![\d.])(?:987,?654|4,?321)\b|cornerbook|\+777|{tmp_path.name}|\(you\)|method=\"post|{TOKEN}"
    )
    client = create_client(config=salad.load_config(TINY, stakes))
    for url in ("/", "/?page=record", "/api/slate.csv", "/api/markets.json"):
        assert "cornerbook" in client.get(url, headers=BEARER).text

    urls = [f"/api/{name}.csv" for name in DATA_TABLES if name != "playoff-odds"]  # needs 32 teams
    urls += [f"/?page={name}" for name in PAGES if name != "shots"]
    urls += [f"/?page=game&id={game_id}" for game_id in (EARLY_GAME_ID, PREVIOUS_GAME_ID)]
    urls += [f"/?page=player&id={SKATER_ID}", "/?page=team&id=CHI"]
    for url in urls:  # grows with each page's deferred fragments
        response = client.get(url)
        assert response.status_code == 200 and not private_pattern.findall(response.text), url
        urls += [f"{url}&part={name}" for name in re.findall(r'data-part="([^"]+)"', response.text)]
