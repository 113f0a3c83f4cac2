"""The forecast pipeline for one day: sync, train if needed, forecast, and append to the ledger."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from salad.betting import ledger
from salad.betting.advice import MARKET_COLUMNS
from salad.betting.stakes import validate_staked_markets
from salad.betting.voids import void_advice
from salad.config.loading import ConfigSource, Overrides
from salad.config.schema import Config
from salad.config.settings import load_workspace_config
from salad.data.odds.prices import DEFAULT_DEVIG, check_devig_method
from salad.data.schemas import GAME_MARKET, SELECTION
from salad.data.store import OpenWorkspace, Store, load_tables, open_workspace, resolve_day
from salad.data.tables import Tables, missing_results
from salad.forecast.freshness import require_fresh_data
from salad.forecast.lineup_overrides import (
    LineupOverride,
    collect_lineup_overrides,
    save_lineup_overrides,
    select_active_overrides,
)
from salad.forecast.player_news import DayNews
from salad.forecast.slate import Forecaster, Slate, build_empty_slate
from salad.hockey import calendar
from salad.hockey.calendar import Day, get_season
from salad.training.stored_model import load_or_train_model
from salad.training.workers import Workers
from salad.utils.errors import FeedError, InputError, NotEnoughDataError
from salad.utils.workspace import Home, Workspace

MAX_LINE = 15
_STAKE_COLUMNS = [*SELECTION, "price", "decimal", "book", "stake", "p", "market_p", "p_bet", "edge"]
log = logging.getLogger("salad")


@dataclass(frozen=True)
class ForecastRun:
    """A forecast run for one day, after its config is validated and its sync is done."""

    day: Day
    config: Config
    home: Home
    synced: bool
    """Whether the league responded in this run."""

    def issue_slate(
        self,
        changes: Sequence[LineupOverride] = (),
        devig: str = DEFAULT_DEVIG,
        lines: Collection[float] = (),
        what_if: bool = False,
        jobs: int | None = None,
    ) -> Slate | None:
        """Return the day's slate, after any training that is needed. It is None on a day without games.

        For today or later, the changes are remembered and the slate enters the ledger, unless it is a `what_if`.
        """
        with open_workspace(self.home) as workspace:
            date = resolve_day(workspace.tables, self.day)
            changes = select_active_overrides(changes, date)
            is_recorded = date >= calendar.today() and not what_if
            knows_schedule = self.synced and get_season(date) <= get_season(calendar.today())
            require_fresh_data(workspace.tables, date, knows_schedule=knows_schedule)
            if is_recorded and changes:  # before the games, so that an injury can be noted on a day off
                save_lineup_overrides(
                    workspace, DayNews(workspace.tables, date, live=True).resolve_overrides(changes), date
                )
            forecaster = _create_forecaster(workspace, self.config, date, Workers(jobs))
            if forecaster is None:
                log.info("No games on %s.", f"{date:%Y-%m-%d}")
                return None
            if not is_recorded:
                _log_unrecorded_forecast(forecaster, is_what_if=bool(changes))
                return forecaster.forecast(changes, devig, lines)
            with workspace.lock("ledger"):  # so that two runs at once do not both advise the same stake
                void_advice(workspace, date)
                slate = forecaster.forecast(changes, devig, lines)
                _append_to_ledger(forecaster, slate)
            return slate


def prepare_forecast_run(
    day: Day,
    config: ConfigSource | None,
    overrides: Overrides,
    offline: bool,
    home: Home,
    jobs: int | None = None,
) -> ForecastRun:
    """Load the config and sync for `day`. An invalid config or ledger raises before the sync starts."""
    settings = load_workspace_config(config, overrides, home)
    validate_staked_markets(settings.stakes)
    ledger.check_writable(Workspace.from_home(home))
    synced = not offline and _try_sync(calendar.parse_day(day), settings, home, Workers(jobs))
    return ForecastRun(day, settings, home, synced)


def _log_unrecorded_forecast(forecaster: Forecaster, is_what_if: bool) -> None:
    if is_what_if:
        kind = "A what-if for"
    elif forecaster.day >= calendar.today():
        kind = "A preview of"
    else:
        kind = "A night still in play," if forecaster.live else "A replay of"
    log.info("%s %s, with projected lineups. It stays out of the ledger.", kind, f"{forecaster.day:%Y-%m-%d}")


def _append_to_ledger(forecaster: Forecaster, slate: Slate) -> None:
    """Record the slate with its stakes, and the prices of the moneylines and of every market that has a stake."""
    earlier_runs = ledger.read_entries(forecaster.workspace, forecaster.day)
    for game in earlier_runs[-1]["games"] if earlier_runs else ():
        if game["game_id"] not in slate.games["game_id"].to_numpy():
            log.warning(
                "%s at %s is off since the last run. Any stake on it is void.", game["away"], game["home"]
            )

    markets = slate.markets.rename(columns={"best_price": "price", "best_decimal": "decimal"})
    is_tracked = markets["market"].eq("moneyline") | (markets["stake"] > 0) | (markets["staked"] > 0)
    prices = slate.prices.merge(markets.loc[is_tracked, GAME_MARKET].drop_duplicates())
    ledger.append_entry(
        forecaster.workspace,
        forecaster.day,
        len(earlier_runs),
        forecaster.description,
        games=slate.games,
        lineups=slate.lineups,
        prices=prices[list(ledger.PRICE_TYPES)],
        stakes=markets.loc[markets["stake"] > 0, _STAKE_COLUMNS],
        news=slate.news,
    )


def forecast_games(
    day: Day = None,
    config: ConfigSource | None = None,
    overrides: Overrides = None,
    offline: bool = False,
    goalies: Sequence[str] = (),
    skaters_in: Sequence[str] = (),
    out: Sequence[str] = (),
    lineup_file: Path | str | None = None,
    devig: str = DEFAULT_DEVIG,
    home: Home = None,
    jobs: int | None = None,
    what_if: bool = False,
    minutes: Sequence[str] = (),
) -> pd.DataFrame:
    """Forecast one day's games, after syncing and training if needed.

    A forecast for today or later is appended to the ledger, and its lineup overrides are saved.

    Parameters
    ----------
    day : str, date or Timestamp, optional
        The date of the games. By default, today in New York.
    config : str, Path or Config, optional
        A preset's name, the path of a YAML file, or a loaded config. By default, the config in `settings`.
    overrides : sequence of str or mapping, optional
        Config overrides, such as ``["stakes.min_edge=0.03"]``.
    offline : bool, default False
        Use the stored games and prices without syncing.
    goalies : sequence of str, optional
        Names of confirmed starting goalies.
    skaters_in : sequence of str, optional
        Names of skaters who will play.
    out : sequence of str, optional
        Names of players who will not play, optionally as ``"NAME until YYYY-MM-DD"``.
    lineup_file : str or Path, optional
        A spreadsheet of lineup overrides.
    devig : str, default "odds-ratio"
        The method that removes the bookmaker's margin: "odds-ratio", "proportional", "power" or "shin".
    home : str or Path, optional
        The workspace directory. By default, ``SALAD_HOME`` or the default workspace.
    jobs : int, optional
        The number of training processes. By default, one per core, up to four.
    what_if : bool, default False
        Write nothing to the ledger, and save no lineup override.
    minutes : sequence of str, optional
        Skaters' ice times, each as ``"NAME=MINUTES"``.

    Returns
    -------
    pandas.DataFrame
        One row per game, and none on a day without games. The columns include ``game_id``, ``start_utc``, ``home``,
        ``away``, ``p_home``, ``p_away``, the fair prices ``home_american`` and ``away_american``, ``market_p_home``,
        the advised ``side``, ``best_price``, ``edge`` and ``stake``, ``expected_total``, and a ``points_*`` column
        for each group of features' contribution. The manual's page on nightly forecasts lists them all.

    Examples
    --------
    >>> slate = salad.forecast_games(config="lean", offline=True, what_if=True, jobs=1)
    >>> slate.columns[:5].tolist()
    ['game_id', 'start_utc', 'home', 'away', 'p_home']
    >>> bool(slate["p_home"].between(0, 1).all())
    True
    """
    changes = collect_lineup_overrides(goalies, skaters_in, out, lineup_file, minutes)
    check_devig_method(devig)
    run = prepare_forecast_run(day, config, overrides, offline, home, jobs)
    slate = run.issue_slate(changes, devig, what_if=what_if, jobs=jobs)
    return slate.games if slate else build_empty_slate(load_tables(home))


def price_markets(
    day: Day = None,
    config: ConfigSource | None = None,
    overrides: Overrides = None,
    offline: bool = False,
    changes: Sequence[LineupOverride] = (),
    lines: Collection[float] = (),
    what_if: bool = False,
    home: Home = None,
) -> pd.DataFrame:
    """Price every market of one day's games. The stakes are those that `forecast_games` would advise.

    Nothing is written to the ledger, and no lineup override is saved.

    Parameters
    ----------
    day : str, date or Timestamp, optional
        The date of the games. By default, today in New York.
    config : str, Path or Config, optional
        A preset's name, the path of a YAML file, or a loaded config. By default, the config in `settings`.
    overrides : sequence of str or mapping, optional
        Config overrides, such as ``["stakes.min_edge=0.03"]``.
    offline : bool, default False
        Use the stored games and prices without syncing.
    changes : sequence of Change, optional
        Lineup overrides.
    lines : collection of float, optional
        Further totals and handicaps to price, in whole or half goals.
    what_if : bool, default False
        Has no effect, since this function records nothing.
    home : str or Path, optional
        The workspace directory. By default, ``SALAD_HOME`` or the default workspace.

    Returns
    -------
    pandas.DataFrame
        One row per game, market, line and side, and per player line that has a price. The columns include
        ``game_id``, ``market``, ``player_id``, ``line``, ``side``, the model's probability ``p``, ``market_p``,
        the blend ``p_bet``, ``best_price``, ``book``, ``edge`` and ``stake``.

    Examples
    --------
    >>> markets = salad.price_markets(config="lean", offline=True, lines=[8.5])
    >>> sorted(markets.query("market == 'total' and line == 8.5")["side"].unique())
    ['over', 'under']
    """
    _check_lines(lines)
    run = prepare_forecast_run(day, config, overrides, offline, home)
    slate = run.issue_slate(changes, lines=lines, what_if=True)
    return slate.markets if slate else pd.DataFrame(columns=MARKET_COLUMNS)


def _check_lines(lines: Collection[float]) -> None:
    """Raise `InputError` unless each of `lines` is a multiple of 0.5 within `MAX_LINE` of zero."""
    for line in lines:
        if line * 2 % 1 or abs(line) > MAX_LINE:
            raise InputError(f"A line is a whole or half number of goals up to {MAX_LINE}, not {line:g}.")


def open_forecaster(
    day: Day = None, config: ConfigSource | None = None, overrides: Overrides = None, home: Home = None
) -> Forecaster | None:
    """Return a forecaster for comparing lineups on one day, without syncing or writing to the ledger.

    Parameters
    ----------
    day : str, date or Timestamp, optional
        The date of the games. By default, today in New York.
    config : str, Path or Config, optional
        A preset's name, the path of a YAML file, or a loaded config. By default, the config in `settings`.
    overrides : sequence of str or mapping, optional
        Config overrides, such as ``["stakes.min_edge=0.03"]``.
    home : str or Path, optional
        The workspace directory. By default, ``SALAD_HOME`` or the default workspace.

    Returns
    -------
    Forecaster or None
        An object whose ``forecast(changes)`` returns a slate with ``games``, ``lineups``, ``markets`` and
        ``players``. None if the day has no games.

    Examples
    --------
    >>> slate = salad.open_forecaster(config="lean").forecast()
    >>> sorted(slate.lineups["position"].unique())
    ['D', 'F', 'G']
    """
    with open_workspace(home) as workspace:
        return create_offline_forecaster(
            workspace, load_workspace_config(config, overrides, home), resolve_day(workspace.tables, day)
        )


def create_offline_forecaster(
    workspace: OpenWorkspace, config: Config, day: pd.Timestamp
) -> Forecaster | None:
    """Return a forecaster for `day` from the stored games, which must be fresh, or None if it has no games."""
    require_fresh_data(workspace.tables, day, knows_schedule=False)
    return _create_forecaster(workspace, config, day, Workers())


def _create_forecaster(
    workspace: OpenWorkspace, config: Config, day: pd.Timestamp, workers: Workers
) -> Forecaster | None:
    """Return the day's forecaster, or None if the day has no games."""
    has_games = workspace.tables.calendar["date"].eq(day).any()
    return Forecaster(workspace, config, day, workers) if has_games else None


