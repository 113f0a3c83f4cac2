"""Parses a play-by-play document into rows of the `events` table, and adds on-ice lists from a shift chart."""

import logging
from collections import defaultdict
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field, StrictInt

from salad.data.feeds.documents import (
    Clock,
    Date,
    Document,
    Id,
    Lenient,
    Name,
    Number,
    Row,
    Text,
    Timestamp,
    parse_document,
)
from salad.data.feeds.event_normalization import (
    NORMALIZED_COLUMNS,
    find_games_with_complete_plays,
    normalize_events,
)
from salad.data.schemas import UNBLOCKED
from salad.hockey.rules import PERIOD_SECONDS
from salad.utils.errors import FeedError

_HOME_DIRECTIONS = {"left": 1, "right": -1, None: 0}  # by the side that the home team defends
SIDES = {True: "home", False: "away"}
MIN_PLAYS_FOR_FIELD_CHECK = 8  # plays of one type that all lack a field
log = logging.getLogger("salad")
SHIFT_TYPE = 517  # other rows are goals
MIN_ICE_TIME_COVERAGE = 0.995


class PlayType(NamedTuple):
    """Salad's name for an event type, and the fields that identify its acting player and his opponent."""

    event: str
    actor: str
    opponent: str | None


PLAY_TYPES = {
    "goal": PlayType("goal", "scoring_player_id", None),
    "shot-on-goal": PlayType("shot", "shooting_player_id", None),
    "missed-shot": PlayType("miss", "shooting_player_id", None),
    "blocked-shot": PlayType("block", "shooting_player_id", "blocking_player_id"),
    "faceoff": PlayType("faceoff", "winning_player_id", "losing_player_id"),
    "hit": PlayType("hit", "hitting_player_id", "hittee_player_id"),
    "giveaway": PlayType("giveaway", "player_id", None),
    "takeaway": PlayType("takeaway", "player_id", None),
    "penalty": PlayType("penalty", "committed_by_player_id", "drawn_by_player_id"),
}


class Details(Document):
    """A play's coordinates and participants. Which fields are present depends on its type."""

    event_owner_team_id: Id | None = None
    x_coord: Lenient[Annotated[StrictInt, Field(ge=-110, le=110)]] = None
    y_coord: Lenient[Annotated[StrictInt, Field(ge=-50, le=50)]] = None
    shot_type: Lenient[Text] = None
    duration: Number | None = None
    player_id: Id | None = None
    scoring_player_id: Id | None = None
    shooting_player_id: Id | None = None
    blocking_player_id: Id | None = None
    winning_player_id: Id | None = None
    losing_player_id: Id | None = None
    hitting_player_id: Id | None = None
    hittee_player_id: Id | None = None
    committed_by_player_id: Id | None = None
    drawn_by_player_id: Id | None = None
    assist1_player_id: Id | None = None
    assist2_player_id: Id | None = None
    goalie_in_net_id: Id | None = None


class PeriodDescriptor(Document):
    """A period's number and type (`REG`, `OT` or `SO`)."""

    number: Number
    period_type: Text


class Play(Document):
    """One play. The digits of `situation_code` are away goalie, away skaters, home skaters and home goalie."""

    type_desc_key: Text
    period_descriptor: PeriodDescriptor
    time_in_period: Clock
    sort_order: StrictInt
    situation_code: Lenient[Annotated[str, Field(pattern=r"^[01][0-9][0-9][01]$")]] = None
    home_team_defending_side: Lenient[Literal["left", "right"]] = None
    details: Details = Details()


class Side(Document):
    """One of the game's teams, with its score."""

    id: Id
    abbrev: Text
    score: Number


class Outcome(Document):
    """The type of the game's last period."""

    last_period_type: Literal["REG", "OT", "SO"]


class RosterSpot(Document):
    """One player who dressed for the game."""

    team_id: Id
    player_id: Id
    first_name: Name
    last_name: Name


class Score(Document):
    """The fields common to a play-by-play and a box score."""

    game_date: Date
    start_time_utc: Timestamp = Field(alias="startTimeUTC")
    home_team: Side
    away_team: Side


class FinalScore(Score):
    """A score with the game's outcome."""

    game_outcome: Outcome


class PartialPlayByPlay(Score):
    """The play-by-play of a game that may be in progress."""

    roster_spots: list[RosterSpot]
    plays: list[Play]


