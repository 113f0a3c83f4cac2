"""The view model of one game's forecast, from the ledger or from a slate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from salad.betting.bets import build_bet_frame, load_stored_bets
from salad.forecast.game_summary import IssuedForecast, load_issued_forecasts
from salad.forecast.player_news import USER_SOURCE
from salad.forecast.slate import COLUMNS_AFTER_ATTRIBUTIONS, COLUMNS_BEFORE_ATTRIBUTIONS, Slate
from salad.hockey import calendar
from salad.hockey.calendar import get_game_season
from salad.hockey.teams import get_franchise
from salad.markets.selections import format_labels
from salad.web.request import PageRequest

WHAT_IF_SOURCE = "what-if"


@dataclass(frozen=True)
class ForecastView:
    """One game's forecast for the templates: from the ledger if `issued` is set, else from a slate."""

    game: dict
    """The game's row of a slate."""
    goalies: dict[str, list[dict]]
    """Each team's possible starters, each with his `certainty` in words."""
    news: dict[str, list[dict]]
    """The reports on each team's players."""
    advised: list[dict]
    """The stakes on the game that are in the ledger. Before the game, each says if it is `withdrawn`."""
    own_bets: list[dict]
    """The user's logged bets on the game, of which a published page has none."""
    has_started: bool
    """Whether it is too late for a bet at the listed prices, or for news."""
    issued: IssuedForecast | None = None

    @property
    def attributions(self) -> dict[str, float]:
        """Each feature group's contribution to `p_home`, in percentage points."""
        columns = [name for name in self.game if name.startswith("points_")]
        return {name.removeprefix("points_"): self.game[name] for name in columns}


def find_started_games(request: PageRequest, fixtures: pd.DataFrame) -> pd.Series:
    """Return whether each of `fixtures` has a result or is past its puck drop."""
    tables = request.data.tables
    has_result = fixtures["game_id"].isin(tables.games["game_id"])
    if tables.simulated:  # a simulated league does not follow the clock
        return has_result
    return has_result | (fixtures["start_utc"] <= calendar.now())


def build_issued_views(request: PageRequest, fixtures: pd.DataFrame) -> dict[int, ForecastView]:
    """Return a view of the ledger's forecast for each started game in `fixtures` that has one, by game id.

    The result is empty if `request` has what-ifs, which require a new forecast.
    """
    has_started = find_started_games(request, fixtures)
    if request.what_ifs or not has_started.any():
        return {}
    start_times = fixtures.set_index("game_id")["start_utc"]
    null_row = dict.fromkeys([*COLUMNS_BEFORE_ATTRIBUTIONS, *COLUMNS_AFTER_ATTRIBUTIONS], np.nan)
    own_bets = build_bet_frame([]) if request.data.public else load_stored_bets(request.data.workspace)
    views = {}
    for game_id, issued in load_issued_forecasts(request.data.workspace, fixtures[has_started]).items():
        game = null_row | issued.game.dropna().to_dict() | {"start_utc": start_times[game_id]}
        stakes = issued.stakes.assign(home=game["home"], away=game["away"])
        advised = stakes.assign(
            bet=format_labels(stakes, request.data.tables), withdrawn=stakes["void_reason"]
        )
        view = _build_view(request, game, issued.lineups, issued.news, advised, own_bets)
        views[game_id] = replace(view, issued=issued)
    return views


def build_slate_views(request: PageRequest, slate: Slate) -> dict[int, ForecastView]:
    """Return the forecast of each game of a slate, by game id."""
    lineups = slate.lineups.to_dict("records")
    news = slate.news.to_dict("records")
    return {
        game["game_id"]: _build_view(request, game, lineups, news, slate.advised, slate.own_bets)
        for game in slate.games.to_dict("records")
    }


def find_max_attribution(views: Iterable[ForecastView]) -> float:
    """Return the largest absolute attribution in `views`, at least 1, which scales their bars."""
    return max([1, *(abs(points) for view in views for points in view.attributions.values())])


def filter_news(request: PageRequest, reports: list[dict]) -> list[dict]:
    """Return `reports` with each what-if's `source` set to `WHAT_IF_SOURCE`. A public page omits the user's reports."""
    if request.data.public:
        return [report for report in reports if report["source"] != USER_SOURCE]
    what_ifs = {(change.player, change.status) for change in request.what_ifs}
    return [
        report | {"source": WHAT_IF_SOURCE} if _matches_what_if(report, what_ifs) else report
        for report in reports
    ]


def _matches_what_if(report: dict, what_ifs: set[tuple]) -> bool:
    """Return whether `report` matches a (player id or name, status) pair in `what_ifs`."""
    return any(
        (str(player), report["status"]) in what_ifs for player in (report["player_id"], report["name"])
    )


def _build_view(
    request: PageRequest,
    game: dict,
    lineups: list[dict],
    reports: list[dict],
    advised: pd.DataFrame,
    own_bets: pd.DataFrame,
) -> ForecastView:
    """Build the view of `game` by selecting its rows from the day's lineups, reports, advice and bets."""
    reports = filter_news(request, reports)
    goalies = {}
    news = {}
    for team in (game["away"], game["home"]):
        franchise = get_franchise(team, get_game_season(game["game_id"]))
        news[team] = [report for report in reports if report["team"] == franchise]
        starters = [player for player in lineups if player["team"] == team and player["position"] == "G"]
        goalies[team] = [
            goalie | {"certainty": _format_start_status(goalie, news[team])} for goalie in starters
        ]

    def select_game_bets(bets: pd.DataFrame) -> list[dict]:
        return bets[bets["game_id"].isin([game["game_id"]])].to_dict("records")

    has_started = bool(find_started_games(request, pd.DataFrame([game])).iloc[0])
    return ForecastView(
        game, goalies, news, select_game_bets(advised), select_game_bets(own_bets), has_started
    )


def _format_start_status(goalie: dict, reports: list[dict]) -> str:
    for report in reports:
        if report["player_id"] == goalie["player_id"] and report["status"] == "start":
            return "if he starts" if report["source"] == WHAT_IF_SOURCE else "confirmed"
    return f"{goalie['chance']:.0%}"
