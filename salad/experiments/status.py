"""`salad status`, which reports what a workspace holds, `salad clear-cache` and `salad clear-problems`."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import pyarrow.compute as pc

from salad.cache import BYTES_PER_GB, Cache
from salad.data.store import Store, get_getting_started_hint
from salad.data.tables import Tables, missing_results
from salad.hockey import calendar
from salad.hockey.calendar import IDS_PER_SEASON
from salad.training.model_files import read_latest_model_metadata
from salad.utils.hashing import get_library_versions
from salad.utils.workspace import Home, Workspace

MAX_LISTED_REJECTIONS = 20
# For each kind of data, a table and a column. A game has that data if the column is known in one of its rows.
COVERAGE = {
    "games": ("games", "game_id"),
    "scheduled": ("schedule", "game_id"),
    "box_scores": ("skaters", "game_id"),
    "plays": ("events", "game_id"),
    "shot_places": ("events", "x"),
    "on_ice": ("events", "home_on_ice"),
    "odds": ("book_prices", "game_id"),
    "stars": ("games", "star1_id"),
}


class Status(NamedTuple):
    """A report on a workspace: how much data it has for each season, and how fresh its results and model are."""

    coverage: pd.DataFrame
    """For each season, the number of games that have each kind of data."""
    notes: dict[str, str]
    """Lines of text by label: the directory, results, next game, model, cache and any problems."""


def status(home: Home = None) -> Status:
    """Report the data that a workspace holds, its freshness and problems, and the most recently used model.

    Parameters
    ----------
    home : path-like, optional
        The workspace directory. Defaults to `SALAD_HOME`, then to the user data directory.

    Returns
    -------
    Status
        A named tuple. `coverage` is a DataFrame with one row for each `season` and the game counts `games`,
        `scheduled`, `box_scores`, `plays`, `shot_places`, `on_ice`, `odds` and `stars`. `notes` maps labels to
        lines of text. It has `Rejected` if games failed validation, and `Damaged` if store files are corrupt.

    Examples
    --------
    >>> coverage, notes = salad.status()
    >>> list(coverage)[:3], "Damaged" in notes
    (['season', 'games', 'scheduled'], False)
    """
    workspace = Workspace.from_home(home)
    tables = Store(workspace).load()
    notes = {"Workspace": str(workspace.root)}
    if tables.simulated:
        notes["Workspace"] += " (a simulated league)"
    if tables.seasons:
        notes |= _describe_freshness(tables)
    else:
        notes["Results"] = f"none. {get_getting_started_hint(Workspace.from_home(home))}"
    notes["Model"] = _describe_model(workspace)
    notes["Cache"] = f"{Cache.from_workspace(workspace).get_size_bytes() / BYTES_PER_GB:.1f} GB"
    return Status(_count_coverage(tables), notes | _describe_problems(tables))


def clear_cache(home: Home = None) -> int:
    """Empty the workspace's cache. Tables, models, the ledger and runs are kept.

    Parameters
    ----------
    home : path-like, optional
        The workspace directory. Defaults to `SALAD_HOME`, then to the user data directory.

    Returns
    -------
    int
        The number of bytes freed.

    Examples
    --------
    >>> freed_bytes = salad.clear_cache()
    >>> salad.clear_cache()
    0
    """
    cache = Cache.from_workspace(Workspace.from_home(home))
    size = cache.get_size_bytes()
    cache.clear()
    return size


def clear_problems(home: Home = None) -> int:
    """Forget the rejected games and delete the damaged store files that `status` lists.

    This accepts the loss of rows that no source can restore. The next sync retries the rejected games at once.

    Parameters
    ----------
    home : path-like, optional
        The workspace directory. Defaults to `SALAD_HOME`, then to the user data directory.

    Returns
    -------
    int
        The number of rejections and damaged files that were cleared.

    Examples
    --------
    >>> salad.clear_problems()
    0
    """
    store = Store(Workspace.from_home(home))
    tables = store.load()
    store.update(lambda stored: replace(stored, rejections=(), damaged_files=()))
    return len(tables.rejections) + len(tables.damaged_files)


def _describe_problems(tables: Tables) -> dict[str, str]:
    """Return the status lines for damaged store files and rejected games."""
    notes = {}
    if tables.damaged_files:
        summary = (
            "the rows of these store files are missing. Sync or import them again, or accept the loss with "
            "`salad clear-problems`."
        )
        notes["Damaged"] = "\n  ".join([summary, *(file.file_name for file in tables.damaged_files)])
    if tables.rejections:
        game_count = len({each.game_id for each in tables.rejections})
        lines = [f"{game_count} game(s) failed validation, and the invalid rows were left out."]
        # One example of each kind of failure comes first, so that a long run of one kind hides no other.
        by_kind = {(each.component, each.source): each for each in tables.rejections}
        listed = list(dict.fromkeys([*by_kind.values(), *reversed(tables.rejections)]))[
            :MAX_LISTED_REJECTIONS
        ]
        lines += [
            f"{each.game_id} {each.component} ({each.source}): {each.reason}" for each in sorted(listed)
        ]
        if unlisted_count := len(tables.rejections) - len(listed):
            lines.append(f"and {unlisted_count} more, in salad.load_tables().rejections")
        notes["Rejected"] = "\n  ".join(lines)
    return notes


def _count_coverage(tables: Tables) -> pd.DataFrame:
    """Count, for each season, the games that have each kind of data in `COVERAGE`."""
    games_by_season = {}
    for label, (table, column) in COVERAGE.items():
        rows = tables.read_arrow(table, columns=list({"game_id", column}))
        game_ids = pc.unique(rows["game_id"].filter(rows[column].is_valid())).to_pandas()
        games_by_season[label] = (game_ids // IDS_PER_SEASON).value_counts()
    counts = pd.DataFrame(games_by_season).fillna(0).astype(int)
    return counts.sort_index().reset_index(names="season")


def _describe_freshness(tables: Tables) -> dict[str, str]:
    """Return the status lines on the latest stored result and the next scheduled game."""
    last_result = tables.games["date"].max()
    notes = {"Results": f"through {last_result:%Y-%m-%d}"}
    if not tables.simulated:
        today = calendar.today()
        overdue = len(missing_results(tables, today))
        notes["Results"] += f", {(today - last_result).days} days ago; {overdue} scheduled games overdue"
    if len(tables.schedule):
        notes["Next game"] = f"{tables.schedule['date'].min():%Y-%m-%d}"
    return notes


def _describe_model(workspace: Workspace) -> str:
    """Return the status line on the stored model that was used most recently."""
    model = read_latest_model_metadata(workspace)
    if model is None:
        return "none. `salad train` or the next forecast makes one."
    training = f"{model['games']:,} games through {model['trained_through']}"
    note = f"{model['config']}, for season {model['season']}, from {training}"
    if model["libraries"] != get_library_versions():
        note += "; from other library versions, so it will be retrained"
    return note
