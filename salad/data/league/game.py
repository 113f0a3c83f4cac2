"""Parses the league's documents of one game, finished or live, into table rows."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Annotated, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AliasChoices, AliasPath, Field, StrictBool, StrictInt

from salad.data.feeds.client import Client, FeedSettings
from salad.data.feeds.documents import (
    UNSTARTED_STATES,
    Clock,
    Document,
    Id,
    Lenient,
    Number,
    Row,
    Status,
    Text,
    parse_document,
)
from salad.data.league.plays import (
    FinalScore,
    PartialPlayByPlay,
    PeriodDescriptor,
    PlayByPlay,
    parse_events,
    parse_partial_events,
)
from salad.data.schemas import SCHEMAS, SKATER_POSITIONS, STARS, conform_to_schema
from salad.data.tables import GAME_TABLES, Tables
from salad.hockey.calendar import get_game_season
from salad.hockey.teams import TEAMS
from salad.utils.errors import FeedError, InputError

SavesOfShots = Lenient[Annotated[str, Field(pattern=r"^[0-9]{1,3}/[0-9]{1,3}$")]]
Count = Lenient[Annotated[StrictInt, Field(ge=0, le=300)]]
MAX_SHOTS = 300
# These map a table's column to the feed's field. Any one row may lack them, but if all do the feed has changed.
_REQUIRED_SKATER_FIELDS = {
    "toi_seconds": "toi",
    "goals": "goals",
    "assists": "assists",
    "shots": "sog",
    "pp_goals": "powerPlayGoals",
    "plus_minus": "plusMinus",
    "pim": "pim",
}
_REQUIRED_GOALIE_FIELDS = {"toi_seconds": "toi", "saves": "saveShotsAgainst"}
# The schema rejects a tied score, so this replaces the result while the shot models read the plays.
_PLACEHOLDER_RESULT = {"home_score": 1, "away_score": 0, "decided_in": "REG"}


class Skater(Document):
    """A skater's box score line, with fields named as the columns of `skaters`."""

    player_id: Id
    position: Lenient[Text] = None
    toi_seconds: Lenient[Clock] = Field(None, alias="toi")
    goals: Count = None
    assists: Count = None
    shots: Count = Field(None, validation_alias=AliasChoices("sog", "shots"))
    pp_goals: Count = Field(None, alias="powerPlayGoals")
    plus_minus: Lenient[Annotated[StrictInt, Field(ge=-50, le=50)]] = None
    pim: Count = None
    hits: Count = None
    blocks: Count = Field(None, alias="blockedShots")
    giveaways: Count = None
    takeaways: Count = None


class Goalie(Document):
    """A goalie's box score line. Shot counts have the format "saves/shots"."""

    player_id: Id
    toi: Lenient[Clock] = None
    starter: StrictBool | None = None
    save_shots_against: SavesOfShots = None
    even_strength_shots_against: SavesOfShots = None
    power_play_shots_against: SavesOfShots = None  # the opponent's power play


class Lineup(Document):
    """The box score lines of one team."""

    forwards: list[Skater] = Field(min_length=1)
    defense: list[Skater] = Field(min_length=1)
    goalies: list[Goalie] = Field(min_length=1)


class _Sides(Document):
    home_team: Lineup
    away_team: Lineup


class BoxScore(Document):
    """Both lineups, at the top level or, in the format before 2024, under `boxscore`."""

    lineups: _Sides = Field(
        validation_alias=AliasChoices("playerByGameStats", AliasPath("boxscore", "playerByGameStats"))
    )


class _Star(Document):
    star: Literal[1, 2, 3]
    player_id: Id


class _Landing(Document):
    stars: list[_Star] = Field(validation_alias=AliasPath("summary", "threeStars"))


def parse_box_score(game_id: int, body: object, events: list[Row]) -> tuple[list[Row], list[Row]]:
    """Return the skaters' and the goalies' rows. `events` show who started where the box score does not say."""
    lineups = parse_document(BoxScore, body, f"Game {game_id}, box score").lineups
    skaters: list[Row] = []
    goalies: list[Row] = []
    for is_home, lineup in ((True, lineups.home_team), (False, lineups.away_team)):
        side = {"game_id": game_id, "is_home": is_home}
        listed = lineup.forwards + lineup.defense
        skaters += [side | skater.model_dump() for skater in listed if skater.position in SKATER_POSITIONS]
        starter = _find_starter(game_id, lineup.goalies, events)
        goalies += [side | _build_goalie_row(goalie, goalie is starter) for goalie in lineup.goalies]
    if not skaters:
        raise FeedError(f"Game {game_id}, box score: position is invalid in every row.")
    _require_fields(game_id, skaters, _REQUIRED_SKATER_FIELDS)
    _require_fields(game_id, goalies, _REQUIRED_GOALIE_FIELDS)
    return skaters, goalies


