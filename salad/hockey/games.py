"""Functions of the `games` table: one row for each side of a game, neutral ice, and home arenas."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from salad.hockey.calendar import get_game_season
from salad.hockey.teams import TEAMS, get_franchises

SIDE_KEY = ["game_id", "is_home"]  # the columns that identify a side

MIN_HOME_ARENA_GAMES = 5


_OUTDOOR_VENUE = re.compile(r"Stadium|Field|Park|Bowl|BC Place")
_OUT_OF_TOWN_VENUES = {("BUF", "Citi Field"), ("BUF", "Tim Hortons Field"), ("WPG", "Mosaic Stadium")}
_STANDARD_TIME_DATE = datetime(2024, 1, 1)


def split_into_sides(games: pd.DataFrame) -> pd.DataFrame:
    """Return two rows for each game: first all the home teams, then all the visitors in the same order.

    Each row adds `is_home`, and the franchise codes of its `team` and its `opponent`.
    """
    home = get_franchises(games["home"], games["season"])
    away = get_franchises(games["away"], games["season"])
    home_sides = games.assign(is_home=True, team=home, opponent=away)
    away_sides = games.assign(is_home=False, team=away, opponent=home)
    return pd.concat([home_sides, away_sides], ignore_index=True)


def get_opponent_values(values: np.ndarray | pd.Series) -> np.ndarray:
    """Return the opponent's value for each row, given `values` in the order of `split_into_sides`."""
    return np.roll(values, len(values) // 2, axis=0)


def get_team_codes(teams: pd.DataFrame) -> pd.Series:
    """Return the team code that each side had in its game, which its franchise may since have changed."""
    return teams["home"].where(teams["is_home"], teams["away"])


def get_opponent_codes(teams: pd.DataFrame) -> pd.Series:
    """Return the team code that each side's opponent had in that game."""
    return teams["away"].where(teams["is_home"], teams["home"])


def is_on_neutral_ice(games: pd.DataFrame) -> np.ndarray:
    """Return whether each game is at a neutral site outside the home team's city.

    The league sets `neutral_site` for every game outside the home arena, including those in a local stadium.
    """
    is_flagged = games["neutral_site"].to_numpy(bool)
    flagged = games.loc[is_flagged, ["home", "venue", "venue_timezone"]].fillna("")
    is_neutral = np.zeros(len(games), bool)
    is_neutral[is_flagged] = [not _is_in_host_city(*game) for game in flagged.itertuples(index=False)]
    return is_neutral


def _is_in_host_city(home: str, venue: str, zone: str) -> bool:
    """Return whether `venue` is an outdoor stadium in the time zone of team `home`."""
    if home not in TEAMS or not zone:
        return False
    if not _OUTDOOR_VENUE.search(venue) or (home, venue) in _OUT_OF_TOWN_VENUES:
        return False
    return _get_standard_utc_offset(zone) == _get_standard_utc_offset(TEAMS[home].timezone)


def _get_standard_utc_offset(zone: str) -> timedelta | None:
    """Return the UTC offset of time zone `zone` outside daylight saving time."""
    return ZoneInfo(zone).utcoffset(_STANDARD_TIME_DATE)


def is_in_home_arena(games: pd.DataFrame, reference_games: pd.DataFrame) -> pd.Series:
    """Return whether each game's `home` team is the usual host at its `venue` in `reference_games`.

    A team may have several arenas, since arenas are renamed. An arena has one usual host, so a hub city's is
    not the home of the teams that visit it.
    """
    season = get_game_season(games["game_id"]).max()
    hosts = get_franchises(reference_games["home"], season)
    hosted = reference_games.groupby([hosts, "venue"]).size()
    most_hosted = hosted.groupby("venue").transform("max")
    arenas = hosted[(hosted == most_hosted) & (hosted >= MIN_HOME_ARENA_GAMES)]
    team_venues = pd.MultiIndex.from_arrays([get_franchises(games["home"], season), games["venue"]])
    return pd.Series(team_venues.isin(arenas.index), index=games.index)
