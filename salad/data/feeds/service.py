"""Rate-limited HTTP requests to one service, with bounded retries. Errors omit the query, which may hold a key."""

import json
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, urlencode

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Retry

from salad.utils.errors import FeedError

MAX_ATTEMPTS = 5
MAX_DECODE_ATTEMPTS = 3
MAX_CONNECT_ATTEMPTS = 2  # so that being offline shows within seconds
MAX_INITIAL_FAILURES = 3  # after these, a service with no successful request is marked down
RETRYABLE_STATUSES = (500, 502, 503, 504, 520, 521, 522, 523, 524)
MAX_RETRY_AFTER_SECONDS = 900
MIN_LOGGED_WAIT_SECONDS = 5
DEFAULT_RETRY_AFTER_INTERVALS = 100
INTERVAL_BACKOFF_FACTOR = 1.5
MAX_INTERVAL = 5.0
MAX_ERROR_BODY_BYTES = 4096
MAX_MESSAGE_LENGTH = 200
KEY_PARAMETER = "apiKey"
# Each timeout gives the seconds to connect, then the seconds to read.
FIRST_TIMEOUT = (3, 5)
TIMEOUT = (10, 30)
Query = Mapping[str, str] | None
log = logging.getLogger("salad")


class UnavailableError(FeedError):
    """The service is marked down for the rest of this run."""


class RejectedRequestError(FeedError):
    """The service answered one request with a 4xx status. Its other routes may still work."""


class AccessDeniedError(RejectedRequestError):
    """The service answered with status 401 or 403."""


class NotFoundError(RejectedRequestError):
    """The service responded with status 404."""


class MalformedResponseError(FeedError):
    """The response body is truncated or cannot be decoded."""


@dataclass(frozen=True)
class _Failure:
    """A failed attempt: the exception type to raise, its description, and the attempts allowed for it."""

    error: type[FeedError]
    problem: str
    attempts: int = 1


class _ThrottledAdapter(HTTPAdapter):
    """An adapter that calls `throttle` before each request, including redirects."""

    def __init__(self, throttle: Callable[[], None]) -> None:
        super().__init__()
        self._throttle = throttle

    def send(self, *arguments: Any, **options: Any) -> requests.Response:
        self._throttle()
        return super().send(*arguments, **options)


def get_user_agent() -> str:
    """Return the HTTP library's own User-Agent, followed by Salad's name and version."""
    return f"{requests.utils.default_user_agent()} salad/{version('salad-nhl')}"


