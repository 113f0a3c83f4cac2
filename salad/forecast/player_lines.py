"""Select the player lines to display from the thousands that books may offer."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from salad.betting.blend import PRIOR_WEIGHT
from salad.betting.stakes import compute_worst_prices, find_player_exclusions
from salad.config.schema import StakesConfig
from salad.data.schemas import SELECTION
from salad.forecast.prediction import Prediction
from salad.markets.kinds import MARKETS
from salad.markets.market import Outlook
from salad.markets.selections import SELECTION_TYPES, add_probabilities

PROPS_PER_GAME = 3
LINE_COLUMNS = ["market", "line", "over_worst_price", "under_worst_price"]
OFFER_COLUMNS = ["side", "best_price", "book", "edge", "stake", "amount", "staked", "no_stake"]
_PLAYER_KEY = ["game_id", "player_id"]
_LINE_KEY = [*_PLAYER_KEY, "market", "line"]
_UNLISTED_REASONS = ("may not play", "check the news", "small edge", "better bet")


def select_best_props(markets: pd.DataFrame, min_per_game: int = PROPS_PER_GAME) -> pd.DataFrame:
    """Return the player rows of `markets` that have a stake, then the largest edges up to `min_per_game` rows a game.

    A stake from an earlier run counts toward `min_per_game` but is not returned. Rows whose `no_stake` is in
    `_UNLISTED_REASONS` are excluded.
    """
    has_edge = markets["player_id"].notna() & (markets["edge"] > 0)
    props = markets[has_edge & ~markets["no_stake"].isin(_UNLISTED_REASONS)]
    props = props.sort_values(["stake", "staked", "edge"], ascending=False)
    props = props[(props["stake"] > 0) | ~props.duplicated(_PLAYER_KEY)]
    is_next_best = (props.groupby("game_id").cumcount() < min_per_game) & props["staked"].eq(0)
    return props[(props["stake"] > 0) | is_next_best]


def select_best_player_lines(
    prediction: Prediction,
    markets: pd.DataFrame,
    stake_config: StakesConfig,
    market_names: Collection[str],
    line: float | None = None,
) -> pd.DataFrame:
    """Return each player's best line among `market_names`, restricted to `line` if that is not None.

    The best line has the largest stake in `markets`, or else the largest edge. For a player without a price, it is
    the default line with the probability closest to 0.5 in his first market. The columns are `game_id`,
    `player_id`, `LINE_COLUMNS`, the `OFFER_COLUMNS` of the line's better side, and `price_check` for all his lines.
    """
    offered = markets[markets["market"].isin(market_names)]
    if line is not None:
        offered = offered[offered["line"].eq(line)]
    lines = pd.concat(
        [offered[_LINE_KEY], _build_default_lines(prediction.outlook, market_names, line)]
    ).drop_duplicates()
    both_sides = lines.merge(pd.DataFrame({"side": ["over", "under"]}), how="cross").astype(SELECTION_TYPES)
    rows = add_probabilities(both_sides, prediction.outlook).dropna(subset="p")
    rows = rows.merge(offered[list(dict.fromkeys([*SELECTION, "market_p", *OFFER_COLUMNS]))], how="left")
    rows = rows.fillna({"stake": 0.0, "staked": 0.0, "no_stake": "no price"})

    best = _rank_selections(rows, market_names).drop_duplicates(_PLAYER_KEY)
    sides = rows.merge(best[_LINE_KEY])
    sides["worst_price"] = _compute_worst_prices(sides, prediction, stake_config)
    for side in ("over", "under"):
        worst_prices = sides.loc[sides["side"].eq(side), [*_PLAYER_KEY, "worst_price"]]
        best = best.merge(worst_prices.rename(columns={"worst_price": f"{side}_worst_price"}), how="left")
    best["side"] = best["side"].where(best["best_price"].notna())
    price_checks = offered[offered["price_check"].ne("")].groupby(_PLAYER_KEY)["price_check"].agg("; ".join)
    best = best.join(price_checks, on=_PLAYER_KEY).fillna({"price_check": ""})
    return best[[*_PLAYER_KEY, *LINE_COLUMNS, *OFFER_COLUMNS, "price_check"]]


def _build_default_lines(outlook: Outlook, market_names: Collection[str], line: float | None) -> pd.DataFrame:
    """Return the cross join of the players in `outlook` with `line`, or with the default lines of `market_names`."""
    lines = [
        (name, value)
        for name in market_names
        for value in (MARKETS[name].usual_lines if line is None else [line])
    ]
    return outlook.players()[_PLAYER_KEY].merge(pd.DataFrame(lines, columns=["market", "line"]), how="cross")


def _rank_selections(rows: pd.DataFrame, market_names: Collection[str]) -> pd.DataFrame:
    """Sort `rows` by stake, edge, presence of a price, order in `market_names`, and distance of `p` from 0.5."""
    ranked = rows.assign(
        has_price=rows["best_price"].notna(),
        market_rank=pd.Index(list(market_names)).get_indexer(rows["market"]),
        distance_from_even=(rows["p"] / (1 - rows["p_push"]) - 0.5).abs(),
    )
    ascending_by_column = {
        "stake": False,
        "staked": False,
        "edge": False,
        "has_price": False,
        "market_rank": True,
        "distance_from_even": True,
    }
    return ranked.sort_values(list(ascending_by_column), ascending=list(ascending_by_column.values()))


def _compute_worst_prices(
    selections: pd.DataFrame, prediction: Prediction, stake_config: StakesConfig
) -> np.ndarray:
    """Return the worst acceptable price for each of `selections`, or NaN if its player or game lacks data."""
    missing_data = selections["game_id"].map(prediction.games.set_index("game_id")["missing_data"])
    is_new_player = find_player_exclusions(selections, prediction.outlook) == "too few games"
    prices = compute_worst_prices(selections, stake_config, PRIOR_WEIGHT)
    return np.where(missing_data.ne("") | is_new_player, np.nan, prices)
