"""The live record: grades the ledger's forecasts, settles its stakes, and fits the blend weight to them."""

import logging

import numpy as np
import pandas as pd

from salad.betting import ledger
from salad.betting.blend import PRIOR_WEIGHT, fit_model_weight
from salad.betting.chain import describe_alterations, list_entry_paths, verify_ledger
from salad.betting.price_selection import PUCK_DROP_KINDS, select_latest_prices, select_market_prices
from salad.betting.returns import Z_95
from salad.betting.settlement import SETTLED_COLUMNS, settle_bets
from salad.data.odds.consensus import compute_market_p_home, get_price_kinds
from salad.data.schemas import GAME_MARKET, OFFER
from salad.data.store import OpenWorkspace, open_workspace
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.markets.selections import format_labels
from salad.numerics.losses import compute_log_losses
from salad.utils.errors import InputError, suggest_choice
from salad.utils.hashing import hash_module_code, hash_values
from salad.utils.workspace import Home

GRADED_COLUMNS = [
    "game_id",
    "date",
    "home",
    "away",
    "issued_utc",
    "config",
    "p_home",
    "home_win",
    "market_p_home",
    "price",
    "price_age_minutes",
    "side",
    "stake",
    "log_loss",
    "market_log_loss",
    "profit",
    "taken",
]
SUMMARY_COLUMNS = [
    "price",
    "games",
    "median_age_minutes",
    "log_loss",
    "market_log_loss",
    "gap",
    "gap_low",
    "gap_high",
    "staked",
    "profit",
]
COMPARISON_COLUMNS = [
    *("config", "baseline", "games", "log_loss", "baseline_log_loss"),
    *("difference", "difference_low", "difference_high"),
]
_EVIDENCE_COLUMNS = ["game_id", "season", "p_home", "market_p_home", "home_win"]
log = logging.getLogger("salad")


def advised_bets(home: Home = None, config: str | None = None) -> pd.DataFrame:
    """List every stake that a forecast advised, settled at the price of that run.

    Parameters
    ----------
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.
    config : str, optional
        The name of the config whose stakes to list. By default, all.

    Returns
    -------
    pandas.DataFrame
        One row per stake: `issued_utc`, `date`, `game_id`, `home`, `away`, `bet`, `market`, `line`, `side`, `price`
        (American), `decimal`, `book`, `stake`, `result`, `profit`, `clv`, `player_id` and `void_reason`. `stake`
        and `profit` are fractions of the bankroll.

    Examples
    --------
    >>> {"stake", "result", "profit", "clv"} <= set(salad.advised_bets())
    True
    """
    with open_workspace(home) as workspace:
        entries = _read_config_entries(workspace, config)
    return settle_advice(entries, workspace.tables)


def record(home: Home = None, config: str | None = None) -> pd.DataFrame:
    """Grade the last forecast that was issued before each finished game, and warn if the ledger was altered.

    Parameters
    ----------
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.
    config : str, optional
        The name of the config to grade, which may be a challenger. By default, every forecast but the challengers'.

    Returns
    -------
    pandas.DataFrame
        One row per game: `game_id`, `date`, `home`, `away`, `issued_utc`, `config`, `p_home`, `home_win`,
        `market_p_home`, `price` (the kind of the last pre-game price), `price_age_minutes`, `side`, `stake`,
        `log_loss`, `market_log_loss`, `profit` and `taken` (the advised bets, as text). `stake` and `profit` are
        summed over all advised bets on the game, as fractions of the bankroll.

    Examples
    --------
    >>> {"p_home", "home_win", "log_loss"} <= set(salad.record())
    True
    """
    with open_workspace(home) as workspace:
        entries = _read_config_entries(workspace, config)
    if alterations := describe_alterations(verify_ledger(home)):
        log.warning(
            "The ledger was altered, so this record is unreliable. %s See `salad record --verify`.",
            alterations[0],
        )
    return grade_entries(entries, workspace.tables)


def grade_entries(entries: list[ledger.Entry], tables: Tables) -> pd.DataFrame:
    """Return the rows of `record` for `entries`."""
    prices = _load_prices(entries, tables)
    bets = settle_advice(entries, tables, prices).query("result != 'void'")
    bets["taken"] = [f"{bet.bet} {bet.price:+.0f} ({bet.stake:.1%})" for bet in bets.itertuples()]
    sums = bets.groupby("game_id").agg({"stake": "sum", "profit": "sum", "taken": ", ".join})
    backed_team = bets[bets["market"] == "moneyline"].sort_values("stake").groupby("game_id")["bet"].last()

    games = _grade_forecasts(entries, tables, prices).drop(columns="stake").join(sums, on="game_id")
    games = games.assign(
        side=games["game_id"].map(backed_team).astype("str").fillna(games["side"]),
        taken=games["taken"].astype("str"),
        log_loss=compute_log_losses(games["p_home"], games["home_win"]),
        market_log_loss=compute_log_losses(games["market_p_home"], games["home_win"]),
    )
    return games.fillna({"stake": 0.0, "profit": 0.0, "taken": ""})[GRADED_COLUMNS]


