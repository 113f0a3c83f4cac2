"""Times each page of a running app in a browser: `python -m benchmarks.pages http://127.0.0.1:8000 2024-01-13`."""

import argparse
import shutil
import time

from playwright.sync_api import Page, sync_playwright

from salad.web.pages import PAGES

# These disable Chromium's background network requests.
OFFLINE_CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
LINKED_PAGES = ("game", "team", "player")


def measure_load_seconds(tab: Page, url: str) -> tuple[float, float]:
    """Return the seconds until `url` is displayed, and until its deferred fragments are too."""
    start_time = time.perf_counter()
    tab.goto(url)
    tab.wait_for_selector("progress", state="detached", timeout=0)
    initial_seconds = time.perf_counter() - start_time
    tab.wait_for_function("!document.querySelector('.later')", timeout=0)
    return initial_seconds, time.perf_counter() - start_time


def main(url: str, date: str) -> None:
    """Print each page's cold and warm load times for the games of `date`."""
    queries = {name: f"?page={name}&date={date}&q=mcdavid" for name in PAGES}
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_CHROMIUM_FLAGS
        ).new_page()
        for name in PAGES:
            cold_seconds, complete_seconds = measure_load_seconds(tab, f"{url}/{queries[name]}")
            warm_seconds, _ = measure_load_seconds(tab, f"{url}/{queries[name]}")
            print(
                f"{name}: {cold_seconds:.1f} s cold ({complete_seconds:.1f} s complete), {warm_seconds:.1f} s warm"
            )
            if name == "tonight":
                for kind in LINKED_PAGES:
                    queries[kind] = tab.locator(f".card a[href*='page={kind}']").first.get_attribute("href")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the base URL of `salad serve`")
    parser.add_argument("date", help="a day with games")
    main(**vars(parser.parse_args()))
