"""Paired differences between two runs in one metric: a model's or a market's log loss, or the value of the bets.

Every metric has one value per game, so that an interval allows for the correlation of a game's players and bets.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from salad.betting.settlement import compute_profits
from salad.evaluation.metrics import Gap, summarise_differences
from salad.numerics.losses import compute_log_losses

type Metric = Literal["log_loss", "clv", "profit"]

CLV = "clv"
MARKET_PREFIX = "markets."
PAIRED_COLUMNS = ["model", "games", "first", "second", *Gap._fields[1:], "detectable", "metric"]
LINE_KEYS = ["game_id", "market", "player_id", "line"]


class PairedMetric(NamedTuple):
    """The mean of one metric in two runs, and the second's minus the first's as `gap`."""

    name: str
    metric: Metric
    first: float
    second: float
    gap: Gap

    @property
    def regret(self) -> Gap:
        """`gap`, negated for a metric that is maximised, so that a negative value always favours the second run."""
        if self.metric == "log_loss":
            return self.gap
        return Gap(self.gap.games, -self.gap.gap, -self.gap.gap_high, -self.gap.gap_low)

    @property
    def has_changed(self) -> bool:
        """Whether the metric differs between the runs in any game."""
        return self.gap.gap != 0 or self.gap.gap_high > 0

    def to_row(self) -> dict[str, Any]:
        """Return the values of `PAIRED_COLUMNS`."""
        detectable = self.gap.detectable if self.metric == "log_loss" else np.nan
        return self._asdict() | self.gap._asdict() | {"model": self.name, "detectable": detectable}


def _pair_values(name: str, metric: Metric, first: pd.Series, second: pd.Series) -> PairedMetric:
    """Return the paired means of the aligned `first` and `second`, on the games in which neither is NaN."""
    in_both = first.notna() & second.notna()
    return PairedMetric(
        name, metric, first[in_both].mean(), second[in_both].mean(), summarise_differences(second - first)
    )


def pair_forecasts(name: str, first: pd.Series, second: pd.Series, home_win: pd.Series) -> PairedMetric:
    """Return the paired log losses of the aligned probabilities `first` and `second`."""
    return _pair_values(
        name, "log_loss", compute_log_losses(first, home_win), compute_log_losses(second, home_win)
    )


def pair_markets(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, PairedMetric]:
    """Return the paired log losses of each market in two `market_losses` tables, on the lines that both have."""
    lines = first.merge(second, on=LINE_KEYS, suffixes=("_first", "_second"))
    losses = lines.groupby(["market", "game_id"])[["loss_first", "loss_second"]].mean()
    return {
        str(market): _pair_values(
            f"{MARKET_PREFIX}{market}", "log_loss", games["loss_first"], games["loss_second"]
        )
        for market, games in losses.groupby("market")
    }


def pair_clv(first: pd.DataFrame, second: pd.DataFrame, game_ids: pd.Index) -> PairedMetric:
    """Return the paired closing-line value per game of two `placed_bets` tables, with one unit on each early bet.

    A mean per bet would reward placing few bets, and a total at the advised stakes would reward large stakes.
    """
    totals = [
        _sum_by_game(bets, bets["clv"].where(bets["price"] != "close"), game_ids) for bets in (first, second)
    ]
    return _pair_values(CLV, "clv", *totals)


def pair_profits(first: pd.DataFrame, second: pd.DataFrame, game_ids: pd.Index) -> list[PairedMetric]:
    """Return the paired profit per game of two `placed_bets` tables at each price timing, in initial bankrolls."""
    metrics = []
    for price in sorted({*first["price"], *second["price"]}):
        totals = [
            _sum_by_game(bets, compute_profits(bets).where(bets["price"] == price), game_ids)
            for bets in (first, second)
        ]
        metrics.append(_pair_values(f"profit.{price}", "profit", *totals))
    return metrics


def _sum_by_game(bets: pd.DataFrame, values: pd.Series, game_ids: pd.Index) -> pd.Series:
    """Return the sum of the `values` of `bets` for each of `game_ids`, which is 0 for a game without bets."""
    return values.astype(float).groupby(bets["game_id"]).sum().reindex(game_ids, fill_value=0.0)
