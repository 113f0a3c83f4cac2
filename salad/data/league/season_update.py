"""Updates one season from its season files, requesting the league's schedule only for what they leave unresolved."""

from concurrent.futures import Future
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from salad.data.feeds.documents import Row
from salad.data.league import plan
from salad.data.league.context import API_SOURCE, FILES_SOURCE, SyncContext
from salad.data.league.game import build_table
from salad.data.league.players import merge_biographies
from salad.data.league.schedule import WEEK, DateRange, Listing, fetch_listing
from salad.data.releases.files import GAME_INFO, GOALIES, NAMES, PLAYS, SKATERS, STARS
from salad.data.releases.readers import build_events
from salad.data.releases.season import (
    RESULT_COLUMNS,
    SUMMARY_SERIES,
    SeasonFiles,
    filter_consistent_goalies,
    filter_consistent_skaters,
)
from salad.data.schemas import conform_to_schema
from salad.hockey.calendar import get_game_season, get_season_end, has_champion
from salad.hockey.rules import REGULATION_SECONDS
from salad.utils.errors import FeedError, InputError

VENUE_COLUMNS = ["neutral_site", "venue", "venue_timezone"]
FULL_LISTING_INTERVAL_DAYS = 7
MAX_OPENING_DELAY = timedelta(days=45)  # after `plan.get_season_start`
FILES_ORIGIN = "The season files"
_BOX_SCORE_FILES = {
    "skaters": (SKATERS, filter_consistent_skaters),
    "goalies": (GOALIES, filter_consistent_goalies),
}


