"""The parsers against the league's recorded answers, and the real tables, which came by other routes."""

import gzip
import json
from datetime import date

import pandas as pd
import pytest

from salad.data.espn.documents import parse_injuries, parse_scoreboard
from salad.data.feeds.client import Client, FeedSettings
from salad.data.feeds.documents import parse_document
from salad.data.league.game import (
    build_game_tables,
    build_table,
    parse_box_score,
    parse_game,
    parse_stars,
    parse_status,
    read_stored_games,
)
from salad.data.league.players import Biography, parse_roster
from salad.data.league.plays import PlayByPlay, add_on_ice, covers_game, parse_events, parse_shifts
from salad.data.league.prices import parse_partner_prices, parse_schedule_prices
from salad.data.league.schedule import DateRange, fetch_listing, parse_week
from salad.data.league.sync import sync
from salad.data.odds.prices import is_complete
from salad.data.pregame import PregameFetcher
from salad.data.releases import readers
from salad.data.releases.season import (
    RESULT_COLUMNS,
    filter_consistent_goalies,
    filter_consistent_skaters,
    infer_results,
)
from salad.data.schemas import STARS
from salad.data.tables import Tables
from salad.hockey.calendar import is_league_game
from salad.hockey.games import is_in_home_arena
from salad.hockey.teams import find_franchises
from salad.tabular.numbers import parse_lines, parse_prices
from salad.utils.errors import FeedError
from tests.league.replay import RecordedSource, ReplayServer
from tests.league.synthetic_api import SyntheticLeague
from tests.league.synthetic_files import get_release_path

pytestmark = pytest.mark.slow
LISTS = ["home_on_ice", "away_on_ice"]
STRENGTH = ["home_skaters", "away_skaters", "home_goalie_in", "away_goalie_in"]
GAME = 2023020204
EMPTY_SHIFT_CHARTS = {2026020530, 2026020550}
PLAYS_FILE = "releases/plays_six_games_2026-12-26.parquet"


@pytest.fixture(scope="session")
def snapshot(shared_nhl):
    def load(path):
        return json.loads(gzip.decompress(min(shared_nhl.glob(f"api/snapshots/{path}.json.gz")).read_bytes()))

    return load


def get_events(document):
    return parse_events(document["id"], parse_document(PlayByPlay, document, "A game"))


def build_event_frame(rows):
    return build_table("events", rows, "A game").to_pandas()


def get_real_game(real_tables, game_id):
    return read_stored_games(real_tables, [game_id])[game_id]


def test_551_recorded_play_by_plays_match_real_events(shared_nhl, recorded, real_tables, monkeypatch):
    ids = sorted(int(file.parent.name) for file in shared_nhl.glob("api/v1/gamecenter/2023*/play-by-play.*"))
    with ReplayServer(recorded, monkeypatch):
        client = Client(FeedSettings.from_environment())
        rows = [
            row
            for game_id in ids
            for row in get_events(client.fetch_web(f"gamecenter/{game_id}/play-by-play"))
        ]
    real = real_tables.read_arrow("events", [2023]).drop_columns(LISTS).to_pandas()
    assert len(ids) == 551
    actual, real = (
        build_event_frame(rows).drop(columns=LISTS),
        real[real.game_id.isin(ids)].reset_index(drop=True),
    )
    outdoors = actual.game_id == 2023020078  # ends changed in mid-period, which the tables missed
    pd.testing.assert_frame_equal(actual[~outdoors], real[~outdoors])
    assert actual.x[outdoors & actual.event.eq("shot")].gt(0).mean() > 0.95


