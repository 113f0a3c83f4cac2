"""Score the score markets against a baseline of the league's earlier outcome rates."""

import numpy as np
import pandas as pd

from salad.data.tables import Tables
from salad.evaluation.metrics import summarise_differences
from salad.markets.grid import TOTAL_LINES, score_markets
from salad.markets.score_model import Smoothing, compute_prior_ewma, get_regulation_scores
from salad.numerics.losses import compute_log_losses
from salad.utils.errors import NotEnoughDataError

LEAGUE_RATES = Smoothing(600, 3)
# Each market's outcomes but the last, as columns of `score_markets`.
_MARKETS = {
    "overtime": ["p_overtime"],
    "three_way": ["p_home_60", "p_away_60"],
    "home_puck_line": ["p_home_by_2"],
    "away_puck_line": ["p_away_by_2"],
} | {name.removeprefix("p_"): [name] for name in TOTAL_LINES}


def evaluate_scores(tables: Tables, games: pd.DataFrame) -> pd.DataFrame:
    """Return a row of scores for each market, over the finished games in `games` (`game_id`, `p_home`).

    `predicted` and `observed` are the rate of the market's first outcome. `gap` is the grid's log loss minus
    that of the league's rates, with a 95% interval; below zero the grid is better.
    """
    history = tables.games
    markets = score_markets(tables, games)
    rows = pd.Index(history["game_id"]).get_indexer(markets["game_id"])
    markets = markets[rows >= 0]
    rows = rows[rows >= 0]
    if len(rows) < 2:
        raise NotEnoughDataError("Grading score forecasts needs at least two finished games.")
    outcomes = _compute_outcomes(history)
    dates = history["date"].to_numpy()
    checks = []
    for market, columns in _MARKETS.items():
        observed = _append_complement(outcomes[columns])
        predicted = _append_complement(markets[columns])
        league_rates = compute_prior_ewma(observed, dates, dates[rows], LEAGUE_RATES, 1 / observed.shape[1])
        loss, league_loss = (
            compute_log_losses((rates * observed[rows]).sum(axis=1), 1) for rates in (predicted, league_rates)
        )
        gap = summarise_differences(pd.Series(loss - league_loss))
        checks.append(
            {
                "market": market,
                "games": len(rows),
                "predicted": predicted[:, 0].mean(),
                "observed": observed[rows, 0].mean(),
                "log_loss": loss.mean(),
                "league_log_loss": league_loss.mean(),
                "gap": gap.gap,
                "gap_low": gap.gap_low,
                "gap_high": gap.gap_high,
            }
        )
    return pd.DataFrame(checks)


def _compute_outcomes(games: pd.DataFrame) -> pd.DataFrame:
    """Return whether each outcome in `_MARKETS` occurred in each of `games`."""
    home, away = get_regulation_scores(games).T
    total = games["home_score"].to_numpy(int) + games["away_score"].to_numpy(int)
    return pd.DataFrame(
        {
            "p_overtime": home == away,
            "p_home_60": home > away,
            "p_away_60": home < away,
            "p_home_by_2": home - away >= 2,
            "p_away_by_2": away - home >= 2,
        }
        | {name: total > line for name, line in TOTAL_LINES.items()}
    )


def _append_complement(outcomes: pd.DataFrame) -> np.ndarray:
    """Return `outcomes` as an array, with a last column that makes each row sum to 1."""
    shares = outcomes.to_numpy(float)
    return np.column_stack([shares, 1 - shares.sum(axis=1)])
