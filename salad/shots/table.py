"""The shot table: one row per unblocked shot, with its outcome and the predictors known at its release."""

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.data.schemas import EVENTS
from salad.data.tables import Tables
from salad.hockey import rink
from salad.hockey.rules import PERIOD_SECONDS
from salad.hockey.teams import get_franchises
from salad.shots.predictors import MAX_MINUTE, build_categorical, compute_location_predictors
from salad.utils.hashing import hash_module_code, hash_values

SHOOTOUT_PERIOD = 5
MISSING_PLAYER_ID = 0
TYPED_MISSES_PER_UNTYPED = 9  # a season's misses count as having types if over nine in ten do
_SHOT_COLUMNS = ["game_id", "seconds", "shot_type", "player_id", "goalie_id"]
_GAME_COLUMNS = ["date", "neutral_site", "arena", "visitor"]

REBOUND_SECONDS = 3
RUSH_SECONDS = 4
# An event code is an index into EVENTS, which begins with the goal, the save, the miss and the block.
GOAL = EVENTS.index("goal")
SAVE = EVENTS.index("shot")
MISS = EVENTS.index("miss")
BLOCK = EVENTS.index("block")
FACEOFF = EVENTS.index("faceoff")
PENALTY = EVENTS.index("penalty")
EVENT_COLUMNS = [
    "game_id",
    "period",
    "seconds",
    "event",
    "is_home",
    "x",
    "y",
    "home_skaters",
    "away_skaters",
    "home_goalie_in",
    "away_goalie_in",
]


def shot_table(tables: Tables, season: int, cache: Cache) -> pd.DataFrame:
    """Return a season's unblocked shots in date order, indexed by their row in its `events`.

    Beside the paper's predictors and the columns of `PlayArrays`, it has these flags:

    - `goal` and `on_goal`: the outcome.
    - `placed`: the shot's location was recorded.
    - `typed`: the shot's type can be used, since this season's earlier misses had types too.
    - `with_saves` and `with_misses`: the shot's game has any saves, or any misses, on record.
    """
    if season in tables.seasons[-1:]:  # the latest changes every night, and would fill the cache with copies
        return _build_shot_table(tables, season)
    key = hash_values(
        "shot table", season, tables.compute_fingerprint(through=season), hash_module_code(__name__)
    )
    return cache.fetch(key, lambda: _build_shot_table(tables, season))


def has_goalie_in_net(shots: pd.DataFrame) -> np.ndarray:
    """Return a boolean mask of the `shots` taken with a goalie in net. A null `empty_net` counts as True."""
    return (shots["empty_net"] != 1).to_numpy()


def _build_shot_table(tables: Tables, season: int) -> pd.DataFrame:
    """Build a season's shot table from its plays, its games and the players' biographies."""
    events = tables.read("events", [season], list(dict.fromkeys([*EVENT_COLUMNS, *_SHOT_COLUMNS])))
    plays = PlayArrays(events)
    games = tables.games.assign(
        arena=get_franchises(tables.games["home"], season),
        visitor=get_franchises(tables.games["away"], season),
    )
    game_indices = pd.Index(games["game_id"]).get_indexer(events["game_id"])
    in_playoffs = games["playoff"].to_numpy()[game_indices]

    in_shootout = (plays.period >= SHOOTOUT_PERIOD) & ~in_playoffs
    # Nobody shoots at second 0: goals there are carried over from an abandoned game.
    rows = np.flatnonzero(plays.is_unblocked_shot & (plays.seconds > 0) & ~in_shootout)
    dates = games["date"].to_numpy()[game_indices[rows]]
    rows = rows[np.argsort(dates, kind="stable")]

    shots = events[_SHOT_COLUMNS].take(rows)
    shot_games = games[_GAME_COLUMNS].take(game_indices[rows])
    is_home_shot = plays.is_home[rows]
    x = plays.x[rows]
    y = plays.y[rows]
    strength = plays.build_strength_columns(rows)

    columns = {name: shots[name].array for name in _SHOT_COLUMNS}
    columns |= {name: shot_games[name].array for name in _GAME_COLUMNS}
    columns |= {
        "season": np.full(len(rows), season, np.int16),
        "x": x,
        "y": y,
        "placed": ~np.isnan(x + y),
        "goal": plays.event_code[rows] == GOAL,
        "on_goal": plays.event_code[rows] != MISS,
    }
    columns |= compute_location_predictors(x.astype(float), y.astype(float))
    columns |= {
        "minute": np.minimum(plays.seconds[rows].astype(float) / 60, MAX_MINUTE),
        "game_type": build_categorical("game_type", ~in_playoffs[rows], in_playoffs[rows]),
        "home": build_categorical("home", ~is_home_shot, is_home_shot),  # where the goalie is playing
    }
    columns |= strength
    columns |= _build_player_columns(tables.players, shots, y, empty_net=strength["empty_net"] == 1)
    columns |= plays.build_sequence_columns(rows)
    table = pd.DataFrame(columns, index=rows)

    game_id = table["game_id"]
    is_miss = ~table["on_goal"]
    is_save = table["on_goal"] & ~table["goal"]
    return table.assign(
        typed=_has_typed_misses(table),
        with_misses=game_id.isin(game_id[is_miss]),
        with_saves=game_id.isin(game_id[is_save]),
    )


