"""In-game win probability: a Markov chain over the home lead, calibrated to the pre-game forecast.

Each game has a `pace`, an average team's goals per second, and a `log_ratio`: the home team scores at
`pace * exp(log_ratio)` and the away team at `pace * exp(-log_ratio)`. The rates were measured on 2015-16 to 2019-20.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from salad.hockey.rules import (
    FULL_STRENGTH,
    MIN_SKATERS_ON_ICE,
    MINOR_SECONDS,
    OVERTIME_SECONDS,
    REGULATION_PERIODS,
    REGULATION_SECONDS,
    gives_power_play,
)
from salad.markets.score_model import MEAN_OVERTIME_RATE

STEP_SECONDS = 10
STEP_COUNT = REGULATION_SECONDS // STEP_SECONDS
MAX_LEAD = 8
LEADS = np.arange(-MAX_LEAD, MAX_LEAD + 1)
TIE_INDEX = MAX_LEAD  # the index of a lead of 0 in LEADS

# Scoring rate multipliers, keyed by the minute from which they apply, for each lead from -3 to 3.
# The last minutes include the effect of pulled goalies.
SCORE_EFFECTS = {
    0: (0.9, 0.95, 0.9, 0.87, 0.84, 0.87, 0.87),
    20: (1.15, 1.12, 1.06, 1.04, 0.97, 0.97, 0.97),
    40: (0.95, 1.02, 0.92, 0.93, 0.89, 0.86, 0.84),
    50: (0.96, 0.96, 0.92, 0.81, 0.75, 0.8, 0.96),
    56: (1.09, 1.16, 0.92, 0.71, 0.86, 2.14, 0.92),
    58: (1.12, 1.97, 1.53, 0.89, 3.05, 5.28, 1.07),
    59: (0.84, 2.23, 2.28, 0.56, 6.96, 6.56, 0.9),
}
MAX_SCORE_EFFECT_LEAD = 3

# Scoring rate multipliers in other strength states.
POWER_PLAY_RATES = {-2: 0.1, -1: 0.37, 1: 2.7, 2: 7.6}  # by skater advantage
EXTRA_ATTACKER_RATE = 2.1
EMPTY_NET_RATE = 5.7
OVERTIME_RATE = 1.9
P_OVERTIME_GOAL = 0.65  # in a regular-season overtime
# The share of `log_ratio` that applies in playoff overtime. The 199 such games of 2011-12 to 2019-20 give 0.5 with a
# standard error of 0.7, so the one-standard-error rule selects 0.
PLAYOFF_OVERTIME_SHRINKAGE = 0.0

MIN_POWER_PLAY_SECONDS = 10
EMPTY_NET_SECONDS = 60  # the assumed duration of an empty net
EMPTY_NET_WINDOW_SECONDS = 600  # before the end; an earlier empty net is a delayed penalty
LOG_RATIO_ITERATIONS = 6
LOG_RATIO_PER_LOGIT = 0.29  # approximate derivative of `log_ratio` by the log odds of a win


class _SpecialTeams(NamedTuple):
    """The power play or empty net after each play: each side's rate multiplier, and the remaining seconds."""

    home_rate: np.ndarray
    away_rate: np.ndarray
    seconds: np.ndarray


