"""Adds the game state to each play, and aggregates plays and box scores to one row per team and game."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.data.schemas import UNBLOCKED
from salad.data.tables import Tables
from salad.hockey.games import SIDE_KEY, get_opponent_values, is_on_neutral_ice, split_into_sides
from salad.hockey.rink import BLUE_LINE
from salad.hockey.rules import (
    FULL_STRENGTH,
    MIN_SKATERS_ON_ICE,
    REGULATION_PERIODS,
    REGULATION_SECONDS,
    is_minor,
)
from salad.shots.producers import expected_goals

GOALS_PER_UNBLOCKED_SHOT = 0.065  # the fallback when no shot model gives a value
MAX_LEAD = 3
ADJUSTMENT_SEASONS = 3
ADJUSTMENT_PRIOR_ATTEMPTS = 200
_EVENTS_BY_MEASURE = {"goals": ("goal",), "shots": ("goal", "shot"), "fenwick": UNBLOCKED}
_STATE_COLUMNS = ["game_id", "seconds", "event", "is_home", "home_skaters", "away_skaters"]


def get_xg_columns(producers: Sequence[str]) -> list[str]:
    """Return the expected-goals column of each of `producers`: `xg` for the first, then `xg_NAME`."""
    return ["xg", *(f"xg_{producer}" for producer in producers[1:])]


def read_plays(tables: Tables, season: int, producers: Sequence[str], cache: Cache) -> pd.DataFrame:
    """Return the events of `season` with the derived columns that the summaries aggregate.

    - `goals`, `shots`, `fenwick` (unblocked attempts), `corsi` (all attempts) and `xg` are each play's counts.
    - `lead` is the home goal difference, and `advantage` is the sign of the home skater difference.
    - `goalies_in` and `five_on_five` both require that neither net is empty.
    - `adjustment` is a shot's weight after correcting for score and venue effects.
    - `duration` is the number of seconds attributed to the play's state.
    """
    plays = _add_game_state(tables.read("events", [season]))
    is_in_play = plays["seconds"] > 0  # a resumed game lists its earlier goals at second 0
    for measure, events in _EVENTS_BY_MEASURE.items():
        plays[measure] = (plays["event"].isin(events) & is_in_play).astype(np.float32)
    plays["corsi"] = plays["fenwick"] + plays["event"].eq("block")

    plays["xg"] = np.nan
    if producers and len(plays):
        by_producer = expected_goals(tables, season, producers, cache)
        plays[get_xg_columns(producers)] = by_producer[list(producers)].to_numpy()
    for name in get_xg_columns(producers):
        plays[name] = plays.get(name, plays["xg"]).fillna(plays["fenwick"] * GOALS_PER_UNBLOCKED_SHOT)

    goalies_in = (plays["home_goalie_in"] & plays["away_goalie_in"]).fillna(False).to_numpy(bool)
    home_skaters = plays["home_skaters"].to_numpy(float, na_value=np.nan)
    away_skaters = plays["away_skaters"].to_numpy(float, na_value=np.nan)
    is_normal_play = goalies_in & (np.minimum(home_skaters, away_skaters) >= MIN_SKATERS_ON_ICE)
    plays["goalies_in"] = goalies_in
    plays["advantage"] = np.where(is_normal_play, np.sign(home_skaters - away_skaters), np.nan)
    plays["five_on_five"] &= goalies_in

    home_share = _compute_home_attempt_share(tables, season)[plays["lead"] + MAX_LEAD]
    plays["adjustment"] = 0.5 / np.where(plays["is_home"], home_share, 1 - home_share)
    plays["duration"] = _estimate_durations(plays)
    return _drop_incomplete_games(plays)


def _add_game_state(events: pd.DataFrame) -> pd.DataFrame:
    """Return `events` with the home `lead` before each play and the boolean `five_on_five`."""
    lead_change = events["event"].eq("goal") * np.where(events["is_home"], 1, -1)
    lead = lead_change.groupby(events["game_id"]).cumsum() - lead_change
    five_on_five = events["home_skaters"].eq(FULL_STRENGTH) & events["away_skaters"].eq(FULL_STRENGTH)
    return events.assign(
        lead=lead.clip(-MAX_LEAD, MAX_LEAD),
        five_on_five=five_on_five.fillna(False).to_numpy(bool),
    )


def _compute_home_attempt_share(tables: Tables, season: int) -> np.ndarray:
    """Return the home share of five-on-five attempts before `season`, for each lead from -3 to 3.

    Trailing teams and home teams take more shots.
    """
    earlier_seasons = [other for other in tables.list_seasons("events") if other < season][
        -ADJUSTMENT_SEASONS:
    ]
    plays = _add_game_state(tables.read("events", earlier_seasons, _STATE_COLUMNS))
    attempts = plays[plays["five_on_five"] & plays["event"].isin([*UNBLOCKED, "block"])]
    lead = attempts["lead"].to_numpy(int) + MAX_LEAD
    lead_count = 2 * MAX_LEAD + 1
    home_attempts = np.bincount(lead, attempts["is_home"], lead_count) + ADJUSTMENT_PRIOR_ATTEMPTS / 2
    total_attempts = np.bincount(lead, minlength=lead_count) + ADJUSTMENT_PRIOR_ATTEMPTS
    return home_attempts / total_attempts


def _estimate_durations(plays: pd.DataFrame) -> pd.Series:
    """Attribute each game's seconds to its `plays`, since the tables contain no shifts.

    The interval between two plays goes to the later one, unless that is a faceoff, which follows a line change.
    """
    elapsed = plays.groupby("game_id")["seconds"].diff().fillna(0).clip(lower=0)
    before_faceoff = elapsed.where(plays["event"].eq("faceoff"), 0)
    return elapsed - before_faceoff + before_faceoff.shift(-1, fill_value=0)


def _drop_incomplete_games(plays: pd.DataFrame) -> pd.DataFrame:
    """Drop the games whose `plays` contain no save or no miss, so that their box scores are used instead."""
    game_ids = plays["game_id"]
    has_saves = game_ids.isin(game_ids[plays["event"] == "shot"])
    has_misses = game_ids.isin(game_ids[plays["event"] == "miss"])
    is_complete = has_saves & has_misses
    return plays if is_complete.all() else plays[is_complete].reset_index(drop=True)


ON_GOAL_SHARE = 0.72  # of unblocked shots
# Conversion factors from shots on goal, for games without plays.
GOALS_PER_SHOT = GOALS_PER_UNBLOCKED_SHOT / ON_GOAL_SHARE
ATTEMPTS_PER_SHOT = 1.85
EVEN_STRENGTH_SHOTS_PER_SHOT = 0.82
# Each imputed count's source count, and the factor per shot on goal that is used if that count is missing.
IMPUTED_COUNTS = {
    "xg_best": ("xg_adj", GOALS_PER_SHOT),
    "corsi_best": ("corsi_all", ATTEMPTS_PER_SHOT),
    "even_shots_best": ("shots_ev", EVEN_STRENGTH_SHOTS_PER_SHOT),
}
SHOT_COUNTS = ("goals", "shots", "fenwick", "corsi")
BOX_COUNTS = ("assists", "pp_goals", "pim", "hits", "blocks", "giveaways", "takeaways", "defence_shots")
PLAY_COUNTS = ("faceoffs", "offensive_faceoffs", "minors")
# With a goalie in the net, and at even strength. Both come from goalie box scores, so every season has them.
BOX_SITUATIONS = ("net", "ev")


class Situation(NamedTuple):
    """A game state, such as the power play, for which a team's shots and time are counted separately."""

    predicate: Callable[[pd.DataFrame, np.ndarray | int], pd.Series]
    """Whether each play is in the situation, for the home team (sign 1) or the away team (-1)."""
    opponent_situation: str | None = None
    """The opponent's situation at the same time, if it differs."""
    adjusted: bool = False
    """Whether shots are weighted for score and venue."""


