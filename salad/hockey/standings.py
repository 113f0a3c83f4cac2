"""Divisions, standings with their tie-breakers, and the playoff bracket, for one or many simulated seasons.

A team is identified by its index in a list of codes.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.hockey.rules import REGULATION_PERIODS
from salad.hockey.teams import get_arizona_code
from salad.utils.errors import InputError

DIVISIONS = ("Atlantic", "Metropolitan", "Central", "Pacific")  # the East's two, then the West's
CONFERENCE_NAMES = ("Eastern Conference", "Western Conference")
DIVISIONS_PER_CONFERENCE = 2
CONFERENCES = len(DIVISIONS) // DIVISIONS_PER_CONFERENCE

_FIRST_WILD_CARD_SEASON = 2013
_PANDEMIC_SEASONS = (2019, 2020)  # each had a playoff format of its own
_PACIFIC_EXPANSION_SEASONS = {"VGK": 2017, "SEA": 2021}
_ARIZONA_CENTRAL_FROM = 2021

POINTS_PER_WIN = 2
TALLIES = ("games_played", "points", "regulation_wins", "row", "wins", "goals_for", "goals_against")
FORFEIT_COLUMNS = [
    "game_id",
    "period",
    "event",
    "is_home",
    "home_goalie_in",
    "home_skaters",
    "away_goalie_in",
    "away_skaters",
]
_SHOOTOUT_WINS_EXCLUDED_FROM = 2010
_REGULATION_WINS_COUNT_FROM = 2019
_KEY_BASE = 4096  # above any tally, so that several pack into one integer in order of precedence
_GROUP_KEY = _KEY_BASE**5 // 2  # above any packed record, and small enough for four divisions in 64 bits

DIVISION_QUALIFIERS = 3  # the teams of each division that qualify directly
WILD_CARDS = 2  # the further teams of each conference
BETTER_SEED_HOSTS = (True, True, False, False, True, False, True)  # for each game of a series
ROUNDS = 4
# The playoffs' usual calendar.
_DAYS_TO_FIRST_ROUND = 3
_DAYS_PER_ROUND = 16


def has_wild_cards(season: int) -> bool:
    """Return whether the playoffs of `season` take three teams a division and two wild cards a conference."""
    return season >= _FIRST_WILD_CARD_SEASON and season not in _PANDEMIC_SEASONS


def get_conference(division: np.ndarray) -> np.ndarray:
    """Return the conference of each division number: 0 for the East and 1 for the West."""
    return division // DIVISIONS_PER_CONFERENCE


def get_divisions(season: int) -> dict[str, int]:
    """Map each team code of `season` to its division's index in `DIVISIONS`, sorted by code."""
    if not has_wild_cards(season):
        raise InputError(
            f"Salad has the divisions and playoff rules of 2013 to 2018 and of 2021 on, not of {season}."
        )
    atlantic = ["BOS", "BUF", "DET", "FLA", "MTL", "OTT", "TBL", "TOR"]
    metropolitan = ["CAR", "CBJ", "NJD", "NYI", "NYR", "PHI", "PIT", "WSH"]
    central = ["CHI", "COL", "DAL", "MIN", "NSH", "STL", "WPG"]
    pacific = ["ANA", "CGY", "EDM", "LAK", "SJS", "VAN"]
    pacific += [team for team, joined in _PACIFIC_EXPANSION_SEASONS.items() if season >= joined]
    if season >= _ARIZONA_CENTRAL_FROM:
        central.append(get_arizona_code(season))
    else:
        pacific.append(get_arizona_code(season))
    members = (atlantic, metropolitan, central, pacific)
    division_of = {team: division for division, teams in enumerate(members) for team in teams}
    return dict(sorted(division_of.items()))


class Result(NamedTuple):
    """The outcome of one game. Each field is a single value, or an array with one for each run."""

    home_score: np.ndarray
    away_score: np.ndarray
    past_regulation: np.ndarray
    shootout: np.ndarray
    loser_point: np.ndarray


class Ranks(NamedTuple):
    """Each team's zero-based rank in its division, its conference and the league, by run and team."""

    division: np.ndarray
    conference: np.ndarray
    league: np.ndarray


class _Ties(NamedTuple):
    """The pairs of teams whose points, games and wins are all equal.

    `run`, `team` and `rival` list every such pair in both orders. `tied_runs` lists each run that has one.
    """

    tied_runs: np.ndarray
    run: np.ndarray
    team: np.ndarray
    rival: np.ndarray


