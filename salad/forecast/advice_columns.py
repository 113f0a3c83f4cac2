"""The slate's advice columns, which summarise each game's markets, earlier advice and logged bets."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import pandas as pd

from salad.betting.advice import Advice
from salad.betting.stakes import CHECK_PRICE
from salad.forecast.player_lines import select_best_props
from salad.hockey.calendar import LEAGUE_ZONE

SEPARATOR = "; "
_BEST_SIDE_COLUMNS = [
    "best_price",
    "best_decimal",
    "book",
    "timing",
    "edge",
    "stake",
    "no_stake",
    "amount",
    "staked",
]


def build_advice_columns(advice: Advice, own_bets: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    """Return, by `game_id`, numeric columns for the moneyline and text columns for other advice and bets."""
    markets = advice.markets
    winners = _summarise_moneylines(markets[markets["market"].eq("moneyline")])
    is_other_market = markets["market"].ne("moneyline") & markets["player_id"].isna()
    is_withdrawn = advice.earlier["withdrawn"].ne("")

    def describe_earlier(stake: Any) -> str:
        issued = format_time(stake.issued_utc, day)
        return f"{_describe_price(stake, stake.price)} {format_stake(stake)} at {issued}"

    def describe_withdrawn(stake: Any) -> str:
        return f"{describe_earlier(stake)}, since {stake.withdrawn}"

    text_columns = {
        "other_bets": _join_descriptions(markets[is_other_market & (markets["stake"] > 0)], _describe_offer),
        "player_bets": _join_descriptions(select_best_props(markets), _describe_offer),
        "advised": _join_descriptions(advice.earlier[~is_withdrawn], describe_earlier),
        "withdrawn": _join_descriptions(advice.earlier[is_withdrawn], describe_withdrawn),
        "your_bets": _join_descriptions(own_bets, _describe_own_bet),
        "goalie_risk": _join_descriptions(markets[markets["goalie_risk"].ne("")], _describe_risk),
        "price_check": _join_descriptions(markets[markets["price_check"].ne("")], attrgetter("price_check")),
    }
    return winners.assign(
        **{name: texts.reindex(winners.index, fill_value="") for name, texts in text_columns.items()}
    )


def _summarise_moneylines(moneylines: pd.DataFrame) -> pd.DataFrame:
    """Return each game's better side with its price and stake, and each side's worst price."""
    home = moneylines[moneylines["side"].eq("home")].set_index("game_id")
    away = moneylines[moneylines["side"].eq("away")].set_index("game_id")
    ranked = moneylines.assign(expected_payout=moneylines["p"] * moneylines["best_decimal"])
    ranked["is_suspect"] = ranked["no_stake"].eq(CHECK_PRICE)
    ranked = ranked.sort_values(["stake", "is_suspect", "edge", "expected_payout"], na_position="first")
    best = ranked.drop_duplicates("game_id", keep="last").set_index("game_id")
    return best[_BEST_SIDE_COLUMNS].assign(
        side=best["bet"].where(best["best_price"].notna()),
        market_p_home=home["market_p"],
        p_bet=home["p_bet"],
        home_worst_price=home["worst_price"],
        away_worst_price=away["worst_price"],
    )


def format_stake(stake: Any) -> str:
    """Format a row's `amount`, or its `stake` as a percentage if there is no bankroll."""
    return f"{stake.stake:.1%}" if pd.isna(stake.amount) else f"{stake.amount:,.0f}"


def format_time(timestamp: pd.Timestamp, day: pd.Timestamp) -> str:
    """Format `timestamp` in the league's time zone, with its date unless that is `day`."""
    eastern = timestamp.tz_convert(LEAGUE_ZONE)
    time = f"{eastern:%H:%M} ET"
    return time if eastern.date() == day.date() else f"{time} on {eastern:%b %d}"


def _join_descriptions(rows: pd.DataFrame, describe: Callable[[Any], str]) -> pd.Series:
    """Return the descriptions of each game's rows as one text, by game id."""
    texts = pd.Series(list(map(describe, rows.itertuples())), rows["game_id"], dtype="str")
    return texts.groupby(level=0).agg(SEPARATOR.join)


def _describe_price(row: Any, price: float) -> str:
    return f"{row.bet} {price:+.0f} {row.book}".rstrip()


def _describe_offer(offer: Any) -> str:
    text = _describe_price(offer, offer.best_price)
    if offer.stake == 0:
        return f"{text} ({offer.edge:+.1%} edge, no stake: {offer.no_stake})"
    return f"{text} {format_stake(offer)} more" if offer.staked > 0 else f"{text} {format_stake(offer)}"


def _describe_own_bet(bet: Any) -> str:
    price = "" if pd.isna(bet.price) else f" {bet.price:+.0f}"
    return f"{bet.bet}{price} for {bet.stake:g}"


def _describe_risk(selection: Any) -> str:
    return f"{selection.bet}: {selection.goalie_risk}"
