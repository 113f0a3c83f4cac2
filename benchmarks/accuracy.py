"""Evaluates player projections, ratings and in-game win probability from a stored backtest.

salad backtest --seasons 2011-2023 --players && python -m benchmarks.accuracy [--home DIR]
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import salad
from salad.data.store import OpenWorkspace, open_workspace
from salad.data.tables import Tables
from salad.evaluation.metrics import label_season_ranges
from salad.forecast.ratings import Ratings
from salad.forecast.win_probability import compute_win_probability
from salad.hockey.calendar import IDS_PER_SEASON
from salad.hockey.rules import REGULATION_SECONDS
from salad.numerics.losses import compute_log_losses

FIRST_HOLDOUT_SEASON = 2020
MIN_GAMES = 20


def compute_max_calibration_error(p: pd.Series, outcomes: pd.Series) -> float:
    """Return the maximum absolute mean of `outcomes - p` over the deciles of `p`."""
    return (outcomes - p).groupby(pd.qcut(p.rank(method="first"), 10), observed=True).mean().abs().max()


def evaluate_players(tables: Tables, projected: pd.DataFrame) -> pd.DataFrame:
    """Return the log loss, calibration error and RMSE of `projected`, from `FIRST_HOLDOUT_SEASON` on."""
    seasons = [season for season in tables.seasons if season >= FIRST_HOLDOUT_SEASON]
    key = ["game_id", "player_id"]
    rows = {}
    box_scores = tables.read_box_scores("skaters", seasons).merge(projected.filter(regex="^p_|_id$"), on=key)
    for name, outcomes in {
        "p_shots_over_2_5": box_scores["shots"] > 2,
        "p_goal": box_scores["goals"] > 0,
        "p_assist": box_scores["assists"] > 0,
    }.items():
        rows[name] = {
            "rows": len(box_scores),
            "log_loss": compute_log_losses(box_scores[name], outcomes).mean(),
            "worst_tenth": compute_max_calibration_error(box_scores[name], outcomes),
        }
    starts = (
        tables.read_box_scores("goalies", tables.seasons)
        .query("starter")
        .merge(tables.games[["game_id", "date"]])
        .sort_values("date")
    )
    starts["recent"] = starts.groupby("player_id")["saves"].transform(
        lambda saves: saves.shift().ewm(halflife=20).mean()
    )
    starts = (
        starts[starts["game_id"] // IDS_PER_SEASON >= FIRST_HOLDOUT_SEASON]
        .merge(projected[[*key, "saves"]], on=key, suffixes=("", "_projected"))
        .dropna(subset="recent")
    )
    for name, column in {"saves": "saves_projected", "saves, recent average": "recent"}.items():
        rows[name] = {"rows": len(starts), "error": np.sqrt(((starts[column] - starts["saves"]) ** 2).mean())}
    return pd.DataFrame(rows).T


def evaluate_ratings(workspace: OpenWorkspace, seasons: list[int]) -> pd.DataFrame:
    """Return the correlation of preseason ratings with five-on-five goal difference per game in `seasons`."""
    parts = []
    feature_config = salad.load_config().features
    for season in seasons:
        ratings = Ratings(
            workspace.tables,
            workspace.tables.games.query(f"season == {season}")["date"].min(),
            feature_config,
            workspace.cache,
        )
        games = ratings.history.load_summaries("skaters", since=season).dropna(subset="goals_5v5_for")
        margin = (
            (games["goals_5v5_for"] - games["goals_5v5_against"])
            .groupby(games["player_id"])
            .agg(["mean", "size"])
        )
        skaters = ratings.skaters.assign(
            as_of=ratings.day, is_defence=ratings.skaters["position"].eq("D"), season=season
        )
        skaters["roster.war"] = ratings.featurizer.get_family("roster").skater_ratings(skaters)[
            "forecast_rating"
        ]
        parts.append(skaters.join(margin[margin["size"] >= MIN_GAMES], on="player_id", how="inner"))
    rows = pd.concat(parts, ignore_index=True)
    groups = rows.groupby([label_season_ranges(rows["season"]), "is_defence"])
    return groups.apply(lambda group: group[["war", "roster.war"]].corrwith(group["mean"]))


def _read_play_features(tables: Tables, games: pd.DataFrame) -> pd.DataFrame:
    plays = tables.read("events", games["season"].unique()).merge(games[["game_id", "home_win", "playoff"]])
    overtime = np.where(plays["playoff"], "playoff overtime", "overtime")
    plays["stage"] = ("period " + plays["period"].astype(str)).where(plays["period"] <= 3, overtime)
    lead = (plays["event"].eq("goal") * np.where(plays["is_home"], 1, -1)).groupby(plays["game_id"]).cumsum()
    seconds_left = (REGULATION_SECONDS - plays["seconds"].astype(float)).clip(lower=0) + 30
    return plays.assign(lead=lead, periods_left=seconds_left / 1200, safety=lead * 30 / np.sqrt(seconds_left))


def evaluate_win_probability(tables: Tables, predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the log loss by period, and that of a logistic baseline fitted on the five previous seasons."""
    all_games = predictions.merge(tables.games[["game_id", "playoff"]])
    games = all_games[all_games["season"] >= FIRST_HOLDOUT_SEASON]
    earlier = _read_play_features(
        tables, all_games[all_games["season"].between(FIRST_HOLDOUT_SEASON - 5, FIRST_HOLDOUT_SEASON - 1)]
    )
    plays = _read_play_features(tables, games)
    inputs = ["lead", "periods_left", "safety"]
    plays["p"] = compute_win_probability(plays, games)
    rows = {
        "all": {
            "games": len(games),
            "worst_tenth": compute_max_calibration_error(plays["p"], plays["home_win"]),
        }
    }
    for stage, group in plays.groupby("stage"):
        training_plays = earlier[earlier["stage"] == stage]
        baseline = (
            LogisticRegression()
            .fit(training_plays[inputs], training_plays["home_win"])
            .predict_proba(group[inputs])[:, 1]
        )
        losses = [
            compute_log_losses(np.clip(p, 1e-6, 1 - 1e-6), group["home_win"]).mean()
            for p in (group["p"], baseline)
        ]
        rows[stage] = {"games": group["game_id"].nunique(), "log_loss": losses[0], "logistic": losses[1]}
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home")
    with open_workspace(parser.parse_args().home) as workspace:
        run = salad.load_run("last", workspace.root)
        seasons = sorted(run.predictions["season"].unique().tolist())
        for table in (
            evaluate_players(workspace.tables, run.table("players")),
            evaluate_ratings(workspace, seasons),
            evaluate_win_probability(workspace.tables, run.predictions),
        ):
            print(table.round(4).to_string(na_rep=""), end="\n\n")


if __name__ == "__main__":
    main()
