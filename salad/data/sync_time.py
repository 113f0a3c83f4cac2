"""The time of the last successful sync. It is kept apart from the sync's state, which imports the HTTP clients."""

import pandas as pd

from salad.hockey import calendar
from salad.utils.workspace import Workspace, write_atomically

_FILE = "store/salad-synced.txt"


def write_sync_time(workspace: Workspace) -> None:
    """Record that the league's results and schedule were read just now."""
    write_atomically(workspace.root / _FILE, calendar.now().isoformat())


def read_sync_time(workspace: Workspace) -> pd.Timestamp:
    """Return the time of the last successful sync, or NaT if it is unknown."""
    try:
        return pd.to_datetime((workspace.root / _FILE).read_text(encoding="ascii"), utc=True)
    except FileNotFoundError, ValueError:
        return pd.NaT
