"""Reads the league's weekly schedule: which games it lists, where and when they are, and how they ended."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple
from zoneinfo import available_timezones

import pandas as pd
from pydantic import AliasPath, Field, StrictBool, StrictInt

from salad.data.feeds.client import Client
from salad.data.feeds.documents import (
    UNSTARTED_STATES,
    Date,
    Document,
    GameId,
    Lenient,
    Name,
    Row,
    Status,
    Text,
    Timestamp,
    parse_document,
)
from salad.data.feeds.service import NotFoundError
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.hockey.calendar import (
    PLAYOFF,
    REGULAR,
    find_decided_series,
    get_game_season,
    get_game_type,
    get_series_id,
)
from salad.hockey.teams import TEAMS, find_franchises
from salad.utils.errors import FeedError

PLACEHOLDER_TEAMS = ("TBD", "NHL")
DAY = timedelta(days=1)
WEEK = timedelta(days=7)
MAX_PLAYOFF_DELAY = timedelta(days=2)  # a playoff game that is still unstarted after this was never needed
_get_time_zones = cache(available_timezones)


class Entry(Document):
    """Any game in the schedule, with only its id parsed."""

    id: GameId


class Offer(Document):
    """One bookmaker's price on one team."""

    provider_id: Lenient[int] = None
    value: Lenient[str | float] = None


class Team(Document):
    """One side of a scheduled game."""

    abbrev: Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9]{1,3}$")]
    common_name: Lenient[Name] = None
    score: Lenient[Annotated[StrictInt, Field(ge=0, le=50)]] = None
    odds: Lenient[list[Offer]] = None

    @property
    def code(self) -> str:
        """Salad's code for the team, so that it keeps its history if the league changes the abbreviation."""
        if self.abbrev in TEAMS:
            return self.abbrev
        names = pd.Series([self.abbrev, self.common_name.default if self.common_name else ""])
        return next(
            iter(find_franchises(names, seasons=calendar.get_season(calendar.today())).dropna()), self.abbrev
        )


class Fixture(Status):
    """A regular-season or playoff game in the schedule, with its result if it is finished."""

    start_time_utc: Timestamp = Field(alias="startTimeUTC")
    neutral_site: StrictBool
    venue: Lenient[Name] = None
    venue_timezone: Lenient[Text] = None
    home_team: Team
    away_team: Team
    decided_in: Lenient[Literal["REG", "OT", "SO"]] = Field(
        None, validation_alias=AliasPath("gameOutcome", "lastPeriodType")
    )


class Day(Document):
    """One day of the schedule. Games are validated individually, so an invalid one does not fail the others."""

    date: Date
    games: list[Any]


class Week(Document):
    """One schedule response: seven days, and the start date of the next week that has games."""

    game_week: list[Day]
    next_start_date: Date | None = None
    regular_season_end_date: Lenient[Date] = None


class DateRange(NamedTuple):
    """An inclusive range of dates."""

    first: date
    last: date


@dataclass
class Listing:
    """One season's games in the `date_ranges` of the schedule that have been fetched."""

    date_ranges: list[DateRange] = field(default_factory=list)
    fixtures: dict[int, Row] = field(default_factory=dict)
    """Rows of the `schedule` table for the games that have been or will be played, by id."""
    results: dict[int, Row] = field(default_factory=dict)
    """The scores and `decided_in` of the finished games, by id."""
    called_off: set[int] = field(default_factory=set)
    unreadable: dict[int, FeedError] = field(default_factory=dict)
    error: FeedError | None = None
    """The error that ended the listing early, if any."""

    def covers(self, day: date) -> bool:
        """Return whether the schedule of that day has been read."""
        return any(date_range.first <= day <= date_range.last for date_range in self.date_ranges)

    @property
    def is_empty(self) -> bool:
        """Whether the schedule that was read names no game at all."""
        return not (self.fixtures or self.called_off or self.unreadable)


def parse_week(body: object, start: date) -> Week:
    """Return the league's schedule for the week from `start`, or raise `FeedError` if it cannot be read."""
    return parse_document(Week, body, f"The schedule from {start}")


