"""Markets on a count in one player's box score."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from salad.data.tables import Tables
from salad.hockey.calendar import IDS_PER_SEASON
from salad.markets.grid import EMPTY_GRIDS
from salad.markets.market import BaseMarket, Outlook
from salad.players.distributions import compute_p_over

_PLAYER_GAME = ["game_id", "player_id"]
_REFERENCE_MULTIPLES = np.geomspace(1 / 16, 8, 50)
"""Multiples of a line that span the plausible range of a player's expected count."""


class PlayerMarket(BaseMarket):
    """A market on whether one of a skater's counts goes over or under a line. It is void if he does not play."""

    statistic: ClassVar[str]
    """The column of the count, in the projections and in a box score."""

    at_least_one: ClassVar[tuple[str, ...]] = ()
    """The spellings that need no line in a bet, since they mean one or more."""
    is_player_prop = True
    sides = ("over", "under")
    usual_lines: ClassVar[tuple[float, ...]] = (0.5,)
    opinion = "player"
    usual_margin = 0.067
    feed_key: ClassVar[str]
    """The Odds API's name for the market."""

    def label(self, side: str, line: float, teams: Mapping[str, str]) -> str:
        return f"{teams['player']} {side} {line:g} {self.statistic}"

    def compute_probabilities(
        self, selections: pd.DataFrame, line: float, outlook: Outlook
    ) -> tuple[np.ndarray, np.ndarray]:
        projected = outlook.players()[[*_PLAYER_GAME, self.statistic]]
        mean = selections[_PLAYER_GAME].merge(projected, how="left")[self.statistic]
        over = compute_p_over(mean, self.statistic, line)
        at_least = compute_p_over(mean, self.statistic, np.ceil(line) - 1)
        return np.where(selections["side"].eq("over"), over, 1 - at_least), at_least - over

    def settle(self, selections: pd.DataFrame, tables: Tables) -> np.ndarray:
        counts = self._read_counts(tables, (selections["game_id"] // IDS_PER_SEASON).unique().tolist())
        player_counts = counts[counts["player_id"].isin(selections["player_id"].unique())]
        matched = selections[_PLAYER_GAME].merge(player_counts, how="left", indicator="source")
        excess = matched["count"].to_numpy(float, na_value=np.nan) - selections["line"].to_numpy(float)
        lead = np.where(selections["side"].eq("over"), excess, -excess)
        has_box_score = selections["game_id"].isin(counts["game_id"].unique()).to_numpy()
        conditions = {
            "void": has_box_score & matched["source"].eq("left_only").to_numpy(),
            "won": lead > 0,
            "lost": lead < 0,
            "push": lead == 0,
        }
        return np.select(list(conditions.values()), list(conditions), "open")

    def build_reference_outlooks(self, selections: pd.DataFrame, tables: Tables) -> list[Outlook]:
        players = selections[_PLAYER_GAME].drop_duplicates()
        scale = selections.groupby(_PLAYER_GAME)["closing_line"].transform("mean")[players.index]
        variants = [players.assign(**{self.statistic: scale * multiple}) for multiple in _REFERENCE_MULTIPLES]
        return [Outlook(EMPTY_GRIDS, variant.copy) for variant in variants]

    @property
    def box_score_columns(self) -> list[str]:
        """The columns of a box score that add up to the count."""
        return [self.statistic]

    def _read_counts(self, tables: Tables, seasons: list[int]) -> pd.DataFrame:
        """Return the `count` of each player whose bets have action: dressed skaters, or starting goalies."""
        columns = [*_PLAYER_GAME, *self.box_score_columns]
        if self.for_goalies:
            box = tables.read("goalies", seasons, [*columns, "starter"]).query("starter")
        else:
            box = tables.read("skaters", seasons, columns)
        return box[_PLAYER_GAME].assign(count=sum(box[column] for column in self.box_score_columns))


class Shots(PlayerMarket):
    """The market on a skater's shots on goal."""

    statistic = "shots"
    feed_key = "player_shots_on_goal"
    spellings = (
        "shots",
        "shot",
        "shots on goal",
        "shot on goal",
        "sog",
        "sogs",
        "shots on net",
        "player shots on goal",
    )
    usual_lines = (1.5, 2.5, 3.5)


class Goals(PlayerMarket):
    """The market on a skater's goals."""

    statistic = "goals"
    feed_key = "player_goals"
    at_least_one = (
        "goal",
        "to score",
        "goal scorer",
        "any time",
        "any time goal",
        "any time scorer",
        "any time goal scorer",
        "ags",
        "atg",
        "atgs",
        "player goal scorer anytime",
    )
    spellings = ("goals", "goals scored", *at_least_one)
    line_limit = 5


class Assists(PlayerMarket):
    """The market on a skater's assists."""

    statistic = "assists"
    feed_key = "player_assists"
    at_least_one = ("assist", "any time assist")
    spellings = ("assists", "asts", *at_least_one)


class Points(PlayerMarket):
    """The market on a skater's goals and assists together."""

    statistic = "points"
    feed_key = "player_points"
    at_least_one = ("point", "any time point", "any time point scorer", "to score a point")
    spellings = ("points", "pts", "points scored", "goals + assists", *at_least_one)

    @property
    def box_score_columns(self) -> list[str]:
        return ["goals", "assists"]


class Saves(PlayerMarket):
    """The market on a starting goalie's saves. It is void if he does not start."""

    statistic = "saves"
    feed_key = "player_total_saves"
    spellings = ("saves", "save", "goalie saves", "goaltender saves", "player total saves")
    usual_lines = (24.5, 26.5, 28.5)
    line_limit = 100
    for_goalies = True


class Blocks(PlayerMarket):
    """The market on the opponents' shots that a skater blocks."""

    statistic = "blocks"
    feed_key = "player_blocked_shots"
    spellings = (
        "blocks",
        "block",
        "blocked shots",
        "blocked shot",
        "shots blocked",
        "blk",
        "player blocked shots",
    )
    usual_lines = (0.5, 1.5, 2.5)
