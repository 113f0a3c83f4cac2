"""Aggregates bets: their return with its confidence interval, and their closing-line value."""

import numpy as np
import pandas as pd

from salad.utils.errors import InputError

Z_95 = 1.96
MIN_DAYS = 10
"""The minimum number of days from which within-day correlation is estimated."""
TOTAL_COLUMNS = ["bets", "staked", "profit", "return", "return_low", "return_high", "clv", "clv_bets"]
SPLITS = ("market", "book")
_CLUSTER_KEY = ["game_id", "player_id", "side"]
_BISECTIONS = 30


def compute_totals(bets: pd.DataFrame) -> dict[str, float]:
    """Return the `TOTAL_COLUMNS` of the settled bets. `clv_bets` counts those with a closing-line value."""
    settled = bets[bets["profit"].notna() & bets["result"].ne("void")]
    staked = settled["stake"].sum()
    profit = settled["profit"].sum()
    low, high = _compute_profit_interval(settled[settled["result"].ne("push")])
    valued = settled.dropna(subset="clv")
    return {
        "bets": len(settled),
        "staked": staked,
        "profit": profit,
        "return": profit / staked if staked else np.nan,
        "return_low": low / staked if staked else np.nan,
        "return_high": high / staked if staked else np.nan,
        "clv": np.average(valued["clv"], weights=valued["stake"]) if len(valued) else np.nan,
        "clv_bets": len(valued),
    }


def _compute_profit_interval(bets: pd.DataFrame) -> tuple[float, float]:
    """Return the 95% Wilson interval of the expected profit, with a continuity correction.

    The variance at each hypothesised return is derived from the prices. The sample variance of the results would be
    far too small after a winning streak.
    """
    if bets.empty:
        return np.nan, np.nan
    stake = bets["stake"].to_numpy(float)
    decimal = bets["decimal"].to_numpy(float)
    cluster = _label_clusters(bets)
    profit = bets["profit"].sum()
    observed = profit / stake.sum()

    def compute_variance(true_return: float) -> float:
        p_win = ((1 + true_return) / decimal).clip(0, 1)
        deviations = stake * decimal * np.sqrt(p_win * (1 - p_win))
        return np.square(np.bincount(cluster, deviations)).sum()

    inflation = _estimate_variance_inflation(bets, observed, compute_variance(observed))
    continuity_correction = (
        np.average(np.bincount(cluster, stake * decimal), weights=np.bincount(cluster, stake)) / 2
    )

    def find_bound(limit: float) -> float:
        accepted = observed
        for _ in range(_BISECTIONS):
            middle = (accepted + limit) / 2
            deviation = abs(profit - middle * stake.sum()) - continuity_correction
            if deviation <= Z_95 * np.sqrt(inflation * compute_variance(middle)):
                accepted = middle
            else:
                limit = middle
        return accepted * stake.sum()

    max_return = np.average(decimal, weights=stake) - 1
    return find_bound(-1), find_bound(max(max_return, observed))


def _label_clusters(bets: pd.DataFrame) -> np.ndarray:
    """Return a cluster index for each bet. Bets on the same side of one game or player share a cluster."""
    keys = bets.reindex(columns=_CLUSTER_KEY)
    keys["on_no_game"] = np.where(keys["game_id"].isna(), np.arange(len(keys)), -1)
    return keys.groupby(list(keys), dropna=False).ngroup().to_numpy()


def _estimate_variance_inflation(
    bets: pd.DataFrame, observed_return: float, expected_variance: float
) -> float:
    """Return the ratio of the daily profits' variance to `expected_variance`, with a minimum of 1."""
    days = bets.groupby("date")[["stake", "profit"]].sum()
    if len(days) < MIN_DAYS or not expected_variance:
        return 1.0
    residuals = days["profit"] - observed_return * days["stake"]
    return max(residuals.var() * len(days) / expected_variance, 1.0)


def summarise_bets(bets: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """Aggregate settled bets into a return with its 95% interval.

    Parameters
    ----------
    bets : pandas.DataFrame
        The result of `list_bets` or `advised_bets`.
    by : {"market", "book"}, optional
        The column to group by. By default there is one row for all bets.

    Returns
    -------
    pandas.DataFrame
        The `by` column, if any, then `bets` (settled and not void), `staked`, `profit`, `return`, `return_low`,
        `return_high`, `clv` (weighted by stake), `clv_bets` (the number with a `clv`) and `open`.

    Examples
    --------
    >>> _ = salad.add_bet("Cup winner", price="+900", stake=10, other=True)
    >>> salad.summarise_bets(salad.list_bets())[["bets", "open"]].to_dict("records")
    [{'bets': 0, 'open': 1}]
    """
    if by is None:
        return pd.DataFrame([_compute_summary_row(bets)])
    if by not in SPLITS:
        raise InputError(f"Bets are split by {' or '.join(SPLITS)}, not by '{by}'.")
    groups = bets.groupby(bets[by].fillna("").str.strip().str.lower().replace("", "(none)"))
    rows = [{by: name} | _compute_summary_row(group) for name, group in groups]
    return pd.DataFrame(rows, columns=[by, *TOTAL_COLUMNS, "open"])


def _compute_summary_row(bets: pd.DataFrame) -> dict[str, float]:
    return compute_totals(bets) | {"open": bets["result"].eq("open").sum()}
