"""The forms that save news and bets, and the advice and bets that the pages then show."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

import salad
from salad.data.odds.prices import fair_american
from salad.forecast.prediction import Predictor
from salad.web.app_state import AppState
from tests.conftest import TINY
from tests.small_league import TODAY, run_forecast, set_clock
from tests.web.helpers import (
    EARLY_GAME_ID,
    GOALIE_ID,
    LATE_GAME_ID,
    advance_days,
    assert_no_overflow,
    load_page,
    render_checked_page,
    store_value_quote,
)

pytestmark = pytest.mark.slow


def fill_form(form, **values):
    for name, value in values.items():
        form.locator(f"[name={name}]").clear()
        form.page.keyboard.type(value)


def test_bet_form_shows_inline_error_saves_once_and_removes(morning, app, page):
    load_page(page, url := app())
    page.locator(f"#save-{LATE_GAME_ID} summary").click()
    form = page.locator(f"#save-{LATE_GAME_ID} .bet")
    fill_form(form, bet="over 6.5", price="evenish", stake="5")
    form.get_by_role("button").click()
    expect(form.get_by_role("alert")).to_contain_text("Not saved. 'evenish' is not a price")
    expect(form.get_by_label("Stake")).to_have_value("5")
    expect(page.locator(".saved")).to_be_hidden()

    fill_form(form, price="+105", book="fanduel")
    form_top = form.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0
    form.get_by_role("button").dblclick()
    expect(page.get_by_role("status")).to_contain_text("Bet 1 is logged")
    assert form.bounding_box()["y"] == pytest.approx(form_top, abs=2)
    assert salad.list_bets()[["game_id", "market", "line", "book"]].values.tolist() == [
        [LATE_GAME_ID, "total", 6.5, "fanduel"]
    ]

    salad.add_bet("CHI", 110, 7)
    load_page(page, f"{url}?page=record")
    page.locator("#own summary").first.click()
    page.get_by_role("button", name="Remove it").dblclick()
    expect(page.get_by_role("status")).to_have_text("Bet 1 is removed.")
    assert salad.list_bets().id.tolist() == [2]


def test_form_post_is_idempotent_and_rejects_cross_origin(morning, app, tab):
    url = app()
    bet = {"action": "bet", "bet": "CHI", "price": "110", "stake": "5", "game": EARLY_GAME_ID}

    def post_bet(token, origin=url):
        return tab.request.post(
            url, form=bet | {"token": token}, headers={"Origin": origin.rstrip("/")}
        ).status

    assert [post_bet("one"), post_bet("one"), post_bet("two"), post_bet("three", "https://other.test")] == [
        200,
        200,
        200,
        403,
    ]
    assert len(salad.list_bets()) == 2


def test_saved_news_and_bets_appear_in_forecast_and_record(morning, app, tab, monkeypatch):
    store_value_quote()
    run_forecast()
    lineups = salad.open_forecaster(config=TINY).forecast().lineups
    skater = lineups.query("team == 'BUF' and position == 'F'").iloc[0]
    load_page(tab, url := app())
    panel = tab.locator(f"#save-{EARLY_GAME_ID}")
    panel.locator("summary").click()  # it stays open from one save to the next

    panel.get_by_label("Starting goalie").select_option(str(GOALIE_ID))
    panel.locator(".goalie button").click()
    expect(tab.get_by_role("status")).to_have_text("Goalie 0180 is confirmed.")
    panel.get_by_label("Injured").select_option(str(skater.player_id))
    panel.get_by_label("Last day out").fill("2022-11-01")
    panel.locator(".injury button").click()
    expect(tab.get_by_role("status")).to_contain_text("through 2022-11-01")
    fill_form(panel.locator(".bet"), bet="CHI", price="110", stake="5")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("status")).to_contain_text("logged")

    expect(tab.locator(f"#game-{EARLY_GAME_ID} .news")).to_have_count(2)
    expect(tab.locator(f"#game-{EARLY_GAME_ID} .news").first).to_contain_text("out through 1 November 2022")
    game = run_forecast(what_if=True).iloc[0]
    assert game.home_goalies == "Goalie 0180 confirmed" and game.away_news == f"{skater['name']} is out (you)"
    load_page(tab, f"{url}?page=team&id=BUF")
    expect(tab.locator("#injuries")).to_contain_text(skater["name"])
    assert "Open" in load_page(tab, f"{url}?page=record")

    advance_days(monkeypatch)
    load_page(tab, f"{url}?page=record")
    expect(tab.locator("#own .tile b").first).to_have_text("+5.50")
    expect(tab.locator("#advised .tile b").first).to_have_text(f"{salad.record().profit.sum():+.1%}")
    assert tab.locator("#own svg").count()
    assert_no_overflow(tab)


def import_value_prop(directory):
    """Import a shots price with enough edge for a stake, and return the bet's label."""
    players = salad.project_players(config=TINY, offline=True, markets=["shots"], line=1.5)
    player = (
        players.query(f"game_id == {EARLY_GAME_ID} and chance > 0.92 and under_worst_price.notna()")
        .nlargest(1, "mean")
        .iloc[0]
    )
    market_p = player.p_over - 0.08
    offer = {"date": TODAY, "player_id": player.player_id, "market": "SOG", "line": 1.5, "book": "fanduel"}
    prices = {
        "over": round(float(fair_american(market_p))),
        "under": round(float(fair_american(1.03 - market_p))),
    }
    pd.DataFrame([offer | prices]).to_csv(directory / "props.csv", index=False)
    salad.import_odds(directory / "props.csv")
    return f"{player['name']} over 1.5 shots"


