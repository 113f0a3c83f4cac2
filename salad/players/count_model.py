"""The player model: ridge regressions for team counts, and multinomial regressions for each skater's share."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from salad.config.schema import PlayersConfig
from salad.features.history import History
from salad.features.lineups import read_actual_lineups
from salad.features.matrix import Featurizer, select_fixtures
from salad.hockey.games import SIDE_KEY
from salad.numerics.solvers import compute_weighted_gram, limit_to_one_thread
from salad.players.inputs import TEAM_COUNTS, PlayerInputs, build_player_inputs
from salad.utils.errors import NotEnoughDataError
from salad.utils.hashing import hash_module_code, hash_values

NEWTON_STEPS = 5
MAX_Z_SCORE = 5
MIN_STANDARD_DEVIATION = 1e-6  # below this, a predictor is treated as constant


class Standardiser(NamedTuple):
    """The training mean and standard deviation of each predictor."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fit(cls, inputs: pd.DataFrame) -> Self:
        """Estimate the statistics of `inputs`. A constant column gets an infinite deviation, which maps it to 0."""
        deviation = inputs.std()
        deviation = deviation.where(deviation > MIN_STANDARD_DEVIATION, np.inf)
        return cls(inputs.mean().fillna(0).to_numpy(), deviation.to_numpy())

    def __call__(self, inputs: pd.DataFrame) -> np.ndarray:
        """Return the z-scores of `inputs`, with 0 for NaN, clipped at `MAX_Z_SCORE`."""
        standardised = (inputs.to_numpy(float) - self.mean) / self.deviation
        return np.nan_to_num(standardised).clip(-MAX_Z_SCORE, MAX_Z_SCORE)


def fit_ridge_slopes(design: np.ndarray, target: np.ndarray, penalty: float) -> np.ndarray:
    """Return the slopes of a ridge regression of `target` on the centred `design`, without the intercept."""
    penalties = penalty * np.eye(design.shape[1])
    return np.linalg.solve(design.T @ design + penalties, design.T @ (target - target.mean()))


def fit_multinomial_shares(
    design: np.ndarray, side: np.ndarray, counts: np.ndarray, penalty: float
) -> np.ndarray:
    """Return the coefficients of a multinomial regression of `counts` within each `side`.

    Each row is a skater, and `side` is the index of the team game. A share is proportional to
    `exp(design @ coefficients)`.
    """
    skater_count = len(side)
    sum_by_side = sparse.csr_array((np.ones(skater_count), (side, np.arange(skater_count))))
    side_totals = sum_by_side @ counts
    penalties = penalty * np.eye(design.shape[1])
    coefficients = np.zeros(design.shape[1])
    for _ in range(NEWTON_STEPS):
        rates = np.exp(design @ coefficients)
        shares = rates / (sum_by_side @ rates)[side]
        expected_counts = shares * side_totals[side]
        side_means = sum_by_side.multiply(shares) @ design
        gradient = (counts - expected_counts) @ design - penalties @ coefficients
        hessian = (
            compute_weighted_gram(design, expected_counts)
            - compute_weighted_gram(side_means, side_totals)
            + penalties
        )
        coefficients += np.linalg.solve(hessian, gradient)
    return coefficients


SCORING_COUNTS = ["shots", "goals", "assists"]
"""The counts that a training game must have. Some box scores lack blocks."""
COUNTS = [*SCORING_COUNTS, "blocks"]
MIN_TRAINING_ROWS = 2000


class TeamRegression(NamedTuple):
    """A fitted ridge regression of a team count's relative difference from the league average."""

    standardise: Standardiser
    slopes: np.ndarray

    def __call__(self, features: pd.DataFrame) -> np.ndarray:
        """Return the predicted difference for each row of `features`, as a fraction of the league average."""
        return self.standardise(features) @ self.slopes


class PlayerModel(NamedTuple):
    """The fitted regressions for a team's shots and blocks, and for its skaters' shares of each count."""

    standardise_skaters: Standardiser
    share_coefficients: dict[str, np.ndarray]
    """The multinomial regression of each of `COUNTS` that earlier seasons recorded."""
    team_regressions: dict[str, TeamRegression]
    assists_per_goal: float
    saves_per_stopped_shot: float
    """The starter's saves for each opposing shot that is not a goal. It is below 1 because of replacements."""

    def predict_shares(self, inputs: PlayerInputs) -> pd.DataFrame:
        """Return each skater's expected share of the team's `COUNTS` in `inputs`, conditional on playing.

        A team's shares, weighted by `chance`, sum to 1.
        """
        design = self.standardise_skaters(inputs.skater_features)
        rates = pd.DataFrame(
            {name: np.exp(design @ coefficients) for name, coefficients in self.share_coefficients.items()}
        )
        weighted_rates = rates.mul(inputs.skaters["chance"], axis=0)
        return (rates / weighted_rates.groupby(inputs.skaters["side"]).transform("sum")).reindex(
            columns=COUNTS
        )


