"""Delivers the outbox through Apprise. Its URLs hold secrets, so errors name only a URL's position and service."""

import logging
import os
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from salad.data.feeds.client import suppress_urllib3_logs
from salad.hockey import calendar
from salad.service.state import Message, WatchState
from salad.utils.errors import InputError
from salad.utils.hashing import hash_values
from salad.utils.workspace import Workspace

if TYPE_CHECKING:
    from apprise import Apprise

URLS_VARIABLE = "SALAD_NOTIFY_URLS"
MAX_MESSAGE_AGE = pd.Timedelta(days=7)
MIN_REPORTED_DELAY = pd.Timedelta(minutes=10)
log = logging.getLogger("salad")


class Destination(NamedTuple):
    """One notification URL: a `digest` and a `label` that are safe to store and to log, and its client."""

    digest: str
    label: str
    client: Apprise


def load_destinations() -> list[Destination]:
    """Return a destination for each URL in `SALAD_NOTIFY_URLS`, or raise `InputError` if one is invalid."""
    text = os.environ.get(URLS_VARIABLE, "").strip()
    if not text:
        return []
    import apprise
    from apprise.utils.parse import parse_urls

    logging.getLogger("apprise").disabled = True  # its records quote URLs
    destinations = []
    for number, url in enumerate(dict.fromkeys(parse_urls(text)), start=1):
        client = apprise.Apprise()
        if not client.add(url):
            raise InputError(
                f"URL {number} in {URLS_VARIABLE} is not a valid Apprise URL, such as ntfys://ntfy.sh/TOPIC."
            )
        service = client[0]
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # a service may reject a long slate
            service.overflow_mode = apprise.OverflowMode.SPLIT
        destinations.append(Destination(hash_values(url), f"URL {number} ({service.service_name})", client))
    return destinations


def deliver_outbox(workspace: Workspace, state: WatchState, destinations: list[Destination]) -> list[str]:
    """Send each message to the `destinations` that lack it, and return the labels of those that failed.

    The state is saved after each delivery, so only a kill during a request can repeat a message.
    """
    failed_labels = set()
    for message in list(state.outbox):
        for destination in destinations:
            if destination.digest in message.delivered_to:
                continue
            if _send_message(message, destination):
                message.delivered_to.append(destination.digest)
                state.save(workspace)
            else:
                failed_labels.add(destination.label)
        if all(destination.digest in message.delivered_to for destination in destinations):
            state.outbox.remove(message)
        elif calendar.now() - message.created_utc > MAX_MESSAGE_AGE:
            log.warning("Dropped '%s', undelivered after %d days.", message.title, MAX_MESSAGE_AGE.days)
            state.outbox.remove(message)
    return sorted(failed_labels)


def _send_message(message: Message, destination: Destination) -> bool:
    """Return whether `destination` accepted `message`. A late message says so, since its prices may have moved."""
    body = message.body
    delay = calendar.now() - message.created_utc
    if delay >= MIN_REPORTED_DELAY:
        body = f"Delayed by {delay / pd.Timedelta(minutes=1):,.0f} min.\n{body}"
    with suppress_urllib3_logs():
        return bool(destination.client.notify(body, message.title, message.severity, body_format="text"))
