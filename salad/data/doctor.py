"""`salad doctor` runs the sync's own code on a small slice of each outside source, and stores nothing."""

from collections.abc import Callable, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple

import pandas as pd

from salad.data.espn.documents import parse_injuries, parse_scoreboard
from salad.data.feeds.client import Client, FeedSettings
from salad.data.feeds.service import Service
from salad.data.league.game import build_game_tables, parse_game
from salad.data.league.players import fetch_biographies, fetch_roster
from salad.data.league.plays import parse_shifts
from salad.data.league.prices import parse_partner_prices
from salad.data.league.schedule import DateRange, fetch_listing
from salad.data.odds.public_copies import download_copy, get_sbr_workbook
from salad.data.releases import files
from salad.data.releases.files import DownloadHistory
from salad.data.releases.readers import build_events
from salad.data.releases.season import SeasonFiles
from salad.hockey import calendar
from salad.hockey.calendar import get_game_season
from salad.tabular.loader import is_workbook
from salad.utils.errors import FeedError, InputError

# Every source is known to have these: a finished game and its day, a team, a season's files, a workbook of odds.
KNOWN_GAME = 2023020204
KNOWN_DAY = "2023-11-10"
KNOWN_TEAM = "TOR"
SEASON_OF_FILES = 2022
SEASON_OF_ODDS = 2018
PLAY_SAMPLE_GAMES = 50  # to convert, of the whole season that the file holds
MIN_GAME_COVERAGE = 0.9  # the share of games that a valid file has


def _check_schedule(client: Client) -> str:
    today = calendar.today()
    listing = fetch_listing(client, calendar.get_season(today), [DateRange(today.date(), today.date())])
    if error := listing.error or next(iter(listing.unreadable.values()), None):
        raise error
    return f"{len(listing.fixtures)} games this week"


def _check_game(client: Client) -> str:
    day = calendar.parse_day(KNOWN_DAY).date()
    listing = fetch_listing(client, get_game_season(KNOWN_GAME), [DateRange(day, day)])
    if KNOWN_GAME not in listing.fixtures:
        raise listing.error or FeedError(f"The schedule of {day} lacks game {KNOWN_GAME}, which was played.")
    plays = client.fetch_web(f"gamecenter/{KNOWN_GAME}/play-by-play")
    box_score = client.fetch_web(f"gamecenter/{KNOWN_GAME}/boxscore")
    tables = build_game_tables([parse_game(listing.fixtures[KNOWN_GAME], plays, box_score)])
    return f"a box score and {_format_count(tables['events'], 'plays')}"


def _check_roster(client: Client) -> str:
    return _format_count(fetch_roster(client, KNOWN_TEAM, get_game_season(KNOWN_GAME)), "players")


def _check_biographies(client: Client) -> str:
    players = fetch_biographies(client.stats, get_game_season(KNOWN_GAME))
    return _format_count([player for player in players if player["birth_date"]], "birth dates")


def _check_shifts(client: Client) -> str:
    return _format_count(parse_shifts(KNOWN_GAME, client.fetch_shift_chart(KNOWN_GAME)), "shifts")


def _check_season_files(client: Client) -> str:
    return _check_files(client, client.releases, with_plays=True)


def _check_mirror(client: Client) -> str:
    return _check_files(client, client.raw, with_plays=False)


def _check_files(client: Client, service: Service, with_plays: bool) -> str:
    """Read one season's files from `service`, and cross-check them as a sync does."""
    with closing(
        files.Archive(client, DownloadHistory(), calendar.today().date(), warn=lambda _: None)
    ) as archive:
        archive.services = [service]
        season = SeasonFiles(archive, SEASON_OF_FILES)
        series_list = [series for series in files.ALL_SERIES if with_plays or series is not files.PLAYS]
        for series in series_list:
            if season[series].load_rows().empty:
                raise FeedError(
                    next(iter(season[series].problems), f"The file {series.stem} has no usable rows.")
                )
    played = len(season.get_played_dates())
    for series in series_list:
        _require_coverage(
            season.get_loaded_rows(series)["game_id"].nunique(), played, f"The file {series.stem} has"
        )
    results = season.infer_results()
    _require_coverage(len(results), played, "The files agree on")
    if with_plays:
        sample = results.head(PLAY_SAMPLE_GAMES)
        events = build_events(
            season.get_loaded_rows(files.PLAYS), sample, season.get_loaded_rows(files.SKATERS)
        )
        _require_coverage(len(events["game_id"].unique()), len(sample), "The plays agree with the score in")
    return f"{len(series_list)} files, which agree on {len(results):,} games"


def _require_coverage(games: int, expected: int, statement: str) -> None:
    if games < MIN_GAME_COVERAGE * expected:
        raise FeedError(f"{statement} only {games:,} of {expected:,} games.")


