"""Fetches players' biographies and teams' rosters from both league hosts, and merges them into the tables."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import date
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AliasChoices, Field, StrictInt

from salad.data.feeds.client import Client
from salad.data.feeds.documents import (
    Date,
    Document,
    Hand,
    Height,
    Id,
    Lenient,
    Name,
    Position,
    Row,
    Text,
    Weight,
    parse_document,
)
from salad.data.feeds.service import Service, UnavailableError, sanitize_message
from salad.data.league import plan
from salad.data.league.context import SyncContext
from salad.data.league.game import Game, build_table
from salad.data.tables import Tables
from salad.hockey.calendar import REGULAR
from salad.hockey.games import get_team_codes
from salad.utils.errors import FeedError

# A box score has "J. Kulich" or "J.Kulich", and a player without even that is "Player 8483468".
_PLACEHOLDER_NAME = re.compile(r"\w\. ?\w[^.].*|Player \d+")
PAGE_ROWS = 100  # the host sends no more, whatever the limit
MAX_REPORT_ROWS = 10_000  # `total` stops here, so a report of this size is truncated
MAX_REPORT_ATTEMPTS = 3
IDLE_ROSTER_TTL_DAYS = 7
_IDENTITY_COLUMNS = ("player_id", "name", "position")
MAX_PLAYER_PAGES = 25  # more unknown ages mean that a report failed, and retrying it is cheaper
MIN_PLAYERS_PER_ROSTER_REQUEST = 3  # of unknown age
log = logging.getLogger("salad")


class Biography(Document):
    """A roster entry or a player's landing page."""

    player_id: Id = Field(validation_alias=AliasChoices("id", "playerId"))
    first_name: Name
    last_name: Name
    position: Position = Field(validation_alias=AliasChoices("positionCode", "position"))
    height_in: Lenient[Height] = Field(None, alias="heightInInches")
    weight_lb: Lenient[Weight] = Field(None, alias="weightInPounds")
    shoots_catches: Lenient[Hand] = None
    birth_date: Lenient[Date] = None

    def to_row(self) -> Row:
        """Return the biography as a row of the `players` table."""
        name = f"{self.first_name.default} {self.last_name.default}"
        return self.model_dump(exclude={"first_name", "last_name"}) | {"name": name}


class Roster(Document):
    """One team's players in one season."""

    forwards: list[Biography]
    defensemen: list[Biography]
    goalies: list[Biography]


def parse_roster(team: str, body: object) -> dict[int, Row]:
    """Return a roster's players as rows of the `players` table, by id."""
    roster = parse_document(Roster, body, f"The roster of {team}")
    return {
        player.player_id: player.to_row() for player in roster.forwards + roster.defensemen + roster.goalies
    }


def fetch_roster(client: Client, team: str, season: int) -> dict[int, Row]:
    """Return the biography of each player on a team's roster for a season, by `player_id`."""
    return parse_roster(team, client.fetch_web(f"roster/{team}/{season}{season + 1}"))


def fetch_biography(client: Client, player_id: int) -> Row:
    """Return the `players` row from a player's landing page."""
    page = parse_document(
        Biography, client.fetch_web(f"player/{player_id}/landing"), f"The landing page of player {player_id}"
    )
    return page.to_row() | {"player_id": player_id}


class BiographyLookup:
    """Fetches the biographies of a game's players who have no stored birth date, by roster where possible."""

    def __init__(self, client: Client, tables: Tables) -> None:
        self.client = client
        self._stored_ids = set(tables.players.index)
        self._resolved_ids = set(tables.players.index[tables.players["birth_date"].notna()])
        self._rosters: dict[tuple[str, int], dict[int, Row]] = {}

    def fetch_missing(self, game: Game) -> list[Row]:
        """Return rows of the `players` table for the game's players who need one."""
        rows = [
            self._fetch_player(game, line) for line in game.skaters + game.goalies if self._is_needed(line)
        ]
        self._resolved_ids.update(row["player_id"] for row in rows)
        return rows

    def _is_needed(self, line: Row) -> bool:
        is_known_backup = line["player_id"] in self._stored_ids and line["toi_seconds"] == 0
        return line["player_id"] not in self._resolved_ids and not is_known_backup

    def _fetch_player(self, game: Game, line: Row) -> Row:
        player_id = line["player_id"]
        roster = self._get_roster(game.result["home" if line["is_home"] else "away"], game.result["season"])
        if player_id in roster:
            return roster[player_id]
        try:
            return fetch_biography(self.client, player_id)
        except UnavailableError:
            raise
        except FeedError as error:
            log.warning("Player %d has no biography for now. %s", player_id, error)
        name = game.names.get(player_id, f"Player {player_id}")
        return {"player_id": player_id, "name": name, "position": line.get("position", "G")}

    def _get_roster(self, team: str, season: int) -> dict[int, Row]:
        if (team, season) not in self._rosters:
            self._rosters[team, season] = {}
            with suppress(FeedError):  # each player's own page will do
                self._rosters[team, season] = fetch_roster(self.client, team, season)
        return self._rosters[team, season]


