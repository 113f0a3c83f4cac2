"""`salad sweep`: search over a config's values, then test the best trial on seasons that the search did not see."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from salad.config.loading import Overrides, format_overrides, load_config
from salad.config.schema import Config
from salad.config.settings import load_backtest_config
from salad.evaluation.runs import CONFIG_FILE, Run
from salad.experiments.comparison import Comparison, compare
from salad.experiments.objectives import select_objective
from salad.experiments.paired_metrics import PairedMetric
from salad.experiments.search import format_inline, load_sweep_config, split_seasons
from salad.experiments.study import run_study
from salad.experiments.trials import Trial, TrialRunner
from salad.hockey.calendar import Seasons
from salad.training.league_games import GameData, open_games
from salad.training.workers import Workers
from salad.utils.errors import ConfigError
from salad.utils.outputs import Outputs
from salad.utils.workspace import Home

if TYPE_CHECKING:
    from optuna import Study

log = logging.getLogger("salad")


@dataclass(frozen=True, repr=False)
class Sweep:
    """The results of a sweep: every trial's score, and the best trial's test on later seasons."""

    trials: pd.DataFrame
    """Best first: each trial's values, its objective on the search seasons, its gap to the base, and its run."""
    confirmation: Comparison
    """The base, then the best trial, on the confirm seasons."""
    winner: Path
    """The best trial's config file. Adopt it only if `is_confirmed`."""
    changes: dict[str, Any]
    """The best trial's changes to the base, which `overrides` accepts."""
    objective: PairedMetric
    """The objective of the base and of the best trial on the confirm seasons."""
    rejection: str
    """Why the best trial is not recommended, or "" if it is."""
    study: Study
    """The Optuna study, whose values are each trial's loss minus the base's."""

    def __repr__(self) -> str:
        return self.verdict

    @property
    def is_confirmed(self) -> bool:
        """Whether the best trial beat the base in the search, and significantly on the confirm seasons."""
        return not self.rejection

    @property
    def verdict(self) -> str:
        """A sentence that recommends the best trial or the base, then the evidence from the confirm seasons."""
        gap = self.objective.gap
        conclusion = "Confirmed: the best trial beat the base on seasons that the search did not see."
        if self.rejection:
            conclusion = f"Not confirmed, so keep the base: {self.rejection}."
        return (
            f"{conclusion} On {gap.games:,} games of {self.confirmation.first.record['seasons']}, its "
            f"{self.objective.metric.replace('_', ' ')} ({self.objective.name}) minus the base's is {gap.gap:+z.6f}, "
            f"with a 95% interval of {gap.gap_low:+z.6f} to {gap.gap_high:+z.6f}."
        )


