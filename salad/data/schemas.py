"""The columns, types and ranges of every table, and their validation. A null means unknown, never zero."""

from collections.abc import Callable
from dataclasses import dataclass
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from salad.hockey.calendar import FIRST_SEASON, IDS_PER_SEASON, LAST_SEASON
from salad.hockey.rules import PERIOD_SECONDS
from salad.utils.errors import InputError

SKATER_POSITIONS = ("C", "L", "R", "D")
UNBLOCKED = ("goal", "shot", "miss")
EVENTS = (*UNBLOCKED, "block", "faceoff", "hit", "giveaway", "takeaway", "penalty")
MAX_GAME_SECONDS = 12 * PERIOD_SECONDS


@dataclass(frozen=True)
class Column:
    """The type of one column, and the values that it may hold."""

    type: pa.DataType
    nullable: bool = False
    between: tuple[float, float] | None = None
    one_of: tuple[str, ...] | None = None
    pattern: str | None = None


@dataclass(frozen=True)
class Schema:
    """One table's columns, the key that identifies a row, and how new rows replace stored ones."""

    columns: dict[str, Column]
    key: tuple[str, ...]
    unit: tuple[str, ...] = ()
    """A sync, or an import that is asked to, replaces all stored rows that share these columns."""
    keeps_known: bool = False
    """Whether an incoming null leaves a stored value in place."""

    @property
    def arrow(self) -> pa.Schema:
        """The columns and their types, as Arrow declares them."""
        return pa.schema([(name, column.type) for name, column in self.columns.items()])

    @property
    def by_season(self) -> bool:
        """Whether the table is stored as one file for each season."""
        return "game_id" in self.columns


_TEXT = pa.large_string()
_TIMESTAMP = Column(pa.timestamp("us", tz="UTC"))
_FLAG = Column(pa.bool_())
_GAME = Column(pa.int64(), between=(FIRST_SEASON * IDS_PER_SEASON, (LAST_SEASON + 1) * IDS_PER_SEASON))
_PLAYER = Column(pa.int32(), between=(1, 2**31 - 1))
_NULLABLE_PLAYER = Column(pa.int32(), nullable=True, between=_PLAYER.between)
_TEAM = Column(_TEXT, pattern="[A-Z][A-Z0-9]{1,3}")
_NULLABLE_COUNT = Column(pa.int16(), nullable=True, between=(0, 300))
_SECONDS = Column(pa.int16(), between=(0, MAX_GAME_SECONDS))
_NULLABLE_SECONDS = Column(pa.int16(), nullable=True, between=_SECONDS.between)
_MONEYLINE = Column(pa.float64(), between=(-100_000, 100_000))
NEWS_STATUSES = ("start", "expected", "in", "doubtful", "out")
INJURIES = "ESPN's injury list"
GOALIES = "ESPN's scoreboard"
SCRATCHES = "the league's scratches"
TIMINGS = ("open", "pregame", "close")
GAME_MARKET = ["game_id", "market", "player_id"]
"""One market of one game. `player_id` is null unless the market is on a player."""
SELECTION = [*GAME_MARKET, "line", "side"]
"""What a price, an advised stake or a user's bet is on. A handicap is the home team's, for both sides."""
OFFER = [*GAME_MARKET, "line", "book", "timing", "quoted_utc"]
"""One book's prices on the sides of one line, at one time."""
ORIGIN = ["origin", "origin_mark"]
"""The feed that supplied a price, or the name of the file and a hash of its content."""
_TIMING = Column(_TEXT, one_of=TIMINGS)
_NULLABLE_LINE = Column(pa.float64(), nullable=True, between=(-20, 100))
_NULLABLE_TIMESTAMP = Column(_TIMESTAMP.type, nullable=True)
_ON_ICE = Column(pa.list_(pa.int64()), nullable=True)
_SKATERS_ON_ICE = Column(pa.int8(), nullable=True, between=(0, 9))
_BOX_SCORE = {"game_id": _GAME, "is_home": _FLAG, "player_id": _PLAYER}
_FIXTURE = {
    "game_id": _GAME,
    "season": Column(pa.int16(), between=(FIRST_SEASON, LAST_SEASON)),
    "playoff": _FLAG,
    "date": Column(pa.date32()),
    "start_utc": _TIMESTAMP,
    "home": _TEAM,
    "away": _TEAM,
}
_RESULT = {
    "home_score": Column(pa.int8(), between=(0, 50)),
    "away_score": Column(pa.int8(), between=(0, 50)),
    "decided_in": Column(_TEXT, one_of=("REG", "OT", "SO")),
}
_VENUE = {
    "neutral_site": _FLAG,
    "venue": Column(_TEXT, nullable=True),
    "venue_timezone": Column(_TEXT, nullable=True),
}
STARS = ("star1_id", "star2_id", "star3_id")
_BY_GAME = ("game_id",)