class PlayByPlay(FinalScore, PartialPlayByPlay):
    """The play-by-play of a finished game."""


def parse_events(game_id: int, game: PlayByPlay) -> list[Row]:
    """Return a finished game's plays, or none if the feed holds only some of them."""
    result = {"game_id": game_id, "home_score": game.home_team.score, "away_score": game.away_team.score}
    results = pd.DataFrame([result | {"decided_in": game.game_outcome.last_period_type}])
    events = parse_partial_events(game_id, game)
    return events if events and find_games_with_complete_plays(pd.DataFrame(events), results) else []


def parse_partial_events(game_id: int, game: PartialPlayByPlay) -> list[Row]:
    """Return the plays in order as rows of `events`, without the shootout."""
    plays = [play for play in game.plays if play.type_desc_key in PLAY_TYPES]
    plays = [play for play in plays if play.period_descriptor.period_type != "SO"]
    plays.sort(key=lambda play: (play.period_descriptor.number, play.time_in_period, play.sort_order))
    _check_missing_fields(game_id, plays)
    teams = {game.home_team.id: True, game.away_team.id: False}
    player_sides = {spot.player_id: teams.get(spot.team_id) for spot in game.roster_spots}
    events = []
    for play in plays:
        if (is_home := _find_acting_side(play, teams, player_sides)) is None:
            raise FeedError(f"Game {game_id}: eventOwnerTeamId of play {play.sort_order} is neither team.")
        events.append({"game_id": game_id, "is_home": is_home} | _build_event(play))
    if not events:
        return []
    directions = [_HOME_DIRECTIONS[play.home_team_defending_side] for play in plays]
    normalized = normalize_events(pd.DataFrame(events), np.array(directions))
    events = [events[index] for index in normalized.index]
    for seq, (event, values) in enumerate(
        zip(events, normalized[NORMALIZED_COLUMNS].to_dict("records"), strict=True)
    ):
        event |= {"seq": seq} | {column: _cast_value(column, value) for column, value in values.items()}
    return events


def _cast_value(column: str, value: float) -> int | bool | None:
    """Cast a normalized float back to the type of `column`."""
    if np.isnan(value):
        return None
    return bool(value) if column.endswith("goalie_in") else int(value)


def _check_missing_fields(game_id: int, plays: list[Play]) -> None:
    """Raise or warn if every play of a type lacks a field, which indicates a change of format."""
    by_kind = defaultdict(list)
    for play in plays:
        by_kind[play.type_desc_key].append(play.details)
    # A missing player or goalie means a bench penalty or an empty net, so those must not pass as unknown.
    required = [(kind, play_type.actor) for kind, play_type in PLAY_TYPES.items()]
    required.append(("shot-on-goal", "goalie_in_net_id"))
    optional = [("shot-on-goal", field) for field in ("x_coord", "y_coord", "shot_type")]
    for kind, field in required + optional:
        details_of_kind = by_kind[kind]
        is_always_missing = all(getattr(details, field) is None for details in details_of_kind)
        if is_always_missing and len(details_of_kind) >= MIN_PLAYS_FOR_FIELD_CHECK:
            problem = f"Game {game_id}: {Details.model_fields[field].alias} is missing from every {kind}."
            if (kind, field) in required:
                raise FeedError(problem)
            log.warning("%s It is stored as unknown.", problem)
    if plays and not any(play.situation_code for play in plays):
        log.warning("Game %d: situationCode is missing from every play. It is stored as unknown.", game_id)


def _find_acting_side(
    play: Play, teams: dict[int, bool], player_sides: dict[int, bool | None]
) -> bool | None:
    """Return whether the home team acts. `teams` and `player_sides` say that of each team's and each player's id."""
    details = play.details
    actor = player_sides.get(getattr(details, PLAY_TYPES[play.type_desc_key].actor))
    if play.type_desc_key != "blocked-shot":
        return teams.get(details.event_owner_team_id or 0, actor)
    # A block has been owned by either team, depending on the day of download.
    blocker = player_sides.get(details.blocking_player_id or 0)
    return not blocker if actor is None and blocker is not None else actor