def _try_sync(day: pd.Timestamp, config: Config, home: Home, workers: Workers) -> bool:
    """Sync for `day`, and return whether the league responded. On failure, stored games are used if they are fresh."""
    stored = Store(Workspace.from_home(home)).load()
    if stored.simulated or _can_replay(stored, day):
        return False
    from salad.data.league.sync import sync_and_train  # the clients, which a run offline does without

    try:
        sync_and_train(day, home, partial(_train_model, day, config, home, workers))
    except FeedError as error:
        if not stored.calendar["date"].ge(day).any():
            raise
        log.warning("%s Continuing with the stored games.", error)
        return False
    return True


def _train_model(day: pd.Timestamp, config: Config, home: Home, workers: Workers) -> None:
    """Train and store the model for `day`. If the stored games are insufficient, the forecast reports that."""
    with suppress(NotEnoughDataError), open_workspace(home) as workspace:
        if workspace.tables.calendar["date"].eq(day).any():
            require_fresh_data(workspace.tables, day, knows_schedule=True)
            load_or_train_model(workspace, config, day, workers)


def _can_replay(tables: Tables, day: pd.Timestamp) -> bool:
    """Return whether `day` is past and the stored tables have every result that it needs."""
    season = get_season(day)
    has_seasons = {season - 2, season - 1, season} <= set(tables.seasons)
    is_passed = day < calendar.today() and (tables.games["date"] >= day).any()
    return has_seasons and is_passed and missing_results(tables, day + pd.Timedelta(days=1)).empty