def test_card_shows_active_advice_and_user_bet(morning, app, tab, monkeypatch):
    store_value_quote("fanduel")
    advised = run_forecast().iloc[0]
    set_clock(monkeypatch, hour=12)
    text = load_page(tab, url := app())
    card = tab.locator(f"#game-{EARLY_GAME_ID}")
    expect(card.locator(".advised")).to_contain_text(
        f"Advised: CHI at {advised.best_price:+.0f}".replace("-", "\u2212")
    )
    expect(card.locator(".advised")).to_contain_text(
        f"stake {advised.stake:.1%} fanduel, advised at 11:00 AM ET"
    )
    assert "already staked" not in text and "Your bet" not in text

    salad.add_bet("CHI", 120, 15)
    load_page(tab, url)
    expect(card.locator(".own")).to_contain_text("Your bet: CHI at +120 for 15")
    assert_no_overflow(tab)


def test_withdrawn_advice_shows_reason(morning, monkeypatch):
    store_value_quote()
    run_forecast()
    monkeypatch.setattr(
        Predictor, "_blend_with_market", lambda self, stack, market: stack - 0.16
    )  # as big news would
    for url in ("?page=tonight", f"?page=game&id={EARLY_GAME_ID}"):
        html = render_checked_page(AppState(TINY, None), url)
        assert "Withdrawn" in html and "Its edge is gone." in html


def test_public_card_shows_advice_and_omits_user_bets(morning, tmp_path):
    store_value_quote("my private book")
    run_forecast()
    salad.add_bet("CHI", 120, 4321)
    html = render_checked_page(AppState(TINY, None, public=True), "?page=tonight")
    assert "Advised: " in html and not re.search("Your bet|4,?321|private", html)


def test_card_and_game_page_list_best_props(morning, app, tab, tmp_path):
    bet = import_value_prop(tmp_path)
    load_page(tab, url := app())
    expect(tab.locator(f"#game-{EARLY_GAME_ID} .now")).to_contain_text(bet)
    load_page(tab, f"{url}?page=game&id={EARLY_GAME_ID}")
    expect(tab.locator("#props .chosen")).to_contain_text(bet)
    assert_no_overflow(tab)


def test_page_reloads_on_data_change_unless_form_has_focus(morning, app, tab):
    load_page(tab, f"{app()}?page=record")
    tab.get_by_label("Search").focus()
    salad.add_bet("CHI", 120, 15)
    tab.evaluate("runIntervals()")
    assert tab.evaluate("sessionStorage.length") == 0 and tab.locator("#own").count() == 0
    tab.get_by_label("Search").blur()
    tab.evaluate("void runIntervals()")
    expect(tab.locator("#own")).to_contain_text("CHI")


def test_card_uses_workspace_timezone_and_bankroll_unless_public(morning):
    store_value_quote()
    salad.settings(timezone="Europe/Helsinki", bankroll=1000)
    stake = run_forecast(what_if=True).stake[0]
    html = render_checked_page(AppState(TINY, None), "?page=tonight")
    assert " EEST" in html and f"stake {stake:.1%} ({1000 * stake:.0f})" in html
    assert not re.search(
        r"EEST|stake [\d.]+% \(", render_checked_page(AppState(TINY, None, public=True), "?page=tonight")
    )
