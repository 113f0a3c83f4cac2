"""Seasons' own URLs, the playoff race, and the labels of figures that cover only part of a season."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

import salad
from salad.data.store import Store
from salad.forecast.season import standings
from salad.utils.workspace import Workspace
from salad.web.app_state import AppState
from tests.conftest import TINY
from tests.small_league import get_frames, get_full_tables, store_frames, truncate_frames
from tests.web.helpers import PHONE, assert_no_overflow, load_page, render_checked_page

pytestmark = pytest.mark.slow


def get_champion_skater():
    """Return the last game of 2021-22, its winner's code and the id of one of that team's skaters."""
    final = get_full_tables().games.query("season == 2021").iloc[-1]
    is_home = final.home_score > final.away_score
    skaters = get_full_tables().read("skaters").query("game_id == @final.game_id and is_home == @is_home")
    return final, final.home if is_home else final.away, skaters.player_id.iloc[0]


def test_links_to_past_season_include_its_last_game(morning, app, page):
    final, champion, player_id = get_champion_skater()
    games = get_full_tables().games.query(
        "season == 2021 and playoff and (home == @champion or away == @champion)"
    )
    won = (games.home_score > games.away_score) == games.home.eq(champion)
    load_page(page, f"{app()}?page=player&id={player_id}")
    page.locator("#playoffs").get_by_role("link", name="2021-22").click()
    expect(page.locator("#log a").first).to_have_text(f"{final.date:%b %d}")
    page.locator("#playoffs tr", has_text="2021-22").locator(".badge").click()
    expect(page.locator(".tile", has_text="Playoffs")).to_contain_text(f"{won.sum()}-{(~won).sum()}")
    assert "season=2021" in page.url and not page.locator("#lineup").count()
    assert_no_overflow(page)

    page.locator("#results a").nth(1).click()
    expect(page.locator(".series")).to_contain_text(f"{champion} wins the series 4")
    page.go_back()
    page.locator(".seasons summary").click()
    page.get_by_role("link", name="2022-23").click()
    expect(page.locator(".tile", has_text="Next game").get_by_role("link")).to_be_visible()


def test_partial_plays_and_box_scores_are_labelled_with_game_counts(morning):
    _, champion, player_id = get_champion_skater()
    frames = truncate_frames(get_frames())
    season = frames["games"].query("season == 2021")
    late_ids = season.game_id[40:]
    frames["events"] = frames["events"][~frames["events"].game_id.isin(late_ids)]
    for name in ("skaters", "goalies"):
        frames[name] = frames[name][frames[name].game_id != late_ids.iloc[0]]
    store_frames(frames)
    data = AppState(TINY, morning)

    early_count = season[:40][["home", "away"]].eq(champion).sum(axis=None)
    assert f"in {early_count} of 26 games" in render_checked_page(
        data, f"?page=team&id={champion}&season=2021"
    )
    played_ids = frames["skaters"].query("player_id == @player_id and game_id in @season.game_id").game_id
    html = render_checked_page(data, f"?page=player&id={player_id}&season=2021")
    assert f"Only {(~played_ids.isin(late_ids)).sum()} of his {len(played_ids)} games" in html
    assert f"box scores for {len(season) - 1} of the league's {len(season)} games" in html
    assert "games whose shots are stored" in render_checked_page(data, "?page=ratings&kind=skaters")


@pytest.mark.parametrize(
    ("season", "message"), [("1999", "no finished game of 1999-00"), ("20x", "is not a season")]
)
def test_invalid_season_is_reported(morning, season, message):
    assert message in render_checked_page(AppState(TINY, morning), f"?page=standings&season={season}")


def test_playoff_race_and_odds_match_api(app, tab, tmp_path):
    league = salad.simulate_league(seasons=1, teams=32, games_per_team=14, first_season=2022, unplayed_days=4)
    Store(Workspace(tmp_path)).update(lambda _: league.tables)
    url = app(tmp_path)
    odds = salad.simulate(runs=20_000, config=TINY, home=tmp_path).set_index("team")
    assert "simulated" in load_page(tab, f"{url}?page=standings")
    table = standings(league.tables, league.tables.schedule.date.min())
    east = table.query("division in ('Atlantic', 'Metropolitan')")
    chasers = east.query("division_place > 3").sort_values("conference_place")
    expected = pd.concat(
        [east.query("division_place <= 3").sort_values(["division", "division_place"]), chasers]
    )
    rows = tab.locator("section", has_text="Eastern").locator("tr[id]")
    assert rows.locator(".badge").all_inner_texts() == expected.team.tolist()
    assert rows.locator("b").all_inner_texts() == expected.points.astype(str).tolist()
    expect(tab.locator(".cut .badge").first).to_have_text(chasers.team.iloc[1])
    for pattern, p_playoffs in (("[xyz]", 1), ("e", 0)):
        marked = tab.locator("tr", has=tab.locator("abbr", has_text=re.compile(pattern))).locator(".badge")
        assert set(marked.all_inner_texts()) == set(odds.index[odds.p_playoffs == p_playoffs]) != set()
    assert_no_overflow(tab)

    assert "1st in conference" in load_page(tab, f"{url}?page=playoffs")
    assert_no_overflow(tab)
    tab.set_viewport_size(PHONE)
    tab.get_by_role("button", name="Projected").first.click()
    by_points = odds.query("division == 'Pacific'").sort_values("expected_points", ascending=False)
    assert tab.locator("#odds-pacific .badge").all_inner_texts() == by_points.index.tolist()
    row = tab.locator(f"#team-{odds.index[0]}")
    expect(row.locator(".p_cup")).to_have_text(f"{odds.p_cup.iloc[0]:.1%}")
    row.locator("td").last.scroll_into_view_if_needed()
    expect(row.locator("td").last).to_be_in_viewport(ratio=0.9)
    expect(row.locator(".badge")).to_be_in_viewport()

    # The absence of a depth skater changes the Cup odds only by sampling noise.
    depth_skater = (
        salad.ratings("skaters", config=TINY, home=tmp_path).query("team == @odds.index[0]").iloc[12]
    )
    load_page(tab, f"{url}?page=playoffs&absent={depth_skater.player_id}")
    expect(tab.locator(".changes")).to_be_visible()
    assert not tab.locator(f"tr:not(#team-{odds.index[0]}) .p_cup .moved").count()

    contender = odds[odds.p_playoffs.between(0.01, 0.99)].iloc[0]
    load_page(tab, f"{url}?page=team&id={contender.name}")
    expect(tab.locator(".tile", has_text="Playoff chance")).to_contain_text(f"{contender.p_playoffs:.1%}")
    place = table.set_index("team").division_place[contender.name]
    expect(tab.locator(".tile", has_text=contender.division).locator("b")).to_contain_text(str(place))
    assert tab.locator("#odds circle").count() > 1
    assert "salad forecast" not in load_page(tab, f"{url}?page=record")
