"""Stake sizing: fractional Kelly, exclusions and caps. The slate and the backtest both call `compute_stakes`."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from salad.betting.blend import PRIOR_WEIGHT, blend_probabilities, get_model_weights
from salad.config.schema import StakesConfig
from salad.data.odds.checks import contradicts_model
from salad.data.odds.prices import fair_american
from salad.markets.kinds import MARKETS
from salad.markets.market import Outlook
from salad.markets.selections import get_opinions
from salad.utils.errors import ConfigError, suggest_choice

_WORST_PRICE_ITERATIONS = 60
MIN_PLAY_PROBABILITY = 0.9
"""A bet on a player who sits is void, but an uncertain status implies news that the books have and the model lacks."""
MIN_PLAYER_GAMES = 10
MIN_STAKE = 0.001
CHECK_PRICE = "check the price"
OPINION = ["game_id", "opinion", "player_id"]
"""The key of a group of correlated bets: those on a game's margin, on its total, or on one player."""
POSITION = [*OPINION, "side"]
"""An `OPINION` with its side. Bets on the same position tend to win together."""
NO_EXPOSURE = pd.DataFrame(columns=[*POSITION, "stake", "is_own_bet"]).astype(
    {"stake": float, "is_own_bet": bool}
)
_NO_PLAYER = 0


def validate_staked_markets(settings: StakesConfig) -> None:
    """Raise `ConfigError` if `settings.markets` names a market that is not registered."""
    for name in settings.markets:
        if name not in MARKETS:
            raise ConfigError(f"stakes.markets: '{name}' is not a market. {suggest_choice(name, MARKETS)}")


def compute_kelly_stake(p: ArrayLike, decimal_price: ArrayLike) -> np.ndarray:
    """Return the fraction of the bankroll that maximises expected log growth, which is 0 without an edge."""
    price = np.asarray(decimal_price, dtype=float)
    profit = np.where(price > 1, price - 1, np.nan)
    edge = np.asarray(p, dtype=float) * price - 1
    return np.maximum(edge / profit, 0)


def compute_stakes(
    selections: pd.DataFrame,
    settings: StakesConfig,
    weight: ArrayLike = PRIOR_WEIGHT,
    exposure: pd.DataFrame = NO_EXPOSURE,
) -> pd.DataFrame:
    """Return `selections` with `p_bet`, `edge`, the `stake` to place now, the `no_stake` reason, and `staked`.

    Each row is from `price_selections`, with `p`, `p_push`, `date`, and an `exclusion` reason or "". `weight` is the
    model's weight on the moneyline. `exposure` is passed to `apply_caps`.
    """
    p_decided = 1 - selections["p_push"]
    p = selections["p"] / p_decided
    p_bet = blend_probabilities(p, selections["market_p"], get_model_weights(selections, weight))
    edge = p_decided * (p_bet * selections["best_decimal"] - 1)
    has_suspect = selections["suspect_price"].notna()
    is_disagreement = (p - selections["market_p"]).abs() > settings.max_disagreement
    is_too_long = contradicts_model(p, selections["best_decimal"]) & (edge > 0) & ~is_disagreement
    exclusions = {
        CHECK_PRICE: (has_suspect & ~(edge >= settings.min_edge)) | is_too_long,
        "no price": selections["best_decimal"].isna(),
        "old price": selections["is_stale"],
        "one side priced": selections["market_p"].isna(),
        "no forecast": p.isna(),
        "check the news": is_disagreement,
        "no edge": edge <= 0,
        "small edge": edge < settings.min_edge,
        "unproven market": ~selections["market"].isin(settings.markets),
    }
    price_exclusion = np.select(list(exclusions.values()), list(exclusions), "")
    exclusion = selections["exclusion"].mask(selections["exclusion"].eq(""), price_exclusion)

    requests = get_positions(selections).assign(
        date=selections["date"],
        requested=np.where(
            exclusion.eq(""),
            settings.kelly_fraction * compute_kelly_stake(p_bet, selections["best_decimal"]),
            0,
        ),
        has_priority=selections["market"].eq("moneyline"),
    )
    stakes = apply_caps(requests, settings, exposure)
    return selections.drop(columns=["is_stale", "exclusion"]).assign(
        p_bet=p_bet * p_decided,
        edge=edge.mask(selections["is_stale"] | is_too_long),
        stake=stakes["stake"],
        staked=stakes["staked"],
        no_stake=exclusion.mask(exclusion.eq(""), stakes["limit"]),
    )


def compute_worst_prices(selections: pd.DataFrame, settings: StakesConfig, weight: float) -> np.ndarray:
    """Return the lowest American price at which each selection still has an edge of `settings.min_edge`.

    Where `market_p` is NaN, it is implied from that price and the market's `usual_margin`, by fixed-point iteration.
    """
    p_decided = 1 - selections["p_push"].to_numpy()
    p = selections["p"].to_numpy() / p_decided
    known_market_p = selections["market_p"].to_numpy()
    weights = get_model_weights(selections, weight)
    margin = (
        selections["market"]
        .map({name: market_class.usual_margin for name, market_class in MARKETS.items()})
        .to_numpy()
    )
    required_return = 1 + settings.min_edge / p_decided
    with np.errstate(all="ignore"):
        decimal = 1 / p
        for _ in range(_WORST_PRICE_ITERATIONS):
            market_p = np.where(np.isnan(known_market_p), 1 / (decimal * (1 + margin)), known_market_p)
            decimal = required_return / blend_probabilities(p, market_p, weights)
    price = np.ceil(fair_american(1 / decimal))
    price[price == -100] = 100
    return np.where(np.abs(p - market_p) > settings.max_disagreement, np.nan, price)


