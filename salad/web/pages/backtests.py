"""The Backtests page."""

from collections.abc import Iterable
from dataclasses import replace

import salad
from salad.evaluation.metrics import MIN_INTERVAL_GAMES, MIN_PRICED_FRACTION
from salad.evaluation.runs import Run
from salad.report.page import render_report_body
from salad.utils.errors import NotEnoughDataError
from salad.web.page import Page
from salad.web.request import PageRequest


class BacktestsPage(Page):
    """The page that lists the stored backtests and shows the report of one, by default the latest."""

    title = "Backtests"

    @classmethod
    def published(cls, request: PageRequest) -> Iterable[object]:
        """Publish the latest report, if there is one."""
        return [""] if _list_backtests(request) else []

    def render_controls(self) -> str:
        runs = [] if self.data.public else _list_backtests(self.request)
        return (
            self.request.render_template(
                "backtest_list.html",
                runs=runs,
                selected_run=self.request.get_parameter("run", runs[0]["run"]),
                min_games=MIN_INTERVAL_GAMES,
                priced_share=MIN_PRICED_FRACTION,
            )
            if runs
            else ""
        )

    def body(self) -> str:
        runs = _list_backtests(self.request)
        if not runs:
            salad.load_tables(self.data.home)  # an empty workspace needs games first, and says so
            raise NotEnoughDataError(
                "There is no backtest yet. Run `salad backtest`, and its report will appear here."
            )
        if self.data.public:
            return render_report_body(
                _redact_private_settings(salad.load_run(runs[0]["run"], self.data.home))
            )
        return render_report_body(
            salad.load_run(self.request.get_parameter("run", runs[0]["run"]), self.data.home)
        )


def _list_backtests(request: PageRequest) -> list[dict]:
    """Return a record for each stored backtest, newest first."""
    runs = salad.list_runs(request.data.home)
    return runs[runs["kind"] == "backtest"][::-1].to_dict("records")


def _redact_private_settings(run: Run) -> Run:
    """Return a run whose record keeps only the settings that a report needs.

    Any other setting or override may hold a bankroll, the user's books or a path.
    """
    settings = run.record["settings"]
    public_settings = {
        "market_blend": settings["market_blend"],
        "models": dict.fromkeys(settings["models"]),
        "features": {kind: bool(settings["features"].get(kind)) for kind in ("files", "functions")},
    }
    public_fields = {
        "overrides": "changed settings" if run.record["overrides"] else "",
        "settings": public_settings,
        "files": {},
    }
    return replace(run, record=run.record | public_fields)
