import shutil
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from benchmarks.pages import OFFLINE_CHROMIUM_FLAGS
from salad.web.app_state import AppState
from salad.web.server import create_app
from tests.conftest import TINY
from tests.small_league import morning, trained_home  # noqa: F401 (fixtures)
from tests.web.helpers import DESKTOP, PHONE

TIMEOUT_MS = 60_000  # allows for a loaded machine; a passing test never reaches it
# A polling reload would race with a test's own navigation, so interval callbacks run only on `runIntervals()`.
MANUAL_INTERVALS_JS = """
    const intervalCallbacks = [];
    window.setInterval = (callback, _, ...values) => intervalCallbacks.push(() => callback(...values));
    window.runIntervals = () => Promise.all(intervalCallbacks.map((callback) => callback()));
"""
expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture
def app():
    """A function that starts an in-process server, which shares the test's clock, and returns its URL."""
    servers = []

    def start_server(home=None, data=None):
        listener = socket.create_server(("127.0.0.1", 0))
        application = create_app(data or AppState(TINY, home))
        server = uvicorn.Server(uvicorn.Config(application, log_level="warning", ws="none", lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        servers.append((server, thread))
        return f"http://127.0.0.1:{listener.getsockname()[1]}/"

    yield start_server
    for server, thread in servers:
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE_CHROMIUM_FLAGS).new_context(
            locale="en-US"
        )


@pytest.fixture
def tab(browser):
    """A tab that fails its test on a script error or a request to anything but the app."""
    errors = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "file:")):
            errors.append(request.url)

    tab = browser.new_page()
    tab.add_init_script(MANUAL_INTERVALS_JS)
    tab.set_default_timeout(TIMEOUT_MS)
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", check_request)
    yield tab
    tab.close()
    assert not errors


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def page(tab, request):
    """The tab, parametrised by desktop and phone viewport."""
    tab.set_viewport_size(request.param)
    return tab