@dataclass
class _Ranking:
    """The trials that a sweep has scored so far on its search `seasons`, each against `base`."""

    name: str
    directory: Path
    """The base of relative paths in a trial's changes."""
    base: Config
    runner: TrialRunner
    seasons: list[int]
    max_trials: int
    trials: list[Trial] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    regrets: list[float] = field(default_factory=list)
    base_run: Run | None = None

    def load_trial_config(self, changes: dict[str, Any]) -> Config:
        """Return the base with `changes`, or raise `ConfigError` if that config cannot be backtested."""
        with _prefix_config_errors(f"the trial {format_inline(changes)}: "):
            config = load_config(self.base, changes, self.directory)
            self.runner.objective.check_config(config)
            self.runner.validate_features(config, self.seasons)
        return config

    def add_trial(self, changes: dict[str, Any], config: Config, display_values: dict[str, Any]) -> float:
        """Score a trial and return its loss minus the base's. `display_values` identify it in the table."""
        if self.base_run is None:
            with _prefix_config_errors("the base: "):
                self.base_run = self.runner.run_search_trial(
                    self.name_trial("base", {}, self.base), self.seasons
                )
        number = len(self.trials) + 1
        trial = self.name_trial(str(number), changes, config)
        with _prefix_config_errors(f"the trial {format_inline(changes)}: "):
            run = self.runner.run_search_trial(trial, self.seasons)
        score = self.runner.objective.measure(compare(self.base_run, run))
        values = {key: format_inline(value) for key, value in display_values.items()}
        scores = {"games": score.gap.games, score.metric: score.second} | score.gap._asdict()
        self.trials.append(trial)
        self.rows.append({"trial": number, **values, **scores, "run": run.id})
        self.regrets.append(score.regret.gap)
        log.info(
            "Trial %d of %d: %.6f with %s",
            number,
            self.max_trials,
            score.second,
            format_inline(display_values),
        )
        return score.regret.gap

    def name_trial(self, suffix: str, changes: dict[str, Any], config: Config) -> Trial:
        """Return a trial whose config is named by the sweep's name and `suffix`."""
        return Trial(changes, config.model_copy(update={"name": f"{self.name}-{suffix}"}))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each trial, best first."""
        if not self.rows:
            raise ConfigError("no step under 'nudge' gives another valid config.")
        return pd.DataFrame(self.rows, self.regrets).sort_index(kind="stable", ignore_index=True)


def sweep(
    file: Path | str | Mapping[str, Any],
    seasons: Seasons = None,
    confirm_seasons: Seasons = None,
    out: Path | str | None = None,
    overrides: Overrides = None,
    home: Home = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    trials: int | None = None,
    objective: str | None = None,
    data: GameData = None,
) -> Sweep:
    """Search over config values with Optuna, then compare the best trial with the base config on later seasons.

    Finished trials are stored, so a sweep that was interrupted, or is repeated with more trials, resumes.

    Parameters
    ----------
    file : str, Path or mapping
        A YAML file, or its contents: a `base` config and a `grid`, `random`, `tpe` or `nudge` search.
    seasons : int, str or iterable of int, optional
        Search seasons, replacing the file's.
    confirm_seasons : int, str or iterable of int, optional
        Confirmation seasons, replacing the file's. By default, the last quarter of the seasons.
    out : str or Path, optional
        Directory for the best trial's config: `NAME-winner.yaml`, or `NAME-unconfirmed.yaml`.
    overrides : mapping or sequence of str, optional
        Values to replace in the base config, as in `load_config`.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.
    jobs : int, optional
        Number of worker processes. By default, one per core, up to 4.
    scheduler : str, optional
        Address of a Dask scheduler on which to fit the sub-models.
    trials : int, optional
        Number of trials, replacing the file's.
    objective : str, optional
        ``"stack"``, ``"models.NAME"``, ``"markets.NAME"`` or ``"clv"``, replacing the file's.
    data : str, Path or DataFrame, optional
        Another league's games, as in `backtest`.

    Returns
    -------
    Sweep
        It has the `verdict`, `is_confirmed`, `trials` (`trial`, the searched values, `games`, `log_loss` or `clv`,
        `gap`, `gap_low`, `gap_high` and `run`, best first), the `confirmation` comparison, the path of the best
        trial's config as `winner` and its `changes`, and the Optuna `study`.

    Examples
    --------
    >>> len(salad.sweep({"base": "lean", "grid": {"stack.bags": [2, 3]}}, jobs=1).trials)
    2
    """
    source = file if isinstance(file, Mapping) else Path(file).expanduser()
    name, directory = (source.stem, source.parent) if isinstance(source, Path) else ("sweep", Path())
    with _prefix_config_errors(f"Sweep {source}: " if isinstance(source, Path) else "Sweep: "):
        search = load_sweep_config(source, trials)
        target = select_objective(objective or search.objective, search.keys)
        if data is not None and target.table_names:
            raise ConfigError(f"objective: '{target.name}' is for the NHL only. Use stack or models.NAME.")
        base = load_backtest_config(load_config(search.base, folder=directory), overrides, home)
        outputs = Outputs(home)
        output_paths = (
            [Path(out) / f"{name}-{suffix}.yaml" for suffix in ("winner", "unconfirmed")] if out else []
        )
        outputs.reserve_paths(output_paths)

        with open_games(home, data) as workspace:
            search_seasons, holdout_seasons = split_seasons(
                workspace.tables, seasons or search.search_seasons, confirm_seasons or search.confirm_seasons
            )
            workers = Workers(jobs, scheduler)
            runner = TrialRunner(workspace, target, search.lineups, workers, format_overrides(overrides))
            ranking = _Ranking(name, directory, base, runner, search_seasons, search.max_trials)
            study = run_study(search, base, ranking.load_trial_config, ranking.add_trial)
            table = ranking.table
            best = ranking.name_trial("winner", *ranking.trials[table.at[0, "trial"] - 1])
            confirmation = compare(
                runner.run_backtest("confirm", ranking.name_trial("base", {}, base), holdout_seasons),
                runner.run_backtest("confirm", best, holdout_seasons, trials=table),
            )

    # A sub-model that the base lacks cannot be paired with itself, so adding it must improve the stack.
    is_added = target.sub_model is not None and target.sub_model not in base.models
    score = confirmation.forecast if is_added else target.measure(confirmation)
    rejection = find_rejection([] if is_added else ranking.regrets, score, confirmation)
    winner = confirmation.second.folder / CONFIG_FILE
    if output_paths:
        winner, stale_path = output_paths[::-1] if rejection else output_paths
        outputs.write(winner, best.config.to_yaml())
        outputs.remove([stale_path])
    return Sweep(table, confirmation, winner, best.changes, score, rejection, study)


def find_rejection(search_regrets: list[float], score: PairedMetric, confirmation: Comparison) -> str:
    """Return why the best trial is not recommended, or "". `score` is its objective on the confirm seasons.

    `search_regrets` are the trials' losses minus the base's, and are empty if the base has no comparable loss.
    """
    if search_regrets and not any(search_regrets):
        return f"the searched values do not affect the objective {score.name}"
    if search_regrets and min(search_regrets) >= 0:
        return "no trial beat it on the search seasons"
    if confirmation.second.leakage_warning:
        return "the best trial's result is implausible, which indicates a leak"
    if score.regret.finding == "too few":
        return "the confirm seasons have too few games"
    if not score.regret.gap < 0:
        return "the best trial did not beat it on the confirm seasons"
    if score.regret.finding != "better":
        return "the best trial's gain on the confirm seasons is not significant"
    if confirmation.gap.finding == "worse":
        return "the best trial improves the objective, but significantly worsens the forecast of the winner"
    return ""


@contextmanager
def _prefix_config_errors(prefix: str) -> Iterator[None]:
    """Prefix the message of any `ConfigError` in the block."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{prefix}{error}") from None
