"""The rules of a single game: its length, its number of players and its penalties."""

import pandas as pd

REGULATION_PERIODS = 3
PERIOD_SECONDS = 1200
REGULATION_SECONDS = REGULATION_PERIODS * PERIOD_SECONDS
OVERTIME_SECONDS = 300  # in the regular season; a playoff game goes on until someone scores

SERIES_WINS = 4  # the wins that decide a playoff series

SKATERS_DRESSED = 18
FULL_STRENGTH = 5  # skaters on the ice for a team that has nobody in the penalty box
MIN_SKATERS_ON_ICE = 3  # no number of penalties leaves a team with fewer
OVERTIME_SKATERS = 3  # for each team, in the regular season

MINOR_MINUTES = 2
DOUBLE_MINOR_MINUTES = 4
MAJOR_MINUTES = 5
MISCONDUCT_MINUTES = 10
MINOR_SECONDS = 60 * MINOR_MINUTES


def is_minor(penalty_minutes: pd.Series) -> pd.Series:
    """Return whether each penalty is a minor or a double minor."""
    return penalty_minutes.isin([MINOR_MINUTES, DOUBLE_MINOR_MINUTES]).astype(bool)


def gives_power_play(penalty_minutes: pd.Series) -> pd.Series:
    """Return whether each penalty leaves its team short-handed, which a misconduct does not."""
    return penalty_minutes.isin([MINOR_MINUTES, DOUBLE_MINOR_MINUTES, MAJOR_MINUTES]).astype(bool)