def test_synced_game_matches_real_result_box_score_and_on_ice_lists(
    shared_nhl, real_tables, store, monkeypatch
):
    synthetic = SyntheticLeague(
        real_tables
    )  # for the schedule and biographies, of which there is no recording
    synthetic.fixtures = {GAME: synthetic.fixtures[GAME]}
    source = RecordedSource(
        shared_nhl / "api",
        fallback=lambda path: synthetic(path) if "schedule" in path or "player" in path else None,
    )
    with ReplayServer(source, monkeypatch) as server:
        server.set_time("2023-11-11 12:00")
        assert sync(2023).stored.sum() == 1
    actual, real = get_real_game(store.load(), GAME), get_real_game(real_tables, GAME)
    assert actual.result == real.result | {"star1_id": 8482221, "star2_id": 8482175, "star3_id": 8475784}
    assert (actual.skaters, actual.goalies) == (real.skaters, real.goalies)

    def lists(event):
        return [event[name] for name in LISTS]

    def holds_both_players(event):
        return {event["player_id"], event["opponent_id"]} <= {*event["home_on_ice"], *event["away_on_ice"]}

    pairs = [(a, b) for a, b in zip(actual.events, real.events, strict=True) if b["home_on_ice"]]
    others = [lists(a) == lists(b) for a, b in pairs if a["event"] != "faceoff"]
    assert len(others) > 200 and all(others)
    # The real tables give a faceoff to the line going off, which often holds neither player who takes it.
    assert all(holds_both_players(event) for event in actual.events if event["event"] == "faceoff")
    assert sum(holds_both_players(b) for _, b in pairs if b["event"] == "faceoff") < 20
    assert all(event["home_on_ice"] for event in actual.events)


def test_deduplicated_shifts_sum_to_ice_time(recorded, real_tables):
    shifts = parse_shifts(GAME, recorded(f"stats/rest/en/shiftcharts/{GAME}"))
    skaters = get_real_game(real_tables, GAME).skaters
    for skater in skaters:
        assert (
            sum(s.end - s.start for s in shifts if s.player_id == skater["player_id"])
            == skater["toi_seconds"]
        )
    assert covers_game(shifts, skaters)
    assert not covers_game({s for s in shifts if (s.period, s.start) < (3, 1100)}, skaters)


@pytest.mark.parametrize("game_id", [2018020001, 2018020993, 2019020249, 2020020529, 2022030311])
def test_old_games_match_real_order_and_coordinates(recorded, real_tables, game_id):
    actual = build_event_frame(get_events(recorded(f"v1/gamecenter/{game_id}/play-by-play")))
    real = build_event_frame(get_real_game(real_tables, game_id).events)
    pd.testing.assert_frame_equal(actual.drop(columns=LISTS + STRENGTH), real.drop(columns=LISTS + STRENGTH))


def test_impossible_strengths_are_corrected(recorded, real_tables):
    stuck = build_event_frame(get_events(recorded("v1/gamecenter/2020020529/play-by-play")))
    assert (stuck[stuck.seconds.between(1460, 3200)].away_skaters == 5).all()
    assert (stuck[stuck.seconds.between(459, 570)].away_skaters == 4).all()

    document = recorded("v1/gamecenter/2019020096/play-by-play")
    actual = build_event_frame(get_events(document))
    reported = build_event_frame(
        get_real_game(real_tables, 2019020096).events
    )  # from the league's game reports
    assert (actual[STRENGTH] != reported[STRENGTH]).any(axis=1).sum() < 60  # the feed itself: 100
    assert actual.query("event == 'goal' and seconds == 3407")[STRENGTH].values.tolist() == [
        [5, 6, True, False]
    ]


@pytest.mark.parametrize("game_id", [2023020341, 2023020433])
def test_block_is_attributed_to_shooter(snapshot, game_id):
    document = snapshot(f"2023*/v1/gamecenter/{game_id}/play-by-play")
    home = {
        spot["playerId"] for spot in document["rosterSpots"] if spot["teamId"] == document["homeTeam"]["id"]
    }
    blocks = build_event_frame(get_events(document)).query("event == 'block'")
    assert len(blocks) > 10 and (blocks.player_id.isin(home) == blocks.is_home).all()
    assert (blocks.x > 25).all()