def _build_goalie_row(goalie: Goalie, is_starter: bool) -> Row:
    row: Row = {"player_id": goalie.player_id, "starter": is_starter, "toi_seconds": goalie.toi}
    by_prefix = {
        "": goalie.save_shots_against,
        "ev_": goalie.even_strength_shots_against,
        "pk_": goalie.power_play_shots_against,
    }
    for prefix, text in by_prefix.items():
        row[f"{prefix}saves"], row[f"{prefix}shots_against"] = _parse_saves_and_shots(text)
    return row


def _parse_saves_and_shots(text: str | None) -> tuple[int | None, int | None]:
    """Read "16/18". Both numbers are unknown if they are impossible."""
    if text is None:
        return None, None
    saves, shots = map(int, text.split("/"))
    return (saves, shots) if saves <= shots <= MAX_SHOTS else (None, None)


def _require_fields(game_id: int, rows: list[Row], fields: dict[str, str]) -> None:
    for column, field_name in fields.items():
        if all(row[column] is None for row in rows):
            raise FeedError(f"Game {game_id}, box score: {field_name} is missing from every row.")


def _find_starter(game_id: int, goalies: list[Goalie], events: list[Row]) -> Goalie:
    """Return the goalie who is marked as the starter, else the only one who played, else the first to face a shot."""
    marked = [goalie for goalie in goalies if goalie.starter]
    played = [goalie for goalie in goalies if goalie.toi]
    for candidates in (marked, played):
        if len(candidates) == 1:
            return candidates[0]
    by_id = {goalie.player_id: goalie for goalie in goalies}
    for event in events:
        if event["goalie_id"] in by_id:
            return by_id[event["goalie_id"]]
    raise FeedError(f"Game {game_id}, box score: starter is missing, and the plays do not show who started.")


def parse_stars(game_id: int, body: object) -> Row:
    """Return the star columns of `games` that the landing page fills."""
    landing = parse_document(_Landing, body, f"Game {game_id}, landing page")
    return {STARS[star.star - 1]: star.player_id for star in landing.stars}


@dataclass
class Game:
    """One game's row of `games`, its rows of the other tables, and its players' names by id."""

    result: Row
    skaters: list[Row]
    goalies: list[Row]
    events: list[Row]
    names: dict[int, str] = field(default_factory=dict)

    @property
    def id(self) -> int:
        """The league's id of the game."""
        return self.result["game_id"]

    def get_rows(self, table: str) -> list[Row]:
        """Return the game's rows of that table."""
        return [self.result] if table == "games" else getattr(self, table)


def parse_status(game_id: int, body: object, document: str) -> Status:
    """Return the state that one of a game's documents shows, after checking that it is that game's."""
    status = parse_document(Status, body, f"Game {game_id}, {document}")
    if status.id != game_id:
        raise FeedError(f"Game {game_id}, {document}: id is {status.id}, which is another game.")
    return status


def parse_game(fixture: Row, play_by_play: object, box_score: object) -> Game:
    """Read a finished game. `fixture` is its row of the schedule, the only source of its site and time zone."""
    game_id = fixture["game_id"]
    game = parse_document(PlayByPlay, play_by_play, f"Game {game_id}, play-by-play")
    events = parse_events(game_id, game)
    skaters, goalies = parse_box_score(game_id, box_score, events)
    names = {
        spot.player_id: f"{spot.first_name.default} {spot.last_name.default}" for spot in game.roster_spots
    }
    return Game(_build_result(fixture, game), skaters, goalies, events, names)


def parse_result(fixture: Row, box_score: object) -> Game:
    """Read a finished game from its box score alone, so without its plays."""
    game = parse_document(FinalScore, box_score, f"Game {fixture['game_id']}, box score")
    skaters, goalies = parse_box_score(fixture["game_id"], box_score, events=[])
    return Game(_build_result(fixture, game), skaters, goalies, events=[])


def _build_result(fixture: Row, game: FinalScore) -> Row:
    teams = {"home": game.home_team, "away": game.away_team}
    return fixture | {
        "date": game.game_date,
        "start_utc": game.start_time_utc,
        **{side: team.abbrev for side, team in teams.items() if team.abbrev in TEAMS},
        **{f"{side}_score": team.score for side, team in teams.items()},
        "decided_in": game.game_outcome.last_period_type,
    }


def build_table(name: str, rows: list[Row], origin: str) -> pa.Table:
    """Return rows from a feed as that table, checked against its schema."""
    columns = {label: [row.get(label) for row in rows] for label in SCHEMAS[name].columns}
    try:
        return conform_to_schema(name, pa.table(columns), f"{origin}, {name}")
    except InputError as error:
        raise FeedError(str(error)) from None


