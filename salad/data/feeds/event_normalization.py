"""Normalizes plays from either source for the `events` table. Input rows are in order of play."""

import numpy as np
import pandas as pd

from salad.data.schemas import UNBLOCKED
from salad.hockey.rink import BLUE_LINE
from salad.hockey.rules import REGULATION_SECONDS

NORMALIZED_COLUMNS = ["x", "y", "home_skaters", "away_skaters", "home_goalie_in", "away_goalie_in"]
MIN_SHOT_MARGIN = 3  # of a period's shots, to show which way the teams play
FULL_STRENGTH = 6
MAX_PENALTY_MINUTES = 5


def find_games_with_complete_plays(plays: pd.DataFrame, results: pd.DataFrame) -> list[int]:
    """Return the games whose goals agree with the score and that have saved shots.

    The plays of old games list only goals, and those of new ones can be truncated.
    """
    event = plays["event"]
    by_home = plays["is_home"].to_numpy()
    result_row = pd.Index(results["game_id"]).get_indexer(plays["game_id"])

    def count_by_game(mask: np.ndarray) -> np.ndarray:
        return np.bincount(result_row[mask & (result_row >= 0)], minlength=len(results))

    is_goal = event.eq("goal").to_numpy()
    goals = np.column_stack([count_by_game(is_goal & by_home), count_by_game(is_goal & ~by_home)])
    scores = results[["home_score", "away_score"]].to_numpy(int)
    had_shootout = results[["decided_in"]].to_numpy() == "SO"
    scores_in_play = np.where(had_shootout, scores.min(axis=1, keepdims=True), scores)
    has_shots = count_by_game(event.eq("shot").to_numpy()) > 0
    return results["game_id"][(goals == scores_in_play).all(axis=1) & has_shots].tolist()


def normalize_events(plays: pd.DataFrame, stated_directions: np.ndarray | None = None) -> pd.DataFrame:
    """Return `plays` with each team attacking to the right, impossible strengths corrected and penalty shots ordered.

    `stated_directions` is 1 where the feed says that the home team attacks to the right, -1 for the left, else 0.
    The `NORMALIZED_COLUMNS` are returned as floats, and the index is preserved.
    """
    if stated_directions is None:
        stated_directions = np.zeros(len(plays))
    order = _order_penalty_shots(plays)
    if (np.diff(order) < 0).any():
        plays = plays.take(order)
        stated_directions = stated_directions[order]
    values = {name: plays[name].to_numpy(float, na_value=np.nan, copy=True) for name in NORMALIZED_COLUMNS}
    direction = _infer_attacking_direction(plays, values["x"], stated_directions)
    for name in ("x", "y"):
        values[name] = values[name] * direction + 0.0  # the addition turns -0.0 into 0.0
    _correct_strength(plays, values)
    return plays.assign(**values)


def _order_penalty_shots(plays: pd.DataFrame) -> np.ndarray:
    """Return the row order in which each penalty shot follows its call, which newer feeds may list after it."""
    skater_counts = plays[["home_skaters", "away_skaters"]].to_numpy(float, na_value=np.nan).sum(axis=1)
    is_attempt = (skater_counts == 1) & plays["event"].isin(UNBLOCKED).to_numpy()
    is_call = plays["penalty_minutes"].to_numpy(float, na_value=np.nan) == 0
    is_simultaneous = (np.diff(plays["seconds"]) == 0) & (np.diff(plays["game_id"]) == 0)
    follows_call = np.append(False, is_call[:-1] & is_simultaneous)
    early_attempts = np.flatnonzero((is_attempt & ~follows_call)[:-1] & is_call[1:] & is_simultaneous)
    order = np.arange(len(plays))
    order[early_attempts] += 1
    order[early_attempts + 1] -= 1
    return order


