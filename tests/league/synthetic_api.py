"""Synthetic documents in the shapes of the league's API, built from any tables."""

import re
from collections import defaultdict
from datetime import date, timedelta
from functools import cache
from itertools import groupby

import pandas as pd

from salad.data.league.game import read_stored_games
from salad.hockey import calendar
from tests.league.replay import ESPN
from tests.league.synthetic_files import (
    ODDSPORTAL,
    WORKBOOKS,
    SyntheticFiles,
    build_oddsportal_export,
    build_workbook,
)

GAME_LENGTH = pd.Timedelta(hours=3)
TEAM_IDS = {True: 1, False: 2}
SIDES = {True: "home", False: "away"}
PLAYS = {
    "goal": ("goal", "scoringPlayerId", None),
    "shot": ("shot-on-goal", "shootingPlayerId", None),
    "miss": ("missed-shot", "shootingPlayerId", None),
    "block": ("blocked-shot", "shootingPlayerId", "blockingPlayerId"),
    "faceoff": ("faceoff", "winningPlayerId", "losingPlayerId"),
    "hit": ("hit", "hittingPlayerId", "hitteePlayerId"),
    "giveaway": ("giveaway", "playerId", None),
    "takeaway": ("takeaway", "playerId", None),
    "penalty": ("penalty", "committedByPlayerId", "drawnByPlayerId"),
}
HOME_ODDS = [{"providerId": 9, "value": "-150"}, {"providerId": 7, "value": "1.65"}]
AWAY_ODDS = [{"providerId": 7, "value": "2.30"}, {"providerId": 9, "value": "+130"}]
SIXTY_MINUTE_ODDS = [{"providerId": 6, "value": "2.40"}]


def format_clock(seconds):
    return f"{seconds // 60:02}:{seconds % 60:02}"


