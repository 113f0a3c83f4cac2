"""The search index of teams, players and games, and the keys that the server and the browser match.

Spellings come from `salad.hockey`. An entry's keys are one string with a space on each side of every key, so a
token lookup is a substring search.
"""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from salad.data.rosters import TeamMembership
from salad.data.tables import Tables
from salad.forecast.player_profile import find_last_appearances
from salad.hockey import calendar
from salad.hockey.games import get_team_codes, split_into_sides
from salad.hockey.player_names import MAX_NAME_LENGTH, PlayerIndex
from salad.hockey.teams import TEAMS, list_team_name_parts
from salad.report.templating import format_long_date, format_season_label
from salad.utils.text import tokenize_name

MATCHUP_SEPARATORS = ("at", "v", "vs", "versus")
MAX_QUERY_TOKENS = 10
MIN_SUGGESTION_SIMILARITY = 0.5
_MAX_LATIN_CODE_POINT = 0x24F
_EN_DASH = 0x2013


class SearchResult(NamedTuple):
    """One team, player or game that a search can find."""

    page: str
    id: str
    name: str
    description: str
    """Text that disambiguates entries with the same name."""
    keys: str
    season: int | None = None
    """The `season` parameter of its link, for a team that is not in the latest season."""


class SearchIndex:
    """The searchable entries for `day`: teams, then players by recency, then games by distance from `day`."""

    def __init__(self, tables: Tables, day: pd.Timestamp) -> None:
        players = _load_players_with_teams(tables, day)
        self._player_index = PlayerIndex(players)
        self.entries = [
            *_build_team_entries(tables),
            *_build_player_entries(players, self._player_index),
            *_build_game_entries(tables, day),
        ]

    def search(self, text: str) -> list[SearchResult]:
        """Return the entries that match `text`, with the candidates from `PlayerIndex` first."""
        tokens = tokenize_name(text[:MAX_NAME_LENGTH])[:MAX_QUERY_TOKENS]
        if not tokens:
            return []
        exact_ids = set(map(str, self._player_index.find_candidates(text)))
        exact_matches = []
        key_matches = []
        for result in self.entries:
            if result.id in exact_ids:
                exact_matches.append(result)
            elif matches_keys(tokens, result.keys):
                key_matches.append(result)
        return exact_matches + key_matches

    def suggest_entry(self, text: str) -> SearchResult | None:
        """Return the first team or player whose keys are most similar to `text`, or None if none is similar."""
        tokens = tokenize_name(text[:MAX_NAME_LENGTH])[:MAX_QUERY_TOKENS]
        if not tokens:
            return None
        candidates = [entry for entry in self.entries if entry.page != "game"]
        best = max(candidates, key=lambda entry: compute_similarity(tokens, entry.keys))
        return best if compute_similarity(tokens, best.keys) >= MIN_SUGGESTION_SIMILARITY else None


def _build_team_entries(tables: Tables) -> list[SearchResult]:
    """Return an entry for each team with a stored game. A former team links to its last season."""
    teams = split_into_sides(tables.calendar)
    last_seasons = teams.groupby(get_team_codes(teams))["season"].max()
    results = []
    for code, season in last_seasons.items():
        result = SearchResult(
            "team", code, TEAMS[code].name if code in TEAMS else code, code, build_team_keys(code)
        )
        if season < last_seasons.max():
            result = result._replace(
                description=f"{code}, until {format_season_label(season)}", season=season
            )
        results.append(result)
    return results


def _load_players_with_teams(tables: Tables, day: pd.Timestamp) -> pd.DataFrame:
    """Return every player with the `team` of his roster or else of his last game, and that game's `season`."""
    clubs = TeamMembership(tables, day, live=day >= calendar.today())
    last_games = find_last_appearances(tables)
    players = clubs.players.drop(columns="team").join(last_games)
    roster_team = clubs.squads.set_index("player_id")["team"].reindex(players.index)
    players["team"] = roster_team.astype("str").fillna(players["team"])
    players["season"] = players["season"].mask(roster_team.notna())
    return players.sort_values("date", ascending=False)