@pytest.mark.parametrize("game_id", [2023020032, 2023020034, 2023020167])
def test_both_box_score_formats_match_real_rows(recorded, snapshot, real_tables, game_id):
    path, real = f"v1/gamecenter/{game_id}/boxscore", get_real_game(real_tables, game_id)

    def lines(rows, *columns):
        return sorted([row["player_id"], *(row[column] for column in columns)] for row in rows)

    for document in (recorded(path), snapshot(f"*/{path}")):
        skaters, goalies = parse_box_score(game_id, document, [])
        for actual, expected, columns in (
            (skaters, real.skaters, ("is_home", "goals", "shots", "pim")),
            (goalies, real.goalies, ("is_home", "starter", "shots_against", "pk_saves")),
        ):
            assert lines(actual, *columns) == lines(expected, *columns)


@pytest.mark.parametrize("game_id", [2023020339, 2024020266, 2024020478])
def test_live_and_unstarted_games_are_not_finished(snapshot, game_id):
    assert not parse_status(game_id, snapshot(f"*/v1/gamecenter/{game_id}/play-by-play"), "plays").finished


def test_stars_and_biographies_match_real_tables(recorded, real_tables):
    stars = parse_stars(2022030181, recorded("v1/gamecenter/2022030181/landing"))
    assert len(stars) == 3 and stars.items() <= get_real_game(real_tables, 2022030181).result.items()
    rows = list(parse_roster("TOR", recorded("v1/roster/TOR/20232024")).values())
    rows.append(parse_document(Biography, recorded("v1/player/8478402/landing"), "A player").to_row())
    actual = Tables.from_frames({"players": build_table("players", rows, "Players")}).players
    both = actual.merge(real_tables.players, on="player_id", suffixes=("", "_real"))
    assert len(both) > 20 and actual.notna().all(axis=None)
    assert (both.birth_date == both.birth_date_real).all()


@pytest.mark.parametrize(("start", "games"), [("2024-10-11", 51), ("2025-02-08", 16), ("2025-09-29", 0)])
def test_postponed_exhibition_and_preseason_games_are_not_listed(snapshot, monkeypatch, start, games):
    week, season = snapshot(f"*/v1/schedule/{start}"), 2025 if start > "2025-08" else 2024
    with ReplayServer(lambda path: week, monkeypatch):
        day = date.fromisoformat(start)
        listing = fetch_listing(Client(FeedSettings.from_environment()), season, [DateRange(day, day)])
    assert (len(listing.fixtures), listing.unreadable, listing.error) == (games, {}, None)
    for row in listing.fixtures.values():
        assert row["date"] == pd.Timestamp(row["start_utc"]).tz_convert(row["venue_timezone"]).date()


def test_live_game_in_schedule_has_no_result(recorded, monkeypatch):
    with ReplayServer(recorded, monkeypatch):
        day = date(2024, 3, 20)
        listing = fetch_listing(Client(FeedSettings.from_environment()), 2023, [DateRange(day, day)])
    assert len(listing.fixtures) == 53 and not listing.results  # one game is live, with a score


def test_finished_games_in_schedule_have_results(snapshot, monkeypatch):
    with ReplayServer(lambda path: snapshot("*/v1/schedule/2024-10-11"), monkeypatch):
        day = date(2024, 10, 11)
        listing = fetch_listing(Client(FeedSettings.from_environment()), 2024, [DateRange(day, day)])
    over = [game_id for game_id, fixture in listing.fixtures.items() if fixture["date"] < date(2024, 10, 13)]
    assert sorted(listing.results) == sorted(over) != []


def test_schedule_prices_are_two_way_and_pregame(recorded):
    prices = pd.DataFrame(
        parse_schedule_prices(parse_week(recorded("v1/schedule/2024-03-20"), date(2024, 3, 20)))
    )
    assert set(prices.book) == {"draftkings", "fanduel", "sportradar"}
    assert (-298, 240) in zip(parse_prices(prices["first"]), parse_prices(prices["second"]), strict=True)


