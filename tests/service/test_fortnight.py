"""`salad watch` through a simulated fortnight on the replay server, across the end of daylight saving time."""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import salad
from salad.betting import ledger
from salad.betting.chain import verify_ledger
from salad.betting.record import compare_challengers
from salad.data.tables import GAME_TABLES
from salad.hockey import calendar
from salad.hockey.teams import TEAMS
from salad.service.health import check_health
from salad.service.watch import watch
from salad.utils.workspace import Workspace
from tests.league.replay import ESPN, GAME_ODDS, ReplayServer
from tests.league.synthetic_api import SyntheticLeague
from tests.small_league import DAY, read_workspace_files, set_clock, store_frames

pytestmark = pytest.mark.slow
DAYS = pd.date_range("2022-10-28", periods=14)
MINUTE = pd.Timedelta(minutes=1)
ODDS_KEY = "0dd5-k3y"
CONFIG = """
models:
  ridge: {kind: ridge, set: key, penalty: %d}
stack: {method: shrunk, bags: 2}
"""
KILLED_RUN = """
import os, sys, pandas
from salad.betting import chain
from salad.hockey import calendar
from salad.service.watch import watch
calendar.now = lambda: pandas.Timestamp(sys.argv[1])
chain.write_document = lambda *_: os._exit(9)  # just after the entry is written
watch(once=True)
"""


class Services:
    """The synthetic league, with one injury, ESPN's `goalies` by game and side, and one book on The Odds API."""

    def __init__(self, tables):
        self.league = SyntheticLeague(tables)
        self.goalies = {}
        skaters = (
            tables.read("skaters").merge(tables.games).merge(tables.read("players")[["player_id", "name"]])
        )
        regular = (
            skaters[skaters.is_home & (skaters.date < DAYS[0])].sort_values(["date", "toi_seconds"]).iloc[-1]
        )
        self.injured_player, self.injured_team = regular["name"], regular["home"]

    def __call__(self, path):
        today = calendar.today().date()
        games = [game for game in self.league.fixtures.values() if game["date"] == today]
        if path == f"{ESPN}scoreboard":
            return {"events": [self.build_espn_event(game) for game in games]}
        if path == GAME_ODDS:
            return [self.build_odds_event(game) for game in games]
        if path == f"{ESPN}injuries":
            injury = {"athlete": {"displayName": self.injured_player}, "status": "Out"}
            return {"injuries": [{"displayName": TEAMS[self.injured_team].name, "injuries": [injury]}]}
        return [] if path.endswith("/events") else self.league(path)

    def build_espn_event(self, game):
        teams = [
            {
                "homeAway": side,
                "team": {"displayName": TEAMS[game[side]].name},
                "probables": [
                    {"athlete": {"fullName": name}, "status": {"type": "confirmed"}}
                    for name in self.goalies.get((game["game_id"], side), [])
                ],
            }
            for side in ("home", "away")
        ]
        return {"competitions": [{"date": f"{game['start_utc']:%Y-%m-%dT%H:%MZ}", "competitors": teams}]}

    def build_odds_event(self, game):
        home, away = TEAMS[game["home"]].name, TEAMS[game["away"]].name
        outcomes = [{"name": home, "price": -145}, {"name": away, "price": 135}]
        return {
            "commence_time": game["start_utc"].isoformat(),
            "home_team": home,
            "away_team": away,
            "bookmakers": [{"key": "pinnacle", "markets": [{"key": "h2h", "outcomes": outcomes}]}],
        }


def simulate_tables():
    """Return a league of four teams that plays on every third day of the fortnight, to keep the test short."""
    tables = salad.simulate_league(seasons=3, teams=4, games_per_team=52, first_season=2020, seed=2).tables
    games = tables.read("games")
    delay = 2 * (games.date - DAYS[0]).clip(0 * DAY, 5 * DAY)
    return tables.merge_frames(
        {"games": games.assign(date=games.date + delay, start_utc=games.start_utc + delay)}
    )


def store_history(tables):
    """Store the games before the fortnight. The schedule has to come from the sync."""
    past_ids = tables.games.game_id[tables.games.date < DAYS[0]]
    frames = {name: tables.read(name) for name in GAME_TABLES}
    past_frames = {name: rows[rows.game_id.isin(past_ids)] for name, rows in frames.items()}
    store_frames(past_frames | {"players": tables.read("players")})


