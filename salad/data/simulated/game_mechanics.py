"""The mechanics of a simulated game: sampling of skaters and shots, line changes, penalties and pulled goalies."""

import numpy as np
from numba import njit

from salad.data.simulated.layout import (
    BLOCK,
    DEFENCEMEN,
    EVENT,
    FORWARDS,
    GOAL,
    LINE_SIZE,
    MISS,
    NO_PLAYER,
    PAIR_SIZE,
    PLAYER,
    SHOT_TYPE,
    X,
    Y,
)
from salad.hockey.rink import GOAL_LINE
from salad.hockey.rules import FULL_STRENGTH, MIN_SKATERS_ON_ICE, OVERTIME_SKATERS, REGULATION_SECONDS

# For each of `SHOT_TYPES`: its effect on the log odds of a goal, and its share of near and of far shots.
_TYPE_LOGITS = np.array([0.0, 0.3, 0.35, -0.25, -0.15, -0.05, -0.8])
_NEAR_TYPE_SHARES = np.array([0.40, 0.11, 0.02, 0.19, 0.20, 0.05, 0.03])
_FAR_TYPE_SHARES = np.array([0.61, 0.18, 0.18, 0.02, 0.01, 0.0, 0.0])
_NEAR_FEET = 22

# The minimum and maximum distance of each kind of shot, in feet.
_REBOUND_FEET = (4, 20)
_EMPTY_NET_FEET = (15, 145)
_DEFENDER_FEET = (30, 70)
_FORWARD_FEET = (6, 56)
_FORWARD_SKEW = 1.15  # an exponent above 1 skews forwards' shots toward the net
_MAX_ANGLE_RADIANS = 1.45
_MAX_LATERAL_FEET = 40  # from the middle of the rink, which keeps a shot inside the boards
_ANGLE_UNIFORM_WIDTHS = (1.4, 0.6)  # their sum has a trapezoidal distribution

_DEFENDER_BLOCKED_SHARE = 0.36
_FORWARD_BLOCKED_SHARE = 0.22
# A block is recorded where it happened: this far from the net, plus this share of the shot's distance.
_BLOCK_FEET = 10
_BLOCK_DISTANCE_SHARE = 0.4
_MISSED_SHARE = 0.3  # of the unblocked shots that do not score

# The log odds of a goal.
_BASE_LOGIT = -1.0
_LOGIT_PER_FOOT = -0.05
_LOGIT_PER_RADIAN = -0.75
_REBOUND_LOGIT = 0.4
_EMPTY_NET_LOGIT = 1.8
_EMPTY_NET_LOGIT_PER_FOOT = -0.016


@njit(cache=True)
def draw_index(weights: np.ndarray, rng: np.random.Generator) -> int:
    """Sample an index into `weights`, with probability proportional to its weight."""
    remainder = rng.random() * weights.sum()
    for index in range(len(weights)):
        remainder -= weights[index]
        if remainder < 0:
            return index
    return 0


@njit(cache=True)
def draw_skater(
    on_ice: np.ndarray, weights: np.ndarray, excluded: tuple[int, int], rng: np.random.Generator
) -> int:
    """Sample a slot from `on_ice` with probability proportional to `weights`, except the `excluded` slots."""
    selected = NO_PLAYER
    total = 0.0
    for slot in on_ice:
        if slot != NO_PLAYER and slot != excluded[0] and slot != excluded[1]:
            total += weights[slot]
            if rng.random() * total <= weights[slot]:
                selected = slot
    return selected


@njit(cache=True)
def draw_shot(
    play: np.ndarray, logit_offset: float, rebound: bool, empty_net: bool, rng: np.random.Generator
) -> None:
    """Sample the coordinates, type and outcome of a shot attempt into `play`, which already has the shooter.

    `logit_offset` is added to the log odds of a goal, for the effects of shooter, goalie and strength state.
    """
    by_defenceman = play[PLAYER] >= FORWARDS
    distance = _draw_distance(by_defenceman, rebound, empty_net, rng)
    max_angle = min(_MAX_ANGLE_RADIANS, np.arcsin(min(1.0, _MAX_LATERAL_FEET / distance)))
    angle = max_angle * (
        _ANGLE_UNIFORM_WIDTHS[0] * rng.random() + _ANGLE_UNIFORM_WIDTHS[1] * rng.random() - 1
    )

    blocked_share = _DEFENDER_BLOCKED_SHARE if by_defenceman else _FORWARD_BLOCKED_SHARE
    if not rebound and rng.random() < blocked_share:
        play[EVENT] = BLOCK
        distance = min(distance, _BLOCK_FEET + _BLOCK_DISTANCE_SHARE * distance)
    else:
        shot_type = draw_index(_NEAR_TYPE_SHARES if distance < _NEAR_FEET else _FAR_TYPE_SHARES, rng)
        play[SHOT_TYPE] = shot_type
        if empty_net:
            logit = _EMPTY_NET_LOGIT + _EMPTY_NET_LOGIT_PER_FOOT * distance
        else:
            location_logit = _BASE_LOGIT + _LOGIT_PER_FOOT * distance + _LOGIT_PER_RADIAN * abs(angle)
            logit = location_logit + _TYPE_LOGITS[shot_type] + _REBOUND_LOGIT * rebound + logit_offset
        if rng.random() < 1 / (1 + np.exp(-logit)):
            play[EVENT] = GOAL
        elif empty_net or rng.random() < _MISSED_SHARE:
            play[EVENT] = MISS
    play[X] = np.rint(GOAL_LINE - distance * np.cos(angle))
    play[Y] = np.rint(distance * np.sin(angle))