def _build_event(play: Play) -> Row:
    event, actor, opponent = PLAY_TYPES[play.type_desc_key]
    details = play.details
    period = play.period_descriptor.number
    code = play.situation_code
    has_coordinates = details.x_coord is not None and details.y_coord is not None
    return {
        "period": period,
        "seconds": (period - 1) * PERIOD_SECONDS + play.time_in_period,
        "event": event,
        "x": details.x_coord if has_coordinates else None,
        "y": details.y_coord if has_coordinates else None,
        "shot_type": details.shot_type if event in UNBLOCKED else None,
        "player_id": getattr(details, actor),
        "opponent_id": getattr(details, opponent) if opponent else None,
        "assist1_id": details.assist1_player_id,
        "assist2_id": details.assist2_player_id,
        "goalie_id": details.goalie_in_net_id if event in UNBLOCKED else None,
        "penalty_minutes": details.duration if event == "penalty" else None,
        "away_goalie_in": code[0] == "1" if code else None,
        "away_skaters": int(code[1]) if code else None,
        "home_skaters": int(code[2]) if code else None,
        "home_goalie_in": code[3] == "1" if code else None,
        "home_on_ice": None,
        "away_on_ice": None,
    }


def is_penalty_shot(event: Row) -> bool:
    """Return whether the play has one skater against none."""
    return {event["home_skaters"], event["away_skaters"]} == {0, 1}


class _ChartRow(Document):
    type_code: Number
    player_id: Lenient[Id]
    period: Number
    start_time: Lenient[Clock]
    end_time: Lenient[Clock]


class _Chart(Document):
    data: list[_ChartRow]


class Shift(NamedTuple):
    """One player's shift, with `start` and `end` in seconds from the start of its period."""

    player_id: int
    period: int
    start: int
    end: int


def parse_shifts(game_id: int, body: object) -> set[Shift]:
    """Return each real shift once: the feed repeats some under new ids, and leaves others without a length."""
    return {
        Shift(row.player_id, row.period, row.start_time, row.end_time)
        for row in parse_document(_Chart, body, f"Game {game_id}, shift chart").data
        if row.type_code == SHIFT_TYPE
        and row.player_id
        and row.start_time is not None
        and row.end_time is not None
        and row.start_time < row.end_time
    }


def covers_game(shifts: set[Shift], skaters: list[Row]) -> bool:
    """Return whether the chart accounts for the box score's ice time, unlike an empty or cut one."""
    ice_time = {skater["player_id"]: skater["toi_seconds"] or 0 for skater in skaters}
    charted = sum(shift.end - shift.start for shift in shifts if shift.player_id in ice_time)
    return charted >= MIN_ICE_TIME_COVERAGE * sum(ice_time.values())


def add_on_ice(events: list[Row], shifts: set[Shift], skaters: list[Row]) -> None:
    """Fill the on-ice lists of the plays on whose strength the chart agrees."""
    player, period, start, end = np.array(sorted(shifts), dtype=np.int64).reshape(-1, 4).T
    on_side = {
        side: np.isin(player, [skater["player_id"] for skater in skaters if skater["is_home"] == is_home])
        for is_home, side in SIDES.items()
    }
    for event in events:
        clock = event["seconds"] - (event["period"] - 1) * PERIOD_SECONDS
        # On the second of a change, a faceoff belongs to those coming on, anything else to those going off.
        moment = clock + (0.5 if event["event"] == "faceoff" or clock == 0 else -0.5)
        playing = (period == event["period"]) & (start < moment) & (moment < end)
        lists = {side: sorted(set(player[playing & on_side[side]].tolist())) for side in on_side}
        _set_on_ice(event, lists)


def restore_on_ice(events: list[Row], stored: list[Row]) -> None:
    """Where revised `events` have no lists, use those stored for the same moment."""

    def get_time_key(event: Row) -> tuple[int, int, bool]:
        return event["period"], event["seconds"], event["event"] == "faceoff"

    known = {get_time_key(event): event for event in stored if event["home_on_ice"] and event["away_on_ice"]}
    for event in events:
        if event["home_on_ice"] is None and (earlier := known.get(get_time_key(event))):
            _set_on_ice(event, {side: earlier[f"{side}_on_ice"] for side in SIDES.values()})


def _set_on_ice(event: Row, lists: dict[str, list[int]]) -> None:
    matches_strength = all(len(ids) == event[f"{side}_skaters"] for side, ids in lists.items())
    if matches_strength and not is_penalty_shot(event):
        event.update({f"{side}_on_ice": ids for side, ids in lists.items()})
