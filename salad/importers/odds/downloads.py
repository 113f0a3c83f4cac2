"""Downloads odds: public copies of past closing lines, the feeds' current prices, and player props."""

import logging
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from salad.data.feeds.client import Client, FeedSettings
from salad.data.feeds.service import UnavailableError
from salad.data.odds.odds_api import ODDS_API, load_user_books, match_event_ids
from salad.data.odds.offers import store_live_offers
from salad.data.odds.public_copies import COPIES, PublicCopy, download_copy
from salad.data.pregame import PregameFetcher, fetch_prices
from salad.data.schemas import OFFER
from salad.data.store import Store, load_tables
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.hockey.calendar import Day, format_seasons
from salad.importers.odds.checks import validate_imported_offers
from salad.importers.odds.files import OddsImport, import_odds, read_api_response
from salad.importers.odds.schema import OddsImportContext
from salad.markets.kinds import create_player_markets
from salad.tabular.matching import PlayerMatcher
from salad.utils import progress
from salad.utils.errors import FeedError, InputError, NotEnoughDataError
from salad.utils.workspace import Home, Workspace

_MAX_LOGGED_REASONS = 5
log = logging.getLogger("salad")


def fetch_odds(home: Home = None) -> OddsImport:
    """Download and import the public copies of past lines that cover the workspace's seasons.

    The lines belong to their publishers and are for personal use. If a copy cannot be downloaded or read, the
    others are stored and ``FeedError`` is raised.

    Parameters
    ----------
    home : path, optional
        The workspace directory.

    Returns
    -------
    OddsImport
        The three DataFrames of `import_odds`, for all the files.

    Examples
    --------
    >>> salad.fetch_odds().summary  # doctest: +SKIP
    """
    copies = _select_copies(load_tables(home).seasons)
    _log_attribution(copies)
    imports = []
    problems = []
    with closing(Client(FeedSettings.from_environment())) as client, TemporaryDirectory() as directory:
        for copy in progress.track_progress(copies, "Odds files", len(copies)):
            try:
                imports.append(_import_copy(client, copy, Path(directory), home))
            except UnavailableError as error:
                problems.append(str(error))
                break
            except (FeedError, InputError) as error:
                problems.append(str(error).replace(str(Path(directory) / copy.name), copy.name))
    if problems:
        outcome = (
            f"Imported {len(imports)} of the {len(copies)} odds files. Run `salad odds fetch` to try again."
        )
        raise FeedError("\n".join([*problems, outcome]))
    return OddsImport(*(pd.concat(tables, ignore_index=True) for tables in zip(*imports, strict=True)))


def _select_copies(seasons: Collection[int]) -> list[PublicCopy]:
    copies = [copy for copy in COPIES if set(copy.seasons) & set(seasons)]
    if not copies:
        covered = format_seasons(sorted({season for copy in COPIES for season in copy.seasons}))
        raise InputError(
            f"The public copies cover the seasons {covered}, and the workspace has none of those. "
            "Add some with `salad sync --seasons`."
        )
    return copies


def _log_attribution(copies: list[PublicCopy]) -> None:
    for repository in dict.fromkeys(copy.repository for copy in copies):
        log.info(
            "Fetching the lines of %s, as copied in %s on GitHub.", repository.publisher, repository.name
        )
    log.warning(
        "These lines belong to their publishers and are for your personal use. Do not redistribute them."
    )


def _import_copy(client: Client, copy: PublicCopy, directory: Path, home: Home) -> OddsImport:
    path = directory / copy.name
    path.write_bytes(download_copy(client, copy))
    season = copy.seasons[0] if len(copy.seasons) == 1 else None
    imported = import_odds(path, home, season=season)
    return OddsImport(*(table.assign(file=copy.name) for table in imported))


