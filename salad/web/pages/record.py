"""The Live record page."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

import salad
from salad.betting.chain import read_head
from salad.betting.returns import SPLITS
from salad.evaluation.metrics import compute_paired_gap
from salad.report.charts import Chart, build_day_axis, build_linear_axis
from salad.web.page import Page

MAX_LISTED_ROWS = 200


class _BetListView(NamedTuple):
    """The view model of the advised stakes or of the user's own bets."""

    total: dict
    splits: dict[str, pd.DataFrame]
    """The totals by market, and perhaps by book."""
    open: pd.DataFrame
    settled: pd.DataFrame
    """The latest settled bets, newest first."""
    chart: Chart | None
    unit: str
    """The format in which a stake or a profit is written."""


class RecordPage(Page):
    """The page of the graded forecasts, the advised stakes and the user's own bets."""

    title = "Live record"

    def body(self) -> str:
        home = self.data.home
        graded = salad.record(home)
        splits = ["market"] if self.data.public else SPLITS  # a book may be one of the user's own
        bet_lists = {
            "advised": _build_bet_list(salad.advised_bets(home), splits, unit=".1%", axis_format="z.1%")
        }
        if not self.data.public:
            bet_lists["own"] = _build_bet_list(salad.list_bets(home), splits, unit=",.2f", axis_format="z,g")
        return self.request.render_template(
            "record.html",
            bet_lists=bet_lists,
            graded=graded[::-1].head(MAX_LISTED_ROWS),
            count=len(graded),
            log_loss=graded["log_loss"].mean(),
            gap=compute_paired_gap(graded["p_home"], graded["market_p_home"], graded["home_win"]),
            ledger_head=read_head(self.data.workspace),
            simulated=self.data.tables.simulated,
        )


def _build_bet_list(bets: pd.DataFrame, splits: Sequence[str], unit: str, axis_format: str) -> _BetListView:
    is_open = bets["result"] == "open"
    settled = bets[~is_open]
    return _BetListView(
        total=salad.summarise_bets(bets).to_dict("records")[0],
        splits={by: salad.summarise_bets(settled, by) for by in splits if len(settled)},
        open=bets[is_open],
        settled=settled[::-1].head(MAX_LISTED_ROWS),
        chart=_build_profit_chart(settled, axis_format) if len(settled) else None,
        unit=unit,
    )


def _build_profit_chart(settled: pd.DataFrame, axis_format: str) -> Chart:
    """Chart the cumulative profit of `settled` by date, starting from 0 on the day before the first bet."""
    cumulative_profit = settled.groupby("date")["profit"].sum().cumsum()
    days = [cumulative_profit.index[0] - pd.Timedelta(days=1), *cumulative_profit.index]
    profit = np.append(0, cumulative_profit)
    chart = Chart("The profit so far", build_day_axis(days), build_linear_axis(profit, spec=axis_format))
    chart.add_reference_line(0)
    chart.add_line(np.arange(len(days)), profit, "ours")
    return chart
