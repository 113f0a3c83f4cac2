"""Parses responses of The Odds API, version 4."""

from collections.abc import Iterator
from typing import Annotated

import pandas as pd
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from salad.data.odds.offers import FEED_SIDES, join_outcomes
from salad.hockey.calendar import IDS_PER_SEASON, LAST_SEASON
from salad.hockey.teams import find_franchises
from salad.tabular.matching import quote_cells, reject_rows
from salad.tabular.numbers import parse_lines
from salad.utils.errors import FeedError
from salad.utils.workspace import DocumentSchema, Workspace, read_document

ODDS_API = "The Odds API"
_Name = Annotated[str, Field(min_length=1, max_length=100)]
_Timestamp = Annotated[AwareDatetime, Field(gt="2000-01-01T00:00:00Z", lt="2199-01-01T00:00:00Z")]
_START_TOLERANCE = pd.Timedelta(hours=12)
_MARKET_KEYS = {"h2h": "moneyline", "spreads": "puck_line", "totals": "total"}
_COLUMNS = "commence_time home away book market last_update outcome price point description reason event"


class _Outcome(BaseModel):
    """One side of a market. `description` names the player or the team that it is about, if any."""

    name: _Name
    description: Annotated[str, Field(max_length=100)] | None = None
    price: float | _Name | None = None
    point: float | None = None


class _Market(BaseModel):
    """One book's outcomes in one market."""

    key: _Name
    last_update: _Timestamp | None = None
    outcomes: list[_Outcome]


class _Book(BaseModel):
    """One book's markets for a game."""

    key: _Name
    last_update: _Timestamp | None = None
    markets: list[_Market]


class _Event(BaseModel):
    """One game. Its books are validated separately, so that an invalid book loses only its own prices."""

    commence_time: _Timestamp
    home_team: _Name
    away_team: _Name
    bookmakers: list[object]


class _ListedEvent(BaseModel):
    """One upcoming game. Its `id` becomes part of a URL, so it may contain only letters and digits."""

    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9]{1,100}$")]
    commence_time: _Timestamp
    home_team: _Name
    away_team: _Name


class _BookSettings(DocumentSchema):
    """The part of `salad.config.settings.Settings` that requests need. `data` cannot import `config`."""

    books: list[str] = Field(default_factory=list)


def load_user_books(workspace: Workspace) -> list[str]:
    """Return the books in the workspace's settings, which requests name before the default bookmakers."""
    path = workspace.root / "settings.json"
    return read_document(path, _BookSettings).get("books", []) if path.exists() else []


def match_event_ids(body: object, games: pd.DataFrame) -> pd.Series:
    """Return the id that each of `games` has in a decoded list of events, or NaN if it is not listed."""
    ids = pd.Series(None, games.index, dtype="str")
    codes = games[["home", "away"]].stack()
    season = games["game_id"].max() // IDS_PER_SEASON
    game_teams = find_franchises(codes, codes, season).groupby(level=0).agg(frozenset)
    for raw_event in _list_events(body):
        try:
            event = _ListedEvent.model_validate(raw_event)
        except ValidationError:
            continue
        teams = frozenset(find_franchises(pd.Series([event.home_team, event.away_team]), codes, season))
        has_same_start = (games["start_utc"] - event.commence_time).abs() < _START_TOLERANCE
        ids[game_teams.eq(teams) & has_same_start] = event.id
    return ids


def flatten_response(body: object) -> pd.DataFrame:
    """Return a row of text for each outcome, and one with a `reason` for each invalid part.

    `body` is a list of events, one event, or a historical snapshot of either. `event` numbers them from 1.
    """
    outcomes = [
        outcome | {"event": number}
        for number, event in enumerate(_list_events(body), start=1)
        for outcome in _iterate_outcomes(event)
    ]
    rows = pd.DataFrame(outcomes, columns=_COLUMNS.split())
    return rows.drop(columns="event").astype("str").fillna("").assign(event=rows["event"])


def parse_game_offers(body: object) -> pd.DataFrame:
    """Return a response's moneylines, puck lines and totals as input for `store_feed_offers`, indexed by event."""
    rows = flatten_response(body)
    start = pd.to_datetime(rows["commence_time"], utc=True, format="ISO8601")
    quoted = pd.to_datetime(rows["last_update"], utc=True, format="ISO8601")
    sides = rows["outcome"].str.lower().where(lambda names: names.isin(["draw", "over", "under"]), "")
    teams = find_franchises(rows["outcome"], (), LAST_SEASON)
    for side in ("home", "away"):
        is_side = rows["outcome"].eq(rows[side]) | teams.eq(find_franchises(rows[side], (), LAST_SEASON))
        sides = sides.mask(is_side, side)
    outcomes = rows[["event", "home", "away", "book", "price", "reason"]].assign(
        date=rows["commence_time"],
        day=start.dt.tz_localize(None).dt.normalize(),
        start=start,
        quoted_utc=quoted,
        latest_utc=quoted,
        market=rows["market"].map(_MARKET_KEYS).fillna("other"),
        line=parse_lines(rows["point"]),
        side=sides,
    )
    for side in ("home", "away"):
        is_unknown = find_franchises(rows[side], (), LAST_SEASON).isna()
        reject_rows(outcomes, is_unknown, quote_cells(rows[side]) + " is not the name of one NHL team")
    reject_rows(outcomes, sides.eq(""), quote_cells(rows["outcome"]) + " is not a side of this market")
    offers = join_outcomes(outcomes, FEED_SIDES)
    first_sides = offers["market"].map({market: names[0] for market, names in FEED_SIDES.items()})
    reject_rows(offers, first_sides.ne(offers["first_side"]), "these sides are not those of a stored market")
    return offers.set_index("event")


def _list_events(body: object) -> list[object]:
    if isinstance(body, dict) and "bookmakers" not in body:
        body = body.get("data")
    if isinstance(body, dict):
        return [body]
    if isinstance(body, list):
        return body
    raise FeedError("This is not a version 4 response of The Odds API, which is a list of games.")


def _iterate_outcomes(raw_event: object) -> Iterator[dict[str, object]]:
    try:
        event = _Event.model_validate(raw_event)
    except ValidationError as error:
        yield _describe_error(error)
        return
    game = {
        "commence_time": event.commence_time.isoformat(),
        "home": event.home_team,
        "away": event.away_team,
    }
    for raw_book in event.bookmakers:
        try:
            book = _Book.model_validate(raw_book)
        except ValidationError as error:
            yield _describe_error(error)
            continue
        for market in book.markets:
            updated = market.last_update or book.last_update
            offer = game | {
                "book": book.key,
                "market": market.key,
                "last_update": updated and updated.isoformat(),
            }
            for outcome in market.outcomes:
                yield offer | outcome.model_dump(exclude={"name"}) | {"outcome": outcome.name}


def _describe_error(error: ValidationError) -> dict[str, object]:
    location = ".".join(map(str, error.errors()[0]["loc"])) or "the entry"
    return {"reason": f"{location} is missing or unreadable"}
