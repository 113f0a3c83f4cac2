"""Lineups as probabilities of playing, and the overrides that a live forecast applies to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
import pandas as pd

from salad.data.tables import Tables
from salad.hockey.games import SIDE_KEY
from salad.hockey.rules import SKATERS_DRESSED
from salad.utils.errors import InputError

LineupKind = Literal["actual", "projected"]
USUAL_DEFENCEMEN = 6
USUAL_FORWARDS = SKATERS_DRESSED - USUAL_DEFENCEMEN
# The total minutes per team game for each position.
FORWARD_MINUTES = 178
DEFENCE_MINUTES = 119
LIKELY_PLAYER_PROBABILITY = 0.5  # the threshold for listing a skater in the lineup


@dataclass(frozen=True)
class Lineups:
    """The candidate skaters and goalies of some teams, each with a probability of playing.

    For games, rows identify their team by `game_id` and `is_home`. For teams without a game, they identify it by
    `side`, the team's row index.
    """

    skaters: pd.DataFrame
    """`player_id`, `is_defence`, and the probability of dressing as `chance`."""
    goalies: pd.DataFrame
    """`player_id`, and the probability of starting as `chance`."""
    minutes: Mapping[int, float] = field(default_factory=dict)
    """Ice time overrides, by `player_id`."""

    @property
    def players(self) -> pd.DataFrame:
        """The concatenation of `goalies` and `skaters`, with a `position` column of G, D or F."""
        skaters = self.skaters.assign(position=np.where(self.skaters["is_defence"], "D", "F"))
        return pd.concat([self.goalies.assign(position="G"), skaters], ignore_index=True)


def _create_empty_players() -> pd.DataFrame:
    """Return an empty frame with the columns `team` and `player_id`."""
    return pd.DataFrame({"team": pd.Series(dtype="str"), "player_id": pd.Series(dtype=int)})


@dataclass(frozen=True)
class LineupOverrides:
    """The resolved lineup overrides and rosters for a forecast. Its DataFrames have `team` and `player_id`."""

    rosters: pd.DataFrame = field(default_factory=_create_empty_players)
    """The current roster of each team for which one is available."""
    confirmed: pd.DataFrame = field(default_factory=_create_empty_players)
    """Skaters who will dress and goalies who will start."""
    out: frozenset[int] = frozenset()
    availability: Mapping[int, float] = field(default_factory=dict)
    """The probability that a player is fit, by `player_id`. It is a skater's `chance`, and scales a goalie's."""
    expected: frozenset[int] = frozenset()
    """Goalies who are expected to start, but not confirmed."""
    healthy: frozenset[int] = frozenset()
    """Players who are on a roster and absent from an up-to-date injury list."""
    minutes: Mapping[int, float] = field(default_factory=dict)
    """Ice time overrides, by `player_id`."""


def read_actual_lineups(tables: Tables, games: pd.DataFrame) -> Lineups:
    """Return the skaters and starting goalies of the finished `games`, without any box score statistics."""
    seasons = games["season"].unique()
    game_ids = games[["game_id"]]
    skaters = tables.read("skaters", seasons, [*SIDE_KEY, "player_id", "position"]).merge(game_ids)
    skaters = skaters.assign(is_defence=skaters["position"].eq("D"), chance=1.0).drop(columns="position")
    goalies = tables.read("goalies", seasons, [*SIDE_KEY, "player_id", "starter"]).merge(game_ids)
    starters = goalies[goalies["starter"]].drop(columns="starter").drop_duplicates(SIDE_KEY)
    return Lineups(skaters, starters.assign(chance=1.0))


def validate_lineup_kind(kind: str) -> None:
    """Raise `InputError` unless `kind` is `actual` or `projected`."""
    if kind not in get_args(LineupKind):
        raise InputError(f"lineups must be 'actual' or 'projected', not '{kind}'.")
