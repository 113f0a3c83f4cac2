"""The public functions that change stored prices. Each then voids the advice that the change invalidates."""

import functools
import inspect
from collections.abc import Callable

from salad.betting.chain import list_entry_paths
from salad.betting.voids import void_advice
from salad.data.store import Store
from salad.importers.odds import downloads, files
from salad.utils.workspace import Workspace


def _add_voiding[**P, T](change_prices: Callable[P, T]) -> Callable[P, T]:
    """Return `change_prices`, which has a `home` parameter, followed by `void_advice`."""

    @functools.wraps(change_prices)
    def change_and_void(*args: P.args, **kwargs: P.kwargs) -> T:
        home = inspect.signature(change_prices).bind(*args, **kwargs).arguments.get("home")
        workspace = Workspace.from_home(home)
        if not list_entry_paths(workspace):
            return change_prices(*args, **kwargs)
        earlier = Store(workspace).load()
        result = change_prices(*args, **kwargs)
        with workspace.lock("ledger"):
            void_advice(workspace, earlier=earlier)
        return result

    return change_and_void


import_odds = _add_voiding(files.import_odds)
remove_odds = _add_voiding(files.remove_odds)
fetch_current_odds = _add_voiding(downloads.fetch_current_odds)
