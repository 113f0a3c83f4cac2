"""Fetches a day's prices and lineup news, and stores each with the time at which it was seen."""

import logging
from collections.abc import Callable
from functools import cached_property

import pandas as pd

from salad.data.espn.documents import PlayerReport, parse_injuries, parse_scoreboard
from salad.data.feeds.client import Client
from salad.data.feeds.documents import Row
from salad.data.league.game import parse_scratches
from salad.data.league.prices import parse_partner_prices, parse_schedule_prices
from salad.data.league.schedule import parse_week
from salad.data.odds.odds_api import ODDS_API, load_user_books, parse_game_offers
from salad.data.odds.offers import store_feed_offers
from salad.data.rosters import TeamMembership
from salad.data.schemas import GOALIES, INJURIES, SCRATCHES
from salad.data.store import Store
from salad.hockey import calendar
from salad.hockey.player_names import PlayerIndex
from salad.hockey.teams import find_franchises, get_franchise, get_franchises
from salad.utils.errors import FeedError, InputError

SCRATCH_LEAD_TIME = pd.Timedelta(minutes=90)  # before puck drop, at the earliest
log = logging.getLogger("salad")


class PregameFetcher:
    """Fetches and stores each source's news and prices for one day's games that have not started."""

    def __init__(self, client: Client, store: Store, day: pd.Timestamp) -> None:
        self.client = client
        self.store = store
        self.day = day
        self.season = calendar.get_season(day)
        self.tables = store.load()
        schedule = self.tables.schedule
        self.games = schedule[schedule["date"].eq(day) & (schedule["start_utc"] > calendar.now())]

    def fetch_espn_scoreboard(self) -> None:
        """Store the probable goalies and the prices on ESPN's scoreboard."""
        goalies, prices = self._read_scoreboard()
        rows = [row | {"until": self.day} for row in self._match_players(GOALIES, goalies)]
        self._store_news(GOALIES, rows, self.day)
        self._store_prices("ESPN", prices)

    def fetch_espn_prices(self) -> None:
        """Store only the prices on ESPN's scoreboard."""
        _, prices = self._read_scoreboard()
        self._store_prices("ESPN", prices)

    def _read_scoreboard(self) -> tuple[list[PlayerReport], list[Row]]:
        return parse_scoreboard(self.client.espn.fetch_json("scoreboard", {"dates": f"{self.day:%Y%m%d}"}))

    def fetch_espn_injuries(self) -> None:
        """Store ESPN's injury list, which is today's whatever the day of the games."""
        injuries = parse_injuries(self.client.espn.fetch_json("injuries"))
        self._store_news(INJURIES, self._match_players(INJURIES, injuries), calendar.today())

    def fetch_league_scratches(self) -> None:
        """Store the league's scratches for the games that start soon enough to have them."""
        starts_soon = self.games["start_utc"] - SCRATCH_LEAD_TIME < calendar.now()
        rows = []
        for game in self.games[starts_soon].to_dict("records"):
            document = self.client.fetch_web(f"gamecenter/{game['game_id']}/right-rail")
            for side, players in parse_scratches(game["game_id"], document).items():
                scratch = {"team": get_franchise(game[side], self.season), "status": "out", "until": self.day}
                rows += [scratch | {"player_id": player} for player in players]
        self._store_news(SCRATCHES, rows, self.day)

    def fetch_schedule_prices(self) -> None:
        """Store the prices that the league's weekly schedule carries."""
        week = parse_week(self.client.fetch_web(f"schedule/{self.day.date()}"), self.day.date())
        self._store_prices("the league's schedule", parse_schedule_prices(week))

    def fetch_partner_prices(self) -> None:
        """Store the prices of the league's betting partner."""
        self._store_prices(
            "the league's partner", parse_partner_prices(self.client.fetch_web("partner-game/US/now"))
        )

    def fetch_odds_api_prices(self) -> None:
        """Store the prices from The Odds API, if the user has a key for it."""
        if self.client.settings.odds_api_key:
            offers = parse_game_offers(
                self.client.fetch_odds_api_prices(load_user_books(self.store.workspace))
            )
            store_feed_offers(self.store, self.tables, ODDS_API, offers)

    def _store_prices(self, origin: str, rows: list[Row]) -> None:
        """Store a feed's offers, each of which names its game by its teams and its `start`."""
        if rows:
            offers = pd.DataFrame(rows)
            start = pd.to_datetime(offers["start"], utc=True)
            offers = offers.assign(start=start, day=start.dt.tz_localize(None).dt.normalize())
            store_feed_offers(self.store, self.tables, origin, offers)

    @cached_property
    def _clubs(self) -> TeamMembership:
        """Every known player with his team on the day."""
        return TeamMembership(self.tables, self.day, live=True)

    @cached_property
    def _player_index(self) -> PlayerIndex:
        """The index in which the feeds' names of players are looked up."""
        return PlayerIndex(self._clubs.players)

    def _match_players(self, source: str, reports: list[PlayerReport]) -> list[Row]:
        """Return a row of news for each report whose name fits exactly one player of its team."""
        team_of = self._clubs.team_of
        teams = find_franchises(
            pd.Series([report.team for report in reports], dtype="str"), team_of, self.season
        )
        playing = set(get_franchises(self.games[["home", "away"]].stack(), self.season))
        rows = []
        unmatched = []
        for report, team in zip(reports, teams, strict=True):
            roster = team_of.index[team_of.eq(team)]
            player = self._player_index.match(report.name, among=roster, position=report.position)
            if player is not None:
                rows.append(
                    {"player_id": player, "team": team, "status": report.status, "until": report.until}
                )
            elif team in playing or pd.isna(team):
                unmatched.append(f"{report.name} ({report.team})")
        if unmatched:
            names = ", ".join(unmatched)
            log.warning("Not used from %s, as they match no single player of that team: %s.", source, names)
        return rows

    def _store_news(self, source: str, rows: list[Row], date: pd.Timestamp) -> None:
        """Store a source's first report on each player, as holding from `date` and seen now."""
        if not rows:
            return
        news = pd.DataFrame(rows).drop_duplicates("player_id")
        news = news.assign(
            source=source, seen_utc=calendar.now(), date=date, until=pd.to_datetime(news["until"])
        )
        self.store.update(lambda stored: stored.merge_frames({"news": news}))


