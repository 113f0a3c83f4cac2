"""A discrete-event simulator of games, with exponentially distributed intervals between events."""

from typing import NamedTuple

import numpy as np
from numba import njit

from salad.data.simulated import layout
from salad.data.simulated.game_mechanics import (
    BENCH_DTYPE,
    count_defencemen,
    draw_index,
    draw_shot,
    draw_skater,
    update_benches,
)
from salad.data.simulated.layout import (
    AWAY,
    BLOCK,
    FACEOFF,
    GIVEAWAY,
    GOAL,
    HIT,
    HOME,
    NO_PLAYER,
    PENALTY,
    SHOT,
    TAKEAWAY,
)
from salad.hockey.rink import END_SPOT, NEUTRAL_SPOT
from salad.hockey.rules import (
    MINOR_SECONDS,
    OVERTIME_SECONDS,
    PERIOD_SECONDS,
    REGULATION_PERIODS,
    REGULATION_SECONDS,
    SKATERS_DRESSED,
)

# What one side does in an hour at even strength. SHOT is any attempt, and FACEOFF any other whistle.
_HOURLY_RATES = {SHOT: 50.0, FACEOFF: 20.5, HIT: 23.5, GIVEAWAY: 8.7, TAKEAWAY: 7.4, PENALTY: 4.2}
_KINDS = np.array(list(_HOURLY_RATES))
_RATES_PER_SECOND = np.array(list(_HOURLY_RATES.values())) / 3600
_SHOT_KIND = list(_HOURLY_RATES).index(SHOT)
_PENALTY_KIND = list(_HOURLY_RATES).index(PENALTY)

# Changes to the log of a side's rate of shot attempts.
_THREE_ON_THREE_LOG_RATE = 0.3
_LOG_RATE_PER_GOAL_BEHIND = 0.04  # doubled in the third period
_MAX_SCORE_EFFECT_GOALS = 2
_LOG_RATE_PER_EXTRA_SKATER = 0.6
_LOG_RATE_LOSS_PER_MISSING_SKATER = 1.3
_EMPTY_NET_LOG_RATE_LOSS = 0.3
_LATE_TIE_LOG_RATE_LOSS = 0.2  # both sides play for overtime
_LATE_SECONDS = 600

# Changes to the log odds that a shot scores.
_THREE_ON_THREE_LOGIT = 0.75
_EXTRA_SKATER_LOGIT = 0.35

_REBOUND_PROBABILITY = 0.09
_MAX_REBOUND_SECONDS = 3
_FIRST_ASSIST_PROBABILITY = 0.94
_SECOND_ASSIST_PROBABILITY = 0.8
# Before the third period, the backup may relieve a goalie who has allowed this many goals and trails by this many.
_RELIEF_GOALS = 4
_RELIEF_DEFICIT = 3
_RELIEF_PROBABILITY = 0.35

# Plays other than shots and faceoffs happen anywhere within these feet of centre ice.
_PLAY_HALF_LENGTH = 95
_PLAY_HALF_WIDTH = 40
_MAX_GAME_SECONDS = 9 * PERIOD_SECONDS
_BUFFER_PLAYS_PER_GAME = 400  # plays, well above the average game's
_MAX_PLAYS_PER_GAME = 2000  # plays, above the longest game's


class PlayedBatch(NamedTuple):
    """The plays, ice times and results of a batch of simulated games."""

    plays: np.ndarray
    """A row for each play of every game, with the columns that `layout` names."""
    skater_seconds: np.ndarray
    """Ice time by game, side and slot."""
    goalie_seconds: np.ndarray
    """Ice time by game, side and goalie."""
    score: np.ndarray
    """Goals by game and side, including the one that a shootout's winner is given."""
    decided_in: np.ndarray