def merge_biographies(tables: Tables, rows: list[Row]) -> Tables:
    """Return `tables` with new players added, null fields filled and placeholder names replaced.

    Stored values are kept, because a changed weight would invalidate every trained model.
    """
    players = {row["player_id"]: row for row in rows}
    is_incoming = pc.field("player_id").isin(pa.array(list(players), pa.int32()))
    for stored in tables.read_arrow("players").filter(is_incoming).to_pylist():
        incoming = players[stored["player_id"]]
        known = {column: value for column, value in stored.items() if value is not None}
        if _is_placeholder_name(stored["name"]) and not _is_placeholder_name(incoming["name"]):
            del known["name"]
        players[stored["player_id"]] = incoming | known
    complete = [row for row in players.values() if row["name"] and row["position"]]
    if not complete:
        return tables
    return tables.ingest({"players": build_table("players", complete, "The biographies")})


def _is_placeholder_name(name: str | None) -> bool:
    return not name or bool(_PLACEHOLDER_NAME.fullmatch(name))


class _Page(Document):
    data: list[dict[str, Any]]
    total: StrictInt


class _ReportBiography(Document):
    player_id: Id
    skater_full_name: Lenient[Text] = None
    goalie_full_name: Lenient[Text] = None
    position_code: Lenient[Position] = None
    height: Lenient[Height] = None
    weight: Lenient[Weight] = None
    shoots_catches: Lenient[Hand] = None
    birth_date: Lenient[Date]


def fetch_report(service: Service, report: str, key: str, query: Mapping[str, str]) -> list[Row]:
    """Return every row of a paged report, sorted by the unique field `key`, since unsorted pages overlap.

    The report is fetched again if `total` changes between pages. A row count other than `total` raises `FeedError`.
    """
    order = json.dumps([{"property": key, "direction": "ASC"}], separators=(",", ":"))
    sorted_query = {**query, "sort": order, "limit": str(PAGE_ROWS)}
    for _ in range(MAX_REPORT_ATTEMPTS):
        rows = _fetch_pages(service, report, key, sorted_query)
        if rows is not None:
            return rows
    raise FeedError(f"The report {report} keeps changing while it is read.")


def _fetch_pages(service: Service, report: str, key: str, query: Mapping[str, str]) -> list[Row] | None:
    """Return the rows of all pages, or None if `total` changes between them."""

    def fetch_page(start: int) -> _Page:
        body = service.fetch_json(report, {**query, "start": str(start)})
        if isinstance(body, dict) and "message" in body and "data" not in body:
            raise FeedError(
                f'The report {report} rejects the query: "{sanitize_message(str(body["message"]))}".'
            )
        return parse_document(_Page, body, f"The report {report}")

    page = fetch_page(0)
    total = page.total
    if total >= MAX_REPORT_ROWS:
        raise FeedError(f"The report {report} is truncated at {MAX_REPORT_ROWS:,} rows.")
    rows = list(page.data)
    for start in range(PAGE_ROWS, total, PAGE_ROWS):  # the host requires a multiple of `limit`
        page = fetch_page(start)
        if page.total != total:
            return None
        rows += page.data
    distinct_count = len({str(row.get(key)) for row in rows})
    if distinct_count != total:
        raise FeedError(f"The report {report} gives {distinct_count:,} of its {total:,} rows.")
    return rows


def fetch_biographies(service: Service, season: int) -> list[Row]:
    """Return `players` rows for everyone who played in a regular season. `name` or `position` may be None."""
    # The host accepts only its own site's queries: one game type and a range of seasons, with the clauses sorted.
    season_id = f"{season}{season + 1}"
    expression = f"gameTypeId={REGULAR} and seasonId<={season_id} and seasonId>={season_id}"
    query = {"isAggregate": "false", "isGame": "false", "cayenneExp": expression}
    players = []
    for report in ("skater/bios", "goalie/bios"):
        for row in fetch_report(service, report, "playerId", query):
            player = parse_document(_ReportBiography, row, f"The report {report}")
            players.append(
                {
                    "player_id": player.player_id,
                    "name": player.skater_full_name or player.goalie_full_name,
                    "position": "G" if report == "goalie/bios" else player.position_code,
                    "height_in": player.height,
                    "weight_lb": player.weight,
                    "shoots_catches": player.shoots_catches,
                    "birth_date": player.birth_date,
                }
            )
    return players