def summarise_record(graded: pd.DataFrame) -> pd.DataFrame:
    """Aggregate the record by kind of price, which keeps morning quotes apart from closing lines.

    Parameters
    ----------
    graded : pandas.DataFrame
        The result of `record`.

    Returns
    -------
    pandas.DataFrame
        One row per kind: `price`, `games`, `median_age_minutes`, `log_loss`, `market_log_loss`, `gap` (model minus
        market) with its 95% interval `gap_low` to `gap_high`, `staked` and `profit`.

    Examples
    --------
    >>> salad.summarise_record(salad.record()).columns.tolist()[:2]
    ['price', 'games']
    """
    rows = []
    for kind, games in graded.groupby(graded["price"].fillna("none")):
        gaps = games["log_loss"] - games["market_log_loss"]
        half_width = Z_95 * gaps.sem()
        summary = {
            "price": kind,
            "games": len(games),
            "median_age_minutes": games["price_age_minutes"].dropna().median(),
            "log_loss": games["log_loss"].mean(),
            "market_log_loss": games["market_log_loss"].mean(),
            "gap": gaps.mean(),
            "gap_low": gaps.mean() - half_width,
            "gap_high": gaps.mean() + half_width,
            "staked": games["stake"].sum(),
            "profit": games["profit"].sum(),
        }
        rows.append(summary)
    return pd.DataFrame(rows, columns=SUMMARY_COLUMNS)


def compare_challengers(home: Home = None) -> pd.DataFrame:
    """Compare each challenger with the staking config, on the games that both forecast.

    Parameters
    ----------
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.

    Returns
    -------
    pandas.DataFrame
        One row per challenger `config` and `baseline`, the staking config: `games`, `log_loss`, `baseline_log_loss`,
        and their `difference` with its paired 95% interval, `difference_low` to `difference_high`. A negative
        difference favours the challenger.

    Examples
    --------
    >>> salad.compare_challengers().columns.tolist()[:3]
    ['config', 'baseline', 'games']
    """
    with open_workspace(home) as workspace:
        entries = ledger.read_forecast_index(workspace, workspace.cache)

    def score_entries(selected: list[ledger.Entry]) -> pd.DataFrame:
        games = _select_last_forecasts(selected, workspace.tables).set_index("game_id")
        return games[["config"]].assign(log_loss=compute_log_losses(games["p_home"], games["home_win"]))

    baseline = score_entries([entry for entry in entries if entry["kind"] == "forecast"])
    baseline = baseline.rename(columns={"config": "baseline", "log_loss": "baseline_log_loss"})
    challengers = [entry for entry in entries if entry["kind"] == "challenger"]
    rows = []
    for name in sorted({entry["config"] for entry in challengers}):
        graded = score_entries([entry for entry in challengers if entry["config"] == name])
        for baseline_name, games in graded.join(baseline, how="inner").groupby("baseline"):
            differences = games["log_loss"] - games["baseline_log_loss"]
            means = games[["log_loss", "baseline_log_loss"]].mean()
            interval = differences.mean() + Z_95 * differences.sem() * np.array([-1, 1])
            rows.append([name, baseline_name, len(games), *means, differences.mean(), *interval])
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def estimate_model_weight(
    workspace: OpenWorkspace, config_name: str, day: pd.Timestamp, replayed: pd.DataFrame
) -> float:
    """Return the model's weight in the moneyline blend on `day`, from its out-of-sample record.

    The evidence is `replayed`, the graded replays of earlier seasons, and the forecasts that `config_name` issued
    before `day`. An issued forecast replaces the replay of the same game.
    """
    issued = load_issued_evidence(workspace, config_name, day)
    evidence = [frame[_EVIDENCE_COLUMNS] for frame in (replayed, issued) if not frame.empty]
    if not evidence:
        return PRIOR_WEIGHT
    return fit_model_weight(pd.concat(evidence).drop_duplicates("game_id", keep="last"))


