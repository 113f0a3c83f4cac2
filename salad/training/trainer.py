"""Training of the winner ensemble, its second layer and the totals model, for any period of the refit schedule."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from salad.cache import Cache
from salad.config.schema import Config
from salad.models.ensembles import Ensembles
from salad.models.member import NEUTRAL_SITE, Member, compute_recency_weights, is_neutral
from salad.models.totals import TotalsModel, get_totals_columns
from salad.numerics.solvers import fit_constrained_logistic
from salad.training.dataset import Dataset
from salad.training.folds import FoldRunner
from salad.training.league_dataset import LeagueDataset
from salad.training.league_games import GameSource, LeagueGames
from salad.training.schedule import Period, Schedule, build_insufficient_history_error
from salad.training.stored_dataset import StoredDataset
from salad.training.workers import Workers
from salad.utils import user_code
from salad.utils.errors import ConfigError, suggest_choice
from salad.utils.hashing import hash_module_code, hash_values

# The market blend's intercept, weight of the stack and weight of the market: their priors and penalties.
BLEND_PRIOR = np.array([0, 0.5, 0.5])
BLEND_STRENGTH = np.array([1000.0, 30, 30])
log = logging.getLogger("salad")


@dataclass(frozen=True)
class SecondLayer:
    """The fitted ensembles that combine the sub-models, and the stack's blend with the market if there is one."""

    ensembles: Ensembles
    blend: np.ndarray | None
    """For a config with `market_blend`: an intercept and the weights of the stack's and the market's logits."""

    def blend_with_market(self, stack: pd.Series, market: pd.Series | None) -> pd.Series:
        """Return `stack`, blended with `market` where the config has `market_blend` and the price is not NaN."""
        if self.blend is None or market is None:
            return stack
        intercept, stack_weight, market_weight = self.blend
        blended = expit(intercept + stack_weight * logit(stack) + market_weight * logit(market))
        return blended.fillna(stack)


def fit_ensembles(config: Config, first_layer: pd.DataFrame, games: pd.DataFrame) -> Ensembles:
    """Fit the mean, weighted mean and stack to sub-models' out-of-sample forecasts, indexed by rows of `games`."""
    forecast_games = games[["season", "home_win"]].loc[first_layer.index]
    weight = compute_recency_weights(forecast_games["season"], config.season_weight)
    ensembles = Ensembles(config.stack, config.stack_shares, config.seed, config.new_sub_models)
    return ensembles.fit(first_layer, forecast_games["home_win"].to_numpy(), weight)


def _fit_ensembles_and_blend(
    config: Config, first_layer: Sequence[pd.DataFrame], games: pd.DataFrame
) -> SecondLayer:
    """Fit the ensembles, and any market blend, to the sub-models' forecasts from each fold of the first layer.

    For a config with `market_blend`, `games` must have each game's `closing_line`.
    """
    forecasts = pd.concat(first_layer or [pd.DataFrame(columns=list(config.models), dtype=float)])
    ensembles = fit_ensembles(config, forecasts, games)
    if not config.market_blend:
        return SecondLayer(ensembles, blend=None)
    stack = ensembles.predict(forecasts)["stack"]
    priced_games = games.join(stack).dropna(subset=["stack", "closing_line"])
    logits = logit(priced_games[["stack", "closing_line"]].to_numpy())
    weight = compute_recency_weights(priced_games["season"], config.season_weight)
    blend = fit_constrained_logistic(
        logits, priced_games["home_win"].to_numpy(), weight, BLEND_PRIOR, BLEND_STRENGTH
    )
    return SecondLayer(ensembles, blend)


