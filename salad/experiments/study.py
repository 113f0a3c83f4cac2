"""The Optuna study of a sweep, which proposes its trials.

The samplers are seeded, so a repeated study proposes the same trials, and resumes if their results are stored.
"""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from salad.config.schema import Config
from salad.experiments.compass import NumericValues, run_compass_search, select_search_parameters
from salad.experiments.search import DistributionConfig, SweepConfig, format_inline
from salad.utils.errors import ConfigError

if TYPE_CHECKING:
    from optuna import Study, Trial

SAMPLE_SIGNIFICANT_DIGITS = 4

type Changes = dict[str, Any]
type TrialLoader = Callable[[Changes], Config]
"""Returns the base config with some changes, or raises `ConfigError`."""
type TrialScorer = Callable[[Changes, Config, dict[str, Any]], float]
"""Returns a trial's loss minus the base's, given its changes, its config and the values that identify it."""


def run_study(search: SweepConfig, base: Config, load_trial: TrialLoader, score_trial: TrialScorer) -> Study:
    """Score each distinct trial of `search`, and return the study. A grid or random search validates them all first."""
    study = _create_study(search)
    if search.nudge:
        _run_nudge_trials(study, search, base, load_trial, score_trial)
        return study

    space = (
        search.random
        or search.tpe
        or {key: DistributionConfig(choices=row) for key, row in search.grid.items()}
    )
    if search.grid:
        for values in itertools.product(*search.grid.values()):
            study.enqueue_trial(dict(zip(search.grid, map(format_inline, values), strict=True)))

    def propose_trial() -> tuple[Trial, Changes, Config]:
        trial = study.ask()
        changes = {key: _suggest_value(trial, key, distribution) for key, distribution in space.items()}
        return trial, changes, load_trial(changes)

    proposals: Iterable[tuple[Trial, Changes, Config]] = (propose_trial() for _ in range(search.max_trials))
    loss_by_label: dict[str, float] = {}
    for trial, changes, config in proposals if search.tpe else list(proposals):
        label = format_inline(changes)
        if label not in loss_by_label:
            loss_by_label[label] = score_trial(changes, config, changes)
        study.tell(trial, loss_by_label[label])
    return study


def _create_study(search: SweepConfig) -> Study:
    """Return an empty study with the seeded sampler of `search`."""
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "IProgress not found"
        )  # from tqdm, in a notebook without ipywidgets
        import optuna

    sampler_class = optuna.samplers.TPESampler if search.tpe else optuna.samplers.RandomSampler
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it would log the new study's random name
    study = optuna.create_study(sampler=sampler_class(seed=search.seed))
    optuna.logging.set_verbosity(verbosity)
    return study


def _suggest_value(trial: Trial, key: str, distribution: DistributionConfig) -> Any:
    """Return the value of `key` in `trial`. Optuna chooses among labels, since a choice may be any object."""
    if distribution.choices:
        choice_by_label = {format_inline(choice): choice for choice in distribution.choices}
        return choice_by_label[trial.suggest_categorical(key, list(choice_by_label))]
    low, high = distribution.range or distribution.log_range or (0, 0)
    is_log = distribution.log_range is not None
    if isinstance(low, int) and isinstance(high, int):
        return trial.suggest_int(key, low, high, log=is_log)
    value = trial.suggest_float(key, low, high, log=is_log)
    return min(max(float(f"{value:.{SAMPLE_SIGNIFICANT_DIGITS}g}"), low), high)


def _run_nudge_trials(
    study: Study, search: SweepConfig, base: Config, load_trial: TrialLoader, score_trial: TrialScorer
) -> None:
    """Run a compass search from the values of `base`, and record its trials in `study`."""
    from optuna.distributions import FloatDistribution
    from optuna.trial import create_trial

    start, steps = select_search_parameters(base.model_dump(), search.nudge)
    load_trial({})

    def compute_loss(changes: NumericValues, key: str) -> float:
        try:
            config = load_trial(changes)
        except ConfigError:  # the step moved a value out of its valid range
            return math.inf
        values = start | changes
        loss = score_trial(changes, config, {"nudged": key, "to": values[key]})
        distributions: dict[str, Any] = {
            name: FloatDistribution(value, value) for name, value in values.items()
        }
        study.add_trial(create_trial(params=values, distributions=distributions, value=loss))
        return loss

    run_compass_search(start, steps, 0.0, compute_loss, search.max_trials, search.seed)
