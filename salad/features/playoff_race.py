"""The importance of a late-season game to a team's playoff qualification.

Teams near the playoff cutoff outperform their ratings, unlike those that have qualified or are eliminated.
"""

import numpy as np
import pandas as pd

from salad.features.timeline import GameWindow
from salad.hockey.calendar import get_planned_game_count
from salad.hockey.standings import POINTS_PER_WIN

# In points per game.
AVERAGE_PACE = 1.12
PLAYOFF_PACE = 1.15  # of the last team to qualify
ONE_GAME_SD = 0.93
CUTOFF_SD_POINTS = 2
SEASON_PROGRESS_EXPONENT = 4
RESTING_GAMES = 3  # teams rest players in this many games at the end of the regular season


def compute_playoff_race(window: GameWindow, season: int, playoff: pd.Series) -> np.ndarray:
    """Return each game's importance, from 0 to 1 for a team at the playoff cutoff in its last game.

    `window` holds each team's earlier games. The result is 0 where `playoff` is true.
    """
    remaining_games, z_score = estimate_standing(window, season)
    proximity = np.exp(-(z_score**2) / 2)
    progress = (1 - remaining_games / get_planned_game_count(season)) ** SEASON_PROGRESS_EXPONENT
    return np.where(playoff, 0, proximity * progress)


def is_resting_players(window: GameWindow, season: int) -> np.ndarray:
    """Return whether each team is above the playoff cutoff with at most `RESTING_GAMES` games remaining.

    `window` holds each team's earlier games. Teams rest regular players in such games.
    """
    remaining_games, z_score = estimate_standing(window, season)
    return (remaining_games > 0) & (remaining_games <= RESTING_GAMES) & (z_score > 0)


def estimate_standing(window: GameWindow, season: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each team's remaining games in `season`, and the z-score of its projected points over the cutoff."""
    rows = window.rows
    overtime_losses = rows["wins_against"] - rows["regulation_wins_against"]
    points_by_game = POINTS_PER_WIN * rows["wins_for"] + overtime_losses
    season_window = window.in_season(season)
    points = season_window.total(points_by_game.to_numpy()[:, None])[:, 0]

    season_length = get_planned_game_count(season)
    remaining_games = (season_length - season_window.games).clip(0)
    points_above_cutoff = points + AVERAGE_PACE * remaining_games - PLAYOFF_PACE * season_length
    standard_deviation = ONE_GAME_SD * np.sqrt(remaining_games) + CUTOFF_SD_POINTS
    return remaining_games, points_above_cutoff / standard_deviation
