"""Supplies `betting` with the replays of earlier seasons that the blend weight is fitted on."""

import pandas as pd

from salad.betting.record import estimate_model_weight
from salad.config.schema import Config
from salad.data.store import OpenWorkspace
from salad.evaluation.replay import select_blend_training_games
from salad.training.workers import Workers
from salad.utils.hashing import hash_module_code, hash_values


def load_blend_weight(
    workspace: OpenWorkspace, config: Config, model_key: str, season: int, day: pd.Timestamp, workers: Workers
) -> float:
    """Return the model's weight in the moneyline blend on `day`, from morning replays and issued forecasts."""
    replayed = _load_replayed_evidence(workspace, config, model_key, season, workers)
    return estimate_model_weight(workspace, config.name, day, replayed)


def _load_replayed_evidence(
    workspace: OpenWorkspace, config: Config, model_key: str, season: int, workers: Workers
) -> pd.DataFrame:
    """Return the graded morning replays of the untuned seasons before `season`, from the cache if possible."""
    tables = workspace.tables

    def run_replay() -> pd.DataFrame:
        games = select_blend_training_games(tables, season)
        if games.empty:
            return games
        from salad.evaluation.replay import Replay  # slow to import, and needed once a season

        seasons = games["season"].unique().tolist()
        return Replay(tables, config, seasons, workspace.cache, workers).grade_games(games)

    earlier_seasons = [other for other in tables.list_seasons("book_prices") if other < season]
    prices = [tables.parts["book_prices", other].digest for other in earlier_seasons]
    key = hash_values(
        "evidence",
        model_key,
        season,
        prices,
        tables.compute_fingerprint(season - 1),
        hash_module_code(__name__),
    )
    return workspace.cache.fetch(key, run_replay)
