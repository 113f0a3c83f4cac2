"""Fitting of sub-models on folds, with each fit cached under a hash of its training data and config."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.cache import Cache
from salad.config.schema import Config
from salad.models.config import SubModelConfig
from salad.models.member import Member, MemberSpec
from salad.models.registry import resolve_kind
from salad.training.dataset import Dataset
from salad.training.schedule import Fold
from salad.training.workers import Workers
from salad.utils import user_code
from salad.utils.errors import ConfigError
from salad.utils.hashing import hash_module_code, hash_values

QUICK_KINDS = frozenset({"ridge", "naive_bayes"})  # many of their fits take less time than starting a pool


class _Task(NamedTuple):
    """The work of fitting the sub-model called `name` on a fold's training rows and forecasting its test rows."""

    fold: Fold
    name: str


def select_set_columns(config: Config, feature_set: str | None, dataset: Dataset) -> list[str]:
    """Return the features of `dataset` in `feature_set`, or all for None, minus `features.exclude`."""
    columns = dataset.columns
    if feature_set:
        columns = dataset.select_columns(config.get_patterns(feature_set), f"sets.{feature_set}")
    excluded = set(dataset.select_columns(config.features.exclude, "features.exclude"))
    return [column for column in columns if column not in excluded]


class FoldRunner:
    """Supplies a config's fitted sub-models and their forecasts for folds of a dataset.

    Cache misses are fitted by the workers and then cached.
    """

    def __init__(self, dataset: Dataset, config: Config, cache: Cache, workers: Workers) -> None:
        self.dataset = dataset
        self.cache = cache
        self.workers = workers
        self.input_hashes = list(user_code.hash_inputs(config.inputs).values())
        self.specs = {name: _build_member_spec(config, name, dataset) for name in config.models}
        self._spec_hashes = {
            name: _hash_member_spec(spec, config.models[name], self.input_hashes)
            for name, spec in self.specs.items()
        }
        self._forecast_keys: dict[_Task, str] = {}
        self._predictions: dict[Fold, pd.DataFrame] = {}
        dataset.prefetch_columns(self.get_used_columns(self.specs))

    def get_used_columns(self, names: Iterable[str]) -> set[str]:
        """Return the union of the feature columns of the sub-models in `names`."""
        return {column for name in names for column in self.specs[name].columns}

    def get_fit_key(self, name: str, train: np.ndarray) -> str:
        """Return the cache key of the sub-model called `name` as fitted on the rows `train`."""
        training_data = self.dataset.hash_rows(train, self.specs[name].columns)
        return hash_values("fit", self._spec_hashes[name], training_data)

    def get_forecast_key(self, name: str, fold: Fold) -> str:
        """Return the cache key of the predictions of the sub-model `name` for `fold.test`."""
        task = _Task(fold, name)
        if task not in self._forecast_keys:
            test_data = self.dataset.hash_rows(fold.test, self.specs[name].columns)
            self._forecast_keys[task] = hash_values(self.get_fit_key(name, fold.train), test_data)
        return self._forecast_keys[task]

    def predict_folds(self, folds: Sequence[Fold]) -> list[pd.DataFrame]:
        """Return a DataFrame of out-of-sample predictions for each of `folds`, with one column per sub-model."""
        new_folds = [fold for fold in dict.fromkeys(folds) if fold not in self._predictions]
        keys = {task: self.get_forecast_key(task.name, task.fold) for task in self._list_tasks(new_folds)}
        forecast_by_key = {key: self.cache.get(key) for key in set(keys.values())}
        # Two folds with the same rows share a key, and so are fitted once.
        uncached = {key: task for task, key in keys.items() if forecast_by_key[key] is None}
        for task, _, forecast in self._run_tasks(uncached.values()):
            forecast_by_key[keys[task]] = forecast
        for fold in new_folds:
            columns = {name: forecast_by_key[keys[_Task(fold, name)]] for name in self.specs}
            self._predictions[fold] = pd.DataFrame(columns, fold.test)
        return [self._predictions[fold] for fold in folds]

    def fit_members(self, train: np.ndarray, additional_folds: Sequence[Fold] = ()) -> dict[str, Member]:
        """Return every sub-model, by name, as fitted on the rows `train`.

        If any must be fitted now, the uncached tasks of `additional_folds` run in the same batch, to use idle workers.
        """
        members = {name: self.cache.get(self.get_fit_key(name, train)) for name in self.specs}
        training_only = Fold(train, test=train[:0])
        tasks = [_Task(training_only, name) for name, member in members.items() if member is None]
        if not tasks:
            return members
        for task in self._list_tasks(additional_folds):
            if self.cache.get(self.get_forecast_key(task.name, task.fold)) is None:
                tasks.append(task)
        for task, member, _ in self._run_tasks(tasks):
            if task.fold is training_only:
                members[task.name] = member
        return members

    def _list_tasks(self, folds: Sequence[Fold]) -> list[_Task]:
        """Return one task per sub-model and fold in `folds`."""
        return [_Task(fold, name) for fold in folds for name in self.specs]

    def _get_training_size(self, task: _Task) -> int:
        """Return the number of values in a task's training matrix, as an estimate of its duration."""
        return len(task.fold.train) * len(self.specs[task.name].columns)

    def _run_tasks(self, unordered_tasks: Iterable[_Task]) -> Iterator[tuple[_Task, Member, np.ndarray]]:
        """Run `unordered_tasks` on the workers, and cache and yield each fit and its predictions on completion."""
        # Longest tasks first, to balance the load across workers.
        tasks = sorted(unordered_tasks, key=self._get_training_size, reverse=True)
        if not tasks:
            return
        names = {task.name for task in tasks}
        used_columns = self.get_used_columns(names)
        matrix = self.dataset.get_features(
            [column for column in self.dataset.columns if column in used_columns]
        )
        games = self.dataset.games[["season", "home_win", "margin", "neutral"]]
        shared = (np.ascontiguousarray(matrix.to_numpy()), games)

        arguments = []
        for fold, name in tasks:
            spec = self.specs[name]
            column_indices = matrix.columns.get_indexer(spec.columns)
            cached_member = self.cache.get(self.get_fit_key(name, fold.train))
            arguments.append((spec, column_indices, fold, cached_member))
        kinds = [user_code.format_label(self.specs[task.name].config.kind) for task in tasks]
        results = self.workers.run_tasks(
            _fit_and_forecast,
            arguments,
            "Fitting sub-models",
            shared,
            start_in_process=len(names) == 1 or QUICK_KINDS.issuperset(kinds),
            libraries=kinds,
        )
        for index, (member, forecast) in results:
            task = tasks[index]
            self.cache.put(self.get_fit_key(task.name, task.fold.train), member)
            self.cache.put(self.get_forecast_key(task.name, task.fold), forecast)
            yield task, member, forecast


