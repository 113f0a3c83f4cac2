"""Converts simulated games to table rows: box scores and events from the plays, three stars, and moneylines."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from salad.data.schemas import EVENTS, STARS
from salad.data.simulated import layout
from salad.data.simulated.engine import PlayedBatch
from salad.data.simulated.layout import AWAY, HOME, NO_PLAYER
from salad.hockey.rules import MINOR_MINUTES

# The weights of the three-star score, relative to one goal.
_ASSIST_SCORE = 0.6
_SAVE_SCORE = 0.11
_GOAL_ALLOWED_SCORE = -0.9
_WIN_SCORE = 0.6
_STAR_SCORE_SD = 0.2


class Scoresheet:
    """Builds the box scores and events of the simulated games in `played`.

    `skater_ids` and `goalie_ids` are indexed by game, side and slot.
    """

    def __init__(
        self, game_ids: np.ndarray, skater_ids: np.ndarray, goalie_ids: np.ndarray, played: PlayedBatch
    ):
        self.game_ids = game_ids
        self.skater_ids = skater_ids
        self.goalie_ids = goalie_ids
        self.played = played

        # The last axis of each array below is the play.
        self.columns = np.ascontiguousarray(played.plays.T)
        self.game = self.columns[layout.GAME]
        self.side = self.columns[layout.SIDE]
        self.other_side = 1 - self.side
        self.event = self.columns[layout.EVENT]
        self.on_ice = self.columns[layout.ON_ICE :].reshape(2, layout.MAX_ON_ICE, -1)
        self.skaters_on_ice = (self.on_ice != NO_PLAYER).sum(axis=1)
        self.nets = self.columns[layout.NETS : layout.ON_ICE]
        self.opposing_goalie = np.where(self.side == HOME, self.nets[AWAY], self.nets[HOME])
        home, away = self.skaters_on_ice - (self.nets == NO_PLAYER)  # an extra attacker is not a power play
        self.advantage = np.where(self.side == HOME, home - away, away - home)

    def build_skaters(self, positions: np.ndarray) -> pd.DataFrame:
        """Return the rows of the `skaters` table. `positions` is indexed by game, side and slot."""
        is_goal = self.event == layout.GOAL
        columns = {
            "position": positions.ravel(),
            "toi_seconds": self.played.skater_seconds.ravel(),
            "goals": self._count_skater_plays(is_goal),
            "assists": self._count_skater_plays(is_goal, layout.ASSIST1)
            + self._count_skater_plays(is_goal, layout.ASSIST2),
            "shots": self._count_skater_plays(self.event <= layout.SHOT),
            "pp_goals": self._count_skater_plays(is_goal & (self.advantage > 0)),
            "plus_minus": self._compute_plus_minus(),
            "pim": MINOR_MINUTES * self._count_skater_plays(self.event == layout.PENALTY),
            "hits": self._count_skater_plays(self.event == layout.HIT),
            "blocks": self._count_skater_plays(self.event == layout.BLOCK, layout.OPPONENT),
            "giveaways": self._count_skater_plays(self.event == layout.GIVEAWAY),
            "takeaways": self._count_skater_plays(self.event == layout.TAKEAWAY),
        }
        return self._build_box_score(self.skater_ids, columns)

    def build_goalies(self) -> pd.DataFrame:
        """Return the rows of the `goalies` table, including unused backups."""
        columns = {
            "starter": np.tile([True, False], 2 * len(self.game_ids)),
            "toi_seconds": self.played.goalie_seconds.ravel(),
        }
        situations = {"": True, "ev_": self.advantage == 0, "pk_": self.advantage > 0}
        counts = {"shots_against": self.event <= layout.SHOT, "saves": self.event == layout.SHOT}
        for prefix, in_situation in situations.items():
            for name, is_counted in counts.items():
                columns[prefix + name] = self._count_plays(
                    self.goalie_ids, is_counted & in_situation, self.other_side, self.opposing_goalie
                )
        return self._build_box_score(self.goalie_ids, columns)

    def build_events(self) -> pa.Table:
        """Return every play as a row of the `events` table."""
        shot_type = self.columns[layout.SHOT_TYPE]
        goalie_faced = np.where(self.event <= layout.MISS, self.opposing_goalie, NO_PLAYER)
        first_play_of_game = np.searchsorted(self.game, self.game)
        columns = {
            "game_id": self.game_ids[self.game],
            "seq": np.arange(len(self.game)) - first_play_of_game,
            "period": self.columns[layout.PERIOD],
            "seconds": self.columns[layout.SECONDS],
            "event": pa.array(EVENTS).take(self.event),
            "is_home": self.side == HOME,
            "x": self.columns[layout.X],
            "y": self.columns[layout.Y],
            "shot_type": pa.array(layout.SHOT_TYPES).take(pa.array(shot_type, mask=shot_type == NO_PLAYER)),
            "player_id": self._get_player_ids(self.skater_ids, self.side, self.columns[layout.PLAYER]),
            "opponent_id": self._get_player_ids(
                self.skater_ids, self.other_side, self.columns[layout.OPPONENT]
            ),
            "assist1_id": self._get_player_ids(self.skater_ids, self.side, self.columns[layout.ASSIST1]),
            "assist2_id": self._get_player_ids(self.skater_ids, self.side, self.columns[layout.ASSIST2]),
            "goalie_id": self._get_player_ids(self.goalie_ids, self.other_side, goalie_faced),
            "penalty_minutes": pa.array(
                np.full(len(self.game), MINOR_MINUTES), mask=self.event != layout.PENALTY
            ),
        }
        for side, name in ((HOME, "home"), (AWAY, "away")):
            columns[f"{name}_skaters"] = self.skaters_on_ice[side]
            columns[f"{name}_goalie_in"] = self.nets[side] != NO_PLAYER
            columns[f"{name}_on_ice"] = self._get_on_ice_ids(side)
        return pa.table(columns)

    def _count_plays(
        self, ids: np.ndarray, is_counted: np.ndarray, side: np.ndarray, slot: np.ndarray
    ) -> np.ndarray:
        """Count the plays in `is_counted` for each element of `ids`, attributing each to its `side` and `slot`."""
        is_counted = is_counted & (slot != NO_PLAYER)
        player = np.ravel_multi_index((self.game[is_counted], side[is_counted], slot[is_counted]), ids.shape)
        return np.bincount(player, minlength=ids.size)

    def _count_skater_plays(self, is_counted: np.ndarray, role: int = layout.PLAYER) -> np.ndarray:
        """Count the plays in `is_counted` for each skater, attributing each to the slot in its `role` column."""
        side = self.other_side if role == layout.OPPONENT else self.side
        return self._count_plays(self.skater_ids, is_counted, side, self.columns[role])

    def _compute_plus_minus(self) -> np.ndarray:
        """Return each skater's on-ice goal difference, excluding power-play goals."""
        is_counted = (self.event == layout.GOAL) & (self.advantage <= 0)
        plus_minus = np.zeros(self.skater_ids.size, int)
        for side in (HOME, AWAY):
            scored = is_counted & (self.side == side)
            conceded = is_counted & (self.side != side)
            for slot in self.on_ice[side]:
                own_side = np.full_like(slot, side)
                plus_minus += self._count_plays(self.skater_ids, scored, own_side, slot)
                plus_minus -= self._count_plays(self.skater_ids, conceded, own_side, slot)
        return plus_minus

    def _build_box_score(self, ids: np.ndarray, columns: dict[str, np.ndarray]) -> pd.DataFrame:
        """Return one row per element of `ids`, with `game_id`, `is_home`, `player_id` and `columns`."""
        game, side, _ = np.indices(ids.shape).reshape(ids.ndim, -1)
        keys = {"game_id": self.game_ids[game], "is_home": side == HOME, "player_id": ids.ravel()}
        return pd.DataFrame(keys | columns)

    def _get_player_ids(self, ids: np.ndarray, side: np.ndarray, slot: np.ndarray) -> pa.Array:
        """Return the element of `ids` for each play's `side` and `slot`, or null for `NO_PLAYER`."""
        return pa.array(ids[self.game, side, slot], mask=slot == NO_PLAYER)

    def _get_on_ice_ids(self, side: int) -> pa.ListArray:
        """Return the sorted ids of the skaters on the ice for `side`, as one list per play."""
        slots = self.on_ice[side].T
        ids = np.sort(np.where(slots == NO_PLAYER, 0, self.skater_ids[self.game[:, None], side, slots]))
        offsets = np.append(0, self.skaters_on_ice[side].cumsum())
        return pa.ListArray.from_arrays(offsets, ids[ids > 0])


