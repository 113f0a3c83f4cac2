"""The teams' colours, and a distinguishable pair of them for any game."""

import colorsys
import math

# Each is near the club's own colour, and dark enough for white text.
TEAM_COLORS = {
    "ANA": "#cf4520",
    "ARI": "#8c2633",
    "ATL": "#2f6ba8",
    "BOS": "#a87400",
    "BUF": "#003087",
    "CAR": "#c8102e",
    "CBJ": "#041e42",
    "CGY": "#c8102e",
    "CHI": "#b5122b",
    "COL": "#6f263d",
    "DAL": "#00753f",
    "DET": "#c8102e",
    "EDM": "#d14520",
    "FLA": "#b01c2e",
    "LAK": "#33373b",
    "MIN": "#154734",
    "MTL": "#a6192e",
    "NJD": "#c8102e",
    "NSH": "#a87400",
    "NYI": "#00468b",
    "NYR": "#0033a0",
    "OTT": "#b5122b",
    "PHI": "#d2440f",
    "PHX": "#8c2633",
    "PIT": "#9a7000",
    "SEA": "#355464",
    "SJS": "#006d75",
    "STL": "#1c4fa1",
    "TBL": "#00205b",
    "TOR": "#003e7e",
    "UTA": "#2f7cb8",
    "VAN": "#00205b",
    "VGK": "#85714d",
    "WPG": "#0b2f5b",
    "WSH": "#c8102e",
}
DEFAULT_TEAM_COLOR = "#5c6977"
ALTERNATE_COLORS = (DEFAULT_TEAM_COLOR, "#a87400")
MIN_COLOR_DISTANCE = 0.45


def get_team_color(code: str) -> str:
    """Return the CSS colour of the team `code`."""
    return TEAM_COLORS.get(code, DEFAULT_TEAM_COLOR)


def select_away_color(away: str, home: str) -> str:
    """Return the colour of the team `away`, or an alternate one if it is too close to that of the team `home`."""
    return next(
        color
        for color in (get_team_color(away), *ALTERNATE_COLORS)
        if compute_color_distance(color, get_team_color(home)) >= MIN_COLOR_DISTANCE
    )


def compute_color_distance(first: str, second: str) -> float:
    """Return the RGB distance of two `#rrggbb` colours at equal lightness, as the dark theme displays them."""
    return math.dist(_normalize_lightness(first), _normalize_lightness(second))


def _normalize_lightness(color: str) -> tuple[float, float, float]:
    hue, _, saturation = colorsys.rgb_to_hls(*(channel / 255 for channel in bytes.fromhex(color[1:])))
    return colorsys.hls_to_rgb(hue, 0.5, saturation)
