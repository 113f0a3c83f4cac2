"""Playoff and Cup odds, from simulating the season with Salad's team ratings."""

import math
from collections.abc import Sequence

import pandas as pd

from salad.config.loading import ConfigSource
from salad.forecast.lineup_overrides import LineupOverride
from salad.forecast.ratings import Ratings, open_ratings
from salad.forecast.season.outlook import SeasonOutlook
from salad.forecast.season.simulation import DEFAULT_RUNS, simulate_outlook
from salad.hockey.calendar import Day
from salad.utils.workspace import Home

NOISE_STANDARD_ERRORS = 3.5  # high, because a table compares about 64 pairs of probabilities

# For each table of an outlook: its key columns, and the columns that get a `_before` baseline with lineup overrides.
_KEY_COLUMNS = {"teams": ["team"], "series": ["round", "team", "opponent"], "points": ["team", "points"]}
_COMPARED_COLUMNS = {
    "teams": ["expected_points", "p_playoffs", "p_cup"],
    "series": ["p_meet", "p_win"],
    "points": ["p_at_least"],
}


def season_outlook(
    day: Day = None,
    runs: int = DEFAULT_RUNS,
    seed: int = 0,
    config: ConfigSource | None = None,
    home: Home = None,
    changes: Sequence[LineupOverride] = (),
) -> SeasonOutlook:
    """Simulate the rest of the season, and return the odds of teams, playoff series and point totals.

    Parameters
    ----------
    day : str or date, optional
        Only games before this day are used. Default: all stored games.
    runs : int, default 100000
        The number of simulated seasons, at most 1,000,000.
    seed : int, default 0
        The random seed.
    config : str, path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    home : path, optional
        The workspace directory.
    changes : sequence of Change
        Lineup overrides, which are not saved. An `out` without `until` lasts for the rest of the season.

    Returns
    -------
    SeasonOutlook
        A named tuple of DataFrames. `teams` is the result of `simulate`. `series` has `round`, `team`, `opponent`,
        `wins`, `losses`, `p_meet`, `p_win` and `p_win_in_4` to `p_win_in_7`. `points` has `team`, `points`, `p` and
        `p_at_least`. With `changes`, the `_before` columns hold the values without them.

    Examples
    --------
    The workspace must hold a season with all of the league's teams.

    >>> outlook = salad.season_outlook(runs=1000, config="lean")  # doctest: +SKIP
    >>> outlook.series.query("round == 1")  # doctest: +SKIP
    """
    return simulate_from_ratings(open_ratings(day, config, home, changes), runs, seed)


def simulate(
    day: Day = None,
    runs: int = DEFAULT_RUNS,
    seed: int = 0,
    config: ConfigSource | None = None,
    home: Home = None,
    changes: Sequence[LineupOverride] = (),
) -> pd.DataFrame:
    """Simulate the rest of the season, and return each team's points and its odds of each playoff round.

    Parameters
    ----------
    day : str or date, optional
        Only games before this day are used. Default: all stored games.
    runs : int, default 100000
        The number of simulated seasons, at most 1,000,000.
    seed : int, default 0
        The random seed.
    config : str, path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    home : path, optional
        The workspace directory.
    changes : sequence of Change
        Lineup overrides, which are not saved. An `out` without `until` lasts for the rest of the season.

    Returns
    -------
    pandas.DataFrame
        A row for each team: `team`, `division`, `games_played`, `points`, `expected_points`, `points_low` and
        `points_high` (5th and 95th percentiles), `p_playoffs`, `p_second_round`, `p_conference_final`, `p_final`,
        `p_cup`, `p_division`, `p_conference` and `status`. With `changes`, `expected_points_before`,
        `p_playoffs_before` and `p_cup_before` hold the values without them.

    Examples
    --------
    The workspace must hold a season with all of the league's teams.

    >>> salad.simulate(runs=1000, config="lean")[["team", "p_cup"]]  # doctest: +SKIP
    """
    return season_outlook(day, runs, seed, config, home, changes).teams


def simulate_from_ratings(
    league_ratings: Ratings, runs: int = DEFAULT_RUNS, seed: int = 0, baseline: SeasonOutlook | None = None
) -> SeasonOutlook:
    """Simulate the season `runs` times with `league_ratings`.

    If they have a `baseline`, columns such as `p_cup_before` hold its odds, simulated with the same `seed`.
    A caller that already has those odds passes them as `baseline`.
    """
    outlook = simulate_outlook(
        league_ratings.tables,
        league_ratings.requested_day,
        *league_ratings.get_simulation_inputs(),
        runs,
        seed,
        last_season=league_ratings.last_season,
    )
    if league_ratings.baseline is None:
        return outlook
    baseline = baseline or simulate_from_ratings(league_ratings.baseline, runs, seed)
    return SeasonOutlook(
        *map(_insert_baseline_columns, SeasonOutlook._fields, outlook, baseline, strict=True)
    )


def _insert_baseline_columns(kind: str, odds: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    """Return `odds` with each of `_COMPARED_COLUMNS[kind]` preceded by its value in `baseline`, as `NAME_before`."""
    aligned_baseline = odds[_KEY_COLUMNS[kind]].merge(baseline, how="left")
    table = odds.copy()
    for name in _COMPARED_COLUMNS[kind]:
        table.insert(table.columns.get_loc(name), f"{name}_before", aligned_baseline[name])
    return table


def compute_noise_bound(p: float, baseline_p: float, runs: int) -> float:
    """Return the largest difference between two probabilities from `runs` runs each that sampling could explain.

    A shared seed does not pair the runs, because one changed result reorders the playoff bracket.
    """
    return NOISE_STANDARD_ERRORS * math.sqrt((p * (1 - p) + baseline_p * (1 - baseline_p)) / runs)