class Service:
    """An HTTP service whose requests start at least `interval` seconds apart.

    It is thread-safe. A 429 lengthens the interval for the rest of the run. `slow` allows the first response the
    full read timeout.
    """

    def __init__(self, base: str, interval: float, slow: bool = False) -> None:
        self.base = base
        self.interval = interval
        self.slow = slow
        self.request_count = 0
        self.last_headers: Mapping[str, str] = {}
        self._total_response_seconds = 0.0
        self._has_responded = False
        self._has_succeeded = False
        self._failure_count = 0
        self._denied_urls: set[str] = set()
        self._outage_reason: str | None = None
        self._next_request_time = 0.0
        self._throttle_lock = threading.Lock()
        self._closed = threading.Event()
        self._session = requests.Session()
        self._session.headers["User-Agent"] = get_user_agent()
        self._session.mount(base, _ThrottledAdapter(self._throttle))

    def fetch_json(self, path: str, query: Query = None) -> Any:
        """Return the decoded JSON document at `path`."""
        return self._get(path, query, requests.Response.json)

    def fetch_bytes(self, path: str) -> bytes:
        """Return the bytes of the file at `path`."""
        return self._get(path, None, lambda response: response.content)

    @property
    def seconds_per_request(self) -> float:
        """The request interval, or the mean response time so far if that is longer."""
        return max(self.interval, self._total_response_seconds / max(self.request_count, 1))

    @property
    def is_down(self) -> bool:
        """Whether the service has failed in a way that ends its use for this run."""
        return self._outage_reason is not None

    def pause(self, seconds: float) -> None:
        """Sleep for that long, or until the service is closed."""
        self._closed.wait(max(seconds, 0))

    def close(self) -> None:
        """Release the connections, and end the work of any thread that is still using the service."""
        self._outage_reason = "the run has ended"
        self._closed.set()
        self._session.close()

    def _get(self, path: str, query: Query, decode: Callable[[requests.Response], Any]) -> Any:
        url = f"{self.base}/{path}"
        attempt = 1
        problem_counts: Counter[str] = Counter()
        while isinstance(outcome := self._attempt_request(url, query, decode), _Failure):
            problem_counts[outcome.problem] += 1
            if attempt >= MAX_ATTEMPTS or problem_counts[outcome.problem] >= outcome.attempts:
                raise self._record_failure(url, outcome)
            self.pause(self.interval * 2 ** (attempt - 1))
            attempt += 1
        self._has_succeeded = True
        return outcome

    def _attempt_request(self, url: str, query: Query, decode: Callable[[requests.Response], Any]) -> Any:
        """Return the decoded response or a `_Failure`. The library's exceptions quote the query, so none propagates."""
        if self._outage_reason:
            return _Failure(UnavailableError, self._outage_reason)
        try:
            parameters = urlencode(query or {}, quote_via=quote)  # the statistics host needs spaces as %20
            response = self._session.get(url, params=parameters, stream=True, timeout=self._get_timeout())
        except (requests.RequestException, HTTPError, ValueError) as error:
            return self._classify_connection_error(error)
        with response:
            self._has_responded = True
            self._total_response_seconds += response.elapsed.total_seconds()
            self.last_headers = response.headers
            if response.status_code != HTTPStatus.OK:
                return self._classify_error_response(response, query)
            try:
                return decode(response)
            except requests.RequestException, RecursionError:
                problem = "the response is truncated or is not JSON"
                return _Failure(MalformedResponseError, problem, MAX_DECODE_ATTEMPTS)

    def _get_timeout(self) -> tuple[float, float]:
        if self._has_responded:
            return TIMEOUT
        return (FIRST_TIMEOUT[0], TIMEOUT[1]) if self.slow else FIRST_TIMEOUT

    def _throttle(self) -> None:
        with self._throttle_lock:
            self.pause(self._next_request_time - time.monotonic())
            self._next_request_time = max(self._next_request_time, time.monotonic() + self.interval)
            self.request_count += 1

    def _classify_connection_error(self, error: Exception) -> _Failure:
        problem = f"no response ({type(error).__name__})"
        if isinstance(error, requests.TooManyRedirects):
            return _Failure(FeedError, problem)
        if not self._has_responded:
            return _Failure(UnavailableError, problem, MAX_CONNECT_ATTEMPTS)
        is_unreachable = isinstance(error, requests.ConnectTimeout)
        return _Failure(UnavailableError if is_unreachable else FeedError, problem, MAX_ATTEMPTS)

    def _classify_error_response(self, response: requests.Response, query: Query) -> _Failure:
        status = response.status_code
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return self._apply_rate_limit(response)
        problem = f"status {status}"
        if message := _read_error_message(response, query):
            problem += f' "{message}"'
        if status == HTTPStatus.FORBIDDEN:
            return _Failure(AccessDeniedError, f"access denied, {problem}")
        if status == HTTPStatus.UNAUTHORIZED:
            return _Failure(AccessDeniedError, f"{problem}, so the key is invalid or has no credits left")
        if status == HTTPStatus.NOT_FOUND:
            self._has_succeeded = True
            return _Failure(NotFoundError, problem)
        if HTTPStatus.BAD_REQUEST <= status < HTTPStatus.INTERNAL_SERVER_ERROR:
            return _Failure(RejectedRequestError, problem)
        return _Failure(FeedError, problem, MAX_ATTEMPTS if status in RETRYABLE_STATUSES else 1)

    def _apply_rate_limit(self, response: requests.Response) -> _Failure:
        """Delay all requests by the 429 response's `Retry-After`, and lengthen the interval."""
        try:
            wait = Retry().parse_retry_after(response.headers.get("Retry-After", ""))
        except InvalidHeader:
            wait = self.interval * DEFAULT_RETRY_AFTER_INTERVALS
        if wait > MAX_RETRY_AFTER_SECONDS:
            return _Failure(UnavailableError, f"Retry-After is {wait / 60:.0f} minutes")
        if wait >= MIN_LOGGED_WAIT_SECONDS:
            log.info("Waiting %.0f s: %s returned status 429.", wait, self.base)
        self._next_request_time = time.monotonic() + wait
        self.interval = max(self.interval, min(self.interval * INTERVAL_BACKOFF_FACTOR, MAX_INTERVAL))
        problem = "repeated status 429; retry later, or raise SALAD_REQUEST_INTERVAL"
        return _Failure(UnavailableError, problem, MAX_ATTEMPTS)

    def _record_failure(self, url: str, failure: _Failure) -> FeedError:
        """Return the error for a request with no attempts left, and record whether the service is down.

        A 4xx status concerns only its route, unless several URLs deny access and no request has succeeded.
        """
        if failure.error is AccessDeniedError:
            self._denied_urls.add(url)
        elif not issubclass(failure.error, RejectedRequestError):
            self._failure_count += 1
        failure_count = self._failure_count + len(self._denied_urls)
        always_fails = not self._has_succeeded and failure_count >= MAX_INITIAL_FAILURES
        if failure.error is UnavailableError or always_fails:
            self._outage_reason = failure.problem
            return UnavailableError(f"Cannot use {self.base}: {failure.problem}.")
        return failure.error(f"{url}: {failure.problem}.")


def _read_error_message(response: requests.Response, query: Query) -> str:
    """Return the JSON `message` or the plain text of an error response, sanitized. An HTML page gives ""."""
    try:
        message = next(response.iter_content(MAX_ERROR_BODY_BYTES), b"").decode(errors="replace").strip()
    except requests.RequestException:
        return ""
    if message.startswith("<"):
        return ""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        message = str(json.loads(message)["message"])
    if key := (query or {}).get(KEY_PARAMETER):
        message = message.replace(key, "***").replace(quote(key, safe=""), "***")
    return sanitize_message(message)


def sanitize_message(message: str) -> str:
    """Return a service's message as one line of at most `MAX_MESSAGE_LENGTH` printable characters."""
    return "".join(filter(str.isprintable, " ".join(message.split())))[:MAX_MESSAGE_LENGTH]
