"""The rink's dimensions and the geometry of a shot, in feet from centre ice.

The shooter attacks the net at (GOAL_LINE, 0), with +y on his left.
"""

import numpy as np

HALF_LENGTH = 100.0
HALF_WIDTH = 42.5
CORNER_RADIUS = 28.0
GOAL_LINE = 89.0
BLUE_LINE = 25.0
NET_WIDTH = 6.0
NET_DEPTH = 40 / 12
CREASE_WIDTH = 8.0
CREASE_RADIUS = 6.0
CIRCLE_RADIUS = 15.0
# The (x, y) of a faceoff spot in an end zone and in the neutral zone. The others mirror these.
END_SPOT = (69.0, 22.0)
NEUTRAL_SPOT = (20.0, 22.0)


def compute_distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the distance in feet from (`x`, `y`) to the centre of the goal line."""
    return np.hypot(GOAL_LINE - x, y)


def compute_bearing(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a shot's angle to the net, in degrees off the line through both nets.

    It is positive on the goalie's right, and beyond 90 behind the net.
    """
    return np.degrees(np.arctan2(y, GOAL_LINE - x))


def compute_half_width(x: np.ndarray | float) -> np.ndarray:
    """Return the feet from the line through both nets to the side boards, which curve in at the corners."""
    into_corner = np.clip(np.abs(x) - (HALF_LENGTH - CORNER_RADIUS), 0, CORNER_RADIUS)
    return HALF_WIDTH - CORNER_RADIUS + np.sqrt(CORNER_RADIUS**2 - into_corner**2)


def compute_open_angle(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the degrees between the goalposts as the shooter sees them, negative from behind the net."""
    depth = GOAL_LINE - x
    return np.degrees(np.arctan2(NET_WIDTH * depth, depth**2 + y**2 - (NET_WIDTH / 2) ** 2))
