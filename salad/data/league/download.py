"""Downloads individual games from the league's API, and stores them in batches so that an interruption loses few."""

import logging
import math
from dataclasses import dataclass, field

from salad.data.feeds.documents import Row
from salad.data.feeds.service import UnavailableError
from salad.data.league.context import API_SOURCE, SyncContext
from salad.data.league.game import (
    Game,
    build_game_tables,
    parse_game,
    parse_result,
    parse_stars,
    parse_status,
    read_stored_games,
)
from salad.data.league.plan import GameJob
from salad.data.league.players import BiographyLookup, merge_biographies
from salad.data.league.plays import Shift, add_on_ice, covers_game, parse_shifts, restore_on_ice
from salad.utils import progress
from salad.utils.errors import FeedError

BATCH_GAMES = 25
MAX_CONSECUTIVE_FAILURES = 5  # before checking whether the whole service is down
log = logging.getLogger("salad")


@dataclass
class _Batch:
    games: list[Game] = field(default_factory=list)
    players: list[Row] = field(default_factory=list)
    called_off: list[int] = field(default_factory=list)
    complete: set[int] = field(default_factory=set)
    """Games that need no retry for late plays, shifts or stars."""


class GameDownloader:
    """Runs game jobs. A failed game is logged as a warning and does not stop the others."""

    def __init__(self, context: SyncContext, ignores_backoff: bool) -> None:
        self.context = context
        self.client = context.client
        self.requested_ids: set[int] = set()
        """The games requested in this run."""
        self._biography_lookup = BiographyLookup(context.client, context.tables)
        self._deferred_ids = set() if ignores_backoff else context.tables.list_deferred_games(API_SOURCE)
        self._game_failures = 0
        self._chart_failures = 0

    def run(self, jobs: list[GameJob], label: str, request_limit: float = math.inf) -> None:
        """Run `jobs`, stopping once the web API's request count reaches `request_limit`."""
        jobs = [job for job in jobs if job.game_id not in self._deferred_ids]
        batch = _Batch()
        stored: dict[int, Game] = {}
        try:
            for index, job in enumerate(progress.track_progress(jobs, label, len(jobs))):
                if self.client.league.request_count >= request_limit:
                    return
                if index % BATCH_GAMES == 0:
                    full_batch = batch
                    batch = _Batch()
                    self._write_batch(full_batch)
                    batch_ids = [job.game_id for job in jobs[index : index + BATCH_GAMES]]
                    stored = read_stored_games(self.context.tables, batch_ids)
                self._run_job(job, stored.get(job.game_id), batch)
        finally:
            self._write_batch(batch)

    def _run_job(self, job: GameJob, stored: Game | None, batch: _Batch) -> None:
        self.requested_ids.add(job.game_id)
        if job.is_repair:
            self.context.state.tried.add(job.game_id)
        try:
            if job.box_score_only:
                self._download_box_score(job, stored, batch)
            else:
                self._download_full_game(job, stored, batch)
            self._game_failures = 0
        except UnavailableError:
            self.context.state.tried.discard(job.game_id)
            raise
        except FeedError as error:
            self.context.outcomes.record_failure(job.game_id, error)
            self._game_failures += 1
            if self._game_failures % MAX_CONSECUTIVE_FAILURES == 0:
                self.client.fetch_web(
                    f"schedule/{job.fixture['date']}"
                )  # ends the run if everything is failing

    def _download_full_game(self, job: GameJob, stored: Game | None, batch: _Batch) -> None:
        keeps_stored = job.is_repair and bool(stored and stored.events and stored.skaters and stored.goalies)
        game = stored if keeps_stored else self._fetch_finished_game(job.fixture, batch)
        if game is None:
            return
        if stored and not game.events:
            game.events = stored.events
        shifts = self._fetch_shifts(game.id) if game.events else set()
        if shifts:
            add_on_ice(game.events, shifts, game.skaters)
        if stored:
            restore_on_ice(game.events, stored.events)
        if not (job.is_repair and game.result["star1_id"]):
            game.result |= self._fetch_stars(game.id)
        has_everything = covers_game(shifts, game.skaters) and bool(game.result.get("star1_id"))
        is_single_attempt = job.is_repair and game.id not in self.context.state.incomplete
        self._add_to_batch(game, batch, is_complete=has_everything or is_single_attempt)

    def _download_box_score(self, job: GameJob, stored: Game | None, batch: _Batch) -> None:
        body = self._fetch_finished_document(job.game_id, "boxscore", batch)
        if body is None:
            return
        try:
            game = parse_result(job.fixture, body)
        except FeedError:  # the plays may show what the box score leaves out
            self._download_full_game(job, stored, batch)
        else:
            self._add_to_batch(game, batch, is_complete=True)

    def _add_to_batch(self, game: Game, batch: _Batch, is_complete: bool) -> None:
        batch.players += self._biography_lookup.fetch_missing(game)
        batch.games.append(game)
        if is_complete:
            batch.complete.add(game.id)

    def _fetch_finished_game(self, fixture: Row, batch: _Batch) -> Game | None:
        """Return the game's result, plays and box score, or None if it is not over."""
        plays = self._fetch_finished_document(fixture["game_id"], "play-by-play", batch)
        if plays is None:
            return None
        box_score = self._fetch_finished_document(fixture["game_id"], "boxscore", batch)
        return None if box_score is None else parse_game(fixture, plays, box_score)

    def _fetch_finished_document(self, game_id: int, name: str, batch: _Batch) -> object | None:
        """Return one of the game's documents, or None if it shows that the game is not over."""
        body = self.client.fetch_web(f"gamecenter/{game_id}/{name}")
        status = parse_status(game_id, body, name)
        if status.called_off:
            batch.called_off.append(game_id)
        return body if status.finished else None

    def _fetch_shifts(self, game_id: int) -> set[Shift]:
        """Return the game's shifts, or none on failure, since the statistics host can be down by itself."""
        if self._chart_failures >= MAX_CONSECUTIVE_FAILURES:
            return set()
        try:
            shifts = parse_shifts(game_id, self.client.fetch_shift_chart(game_id))
        except FeedError as error:
            self._chart_failures += MAX_CONSECUTIVE_FAILURES if isinstance(error, UnavailableError) else 1
            scope = "All" if self._chart_failures >= MAX_CONSECUTIVE_FAILURES else "Its"
            log.warning("%s %s shifts are deferred to a later sync.", error, scope)
            return set()
        self._chart_failures = 0
        if not shifts:
            self.context.outcomes.without_shifts.add(game_id)
        return shifts

    def _fetch_stars(self, game_id: int) -> Row:
        try:
            return parse_stars(game_id, self.client.fetch_web(f"gamecenter/{game_id}/landing"))
        except UnavailableError:
            raise
        except FeedError as error:
            log.warning("%s Its stars are deferred to a later sync.", error)
            return {}

    def _write_batch(self, batch: _Batch) -> None:
        """Store a batch. Players and state are written first, so that an interruption leaves no game without them."""
        if not (batch.games or batch.players or batch.called_off):
            return
        context = self.context
        games = batch.games
        try:
            incoming = build_game_tables(games)
        except FeedError:
            games = [game for game in games if self._validate_game(game)]
            incoming = build_game_tables(games)
        ids = {game.id for game in games}
        known = set(context.tables.games["game_id"])

        if batch.players:
            context.store.update(lambda tables: merge_biographies(tables, batch.players))
        for game_id in ids - batch.complete:
            context.state.incomplete.setdefault(game_id, context.today)
        context.save_state()
        context.ingest(incoming, API_SOURCE, batch.called_off)
        rejected_ids = ids & context.get_rejected_games(API_SOURCE)
        for game_id in (ids & batch.complete) - rejected_ids:
            context.state.incomplete.pop(game_id, None)
        for game_id in rejected_ids:
            context.state.incomplete.setdefault(game_id, context.today)
        context.save_state()
        context.outcomes.failed |= rejected_ids
        context.outcomes.stored |= ids - known - rejected_ids
        context.outcomes.refreshed |= (ids & known) - rejected_ids

    def _validate_game(self, game: Game) -> bool:
        try:
            build_game_tables([game])
        except FeedError as error:
            self.context.outcomes.record_failure(game.id, error)
            return False
        return True
