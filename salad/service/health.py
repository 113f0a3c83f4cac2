"""Health checks: data freshness, input drift, and the live gap and calibration. They reveal no path, book or bet."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from salad.betting import ledger
from salad.betting.record import load_issued_evidence
from salad.betting.returns import Z_95
from salad.cache import Cache
from salad.config.loading import ConfigSource
from salad.config.schema import Config
from salad.config.settings import load_workspace_config
from salad.data.store import OpenWorkspace, Store
from salad.data.sync_time import read_sync_time
from salad.data.tables import Tables, missing_results
from salad.forecast.freshness import RECENT_DAYS, get_news_time
from salad.hockey import calendar
from salad.hockey.calendar import get_season
from salad.numerics.losses import compute_log_losses
from salad.service.schedule import get_league_time
from salad.utils.errors import NotEnoughDataError
from salad.utils.hashing import hash_values
from salad.utils.workspace import Home, Workspace

DEADLINE_HOUR = 12  # in New York: by then, a day's morning run should have happened
MAX_DRIFT_SHARE = 0.5
MAX_LISTED_FEATURES = 3
MAX_DRIFT_AGE = pd.Timedelta(days=7)
MIN_GRADED_GAMES = 100
MAX_GAP = 0.005
# The checks are repeated after every night of a season, so 1.96 standard errors would often raise a false alarm.
BREACH_STANDARD_ERRORS = 3.5


class Check(NamedTuple):
    """The outcome of one check. `low` and `high` bound the 95% interval of a `value` that is an estimate."""

    check: str
    status: Literal["ok", "breach", "unknown"]
    detail: str
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


def check_health(home: Home = None, config: ConfigSource | None = None) -> pd.DataFrame:
    """Check that the data is fresh, that the inputs have not drifted, and that the season's forecasts are sound.

    Parameters
    ----------
    home : str or Path, optional
        The workspace directory. By default, ``SALAD_HOME`` or the default workspace.
    config : str, Path or Config, optional
        The config that issued the last forecast, which is needed to measure drift. By default, the workspace's.

    Returns
    -------
    pandas.DataFrame
        One row per ``check``: ``results``, ``news``, ``prices`` and ``forecast``, whose ``value`` is an age in hours,
        then ``drift``, ``gap``, ``bias`` and ``slope``. ``status`` is ``ok``, ``breach`` or ``unknown``, ``low`` to
        ``high`` is a 95% interval, and ``detail`` is a sentence.

    Examples
    --------
    >>> salad.check_health()["check"].tolist()
    ['results', 'news', 'prices', 'forecast', 'drift', 'gap', 'bias', 'slope']
    """
    location = Workspace.from_home(home)
    workspace = OpenWorkspace(location.root, Store(location).load(), Cache.from_workspace(location))
    index = ledger.read_forecast_index(workspace, workspace.cache)
    last_entry = next((entry for entry in reversed(index) if entry["kind"] == "forecast"), None)
    checks = _check_freshness(workspace, last_entry)

    graded = pd.DataFrame(columns=["p_home", "market_p_home", "home_win"], dtype=float)
    if last_entry and workspace.tables.seasons:
        checks.append(_check_drift(workspace, last_entry, load_workspace_config(config, home=home)))
        today = calendar.today()
        evidence = load_issued_evidence(workspace, last_entry["config"], today)
        graded = evidence[evidence["season"].eq(get_season(today, workspace.tables.calendar))]
    else:
        checks.append(Check("drift", "unknown", "No forecast has been issued."))
    checks += check_accuracy(graded)
    return pd.DataFrame(checks)[["check", "status", "value", "low", "high", "detail"]]


def _check_freshness(workspace: OpenWorkspace, last_entry: ledger.Entry | None) -> list[Check]:
    """Check that the results date from the last day whose deadline has passed, and the rest from its last game day."""
    tables = workspace.tables
    due_day = calendar.today()
    if calendar.now() < get_league_time(due_day, DEADLINE_HOUR):
        due_day -= pd.Timedelta(days=1)
    dates = tables.calendar["date"]
    game_day = dates[dates.between(due_day - pd.Timedelta(days=RECENT_DAYS), due_day)].max()

    results = _check_age("results", read_sync_time(workspace), due_day)
    overdue_count = 0 if tables.simulated else len(missing_results(tables, due_day, RECENT_DAYS))
    if overdue_count:
        results = results._replace(status="breach", detail=f"Recent games without a result: {overdue_count}.")
    return [
        results,
        _check_age("news", get_news_time(tables), game_day),
        _check_age("prices", _get_price_time(tables), game_day),
        _check_age("forecast", pd.Timestamp(last_entry["issued_utc"]) if last_entry else pd.NaT, game_day),
    ]


def _get_price_time(tables: Tables) -> pd.Timestamp:
    seasons = tables.list_seasons("book_prices")[-1:]
    return tables.read("book_prices", seasons, ["quoted_utc"])["quoted_utc"].max()


def _check_age(name: str, updated_utc: pd.Timestamp, due_day: pd.Timestamp) -> Check:
    """Check that `updated_utc` is on or after `due_day`. It is NaT for a source that was never used."""
    if pd.isna(updated_utc):
        return Check(name, "unknown", "Never updated.")
    hours = (calendar.now() - updated_utc) / pd.Timedelta(hours=1)
    detail = f"Updated {hours:,.1f} hours ago"
    if pd.notna(due_day) and updated_utc < get_league_time(due_day):
        return Check(name, "breach", f"{detail}, but an update was due on {due_day:%Y-%m-%d}.", hours)
    return Check(name, "ok", f"{detail}.", hours)


def _check_drift(workspace: OpenWorkspace, entry: ledger.Entry, config: Config) -> Check:
    """Check the inputs of the model that issued `entry`. A cached result does not need its `config`."""
    day = pd.Timestamp(entry["date"])
    key = hash_values("drift", entry["model"], day)
    shares = workspace.cache.get(key)
    if shares is None:
        if config.name != entry["config"] or calendar.today() - day > MAX_DRIFT_AGE:
            return Check("drift", "unknown", "The workspace's config has issued no recent forecast.")
        from salad.service.drift import measure_drift  # imports the training code, which is slow

        try:
            shares = measure_drift(workspace, config, day)
        except NotEnoughDataError:
            shares = pd.Series(dtype=float)
        workspace.cache.put(key, shares)
    if shares.empty:
        return Check("drift", "unknown", "The season has too few games.")
    drifted = shares[shares > MAX_DRIFT_SHARE].sort_values(ascending=False, kind="stable").index
    detail = f"{len(drifted)} of {len(shares)} inputs are outside their training range in most recent games"
    if drifted.empty:
        return Check("drift", "ok", f"{detail}.", 0)
    return Check("drift", "breach", f"{detail}: {', '.join(drifted[:MAX_LISTED_FEATURES])}.", len(drifted))


def check_accuracy(graded: pd.DataFrame) -> list[Check]:
    """Check the gap to the market and the calibration of `graded`: `p_home`, `market_p_home` and `home_win`.

    The slope is one Newton step, from a slope of 1, of a logistic regression of the outcome on the forecast's logit.
    """
    p, market_p, outcome = (graded[name].to_numpy(float) for name in ("p_home", "market_p_home", "home_win"))
    is_priced = ~np.isnan(market_p)
    gaps = np.asarray(compute_log_losses(p, outcome) - compute_log_losses(market_p, outcome))[is_priced]
    residuals = outcome - p
    variances = p * (1 - p)
    logits = np.log(p / (1 - p))
    with np.errstate(all="ignore"):  # with no games, every estimate is NaN
        gap = gaps.sum() / len(gaps)
        gap_error = np.sqrt(((gaps - gap) ** 2).sum() / (len(gaps) - 1) / len(gaps))
        bias = residuals.sum() / len(p)
        bias_error = np.sqrt(variances.sum()) / len(p)
        centered = logits - variances @ logits / variances.sum()
        information = variances @ centered**2
        slope = 1 + centered @ residuals / information
        slope_error = information**-0.5
    return [
        _check_estimate("gap", "Log loss minus the market's", gap, gap_error, len(gaps), (-np.inf, MAX_GAP)),
        _check_estimate("bias", "Home win rate minus its forecast", bias, bias_error, len(p), (0, 0)),
        _check_estimate("slope", "Calibration slope", slope, slope_error, len(p), (1, 1)),
    ]


def _check_estimate(
    name: str, label: str, value: float, error: float, game_count: int, expected: tuple[float, float]
) -> Check:
    """Check that `value`, with the standard `error`, is consistent with the `expected` range."""
    if game_count < 2 or not np.isfinite([value, error]).all():
        return Check(name, "unknown", "Too few graded games this season.")
    low, high = value - Z_95 * error, value + Z_95 * error
    detail = f"{label} is {value:.3f} (95% interval {low:.3f} to {high:.3f}, {game_count:,} games)."
    if game_count < MIN_GRADED_GAMES:
        return Check(name, "unknown", detail, value, low, high)
    margin = BREACH_STANDARD_ERRORS * error
    is_consistent = expected[0] - margin <= value <= expected[1] + margin
    return Check(name, "ok" if is_consistent else "breach", detail, value, low, high)