def draw_three_stars(
    skaters: pd.DataFrame, goalies: pd.DataFrame, home_wins: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Sample each game's three stars from a noisy score of points, saves and winning.

    `skaters` and `goalies` must be in game order. The result has the three star columns of the `games` table.
    """

    def stack_by_game(skater_values: pd.Series, goalie_values: pd.Series) -> np.ndarray:
        """Reshape `skater_values` and `goalie_values` into one row per game."""
        return np.hstack(
            [values.to_numpy().reshape(len(home_wins), -1) for values in (skater_values, goalie_values)]
        )

    skater_scores = skaters["goals"] + _ASSIST_SCORE * skaters["assists"]
    goals_allowed = goalies["shots_against"] - goalies["saves"]
    goalie_scores = _SAVE_SCORE * goalies["saves"] + _GOAL_ALLOWED_SCORE * goals_allowed
    won = stack_by_game(skaters["is_home"], goalies["is_home"]) == home_wins[:, None]
    scores = stack_by_game(skater_scores, goalie_scores) + _WIN_SCORE * won
    scores += rng.normal(0, _STAR_SCORE_SD, scores.shape)
    scores[stack_by_game(skaters["toi_seconds"], goalies["toi_seconds"]) == 0] = -np.inf

    player_ids = stack_by_game(skaters["player_id"], goalies["player_id"])
    ranked_ids = np.take_along_axis(player_ids, np.argsort(-scores), axis=1)
    return {column: ranked_ids[:, rank] for rank, column in enumerate(STARS)}


BOOK = "simulated"
# Standard deviations in log odds. The opening line has both errors.
_CLOSING_ERROR_SD = 0.12
_OPENING_ERROR_SD = 0.12
_MARGINS = {"open": 0.04, "close": 0.03}
_PROBABILITY_BOUNDS = (0.04, 0.96)  # keeps implied probabilities below 1 after adding the margin


def draw_moneylines(game_ids: np.ndarray, true_logits: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Sample opening and closing moneylines around `true_logits`, as rows of the `odds` table."""
    closing_logits = rng.normal(true_logits, _CLOSING_ERROR_SD)
    opening_logits = rng.normal(closing_logits, _OPENING_ERROR_SD)
    lines = []
    for timing, logits in (("open", opening_logits), ("close", closing_logits)):
        implied = expit([logits, -logits]).clip(*_PROBABILITY_BOUNDS) * (1 + _MARGINS[timing])
        american = np.where(implied > 0.5, -100 * implied / (1 - implied), 100 / implied - 100)
        home, away = american.round()
        columns = {"game_id": game_ids, "source": BOOK, "timing": timing, "home_ml": home, "away_ml": away}
        lines.append(pd.DataFrame(columns))
    return pd.concat(lines, ignore_index=True)
