"""The page of one game."""

from collections.abc import Iterable
from functools import cached_property, partial

import pandas as pd

from salad.forecast.game_preview import build_game_preview, describe_playoff_round, describe_series
from salad.forecast.game_summary import GameSummary, build_game_summary, describe_game_state, get_fixture
from salad.forecast.lineup_overrides import LineupOverride
from salad.forecast.player_lines import select_best_props
from salad.forecast.slate import Slate
from salad.hockey import calendar
from salad.utils.errors import FeedError, NotEnoughDataError
from salad.web.app_state import add_page_warnings
from salad.web.forecast_view import ForecastView, build_issued_views, build_slate_views, find_max_attribution
from salad.web.game_charts import build_win_probability_chart, build_xg_chart
from salad.web.page import FINAL_ATTRIBUTE, Page
from salad.web.price_history import build_movement_chart, load_price_history, summarize_books
from salad.web.request import PageRequest

MAX_LISTED_PROPS = 10


class GamePage(Page):
    """The page of a game's preview, prices and players before it, and of its goals and plays during and after it."""

    title = "Game"
    in_menu = False
    accepts_what_ifs = True

    @classmethod
    def published(cls, request: PageRequest) -> Iterable[object]:
        """Publish the games of `slate_date`, and those of the season's previous date with games."""
        games = request.data.tables.calendar
        season = request.ratings.season
        previous_date = games["date"][
            (games["date"] < request.slate_date) & (games["season"] == season)
        ].max()
        return games["game_id"][games["date"].isin([request.slate_date, previous_date])]

    @classmethod
    def is_outdated(cls, request: PageRequest, id: str, html: str) -> bool:
        """Return True for a known game whose published `html` has no final result."""
        if FINAL_ATTRIBUTE in html or not id.isdecimal():
            return False
        return bool(request.data.tables.calendar["game_id"].eq(int(id)).any())

    @cached_property
    def _fixture(self) -> pd.Series:
        return get_fixture(self.data.tables, self.request.get_parameter("id"))

    def body(self) -> str:
        request = self.request
        fixture = self._fixture
        request.link_date = fixture["date"]
        if self._has_result:  # the pages of that morning would lack this game
            request.link_season = int(fixture["season"])
        self.title = f"{fixture['away']} at {fixture['home']}"
        projections = request.defer_fragment("players", self._render_projections)
        if self._has_result:  # the forecast is collapsed, so the page need not wait for it
            forecast = "".join([request.defer_fragment("forecast", self._render_forecast), projections])
        else:
            forecast = request.render_or_error(lambda: "".join([self._render_forecast(), projections]))
        if request.get_parameter("part"):  # a deferred fragment needs no plays, so skip the feed request
            return ""

        has_server = not request.is_static and not self.data.tables.simulated
        is_following = has_server and request.get_parameter("live") == "1"
        summary, state = self._load_summary_and_state(is_following)
        is_final = summary is not None and summary.game["final"]
        has_plays = summary is not None and len(summary.plays) > 0
        return request.render_macro(
            "game.html",
            "render_body",
            fixture=fixture,
            playoff_round=describe_playoff_round(fixture),
            series=describe_series(self.data.tables, summary.game if summary else fixture),
            state=state,
            summary=summary,
            final_attribute=FINAL_ATTRIBUTE if is_final else "",
            win_probability_chart=build_win_probability_chart(summary) if summary and has_plays else None,
            xg_chart=build_xg_chart(summary) if summary and summary.has_xg else None,
            can_follow=has_server and not is_final,
            is_following=is_following,
            forecast=forecast,
        )

    def _load_summary_and_state(self, is_following: bool) -> tuple[GameSummary | None, str]:
        """Return the game's summary, or None if it has not started, and the display text of its state."""
        try:
            summary = build_game_summary(
                self.data.opened,
                self.data.config,
                self._fixture,
                is_following,
                lambda: self._get_slate().games,
            )
        except FeedError as error:
            add_page_warnings([f"The league's feed failed. {error}"])
            return None, "The score is unknown, since the league's feed failed"
        if summary is not None:
            return summary, describe_game_state(summary.game)
        if is_following:
            return None, "Not started"
        is_past_start = not self.data.tables.simulated and self._fixture["start_utc"] <= calendar.now()
        return None, "No result is stored yet" if is_past_start else ""

    def _get_slate(self, overrides: tuple[LineupOverride, ...] = ()) -> Slate:
        slate = self.data.get_slate(self._fixture["date"], overrides)
        if slate is None:
            raise NotEnoughDataError("This game has left the schedule.")
        return slate

    @cached_property
    def _has_result(self) -> bool:
        return bool(self.data.tables.games["game_id"].eq(self._fixture["game_id"]).any())

    @property
    def _is_replay(self) -> bool:
        """Whether the game has a result or is dated before today, so that a new forecast is retrospective."""
        return self._has_result or self._fixture["date"] < self.request.today

    def _render_forecast(self) -> str:
        """Render the preview and the prices, from the issued forecast or else the slate."""
        request = self.request
        fixture = self._fixture
        game_id = fixture["game_id"]
        fixtures = self.data.tables.calendar
        view = build_issued_views(request, fixtures[fixtures["game_id"] == game_id]).get(game_id)
        markets = None
        if view is None:
            slate = self._get_slate(request.validated_what_ifs)
            view = build_slate_views(request, slate)[game_id]
            markets = slate.markets[slate.markets["game_id"] == game_id]
        absences = (
            ""
            if view.has_started
            else request.defer_fragment("absences", partial(self._render_absences, view))
        )
        if request.get_parameter("part", "forecast") != "forecast":
            return ""
        preview = request.render_macro(
            "game_preview.html",
            "render_preview",
            view=view,
            fixture=fixture,
            is_replay=self._is_replay,
            preview=build_game_preview(self.data.tables, fixture),
            table=self.data.get_league_table(int(fixture["season"]), fixture["date"]),
            max_attribution=find_max_attribution([view]),
            absences=absences,
        )
        return preview + self._render_prices(view, markets)

    def _render_prices(self, view: ForecastView, markets: pd.DataFrame | None) -> str:
        """Render the books' prices and the game's `markets`, which are None for an issued forecast."""
        history = load_price_history(self.data.tables, self._fixture)
        return self.request.render_macro(
            "game_prices.html",
            "render_prices",
            view=view,
            books={} if self.data.public else summarize_books(history),  # a book may be one of the user's own
            movement_chart=build_movement_chart(
                history, view.game["home"], view.game["p_home"], self.request.timezone
            ),
            markets=None if markets is None else markets[markets["player_id"].isna()],
            props=() if markets is None or view.has_started else select_best_props(markets, MAX_LISTED_PROPS),
        )

    def _render_absences(self, view: ForecastView) -> str:
        """Render each team's regulars who have missed its latest games, have no report and are not in `view`."""
        ratings = self.data.get_ratings(min(self._fixture["date"], self.request.today))
        listed_ids = [
            row["player_id"] for rows in (*view.news.values(), *view.goalies.values()) for row in rows
        ]
        reported_ids = ratings.roster_state.reports["player_id"]  # these include the user's private news
        absences = ratings.absences[~ratings.absences["player_id"].isin([*listed_ids, *reported_ids])]
        absences = absences[absences["team"].isin(view.news)].sort_values("team", kind="stable")
        return self.request.render_macro("game_preview.html", "render_absences", absences=absences)

    def _render_projections(self) -> str:
        players = self._get_slate(self.request.validated_what_ifs).players
        game_players = players[players["game_id"] == self._fixture["game_id"]]
        return self.request.render_macro(
            "game_preview.html", "render_projections", players=game_players, is_replay=self._is_replay
        )