def load_issued_evidence(workspace: OpenWorkspace, config_name: str, day: pd.Timestamp) -> pd.DataFrame:
    """Return the graded forecasts that `config_name` issued before `day`, from the cache if possible."""
    # Names are in UTC, in which the previous evening's entries already have the date of `day`.
    cutoff = f"{day.tz_localize(calendar.LEAGUE_ZONE).tz_convert('UTC'):%Y%m%dT%H%M%S}"
    file_names = [path.name for path in list_entry_paths(workspace) if path.name < cutoff]
    if not file_names:
        return pd.DataFrame(columns=_EVIDENCE_COLUMNS)
    tables = workspace.tables
    date = f"{day:%Y-%m-%d}"

    def grade_evidence() -> pd.DataFrame:
        entries = [
            entry
            for entry in ledger.read_forecast_index(workspace, workspace.cache)
            if entry["date"] < date and entry["config"] == config_name
        ]
        prices = _load_prices(entries, tables, "moneyline")
        return _grade_forecasts(entries, tables, prices)[_EVIDENCE_COLUMNS]

    key = hash_values(
        "issued", config_name, day, file_names, tables.compute_fingerprint(), hash_module_code(__name__)
    )
    return workspace.cache.fetch(key, grade_evidence)


def _read_config_entries(workspace: OpenWorkspace, config_name: str | None) -> list[ledger.Entry]:
    """Return the entries of `config_name`, or those of every staking config if it is None."""
    if config_name is None:
        return ledger.read_entries(workspace)
    entries = ledger.read_entries(workspace, kinds=("forecast", "challenger"))
    names = sorted({entry["config"] for entry in entries})
    if config_name not in names:
        hint = suggest_choice(config_name, names)
        raise InputError(f"The ledger has no forecast by a config named '{config_name}'. {hint}".strip())
    return [entry for entry in entries if entry["config"] == config_name]


def _load_prices(entries: list[ledger.Entry], tables: Tables, market: str | None = None) -> pd.DataFrame:
    """Return the stored prices of the entries' games, plus the ledger's quotes for markets without stored quotes.

    The league keeps no past prices, so in a newly synced workspace only the ledger has them.
    """
    stored = tables.read_prices({game["game_id"] for entry in entries for game in entry["games"]}, market)
    quoted_markets = stored.dropna(subset="quoted_utc")[GAME_MARKET].drop_duplicates()
    recorded = ledger.extract_prices(entries).dropna(subset="quoted_utc").drop_duplicates([*OFFER, "side"])
    recorded = recorded.merge(quoted_markets, how="left", indicator="is_stored")
    only_in_ledger = recorded[recorded.pop("is_stored").eq("left_only")]
    return pd.concat([stored, only_in_ledger], ignore_index=True)


def _select_last_forecasts(entries: list[ledger.Entry], tables: Tables) -> pd.DataFrame:
    """Return the last forecast before each finished game, with `home_win`, unless the game was then postponed."""
    forecasts = ledger.extract_forecasts(entries).merge(tables.games, on=["game_id", "date"])
    pregame = forecasts[forecasts["issued_utc"] < forecasts["start_utc"]]
    games = pregame.drop_duplicates("game_id", keep="last").sort_values(
        ["start_utc", "game_id"], ignore_index=True
    )
    return games.assign(home_win=(games["home_score"] > games["away_score"]).astype(int))


def _grade_forecasts(entries: list[ledger.Entry], tables: Tables, prices: pd.DataFrame) -> pd.DataFrame:
    """Return `_select_last_forecasts` with `market_p_home` at puck drop, and its `PriceKind` as `price`."""
    games = _select_last_forecasts(entries, tables)
    moneylines = select_latest_prices(prices[prices["market"].eq("moneyline")], games, calendar.now())
    closing = select_market_prices(moneylines, PUCK_DROP_KINDS)
    by_game = (
        closing.assign(kind=get_price_kinds(closing))
        .groupby("game_id")
        .agg({"kind": "first", "quoted_utc": "max"})
    )
    games = games.join(by_game, on="game_id")
    return games.assign(
        market_p_home=games["game_id"].map(compute_market_p_home(closing)),
        price=games["kind"].astype("str"),
        price_age_minutes=(games["start_utc"] - games["quoted_utc"]) / np.timedelta64(1, "m"),
    )


def settle_advice(
    entries: list[ledger.Entry], tables: Tables, prices: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the rows of `advised_bets` for `entries`. `prices` are loaded unless they are given."""
    prices = _load_prices(entries, tables) if prices is None else prices
    games = pd.DataFrame(
        [game for entry in entries for game in entry["games"]], columns=["game_id", "home", "away"]
    )
    teams = games.drop_duplicates("game_id").astype({"game_id": "int64"})
    stakes = ledger.extract_stakes(entries).merge(teams)
    is_void = stakes["void_reason"].ne("")
    stakes["result"] = pd.Series("void", stakes.index, dtype="str").where(is_void)
    bets = settle_bets(stakes, tables, prices)
    bets["clv"] = bets["clv"].mask(is_void)
    return bets.assign(bet=format_labels(bets, tables))[["issued_utc", *SETTLED_COLUMNS, "void_reason"]]
