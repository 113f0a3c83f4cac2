"""The backtests of a sweep's trials. Each is stored as a run, from which a repeated sweep resumes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from salad.config.loading import format_overrides
from salad.config.schema import Config
from salad.evaluation.backtest import Backtest
from salad.evaluation.runs import Run, get_provenance, load_all_runs, save_run
from salad.experiments.evaluate import record_duration
from salad.experiments.objectives import Objective
from salad.features.lineups import LineupKind
from salad.training.league_games import OpenGames
from salad.training.schedule import Period
from salad.training.trainer import Trainer
from salad.training.workers import Workers
from salad.utils import user_code
from salad.utils.hashing import hash_values
from salad.utils.workspace import write_atomically

KEY_SUFFIX = ".trial"  # an empty file in a run's directory, named by the hash of the run's inputs
TRIALS_PER_CACHE_TRIM = 10


class Trial(NamedTuple):
    """One config that a sweep backtests, and the `changes` to the base that made it. The base itself has none."""

    changes: dict[str, Any]
    config: Config


@dataclass
class TrialRunner:
    """Backtests trials, and computes only the tables that `objective` needs."""

    workspace: OpenGames
    objective: Objective
    lineups: LineupKind
    workers: Workers
    base_overrides: str
    """The user's changes to the sweep's base config, as text for each run's record."""
    backtest_count: int = 0
    _validated_selections: set[str] = field(default_factory=set)

    def validate_features(self, config: Config, seasons: list[int]) -> None:
        """Raise `ConfigError` if the feature patterns or files of `config` do not fit the features of `seasons`."""
        selection = hash_values(
            user_code.replace_code_with_labels(
                config.model_dump(include={"sets", "features"}, exclude={"features": {"weights"}})
            ),
            sorted({model.set for model in config.models.values()}),
        )
        if selection not in self._validated_selections:
            workspace = self.workspace
            Trainer.from_tables(
                Period(seasons[-1] + 1), workspace.tables, config, workspace.cache, self.workers
            )
            self._validated_selections.add(selection)

    def run_search_trial(self, trial: Trial, seasons: list[int]) -> Run:
        """Return the stored run of `trial` on `seasons`, or else backtest the part of it that the objective needs."""
        config = self.objective.reduce_config(trial.config)
        key = self._hash_inputs(config, seasons)
        if key not in self._run_by_key:
            run = self.run_backtest("trial", Trial(trial.changes, config), seasons)
            write_atomically(run.folder / f"{key}{KEY_SUFFIX}", b"")
            self._run_by_key[key] = run
        return self._run_by_key[key]

    def run_backtest(self, kind: str, trial: Trial, seasons: list[int], **extra_tables: Any) -> Run:
        """Backtest `trial` on `seasons`, and save it as a run of this `kind` with `extra_tables`."""
        workspace = self.workspace
        times: dict[str, float] = {}
        with record_duration(times, "features_and_fits"):
            results = Backtest(
                workspace.tables,
                trial.config,
                seasons,
                self.lineups,
                workspace.cache,
                self.workers,
                self.objective.needs_players,
            )
            tables = {name: getattr(results, name) for name in self.objective.table_names} | extra_tables
            tables["predictions"] = results.forecasts  # `predictions` would add the costly score grids
        self.backtest_count += 1
        if self.backtest_count % TRIALS_PER_CACHE_TRIM == 0:
            workspace.cache.trim()
        overrides = ", ".join(filter(None, (self.base_overrides, format_overrides(trial.changes))))
        return save_run(workspace, kind, trial.config, self.lineups, tables, times, overrides, results)

    @cached_property
    def _run_by_key(self) -> dict[str, Run]:
        """The workspace's finished trials, by the hash of their inputs."""
        runs = load_all_runs(self.workspace.root)
        return {path.stem: run for run in runs for path in run.folder.glob(f"*{KEY_SUFFIX}")}

    def _hash_inputs(self, config: Config, seasons: list[int]) -> str:
        """Return a hash of the config, data and code that determine the tables of a trial."""
        return hash_values(
            user_code.replace_code_with_labels(config.model_dump(exclude={"name"})),
            list(config.models),
            [user_code.compute_fingerprint(reference) for reference in config.user_code_references],
            get_provenance(self.workspace.tables, config),
            (seasons, self.lineups, self.objective.table_names, self.objective.needs_players),
        )
