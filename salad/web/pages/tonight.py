"""The Tonight page, which is the home page."""

import pandas as pd

from salad.forecast.player_lines import select_best_props
from salad.forecast.player_news import DayNews
from salad.forecast.slate import Slate
from salad.hockey.teams import get_franchise
from salad.web.forecast_view import build_issued_views, build_slate_views, find_max_attribution
from salad.web.page import Page

RECENT_PLAYER_DAYS = 60  # the menus also list players who dressed within this many days


class TonightPage(Page):
    """The page with a card for each of a day's games."""

    title = "Tonight"
    has_date_picker = True
    accepts_what_ifs = True

    def render_controls(self) -> str:
        request = self.request
        dates = self.data.tables.calendar["date"]
        day = request.slate_date
        return request.render_macro(
            "tonight.html",
            "render_controls",
            day=day,
            earlier=dates[dates < day].max(),
            later=dates[dates > day].min(),
            date_without_games=request.today
            if request.selected_date is None and day != request.today
            else None,
        )

    def body(self) -> str:
        request = self.request
        tables = self.data.tables
        day = request.slate_date
        forecaster = self.data.get_forecaster(day)
        base_slate = self.data.get_slate(day)
        slate = self.data.get_slate(day, request.validated_what_ifs)
        if forecaster is None or base_slate is None or slate is None:
            return request.render_message("missing", "There are no games on this date.")

        fixtures = tables.calendar[tables.calendar["date"] == day]
        forecasts = build_slate_views(request, slate) | build_issued_views(request, fixtures)
        p_home_change = slate.games["p_home"] - base_slate.games["p_home"]
        results = tables.games[tables.games["date"] == day].set_index("game_id")
        if len(results):  # the pages of that morning would lack these games
            request.link_season = forecaster.season
        return request.render_macro(
            "tonight.html",
            "render_body",
            day=day,
            forecasts=list(forecasts.values()),
            p_home_changes=p_home_change.set_axis(slate.games["game_id"]).to_dict(),
            results=results[["home_score", "away_score", "decided_in"]].to_dict("index"),
            other_bets=_select_other_bets(slate.markets),
            player_options={}
            if request.is_static
            else _build_player_options(slate, forecaster.day_news, forecaster.season),
            max_attribution=find_max_attribution(forecasts.values()),
            books=sorted(slate.prices["book"].unique()),
            live=forecaster.live,
            is_replay=not forecaster.live and not tables.simulated,
            can_save=forecaster.live and not self.data.public and not tables.simulated,
        )


def _select_other_bets(markets: pd.DataFrame) -> list[dict]:
    """Return the stakes to place on the games' other markets, and then the best bets on players."""
    is_other_market = markets["market"].ne("moneyline") & markets["player_id"].isna()
    staked = markets[is_other_market & (markets["stake"] > 0)]
    return pd.concat([staked, select_best_props(markets)]).to_dict("records")


def _build_player_options(slate: Slate, day_news: DayNews, season: int) -> dict[str, list[dict]]:
    """Return the players in each card's menus by team code, each with the probability of playing as `chance`."""
    last_games = day_news.last_games
    team_last_played = last_games.groupby("team")["date"].transform("max")
    recent = last_games[last_games["date"] >= team_last_played - pd.Timedelta(days=RECENT_PLAYER_DAYS)]
    ids = pd.concat([recent, day_news.squads, slate.lineups, slate.news])["player_id"].drop_duplicates()
    players = day_news.players.reindex(ids).rename_axis("player_id").reset_index().dropna(subset="name")

    code_by_franchise = {
        get_franchise(code, season): code for code in (*slate.games["home"], *slate.games["away"])
    }
    play_probabilities = slate.lineups.drop_duplicates("player_id").set_index("player_id")["chance"]
    players = players.assign(
        team=players["team"].map(code_by_franchise),
        chance=players["player_id"].map(play_probabilities).fillna(0),
    )
    return {team: squad.to_dict("records") for team, squad in players.sort_values("name").groupby("team")}