def build_game_tables(games: list[Game]) -> dict[str, pa.Table]:
    """Return the games' rows of each table, checked against its schema."""
    origin = f"Game {games[0].id}" if len(games) == 1 else "A batch of games"
    return {
        name: build_table(name, [row for game in games for row in game.get_rows(name)], origin)
        for name in GAME_TABLES
    }


def read_stored_games(tables: Tables, game_ids: Iterable[int]) -> dict[int, Game]:
    """Return those of the games that `tables` holds, by id."""
    ids = list(game_ids)
    requested = pc.field("game_id").isin(pa.array(ids, pa.int64()))
    seasons = {get_game_season(game_id) for game_id in ids}
    results = tables.read_arrow("games", seasons).filter(requested).to_pylist()
    games = {result["game_id"]: Game(result, [], [], []) for result in results}
    if not games:
        return games
    for name in ("skaters", "goalies", "events"):
        for row in tables.read_arrow(name, seasons).filter(requested).to_pylist():
            games[row["game_id"]].get_rows(name).append(row)
    return games


class _Scratch(Document):
    id: Id


class _TeamInfo(Document):
    scratches: list[_Scratch] = Field(default_factory=list)


class _GameInfo(Document):
    home_team: _TeamInfo = _TeamInfo()
    away_team: _TeamInfo = _TeamInfo()


class _RightRail(Document):
    game_info: _GameInfo = _GameInfo()


def parse_scratches(game_id: int, body: object) -> dict[str, list[int]]:
    """Return the ids of the scratched players under `home` and `away`."""
    info = parse_document(_RightRail, body, f"Game {game_id}, right rail").game_info
    return {
        "home": [player.id for player in info.home_team.scratches],
        "away": [player.id for player in info.away_team.scratches],
    }


class _Clock(Document):
    """The arena's clock. During an intermission it counts down the break, not the period."""

    seconds_remaining: Number
    in_intermission: bool


class _LivePlays(PartialPlayByPlay):
    """The play-by-play of a game under way, with its period and clock if the feed gives them."""

    period_descriptor: Lenient[PeriodDescriptor] = None
    clock: Lenient[_Clock] = None


def load_live_game(tables: Tables, game_id: int) -> tuple[Tables, pd.Series | None]:
    """Return tables whose season holds only this game as it stands, and its score, which says if it is `final`.

    A score that is not final comes with the period and the clock. Before the game starts, the tables are
    unchanged and the score is None.
    """
    scheduled = tables.read_arrow("schedule").to_pandas().set_index("game_id", drop=False).loc[game_id]
    fixture: Row = {name: None if pd.isna(value) else value for name, value in scheduled.to_dict().items()}
    with closing(Client(FeedSettings.from_environment())) as client:
        play_by_play = client.fetch_web(f"gamecenter/{game_id}/play-by-play")
        status = parse_status(game_id, play_by_play, "play-by-play")
        if status.called_off or status.game_state in UNSTARTED_STATES:
            return tables, None
        box_score = client.fetch_web(f"gamecenter/{game_id}/boxscore")
    if status.finished:
        game = parse_game(fixture, play_by_play, box_score)
        score = game.result
    else:
        live_plays = parse_document(_LivePlays, play_by_play, f"Game {game_id}, play-by-play")
        game = _parse_partial_game(fixture, live_plays, box_score)
        score = fixture | {"home_score": live_plays.home_team.score, "away_score": live_plays.away_team.score}
        score |= _get_clock_state(live_plays)
    with_game = tables.truncate_at_season(fixture["season"], build_game_tables([game]))
    return with_game, pd.Series(score | {"final": status.finished})


def _get_clock_state(live_plays: _LivePlays) -> Row:
    """Return how far a game has got. The period or the seconds left in it are None if the feed does not say."""
    period = live_plays.period_descriptor
    clock = live_plays.clock
    in_intermission = clock is not None and clock.in_intermission
    return {
        "period": period.number if period else None,
        "seconds_left": clock.seconds_remaining if clock and not in_intermission else None,
        "in_intermission": in_intermission,
        "in_shootout": period is not None and period.period_type == "SO",
    }


def _parse_partial_game(fixture: Row, live_plays: PartialPlayByPlay, box_score: object) -> Game:
    """Return the rows of a game under way, without box scores if those cannot be read yet."""
    events = parse_partial_events(fixture["game_id"], live_plays)
    try:
        skaters, goalies = parse_box_score(fixture["game_id"], box_score, events)
    except FeedError:  # early on it may name no starter
        return Game(fixture | _PLACEHOLDER_RESULT, skaters=[], goalies=[], events=events)
    return Game(fixture | _PLACEHOLDER_RESULT, skaters, goalies, events)