class Records:
    """Every team's regular-season record, to which games are added one by one.

    Each of the `tallies` is an array by team and run. `row` counts regulation and overtime wins.
    """

    def __init__(self, season: int, codes: Sequence[str]) -> None:
        teams = len(codes)
        self.season = season
        self.codes = pd.Index(codes)
        self.tallies = {name: np.zeros((teams, 1), np.int16) for name in TALLIES}
        self.head_to_head_points = np.zeros((teams, teams, 1), np.int16)  # by team, opponent and run
        self.meetings = np.zeros((teams, teams), int)

    def repeat_runs(self, runs: int) -> Records:
        """Return a copy of these records for each of `runs` simulations to continue from."""
        records = copy(self)
        records.tallies = {name: tally.repeat(runs, axis=-1) for name, tally in self.tallies.items()}
        records.head_to_head_points = self.head_to_head_points.repeat(runs, axis=-1)
        records.meetings = self.meetings.copy()
        return records

    def add(self, home: int, away: int, result: Result, odd: bool) -> None:
        """Count one game for both teams. An `odd` game is left out of their head-to-head record."""
        for team, opponent, scored, conceded in (
            (home, away, result.home_score, result.away_score),
            (away, home, result.away_score, result.home_score),
        ):
            won = scored > conceded
            points = np.int16(POINTS_PER_WIN) * won + (result.loser_point & ~won)
            self.tallies["games_played"][team] += 1
            self.tallies["points"][team] += points
            self.tallies["regulation_wins"][team] += won & ~result.past_regulation
            self.tallies["row"][team] += won & ~result.shootout
            self.tallies["wins"][team] += won
            self.tallies["goals_for"][team] += scored
            self.tallies["goals_against"][team] += conceded
            if not odd:
                self.head_to_head_points[team, opponent] += points
                self.meetings[team, opponent] += 1

    def add_games(self, games: pd.DataFrame, forfeits: Sequence[int] = ()) -> None:
        """Add finished `games`, which have the `odd` column of `mark_odd_games`.

        The losers of the games whose ids are in `forfeits` get no point for reaching overtime.
        """
        past_regulation = (games["decided_in"] != "REG").to_numpy()
        results = Result(
            home_score=games["home_score"].to_numpy(),
            away_score=games["away_score"].to_numpy(),
            past_regulation=past_regulation,
            shootout=(games["decided_in"] == "SO").to_numpy(),
            loser_point=past_regulation & ~games["game_id"].isin(forfeits).to_numpy(),
        )
        hosts = self.codes.get_indexer(games["home"])
        visitors = self.codes.get_indexer(games["away"])
        for home, away, odd, *result in zip(hosts, visitors, games["odd"], *results, strict=True):
            self.add(home, away, Result(*result), odd)

    def rank_teams(self, division: np.ndarray) -> Ranks:
        """Rank the teams in every run, given each team's division number.

        Points come first. Ties are broken by fewer games played, the kinds of win, points in games among the
        tied teams, goal difference and goals scored, in that order.
        """
        tally = {name: values.T.astype(np.int64) for name, values in self.tallies.items()}
        record_key = tally["points"] * _KEY_BASE - tally["games_played"]
        for name in _get_tie_breaking_tallies(self.season):
            record_key = record_key * _KEY_BASE + tally[name]
        goals_key = (tally["goals_for"] - tally["goals_against"]) * _KEY_BASE + tally["goals_for"]
        ties = _find_ties(record_key)
        return Ranks(
            division=self._rank_within_groups(division, record_key, goals_key, ties),
            conference=self._rank_within_groups(get_conference(division), record_key, goals_key, ties),
            league=self._rank_within_groups(np.zeros_like(division), record_key, goals_key, ties),
        )

    def compute_keys_after_wins(self, wins: np.ndarray) -> np.ndarray:
        """Return a number for each team that orders the records as they would be after more wins in regulation.

        It covers points and the kinds of win, so equal numbers at the end of a season go to the later tie-breakers.
        """
        key = self.tallies["points"][:, 0].astype(np.int64) + POINTS_PER_WIN * wins
        for name in _get_tie_breaking_tallies(self.season):
            key = key * _KEY_BASE + self.tallies[name][:, 0] + wins
        return key

    def _rank_within_groups(
        self, group: np.ndarray, record_key: np.ndarray, goals_key: np.ndarray, ties: _Ties
    ) -> np.ndarray:
        """Return each team's rank among the teams with the same `group` number, by run and team."""
        by_group_and_record = group * _GROUP_KEY - record_key
        order = np.argsort(by_group_and_record)
        # Sorting on three keys is slow, so it is done only for the runs that need it.
        head_to_head = self._compute_head_to_head_rate(group, ties, record_key.shape)
        runs = ties.tied_runs
        order[runs] = np.lexsort((-goals_key[runs], -head_to_head[runs], by_group_and_record[runs]))
        teams_in_earlier_groups = np.searchsorted(np.sort(group), group)
        return np.argsort(order) - teams_in_earlier_groups

    def _compute_head_to_head_rate(
        self, group: np.ndarray, ties: _Ties, shape: tuple[int, ...]
    ) -> np.ndarray:
        """Return each team's points a game against the teams of its group that it is tied with.

        A team that has met none of them counts as even, with one point a game.
        """
        runs, teams = shape
        same_group = group[ties.team] == group[ties.rival]
        cell = ties.run * teams + ties.team
        points = self.head_to_head_points[ties.team, ties.rival, ties.run] * same_group
        games = self.meetings[ties.team, ties.rival] * same_group
        total_points = np.bincount(cell, points, runs * teams).reshape(shape)
        total_games = np.bincount(cell, games, runs * teams).reshape(shape)
        return np.divide(total_points, total_games, out=np.ones(shape), where=total_games > 0)


