"""The client for all external services, and its settings from the environment."""

import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from salad.data.feeds.service import KEY_PARAMETER, AccessDeniedError, Query, Service, UnavailableError
from salad.utils.errors import InputError
from salad.utils.text import normalize_name

# Seconds between requests. Users have measured one a second at the league's web API and three a second at its
# statistics host, and these stay just under that. The other services have no known limit.
WEB_INTERVAL = 1.05
STATISTICS_INTERVAL = 0.35
FILE_INTERVAL = 0.05
DEFAULT_INTERVAL = 0.5
RELEASES_PATH = "/sportsdataverse/sportsdataverse-data/releases/download"
GAME_ODDS_CREDITS = 3  # the cost of one request for moneylines, puck lines and totals
MAX_BOOKMAKERS = 10  # The Odds API charges this many as one region
DEFAULT_BOOKMAKERS = (
    *("pinnacle", "draftkings", "fanduel", "betmgm", "betrivers"),
    *("williamhill_us", "betonlineag", "bovada", "fanatics", "lowvig"),
)
OTHER_BOOKMAKERS = (
    *("ballybet", "betparx", "betus", "espnbet", "fliff", "hardrockbet"),
    *("kalshi", "mybookieag", "novig", "polymarket", "prophetx"),
)
_BOOLEAN_VALUES = {
    **dict.fromkeys(("", "on", "1", "true", "yes"), True),
    **dict.fromkeys(("off", "0", "false", "no"), False),
}
log = logging.getLogger("salad")


@dataclass(frozen=True)
class FeedSettings:
    """The network-related `SALAD_` environment variables, and The Odds API's key."""

    web_url: str
    stats_url: str
    releases_url: str
    raw_url: str
    espn_url: str
    odds_api_url: str
    use_espn: bool
    request_interval: float | None
    """Seconds between requests to any one service, or None for each service's default."""
    backfill_minutes: float | None
    """Time limit for backfilling game by game, or None for each command's default."""
    odds_api_key: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> FeedSettings:
        """Return the settings that the environment's variables give, with defaults for the rest."""
        return cls(
            web_url=_read_url("SALAD_NHL_WEB_URL", "https://api-web.nhle.com", "/v1"),
            stats_url=_read_url("SALAD_NHL_STATS_URL", "https://api.nhle.com", "/stats/rest/en"),
            releases_url=_read_url("SALAD_RELEASES_URL", "https://github.com", RELEASES_PATH),
            raw_url=_read_url("SALAD_RAW_URL", "https://raw.githubusercontent.com", ""),
            espn_url=_read_url(
                "SALAD_ESPN_URL", "https://site.api.espn.com", "/apis/site/v2/sports/hockey/nhl"
            ),
            odds_api_url=_read_url("SALAD_ODDS_API_URL", "https://api.the-odds-api.com", "/v4"),
            use_espn=_read_boolean("SALAD_ESPN"),
            request_interval=_read_number("SALAD_REQUEST_INTERVAL", "seconds", maximum=60),
            backfill_minutes=_read_number("SALAD_BACKFILL_MINUTES", "minutes", maximum=1440),
            odds_api_key=os.environ.get("ODDS_API_KEY", "").strip(),
        )

    def get_interval(self, default: float) -> float:
        """Return the configured seconds between requests, or `default` if none is set."""
        return default if self.request_interval is None else self.request_interval

    def get_backfill_request_limit(self, default_minutes: float) -> int:
        """Return how many web API requests fit in the backfill time limit, or in `default_minutes` if it is unset."""
        minutes = default_minutes if self.backfill_minutes is None else self.backfill_minutes
        seconds_each = max(self.get_interval(WEB_INTERVAL), WEB_INTERVAL)
        return round(minutes * 60 / seconds_each)


def _read_url(name: str, default: str, path: str) -> str:
    url = os.environ.get(name, "").strip() or default
    if not url.lower().startswith(("http://", "https://")) or "?" in url:
        raise InputError(f"{name} must be a URL such as {default}, with no query.")
    return url.rstrip("/").removesuffix(path) + path


def _read_boolean(name: str) -> bool:
    text = os.environ.get(name, "").strip()
    if text.lower() not in _BOOLEAN_VALUES:
        raise InputError(f"{name} must be on or off, not '{text}'.")
    return _BOOLEAN_VALUES[text.lower()]


def _read_number(name: str, unit: str, maximum: float) -> float | None:
    text = os.environ.get(name, "").strip()
    if not text:
        return None
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number <= maximum:
        raise InputError(f"{name} must be a number of {unit} from 0 to {maximum}, not '{text}'.")
    return number


