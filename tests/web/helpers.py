"""Helpers of the browser tests. In the small league, today's games are BUF at CHI and then CGY at ANA."""

import re
from urllib.parse import parse_qs

import pandas as pd
from playwright.sync_api import expect

from salad.hockey import calendar
from salad.web.page import render_page
from salad.web.request import PageRequest
from tests.small_league import (
    DAY,
    TODAY,
    build_moneylines,
    get_frames,
    merge_frames,
    run_forecast,
    set_clock,
    truncate_frames,
)

EARLY_GAME_ID = 2022020032
LATE_GAME_ID = 2022020031
PREVIOUS_GAME_ID = 2022020030
GOALIE_ID = 1000180
SKATER_ID = 1000167
DESKTOP = {"width": 1280, "height": 600}
PHONE = {"width": 360, "height": 700}
NULL_VALUE_PATTERN = re.compile(r"\b(nan|NaN|NaT|inf|None(?! is))\b|(<|&lt;)NA")
# Finds elements that overflow horizontally outside a scroll container, hidden table cells, and the headings of
# main columns that start off screen.
FIND_CLIPPED_ELEMENTS_JS = """() => {
    const boxes = [...document.querySelectorAll('html, section')].filter(box => box.scrollWidth > box.clientWidth + 1);
    const cells = [...document.querySelectorAll('th, td')].filter(cell => getComputedStyle(cell).display == 'none');
    const headings = [...document.querySelectorAll('th')].filter(heading =>
        /^(Gap|Made|PTS|P|Cup|Strength|WAR|Edge|Profit)$/.test(heading.innerText.trim())
        && heading.getBoundingClientRect().right > innerWidth);
    return [...boxes, ...cells, ...headings].map(element => element.textContent.trim().slice(0, 60));
}"""


def assert_no_errors_or_nulls(html, url):
    """Assert that `html` has no error section and no printed null, such as NaN or None."""
    assert 'class="problem"' not in html, url
    assert not NULL_VALUE_PATTERN.search(re.sub('base64,[^"]*', "", html)), url


def render_checked_page(data, url):
    """Render and check `url` without a server or browser, and return its HTML without deferred fragments."""
    html = render_page(PageRequest(data, parse_qs(url.removeprefix("?"))))
    assert_no_errors_or_nulls(html, url)
    return html


def load_page(page, url):
    """Navigate to `url`, wait for the deferred fragments, and return the page's text."""
    page.goto(url)
    expect(page.locator(".later, progress")).to_have_count(0)
    return page.locator("main").inner_text()


def assert_no_overflow(page):
    original_size = page.viewport_size
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        assert page.evaluate(FIND_CLIPPED_ELEMENTS_JS) == [], (page.url, size)
    page.set_viewport_size(original_size)


def type_date(page, day):
    """Type a date key by key into the date picker, and press Enter."""
    page.get_by_label("Date", exact=True).focus()
    page.keyboard.type(f"{day:%m%d%Y}", delay=15)
    with page.expect_event("load"):
        page.keyboard.press("Enter")


def submit_search(page, text):
    """Type into the search box, press Enter, and return the results' texts."""
    page.get_by_label("Search").clear()
    page.keyboard.type(text)
    with page.expect_event("load"):
        page.keyboard.press("Enter")
    return page.locator(".results p:visible").all_inner_texts()


def store_value_quote(book="<b>a</b>"):
    """Store a quote from `book` for the early game with enough edge for a stake on CHI."""
    p_home = run_forecast(what_if=True).p_home[0]
    quote = {"game_id": EARLY_GAME_ID, "book": book, "quoted_utc": calendar.now()} | build_moneylines(
        p_home - 0.08
    )
    merge_frames(quotes=pd.DataFrame([quote]))


def advance_days(monkeypatch, days=1):
    """Store the results of the next `days` days, and advance the clock by as many."""
    merge_frames(**truncate_frames(get_frames(), TODAY + days * DAY))
    set_clock(monkeypatch, TODAY + days * DAY)
