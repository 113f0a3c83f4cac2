"""Matches the teams, players and dates in a user's rows to the league's games and players."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import cache, cached_property
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from salad.hockey.calendar import FIRST_SEASON, LEAGUE_ZONE
from salad.hockey.games import SIDE_KEY, split_into_sides
from salad.hockey.player_names import PlayerIndex
from salad.hockey.teams import find_franchises, get_franchises
from salad.tabular.loader import MAX_QUOTED_LENGTH

START_TOLERANCE = timedelta(hours=8)
"""The maximum error of a written start time: under half the time between games on consecutive days."""
SAME_START_TOLERANCE = timedelta(minutes=15)
"""The usual maximum difference between two sources' start times for one game."""
_NO_GAME = "the workspace has no game between these teams on this date"
PUCK_DROP_DELAY = timedelta(minutes=10)  # after the scheduled start
_SEASON_START_MONTH = 9
_MIN_GAMES_TO_DETECT_SWAP = 3
_MAX_ABSENCE = timedelta(days=600)  # a player stays on his team through a season lost to injury
_MAX_DEBUT_DELAY = timedelta(days=14)
_DAY = timedelta(days=1)
_KEYS_PER_PLAYER = 1_000_000  # above any date's ordinal, so that a player and a date form one sortable key
_CANDIDATE_ZONES = (
    "UTC",
    *(f"America/{city}" for city in ("Anchorage", "Los_Angeles", "Denver", "Chicago", "New_York", "Halifax")),
    *(f"Europe/{city}" for city in ("London", "Berlin", "Helsinki", "Moscow")),
    *(f"Asia/{city}" for city in ("Dubai", "Kolkata", "Bangkok", "Shanghai", "Tokyo")),
    *("America/Sao_Paulo", "Australia/Sydney", "Pacific/Auckland", "Pacific/Honolulu"),
)
_GAME_QUERY = ["file", "pair", "host", "day", "start"]
_PLAYER_QUERY = ["file", "player", "player_code", "team", "opponent", "is_goalie", "game_id", "day", "start"]


class LeagueTables(Protocol):
    """The part of `salad.data.tables.Tables` that `PlayerMatcher` reads."""

    @property
    def calendar(self) -> pd.DataFrame: ...

    @property
    def players(self) -> pd.DataFrame: ...

    def read(
        self, name: str, seasons: Iterable[int] | None = ..., columns: list[str] | None = ..., /
    ) -> pd.DataFrame: ...


class Game(NamedTuple):
    """One game of the calendar."""

    game_id: int
    season: int
    date: date
    start: datetime
    home: str
    away: str
    teams: tuple[str, str]
    """The franchises of the home and the away team."""

    def has_started(self, timestamp: datetime) -> bool:
        """Return whether `timestamp` is after puck drop."""
        return timestamp > self.start + PUCK_DROP_DELAY


def reject_rows(rows: pd.DataFrame, is_invalid: pd.Series | np.ndarray, reason: str | pd.Series) -> None:
    """Set the `reason` column of the rows that `is_invalid` marks, unless it is already set."""
    if is_invalid.any():
        rows["reason"] = rows["reason"].mask(rows["reason"].eq("") & is_invalid, reason)


def quote_cells(cells: pd.Series) -> pd.Series:
    """Truncate and quote `cells` for a message."""
    return "'" + cells.str[:MAX_QUOTED_LENGTH] + "'"


