"""Parses sportsdataverse's Parquet files into frames with a `game_id` and Salad's column names."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from salad.data.feeds.documents import FINISHED_STATES
from salad.data.feeds.event_normalization import find_games_with_complete_plays, normalize_events
from salad.data.schemas import (
    MAX_GAME_SECONDS,
    SCHEMAS,
    SKATER_POSITIONS,
    STARS,
    UNBLOCKED,
    conform_to_schema,
    nullify_out_of_range,
)
from salad.hockey.games import SIDE_KEY
from salad.hockey.rules import PERIOD_SECONDS
from salad.utils.errors import FeedError

NUMBER = pa.float64()  # holds the files' integers of either width, and their nulls
TEXT = pa.large_string()
Columns = Mapping[str, pa.DataType]
MIN_TEAM_SKATERS = 14  # of one team, in a complete box score
MAX_GOALS = 50
MAX_PLAYER_ID = 2**31 - 1
_PLAYER_LINE = {"home_away": TEXT, "team_abbrev": TEXT, "player_id": NUMBER, "toi": TEXT}
_NAME_AND_DATE = {"player_name": TEXT, "game_date": TEXT}
# These map a file's column to the table's.
_SKATER_COUNTS = {
    "goals": "goals",
    "assists": "assists",
    "shots_on_goal": "shots",
    "power_play_goals": "pp_goals",
    "plus_minus": "plus_minus",
    "pim": "pim",
}
_OPTIONAL_SKATER_COUNTS = {
    "hits": "hits",
    "blocked_shots": "blocks",
    "giveaways": "giveaways",
    "takeaways": "takeaways",
}
# These map a column that reads "saves/shots" to the prefix of the table's two. The power play is the opponent's.
_SAVES_BY_STRENGTH = {"even_strength_shots_against": "ev_", "power_play_shots_against": "pk_"}
EVENT_NAMES = {
    "GOAL": "goal",
    "SHOT": "shot",
    "MISSED_SHOT": "miss",
    "BLOCKED_SHOT": "block",
    "FACEOFF": "faceoff",
    "HIT": "hit",
    "GIVEAWAY": "giveaway",
    "TAKEAWAY": "takeaway",
    "PENALTY": "penalty",
}
_EVENTS_WITH_OPPONENT = ["block", "faceoff", "hit", "penalty"]
_STRENGTH = ["home_skaters", "away_skaters", "home_goalie_in", "away_goalie_in"]
_PLAYERS = ["event_player_1_id", "event_player_2_id", "event_player_3_id", "event_goalie_id"]
_ON_ICE = {side: [f"{side}_on_{slot}_id" for slot in range(1, 8)] for side in ("home", "away")}
_REQUIRED_PLAY_COLUMNS = {
    **dict.fromkeys(["event_type", "period_type", "event_team_abbr", "home_abbr", "away_abbr"], TEXT),
    **dict.fromkeys(["period", "period_seconds", "x", "y", "penalty_minutes", *_PLAYERS, *_STRENGTH], NUMBER),
}
_OPTIONAL_PLAY_COLUMNS = {
    **dict.fromkeys(["secondary_type", "event_player_2_type"], TEXT),
    **dict.fromkeys(["event_idx", *_ON_ICE["home"], *_ON_ICE["away"]], NUMBER),
}


def read_columns(
    content: bytes | None,
    required: Columns,
    optional: Columns | None = None,
    where: pc.Expression | None = None,
) -> pd.DataFrame:
    """Return `game_id` and these columns of a Parquet file's rows that satisfy `where`, cast to the given types.

    An `optional` column that the file lacks is unknown throughout. Rows without a game id are left out. With no
    `content`, the columns come without rows.
    """
    required = {"game_id": pa.int64(), **required}
    requested = {**required, **(optional or {})}
    rows = pa.schema(requested).empty_table() if content is None else _decode_parquet(content, requested)
    if missing := [name for name in required if name not in rows.column_names]:
        raise FeedError(f"The schema has changed: column {missing[0]} is missing.")
    columns = {name: _cast_column(rows, name, data_type) for name, data_type in requested.items()}
    is_usable = pc.field("game_id").is_valid()
    if where is not None:
        is_usable &= where
    return pa.table(columns).filter(is_usable).to_pandas()


def _decode_parquet(content: bytes, requested: Columns) -> pa.Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        return file.read([name for name in requested if name in file.schema_arrow.names])
    except pa.ArrowException, OSError:
        raise FeedError("The file is truncated or is not Parquet.") from None


def _cast_column(rows: pa.Table, name: str, data_type: pa.DataType) -> pa.ChunkedArray:
    if name not in rows.column_names:
        return pa.nulls(len(rows), data_type)
    try:
        return rows[name].cast(data_type)
    except pa.ArrowException:
        raise FeedError(f"The schema has changed: column {name} has type {rows[name].type}.") from None


def map_distinct[T: (pd.Series, pd.DataFrame)](values: pd.Series, convert: Callable[[pd.Series], T]) -> T:
    """Return `convert(values)`, converting each distinct value only once."""
    codes, distinct = values.factorize(use_na_sentinel=False)
    return convert(pd.Series(distinct)).take(codes).set_axis(values.index)


def read_game_info(content: bytes | None) -> pd.DataFrame:
    """Return each finished game's date, venue, teams and score."""
    texts = dict.fromkeys(("game_date", "venue", "home_team_abbr", "away_team_abbr", "game_state"), TEXT)
    rows = read_columns(content, texts | {"home_score": NUMBER, "away_score": NUMBER})
    games = rows.rename(columns={"home_team_abbr": "home", "away_team_abbr": "away"})
    games["date"] = _parse_dates(rows["game_date"])
    has_scores = games[["home_score", "away_score"]].isin(range(MAX_GOALS + 1)).all(axis=1)
    has_winner = games["home_score"].ne(games["away_score"]) & games["home"].ne(games["away"])
    usable = games["game_state"].isin(FINISHED_STATES) & games["date"].notna() & has_scores & has_winner
    columns = ["game_id", "date", "venue", "home", "away", "home_score", "away_score"]
    return games.loc[usable, columns].drop_duplicates("game_id")


