"""Selects the seasons and shots of the `salad shots` commands, and labels their results with the data source."""

import re

import pandas as pd

from salad.cache import Cache
from salad.data.tables import Tables
from salad.hockey.calendar import Seasons, format_seasons, parse_seasons
from salad.shots.predictors import MAX_MINUTE
from salad.shots.table import shot_table
from salad.shots.walk_forward import MIN_TRAINING_GOALS
from salad.utils.errors import NotEnoughDataError
from salad.utils.progress import log

DEFAULT_SEASON_COUNT = 5


def select_seasons_with_plays(tables: Tables, seasons: Seasons) -> list[int]:
    """Return the `seasons` (default: all) that have stored plays. Raise `NotEnoughDataError` if there are none."""
    stored = tables.list_seasons("events")
    requested = parse_seasons(seasons)
    if not stored:
        raise NotEnoughDataError("The workspace has no plays. Run `salad sync`, or import an `events` table.")
    selected = [season for season in requested or stored if season in stored]
    if not selected:
        raise NotEnoughDataError(f"Seasons {seasons} have no plays. These do: {format_seasons(stored)}.")
    if requested and len(selected) < len(requested):
        log.warning("Of seasons %s, only these have plays: %s.", seasons, format_seasons(selected))
    return selected


def select_paper_shots(tables: Tables, seasons: Seasons, cache: Cache) -> pd.DataFrame:
    """Return the paper's sample: located goals and saves in the first `MAX_MINUTE` minutes of a game.

    `seasons` defaults to the last `DEFAULT_SEASON_COUNT` that have such shots.
    """
    by_season: list[pd.DataFrame] = []
    for season in reversed(select_seasons_with_plays(tables, seasons)):
        shots = shot_table(tables, season, cache)
        is_within_max_minute = shots["seconds"] <= MAX_MINUTE * 60
        shots = shots[shots["on_goal"] & shots["placed"] & shots["with_saves"] & is_within_max_minute]
        if len(shots):
            by_season.insert(0, shots)
        if seasons is None and len(by_season) == DEFAULT_SEASON_COUNT:
            break
    goal_count = sum(shots["goal"].sum() for shots in by_season)
    if goal_count < MIN_TRAINING_GOALS:
        raise NotEnoughDataError(
            f"The shot models need {MIN_TRAINING_GOALS} goals with a location; these seasons have {goal_count}."
        )
    return pd.concat(by_season, ignore_index=True)


def describe_shots(shots: pd.DataFrame, tables: Tables) -> str:
    """Return a caption with the count and seasons of `shots`, marked as simulated if `tables` is."""
    noun = "simulated shots" if tables.simulated else "shots"
    ranges = format_seasons(shots["season"].unique().tolist()).replace("-", " to ").replace(",", ", ")
    labels = re.sub(r"\d{4}", lambda year: f"{year[0]}-{(int(year[0]) + 1) % 100:02d}", ranges)
    return f"{len(shots):,} {noun} on goal, {labels}"


def mark_if_simulated(frame: pd.DataFrame, tables: Tables) -> pd.DataFrame:
    """Return `frame`, with a column `data` = "simulated" if `tables` is simulated."""
    return frame.assign(data="simulated") if tables.simulated else frame
