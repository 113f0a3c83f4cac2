"""The timing of a backtest's prices: pre-game prices in place of closes, and features that hold the close."""

import logging

import numpy as np
import pandas as pd

from salad.betting.price_selection import select_latest_prices, select_market_prices
from salad.data.odds.consensus import compute_market_p_home
from salad.data.tables import Tables
from salad.evaluation.metrics import MARKET, MIN_INTERVAL_GAMES, MIN_PRICED_FRACTION
from salad.training.trainer import Trainer

MARKET_TIMING = "market_timing"
MAX_MOVEMENT_CORRELATION = 0.6
"""A feature that is more correlated with the movement from open to close holds a later price."""
_POLYNOMIAL_DEGREE = 3
log = logging.getLogger("salad")


def add_pregame_market(tables: Tables, games: pd.DataFrame) -> pd.DataFrame:
    """Return `games` with the last pre-game price as `MARKET` where it is missing, in seasons with few closes.

    If any is used, the result has `MARKET_TIMING`, which is `close` or `pregame`.
    """
    has_close = games[MARKET].notna()
    lacks_closes = has_close.groupby(games["season"]).transform("mean") < MIN_PRICED_FRACTION
    unpriced = tables.games[tables.games["game_id"].isin(games["game_id"][lacks_closes & ~has_close])]
    prices = tables.read_prices(unpriced["game_id"], "moneyline")
    if prices.empty:
        return games
    latest = select_latest_prices(prices, unpriced, unpriced["start_utc"].max())
    pregame = games["game_id"].map(compute_market_p_home(select_market_prices(latest, ("quote", "pregame"))))
    if pregame.isna().all():
        return games
    timing = pd.Series(np.where(has_close, "close", "pregame"), games.index, dtype="str")
    market = games[MARKET].fillna(pregame)
    return games.assign(**{MARKET: market, MARKET_TIMING: timing.where(market.notna())})


def list_pregame_games(predictions: pd.DataFrame) -> pd.Series:
    """Return the ids of the games in `predictions` whose `MARKET` is a pre-game price."""
    return predictions["game_id"][predictions.reindex(columns=[MARKET_TIMING])[MARKET_TIMING].eq("pregame")]


def describe_market(predictions: pd.DataFrame) -> str:
    """Return the name of the prices that `predictions` are scored against, such as `the closing line`."""
    pregame_count = len(list_pregame_games(predictions))
    if not pregame_count:
        return "the closing line"
    if pregame_count == predictions[MARKET].count():
        return "the last pre-game price"
    return f"the closing line (the last pre-game price in {pregame_count:,} games)"


def validate_early_features(trainer: Trainer, predictions: pd.DataFrame) -> bool:
    """Return whether the model may bet before the close. It may not if a user feature holds the closing line."""
    specs = trainer.runner.specs.values()
    names = sorted({name for spec in specs for name in spec.columns if ".extra." in name})
    if not names:
        return True
    features = trainer.dataset.get_features(names).set_axis(trainer.games["game_id"])
    games = predictions.set_index("game_id")
    leaking = find_closing_line_features(features.reindex(games.index), games["opening_line"], games[MARKET])
    if leaking:
        log.warning(
            "No bets are placed at the open or at pre-game prices, because these features hold the closing line, "
            "which is unknown then: %s.",
            ", ".join(leaking),
        )
    return not leaking


def find_closing_line_features(features: pd.DataFrame, opening: pd.Series, closing: pd.Series) -> list[str]:
    """Return the `features` whose partial rank correlation with `closing`, given `opening`, is implausibly high.

    Ranks make it independent of the notation, the side and any other monotonic transformation of the price.
    """
    leaking = []
    for name, values in features.items():
        ranks = pd.concat([opening, closing, values], axis=1).dropna().rank(pct=True).to_numpy()
        if len(ranks) < MIN_INTERVAL_GAMES:
            continue
        design = np.vander(ranks[:, 0], _POLYNOMIAL_DEGREE + 1)
        movement, residual = (ranks[:, 1:] - design @ np.linalg.lstsq(design, ranks[:, 1:])[0]).T
        norms = np.linalg.norm([movement, residual], axis=1)
        if norms.min() > 1e-6 and abs(movement @ residual) > MAX_MOVEMENT_CORRELATION * norms.prod():
            leaking.append(str(name))
    return leaking