class SeasonUpdate:
    """The update of one season, in three stages so that all seasons' downloads and requests overlap.

    `start_summary_downloads` starts the files, `request_listing` queues the schedule requests, and `store` waits
    for both.
    """

    def __init__(self, context: SyncContext, request: plan.SyncRequest, season: int) -> None:
        self.context = context
        self.request = request
        self.season = season
        self.files = SeasonFiles(context.archive, season)
        self.bulk = BulkImport(context, request, self.files)
        self.needs_bulk_load = plan.needs_bulk_load(season, context.tables, context.state)
        self.listing = Listing()
        self.date_ranges: list[DateRange] = []
        """The dates for which the league's schedule is requested."""
        self._origin = f"The schedule of season {season}"
        self._is_full_listing = self._needs_full_listing()
        self._fixtures_from_files = context.tables.schedule.head(0)
        self._pending_listing: Future[Listing] | None = None

    def start_summary_downloads(self) -> None:
        """Begin to download the small files that say which games were played."""
        for series in SUMMARY_SERIES if self.needs_bulk_load else ():
            self.files[series].start_download()

    def start_detail_downloads(self) -> None:
        """Begin to download the remaining files, if the season is new and so will need them all."""
        is_new = self.season not in self.context.tables.seasons
        for series in (NAMES, STARS, PLAYS) if is_new and self.has_file_data() else ():
            self.files[series].start_download()

    def has_file_data(self) -> bool:
        """Return whether the season needs a bulk load and its files have games. Blocks until they are downloaded."""
        if self.needs_bulk_load:
            self.files.load_summary()
        return self.needs_bulk_load and any(
            len(self.files.get_loaded_rows(series)) for series in (GAME_INFO, SKATERS, GOALIES)
        )

    def is_missing_box_score_files(self) -> bool:
        """Return whether a season that is well under way has to get its box scores game by game."""
        is_under_way = plan.get_season_start(self.season) + MAX_OPENING_DELAY < self.context.today
        is_file_missing = (
            self.files.get_loaded_rows(SKATERS).empty or self.files.get_loaded_rows(GOALIES).empty
        )
        return self.needs_bulk_load and is_under_way and is_file_missing

    def request_listing(self, previous: SeasonUpdate | None) -> None:
        """Queue the requests for the league's schedule. The `previous` season shows each team's usual arena."""
        if self.has_file_data():
            has_previous = previous is not None and previous.has_file_data()
            self._load_fixtures_from_files(
                previous.files.get_loaded_rows(GAME_INFO) if previous and has_previous else None
            )
        days = {day.date() for day in self._find_unresolved_dates()}
        self.date_ranges = [DateRange(day, day) for day in days] + self._find_unlisted_ranges()
        self._pending_listing = self.context.web_queue.submit(
            fetch_listing, self.context.client, self.season, self.date_ranges
        )

    @property
    def expected_requests(self) -> int:
        """The estimated number of schedule requests, at one per week."""
        weeks = 0
        read_through = date.min
        for date_range in sorted(self.date_ranges):
            last = min(date_range.last, get_season_end(self.season))
            start = max(date_range.first, read_through + timedelta(days=1))
            while start <= last:
                weeks += 1
                start += WEEK
                read_through = start - timedelta(days=1)
        return weeks

    def store(self) -> None:
        """Store the season's schedule, and then all that the files hold of its finished games."""
        assert self._pending_listing is not None
        self.listing = self._pending_listing.result()
        self._reject_empty_listing()
        if self._find_unresolved_games() and not self.needs_bulk_load:
            self.files.load_summary()
            self._load_fixtures_from_files(None)
        self._store_fixtures_from_files()
        self._store_listing(self.listing)
        self._confirm_venues()
        self._record_listing()
        results = self.files.infer_results().to_dict("records") + list(self.listing.results.values())
        self.bulk.store_games(
            pd.DataFrame(results, columns=RESULT_COLUMNS).drop_duplicates("game_id", keep="last")
        )
        self.bulk.store_plays()

    def _needs_full_listing(self) -> bool:
        """Return whether to list the rest of the season. A forecast does so weekly, since it takes up to 30 s."""
        last_time = self.context.state.listed_to_the_end or date.min
        is_due = (self.context.today - last_time).days >= FULL_LISTING_INTERVAL_DAYS
        has_schedule = self.season in self.context.tables.list_seasons("schedule")
        return (
            self.request.forecast_day is None
            or is_due
            or plan.has_season_ended(self.season)
            or not has_schedule
        )

    def _load_fixtures_from_files(self, previous_games: pd.DataFrame | None) -> None:
        stored = self.context.tables.games
        fixtures = self.files.build_fixtures(pd.concat([stored[~stored["neutral_site"]], previous_games]))
        self._fixtures_from_files = fixtures[~fixtures["game_id"].isin(stored["game_id"])]

    def _find_unresolved_dates(self) -> pd.Series:
        """Return the dates of the games whose venue, start time or result needs the league's schedule."""
        tables = self.context.tables
        overdue = plan.find_overdue_games(tables, self.season).set_index("game_id")["date"]
        unstored = (
            self.files.get_due_dates().combine_first(overdue).drop(tables.games["game_id"], errors="ignore")
        )
        fixtures = self._fixtures_from_files
        games = self._get_stored_games()
        unconfirmed = games["date"][games["game_id"].isin(self.context.state.unconfirmed_sites)]
        if self.request.may_backfill(self.season):
            fixtures = fixtures[~fixtures["neutral_site"]]
        else:  # an inferred neutral site lacks only its time zone
            unconfirmed = unconfirmed.head(0)
        resolved_ids = set(fixtures["game_id"]) & set(self.files.infer_results()["game_id"])
        return pd.concat([unstored[~unstored.index.isin(resolved_ids)], unconfirmed])

    def _find_unlisted_ranges(self) -> list[DateRange]:
        """Return the dates around gaps in the games' numbers, and those from the last finished game onward."""
        tables = self.context.tables
        if plan.is_fully_listed(self.season, tables, self.context.state):
            return []
        listed = tables.calendar[tables.calendar["season"] == self.season].set_index("game_id")["date"]
        date_ranges = []
        if self._is_full_listing:
            date_ranges = plan.find_gap_ranges(self.season, self.files.get_due_dates().combine_first(listed))
        finished = pd.concat(
            [self._get_stored_games(), self.files.get_loaded_rows(GAME_INFO)]
        ).drop_duplicates("game_id")
        if not has_champion(finished):
            date_ranges.append(self._get_upcoming_range(finished["date"].max()))
        return date_ranges

    def _get_upcoming_range(self, last_finished: pd.Timestamp) -> DateRange:
        today = self.context.today
        if self._is_full_listing:
            first = plan.get_season_start(self.season)
            last = min(
                max(get_season_end(self.season), today), get_season_end(self.season) + plan.SEASON_END_MARGIN
            )
        else:
            first = today
            last = max(self.request.forecast_day or today, today)
        return DateRange(first if pd.isna(last_finished) else last_finished.date(), last)

    def _get_stored_games(self) -> pd.DataFrame:
        games = self.context.tables.games
        return games[games["season"] == self.season]

    def _find_removed_games(self, listing: Listing) -> set[int]:
        """Return the scheduled games that the listing calls off, or no longer has on their dates."""
        schedule = self.context.tables.schedule
        scheduled = schedule[schedule["season"] == self.season]
        expected = {game.game_id for game in scheduled.itertuples() if listing.covers(game.date.date())}
        return (expected | listing.called_off) - listing.fixtures.keys() - listing.unreadable.keys()

    def _reject_empty_listing(self) -> None:
        if self.listing.is_empty and self._find_removed_games(self.listing):
            self.listing = Listing(
                error=FeedError("The response lists no games on dates that have scheduled games.")
            )

    def _find_unresolved_games(self) -> set[int]:
        """Return the overdue games that the listing gives no result for and does not call off."""
        overdue = set(plan.find_overdue_games(self.context.tables, self.season)["game_id"])
        return overdue - self.listing.results.keys() - self._find_removed_games(self.listing)

    def _store_fixtures_from_files(self) -> None:
        """Schedule the games of the files, except where the league has described them on the same date."""
        schedule = self.context.tables.schedule
        described = schedule[schedule["venue_timezone"].notna()].set_index("game_id")["date"]
        fixtures = self._fixtures_from_files
        fixtures = fixtures[fixtures["date"] != described.reindex(fixtures["game_id"]).to_numpy()]
        fixtures = fixtures[~fixtures["game_id"].isin(self.listing.fixtures)]
        if len(fixtures):
            self.context.state.unconfirmed_sites |= set(fixtures["game_id"][fixtures["neutral_site"]])
            self.context.save_state()
            schedule_rows = conform_to_schema("schedule", fixtures, f"The files of season {self.season}")
            self.context.ingest({"schedule": schedule_rows}, FILES_SOURCE)

    def _store_listing(self, listing: Listing) -> None:
        """Add the listed games to the schedule, and remove the postponed and cancelled ones."""
        for game_id in sorted(listing.unreadable.keys() - set(self._get_stored_games()["game_id"])):
            self.context.outcomes.record_failure(game_id, listing.unreadable[game_id])
        removed_ids = self._find_removed_games(listing) - set(self._fixtures_from_files["game_id"])
        if not listing.fixtures and not removed_ids:
            return
        try:
            incoming = {"schedule": build_table("schedule", list(listing.fixtures.values()), self._origin)}
        except FeedError as error:
            self.listing = Listing(error=error)
            return
        self.context.ingest(incoming, API_SOURCE, removed_ids)

    def _confirm_venues(self) -> None:
        """Replace the guessed sites of finished games by those that the weekly schedule has now given."""
        confirmed = self.context.state.unconfirmed_sites & self.listing.fixtures.keys()
        corrected = [
            game | {column: self.listing.fixtures[game["game_id"]][column] for column in VENUE_COLUMNS}
            for game in self.context.tables.read_arrow(
                "games", [self.season] if confirmed else []
            ).to_pylist()
            if game["game_id"] in confirmed
        ]
        if corrected:
            incoming = {"games": build_table("games", corrected, self._origin)}
            self.context.ingest(incoming, API_SOURCE)
        self.context.state.unconfirmed_sites -= confirmed

    def _record_listing(self) -> None:
        state = self.context.state
        if self.listing.error or self.listing.unreadable or not self._is_full_listing:
            return
        games_listed = int(self.context.tables.calendar["season"].eq(self.season).sum())
        if not plan.has_season_ended(self.season):
            state.listed_to_the_end = self.context.today
        elif games_listed:
            state.closed[self.season] = games_listed