def _is_close(plays: pd.DataFrame) -> pd.Series:
    """Return whether each of `plays` has a lead of at most one goal before the third period, or a tie from then on."""
    max_lead = np.where(plays["period"] < REGULATION_PERIODS, 1, 0)
    return plays["lead"].abs() <= max_lead


SITUATIONS = {
    "all": Situation(lambda plays, _: pd.Series(True, plays.index)),
    "adj": Situation(lambda plays, _: plays["goalies_in"], adjusted=True),
    "5v5": Situation(lambda plays, _: plays["five_on_five"]),
    "5v5_adj": Situation(lambda plays, _: plays["five_on_five"], adjusted=True),
    "close": Situation(lambda plays, _: plays["five_on_five"] & _is_close(plays)),
    "leading": Situation(lambda plays, sign: plays["five_on_five"] & (sign * plays["lead"] > 0), "trailing"),
    "trailing": Situation(lambda plays, sign: plays["five_on_five"] & (sign * plays["lead"] < 0), "leading"),
    "pp": Situation(lambda plays, sign: sign * plays["advantage"] > 0, "pk"),
    "pk": Situation(lambda plays, sign: sign * plays["advantage"] < 0, "pp"),
}


def summarise_teams(
    games: pd.DataFrame,
    skaters: pd.DataFrame,
    goalies: pd.DataFrame,
    plays: pd.DataFrame,
    xg_columns: Sequence[str],
) -> pd.DataFrame:
    """Return one row per side of `games`, with each count `_for` and `_against`, and each situation's hours.

    `xg_columns` names the expected-goals columns of `plays`. Unrecorded counts are NaN.
    """
    teams = split_into_sides(games.assign(neutral_site=is_on_neutral_ice(games)))
    opposing_goalies = _sum_opposing_goalies(teams, goalies)
    aggregator = _PlayAggregator(teams, plays)
    counts = aggregator.sum_shots([*SHOT_COUNTS, *xg_columns]) | aggregator.sum_faceoffs_and_minors()
    counts |= _compute_box_score_counts(teams, skaters, opposing_goalies)
    for name, (count, per_shot) in IMPUTED_COUNTS.items():
        counts[name] = np.where(np.isnan(counts[count]), counts["shots_net"] * per_shot, counts[count])

    goalie_seconds = opposing_goalies["toi_seconds"]
    game_seconds = np.fmax(np.fmax(goalie_seconds, get_opponent_values(goalie_seconds)), REGULATION_SECONDS)
    seconds = aggregator.sum_seconds() | dict.fromkeys(("all", *BOX_SITUATIONS), game_seconds)

    columns = {f"hours_{situation}": duration / 3600 for situation, duration in seconds.items()}
    for name, values in counts.items():
        columns[f"{name}_for"] = values
        columns[f"{name}_against"] = get_opponent_values(counts[_get_opponent_count_name(name)])
    game_columns = teams[[*SIDE_KEY, "season", "date", "team", "opponent", "neutral_site", "playoff"]]
    return game_columns.join(pd.DataFrame(columns, dtype=np.float32))


