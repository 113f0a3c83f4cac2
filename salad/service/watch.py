"""`salad watch`: runs the tasks that the schedule and the workspace show to be due, and sends notifications."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

import pandas as pd

from salad.betting import ledger
from salad.betting.chain import describe_alterations, verify_ledger
from salad.config.loading import ConfigSource, load_config
from salad.config.schema import Config
from salad.config.settings import load_settings, load_workspace_config
from salad.data.feeds.client import Client, FeedSettings
from salad.data.league.sync import OFFLINE_HINT, sync_and_train
from salad.data.pregame import fetch_pregame_data
from salad.data.store import Store
from salad.data.sync_time import read_sync_time
from salad.data.tables import missing_results
from salad.forecast.freshness import MAX_GAME_DURATION, RECENT_DAYS
from salad.forecast.nightly import open_forecaster, prepare_forecast_run
from salad.forecast.prediction import FIXTURE_COLUMNS
from salad.hockey import calendar
from salad.hockey.teams import get_franchises
from salad.service.delivery import URLS_VARIABLE, Destination, deliver_outbox, load_destinations
from salad.service.health import check_health
from salad.service.messages import Composer
from salad.service.schedule import can_spend_credits, get_due_time, get_league_time, is_retry_due, plan_slots
from salad.service.state import TaskState, WatchState
from salad.utils.errors import ConfigError, FeedError, SaladError
from salad.utils.workspace import Home, Workspace

POLL_SECONDS = 60
Failures = dict[str, str]
"""Error messages, each under the name of what is missing because of it."""
log = logging.getLogger("salad")


def watch(
    config: ConfigSource | None = None,
    challengers: Sequence[ConfigSource] = (),
    once: bool = False,
    offline: bool = False,
    home: Home = None,
) -> pd.DataFrame:
    """Run each day's forecasts when they are due, and notify the Apprise URLs in ``SALAD_NOTIFY_URLS``.

    Parameters
    ----------
    config : str, Path or Config, optional
        The config that advises stakes. By default, the workspace's.
    challengers : sequence of str, Path or Config, optional
        Other configs, whose forecasts are recorded without stakes.
    once : bool, default False
        Do what is due and return. Otherwise, run until interrupted.
    offline : bool, default False
        Use the stored games, news and prices without fetching any.
    home : str or Path, optional
        The workspace directory. By default, ``SALAD_HOME`` or the default workspace.

    Returns
    -------
    pandas.DataFrame
        One row per ``task`` that ran, with its ``error``, which is empty if it succeeded.

    Examples
    --------
    >>> salad.watch("lean", once=True, offline=True).columns.tolist()
    ['task', 'error']
    """
    challenger_configs = [load_config(source) for source in challengers]
    names = [each.name for each in (load_workspace_config(config, home=home), *challenger_configs)]
    if len(set(names)) < len(names):
        raise ConfigError(f"The config and its challengers need distinct names, but have {', '.join(names)}.")
    destinations = load_destinations()
    workspace = Workspace.from_home(home)

    def run_pass() -> pd.DataFrame:
        with workspace.lock("watch"):  # a second copy waits, and then finds nothing due
            return WatchPass(workspace, config, offline, destinations).run(challenger_configs)

    if once:
        return run_pass()
    if not destinations:
        log.warning("%s is not set, so messages are only logged.", URLS_VARIABLE)
    log.info("Watching %s. Press Ctrl+C to stop.", workspace.root)
    while True:
        try:
            run_pass()
        except OSError as error:  # such as a full disk, on which the outbox cannot be saved either
            log.error("%s", error)
        time.sleep(POLL_SECONDS)


class WatchPass:
    """One pass over the day's tasks. Each is idempotent, so a pass may be killed at any point."""

    def __init__(
        self,
        workspace: Workspace,
        config: ConfigSource | None,
        offline: bool,
        destinations: list[Destination],
    ) -> None:
        self.workspace = workspace
        self.config = config
        self.offline = offline
        self.destinations = destinations
        self.day = calendar.today()
        self.state = WatchState.load(workspace)
        self.composer = Composer(workspace, self.state, bankroll=None)
        self.outcomes: list[tuple[str, str]] = []

    def run(self, challengers: Sequence[Config]) -> pd.DataFrame:
        """Run what is due, and return each task's `error`."""
        self.composer.forget_old_events()
        # A failure to read the workspace is itself a failure to report.
        failures = _catch_failures("run", partial(self._run_tasks, challengers))
        self.state.tasks["run"] = TaskState(failures=failures)
        self.outcomes += failures.items()
        self.composer.report_failures(self.day)
        for label in self._deliver_messages():
            log.warning("Delivery to %s failed, and will be retried.", label)
            self.outcomes.append(("delivery", f"Delivery to {label} failed."))
        self.state.save(self.workspace)
        return pd.DataFrame(self.outcomes, columns=["task", "error"], dtype="str")

    def _run_tasks(self, challengers: Sequence[Config]) -> None:
        self._load_schedule()
        config = load_workspace_config(self.config, home=self.workspace.root)
        bankroll = load_settings(self.workspace.root).apply_to_stakes(config.stakes).bankroll
        self.composer = replace(self.composer, bankroll=bankroll)

        if not self.offline and not self.tables.simulated:
            self._run_if_due("sync", self._get_due_time("morning", "pregame"), self._sync)
            if self._has_upcoming_games():
                due_utc = self._get_due_time("morning", "pregame", "closing")
                self._run_if_due("news or prices", due_utc, partial(self._fetch_feeds, config))
        due_utc = self._get_forecast_due_time(config)
        self._run_if_due("forecast", due_utc, partial(self._issue_forecast, config))

        self.composer.report_results(self.tables, self.day)
        self.composer.report_advice(self.tables, self.day, self.slots[0].due_utc)
        if challengers:  # they may have to train, and the advice must not wait for that
            self._deliver_messages()
        for challenger in challengers:
            due_utc = self._get_challenger_due_time(challenger, config)
            self._run_if_due(
                f"challenger {challenger.name}", due_utc, partial(self._issue_challenger, challenger)
            )
        self._run_if_due("health check", self._get_due_time("morning"), partial(self._check_health, config))

    def _run_if_due(self, name: str, due_utc: datetime | None, task: Callable[[], Failures | None]) -> None:
        """Run `task`, unless it has succeeded since `due_utc` or is waiting for a retry."""
        previous = self.state.tasks.get(name, TaskState())
        now = calendar.now()
        if due_utc is None or not is_retry_due(due_utc, previous.attempted_utc, now):
            return
        if previous.attempted_utc and due_utc <= previous.attempted_utc <= now and not previous.failures:
            return
        failures = _catch_failures(name, task)
        if name in ("sync", "news or prices") and previous.failures.keys() - failures.keys():
            self.state.inputs_changed_utc = calendar.now()
        self.state.tasks[name] = TaskState(attempted_utc=calendar.now(), failures=failures)
        self.state.save(self.workspace)
        self.outcomes.append((name, " ".join(failures.values())))
        self._load_schedule()

    def _load_schedule(self) -> None:
        self.tables = Store(self.workspace).load()
        self.games = self.tables.calendar[self.tables.calendar["date"].eq(self.day)]
        self.slots = plan_slots(self.day, self.games["start_utc"], self.state.first_run_utc)

    def _has_upcoming_games(self) -> bool:
        return bool((self.games["start_utc"] > calendar.now()).any())

    def _get_due_time(self, *kinds: str) -> pd.Timestamp | None:
        return get_due_time([slot for slot in self.slots if slot.kind in kinds], calendar.now())

    def _get_last_issue_time(self, config_name: str, kind: ledger.EntryKind) -> pd.Timestamp | None:
        """Return when `config_name` last issued an entry of `kind` for the day, or None if it has not."""
        entries = ledger.read_entries(self.workspace, self.day, (kind,))
        times = [pd.Timestamp(entry["issued_utc"]) for entry in entries if entry["config"] == config_name]
        return max((time for time in times if time <= calendar.now()), default=None)

    def _get_forecast_due_time(self, config: Config) -> datetime | None:
        """Return the time since which a forecast has been due, or None if the ledger already has it.

        A day without stored games is due too, because the forecast reports a schedule that is unknown.
        """
        due_utc = self._get_due_time("morning", "pregame")
        if due_utc is None or (len(self.games) and not self._has_upcoming_games()):
            return None
        voided_utc = self._get_last_issue_time("", "void")  # a void entry has no config name
        due_utc = max(due_utc, self.state.inputs_changed_utc or due_utc, voided_utc or due_utc)
        issued_utc = self._get_last_issue_time(config.name, "forecast")
        return None if issued_utc and issued_utc >= due_utc else due_utc

    def _get_challenger_due_time(self, challenger: Config, config: Config) -> datetime | None:
        """Return the time of the last forecast of `config`, unless `challenger` has issued one since."""
        due_utc = self._get_last_issue_time(config.name, "forecast")
        if due_utc is None or not self._has_upcoming_games():
            return None
        issued_utc = self._get_last_issue_time(challenger.name, "challenger")
        return None if issued_utc and issued_utc >= due_utc else due_utc

    def _sync(self) -> None:
        started_utc = calendar.now()
        sync_and_train(self.day, self.workspace.root, train=lambda: None, fetches_pregame=False)
        if not read_sync_time(self.workspace) >= started_utc:
            raise FeedError("The league's API did not respond.")
        missing = missing_results(Store(self.workspace).load(), self.day, RECENT_DAYS)
        if overdue_count := (missing["start_utc"] < started_utc - MAX_GAME_DURATION).sum():
            raise FeedError(f"Recent games without a result: {overdue_count}.")

    def _fetch_feeds(self, config: Config) -> Failures:
        """Fetch news and prices, and note whether the news has changed since the last forecast."""
        settings = FeedSettings.from_environment()
        if settings.odds_api_key and not self._reserve_credits(settings):
            settings = replace(settings, odds_api_key="")
        store = Store(self.workspace)
        with closing(Client(settings)) as client:
            failures = fetch_pregame_data(client, store, self.day)

        if issued_utc := self._get_last_issue_time(config.name, "forecast"):
            upcoming = self.games[self.games["start_utc"] > calendar.now()]
            teams = get_franchises(upcoming[["home", "away"]].stack(), calendar.get_season(self.day))
            news = store.load().read("news")
            news = news[news["date"].eq(self.day) & news["team"].isin(teams)]
            if _get_latest_reports(news) != _get_latest_reports(news[news["seen_utc"] <= issued_utc]):
                self.state.inputs_changed_utc = calendar.now()
        return failures

    def _reserve_credits(self, settings: FeedSettings) -> bool:
        """Return whether this run may request The Odds API's prices, and if so record the purchase."""
        # The list of events is free. If it fails, so will the request for prices, which reports the error.
        with closing(Client(settings)) as client, suppress(FeedError):
            client.fetch_odds_api_events()
        if not client.remaining_credits:
            return True
        now = calendar.now()
        purchases = [time for time in self.state.purchases if time >= get_league_time(self.day)]
        if not can_spend_credits(self.slots, now, int(client.remaining_credits), purchases):
            return False
        self.state.purchases = [*purchases, now]
        self.state.save(self.workspace)
        return True

    def _issue_forecast(self, config: Config) -> None:
        run = prepare_forecast_run(self.day, config, None, offline=True, home=self.workspace.root)
        is_synced = bool(read_sync_time(self.workspace) >= get_league_time(self.day))
        replace(run, synced=is_synced).issue_slate()

    def _issue_challenger(self, config: Config) -> None:
        forecaster = open_forecaster(self.day, config, home=self.workspace.root)
        assert forecaster is not None
        games = forecaster.forecast().games[[*FIXTURE_COLUMNS, "p_home"]]
        games = games.assign(side=None, best_decimal=None, stake=0.0)
        ledger.append_entry(self.workspace, self.day, 0, forecaster.description, "challenger", games=games)

    def _check_health(self, config: Config) -> None:
        health = check_health(self.workspace.root, config).query("status == 'breach'")
        breaches = dict(zip(health["check"], health["detail"], strict=True))
        if alterations := describe_alterations(verify_ledger(self.workspace.root)):
            breaches["ledger"] = f"{alterations[0]} See `salad record --verify`."
        self.composer.report_breaches(breaches)

    def _deliver_messages(self) -> list[str]:
        """Send the outbox, or else a greeting if a URL is new, and return the labels of the URLs that failed."""
        digests = [destination.digest for destination in self.destinations]
        if set(digests) - set(self.state.destinations) and not self.state.outbox:
            self.composer.enqueue("watching", ["Slates, advice, results and failures will arrive here."])
        self.state.destinations = digests
        self.state.save(self.workspace)
        return deliver_outbox(self.workspace, self.state, self.destinations)


def _catch_failures(name: str, task: Callable[[], Failures | None]) -> Failures:
    """Return the failures of `task`, including any exception, which must not stop the service."""
    try:
        return task() or {}
    except (SaladError, OSError) as error:
        log.error("No %s. %s", name, error)
        return {name: str(error).removesuffix(OFFLINE_HINT).strip()}
    except Exception as error:
        log.exception("No %s.", name)
        return {name: f"Unexpected {type(error).__name__}. The log has the traceback."}


def _get_latest_reports(news: pd.DataFrame) -> set[tuple]:
    """Return the player and status of each report in each source's latest fetch in `news`."""
    latest = news[news["seen_utc"].eq(news.groupby("source")["seen_utc"].transform("max"))]
    return set(latest[["source", "player_id", "status"]].itertuples(index=False, name=None))
