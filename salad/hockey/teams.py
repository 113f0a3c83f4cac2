"""The league's teams: codes, names, arenas and franchises, and the spellings that other sources use."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.hockey.calendar import FIRST_SEASON, get_game_season
from salad.utils.errors import InputError
from salad.utils.text import normalize_name

type SeasonValues = int | np.ndarray | pd.Series


class Team(NamedTuple):
    """A team's name, with the coordinates and the time zone of its arena."""

    location: str
    nickname: str
    latitude: float
    longitude: float
    timezone: str

    @property
    def name(self) -> str:
        """The team's full name, such as Boston Bruins."""
        return f"{self.location} {self.nickname}"


_EAST = "America/New_York"
_CENTRAL = "America/Chicago"
_MOUNTAIN = "America/Denver"
_PACIFIC = "America/Los_Angeles"
TEAMS = {
    "ANA": Team("Anaheim", "Ducks", 33.81, -117.88, _PACIFIC),
    "ARI": Team("Arizona", "Coyotes", 33.53, -112.26, "America/Phoenix"),
    "ATL": Team("Atlanta", "Thrashers", 33.76, -84.40, _EAST),
    "BOS": Team("Boston", "Bruins", 42.37, -71.06, _EAST),
    "BUF": Team("Buffalo", "Sabres", 42.88, -78.88, _EAST),
    "CAR": Team("Carolina", "Hurricanes", 35.80, -78.72, _EAST),
    "CBJ": Team("Columbus", "Blue Jackets", 39.97, -83.01, _EAST),
    "CGY": Team("Calgary", "Flames", 51.04, -114.05, "America/Edmonton"),
    "CHI": Team("Chicago", "Blackhawks", 41.88, -87.67, _CENTRAL),
    "COL": Team("Colorado", "Avalanche", 39.75, -105.01, _MOUNTAIN),
    "DAL": Team("Dallas", "Stars", 32.79, -96.81, _CENTRAL),
    "DET": Team("Detroit", "Red Wings", 42.34, -83.06, _EAST),
    "EDM": Team("Edmonton", "Oilers", 53.55, -113.50, "America/Edmonton"),
    "FLA": Team("Florida", "Panthers", 26.16, -80.33, _EAST),
    "LAK": Team("Los Angeles", "Kings", 34.04, -118.27, _PACIFIC),
    "MIN": Team("Minnesota", "Wild", 44.94, -93.10, _CENTRAL),
    "MTL": Team("Montréal", "Canadiens", 45.50, -73.57, "America/Toronto"),
    "NJD": Team("New Jersey", "Devils", 40.73, -74.17, _EAST),
    "NSH": Team("Nashville", "Predators", 36.16, -86.78, _CENTRAL),
    "NYI": Team("New York", "Islanders", 40.71, -73.73, _EAST),
    "NYR": Team("New York", "Rangers", 40.75, -73.99, _EAST),
    "OTT": Team("Ottawa", "Senators", 45.30, -75.93, "America/Toronto"),
    "PHI": Team("Philadelphia", "Flyers", 39.90, -75.17, _EAST),
    "PHX": Team("Phoenix", "Coyotes", 33.53, -112.26, "America/Phoenix"),
    "PIT": Team("Pittsburgh", "Penguins", 40.44, -79.99, _EAST),
    "SEA": Team("Seattle", "Kraken", 47.62, -122.35, _PACIFIC),
    "SJS": Team("San Jose", "Sharks", 37.33, -121.90, _PACIFIC),
    "STL": Team("St. Louis", "Blues", 38.63, -90.20, _CENTRAL),
    "TBL": Team("Tampa Bay", "Lightning", 27.94, -82.45, _EAST),
    "TOR": Team("Toronto", "Maple Leafs", 43.64, -79.38, "America/Toronto"),
    "UTA": Team("Utah", "Mammoth", 40.77, -111.90, _MOUNTAIN),
    "VAN": Team("Vancouver", "Canucks", 49.28, -123.11, "America/Vancouver"),
    "VGK": Team("Vegas", "Golden Knights", 36.10, -115.18, _PACIFIC),
    "WPG": Team("Winnipeg", "Jets", 49.89, -97.14, "America/Winnipeg"),
    "WSH": Team("Washington", "Capitals", 38.90, -77.02, _EAST),
}

# The league lists Utah as a new franchise, but it took over Arizona's players, so their history carries over.
SUCCESSORS = {"ATL": "WPG", "PHX": "UTA", "ARI": "UTA"}
_WINNIPEG_FROM = 2011
_ARIZONA_FROM = 2014
_UTAH_FROM = 2024
# The first season in which each code of `SUCCESSORS` is vacant. A team that takes it later is a new franchise.
_VACANT_FROM = {"ATL": _WINNIPEG_FROM, "PHX": _UTAH_FROM, "ARI": _UTAH_FROM}

# Neutral games in these zones were played in the named city; others are near enough to the home team's arena.
NEUTRAL_SITE_COORDINATES = {
    "America/Edmonton": (53.55, -113.50),
    "America/Toronto": (43.64, -79.38),
    "Europe/Berlin": (52.51, 13.44),
    "Europe/Helsinki": (60.21, 24.93),
    "Europe/London": (51.50, 0.00),
    "Europe/Prague": (50.10, 14.49),
    "Europe/Stockholm": (59.29, 18.08),
}