def _get_opponent_count_name(name: str) -> str:
    """Return the opponent's count for the same situation as `name`, such as `shots_pk` for `shots_pp`."""
    measure, _, situation = name.rpartition("_")
    if situation in SITUATIONS and (opponent_situation := SITUATIONS[situation].opponent_situation):
        return f"{measure}_{opponent_situation}"
    return name


def _sum_opposing_goalies(teams: pd.DataFrame, goalies: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return each column of `goalies` summed over the opposing goalies of each row of `teams`."""
    played = goalies[goalies["toi_seconds"] != 0].drop(columns=["player_id", "starter"])
    totals = played.groupby(SIDE_KEY).sum(skipna=False).reindex(pd.MultiIndex.from_frame(teams[SIDE_KEY]))
    return {name: get_opponent_values(values) for name, values in totals.astype(float).items()}


def _compute_box_score_counts(
    teams: pd.DataFrame, skaters: pd.DataFrame, opposing_goalies: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return the counts for each row of `teams` that require only the final score and box scores."""
    skaters = skaters.assign(defence_shots=skaters["shots"] * skaters["position"].eq("D"))
    totals = skaters.groupby(SIDE_KEY)[[*BOX_COUNTS, "shots"]].sum(min_count=1)
    totals = totals.reindex(pd.MultiIndex.from_frame(teams[SIDE_KEY])).astype(float)

    score = np.where(teams["is_home"], teams["home_score"], teams["away_score"]).astype(float)
    won = score > get_opponent_values(score)
    won_shootout = won & teams["decided_in"].eq("SO").to_numpy()
    goals = score - won_shootout
    non_empty_net_goals = opposing_goalies["shots_against"] - opposing_goalies["saves"]
    return {
        **{name: totals[name].to_numpy() for name in BOX_COUNTS},
        "wins": won,
        "regulation_wins": won & teams["decided_in"].eq("REG").to_numpy(),
        "goals_all": goals,
        "shots_all": totals["shots"].to_numpy(),
        "goals_net": np.where(np.isnan(non_empty_net_goals), goals, non_empty_net_goals),
        "shots_net": opposing_goalies["shots_against"],
        "goals_ev": opposing_goalies["ev_shots_against"] - opposing_goalies["ev_saves"],
        "shots_ev": opposing_goalies["ev_shots_against"],
        "pp_shots": opposing_goalies["pk_shots_against"],
    }


class _PlayAggregator:
    """Sums `plays` for each row of `teams`. A total is NaN if the game's plays do not record it."""

    def __init__(self, teams: pd.DataFrame, plays: pd.DataFrame) -> None:
        self.plays = plays
        self.game_count = len(teams) // 2
        # Row indices into `teams`, one per play.
        self.home_row = pd.Index(teams["game_id"][: self.game_count]).get_indexer(plays["game_id"])
        self.away_row = self.home_row + self.game_count
        self.acting_row = np.where(plays["is_home"], self.home_row, self.away_row)
        # Masks, one element per side.
        self.has_plays = self._get_game_mask(plays["corsi"])
        self.has_strengths = self._get_game_mask(plays["goalies_in"])

    def sum_shots(self, measures: list[str]) -> dict[str, np.ndarray]:
        """Return the sum of each of `measures` in each situation, with keys such as `corsi_5v5`."""
        is_attempt = self.plays["corsi"].to_numpy() > 0
        attempts = self.plays[is_attempt]
        shooting_row = self.acting_row[is_attempt]
        shooter_sign = np.where(attempts["is_home"], 1, -1)
        counts = {}
        for name, situation in SITUATIONS.items():
            weight = situation.predicate(attempts, shooter_sign).to_numpy(float)
            if situation.adjusted:
                weight = weight * attempts["adjustment"].to_numpy()
            for measure in measures:
                counts[f"{measure}_{name}"] = self._sum_by_side(
                    shooting_row, attempts[measure] * weight, self._get_recorded_mask(name)
                )
        return counts

    def sum_seconds(self) -> dict[str, np.ndarray]:
        """Return the seconds that each side spent in each situation."""
        duration = self.plays["duration"]
        seconds = {}
        for name, situation in SITUATIONS.items():
            home_seconds = self._sum_by_side(
                self.home_row, duration * situation.predicate(self.plays, 1), self._get_recorded_mask(name)
            )
            away = self._sum_by_side(
                self.away_row, duration * situation.predicate(self.plays, -1), self._get_recorded_mask(name)
            )
            seconds[name] = home_seconds + away
        return seconds

    def sum_faceoffs_and_minors(self) -> dict[str, np.ndarray]:
        """Return each side's faceoff wins, offensive-zone faceoffs and minor penalties."""
        is_faceoff = self.plays["event"].eq("faceoff")
        x = self.plays["x"].to_numpy(
            float, na_value=np.nan
        )  # positive toward the net that the winner attacks
        losing_row = np.where(self.plays["is_home"], self.away_row, self.home_row)
        attacking_row = np.where(x > 0, self.acting_row, losing_row)
        has_coordinates = self._get_game_mask(is_faceoff & (abs(x) > 0))
        return {
            "faceoffs": self._sum_by_side(self.acting_row, is_faceoff, self._get_game_mask(is_faceoff)),
            "offensive_faceoffs": self._sum_by_side(
                attacking_row, is_faceoff & (abs(x) > BLUE_LINE), has_coordinates
            ),
            "minors": self._sum_by_side(
                self.acting_row, is_minor(self.plays["penalty_minutes"]), self.has_plays
            ),
        }

    def _get_recorded_mask(self, situation: str) -> np.ndarray:
        """Return a mask of the sides whose plays record the fields that `situation` requires."""
        return self.has_plays if situation == "all" else self.has_strengths

    def _get_game_mask(self, play_mask: pd.Series) -> np.ndarray:
        """Return a mask of both sides of each game in which `play_mask` has a true element."""
        return np.tile(np.bincount(self.home_row, play_mask, self.game_count) > 0, 2)

    def _sum_by_side(
        self, rows: np.ndarray, values: np.ndarray | pd.Series, is_known: np.ndarray
    ) -> np.ndarray:
        """Sum `values` by the side indices in `rows`, with NaN where `is_known` is false."""
        return np.where(is_known, np.bincount(rows, values, 2 * self.game_count), np.nan)