SCHEMAS = {
    # Finished games.
    "games": Schema(
        _FIXTURE | _RESULT | _VENUE | dict.fromkeys(STARS, _NULLABLE_PLAYER),
        _BY_GAME,
        _BY_GAME,
        keeps_known=True,
    ),
    # Games still to be played. A row leaves when its game enters `games`, is postponed or is cancelled.
    "schedule": Schema(_FIXTURE | _VENUE, _BY_GAME, _BY_GAME),
    "skaters": Schema(
        _BOX_SCORE
        | {"position": Column(_TEXT, one_of=SKATER_POSITIONS), "toi_seconds": _NULLABLE_SECONDS}
        | dict.fromkeys(("goals", "assists", "shots", "pp_goals"), _NULLABLE_COUNT)
        | {"plus_minus": Column(pa.int16(), nullable=True, between=(-50, 50)), "pim": _NULLABLE_COUNT}
        | dict.fromkeys(("hits", "blocks", "giveaways", "takeaways"), _NULLABLE_COUNT),
        key=("game_id", "is_home", "player_id"),
        unit=_BY_GAME,
    ),
    "goalies": Schema(
        _BOX_SCORE
        | {
            "starter": _FLAG,
            "toi_seconds": _NULLABLE_SECONDS,
            "shots_against": _NULLABLE_COUNT,
            "saves": _NULLABLE_COUNT,
        }
        | dict.fromkeys(("ev_shots_against", "ev_saves", "pk_shots_against", "pk_saves"), _NULLABLE_COUNT),
        key=("game_id", "is_home", "player_id"),
        unit=_BY_GAME,
    ),
    "players": Schema(
        {
            "player_id": _PLAYER,
            "name": Column(_TEXT),
            "position": Column(_TEXT, one_of=(*SKATER_POSITIONS, "G")),
            "height_in": Column(pa.int16(), nullable=True, between=(50, 96)),
            "weight_lb": Column(pa.int16(), nullable=True, between=(90, 400)),
            "shoots_catches": Column(_TEXT, nullable=True, one_of=("L", "R")),
            "birth_date": Column(pa.date32(), nullable=True),
        },
        key=("player_id",),
        unit=("player_id",),
        keeps_known=True,
    ),
    # American prices with the bookmaker's margin left in: a row for each price and each import that supplied it.
    # `import_number` rises with each import of a season's prices, so that their order does not depend on a clock.
    "book_prices": Schema(
        {
            "game_id": _GAME,
            "market": Column(_TEXT),
            "player_id": _NULLABLE_PLAYER,
            "line": _NULLABLE_LINE,
            "side": Column(_TEXT),
            "book": Column(_TEXT),
            "timing": _TIMING,
            "quoted_utc": _NULLABLE_TIMESTAMP,
            "price": _MONEYLINE,
            "origin": Column(_TEXT, nullable=True),
            "origin_mark": Column(_TEXT, nullable=True),
            "seen_utc": _NULLABLE_TIMESTAMP,
            "import_number": Column(pa.int32(), nullable=True, between=(0, 2**31 - 1)),
        },
        key=(*OFFER, *ORIGIN, "side"),
        unit=(*OFFER, *ORIGIN),
    ),
    # Four views of `book_prices`, which are never stored: see `price_views.py`.
    "prices": Schema(
        {
            "game_id": _GAME,
            "book": Column(_TEXT),
            "market": Column(_TEXT),
            "line": _NULLABLE_LINE,
            "timing": _TIMING,
            "quoted_utc": _NULLABLE_TIMESTAMP,
            "first_price": _MONEYLINE,
            "second_price": _MONEYLINE,
            "draw_price": Column(pa.float64(), nullable=True, between=_MONEYLINE.between),
            "origin": Column(_TEXT, nullable=True),
            "seen_utc": _NULLABLE_TIMESTAMP,
        },
        key=("game_id", "book", "market", "line", "timing", "quoted_utc", "origin"),
    ),
    "odds": Schema(
        {
            "game_id": _GAME,
            "source": Column(_TEXT),
            "timing": _TIMING,
            "home_ml": _MONEYLINE,
            "away_ml": _MONEYLINE,
        },
        key=("game_id", "source", "timing"),
    ),
    "quotes": Schema(
        {
            "game_id": _GAME,
            "book": Column(_TEXT),
            "quoted_utc": _TIMESTAMP,
            "home_ml": _MONEYLINE,
            "away_ml": _MONEYLINE,
        },
        key=("game_id", "book", "quoted_utc"),
    ),
    "lines": Schema(
        {
            "game_id": _GAME,
            "source": Column(_TEXT),
            "timing": _TIMING,
            "market": Column(_TEXT, one_of=("total", "puck_line")),
            "line": Column(pa.float64(), between=_NULLABLE_LINE.between),
            "first_price": _MONEYLINE,
            "second_price": _MONEYLINE,
        },
        key=("game_id", "source", "timing", "market", "line"),
    ),
    # Each team's roster on the date when it was last fetched.
    "rosters": Schema(
        {"team": _TEAM, "player_id": _PLAYER, "date": Column(pa.date32())},
        key=("team", "player_id"),
        unit=("team",),
    ),
    # A feed's timestamped status of a player, valid from `date` to `until`, or while the feed repeats it.
    "news": Schema(
        {
            "source": Column(_TEXT),
            "seen_utc": _TIMESTAMP,
            "player_id": _PLAYER,
            "team": _TEAM,
            "status": Column(_TEXT, one_of=NEWS_STATUSES),
            "date": Column(pa.date32()),
            "until": Column(pa.date32(), nullable=True),
        },
        key=("source", "seen_utc", "player_id"),
        unit=("source", "seen_utc", "player_id"),
    ),
    "events": Schema(
        {
            "game_id": _GAME,
            "seq": Column(pa.int16(), between=(0, 5000)),
            "period": Column(pa.int8(), between=(1, 12)),
            "seconds": _SECONDS,
            "event": Column(_TEXT, one_of=EVENTS),
            "is_home": _FLAG,
            "x": Column(pa.int16(), nullable=True, between=(-110, 110)),
            "y": Column(pa.int16(), nullable=True, between=(-50, 50)),
            "shot_type": Column(_TEXT, nullable=True),  # open, because the league adds types
        }
        | dict.fromkeys(
            ("player_id", "opponent_id", "assist1_id", "assist2_id", "goalie_id"), _NULLABLE_PLAYER
        )
        | {"penalty_minutes": Column(pa.int8(), nullable=True, between=(0, 60))}
        | dict.fromkeys(("home_skaters", "away_skaters"), _SKATERS_ON_ICE)
        | dict.fromkeys(("home_goalie_in", "away_goalie_in"), Column(pa.bool_(), nullable=True))
        | dict.fromkeys(("home_on_ice", "away_on_ice"), _ON_ICE),
        key=("game_id", "seq"),
        unit=_BY_GAME,
    ),
}


