"""The page of one team."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from salad.forecast.ratings import Ratings, find_team
from salad.forecast.team_profile import (
    build_team_results,
    load_issued_p_home,
    load_season_forecasts,
    project_team_lineup,
    rank_teams,
    simulate_odds_by_date,
    sum_team_scoring,
)
from salad.hockey.calendar import LAST_SEASON
from salad.hockey.games import get_team_codes, split_into_sides
from salad.hockey.teams import TEAMS
from salad.report.charts import Axis, Chart, build_day_axis, build_linear_axis
from salad.utils.text import format_probability
from salad.web.forecast_view import filter_news
from salad.web.page import FINAL_ATTRIBUTE, Page
from salad.web.request import PageRequest

ROLLING_WINDOW_GAMES = 10
ODDS_AXIS = Axis(-0.03, 1.03, {p: f"{p:.0%}" for p in (0, 0.5, 1)})


class TeamPage(Page):
    """The page of a team's season: its record, place, next game, playoff odds, news, lineup and results."""

    title = "Team"
    in_menu = False
    has_date_picker = True
    has_seasons = True
    is_archived = True

    @classmethod
    def published(cls, request: PageRequest) -> Iterable[object]:
        """Publish every team."""
        return request.ratings.codes

    @property
    def _ratings(self) -> Ratings:
        return self.request.ratings

    @cached_property
    def _franchise(self) -> str:
        return find_team(self._ratings, self.request.get_parameter("id"))

    @property
    def _code(self) -> str:
        return self._ratings.codes[self._franchise]

    @property
    def _includes_replays(self) -> bool:
        """Whether to replay forecasts and playoff odds. A past season needs its own model, so that is opt-in."""
        is_past_season = self._ratings.last_season != LAST_SEASON and self._ratings.is_season_over
        return not is_past_season or self.request.get_parameter("replay") == "1"

    def list_seasons(self) -> dict[int, str]:
        sides = split_into_sides(self.data.tables.games)
        sides = sides[sides["team"] == self._franchise]
        return get_team_codes(sides).groupby(sides["season"]).last().to_dict()

    def body(self) -> str:
        request = self.request
        ratings = self._ratings
        code = self._code
        self.title = TEAMS[code].name if code in TEAMS else code
        record = self.data.get_league_table(ratings.season, ratings.day).loc[code]
        has_odds = bool(record["division"]) and self._includes_replays
        fragments = {
            "chance": request.defer_fragment("chance", self._render_playoff_chance)
            if has_odds and not ratings.is_season_over
            else "",
            "odds": request.defer_fragment("odds", self._render_playoff_odds) if has_odds else "",
            "results": request.defer_fragment("results", self._render_results)
            if record["games_played"]
            else "",
        }
        if request.get_parameter("part"):
            return ""

        games = build_team_results(ratings, self._franchise, forecasts=pd.Series(dtype=float))
        xg = games[["xg_for", "xg_against"]]
        recent_xg = xg.rolling(ROLLING_WINDOW_GAMES, min_periods=1).sum()
        recent_share = (recent_xg["xg_for"] / recent_xg.sum(axis=1)).where(games["xg_share"].notna())
        return request.render_macro(
            "team.html",
            "render_body",
            record=record,
            ratings=ratings,
            games=games,
            scoring=sum_team_scoring(ratings, self._franchise),
            outlook=None if ratings.is_season_over else self._build_outlook(),
            rating_chart=_build_game_series_chart("Rating", games["date"], games["k"], level=0, spec="+z.1f"),
            share_chart=_build_game_series_chart(
                "xG share", games["date"], recent_share, level=0.5, spec=".0%"
            ),
            fragments=fragments,
            final_attribute=FINAL_ATTRIBUTE if ratings.is_season_over else "",
        )

    def _build_outlook(self) -> dict[str, object]:
        """Return the template's `rating`, `next_game`, `lineup` and `news` for a season in progress."""
        ratings = self._ratings
        ratings.warn_of_missing_rosters(self._code)
        fixtures = ratings.season_games
        is_own_game = fixtures["home"].eq(self._code) | fixtures["away"].eq(self._code)
        upcoming = fixtures[is_own_game & (fixtures["date"] >= ratings.day)]
        lineup, news = project_team_lineup(self.data.opened, ratings, self._franchise)
        return {
            "rating": rank_teams(ratings).loc[self._code],
            "next_game": upcoming.iloc[0] if len(upcoming) else None,
            "lineup": lineup,
            "news": filter_news(self.request, news.to_dict("records")),
        }

    def _render_playoff_chance(self) -> str:
        """Render the team's playoff probability, from the same simulation as the Playoff odds page."""
        odds = self.data.get_outlook(self._ratings).teams.set_index("team").loc[self._code]
        return self.request.render_macro("team.html", "render_playoff_chance", odds=odds)

    def _render_playoff_odds(self) -> str:
        """Render the chart of the team's playoff probability by date."""
        ratings = self._ratings
        league_odds = self.data.memoize(
            "odds by date", ratings.day, lambda: simulate_odds_by_date(self.data.opened, ratings)
        )
        odds = league_odds[league_odds["team"] == self._code]
        chart = Chart("Its chance of the playoffs", build_day_axis(odds["date"]), ODDS_AXIS)
        chart.add_line(np.arange(len(odds)), odds["p_playoffs"], "ours")
        for step, row in enumerate(odds.itertuples()):
            title = f"{row.date:%b %d}: {format_probability(row.p_playoffs)}"
            chart.add_marker(step, row.p_playoffs, 0, "ours", title)
        return self.request.render_macro("chart_macros.html", "render_chart", figure=chart, kind="half")

    def _load_forecasts(self) -> pd.Series:
        if self._includes_replays:
            return load_season_forecasts(self.data.opened, self.data.config, self._ratings)
        return load_issued_p_home(self.data.opened, self._ratings.played_games)

    def _render_results(self) -> str:
        """Render the team's results with their forecasts, with separate regular-season and playoff rows."""
        ratings = self._ratings
        key = (ratings.day, ratings.season, self._includes_replays)
        forecasts = self.data.memoize("season forecasts", key, self._load_forecasts)
        games = build_team_results(ratings, self._franchise, forecasts)
        regular = games[~games["playoff"]]
        wins_above_expected = (regular["won"] - regular["p_win"]).cumsum()
        chart = _build_game_series_chart(
            "Wins above the forecasts", regular["date"], wins_above_expected, level=0, spec="+zg"
        )
        return self.request.render_macro(
            "team.html", "render_results", games=games, figure=chart, includes_replays=self._includes_replays
        )


def _build_game_series_chart(
    name: str, days: pd.Series, values: pd.Series, level: float, spec: str
) -> Chart | None:
    """Chart `values` by game with a reference line at `level`. Return None if fewer than two are non-null."""
    is_known = values.notna().to_numpy()
    if is_known.sum() < 2:
        return None
    chart = Chart(name, build_day_axis(days), build_linear_axis(values, level, spec=spec))
    chart.add_reference_line(level)
    chart.add_line(np.flatnonzero(is_known), values[is_known], "ours")
    return chart