_LOCATION_ALIASES = {
    "ANA": ["ANH"],
    "ARI": ["ARZ", "AZ"],
    "CBJ": ["CLB", "CLS", "CBS"],
    "CGY": ["CAL"],
    "FLA": ["FLO"],
    "LAK": ["LA"],
    "MTL": ["MON"],
    "NJD": ["NJ"],
    "NSH": ["NAS", "NASH"],
    "NYI": ["NY"],
    "NYR": ["NY"],
    "PHX": ["PHO"],
    "SJS": ["SJ"],
    "STL": ["Saint Louis"],
    "TBL": ["TB", "Tampa"],
    "VGK": ["VEG", "VGS", "LV", "LVK", "Las Vegas"],
    "WPG": ["WIN", "WPJ"],
    "WSH": ["WAS"],
}
_NICKNAME_ALIASES = {
    "ANA": ["Mighty Ducks"],
    "CAR": ["Canes"],
    "CBJ": ["Jackets"],
    "COL": ["Avs"],
    "DET": ["Wings"],
    "MTL": ["Canadians", "Habs"],
    "NSH": ["Preds"],
    "NYI": ["Isles"],
    "OTT": ["Sens"],
    "PIT": ["Pens"],
    "TBL": ["Bolts"],
    "TOR": ["Leafs"],
    "UTA": ["Hockey Club", "HC"],
    "VGK": ["Knights"],
    "WSH": ["Caps"],
}


def get_franchise(code: str, season: int) -> str:
    """Return the latest code of the franchise that played as `code` in `season`."""
    return SUCCESSORS[code] if code in SUCCESSORS and season < _VACANT_FROM[code] else code


def get_franchises(codes: pd.Series, seasons: SeasonValues) -> pd.Series:
    """Return `get_franchise` of each of `codes`. `seasons` is one season, or one for each code by position."""
    is_reused = codes.map(_VACANT_FROM).to_numpy(float) <= np.asarray(seasons, float)
    return codes.replace(SUCCESSORS).mask(is_reused, codes)


def get_arizona_code(season: int) -> str:
    """Return the code in a season of the franchise that played as Phoenix, then Arizona, then Utah."""
    if season >= _UTAH_FROM:
        return "UTA"
    return "ARI" if season >= _ARIZONA_FROM else "PHX"


def _get_name_aliases(code: str) -> tuple[list[str], list[str]]:
    """Return the spellings of a team's location, including its `code`, and those of its nickname."""
    team = TEAMS[code]
    locations = [code, team.location, *_LOCATION_ALIASES.get(code, [])]
    nicknames = [team.nickname, *_NICKNAME_ALIASES.get(code, [])]
    return locations, nicknames


def list_team_name_parts(code: str) -> list[str]:
    """Return the normalized spellings of the location and the nickname of team `code`."""
    locations, nicknames = _get_name_aliases(code) if code in TEAMS else ([code], [])
    return sorted({normalize_name(name) for name in (*locations, *nicknames)})


@cache
def get_team_spellings(season: int = FIRST_SEASON) -> dict[str, str]:
    """Map each normalized team name to its franchise in `season`, omitting ambiguous ones such as `New York`."""
    franchises_by_spelling = defaultdict(set)
    for code in TEAMS:
        locations, nicknames = _get_name_aliases(code)
        full_names = [location + nickname for location in locations for nickname in nicknames]
        for name in (*locations, *nicknames, *full_names):
            franchises_by_spelling[normalize_name(name)].add(get_franchise(code, season))
    return {name: codes.pop() for name, codes in franchises_by_spelling.items() if len(codes) == 1}


def find_franchises(
    names: pd.Series, other_codes: Iterable[str] = (), seasons: SeasonValues = FIRST_SEASON
) -> pd.Series:
    """Return the franchise code for each team name or code in `names`, or NaN if it is unknown or ambiguous.

    `other_codes` are the codes in a workspace's games, which may include a team newer than this release.
    `seasons` is one season, or one for each name by position. Without it, or where it is NaN, a relocated team's
    name resolves to its successor.
    """
    codes = set(other_codes)
    season_by_row = np.nan_to_num(np.broadcast_to(np.asarray(seasons, float), len(names)), nan=FIRST_SEASON)
    franchises = np.full(len(names), None)
    for season in np.unique(season_by_row).astype(int).tolist():
        other_spellings = {normalize_name(code): get_franchise(code, season) for code in codes}
        spellings = get_team_spellings(season) | other_spellings
        is_in_season = season_by_row == season
        season_names = names[is_in_season]
        matches = {name: spellings.get(normalize_name(name)) for name in season_names.dropna().unique()}
        franchises[is_in_season] = season_names.map(matches).to_numpy(object)
    return pd.Series(franchises, names.index, dtype="str", name=names.name)


def filter_games_by_team(team: str | None, games: pd.DataFrame) -> pd.DataFrame:
    """Return one day's `games` in which the team named `team` plays, or all of them if `team` is empty."""
    if not team or games.empty:
        return games
    codes = games[["home", "away"]].stack()
    season = get_game_season(games["game_id"].iloc[0])
    franchise = find_franchises(pd.Series([team]), codes, season).iloc[0]
    has_team = find_franchises(codes, codes, season).eq(franchise).groupby(level=0).any()
    if not has_team.any():
        raise InputError(f"'{team}' is not a team that plays that day.")
    return games[has_team]
