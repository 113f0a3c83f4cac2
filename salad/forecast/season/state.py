"""Compute a season's standings and remaining games as of a day."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from salad.data.tables import Tables
from salad.hockey.calendar import (
    LAST_SEASON,
    Day,
    get_planned_game_count,
    get_season,
    has_champion,
    parse_day,
)
from salad.hockey.standings import (
    DIVISIONS,
    FORFEIT_COLUMNS,
    POINTS_PER_WIN,
    Records,
    find_forfeited_games,
    get_divisions,
    has_wild_cards,
    mark_odd_games,
)
from salad.utils.errors import InputError, NotEnoughDataError

_NO_DIVISION = len(DIVISIONS)
_SCHEDULE_HINT = "Fetch the schedule with `salad sync`, or load one with `salad import`."
log = logging.getLogger("salad")


@dataclass(frozen=True)
class SeasonState:
    """A season's state before the games of `day`. A team is identified by its index in `records.codes`."""

    season: int
    day: pd.Timestamp
    division: np.ndarray
    """Each team's index in `DIVISIONS`."""
    records: Records
    remaining: pd.DataFrame
    """The regular-season games without a result before `day`, in order."""
    playoff_wins: np.ndarray
    """The playoff games won so far, by team and opponent."""
    share_played: float
    """The share of the regular season's games that have a result."""
    last_regular_day: pd.Timestamp


def standings(tables: Tables, day: Day = None) -> pd.DataFrame:
    """Return the league standings from the results before a day, best first.

    Parameters
    ----------
    tables : Tables
        The stored tables, from `salad.load_tables`.
    day : str or date, optional
        Only games before this day count. Default: today in New York.

    Returns
    -------
    pandas.DataFrame
        A row for each team: `team`, `division`, `games_played`, `points`, `regulation_wins`, `row` (wins excluding
        shootouts), `wins`, `goals_for`, `goals_against`, `division_place`, `conference_place` and `league_place`.
        A team whose division is unknown, such as an expansion team, has `division` "" and only a `league_place`.
    """
    day = parse_day(day)
    season = get_season(day, tables.calendar)
    division_by_team = dict.fromkeys(_list_teams(tables, season), _NO_DIVISION) | get_divisions(season)
    return _build_standings(tables, season, day, division_by_team)


def build_league_table(tables: Tables, season: int, day: pd.Timestamp) -> pd.DataFrame:
    """Return each team's record in the games of `season` before `day`, best first, for any playoff format.

    `playoff_wins` and `playoff_losses` count the playoffs, and every other column the regular season.
    `division` is "" if the season's divisions are unknown.
    """
    codes = _list_teams(tables, season)
    division_by_team = get_divisions(season) if has_wild_cards(season) else {}
    if list(division_by_team) != codes:
        division_by_team = dict.fromkeys(codes, _NO_DIVISION)
    table = _build_standings(tables, season, day, division_by_team)
    table["overtime_losses"] = table["points"] - POINTS_PER_WIN * table["wins"]
    table["losses"] = table["games_played"] - table["wins"] - table["overtime_losses"]

    played = _get_played_games(tables, season, day)
    playoff_wins = _count_wins_by_opponent(played[played["playoff"]], pd.Index(table["team"]))
    return table.assign(playoff_wins=playoff_wins.sum(axis=1), playoff_losses=playoff_wins.sum(axis=0))


def _list_teams(tables: Tables, season: int) -> list[str]:
    """Return the sorted codes of the teams with a played or scheduled game in `season`."""
    fixtures = tables.calendar[tables.calendar["season"] == season]
    return sorted({*fixtures["home"], *fixtures["away"]})


def _build_standings(
    tables: Tables, season: int, day: pd.Timestamp, division_by_team: dict[str, int]
) -> pd.DataFrame:
    """Return the records and ranks of the teams in `division_by_team` before `day`, sorted by `league_place`."""
    played = _get_played_games(tables, season, day)
    records = Records(season, sorted(division_by_team))
    forfeits = find_forfeited_games(tables.read("events", [season], FORFEIT_COLUMNS))
    records.add_games(mark_odd_games(played[~played["playoff"]]), forfeits)
    division = records.codes.map(division_by_team).to_numpy()
    ranks = records.rank_teams(division)
    has_division = pd.Series(division != _NO_DIVISION)
    table = build_record_table(records, division).assign(
        division_place=pd.Series(ranks.division[0] + 1).where(has_division),
        conference_place=pd.Series(ranks.conference[0] + 1).where(has_division),
        league_place=ranks.league[0] + 1,
    )
    return table.sort_values("league_place", ignore_index=True)


