"""Renders the slowest pages in the background, so that a visitor finds their imports and results cached."""

import time
from contextlib import suppress

from salad.training.model_files import read_latest_model_metadata
from salad.web.app_state import AppState
from salad.web.page import render_page
from salad.web.pages import PAGES
from salad.web.request import PageRequest

POLL_SECONDS = 10
WARMED_PAGES = ("tonight", "player", "game", "team", "ratings", "search", "shots")


def keep_caches_warm(data: AppState) -> None:
    """Call `warm_caches` now and whenever the tables or the date change. Never returns."""
    warmed_version = None
    while True:
        with suppress(Exception):  # a real request will report the error
            version = data.get_tables_version()
            if version != warmed_version and read_latest_model_metadata(
                data.workspace
            ):  # else it would train one
                warmed_version = version
                warm_caches(data)
        time.sleep(POLL_SECONDS)


def warm_caches(data: AppState) -> None:
    """Render each of `WARMED_PAGES` with its last published id, and its deferred fragments."""
    for name in WARMED_PAGES:
        with suppress(Exception):
            *_, page_id = PAGES[name].published(PageRequest(data, {}))
            request = PageRequest(data, {"page": [name], PAGES[name].id_parameter: [str(page_id)]})
            render_page(request)
            for render_fragment in request.fragments.values():
                request.render_or_error(render_fragment)