class PlayerUpdate:
    """Queues biography and roster requests on the background threads, and stores the responses on demand."""

    def __init__(self, context: SyncContext) -> None:
        self.context = context
        self._biographies: dict[int, Future[list[Row]]] = {}
        self._rosters: dict[str, Future[dict[int, Row]]] = {}

    def request_biographies(self, season: int) -> None:
        """Queue the biography report of `season`, unless it cannot have changed since it was last read."""
        last_read = self.context.state.biographies_read.get(season)
        is_current = last_read is not None and (
            plan.has_season_ended(season) or last_read == self.context.today
        )
        if season not in self._biographies and not is_current:
            stats = self.context.client.stats
            self._biographies[season] = self.context.statistics_queue.submit(fetch_biographies, stats, season)

    def request_missing_biographies(self, seasons: list[int]) -> None:
        """Queue the reports of those seasons in which someone of unknown age has played."""
        for season in self._find_players_without_birth_date(seasons)["season"].unique().tolist():
            self.request_biographies(season)

    def store_biographies(self) -> None:
        """Wait for the queued reports, and store them."""
        rows: list[Row] = []
        seasons_read = []
        for season, report in sorted(self._biographies.items()):
            try:
                players = report.result()
            except FeedError as error:
                self.context.warn(f"{error} Some players' ages are unknown until a later run finds them.")
                continue
            rows += players
            seasons_read += [season] if players else []
        self._store_players(rows)
        self.context.state.biographies_read |= dict.fromkeys(seasons_read, self.context.today)
        self.context.save_state()

    def fill_biographies_from_rosters(self, seasons: list[int], request_limit: int) -> None:
        """Fetch missing birth dates from rosters and player pages, up to `request_limit` requests."""
        client = self.context.client
        unknown = self._find_players_without_birth_date(seasons)
        rows: list[Row] = []
        while client.league.request_count < request_limit and len(unknown):
            player_counts = unknown.groupby(["team", "season"]).size()
            if player_counts.max() < MIN_PLAYERS_PER_ROSTER_REQUEST:
                break
            team, season = player_counts.idxmax()
            try:
                roster_players = fetch_roster(client, team, season)
            except FeedError:
                break
            rows += roster_players.values()
            was_requested = unknown["team"].eq(team) & unknown["season"].eq(season)
            unknown = unknown[~unknown["player_id"].isin(roster_players) & ~was_requested]
        # The reports omit players who appeared only in playoffs.
        player_ids = unknown["player_id"].unique().tolist()
        for player_id in player_ids if len(player_ids) <= MAX_PLAYER_PAGES else ():
            if client.league.request_count < request_limit:
                with suppress(FeedError):  # the next sync retries
                    rows.append(fetch_biography(client, player_id))
        self._store_players(rows)

    def request_rosters(self, season: int, forecast_day: date | None) -> None:
        """Queue the rosters of the teams that play on the forecast's day, and of those whose rosters are old.

        For a full sync, which has no such day, any roster from before today is old.
        """
        tables = self.context.tables
        if season not in tables.list_seasons("schedule"):
            return
        games = tables.calendar[tables.calendar["season"] == season]
        rosters = tables.read("rosters")
        age = (pd.Timestamp(self.context.today) - rosters["date"]).dt.days
        fresh = set(rosters["team"][age < (IDLE_ROSTER_TTL_DAYS if forecast_day else 1)])
        playing = games[games["date"].dt.date == forecast_day]
        teams = ({*games["home"], *games["away"]} - fresh) | {*playing["home"], *playing["away"]}
        for team in sorted(teams):
            self._rosters[team] = self.context.web_queue.submit(
                fetch_roster, self.context.client, team, season
            )

    def store_rosters(self, frozen_seasons: Sequence[int] = ()) -> None:
        """Wait for the queued rosters, and store them with their players' biographies.

        Players who appear in `frozen_seasons` get only their names updated, so that the trained model stays valid.
        """
        frozen_ids = {
            player_id
            for name in ("skaters", "goalies")
            for player_id in self.context.tables.read(name, frozen_seasons, ["player_id"])[
                "player_id"
            ].unique()
        }
        players: list[Row] = []
        members: list[Row] = []
        for team, roster in self._rosters.items():
            try:
                roster_players = roster.result()
            except FeedError as error:
                self.context.warn(f"Not every roster is up to date. {error}")
                continue
            players += [
                {column: row[column] for column in _IDENTITY_COLUMNS} if player_id in frozen_ids else row
                for player_id, row in roster_players.items()
            ]
            members += [
                {"team": team, "player_id": player_id, "date": self.context.today}
                for player_id in roster_players
            ]
        if members:
            incoming = {"rosters": build_table("rosters", members, "The rosters")}
            self.context.store.update(lambda tables: merge_biographies(tables, players).ingest(incoming))

    def _store_players(self, biographies: list[Row]) -> None:
        if biographies:
            self.context.store.update(lambda tables: merge_biographies(tables, biographies))

    def _find_players_without_birth_date(self, seasons: list[int]) -> pd.DataFrame:
        """Return the `team`, `season` and `player_id` of all who had ice time and have no birth date."""
        tables = self.context.tables
        known = tables.players.index[tables.players["birth_date"].notna()]
        columns = ["game_id", "is_home", "player_id", "toi_seconds"]
        lines = pd.concat(tables.read(name, seasons, columns) for name in ("skaters", "goalies"))
        lines = lines[lines["toi_seconds"].gt(0).fillna(False) & ~lines["player_id"].isin(known)]
        lines = lines.merge(tables.games[["game_id", "season", "home", "away"]])
        return lines.assign(team=get_team_codes(lines))[["team", "season", "player_id"]].drop_duplicates()