def test_partner_markets_are_distinguished(recorded, shared_nhl):
    games = RecordedSource(shared_nhl / "api" / "fragments")("v1/partner-game/US/now")
    prices = pd.DataFrame(parse_partner_prices({"games": games[:1]})).set_index("market")
    offers = {offer["description"]: offer for offer in games[0]["homeTeam"]["odds"]}
    assert sorted(prices.index) == ["moneyline", "puck_line", "three_way", "total"]
    assert prices["first"]["moneyline"] == offers["MONEY_LINE_2_WAY"]["value"]
    assert is_complete(*prices.loc["three_way", ["first", "second", "draw"]])
    assert parse_lines(prices["line"][["puck_line", "total"]]).tolist() == [-1.5, 5.5]


@pytest.fixture(scope="module")
def real_files(shared_nhl):
    return {file.stem: file.read_bytes() for file in (shared_nhl / "releases").glob("*/*.parquet")}


def get_games(real_tables, season):
    return real_tables.read("games", [season])


def assert_same(actual, expected):
    actual = actual.sort_values("game_id", ignore_index=True)
    pd.testing.assert_frame_equal(actual, expected[actual.columns], check_dtype=False)


@pytest.mark.parametrize("season", [2019, 2023])
def test_real_box_score_and_schedule_files_match_tables(real_files, real_tables, season):
    games = get_games(real_tables, season)
    lines = {
        "skaters": filter_consistent_skaters(
            readers.read_skaters(real_files[f"skater_box_{season + 1}"]), games
        ),
        "goalies": filter_consistent_goalies(
            readers.read_goalies(real_files[f"goalie_box_{season + 1}"]), games
        ),
    }
    actual = Tables.from_frames({"games": games} | lines)
    for name in lines:
        pd.testing.assert_frame_equal(actual.read(name), real_tables.read(name, [season]))
    starts = readers.read_start_times(real_files[f"nhl_schedule_{season + 1}"])
    assert_same(starts[is_league_game(starts.game_id, season)], games)


def test_real_result_and_star_files_match_tables(real_files, real_tables):
    games = get_games(real_tables, 2022)
    assert_same(readers.read_game_info(real_files["game_info_2023"]), games)
    assert_same(readers.read_stars(real_files["three_stars_2023"]), games[["game_id", *STARS]])


@pytest.mark.parametrize(("season", "goals_by_goalies"), [(2019, {2019020684}), (2023, {2023020345})])
def test_decided_in_is_inferred_from_box_scores(real_files, real_tables, season, goals_by_goalies):
    games = get_games(real_tables, season)
    skaters = readers.read_skaters(real_files[f"skater_box_{season + 1}"])
    goalies = readers.read_goalies(real_files[f"goalie_box_{season + 1}"])
    results = infer_results(games.drop(columns="decided_in"), skaters, goalies)
    assert set(games.game_id) - set(results.game_id) == goals_by_goalies
    assert len(results.merge(games[RESULT_COLUMNS])) == len(results)


def test_neutral_site_inference_misses_only_hub_hosts(real_tables):
    for season in range(2010, 2024):
        games = get_games(real_tables, season)
        at_home = is_in_home_arena(games, real_tables.read("games", [season - 1, season]))
        mistaken = games[at_home == games.neutral_site]
        assert set(mistaken.home) == ({"EDM", "TOR"} if season == 2019 else set())


def test_sync_from_real_files_matches_tables(real_files, real_tables, store, monkeypatch):
    """The files of which no real copy is at hand for this season are made up from the tables."""
    with ReplayServer(SyntheticLeague(real_tables), monkeypatch) as server:
        for stem in ("skater_box", "goalie_box", "nhl_schedule"):
            server.documents[get_release_path(stem, 2024)] = real_files[f"{stem}_2024"]
        server.set_time("2024-08-15 12:00")
        monkeypatch.setenv("SALAD_BACKFILL_MINUTES", "0")
        assert sync(2023).stored.sum() == 1400
        assert len(server.find_requests("v1/")) <= 6
    for name in ("games", "skaters", "goalies"):
        actual, expected = (tables.read(name, [2023]) for tables in (store.load(), real_tables))
        compared = actual.columns.difference(["venue_timezone"])  # the league has several names for one zone
        pd.testing.assert_frame_equal(actual[compared], expected[compared])


