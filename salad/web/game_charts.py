"""The win probability and expected-goals charts of a game's page."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from salad.forecast.game_summary import GameSummary, format_period
from salad.hockey.rules import PERIOD_SECONDS, REGULATION_SECONDS
from salad.report.charts import Axis, Chart, build_linear_axis

STYLE_BY_SIDE = {"away": "theirs", "home": "ours"}
PROBABILITY_AXIS = Axis(0, 1, {p: f"{p:.0%}" for p in (0, 0.25, 0.5, 0.75, 1)})


def build_win_probability_chart(summary: GameSummary) -> Chart:
    """Chart the home team's win probability after each play, with a marker for each goal."""
    game = summary.game
    seconds = _compute_step_times(summary)
    probabilities = _compute_step_values(game["p_home"], summary.plays["p_home"])
    if game["final"]:
        seconds = np.append(seconds, seconds[-1])
        probabilities = np.append(probabilities, game["home_score"] > game["away_score"])
    chart = Chart(f"The chance that {game['home']} wins", _build_game_time_axis(summary), PROBABILITY_AXIS)
    chart.add_reference_line(0.5)
    chart.add_line(seconds, probabilities, "ours")
    for side, goal, title in _iterate_goals(summary):
        chart.add_marker(goal["seconds"], goal["p_home"], 0, STYLE_BY_SIDE[side], title)
    return chart


def build_xg_chart(summary: GameSummary) -> Chart:
    """Chart each team's cumulative expected goals, with a marker for each goal."""
    plays = summary.plays
    xg_axis = build_linear_axis(plays["home_xg"], plays["away_xg"], 0)
    chart = Chart("Each team's expected goals so far", _build_game_time_axis(summary), xg_axis)
    for side, style in STYLE_BY_SIDE.items():
        cumulative_xg = plays[f"{side}_xg"]
        name = f"{summary.game[side]} {cumulative_xg.iloc[-1]:.2f}"
        chart.add_line(_compute_step_times(summary), _compute_step_values(0, cumulative_xg), style, name)
    for side, goal, title in _iterate_goals(summary):
        chart.add_marker(goal["seconds"], goal[f"{side}_xg"], 0, STYLE_BY_SIDE[side], title)
    return chart


def _build_game_time_axis(summary: GameSummary) -> Axis:
    end = max(summary.plays["seconds"].max(), REGULATION_SECONDS)
    period_starts = range(0, end, PERIOD_SECONDS)
    return Axis(0, end, {start: format_period(period) for period, start in enumerate(period_starts, 1)})


def _compute_step_times(summary: GameSummary) -> np.ndarray:
    """Return the x coordinates of a step chart over the plays, up to the end of the game or its latest play."""
    seconds = summary.plays["seconds"]
    end_seconds = _build_game_time_axis(summary).high if summary.game["final"] else seconds.iloc[-1]
    return np.r_[0, np.repeat(seconds, 2), end_seconds]


def _compute_step_values(initial_value: float, play_values: pd.Series) -> np.ndarray:
    """Return the y coordinates of a step chart: each value twice, for the start and the end of its step."""
    return np.repeat(np.r_[initial_value, play_values], 2)


def _iterate_goals(summary: GameSummary) -> Iterator[tuple[str, dict, str]]:
    """Yield each goal's side, its play, and the tooltip of its marker."""
    for goal in summary.goals.to_dict("records"):
        scorer = f" by {goal['name']}" if pd.notna(goal["name"]) else ""
        title = f"{goal['team']} goal{scorer}: {goal['away_score']}-{goal['home_score']}"
        yield "home" if goal["is_home"] else "away", goal, title
