import json
import subprocess
import sys
import threading
from dataclasses import replace

import pandas as pd
import pytest

from salad.data.league.sync import missing_results, sync, sync_for_forecast
from salad.data.store import Store
from salad.data.tables import GAME_TABLES, Tables
from salad.hockey import calendar
from salad.utils.errors import FeedError, InputError
from salad.utils.workspace import Workspace

pytestmark = pytest.mark.slow
FIRST, SECOND, THIRD = 2022020001, 2022020002, 2022020003
EMPTY_REPORT = {"season": 2022, "stored": 0, "refreshed": 0, "failed": 0, "missing": 0}
LISTS = ["home_on_ice", "away_on_ice"]


def get_chart_path(game_id):
    return f"stats/rest/en/shiftcharts/{game_id}"


def get_game_path(game_id, name):
    return f"v1/gamecenter/{game_id}/{name}"


def make_clear_edit(key):
    return lambda document: document[key].clear()


def truncate_chart(document):
    document["data"] = [shift for shift in document["data"] if shift["period"] < 3]


def move_shots(document):
    for play in document["plays"]:
        play["details"]["yCoord"] = 7
        play["sortOrder"] += 1000


def get_regular_season_ids(feed):
    return {game_id for game_id, fixture in feed.fixtures.items() if not fixture["playoff"]}


def get_events(store, game_id):
    events = store.load().read("events")
    return events[events.game_id == game_id].reset_index(drop=True)


def test_api_sync_matches_simulated_season_at_four_requests_per_game(server, season, store):
    server.set_time("2023-06-01 12:00")
    report = sync(2022)
    tables, count = store.load(), len(season.games)
    assert report.to_dict("records") == [EMPTY_REPORT | {"stored": count}]
    for name in ("games", "skaters", "goalies"):
        pd.testing.assert_frame_equal(tables.read(name), season.read(name))
    actual, expected_tables = tables.read("events"), season.read("events")
    pd.testing.assert_frame_equal(actual.drop(columns=LISTS), expected_tables.drop(columns=LISTS))
    # A chart counts whole seconds, so it cannot hold the simulator's changes within one.
    assert (actual[LISTS].astype(str) == expected_tables[LISTS].astype(str)).all(axis=1).mean() > 0.98
    assert tables.players.equals(season.players.loc[tables.players.index])
    assert set(tables.read("skaters").player_id) <= set(tables.players.index)
    assert len(server.find_requests("gamecenter|shiftcharts")) == 4 * count
    assert len(server.find_requests("/player/")) < len(tables.players) / 3


def run_and_kill(server, at_path):
    code = (
        "import pandas; from salad.hockey import calendar; from salad.data.league import download, sync; "
        f"calendar.now = lambda: pandas.Timestamp('{calendar.now()}'); download.BATCH_GAMES = 1; "
        "sync.sync_for_forecast()"
    )
    child = subprocess.Popen([sys.executable, "-c", code])
    server.inject_faults(at_path, child.kill)
    assert child.wait() not in (0, 1)


