"""Measures the accuracy of projected lineups, and their cost in log loss against actual lineups.

python -m benchmarks.lineups [--home DIR] [--seasons 2011-2023] [--config default]
"""

import argparse

import numpy as np
import pandas as pd

import salad
from salad.data.store import open_workspace
from salad.features.history import History
from salad.features.lineups import read_actual_lineups
from salad.features.matrix import select_fixtures
from salad.features.projected import LineupProjector
from salad.hockey.calendar import IDS_PER_SERIES, PLAYOFF, get_game_type, get_series_id, parse_seasons
from salad.hockey.games import SIDE_KEY, split_into_sides
from salad.hockey.rules import SKATERS_DRESSED
from salad.utils.workspace import Home

LAST_TUNED_SEASON = 2019
MIN_PROBABILITY = 0.02  # the floor in the log loss, since a starter may not be a candidate
PLAYER = [*SIDE_KEY, "player_id"]


def compute_lineup_accuracy(history: History) -> dict[str, float]:
    """Return the scores of the projected lineups of `history.season`, and the recall of the previous game's."""
    games = select_fixtures(
        history.tables, history.tables.games.query("season == @history.season")["game_id"]
    )
    actual = read_actual_lineups(history.tables, games)
    projected = LineupProjector(history)(games)
    teams = split_into_sides(games)
    window = history.teams.before(teams["team"], teams["as_of"])
    last_games = teams[[*SIDE_KEY, "team"]].assign(last=window.latest(window.rows["game_id"]))
    shares = {}
    for kind, slot_count in {"skaters": SKATERS_DRESSED, "goalies": 1}.items():
        played = getattr(actual, kind)[PLAYER]
        most_probable = (
            getattr(projected, kind).sort_values("chance", ascending=False).groupby(SIDE_KEY).head(slot_count)
        )
        earlier = getattr(history, kind).rows
        if kind == "goalies":
            earlier = earlier[earlier["starter"]]
        repeated = last_games.merge(
            earlier[["game_id", "team", "player_id"]].rename(columns={"game_id": "last"})
        )
        shares[f"{kind}, projected"] = len(played.merge(most_probable)) / len(played)
        shares[f"{kind}, as last game"] = len(played.merge(repeated)) / len(played)
    p_starter = actual.goalies[PLAYER].merge(projected.goalies, how="left")["chance"].fillna(0)
    skaters = actual.skaters.merge(projected.skaters, on=PLAYER, how="outer").filter(like="chance").fillna(0)
    return shares | {
        "goalies, log loss": -np.log(p_starter.clip(MIN_PROBABILITY)).mean(),
        "skaters, squared error": ((skaters["chance_x"] - skaters["chance_y"]) ** 2).sum() / len(p_starter),
        "lineups": len(p_starter),
    }


def compare_lineup_kinds(config: str, seasons: list[int], home: Home) -> pd.DataFrame:
    """Return each game's kind, and the difference and log losses of its projected and actual forecasts."""
    puck_drop = salad.backtest(config, seasons, "actual", home=home).predictions.set_index("game_id")
    morning = salad.backtest(config, seasons, "projected", home=home).predictions.set_index("game_id")
    game_ids = puck_drop.index.to_series()
    is_playoff = get_game_type(game_ids) == PLAYOFF
    is_first_round = get_series_id(game_ids) // IDS_PER_SERIES % 10 == 1
    is_opener = is_playoff & is_first_round & (game_ids % IDS_PER_SERIES == 1)
    games = puck_drop[["season"]].assign(
        kind=np.select([is_opener, is_playoff], ["first-round opener", "other playoff"], "regular season"),
        points_apart=100 * (morning["p_home"] - puck_drop["p_home"]).abs(),
    )
    for name, forecasts in {"morning": morning, "puck_drop": puck_drop}.items():
        p_result = forecasts["p_home"].where(forecasts["home_win"] == 1, 1 - forecasts["p_home"])
        games[f"log_loss_{name}"] = -np.log(p_result)
    return games


def _label_periods(seasons: pd.Series) -> np.ndarray:
    """Label each of `seasons` as `tuned` or `later`."""
    return np.where(seasons <= LAST_TUNED_SEASON, "tuned", "later")


def main() -> None:
    """Print the lineup accuracy, then the comparison of projected and actual forecasts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home")
    parser.add_argument("--seasons", default="2011-2023")
    parser.add_argument("--config", default="default")
    options = parser.parse_args()
    seasons = parse_seasons(options.seasons)
    feature_config = salad.load_config(options.config).features
    with open_workspace(options.home) as workspace:
        histories = (History(workspace.tables, season, feature_config, workspace.cache) for season in seasons)
        shares = pd.DataFrame(map(compute_lineup_accuracy, histories), seasons)
    weights = shares.pop("lineups")
    periods = _label_periods(shares.index)
    by_period = shares.mul(weights, axis=0).groupby(periods).sum().div(weights.groupby(periods).sum(), axis=0)
    print(pd.concat([shares, by_period]).to_string(float_format="{:.4f}".format))

    games = compare_lineup_kinds(options.config, seasons, options.home)
    scores = games.drop(columns=["season", "kind"])
    for groups in (games["kind"], _label_periods(games["season"]), np.full(len(games), "all")):
        table = scores.groupby(groups).mean().assign(games=scores.groupby(groups).size())
        print(f"\n{table.to_string(float_format='{:.5f}'.format)}")


if __name__ == "__main__":
    main()
