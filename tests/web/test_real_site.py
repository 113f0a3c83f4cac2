"""The pages on the real tables."""

import gzip
import json
import re
from html import unescape

import pandas as pd
import pytest

import salad
from salad.data.store import Store
from salad.forecast.player_profile import CareerIndex
from salad.utils.workspace import Workspace
from salad.web.app_state import AppState
from salad.web.request import PageRequest
from tests.conftest import TINY
from tests.web.helpers import render_checked_page

pytestmark = pytest.mark.slow

# The pages do not depend on which model forecasts, so this one is as quick as can be.
FAST_OVERRIDES = {"models.lasso": None, "train_seasons": 1, "features.expected_goals": ["logistic"]}
THRASHERS_GAME_ID = 2010020744
UNLOCATED_GAME_ID = 2021020500
BEDARD_DEBUT_GAME_ID = 2023020002
MAX_PLAYER_LINKS = 2
EXPECTED_MISSING_PATTERN = (
    "two earlier seasons|is stored, so it has no|were not recorded|no stored game before|not simulate"
)


@pytest.fixture(scope="module")
def data(real_tables, tmp_path_factory):
    home = tmp_path_factory.mktemp("site")
    Store(Workspace(home)).update(lambda _: real_tables)
    return AppState(salad.load_config(TINY, FAST_OVERRIDES), home)


def render_real_page(data, url):
    """Return the HTML of `url`, asserting that each missing-data message matches `EXPECTED_MISSING_PATTERN`."""
    html = render_checked_page(data, url)
    for message in re.findall(r'class="missing">([^<]*)', html):
        assert re.search(EXPECTED_MISSING_PATTERN, message), (url, message)
    return html


def extract_text(html):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def test_game_links_resolve_to_same_season(data):
    games = data.tables.games
    sample = games.groupby("season").sample(1, random_state=0).set_index("season").game_id
    sample.update(
        {
            game_id // 10**6: game_id
            for game_id in (2007030111, THRASHERS_GAME_ID, UNLOCATED_GAME_ID, BEDARD_DEBUT_GAME_ID)
        }
    )
    assert len(sample) == 17
    for season, game_id in sample.items():
        html = render_real_page(data, f"?page=game&id={game_id}")
        links = list(dict.fromkeys(map(unescape, re.findall(r'href="(\?[^"]*(?:date|season)=[^"]*)"', html))))
        assert len([link for link in links if "page=team" in link]) == 2
        players = [link for link in links if "page=player" in link]
        skipped_links = [] if game_id == BEDARD_DEBUT_GAME_ID else players[MAX_PLAYER_LINKS:]
        for link in links:
            if link not in skipped_links and "page=playoffs" not in link:  # that one plays 20,000 seasons
                html = render_real_page(data, link)
                assert "page=team" not in link or f"{season}-{(season + 1) % 100:02d}, after" in html


def get_page_standings(data, season):
    """Return the table from which the team pages and the Standings page of `season` take their records."""
    ratings = PageRequest(data, {"season": [str(season)]}).ratings
    assert ratings.season == season and ratings.is_season_over
    return data.get_league_table(ratings.season, ratings.day)


def test_every_team_season_has_all_its_games(data, shared_nhl):
    games = pd.read_parquet(shared_nhl / "tables" / "games.parquet")
    home_won = games.home_score > games.away_score
    games = games.assign(
        winner=games.home.where(home_won, games.away), loser=games.away.where(home_won, games.home)
    )
    for season, season_games in games.groupby("season"):
        table = get_page_standings(data, season)
        regular = season_games[~season_games.playoff]
        playoffs = season_games[season_games.playoff]
        expected = {
            "wins": regular.winner.value_counts(),
            "losses": regular.loser.value_counts(),
            "playoff_wins": playoffs.winner.value_counts(),
            "playoff_losses": playoffs.loser.value_counts(),
        }
        actual = table.assign(losses=table.losses + table.overtime_losses)[list(expected)]
        assert actual.to_dict("index") == pd.DataFrame(expected).fillna(0).to_dict("index"), season
        # A loss after regulation earns a point, unless the loser had pulled its goalie.
        forfeit_count = regular.decided_in.ne("REG").sum() - table.overtime_losses.sum()
        assert forfeit_count == (1 if season == 2023 else 0), season


