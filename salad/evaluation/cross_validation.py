"""Leave-one-season-out cross-validation as in the article, with an optional holdout season."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.config.schema import Config
from salad.evaluation.metrics import MARKET, compute_paired_gap
from salad.evaluation.replay import compute_simple_baselines
from salad.models.ensembles import ENSEMBLES
from salad.numerics.losses import compute_log_losses
from salad.training.folds import FoldRunner
from salad.training.league_games import GameSource
from salad.training.schedule import Fold, build_held_out_folds
from salad.training.stored_dataset import select_seasons
from salad.training.trainer import build_dataset, fit_ensembles
from salad.training.workers import Workers
from salad.utils.errors import InputError, NotEnoughDataError

RANDOM_SPLITS = 100
TEST_SHARE = 0.1
FITTED_ENSEMBLES = list(ENSEMBLES[1:])  # the ensembles that are fitted, unlike the plain mean
GAME_COLUMNS = ["game_id", "season", "date", "home_win"]
log = logging.getLogger("salad")


def cross_validate(
    tables: GameSource,
    config: Config,
    requested_seasons: Sequence[int] | None,
    holdout: int | None,
    cache: Cache,
    workers: Workers,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scores of each sub-model, ensemble and baseline of `config`, and the out-of-fold predictions."""
    seasons = _select_cv_seasons(tables, requested_seasons, holdout)
    all_seasons = [*seasons, holdout] if holdout else seasons
    dataset = build_dataset(tables, all_seasons, config, cache, workers)
    games = dataset.games
    cv_rows = np.flatnonzero(games["season"] != holdout)
    folds = build_held_out_folds(games, cv_rows)
    if not folds:
        raise NotEnoughDataError("Cross-validation needs at least two seasons besides the first one stored.")
    holdout_folds = [Fold(cv_rows, np.flatnonzero(games["season"] == holdout))] if holdout else []
    fold_predictions = FoldRunner(dataset, config, cache, workers).predict_folds([*folds, *holdout_folds])

    first_layer = pd.concat(fold_predictions[: len(folds)])
    split_predictions = _predict_random_splits(config, first_layer, games, workers)
    forecasts = _add_ensemble_columns(first_layer, split_predictions.groupby(level=0).mean())
    if holdout:
        ensemble_predictions = fit_ensembles(config, first_layer, games).predict(fold_predictions[-1])[
            FITTED_ENSEMBLES
        ]
        forecasts = pd.concat([forecasts, _add_ensemble_columns(fold_predictions[-1], ensemble_predictions)])
    baselines = compute_simple_baselines(tables, games).join(games["elo"])[["home_win_rate", "elo", MARKET]]
    predictions = games[GAME_COLUMNS].join(forecasts, how="inner").join(baselines)
    models = [*forecasts.columns, *baselines.columns]

    is_holdout = predictions["season"] == holdout
    scores = _score_models(predictions[~is_holdout], models)
    split_outcomes = games["home_win"][split_predictions.index].to_numpy()
    for name in FITTED_ENSEMBLES:  # as in the article, the mean of the splits' scores
        scores.loc[name, "log_loss"] = compute_log_losses(split_predictions[name], split_outcomes).mean()
    if holdout:
        holdout_scores = _score_models(predictions[is_holdout], models)
        scores = scores.join(holdout_scores[["games", "log_loss"]].add_prefix("holdout_"))
    predictions.insert(1, "p_home", predictions["stack"].fillna(predictions["mean"]))
    return scores.query("games > 0").reset_index(names="model"), predictions.reset_index(drop=True)


def _select_cv_seasons(
    tables: GameSource, requested_seasons: Sequence[int] | None, holdout: int | None
) -> list[int]:
    """Return `requested_seasons` without the first stored season and `holdout`."""
    if holdout is not None and holdout not in tables.seasons:
        raise NotEnoughDataError(f"The holdout season {holdout} has no games.")
    earlier = [season for season in tables.seasons[1:] if holdout is None or season < holdout]
    seasons = [season for season in select_seasons(tables, requested_seasons, earlier) if season != holdout]
    if holdout is not None and any(season > holdout for season in seasons):
        raise InputError(f"The holdout season {holdout} must come after all of --seasons.")
    if tables.seasons[0] in seasons:
        log.warning("Season %d is the first one stored, so it only supplies history.", tables.seasons[0])
    return select_seasons(tables, None, [season for season in seasons if season != tables.seasons[0]])


def _add_ensemble_columns(first_layer: pd.DataFrame, ensemble_predictions: pd.DataFrame) -> pd.DataFrame:
    """Return `first_layer` with its row mean and the columns of `ensemble_predictions`."""
    return first_layer.assign(mean=first_layer.mean(axis=1)).join(ensemble_predictions)


def _predict_random_splits(
    config: Config, first_layer: pd.DataFrame, games: pd.DataFrame, workers: Workers
) -> pd.DataFrame:
    """Return the fitted ensembles' test predictions from every random split. A game can appear more than once."""
    splits = [(split,) for split in range(RANDOM_SPLITS)]
    shared = (config, first_layer, games)
    predictions_by_split = dict(
        workers.local.run_tasks(_predict_random_split, splits, "Scoring the ensembles", shared)
    )
    return pd.concat(predictions_by_split[split] for split in range(RANDOM_SPLITS))


def _predict_random_split(
    config: Config, first_layer: pd.DataFrame, games: pd.DataFrame, split: int
) -> pd.DataFrame:
    """Fit the ensembles to a random training split of `first_layer`, and predict the remaining `TEST_SHARE`."""
    test = first_layer.sample(frac=TEST_SHARE, random_state=np.random.default_rng([config.seed, split]))
    return fit_ensembles(config, first_layer.drop(test.index), games).predict(test)[FITTED_ENSEMBLES]


def _score_models(predictions: pd.DataFrame, models: list[str]) -> pd.DataFrame:
    """Return the log loss of each of `models` on all `predictions`, and its gap on those with a closing line."""
    home_win = predictions["home_win"]
    rows = []
    for model in models:
        p_home = predictions[model]
        gap = compute_paired_gap(p_home, predictions[MARKET], home_win)
        log_loss = compute_log_losses(p_home, home_win).mean()
        rows.append((p_home.count(), log_loss, gap.gap, gap.gap_low, gap.gap_high, gap.games))
    return pd.DataFrame(rows, models, ["games", "log_loss", "gap", "gap_low", "gap_high", "gap_games"])
