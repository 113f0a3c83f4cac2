"""Monte Carlo simulation of the rest of a season, vectorized over batches of runs."""

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from salad.data.tables import Tables
from salad.forecast.season.outlook import MAX_POINTS, RunCounts, SeasonOutlook, build_outlook
from salad.forecast.season.state import SeasonState, load_season_state
from salad.hockey.calendar import LAST_SEASON, Day
from salad.hockey.rules import SERIES_WINS
from salad.hockey.standings import (
    BETTER_SEED_HOSTS,
    ROUNDS,
    Bracket,
    Records,
    Result,
    build_playoff_bracket,
    get_round_dates,
)
from salad.hockey.teams import get_franchises
from salad.markets.grid import compute_league_grid
from salad.utils.errors import InputError, NotEnoughDataError

DEFAULT_RUNS = 100_000
MAX_RUNS = 1_000_000
_RUNS_PER_BATCH = 25_000
_THREAD_COUNT = 2
log = logging.getLogger("salad")

type Strengths = pd.Series | pd.DataFrame
"""Log odds by team or franchise code, or a row of those for each date from which they apply."""
_MIN_ROUND_DAYS = 4

_DRIFT_INTERVAL_DAYS = 14
_DAYS_PER_ROUND = 14
_DAYS_PER_MONTH = 30
_OVERTIME_EDGE_SHARE = 0.4
# Goals affect only the last tie-breakers, so every game ends 4-2, or 3-2 after regulation.
_LOSER_GOALS = 2
_REGULATION_MARGIN = np.int16(2)


class Uncertainty(NamedTuple):
    """The standard deviations, in log odds, of the error in each team's strength and of its monthly drift."""

    opening_night: float = 0.22
    season_end: float = 0.13
    """The error is interpolated from `opening_night` to this value by the share of games played."""
    monthly_drift: float = 0.07


def simulate_season(
    tables: Tables,
    day: Day,
    strengths: Strengths,
    home_edge: float,
    runs: int = DEFAULT_RUNS,
    seed: int = 0,
    uncertainty: Uncertainty | None = None,
) -> pd.DataFrame:
    """Simulate a season with the given team strengths, and return each team's points and playoff odds.

    Parameters
    ----------
    tables : Tables
        The stored tables, from `salad.load_tables`.
    day : str or date
        Results before this day are kept, and all other games are simulated.
    strengths : pandas.Series or pandas.DataFrame
        Log odds by team or franchise code. The home team wins with probability `expit(home_edge + home - away)`.
        A DataFrame has a row for each date from which its strengths apply.
    home_edge : float
        The home advantage in log odds.
    runs : int, default 100000
        The number of simulated seasons.
    seed : int, default 0
        The random seed.
    uncertainty : Uncertainty, optional
        The standard deviations of the strengths' errors.

    Returns
    -------
    pandas.DataFrame
        The columns of `salad.simulate`.
    """
    return simulate_outlook(tables, day, strengths, home_edge, runs, seed, uncertainty).teams


def simulate_outlook(
    tables: Tables,
    day: Day,
    strengths: Strengths,
    home_edge: float,
    runs: int,
    seed: int,
    uncertainty: Uncertainty | None = None,
    last_season: int = LAST_SEASON,
) -> SeasonOutlook:
    """Simulate the season from `day`, and return the odds of teams, playoff series and point totals.

    The parameters are those of `simulate_season`. Seasons after `last_season` are ignored.
    """
    if not 1 <= runs <= MAX_RUNS:
        raise InputError(f"runs must be from 1 to {MAX_RUNS:,}, not {runs:,}.")
    if not np.isfinite(home_edge):
        raise InputError(f"home_edge must be finite, not {home_edge}.")
    state = load_season_state(tables, day, last_season)
    expected = StrengthsByDay(strengths, state)
    if missing_result_count := (state.remaining["date"] < state.day).sum():
        log.warning(
            "%d games before %s have no result in the workspace and are simulated.",
            missing_result_count,
            state.day.date(),
        )
    opening_night, season_end, monthly_drift = uncertainty or Uncertainty()
    strength_error = np.interp(state.share_played, [0, 1], [opening_night, season_end])
    score_grid, shootout_share = compute_league_grid(tables, state.day)
    p_overtime = float(score_grid.trace())

    def simulate_batch(first_run: int) -> RunCounts:
        """Simulate the batch that starts at `first_run`, with its own generator so that threading is deterministic."""
        rng = np.random.default_rng([seed, first_run])
        shape = (len(state.records.codes), min(_RUNS_PER_BATCH, runs - first_run))
        errors = rng.normal(0, strength_error, shape).astype(np.float32)
        batch = SimulationBatch(expected, errors, float(home_edge), monthly_drift, rng)
        return _count_outcomes(batch, state, p_overtime, shootout_share)

    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        batches = list(executor.map(simulate_batch, range(0, runs, _RUNS_PER_BATCH)))
    totals = [np.sum(field, axis=0) for field in zip(*batches, strict=True)]
    return build_outlook(state, RunCounts(*totals), runs)


