"""A loopback server that stands in for every outside source, and is as strict as they are.

with ReplayServer(SyntheticLeague(league.tables), monkeypatch) as server:
    server.set_time("2020-11-03 12:00")
    salad.sync()
"""

import gzip
import json
import math
import random
import re
import socket
import threading
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl

import pandas as pd

from salad.hockey import calendar

URL_SETTINGS = (
    "SALAD_NHL_WEB_URL",
    "SALAD_NHL_STATS_URL",
    "SALAD_ODDS_API_URL",
    "SALAD_RELEASES_URL",
    "SALAD_RAW_URL",
    "SALAD_ESPN_URL",
)
TEST_SPEED = 1000  # tests run the services' rates, and Salad's pace, this many times faster
ASSETS = "release-assets/"
ERROR_PAGE = b"<h1>A synthetic error</h1>"
PAGE_ROWS = 100
MAX_REPORT_ROWS = 10_000
BAN_SECONDS = 60
RELEASES = "sportsdataverse/sportsdataverse-data/releases/download/"
GAME_ODDS = "v4/sports/icehockey_nhl/odds"
ESPN = "apis/site/v2/sports/hockey/nhl/"
# ESPN lets through the default of `requests`, and `name/version (+project URL)`.
ESPN_AGENT = re.compile(r"python-requests/[\d.]+( .*)?|(?!Mozilla)[\w-]+/[\d.]+ \(\+https?://\S+\)")
REPORT_PARAMETERS = {"isAggregate", "isGame", "sort", "start", "limit", "cayenneExp"}
REPORT_FILTER = re.compile(r"gameTypeId=[23] and seasonId<=\d{8} and seasonId>=\d{8}")
PLAYER_KEYS = re.compile(
    r"player_(shots_on_goal|points|assists|goals|power_play_points|blocked_shots|total_saves)(_alternate)?"
    r"|player_goal_scorer_anytime"
)