def _build_member_spec(config: Config, name: str, dataset: Dataset) -> MemberSpec:
    """Return the spec for the config's sub-model called `name`, on the features of `dataset`."""
    model_config = config.models[name]
    columns = select_set_columns(config, model_config.set, dataset)
    if not columns:
        raise ConfigError(
            f"features.exclude leaves nothing in the set '{model_config.set}' of models.{name}."
        )
    if not model_config.is_built_in:
        # The user's code is loaded here, since a worker on another machine has none of the user's files.
        model_config = model_config.model_copy(update={"kind": resolve_kind(model_config.kind)})
    feature_set = config.sets[model_config.set]
    if feature_set.components and dataset.max_components:
        components = min(feature_set.components, dataset.max_components)
        feature_set = feature_set.model_copy(update={"components": components})
    return MemberSpec(
        name=name,
        config=model_config,
        columns=columns,
        feature_set=feature_set,
        target=model_config.target or config.target,
        season_weight=model_config.season_weight or config.season_weight,
        seed=config.seed,
    )


def _hash_member_spec(spec: MemberSpec, model_config: SubModelConfig, input_hashes: list[str]) -> str:
    """Return a hash of the parameters, columns, code and declared inputs that determine the fit of `spec`."""
    estimator = user_code.replace_code_with_labels([model_config.kind, model_config.arguments])
    reduction = spec.feature_set.model_dump(exclude={"features"})
    training = (spec.target, spec.season_weight, spec.seed, model_config.feature_format)
    user_code_hash = (
        None if model_config.is_built_in else (user_code.compute_fingerprint(model_config.kind), input_hashes)
    )
    return hash_values(
        estimator, spec.columns, reduction, training, hash_module_code(MemberSpec.__module__), user_code_hash
    )


def _fit_and_forecast(
    X: np.ndarray,
    games: pd.DataFrame,
    spec: MemberSpec,
    columns: np.ndarray,
    fold: Fold,
    member: Member | None,
) -> tuple[Member, np.ndarray]:
    """Fit a sub-model on a fold, unless `member` is that fit already, and forecast the fold's test rows.

    This runs in a worker. `columns` are the indices of the sub-model's features in the shared matrix `X`.
    """
    uses_every_column = np.array_equal(columns, np.arange(X.shape[1]))

    def select_rows(rows: np.ndarray) -> np.ndarray:
        return X[rows] if uses_every_column else X[np.ix_(rows, columns)]

    if member is None:
        member = spec.fit(select_rows(fold.train), games.iloc[fold.train])
    if not len(fold.test):
        return member, np.empty(0)
    neutral = games["neutral"].to_numpy()[fold.test]
    return member, member.predict_array(select_rows(fold.test), neutral)