def _count_outcomes(
    batch: SimulationBatch, state: SeasonState, p_overtime: float, shootout_share: float
) -> RunCounts:
    """Simulate the regular season and playoffs of `batch` from `state`, and count the outcomes."""
    records = batch.simulate_regular_season(state, p_overtime, shootout_share)
    ranks = records.rank_teams(state.division)
    playoffs = batch.simulate_playoffs(build_playoff_bracket(ranks, state.division), state)
    division_titles = (ranks.division == 0).sum(axis=0)
    conference_titles = (ranks.conference == 0).sum(axis=0)
    points = [np.bincount(team_points, minlength=MAX_POINTS + 1) for team_points in records.tallies["points"]]
    return RunCounts(
        achieved=np.vstack([playoffs.reached, division_titles, conference_titles]),
        series=playoffs.series,
        points=np.array(points),
    )


class StrengthsByDay:
    """The expected team strengths on a season's remaining days, with teams in the order of `state.records.codes`."""

    def __init__(self, strengths: Strengths, state: SeasonState) -> None:
        table = pd.DataFrame([strengths], [state.day]) if isinstance(strengths, pd.Series) else strengths
        if table.columns.has_duplicates:
            raise InputError(
                f"strengths has a duplicate team: {table.columns[table.columns.duplicated()][0]}."
            )
        table = table.sort_index()
        codes = state.records.codes.to_series()
        names = codes.where(codes.isin(table.columns), get_franchises(codes, state.season))
        self._state = state
        self._dates = table.index
        self._values = table.reindex(columns=names).to_numpy(np.float32)
        if len(missing := codes[~np.isfinite(self._values).all(axis=0)]):
            raise InputError(f"strengths has no finite value for {', '.join(missing)}.")

    def get_for_days(self, days: pd.Series | pd.DatetimeIndex) -> np.ndarray:
        """Return the strengths for `days`, by day and team. Days before the first date use its row."""
        return self._values[(self._dates.searchsorted(days, "right") - 1).clip(0)]

    def average_by_round(self) -> np.ndarray:
        """Return the strengths by playoff round and team, averaged over each round's remaining days."""
        strengths = []
        for stage in range(ROUNDS):
            days = get_round_dates(self._state.last_regular_day, stage)
            days_left = days[days >= self._state.day]
            if len(days_left) < _MIN_ROUND_DAYS:
                days_left = pd.date_range(self._state.day, periods=_MIN_ROUND_DAYS)
            strengths.append(self.get_for_days(days_left).mean(axis=0))
        return np.array(strengths)


class PlayoffCounts(NamedTuple):
    """The number of runs in a batch with each playoff outcome."""

    reached: np.ndarray
    """The runs in which each team reached each stage, from the first round to the Cup, by stage and team."""
    series: np.ndarray
    """The runs in which a series ended each way, by round, winner, loser and the loser's wins."""


