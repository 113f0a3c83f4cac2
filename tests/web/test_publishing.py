"""A published site works from static files, keeps its earlier pages, and contains no private data."""

import hashlib
import json
import re
import shutil

import pytest
from playwright.sync_api import expect

import salad
from salad.utils.errors import InputError
from salad.web.app_state import AppState
from salad.web.publishing import _build_query
from salad.web.request import PageKey, PageRequest
from tests.conftest import TINY
from tests.small_league import TODAY, read_workspace_files, run_forecast
from tests.web.helpers import (
    EARLY_GAME_ID,
    PREVIOUS_GAME_ID,
    SKATER_ID,
    advance_days,
    assert_no_overflow,
    store_value_quote,
)

pytestmark = pytest.mark.slow


def read_pages(site):
    return {path.name: path.read_text(encoding="utf-8") for path in site.glob("*.html")}


def assert_links_resolve_and_pattern_absent(private_pattern, site):
    pages = read_pages(site)
    image_pattern = re.compile(r'base64,[^"]*')
    assert [
        name for name, text in pages.items() if re.search(private_pattern, image_pattern.sub("", text))
    ] == []
    links = {link for text in pages.values() for link in re.findall(r'href="(?!data:)([^"]*)"', text)}
    assert links <= {path.relative_to(site).as_posix() for path in site.rglob("*")}


def test_publish_omits_private_data_and_keeps_earlier_pages(morning, tab, tmp_path, monkeypatch):
    own_code = tmp_path / "secret_folder" / "own.py"
    own_code.parent.mkdir()
    own_code.write_text("from sklearn.linear_model import LogisticRegression\n")
    stakes = {"stakes.bankroll": 987654, "stakes.books": ["cornerbook"]}
    own_model = {"models.own": {"kind": f"{own_code}:LogisticRegression", "set": "key"}}
    store_value_quote("cornerbook")
    salad.backtest(TINY, overrides=stakes | own_model, jobs=1)
    (morning / "runs" / "broken").mkdir()
    (morning / "runs" / "broken" / "run.json").write_text("{")  # the warning about it names its path
    assert run_forecast(overrides=stakes, out=[f"{SKATER_ID} until 2022-11-30"]).stake[0] > 0
    salad.add_bet("CHI", 777, 4321, book="cornerbook")
    private_pattern = (
        rf"987,?654|cornerbook|4,?321\.00|\+777|secret_folder|{tmp_path.name}"
        r"|\(you\)|forecaster|<form method|out through"
    )

    site = tmp_path / "site"
    salad.publish(site, config=salad.load_config(TINY, stakes))
    assert_links_resolve_and_pattern_absent(private_pattern, site)
    assert (
        "changed settings" in read_pages(site)["backtests.html"]
        and 'class="news' not in read_pages(site)["index.html"]
    )
    newest_hash = hashlib.sha256((site / "ledger.jsonl").read_bytes().splitlines()[-1]).hexdigest()
    assert newest_hash in read_pages(site)["record.html"]
    tab.goto((site / "index.html").as_uri())
    assert_no_overflow(tab)
    tab.locator(f"#game-{EARLY_GAME_ID} .more").click()
    expect(tab.locator("#projections")).to_be_visible()

    tab.goto((site / f"player-{SKATER_ID}.html").as_uri())
    tab.locator("#regular tr", has_text="2021-22").locator(".badge").first.click()
    expect(tab.locator(".body > p").first).to_contain_text("2021-22, after")
    tab.goto((site / f"game-{EARLY_GAME_ID}.html").as_uri())

    finished_page = read_pages(site)[f"game-{PREVIOUS_GAME_ID}.html"]
    (site / "notes.html").write_text("mine")
    advance_days(monkeypatch, days=6)
    written = salad.publish(
        site, config=TINY, home=shutil.copytree(morning, tmp_path / "another")
    ).file.tolist()
    assert "team-CHI.2022.html" in written and "team-CHI.2021.html" not in written
    assert_links_resolve_and_pattern_absent(private_pattern, site)
    assert (
        read_pages(site)[f"game-{PREVIOUS_GAME_ID}.html"] == finished_page
        and read_pages(site)["notes.html"] == "mine"
    )
    tab.reload()
    expect(tab.locator(".state")).to_contain_text("Final")
    expect(tab.locator(".source").first).to_contain_text("As issued")
    assert f'href="game-{EARLY_GAME_ID}.html"' in read_pages(site)["team-CHI.html"]

    (site / "index.html").write_text("mine too")
    before = read_workspace_files(site)
    with pytest.raises(InputError, match=r"index\.html"):
        salad.publish(site, config=TINY)
    assert read_workspace_files(site) == before


def test_republishing_old_site_removes_leaked_private_data(morning, tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    old_pages = dict.fromkeys(["index.html", "backtests.html", "game-2022020005.html"], "bankroll=987654")
    old_pages |= {"game-2015020001.html": "a game of another workspace", "player-1.html": "a retired player"}
    for name, text in old_pages.items():
        (site / name).write_text(text)
    digests = {name: [hashlib.sha256(text.encode()).hexdigest()] for name, text in old_pages.items()}
    (site / ".salad-site.json").write_text(json.dumps({"format_version": 1, "files": digests}))

    salad.publish(site, config=TINY)
    assert_links_resolve_and_pattern_absent("987654", site)
    assert old_pages.keys() <= read_pages(site).keys()
    assert read_pages(site)["game-2015020001.html"] == old_pages["game-2015020001.html"]


def test_pages_linked_from_finished_slate_include_its_games(morning, monkeypatch):
    advance_days(monkeypatch)
    request = PageRequest(AppState(TINY, None), {"date": [f"{TODAY:%Y-%m-%d}"]})
    keys = [PageKey("standings"), PageKey("team", "CHI", "2022"), PageKey("player", str(SKATER_ID))]
    assert [_build_query(key, request)["date"] for key in keys] == [
        ["2022-10-24"],
        ["2022-10-25"],
        ["2022-10-25"],
    ]
