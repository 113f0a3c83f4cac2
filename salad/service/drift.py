"""Finds the model's inputs that have left their training range."""

import pandas as pd

from salad.config.schema import Config
from salad.data.store import OpenWorkspace
from salad.hockey.calendar import get_season
from salad.training.schedule import Period
from salad.training.trainer import Trainer
from salad.training.workers import Workers

RECENT_GAMES = 30
MIN_RECENT_GAMES = 10
MAX_TRAINING_MISSING_SHARE = 0.05  # a feature that is missing more often than this may be missing now


def measure_drift(workspace: OpenWorkspace, config: Config, day: pd.Timestamp) -> pd.Series:
    """Return `compute_out_of_range_shares` for the season's last games before `day`. It is empty if they are few."""
    tables = workspace.tables
    season = get_season(day, tables.calendar)
    if (tables.games["season"].eq(season) & (tables.games["date"] < day)).sum() < MIN_RECENT_GAMES:
        return pd.Series(dtype=float)
    trainer = Trainer.from_tables(Period(season, day), tables, config, workspace.cache, Workers(1))
    columns = sorted(trainer.runner.get_used_columns(config.models))
    training_rows = trainer.schedule.get_training_rows(Period.from_date(config, season, day))
    is_played = trainer.games["season"].eq(season) & (trainer.games["date"] < day)
    recent_rows = is_played.to_numpy().nonzero()[0][-RECENT_GAMES:]
    return compute_out_of_range_shares(
        trainer.dataset.get_features(columns, training_rows),
        trainer.dataset.get_features(columns, recent_rows),
    )


def compute_out_of_range_shares(training: pd.DataFrame, recent: pd.DataFrame) -> pd.Series:
    """Return, for each feature, the share of `recent` rows outside the range of `training` or newly missing."""
    is_outside = recent.lt(training.min()) | recent.gt(training.max())
    is_newly_missing = recent.isna() & (training.isna().mean() <= MAX_TRAINING_MISSING_SHARE)
    return (is_outside | is_newly_missing).mean()
