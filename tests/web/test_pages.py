"""Every page renders without overflow, and its values match the API's or the ledger's."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

import salad
from salad.report.page import report_page
from salad.web.app_state import AppState
from salad.web.pages import PAGES
from salad.web.warm_up import warm_caches
from tests.conftest import TINY
from tests.league.replay import ReplayServer
from tests.league.synthetic_api import SyntheticLeague
from tests.small_league import (
    DAY,
    OPENING_NIGHT,
    TODAY,
    get_frames,
    get_full_tables,
    merge_frames,
    run_forecast,
    set_clock,
    store_frames,
    truncate_frames,
)
from tests.web.helpers import (
    EARLY_GAME_ID,
    GOALIE_ID,
    LATE_GAME_ID,
    PREVIOUS_GAME_ID,
    SKATER_ID,
    advance_days,
    assert_no_errors_or_nulls,
    assert_no_overflow,
    load_page,
    render_checked_page,
    store_value_quote,
)

pytestmark = pytest.mark.slow

IDS_BY_PAGE = {"game": [EARLY_GAME_ID, PREVIOUS_GAME_ID], "team": ["CHI"], "player": [GOALIE_ID, SKATER_ID]}
PAGE_URLS = [f"?page={name}&id={key}&q=chi" for name in PAGES for key in IDS_BY_PAGE.get(name, [""])]


def test_every_page_renders_without_overflow_and_tonight_matches_forecast(morning, app, tab):
    store_value_quote()
    slate = run_forecast(what_if=True)
    load_page(tab, url := app())
    card = tab.locator(f"#game-{EARLY_GAME_ID}")
    expect(card.locator(".home .chance")).to_have_text(f"{slate.p_home[0]:.1%}")
    expect(card.locator(".p-bet")).to_contain_text(f"{slate.p_bet[0]:.1%}")
    expect(card.locator(".edge")).to_contain_text(f"<b>a</b>, stake {slate.stake[0]:.1%}")

    run_forecast()
    run = salad.backtest(TINY, jobs=1)
    for query in PAGE_URLS:
        load_page(tab, url + query)
        assert_no_errors_or_nulls(tab.content(), query)
        assert "playoffs" in query or not tab.locator(".missing").count(), (
            query
        )  # eight teams have no bracket
        assert_no_overflow(tab)
    tab.set_content(report_page(run))
    assert_no_overflow(tab)


def test_every_page_suggests_sync_in_empty_workspace(tmp_path):
    data = AppState(TINY, tmp_path)
    assert all("salad sync" in render_checked_page(data, query) for query in PAGE_URLS)


def test_empty_workspace_points_to_existing_demo(tmp_path):
    store_frames({"games": get_full_tables().games}, tmp_path / "demo")
    html = render_checked_page(AppState(TINY, tmp_path), "?page=tonight")
    assert f"--home {tmp_path / 'demo'}" in html and "salad demo" not in html


def test_pages_omit_expected_goals_without_events(morning):
    store_frames(truncate_frames({name: rows for name, rows in get_frames().items() if name != "events"}))
    data = AppState(TINY, morning)
    assert not [query for query in PAGE_URLS if "<th>xG</th>" in render_checked_page(data, query)]
    headings = re.findall(
        r'<button name="\w+">([^<]*)', render_checked_page(data, "?page=ratings&kind=goalies")
    )
    assert headings == ["WAR", "Save %", "Above average", "Games"]


def test_finished_game_shows_issued_forecast_or_replay_label(morning, app, page, monkeypatch):
    store_value_quote()
    lineups = salad.open_forecaster(config=TINY).forecast().lineups.query("team == 'BUF' and position == 'F'")
    issued = run_forecast(goalies=[str(GOALIE_ID)], out=lineups.player_id[:4].astype(str).tolist())
    advance_days(monkeypatch)
    assert f"{run_forecast(TODAY).p_home[0]:.1%}" != f"{issued.p_home[0]:.1%}"
    load_page(page, f"{(url := app())}?date={TODAY:%Y-%m-%d}")
    card = page.locator(f"#game-{EARLY_GAME_ID}")
    expect(card).to_contain_text("As issued")
    expect(card.locator(".home .chance")).to_have_text(f"{issued.p_home[0]:.1%}")
    expect(card.locator(".starter", has_text="confirmed")).to_have_count(1)
    card.locator(".more").click()
    page.get_by_text("The forecast before the game").click()
    expect(page.locator(".source").first).to_contain_text("As issued at 11:00 AM ET on 24 October 2022")
    expect(page.locator("#markets tr", has_text="Over 5.5")).to_contain_text(f"{issued.p_over_5_5[0]:.1%}")
    expect(page.locator("#advice .edge")).to_contain_text(f"stake {issued.stake[0]:.1%}")
    expect(page.locator("#chance")).to_contain_text(f"{issued.p_home[0]:.1%} before the game (as issued)")
    load_page(page, f"{url}?page=game&id={PREVIOUS_GAME_ID}")
    expect(page.locator(".source").first).to_contain_text("A replay")


def test_finished_matinee_is_not_replay_and_opening_night_shows_warning(morning, app, tab):
    merge_frames(
        **{
            name: get_full_tables().read(name).query(f"game_id == {EARLY_GAME_ID}")
            for name in ("games", "skaters", "goalies")
        }
    )
    text = load_page(tab, url := app())
    assert "Final score" in text and "eplay" not in text
    for _ in range(2):  # the second load is cached
        text = load_page(tab, f"{url}?date={OPENING_NIGHT:%Y-%m-%d}")
        assert "last season's lineup is used" in text and "edge on" not in text
    for query, is_expected in (
        ("ratings", True),
        ("team&id=CHI", True),
        ("standings", False),
        (f"player&id={SKATER_ID}", False),
    ):
        assert (
            "no roster" in load_page(tab, f"{url}?page={query}&date={OPENING_NIGHT:%Y-%m-%d}")
        ) == is_expected


def test_game_page_lists_goals_and_reports_missing_fields(morning, app, tab):
    events = get_full_tables().read("events").query(f"game_id == {PREVIOUS_GAME_ID}")
    goals = events.query("event == 'goal'")
    names = get_full_tables().players.name
    load_page(tab, url := f"{app()}?page=game&id={PREVIOUS_GAME_ID}")
    rows = tab.locator("#goals tr").all_inner_texts()[1:]
    for number, (goal, row) in enumerate(zip(goals.itertuples(), rows[: len(goals)], strict=True), 1):
        credited = [
            player for player in (goal.player_id, goal.assist1_id, goal.assist2_id) if pd.notna(player)
        ]
        assert all(names[player] in row for player in credited)
        home_score = goals.is_home[:number].sum()
        is_special_teams = (
            goal.home_goalie_in and goal.away_goalie_in and goal.home_skaters != goal.away_skaters
        )
        assert not is_special_teams or re.search("PP|SH", row)
        assert row.endswith(f"{number - home_score}\N{EN DASH}{home_score}")

    unrecorded = ["x", "y", "player_id", "goalie_id", "assist1_id", "assist2_id"]
    merge_frames(
        events=events.assign(**{column: events[column].mask(events.seq >= 0) for column in unrecorded})
    )
    text = load_page(tab, url)
    assert "Scorer not recorded" in text and "xG" not in text
    assert not tab.locator("#rink").count()
    assert_no_errors_or_nulls(tab.content(), url)


def test_live_game_fetches_on_request_and_reports_feed_failure(morning, app, page, monkeypatch):
    set_clock(monkeypatch, hour=20.5)
    league = SyntheticLeague(get_full_tables())
    league.edits[f"v1/gamecenter/{EARLY_GAME_ID}/play-by-play"] = lambda document: document.update(
        periodDescriptor={"number": 2, "periodType": "REG"},
        clock={"secondsRemaining": 425, "inIntermission": False},
    )
    with ReplayServer(league, monkeypatch) as server:
        load_page(page, f"{app()}?page=game&id={EARLY_GAME_ID}")
        assert not server.requests
        page.get_by_text("Follow live").click()
        expect(page.locator(".state")).to_have_text("Under way: 7:05 left in the 2nd")
        expect(page.locator(".later")).to_have_count(0)
        assert page.locator("#chance polyline").count() and page.locator("#rink circle title").count() > 5
        assert len(server.find_requests("play-by-play")) == 1
        server.inject_faults("play-by-play", 404)
        page.reload()
        expect(page.locator(".state")).to_contain_text("unknown")


def test_failed_fragment_shows_error_and_retries(morning, app, page):
    page.route(re.compile("part="), lambda route: route.abort(), times=1)
    page.goto(f"{app()}?page=game&id={EARLY_GAME_ID}")
    expect(page.get_by_role("alert")).to_contain_text("could not be loaded")
    failed_fragment = page.locator(".later").filter(has=page.get_by_role("alert"))
    expect(failed_fragment.get_by_text("Working this out")).to_be_hidden()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".later")).to_have_count(0)
    expect(page.locator("#projections")).to_be_visible()


def test_player_and_team_totals_are_split_by_playoff_and_team(morning, app, tab):
    last_season = get_full_tables().games.query("season == 2021")
    final = last_season.query("playoff").iloc[-1]
    skaters = get_full_tables().read("skaters").merge(last_season)
    skaters["team"] = skaters.home.where(skaters.is_home, skaters.away)
    player = skaters.query(f"game_id == {final.game_id} and is_home").player_id.iloc[0]
    # In one early game, he takes the place of another club's skater.
    own_games = skaters.game_id[skaters.player_id == player]
    replaced_row = skaters[~skaters.game_id.isin(own_games) & (skaters.team != final.home)].iloc[0]
    skaters.loc[replaced_row.name, "player_id"] = player
    merge_frames(
        skaters=skaters.query(f"game_id == {replaced_row.game_id}")[get_full_tables().read("skaters").columns]
    )

    url = app()
    load_page(tab, f"{url}?page=player&id={player}")
    for (playoff, team), games in skaters[skaters.player_id == player].groupby(["playoff", "team"]):
        row = tab.locator(
            "#playoffs tr" if playoff else "#regular tr", has_text=re.compile(rf"2021-22\s*{team}")
        )
        assert row.inner_text().split()[2:5] == [
            str(len(games)),
            str(games.goals.sum()),
            str(games.assists.sum()),
        ]
    expect(tab.locator("#regular tr", has_text=re.compile(r"2021-22\s*Total"))).to_have_count(1)
    assert_no_overflow(tab)

    games = last_season[
        (last_season.date < final.date) & last_season[["home", "away"]].eq(final.home).any(axis=1)
    ]
    won = (games.home_score > games.away_score) == (games.home == final.home)
    wins = (won & ~games.playoff).sum()
    overtime_losses = (~won & ~games.playoff & (games.decided_in != "REG")).sum()
    load_page(tab, f"{url}?page=team&id={final.home}&date={final.date:%Y-%m-%d}")
    regular, playoffs = tab.locator(".tile").all_inner_texts()[:2]
    assert (
        f"{wins}-{26 - wins - overtime_losses}-{overtime_losses}\n{2 * wins + overtime_losses} points"
        in regular
    )
    assert f"{(won & games.playoff).sum()}-{(~won & games.playoff).sum()}" in playoffs
    assert tab.locator("#results tr").count() == len(games) + 2


def test_backtest_list_identifies_runs_and_omits_gap_with_few_odds(morning, app, tab):
    frames = truncate_frames(get_frames())
    odds = frames.pop("odds")
    store_frames(frames)
    salad.backtest(TINY, jobs=1)
    merge_frames(odds=odds[odds.game_id.between(2022020001, 2022020012)])
    run = salad.backtest(TINY, jobs=1)
    load_page(tab, f"{app()}?page=backtests")
    partly_priced, unpriced = tab.locator(".runs tr").all_inner_texts()[1:]
    assert "only 12 with odds" in partly_priced and run.id in partly_priced
    assert "no odds" in unpriced and run.id not in unpriced
    assert all(f"\t{len(run.predictions)}\t" in row.replace("\n", "") for row in (partly_priced, unpriced))
    assert "2022-23" in unpriced and "2022-2022" not in unpriced

    salad.backtest(TINY, overrides={"seed": 5}, jobs=1)
    tab.evaluate("void runIntervals()")
    expect(tab.locator(".runs tr")).to_have_count(4)
    expect(tab.locator("footer")).to_contain_text(run.id)


def test_tonight_keeps_date_after_midnight_while_games_are_in_progress(morning, app, tab, monkeypatch):
    run_forecast(goalies=[str(GOALIE_ID)])
    set_clock(monkeypatch, TODAY + DAY, hour=0.5)
    load_page(tab, app())
    expect(tab.locator(".days time")).to_have_attribute("datetime", f"{TODAY:%Y-%m-%d}")
    expect(tab.locator(f"#game-{LATE_GAME_ID}")).to_be_visible()


def test_warm_up_leaves_nothing_slow_for_first_visitor(morning, monkeypatch):
    data = AppState(TINY, morning)
    warm_caches(data)
    for name in (
        "pages.player.CareerIndex",
        "pages.search.SearchIndex",
        "app_state.create_offline_forecaster",
    ):
        monkeypatch.setattr(f"salad.web.{name}", None)
    for query in (f"?page=player&id={SKATER_ID}", "?page=search&q=chi", f"?page=game&id={EARLY_GAME_ID}"):
        render_checked_page(data, query)