def fetch_current_odds(day: Day = None, home: Home = None) -> pd.DataFrame:
    """Fetch and store the feeds' current prices for one day's games.

    Nothing else is synced, no forecast is made, and no player props are requested.

    Parameters
    ----------
    day : str or date, optional
        The date of the games. The default is today.
    home : path, optional
        The workspace directory.

    Returns
    -------
    pandas.DataFrame
        For each ``book``, the counts ``games`` and ``new_prices``.

    Examples
    --------
    >>> salad.fetch_current_odds()  # doctest: +SKIP
    """
    date = calendar.parse_day(day)
    tables = _load_real_tables(home)
    if not tables.calendar["date"].ge(date).any():
        raise NotEnoughDataError(
            f"The workspace has no schedule for {date:%Y-%m-%d}. Run `salad sync` first."
        )
    started_at = calendar.now()
    with closing(Client(FeedSettings.from_environment())) as client:
        tonight = PregameFetcher(client, Store(Workspace.from_home(home)), date)
        if tonight.games.empty:
            log.info("No game of %s is still to start.", f"{date:%Y-%m-%d}")
        failures = {} if tonight.games.empty else fetch_prices(tonight)
    prices = load_tables(home).read_prices(tonight.games["game_id"])
    new_offers = prices[prices["seen_utc"] >= started_at].drop_duplicates(OFFER)
    if new_offers.empty and failures:
        raise FeedError("No price was stored, since the sources above failed and the others had nothing new.")
    by_book = new_offers.groupby("book", as_index=False)
    return by_book.agg(games=("game_id", "nunique"), new_prices=("market", "size"))


def fetch_player_prices(games: pd.DataFrame, markets: Sequence[str], home: Home = None) -> None:
    """Fetch and store The Odds API's player props in `markets`, for those `games` that have not started.

    The cost is logged first. Nothing is requested if it could exceed the remaining credits.
    """
    tables = _load_real_tables(home)
    settings = FeedSettings.from_environment()
    if not settings.odds_api_key:
        raise InputError("Players' prices come from The Odds API. Put your key for it in ODDS_API_KEY.")
    games = games[games["start_utc"] > calendar.now()]
    if games.empty:
        log.info("No game that was asked for is still to start, so no players' prices are bought.")
        return

    with closing(Client(settings)) as client:
        games = games.assign(event_id=match_event_ids(client.fetch_odds_api_events(), games))
        for game in games[games["event_id"].isna()].itertuples():
            log.warning("The Odds API does not list %s at %s.", game.away, game.home)
        games = games.dropna(subset="event_id")
        _check_credit_cost(len(games), len(markets), client.remaining_credits)

        keys = [create_player_markets()[name].feed_key for name in markets]
        books = load_user_books(Workspace.from_home(home))
        for game in games.itertuples():
            try:
                response = client.fetch_odds_api_event(game.event_id, keys, books)
                _store_event(response, f"{game.away} at {game.home}", tables, home)
            except UnavailableError:
                raise
            except FeedError as error:
                log.warning("No players' prices for %s at %s. %s", game.away, game.home, error)
        if client.remaining_credits:
            log.info("The Odds API has %s credits left.", client.remaining_credits)


def _load_real_tables(home: Home) -> Tables:
    tables = load_tables(home)
    if tables.simulated:
        raise InputError("This workspace holds a simulated league, for which no book has prices.")
    return tables


def _check_credit_cost(game_count: int, market_count: int, remaining_credits: str) -> None:
    """Log the maximum cost, one credit for each game and market, or raise if it exceeds `remaining_credits`."""
    cost = game_count * market_count
    statement = (
        f"Players' prices cost up to {cost} credits (games: {game_count}, markets in each: {market_count})"
    )
    if remaining_credits and float(remaining_credits) < cost:
        raise InputError(
            f"{statement}, and only {remaining_credits} are left. Ask for fewer with --team or --market."
        )
    log.info("%s.", statement)


def _store_event(response: object, game: str, tables: Tables, home: Home) -> None:
    """Store one game's prices immediately, since they are paid for, and log those that are rejected."""
    context = OddsImportContext(PlayerMatcher(tables))
    offers = read_api_response(response, context)
    if offers.empty:
        log.info("No book has these players' markets for %s yet.", game)
        return
    offers = validate_imported_offers(offers, context)
    left_out = store_live_offers(Store(Workspace.from_home(home)), ODDS_API, offers, context.sides)
    if len(left_out):
        reasons = "; ".join(left_out["reason"].unique()[:_MAX_LOGGED_REASONS])
        log.warning("Prices left out for %s: %d (%s).", game, len(left_out), reasons)