@pytest.mark.parametrize(("season", "date"), [(2022, "2023-04-14"), (2023, "2024-04-18")])
def test_final_standings_and_marks_equal_league_record(data, shared_nhl, season, date):
    recorded = json.loads(gzip.decompress((shared_nhl / f"api/v1/standings/{date}.json.gz").read_bytes()))
    html = render_real_page(data, f"?page=standings&season={season}&grouping=league")
    rows = re.findall(r'<tr id="team-.*?</tr>', html, re.DOTALL)
    for row, team in zip(rows, recorded["standings"], strict=True):
        code = team["teamAbbrev"]["default"]
        mark = team.get("clinchIndicator", "e").replace("p", "z")
        counts = [
            team[name] for name in ("points", "gamesPlayed", "wins", "losses", "otLosses", "regulationWins")
        ]
        assert extract_text(row).split()[1] == code
        assert f" {mark} {' '.join(map(str, counts))} " in extract_text(row)


def test_season_totals_equal_box_score_sums(data, shared_nhl):
    games = pd.read_parquet(shared_nhl / "tables" / "games.parquet")
    careers = CareerIndex(data.opened, data.get_ratings(pd.Timestamp("2024-07-01")))
    for kind, counts in (("skaters", ["goals", "assists", "shots"]), ("goalies", ["shots_against", "saves"])):
        rows = pd.read_parquet(shared_nhl / "tables" / f"{kind}.parquet").merge(games)
        rows = rows.assign(team=rows.home.where(rows.is_home, rows.away), games=1)
        rows = rows[rows.toi_seconds.ne(0).fillna(True)] if kind == "goalies" else rows
        sums = rows.groupby(["player_id", "season", "playoff", "team"])[["games", *counts]].sum()
        for player in rows.player_id.drop_duplicates().sample(15, random_state=0):
            lines = careers.get_career(player).seasons.set_index(["season", "playoff", "team"])[sums.columns]
            assert lines.to_dict("index") == sums.loc[player].to_dict("index")


@pytest.mark.parametrize(
    ("url", "expected_text"),
    [
        ("?page=team&id=TOR&date=2024-01-13", "21-10-8 50 points in 39 games"),
        ("?page=standings&date=2024-01-13", "TOR Maple Leafs 50 39 21 10 8"),
        ("?page=team&id=EDM", "49-27-6 104 points in 82 games Playoffs 15-10"),
        ("?page=team&id=BOS&season=2022", "65-12-5 135 points in 82 games Playoffs 3-4"),
        ("?page=team&id=WSH&season=2017", "Playoffs 16-8 won the Stanley Cup"),
        ("?page=player&id=Ullmark&season=2022", "40-6-1 49 games, 2 shutouts Goals-against average 1.89"),
        ("?page=search&q=Aho CAR", "Players Sebastian Aho CAR, C"),
        ("?page=search&q=Matthews Toronto", "Players Auston Matthews TOR"),
        ("?page=search&q=Conor McDavdi", "Did you mean Connor McDavid"),
        ("?page=player&id=McDavid", "32 + 100 goals and assists in 76 games Playoffs 2023-24 8 + 34"),
        ("?page=player&id=Guentzel", "2023-24 CAR 17 8 17 25"),
        ("?page=game&id=2023030417", "Stanley Cup Final, game 7"),
        ("?page=ratings&kind=goalies&date=2024-01-13", "Above average Above expected Games"),
        ("?page=ratings&kind=goalies&date=2009-01-13", "Above average Games"),
        ("?page=search&q=Thrashers", "Atlanta Thrashers ATL, until 2010-11"),
        ("?page=search&q=Sebastian Aho (NYI)", "Players Sebastian Aho NYI, D"),
        ("?page=search&q=Toronto vs Boston", "Games TOR at BOS 4 May 2024"),
    ],
)
def test_page_shows_known_real_values(data, url, expected_text):
    assert expected_text in extract_text(render_real_page(data, url))
