"""The learned model of which candidates play, which is fitted separately for skaters and for goalies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.data.tables import Tables
from salad.features.history import DAYS_PER_YEAR
from salad.features.lineups import LineupOverrides
from salad.features.playoff_race import RESTING_GAMES, estimate_standing, is_resting_players
from salad.features.projected.candidates import RECENT_GAMES, Appearances, Candidates
from salad.numerics.perceptron import Perceptron, fit_perceptron
from salad.numerics.solvers import fit_ridge_logistic, limit_to_one_thread
from salad.utils.hashing import hash_module_code, hash_values

OPENER_PRIOR_STRENGTH = 3.0
WITHOUT_BACKUPS_GAME_STEP = 4
LAGGED_GAMES = 4
SHARE_GAMES = (5, 10, RECENT_GAMES)
MAX_DAYS_OFF = 8
STRENGTH_HALF_LIFE_GAMES = 25
PRIME_AGE = 27  # imputed without a birth date

type Predictors = dict[str, np.ndarray | pd.Series]


class ParticipationModel(ABC):
    """A model of whether a candidate plays in `season`, trained on every earlier season with box scores.

    A perceptron corrects a linear prior. Playoff openers are too few for it, and have a logistic regression.
    """

    goalies: ClassVar[bool]
    game_step: ClassVar[int]
    """One team game in this many is a training example."""
    prior: ClassVar[dict[str, float]]
    """The linear prior's coefficients by predictor."""
    opener_prior: ClassVar[dict[str, float]]
    """The predictors of a team's first playoff game, and the prior means of their coefficients."""

    def __init__(self, tables: Tables, season: int, cache: Cache) -> None:
        self.tables = tables
        self.season = season
        self.cache = cache

    @cached_property
    def appearances(self) -> Appearances:
        """The appearances of this position group, from which candidates are selected."""
        return Appearances(self.tables, self.season, self.goalies)

    @abstractmethod
    def build_predictors(self, appearances: Appearances, candidates: Candidates) -> Predictors:
        """Return the predictors by name, each with one value per element of `candidates`."""

    def build_design_matrix(self, appearances: Appearances, candidates: Candidates) -> pd.DataFrame:
        """Return the predictors of `candidates`, with 0 for NaN and an `intercept` column."""
        predictors = self.build_predictors(appearances, candidates) | {
            "intercept": np.ones(len(candidates.rows))
        }
        values = np.array(list(predictors.values()), np.float32).T
        return pd.DataFrame(np.nan_to_num(values), columns=list(predictors), copy=False)

    def predict_logits(self, candidates: Candidates, predictors: pd.DataFrame) -> np.ndarray:
        """Return the log odds of playing for `candidates` with `predictors`, up to a constant per group."""
        perceptron, opener_weights = self._fitted_model
        with limit_to_one_thread():
            logits = _apply_weights(predictors, self.prior) + (
                perceptron(predictors.to_numpy()) if perceptron else 0
            )
            return np.where(candidates.is_playoff_opener, _apply_weights(predictors, opener_weights), logits)

    def get_groups(self, side: np.ndarray, predictors: pd.DataFrame) -> np.ndarray:
        """Return the index of each candidate's side and position, within which candidates compete."""
        return side if self.goalies else 2 * side + predictors["is_defence"].to_numpy(int)

    @cached_property
    def _fitted_model(self) -> tuple[Perceptron | None, dict[str, float]]:
        """The perceptron, or None without earlier seasons, and the coefficients for playoff openers."""
        return self._fetch(self._fit_model, self.season - 1)

    def _fetch[T](self, compute: Callable[[int], T], last_season: int) -> T:
        """Return `compute(last_season)`, cached by the games up to `last_season`."""
        inputs = (compute.__name__, self.goalies, self.tables.compute_fingerprint(last_season))
        key = hash_values(inputs, hash_module_code(type(self).__module__))
        return self.cache.fetch(key, lambda: compute(last_season))

    def _fit_model(self, last_season: int) -> tuple[Perceptron | None, dict[str, float]]:
        """Fit the perceptron and the openers' coefficients on the seasons up to `last_season`."""
        seasons = self.tables.list_seasons("goalies" if self.goalies else "skaters")
        by_season = [self._fetch(self._build_examples, season) for season in seasons if season <= last_season]
        samples = [sample for season_samples in by_season for sample in season_samples if len(sample)]
        if not samples:
            return None, self.opener_prior
        examples = pd.concat(samples, keys=range(len(samples)), names=["sample", None])
        groups = examples.groupby(["sample", "group"]).ngroup().to_numpy()
        is_opener = examples["is_opener"].to_numpy()
        played = examples["played"].to_numpy(np.float32)
        predictors = examples.drop(columns=["group", "is_opener", "played"])
        openers = predictors.loc[is_opener, list(self.opener_prior)].to_numpy(float)
        prior_means = np.array(list(self.opener_prior.values()))
        with limit_to_one_thread():
            others = (predictors.to_numpy(), played, _apply_weights(predictors, self.prior), groups)
            perceptron = fit_perceptron(*(values[~is_opener] for values in others))
            weights = fit_ridge_logistic(openers, played[is_opener], prior_means, OPENER_PRIOR_STRENGTH)
        return perceptron, dict(zip(self.opener_prior, weights, strict=True))

    def _build_examples(self, season: int) -> list[pd.DataFrame]:
        """Return a sample of the games of `season` and, for goalies, a smaller one without the unused backups."""
        samples = [self._sample_games(Appearances(self.tables, season, self.goalies), self.game_step)]
        if self.goalies:
            without_backups = Appearances(self.tables, season, self.goalies, without_backups=True)
            samples.append(self._sample_games(without_backups, WITHOUT_BACKUPS_GAME_STEP))
        return samples

    def _sample_games(self, appearances: Appearances, game_step: int) -> pd.DataFrame:
        """Return the predictors, `group`, `is_opener` and the target `played` for one in `game_step` team games."""
        teams = appearances.teams.rows.assign(as_of=lambda teams: teams["date"])
        # Players are rested and come back around the start of the playoffs, so all those games are included.
        playoff = teams["playoff"]
        is_near_opener = playoff.shift(-RESTING_GAMES, fill_value=False) & ~playoff.shift(fill_value=False)
        has_lineup = teams.index.isin(appearances.played.rows["team_game"]) & teams["season"].eq(
            appearances.season
        )
        teams = teams[has_lineup & (is_near_opener | (teams.index % game_step == 0))]
        candidates = appearances.find_candidates(teams.reset_index(drop=True), LineupOverrides())
        side = candidates.rows["side"].to_numpy()
        box_score_rows = appearances.get_row_indices(
            teams.index.to_numpy()[side], candidates.rows["player_id"]
        )
        predictors = self.build_design_matrix(appearances, candidates)
        return predictors.assign(
            group=self.get_groups(side, predictors),
            is_opener=candidates.is_playoff_opener,
            played=np.append(appearances.by_player.rows["played"], False)[box_score_rows],
        )


