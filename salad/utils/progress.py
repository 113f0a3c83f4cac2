"""Progress reports on stderr: a bar on a terminal, and an occasional line in a log."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta

LOG_INTERVAL_SECONDS = 30
log = logging.getLogger("salad")


def track_progress[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items`, showing how many are done and the time left if the `salad` logger is at INFO."""
    # These are slow to import, and a command whose results are cached tracks nothing.
    from rich.console import Console
    from rich.progress import track as track_with_bar

    console = Console(stderr=True)
    # The web app works in other threads and shows the logged lines, so it must not get a bar.
    in_main_thread = threading.current_thread() is threading.main_thread()
    if in_main_thread and console.is_terminal and log.isEnabledFor(logging.INFO):
        yield from track_with_bar(items, description, total=total, console=console, transient=True)
    else:
        yield from _track_in_log(items, description, total)


def _track_in_log[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield `items`, logging how many are done at most once in `LOG_INTERVAL_SECONDS`."""
    start_time = time.monotonic()
    last_log_time = start_time
    for completed_count, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - last_log_time > LOG_INTERVAL_SECONDS:
            seconds_per_item = (now - start_time) / completed_count
            time_left = timedelta(seconds=round(seconds_per_item * (total - completed_count)))
            log.info("%s: %d of %d, about %s left", description, completed_count, total, time_left)
            last_log_time = now