def play_games(
    traits: np.ndarray,
    goalies: np.ndarray,
    shot_log_rates: np.ndarray,
    playoff: bool,
    home_wins: np.ndarray,
    rng: np.random.Generator,
) -> PlayedBatch:
    """Simulate games by rejection sampling, repeating each until its winner matches `home_wins`.

    This preserves the caller's win probabilities exactly. Arrays are indexed by game and side, and `traits` also by
    trait and slot. `goalies` is subtracted from the log odds of a goal, and `shot_log_rates` is added to the log of a
    side's shot rate.
    """
    game_count = len(home_wins)
    plays = np.empty(
        (game_count * _BUFFER_PLAYS_PER_GAME + _MAX_PLAYS_PER_GAME, layout.PLAY_COLUMN_COUNT), np.int16
    )
    skater_seconds = np.zeros((game_count, 2, SKATERS_DRESSED), int)
    goalie_seconds = np.zeros((game_count, 2, 2), int)
    score = np.zeros((game_count, 2), int)
    decided_in = []
    rows_used = 0
    for game, winner in enumerate(np.where(home_wins, HOME, AWAY)):
        game_plays = plays[rows_used : rows_used + _MAX_PLAYS_PER_GAME]
        while score[game, winner] <= score[game, 1 - winner]:
            play_count = _play_game(
                traits[game],
                goalies[game],
                shot_log_rates[game],
                playoff,
                rng,
                game_plays,
                skater_seconds[game],
                goalie_seconds[game],
                score[game],
            )
            is_tied = score[game, HOME] == score[game, AWAY]
            if is_tied and not playoff:
                score[game, rng.integers(2)] += 1
        game_plays[:play_count, layout.GAME] = game
        went_to_overtime = game_plays[play_count - 1, layout.PERIOD] > REGULATION_PERIODS
        decided_in.append("SO" if is_tied else "OT" if went_to_overtime else "REG")
        rows_used += play_count
    return PlayedBatch(plays[:rows_used], skater_seconds, goalie_seconds, score, np.array(decided_in))


@njit(cache=True)
def _play_game(
    traits: np.ndarray,
    goalies: np.ndarray,
    shot_log_rates: np.ndarray,
    playoff: bool,
    rng: np.random.Generator,
    plays: np.ndarray,
    skater_seconds: np.ndarray,
    goalie_seconds: np.ndarray,
    score: np.ndarray,
) -> int:
    """Simulate one game without a shootout into the last four arrays, and return the number of plays."""
    skater_seconds[:] = 0
    goalie_seconds[:] = 0
    score[:] = 0
    weights = np.exp(traits)
    benches = np.zeros(2, BENCH_DTYPE)
    on_ice = np.zeros((2, layout.MAX_ON_ICE), np.int64)
    rates = np.zeros(2 * len(_KINDS))
    end = _MAX_GAME_SECONDS if playoff else REGULATION_SECONDS + OVERTIME_SECONDS
    now = int(np.int64(0))  # a bare 0 would make numba compile the helpers twice
    play_count = 0
    faceoff_is_due = True
    rebound_side = NO_PLAYER
    while now < end and (now < REGULATION_SECONDS or score[HOME] == score[AWAY]):
        period = now // PERIOD_SECONDS + 1
        period_end = period * PERIOD_SECONDS
        three_on_three = period > REGULATION_PERIODS and not playoff
        next_change = update_benches(benches, on_ice, score, now, min(period_end, end), three_on_three, rng)

        is_rebound = rebound_side != NO_PLAYER
        if faceoff_is_due:
            event = FACEOFF
            side = HOME
            interval = 0
        elif is_rebound:
            event = SHOT
            side = rebound_side
            interval = 1 + int(_MAX_REBOUND_SECONDS * rng.random())
        else:
            _update_rates(rates, benches, on_ice, traits, shot_log_rates, score, now, three_on_three)
            kind, side = divmod(draw_index(rates, rng), 2)
            event = _KINDS[kind]
            interval = 1 + int(-np.log(1 - rng.random()) / rates.sum())
        rebound_side = NO_PLAYER

        elapsed = min(interval, next_change - now)
        _add_ice_time(skater_seconds, goalie_seconds, benches, on_ice, elapsed)
        now += elapsed
        faceoff_is_due = now == period_end
        if faceoff_is_due or elapsed < interval:  # a period end or line change came first, so resample
            continue

        if event == FACEOFF:
            side = _draw_faceoff_winner(benches, weights, rng)
        opponent = 1 - side
        play = plays[play_count]
        _initialise_play(play, period, now, event, side, benches, on_ice, rng)
        player = draw_skater(
            on_ice[side], weights[side, _get_event_trait(event)], (NO_PLAYER, NO_PLAYER), rng
        )
        play[layout.PLAYER] = player
        if event == SHOT:
            logit_offset = (
                traits[side, layout.FINISHING, player] - goalies[opponent, benches[opponent]["goalie"]]
            )
            if three_on_three:
                logit_offset += _THREE_ON_THREE_LOGIT
            elif benches[side]["skaters"] > benches[opponent]["skaters"]:
                logit_offset += _EXTRA_SKATER_LOGIT
            draw_shot(play, logit_offset, is_rebound, benches[opponent]["net"] == NO_PLAYER, rng)
            event = play[layout.EVENT]
        if event in (BLOCK, HIT, PENALTY):
            play[layout.OPPONENT] = draw_skater(
                on_ice[opponent], weights[opponent, layout.DEFENCE], (NO_PLAYER, NO_PLAYER), rng
            )

        if event == FACEOFF:
            at_centre = now % PERIOD_SECONDS == 0 or plays[play_count - 1, layout.EVENT] == GOAL
            _finish_faceoff(play, at_centre, benches, on_ice)
        elif event == SHOT and rng.random() < _REBOUND_PROBABILITY:
            rebound_side = side
        elif event == PENALTY:
            _start_penalty(benches, side, player, now)
        elif event == GOAL:
            score[side] += 1
            _draw_assists(play, on_ice[side], weights[side, layout.PASSING], rng)
            _apply_goal_effects(benches, score, side, period, now, rng)
        faceoff_is_due = event in (PENALTY, GOAL)
        play_count += 1
    return play_count


