"""Estimates each skater's probability of dressing for the team's next game."""

from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from salad.features.lineups import USUAL_DEFENCEMEN, USUAL_FORWARDS, LineupOverrides
from salad.features.playoff_race import RESTING_GAMES
from salad.features.projected.candidates import NO_ROW, RECENT_GAMES, Appearances, Candidates
from salad.features.projected.participation import ParticipationModel, Predictors, build_shared_predictors
from salad.features.timeline import GameWindow
from salad.hockey.rules import MISCONDUCT_MINUTES, SKATERS_DRESSED
from salad.numerics.perceptron import normalise_logits

MIN_PROBABILITY = 0.02
PROBABILITY_DECIMALS = 6
# How much of a seventh defenceman in each of a team's last games, newest first, carries over to its next.
EXTRA_DEFENCE_LAG_WEIGHTS = np.array([0.4, 0.15, 0.1, 0.05, 0.05])
TYPICAL_FORWARD_SECONDS = 880
TYPICAL_DEFENCE_SECONDS = 1150
NEWCOMER_SECONDS = 500  # added to everyone's recent ice time as one more game
SHIFT_SECONDS = 60  # added to the last game's ice time, so that none at all has a logarithm
ROLE_GAMES = 3
# A regular has played this many games in two seasons, for at least nine tenths of the position's typical time.
REGULAR_MIN_GAMES = 10
REGULAR_MIN_ROLE = np.log(0.9)
INJURIES_IN_A_GAME = 2  # more regulars than this are seldom hurt at once
MAX_RESTED = 4
HEALTHY_REGULAR_LOGIT = 6.0  # not fitted: past injury lists are not recorded
LEVEL_STEPS = 4  # enough to put the logits on the scale of `HEALTHY_REGULAR_LOGIT`