def read_start_times(content: bytes | None) -> pd.DataFrame:
    """Return each game's `start_utc`. The schedule file's other columns are often wrong, so none is read."""
    rows = read_columns(content, {"game_time": TEXT})
    starts = pd.to_datetime(rows["game_time"], utc=True, format="ISO8601", errors="coerce")
    games = rows[["game_id"]].assign(start_utc=starts.dt.as_unit("us"))
    return games.dropna().drop_duplicates("game_id")


def read_skaters(content: bytes | None) -> pd.DataFrame:
    """Return the skaters' lines of the games in which both teams have a complete lineup."""
    required = _PLAYER_LINE | {"position": TEXT} | dict.fromkeys(_SKATER_COUNTS, NUMBER)
    optional = _NAME_AND_DATE | dict.fromkeys(_OPTIONAL_SKATER_COUNTS, NUMBER)
    rows = read_columns(content, required, optional)
    lines = _parse_player_lines(rows.rename(columns=_SKATER_COUNTS | _OPTIONAL_SKATER_COUNTS))
    lines = nullify_out_of_range("skaters", lines[lines["position"].isin(SKATER_POSITIONS)])
    timed_skaters = lines.groupby(SIDE_KEY)["toi_seconds"].count()
    return _filter_complete_games(lines, timed_skaters >= MIN_TEAM_SKATERS)


def read_goalies(content: bytes | None) -> pd.DataFrame:
    """Return the goalies' lines, with their `decision`, of the games in which each team has one starter."""
    required = _PLAYER_LINE | dict.fromkeys(("starter", "shots_against", "saves"), NUMBER)
    optional = _NAME_AND_DATE | {"decision": TEXT} | dict.fromkeys(_SAVES_BY_STRENGTH, TEXT)
    lines = _parse_player_lines(read_columns(content, required, optional))
    lines["starter"] = lines["starter"].eq(1)
    for column, prefix in _SAVES_BY_STRENGTH.items():
        saves_and_shots = _extract_numbers(lines.pop(column), r"^([0-9]+)/([0-9]+)$")
        lines[f"{prefix}saves"] = saves_and_shots[0]
        lines[f"{prefix}shots_against"] = saves_and_shots[1]
    lines = nullify_out_of_range("goalies", lines)
    for prefix in ("", *_SAVES_BY_STRENGTH.values()):
        pair = [f"{prefix}saves", f"{prefix}shots_against"]
        is_possible = lines[pair[0]] <= lines[pair[1]]
        lines[pair] = lines[pair].where(is_possible)
    timed_starters = (lines["starter"] & lines["toi_seconds"].notna()).groupby(
        [lines[name] for name in SIDE_KEY]
    )
    return _filter_complete_games(lines, timed_starters.sum() == 1)


