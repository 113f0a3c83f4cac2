"""The model that forecasts use, which is kept in the workspace and retrained when it is out of date."""

import logging
from contextlib import nullcontext
from typing import NamedTuple

import pandas as pd

from salad.cache import load_with_checksum, save_with_checksum
from salad.config.loading import ConfigSource, Overrides
from salad.config.schema import Config
from salad.config.settings import load_workspace_config
from salad.data.store import OpenWorkspace, open_workspace, resolve_day
from salad.hockey import calendar
from salad.hockey.calendar import Day, get_season
from salad.models.totals import TotalsModel
from salad.training.model_files import get_model_path, prune_models, read_model_metadata, write_model_metadata
from salad.training.schedule import Period
from salad.training.trainer import Trainer, WinnerModel
from salad.training.workers import Workers
from salad.utils.hashing import get_library_versions
from salad.utils.workspace import Home

MIN_RELIABLE_TRAINING_GAMES = 3000  # a model of two seasons only matches the market
log = logging.getLogger("salad")


class StoredModel(NamedTuple):
    """The two fitted models that a night's forecast needs: the ensemble for the winner, and the totals model."""

    winner: WinnerModel
    totals: TotalsModel


def load_or_train_model(
    workspace: OpenWorkspace, config: Config, day: pd.Timestamp, workers: Workers
) -> tuple[StoredModel, dict]:
    """Return the model for `day` under the refit schedule of `config`, and its metadata.

    The model is trained and stored unless `workspace` has one with the same training data, config and code.
    A read-only workspace stores nothing.
    """
    period = Period.from_date(config, get_season(day, workspace.tables.calendar), day)
    is_writable = not workspace.is_read_only
    with workspace.lock("train") if is_writable else nullcontext():
        trainer = Trainer.from_tables(period, workspace.tables, config, workspace.cache, workers)
        path = get_model_path(workspace, trainer.get_model_key(period))
        model = load_with_checksum(path)
        metadata = read_model_metadata(path)
        if model is None or metadata is None:
            log.info("Training the %s model for season %d.", config.name, period.season)
            model = StoredModel(trainer.fit_winner_model(period), trainer.fit_totals_model(period))
            metadata = _build_model_metadata(trainer, period, key=path.stem)
            if is_writable:
                save_with_checksum(path, model)
                write_model_metadata(path, metadata)
        if is_writable:
            path.touch()  # marks it as the model used most recently
            prune_models(workspace)
    if metadata["games"] < MIN_RELIABLE_TRAINING_GAMES and not workspace.tables.simulated:
        log.warning(
            "The model has learned from only %d games, too few to trust an edge. `salad sync` adds seasons.",
            metadata["games"],
        )
    return model, metadata | {"config": config.name}  # configs of two names can share a model


def train(
    config: ConfigSource | None = None,
    day: Day = None,
    overrides: Overrides = None,
    home: Home = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Fit and store the model that forecasts use, unless an up-to-date one is stored.

    Parameters
    ----------
    config : str, Path or Config, optional
        A preset name, a YAML file or a `Config`. By default, the config in `settings`.
    day : str or date, optional
        The forecast date that the model is for. By default, today.
    overrides : mapping or sequence of str, optional
        Config values to replace, as in `load_config`.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.
    jobs : int, optional
        Number of worker processes. By default, one per core, up to 4.
    scheduler : str, optional
        Address of a Dask scheduler on which to fit the sub-models.

    Returns
    -------
    DataFrame
        One row: `config`, `model` (its key), `season`, `games`, `trained_through` and `trained_utc`.

    Examples
    --------
    >>> salad.train("lean", jobs=1)["config"].tolist()
    ['lean']
    """
    loaded_config = load_workspace_config(config, overrides, home)
    with open_workspace(home) as workspace:
        forecast_day = resolve_day(workspace.tables, day)
        _, metadata = load_or_train_model(workspace, loaded_config, forecast_day, Workers(jobs, scheduler))
    return pd.DataFrame([metadata]).drop(columns=["format_version", "libraries"], errors="ignore")


def _build_model_metadata(trainer: Trainer, period: Period, key: str) -> dict:
    """Return the metadata of the model that `trainer` has fitted for `period`."""
    training_games = trainer.games.iloc[trainer.schedule.get_training_rows(period)]
    return {
        "config": trainer.config.name,
        "model": key,
        "season": period.season,
        "games": len(training_games),
        "trained_through": f"{training_games['date'].max():%Y-%m-%d}",
        "trained_utc": f"{calendar.now():%Y-%m-%d %H:%M}",
        "libraries": get_library_versions(),
    }
