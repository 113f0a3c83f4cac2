"""Grades the score markets built on a file of win probabilities, and times scores and the season simulation.

python -m benchmarks.scores_and_season predictions.csv --home DIR
"""

import argparse
import time

import pandas as pd

from benchmarks.score_checks import evaluate_scores
from salad.data.store import load_tables
from salad.forecast.season import simulate_season
from salad.hockey.standings import get_divisions
from salad.markets.grid import score_markets

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", help="a CSV with game_id and p_home, as `salad backtest` writes")
    parser.add_argument("--home")
    options = parser.parse_args()
    tables = load_tables(options.home)
    games = pd.read_csv(options.predictions)
    print(evaluate_scores(tables, games).round(4).to_string(index=False), end="\n\n")

    season = tables.seasons[-1]
    equal_strengths = pd.Series(0.0, list(get_divisions(season)))
    for job, run in {
        "Scores of 12 games": lambda: score_markets(tables, games.tail(12)),
        f"Scores of {len(games):,} games": lambda: score_markets(tables, games),
        "100,000 whole seasons": lambda: simulate_season(tables, f"{season}-09-01", equal_strengths, 0.15),
    }.items():
        start = time.process_time()
        run()
        print(f"{job}: {time.process_time() - start:.2f} CPU seconds")