def test_fortnight_has_late_forecasts_closing_prices_and_each_message_once(
    webhooks, monkeypatch, tmp_path, caplog
):
    tables = simulate_tables()
    store_history(tables)
    for name, penalty in {"main": 200, "rival": 2000}.items():
        (tmp_path / f"{name}.yaml").write_text(CONFIG % penalty)
    salad.settings(config=tmp_path / "main.yaml", bankroll=1000, timezone="America/Vancouver")
    monkeypatch.setenv("ODDS_API_KEY", ODDS_KEY)
    phone, flaky = webhooks

    games = tables.games[tables.games.date.isin(DAYS)]
    concurrent, late_goalie, postponed, outage, killed = games.drop_duplicates("date")[:5].itertuples()
    goalies = tables.read("goalies").merge(tables.read("players")[["player_id", "name"]])
    starter, backup = goalies.query("game_id == @late_goalie.game_id and is_home").name
    services = Services(tables)
    services.goalies[late_goalie.game_id, "home"] = [starter]

    def run_at(time, challengers=()):
        monkeypatch.setattr(calendar, "now", lambda: time)
        return watch(challengers=challengers, once=True)

    with ReplayServer(services, monkeypatch) as server:
        server.credits = 30
        for day in DAYS.delete(slice(2, None, 3)):  # the machine sleeps through every third day
            morning = set_clock(monkeypatch, day, hour=10)
            if day.day == 1:
                assert 0 <= server.credits < 30
                server.credits = 180
            flaky.is_down = day == postponed.date
            if day == concurrent.date:
                with ThreadPoolExecutor() as copies:
                    outcomes = pd.concat(copies.map(run_at, [morning] * 2))
                assert outcomes.task.tolist().count("forecast") == 1
            if day == outage.date:
                server.inject_faults(".", *[503] * 1000)
                assert run_at(morning).error.ne("").any()
                assert run_at(morning + 30 * MINUTE).error.ne("").any()
                server.faults.clear()
                morning += 90 * MINUTE
            if day == killed.date:
                assert subprocess.call([sys.executable, "-c", KILLED_RUN, morning.isoformat()]) == 9
            run_at(morning, [tmp_path / "rival.yaml"] * (day == concurrent.date))
            assert flaky.is_down or run_at(morning + 10 * MINUTE).empty

            if day == postponed.date:
                services.league.move(postponed.game_id, 200)
            starts = games.start_utc[games.date == day]
            for time in sorted({start - minutes * MINUTE for start in starts for minutes in (35, 12)}):
                if time == late_goalie.start_utc - 12 * MINUTE:
                    services.goalies[late_goalie.game_id, "home"] = [backup]
                run_at(time)
        assert server.credits == 180 - 3 * (
            1 + 2 + 3
        )  # November's game days, of which the first is postponed

    played = games[games.game_id != postponed.game_id].set_index("game_id")
    record = salad.record().set_index("game_id")
    assert record.index.tolist() == played.index.tolist()
    assert (played.start_utc - record.issued_utc).between(MINUTE, 45 * MINUTE).all()
    assert record.price_age_minutes.between(0, 15).all()
    chain = verify_ledger()
    assert chain.status.eq("ok").all()
    assert compare_challengers().games.tolist() == [games.date.eq(concurrent.date).sum()]

    workspace = Workspace.from_home()
    before, after = [
        game
        for entry in ledger.read_entries(workspace, late_goalie.date)
        for game in entry["games"]
        if game["game_id"] == late_goalie.game_id
        and pd.Timestamp(entry["issued_utc"]) < late_goalie.start_utc
    ][-2:]
    assert starter in before["home_news"] and backup in after["home_news"]
    assert before["p_home"] != after["p_home"] == pytest.approx(record.p_home[late_goalie.game_id])
    start_count = games.start_utc[games.date == killed.date].nunique()
    assert len(ledger.read_entries(workspace, killed.date)) == 1 + start_count

    # The webhook that was down for a day receives the same messages, some of them late.
    assert flaky.titles == phone.titles and any("Delayed by" in each["message"] for each in flaky.messages)
    counts = Counter(phone.titles)
    for kind, days in {"slate for": games.date, "results of": played.date}.items():
        assert [counts[f"{kind} {day:%a %b %d}"] for day in days] == [1] * len(days)
    assert counts["failure"] == 1
    # The outage follows a day of sleep, so a daily sync is overdue.
    (warning,) = (each["message"] for each in phone.messages if "health" in each["title"])
    assert warning.startswith("Results: ") and "due on 2022-11-05" in warning
    text = "\n".join(message["message"] for message in phone.messages)
    assert text.count("is postponed") == 1
    assert text.count(", stake ") == len(salad.advised_bets()) > 0
    assert f"{concurrent.start_utc.tz_convert('America/Vancouver'):%H:%M} {concurrent.away} at" in text
    assert chain.hash.iloc[-1][:32] in phone.messages[-1]["message"]
    assert check_health().set_index("check").status[["results", "prices", "forecast"]].eq("ok").all()

    stored = b"".join(read_workspace_files(workspace.root).values())
    for secret in (ODDS_KEY, phone.url.rpartition("/")[2]):
        assert secret not in text + caplog.text and secret.encode() not in stored
