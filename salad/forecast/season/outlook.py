"""Convert simulated outcome counts to odds for teams, playoff series and point totals.

A probability is exactly 0 or 1 only if points and tie-breakers decide the outcome. That test is conservative: the
league also considers the remaining matchups, and so may announce a clinch some days earlier.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.forecast.season.state import SeasonState, build_record_table
from salad.hockey.rules import SERIES_WINS
from salad.hockey.standings import DIVISION_QUALIFIERS, POINTS_PER_WIN, WILD_CARDS, get_conference

MAX_POINTS = 200
PROBABILITY_EPSILON = 1e-9  # the minimum distance from 0 and 1 for an undecided outcome
LOW_QUANTILE = 0.05
HIGH_QUANTILE = 0.95

STAGE_COLUMNS = ("p_playoffs", "p_second_round", "p_conference_final", "p_final", "p_cup")
PROBABILITY_COLUMNS = (*STAGE_COLUMNS, "p_division", "p_conference")


class RunCounts(NamedTuple):
    """The number of simulated runs with each outcome."""

    achieved: np.ndarray
    """By each of `PROBABILITY_COLUMNS` and team."""
    series: np.ndarray
    """By round, winner, loser and the loser's wins."""
    points: np.ndarray
    """By team and final total of points."""


class SeasonOutlook(NamedTuple):
    """The odds of a season: for each team, for each possible playoff series, and for each total of points."""

    teams: pd.DataFrame
    """For each `team`: its expected points, and its probability of each playoff round and title."""
    series: pd.DataFrame
    """For each `round`, `team` and `opponent`: `p_meet`, and conditional on meeting, `p_win` and `p_win_in_N`."""
    points: pd.DataFrame
    """For each `team` and final total of `points`: its probability `p`, and `p_at_least`."""

    def get_probability_at_least(self, points: int) -> pd.Series:
        """Return each team's probability of finishing the regular season with at least `points`."""
        reaching = self.points[self.points["points"] >= points].groupby("team")["p_at_least"].first()
        return reaching.reindex(self.teams["team"], fill_value=0.0)


def build_outlook(state: SeasonState, counts: RunCounts, runs: int) -> SeasonOutlook:
    """Convert `counts` from `runs` simulations to odds. Only outcomes decided in `state` get exactly 0 or 1."""
    decided = find_decided_outcomes(state)
    return SeasonOutlook(
        teams=_build_team_odds(state, decided, counts, runs),
        series=_build_series_odds(state, decided, counts.series, runs),
        points=_build_points_odds(state, counts.points / runs),
    )


def _clip_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Clip `probabilities` to `PROBABILITY_EPSILON` from 0 and 1, which are reserved for decided outcomes."""
    return probabilities.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)


def _build_team_odds(state: SeasonState, decided: pd.DataFrame, counts: RunCounts, runs: int) -> pd.DataFrame:
    """Return each team's final points, probabilities and status from `counts` and `decided`, sorted by `p_cup`."""
    cumulative_counts = counts.points.cumsum(axis=1)
    table = build_record_table(state.records, state.division)
    table = table[["team", "division", "games_played", "points"]].assign(
        expected_points=counts.points @ np.arange(MAX_POINTS + 1) / runs,
        points_low=(cumulative_counts < LOW_QUANTILE * runs).sum(axis=1),
        points_high=(cumulative_counts < HIGH_QUANTILE * runs).sum(axis=1),
    )
    simulated = pd.DataFrame(_clip_probabilities(counts.achieved.T / runs), columns=PROBABILITY_COLUMNS)
    table[list(PROBABILITY_COLUMNS)] = decided.fillna(simulated)
    statuses = {
        "champion": decided["p_cup"] == 1,
        "eliminated": decided["p_cup"] == 0,
        "clinched": decided["p_playoffs"] == 1,
    }
    table["status"] = np.select(list(statuses.values()), list(statuses), "")
    return table.sort_values(["p_cup", "expected_points"], ascending=False, ignore_index=True)