def find_player_exclusions(selections: pd.DataFrame, outlook: Outlook) -> np.ndarray:
    """Return, for each selection, the reason that its player gets no stake, or "" if there is none."""
    has_player = selections["player_id"].notna().to_numpy()
    if not has_player.any():
        return np.full(len(selections), "")
    keys = ["game_id", "player_id"]
    players = selections[keys].merge(outlook.players()[[*keys, "chance", "games"]], how="left")
    exclusions = {
        "may not play": has_player & ~(players["chance"] >= MIN_PLAY_PROBABILITY),
        "too few games": has_player & (players["games"] < MIN_PLAYER_GAMES),
    }
    return np.select(list(exclusions.values()), list(exclusions), "")


def get_positions(selections: pd.DataFrame) -> pd.DataFrame:
    """Return the `POSITION` columns of each selection, without nulls."""
    return pd.DataFrame(
        {
            "game_id": selections["game_id"].astype("int64"),
            "opinion": get_opinions(selections),
            "player_id": selections["player_id"].fillna(_NO_PLAYER).astype("int64"),
            "side": selections["side"].fillna(""),
        }
    )


def apply_caps(requests: pd.DataFrame, settings: StakesConfig, exposure: pd.DataFrame) -> pd.DataFrame:
    """Limit `requests` to one Kelly stake per `OPINION`, then to the game cap, then to the night cap.

    `requests` has `POSITION`, `date`, the `requested` stake and `has_priority` within its game. `exposure` has the
    `stake` already on each position of that date, and `is_own_bet`. The result has the new `stake`, the amount already
    `staked`, and the `limit` that reduced the stake to 0, if any.
    """
    requests = requests.sort_values(["has_priority", "requested"], ascending=False, kind="stable")
    existing = _get_existing_stakes(requests, exposure)
    if not settings.bankroll:  # the user's bet is then of unknown size, so nothing can be added to it
        requests = requests.assign(requested=requests["requested"].mask(existing["is_own_bet"], 0))
    backed = requests[requests["requested"] > 0].sort_values("requested", ascending=False, kind="stable")
    backed = backed.drop_duplicates(OPINION)
    exposure = exposure[~_is_opposed(exposure, backed)]

    by_position = [requests[column] for column in POSITION]
    requested = requests["requested"].mask(_is_opposed(requests, backed), 0)
    running_max = requested.groupby(by_position).cummax().clip(lower=existing["stake"])
    position_stakes = _compute_increments(running_max, by_position, existing["stake"])

    by_game = [requests["game_id"]]
    game_exposure = requests["game_id"].map(exposure.groupby("game_id")["stake"].sum()).fillna(0)
    game_headroom = (settings.game_cap - game_exposure).clip(lower=0)
    game_stakes = _compute_increments(
        position_stakes.groupby(by_game).cumsum().clip(upper=game_headroom), by_game, 0.0
    )

    night_headroom = max(settings.night_cap - exposure["stake"].sum(), 0)
    scale = (night_headroom / game_stakes.groupby(requests["date"]).transform("sum")).clip(upper=1).fillna(0)
    stake = _zero_small_stakes(game_stakes * scale)

    limits = {
        "": stake > 0,
        "already staked": existing["is_own_bet"],
        "advised earlier": existing["stake"] > 0,
        "night cap": game_stakes > 0,
        "game cap": position_stakes > 0,
        "small edge": requests["requested"] < MIN_STAKE,
    }
    limit = np.select(list(limits.values()), list(limits), "better bet")
    return pd.DataFrame({"stake": stake, "staked": existing["stake"], "limit": limit})


def _get_existing_stakes(requests: pd.DataFrame, exposure: pd.DataFrame) -> pd.DataFrame:
    """Return the `stake` already on each request's position, and `is_own_bet` if the user logged it."""
    existing = (
        exposure.set_index(POSITION)
        .reindex(pd.MultiIndex.from_frame(requests[POSITION]))
        .set_axis(requests.index)
    )
    return pd.DataFrame({"stake": existing["stake"].fillna(0), "is_own_bet": existing["is_own_bet"].eq(True)})


def _is_opposed(rows: pd.DataFrame, backed: pd.DataFrame) -> np.ndarray:
    """Return whether each of `rows` has an `OPINION` that is in `backed`, but with a different side."""

    def is_backed(columns: list[str]) -> np.ndarray:
        return pd.MultiIndex.from_frame(rows[columns]).isin(pd.MultiIndex.from_frame(backed[columns]))

    return is_backed(OPINION) & ~is_backed(POSITION)


def _compute_increments(levels: pd.Series, groups: list[pd.Series], start: pd.Series | float) -> pd.Series:
    """Return the difference between each of `levels` and the previous one in its group, or `start` for the first."""
    return _zero_small_stakes(levels - levels.groupby(groups).shift().fillna(start))


def _zero_small_stakes(stakes: pd.Series) -> pd.Series:
    return stakes.where(stakes >= MIN_STAKE, 0)
