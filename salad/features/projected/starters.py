"""Estimates each goalie's probability of starting the team's next game."""

from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit

from salad.features.lineups import LineupOverrides
from salad.features.projected.candidates import NO_ROW, RECENT_GAMES, Appearances, Candidates
from salad.features.projected.participation import (
    ParticipationModel,
    Predictors,
    build_shared_predictors,
    count_leading_true,
)
from salad.features.summaries.team_games import GOALS_PER_SHOT
from salad.numerics.perceptron import normalise_logits

MIN_PROBABILITY = 0.03
MAX_STARTERS = 3
EXPECTED_START_PROBABILITY = 0.85  # not fitted: the feed's past predictions are not recorded
WORKLOAD_DAYS = (7, 14, 365)
FORM_STARTS = (1, 4, 40)
FORM_PRIOR_SHARE = 0.25  # the prior's weight in a mean, as a share of the window
PULLED_SECONDS = 3000
BACKUP_IDLE_GAMES = 3.5  # any backup sits fewer in a row
REGULAR_MIN_SHARE = 0.4  # of the games in this season and the last


class StartingGoalieModel(ParticipationModel):
    """The model of which goalie starts, mainly from recent starts, rest and form."""

    goalies = True
    game_step = 1
    prior: ClassVar = {"share_5": 1.0, "share_20": 2.0, "started_yesterday": -2.0, "listed_as_away": -2.0}
    # From a fit on the seasons 2009 to 2018.
    opener_prior: ClassVar = {
        "intercept": -4.0,
        "starts_365": 0.06,
        "share_10": 3.0,
        "games_missed": -0.4,
        "listed_as_away": -0.7,
        "form_40": 1.5,
    }

    def __call__(self, teams: pd.DataFrame, lineup_overrides: LineupOverrides) -> pd.DataFrame:
        """Return up to `MAX_STARTERS` goalies per row of `teams`, by descending `chance`, which sums to 1."""
        candidates = self.appearances.find_candidates(teams, lineup_overrides)
        goalies = candidates.rows[["side", "player_id"]]
        side = goalies["side"].to_numpy()
        predictors = self.build_design_matrix(self.appearances, candidates)
        logits = self.predict_logits(candidates, predictors)
        # Past rosters are not recorded, so a goalie who has just joined is assumed level with the likeliest one.
        best_logits = pd.Series(logits).groupby(side).transform("max")
        logits = np.where(self._has_joined(candidates, predictors), best_logits, logits)
        probability = expit(normalise_logits(logits - best_logits.to_numpy(), side, np.ones(len(teams))))
        is_confirmed = candidates.rows["confirmed"].to_numpy()
        probability = np.where(np.isin(side, side[is_confirmed]), is_confirmed, probability)

        availability = goalies["player_id"].map(lineup_overrides.availability).to_numpy(float)
        probability = _apply_availability(probability, availability, side)
        is_expected = goalies["player_id"].isin(lineup_overrides.expected) & (probability > 0)
        goalies = _normalise_starts(goalies.assign(chance=probability, is_expected=is_expected))

        goalies = goalies.sort_values(["chance", "player_id"], ascending=[False, True])
        goalies = _normalise_starts(
            goalies[goalies["chance"] >= MIN_PROBABILITY].groupby("side").head(MAX_STARTERS)
        )
        return goalies.drop(columns="is_expected").sort_values("side", kind="stable", ignore_index=True)

    def _has_joined(self, candidates: Candidates, predictors: pd.DataFrame) -> pd.Series:
        """Return whether each candidate is a newcomer, or a regular who is back from an injury, during the season."""
        was_away = (predictors["listed_as_away"] > 0) | (
            predictors["undressed_streak"] > np.log1p(BACKUP_IDLE_GAMES)
        )
        is_regular = candidates.window.games >= REGULAR_MIN_SHARE * candidates.team_window.games
        is_back = was_away & is_regular & candidates.rows["healthy"]
        return (candidates.rows["changed_team"] | is_back) & (candidates.season_games > 0)

    def build_predictors(self, appearances: Appearances, candidates: Candidates) -> Predictors:
        """Return the predictors of starting for `candidates`: workload, presence on the bench, and form."""
        rows = candidates.rows
        window = candidates.window
        season_games = candidates.season_games
        box_scores = appearances.by_player.rows
        started = candidates.get_recent(box_scores["starter"], False)
        seconds = candidates.get_recent(box_scores["toi_seconds"], np.nan)
        won = candidates.get_recent(box_scores["margin"] > 0, False)
        dressed = candidates.recent_rows != NO_ROW
        predictors = build_shared_predictors(appearances, candidates, started)

        for days in WORKLOAD_DAYS:
            earlier = appearances.played.before(rows["player_id"], rows["date"] - pd.Timedelta(days=days))
            predictors[f"starts_{days}"] = (window.games - earlier.games).clip(0)
        starts = window.rows
        goals_against = starts["shots_against"] - starts["saves"]
        goals_saved = starts["shots_against"] * GOALS_PER_SHOT - goals_against
        results = np.nan_to_num(np.column_stack([goals_saved, np.sign(starts["margin"])]))
        for count in FORM_STARTS:
            recent = window.last(count)
            means = recent.total(results).T / (recent.games + FORM_PRIOR_SHARE * count)
            predictors[f"form_{count}"], predictors[f"results_{count}"] = means

        # Only some sources list the unused backup, and so show who was away from the team.
        goalie_counts = np.bincount(box_scores["team_game"], minlength=len(appearances.teams.rows))
        lists_backup = (candidates.team_window.latest(goalie_counts) > 1) & (season_games > 0)
        started_last = started[:, 0]
        return predictors | {
            "started_yesterday": started_last & predictors["back_to_back"],
            "just_won": started_last & predictors["team_won"],
            "last_game_form": started_last * predictors["form_1"],
            "goals_against": window.latest(goals_against),
            "shutout": window.latest(goals_against) == 0,
            "pulled": window.latest(starts["toi_seconds"]) < PULLED_SECONDS,
            "relieved": (seconds[:, 0] > 0) & ~started_last,
            "win_streak": np.log1p(count_leading_true(started & won)),
            "lists_backup": lists_backup,
            "listed_as_away": lists_backup & ~dressed[:, 0],
            "on_bench": seconds[:, 0] == 0,
            "bench_streak": np.log1p(count_leading_true(seconds == 0)),
            "dressed_streak": np.log1p(count_leading_true(dressed)),
            "undressed_streak": np.log1p(np.minimum(count_leading_true(~dressed), season_games)),
            "dressed_share": dressed.sum(axis=1) / season_games.clip(1, RECENT_GAMES),
            "share_when_dressed": (started.sum(axis=1) + 0.5) / (dressed.sum(axis=1) + 1.5),
        }


