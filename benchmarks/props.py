"""Bets on players against simulated books: expected and realised returns, and the run time of a slate with props.

    python -m benchmarks.props [--seeds 5] [--home DIR --date 2024-01-13]

The first part uses simulated leagues. With `--home`, a workspace of real tables is copied, gets simulated prices for
one night, and is timed.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit

import salad
from benchmarks import measure
from salad.config.loading import ConfigSource
from salad.data.odds.prices import fair_american
from salad.data.store import Store
from salad.data.tables import Tables
from salad.utils.workspace import Workspace

LINES = {"shots": 1.5, "points": 0.5, "assists": 0.5, "goals": 0.5}
MARGIN_LOGITS = 0.134  # 6.7% at even odds. Real books shift both sides by about the same logit
BOOK_ERROR = 0.1  # in the log of a player's rate
PRIOR_COUNTS = {"is_home": 1, "player_id": 15, "team": 150, "opponent": 100}
SLATE_PRICES = 3000


def _compute_relative_rate(
    counts: pd.Series, expected: pd.Series, skaters: pd.DataFrame, keys: list[str]
) -> pd.Series:
    """Return how each row's group did against what was `expected` in its other games, shrunk toward 1."""
    group = [skaters[key] for key in keys]
    in_this_game = [*group, skaters["game_id"]]

    def sum_other_games(values: pd.Series) -> pd.Series:
        return values.groupby(group).transform("sum") - values.groupby(in_this_game).transform("sum")

    prior = PRIOR_COUNTS[keys[-1]]
    return (sum_other_games(counts) + prior) / (sum_other_games(expected) + prior)


def _estimate_book_rates(skaters: pd.DataFrame, statistic: str) -> pd.Series:
    """Return each skater's expected count, from his season's usual ice time and the counts of all other games."""
    counts = skaters[statistic].astype(float)
    usual_time = skaters.groupby(["season", "player_id"])["toi_seconds"].transform("mean").astype(float)
    is_defence = skaters["position"].eq("D")
    per_second = counts.groupby(is_defence).transform("sum") / usual_time.groupby(is_defence).transform("sum")
    rates = usual_time * per_second
    for keys in (["is_home"], ["player_id"], ["season", "team"], ["season", "opponent"]):
        rates = rates * _compute_relative_rate(counts, rates, skaters, keys)
    return rates


def simulate_prices(tables: Tables, season: int, seed: int, book: str = "simulated") -> pd.DataFrame:
    """Return a season's sheet of closing prices from a noisy book that is about as good as the model, as real ones are.

    It knows more than the model can, and its noise takes that lead away.
    """
    rng = np.random.default_rng(seed)
    games = tables.games[["game_id", "season", "date", "home", "away"]]
    all_skaters = tables.read("skaters").merge(games)
    all_skaters["points"] = all_skaters["goals"] + all_skaters["assists"]
    all_skaters["team"] = all_skaters["home"].where(all_skaters["is_home"], all_skaters["away"])
    all_skaters["opponent"] = all_skaters["away"].where(all_skaters["is_home"], all_skaters["home"])
    skaters = all_skaters[all_skaters["season"].eq(season)]
    sheets = []
    for statistic, line in LINES.items():
        rate = _estimate_book_rates(all_skaters, statistic)[skaters.index]
        p_over = stats.poisson.sf(line, rate * rng.lognormal(0, BOOK_ERROR, len(rate))).clip(0.02, 0.9)
        offers = skaters[["date", "player_id"]].assign(
            market=statistic,
            line=line,
            over=fair_american(expit(logit(p_over) + MARGIN_LOGITS)).round(),
            under=fair_american(expit(MARGIN_LOGITS - logit(p_over))).round(),
            book=book,
        )
        sheets.append(offers)
    return pd.concat(sheets)


def import_sheet(sheet: pd.DataFrame, home: Path) -> None:
    """Import a sheet of prices as a user would, from a file."""
    with TemporaryDirectory() as directory:
        file = Path(directory) / "simulated props.csv"
        sheet.to_csv(file, index=False)
        salad.import_odds(file, home, timing="close")


def backtest_props(tables: Tables, config: ConfigSource, seed: int, home: Path) -> pd.DataFrame:
    """Backtest a simulated league's last season against a noisy book, and return a row for each player market."""
    Store(Workspace(home)).update(lambda _: tables)
    season = tables.seasons[-1]
    import_sheet(simulate_prices(tables, season, seed), home)
    uncapped = {"stakes": {"game_cap": 1, "night_cap": 1}}
    run = salad.backtest(config, [season], overrides=uncapped, home=home, jobs=1, players=True)
    bets = run.table("bets").query("staking == 'flat' and market != 'games'")
    scores = run.table("markets")[["market", "gap", "blend_gap"]]
    return bets[["market", "bets", "claimed", "return", "return_low", "return_high"]].merge(scores)


def time_slate(real_home: Path, date: str) -> None:
    """Print the seconds of each command on a real night, before and after it gets simulated players' prices."""
    with TemporaryDirectory() as directory:
        home = shutil.copytree(real_home, Path(directory) / "home")

        def measure_seconds(command: str) -> float:
            costs = [measure.salad(command, "--offline", "--date", date, "--home", home) for _ in range(4)]
            return float(np.median([cost.seconds for cost in costs[1:]]))

        commands = ("forecast", "players")
        baseline_seconds = {command: measure_seconds(command) for command in commands}
        tables = salad.load_tables(home)
        season = tables.games["season"][tables.games["date"].eq(date)].iloc[0]
        books = pd.concat(simulate_prices(tables, season, seed, f"book{seed}") for seed in range(3))
        night = books[books["date"].eq(date)].head(SLATE_PRICES)
        import_sheet(night, home)
        for command in commands:
            seconds = measure_seconds(command)
            print(
                f"{command}: {baseline_seconds[command]:.1f} s, and {seconds:.1f} s with {len(night):,} offers"
            )


def main() -> None:
    """Run the parts that the command line asks for."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--home", type=Path, help="a workspace with the real tables")
    parser.add_argument("--date", default="2024-01-13")
    options = parser.parse_args()
    for seed in range(options.seeds):
        tables = salad.simulate_league(seasons=4, teams=16, games_per_team=82, seed=seed).tables
        with TemporaryDirectory() as home:
            print(backtest_props(tables, "lean", seed, Path(home)).round(4).to_string(index=False))
    if options.home:
        time_slate(options.home, options.date)


if __name__ == "__main__":
    main()