def _build_player_columns(
    players: pd.DataFrame, shots: pd.DataFrame, y: np.ndarray, empty_net: np.ndarray
) -> dict:
    """Return the shot table's columns that describe the goalie's size and hand, and the shooter's position and side."""
    biographies = pd.DataFrame(
        {
            "height": to_float_array(players["height_in"]),
            "weight": to_float_array(players["weight_lb"]),
            "hand": players["shoots_catches"].map({"L": 1, "R": -1}).astype(np.float32),
            "is_defence": (players["position"] == "D").astype(np.float32),
        }
    )
    shooter = biographies.reindex(shots["player_id"].to_numpy(int, na_value=MISSING_PLAYER_ID))
    goalie_id = np.where(
        empty_net, MISSING_PLAYER_ID, shots["goalie_id"].to_numpy(int, na_value=MISSING_PLAYER_ID)
    )
    goalie = biographies.reindex(goalie_id)
    catching_hand = goalie["hand"].to_numpy()
    is_defence = shooter["is_defence"].to_numpy()
    return {
        "height": goalie["height"].to_numpy(),
        "weight": goalie["weight"].to_numpy(),
        "catch": build_categorical("catch", catching_hand > 0, catching_hand < 0),
        "position": build_categorical("position", is_defence == 0, is_defence == 1),
        "natural_side": shooter["hand"].to_numpy() * y,  # negative on the shooter's off wing
    }


def _has_typed_misses(shots: pd.DataFrame) -> np.ndarray:
    """Return, for each shot, whether the season's misses on earlier dates were recorded with a shot type.

    If they were not, merely having a type would leak that a shot was on goal.
    """
    is_miss = ~shots["on_goal"].to_numpy()
    has_type = shots["shot_type"].notna().to_numpy()
    dates = shots["date"].to_numpy()
    first_row_of_date = np.searchsorted(dates, dates)
    typed_misses = np.append(0, np.cumsum(is_miss & has_type))[first_row_of_date]
    untyped_misses = np.append(0, np.cumsum(is_miss & ~has_type))[first_row_of_date]
    return typed_misses > TYPED_MISSES_PER_UNTYPED * untyped_misses


def to_float_array(values: pd.Series) -> np.ndarray:
    """Return a nullable column as a float32 array, with NaN for its nulls."""
    return values.to_numpy(np.float32, na_value=np.nan)