class BulkImport:
    """Stores a season's new games from its files, backfills stored games and revises recent ones.

    Each file is used independently, so an invalid one loses only its own data.
    """

    def __init__(self, context: SyncContext, request: plan.SyncRequest, files: SeasonFiles) -> None:
        self.context = context
        self.request = request
        self.files = files
        self.season = files.season
        revisable = (
            plan.find_revisable_games(context.tables, context.state.refreshed) if request.revises else set()
        )
        self._revisable = {game_id for game_id in revisable if get_game_season(game_id) == self.season}
        # Reading these from the files saves requesting their revisions from the API.
        self._api_game_ids = self._revisable - context.state.recent_from_files
        self._box_score_game_ids: set[int] = set()

    def store_games(self, results: pd.DataFrame) -> None:
        """Store the overdue games that have these `results`, with their box scores, players and stars.

        A game whose box score the files lack stays in the schedule, to come from the league, unless the run
        cannot wait for all of those.
        """
        tables = self.context.tables
        new_games = plan.find_overdue_games(tables, self.season).merge(results)
        new_ids = set(new_games["game_id"])
        games = pd.concat([tables.games[tables.games["season"] == self.season], new_games], ignore_index=True)
        lines = {name: self._load_box_score_rows(name, games, new_ids) for name in _BOX_SCORE_FILES}
        self._box_score_game_ids = set(lines["skaters"]["game_id"]) & set(lines["goalies"]["game_id"])

        deferred_ids = new_ids - self._box_score_game_ids
        if len(deferred_ids) > plan.MAX_INDIVIDUAL_GAMES and not self.request.requires_box_scores(
            self.season
        ):
            deferred_ids = set()
        games = games[~games["game_id"].isin(deferred_ids)]
        lines = {name: rows[~rows["game_id"].isin(deferred_ids)] for name, rows in lines.items()}
        new_ids -= deferred_ids

        with_stars = self._add_stars(games, new_ids)
        added = games[games["game_id"].isin(new_ids - set(with_stars["game_id"]))]
        frames = {"games": pd.concat([with_stars, added]), **lines}
        self._write_games(frames, self._build_new_players(lines), new_ids)
        if self.context.get_rejected_games(
            FILES_SOURCE
        ):  # so that the same invalid rows are not downloaded daily
            for name, (series, _) in _BOX_SCORE_FILES.items():
                self.files[series].record_missing_games(self._find_backfill_games(name))

    def store_plays(self) -> None:
        """Store the plays of the finished games that have none, and those of recent games again.

        The plays of games whose box scores are still to come from the league are kept in memory until then.
        """
        tables = self.context.tables
        requested = self._find_backfill_games("events") | self._api_game_ids
        overdue = plan.find_overdue_games(tables, self.season)
        awaiting_results = set(overdue["game_id"][overdue["date"] < plan.get_revision_cutoff()])
        file = self.files[PLAYS]
        exceeds_individual_limit = len(awaiting_results) > plan.MAX_INDIVIDUAL_GAMES
        rows = file.load_unless_known_missing(
            requested | awaiting_results if exceeds_individual_limit else requested
        )
        results = tables.games[tables.games["game_id"].isin(requested | self._revisable)]
        supplied: set[int] = set()
        if len(rows) and len(results):
            supplied = self._write_plays(rows, results)
        file_game_ids = set(rows["game_id"].unique())
        file.record_missing_games((requested - supplied) | (awaiting_results - file_game_ids))
        file.retain_games(awaiting_results)
        self._revisable -= supplied
        self._api_game_ids -= supplied

        state = self.context.state
        recent = plan.find_revisable_games(tables, state.refreshed)
        state.recent_from_files |= recent & supplied & self._box_score_game_ids
        self.context.save_state()

    def complete_downloaded_games(self) -> None:
        """Add the files' stars and plays to the games whose box scores have come from the league since."""
        games = self.context.tables.games
        with_stars = self._add_stars(games[games["season"] == self.season], new_ids=set())
        self._write_games({"games": with_stars}, players=[], new_ids=set())
        self.store_plays()

    def get_games_with_buffered_plays(self) -> set[int]:
        """Return the unstored games whose plays the file holds, so that the league need only send box scores."""
        return set(self.files.get_loaded_rows(PLAYS)["game_id"].unique())

    def _should_backfill(self) -> bool:
        return self.request.fills_imports or self.season in self.context.state.in_bulk

    def _find_backfill_games(self, name: str) -> set[int]:
        return (
            plan.find_games_missing_from(name, self.context.tables, [self.season])
            if self._should_backfill()
            else set()
        )

    def _load_box_score_rows(self, name: str, games: pd.DataFrame, new_ids: set[int]) -> pd.DataFrame:
        """Return the consistent rows of table `name` from the file, for the games that need them."""
        series, filter_consistent = _BOX_SCORE_FILES[name]
        requested = new_ids | self._find_backfill_games(name) | self._api_game_ids
        lines = self.files[series].load_unless_known_missing(requested)
        if len(lines):
            lines = filter_consistent(lines, games[games["game_id"].isin(requested | self._revisable)])
        self.files[series].record_missing_games(requested - set(lines["game_id"]))
        return lines

    def _add_stars(self, games: pd.DataFrame, new_ids: set[int]) -> pd.DataFrame:
        """Return, with their stars, the games that lacked them and for which the file has them."""
        may_change = games["game_id"].isin(new_ids) | self._should_backfill()
        without_stars = games[games["star1_id"].isna() & may_change]
        stars = self.files[STARS].load_unless_known_missing(set(without_stars["game_id"]))
        self.files[STARS].record_missing_games(set(without_stars["game_id"]) - set(stars["game_id"]))
        return without_stars.drop(columns=stars.columns.drop("game_id")).merge(stars)

    def _build_new_players(self, lines: dict[str, pd.DataFrame]) -> list[Row]:
        """Return a `players` row for each player in `lines` who is not stored, with an abbreviated name as fallback."""
        columns = ["game_id", "player_id", "name", "position"]
        appearances = pd.concat([lines["skaters"][columns], lines["goalies"].assign(position="G")[columns]])
        appearances = appearances[~appearances["player_id"].isin(self.context.tables.players.index)]
        if appearances.empty:
            return []
        latest = appearances.sort_values("game_id").drop_duplicates("player_id", keep="last")
        listed = self.files[NAMES].load_rows(set(latest["game_id"]))
        listed = listed.drop_duplicates("player_id", keep="last").set_index("player_id")
        players = latest.set_index("player_id")[["name", "position"]]
        placeholders = pd.Series("Player " + players.index.astype(str), players.index)
        players["name"] = listed["name"].reindex(players.index).fillna(players["name"]).fillna(placeholders)
        players["shoots_catches"] = listed["shoots_catches"]
        return pa.Table.from_pandas(players.reset_index()).to_pylist()

    def _write_games(self, frames: dict[str, pd.DataFrame], players: list[Row], new_ids: set[int]) -> None:
        try:
            incoming = {
                name: conform_to_schema(name, rows, FILES_ORIGIN)
                for name, rows in frames.items()
                if len(rows)
            }
        except InputError as error:
            self.context.warn(f"Season {self.season} cannot be stored in bulk. {error}")
            self._box_score_game_ids = set()
            return
        if new_ids:
            self.context.state.in_bulk.add(self.season)
            self.context.save_state()  # first, so that an interrupted run is backfilled later
        if players:
            self.context.store.update(lambda tables: merge_biographies(tables, players))
        if incoming:
            self.context.ingest(incoming, FILES_SOURCE)
        self._box_score_game_ids -= self.context.get_rejected_games(FILES_SOURCE)
        self.context.outcomes.stored |= new_ids & set(self.context.tables.games["game_id"])
        self.context.outcomes.refreshed |= self._box_score_game_ids - new_ids

    def _write_plays(self, rows: pd.DataFrame, results: pd.DataFrame) -> set[int]:
        """Store the plays that agree with these results, and return their games."""
        skaters = self.context.tables.read("skaters", [self.season], ["game_id", "player_id", "is_home"])
        try:
            events = build_events(rows, results, skaters)
        except InputError as error:
            self.context.warn(f"The plays of season {self.season} cannot be stored in bulk. {error}")
            return set()
        supplied = set(events["game_id"].unique().to_pylist())
        incoming = {"events": self._drop_degraded_revisions(events)}

        # A short overtime leaves no sign in the box score if the loser earned no point by it.
        past_regulation = events.filter(pc.field("seconds") > REGULATION_SECONDS)["game_id"].to_numpy()
        misclassified = results[results["decided_in"].eq("REG") & results["game_id"].isin(past_regulation)]
        if len(misclassified):
            incoming["games"] = conform_to_schema(
                "games", misclassified.assign(decided_in="OT"), FILES_ORIGIN
            )
        self.context.ingest(incoming, FILES_SOURCE)
        return supplied - self.context.get_rejected_games(FILES_SOURCE)

    def _drop_degraded_revisions(self, events: pa.Table) -> pa.Table:
        """Return `events` without the games that would lose their stored on-ice lists."""
        if not self._revisable:
            return events
        stored = self.context.tables.read_arrow("events", [self.season], ["game_id", "home_on_ice"])
        degraded_ids = _find_games_with_on_ice(stored) - _find_games_with_on_ice(events)
        return events.filter(~pc.field("game_id").isin(pa.array(list(degraded_ids), pa.int64())))


def _find_games_with_on_ice(events: pa.Table) -> set[int]:
    return set(events["game_id"].filter(events["home_on_ice"].is_valid()).unique().to_pylist())