@dataclass(frozen=True)
class WinnerModel:
    """A fitted ensemble that forecasts the winner: the sub-models by name, and the layer that combines them."""

    members: dict[str, Member]
    second_layer: SecondLayer

    @property
    def columns(self) -> list[str]:
        """The names of all the features that the ensemble reads, each listed once."""
        member_columns = [column for member in self.members.values() for column in member.columns]
        return list(dict.fromkeys([*member_columns, NEUTRAL_SITE]))

    def predict(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the probability of a home win from each sub-model, then from `mean`, `weighted_mean` and `stack`."""
        first_layer = {name: member.predict(X) for name, member in self.members.items()}
        return self.second_layer.ensembles.predict(pd.DataFrame(first_layer, X.index), is_neutral(X))


def list_training_seasons(tables: GameSource) -> list[int]:
    """Return the seasons that models may be trained on. The NHL's first stored season only supplies history."""
    return tables.seasons if isinstance(tables, LeagueGames) else tables.seasons[1:]


def build_dataset(
    tables: GameSource, seasons: Sequence[int], config: Config, cache: Cache, workers: Workers
) -> Dataset:
    """Return the dataset of `seasons`, from the NHL's `tables` or from another league's games."""
    user_code.hash_inputs(config.inputs)  # reloads feature functions if an input has changed
    if isinstance(tables, LeagueGames):
        return LeagueDataset(tables, seasons, config.features, cache)
    return StoredDataset(tables, seasons, config.features, cache, workers)


class Trainer:
    """Fits a config's models to a dataset for any period of the refit schedule, reusing whatever is cached.

    Backtests, nightly forecasts and the `Salad` classifier all get their models here, so they cannot differ.
    """

    def __init__(self, dataset: Dataset, config: Config, cache: Cache, workers: Workers) -> None:
        self.dataset = dataset
        self.games = dataset.games
        self.config = config
        self.cache = cache
        self.schedule = Schedule(config, dataset.games)
        self.runner = FoldRunner(dataset, config, cache, workers)
        self.totals_columns = get_totals_columns(config.totals.features)
        dataset.prefetch_columns(set(self.totals_columns).intersection(dataset.columns))

        extra_features = [column for column in dataset.columns if ".extra." in column]
        used_columns = self.runner.get_used_columns(config.models).union(self.totals_columns)
        if extra_features and used_columns.isdisjoint(extra_features):
            log.warning(
                "No sub-model sees the extra features. Add a pattern such as 'diff.extra.*' to its set."
            )

    @classmethod
    def from_tables(
        cls, last_period: Period, tables: GameSource, config: Config, cache: Cache, workers: Workers
    ) -> Trainer:
        """Return a trainer on the seasons in `tables` that are needed for the periods up to `last_period`."""
        newest_season = last_period.season - 1 if last_period.since is None else last_period.season
        seasons = [season for season in list_training_seasons(tables) if season <= newest_season]
        if not seasons:
            raise build_insufficient_history_error(last_period)
        return cls(build_dataset(tables, seasons, config, cache, workers), config, cache, workers)

    def get_model_key(self, period: Period) -> str:
        """Return a hash of the training data, config and code of the models for `period`.

        A stored model is named by this key, and so is out of date when the key changes.
        """
        return hash_values(self._get_winner_key(period), self._get_totals_key(period))

    def _get_winner_key(self, period: Period) -> str:
        """Return a hash of the training data, config and code of the ensemble for `period`."""
        config = self.config
        train = self.schedule.get_training_rows(period)
        fit_keys = [self.runner.get_fit_key(name, train) for name in config.models]
        first_layer_keys = [
            self.runner.get_forecast_key(name, fold)
            for fold in self.schedule.get_first_layer_folds(period)
            for name in config.models
        ]
        stacker_code = None
        if config.stack.kind is not None and not config.stack.is_built_in:
            stacker_code = (user_code.compute_fingerprint(config.stack.kind), self.runner.input_hashes)
        stack_parameters = (
            user_code.replace_code_with_labels(config.stack.model_dump()),
            stacker_code,
            list(config.stack_shares.items()),
            config.new_sub_models,
            config.season_weight,
        )
        closing_lines = self.dataset.closing_line[train].tolist() if config.market_blend else None
        return hash_values(
            fit_keys, first_layer_keys, stack_parameters, closing_lines, hash_module_code(__name__)
        )

    def _get_totals_key(self, period: Period) -> str:
        """Return a hash of the training data, config and code of the totals model for `period`."""
        if unknown := set(self.totals_columns).difference(self.dataset.columns):
            hint = suggest_choice(min(unknown), self.dataset.columns)
            raise ConfigError(f"totals.features: there is no feature '{min(unknown)}'. {hint}")
        training_data = self.dataset.hash_rows(self.schedule.get_training_rows(period), self.totals_columns)
        return hash_values(
            "totals", self.config.totals.model_dump(), training_data, hash_module_code(TotalsModel.__module__)
        )

    def fit_winner_model(self, period: Period) -> WinnerModel:
        """Fit or load the sub-models and the second layer for `period`."""
        return WinnerModel(self.fit_members(period), self.fit_second_layer(period))

    def fit_members(self, period: Period) -> dict[str, Member]:
        """Fit or load each sub-model on the games before `period`, and return them by name."""
        train = self.schedule.get_training_rows(period)
        return self.runner.fit_members(train, additional_folds=self.schedule.get_first_layer_folds(period))

    def fit_second_layer(self, period: Period) -> SecondLayer:
        """Fit or load the ensembles for `period`, from out-of-sample predictions of earlier games."""

        def fit() -> SecondLayer:
            games = self.games
            if self.config.market_blend:
                games = games.assign(closing_line=self.dataset.closing_line)
            first_layer = self.runner.predict_folds(self.schedule.get_first_layer_folds(period))
            return _fit_ensembles_and_blend(self.config, first_layer, games)

        return self.cache.fetch(hash_values("second layer", self._get_winner_key(period)), fit)

    def fit_totals_model(self, period: Period) -> TotalsModel:
        """Fit or load the totals model on the games before `period`."""
        train = self.schedule.get_training_rows(period)

        def fit() -> TotalsModel:
            return TotalsModel.fit(self.totals_inputs.iloc[train], self.games.iloc[train], self.config.totals)

        return self.cache.fetch(self._get_totals_key(period), fit)

    def predict_totals(self, period: Period, rows: np.ndarray) -> np.ndarray:
        """Return the expected total goals of the games at `rows`, from the totals model for `period`."""
        key = hash_values(self._get_totals_key(period), self.dataset.hash_rows(rows, self.totals_columns))
        return self.cache.fetch(
            key, lambda: self.fit_totals_model(period).predict(self.totals_inputs.iloc[rows])
        )

    @cached_property
    def totals_inputs(self) -> pd.DataFrame:
        """The features that the totals model reads, for every game of the dataset."""
        return self.dataset.get_features(self.totals_columns)