def _apply_weights(predictors: pd.DataFrame, weights: dict[str, float]) -> np.ndarray:
    """Return the sum of the columns of `predictors` times their `weights`."""
    return predictors[list(weights)].to_numpy(float) @ np.array(list(weights.values()))


def count_leading_true(mask: np.ndarray) -> np.ndarray:
    """Return the number of consecutive true values at the start of each row of `mask`."""
    return np.where(mask.all(axis=1), mask.shape[1], mask.argmin(axis=1))


def build_shared_predictors(
    appearances: Appearances, candidates: Candidates, played: np.ndarray
) -> Predictors:
    """Return the predictors of both skaters and goalies. `played` is a mask like `candidates.recent_rows`."""
    season = appearances.season
    rows = candidates.rows
    window = candidates.window
    team_window = candidates.team_window
    season_games = candidates.season_games
    team_days_off = team_window.count_days_since_latest(rows["date"])
    days_absent = np.fmin(window.count_days_since_latest(rows["date"]) - team_days_off, DAYS_PER_YEAR)
    remaining_games, standing = estimate_standing(team_window, season)
    margin = team_window.rows[["margin"]].to_numpy()
    birth_dates = appearances.tables.players["birth_date"].reindex(rows["player_id"]).to_numpy()
    return {
        **{f"played_{lag + 1}": played[:, lag] for lag in range(LAGGED_GAMES)},
        **{
            f"share_{count}": played[:, :count].sum(axis=1) / season_games.clip(1, count)
            for count in SHARE_GAMES
        },
        "season_share": (window.in_season(season).games / season_games.clip(1)).clip(max=1),
        "last_season_games": window.in_season(season - 1).games,
        "experience": np.log1p(window.games),
        "age": (rows["date"] - birth_dates).dt.days / DAYS_PER_YEAR - PRIME_AGE,
        "streak": np.log1p(count_leading_true(played)),
        "games_missed": np.log1p(np.minimum(count_leading_true(~played), season_games)),
        "days_absent": np.log1p(days_absent.clip(0)),
        "switches": (played[:, 1:] != played[:, :-1]).sum(axis=1),
        "season_games": np.log1p(season_games),
        "remaining_games": np.log1p(remaining_games),
        "standing": np.tanh(standing / 2),
        "team_rested_players": is_resting_players(team_window.drop_last(1), season),
        "team_strength": team_window.decayed(margin, STRENGTH_HALF_LIFE_GAMES, season)[:, 0],
        "team_margin": team_window.latest(margin[:, 0]),
        "team_won": team_window.latest(margin[:, 0]) > 0,
        "team_days_off": np.log(team_days_off.clip(1, MAX_DAYS_OFF)),
        "back_to_back": team_days_off == 1,
        "is_home": rows["is_home"],
        "playoff": rows["playoff"],
    }