def test_14_nightly_syncs_with_faults_match_one_clean_sync(server, feed, store, tmp_path):
    def find_first_game(day):
        return next(i for i, game in feed.fixtures.items() if game["date"] >= day.date())

    days = pd.date_range("2022-10-09", periods=14)
    postponed, late, short, revised = (find_first_game(days[night]) for night in (3, 1, 7, 8))
    for night, day in enumerate(days):
        server.set_time(
            day + pd.Timedelta(hours=22, minutes=30) if night == 4 else day + pd.Timedelta(hours=9)
        )
        server.inject_faults("schedule", (429, {"Retry-After": 0}), 500, "cut")
        server.inject_faults("play-by-play", "cut", "drop", 429, "redirect")
        server.inject_faults("boxscore", 500, 503, "html")
        feed.edits = {}
        if night == 3:
            feed.schedule_states[postponed] = "PPD"
        if night == 6:
            feed.move(postponed, days=7)
        if night < 9:
            feed.edits[get_chart_path(late)] = make_clear_edit("data")
        if night < 12:
            feed.edits[get_chart_path(short)] = truncate_chart
        if night >= 11:
            feed.edits[get_game_path(revised, "play-by-play")] = move_shots
        if night == 2:
            server.inject_faults("landing|shiftcharts", *[500] * 10)
        if night == 10:
            run_and_kill(server, at_path=get_game_path(revised, "landing"))
            continue
        sync_for_forecast()
        tables = store.load()
        assert missing_results(tables, day).empty
        assert set(tables.games.game_id) == {i for i in feed.fixtures if feed.get_state(i) == "OFF"}
        if night == 4:
            live = [i for i in feed.fixtures if feed.get_state(i) == "LIVE"]
            assert live and set(live) <= set(tables.schedule.game_id)
        assert (postponed in set(tables.calendar.game_id)) == (not 3 <= night < 6)
        if night == 8:
            assert get_events(store, late).home_on_ice.isna().all()

    server.faults.clear()
    sync(home=tmp_path / "clean")
    nightly, clean = store.load(), Store(Workspace(tmp_path / "clean")).load()
    assert postponed in set(clean.games.game_id)
    assert (get_events(store, revised).y.abs() == 7).all()
    for name in (*GAME_TABLES, "players"):
        assert nightly.read_arrow(name).equals(clean.read_arrow(name))
    sync()  # a night reads only the coming days' schedule, and the rosters of the teams that play
    assert {key: part for key, part in store.load().parts.items() if key[0] != "book_prices"} == clean.parts


def test_invalid_game_is_reported_and_others_are_stored(server, feed, store, cli):
    def delete_home_team(box):
        del box["playerByGameStats"]["homeTeam"]

    feed.edits[get_game_path(FIRST, "boxscore")] = delete_home_team
    status, out, err = cli("sync", "--seasons", "2022", "--format", "json")
    assert status == 1
    assert f"Game {FIRST}, box score: playerByGameStats.homeTeam is missing" in err
    assert json.loads(out) == [EMPTY_REPORT | {"stored": 1, "failed": 1, "missing": 1}]
    assert missing_results(store.load(), calendar.today()).game_id.tolist() == [FIRST]
    assert missing_results(store.load(), calendar.today(), within_days=1).empty
    feed.edits.clear()
    assert cli("sync", "--seasons", "2022").status == 0
    assert store.load().games.game_id.tolist() == [FIRST, SECOND]


def test_schema_violation_does_not_fail_batch(server, feed, store, caplog):
    feed.edits[get_game_path(FIRST, "play-by-play")] = lambda game: game["homeTeam"].update(
        score=game["awayTeam"]["score"]
    )
    assert sync(2022).failed.sum() == 1
    assert f"Game {FIRST}, games, row 1: a final score is never level" in caplog.text
    assert store.load().games.game_id.tolist() == [SECOND]


def test_refresh_keeps_stored_data_missing_from_response(server, feed, store):
    sync(2022)
    before = store.load()
    feed.edits = {
        get_chart_path(FIRST): make_clear_edit("data"),
        get_game_path(FIRST, "landing"): lambda landing: landing["summary"].clear(),
        get_game_path(SECOND, "play-by-play"): make_clear_edit("plays"),
        get_chart_path(SECOND): truncate_chart,
    }
    assert sync(2022).refreshed.sum() == 2
    assert store.load() == before
    lists = get_events(store, FIRST)[LISTS]
    feed.edits[get_game_path(FIRST, "play-by-play")] = move_shots
    sync(2022)
    assert (get_events(store, FIRST).y.abs() == 7).all()
    pd.testing.assert_frame_equal(get_events(store, FIRST)[LISTS], lists)


def test_shifts_are_retried_after_outage_at_one_request_per_game(server, store):
    server.set_time("2022-10-20 12:00")
    server.inject_faults("shiftcharts", *[503] * 1000)
    assert sync(2022).failed.sum() == 0
    assert len(set(server.find_requests("shiftcharts"))) == 5  # then it stopped asking
    assert store.load().read("events").home_on_ice.isna().all()
    server.faults.clear()
    server.requests.clear()
    sync_for_forecast()
    assert not server.find_requests("shiftcharts")  # once a day is enough
    server.set_time("2022-10-21 12:00")
    sync_for_forecast()
    assert store.load().read("events").home_on_ice.notna().mean() > 0.98
    assert server.find_requests(str(FIRST)) == [get_chart_path(FIRST)]