def compute_win_probability(plays: pd.DataFrame, games: pd.DataFrame) -> np.ndarray:
    """Return the home win probability after each row of `plays`, which are rows of the `events` table.

    `games` has the `game_id`, `playoff`, `p_home` and `expected_total` of their games.
    """
    regulation_goals = games["expected_total"].to_numpy() - MEAN_OVERTIME_RATE
    pace_by_game = regulation_goals / 2 / REGULATION_SECONDS
    playoff_by_game = games["playoff"].to_numpy()
    log_ratio_by_game = _solve_log_ratio(games["p_home"].to_numpy(), pace_by_game, playoff_by_game)
    probabilities = _compute_regulation_probabilities(pace_by_game, log_ratio_by_game, playoff_by_game)

    # From here on, arrays have a value for each play.
    game_index = pd.Index(games["game_id"]).get_indexer(plays["game_id"])
    pace = pace_by_game[game_index]
    seconds = plays["seconds"].to_numpy(int)
    in_overtime = plays["period"].to_numpy() > REGULATION_PERIODS
    in_playoff_overtime = in_overtime & playoff_by_game[game_index]
    log_ratio = _shrink_log_ratio(log_ratio_by_game[game_index], in_playoff_overtime)
    lead_change = plays["event"].eq("goal").to_numpy() * np.where(plays["is_home"], 1, -1)
    lead = pd.Series(lead_change).groupby(game_index).cumsum().to_numpy()
    overtime_end = np.where(playoff_by_game[game_index], np.inf, REGULATION_SECONDS + OVERTIME_SECONDS)
    seconds_left = np.where(seconds < REGULATION_SECONDS, REGULATION_SECONDS, overtime_end) - seconds

    def predict_with_lead(new_lead: np.ndarray, seconds_later: np.ndarray) -> np.ndarray:
        """Return the home win probability at even strength with `new_lead`, `seconds_later` after each play."""
        step = np.minimum(np.round((seconds + seconds_later) / STEP_SECONDS).astype(int), STEP_COUNT)
        in_regulation = probabilities[step, game_index, TIE_INDEX + new_lead.clip(-MAX_LEAD, MAX_LEAD)]
        expected_overtime_goals = 2 * OVERTIME_RATE * pace * (seconds_left - seconds_later).clip(0)
        p_win_if_tied = _compute_sudden_death_probability(
            log_ratio, p_decided_in_play=1 - np.exp(-expected_overtime_goals)
        )
        return np.where(in_overtime, np.where(new_lead == 0, p_win_if_tied, new_lead > 0), in_regulation)

    # While a power play or an empty net lasts, its own rates apply. The first goal ends it, halfway on average.
    special_teams = _infer_special_teams(plays, game_index, lead)
    is_over = in_overtime & (lead != 0)
    duration = np.minimum(special_teams.seconds * ~is_over, seconds_left.clip(0))
    home_rate = special_teams.home_rate * pace * np.exp(log_ratio)
    away_rate = special_teams.away_rate * pace * np.exp(-log_ratio)
    p_goal = 1 - np.exp(-(home_rate + away_rate) * duration)
    home_share = home_rate / (home_rate + away_rate)
    p_win_after_goal = home_share * predict_with_lead(lead + 1, duration / 2) + (
        1 - home_share
    ) * predict_with_lead(lead - 1, duration / 2)
    return p_goal * p_win_after_goal + (1 - p_goal) * predict_with_lead(lead, duration)


def _shrink_log_ratio(log_ratio: np.ndarray, in_playoff_overtime: np.ndarray) -> np.ndarray:
    """Return `log_ratio`, multiplied by `PLAYOFF_OVERTIME_SHRINKAGE` where `in_playoff_overtime`."""
    return log_ratio * np.where(in_playoff_overtime, PLAYOFF_OVERTIME_SHRINKAGE, 1)


def _solve_log_ratio(p_home: np.ndarray, pace: np.ndarray, playoff: np.ndarray) -> np.ndarray:
    """Return the `log_ratio` for which each game's initial win probability equals `p_home`, by iteration."""
    log_ratio = np.zeros(len(p_home))
    for _ in range(LOG_RATIO_ITERATIONS):
        initial_probability = _compute_regulation_probabilities(pace, log_ratio, playoff)[0, :, TIE_INDEX]
        log_ratio += LOG_RATIO_PER_LOGIT * (logit(p_home) - logit(initial_probability))
    return log_ratio


def _compute_regulation_probabilities(
    pace: np.ndarray, log_ratio: np.ndarray, playoff: np.ndarray
) -> np.ndarray:
    """Return the home win probability by time step, game and lead, given `pace`, `log_ratio` and `playoff`."""
    probabilities = np.zeros((STEP_COUNT + 1, len(pace), len(LEADS)), np.float32)
    probabilities[STEP_COUNT, :, TIE_INDEX + 1 :] = 1
    probabilities[STEP_COUNT, :, TIE_INDEX] = _compute_sudden_death_probability(
        _shrink_log_ratio(log_ratio, playoff), np.where(playoff, 1, P_OVERTIME_GOAL)
    )
    home_goals_per_step = STEP_SECONDS * pace * np.exp(log_ratio)
    away_goals_per_step = STEP_SECONDS * pace * np.exp(-log_ratio)
    score_effects = _expand_score_effects()
    for step in reversed(range(STEP_COUNT)):
        next_step = np.pad(probabilities[step + 1], ((0, 0), (1, 1)), "edge")
        p_home_goal = np.outer(home_goals_per_step, score_effects[step])
        p_away_goal = np.outer(away_goals_per_step, score_effects[step, ::-1])
        probabilities[step] = (
            p_home_goal * next_step[:, 2:]
            + p_away_goal * next_step[:, :-2]
            + (1 - p_home_goal - p_away_goal) * next_step[:, 1:-1]
        )
    return probabilities