@njit(cache=True)
def _update_rates(
    rates: np.ndarray,
    benches: np.ndarray,
    on_ice: np.ndarray,
    traits: np.ndarray,
    shot_log_rates: np.ndarray,
    score: np.ndarray,
    now: int,
    three_on_three: bool,
) -> None:
    """Write each side's events per second of each kind into `rates`, given `on_ice`, `score` and `now`."""
    seconds_left = REGULATION_SECONDS - now
    score_effect_multiplier = 2 if 0 < seconds_left <= PERIOD_SECONDS else 1
    for side in range(2):
        opponent = 1 - side
        deficit = max(-_MAX_SCORE_EFFECT_GOALS, min(_MAX_SCORE_EFFECT_GOALS, score[opponent] - score[side]))
        log_rate = (
            shot_log_rates[side]
            + _THREE_ON_THREE_LOG_RATE * three_on_three
            + _LOG_RATE_PER_GOAL_BEHIND * deficit * score_effect_multiplier
        )

        advantage = benches[side]["skaters"] - benches[opponent]["skaters"]
        if advantage > 0:
            log_rate += _LOG_RATE_PER_EXTRA_SKATER * advantage
        elif benches[opponent]["net"] == NO_PLAYER:
            log_rate += _EMPTY_NET_LOG_RATE_LOSS * advantage
        else:
            log_rate += _LOG_RATE_LOSS_PER_MISSING_SKATER * advantage
        if deficit == 0 and 0 < seconds_left < _LATE_SECONDS:
            log_rate -= _LATE_TIE_LOG_RATE_LOSS
        for index in range(benches[side]["skaters"]):
            log_rate += traits[side, layout.OFFENCE, on_ice[side, index]]
        for index in range(benches[opponent]["skaters"]):
            log_rate -= traits[opponent, layout.DEFENCE, on_ice[opponent, index]]

        for kind in range(len(_KINDS)):
            rates[2 * kind + side] = _RATES_PER_SECOND[kind]
        rates[2 * _SHOT_KIND + side] *= np.exp(log_rate)
        if benches[side]["penalty_ends_at"] > now:
            rates[2 * _PENALTY_KIND + side] = 0  # one player in the box at a time


@njit(cache=True)
def _add_ice_time(
    skater_seconds: np.ndarray,
    goalie_seconds: np.ndarray,
    benches: np.ndarray,
    on_ice: np.ndarray,
    seconds: int,
) -> None:
    """Add `seconds` to `skater_seconds` and `goalie_seconds` for every player on the ice."""
    for side in range(2):
        for index in range(benches[side]["skaters"]):
            skater_seconds[side, on_ice[side, index]] += seconds
        if benches[side]["net"] != NO_PLAYER:
            goalie_seconds[side, benches[side]["net"]] += seconds


