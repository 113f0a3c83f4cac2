"""One night from morning to final against the replay server: each page says only what is true at that time."""

import pandas as pd
import pytest
from playwright.sync_api import expect

import salad
from salad.hockey import calendar
from tests.league.replay import ReplayServer
from tests.league.synthetic_api import SyntheticLeague
from tests.small_league import DAY, TODAY, get_full_tables, merge_frames, run_forecast, set_clock
from tests.web.helpers import (
    EARLY_GAME_ID,
    GOALIE_ID,
    LATE_GAME_ID,
    assert_no_errors_or_nulls,
    assert_no_overflow,
    load_page,
    store_value_quote,
)

pytestmark = pytest.mark.slow


def assert_preview_precedes_prices(page):
    games = get_full_tables().games.query("season == 2022 and date < @TODAY")
    games = games[games[["home", "away"]].eq("CHI").any(axis=1)]
    won = (games.home_score > games.away_score) == games.home.eq("CHI")
    losses = games.decided_in[~won].eq("REG")
    expect(page.locator("#form tr", has_text="Record").locator("td").last).to_contain_text(
        f"{won.sum()}-{losses.sum()}-{(~losses).sum()}"
    )
    expect(page.locator("#goalies")).to_contain_text("0180")
    expect(page.locator("#drivers")).to_contain_text("Home ice")
    assert page.locator("#news").bounding_box()["y"] < page.locator("#prices").bounding_box()["y"]
    expect(page.locator(".books tr", has_text="mover").locator("td").nth(2)).to_have_text("+110 from +100")
    expect(page.locator(".books tr", has_text="fanduel")).to_have_count(1)
    expect(page.locator("#prices polyline.line.faint")).to_have_count(2)
    assert "\t\N{EN DASH}\t" not in page.locator("#markets").inner_text()
    assert_no_errors_or_nulls(page.content(), page.url)
    assert_no_overflow(page)


def test_night_from_morning_to_final(morning, app, page, monkeypatch):
    store_value_quote("fanduel")
    quote_times = [calendar.now() - pd.Timedelta(hours=hours) for hours in (9, 8)]
    quotes = {"game_id": EARLY_GAME_ID, "book": "mover", "quoted_utc": quote_times}
    merge_frames(quotes=pd.DataFrame(quotes | {"home_ml": [100.0, 110.0], "away_ml": [-120.0, -130.0]}))
    issued = run_forecast().iloc[0]
    result = get_full_tables().games.set_index("game_id").loc[EARLY_GAME_ID]
    card = page.locator(f"#game-{EARLY_GAME_ID}")
    url = app()

    with ReplayServer(SyntheticLeague(get_full_tables(), has_files=False), monkeypatch) as server:
        load_page(page, f"{url}?page=game&id={EARLY_GAME_ID}")
        assert_preview_precedes_prices(page)
        load_page(page, url)
        expect(card.locator(".now")).to_contain_text("Now a")
        expect(card.get_by_label("Book")).to_have_value("fanduel")

        # The open page reloads at puck drop, although no file has changed.
        server.set_time(f"{result.start_utc.tz_convert(calendar.LEAGUE_ZONE):%Y-%m-%d %H}:45")
        page.evaluate("void runIntervals()")
        expect(card).to_contain_text("Started")
        assert "edge" not in card.inner_text() and "Take from" not in card.inner_text()
        expect(card.get_by_label("Price")).to_have_value("")
        expect(card.locator(".home .chance")).to_have_text(f"{issued.p_home:.1%}")
        expect(page.locator(f"#game-{LATE_GAME_ID}")).to_contain_text("Take from")
        assert not server.requests

        card.get_by_text("Follow live").click()
        expect(page.locator(".state")).to_contain_text("Under way")
        set_clock(monkeypatch, hour=23.9)
        page.evaluate("void runIntervals()")
        expect(page.locator(".state")).to_contain_text("Final")

        set_clock(monkeypatch, TODAY + DAY, hour=8)
        salad.sync(seasons=2022)

    load_page(page, f"{url}?date={TODAY:%Y-%m-%d}")
    expect(card.locator(".final")).to_contain_text(str(result.home_score))
    assert not card.locator(".now, .saving").count()
    card.locator(".more").click()
    events = get_full_tables().read("events").query(f"game_id == {EARLY_GAME_ID}")
    shots = events[events.event.isin(["goal", "shot"])].is_home
    expect(page.locator(".shot-totals")).to_have_text(
        f"Shots on goal: BUF {(~shots).sum()}, CHI {shots.sum()}"
    )
    page.locator("#lines a").first.click()
    expect(page.locator("#log a").first).to_have_text(f"{TODAY:%b %d}")


def test_saved_what_if_is_no_longer_unsaved_and_can_be_taken_back(morning, app, page):
    what_if_url = f"{app()}?start={GOALIE_ID}"
    card = page.locator(f"#game-{EARLY_GAME_ID}")
    load_page(page, what_if_url)
    expect(page.locator(".changes")).to_contain_text("not saved")
    card.get_by_text("Save news or a bet").click()
    card.get_by_label("Starting goalie").select_option(str(GOALIE_ID))
    card.get_by_role("button", name="Confirm").click()
    expect(card.locator(".starter", has_text="confirmed")).to_have_count(1)
    assert "start=" not in page.url
    assert "not saved" not in load_page(page, what_if_url)

    card.get_by_role("button", name="Take back").click()
    expect(page.get_by_role("status")).to_contain_text("taken back")
    assert not card.locator(".news").count() and not page.locator(".changes").count()
    assert "confirmed" not in run_forecast(what_if=True).home_goalies[0]