def select_bookmakers(books: Sequence[str]) -> str:
    """Return The Odds API's `bookmakers` parameter: Pinnacle, the known keys among `books`, then the defaults."""
    keys = {normalize_name(key): key for key in (*DEFAULT_BOOKMAKERS, *OTHER_BOOKMAKERS)}
    selected = [keys[name] for name in map(normalize_name, books) if name in keys]
    return ",".join(list(dict.fromkeys(["pinnacle", *selected, *DEFAULT_BOOKMAKERS]))[:MAX_BOOKMAKERS])


class _EspnService(Service):
    """ESPN's terms restrict automated use, so its errors say how to disable it."""

    def fetch_json(self, path: str, query: Query = None) -> Any:
        try:
            return super().fetch_json(path, query)
        except (UnavailableError, AccessDeniedError) as error:
            raise type(error)(f"{error} SALAD_ESPN=off turns this source off.") from None


class _DisabledEspnService(Service):
    """A null service that sends no requests and returns no games or injuries."""

    def fetch_json(self, path: str, query: Query = None) -> Any:
        return {"events": [], "injuries": []}


class Client:
    """One rate-limited `Service` for each external host."""

    def __init__(self, settings: FeedSettings) -> None:
        self.settings = settings
        self.league = Service(settings.web_url, settings.get_interval(WEB_INTERVAL))
        self.stats = Service(settings.stats_url, settings.get_interval(STATISTICS_INTERVAL), slow=True)
        self.releases = Service(settings.releases_url, settings.get_interval(FILE_INTERVAL), slow=True)
        self.raw = Service(settings.raw_url, settings.get_interval(FILE_INTERVAL), slow=True)
        espn = _EspnService if settings.use_espn else _DisabledEspnService
        self.espn = espn(settings.espn_url, settings.get_interval(DEFAULT_INTERVAL))
        self.odds = Service(settings.odds_api_url, settings.get_interval(DEFAULT_INTERVAL))

    def close(self) -> None:
        """Release the connections to every service."""
        for service in (self.league, self.stats, self.releases, self.raw, self.espn, self.odds):
            service.close()

    def fetch_web(self, path: str) -> Any:
        """Return a document of the league's web API."""
        return self.league.fetch_json(path)

    def fetch_shift_chart(self, game_id: int) -> Any:
        """Return a game's shift chart, which the statistics host sends whole."""
        return self.stats.fetch_json(f"shiftcharts?cayenneExp=gameId={game_id}")

    def fetch_odds_api_prices(self, books: Sequence[str] = ()) -> Any:
        """Return The Odds API's current moneylines, puck lines and totals, which cost three credits."""
        query = {
            "bookmakers": select_bookmakers(books),
            "markets": "h2h,spreads,totals",
            "oddsFormat": "american",
        }
        body = self._fetch_with_key("sports/icehockey_nhl/odds", query)
        if self.remaining_credits:
            log.info("The Odds API has %s credits left.", self.remaining_credits)
        return body

    def fetch_odds_api_events(self) -> Any:
        """Return The Odds API's list of coming games, which costs no credit."""
        return self._fetch_with_key("sports/icehockey_nhl/events", {})

    def fetch_odds_api_event(self, event_id: str, markets: Sequence[str], books: Sequence[str] = ()) -> Any:
        """Return The Odds API's prices for one game, which cost a credit for each of the markets that it has."""
        query = {
            "bookmakers": select_bookmakers(books),
            "markets": ",".join(markets),
            "oddsFormat": "american",
        }
        return self._fetch_with_key(f"sports/icehockey_nhl/events/{event_id}/odds", query)

    @property
    def remaining_credits(self) -> str:
        """The remaining credits in The Odds API's last response, or "" if it had no such header."""
        number = re.match(r"\d+", self.odds.last_headers.get("x-requests-remaining", ""))
        return number[0] if number else ""

    def _fetch_with_key(self, path: str, query: dict[str, str]) -> Any:
        with suppress_urllib3_logs():
            return self.odds.fetch_json(path, query | {KEY_PARAMETER: self.settings.odds_api_key})


@contextmanager
def suppress_urllib3_logs() -> Iterator[None]:
    """Silence urllib3, which logs whole URLs with their keys, even as warnings."""

    def reject_record(_: logging.LogRecord) -> bool:
        return False

    loggers = [logging.getLogger(name) for name in list(logging.root.manager.loggerDict) if "urllib3" in name]
    for logger in loggers:
        logger.addFilter(reject_record)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(reject_record)