class SimulationBatch:
    """One batch of simulated seasons, in which the team strengths follow a random walk.

    A team's strength is its `expected` value for the day plus an error. `errors` holds those as log odds by team
    and run, and is modified in place.
    """

    def __init__(
        self,
        expected: StrengthsByDay,
        errors: np.ndarray,
        home_edge: float,
        monthly_drift: float,
        rng: np.random.Generator,
    ) -> None:
        self.expected = expected
        self.errors = errors
        self.home_edge = home_edge
        self.monthly_drift = monthly_drift
        self.rng = rng
        self.runs = errors.shape[1]

    def _apply_drift(self, days: int) -> None:
        """Add a random walk over `days` days to `errors`."""
        deviation = self.monthly_drift * (days / _DAYS_PER_MONTH) ** 0.5
        self.errors += deviation * self.rng.standard_normal(self.errors.shape, np.float32)

    def simulate_regular_season(
        self, state: SeasonState, p_overtime: float, shootout_share: float
    ) -> Records:
        """Simulate `state.remaining` in every run, and return the final records.

        `p_overtime` is the probability of a tie after regulation, and `shootout_share` that of a shootout given a tie.
        """
        records = state.records.repeat_runs(self.runs)
        games = state.remaining
        home_indices = records.codes.get_indexer(games["home"])
        away_indices = records.codes.get_indexer(games["away"])
        # Drift starts with the next game: the error on opening night already covers the off-season.
        days = (games["date"] - games["date"].min()).dt.days
        last_drift_day = 0
        expected_by_game = self.expected.get_for_days(games["date"])
        for home, away, day, odd, expected in zip(
            home_indices, away_indices, days, games["odd"], expected_by_game, strict=True
        ):
            if day - last_drift_day >= _DRIFT_INTERVAL_DAYS:
                self._apply_drift(day - last_drift_day)
                last_drift_day = day
            home_logit = expected[home] - expected[away] + self.home_edge
            p_home = 1 / (1 + np.exp(self.errors[away] - self.errors[home] - home_logit))
            records.add(home, away, self._draw_result(p_home, p_overtime, shootout_share), odd)
        return records

    def _draw_result(self, p_home: np.ndarray, p_overtime: float, shootout_share: float) -> Result:
        """Draw one game's result in every run, from a single uniform number each.

        The home team wins if that falls below `p_home`. Draws close to `p_home` go past regulation, and the
        closest go to a shootout.
        """
        above_p_home = self.rng.random(self.runs, np.float32) - p_home
        home_wins = above_p_home < 0
        p_home_in_overtime = p_overtime * (0.5 + _OVERTIME_EDGE_SHARE * (p_home - 0.5))
        past_regulation = (above_p_home >= -p_home_in_overtime) & (
            above_p_home < p_overtime - p_home_in_overtime
        )
        margin = _REGULATION_MARGIN - past_regulation
        return Result(
            home_score=_LOSER_GOALS + margin * home_wins,
            away_score=_LOSER_GOALS + margin * ~home_wins,
            past_regulation=past_regulation,
            shootout=np.abs(above_p_home) < shootout_share * p_overtime / 2,
            loser_point=past_regulation,
        )

    def simulate_playoffs(self, bracket: Bracket, state: SeasonState) -> PlayoffCounts:
        """Simulate `bracket` in every run, keeping the actual wins in `state`, and count the outcomes."""
        team_count = len(state.playoff_wins)
        series_shape = (team_count, team_count, SERIES_WINS)
        run_index = np.arange(self.runs)[:, None]
        remaining_teams = bracket.teams
        reached = [np.bincount(remaining_teams.ravel(), minlength=team_count)]
        series = []
        for seed, expected in zip(bracket.seeds, self.expected.average_by_round(), strict=True):
            first = remaining_teams[:, ::2]
            second = remaining_teams[:, 1::2]
            first_is_higher = seed[run_index, first] < seed[run_index, second]
            higher_seed = np.where(first_is_higher, first, second)
            lower_seed = np.where(first_is_higher, second, first)
            wins, losses = self._simulate_series(higher_seed, lower_seed, expected, state.playoff_wins)
            remaining_teams = np.where(wins > losses, higher_seed, lower_seed)
            losers = higher_seed + lower_seed - remaining_teams
            outcome_index = (remaining_teams * team_count + losers) * SERIES_WINS + np.minimum(wins, losses)
            series.append(
                np.bincount(outcome_index.ravel(), minlength=np.prod(series_shape)).reshape(series_shape)
            )
            reached.append(np.bincount(remaining_teams.ravel(), minlength=team_count))
            self._apply_drift(_DAYS_PER_ROUND)
        counts = PlayoffCounts(np.array(reached), np.array(series))
        _validate_playoff_pairings(counts, state)
        return counts

    def _simulate_series(
        self, higher_seed: np.ndarray, lower_seed: np.ndarray, expected: np.ndarray, actual_wins: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Simulate one round's series from `actual_wins`, and return the wins and losses of each `higher_seed`."""
        run_index = np.arange(self.runs)[:, None]
        strengths = self.errors + expected[:, None]
        strength_difference = strengths[higher_seed, run_index] - strengths[lower_seed, run_index]
        p_home_game = expit(strength_difference + self.home_edge)
        p_away_game = expit(strength_difference - self.home_edge)
        wins = actual_wins.astype(np.int8)[higher_seed, lower_seed]
        losses = actual_wins.astype(np.int8)[lower_seed, higher_seed]
        for games_played, better_seed_hosts in enumerate(BETTER_SEED_HOSTS):
            is_next_game = (wins + losses == games_played) & (np.maximum(wins, losses) < SERIES_WINS)
            won = self.rng.random(strength_difference.shape, np.float32) < (
                p_home_game if better_seed_hosts else p_away_game
            )
            wins += is_next_game & won
            losses += is_next_game & ~won
        return wins, losses


def _validate_playoff_pairings(counts: PlayoffCounts, state: SeasonState) -> None:
    """Raise `NotEnoughDataError` if a playoff matchup in `state` never occurs in `counts`: results are missing."""
    series_won = counts.series.sum(axis=(0, 3))
    never_met = series_won + series_won.T == 0
    unmatched_pairs = np.argwhere((state.playoff_wins > 0) & never_met)
    if len(unmatched_pairs):
        pair = " and ".join(state.records.codes[unmatched_pairs[0]])
        raise NotEnoughDataError(
            f"{pair} have met in the playoffs, but the stored results do not pair them. "
            "Complete the season with `salad sync` or `salad import`."
        )