def build_record_table(records: Records, division: np.ndarray) -> pd.DataFrame:
    """Return each team's code, the name of its `division`, and its tallies in the first run of `records`."""
    labels = {"team": records.codes, "division": np.array([*DIVISIONS, ""])[division]}
    tallies = {name: tally[:, 0].astype(int) for name, tally in records.tallies.items()}
    return pd.DataFrame(labels | tallies)


def load_season_state(tables: Tables, day: Day, last_season: int = LAST_SEASON) -> SeasonState:
    """Return the state to simulate from on `day`: the current season or, after the Cup, the next if scheduled.

    Seasons after `last_season` are ignored. Raise an error if the season's rules are unknown or its schedule is
    incomplete.
    """
    day = parse_day(day)
    season = min(get_season(day, tables.calendar), last_season)
    if season < last_season and has_champion(_get_played_games(tables, season, day)):
        if tables.calendar["season"].eq(season + 1).any():
            season += 1
        else:
            log.warning(
                "Season %d is over and the next is not stored, so these are final results. %s",
                season,
                _SCHEDULE_HINT,
            )
    calendar = tables.calendar[tables.calendar["season"] == season]
    state = _build_state(tables, season, day, calendar)
    _validate_schedule(tables, season, calendar, state.records.codes)
    return state


def _validate_schedule(tables: Tables, season: int, calendar: pd.DataFrame, codes: pd.Index) -> None:
    """Raise `NotEnoughDataError` unless `calendar` has a complete regular season for each team in `codes`."""
    regular = calendar[~calendar["playoff"]]
    if regular.empty:
        raise NotEnoughDataError(
            f"The workspace has no regular-season games of season {season}. {_SCHEDULE_HINT}"
        )
    game_counts = regular[["home", "away"]].stack().value_counts().reindex(codes, fill_value=0)
    if game_counts.min() < game_counts.max():
        raise NotEnoughDataError(
            f"The schedule of season {season} is incomplete: {game_counts.idxmin()} has {game_counts.min()} games "
            f"and {game_counts.idxmax()} has {game_counts.max()}. {_SCHEDULE_HINT}"
        )
    # The counts can be equal by coincidence in a workspace that has results but no schedule.
    has_only_results = not calendar["playoff"].any() and season not in tables.list_seasons("schedule")
    if has_only_results and game_counts.max() < get_planned_game_count(season):
        raise NotEnoughDataError(
            f"Season {season} has {game_counts.max()} results a team and no games scheduled. {_SCHEDULE_HINT}"
        )


def _get_played_games(tables: Tables, season: int, day: pd.Timestamp) -> pd.DataFrame:
    """Return the finished games of `season` before `day`."""
    return tables.games[(tables.games["season"] == season) & (tables.games["date"] < day)]


def _build_state(tables: Tables, season: int, day: pd.Timestamp, calendar: pd.DataFrame) -> SeasonState:
    """Return the state of `season` from its results before `day`, with the rest of `calendar` as remaining games."""
    division_by_team = get_divisions(season)
    if unknown_teams := sorted({*calendar["home"], *calendar["away"]} - division_by_team.keys()):
        raise InputError(f"Salad knows no division for {', '.join(unknown_teams)} in season {season}.")
    played = _get_played_games(tables, season, day)
    regular = mark_odd_games(calendar[~calendar["playoff"]])
    remaining = regular[~regular["game_id"].isin(played["game_id"])]
    forfeits = find_forfeited_games(tables.read("events", [season], FORFEIT_COLUMNS))
    records = Records(season, list(division_by_team))
    records.add_games(played.merge(regular[["game_id", "odd"]]), forfeits)
    return SeasonState(
        season=season,
        day=day,
        division=np.array(list(division_by_team.values())),
        records=records,
        remaining=remaining,
        playoff_wins=_count_wins_by_opponent(played[played["playoff"]], records.codes),
        share_played=1 - len(remaining) / max(len(regular), 1),
        last_regular_day=regular["date"].max(),
    )


def _count_wins_by_opponent(games: pd.DataFrame, codes: pd.Index) -> np.ndarray:
    """Count the wins in `games` by winner and loser, both indexed as in `codes`."""
    home = codes.get_indexer(games["home"])
    away = codes.get_indexer(games["away"])
    home_won = games["home_score"] > games["away_score"]
    winner = np.where(home_won, home, away)
    loser = np.where(home_won, away, home)
    wins = np.zeros((len(codes), len(codes)), int)
    np.add.at(wins, (winner, loser), 1)
    return wins