@njit(cache=True)
def _draw_distance(by_defenceman: bool, rebound: bool, empty_net: bool, rng: np.random.Generator) -> float:
    """Sample a shot's distance from the net, in feet."""
    range_fraction = (rng.random() + rng.random()) / 2
    if rebound:
        min_distance, max_distance = _REBOUND_FEET
    elif empty_net:
        min_distance, max_distance = _EMPTY_NET_FEET
    elif by_defenceman:
        min_distance, max_distance = _DEFENDER_FEET
    else:
        min_distance, max_distance = _FORWARD_FEET
        range_fraction = rng.random() ** _FORWARD_SKEW
    return min_distance + (max_distance - min_distance) * range_fraction


# The state of one side. Times are seconds since the start of the game.
BENCH_DTYPE = np.dtype(
    [
        ("line", np.int64),  # the forward line on the ice
        ("pair", np.int64),  # the defence pair on the ice
        ("change_at", np.int64),
        ("penalised", np.int64),  # the slot of the last penalised skater
        ("penalty_ends_at", np.int64),
        ("goalie", np.int64),
        ("net", np.int64),  # that goalie, or NOBODY while the net is empty
        ("skaters", np.int64),  # how many are on the ice
    ]
)
LINE_SHARES = np.array([0.31, 0.275, 0.23, 0.185])
PAIR_SHARES = np.array([0.39, 0.335, 0.275])
_TOP_UNIT_PROBABILITY = 0.4  # that a change on the power play sends out the first line and pair
_MIN_SHIFT_SECONDS = 25
_SHIFT_RANGE_SECONDS = 40
_PULL_SECONDS_LEFT = np.array([0, 120, 190, 90])  # when the goalie is pulled, indexed by goal deficit


@njit(cache=True)
def update_benches(
    benches: np.ndarray,
    on_ice: np.ndarray,
    score: np.ndarray,
    now: int,
    until: int,
    three_on_three: bool,
    rng: np.random.Generator,
) -> int:
    """Apply the line changes that are due at `now`, and update `benches` and `on_ice` for both sides.

    Return the time of the next change, or `until` if that is earlier.
    """
    seconds_left = REGULATION_SECONDS - now
    for side in range(2):
        bench = benches[side]
        own_penalties = int(bench["penalty_ends_at"] > now)
        opponent_penalties = int(benches[1 - side]["penalty_ends_at"] > now)
        if now >= bench["change_at"]:
            top_unit = opponent_penalties > own_penalties and rng.random() < _TOP_UNIT_PROBABILITY
            bench["line"] = 0 if top_unit else draw_index(LINE_SHARES, rng)
            bench["pair"] = 0 if top_unit else draw_index(PAIR_SHARES, rng)
            bench["change_at"] = now + _MIN_SHIFT_SECONDS + int(_SHIFT_RANGE_SECONDS * rng.random())

        deficit = score[1 - side] - score[side]
        pulled = 0 < deficit < len(_PULL_SECONDS_LEFT) and 0 < seconds_left <= _PULL_SECONDS_LEFT[deficit]
        bench["net"] = NO_PLAYER if pulled else bench["goalie"]
        # At three on three, a penalty gives the other side a skater instead of taking one away.
        skater_count = (
            OVERTIME_SKATERS + opponent_penalties if three_on_three else FULL_STRENGTH - own_penalties
        )
        bench["skaters"] = skater_count + pulled
        penalised_slot = bench["penalised"] if own_penalties else NO_PLAYER
        _fill_on_ice(on_ice[side], bench["skaters"], bench["line"], bench["pair"], penalised_slot)

        until = min(until, bench["change_at"])
        if own_penalties:
            until = min(until, bench["penalty_ends_at"])
    return until


@njit(cache=True)
def count_defencemen(skater_count: int) -> int:
    """Return the number of defencemen among `skater_count` skaters. They come first in an `on_ice` row."""
    return 1 if skater_count == MIN_SKATERS_ON_ICE else PAIR_SIZE


@njit(cache=True)
def _fill_on_ice(on_ice: np.ndarray, skater_count: int, line: int, pair: int, penalised_slot: int) -> None:
    """Fill one side's `on_ice` row from `pair` and `line`, or the next units, without `penalised_slot`."""
    next_forward = LINE_SIZE * line
    next_defender = PAIR_SIZE * pair
    filled = 0
    on_ice[:] = NO_PLAYER
    while filled < skater_count:
        if filled < count_defencemen(skater_count):
            slot = FORWARDS + next_defender % DEFENCEMEN
            next_defender += 1
        else:
            slot = next_forward % FORWARDS
            next_forward += 1
        if slot != penalised_slot:
            on_ice[filled] = slot
            filled += 1
