"""The route through the season files, and each way in which it falls back, against a simulated league."""

import logging
import re
import threading

import pandas as pd
import pytest

from salad.data.league import plan
from salad.data.league.sync import sync, sync_and_train, sync_for_forecast
from salad.data.store import Store
from salad.data.tables import GAME_TABLES
from salad.hockey import calendar
from salad.utils.errors import FeedError
from salad.utils.workspace import Workspace
from tests.league.replay import get_closed_url
from tests.league.synthetic_api import SyntheticLeague
from tests.league.synthetic_files import SERIES_PATHS, encode_parquet, get_mirror_path, get_release_path
from tests.league.test_sync import run_and_kill

pytestmark = pytest.mark.slow
LISTS = ["home_on_ice", "away_on_ice"]
TODAY = pd.Timestamp("2022-10-26")
OLD_SEASON = 2019
OLD_GAME = 2019020007
RELEASES = "sportsdataverse-data"
MIRROR_PATH = "fastRhockey"


@pytest.fixture
def feed(years, monkeypatch):
    for name in ("DEFAULT_SEASON_COUNT", "FORECAST_SEASON_COUNT"):
        monkeypatch.setattr(plan, name, len(years.seasons))
    monkeypatch.setattr(plan, "RECENT_BIOGRAPHY_SEASONS", len(years.seasons))
    return SyntheticLeague(years)


@pytest.fixture
def server(server, caplog):
    caplog.set_level(logging.INFO, "salad")
    advance_days(server, days_later=0)
    return server


def advance_days(server, days_later, hour=12):
    server.set_time(TODAY + pd.Timedelta(days=days_later, hours=hour))
    server.requests.clear()


def assert_complete(store, expected_tables, without=(), lists=True):
    """The store holds exactly the games played before today, apart from the tables that it is `without`."""
    played = expected_tables.games.game_id[expected_tables.games.date < calendar.today()]
    for name in (name for name in GAME_TABLES if name not in without):
        expected = expected_tables.read(name)
        expected = expected[expected.game_id.isin(played)].reset_index(drop=True)
        compared = [column for column in expected if lists or column not in LISTS]
        pd.testing.assert_frame_equal(store.load().read(name)[compared], expected[compared])


def get_regular_season_skaters(store):
    """Return the ids of those whom the biography reports list. A forecast leaves playoff-only players to a sync."""
    return store.load().read("skaters").query("game_id % 1_000_000 < 30_000").player_id.unique()


def set_file_at_both_urls(server, stem, season, content):
    for address in (get_release_path, get_mirror_path):
        server.documents[address(stem, season + 1)] = content


def make_game_filter(game_id):
    return lambda rows: rows[rows.game_id != game_id]


def test_first_forecast_loads_files_with_few_api_requests(server, years, store):
    report = sync_for_forecast()
    assert_complete(store, years)
    assert report.stored.sum() == len(store.load().games) and not report.failed.any()
    assert not server.find_requests(f"gamecenter|shiftcharts|/player/|{MIRROR_PATH}")
    requested_weeks = pd.to_datetime([path[-10:] for path in server.find_requests("v1/schedule")])
    last_games = store.load().games.groupby("season").date.max()
    assert set(requested_weeks) >= set(last_games) and not server.find_requests(
        "schedule/(2019|2021)-(09|10)"
    )
    dressed = get_regular_season_skaters(store)
    assert store.load().players.loc[dressed].equals(years.players.loc[dressed])


def test_repeat_run_downloads_nothing_and_next_day_only_current_season(server, years, store):
    sync_for_forecast()
    advance_days(server, 0, hour=15)
    sync_for_forecast()
    assert not server.find_requests("parquet|stats|gamecenter")
    advance_days(server, 2)
    sync_for_forecast()
    assert_complete(store, years)
    assert server.find_requests("parquet") == server.find_requests("_2023.parquet") != []
    assert not server.find_requests("gamecenter") and len(server.find_requests("v1/schedule")) <= 2


