"""The `rest` features: days of rest, travel and time zone changes, computed from the calendar only."""

import numpy as np
import pandas as pd

from salad.features.family import Family
from salad.features.history import History
from salad.features.lineups import Lineups
from salad.features.timeline import GameWindow, Timeline
from salad.hockey.games import split_into_sides
from salad.hockey.teams import NEUTRAL_SITE_COORDINATES, TEAMS

EARTH_RADIUS_KM = 6371
RESTED_DAYS = 3
FULL_REST_DAYS = 5
ZONE_RECOVERY_HOURS_PER_DAY = 1
MAX_ZONE_HOURS = 3  # caps a trip to Europe at the coast-to-coast difference
DENSITY_WINDOW_DAYS = (3, 6, 13)
RECENT_GAMES = 4
_ARENAS = pd.DataFrame(TEAMS.values(), index=list(TEAMS))


class RestFamily(Family):
    """The fatigue features of each team, from its recent schedule and travel."""

    cause = "rest"

    def __init__(self, history: History) -> None:
        super().__init__(history)
        tables = history.tables
        calendar = tables.calendar[tables.calendar["season"] == history.season]
        # An unplayed game dated before the latest result was postponed, so it does not affect rest.
        is_unplayed = calendar["game_id"].isin(tables.schedule["game_id"])
        is_postponed = is_unplayed & (calendar["date"] < tables.games["date"].max())
        self.timeline = Timeline(_add_venue_locations(split_into_sides(calendar[~is_postponed])), "team")
        rows = self.timeline.rows
        earlier_games = self.timeline.before(rows["team"], rows["date"])
        self.kilometres_to_game = np.nan_to_num(_compute_travel_kilometres(rows, earlier_games))

    def __call__(self, teams: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
        """Return the rest, travel and jet lag of each row of `teams`. A season opener has full rest."""
        teams = _add_venue_locations(teams)
        window = self.timeline.before(teams["team"], teams["date"])
        days_since_game = window.count_days_since_latest(teams["date"])
        days = np.fmin(days_since_game, FULL_REST_DAYS)
        kilometres = _compute_travel_kilometres(teams, window)
        zones_east = np.nan_to_num(teams["utc_offset"].to_numpy() - window.latest(window.rows["utc_offset"]))
        hours_recovered = ZONE_RECOVERY_HOURS_PER_DAY * (days - 1)
        features = {
            "days": days,
            "back_to_back": days == 1,
            "rested": days >= RESTED_DAYS,
            "long_break": days_since_game >= FULL_REST_DAYS,  # teams underperform after a long break
            "travel": np.sqrt(kilometres),
            "overnight_travel": np.sqrt(kilometres) * (days == 1),
            "zones_east": zones_east.clip(-MAX_ZONE_HOURS, MAX_ZONE_HOURS),
            "jet_lag": (abs(zones_east) - hours_recovered).clip(0, MAX_ZONE_HOURS),
            "games_played": window.games,
        }
        for window_days in DENSITY_WINDOW_DAYS:
            earlier_window = self.timeline.before(
                teams["team"], teams["date"] - pd.Timedelta(days=window_days)
            )
            features[f"games_in_{window_days}_days"] = window.games - earlier_window.games
        weights = self.history.config.weights["fatigue"]
        features["fatigue"] = sum(weight * np.nan_to_num(features[name]) for name, weight in weights.items())

        recent = window.last(RECENT_GAMES)
        recent_kilometres = recent.total(self.kilometres_to_game[:, None])[:, 0]
        features["recent_travel"] = np.sqrt(kilometres + recent_kilometres)
        features["recent_road_games"] = recent.total(~window.rows[["is_home"]].to_numpy())[:, 0]
        return pd.DataFrame(features, dtype=np.float32)


def _add_venue_locations(teams: pd.DataFrame) -> pd.DataFrame:
    """Add the venue's `latitude`, `longitude` and `utc_offset` in hours to `teams`, or NaN if unknown."""
    arenas = _ARENAS.reindex(teams["home"]).set_axis(teams.index)
    zones = teams["venue_timezone"].fillna(arenas["timezone"])
    coordinates = arenas[["latitude", "longitude"]].to_numpy(copy=True)
    is_neutral = teams["neutral_site"].to_numpy(bool)
    starts = pd.DatetimeIndex(teams["start_utc"])
    utc_offset = np.full(len(teams), np.nan)
    for zone, rows in zones.groupby(zones).indices.items():
        local_times = starts[rows].tz_convert(zone).tz_localize(None).to_numpy()
        utc_offset[rows] = (local_times - starts[rows].tz_localize(None).to_numpy()) / np.timedelta64(1, "h")
        if zone in NEUTRAL_SITE_COORDINATES:
            coordinates[rows[is_neutral[rows]]] = NEUTRAL_SITE_COORDINATES[zone]
    return teams.assign(latitude=coordinates[:, 0], longitude=coordinates[:, 1], utc_offset=utc_offset)


def _compute_travel_kilometres(teams: pd.DataFrame, window: GameWindow) -> np.ndarray:
    """Return the haversine distance from the last game in `window` to each row of `teams`, or 0."""
    latitude = np.radians(teams["latitude"].to_numpy())
    longitude = np.radians(teams["longitude"].to_numpy())
    last_latitude = np.radians(window.latest(window.rows["latitude"]))
    last_longitude = np.radians(window.latest(window.rows["longitude"]))
    latitude_term = np.sin((latitude - last_latitude) / 2) ** 2
    longitude_term = np.sin((longitude - last_longitude) / 2) ** 2
    haversine = latitude_term + np.cos(latitude) * np.cos(last_latitude) * longitude_term
    return np.where(window.games > 0, 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine)), 0)
