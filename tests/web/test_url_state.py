"""Page state in the URL: links preserve it, and a control changes only its own parameters."""

import json
import re

import pytest
from playwright.sync_api import expect

import salad
from tests.conftest import TINY
from tests.small_league import DAY, TODAY, get_full_tables, merge_frames, run_forecast, set_clock
from tests.web.helpers import (
    EARLY_GAME_ID,
    GOALIE_ID,
    assert_no_overflow,
    load_page,
    submit_search,
    type_date,
)

pytestmark = pytest.mark.slow


def test_game_links_preserve_season_and_search_drops_date(morning, app, page):
    debut = get_full_tables().games.query("season == 2021").iloc[0]
    box_scores = get_full_tables().read("skaters").query(f"game_id == {debut.game_id}").reset_index(drop=True)
    box_scores.loc[0, "player_id"] = 99
    merge_frames(
        skaters=box_scores,
        players=get_full_tables().read("players").head(1).assign(player_id=99, name="New Comer"),
    )
    load_page(page, url := f"{app()}?page=game&id={debut.game_id}")
    page.locator(".score .badge").first.click()
    expect(page.locator(".body > p").first).to_contain_text("2021-22")
    load_page(page, url)
    page.get_by_role("link", name="N. Comer").click()
    expect(page.locator("#log a").first).to_have_text(f"{debut.date:%b %d}")
    type_date(page, debut.date)
    expect(page.locator(".missing")).to_contain_text("no stored game before")
    assert "season" not in page.url
    submit_search(page, "comer")
    page.get_by_role("link", name="New Comer").click()
    expect(page.locator("#regular")).to_be_visible()
    assert "date" not in page.url


def test_what_if_is_labelled_and_preserved_across_navigation(morning, app, page):
    p_home = f"{run_forecast(what_if=True, goalies=[str(GOALIE_ID)]).p_home[0]:.1%}"
    load_page(page, app())
    card = page.locator(f"#game-{EARLY_GAME_ID}")
    card.get_by_text("What if").click()
    card.get_by_label("CHI goalie").select_option(str(GOALIE_ID))
    expect(page.locator(".changes")).to_contain_text("Goalie 0180 starts")
    expect(card.locator(".home .chance")).to_have_text(p_home)
    expect(card.locator(".news")).to_contain_text("starts (what-if)")
    expect(card.get_by_label("CHI goalie")).to_be_in_viewport()
    assert "confirmed" not in card.inner_text()
    expect(page.get_by_title("Undo")).to_be_in_viewport()
    card_top = card.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0
    for navigate in (page.go_back, page.go_forward, page.get_by_title("Undo").click, page.go_back):
        with page.expect_event("load"):
            navigate()
        expect(card.get_by_label("CHI goalie")).to_be_visible()
        assert card.bounding_box()["y"] == pytest.approx(card_top, abs=2)

    card.locator(".more").click()
    expect(page.locator(".tile", has_text="CHI wins")).to_contain_text(p_home)
    expect(page.locator(".changes")).to_contain_text("Goalie 0180 starts")
    page.get_by_role("link", name="Tonight").click()
    expect(card.locator(".home .chance")).to_have_text(p_home)
    page.get_by_label("Later games").click()
    expect(page.locator(".changes")).to_have_count(0)
    assert not (morning / "ledger").exists() and not (morning / "injuries.json").exists()


def test_ratings_filter_and_sort_persist_after_date_change(morning, app, page, monkeypatch):
    set_clock(monkeypatch, TODAY + 3 * DAY)
    text = load_page(page, f"{app()}?page=ratings&kind=skaters&find=buf&sort=games")
    last_game_date = get_full_tables().games.date[get_full_tables().games.date < TODAY].max()
    assert f"After the games of {last_game_date.day} October" in text and "Results are missing for" in text
    page.get_by_role("button", name="Defence").click()
    page.get_by_label("Filter").clear()
    page.keyboard.type("Chicago")
    for day in (TODAY - 6 * DAY, TODAY - 11 * DAY):  # the second is typed over the first
        type_date(page, day)
        assert f"date={day:%Y-%m-%d}" in page.url
    chicago = salad.ratings("skaters", TODAY - 11 * DAY, TINY).query("team == 'CHI'")
    expect(page.locator("tbody tr:visible")).to_have_count(len(chicago))
    expect(page.locator("tbody tr:visible td:nth-child(4)").first).to_have_text(
        f"{chicago.defence.max():.1f}"
    )

    by_defence = chicago.sort_values("defence", ascending=False)
    assert page.locator("tbody tr:visible a[href*=player]").all_inner_texts() == by_defence.name.tolist()
    values = (
        page.locator("tbody tr:visible")
        .first.locator("[data-value]")
        .evaluate_all("cells => cells.map(cell => Number(cell.dataset.value))")
    )
    assert sum(values[1:5]) == pytest.approx(values[0], abs=1e-4)
    expect(page.get_by_role("link", name="CSV")).to_have_attribute(
        "href", "api/2022-10-13/ratings-skaters.csv"
    )

    min_games = int(chicago.games.median())
    page.get_by_label("Position").select_option("D")
    page.get_by_label("Minimum games").fill(str(min_games))
    page.reload()
    expect(page.locator("tbody tr:visible")).to_have_count(
        len(chicago.query(f"position == 'D' and games >= {min_games}"))
    )

    page.get_by_label("Filter").fill("nobody")
    expect(page.get_by_text("Nothing fits")).to_be_visible()
    page.get_by_role("link", name="Today").click()
    expect(page.get_by_label("Date", exact=True)).to_have_value("")
    expect(page.get_by_label("Filter")).to_have_value("nobody")
    expect(page.locator("th[aria-sort]")).to_have_text("Defence")