def _get_tie_breaking_tallies(season: int) -> tuple[str, ...]:
    """Return the tallies of wins that break a tie on points in a season, in order of precedence."""
    if season >= _REGULATION_WINS_COUNT_FROM:
        return ("regulation_wins", "row", "wins")
    return ("row",) if season >= _SHOOTOUT_WINS_EXCLUDED_FROM else ("wins",)


def _find_ties(record_key: np.ndarray) -> _Ties:
    """Find the teams that have equal keys in the same run, given keys by run and team."""
    sorted_keys = np.sort(record_key)
    tied_runs = np.flatnonzero((sorted_keys[:, 1:] == sorted_keys[:, :-1]).any(axis=1))
    keys = record_key[tied_runs]
    is_another_team = ~np.eye(record_key.shape[1], dtype=bool)
    run_index, team, rival = np.nonzero((keys[:, :, None] == keys[:, None, :]) & is_another_team)
    return _Ties(tied_runs, tied_runs[run_index], team, rival)


def mark_odd_games(games: pd.DataFrame) -> pd.DataFrame:
    """Add the column `odd`, which marks the games that the head-to-head tie-breaker leaves out.

    When one team hosts more of a pair's meetings than the other, its first home games are the odd ones.
    """
    by_pairing = games.groupby(["home", "away"])
    hosted = by_pairing.size()
    visited = hosted.swaplevel().reindex(hosted.index, fill_value=0).to_numpy()
    pairings = pd.MultiIndex.from_frame(games[["home", "away"]])
    surplus = (hosted - visited).reindex(pairings).to_numpy()
    return games.assign(odd=by_pairing.cumcount() < surplus)


def find_forfeited_games(events: pd.DataFrame) -> list[int]:
    """Return the ids of games whose loser forfeits its overtime point, from events with `FORFEIT_COLUMNS`.

    That happens to a team that concedes in overtime with its goalie pulled for an extra skater.
    """
    goals = events[(events["period"] == REGULATION_PERIODS + 1) & (events["event"] == "goal")]
    home_pulled = ~goals["home_goalie_in"] & (goals["home_skaters"] > goals["away_skaters"])
    away_pulled = ~goals["away_goalie_in"] & (goals["away_skaters"] > goals["home_skaters"])
    loser_pulled = away_pulled.where(goals["is_home"], home_pulled).fillna(False)
    return goals["game_id"][loser_pulled].tolist()


class Bracket(NamedTuple):
    """The playoff field and its seeding, for each simulated run of a season."""

    teams: np.ndarray
    """The teams of each run, ordered so that neighbours meet, then neighbouring winners, and so on."""
    seeds: list[np.ndarray]
    """For each round, every team's seed by run and team. The lower number has home ice."""


def build_playoff_bracket(ranks: Ranks, division: np.ndarray) -> Bracket:
    """Build the playoff bracket from the final `ranks` and each team's `division` number.

    Second meets third in each division. A conference's better division winner meets its second wild card,
    and the other division winner meets the first.
    """
    runs = np.arange(len(ranks.league))
    slots = []
    for conference in range(CONFERENCES):
        is_wild_card_candidate = (get_conference(division) == conference) & (
            ranks.division >= DIVISION_QUALIFIERS
        )
        first_card, second_card = _select_top_teams(ranks.conference, is_wild_card_candidate, WILD_CARDS)
        first_division = DIVISIONS_PER_CONFERENCE * conference
        first_qualifiers = _select_top_teams(ranks.division, division == first_division, DIVISION_QUALIFIERS)
        second_qualifiers = _select_top_teams(
            ranks.division, division == first_division + 1, DIVISION_QUALIFIERS
        )
        for top, rival_top in ((first_qualifiers, second_qualifiers), (second_qualifiers, first_qualifiers)):
            winner, second, third = top
            leads_conference = ranks.conference[runs, winner] < ranks.conference[runs, rival_top[0]]
            wild_card = np.where(leads_conference, second_card, first_card)
            slots += [winner, wild_card, second, third]
    # Home ice follows the rank in the division for two rounds, then the record.
    seeds = [ranks.division, ranks.division, ranks.league, ranks.league]
    return Bracket(np.column_stack(slots), seeds)


def get_round_dates(last_regular_day: pd.Timestamp, stage: int) -> pd.DatetimeIndex:
    """Return the days on which a playoff round, counted from 0, is usually played."""
    first_day = last_regular_day + pd.Timedelta(days=_DAYS_TO_FIRST_ROUND + stage * _DAYS_PER_ROUND)
    return pd.date_range(first_day, periods=_DAYS_PER_ROUND)


def _select_top_teams(rank: np.ndarray, is_eligible: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` best eligible teams, by rank and run, given `rank` by run and team."""
    worst_rank = rank.shape[1]
    ranked = np.argsort(np.where(is_eligible, rank, worst_rank))
    return ranked[:, :count].T
