"""The base class of feature families, such as `rest` and `goalie`."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from salad.features.history import History
from salad.features.lineups import Lineups


class Family(ABC):
    """A group of related features, built once from a season's `history` and evaluated for any of its games.

    Parameters
    ----------
    history : History
        The finished games of the season and those before it. Read them through `Timeline.before`.
    """

    per: ClassVar[Literal["team", "starter"]] = "team"
    """Whether an input row is a side of a game, or one of that side's candidate starting goalies."""

    def __init__(self, history: History) -> None:
        self.history = history

    @property
    @abstractmethod
    def cause(self) -> str:
        """The attribution group of these features, which the slate reports in the column `points_CAUSE`."""

    @abstractmethod
    def __call__(self, rows: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
        """Return one row of features per element of `rows`, using only games before its `as_of` date."""

    def compute_subset(self, names: Collection[str], rows: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
        """Return only the features in `names` for `rows`. A subclass may skip computing the others."""
        features = self(rows, lineups)
        return features.loc[:, features.columns.isin(names)]

    def get_diff_mask(self, names: pd.Index) -> np.ndarray:
        """Return a mask of the `names` that also get a `diff.` column. The default is all of them."""
        return np.ones(len(names), bool)