def _build_series_odds(
    state: SeasonState, decided: pd.DataFrame, series: np.ndarray, runs: int
) -> pd.DataFrame:
    """Return a row for each side of every matchup in `series`, with its probabilities of occurring and of winning."""
    series_won = series.sum(axis=3)
    meetings = series_won + series_won.transpose(0, 2, 1)
    stage, team, opponent = np.nonzero(meetings)
    runs_met = meetings[stage, team, opponent]
    runs_won = series_won[stage, team, opponent]

    wins = state.playoff_wins[team, opponent]
    losses = state.playoff_wins[opponent, team]
    is_over = np.maximum(wins, losses) >= SERIES_WINS
    has_reached = decided[list(STAGE_COLUMNS)].to_numpy() == 1
    conference = get_conference(state.division)
    conference_has_finished = (
        np.bincount(conference, count_remaining_games(state).sum(axis=1))[conference] == 0
    )
    is_certain_matchup = (
        has_reached[team, stage] & has_reached[opponent, stage] & conference_has_finished[team]
    )
    table = pd.DataFrame(
        {
            "round": stage + 1,
            "team": state.records.codes[team],
            "opponent": state.records.codes[opponent],
            "wins": wins,
            "losses": losses,
            "p_meet": np.where(is_certain_matchup, 1, _clip_probabilities(runs_met / runs)),
            "p_win": np.where(is_over, wins > losses, _clip_probabilities(runs_won / runs_met)),
        }
    )
    for final_losses in range(SERIES_WINS):
        share = series[stage, team, opponent, final_losses] / runs_met
        is_possible = ~is_over & (losses <= final_losses)
        table[f"p_win_in_{SERIES_WINS + final_losses}"] = np.where(
            is_possible, _clip_probabilities(share), share
        )
    return table.sort_values(["round", "p_meet", "p_win"], ascending=[True, False, False], ignore_index=True)


def _build_points_odds(state: SeasonState, shares: np.ndarray) -> pd.DataFrame:
    """Return each team's probability of every reachable point total, given `shares` of runs by team and total."""
    min_points, max_points = compute_points_range(state)
    totals = np.arange(MAX_POINTS + 1)
    team, points = np.nonzero((totals >= min_points[:, None]) & (totals <= max_points[:, None]))
    shares_at_least = shares[:, ::-1].cumsum(axis=1)[:, ::-1]
    has_games_left = (min_points < max_points)[team]
    return pd.DataFrame(
        {
            "team": state.records.codes[team],
            "points": points,
            "p": np.where(has_games_left, _clip_probabilities(shares[team, points]), 1),
            "p_at_least": np.where(
                points > min_points[team], _clip_probabilities(shares_at_least[team, points]), 1
            ),
        }
    )


def count_remaining_games(state: SeasonState) -> np.ndarray:
    """Count the games in `state.remaining` by team and opponent."""
    codes = state.records.codes
    home_game_counts = np.zeros((len(codes), len(codes)), int)
    np.add.at(
        home_game_counts,
        (codes.get_indexer(state.remaining["home"]), codes.get_indexer(state.remaining["away"])),
        1,
    )
    return home_game_counts + home_game_counts.T


def compute_points_range(state: SeasonState) -> tuple[np.ndarray, np.ndarray]:
    """Return each team's minimum and maximum possible final points, given `state`."""
    points = state.records.tallies["points"][:, 0].astype(int)
    return points, points + POINTS_PER_WIN * count_remaining_games(state).sum(axis=1)


