"""Updates a workspace from the season files and the league's API."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date, timedelta
from functools import cached_property

import pandas as pd
from filelock import Timeout

from salad.data.feeds.client import Client, FeedSettings
from salad.data.league import plan
from salad.data.league.context import FILES_SOURCE, CachingStore, SyncContext
from salad.data.league.download import GameDownloader
from salad.data.league.plan import GameJob, SyncRequest, select_default_seasons
from salad.data.league.players import PlayerUpdate
from salad.data.league.season_update import SeasonUpdate
from salad.data.pregame import fetch_pregame_data
from salad.data.releases.files import PLAYS
from salad.data.sync_time import write_sync_time
from salad.data.tables import missing_results
from salad.hockey import calendar
from salad.hockey.calendar import Day, Seasons, get_game_season, get_season
from salad.utils import progress
from salad.utils.errors import FeedError, InputError
from salad.utils.workspace import Home, Workspace

__all__ = ["missing_results", "sync", "sync_for_forecast"]
SYNC_BACKFILL_MINUTES = 5
FORECAST_BACKFILL_MINUTES = 10 / 60
OFFLINE_HINT = "Without it, `salad import DIR` loads tables and `salad demo` runs on a simulated league."
ROSTER_REQUESTS = 32
MAX_RETRIED_GAMES = 150  # per run
RETRY_PERIOD_DAYS = 30  # for a game's late plays, shifts or stars
log = logging.getLogger("salad")


def sync(seasons: Seasons = None, home: Home = None) -> pd.DataFrame:
    """Download finished games, the schedule, players and rosters into the workspace.

    A game that fails does not stop the others, and an interrupted run resumes.

    Parameters
    ----------
    seasons : int, str or iterable of int, optional
        Seasons by their first year, such as ``2023`` or ``"2015-2023"``. By default, the newest twelve and any
        gap since the stored ones. Imported games are backfilled only in seasons that are given here.
    home : str or Path, optional
        The workspace directory. By default, ``SALAD_HOME`` or the default workspace.

    Returns
    -------
    pandas.DataFrame
        One row per ``season``, with the counts of games ``stored``, ``refreshed``, ``failed`` and still ``missing``.

    Raises
    ------
    FeedError
        If the league's schedule is unavailable. Games from the season files are stored first.

    Examples
    --------
    >>> salad.sync("2022-2023").columns.tolist()  # doctest: +SKIP
    ['season', 'stored', 'refreshed', 'failed', 'missing']
    """
    requested_seasons = calendar.parse_seasons(seasons)
    current = get_season(calendar.today())
    if requested_seasons and requested_seasons[-1] > current + 1:
        raise InputError(
            f"Season {requested_seasons[-1]} has no schedule yet. The current season is {current}."
        )
    with _open_sync_context(home) as context:
        seasons_to_sync = (
            requested_seasons[::-1]
            if requested_seasons
            else select_default_seasons(context.tables, current, plan.DEFAULT_SEASON_COUNT)
        )
        steps = SyncSteps(context, SyncRequest(seasons_to_sync, fills_imports=bool(requested_seasons)))
        steps.update_seasons()
        errors = steps.listing_errors
        if errors and (len(errors) == len(seasons_to_sync) or context.client.league.is_down):
            raise _build_schedule_error(max(errors), errors[max(errors)])
        steps.request_rosters()
        steps.player_update.store_rosters()
        steps.download_games()
        steps.record_success()
        steps.retry_incomplete_games()
        steps.backfill(context.client.settings.get_backfill_request_limit(SYNC_BACKFILL_MINUTES))
        steps.log_missing_data()
        return steps.build_report()


def sync_for_forecast(day: Day = None, home: Home = None) -> pd.DataFrame:
    """Fetch what a forecast for `day` needs and, unless the day is past, rosters, news and prices.

    Returns the same table as `sync`. A game that fails stays in the schedule, for `missing_results` to find.
    `FeedError` is raised at the end if no source could say which games the day has.
    """
    return sync_and_train(calendar.parse_day(day), home, train=lambda: None)


def sync_and_train(
    day: pd.Timestamp, home: Home, train: Callable[[], None], fetches_pregame: bool = True
) -> pd.DataFrame:
    """Run `sync_for_forecast`, and on a first run call `train` while the rosters download.

    News and prices are skipped unless `fetches_pregame` is true.
    """
    is_live = day >= calendar.today()
    with _open_sync_context(home) as context:
        settings = context.client.settings
        is_first_today = context.state.refreshed != context.today
        had_games = bool(context.tables.seasons)
        request = SyncRequest(
            select_default_seasons(
                context.tables, get_season(min(day, calendar.today())), plan.FORECAST_SEASON_COUNT
            ),
            forecast_day=day.date(),
            revises=is_first_today,
            backfills_history=bool(settings.backfill_minutes),
        )
        steps = SyncSteps(context, request)
        steps.update_seasons()
        try:
            steps.download_games()
            if is_live:
                steps.record_success()
            if is_live and is_first_today and had_games:
                steps.retry_incomplete_games()
                steps.backfill(settings.get_backfill_request_limit(FORECAST_BACKFILL_MINUTES))
        except FeedError as error:  # the freshness check decides whether a forecast can do without them
            context.warn(f"Some games are deferred to a later run. {error}")
        steps.log_missing_data()
        steps.request_rosters()
        # Without the biography reports, the rosters are the only source of ages, so training must wait for them.
        past_seasons = request.seasons[1:]
        has_ages = any(season in context.state.biographies_read for season in past_seasons)
        is_history_final = has_ages and not request.backfills_history
        if is_history_final and not had_games:
            train()
        steps.player_update.store_rosters(past_seasons if is_history_final else ())
        if is_live and fetches_pregame:
            fetch_pregame_data(context.client, context.store, day)  # last, so that the prices are fresh
        _require_schedule(steps, day.date())
        return steps.build_report()


def _require_schedule(steps: SyncSteps, day: date) -> None:
    """Raise `FeedError` if a failed listing leaves the games of `day`, or the whole previous season, unknown."""
    errors = steps.listing_errors
    tables = steps.context.tables
    newest = steps.request.seasons[0]
    is_day_known = (
        steps.updates[newest].listing.covers(day) or (tables.games["date"] > pd.Timestamp(day)).any()
    )
    if newest in errors and not is_day_known:
        raise _build_schedule_error(newest, errors[newest])
    if newest - 1 in errors and newest - 1 not in tables.seasons:
        raise _build_schedule_error(newest - 1, errors[newest - 1])


def _build_schedule_error(season: int, error: FeedError) -> FeedError:
    return FeedError(f"The league's API gives no schedule for season {season}. {error} {OFFLINE_HINT}")


@contextmanager
def _open_sync_context(home: Home) -> Iterator[SyncContext]:
    workspace = Workspace.from_home(home)
    settings = FeedSettings.from_environment()
    lock = workspace.lock("sync")
    try:
        acquired = lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another sync of %s to finish.", workspace.root)
        acquired = lock.acquire()
    with acquired, closing(Client(settings)) as client:
        store = CachingStore(workspace)
        if store.load().simulated:
            raise InputError(f"{workspace.root} holds a simulated league. Sync into another --home.")
        with closing(SyncContext(client, store)) as context:
            yield context


class SyncSteps:
    """The steps of one sync, in execution order: seasons in bulk, individual games, then backfill."""

    def __init__(self, context: SyncContext, request: SyncRequest) -> None:
        self.context = context
        self.request = request
        self.player_update = PlayerUpdate(context)
        # The newest season goes last, so that the others are stored while its long schedule is being read.
        newest, *older = request.seasons
        self.updates = {season: SeasonUpdate(context, request, season) for season in (*older, newest)}

    @cached_property
    def downloader(self) -> GameDownloader:
        """The game downloader, created lazily so that it sees the players that the bulk steps stored."""
        return GameDownloader(self.context, ignores_backoff=self.request.fills_imports)

    @property
    def listing_errors(self) -> dict[int, FeedError]:
        """The error of each season whose schedule could not be read in full."""
        errors = {season: update.listing.error for season, update in self.updates.items()}
        return {season: error for season, error in errors.items() if error}

    def update_seasons(self) -> None:
        """Store each season's schedule and all that the season files hold, and the biographies."""
        for update in self.updates.values():
            update.start_summary_downloads()
        updates = self._request_listings()
        self._log_season_estimate(updates)
        for index, update in enumerate(progress.track_progress(updates, "Seasons", len(updates))):
            for upcoming in updates[index : index + 2]:
                upcoming.files[PLAYS].start_parsing()
            update.store()
            if update.listing.error:
                self.context.warn(f"Not all of the league's schedule could be read. {update.listing.error}")
        seasons = [
            season for season in self._list_backfill_seasons() if self.request.needs_biographies(season)
        ]
        if any(file.table == "players" for file in self.context.tables.damaged_files):
            seasons = self.context.tables.seasons
        self.player_update.request_missing_biographies(seasons)
        self.player_update.store_biographies()

    def request_rosters(self) -> None:
        """Queue the current season's roster requests. `store_rosters` waits for them."""
        for season in filter(self._needs_rosters, self.request.seasons):
            self.player_update.request_rosters(season, self.request.forecast_day)

    def download_games(self) -> None:
        """Download the games that the files lack, and refresh recent games that came from the API."""
        context = self.context
        jobs = [
            job for season in self.request.seasons for job in self._plan_missing_games(self.updates[season])
        ]
        if self.request.revises:
            revised_ids = self._find_games_to_revise()  # a revision also replaces a rejected box score
            other_jobs = [job for job in jobs if job.game_id not in revised_ids]
            jobs = plan.plan_revisions(context.tables, revised_ids) + other_jobs
        box_score_seasons = {job.fixture["season"] for job in jobs if job.box_score_only}
        context.state.in_bulk |= box_score_seasons
        context.log_time_estimate(f"{len(jobs):,} individual games", sum(job.web_requests for job in jobs))
        self.downloader.run(jobs, "Games")
        for season in box_score_seasons:
            self.updates[season].bulk.complete_downloaded_games()
        never_played = {job.game_id for job in jobs} - set(context.tables.calendar["game_id"])
        context.outcomes.failed -= never_played
        if self.request.revises and not plan.has_season_ended(max(self.request.seasons)):
            context.state.refreshed = context.today
            context.state.recent_from_files &= plan.find_revisable_games(context.tables, None)
        context.save_state()

    def record_success(self) -> None:
        """Record the time of this sync, if it read the current season's schedule and the league still responds."""
        season = get_season(calendar.today())
        if (
            season in self.updates
            and season not in self.listing_errors
            and not self.context.client.league.is_down
        ):
            write_sync_time(self.context.store.workspace)

    def retry_incomplete_games(self) -> None:
        """Retry the plays, shifts and stars that were unavailable when their games were stored."""
        state = self.context.state
        outcomes = self.context.outcomes
        incomplete_ids = {
            game_id for game_id in state.incomplete if get_game_season(game_id) in self.request.seasons
        }
        jobs = plan.plan_repairs(self.context.tables, incomplete_ids - self.downloader.requested_ids)
        self.downloader.run(jobs[:MAX_RETRIED_GAMES], "Incomplete games")
        expired = self.context.today - timedelta(days=RETRY_PERIOD_DAYS)
        for game_id in outcomes.refreshed | outcomes.failed:
            if state.incomplete.get(game_id, self.context.today) <= expired:
                del state.incomplete[game_id]
        self.context.save_state()

    def backfill(self, request_count: int) -> None:
        """Send up to `request_count` requests for the ages, box scores and plays that the bulk sources lacked."""
        context = self.context
        request_limit = context.client.league.request_count + request_count
        seasons = [season for season in self._list_backfill_seasons() if self.request.may_backfill(season)]
        self.player_update.fill_biographies_from_rosters(seasons, request_limit)
        jobs = self._plan_backfill(seasons)[:request_count]
        expected = min(
            sum(job.web_requests for job in jobs), request_limit - context.client.league.request_count
        )
        context.log_time_estimate("the missing box scores and plays", expected)
        self.downloader.run(jobs, "Backfill", request_limit)
        context.save_state()

    def log_missing_data(self) -> None:
        """Log which data the stored games still lack, and how to get it."""
        context = self.context
        if empty_charts := context.outcomes.without_shifts:
            message = (
                "The shift charts of %d games, such as %d, are empty so far. They have no on-ice lists yet."
            )
            log.warning(message, len(empty_charts), min(empty_charts))
        if self.request.forecast_day and len(context.outcomes.stored) < plan.MIN_BULK_GAMES:
            return  # logged only after a bulk load
        seasons = self._list_backfill_seasons()
        missing_ids = {
            "box scores": plan.find_games_without_box_scores(context.tables, seasons),
            "plays": plan.find_games_missing_from("events", context.tables, seasons),
        }
        for part, game_ids in missing_ids.items():
            if untried := game_ids - context.state.tried:
                message = (
                    "Games without %s: %d. Each `salad sync` adds some; SALAD_BACKFILL_MINUTES sets how many."
                )
                log.info(message, part, len(untried))

    def build_report(self) -> pd.DataFrame:
        """Return each season's count of games by outcome. A schedule that could not be read is one failure."""
        outcomes = self.context.outcomes
        game_ids_by_column = {
            "stored": outcomes.stored,
            "refreshed": outcomes.refreshed - outcomes.stored,
            "failed": outcomes.failed,
            "missing": set(missing_results(self.context.tables, calendar.today())["game_id"]),
        }
        report = pd.DataFrame({"season": self.request.seasons})
        for column, game_ids in game_ids_by_column.items():
            seasons = [get_game_season(game_id) for game_id in game_ids]
            report[column] = [seasons.count(season) for season in self.request.seasons]
        report["failed"] += report["season"].isin(self.listing_errors)
        return report

    def _request_listings(self) -> list[SeasonUpdate]:
        """Queue the schedule and biography requests of each season that is not skipped, and return their updates."""
        updates = []
        for season, update in self.updates.items():
            if self._should_skip(season):
                continue
            update.request_listing(self.updates.get(season - 1))
            is_new = update.needs_bulk_load and season not in self.context.tables.seasons
            if is_new and self.request.needs_biographies(season):
                self.player_update.request_biographies(season)
            updates.append(update)
        for update in updates:
            update.start_detail_downloads()
        return updates

    def _should_skip(self, season: int) -> bool:
        """Return whether a forecast skips an old `season`, because the files have neither it nor an earlier one."""
        if self.request.requires_box_scores(season) or not self.updates[season].needs_bulk_load:
            return False
        return not any(update.has_file_data() for other, update in self.updates.items() if other <= season)

    def _log_season_estimate(self, updates: list[SeasonUpdate]) -> None:
        """Log the expected duration, unless it depends on individual games that are not yet listed."""
        by_game = [
            update
            for update in updates
            if update.is_missing_box_score_files() and self.request.requires_box_scores(update.season)
        ]
        if by_game and not self.context.client.league.is_down:
            seasons = calendar.format_seasons(sorted(update.season for update in by_game))
            log.info(
                "The season files have no box scores for %s, so each game must be downloaded, which is far slower. "
                "A time estimate follows once the schedule is read.",
                seasons,
            )
            return
        request_count = sum(update.expected_requests for update in updates)
        if any(self._needs_rosters(update.season) for update in updates):
            request_count += ROSTER_REQUESTS
        bulk_season_count = sum(update.needs_bulk_load for update in updates)
        if bulk_season_count:
            self.context.log_time_estimate(
                f"{bulk_season_count} seasons" if bulk_season_count > 1 else "the season", request_count
            )

    def _needs_rosters(self, season: int) -> bool:
        is_live = self.request.forecast_day is None or self.request.forecast_day >= self.context.today
        return is_live and season == calendar.get_season(calendar.today())

    def _list_backfill_seasons(self) -> list[int]:
        """Return the seasons that may be backfilled: those loaded in bulk, and those that the user requested."""
        in_bulk = self.context.state.in_bulk
        return [season for season in self.request.seasons if self.request.fills_imports or season in in_bulk]

    def _plan_missing_games(self, update: SeasonUpdate) -> list[GameJob]:
        """Return jobs for the season's games that have no result, or whose box score in the files was rejected."""
        tables = self.context.tables
        jobs = plan.plan_started_games(tables, [update.season])
        if rejected_ids := self.context.get_rejected_games(FILES_SOURCE) - self.context.state.tried:
            jobs += plan.plan_repairs(
                tables, rejected_ids & plan.find_games_without_box_scores(tables, [update.season])
            )
        if len(jobs) > plan.MAX_INDIVIDUAL_GAMES and not self.request.requires_box_scores(update.season):
            return []
        skips_plays = self.request.forecast_day is not None and len(jobs) >= plan.MIN_BULK_GAMES
        have_plays = update.bulk.get_games_with_buffered_plays()
        settled_before = plan.get_revision_cutoff().date()

        def needs_box_score_only(job: GameJob) -> bool:
            is_settled = job.fixture["date"] < settled_before
            return is_settled and (skips_plays or job.is_repair or job.game_id in have_plays)

        return [replace(job, box_score_only=needs_box_score_only(job)) for job in jobs]

    def _find_games_to_revise(self) -> set[int]:
        state = self.context.state
        revisable = plan.find_revisable_games(self.context.tables, state.refreshed) - state.recent_from_files
        return {game_id for game_id in revisable if get_game_season(game_id) in self.request.seasons}

    def _plan_backfill(self, seasons: list[int]) -> list[GameJob]:
        """Return jobs for missing box scores first, then plays, then for named seasons stars and on-ice lists."""
        tables = self.context.tables
        state = self.context.state
        skipped = self.downloader.requested_ids | state.tried | state.incomplete.keys()
        without_plays = plan.find_games_missing_from("events", tables, seasons) - skipped
        without_box_scores = plan.find_games_without_box_scores(tables, seasons) - skipped - without_plays
        others = plan.find_incomplete_games(tables, seasons) if self.request.fills_imports else set()
        others -= skipped | without_plays | without_box_scores
        box_score_jobs = [
            replace(job, box_score_only=True) for job in plan.plan_repairs(tables, without_box_scores)
        ]
        return box_score_jobs + plan.plan_repairs(tables, without_plays) + plan.plan_repairs(tables, others)
