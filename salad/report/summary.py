"""The summary of a backtest that both the command line and the report present."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from salad.evaluation.metrics import (
    MARKET,
    MIN_INTERVAL_GAMES,
    MIN_PRICED_FRACTION,
    POOLED,
    Gap,
    compute_paired_gap,
    is_priced,
    mask_sparse_gaps,
)
from salad.evaluation.price_timing import describe_market, list_pregame_games
from salad.evaluation.runs import Run

_VERB_BY_FINDING = {
    "better": "beat",
    "worse": "did worse than",
    "same": "equals",
    "unclear": "cannot be told apart from",
}


def format_verdict(gap: Gap, baseline_name: str, total_games: int | None = None) -> str:
    """Return a sentence that compares the model with `baseline_name`, with the log loss gap and its 95% interval.

    `total_games` is the number of games forecast, if the baseline may cover fewer.
    """
    if gap.finding == "too few":
        return f"There are too few games to compare the model with {baseline_name}."
    games = f"{gap.games:,}" if total_games in (None, gap.games) else f"{gap.games:,} of the {total_games:,}"
    return (
        f"Over {games} games the model {_VERB_BY_FINDING[gap.finding]} {baseline_name}: "
        f"the gap in log loss is {gap.gap:+.4f}, with a 95% interval of {gap.gap_low:+.4f} to {gap.gap_high:+.4f}."
    )


@dataclass(frozen=True)
class BacktestSummary:
    """The verdict and score tables of a backtest `run`."""

    run: Run

    @cached_property
    def games(self) -> pd.DataFrame:
        """The run's predictions."""
        return self.run.predictions

    @property
    def is_priced(self) -> bool:
        """Whether enough games have a closing line for the market to be the baseline. Otherwise Elo is."""
        return is_priced(self.games)

    @property
    def baseline_column(self) -> str:
        """The column of `games` that holds the baseline's forecast."""
        return MARKET if self.is_priced else "elo"

    @property
    def baseline_name(self) -> str:
        """The display name of the baseline."""
        return describe_market(self.games) if self.is_priced else "Elo"

    @property
    def gap(self) -> Gap:
        """The forecast's log loss minus the baseline's."""
        return compute_paired_gap(
            self.games["p_home"], self.games[self.baseline_column], self.games["home_win"]
        )

    @property
    def verdict(self) -> str:
        """A sentence that states whether the forecast beat the baseline."""
        return format_verdict(self.gap, self.baseline_name, len(self.games))

    @property
    def missing_odds(self) -> str:
        """A note on why Elo is the baseline, with the gap on any priced games, or "" if the market is the baseline."""
        if self.is_priced:
            return ""
        gap = compute_paired_gap(self.games["p_home"], self.games[MARKET], self.games["home_win"])
        if not gap.games:
            return "These games have no closing odds, so Elo stands in for the market."
        return (
            f"Closing odds cover only {gap.games:,} of these {len(self.games):,} games, so Elo stands in for the "
            f"market. {format_verdict(gap, describe_market(self.games), len(self.games))}"
        )

    @property
    def can_fetch_odds(self) -> bool:
        """Whether to suggest `salad odds fetch`, which has only the NHL's prices."""
        return not self.is_priced and self.is_real_nhl

    @property
    def league(self) -> str:
        """The name of the user's table of games, or "" for a run on the workspace's NHL tables."""
        return self.run.record.get("league", "")

    @property
    def is_real_nhl(self) -> bool:
        """Whether the games are the NHL's, and neither simulated nor another league's."""
        return not (self.league or self.run.record["simulated"])

    @property
    def headline(self) -> str:
        """The name, among the scores, of the model whose forecast is `p_home`."""
        return "blend" if self.run.record["settings"]["market_blend"] else "stack"

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """The pooled scores of each forecast, without the market's rows and gaps if most games have no line."""
        scores = self.run.scores
        pooled = scores[scores["season"] == POOLED].drop(columns="season")
        has_enough_games = pooled["games"] >= MIN_PRICED_FRACTION * pooled["games"].max()
        return self._label_market(mask_sparse_gaps(pooled[has_enough_games]))

    @property
    def seasons(self) -> pd.DataFrame:
        """The forecast's scores in each season, with a gap only where most of that season's games have a line."""
        scores = self.run.scores
        is_headline_season = (scores["season"] != POOLED) & (scores["model"] == self.headline)
        return mask_sparse_gaps(scores[is_headline_season].drop(columns="model"))

    def get_gap_table(self, table: str) -> pd.DataFrame:
        """Return the run's `comparisons` or `markets`, without the rows that have too few games for an interval."""
        rows = self.run.table(table)
        return self._label_market(rows[rows["games"] >= MIN_INTERVAL_GAMES]) if len(rows) else rows

    def _label_market(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with the market's row named `pregame_line`, if any game is scored against such a price."""
        return table.replace(MARKET, "pregame_line") if len(list_pregame_games(self.games)) else table
