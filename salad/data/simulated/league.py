"""Simulates a league season by season, and returns its tables with the true strengths."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from salad.data.partitions import Partition
from salad.data.schemas import Rows
from salad.data.simulated.engine import play_games
from salad.data.simulated.layout import AWAY, HOME
from salad.data.simulated.scoresheet import Scoresheet, draw_moneylines, draw_three_stars
from salad.data.simulated.season_draws import (
    FATIGUE_LOGIT,
    HOME_ADVANTAGE_LOGIT,
    LOGIT_PER_LOG_GOALS,
    Fixtures,
    Rosters,
    draw_playoffs,
    draw_regular_season,
)
from salad.data.store import SIMULATED_VENUE
from salad.data.tables import Tables
from salad.hockey.calendar import FIRST_SEASON, IDS_PER_SEASON, LAST_SEASON
from salad.hockey.standings import (
    Bracket,
    Records,
    build_playoff_bracket,
    get_divisions,
    has_wild_cards,
    mark_odd_games,
)
from salad.hockey.teams import SUCCESSORS, TEAMS, get_arizona_code
from salad.utils.errors import InputError

# Utah comes last, so that only a full league has a franchise that changes its code.
_FRANCHISES = [*sorted(TEAMS.keys() - SUCCESSORS.keys() - {"UTA"}), "UTA"]
_MIN_TEAMS = 4
_MAX_GAMES_PER_TEAM = 120
_MAX_SPREAD = 3
_OPENING_NIGHT = "10-08"
_LOCAL_START = pd.Timedelta(hours=19)
_FOUR_TEAM_BRACKET = [0, 3, 1, 2]  # first meets fourth, and second meets third


@dataclass(frozen=True)
class SimulatedLeague:
    """The tables of a simulated league, with its true win probabilities and strengths.

    Strengths are in log odds of a win.
    """

    tables: Tables
    games: pd.DataFrame
    """`game_id`, `p_home`: the probability from which each finished game's winner was drawn."""
    teams: pd.DataFrame
    """`season`, `team`, `strength`: the regular season's mean, lineups included, against the league's."""
    skaters: pd.DataFrame
    """`player_id`, `strength`: what the skater adds with average ice time."""
    goalies: pd.DataFrame
    """`player_id`, `strength`: what the goalie adds by starting."""


def simulate_league(
    seasons: int = 5,
    teams: int = 16,
    games_per_team: int = 60,
    seed: int = 0,
    first_season: int = 2019,
    spread: float = 1.5,
    unplayed_days: int = 0,
) -> SimulatedLeague:
    """Simulate a league with every table, including odds. The result is deterministic given the arguments.

    Parameters
    ----------
    seasons : int, default=5
        The number of seasons.
    teams : int, default=16
        The number of teams: even, from 4 to 32.
    games_per_team : int, default=60
        The length of the regular season, from 1 to 120.
    seed : int, default=0
        The random seed.
    first_season : int, default=2019
        The starting year of the first season.
    spread : float, default=1.5
        The scale of all differences in strength, from 0 to 3. The NHL is near 1; the default is larger so that
        a small league has a learnable signal.
    unplayed_days : int, default=0
        The number of final regular-season game days to leave in the schedule, with opening lines for the first
        of them. If it is positive, the last season has no playoffs.

    Returns
    -------
    SimulatedLeague
        `tables`, and the ground truth as DataFrames: `games` (`game_id`, `p_home`), `teams` (`season`, `team`,
        `strength`), and `skaters` and `goalies` (`player_id`, `strength`).

    Examples
    --------
    >>> league = salad.simulate_league(seasons=1, teams=4, games_per_team=6)
    >>> len(league.tables.games.query("not playoff"))
    12
    >>> list(league.teams.columns)
    ['season', 'team', 'strength']
    """
    _validate_arguments(seasons, teams, games_per_team, first_season, spread, unplayed_days)
    last_season = first_season + seasons - 1
    rosters = Rosters(teams, first_season, spread, np.random.default_rng(seed))
    parts: dict[tuple[str, int], Partition] = {}
    true_probabilities = []
    true_strengths = []
    for season in range(first_season, last_season + 1):
        if season > first_season:
            rosters.advance_season(season)
        codes = _get_team_codes(teams, season)
        regular = draw_regular_season(rosters, games_per_team)
        regular_rows = _simulate_tables(rosters, regular, season, codes, playoff=False)
        true_probabilities.append(_get_true_probabilities(regular, season))
        true_strengths.append(_compute_true_strengths(regular, season, codes))
        if season == last_season and unplayed_days:
            stages = [_move_last_days_to_schedule(regular_rows, unplayed_days)]
        else:
            bracket = _seed_playoffs(regular_rows["games"], season, codes)
            playoffs = draw_playoffs(rosters, bracket, regular.day[-1] + 1)
            stages = [regular_rows, _simulate_tables(rosters, playoffs, season, codes, playoff=True)]
            true_probabilities.append(_get_true_probabilities(playoffs, season))
        parts.update(_concat_stages(stages).parts)

    tables = Tables(parts, simulated=True).merge_frames({"players": rosters.build_players_table()})
    players = pd.DataFrame({"player_id": rosters.ids, "strength": rosters.strength})
    return SimulatedLeague(
        tables,
        games=tables.games[["game_id"]].merge(pd.concat(true_probabilities)),
        teams=pd.concat(true_strengths, ignore_index=True),
        skaters=players[rosters.position != "G"].reset_index(drop=True),
        goalies=players[rosters.position == "G"].reset_index(drop=True),
    )