@pytest.fixture(scope="module")
def read_recording(shared_nhl):
    """A function that returns a file of `recordings/`: decoded if it is JSON, else as bytes."""

    def read(name):
        content = gzip.decompress((shared_nhl / "recordings" / f"{name}.gz").read_bytes())
        return json.loads(content) if name.endswith(".json") else content

    return read


@pytest.fixture(scope="module")
def recorded_games(shared_nhl, read_recording):
    """The 13 recorded games of December 2026's format by id, each with its document and its shifts."""
    games = {}
    for path in sorted(shared_nhl.glob("recordings/league/game_*")):
        document = read_recording(f"league/{path.stem}")
        game_id = document["pbp"]["id"]
        fixture = {"game_id": game_id, "season": game_id // 10**6, "neutral_site": False}
        fixture["playoff"] = document["pbp"]["gameType"] == 3
        game = parse_game(fixture, document["pbp"], {"playerByGameStats": document["box"]})
        shifts = parse_shifts(game_id, {"data": document["shifts"]})
        add_on_ice(game.events, shifts, game.skaters)
        games[game_id] = (game, document, shifts)
    assert len(games) == 13
    return games


def test_recorded_games_match_their_line_scores_and_shift_charts(recorded_games):
    for game_id, (game, document, shifts) in recorded_games.items():
        for is_home, side in ((True, "home"), (False, "away")):
            assert game.result[f"{side}_score"] == document["linescore"]["totals"][side]
            # An own goal has no shot type, and is not a shot on goal.
            shots = [event for event in game.events if event["event"] == "shot"]
            shots += [event for event in game.events if event["event"] == "goal" and event["shot_type"]]
            assert sum(shot["is_home"] == is_home for shot in shots) == document["pbp"][f"{side}Team"]["sog"]
        assert (len(game.skaters), len(game.goalies)) == (36, 4)
        assert covers_game(shifts, game.skaters) == (game_id not in EMPTY_SHIFT_CHARTS)
        on_ice_share = sum(bool(event["home_on_ice"]) for event in game.events) / len(game.events)
        assert on_ice_share == 0 if game_id in EMPTY_SHIFT_CHARTS else on_ice_share > 0.9


def test_recorded_games_pass_ingestion(recorded_games):
    incoming = build_game_tables([game for game, _, _ in recorded_games.values()])
    tables = Tables().ingest(incoming)
    assert {name: len(tables.read(name)) for name in incoming} == {
        name: len(rows) for name, rows in incoming.items()
    }


def build_file_events(read_recording, game):
    rows = readers.read_plays(read_recording(PLAYS_FILE))
    return readers.build_events(rows, pd.DataFrame([game.result]), pd.DataFrame(game.skaters))


@pytest.mark.parametrize("game_id", [2012020100, 2023020042, 2025020900, 2026020001])
def test_recorded_plays_file_and_api_give_identical_events(read_recording, recorded_games, game_id):
    game, _, _ = recorded_games[game_id]
    file_events = build_file_events(read_recording, game).to_pylist()
    assert file_events == build_table("events", game.events, "A game").to_pylist() != []


@pytest.mark.parametrize(("game_id", "added_play_count"), [(2010020001, 0), (2026020530, 1)])
def test_recorded_plays_file_matches_api_except_revisions(
    read_recording, recorded_games, game_id, added_play_count
):
    game, _, _ = recorded_games[game_id]
    columns = ["seconds", "event", "is_home", "player_id", "opponent_id"]
    file_events = build_file_events(read_recording, game).to_pandas()[columns]
    sources = file_events.merge(build_event_frame(game.events)[columns], how="outer", indicator=True)[
        "_merge"
    ]
    assert (sources.eq("left_only").sum(), sources.eq("right_only").sum()) == (0, added_play_count)


def test_penalty_shot_follows_its_call_although_api_lists_it_first(recorded_games, real_tables):
    game, _, _ = recorded_games[2023020042]
    for events in (game.events, get_real_game(real_tables, game.id).events):
        assert [event["event"] for event in events if event["seconds"] == 1043] == [
            "penalty",
            "goal",
            "faceoff",
        ]


def test_recorded_skater_file_has_full_lineups_and_dates(read_recording):
    skaters = readers.read_skaters(read_recording("releases/skater_box_three_games.parquet"))
    sides = skaters.groupby(["game_id", "is_home"])
    assert sides.size().tolist() == [18] * 6 and skaters.notna().all(axis=None)
    assert sides.toi_seconds.sum().between(4.7 * 3600, 5.3 * 3600).all()


def test_recorded_schedule_file_has_real_start_times(read_recording, real_tables):
    starts = readers.read_start_times(read_recording("releases/nhl_schedule_2020.parquet"))
    both = starts.merge(real_tables.games, on="game_id")
    assert len(both) == 1200 and both.start_utc_x.eq(both.start_utc_y).all()


def test_roster_file_in_old_layout_is_rejected_by_column_name(read_recording):
    with pytest.raises(FeedError, match="column game_id is missing"):
        readers.read_names(read_recording("releases/game_rosters_2026_old_layout.parquet"))


@pytest.mark.parametrize(("day", "unstarted_count"), [("2026-09-29", 5), ("2026-11-25", 8)])
def test_recorded_espn_scoreboard_gives_goalies_and_prices_of_unstarted_games(
    read_recording, day, unstarted_count
):
    goalies, prices = parse_scoreboard(read_recording(f"espn/scoreboard_{day}.json"))
    teams = find_franchises(pd.Series([goalie.team for goalie in goalies]), seasons=2026)
    assert teams.nunique() == len(goalies) == 2 * unstarted_count
    assert {goalie.status for goalie in goalies} <= {"start", "expected"}
    assert [price["market"] for price in prices] == ["moneyline", "puck_line", "total"] * unstarted_count


def test_recorded_espn_injuries_have_teams_positions_and_return_dates(read_recording):
    reports = pd.DataFrame(parse_injuries(read_recording("espn/injuries_2026-05-25.json")))
    assert len(reports) == 115 and reports.notna().all(axis=None) and reports.status.eq("out").all()
    assert find_franchises(reports.team, seasons=2025).notna().all()


def test_recorded_partner_prices_are_stored_except_for_game_in_progress(read_recording, store, monkeypatch):
    document = read_recording("league/partner_game_2026-11-30.json")
    day = pd.Timestamp("2026-11-30")
    schedule = pd.DataFrame(
        {
            "game_id": game["gameId"],
            "start_utc": pd.Timestamp(game["startTimeUTC"]),
            "home": game["homeTeam"]["abbrev"],
            "away": game["awayTeam"]["abbrev"],
        }
        for game in document["games"]
    ).assign(season=2026, playoff=False, date=day, neutral_site=False)
    store.update(lambda _: Tables.from_frames({"schedule": schedule}))
    with ReplayServer(lambda _: document, monkeypatch) as server:
        server.set_time("2026-11-30 15:05")
        PregameFetcher(Client(FeedSettings.from_environment()), store, day).fetch_partner_prices()
    assert set(store.load().read("book_prices").game_id) == set(schedule.game_id[1:])
    assert store.load().read("book_prices").groupby("game_id").market.nunique().tolist() == [4] * 5
    assert store.load().read("quotes").set_index("game_id").home_ml[schedule.game_id[1]] == 170