Sources = dict[str, Callable[[PregameFetcher], None]]
"""Each source's fetch method, keyed by the description that a warning uses if it fails."""
_PRICE_SOURCES: Sources = {
    "prices from the league": PregameFetcher.fetch_schedule_prices,
    "prices from the league's partner": PregameFetcher.fetch_partner_prices,
    "prices from The Odds API": PregameFetcher.fetch_odds_api_prices,
}
SOURCES: Sources = {
    "injuries from ESPN": PregameFetcher.fetch_espn_injuries,
    "goalies or prices from ESPN": PregameFetcher.fetch_espn_scoreboard,
    "scratches from the league": PregameFetcher.fetch_league_scratches,
    **_PRICE_SOURCES,
}


def fetch_pregame_data(client: Client, store: Store, day: pd.Timestamp) -> dict[str, str]:
    """Fetch the news and prices of `day` from every source, and return the failures of `_fetch_sources`.

    No request is sent, and no credit spent, unless a game of the day has yet to start.
    """
    fetcher = PregameFetcher(client, store, day)
    return _fetch_sources(SOURCES, fetcher) if len(fetcher.games) else {}


def fetch_prices(fetcher: PregameFetcher) -> dict[str, str]:
    """Fetch a day's prices alone, and return the failures of `_fetch_sources`."""
    return _fetch_sources({"prices from ESPN": PregameFetcher.fetch_espn_prices} | _PRICE_SOURCES, fetcher)


def _fetch_sources(sources: Sources, fetcher: PregameFetcher) -> dict[str, str]:
    """Fetch each of `sources`. Log each failure, and return the error messages by the sources' descriptions."""
    failures = {}
    for description, fetch in sources.items():
        try:
            fetch(fetcher)
        except (FeedError, InputError) as error:
            log.warning("No %s. %s", description, error)
            failures[description] = str(error)
    return failures