def _validate_arguments(
    seasons: int, teams: int, games_per_team: int, first_season: int, spread: float, unplayed_days: int
) -> None:
    """Raise `InputError` if an argument of `simulate_league` is out of range."""
    if teams not in range(_MIN_TEAMS, len(_FRANCHISES) + 1, 2):
        requirement = f"teams to be even and from {_MIN_TEAMS} to {len(_FRANCHISES)}, not {teams}"
    elif not 1 <= games_per_team <= _MAX_GAMES_PER_TEAM:
        requirement = f"games_per_team from 1 to {_MAX_GAMES_PER_TEAM}, not {games_per_team}"
    elif not FIRST_SEASON <= first_season < first_season + seasons <= LAST_SEASON + 1:
        requirement = (
            f"1 or more seasons within {FIRST_SEASON} to {LAST_SEASON}, not {first_season=}, {seasons=}"
        )
    elif not 0 <= spread <= _MAX_SPREAD:
        requirement = f"spread from 0 to {_MAX_SPREAD}, not {spread}"
    elif not 0 <= unplayed_days <= 2 * games_per_team:
        requirement = f"unplayed_days from 0 to {2 * games_per_team}, not {unplayed_days}"
    else:
        return
    raise InputError(f"A simulated league needs {requirement}.")


def _get_team_codes(teams: int, season: int) -> np.ndarray:
    """Return the codes in `season` of the first `teams` franchises."""
    return np.array([get_arizona_code(season) if code == "UTA" else code for code in _FRANCHISES[:teams]])


def _get_true_probabilities(games: Fixtures, season: int) -> pd.DataFrame:
    """Return the `game_id` of each of `games`, and the `p_home` from which its winner was sampled."""
    return pd.DataFrame({"game_id": season * IDS_PER_SEASON + games.number, "p_home": expit(games.logit)})


def _compute_true_strengths(regular: Fixtures, season: int, codes: np.ndarray) -> pd.DataFrame:
    """Return each team's mean strength over the `regular` season, minus the league mean."""
    team = regular.teams.ravel()
    mean = np.bincount(team, regular.strength.ravel()) / np.bincount(team)
    return pd.DataFrame({"season": season, "team": codes, "strength": mean - mean.mean()})


def _seed_playoffs(games: pd.DataFrame, season: int, codes: np.ndarray) -> Bracket:
    """Seed the playoffs by the NHL's rules if `codes` are all the teams of `season`, else the top four by points."""
    records = Records(season, codes.tolist())
    records.add_games(mark_odd_games(games))
    if has_wild_cards(season) and set(codes) == get_divisions(season).keys():
        division = records.codes.map(get_divisions(season)).to_numpy()
        return build_playoff_bracket(records.rank_teams(division), division)
    ranking = np.argsort(-records.tallies["points"].T, kind="stable")
    seeds = np.argsort(ranking)
    return Bracket(ranking[:, _FOUR_TEAM_BRACKET], [seeds, seeds])