class SkaterLineupModel(ParticipationModel):
    """The model of which skaters dress, mainly from who played the last games and for how long."""

    goalies = False
    game_step = 3
    prior: ClassVar = {"intercept": -2.0, "played_1": 4.0, "share_5": 1.0, "role": 1.0}
    # From a fit on the seasons 2009 to 2018.
    opener_prior: ClassVar = {
        "intercept": -1.5,
        "played_1": 1.7,
        "share_5": 2.2,
        "share_20": 2.5,
        "role": 3.5,
        "experience": 0.0,
        "games_missed": 0.3,
        "cut_short": 1.1,
        "absent_with_others": 0.6,
        "probably_rested": 0.4,
    }

    def __call__(self, teams: pd.DataFrame, lineup_overrides: LineupOverrides) -> pd.DataFrame:
        """Return the candidate skaters for each row of `teams`, with `chance` summing to a full lineup."""
        candidates = self.appearances.find_candidates(teams, lineup_overrides)
        rows = candidates.rows
        side = rows["side"].to_numpy()
        predictors = self.build_design_matrix(self.appearances, candidates)
        groups = self.get_groups(side, predictors)
        team_window = self.appearances.teams.before(teams["team"], teams["as_of"])
        extra = _estimate_extra_defencemen(self.appearances, team_window)
        position_slot_counts = np.column_stack([USUAL_FORWARDS - extra, USUAL_DEFENCEMEN + extra]).ravel()
        logits = self.predict_logits(candidates, predictors)
        logits = normalise_logits(logits, groups, position_slot_counts, step_count=LEVEL_STEPS)

        is_healthy_regular = rows["healthy"] & (predictors["is_regular"] > 0)
        logits = np.where(is_healthy_regular, logits.clip(min=HEALTHY_REGULAR_LOGIT), logits)
        availability = rows["player_id"].map(lineup_overrides.availability).astype(float)
        fixed_probability = availability.fillna(rows["confirmed"].map({True: 1.0})).to_numpy()
        is_free = np.isnan(fixed_probability)
        logits = np.where(is_free, logits, logit(fixed_probability))

        # Normalise by position first, then by team, which moves unfilled slots to the other position.
        logits = normalise_logits(logits, groups, position_slot_counts, is_free)
        slot_counts = np.full(len(teams), SKATERS_DRESSED)
        logits = normalise_logits(logits, side, slot_counts, is_free)
        # Drop candidates below the minimum probability, and renormalise.
        logits[is_free & (expit(logits) < MIN_PROBABILITY)] = -np.inf
        probability = expit(normalise_logits(logits, side, slot_counts, is_free))

        skaters = rows[["side", "player_id"]].assign(
            is_defence=predictors["is_defence"] > 0, chance=probability.round(PROBABILITY_DECIMALS)
        )
        return skaters[probability >= MIN_PROBABILITY / 2].sort_values(
            ["side", "player_id"], ignore_index=True
        )

    def build_predictors(self, appearances: Appearances, candidates: Candidates) -> Predictors:
        """Return the predictors of dressing for `candidates`: recent games, ice time and scoring."""
        rows = candidates.rows
        window = candidates.window
        box_scores = window.rows
        played = candidates.recent_rows != NO_ROW
        was_traded = rows["changed_team"].to_numpy() & (window.in_season(appearances.season).games > 0)
        played[was_traded] = np.arange(RECENT_GAMES) < candidates.season_games[was_traded, None]
        predictors = build_shared_predictors(appearances, candidates, played)

        in_biography = self.tables.players["position"].eq("D").reindex(rows["player_id"], fill_value=False)
        is_defence = np.where(
            window.games > 0, window.latest(box_scores["is_defence"] * 1.0) == 1, in_biography
        )
        typical_seconds = np.where(is_defence, TYPICAL_DEFENCE_SECONDS, TYPICAL_FORWARD_SECONDS)
        points = box_scores["goals"] + box_scores["assists"]
        counts = np.nan_to_num(np.column_stack([box_scores["toi_seconds"], points]))
        recent = window.last(RECENT_GAMES)
        usual_seconds, usual_points = np.add(recent.total(counts), [NEWCOMER_SECONDS, 0]).T / (
            recent.games + 1
        )
        latest = window.last(ROLE_GAMES)
        latest_seconds = (latest.total(counts)[:, 0] + SHIFT_SECONDS) / latest.games.clip(1)
        last_seconds = window.latest(box_scores["toi_seconds"]) + SHIFT_SECONDS
        role = np.log(usual_seconds / typical_seconds)
        is_regular = (window.games >= REGULAR_MIN_GAMES) & (role >= REGULAR_MIN_ROLE)

        # An absence is more likely rest than injury if the team had qualified, or if several regulars were absent.
        side = rows["side"].to_numpy()
        missed_once = is_regular & ~played[:, 0] & played[:, 1]
        others_missing = (np.bincount(side, missed_once)[side] - INJURIES_IN_A_GAME).clip(0, MAX_RESTED)
        just_missed = is_regular & ~played[:, 0] & played[:, : RESTING_GAMES + 1].any(axis=1)
        role_rank = pd.Series(latest_seconds).where(played[:, 0]).groupby(2 * side + is_defence).rank()
        return predictors | {
            "is_defence": is_defence,
            "is_regular": is_regular,
            "role": role,
            "latest_role": np.log(latest_seconds / typical_seconds),
            "role_rank": np.log1p(role_rank),
            "last_game_role": last_seconds / typical_seconds,
            "last_game_ratio": last_seconds / usual_seconds,
            "cut_short": np.log(last_seconds / usual_seconds).clip(max=0),
            "misconduct": window.latest(box_scores["pim"]) >= MISCONDUCT_MINUTES,
            "usual_points": usual_points,
            "last_points": window.latest(points),
            "last_plus_minus": window.latest(box_scores["plus_minus"]),
            "absent_with_others": missed_once * others_missing,
            "probably_rested": just_missed & predictors["team_rested_players"],
        }


def _estimate_extra_defencemen(appearances: Appearances, team_window: GameWindow) -> np.ndarray:
    """Estimate the defencemen above six that each team will dress, from its last games in `team_window`."""
    defencemen = appearances.by_player.rows.groupby("team_game")["is_defence"].sum()
    extra = defencemen.reindex(team_window.rows.index).to_numpy(float) - USUAL_DEFENCEMEN
    window = team_window.in_season(appearances.season)
    in_last_games = [window.drop_last(lag).latest(extra) for lag in range(len(EXTRA_DEFENCE_LAG_WEIGHTS))]
    return EXTRA_DEFENCE_LAG_WEIGHTS @ np.nan_to_num(in_last_games)