type Rows = pd.DataFrame | pa.Table
_STRING_DTYPES = {pa.large_string(): pd.StringDtype(na_value=np.nan)}
_NULLABLE_DTYPES = _STRING_DTYPES | {
    pa.int8(): pd.Int8Dtype(),
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.list_(pa.int64()): pd.ArrowDtype(pa.list_(pa.int64())),
}
_CAST_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)
_FIXTURE_RULES = {
    "a team cannot play itself": pc.field("home") == pc.field("away"),
    "game_id must start with the season": pc.divide(pc.field("game_id"), IDS_PER_SEASON)
    != pc.field("season"),
    "date must fall in the season's two years": (pc.year(pc.field("date")) < pc.field("season"))
    | (pc.year(pc.field("date")) > pc.add(pc.field("season"), 1)),
}


def _build_price_rules(*columns: str) -> dict[str, pc.Expression]:
    return {
        f"an American price is at least 100 or at most -100 ({name})": pc.abs(pc.field(name)) < 100
        for name in columns
    }


_VIOLATION_EXPRESSIONS = {
    "games": _FIXTURE_RULES
    | {"a final score is never level": pc.field("home_score") == pc.field("away_score")},
    "schedule": _FIXTURE_RULES,
    "goalies": {"saves cannot exceed shots_against": pc.field("saves") > pc.field("shots_against")},
    "book_prices": _build_price_rules("price"),
    "prices": _build_price_rules("first_price", "second_price", "draw_price"),
    "odds": _build_price_rules("home_ml", "away_ml"),
    "quotes": _build_price_rules("home_ml", "away_ml"),
    "lines": _build_price_rules("first_price", "second_price"),
}


