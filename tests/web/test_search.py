"""The search, the published search and the filter of the ratings all find the same names."""

import pytest
from hypothesis import given, strategies as st
from playwright.sync_api import expect

import salad
from salad.hockey.teams import TEAMS
from salad.utils.text import tokenize_name
from salad.web.rendering import ASSETS
from salad.web.search_index import compute_similarity, matches_keys
from tests.conftest import TINY
from tests.small_league import get_full_tables, merge_frames
from tests.web.helpers import DESKTOP, PHONE, PREVIOUS_GAME_ID, load_page, submit_search

SPELLINGS_BY_NAME = {
    "Ryan O'Reilly": ["O'Reilly", "o\N{RIGHT SINGLE QUOTATION MARK}reilly, ryan"],
    "Mads Sogaard": ["Søgaard"],
    "J.T. Miller": ["JT Miller"],
    "Alex Ovechkin": ["Alexander Ovechkin", "A. Ovech"],
    "Tim Stützle": ["Stuetzle"],
}


@pytest.mark.slow
def test_name_variants_match_in_server_search_static_search_and_filter(morning, app, tab, tmp_path):
    previous_game = get_full_tables().games.set_index("game_id").loc[PREVIOUS_GAME_ID]
    ids = (
        get_full_tables()
        .read("skaters")
        .query(f"game_id == {PREVIOUS_GAME_ID} and is_home")
        .player_id[: len(SPELLINGS_BY_NAME)]
    )
    merge_frames(
        players=get_full_tables().players.loc[ids].assign(name=list(SPELLINGS_BY_NAME)).reset_index()
    )
    salad.publish(tmp_path / "site", config=TINY)
    same_day_games = get_full_tables().games.query("date == @previous_game.date")
    url = app()

    for start_url, size in ((url, PHONE), ((tmp_path / "site" / "index.html").as_uri(), DESKTOP)):
        tab.set_viewport_size(size)
        load_page(tab, start_url)
        for name, spellings in SPELLINGS_BY_NAME.items():
            for spelling in spellings:
                (result,) = submit_search(tab, spelling)
                assert result.startswith(f"{name} {previous_game.home},"), (start_url, spelling)
        assert submit_search(tab, "Chicago")[0] == "Chicago Blackhawks CHI"
        assert submit_search(tab, "Chicago vs Buffalo")[0] == "BUF at CHI 24 October 2022"
        for date in (f"{previous_game.date:%Y-%m-%d}", f"{previous_game.date:%b %d, %Y}"):
            assert [result[:10] for result in submit_search(tab, date)] == list(
                same_day_games.away + " at " + same_day_games.home
            )
        for text in (f"Miller {previous_game.home}", f"Miller {TEAMS[previous_game.home].location}"):
            assert [result[:11] for result in submit_search(tab, text)] == ["J.T. Miller"]
        assert submit_search(tab, "Ovechkni") == []
        expect(tab.locator(".suggestion").get_by_role("link")).to_have_text("Alex Ovechkin")
        assert submit_search(tab, "zzz") == []
        expect(tab.locator(".suggestion")).to_be_hidden()
        expect(tab.get_by_text("Nothing fits")).to_be_visible()

    load_page(tab, f"{url}?page=ratings&kind=skaters")
    for name, spellings in SPELLINGS_BY_NAME.items():
        tab.get_by_label("Filter").fill(spellings[0])
        expect(tab.locator("tbody tr:visible")).to_contain_text([name])
        expect(tab.locator("tbody tr:visible")).to_have_count(1)


@pytest.mark.parametrize(
    ("query", "is_found"),
    [("2024-01-20", False), ("2024-01-02", True), ("2024-01", True), ("tor 2024", True)],
)
def test_only_last_token_matches_as_prefix(query, is_found):
    assert matches_keys(tokenize_name(query), " tor 20240102 2023020575 ") == is_found


@pytest.mark.slow
def test_javascript_tokenizer_and_matcher_agree_with_python(tab):
    tab.set_content(f"<body><script>{ASSETS['salad.js'][0]}</script></body>")
    keys = " a ab oe ss b "

    @given(
        st.text("aAbB .,-'\N{RIGHT SINGLE QUOTATION MARK}\N{EN DASH}\N{NO-BREAK SPACE}øØéÉßłæž1ж", max_size=8)
    )
    def assert_same_result(text):
        tokens = tokenize_name(text)
        in_browser = tab.evaluate(
            "([text, keys]) => [tokenizeText(text), matchesKeys(tokenizeText(text), keys)]", [text, keys]
        )
        assert in_browser == [tokens, matches_keys(tokens, keys)]
        if tokens:
            similarity = tab.evaluate("([tokens, keys]) => computeSimilarity(tokens, keys)", [tokens, keys])
            assert similarity == pytest.approx(compute_similarity(tokens, keys))

    assert_same_result()
