"""Measures the fraction of a planted feature's gain that the stack recovers, when it is added as the manual shows.

    python -m benchmarks.planted [--home DIR] [--config default] [--seasons 2011-2019] [--seeds 5] [--sub-model]

The feature is simulated: noise, shifted a little toward each game's winner. The best use of it is known exactly,
so the stack's gain can be compared with the optimum. With `--sub-model`, only a new ridge sees the feature, and the
table also has the cost of a new ridge that sees only noise.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import salad
from salad.cache import Cache
from salad.data.store import open_workspace
from salad.data.tables import Tables
from salad.evaluation.replay import Replay
from salad.hockey.calendar import parse_seasons
from salad.hockey.games import split_into_sides
from salad.numerics.losses import compute_log_losses
from salad.training.workers import Workers

PLANTED_GAIN = 0.002  # in log loss
RESULT_VARIANCE = 0.24  # of a win or a loss, given a typical forecast


def simulate_planted_feature(games: pd.DataFrame, planted_gain: float, seed: int) -> pd.Series:
    """Simulate a feature by `game_id` that is exactly the log odds to add to any forecast that has not seen it.

    That holds for a normal variable whose mean is half its variance for a home win, and minus that for a loss.
    """
    variance = 2 * planted_gain / RESULT_VARIANCE
    means = np.where(games["home_score"] > games["away_score"], variance / 2, -variance / 2)
    return pd.Series(np.random.default_rng(seed).normal(means, np.sqrt(variance)), games["game_id"])


def measure_gains(
    tables: Tables,
    preset: str,
    seasons: list[int],
    seeds: int,
    planted_gain: float,
    cache: Cache,
    workers: Workers,
    as_sub_model: bool = False,
) -> pd.DataFrame:
    """Return, for each seed, the planted feature's `possible` gain, the `stack`'s, and the stack's `share` of it.

    If `as_sub_model`, the possible gain is that of the new sub-model alone, and there is also a `noise_cost`.
    """

    def predict_games(overrides: dict) -> pd.DataFrame:
        config = salad.load_config(preset, overrides)
        return Replay(tables, config, seasons, cache, workers).predict_with_actual_lineups()

    baseline = predict_games({})["p_home"]
    games = tables.games.set_index("game_id").loc[baseline.index]
    home_win = (games["home_score"] > games["away_score"]).astype(int)

    def compute_gain(p_home: pd.Series) -> float:
        return (compute_log_losses(baseline, home_win) - compute_log_losses(p_home, home_win)).mean()

    rows = []
    for seed in range(seeds):
        planted_logits = simulate_planted_feature(tables.games, planted_gain, seed)
        teams = split_into_sides(tables.games)
        teams["planted"] = teams["game_id"].map(planted_logits) * np.where(teams["is_home"], 0.5, -0.5)
        teams["noise"] = np.random.default_rng([seed, 1]).normal(size=len(teams))
        with TemporaryDirectory() as temporary_directory:
            file = Path(temporary_directory) / "planted.csv"
            teams[["game_id", "team", "planted", "noise"]].to_csv(file, index=False)
            overrides: dict = {"features.files": [file]}
            if as_sub_model:
                overrides["models.new"] = {"kind": "ridge", "set": "new"}
                forecasts = predict_games(overrides | {"sets.new": ["key", "diff.extra.planted"]})
                with_noise = predict_games(overrides | {"sets.new": ["diff.extra.noise"]})["p_home"]
                row = {"noise_cost": -compute_gain(with_noise), "possible": compute_gain(forecasts["new"])}
            else:
                forecasts = predict_games(overrides | {"sets.key": ["key", "diff.extra.planted"]})
                row = {"possible": compute_gain(expit(logit(baseline) + planted_logits[baseline.index]))}
        rows.append({"seed": seed, **row, "stack": compute_gain(forecasts["p_home"])})
    table = pd.DataFrame(rows).set_index("seed")
    return table.assign(share=table["stack"] / table["possible"])


def main() -> None:
    """Print the planted feature's gains for the command line's config and seasons."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--home", type=Path, help="a workspace with the real tables")
    parser.add_argument("--config", default="default")
    parser.add_argument("--seasons", default="2011-2019")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--sub-model", action="store_true", help="give the feature to a new sub-model only")
    options = parser.parse_args()
    seasons = parse_seasons(options.seasons) or []
    with open_workspace(options.home) as workspace:
        table = measure_gains(
            workspace.tables,
            options.config,
            seasons,
            options.seeds,
            PLANTED_GAIN,
            workspace.cache,
            Workers(),
            options.sub_model,
        )
    print(table.round({"noise_cost": 6, "possible": 5, "stack": 5, "share": 2}).to_string())


if __name__ == "__main__":
    main()