def iter_league_games(week: Week) -> Iterator[tuple[date, Entry, Fixture | FeedError]]:
    """Yield the regular-season and playoff games, each with its day, which unlike its start time is local."""
    for day in week.game_week:
        for body in day.games:
            entry = parse_document(Entry, body, f"A game in the schedule of {day.date}")
            if get_game_type(entry.id) in (REGULAR, PLAYOFF):
                try:
                    yield day.date, entry, parse_document(Fixture, body, f"Game {entry.id}, schedule")
                except FeedError as error:
                    yield day.date, entry, error


def fetch_listing(client: Client, season: int, date_ranges: Iterable[DateRange]) -> Listing:
    """List the season's games in the fewest weeks that cover `date_ranges`. A failure keeps what was read before it."""
    listing = Listing()
    try:
        for date_range in sorted(date_ranges):
            _fetch_range(client, season, date_range, listing)
    except FeedError as error:
        listing.error = error
    return listing


def _fetch_range(client: Client, season: int, date_range: DateRange, listing: Listing) -> None:
    start = max([date_range.first, *(covered.last + DAY for covered in listing.date_ranges)])
    is_week_expected = True
    while start <= date_range.last:
        try:
            week = parse_week(client.fetch_web(f"schedule/{start}"), start)
        except NotFoundError:
            if is_week_expected:
                raise
            listing.date_ranges.append(DateRange(start, date_range.last))
            return
        for day, entry, fixture in iter_league_games(week):
            if get_game_season(entry.id) == season:
                _add_fixture(listing, day, entry, fixture)
        # Without a pointer the walk goes on, or a feed that dropped the field would seem to end the season.
        is_week_expected = week.next_start_date is not None
        next_start = max(start + WEEK, week.next_start_date or start)
        listing.date_ranges.append(DateRange(start, next_start - DAY))
        start = next_start
        if _is_too_early_for_playoffs(week, start):
            return


def _is_too_early_for_playoffs(week: Week, next_start: date) -> bool:
    """Return whether the next week lies beyond a regular season whose end is still too far off to know the teams."""
    end = week.regular_season_end_date
    return end is not None and calendar.today().date() + WEEK < end < next_start


def _add_fixture(listing: Listing, day: date, entry: Entry, fixture: Fixture | FeedError) -> None:
    if isinstance(fixture, FeedError):
        listing.unreadable[entry.id] = fixture
    elif not _is_scheduled(fixture, day):
        listing.called_off.add(entry.id)
    else:
        listing.fixtures[entry.id] = _build_schedule_row(fixture, day)
        if result := _build_result(fixture):
            listing.results[entry.id] = result


def _is_scheduled(fixture: Fixture, day: date) -> bool:
    is_long_past = day < calendar.today().date() - MAX_PLAYOFF_DELAY
    was_never_needed = (
        get_game_type(fixture.id) == PLAYOFF and fixture.game_state in UNSTARTED_STATES and is_long_past
    )
    has_placeholder_team = (
        fixture.home_team.abbrev in PLACEHOLDER_TEAMS or fixture.away_team.abbrev in PLACEHOLDER_TEAMS
    )
    return not (fixture.called_off or was_never_needed or has_placeholder_team)


def _build_schedule_row(fixture: Fixture, day: date) -> Row:
    return {
        "game_id": fixture.id,
        "season": get_game_season(fixture.id),
        "playoff": get_game_type(fixture.id) == PLAYOFF,
        "date": day,
        "start_utc": fixture.start_time_utc,
        "home": fixture.home_team.code,
        "away": fixture.away_team.code,
        "neutral_site": fixture.neutral_site,
        "venue": fixture.venue.default if fixture.venue else None,
        "venue_timezone": fixture.venue_timezone if fixture.venue_timezone in _get_time_zones() else None,
    }


def _build_result(fixture: Fixture) -> Row | None:
    result = {
        "game_id": fixture.id,
        "home_score": fixture.home_team.score,
        "away_score": fixture.away_team.score,
        "decided_in": fixture.decided_in,
    }
    is_complete = None not in result.values() and result["home_score"] != result["away_score"]
    return result if fixture.finished and is_complete else None


def drop_decided_series(tables: Tables) -> Tables:
    """Drop from the schedule the "if necessary" games of playoff series that have been won."""
    pending = tables.schedule["game_id"][tables.schedule["playoff"]]
    if pending.empty:
        return tables
    unneeded_ids = pending[get_series_id(pending).isin(find_decided_series(tables.games))]
    return tables.merge_frames({}, unschedule=unneeded_ids.tolist())