@njit(cache=True)
def _draw_faceoff_winner(benches: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> int:
    """Sample the side that wins a faceoff, in proportion to the `weights` of the two centres."""
    home_skill = weights[HOME, layout.DRAWS, layout.LINE_SIZE * benches[HOME]["line"]]
    away_skill = weights[AWAY, layout.DRAWS, layout.LINE_SIZE * benches[AWAY]["line"]]
    return HOME if rng.random() * (home_skill + away_skill) < home_skill else AWAY


@njit(cache=True)
def _get_event_trait(event: int) -> int:
    """Return the index of the trait that weights the sampling of the skater for `event`."""
    if event == SHOT:
        return layout.SHOOTING
    return layout.HITTING if event in (HIT, PENALTY) else layout.DEFENCE


@njit(cache=True)
def _initialise_play(
    play: np.ndarray,
    period: int,
    now: int,
    event: int,
    side: int,
    benches: np.ndarray,
    on_ice: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Write the common fields into `play`: time, `event`, `side`, random coordinates and players on the ice."""
    play[:] = NO_PLAYER
    play[layout.PERIOD] = period
    play[layout.SECONDS] = now
    play[layout.EVENT] = event
    play[layout.SIDE] = side
    play[layout.X] = int(2 * _PLAY_HALF_LENGTH * rng.random()) - _PLAY_HALF_LENGTH
    play[layout.Y] = int(2 * _PLAY_HALF_WIDTH * rng.random()) - _PLAY_HALF_WIDTH
    for team in range(2):
        play[layout.NETS + team] = benches[team]["net"]
        for index in range(layout.MAX_ON_ICE):
            play[layout.ON_ICE + team * layout.MAX_ON_ICE + index] = on_ice[team, index]


@njit(cache=True)
def _finish_faceoff(play: np.ndarray, at_centre: bool, benches: np.ndarray, on_ice: np.ndarray) -> None:
    """Assign the faceoff in `play` to each side's first forward, and snap its coordinates to a faceoff spot."""
    winner = play[layout.SIDE]
    loser = 1 - winner
    play[layout.PLAYER] = on_ice[winner, count_defencemen(benches[winner]["skaters"])]
    play[layout.OPPONENT] = on_ice[loser, count_defencemen(benches[loser]["skaters"])]
    if at_centre:
        play[layout.X] = 0
        play[layout.Y] = 0
    else:
        x, y = END_SPOT if abs(play[layout.X]) > NEUTRAL_SPOT[0] else NEUTRAL_SPOT
        play[layout.X] = x if play[layout.X] > 0 else -x
        play[layout.Y] = y if play[layout.Y] > 0 else -y


@njit(cache=True)
def _start_penalty(benches: np.ndarray, side: int, player: int, now: int) -> None:
    """Record a minor penalty to `player` of `side` at `now`, and schedule a line change for both sides."""
    benches[side]["penalised"] = player
    benches[side]["penalty_ends_at"] = now + MINOR_SECONDS
    benches[HOME]["change_at"] = now
    benches[AWAY]["change_at"] = now


@njit(cache=True)
def _draw_assists(
    play: np.ndarray, on_ice: np.ndarray, passing: np.ndarray, rng: np.random.Generator
) -> None:
    """Sample up to two assists into `play` from the scorer's teammates in `on_ice`, weighted by `passing`."""
    if rng.random() < _FIRST_ASSIST_PROBABILITY:
        scorer = int(play[layout.PLAYER])
        first = draw_skater(on_ice, passing, (scorer, NO_PLAYER), rng)
        play[layout.ASSIST1] = first
        if rng.random() < _SECOND_ASSIST_PROBABILITY:
            play[layout.ASSIST2] = draw_skater(on_ice, passing, (scorer, first), rng)


@njit(cache=True)
def _apply_goal_effects(
    benches: np.ndarray, score: np.ndarray, side: int, period: int, now: int, rng: np.random.Generator
) -> None:
    """End any power play of the scoring `side`, and sample whether the opposing goalie is replaced."""
    opponent = 1 - side
    if benches[side]["penalty_ends_at"] <= now:
        benches[opponent]["penalty_ends_at"] = 0
    is_large_lead = score[side] >= max(_RELIEF_GOALS, score[opponent] + _RELIEF_DEFICIT)
    if period < REGULATION_PERIODS and is_large_lead and rng.random() < _RELIEF_PROBABILITY:
        benches[opponent]["goalie"] = layout.BACKUP
