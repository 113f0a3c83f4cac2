"""When runs are due, and how credits are spread."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from salad.service.schedule import can_spend_credits, get_due_time, get_league_time, is_retry_due, plan_slots

DAY = pd.Timestamp("2022-11-06")  # daylight saving time ends
MINUTE = pd.Timedelta(minutes=1)
LONG_AGO = pd.Timestamp("2020-01-01", tz="UTC")


def plan_day(start_minutes, day=DAY, first_run_utc=LONG_AGO):
    """Return the slots for games that start `start_minutes` after noon in New York."""
    starts = pd.Series([get_league_time(day, 12) + minutes * MINUTE for minutes in start_minutes])
    return plan_slots(day, starts, first_run_utc)


@given(st.lists(st.integers(0, 660), min_size=1, max_size=16))
def test_every_game_has_slots_in_its_last_45_and_20_minutes(start_minutes):
    slots = plan_day(start_minutes)
    for minutes in start_minutes:
        start = get_league_time(DAY, 12) + minutes * MINUTE
        for kind, max_lead_time in {"pregame": 45 * MINUTE, "closing": 20 * MINUTE}.items():
            due_utc = get_due_time([slot for slot in slots if slot.kind == kind], start - MINUTE)
            assert start - max_lead_time <= due_utc < start


def test_morning_follows_new_york_time_early_games_and_first_run():
    assert plan_day([420], DAY - pd.Timedelta(days=1))[0].due_utc.hour == 14
    assert plan_day([420])[0].due_utc.hour == 15
    assert plan_day([-180])[0].due_utc == get_league_time(DAY, 7)
    assert plan_day([], first_run_utc=get_league_time(DAY, 5))[0].due_utc == get_league_time(DAY, 5)


def test_retry_delay_doubles():
    attempts = [LONG_AGO]
    for now in pd.date_range(LONG_AGO, periods=100, freq="min"):
        if is_retry_due(LONG_AGO, attempts[-1], now):
            attempts.append(now)
    assert [(time - LONG_AGO) / MINUTE for time in attempts] == [0, 5, 10, 20, 40, 80]


def test_attempt_in_the_future_does_not_delay_retry():
    assert is_retry_due(LONG_AGO, LONG_AGO + 1000 * MINUTE, LONG_AGO + MINUTE)


def run_day(day, start_minutes, credits):
    """Return the times of the purchases that `credits` allow on `day`. Each slot is retried once."""
    slots = plan_day(start_minutes, day)
    purchases = []
    for now in sorted(slot.due_utc + delay * MINUTE for slot in slots for delay in (0, 5)):
        if can_spend_credits(slots, now, credits - 3 * len(purchases), purchases):
            purchases.append(now)
    return purchases


@pytest.mark.parametrize("credits", [0, 50, 500])
def test_credits_are_spread_evenly_and_last_the_month(credits):
    counts = []
    for day in pd.date_range("2022-12-01", "2022-12-31"):
        counts.append(len(run_day(day, [420, 420, 480, 540, 600], credits - 3 * sum(counts))))
    assert sum(counts) == credits // 3 and np.ptp(counts) <= 1


def test_scarce_credits_go_to_the_largest_group_and_ample_ones_to_every_slot():
    last_day = pd.Timestamp("2022-12-31")
    assert run_day(last_day, [60, 420, 420, 600], 3) == [get_league_time(last_day, 19) - 40 * MINUTE]
    assert len(run_day(last_day, [60, 420, 420, 600], 20_000)) == 7