def set_service_urls(url, monkeypatch, speed=TEST_SPEED):
    """Send every request of this test to `url`. At a `speed` of 1, Salad keeps its default pace."""
    for name in URL_SETTINGS:
        monkeypatch.setenv(name, url)
    monkeypatch.setenv("SALAD_REQUEST_INTERVAL", "" if speed == 1 else str(1 / speed))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def get_closed_url():
    """Return the address of a loopback port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


class RecordedSource:
    """This source gives the recorded document from the first directory that has one, and otherwise asks `fallback`."""

    def __init__(self, *directorys, fallback=lambda _: None):
        self.directorys = directorys
        self.fallback = fallback

    def __call__(self, path):
        for file in (directory / f"{path}.json.gz" for directory in self.directorys):
            if file.is_file():
                return json.loads(gzip.decompress(file.read_bytes()))
        return self.fallback(path)


class ReplayServer:
    """The server answers with `documents[path]`, else with `source(path)`. None gives a 404.

    A path is written as in the directory of recordings: `v1/...`, `stats/rest/en/shiftcharts/<id>`, `v4/...`. The
    source also gets a statistics report's filter, as in `stats/rest/en/skater/bios?<cayenneExp>`. It gives the whole
    report, which the server cuts into pages. A test fails if the server has had to refuse any of its requests.
    """

    def __init__(self, source, monkeypatch, speed=TEST_SPEED):
        self.source = source
        self.monkeypatch = monkeypatch
        self.speed = speed
        self.rules = ServiceRules(speed)
        self.documents = {}
        self.headers = {}
        """These are added to every ordinary answer."""
        self.credits = 500
        """What is left of The Odds API's credits."""
        self.faults = defaultdict(list)
        self.requests = []
        self.queries = []
        self.refusals = []
        self.assets = {}
        self.bytes_sent = 0
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.replay = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        set_service_urls(self.url, self.monkeypatch, self.speed)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.refusals, f"The real services would have refused these requests: {self.refusals[:3]}"

    def set_time(self, new_york_time):
        """Move Salad's clock, which the synthetic league follows."""
        now = pd.Timestamp(new_york_time).tz_localize(calendar.LEAGUE_ZONE).tz_convert("UTC")
        self.monkeypatch.setattr(calendar, "now", lambda: now)

    def inject_faults(self, pattern, *faults):
        """Answer the next requests whose path has `pattern` with these faults, one each.

        A fault is a status, `(status, headers)`, `(status, headers, body)`, "cut", "html", "drop", "redirect",
        or a function to call before answering as usual.
        """
        self.faults[pattern] += faults

    def find_requests(self, pattern):
        """Return the paths asked for so far that have `pattern`."""
        return [path for path in self.requests if re.search(pattern, path)]

    def pop_fault(self, path):
        for pattern, faults in list(self.faults.items()):
            if faults and re.search(pattern, path):
                return faults.pop(0)
        return None

    def build_body(self, path, query):
        """Return the bytes of the ordinary answer, or None if there is no such document."""
        if path in self.documents:
            document = self.documents[path]
        elif is_paged(path) and "cayenneExp" in query:
            document = self.source(f"{path}?{query['cayenneExp']}")
        else:
            document = self.source(path)
        if is_paged(path) and isinstance(document, dict) and "data" in document:
            document = get_page(document["data"], query)
        if is_event_odds_path(path) and document:
            document, cost = filter_event_markets(document, query)
            self.credits -= cost
        elif path == GAME_ODDS and document:
            self.credits -= len(query["markets"].split(","))
        return document if document is None or isinstance(document, bytes) else json.dumps(document).encode()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # a client that was killed
            super().handle()

    def do_GET(self):
        replay = self.server.replay
        path, _, query_text = self.path[1:].replace("?cayenneExp=gameId=", "/").partition("?")
        if path.startswith(ASSETS):
            self.send(200, *replay.assets.pop(path))
            return
        query = dict(parse_qsl(query_text))
        replay.requests.append(path)
        replay.queries.append(query_text)
        if refusal := replay.rules.check_request(path, query, self.headers, query_text):
            replay.refusals.append((path, refusal.reason))
            body = json.dumps({"message": refusal.message}).encode() if refusal.message else ERROR_PAGE
            self.send(refusal.status, body, dict(refusal.headers))
            return
        fault = replay.pop_fault(path)
        if callable(fault):
            fault()
        if fault is None or fault == "cut" or callable(fault):
            self.send_document(path, query, cut=fault == "cut")
        else:
            self.send_fault(fault)

    def send_document(self, path, query, cut):
        replay = self.server.replay
        if path.endswith("/now") and not query:  # the league redirects to the day that it takes for today
            self.send(307, b"", {"Location": f"{replay.url}/{path}?day={calendar.today():%Y-%m-%d}"})
            return
        body = replay.build_body(path, query)
        if body is None:
            self.send(404, ERROR_PAGE, {})
            return
        replay.bytes_sent += len(body)
        if path.startswith(RELEASES):
            asset = f"{ASSETS}{uuid.uuid4().hex}"
            replay.assets[asset] = (body, {}, cut)
            self.send(302, b"", {"Location": f"{replay.url}/{asset}"})
        elif path.startswith("v4/"):
            self.send(200, body, {"x-requests-remaining": replay.credits} | replay.headers, cut)
        else:
            self.send(200, body, replay.headers, cut)

    def send_fault(self, fault):
        if fault == "drop":
            self.close_connection = True
        elif fault == "redirect":
            self.send(307, b"", {"Location": self.server.replay.url + self.path})
        elif fault == "html":
            self.send(200, ERROR_PAGE, {})
        elif isinstance(fault, int):
            self.send(fault, ERROR_PAGE, {})
        else:
            status, headers, body = (*fault, ERROR_PAGE)[:3]
            self.send(status, body, headers)

    def send(self, status, body, headers, cut=False):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection = cut


class Rejection(NamedTuple):
    status: int
    reason: str
    headers: tuple = ()
    message: str | None = None


class RateLimiter:
    """A host allows `rate` requests a second after a `burst`. One request too many bans the client for a while."""

    def __init__(self, rate, burst, ban_seconds):
        self.rate = rate
        self.burst = burst
        self.ban_seconds = ban_seconds
        self._tokens = burst
        self._last_seen = None
        self._banned_until = -math.inf

    def try_acquire(self, now):
        if self._last_seen is not None:
            self._tokens = min(self.burst, self._tokens + (now - self._last_seen) * self.rate)
        self._last_seen = now
        if now < self._banned_until:
            return False
        if self._tokens < 1:
            self._banned_until = now + self.ban_seconds
            return False
        self._tokens -= 1
        return True


