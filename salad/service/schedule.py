"""The times at which a day's runs are due, and which of them may spend The Odds API's credits."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import pandas as pd

from salad.data.feeds.client import GAME_ODDS_CREDITS
from salad.hockey.calendar import LEAGUE_ZONE

MORNING_HOUR = 10  # in New York
MIN_MORNING_LEAD_TIME = pd.Timedelta(hours=2)
PREGAME_LEAD_TIME = pd.Timedelta(minutes=40)
CLOSING_LEAD_TIME = pd.Timedelta(minutes=15)
START_TOLERANCE = pd.Timedelta(minutes=5)  # games that start this close together share their runs
MIN_RETRY_DELAY = pd.Timedelta(minutes=5)


class Slot(NamedTuple):
    """A run that is due from `due_utc` until `expires_utc`. A higher `priority` gets credits first."""

    kind: Literal["morning", "pregame", "closing"]
    due_utc: pd.Timestamp
    expires_utc: pd.Timestamp
    priority: float


def get_league_time(day: pd.Timestamp, hour: int = 0) -> pd.Timestamp:
    """Return `hour` on `day` in New York, in UTC."""
    return (day + pd.Timedelta(hours=hour)).tz_localize(LEAGUE_ZONE).tz_convert("UTC")


def plan_slots(day: pd.Timestamp, start_times: pd.Series, first_run_utc: datetime) -> list[Slot]:
    """Return the slots of `day`, whose games have `start_times`, the morning's first.

    On the day of `first_run_utc` the morning begins no later than that, so a new user need not wait.
    """
    groups: list[list[pd.Timestamp]] = []
    for start in sorted(start_times.dropna()):
        if not groups or start - groups[-1][0] > START_TOLERANCE:
            groups.append([])
        groups[-1].append(start)

    morning_times = [get_league_time(day, MORNING_HOUR)]
    if groups:
        morning_times.append(groups[0][0] - MIN_MORNING_LEAD_TIME)
    if first_run_utc >= get_league_time(day):
        morning_times.append(pd.Timestamp(first_run_utc))
    morning_priority = max(map(len, groups), default=0) - 0.5
    end_of_day = get_league_time(day + pd.Timedelta(days=1))

    slots = [Slot("morning", min(morning_times), end_of_day, morning_priority)]
    for starts in groups:
        slots.append(Slot("pregame", starts[0] - PREGAME_LEAD_TIME, starts[-1], len(starts)))
        slots.append(Slot("closing", starts[0] - CLOSING_LEAD_TIME, starts[-1], len(starts) / 2))
    return slots


def get_due_time(slots: Sequence[Slot], now: pd.Timestamp) -> pd.Timestamp | None:
    """Return when the newest of the `slots` that are open at `now` became due, or None if none is open."""
    return max((slot.due_utc for slot in slots if slot.due_utc <= now < slot.expires_utc), default=None)


def is_retry_due(due_utc: datetime, attempted_utc: datetime | None, now: pd.Timestamp) -> bool:
    """Return whether to attempt a task that has been due since `due_utc`. The delay doubles with each failure."""
    if attempted_utc is None or not due_utc <= attempted_utc <= now:
        return True
    return now - attempted_utc >= max(MIN_RETRY_DELAY, attempted_utc - due_utc)


def can_spend_credits(
    slots: Sequence[Slot], now: pd.Timestamp, remaining_credits: int, purchases: Sequence[datetime]
) -> bool:
    """Return whether to request The Odds API's prices at `now`, given the times of today's earlier `purchases`.

    Each remaining day of the month gets an equal share of the credits, which goes to its slots by priority.
    """
    unserved = [
        slot for slot in slots if now < slot.expires_utc and all(time < slot.due_utc for time in purchases)
    ]
    today = now.tz_convert(LEAGUE_ZONE)
    remaining_days = today.days_in_month - today.day + 1
    affordable_count = remaining_credits // GAME_ODDS_CREDITS
    allowance = round((affordable_count + len(purchases)) / remaining_days) - len(purchases)
    funded = sorted(unserved, key=lambda slot: -slot.priority)[: max(allowance, 0)]
    return any(slot.due_utc <= now for slot in funded)