class PlayArrays:
    """A season's plays as arrays, in the order of its `events` table.

    Each method computes columns for the shots at `rows`, and uses no later play and not the shot's outcome.
    """

    def __init__(self, events: pd.DataFrame) -> None:
        codes, names = pd.factorize(events["event"])
        self.event_code = pd.Index(EVENTS).get_indexer(names)[codes]
        self.is_unblocked_shot = self.event_code <= MISS
        self.is_attempt = self.event_code <= BLOCK
        self.is_home = events["is_home"].to_numpy()
        self.period = events["period"].to_numpy()
        self.seconds = to_float_array(events["seconds"])
        self.x = to_float_array(events["x"])
        self.y = to_float_array(events["y"])
        # These two have a row for the away team and then one for the home team, so `is_home` can index them.
        self.skaters = np.stack(
            [to_float_array(events["away_skaters"]), to_float_array(events["home_skaters"])]
        )
        self.goalie_in = np.stack(
            [to_float_array(events["away_goalie_in"]), to_float_array(events["home_goalie_in"])]
        )

        starts_game = np.diff(events["game_id"].to_numpy(), prepend=0) != 0
        starts_period = starts_game | (np.diff(self.period, prepend=0) != 0)
        self.game_start = _find_last_flagged_rows(starts_game)
        self.period_start = _find_last_flagged_rows(starts_period)

    def build_strength_columns(self, rows: np.ndarray) -> dict:
        """Return the skater counts, goalie flags and seconds at that strength for the shots at `rows`."""
        attacking = self.is_home[rows].astype(int)
        defending = 1 - attacking
        attackers = self.skaters[attacking, rows]
        defenders = self.skaters[defending, rows]
        empty_net = 1 - self.goalie_in[defending, rows]

        strength_changed = (np.diff(np.nan_to_num(self.skaters), prepend=0) != 0).any(axis=0)
        # Up to the play before: a change first seen on the shot itself may be the result of a goal.
        previous_rows = np.maximum(rows - 1, self.period_start[rows])
        last_change = self._find_last_in_period(strength_changed, previous_rows)
        manpower = build_categorical(
            "manpower", defenders == attackers, defenders < attackers, defenders > attackers, empty_net == 1
        )
        return {
            "attackers": attackers,
            "defenders": defenders,
            "empty_net": empty_net,
            "extra_attacker": 1 - self.goalie_in[attacking, rows],
            "strength_seconds": self.seconds[rows] - self.seconds[last_change],
            "manpower": manpower,
        }

    def build_sequence_columns(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns derived from the plays before the shots at `rows`, such as `rebound` and `rush`.

        `travel` and `turn` are the feet and degrees that the puck moved since the previous play. `pressure` is the
        shooting team's attempt differential since the last faceoff, and `lead` is its goal differential.
        """
        previous_play = self._get_previous_play(rows)
        is_one_on_goalie = self.skaters[:, rows].sum(axis=0) == 1
        # Older feeds give a penalty shot the strength of the stoppage, but no faceoff follows the call.
        follows_penalty = (
            (previous_play["kind"] == PENALTY) & (previous_play["own"] < 0) & (previous_play["seconds"] == 0)
        )
        is_penalty_shot = is_one_on_goalie | follows_penalty
        previous_play = {
            name: np.where(is_penalty_shot, np.nan, values) for name, values in previous_play.items()
        }

        x = self.x[rows]
        y = self.y[rows]
        seconds = self.seconds[rows]
        second_last_play = np.maximum(rows - 2, self.period_start[rows])
        last_faceoff = self._find_last_in_period(self.event_code == FACEOFF, rows)
        earlier_periods = (self.period[rows] - 1).astype(np.float32)
        return {f"last_{name}": values for name, values in previous_play.items()} | {
            "second_last_seconds": seconds - self.seconds[second_last_play],
            "penalty_shot": is_penalty_shot,
            "rebound": (previous_play["kind"] == SAVE)
            & (previous_play["own"] > 0)
            & (previous_play["seconds"] <= REBOUND_SECONDS),
            "rush": (previous_play["x"] < rink.BLUE_LINE) & (previous_play["seconds"] <= RUSH_SECONDS),
            "travel": np.hypot(x - previous_play["x"], y - previous_play["y"]),
            "turn": np.abs(
                rink.compute_bearing(x, y) - rink.compute_bearing(previous_play["x"], previous_play["y"])
            ),
            "faceoff_seconds": seconds - self.seconds[last_faceoff],
            "pressure": self._count_differential(self.is_attempt, last_faceoff, rows),
            "lead": self._count_differential(self.event_code == GOAL, self.game_start[rows], rows),
            "period_seconds": seconds - earlier_periods * PERIOD_SECONDS,
        }

    def _get_previous_play(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the attributes of the play before each of `rows`, or NaN for the first play of a period.

        `own` is 1 for the shooting team's play and -1 for the opponent's, and `seconds` is the elapsed time.
        """
        has_previous_play = rows > self.period_start[rows]
        previous_rows = np.where(has_previous_play, rows - 1, rows)
        own = np.where(self.is_home[previous_rows] == self.is_home[rows], 1, -1)
        attributes = {
            "kind": self.event_code[previous_rows],
            "own": own,
            "seconds": self.seconds[rows] - self.seconds[previous_rows],
            "x": own * self.x[previous_rows],  # each team's plays are recorded as if it attacked the same end
            "y": own * self.y[previous_rows],
        }
        return {
            name: np.where(has_previous_play, values, np.nan).astype(np.float32)
            for name, values in attributes.items()
        }

    def _find_last_in_period(self, flags: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the row of the last flagged play up to each of `rows`, or of its period's first play if later."""
        return np.maximum(_find_last_flagged_rows(flags)[rows], self.period_start[rows])

    def _count_differential(self, flags: np.ndarray, start_rows: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the shooting team's flagged plays minus the opponent's, over the rows in [`start_rows`, `rows`)."""
        home_sign = np.where(self.is_home, 1, -1)
        home_lead_before = np.append(0, np.cumsum(home_sign * flags))
        home_lead = home_lead_before[rows] - home_lead_before[start_rows]
        return (home_sign[rows] * home_lead).astype(np.float32)


def _find_last_flagged_rows(flags: np.ndarray) -> np.ndarray:
    """Return, for each play, the row of the last flagged play up to and including it."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), 0))