def test_files_and_api_give_identical_rows(server, feed, store, tmp_path):
    sync(2021, home=tmp_path / "files")
    feed.has_files = False
    sync(2021)
    assert len(server.find_requests("play-by-play")) == len(store.load().games)
    assert_complete(store, Store(Workspace(tmp_path / "files")).load(), lists=False)


def test_sync_uses_mirror_when_primary_is_down(server, years, store, monkeypatch):
    monkeypatch.setenv("SALAD_RELEASES_URL", get_closed_url())
    sync_for_forecast()
    assert_complete(store, years)
    assert not server.find_requests("gamecenter")


def test_sync_retries_transient_404(server, years, store, monkeypatch):
    monkeypatch.setenv("SALAD_RAW_URL", get_closed_url())
    server.inject_faults("skater_box_2022", 404)
    sync_for_forecast()
    assert_complete(store, years)
    assert not server.find_requests("gamecenter")


DAMAGE = {
    "missing": lambda rows: None,
    "truncated bytes": lambda rows: encode_parquet(rows)[:500],
    "truncated rows": lambda rows: encode_parquet(rows[rows.game_id % 100 < 9]),
    "renamed": lambda rows: encode_parquet(rows.rename(columns={"game_id": "game"})),
    "retyped": lambda rows: encode_parquet(rows.assign(game_id="first")),
    "mislabelled": lambda rows: encode_parquet(rows.assign(game_id=rows.game_id + 3_000_000)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_sync_uses_mirror_for_invalid_primary_files(server, feed, years, store, damage):
    for stem in SERIES_PATHS:
        server.documents[get_release_path(stem, 2022)] = DAMAGE[damage](feed.files.build_rows(stem, 2022))
    sync_for_forecast()
    assert_complete(store, years)
    assert not server.find_requests("gamecenter")


@pytest.mark.parametrize(
    ("stem", "damage", "table"),
    [
        ("game_info", "renamed", None),
        ("nhl_schedule", "missing", None),
        ("game_rosters", "retyped", None),
        ("skater_box", "truncated bytes", "skaters"),
        ("goalie_box", "mislabelled", "goalies"),
        ("play_by_play_lite", "retyped", "events"),
    ],
)
def test_file_invalid_at_both_urls_loses_only_its_table(server, feed, years, store, stem, damage, table):
    set_file_at_both_urls(
        server, stem, OLD_SEASON, DAMAGE[damage](feed.files.build_rows(stem, OLD_SEASON + 1))
    )
    sync_for_forecast()
    assert_complete(store, years, without=[table])
    assert not server.find_requests("gamecenter")
    assert not store.load().players["name"][get_regular_season_skaters(store)].str.match(r".\. ").any()
    if table:
        assert store.load().list_seasons(table) == [2020, 2021, 2022]
        sync()
        assert_complete(store, years, lists=False)


@pytest.mark.parametrize("damage", ["truncated bytes", "truncated rows", "renamed", "mislabelled"])
def test_sync_retries_corrupt_file_after_backoff(server, feed, years, store, damage):
    stem = "play_by_play_lite"
    set_file_at_both_urls(
        server, stem, OLD_SEASON, DAMAGE[damage](feed.files.build_rows(stem, OLD_SEASON + 1))
    )
    sync_for_forecast()
    for days in (1, 6):
        advance_days(server, days)
        sync_for_forecast()
        assert not server.find_requests("_202[0-2].parquet")
    server.documents.clear()
    advance_days(server, 31)
    sync_for_forecast()
    assert_complete(store, years)


def test_missing_file_backoff_doubles(server, feed):
    set_file_at_both_urls(server, "three_stars", OLD_SEASON, None)
    request_days = []
    for days in range(9):
        advance_days(server, days)
        sync_for_forecast()
        request_days += [days] if server.find_requests("three_stars_2020") else []
    assert request_days == [0, 1, 3, 7]


def test_mislabelled_files_are_assigned_by_game_id(server, feed, years, store, caplog):
    feed.files.holds = {("play_by_play_lite", year): year for year in (2019, 2020, 2021)}
    sync_for_forecast()
    assert_complete(store, years)
    assert "play_by_play_lite_2021.parquet holds season 2021, not season 2020" in caplog.text


def test_stale_files_back_off_and_api_supplies_games(server, feed, years, store):
    sync_for_forecast()
    feed.files.frozen_on = TODAY
    downloads = 0
    for days in range(1, 8):
        advance_days(server, days)
        sync_for_forecast()
        assert_complete(store, years, lists=False)
        downloads += len(server.find_requests(f"{RELEASES}.*skater_box"))
    assert downloads <= 3


def test_games_from_api_are_revised_from_files(server, feed, years, store):
    last_night = set(years.games.game_id[years.games.date == TODAY])
    advance_days(server, 1, hour=3)  # before the files are rebuilt
    sync_for_forecast()
    assert {int(path.split("/")[2]) for path in server.find_requests("play-by-play")} == last_night != set()
    advance_days(server, 2)
    sync_for_forecast()
    assert not server.find_requests("gamecenter")
    assert_complete(store, years)


def test_game_missing_from_all_files_is_found_by_id_gap(server, feed, years, store):
    feed.files.edits = dict.fromkeys(SERIES_PATHS, make_game_filter(OLD_GAME))
    sync_for_forecast()
    assert_complete(store, years, lists=False)
    assert server.find_requests("play-by-play") == [f"v1/gamecenter/{OLD_GAME}/play-by-play"]


def test_unavailable_game_does_not_redownload_plays_daily(server, feed):
    feed.files.edits = {"goalie_box": make_game_filter(OLD_GAME)}
    server.inject_faults(str(OLD_GAME), *[404] * 10)
    assert sync_for_forecast().missing.sum() == 1
    advance_days(server, 1)
    sync_for_forecast()
    assert server.find_requests(str(OLD_GAME)) and not server.find_requests("lite_2020.parquet")


def test_game_missing_from_one_box_file_requests_one_box_score(server, feed, years, store):
    feed.files.edits = {"goalie_box": make_game_filter(OLD_GAME)}
    sync_for_forecast()
    assert server.find_requests("gamecenter") == [f"v1/gamecenter/{OLD_GAME}/boxscore"]
    assert_complete(store, years)


@pytest.mark.parametrize(
    ("stem", "corrupt"),
    [
        ("game_info", lambda rows: {"home_score": rows.away_score, "away_score": rows.home_score}),
        (
            "game_info",
            lambda rows: {"home_team_abbr": rows.away_team_abbr, "away_team_abbr": rows.home_team_abbr},
        ),
        ("nhl_schedule", lambda rows: {"game_time": "2020-03-01T00:00:00Z"}),
        ("skater_box", lambda rows: {"goals": 1}),
        ("goalie_box", lambda rows: {"saves": 0}),
    ],
)
def test_inconsistent_file_row_is_resolved_by_api(server, feed, years, store, stem, corrupt):
    def corrupt_row(rows):
        return rows.where(rows.game_id != OLD_GAME, rows.assign(**corrupt(rows)))

    feed.files.edits = {stem: corrupt_row}
    sync(OLD_SEASON)
    for name in GAME_TABLES:
        pd.testing.assert_frame_equal(store.load().read(name), years.read(name, [OLD_SEASON]))


def test_plays_inconsistent_with_score_are_fetched_from_api(server, feed, years, store):
    def drop_goal(plays):
        return plays.drop(plays.query(f"game_id == {OLD_GAME} and event_type == 'GOAL'").index[:1])

    feed.files.edits = {"play_by_play_lite": drop_goal}
    sync_for_forecast()
    assert set(store.load().games.game_id) - set(store.load().read("events").game_id) == {OLD_GAME}
    advance_days(server, 0)
    sync()
    assert server.find_requests("play-by-play|parquet") == [f"v1/gamecenter/{OLD_GAME}/play-by-play"]
    assert_complete(store, years, lists=False)


def test_overtime_is_inferred_from_plays(server, feed, years, store):
    def hide_overtime(rows):
        return rows.assign(
            toi=rows.toi.where(rows.toi < "60", "60:00"), decision=rows.decision.replace("O", "L")
        )

    feed.files.edits = {"goalie_box": hide_overtime}
    sync(2021)
    games = years.read("games", [2021])
    assert store.load().read("games").decided_in.equals(games.decided_in) and games.decided_in.eq("OT").any()


def test_invalid_values_and_missing_optional_columns_are_null(server, feed, years, store):
    def corrupt_skaters(rows):
        rows.loc[0, "shots_on_goal"] = -1
        goalie_as_forward = rows.head(1).assign(player_id=77, position="G")
        return pd.concat([rows, goalie_as_forward, rows.tail(3)]).drop(columns="hits")

    def corrupt_goalies(rows):
        rows.loc[0, "even_strength_shots_against"] = "-1/0"
        return rows

    feed.files.edits = {"skater_box": corrupt_skaters, "goalie_box": corrupt_goalies}
    sync(2021)
    skaters = store.load().read("skaters")
    assert len(skaters) == len(years.read("skaters", [2021])) and not server.find_requests("gamecenter")
    assert skaters.shots.isna().sum() == 1 and skaters.hits.isna().all()
    assert store.load().read("goalies").ev_saves.isna().sum() == 1


@pytest.mark.parametrize("game_id", [OLD_GAME, 2022020002])
def test_inferred_neutral_site_is_confirmed_by_schedule(years, server, store, game_id):
    games = years.read("games")
    site = {"neutral_site": True, "venue": "A synthetic arena", "venue_timezone": "Europe/Prague"}
    games.loc[games.game_id == game_id, list(site)] = list(site.values())
    server.source = SyntheticLeague(years.merge_frames({"games": games}))
    server.inject_faults("v1/", *[503] * 100)
    for _ in range(2):
        with pytest.raises(FeedError, match="gives no schedule"):
            sync_for_forecast()
        inferred = store.load().games.query("neutral_site")
        assert inferred.game_id.tolist() == [game_id] and inferred.venue_timezone.isna().all()
    server.faults.clear()
    sync_for_forecast()
    is_confirmed = store.load().games.query("neutral_site").venue_timezone.notna().item()
    assert is_confirmed == (game_id != OLD_GAME), "a forecast leaves past seasons unchanged"
    sync()
    assert store.load().games.query("neutral_site")[list(site)].to_dict("records") == [site]


def test_forecast_without_files_fetches_three_seasons_and_estimates_duration(
    server, years, store, monkeypatch, caplog
):
    monkeypatch.setattr(plan, "MIN_BULK_GAMES", 10)
    monkeypatch.setattr("salad.data.feeds.service.Service.seconds_per_request", 30)
    with monkeypatch.context() as patch:
        for name in ("SALAD_RELEASES_URL", "SALAD_RAW_URL"):
            patch.setenv(name, get_closed_url())
        sync_for_forecast()
    assert store.load().seasons == [2020, 2021, 2022]
    assert len(server.find_requests("gamecenter")) < 1.1 * len(store.load().games), (
        "a box score for each game"
    )
    (minutes,) = re.findall(r"will take about (\d+) min", caplog.text)
    first_game = server.requests.index(server.find_requests("gamecenter")[0])
    requests_after = [path for path in server.requests[first_game:] if path.startswith("v1/")]
    assert int(minutes) * 2 == pytest.approx(len(requests_after), rel=0.2)
    advance_days(server, 1)
    sync_for_forecast()
    assert_complete(store, years, lists=False)


def test_ages_are_backfilled_after_statistics_host_outage(server, years, store, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setenv("SALAD_NHL_STATS_URL", get_closed_url())
        sync_for_forecast()
    assert_complete(store, years)
    dressed = get_regular_season_skaters(store)
    assert "ages are unknown" in caplog.text and store.load().players.birth_date[dressed].isna().any()
    sync_for_forecast()
    assert store.load().players.birth_date[dressed].equals(years.players.birth_date[dressed])


def test_sync_stores_files_and_raises_when_web_api_is_down(server, years, store, monkeypatch):
    monkeypatch.setenv("SALAD_NHL_WEB_URL", get_closed_url())
    for days in (0, 2):
        advance_days(server, days)
        with pytest.raises(FeedError, match="gives no schedule"):
            sync_for_forecast()
        assert_complete(store, years)


def test_first_forecast_trains_while_rosters_download_and_model_stays_valid(server, store, monkeypatch):
    monkeypatch.setattr(plan, "RECENT_BIOGRAPHY_SEASONS", 1)
    monkeypatch.setattr(plan, "OLDER_BIOGRAPHY_STEP", 3)
    training_started = threading.Event()
    server.inject_faults("v1/roster", lambda: training_started.wait(30))
    fingerprints = []

    def train():
        assert store.load().read("rosters").empty
        fingerprints.append(store.load().compute_fingerprint(2021))
        training_started.set()

    sync_and_train(TODAY, None, train)
    assert len(store.load().read("rosters"))
    assert {query.partition("%3C%3D")[2][:4] for query in server.queries if "seasonId" in query} == {
        "2019",
        "2022",
    }
    advance_days(server, 1)
    sync_and_train(calendar.today(), None, train)
    assert fingerprints == [store.load().compute_fingerprint(2021)]


def test_full_sync_adds_seasons_and_ages_that_forecast_skipped(server, years, store, monkeypatch):
    monkeypatch.setattr(plan, "FORECAST_SEASON_COUNT", 3)
    monkeypatch.setattr(plan, "RECENT_BIOGRAPHY_SEASONS", 1)
    sync_for_forecast()
    assert store.load().seasons == [2020, 2021, 2022]
    sync()
    assert_complete(store, years)
    assert store.load().players.birth_date[store.load().read("skaters").player_id].notna().all()


def test_sync_fetches_playoff_only_player_from_landing_page(server, feed, years, store):
    player_id = int(years.read("skaters", [2021]).player_id.iloc[0])
    feed.edits["stats/rest/en/skater/bios"] = lambda report: report.update(
        data=[row for row in report["data"] if row["playerId"] != player_id]
    )
    sync(2021)
    assert server.find_requests(f"player/{player_id}/landing")
    assert store.load().players.birth_date[player_id] == years.players.birth_date[player_id]


@pytest.mark.parametrize("at_path", ["goalie/bios", "lite_2021.parquet", "roster/"])
def test_killed_sync_resumes(server, years, store, at_path):
    run_and_kill(server, at_path)
    sync_for_forecast()
    assert_complete(store, years)
    assert store.load().players.birth_date[get_regular_season_skaters(store)].notna().all()


def test_missing_files_before_season_start_log_nothing(server, store, caplog):
    server.set_time("2022-09-20 12:00")
    sync_for_forecast()
    assert store.load().seasons == [2019, 2020, 2021] and len(store.load().schedule)
    assert not caplog.text


def test_past_forecast_skips_later_seasons(server, store):
    sync_for_forecast("2020-10-11")
    assert store.load().seasons == [2019, 2020] and not server.find_requests("v1/roster|schedule/2022")


@pytest.mark.parametrize("run", [sync, sync_for_forecast])
def test_sync_restores_damaged_store_files(server, years, store, monkeypatch, run):
    sync()
    for name in ("DEFAULT_SEASON_COUNT", "FORECAST_SEASON_COUNT"):
        monkeypatch.setattr(plan, name, 3)  # which excludes OLD_SEASON
    for prefix in (
        "events-2019",
        "skaters-2020",
        "games-2021",
        "games-2022",
        "schedule",
        "players",
        "rosters",
    ):
        (path,) = store.directory.glob(f"{prefix}-*.parquet")
        path.write_bytes(path.read_bytes()[:100])
    assert len(store.load().damaged_files) == 7
    run()
    assert not store.load().damaged_files and not server.find_requests("gamecenter")
    assert_complete(store, years)


def test_box_scores_rejected_from_files_are_fetched_from_api(server, feed, years, store):
    game_id = 2022020002
    feed.files.edits = {
        "skater_box": lambda rows: rows.assign(toi=rows.toi.mask(rows.game_id == game_id, "00:17"))
    }
    sync_for_forecast()
    assert server.find_requests("gamecenter") == [f"v1/gamecenter/{game_id}/boxscore"]
    assert_complete(store, years)
    assert not store.load().rejections