def read_names(content: bytes | None) -> pd.DataFrame:
    """Return the full `name` and `shoots_catches` of each player who dressed for each game."""
    rows = read_columns(content, {"player_id": NUMBER, "full_name": TEXT}, {"shoots_catches": TEXT})
    players = _filter_valid_player_ids(rows).rename(columns={"full_name": "name"})
    players["shoots_catches"] = players["shoots_catches"].where(players["shoots_catches"].isin(["L", "R"]))
    return players[players["name"].str.strip().str.len() > 0]


def read_stars(content: bytes | None) -> pd.DataFrame:
    """Return a row for each game, with the ids of its three stars."""
    rows = read_columns(content, {"star": NUMBER, "playerId": NUMBER})
    stars = _filter_valid_player_ids(rows.rename(columns={"playerId": "player_id"}))
    stars["column"] = stars["star"].map(dict(enumerate(STARS, start=1)))
    stars = stars.dropna().drop_duplicates(["game_id", "column"])
    by_game = stars.pivot(index="game_id", columns="column", values="player_id")
    return by_game.reindex(columns=list(STARS)).rename_axis(columns=None).reset_index()


def _parse_player_lines(rows: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns that the skaters' and the goalies' files share."""
    lines = _filter_valid_player_ids(rows[rows["home_away"].isin(["home", "away"])])
    clock = _extract_numbers(lines["toi"], r"^([0-9]{1,3}):([0-9]{2})$")
    if len(rows) and clock.isna().all(axis=None):
        raise FeedError("The schema has changed: no row has a valid home_away, player_id and toi.")
    lines["toi_seconds"] = clock[0] * 60 + clock[1]
    lines["is_home"] = lines["home_away"].eq("home")
    lines["date"] = _parse_dates(lines["game_date"])
    lines = lines.drop(columns=["home_away", "toi", "game_date"])
    lines = lines.rename(columns={"team_abbrev": "team", "player_name": "name"})
    return lines.drop_duplicates(["game_id", "player_id"])


def _filter_valid_player_ids(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["player_id"].between(1, MAX_PLAYER_ID)].astype({"player_id": "int64"})


def _filter_complete_games(lines: pd.DataFrame, is_side_complete: pd.Series) -> pd.DataFrame:
    complete_side_counts = is_side_complete.groupby("game_id").sum()
    return lines[lines["game_id"].map(complete_side_counts).eq(2)]


def _extract_numbers(texts: pd.Series, pattern: str) -> pd.DataFrame:
    """Return a float column for each group of `pattern`."""
    return map_distinct(texts, lambda distinct: distinct.str.extract(pattern).astype(float))


def _parse_dates(texts: pd.Series) -> pd.Series:
    def parse(distinct: pd.Series) -> pd.Series:
        return pd.to_datetime(distinct.str[:10], format="%Y-%m-%d", errors="coerce").dt.as_unit("us")

    return map_distinct(texts, parse)


def read_plays(content: bytes | None) -> pd.DataFrame:
    """Return the file's plays of the kinds that Salad stores, without shootouts, in the file's own columns."""
    is_shootout = (pc.field("period_type") == "SHOOTOUT") & pc.field("period_type").is_valid()
    is_stored = pc.field("event_type").isin(list(EVENT_NAMES)) & ~is_shootout
    return read_columns(content, _REQUIRED_PLAY_COLUMNS, _OPTIONAL_PLAY_COLUMNS, where=is_stored)


def build_events(rows: pd.DataFrame, results: pd.DataFrame, skaters: pd.DataFrame) -> pa.Table:
    """Convert the `rows` of `read_plays`, for those games of `results` whose goals agree with the score.

    `skaters` gives each player's side, which decides whose shot a block was.
    """
    rows = rows[rows["game_id"].isin(results["game_id"])]
    order = ["game_id", "period", "period_seconds", "event_idx"]
    rows = rows.take(np.lexsort([rows[column] for column in reversed(order)])).reset_index(drop=True)
    plays = _map_event_columns(rows, skaters)
    plays = _filter_valid_games(plays, results)
    if plays.empty:
        return SCHEMAS["events"].arrow.empty_table()
    plays = normalize_events(nullify_out_of_range("events", plays))
    plays["seq"] = plays.groupby("game_id").cumcount()
    table = pa.Table.from_pandas(plays, preserve_index=False)
    for side, lists in _build_on_ice_lists(rows, plays).items():
        table = table.append_column(f"{side}_on_ice", lists)
    return conform_to_schema("events", table, "The file of plays")


def _map_event_columns(rows: pd.DataFrame, skaters: pd.DataFrame) -> pd.DataFrame:
    event = map_distinct(rows["event_type"], lambda types: types.map(EVENT_NAMES))
    is_unblocked = event.isin(UNBLOCKED)
    is_goal = event.eq("goal")
    has_coordinates = rows["x"].notna() & rows["y"].notna()
    has_opponent = event.isin(_EVENTS_WITH_OPPONENT) & rows["event_player_2_type"].ne("ServedBy")
    shot_type = map_distinct(
        rows["secondary_type"], lambda types: types.str.lower().str.removesuffix(" shot")
    )

    def get_assist(column: str) -> pd.Series:
        """A goal with fewer than two assists may list the beaten goalie in an assist's place."""
        return rows[column].where(is_goal & rows[column].ne(rows["event_goalie_id"]))

    return rows[["game_id", "period", *_STRENGTH]].assign(
        seconds=(rows["period"] - 1) * PERIOD_SECONDS + rows["period_seconds"],
        event=event,
        is_home=_find_acting_side(rows, event.eq("block"), skaters),
        x=rows["x"].where(has_coordinates),
        y=rows["y"].where(has_coordinates),
        shot_type=shot_type.where(is_unblocked & shot_type.ne("penalty")),
        player_id=rows["event_player_1_id"],
        opponent_id=rows["event_player_2_id"].where(has_opponent),
        assist1_id=get_assist("event_player_2_id"),
        assist2_id=get_assist("event_player_3_id"),
        goalie_id=rows["event_goalie_id"].where(is_unblocked),
        penalty_minutes=rows["penalty_minutes"].where(event.eq("penalty")),
    )


def _find_acting_side(rows: pd.DataFrame, is_block: pd.Series, skaters: pd.DataFrame) -> pd.Series:
    """Return 1 where the home team acts and 0 where the visitors do.

    A block is filed under the defending team unless a teammate made it, so the shooter's own side comes first.
    """
    team = rows["event_team_abbr"]
    filed_side = pd.Series(np.select([team == rows["home_abbr"], team == rows["away_abbr"]], [1, 0], np.nan))
    actors = rows[["game_id"]].assign(player_id=rows["event_player_1_id"].fillna(0).astype(int))
    sides = skaters[["game_id", "player_id", "is_home"]].drop_duplicates(["game_id", "player_id"])
    actor_side = actors.merge(sides, how="left")["is_home"].astype(float)
    return actor_side.fillna(1 - filed_side).where(is_block, filed_side.fillna(actor_side))


def _filter_valid_games(plays: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Keep the games in which every play has a side and a time, and whose goals agree with the score."""
    has_time = plays["seconds"].between(0, MAX_GAME_SECONDS - 1) & (plays["period"] >= 1)
    invalid_games = plays["game_id"][plays["is_home"].isna() | ~has_time]
    plays = plays[~plays["game_id"].isin(invalid_games)].astype({"is_home": bool})
    return plays[plays["game_id"].isin(find_games_with_complete_plays(plays, results))]


def _build_on_ice_lists(rows: pd.DataFrame, plays: pd.DataFrame) -> dict[str, pa.ListArray]:
    """Return each side's sorted skaters for each play. They are unknown where they contradict its strength."""
    ids = {side: np.sort(rows[columns].to_numpy(float)[plays.index]) for side, columns in _ON_ICE.items()}
    is_known = (plays["home_skaters"] + plays["away_skaters"]).to_numpy() > 1  # a penalty shot has no lists
    for side, skaters in ids.items():
        is_known &= (skaters > 0).sum(axis=1) == plays[f"{side}_skaters"].to_numpy()
    lists = {}
    for side, skaters in ids.items():
        is_listed = (skaters > 0) & is_known[:, None]
        offsets = pa.array(np.append(0, is_listed.sum(axis=1).cumsum()), pa.int32())
        values = skaters[is_listed].astype(np.int64)
        lists[side] = pa.ListArray.from_arrays(offsets, values, mask=pa.array(~is_known))
    return lists