def _infer_attacking_direction(plays: pd.DataFrame, x: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """Return 1 where a play's team attacks to the right, -1 for the left, and NaN if nothing shows which.

    A segment is a run of plays with the teams at the same ends. Its shot locations are the most reliable signal.
    """
    game = plays["game_id"].to_numpy()
    period = plays["period"].to_numpy()
    side = np.where(plays["is_home"], 1, -1)
    is_new_period = (np.diff(game, prepend=0) != 0) | (np.diff(period, prepend=0) != 0)
    changes_ends = np.abs(np.diff(stated, prepend=0)) == 2  # outdoors, teams change ends within a period
    segment_starts = np.flatnonzero(is_new_period | changes_ends)
    segment_game = game[segment_starts]
    segment_period = period[segment_starts]

    # Each of these is positive for a segment in which the home team seems to attack to the right.
    is_close_shot = plays["event"].isin(UNBLOCKED).to_numpy() & (np.abs(x) > BLUE_LINE)
    by_shots = np.add.reduceat(np.where(is_close_shot, np.sign(x) * side, 0), segment_starts)
    by_clear_shots = np.where(np.abs(by_shots) >= MIN_SHOT_MARGIN, by_shots, 0)
    by_feed = np.sign(np.add.reduceat(stated, segment_starts))
    contradicted_games = segment_game[by_clear_shots * by_feed < 0]
    by_feed[np.isin(segment_game, contradicted_games)] = 0

    home_direction = np.sign(
        np.select([by_clear_shots != 0, by_feed != 0], [by_clear_shots, by_feed], by_shots)
    )
    for segment in np.flatnonzero(home_direction == 0):
        is_same_game = segment > 0 and segment_game[segment] == segment_game[segment - 1]
        if is_same_game and segment_period[segment] == segment_period[segment - 1] + 1:
            home_direction[segment] = -home_direction[segment - 1]  # the teams change ends
    home_direction = np.where(home_direction == 0, np.nan, home_direction)
    segment_lengths = np.diff(segment_starts, append=len(plays))
    return np.repeat(home_direction, segment_lengths) * side


def _correct_strength(plays: pd.DataFrame, values: dict[str, np.ndarray]) -> None:
    """Correct two known errors in `values`: power plays that never end, and unmarked empty nets."""
    seconds = plays["seconds"].to_numpy()
    by_home = plays["is_home"].to_numpy()
    is_penalty_shot = (values["home_skaters"] + values["away_skaters"]) == 1
    is_empty_net_goal = (plays["event"].eq("goal") & plays["goalie_id"].isna()).to_numpy() & ~is_penalty_shot
    for side, by_side in (("home", by_home), ("away", ~by_home)):
        skaters = values[f"{side}_skaters"]
        goalie_in = values[f"{side}_goalie_in"]
        has_no_penalty = _compute_penalty_ends(plays, by_side) < seconds
        is_at_full_strength = has_no_penalty & (seconds < REGULATION_SECONDS) & ~is_penalty_shot
        np.maximum(skaters, FULL_STRENGTH - goalie_in, out=skaters, where=is_at_full_strength)
        has_unmarked_empty_net = is_empty_net_goal & ~by_side & (goalie_in == 1)
        goalie_in[has_unmarked_empty_net] = 0
        skaters[has_unmarked_empty_net] += 1


def _compute_penalty_ends(plays: pd.DataFrame, by_side: np.ndarray) -> np.ndarray:
    """Return for each play the latest second at which one side's penalties so far can end, if none overlap."""
    game = plays["game_id"].to_numpy()
    seconds = plays["seconds"].to_numpy()
    minutes = np.fmin(plays["penalty_minutes"].to_numpy(float, na_value=np.nan), MAX_PENALTY_MINUTES)
    ends = np.full(len(plays), -1.0)
    previous = None
    for row in np.flatnonzero(plays["event"].eq("penalty").to_numpy() & by_side):
        previous_end = ends[previous] if previous is not None and game[previous] == game[row] else -1
        ends[row] = max(previous_end, seconds[row]) + 60 * minutes[row]
        previous = row
    return pd.Series(ends).groupby(game).cummax().to_numpy()
