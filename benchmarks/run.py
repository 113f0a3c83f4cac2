"""Times Salad's stages, sub-models and commands on real tables, with peak memory and beside their peers.

    python -m benchmarks.run TABLES [--only PART ...] [--home DIR] [--autogluon PYTHON]

The peers are not dependencies: `python-glmnet` must be importable, and AutoGluon needs an environment of its own.
"""

import argparse
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

import salad as api
from benchmarks import peers
from benchmarks.measure import Cost, measure, salad
from salad.cache import Cache
from salad.data.store import Store
from salad.data.tables import Tables
from salad.evaluation.metrics import MARKET, compute_paired_gap
from salad.features.config import select_columns
from salad.models.pipeline import ScalerImputer
from salad.numerics.losses import compute_log_losses
from salad.training.schedule import Period
from salad.training.trainer import Trainer
from salad.training.workers import Workers
from salad.utils.workspace import Workspace

SEASONS = "2011-2023"
DAY = "2024-01-13"
BUILD_MATRIX = "import sys, salad; salad.clear_cache(sys.argv[1]); salad.feature_matrix(home=sys.argv[1])"
Results = Iterator[tuple[str, Cost | str]]


class Benchmarks:
    """The parts of the benchmark. Each yields labelled costs or remarks, from one scratch workspace."""

    def __init__(self, tables: Path, home: Path, autogluon: str | None) -> None:
        self.tables = tables
        self.home = home
        self.autogluon = autogluon

    def run_command(self, *arguments: object) -> Cost:
        """Run a command in the scratch workspace, and return what it cost."""
        return salad(*arguments, "--home", self.home)

    def measure_features(self) -> Results:
        """Measure building the full feature matrix with an empty cache."""
        yield "The whole feature matrix, cold", measure(sys.executable, "-c", BUILD_MATRIX, self.home)

    def measure_backtest(self) -> Results:
        """Measure a backtest with an empty cache, with a warm cache, and with one sub-model changed."""
        api.clear_cache(self.home)
        command = ("backtest", "--seasons", SEASONS)
        yield "backtest, cold", self.run_command(*command)
        yield "  its stages", str(api.load_run("last", self.home).record["times"])
        yield "backtest, again", self.run_command(*command)
        yield (
            "backtest, one linear sub-model changed",
            self.run_command(*command, "--set", "models.logistic_a.l1_ratio=0.6"),
        )

    def measure_commands(self) -> Results:
        """Measure each common command once."""
        yield "--help", salad("--help")
        yield "import", salad("import", self.tables, "--home", mkdtemp(dir=self.home))
        for command in (
            ["status"],
            ["runs"],
            ["record"],
            ["export", self.home / "export"],
            ["features", "key"],
        ):
            yield str(command[0]), self.run_command(*command)
        for name in ("train", "ratings", "simulate"):
            yield name, self.run_command(name, "--date", DAY)
        yield "shots map", self.run_command("shots", "map", "--out", self.home / "map.png")

    def measure_new_night(self) -> Results:
        """Measure a forecast after one day of games is added to a trained workspace."""
        home = Path(mkdtemp(dir=self.home))
        full = api.load_tables(self.home)
        day = pd.Timestamp(DAY)
        (home / "cache").symlink_to((self.home / "cache").resolve())
        for night in (day - pd.Timedelta(days=1), day):
            played = full.games["game_id"][full.games["date"] < night]
            season = full.seasons[-1]
            frames = {name: full.read(name, [season]) for name in ("games", "skaters", "goalies", "events")}
            earlier = Tables({key: part for key, part in full.parts.items() if key[1] != season})
            known = {name: rows[rows["game_id"].isin(played)] for name, rows in frames.items()}
            tables = earlier.merge_frames(known | {"schedule": full.calendar[full.calendar["date"] >= night]})
            Store(Workspace(home)).update(lambda _, tables=tables: tables)
            cost = salad("forecast", "--offline", "--date", f"{night:%Y-%m-%d}", "--home", home)
        yield "forecast, a new night", cost

    def measure_demo(self) -> Results:
        """Measure `salad demo` in an empty workspace."""
        yield "demo", salad("demo", "--home", mkdtemp(dir=self.home))

    def _build_trainer(self) -> Trainer:
        tables = api.load_tables(self.home)
        cache = Cache.from_workspace(Workspace(self.home))
        return Trainer.from_tables(
            Period(tables.seasons[-1] + 1), tables, api.load_config(), cache, Workers()
        )

    def _select_features(self, trainer: Trainer, feature_set: str) -> pd.DataFrame:
        names = select_columns(trainer.dataset.columns, trainer.config.get_patterns(feature_set), feature_set)
        return trainer.dataset.get_features(names)

    def measure_sub_models(self) -> Results:
        """Measure one fit of each sub-model on the largest fold. Memory is traced by `tracemalloc`."""
        trainer = self._build_trainer()
        train = list(trainer.schedule.folds.values())[-1].train
        for name, spec in trainer.runner.specs.items():
            X = self._select_features(trainer, trainer.config.models[name].set).to_numpy()[train]
            spec.fit(X[:500], trainer.games.iloc[train[:500]])  # imports and compiles
            tracemalloc.start()
            started = time.perf_counter()
            cpu_before = time.process_time()
            spec.fit(X, trainer.games.iloc[train])
            cost = Cost(
                time.perf_counter() - started,
                time.process_time() - cpu_before,
                tracemalloc.get_traced_memory()[1] / 1e9,
            )
            tracemalloc.stop()
            yield f"{name}, {len(train):,} games", cost

    def measure_peers(self) -> Results:
        """Compare the bagged lasso with glmnet, and the network with Keras."""
        trainer = self._build_trainer()
        rows = trainer.schedule.get_training_rows(Period(2015))
        y = trainer.games["home_win"].to_numpy()[rows]
        X = {
            name: ScalerImputer().fit_transform(self._select_features(trainer, name).to_numpy()[rows])
            for name in ("team", "team_roster")
        }
        for tolerance in (1e-7, 1e-8):
            lasso = find_spec("glmnet") and peers.compare_lasso_with_glmnet(X["team"], y, 100, tolerance)
            yield f"Bagged lasso against glmnet at {tolerance:g}", str(lasso or "skipped: no glmnet")
        yield "Network against Keras fit", str(peers.compare_network_with_keras(X["team_roster"], y, 50))

    def measure_autogluon_peer(self) -> Results:
        """Run AutoGluon on the folds of the stored cold backtest, with twice its duration as the budget."""
        if not self.autogluon:
            yield "AutoGluon", "skipped: pass --autogluon"
            return
        runs = api.list_runs(self.home).query(
            "config == 'default' and seasons == @SEASONS and lineups == 'actual'"
        )
        cold = api.load_run(runs.sort_values("seconds")["run"].iloc[-1], self.home)
        trainer = self._build_trainer()
        games = self._select_features(trainer, "team_roster").join(trainer.games[["game_id", "home_win"]])
        folds = [
            games.iloc[rows].assign(fold=period.season, is_test=rows is fold.test)
            for period, fold in trainer.schedule.folds.items()
            if period.season in set(cold.predictions["season"])
            for rows in (fold.train, fold.test)
        ]
        pd.concat(folds).to_parquet(self.home / "folds.parquet", index=False)
        script = Path(__file__).with_name("autogluon_peer.py")
        out = self.home / "peer.csv"
        budget = 2 * cold.record["seconds"]
        yield (
            f"AutoGluon, allowed {budget:.0f} s",
            measure(self.autogluon, script, self.home / "folds.parquet", budget, out),
        )
        both = cold.predictions.merge(pd.read_csv(out)).dropna(subset=MARKET)
        losses = {
            name: round(compute_log_losses(both[name], both["home_win"]).mean(), 4)
            for name in ("p_home", "peer")
        }
        yield "  log loss", f"{losses}, {compute_paired_gap(both['p_home'], both['peer'], both['home_win'])}"

    def measure_paper(self) -> Results:
        """Measure cross-validation of the `paper` preset."""
        yield (
            "cv of paper",
            self.run_command("cv", "--config", "paper", "--seasons", "2008-2015", "--holdout", 2016),
        )
        yield "  scores", "\n" + api.load_run("paper", self.home).scores.round(4).to_string()

    def measure_scaling(self) -> Results:
        """Measure backtests of a small and a large simulated league."""
        for teams, games_per_team in ((8, 48), (32, 120)):
            home = Path(mkdtemp(dir=self.home))
            league = api.simulate_league(5, teams, games_per_team)
            Store(Workspace(home)).update(lambda _, league=league: league.tables)
            yield f"backtest of {len(league.games):,} simulated games", salad("backtest", "--home", home)


PARTS = (
    "backtest",
    "features",
    "new_night",
    "commands",
    "demo",
    "sub_models",
    "peers",
    "scaling",
    "autogluon_peer",
    "paper",
)


def main() -> None:
    """Run the parts that the command line asks for."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", type=Path, help="a directory that `salad import` reads")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--home", type=Path, help="a scratch workspace, whose cache gets cleared")
    parser.add_argument("--autogluon", help="the Python of an environment with autogluon.tabular")
    options = parser.parse_args()
    benchmarks = Benchmarks(options.tables, options.home or Path(mkdtemp()), options.autogluon)
    api.import_tables(options.tables, benchmarks.home)
    for part in options.only:
        results: Callable[[], Results] = getattr(benchmarks, f"measure_{part}")
        for label, result in results():
            if isinstance(result, Cost):
                result = f"{result.seconds:7.1f} s {result.cpu_seconds:7.1f} CPU s {result.peak_gb:5.2f} GB"
            print(f"{label:45}{result}", flush=True)


if __name__ == "__main__":
    main()