def conform_to_schema(name: str, rows: Rows, origin: str, row_numbers: np.ndarray | None = None) -> pa.Table:
    """Validate `rows` and return them with the columns and types of table `name`.

    An absent nullable column is filled with nulls. An `InputError` names `origin`, the row number and the column.
    """
    schema = SCHEMAS[name]
    try:
        source_rows = (
            pa.Table.from_pandas(rows, preserve_index=False) if isinstance(rows, pd.DataFrame) else rows
        )
    except (*_CAST_ERRORS, ValueError) as error:
        raise InputError(f"{origin} cannot be read: {error.args[-1]}.") from None
    numbers = np.arange(1, len(source_rows) + 1) if row_numbers is None else row_numbers

    def reject_rows(is_invalid: pa.ChunkedArray, problem: Callable[[int], str]) -> None:
        if (row := pc.index(is_invalid, True).as_py()) >= 0:
            raise InputError(f"{origin}, row {numbers[row]}: {problem(row)}.")

    columns = {}
    for label, column in schema.columns.items():
        if source_rows.column_names.count(label) > 1:
            raise InputError(f"{origin} has two columns named '{label}'.")
        if label in source_rows.column_names:
            columns[label] = _validate_column(source_rows[label], label, column, reject_rows)
        elif column.nullable or not len(source_rows):
            columns[label] = pa.nulls(len(source_rows), column.type)
        else:
            raise InputError(f"{origin} has no column '{label}', which the {name} table needs.")
    table = pa.table(columns, schema=schema.arrow)

    numbered = table.append_column("row", pa.array(numbers))
    for rule, violation in _VIOLATION_EXPRESSIONS.get(name, {}).items():
        if len(invalid_rows := numbered.filter(violation)):
            raise InputError(f"{origin}, row {invalid_rows['row'][0]}: {rule}.")
    if "venue_timezone" in columns:
        zones = table["venue_timezone"]
        unknown = pc.and_(pc.is_valid(zones), pc.invert(pc.is_in(zones, pa.array(available_timezones()))))
        reject_rows(unknown, lambda row: f"venue_timezone '{zones[row]}' is not an IANA time zone")
    keys = table.select(schema.key).to_pandas()
    reject_rows(pa.array(keys.duplicated()), lambda row: f"{keys.iloc[row].to_dict()} appears twice")
    return table


def _validate_column(
    source_values: pa.ChunkedArray,
    label: str,
    column: Column,
    reject_rows: Callable[[pa.ChunkedArray, Callable[[int], str]], None],
) -> pa.ChunkedArray:
    if pa.types.is_floating(source_values.type):
        source_values = pc.if_else(pc.is_nan(source_values), None, source_values)
    if source_values.null_count == len(source_values):
        values = pa.chunked_array([pa.nulls(len(source_values), column.type)])
    elif (values := _try_cast(source_values, column.type)) is None:
        is_invalid = pa.array(
            np.arange(len(source_values)) == _find_first_uncastable(source_values, column.type)
        )
        reject_rows(is_invalid, lambda row: f"{label} '{source_values[row]}' is not a valid {column.type}")

    def describe(requirement: str) -> Callable[[int], str]:
        return lambda row: f"{label} is '{values[row]}' but must {requirement}"

    if not column.nullable:
        reject_rows(pc.is_null(values, nan_is_null=True), lambda _: f"{label} is empty")
    if column.between:
        low, high = column.between
        reject_rows(
            pc.or_(pc.less(values, low), pc.greater(values, high)), describe(f"be from {low} to {high}")
        )
    if column.one_of:
        allowed = pc.is_in(values, pa.array([*column.one_of, None]))
        reject_rows(pc.invert(allowed), describe(f"be one of {', '.join(column.one_of)}"))
    if column.pattern:
        matches = pc.match_substring_regex(values, f"^{column.pattern}$")
        reject_rows(pc.invert(matches), describe("be a team code in capitals"))
    return values


def _try_cast(values: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray | None:
    try:
        return values.cast(data_type)
    except _CAST_ERRORS:
        return None


def _find_first_uncastable(values: pa.ChunkedArray, data_type: pa.DataType) -> int:
    """Return the index of the first value that cannot be cast, by bisection, since Arrow's error omits it."""
    low = 0
    high = len(values) - 1
    while low < high:
        middle = (low + high) // 2
        if _try_cast(values[low : middle + 1], data_type) is None:
            high = middle
        else:
            low = middle + 1
    return low


def nullify_out_of_range(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Return a feed's `rows` with out-of-range numbers replaced by nulls, in the nullable columns of `name`."""
    checked = {}
    for label, column in SCHEMAS[name].columns.items():
        if label in rows and column.nullable and column.between:
            values = pd.to_numeric(rows[label], errors="coerce").astype(float)
            checked[label] = values.where(values.between(*column.between) & (values % 1 == 0))
    return rows.assign(**checked)


def convert_to_frame(name: str, rows: pa.Table) -> pd.DataFrame:
    """Convert valid `rows` of table `name` to a DataFrame, with nullable dtypes for its nullable columns."""
    series = {}
    for label, values in zip(rows.column_names, rows.columns, strict=True):
        column = SCHEMAS[name].columns[label]
        typed = values.cast(pa.timestamp("us")) if column.type == pa.date32() else values
        series[label] = typed.to_pandas(
            types_mapper=(_NULLABLE_DTYPES if column.nullable else _STRING_DTYPES).get
        )
    return pd.DataFrame(series, copy=False)