def test_empty_shift_chart_retries_stop_after_30_days(server, feed):
    feed.fixtures = {FIRST: feed.fixtures[FIRST]}
    feed.edits[get_chart_path(FIRST)] = make_clear_edit("data")
    for day, request_count in (("2022-10-20", 1), ("2022-11-10", 2), ("2022-11-25", 3), ("2022-11-26", 3)):
        server.set_time(f"{day} 12:00")
        sync_for_forecast()
        assert len(server.find_requests("shiftcharts")) == request_count


def test_imported_games_are_backfilled_only_in_requested_seasons(server, season, store):
    frames = {name: season.read(name).query(f"game_id <= {SECOND}") for name in GAME_TABLES}
    frames["events"] = frames["events"].query(f"game_id == {SECOND}")
    frames["games"] = frames["games"].drop(columns=["star1_id", "star2_id", "star3_id"])
    players = season.read("players").assign(weight_lb=333)
    store.update(lambda _: Tables.from_frames(frames | {"players": players}))
    server.set_time("2022-10-14 12:00")
    sync()
    assert not server.find_requests(f"{FIRST}|{SECOND}")
    assert THIRD in set(store.load().games.game_id)
    sync(2022)
    assert len(get_events(store, FIRST))
    assert store.load().games.star1_id.notna().all()
    assert not server.find_requests(f"{SECOND}/play-by-play")
    assert server.find_requests("roster") and (store.load().players.weight_lb == 333).all()


def test_player_without_biography_is_stored_and_backfilled(server, season, store):
    server.inject_faults("roster|player|bios", *[404] * 1000)
    sync(2022)
    players = store.load().players
    assert players.birth_date.isna().all()
    assert players.name.equals(season.players.name.loc[players.index])
    server.faults.clear()
    sync(2022)
    assert store.load().players.birth_date.notna().all()


def test_cancelled_and_unlisted_games_are_unscheduled(server, feed, store):
    sync(2022)
    assert set(store.load().calendar.game_id) == get_regular_season_ids(feed)
    feed.schedule_states[THIRD] = "CNCL"
    del feed.fixtures[THIRD + 1]
    sync(2022)
    assert set(store.load().calendar.game_id) == get_regular_season_ids(feed) - {THIRD}


def test_failed_or_empty_schedule_removes_nothing(server, feed, store):
    sync(2022)
    before = store.load()
    server.inject_faults("v1/schedule", *[500] * 100)
    with pytest.raises(FeedError, match="no schedule for season 2022"):
        sync_for_forecast()
    server.faults.clear()
    server.inject_faults("schedule/2022-10-[12]", *[500] * 5)  # after the first week
    with pytest.raises(FeedError, match="status 500"):
        sync(2022)
    feed.fixtures.clear()
    with pytest.raises(FeedError, match="no schedule"):
        sync(2022)
    assert store.load() == before


def test_forecast_lists_full_schedule_weekly(server, feed, store):
    sync_for_forecast()
    last = max(get_regular_season_ids(feed))
    feed.move(last, days=60)
    for day, is_moved in (("2022-10-11", False), ("2022-10-17", True)):
        server.set_time(f"{day} 12:00")
        sync_for_forecast()
        stored_date = store.load().schedule.set_index("game_id").date[last].date()
        assert (stored_date == feed.fixtures[last]["date"]) == is_moved


def test_schedule_without_next_start_date_is_fully_listed(server, feed, store):
    def without_pointer(path):
        document = feed(path)
        return document and {key: value for key, value in document.items() if key != "nextStartDate"}

    server.source = without_pointer
    sync(2022)
    assert set(store.load().calendar.game_id) == get_regular_season_ids(feed)


