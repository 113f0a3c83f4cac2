"""The scikit-learn interface: the `Salad` classifier and the two season-based cross-validation splitters."""

import re
from collections.abc import Iterator
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.validation import check_is_fitted

from salad.cache import Cache
from salad.config.loading import ConfigSource, Overrides, load_config
from salad.config.schema import Config
from salad.hockey.calendar import FIRST_SEASON, Seasons, format_seasons, parse_seasons
from salad.training.dataset import InMemoryDataset, find_added_columns, get_row_seasons
from salad.training.schedule import (
    MIN_TRAINING_GAMES,
    Period,
    mask_earlier_seasons,
    mask_held_out_training_seasons,
)
from salad.training.trainer import Trainer
from salad.training.workers import Workers
from salad.utils.errors import EstimatorError, NotEnoughDataError

_SIDE_PREFIX = re.compile(r"^(home|away|diff)\.")


class Salad(ClassifierMixin, BaseEstimator):
    """The stacked ensemble of the Salad article (Corsica, 2017), as a scikit-learn classifier of home wins.

    Sub-models are fitted to different feature sets, and a bagged logistic regression stacks their out-of-sample
    predictions. Backtests and forecasts use the same training code.

    Parameters
    ----------
    config : str, Path or Config, default "default"
        A preset name, a YAML file or a `Config`.
    overrides : mapping or sequence of str, optional
        Config values to replace, as in `load_config`.
    jobs : int or None, default 1
        Number of worker processes. None uses one per core, up to 4.

    Attributes
    ----------
    model_ : WinnerModel
        The fitted sub-models, as `members`, and the stack.
    classes_ : ndarray
        ``[0, 1]``: a home loss and a home win.

    Examples
    --------
    >>> X, y, games = salad.feature_matrix(config="lean")
    >>> salad.Salad("lean").fit(X, y, games).predict_proba(X[:3]).shape
    (3, 2)
    """

    def __init__(
        self, config: ConfigSource = "default", overrides: Overrides = None, jobs: int | None = 1
    ) -> None:
        self.config = config
        self.overrides = overrides
        self.jobs = jobs

    def fit(self, X: pd.DataFrame, y: ArrayLike, games: pd.DataFrame | None = None) -> Self:
        """Fit the sub-models and the stack.

        Parameters
        ----------
        X : DataFrame
            Features from `feature_matrix`. An added column must belong to a sub-model's feature set.
        y : array-like
            1 for a home win and 0 for a loss.
        games : DataFrame, optional
            `season`, `date` and `margin`, with the index of `X`. Without it, every sub-model is fitted to `y`.

        Returns
        -------
        self
            The fitted classifier.
        """
        config = load_config(self.config, self.overrides)
        dataset = InMemoryDataset(X, y, games)
        if len(dataset.games) < MIN_TRAINING_GAMES:
            raise NotEnoughDataError(f"Salad needs at least {MIN_TRAINING_GAMES} games, not {len(X)}.")
        next_season = Period(dataset.games["season"].max() + 1)
        with TemporaryDirectory() as cache_directory:
            trainer = Trainer(dataset, config, Cache(Path(cache_directory)), Workers(self.jobs))
            _reject_unused_columns(
                find_added_columns(X), trainer.runner.get_used_columns(config.models), config
            )
            self.model_ = trainer.fit_winner_model(next_season)
        self.classes_ = np.array([0, 1])
        self.n_features_in_ = len(dataset.columns)
        return self

    def forecasts(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the probability of a home win from each sub-model, then from `mean`, `weighted_mean` and `stack`."""
        check_is_fitted(self)
        required_columns = {column for member in self.model_.members.values() for column in member.columns}
        if missing_columns := required_columns.difference(getattr(X, "columns", ())):
            raise EstimatorError(
                f"X has no column '{min(missing_columns)}'. Pass a DataFrame from `salad.feature_matrix`."
            )
        return self.model_.predict(X)

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        """Return the stack's probabilities of a home loss and of a home win in each game, as two columns."""
        p_home = self.forecasts(X)["stack"].to_numpy()
        return np.column_stack([1 - p_home, p_home])

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Return 1 for each game in which the stack favours the home team, and 0 for the others."""
        return self.predict_proba(X).argmax(axis=1)


def _reject_unused_columns(added_columns: list[str], used_columns: set[str], config: Config) -> None:
    """Raise `EstimatorError` if any of `find_added_columns` is not in `used_columns`.

    A feature counts as used if any of its `home.`, `away.` and `diff.` columns is.
    """
    used_features = {_SIDE_PREFIX.sub("", name) for name in used_columns.intersection(added_columns)}
    unused_columns = [name for name in added_columns if _SIDE_PREFIX.sub("", name) not in used_features]
    if not unused_columns:
        return
    sets = [model.set for model in config.models.values()]
    feature_set = "key" if "key" in sets else sets[0]
    overrides = {f"sets.{feature_set}": [feature_set, unused_columns[0]]}
    raise EstimatorError(
        f"No sub-model would read the column '{unused_columns[0]}' that was added to X. Drop it, or add it to a "
        f"feature set, as in Salad(config, overrides={overrides})."
    )


class _SeasonSplitter(BaseCrossValidator):
    """Base class of splitters that test one season per fold. A subclass selects the training seasons."""

    __metadata_request__split = {"groups": True}  # noqa: RUF012 (scikit-learn's convention)

    def __init__(self, seasons: Seasons = None) -> None:
        self.seasons = parse_seasons(int(seasons) if isinstance(seasons, Integral) else seasons)

    def _get_train_mask(self, seasons: np.ndarray, test_season: int) -> np.ndarray:
        """Return a mask of the `seasons` that are in the training set for `test_season`."""
        raise NotImplementedError

    def split(
        self, X: object = None, y: object = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield training and test row indices for each test season that has training data.

        Each row's season comes from `groups`, or else from the game IDs that index `X`.
        """
        seasons = get_row_seasons(X, groups)
        testable = [
            season for season in np.unique(seasons).tolist() if self._get_train_mask(seasons, season).any()
        ]
        test_seasons = self.seasons or testable
        if invalid_seasons := sorted(set(test_seasons) - set(testable)):
            raise EstimatorError(
                f"X has no games of {format_seasons(invalid_seasons)} to test, or none to train on for them. "
                f"The seasons that can be tested are: {format_seasons(testable) or 'none'}."
            )
        for test_season in test_seasons:
            yield (
                np.flatnonzero(self._get_train_mask(seasons, test_season)),
                np.flatnonzero(seasons == test_season),
            )

    def get_n_splits(self, X: object = None, y: object = None, groups: ArrayLike | None = None) -> int:
        """Return the number of folds that `split` yields for these games."""
        return sum(1 for _ in self.split(X, y, groups))


class SeasonHeldOut(_SeasonSplitter):
    """Leave-one-season-out splitter that also excludes the following season from training.

    The following season is excluded because its features are computed from the test season's results.

    Parameters
    ----------
    seasons : int, str or iterable of int, optional
        Test seasons, such as ``"2015-2019"``. By default, all.

    Examples
    --------
    >>> train, test = next(salad.SeasonHeldOut(2020).split(groups=[2019, 2020, 2021, 2022]))
    >>> train.tolist(), test.tolist()
    ([0, 3], [1])
    """

    def _get_train_mask(self, seasons: np.ndarray, test_season: int) -> np.ndarray:
        """Return a mask of the `seasons` other than `test_season` and the one after it."""
        return mask_held_out_training_seasons(seasons, test_season)


class WalkForward(_SeasonSplitter):
    """Splitter that trains on the seasons before each test season.

    Parameters
    ----------
    seasons : int, str or iterable of int, optional
        Test seasons, such as ``"2015-2019"``. By default, all but the first. An integer that is too small to be a
        year, as in ``WalkForward(4)``, is interpreted as `train_seasons`.
    train_seasons : int, optional
        Maximum number of training seasons. By default, all earlier ones.

    Examples
    --------
    >>> [train.tolist() for train, test in salad.WalkForward().split(groups=[2019, 2020, 2021])]
    [[0], [0, 1]]
    """

    def __init__(self, seasons: Seasons = None, train_seasons: int | None = None) -> None:
        if train_seasons is None and isinstance(seasons, Integral) and seasons < FIRST_SEASON:
            train_seasons = int(seasons)
            seasons = None
        if train_seasons is not None and not (
            isinstance(train_seasons, Integral) and 0 < train_seasons < FIRST_SEASON
        ):
            raise EstimatorError(
                f"`train_seasons` is how many earlier seasons to train on, such as 4, not {train_seasons!r}."
            )
        super().__init__(seasons)
        self.train_seasons = train_seasons

    def _get_train_mask(self, seasons: np.ndarray, test_season: int) -> np.ndarray:
        """Return a mask of the last `train_seasons` of `seasons` before `test_season`."""
        return mask_earlier_seasons(seasons, test_season, self.train_seasons)
