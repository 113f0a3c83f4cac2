"""Colours in both themes, and the labels of seasons."""

from itertools import permutations

import pytest

from salad.web.rendering import render_macro
from salad.web.team_colors import MIN_COLOR_DISTANCE, TEAM_COLORS, compute_color_distance, select_away_color
from tests.web.helpers import load_page

# Returns the lowest WCAG contrast ratio of any text on the page against its nearest opaque background.
MIN_CONTRAST_JS = """() => {
    const parse = color => color.match(/[\\d.]+/g).map(Number);
    const getLuminance = color => parse(color).slice(0, 3)
        .map((value, index) => [0.2126, 0.7152, 0.0722][index] * (value / 255) ** 2.2).reduce((a, b) => a + b);
    const getBackground = element => {
        const color = getComputedStyle(element).backgroundColor;
        return parse(color).length == 3 ? color : getBackground(element.parentElement);
    };
    const hasText = element => [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim());
    return Math.min(...[...document.querySelectorAll('body *')].filter(hasText).map(element => {
        const [one, other] = [getComputedStyle(element).color, getBackground(element)].map(getLuminance);
        return (Math.max(one, other) + 0.05) / (Math.min(one, other) + 0.05);
    }));
}"""


def test_every_matchup_has_distinguishable_colors():
    for away, home in permutations([*TEAM_COLORS, "NEW"], 2):
        home_color = TEAM_COLORS.get(home, "#5c6977")
        assert compute_color_distance(select_away_color(away, home), home_color) >= MIN_COLOR_DISTANCE
    assert select_away_color("TOR", "DET") == TEAM_COLORS["TOR"]
    assert select_away_color("TOR", "TBL") != TEAM_COLORS["TOR"]


@pytest.mark.parametrize(
    ("years", "label"),
    [
        ("2022-2023", "2022-23 to 2023-24"),
        ("2023-2023", "2023-24"),
        ("2010-2011,2015", "2010-11 to 2011-12, 2015-16"),
        (2023, "2023-24"),
        ("", ""),
    ],
)
def test_season_ranges_name_both_seasons(years, label):
    assert render_macro("chart_macros.html", "render_seasons", {}, {"years": years}) == label


@pytest.mark.slow
def test_theme_follows_system_and_text_is_legible(morning, app, page):
    load_page(page, app())
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(MIN_CONTRAST_JS) > 4
        bar_colors = page.locator(".split i").evaluate_all(
            "bars => bars.map(bar => getComputedStyle(bar).backgroundColor)"
        )
        assert bar_colors[::2] != bar_colors[1::2] and "rgba(0, 0, 0, 0)" not in bar_colors
    assert len(backgrounds) == 2
