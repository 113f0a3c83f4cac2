"""Evaluation against stored prices: each market's log loss, and the simulated return of the advised stakes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from salad.betting.blend import PRIOR_WEIGHT, blend_probabilities
from salad.betting.price_selection import (
    MAX_BETTABLE_AGE,
    price_selections,
    select_latest_prices,
    select_market_prices,
)
from salad.betting.returns import compute_totals
from salad.betting.settlement import compute_clv, compute_profits
from salad.betting.stakes import compute_stakes, find_player_exclusions
from salad.config.schema import StakesConfig
from salad.data.odds.consensus import PriceKind, compute_consensus, filter_lowest_rank
from salad.data.schemas import GAME_MARKET
from salad.data.tables import Tables
from salad.evaluation.metrics import Gap, label_season_ranges, summarise_differences
from salad.hockey.calendar import LEAGUE_ZONE
from salad.markets.market import Outlook
from salad.markets.selections import add_probabilities, format_labels, settle_selections

FLAT_STAKE = 0.01
EDGE_BINS = {"to 4%": 0.04, "4% to 7%": 0.07, "7% to 10%": 0.1, "over 10%": np.inf}
RETURN_COLUMNS = ["bets", "claimed", "return", "return_low", "return_high", "clv", "clv_bets"]
BET_LOG_COLUMNS = [
    *("game_id", "season", "date", "home", "away", "bet", "market", "player_id", "line", "side"),
    *("timing", "book", "price", "decimal", "p", "p_push", "market_p", "p_bet", "edge"),
    *("stake", "result", "profit", "clv"),
]
SCORING_PRICE_KINDS: Sequence[PriceKind] = ("close", "quote", "pregame")
PRICE_KINDS_BY_TIMING: dict[str, Sequence[PriceKind]] = {
    "close": ("close",),
    "pregame": ("quote", "pregame", "open"),
    "open": ("open",),
}
"""The timings at which a backtest bets, each with its price kinds in order of preference."""
GAME_MARKETS = "games"
"""The name under which the bets on all markets of the score are totalled. Each player market has its own total."""


def load_backtest_prices(tables: Tables, game_ids: pd.Series, with_players: bool) -> pd.DataFrame:
    """Return the imported lines of `game_ids` and, if `with_players`, the last prices of player markets.

    A game without a closing price also has its last quotes.
    """
    games = tables.games[tables.games["game_id"].isin(game_ids)]
    prices = tables.read_prices(game_ids)
    has_close = prices["game_id"].isin(prices["game_id"][prices["timing"].eq("close")].unique())
    is_included = np.where(prices["player_id"].isna(), prices["quoted_utc"].isna() | ~has_close, with_players)
    prices = select_latest_prices(prices[is_included], games, games["start_utc"].max())
    quotes = prices.dropna(subset="quoted_utc")
    age = quotes.groupby(GAME_MARKET)["quoted_utc"].transform("max") - quotes["quoted_utc"]
    return prices.drop(quotes.index[age > MAX_BETTABLE_AGE])


def select_pregame_prices(prices: pd.DataFrame, game_ids: pd.Series) -> pd.DataFrame:
    """Return the prices to bet with a morning forecast: those on players, and the pre-game prices of `game_ids`."""
    is_pregame = prices["timing"].eq("pregame") & prices["game_id"].isin(game_ids)
    pregame = prices[(prices["player_id"].notna() & prices["timing"].ne("close")) | is_pregame]
    # A quote from before the day of its game may precede results that the forecast uses.
    game_day = pregame["start_utc"].dt.tz_convert(LEAGUE_ZONE).dt.normalize()
    return pregame[pregame["player_id"].notna() | ~(pregame["quoted_utc"] < game_day)]


def _join_game_forecasts(selections: pd.DataFrame, games: pd.DataFrame, outlook: Outlook) -> pd.DataFrame:
    """Return the `selections` of `games`, with their probabilities from `outlook`, date, season and season range."""
    rows = add_probabilities(selections.merge(games[["game_id", "season", "date"]]), outlook)
    return rows.assign(seasons=label_season_ranges(rows["season"]))


def score_markets(
    tables: Tables, games: pd.DataFrame, prices: pd.DataFrame, outlook: Outlook
) -> pd.DataFrame:
    """Return the log loss gap of the model and of its blend, by market and season range. Pushes are excluded."""
    selections = _select_main_lines(compute_consensus(select_market_prices(prices, SCORING_PRICE_KINDS)))
    winners = _join_game_forecasts(
        selections[settle_selections(selections, tables).eq("won")], games, outlook
    ).dropna(subset="p")
    p = winners["p"] / (1 - winners["p_push"])
    winners["loss"] = -np.log(p)
    winners["gap"] = np.log(winners["market_p"] / p)
    winners["blend_gap"] = np.log(
        winners["market_p"] / blend_probabilities(p, winners["market_p"], PRIOR_WEIGHT)
    )
    rows = [
        (
            market,
            seasons,
            *summarise_differences(group["gap"]),
            group["loss"].mean(),
            group["blend_gap"].mean(),
        )
        for (market, seasons), group in winners.groupby(["market", "seasons"])
    ]
    return pd.DataFrame(rows, columns=["market", "seasons", *Gap._fields, "log_loss", "blend_gap"])


def _select_main_lines(selections: pd.DataFrame) -> pd.DataFrame:
    """Return the `selections` on the line closest to even odds in each market, so that each game counts once."""
    by_line = selections.groupby([*GAME_MARKET, "line"], dropna=False)
    nearest = filter_lowest_rank(by_line["market_p"].transform("max"), selections, GAME_MARKET)
    return filter_lowest_rank(nearest["line"].fillna(0), nearest, GAME_MARKET)


@dataclass(frozen=True)
class BetSimulator:
    """Places and settles the advised stakes at stored prices."""

    tables: Tables
    closing_prices: pd.DataFrame
    config: StakesConfig
    weights: Mapping[int, float]
    """The model's weight in the moneyline's blend, by season."""

    def place_bets(
        self, games: pd.DataFrame, outlook: Outlook, timing: str, prices: pd.DataFrame
    ) -> pd.DataFrame:
        """Return the settled bets advised on `games` at the `prices` of one `timing`."""
        priced = price_selections(prices, PRICE_KINDS_BY_TIMING[timing], self.config)
        selections = _join_game_forecasts(priced, games, outlook)
        selections["exclusion"] = find_player_exclusions(selections, outlook)
        advice = compute_stakes(selections, self.config, selections["season"].map(self.weights))
        bets = advice[advice["stake"] > 0].rename(columns={"best_decimal": "decimal"})
        return bets.assign(
            price=timing,
            result=settle_selections(bets, self.tables),
            clv=compute_clv(bets, self.closing_prices, self.tables),
        )


def build_bet_log(bets: pd.DataFrame, tables: Tables) -> pd.DataFrame:
    """Return the `BET_LOG_COLUMNS` of each of the placed `bets`, by date, with its `profit` at Kelly stakes."""
    rows = bets.merge(tables.games[["game_id", "home", "away"]])
    rows = rows.assign(
        bet=format_labels(rows, tables),
        timing=rows["price"],
        price=rows["best_price"],
        profit=compute_profits(rows),
    )
    return rows.sort_values(["date", "game_id"], kind="stable", ignore_index=True)[BET_LOG_COLUMNS]


def _apply_staking_methods(bets: pd.DataFrame) -> pd.DataFrame:
    """Return `bets` once with flat stakes and once with Kelly stakes, with a `profit` column."""
    flat = bets.assign(staking="flat", stake=FLAT_STAKE)
    combined = pd.concat([flat, bets.assign(staking="kelly")], ignore_index=True)
    return combined.assign(profit=compute_profits(combined))


def _summarise_returns(bets: pd.DataFrame) -> dict[str, float]:
    """Return the totals of `bets`, with the stake-weighted mean edge as `claimed`."""
    non_void_bets = bets[bets["result"].ne("void")]
    expected_return = (
        np.average(non_void_bets["edge"], weights=non_void_bets["stake"]) if len(non_void_bets) else np.nan
    )
    return compute_totals(bets) | {"claimed": expected_return}


def _compute_max_drawdown(bets: pd.DataFrame) -> float:
    """Return the maximum drawdown of a bankroll that compounds the daily profit of `bets`."""
    compounded = (1 + bets.groupby("date")["profit"].sum()).cumprod()
    return (1 - compounded / compounded.cummax().clip(lower=1)).max()


def summarise_bets_by_market(bets: pd.DataFrame) -> pd.DataFrame:
    """Return the return and maximum `drawdown` of `bets` by price, season range, market and staking method."""
    keys = ["price", "seasons", "market", "staking"]
    bets = bets.assign(market=bets["market"].where(bets["player_id"].notna(), GAME_MARKETS))
    rows = [
        dict(zip(keys, key, strict=True))
        | _summarise_returns(group)
        | {"drawdown": _compute_max_drawdown(group)}
        for key, group in _apply_staking_methods(bets).groupby(keys)
    ]
    return pd.DataFrame(rows, columns=[*keys, *RETURN_COLUMNS, "drawdown"])


def summarise_bets_by_edge(bets: pd.DataFrame) -> pd.DataFrame:
    """Return the return of `bets` at Kelly stakes by price, season range and edge bin."""
    edge_bins = pd.cut(bets["edge"], [0, *EDGE_BINS.values()], labels=list(EDGE_BINS)).rename("edge_size")
    groups = bets.assign(profit=compute_profits(bets)).groupby(["price", "seasons", edge_bins], observed=True)
    keys = ["price", "seasons", "edge"]
    rows = [dict(zip(keys, key, strict=True)) | _summarise_returns(group) for key, group in groups]
    return pd.DataFrame(rows, columns=[*keys, *RETURN_COLUMNS])


def compute_bankroll(bets: pd.DataFrame) -> pd.DataFrame:
    """Return 1 plus the cumulative profit of `bets` after each day. Stakes are fractions of the initial bankroll."""
    daily = _apply_staking_methods(bets).groupby(["price", "staking", "date"])["profit"].sum()
    return (1 + daily.groupby(["price", "staking"]).cumsum()).rename("bankroll").reset_index()