class GameMatcher:
    """Finds games in a calendar by id, by one team or by both teams."""

    def __init__(self, calendar: pd.DataFrame) -> None:
        self.calendar = calendar
        teams = calendar.melt("season", ["home", "away"]).sort_values("season")
        teams = teams.drop_duplicates("value", keep="last")
        codes, seasons = teams["value"], teams["season"]
        self.franchises: dict[str, str] = dict(zip(codes, get_franchises(codes, seasons), strict=True))
        """The franchise of each team code in the calendar, as of the last season in which it is used."""

    @cached_property
    def games_by_id(self) -> dict[int, Game]:
        """Every game, in the calendar's order."""
        games = self.calendar
        columns = (
            games["game_id"].tolist(),
            games["season"].tolist(),
            games["date"].dt.date.tolist(),
            games["start_utc"].dt.to_pydatetime().tolist(),
            games["home"].tolist(),
            games["away"].tolist(),
            zip(*(get_franchises(games[side], games["season"]) for side in ("home", "away")), strict=True),
        )
        return {game.game_id: game for game in map(Game, *columns, strict=True)}

    @cached_property
    def _games_by_team(self) -> dict[str | None, list[Game]]:
        games_by_team: dict[str | None, list[Game]] = defaultdict(list)
        for game in sorted(self.games_by_id.values(), key=attrgetter("date")):
            for team in (*game.teams, None):
                games_by_team[team].append(game)
        return games_by_team

    def find_games(self, first_date: date, last_date: date, team: str | None = None) -> list[Game]:
        """Return the games from `first_date` to `last_date` inclusive: all, or those of the franchise `team`."""
        games = self._games_by_team[team]
        key = attrgetter("date")
        return games[bisect_left(games, first_date, key=key) : bisect_right(games, last_date, key=key)]

    def find_franchises(self, names: pd.Series, dates: pd.Series | None = None) -> pd.Series:
        """Return the franchise of each team name or code, or NaN. `dates` disambiguate a reused code."""
        seasons = FIRST_SEASON if dates is None else dates.dt.year - (dates.dt.month < _SEASON_START_MONTH)
        return find_franchises(names, self.franchises, seasons)

    def describe_team_errors(self, home: pd.Series, away: pd.Series) -> pd.Series:
        """Return why each row's `home` and `away` are not two known teams, or ""."""
        errors = pd.Series("", home.index, dtype="str")
        for names in (away, home):
            if (is_unknown := self.find_franchises(names).isna()).any():
                messages = quote_cells(names) + " is not the name of one NHL team"
                errors = errors.mask(is_unknown, messages.mask(names.eq(""), "a team is missing"))
        return errors

    def match_team(self, teams: pd.Series, dates: pd.Series, starts: pd.Series) -> pd.Series:
        """Return the id of each franchise's game at its time in `starts`, else on its date, else NaN.

        A time that is no game's start is when the row was recorded, so its date in New York selects the game.
        """
        games = split_into_sides(self.calendar)[["game_id", "team", "date", "start_utc"]]
        rows = pd.DataFrame({"team": teams, "start_utc": starts})
        nearest = pd.merge_asof(
            rows.dropna().reset_index(names="row").sort_values("start_utc"),
            games.sort_values("start_utc"),
            on="start_utc",
            by="team",
            tolerance=pd.Timedelta(START_TOLERANCE),
            direction="nearest",
        )
        by_time = nearest.set_index("row")["game_id"].reindex(rows.index)
        dated_rows = pd.DataFrame({"team": teams, "date": _convert_to_dates(starts).fillna(dates)})
        by_date = dated_rows.merge(games.drop_duplicates(["team", "date"]), how="left")["game_id"]
        return by_time.fillna(by_date.set_axis(rows.index))

    def add_pairs(self, rows: pd.DataFrame, dates: pd.Series | None = None) -> pd.DataFrame:
        """Add `host`, the home franchise, and `pair`, a key of both franchises that ignores which is at home."""
        host = self.find_franchises(rows["home"], dates)
        guest = self.find_franchises(rows["away"], dates)
        return rows.assign(host=host, pair=(host + guest).where(host < guest, guest + host))

    def match_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` with `game_id`, `start_utc`, `game_date` and `is_swapped`, or else with a `reason`.

        `rows` has `file`, the names `home` and `away`, the written `day`, a UTC `start` or NaT, and `reason`.
        """
        rows = self.add_pairs(rows, rows["day"])
        reject_rows(rows, rows["pair"].isna(), self.describe_team_errors(rows["home"], rows["away"]))
        rows["query"] = rows.groupby(_GAME_QUERY, dropna=False).ngroup()
        queries = rows[["query", *_GAME_QUERY]].dropna(subset=["pair", "day"]).drop_duplicates("query")
        nearby = pd.concat([queries.assign(date=queries["day"] + shift * _DAY) for shift in (-1, 0, 1)])
        games = self.calendar[["game_id", "date", "start_utc", "home", "away"]]
        games = games[games["date"].isin(nearby["date"])]
        games = self.add_pairs(games, games["date"])
        nearby = nearby.merge(games, on=["pair", "date"], suffixes=("", "_league"))
        nearby["is_swapped"] = nearby["host"] != nearby["host_league"]

        by_start = nearby[(nearby["start_utc"] - nearby["start"]).abs() <= START_TOLERANCE]
        untimed = nearby[nearby["start"].isna()]
        zone_dates = [_convert_to_dates(untimed["start_utc"], zone) for zone in _CANDIDATE_ZONES]
        is_same_date = pd.DataFrame(
            np.column_stack([dates == untimed["day"] for dates in (untimed["date"], *zone_dates)]),
            untimed.index,
        )
        by_date = [_select_by_date(part, is_same_date.loc[part.index]) for _, part in untimed.groupby("file")]
        matches = pd.concat([by_start, *by_date]).rename(columns={"date": "game_date"})

        unique = matches.drop_duplicates("query", keep=False).set_index("query")
        rows = rows.join(unique[["game_id", "start_utc", "game_date"]], on="query")
        rows["is_swapped"] = rows["query"].isin(unique.index[unique["is_swapped"]])
        is_unmatched = rows["game_id"].isna()
        ambiguity = "these teams meet on consecutive days, and the row could mean either game"
        reject_rows(rows, is_unmatched & rows["query"].isin(matches["query"]), ambiguity)
        is_near = rows["query"].isin(nearby["query"])
        reject_rows(rows, is_unmatched & is_near, f"{_NO_GAME}, only within a day of it")
        reject_rows(rows, is_unmatched, _NO_GAME)
        return rows.drop(columns=["query", "host", "pair"])


def _convert_to_dates(timestamps: pd.Series, zone: object = LEAGUE_ZONE) -> pd.Series:
    return timestamps.dt.tz_convert(zone).dt.tz_localize(None).dt.normalize()


def _select_by_date(nearby: pd.DataFrame, is_same_date: pd.DataFrame) -> pd.DataFrame:
    """Select the games that one file's queries can mean, from those within a day of each.

    `is_same_date` has a column for the venue's date, then one for each candidate zone. The columns that match the
    most queries are possible, and the unambiguous queries show whether the file swaps home and away.
    """
    query = nearby["query"]

    def mark_queries(is_marked: pd.Series) -> pd.Series:
        return query.isin(query[is_marked])

    is_venue_date = is_same_date[0]
    is_certain = is_venue_date & ~query.duplicated(keep=False)
    swaps_teams = (
        is_certain.sum() >= _MIN_GAMES_TO_DETECT_SWAP and nearby["is_swapped"][is_certain].mean() > 0.5
    )
    has_expected_host = nearby["is_swapped"] == swaps_teams
    # An inferred time zone never explains a row with the wrong home team.
    is_possible = has_expected_host | is_venue_date

    match_counts = is_same_date.mul(is_possible, axis=0).groupby(query).any().sum()
    is_best_zone = match_counts == match_counts.max()
    is_selected = is_possible & is_same_date.loc[:, is_best_zone].any(axis=1)
    is_preferred = is_selected & has_expected_host & (is_venue_date | (not is_best_zone[0]))
    is_selected &= is_preferred | ~mark_queries(is_preferred)

    # If the date indicates one game and the home team another, both remain, so the row is rejected as ambiguous.
    has_conflict = mark_queries(is_selected & ~has_expected_host)
    has_conflict &= mark_queries(has_expected_host & is_same_date.any(axis=1))
    return nearby[is_selected | (has_conflict & has_expected_host)]


class _PlayerMatch(NamedTuple):
    player_id: int
    team: str
    game: Game


class PlayerMatcher:
    """Finds players by name or id, and their teams and games by date. It reads no table until it is first used."""

    def __init__(self, tables: LeagueTables) -> None:
        self._tables = tables
        self.games = GameMatcher(tables.calendar)
        self.find_players = cache(self._find_players)
        """Return the ids of the players that a name or an id can refer to, loose matches included."""
        self._get_records = cache(self._read_records)

    @cached_property
    def _index(self) -> PlayerIndex:
        return PlayerIndex(self._tables.players)

    @cached_property
    def _positions(self) -> dict[int, str]:
        return self._tables.players["position"].to_dict()

    def _find_players(self, name: str) -> list[int]:
        return self._index.find_candidates(name, among=self._positions.keys())

    def resolve_names(self, name: str, other_name: str) -> list[int]:
        """Return the players that two names or ids can both refer to. An unknown one is ignored."""
        players = self.find_players(name)
        others = self.find_players(other_name)
        return [player for player in others if player in players] if players and others else players or others

    @cached_property
    def _season_ranges(self) -> list[tuple[int, date, date]]:
        """Each season with its first and last date, the newest first."""
        ranges = self._tables.calendar.groupby("season")["date"].agg(["min", "max"])
        return [(season, first.date(), last.date()) for season, first, last in ranges[::-1].itertuples()]

    def _read_records(self, season: int | None) -> tuple[list[int], list[str]]:
        """Return sorted keys of player and date, and their teams, from a season's box scores or else the rosters."""
        if season is None:
            records = self._tables.read("rosters")
            records = records.assign(team=get_franchises(records["team"], records["date"].dt.year))
        else:
            calendar = self._tables.calendar
            games = split_into_sides(calendar[calendar["season"].eq(season)])[[*SIDE_KEY, "date", "team"]]
            names = ("skaters", "goalies")
            records = pd.concat(self._tables.read(name, [season], [*SIDE_KEY, "player_id"]) for name in names)
            records = records.merge(games)
        ordinals = records["date"].to_numpy("datetime64[D]").astype("int64") + date(1970, 1, 1).toordinal()
        keys = records["player_id"].to_numpy("int64") * _KEYS_PER_PLAYER + ordinals
        order = np.argsort(keys)
        return keys[order].tolist(), records["team"].to_numpy(object)[order].tolist()

    def _find_adjacent_records(self, player_id: int, day: date, season: int | None) -> dict[int, str]:
        """Return a player's team by its offset in days from `day`, for his records just before and from `day`."""
        keys, teams = self._get_records(season)
        key = player_id * _KEYS_PER_PLAYER + day.toordinal()
        index = bisect_left(keys, key)
        indexes = range(max(index - 1, 0), min(index + 1, len(keys)))
        records = {keys[each] - key: teams[each] for each in indexes}
        return {
            days: team
            for days, team in records.items()
            if -_MAX_ABSENCE.days <= days <= _MAX_DEBUT_DELAY.days
        }

    def find_teams(self, player_id: int, day: date) -> list[str]:
        """Return a player's franchise on `day`. If he did not dress, return his previous and his next one."""
        records: dict[int, str] = {}
        for season, first_date, last_date in self._season_ranges:
            if first_date <= day + _MAX_DEBUT_DELAY and last_date >= day - _MAX_ABSENCE:
                records |= self._find_adjacent_records(player_id, day, season)
                if min(records, default=1) <= 0:
                    break
        records = (
            self._find_adjacent_records(player_id, day, None) | records
        )  # a box score overrides a roster
        if 0 in records:
            return [records[0]]
        offsets = (
            max((days for days in records if days < 0), default=0),
            min((days for days in records if days > 0), default=0),
        )
        return list(dict.fromkeys(records[days] for days in offsets if days))

    def find_team(self, player_id: int, game: Game) -> str | None:
        """Return a player's franchise in `game`, or None if he was on neither team."""
        return next((team for team in self.find_teams(player_id, game.date) if team in game.teams), None)

    def match_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows` with `player_id`, `game_id`, `start_utc` and `game_date`, or else with a `reason`.

        `rows` has the columns of `_PLAYER_QUERY`. A row without a `game_id` gets the game of the player's team
        at its `start`, or on its `day`.
        """
        query_ids = rows.groupby(_PLAYER_QUERY, dropna=False, sort=False).ngroup()
        queries = rows[_PLAYER_QUERY].set_axis(query_ids)[~query_ids.duplicated().to_numpy()]
        queries["day"] = _convert_to_dates(queries["start"]).fillna(queries["day"])
        for name in ("team", "opponent"):
            queries[name] = self.games.find_franchises(queries[name], queries["day"]).fillna("")
        queries["candidates"] = [
            [
                player
                for player in self.resolve_names(name, code)
                if (self._positions.get(player) == "G") == is_goalie
            ]
            for name, code, is_goalie in queries[["player", "player_code", "is_goalie"]].to_numpy()
        ]
        matches = self._match_queries(queries, timedelta())
        _resolve_namesakes(queries, matches)

        unique = {query: found[0] for query, found in matches.items() if len(found) == 1}
        game_ids = query_ids.map({query: match.game.game_id for query, match in unique.items()})
        games = self.games.calendar.set_index("game_id").reindex(game_ids).set_axis(rows.index)
        matched = rows.assign(
            player_id=query_ids.map({query: match.player_id for query, match in unique.items()}),
            game_id=game_ids,
            start_utc=games["start_utc"],
            game_date=games["date"],
        )
        name = quote_cells(rows["player"].mask(rows["player"].eq(""), rows["player_code"]))
        match_counts = query_ids.map({query: len(found) for query, found in matches.items()})
        has_no_candidate = query_ids.map(queries["candidates"].map(len)).eq(0)
        reject_rows(matched, match_counts > 1, name + " fits several players or games")
        reject_rows(matched, has_no_candidate, name + " is not a known player who can have this market")
        is_unmatched = match_counts.eq(0)
        reject_rows(
            matched, is_unmatched & rows["game_id"].notna(), name + " is on neither team of this game"
        )
        reject_rows(matched, is_unmatched, name + " has no game on this date in the workspace")
        problem = "this file's dates seem to be a day late, and the player has a game on both days"
        reject_rows(matched, query_ids.isin(self._find_late_queries(queries, matches)), problem)
        return matched

    def _match_queries(self, queries: pd.DataFrame, shift: timedelta) -> dict[int, list[_PlayerMatch]]:
        """Return the players and games that fit each query, with `shift` added to its day."""
        matches = {}
        for query in queries.itertuples():
            game = self.games.games_by_id.get(query.game_id)
            day = game.date if game else query.day.date() + shift
            found = {}
            for player_id in query.candidates:
                for team in self.find_teams(player_id, day):
                    for other in self.games.find_games(day, day, team):
                        is_far = (
                            query.start is not pd.NaT and abs(other.start - query.start) > START_TOLERANCE
                        )
                        has_opponent = query.opponent in ("", *set(other.teams) - {team})
                        if other == game if game else has_opponent and not is_far:
                            found[player_id, other.game_id] = _PlayerMatch(player_id, team, other)
            on_stated_team = [match for match in found.values() if match.team == query.team]
            matches[query.Index] = on_stated_team or list(found.values())
        return matches

    def _find_late_queries(self, queries: pd.DataFrame, matches: dict[int, list[_PlayerMatch]]) -> pd.Index:
        """Return the queries that fit the previous day, in files where more fit that day, as with UTC dates."""
        dated = queries[queries["game_id"].isna() & queries["start"].isna()]
        fits_day = pd.Series([bool(matches[query]) for query in dated.index], dated.index, dtype=int)
        previous = self._match_queries(dated, -_DAY)
        fits_previous_day = pd.Series(list(map(bool, previous.values())), dated.index, dtype=int)
        is_late_file = (fits_previous_day - fits_day).groupby(dated["file"]).transform("sum") > 0
        return dated.index[is_late_file & fits_previous_day.eq(1)]


def _resolve_namesakes(queries: pd.DataFrame, matches: dict[int, list[_PlayerMatch]]) -> None:
    """Narrow `matches` in place: in a file with "Elias Pettersson (2004)", the plain name is his namesake."""
    files = queries["file"].to_dict()
    tagged_queries = queries.index[queries["player"].str.endswith(")")]
    tagged = {(files[query], matches[query][0]) for query in tagged_queries if len(matches[query]) == 1}
    for query, found in matches.items():
        if len(found) > 1:
            matches[query] = [match for match in found if (files[query], match) not in tagged]
