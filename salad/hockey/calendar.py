"""Seasons, dates and game ids, as users type them and as the league counts them.

A season is named by its first year, so 2023 is 2023-24.
"""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pandas as pd

from salad.hockey.rules import SERIES_WINS
from salad.utils.errors import InputError

Seasons = str | int | Iterable[int] | None
Day = str | date | None

LEAGUE_ZONE = ZoneInfo("America/New_York")
FIRST_SEASON = 1917
LAST_SEASON = 2199

# A game id is the season, then two digits for the type of game, then four for its number.
# A playoff game's number is 0, the round, the series and the game.
IDS_PER_SEASON = 1_000_000
IDS_PER_TYPE = 10_000
IDS_PER_SERIES = 10
FINAL_ROUND = 4
REGULAR = 2
PLAYOFF = 3

USUAL_SEASON_GAMES = 82
_LONGER_SEASON_GAMES = 84
_LONGER_SEASONS_FROM = 2026
_SHORT_SEASON_GAMES = {2012: 48, 2020: 56}
_LATE_ENDS = {2019: date(2020, 9, 30), 2020: date(2021, 7, 31)}
_SEASON_RANGE = re.compile(r"\s*(\d{4})\s*(?:[-\u2013]\s*(\d{4})\s*)?")


def get_season_end(season: int) -> date:
    """Return the last date that belongs to a season: 30 June, unless the pandemic delayed its end."""
    return _LATE_ENDS.get(season, date(season + 1, 6, 30))


def get_season(day: pd.Timestamp, games: pd.DataFrame | None = None) -> int:
    """Return the season in progress on `day` or, from July, the next season.

    If `games` show that the previous season runs past its usual end, `day` belongs to that season.
    """
    began_last_year = day.year - 1
    if day.date() <= get_season_end(began_last_year):
        return began_last_year
    if games is not None and ((games["season"] == began_last_year) & (games["date"] >= day)).any():
        return began_last_year
    return day.year


def get_planned_game_count(season: int) -> int:
    """Return how many regular-season games each team was due to play, as known on opening night.

    Counting the stored games instead would foretell the early stop of 2019-20.
    """
    if season >= _LONGER_SEASONS_FROM:
        return _LONGER_SEASON_GAMES
    return _SHORT_SEASON_GAMES.get(season, USUAL_SEASON_GAMES)


def now() -> pd.Timestamp:
    """Return the current time in UTC. This is the only clock that Salad reads."""
    return pd.Timestamp(datetime.now(UTC))


def today() -> pd.Timestamp:
    """Return today's date in New York, where the league dates its games."""
    return pd.Timestamp(now().tz_convert(LEAGUE_ZONE).date())


def parse_day(day: Day) -> pd.Timestamp:
    """Parse an ISO date. None is today in New York."""
    if day is None:
        return today()
    try:
        parsed = date.fromisoformat(day.strip()) if isinstance(day, str) else day
        return pd.Timestamp(parsed).normalize()
    except ValueError:
        raise InputError(f"'{day}' is not a date. Write it year first, as in 2024-01-13.") from None


def parse_seasons(seasons: Seasons) -> list[int] | None:
    """Parse `2018`, `2011-2023` (inclusive) or `2011,2015-2017` into a sorted list of seasons."""
    if seasons is None:
        return None
    if not isinstance(seasons, str | int):
        seasons = ",".join(map(str, seasons))
    parsed_seasons: set[int] = set()
    for part in str(seasons).split(","):
        parsed_seasons.update(_parse_season_range(part))
    return sorted(parsed_seasons)


def _parse_season_range(text: str) -> range:
    """Parse one season, or two joined by a dash, into an inclusive range."""
    if match := _SEASON_RANGE.fullmatch(text):
        first = int(match[1])
        last = int(match[2] or first)
        if FIRST_SEASON <= first <= last <= LAST_SEASON:
            return range(first, last + 1)
    raise InputError(
        f"'{text}' is not a season or a range of seasons. A season is named by its first year: "
        "write 2023 for 2023-24, or 2011-2023 for thirteen seasons."
    )


def format_seasons(seasons: list[int]) -> str:
    """Format sorted `seasons` in the syntax of `--seasons`, such as `2010-2016,2018`."""
    firsts = [season for season in seasons if season - 1 not in seasons]
    lasts = [season for season in seasons if season + 1 not in seasons]
    ranges = [
        f"{first}-{last}" if first < last else str(first) for first, last in zip(firsts, lasts, strict=True)
    ]
    return ",".join(ranges)


def get_game_season[Ids: (int, pd.Series)](game_ids: Ids) -> Ids:
    """Return the first year of each game's season."""
    return game_ids // IDS_PER_SEASON


def get_game_type[Ids: (int, pd.Series)](game_ids: Ids) -> Ids:
    """Return each game's type, which is `REGULAR` or `PLAYOFF` for a league game."""
    return game_ids // IDS_PER_TYPE % 100


def get_series_id[Ids: (int, pd.Series)](game_ids: Ids) -> Ids:
    """Return a number that the playoff games of one series share."""
    return game_ids // IDS_PER_SERIES


def is_league_game(game_ids: pd.Series, season: int) -> pd.Series:
    """Return whether each id is a regular-season or playoff game of that season."""
    return get_game_season(game_ids).eq(season) & get_game_type(game_ids).isin([REGULAR, PLAYOFF])


def find_decided_series(results: pd.DataFrame) -> set[int]:
    """Return the playoff series that a team has won in these finished games."""
    games = results[get_game_type(results["game_id"]) == PLAYOFF]
    winners = games["home"].where(games["home_score"] > games["away_score"], games["away"])
    wins = games.groupby([get_series_id(games["game_id"]), winners]).size()
    return set(wins[wins >= SERIES_WINS].index.get_level_values(0))


def has_champion(results: pd.DataFrame) -> bool:
    """Return whether these finished games of one season include the win that takes the Stanley Cup."""
    return any(series // 10 % 10 == FINAL_ROUND for series in find_decided_series(results))


def find_id_gaps(game_ids: list[int]) -> list[tuple[int | None, int]]:
    """Return the ids before and after each gap in `game_ids`. The first is None for a gap at the start."""
    ordered = sorted(game_ids)
    gaps = []
    for previous, game_id in zip([None, *ordered], ordered, strict=False):
        numbers_restart_every = IDS_PER_SERIES if get_game_type(game_id) == PLAYOFF else IDS_PER_TYPE
        is_first = game_id % numbers_restart_every == 1
        if not is_first and previous != game_id - 1:
            gaps.append((previous, game_id))
    return gaps
