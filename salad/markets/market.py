"""The base classes of markets, which define their spellings, probabilities and settlement."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from salad.data.tables import Tables
from salad.markets.grid import ScoreGrids, Scores, score_grids

_REFERENCE_TOTAL = 6.0
_REFERENCE_TOTALS = (3.0, 5.0, 6.0, 7.0, 11.0)
_REFERENCE_P_HOMES = (0.08, 0.3, 0.5, 0.7, 0.92)


class Outlook(NamedTuple):
    """The forecasts from which all markets of a set of games are priced."""

    grids: ScoreGrids
    players: Callable[[], pd.DataFrame]
    """Returns each player's projected counts. They are computed lazily."""


class BaseMarket(ABC):
    """Base class of all markets. A market on the final score subclasses `Market`, which needs only one rule."""

    spellings: ClassVar[tuple[str, ...]] = ()
    """Lower-case aliases of the market's name in the registry."""
    sides: ClassVar[tuple[str, ...]] = ("home", "away")
    """The sides, in the order of an offer's first, second and third price."""
    usual_lines: ClassVar[tuple[float, ...]] = ()
    """The lines that are priced by default. Empty if the market has no line."""
    line_limit: ClassVar[float] = 20
    """The exclusive upper bound of a line's absolute value."""
    is_player_prop: ClassVar[bool] = False
    """Whether each selection has a `player_id`. A book may then price only one side."""
    for_goalies: ClassVar[bool] = False
    """Whether that player is a goalie rather than a skater."""
    team: ClassVar[str] = ""
    """`home` or `away`, for a market on one team. Both such markets have the same spellings."""
    mirror: ClassVar[str | None] = None
    """The market that this one becomes when home and away are swapped, if it differs."""
    opinion: ClassVar[str] = "margin"
    """The correlation group. Bets on one game in the same group share one Kelly stake."""
    usual_margin: ClassVar[float] = 0.045
    """The typical overround: the sum of a book's implied probabilities, minus 1."""

    @property
    def has_line(self) -> bool:
        """Whether a selection in this market requires a line."""
        return bool(self.usual_lines)

    @property
    def is_between_teams(self) -> bool:
        """Whether the first two sides are the teams. A line is then the home team's handicap."""
        return self.sides[:2] == ("home", "away")

    def accepts_line(self, line: float) -> bool:
        """Return whether `line` is valid, where NaN means no line. A quarter line is two bets, so it is invalid."""
        if not self.has_line:
            return math.isnan(line)
        lower_bound = -self.line_limit if self.is_between_teams else 0
        return lower_bound < line < self.line_limit and line * 2 % 1 == 0

    @abstractmethod
    def label(self, side: str, line: float, teams: Mapping[str, str]) -> str:
        """Return a short description of a selection. `teams` maps `home`, `away` and `player` to their names."""

    @abstractmethod
    def compute_probabilities(
        self, selections: pd.DataFrame, line: float, outlook: Outlook
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the win and push probabilities of `selections`, which all have this `line`."""

    @abstractmethod
    def settle(self, selections: pd.DataFrame, tables: Tables) -> np.ndarray:
        """Return each selection's result: `won`, `lost`, `push`, `void` or `open`."""

    @abstractmethod
    def build_reference_outlooks(self, selections: pd.DataFrame, tables: Tables) -> list[Outlook]:
        """Return forecasts that span this market's range, for interpolating between lines.

        `selections` also has `closing_line` and `p_home`.
        """


class Market(BaseMarket):
    """A market on a game's final score. Its probabilities and its settlement are both derived from `lead`."""

    @abstractmethod
    def lead(self, scores: Scores, line: np.ndarray | float) -> np.ndarray:
        """Return a positive number where the first side wins, and a negative one where the second does.

        At zero the third side wins. Without a third side, zero is a push.
        """

    def compute_probabilities(
        self, selections: pd.DataFrame, line: float, outlook: Outlook
    ) -> tuple[np.ndarray, np.ndarray]:
        scores, probabilities = outlook.grids.outcomes
        by_winner = probabilities @ (_find_winning_sides(self.lead(scores, line))[:, None] == np.arange(3))
        game = pd.Index(outlook.grids.game_id).get_indexer(selections["game_id"])
        push = by_winner[game, 2] if len(self.sides) == 2 else np.zeros(len(game))
        return by_winner[game, self._get_side_indices(selections)], push

    def settle(self, selections: pd.DataFrame, tables: Tables) -> np.ndarray:
        games = selections[["game_id"]].merge(tables.games, how="left")
        scores = Scores(
            home=games["home_score"].fillna(0).to_numpy(int),
            away=games["away_score"].fillna(0).to_numpy(int),
            past_regulation=games["decided_in"].ne("REG").to_numpy(),
        )
        winner = _find_winning_sides(self.lead(scores, selections["line"].to_numpy(float)))
        conditions = {
            "open": games["decided_in"].isna().to_numpy(),
            "push": winner >= len(self.sides),
            "won": winner == self._get_side_indices(selections),
        }
        return np.select(list(conditions.values()), list(conditions), "lost")

    def build_reference_outlooks(self, selections: pd.DataFrame, tables: Tables) -> list[Outlook]:
        games = selections[["game_id", "p_home"]].drop_duplicates("game_id").fillna({"p_home": 0.5})
        if self.is_between_teams:
            variants = [
                games.assign(p_home=p_home, expected_total=_REFERENCE_TOTAL) for p_home in _REFERENCE_P_HOMES
            ]
        else:
            variants = [games.assign(expected_total=total) for total in _REFERENCE_TOTALS]
        return [Outlook(score_grids(tables, variant), pd.DataFrame) for variant in variants]

    def _get_side_indices(self, selections: pd.DataFrame) -> np.ndarray:
        return pd.Index(self.sides).get_indexer(selections["side"])


def _find_winning_sides(lead: np.ndarray) -> np.ndarray:
    """Return the index in `sides` of the side that wins at each value of `lead`."""
    return np.select([lead > 0, lead < 0], [0, 1], 2)