def _check_scoreboard(client: Client) -> str:
    goalies, prices = parse_scoreboard(
        client.espn.fetch_json("scoreboard", {"dates": f"{calendar.today():%Y%m%d}"})
    )
    return f"{len(goalies)} goalies and {len(prices)} prices today"


def _check_injuries(client: Client) -> str:
    return f"{len(parse_injuries(client.espn.fetch_json('injuries')))} players"


def _check_partner(client: Client) -> str:
    return f"{len(parse_partner_prices(client.fetch_web('partner-game/US/now')))} prices"


def _check_odds_api(client: Client) -> str:
    events = client.fetch_odds_api_events()
    is_list_of_objects = isinstance(events, list) and all(isinstance(event, dict) for event in events)
    if not is_list_of_objects or not all("home_team" in event for event in events):
        raise FeedError("The response is not a list of games.")
    return f"{len(events)} games, {client.remaining_credits or 'an unknown number of'} credits left"


def _check_past_odds(client: Client) -> str:
    copy = get_sbr_workbook(SEASON_OF_ODDS)
    if not is_workbook(download_copy(client, copy)):
        raise FeedError(f"{copy.name} is not a workbook.")
    return copy.name


def _format_count(rows: Sized, noun: str) -> str:
    if not len(rows):
        raise FeedError(f"The response has no {noun}, although some are known to exist.")
    return f"{len(rows):,} {noun}"


def _get_no_reason(_: FeedSettings) -> str:
    return ""


def _get_espn_disabled_reason(settings: FeedSettings) -> str:
    return "" if settings.use_espn else "SALAD_ESPN is off"


def _get_odds_api_disabled_reason(settings: FeedSettings) -> str:
    return "" if settings.odds_api_key else "ODDS_API_KEY is not set"


class Check(NamedTuple):
    """A function that exercises one source and describes the response or raises `FeedError`, and a failure's impact."""

    run: Callable[[Client], str]
    impact: str
    get_disabled_reason: Callable[[FeedSettings], str] = _get_no_reason
    """Returns why the settings disable the source, or "" if it is enabled."""


CHECKS = {
    "League schedule": Check(
        _check_schedule, "Only days that are already in the stored schedule can be forecast."
    ),
    "League games": Check(
        _check_game, "A game that the season files lack stays missing, which can stop a forecast."
    ),
    "League rosters": Check(_check_roster, "Lineups rest on recent games alone, and miss trades."),
    "League biographies": Check(
        _check_biographies, "Past players' ages are unknown, so ratings are a little worse."
    ),
    "League shift charts": Check(_check_shifts, "Individually downloaded games have no on-ice lists."),
    "Season files": Check(_check_season_files, "The mirror is used instead."),
    "Season files' mirror": Check(
        _check_mirror, "None while the primary URL works. Without both, a first forecast takes an hour."
    ),
    "ESPN scoreboard": Check(
        _check_scoreboard, "No probable goalies. Confirm them with --goalie.", _get_espn_disabled_reason
    ),
    "ESPN injuries": Check(_check_injuries, "No injuries. Give them with --out.", _get_espn_disabled_reason),
    "League partner": Check(_check_partner, "No three-way prices, and one book fewer."),
    "The Odds API": Check(_check_odds_api, "Prices from fewer books.", _get_odds_api_disabled_reason),
    "Past closing lines": Check(
        _check_past_odds, "`salad odds fetch` fails. Use `salad odds import` instead."
    ),
}


def doctor() -> pd.DataFrame:
    """Test every external source with a small request through the sync's own code, and store nothing.

    Returns
    -------
    pandas.DataFrame
        One row per ``source``, with its ``status`` (``ok``, ``failed`` or ``off``), a ``detail`` that describes
        the response or the error, and ``costs``, the impact of a failure.

    Examples
    --------
    >>> checks = salad.doctor()  # doctest: +SKIP
    >>> checks.columns.tolist()  # doctest: +SKIP
    ['source', 'status', 'detail', 'costs']
    """
    # The checks share one client, so that together they keep to each service's rate limit.
    with (
        ThreadPoolExecutor(len(CHECKS)) as threads,
        closing(Client(FeedSettings.from_environment())) as client,
    ):
        rows = list(threads.map(lambda source: _run_check(source, client), CHECKS))
    return pd.DataFrame(rows, columns=["source", "status", "detail", "costs"])


def _run_check(source: str, client: Client) -> tuple[str, str, str, str]:
    check = CHECKS[source]
    if reason := check.get_disabled_reason(client.settings):
        return source, "off", reason, check.impact
    try:
        return source, "ok", check.run(client), ""
    except (FeedError, InputError) as error:
        return source, "failed", str(error), check.impact