def find_decided_outcomes(state: SeasonState) -> pd.DataFrame:
    """Return each team's `PROBABILITY_COLUMNS` as 1 if certain in `state`, 0 if impossible, and otherwise NaN."""
    # These arrays are by team and rival.
    conference = get_conference(state.division)
    same_division = state.division[:, None] == state.division
    same_conference = conference[:, None] == conference
    must_be_ahead, can_be_ahead = _compare_final_ranks(state, same_division, same_conference)

    has_clinched = ~_misses_playoffs(can_be_ahead, same_division, same_conference)
    cannot_qualify = _misses_playoffs(must_be_ahead, same_division, same_conference)
    won_series = state.playoff_wins >= SERIES_WINS
    rounds_won = won_series.sum(axis=1)
    is_eliminated = cannot_qualify | won_series.any(axis=0)
    probabilities = {
        stage: _encode_certainty(has_clinched & (rounds_won >= rounds_needed), is_eliminated)
        for rounds_needed, stage in enumerate(STAGE_COLUMNS)
    }
    for title, same_group in {"p_division": same_division, "p_conference": same_conference}.items():
        can_be_passed = (can_be_ahead & same_group).any(axis=1)
        cannot_finish_first = (must_be_ahead & same_group).any(axis=1)
        probabilities[title] = _encode_certainty(~can_be_passed, cannot_finish_first)
    return pd.DataFrame(probabilities)


def _compare_final_ranks(
    state: SeasonState, same_division: np.ndarray, same_conference: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks by team and rival: the rival must finish ahead, and the rival can finish ahead."""
    records = state.records
    meetings_left = count_remaining_games(state)
    remaining_games = meetings_left.sum(axis=1)
    worst_keys = records.compute_keys_after_wins(np.zeros_like(remaining_games))
    best_keys = records.compute_keys_after_wins(remaining_games)

    # A team that can at best tie a rival ranks behind it if the later tie-breakers are already lost.
    can_only_tie = worst_keys == best_keys[:, None]
    can_join_the_tie = (
        (worst_keys <= best_keys[:, None]) & (best_keys >= best_keys[:, None]) & same_conference
    )
    all_have_finished = ~(can_join_the_tie & (remaining_games > 0)).any(axis=1, keepdims=True)
    ranks = records.rank_teams(state.division)
    division_rank = ranks.division[0]
    conference_rank = ranks.conference[0]
    is_ranked_ahead = np.where(
        same_division, division_rank < division_rank[:, None], conference_rank < conference_rank[:, None]
    )
    only_two_can_tie = can_join_the_tie.sum(axis=1, keepdims=True) == 2
    head_to_head = records.head_to_head_points[:, :, 0]
    has_won_head_to_head = head_to_head + POINTS_PER_WIN * meetings_left < head_to_head.T
    wins_the_tie = (all_have_finished & is_ranked_ahead) | (only_two_can_tie & has_won_head_to_head)

    must_be_ahead = (worst_keys > best_keys[:, None]) | (can_only_tie & wins_the_tie)
    is_another_team = ~np.eye(len(remaining_games), dtype=bool)
    return must_be_ahead, ~must_be_ahead.T & is_another_team


def _misses_playoffs(
    is_ahead: np.ndarray, same_division: np.ndarray, same_conference: np.ndarray
) -> np.ndarray:
    """Return whether each team misses the playoffs if exactly the rivals marked in `is_ahead` finish ahead of it."""
    ahead_in_division = (is_ahead & same_division).sum(axis=1)
    ahead_in_other_division = (is_ahead & same_conference & ~same_division).sum(axis=1)
    from_own_division = ahead_in_division - DIVISION_QUALIFIERS
    from_other_division = (ahead_in_other_division - DIVISION_QUALIFIERS).clip(0)
    wild_cards_ahead = from_own_division + from_other_division
    return (ahead_in_division >= DIVISION_QUALIFIERS) & (wild_cards_ahead >= WILD_CARDS)


def _encode_certainty(is_certain: np.ndarray, is_impossible: np.ndarray) -> np.ndarray:
    """Return 1 where `is_certain`, 0 where `is_impossible`, and NaN elsewhere."""
    return np.select([is_certain, is_impossible], [1.0, 0.0], np.nan)