def _apply_availability(probability: np.ndarray, availability: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Multiply `probability` by `availability`, and give the remainder to the side's goalies with NaN."""
    is_free = np.isnan(availability)
    scaled = np.where(is_free, probability, probability * availability)
    remainder = np.bincount(side, probability - scaled)[side]
    free_total = np.bincount(side, probability * is_free)[side]
    free_share = np.divide(probability, free_total, out=np.zeros(len(side)), where=is_free & (free_total > 0))
    return scaled + remainder * free_share


def _normalise_starts(goalies: pd.DataFrame) -> pd.DataFrame:
    """Normalise `chance` per side, with at least `EXPECTED_START_PROBABILITY` for a goalie who `is_expected`."""
    side = goalies["side"]
    is_expected = goalies["is_expected"]
    probability = goalies["chance"] / goalies["chance"].groupby(side).transform("sum")
    expected_total = (probability * is_expected).groupby(side).transform("sum")
    is_raised = (expected_total > 0) & (expected_total < EXPECTED_START_PROBABILITY)
    lowered = probability * (1 - EXPECTED_START_PROBABILITY) / (1 - expected_total)
    return goalies.assign(
        chance=probability.mask(is_raised, lowered.mask(is_expected, EXPECTED_START_PROBABILITY))
    )