class SyntheticLeague:
    """This source answers as the services would at `calendar.now()`. A game is FUT, LIVE for three hours, then OFF.

    `fixtures` holds each game's row of the calendar by id, and may be edited. `schedule_states` marks games
    PPD or CNCL. `edits` maps a path to a function that changes its document in place.
    """

    def __init__(self, tables, has_files=True):
        self.tables = tables
        self.has_files = has_files
        self.fixtures = {
            row["game_id"]: row
            for name in ("games", "schedule")
            for row in tables.read_arrow(name).to_pylist()
        }
        self.schedule_states = {}
        self.edits = {}
        self.played = set(tables.games.game_id)
        self.players = {row["player_id"]: row for row in tables.read_arrow("players").to_pylist()}
        self.files = SyntheticFiles(self)
        self.reports = SyntheticReports(self)
        self.game = cache(
            lambda game_id: read_stored_games(self._season(game_id // 10**6), [game_id])[game_id]
        )
        self._season = cache(lambda season: _SeasonCache(tables, season))
        self._routes = {
            r"v1/schedule/([\d-]+)": lambda start: self.build_week(date.fromisoformat(start)),
            r"v1/gamecenter/(\d+)/([a-z-]+)": lambda game_id, kind: self.build_gamecenter(int(game_id), kind),
            r"v1/roster/(\w+)/(\d{4})\d{4}": lambda team, season: self.build_roster(team, int(season)),
            r"v1/player/(\d+)/landing": lambda number: self.build_biography(
                int(number), "playerId", "position"
            ),
            r"v1/partner-game/US/now": lambda: {"games": []},
            r"stats/rest/en/shiftcharts/(\d+)": lambda game_id: self.build_shift_chart(int(game_id)),
            r"stats/rest/en/(skater|goalie)/bios\?gameTypeId=(\d) and seasonId<=(\d{4}).*": (
                self.reports.build_biographies
            ),
            r"(sportsdataverse/.*/(\w+)_(\d{4})\.parquet)": self._get_season_file,
            rf"{ESPN}scoreboard": lambda: {"events": []},
            rf"{ESPN}injuries": lambda: {"injuries": []},
            rf"{WORKBOOKS}/nhlodds(\d{{4}})-\d\d\.xlsx": cache(
                lambda season: build_workbook(tables, int(season))
            ),
            rf"{ODDSPORTAL}/raw_data/oddsportal_nhl\.csv": lambda: build_oddsportal_export(tables),
        }

    def __call__(self, path):
        for pattern, build in self._routes.items():
            match = re.fullmatch(pattern, path)
            if match and (document := build(*match.groups())):
                self.edits.get(path.partition("?")[0], lambda _: None)(document)
                return document
        return None

    def _get_season_file(self, path, stem, year):
        return self.files(path, stem, year) if self.has_files else None

    def move(self, game_id, days):
        """Reschedule a game."""
        self.schedule_states.pop(game_id, None)
        for column in ("date", "start_utc"):
            self.fixtures[game_id][column] += timedelta(days=days)

    def get_state(self, game_id):
        elapsed = calendar.now() - self.fixtures[game_id]["start_utc"]
        if game_id in self.schedule_states or game_id not in self.played or elapsed < timedelta(0):
            return "FUT"
        return "LIVE" if elapsed < GAME_LENGTH else "OFF"

    def build_header(self, game_id):
        """Return the fields that a game has in every document. A live game already shows an outcome."""
        fixture = self.fixtures[game_id]
        header = {
            "id": game_id,
            "gameType": game_id // 10_000 % 100,
            "startTimeUTC": f"{fixture['start_utc']:%Y-%m-%dT%H:%M:%SZ}",
            "gameState": self.get_state(game_id),
            "gameScheduleState": self.schedule_states.get(game_id, "OK"),
            "venue": {"default": fixture["venue"]},
        }
        for is_home, side in SIDES.items():
            header[f"{side}Team"] = {"id": TEAM_IDS[is_home], "abbrev": fixture[side]}
        if header["gameState"] != "FUT":
            header["gameOutcome"] = {"lastPeriodType": fixture["decided_in"]}
            for side in SIDES.values():
                header[f"{side}Team"]["score"] = fixture[f"{side}_score"]
        return header

    def build_week(self, start):
        """Return seven days of the schedule. Playoff games are listed from the regular season's last week on."""
        days = [start + timedelta(days=offset) for offset in range(7)]
        regular_season_ends = {
            fixture["season"]: fixture["date"]
            for fixture in sorted(self.fixtures.values(), key=lambda fixture: fixture["date"])
            if not fixture["playoff"]
        }
        next_week = calendar.today().date() + timedelta(days=7)
        listed = [
            fixture
            for fixture in self.fixtures.values()
            if not fixture["playoff"] or regular_season_ends.get(fixture["season"], next_week) <= next_week
        ]
        games = defaultdict(list)
        for fixture in listed:
            if fixture["date"] in days:
                games[fixture["date"]].append(self._build_listed_game(fixture))
        later = [fixture["date"] for fixture in listed if fixture["date"] > days[-1]]
        week = {
            "gameWeek": [{"date": str(day), "games": games[day]} for day in days],
            "nextStartDate": str(min(later, default=start + timedelta(days=366))),
        }
        if end := regular_season_ends.get(calendar.get_season(pd.Timestamp(start))):
            week["regularSeasonEndDate"] = str(end)
        return week

    def _build_listed_game(self, fixture):
        game = self.build_header(fixture["game_id"])
        game |= {"neutralSite": fixture["neutral_site"], "venueTimezone": fixture["venue_timezone"]}
        if game["gameState"] == "FUT" and fixture["date"] == calendar.today().date():
            game["homeTeam"]["odds"] = HOME_ODDS + SIXTY_MINUTE_ODDS
            game["awayTeam"]["odds"] = AWAY_ODDS + SIXTY_MINUTE_ODDS
        return game

    def build_gamecenter(self, game_id, kind):
        if game_id not in self.fixtures:
            return None
        document = self.build_header(game_id) | {"gameDate": str(self.fixtures[game_id]["date"])}
        if document["gameState"] == "FUT":
            return document | {"plays": [], "rosterSpots": []}
        game = self.game(game_id)
        if kind == "boxscore":
            lineups = {f"{side}Team": _build_lineup(game, is_home) for is_home, side in SIDES.items()}
            return document | {"playerByGameStats": lineups}
        if kind == "landing":
            stars = [{"star": n, "playerId": game.result[f"star{n}_id"]} for n in (1, 2, 3)]
            return document | {"summary": {"threeStars": [star for star in stars if star["playerId"]]}}
        spots = [
            self.build_biography(line["player_id"], "playerId") | {"teamId": TEAM_IDS[line["is_home"]]}
            for line in game.skaters + game.goalies
        ]
        shown = game.events[: 50 if document["gameState"] == "LIVE" else None]
        return document | {"rosterSpots": spots, "plays": [_build_play(event) for event in shown]}

    def build_shift_chart(self, game_id):
        over = game_id in self.fixtures and self.get_state(game_id) == "OFF"
        rows = _build_shifts(self.game(game_id).events) if over else []
        return {"data": rows, "total": len(rows)}

    def build_roster(self, team, season):
        """Return those who dressed in the team's last few games or, before its season, who will in its first."""
        games = [
            fixture
            for game_id, fixture in self.fixtures.items()
            if game_id in self.played
            and fixture["season"] <= season
            and team in (fixture["home"], fixture["away"])
        ]
        if not games:
            return None
        games.sort(key=lambda fixture: fixture["start_utc"])
        started = [fixture for fixture in games if fixture["start_utc"] <= calendar.now()]
        recent = [fixture for fixture in started if fixture["season"] == games[-1]["season"]][-5:]
        players = {
            line["player_id"]
            for fixture in recent or [games[len(started)]]
            for game in [self.game(fixture["game_id"])]
            for line in game.skaters + game.goalies
            if line["is_home"] == (fixture["home"] == team)
        }
        roster = {"forwards": [], "defensemen": [], "goalies": []}
        for entry in map(self.build_biography, sorted(players)):
            roster[{"G": "goalies", "D": "defensemen"}.get(entry["positionCode"], "forwards")].append(entry)
        return roster

    def build_biography(self, player_id, id_key="id", position_key="positionCode"):
        player = self.players[player_id]
        first, _, last = player["name"].partition(" ")
        return {
            id_key: player_id,
            "firstName": {"default": first},
            "lastName": {"default": last or first},
            position_key: player["position"],
            "heightInInches": player["height_in"],
            "weightInPounds": player["weight_lb"],
            "shootsCatches": player["shoots_catches"],
            "birthDate": str(player["birth_date"]),
        }


class _SeasonCache:
    """This decodes one season's tables once for all of its games."""

    def __init__(self, tables, season):
        self._table = cache(lambda name: tables.read_arrow(name, [season]))

    def read_arrow(self, name, _):
        return self._table(name)


def _build_play(event):
    kind, actor, opponent = PLAYS[event["event"]]
    home_attacks_right = event["period"] % 2 == 1
    direction = 1 if home_attacks_right == event["is_home"] else -1
    details = {
        "eventOwnerTeamId": TEAM_IDS[event["is_home"]],
        "xCoord": event["x"] and event["x"] * direction,
        "yCoord": event["y"] and event["y"] * direction,
        "shotType": event["shot_type"],
        actor: event["player_id"],
        opponent: event["opponent_id"],
        "assist1PlayerId": event["assist1_id"],
        "assist2PlayerId": event["assist2_id"],
        "goalieInNetId": event["goalie_id"],
        "duration": event["penalty_minutes"],
    }
    return {
        "typeDescKey": kind,
        "periodDescriptor": {"number": event["period"], "periodType": "REG" if event["period"] < 4 else "OT"},
        "timeInPeriod": format_clock(event["seconds"] - 1200 * (event["period"] - 1)),
        "sortOrder": event["seq"],
        "situationCode": _format_situation_code(event),
        "homeTeamDefendingSide": "left" if home_attacks_right else "right",
        "details": {key: value for key, value in details.items() if value is not None},
    }


def _format_situation_code(event):
    digits = [event[name] for name in ("away_goalie_in", "away_skaters", "home_skaters", "home_goalie_in")]
    return None if None in digits else "".join(str(int(digit)) for digit in digits)


def _build_lineup(game, is_home):
    names = {"playerId": "player_id", "sog": "shots", "powerPlayGoals": "pp_goals", "plusMinus": "plus_minus"}
    names |= {"blockedShots": "blocks"}
    names |= {
        name: name for name in ("position", "goals", "assists", "pim", "hits", "giveaways", "takeaways")
    }
    lineup = {"forwards": [], "defense": [], "goalies": []}
    for line in (line for line in game.skaters if line["is_home"] == is_home):
        entry = {key: line[column] for key, column in names.items()} | {
            "toi": format_clock(line["toi_seconds"])
        }
        lineup["defense" if line["position"] == "D" else "forwards"].append(entry)
    for line in (line for line in game.goalies if line["is_home"] == is_home):
        lineup["goalies"].append(
            {
                "playerId": line["player_id"],
                "toi": format_clock(line["toi_seconds"]),
                "starter": line["starter"],
                "saveShotsAgainst": "{saves}/{shots_against}".format(**line),
                "evenStrengthShotsAgainst": "{ev_saves}/{ev_shots_against}".format(**line),
                "powerPlayShotsAgainst": "{pk_saves}/{pk_shots_against}".format(**line),
            }
        )
    return lineup


def _build_shifts(events):
    """Those on the ice for a play stay there until the second of the next one."""
    rows = []
    for period, plays in groupby(events, key=lambda event: event["period"]):
        lines = {}
        since = {}
        for play in plays:
            second = play["seconds"] - 1200 * (period - 1) - (play["event"] != "faceoff")
            lines[max(second, 0)] = {*(play["home_on_ice"] or ()), *(play["away_on_ice"] or ())}
        for second, line in sorted((lines | {1200: set()}).items()):
            for player_id in since.keys() - line:
                times = {"startTime": format_clock(since.pop(player_id)), "endTime": format_clock(second)}
                rows.append({"typeCode": 517, "playerId": player_id, "period": period} | times)
            since = dict.fromkeys(line, second) | since
    return rows


class SyntheticReports:
    def __init__(self, league):
        self.league = league
        self._appearances = cache(self._read_appearances)

    def build_biographies(self, role, game_type, season):
        """The report lists those who have had ice time in the season."""
        appearances = self._appearances(f"{role}s", int(game_type), int(season))
        played = appearances[appearances.date < calendar.today()].player_id.unique().tolist()
        return {"data": [self._build_biography(role, self.league.players[player_id]) for player_id in played]}

    def _read_appearances(self, table, game_type, season):
        tables = self.league.tables
        lines = tables.read(table, [season], ["game_id", "player_id", "toi_seconds"])
        lines = lines[lines.game_id // 10_000 % 100 == game_type]
        lines = lines[lines.toi_seconds > 0].merge(tables.games[["game_id", "date"]])
        return lines.drop_duplicates("player_id")

    def _build_biography(self, role, player):
        position = {"positionCode": player["position"]} if role == "skater" else {}
        return position | {
            "playerId": player["player_id"],
            f"{role}FullName": player["name"],
            "birthDate": str(player["birth_date"]),
            "height": player["height_in"],
            "weight": player["weight_lb"],
            "shootsCatches": player["shoots_catches"],
        }