def _build_player_entries(players: pd.DataFrame, index: PlayerIndex) -> list[SearchResult]:
    latest_season = players["season"].max()
    results = []
    for player in players.itertuples():
        attributes = [player.team if pd.notna(player.team) else "no stored game", player.position]
        if pd.notna(player.birth_date):
            attributes.append(f"born {player.birth_date.year}")
        if player.season < latest_season:
            attributes.append(f"until {format_season_label(int(player.season))}")
        description = ", ".join(attributes)
        keys = build_player_keys(index, player.Index) + (
            build_team_keys(player.team) if pd.notna(player.team) else ""
        )
        results.append(SearchResult("player", str(player.Index), player.name, description, keys))
    return results


def _build_game_entries(tables: Tables, day: pd.Timestamp) -> list[SearchResult]:
    date_distance = (tables.calendar["date"] - day).abs()
    games = tables.calendar.loc[date_distance.sort_values(kind="stable").index]
    names = games["away"] + " at " + games["home"]
    dates = games["date"].map({date: format_long_date(date) for date in games["date"].unique()})
    rows = zip(games["game_id"].astype("str"), names, dates, build_game_keys(games), strict=True)
    return [SearchResult("game", *row) for row in rows]


@cache
def build_team_keys(code: str) -> str:
    """Return the search keys of the team `code`: its code, locations and nicknames."""
    return _join_keys(list_team_name_parts(code))


def build_player_keys(index: PlayerIndex, player_id: int) -> str:
    """Return the search keys of `player_id`: the id, and the common spellings of the given name and surname."""
    return _join_keys([str(player_id), *index.list_name_parts(player_id)])


def build_game_keys(games: pd.DataFrame) -> pd.Series:
    """Return the keys of each game: its id, both teams' keys, and its date written year first or in words."""
    keys_by_team = {code: build_team_keys(code) for code in {*games["home"], *games["away"]}}
    keys_by_date = {date: _build_date_keys(date) for date in games["date"].unique()}
    teams = games["away"].map(keys_by_team) + _join_keys(MATCHUP_SEPARATORS) + games["home"].map(keys_by_team)
    return teams + games["date"].map(keys_by_date) + games["game_id"].astype("str") + " "


def _build_date_keys(date: pd.Timestamp) -> str:
    months = [date.month_name().lower(), date.month_name().lower()[:3]]
    day_first = [f"{date.day}{month}{date.year}" for month in months]
    month_first = [f"{month}{date.day}{date.year}" for month in months]
    return _join_keys([f"{date:%Y%m%d}", *day_first, *month_first])


def _join_keys(keys: Iterable[str]) -> str:
    return f" {' '.join(keys)} "


def matches_keys(tokens: Sequence[str], keys: str) -> bool:
    """Return whether all `tokens`, singly or concatenated, are in `keys`. The last may be a prefix.

    `matchesKeys` in static/app.js is the client-side equivalent.
    """
    if f" {''.join(tokens)}" in keys:
        return True
    return any(
        f" {''.join(tokens[:split_index])} " in keys and matches_keys(tokens[split_index:], keys)
        for split_index in range(1, len(tokens))
    )


def compute_similarity(tokens: Sequence[str], keys: str) -> float:
    """Return the mean over `tokens` of the highest Dice coefficient between its bigrams and those of one of `keys`.

    `computeSimilarity` in static/app.js is the client-side equivalent.
    """
    key_bigrams = [_list_bigrams(key) for key in keys.split() if not key.isdecimal()]
    coefficients = [
        max(2 * len(bigrams & other) / (len(bigrams) + len(other)) for other in key_bigrams or [frozenset()])
        for bigrams in map(_list_bigrams, tokens)
    ]
    return sum(coefficients) / len(coefficients)


@lru_cache(maxsize=50_000)
def _list_bigrams(word: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(f" {word} "))


def build_character_map() -> dict[str, str]:
    """Return the `tokenize_name` normalisation of each Latin character, for client-side search.

    A space is a token separator, and a character that is not in the map is dropped.
    """
    character_map = {}
    for character in map(chr, [*range(_MAX_LATIN_CODE_POINT + 1), _EN_DASH]):
        normalized_probe = " ".join(tokenize_name(f"a{character}a"))
        if normalized := normalized_probe[1:-1]:
            character_map[character] = normalized
    return character_map