def _expand_score_effects() -> np.ndarray:
    """Return `SCORE_EFFECTS` as an array indexed by time step and by the team's own lead."""
    minute_of_step = np.arange(STEP_COUNT) * STEP_SECONDS / 60
    row_of_step = np.searchsorted(list(SCORE_EFFECTS), minute_of_step, "right") - 1
    column_of_lead = LEADS.clip(-MAX_SCORE_EFFECT_LEAD, MAX_SCORE_EFFECT_LEAD) + MAX_SCORE_EFFECT_LEAD
    return np.array(list(SCORE_EFFECTS.values()))[np.ix_(row_of_step, column_of_lead)]


def _compute_sudden_death_probability(
    log_ratio: np.ndarray, p_decided_in_play: np.ndarray | float
) -> np.ndarray:
    """Return the home win probability of a tie that overtime decides with `p_decided_in_play`. Shootouts are even."""
    p_scores_first = expit(2 * log_ratio)
    return 0.5 + p_decided_in_play * (p_scores_first - 0.5)


def _infer_special_teams(plays: pd.DataFrame, game_index: np.ndarray, lead: np.ndarray) -> _SpecialTeams:
    """Return the power play or empty net in effect after each of `plays`, given `lead`. A goal ends either."""
    seconds = plays["seconds"].to_numpy(int)
    is_goal = plays["event"].eq("goal").to_numpy()
    home_skaters = plays["home_skaters"].to_numpy(float, na_value=FULL_STRENGTH)
    away_skaters = plays["away_skaters"].to_numpy(float, na_value=FULL_STRENGTH)
    home_goalies = plays["home_goalie_in"].to_numpy(float, na_value=1)
    away_goalies = plays["away_goalie_in"].to_numpy(float, na_value=1)
    is_penalty_shot = home_skaters + away_skaters < MIN_SKATERS_ON_ICE
    player_advantage = (home_skaters + home_goalies - away_skaters - away_goalies) * ~is_penalty_shot

    # A penalty's own row still has the strength from before it.
    is_penalty = gives_power_play(plays["penalty_minutes"]).to_numpy()
    home_advantage_change = pd.Series(is_penalty * np.where(plays["is_home"], -1, 1))
    pending_advantage = home_advantage_change.groupby([game_index, seconds]).cumsum().to_numpy() * is_penalty
    advantage = (player_advantage + pending_advantage).clip(
        min(POWER_PLAY_RATES), max(POWER_PLAY_RATES)
    ) * ~is_goal

    last_penalty_seconds = pd.Series(np.where(is_penalty, seconds, 0)).groupby(game_index).cummax().to_numpy()
    power_play_left = (last_penalty_seconds + MINOR_SECONDS - seconds).clip(MIN_POWER_PLAY_SECONDS)
    special_teams = _SpecialTeams(
        home_rate=pd.Series(advantage).map(POWER_PLAY_RATES).fillna(1).to_numpy(copy=True),
        away_rate=pd.Series(-advantage).map(POWER_PLAY_RATES).fillna(1).to_numpy(copy=True),
        seconds=np.where(advantage != 0, power_play_left, 0),
    )

    may_pull = ~is_goal & (seconds > REGULATION_SECONDS - EMPTY_NET_WINDOW_SECONDS)
    home_pulled = may_pull & (home_goalies == 0) & (lead < 0)
    away_pulled = may_pull & (away_goalies == 0) & (lead > 0)
    for pulled, own_rate, opponents_rate in (
        (home_pulled, special_teams.home_rate, special_teams.away_rate),
        (away_pulled, special_teams.away_rate, special_teams.home_rate),
    ):
        own_rate[pulled] = np.maximum(own_rate[pulled], 1) + EXTRA_ATTACKER_RATE - 1
        opponents_rate[pulled] = EMPTY_NET_RATE
        special_teams.seconds[pulled] = EMPTY_NET_SECONDS
    return special_teams
