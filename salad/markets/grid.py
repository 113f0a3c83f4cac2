"""One distribution of the score for each game, from which every market on the score follows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.data.tables import Tables
from salad.markets import score_model
from salad.markets.score_model import AWAY_GOALS, GRID_SIZE, HOME_GOALS, MARGIN, fit_even_grids, tilt_grids
from salad.utils.errors import InputError

TOTAL_LINES = {f"p_over_{goals}_5": goals + 0.5 for goals in (4, 5, 6, 7)}
TOP_SCORE_COUNT = 3
"""The number of most probable scores that are listed for each game."""
TOTAL_RANGE = (2, 12)
_GOALS = np.arange(GRID_SIZE)
_FINAL_HOME, _FINAL_AWAY = np.indices((GRID_SIZE + 1, GRID_SIZE + 1)).reshape(2, -1)


class Scores(NamedTuple):
    """Final scores, with one goal for the winner of a shootout."""

    home: np.ndarray
    away: np.ndarray
    past_regulation: np.ndarray


@dataclass(frozen=True)
class ScoreGrids:
    """The score distributions of a set of games. The axes of a grid are game, home goals and away goals."""

    game_id: np.ndarray
    regulation: np.ndarray
    """The probability of each score after 60 minutes."""
    p_home_if_tied: np.ndarray
    """The probability of a home win, given a tie after regulation."""
    p_shootout_if_tied: np.ndarray
    """The probability of a shootout, given a tie after regulation."""

    @cached_property
    def final(self) -> np.ndarray:
        """The probability of each final score, which includes one goal for the winner of a shootout."""
        grids = np.pad(self.regulation, ((0, 0), (0, 1), (0, 1)))
        tied = grids[:, _GOALS, _GOALS]
        grids[:, _GOALS, _GOALS] = 0
        grids[:, _GOALS + 1, _GOALS] += tied * self.p_home_if_tied[:, None]
        grids[:, _GOALS, _GOALS + 1] += tied * (1 - self.p_home_if_tied[:, None])
        return grids

    @cached_property
    def outcomes(self) -> tuple[Scores, np.ndarray]:
        """Every possible outcome, and a matrix of its probability by game."""
        decided = MARGIN != 0
        home = np.r_[HOME_GOALS[decided], _GOALS + 1, _GOALS]
        away = np.r_[AWAY_GOALS[decided], _GOALS, _GOALS + 1]
        past_regulation = np.arange(len(home)) >= decided.sum()
        tied = self.regulation[:, _GOALS, _GOALS]
        home_wins = self.p_home_if_tied[:, None]
        probabilities = np.hstack([self.regulation[:, decided], tied * home_wins, tied * (1 - home_wins)])
        return Scores(home, away, past_regulation), probabilities

    def compute_skater_goals(self) -> pd.DataFrame:
        """Return the expected `goals` without the shootout goal, by `game_id` and `is_home`."""
        scores, probabilities = self.outcomes
        shootout_goals = np.tensordot(self.regulation, MARGIN == 0) * self.p_shootout_if_tied / 2
        goals = np.r_[
            probabilities @ scores.home - shootout_goals, probabilities @ scores.away - shootout_goals
        ]
        is_home = np.repeat([True, False], len(self.game_id))
        return pd.DataFrame({"game_id": np.tile(self.game_id, 2), "is_home": is_home, "goals": goals})

    def to_frame(self) -> pd.DataFrame:
        """Return one row per game, with the probabilities of the main markets and the most probable scores."""
        final = self.final.reshape(-1, len(_FINAL_HOME))
        margin = _FINAL_HOME - _FINAL_AWAY
        total = _FINAL_HOME + _FINAL_AWAY
        overtime = np.tensordot(self.regulation, MARGIN == 0)
        columns = {
            "game_id": self.game_id,
            "p_home": final @ (margin > 0),
            "p_home_60": np.tensordot(self.regulation, MARGIN > 0),
            "p_overtime": overtime,
            "p_away_60": np.tensordot(self.regulation, MARGIN < 0),
            "p_shootout": overtime * self.p_shootout_if_tied,
            "p_home_by_2": final @ (margin >= 2),
            "p_away_by_2": final @ (margin <= -2),
            "expected_total": final @ total,
            "home_goals": final @ _FINAL_HOME,
            "away_goals": final @ _FINAL_AWAY,
        }
        columns |= {name: final @ (total > line) for name, line in TOTAL_LINES.items()}
        labels = np.array([f"{home}-{away}" for home, away in zip(_FINAL_HOME, _FINAL_AWAY, strict=True)])
        for rank, cell in enumerate(_find_top_cells(final).T, 1):
            columns[f"score_{rank}"] = labels[cell]
            columns[f"p_score_{rank}"] = final[np.arange(len(final)), cell]
        return pd.DataFrame(columns)


EMPTY_GRIDS = ScoreGrids(np.zeros(0, int), np.zeros((0, GRID_SIZE, GRID_SIZE)), np.zeros(0), np.zeros(0))
"""For an `Outlook` that has only player projections."""


def _find_top_cells(final: np.ndarray) -> np.ndarray:
    top = np.argpartition(-final, TOP_SCORE_COUNT)[:, :TOP_SCORE_COUNT]
    order = np.argsort(-np.take_along_axis(final, top, 1))
    return np.take_along_axis(top, order, 1)


def score_grids(tables: Tables, games: pd.DataFrame) -> ScoreGrids:
    """Compute each game's distribution of scores from its win probability.

    Only games on earlier dates affect a grid.

    Parameters
    ----------
    tables : Tables
        The result of `load_tables`.
    games : pandas.DataFrame
        `game_id` of a played or scheduled game, `p_home`, and optionally `expected_total`. Without
        `expected_total`, it is estimated from the teams' earlier scores.

    Returns
    -------
    ScoreGrids
        Its arrays `regulation` and `final` are indexed by game, home goals and away goals. They match `p_home`
        and `expected_total` exactly.

    Examples
    --------
    >>> tables = salad.load_tables()
    >>> games = tables.games.tail(2).assign(p_home=0.6)
    >>> salad.score_grids(tables, games).regulation.shape
    (2, 16, 16)
    """
    fixtures = _validate_fixtures(tables, games)
    days = fixtures["date"].to_numpy()
    if "expected_total" in games:
        total = games["expected_total"].to_numpy(float).clip(*TOTAL_RANGE)
    else:
        total = score_model.estimate_game_goals(tables.games, fixtures) + score_model.MEAN_OVERTIME_RATE
    shootout = np.where(fixtures["playoff"], 0, score_model.estimate_shootout_share(tables.games, days))
    even = fit_even_grids(tables.games, days)
    grids, p_home_if_tied = tilt_grids(even, fixtures["p_home"].to_numpy(), total, shootout)
    return ScoreGrids(fixtures["game_id"].to_numpy(), grids, p_home_if_tied, shootout)


def score_markets(tables: Tables, games: pd.DataFrame) -> pd.DataFrame:
    """Compute each game's three-way, puck-line and total probabilities from its win probability.

    Parameters
    ----------
    tables : Tables
        The result of `load_tables`.
    games : pandas.DataFrame
        `game_id`, `p_home`, and optionally `expected_total`, as for `score_grids`.

    Returns
    -------
    pandas.DataFrame
        One row per game: `game_id`, `p_home`, `p_home_60`, `p_overtime`, `p_away_60`, `p_shootout`, `p_home_by_2`
        and `p_away_by_2` (the -1.5 puck lines), `expected_total`, `home_goals`, `away_goals`, `p_over_4_5` to
        `p_over_7_5`, and the most probable scores, home goals first: `score_1` to `score_3` with `p_score_1` to
        `p_score_3`.

    Examples
    --------
    >>> tables = salad.load_tables()
    >>> games = tables.games.tail(1).assign(p_home=0.6, expected_total=6.2)
    >>> salad.score_markets(tables, games)[["p_home", "expected_total"]].round(2).to_dict("records")
    [{'p_home': 0.6, 'expected_total': 6.2}]
    """
    return score_grids(tables, games).to_frame()


def compute_league_grid(tables: Tables, day: pd.Timestamp) -> tuple[np.ndarray, float]:
    """Return the 60-minute grid of two average teams on `day`, and the share of ties that reach a shootout."""
    days = np.array([day.to_datetime64()])
    total = score_model.estimate_league_goals(tables.games, days) + score_model.MEAN_OVERTIME_RATE
    grids, _ = tilt_grids(fit_even_grids(tables.games, days), np.array([0.5]), total, np.zeros(1))
    return grids[0], float(score_model.estimate_shootout_share(tables.games, days)[0])


def _validate_fixtures(tables: Tables, games: pd.DataFrame) -> pd.DataFrame:
    """Return `games` joined to the calendar, or raise `InputError` for a missing column or an invalid row."""
    if missing := {"game_id", "p_home"} - set(games.columns):
        raise InputError(f"Scores need a '{min(missing)}' column.")
    fixtures = games.filter(["game_id", "p_home", "expected_total"]).astype({"p_home": float})
    fixtures = fixtures.merge(tables.calendar, how="left")
    problems = {
        "is neither played nor scheduled": fixtures["date"].isna(),
        "needs a p_home above 0 and below 1": ~fixtures["p_home"].between(0, 1, inclusive="neither"),
        "needs an expected_total": fixtures.filter(["expected_total"]).isna().any(axis=1),
    }
    for problem, is_invalid in problems.items():
        if is_invalid.any():
            raise InputError(f"Game {fixtures['game_id'][is_invalid].iloc[0]} {problem}.")
    return fixtures