class ServiceRules:
    """These rules run `speed` times faster than the real ones. Tests may replace the `clock`."""

    def __init__(self, speed):
        self.clock = time.monotonic
        self._ban_seconds = BAN_SECONDS / speed
        # The bursts fit the measurements: four a second failed after 33, and thirteen a second after 50.
        self._limiters = {
            "v1/": RateLimiter(1 * speed, 25, self._ban_seconds),
            "stats/": RateLimiter(3 * speed, 39, self._ban_seconds),
        }
        self._lock = threading.Lock()

    def check_request(self, path, query, headers, query_text=""):
        """Return how the real service would refuse this request, or None if it would answer."""
        agent = headers.get("User-Agent", "")
        for prefix, limiter in self._limiters.items():
            if path.startswith(prefix):
                return self._check_league_request(agent, limiter) or _check_report_query(
                    path, query, query_text
                )
        if path.startswith(ESPN) and not ESPN_AGENT.fullmatch(agent):
            return Rejection(403, f"the User-Agent {agent}")
        if path.startswith(ESPN) and not re.fullmatch(r"(\d{6}|\d{8})?", query.get("dates", "")):
            return Rejection(400, "a range of dates")
        if path.startswith(RELEASES) and headers.get("Range", "").startswith("bytes=-"):
            return Rejection(501, "a suffix range")
        if path.startswith("v4/") and not query.get("apiKey"):
            return Rejection(401, "no key")
        if is_event_odds_path(path) and not all(
            map(PLAYER_KEYS.fullmatch, query.get("markets", "").split(","))
        ):
            return Rejection(422, "an unknown market")
        return None

    def _check_league_request(self, agent, limiter):
        if agent.startswith("Python-urllib"):
            return Rejection(403, f"the User-Agent {agent}")
        with self._lock:
            if limiter.try_acquire(self.clock()):
                return None
        return Rejection(429, "too many requests", (("Retry-After", math.ceil(self._ban_seconds)),))


def _check_report_query(path, query, query_text):
    """Return the statistics host's 400 response to a query that the league's own pages would not send."""
    report = path.removeprefix("stats/rest/en/")
    if report == "game" and not re.fullmatch(r"id=\d+", query.get("cayenneExp", "")):
        return Rejection(400, "a game filter other than one id", message="Invalid filter")
    if re.match(r"(skater|goalie|team)/", report) and (rule := _find_broken_rule(query, query_text)):
        return Rejection(400, rule, message=f"Unsupported request ({rule})")
    return None


def _find_broken_rule(query, query_text):
    """Return the name of the first rule that a player or team report's query breaks. The names are invented."""
    if not query.keys() >= REPORT_PARAMETERS:
        return "MISSING_PARAMETER"
    if "+" in query_text:
        return "ENCODING"
    limit, start = query["limit"], query["start"]
    if not (
        limit.isdigit() and start.isdigit() and 1 <= int(limit) <= PAGE_ROWS and int(start) % int(limit) == 0
    ):
        return "PAGING"
    if not re.search(r'"property":\s*"\w+Id"[^{]*\]$', query["sort"]):
        return "SORT"
    if not REPORT_FILTER.fullmatch(query["cayenneExp"]):
        return "FILTER"
    return None


def is_event_odds_path(path):
    """Whether a path asks The Odds API for the prices of one game."""
    return bool(re.fullmatch(r"v4/sports/icehockey_nhl/events/\w+/odds", path))


def filter_event_markets(event, query):
    """Return an event with only the markets that were asked for, and its cost: a credit for each that it has."""
    requested = query["markets"].split(",")
    books = [
        book | {"markets": [market for market in book["markets"] if market["key"] in requested]}
        for book in event["bookmakers"]
    ]
    books = [book for book in books if book["markets"]]
    returned = {market["key"] for book in books for market in book["markets"]}
    return event | {"bookmakers": books}, len(returned) * math.ceil(len(query["bookmakers"].split(",")) / 10)


def is_paged(path):
    """Every statistics report is paged, except a shift chart."""
    return path.startswith("stats/") and "shiftcharts" not in path


def get_page(rows, query):
    """Return the page of a report that the query gets. Without a sort, each request sees the rows in another order."""
    try:
        start = int(query.get("start", 0))
        limit = int(query.get("limit", -1))
        order = [(term["property"], term["direction"]) for term in json.loads(query.get("sort", "[]"))]
        rows = random.Random(start).sample(rows, len(rows))
        for field, direction in reversed(order):
            rows.sort(key=lambda row: row[field], reverse=direction.startswith("DESC"))
    except ValueError, KeyError, TypeError:
        return {"message": "A synthetic complaint about the query."}
    rows = rows[:MAX_REPORT_ROWS]
    size = limit if 0 < limit < PAGE_ROWS else PAGE_ROWS
    return {"data": rows[start : start + size], "total": len(rows)}