class PlayedGames(NamedTuple):
    """The pre-game `inputs` of some finished games, and each skater's observed `COUNTS`."""

    inputs: PlayerInputs
    counts: pd.DataFrame

    def sum_by_team(self, name: str) -> np.ndarray:
        """Return the sum of the count `name` per team game, or NaN if a box score lacks it."""
        return np.bincount(self.inputs.skaters["side"], self.counts[name], len(self.inputs.teams))


def load_played_games(history: History) -> PlayedGames:
    """Return the games of `history.season` with complete `SCORING_COUNTS`, from the cache if present."""
    return history.get_or_compute(__name__, "played games", partial(_build_played_games, history))


def _build_played_games(history: History) -> PlayedGames:
    tables = history.tables
    box_scores = tables.read_box_scores("skaters", [history.season])
    game_ids = box_scores["game_id"]
    incomplete_games = game_ids[box_scores[SCORING_COUNTS].isna().any(axis=1)]
    games = select_fixtures(tables, game_ids[~game_ids.isin(incomplete_games)])
    inputs = build_player_inputs(Featurizer(history), games, read_actual_lineups(tables, games))
    counts = inputs.skaters[[*SIDE_KEY, "player_id"]].merge(box_scores)[COUNTS]
    return PlayedGames(inputs, counts.astype(float))


def load_player_model(history: History, config: PlayersConfig) -> PlayerModel:
    """Return the player model for `history.season`, fitting it on earlier seasons on a cache miss."""
    feature_config = history.config
    key = hash_values(
        "players",
        history.season,
        history.tables.compute_fingerprint(history.season - 1),
        (feature_config.producers, feature_config.weights, config.train_seasons, config.penalty),
        hash_module_code(__name__),
    )
    with limit_to_one_thread():
        return history.cache.fetch(key, lambda: _fit_player_model(history, config))


def _fit_player_model(history: History, config: PlayersConfig) -> PlayerModel:
    """Fit the player model on the last `config.train_seasons` seasons with box scores before `history.season`."""
    tables = history.tables
    earlier_seasons = [season for season in tables.list_seasons("skaters")[1:] if season < history.season]
    seasons = earlier_seasons[-config.train_seasons :]
    played = _concat_seasons(history, seasons)
    side = played.inputs.skaters["side"].to_numpy()
    standardise_skaters = Standardiser.fit(played.inputs.skater_features)
    skater_design = standardise_skaters(played.inputs.skater_features)

    share_coefficients = {}
    team_regressions = {}
    for name in COUNTS:
        totals = played.sum_by_team(name)
        is_recorded = totals > 0
        if not is_recorded.any():
            continue
        counts = np.where(is_recorded[side], played.counts[name], 0)
        share_coefficients[name] = fit_multinomial_shares(skater_design, side, counts, config.penalty)
        if name in TEAM_COUNTS:
            features = played.inputs.team_features[name][is_recorded]
            excess = (totals / played.inputs.teams[name].to_numpy() - 1)[is_recorded]
            standardise = Standardiser.fit(features)
            slopes = fit_ridge_slopes(standardise(features), excess, config.penalty)
            team_regressions[name] = TeamRegression(standardise, slopes)

    sums = played.counts.sum()
    stopped_shots_per_team = (sums["shots"] - sums["goals"]) / np.count_nonzero(played.sum_by_team("shots"))
    mean_starter_saves = tables.read_box_scores("goalies", seasons).query("starter")["saves"].mean()
    return PlayerModel(
        standardise_skaters=standardise_skaters,
        share_coefficients=share_coefficients,
        team_regressions=team_regressions,
        assists_per_goal=sums["assists"] / sums["goals"],
        saves_per_stopped_shot=mean_starter_saves / stopped_shots_per_team,
    )


def _concat_seasons(history: History, seasons: list[int]) -> PlayedGames:
    """Concatenate the played games of `seasons`. Raise `NotEnoughDataError` below `MIN_TRAINING_ROWS` rows."""
    by_season = [load_played_games(history.get_season_history(season)) for season in seasons]
    if sum(len(played.counts) for played in by_season) < MIN_TRAINING_ROWS:
        raise NotEnoughDataError(
            f"Projections of players for season {history.season} need box scores from two earlier seasons. "
            "Add them with `salad sync` or `salad import`."
        )

    # Side indices start at 0 in each season, so offset them by the sides of the earlier seasons.
    inputs = [played.inputs for played in by_season]
    skaters = []
    side_offset = 0
    for season_inputs in inputs:
        skaters.append(season_inputs.skaters.assign(side=season_inputs.skaters["side"] + side_offset))
        side_offset += len(season_inputs.teams)
    joined_inputs = PlayerInputs(
        skaters=pd.concat(skaters),
        skater_features=pd.concat(season_inputs.skater_features for season_inputs in inputs),
        teams=pd.concat(season_inputs.teams for season_inputs in inputs),
        team_features={
            name: pd.concat(season_inputs.team_features[name] for season_inputs in inputs)
            for name in TEAM_COUNTS
        },
    )
    return PlayedGames(joined_inputs, pd.concat(played.counts for played in by_season))