def test_unneeded_playoff_games_are_unscheduled(server, feed, season, store):
    playoffs = season.games[season.games.playoff]
    clincher = playoffs.groupby(playoffs.game_id // 10).tail(1).query("game_id % 10 < 7").iloc[0]
    feed.fixtures = {i: game for i, game in feed.fixtures.items() if i // 10 == clincher.game_id // 10}
    unneeded_id = int(clincher.game_id) + 1
    feed.fixtures[unneeded_id] = feed.fixtures[clincher.game_id] | {"game_id": unneeded_id}
    feed.move(unneeded_id, days=2)
    server.set_time(clincher.date)
    sync(2022)
    assert store.load().schedule.game_id.tolist() == [clincher.game_id, unneeded_id]
    server.set_time(clincher.date + pd.Timedelta(days=3))
    server.inject_faults(str(unneeded_id), 404)
    assert sync(2022)[["failed", "missing"]].sum().tolist() == [0, 0]
    assert store.load().schedule.empty


def test_consecutive_failures_abort_sync_and_keep_stored_games(server, store):
    server.set_time("2023-06-01 12:00")
    server.inject_faults(
        get_chart_path(SECOND), lambda: server.inject_faults("v1/.*(play-by-play|schedule)", *[500] * 1000)
    )
    with pytest.raises(FeedError, match="status 500"):
        sync(2022)
    assert store.load().games.game_id.tolist() == [FIRST, SECOND]
    assert len(set(server.find_requests("play-by-play"))) == 2 + 5


def test_concurrent_syncs_download_each_game_once(server, store):
    runs = [threading.Thread(target=sync_for_forecast) for _ in range(2)]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert server.find_requests("play-by-play") == [
        get_game_path(FIRST, "play-by-play"),
        get_game_path(SECOND, "play-by-play"),
    ]
    assert len(store.load().games) == 2


def test_rosters_update_and_ignore_empty_response(server, feed, store):
    sync_for_forecast()
    before, game = store.load().read("rosters"), feed.fixtures[THIRD]
    assert before.groupby("team").size().tolist() == [20] * 4
    feed.edits[f"v1/roster/{game['home']}/20222023"] = lambda roster: roster["forwards"].pop()
    feed.edits[f"v1/roster/{game['away']}/20222023"] = lambda roster: [
        group.clear() for group in roster.values()
    ]
    sync_for_forecast()
    sizes = store.load().read("rosters").groupby("team").size()
    assert (sizes[game["home"]], sizes[game["away"]]) == (19, 20)


def test_sync_rejects_simulated_workspace(server, season, store):
    store.update(lambda _: replace(season, simulated=True))
    with pytest.raises(InputError, match="simulated"):
        sync()
    assert not server.requests


@pytest.mark.parametrize("run", [sync, sync_for_forecast])
def test_offline_error_suggests_import_and_demo(run, store):
    with pytest.raises(FeedError, match=r"salad import.*salad demo"):
        run()
    assert not store.load().parts


def test_sync_rejects_future_season(server):
    with pytest.raises(InputError, match="current season is 2022"):
        sync("2022-2030")


def test_invalid_box_score_value_is_null(server, feed, season, store):
    def corrupt(box):
        home = box["playerByGameStats"]["homeTeam"]
        home["forwards"].append(home["goalies"][-1])
        home["goalies"][0]["saveShotsAgainst"] = "-1/0"
        del home["defense"][0]["toi"]

    feed.edits[get_game_path(FIRST, "boxscore")] = corrupt
    assert sync(2022).failed.sum() == 0
    skaters = store.load().read("skaters").query(f"game_id == {FIRST}")
    assert len(skaters) == 36 and skaters.toi_seconds.isna().sum() == 1


def test_empty_shift_chart_logs_warning(server, feed, caplog):
    feed.edits[get_chart_path(FIRST)] = make_clear_edit("data")
    sync(2022)
    assert f"such as {FIRST}, are empty" in caplog.text


def test_box_score_rejected_from_api_is_retried_after_backoff(server, feed, store):
    def set_ice_time_in_minutes(box):
        for skater in box["playerByGameStats"]["homeTeam"]["forwards"]:
            skater["toi"] = f"00:{skater['toi'][:2]}"

    feed.edits[get_game_path(FIRST, "boxscore")] = set_ice_time_in_minutes
    assert sync().failed.sum() == 1
    assert [(rejection.game_id, rejection.source) for rejection in store.load().rejections] == [
        (FIRST, "league API")
    ]
    assert set(store.load().read("skaters").game_id) == {SECOND}
    feed.edits.clear()
    server.requests.clear()
    sync()
    assert not server.find_requests(str(FIRST))
    server.set_time("2022-10-10 14:00")
    sync()
    assert set(store.load().read("skaters").game_id) == {FIRST, SECOND} and not store.load().rejections