def assert_pointer_shows_grid_values(page):
    grid = salad.map_shots().set_index(["x", "y"]).p_goal
    (left, top), (right, bottom) = json.loads(page.locator(".picture").get_attribute("data-lookup"))[
        "corners"
    ]
    assert left > 42.5 and right < -42.5 and top > 100 and bottom < 0
    box = page.locator(".picture").bounding_box()
    for x, y in ((80.5, 0.25), (60.5, -20.25)):
        page.mouse.click(
            box["x"] + box["width"] * (y - left) / (right - left),
            box["y"] + box["height"] * (x - top) / (bottom - top),
        )
        expect(page.locator("output")).to_have_text(f"{grid[x, y]:.1%}")


def test_shot_map_menu_submits_on_enter_and_font_size_is_legible(morning, app, page):
    merge_frames(
        players=get_full_tables().read("players").query("position == 'G'").head(2).assign(name="Matt Murray")
    )
    load_page(page, url := f"{app()}?page=shots")
    page.get_by_label("Strength").focus()
    for _ in range(4):
        page.keyboard.press("ArrowDown", delay=30)
    selected_text = page.get_by_label("Strength").locator("option:checked").inner_text()
    assert page.url == url and page.get_by_role("button", name="Draw it").is_visible()
    page.keyboard.press("Enter")
    expect(page.locator(".caption")).to_have_text(f"{selected_text}.")
    expect(page.get_by_role("option", name="Empty net (goalie pulled)")).to_have_count(1)
    sizes = page.locator(".caption, .scale span").evaluate_all(
        "all => all.map(e => getComputedStyle(e).fontSize)"
    )
    assert min(float(size.removesuffix("px")) for size in sizes) >= 13

    load_page(page, url)
    assert_pointer_shows_grid_values(page)
    page.get_by_label("Minute").scroll_into_view_if_needed()
    expect(page.locator(".picture")).to_be_in_viewport(ratio=0.6)
    duplicate_name_option = page.locator("[name=goalie] option", has_text="Matt Murray (born").nth(1)
    page.locator("[name=goalie]").select_option(duplicate_name_option.get_attribute("value"))
    expect(page.locator(".caption")).to_contain_text("built like Matt Murray")


def test_navigation_recovers_from_invalid_parameters(morning, app, tab):
    load_page(tab, url := app())
    tab.get_by_label("Earlier games").click()
    expect(tab.locator(".card").first).to_contain_text("Replay")
    tab.go_back()
    expect(tab.locator(".days time")).to_have_attribute("datetime", "2022-10-24")
    assert "'13/13' is not a date" in load_page(tab, f"{url}?date=13/13")
    assert "two earlier seasons" in load_page(
        tab, f"{url}?date={get_full_tables().games.date.iloc[150]:%Y-%m-%d}"
    )
    tab.get_by_role("link", name="Today").click()
    expect(tab.locator(".card")).to_have_count(2)
    assert "Conflicting lineup overrides" in load_page(tab, f"{url}?start={GOALIE_ID}&out={GOALIE_ID}")
    tab.get_by_text("is out").click()
    expect(tab.locator(".card")).to_have_count(2)
    assert "No player is called" in load_page(tab, f"{url}?out={'9' * 30}")
    salad.backtest(TINY, jobs=1)
    assert "is not a run" in load_page(tab, f"{url}?page=backtests&run=gone")
    tab.get_by_role("link", name="tiny").click()
    expect(tab.locator("#rivals .zero").first).to_have_attribute("x1", re.compile(r"^50(\.0+)?%$"))


def submit_what_if(page, label, text):
    page.get_by_label(label).focus()
    page.keyboard.type(text)
    with page.expect_event("load"):
        page.keyboard.press("Enter")


def read_strength(page, team):
    cell = page.locator("tr", has_text=team).locator("td").nth(1)
    return float(cell.inner_text().split()[0].replace("\u2212", "-"))


def test_season_what_ifs_match_api_ratings_and_can_be_undone(morning, app, page):
    injured, traded = salad.ratings("skaters", config=TINY).query("team == 'CHI'").name[:2]
    load_page(page, f"{app()}?page=ratings")
    page.locator("#season-what-if summary").click()
    submit_what_if(page, "Out for the season", injured)
    submit_what_if(page, "Back, or traded", f"{traded} for BUF")

    changes = [salad.Change(injured, "out"), salad.Change(traded, "in", team="BUF")]
    ratings = salad.ratings(config=TINY, changes=changes).set_index("team")
    assert ratings.strength["CHI"] < ratings.strength_before["CHI"] - 0.02
    for team in ("CHI", "BUF"):
        assert read_strength(page, team) == pytest.approx(ratings.strength[team], abs=0.006)
    expect(page.get_by_role("link", name="Playoff odds")).to_have_attribute(
        "href", re.compile("absent=.*joins=")
    )
    assert_no_overflow(page)

    submit_what_if(page, "Out for the season", "Nobody Known")
    expect(page.get_by_role("alert")).to_contain_text("No player is called 'Nobody Known'")
    expect(page.get_by_label("Out for the season")).to_have_value("Nobody Known")
    assert read_strength(page, "CHI") == pytest.approx(ratings.strength["CHI"], abs=0.006)
    for _ in range(2):
        with page.expect_event("load"):
            page.get_by_title("Undo").last.click()
    assert read_strength(page, "CHI") == pytest.approx(ratings.strength_before["CHI"], abs=0.006)