def _simulate_tables(
    rosters: Rosters, games: Fixtures, season: int, codes: np.ndarray, playoff: bool
) -> dict[str, Rows]:
    """Simulate the plays of `games`, and return their rows by table name."""
    game_ids = season * IDS_PER_SEASON + games.number
    # Effects that are independent of the players act through each side's shot rate.
    team_logits = (
        rosters.team_effects[games.teams] - FATIGUE_LOGIT * games.back_to_back + [HOME_ADVANTAGE_LOGIT, 0]
    )
    played = play_games(
        traits=np.ascontiguousarray(rosters.traits[games.skaters].swapaxes(2, 3)),
        goalies=rosters.strength[games.goalies] / LOGIT_PER_LOG_GOALS,
        shot_log_rates=(team_logits - team_logits[:, ::-1]) / (2 * LOGIT_PER_LOG_GOALS),
        playoff=playoff,
        home_wins=games.home_wins,
        rng=rosters.rng,
    )
    scoresheet = Scoresheet(game_ids, rosters.ids[games.skaters], rosters.ids[games.goalies], played)
    skaters = scoresheet.build_skaters(rosters.position[games.skaters])
    goalies = scoresheet.build_goalies()
    stars = draw_three_stars(skaters, goalies, games.home_wins, rosters.rng)

    home, away = codes[games.teams].T
    dates = pd.Series(pd.Timestamp(f"{season}-{_OPENING_NIGHT}") + pd.to_timedelta(games.day, "D"))
    zones = [TEAMS[code].timezone for code in home]
    results = {
        "game_id": game_ids,
        "season": season,
        "playoff": playoff,
        "date": dates,
        "start_utc": _compute_start_times(dates, zones),
        "home": home,
        "away": away,
        "home_score": played.score[:, HOME],
        "away_score": played.score[:, AWAY],
        "decided_in": played.decided_in,
        "neutral_site": False,
        "venue": [f"{SIMULATED_VENUE} {code}" for code in home],
        "venue_timezone": zones,
    }
    return {
        "games": pd.DataFrame(results | stars),
        "skaters": skaters,
        "goalies": goalies,
        "events": scoresheet.build_events(),
        "odds": draw_moneylines(game_ids, games.logit, rosters.rng),
    }


def _compute_start_times(dates: pd.Series, zones: list[str]) -> pd.Series:
    """Return the UTC start times of games at `_LOCAL_START` on `dates` in the time `zones`."""
    by_zone = (dates + _LOCAL_START).groupby(np.array(zones))
    starts = [local.dt.tz_localize(zone).dt.tz_convert("UTC") for zone, local in by_zone]
    return pd.concat(starts).sort_index()


def _concat_stages(stages: list[dict[str, Rows]]) -> Tables:
    """Concatenate the rows of `stages`, a regular season and any playoffs, into validated tables."""
    joined = {name: pa.concat_tables(pa.table(stage[name]) for stage in stages) for name in stages[0]}
    return Tables.from_frames(joined)


def _move_last_days_to_schedule(rows_by_table: dict[str, Rows], days: int) -> dict[str, Rows]:
    """Move the last `days` game days to `schedule`, retaining only the first day's opening lines."""
    games = rows_by_table["games"]
    first_unplayed_day = games["date"].unique()[-days]
    schedule = games[games["date"] >= first_unplayed_day].reset_index(drop=True)
    next_games = games["game_id"][games["date"] == first_unplayed_day].tolist()

    is_played = pc.field("game_id") < schedule["game_id"].min()
    is_next_opening_line = pc.field("game_id").isin(next_games) & (pc.field("timing") == "open")
    played = {name: pa.table(rows).filter(is_played) for name, rows in rows_by_table.items()}
    odds = pa.table(rows_by_table["odds"]).filter(is_played | is_next_opening_line)
    return played | {"odds": odds, "schedule": schedule}
