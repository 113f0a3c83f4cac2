"""Operations on a frame of selections, each dispatched to the selection's market."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from salad.data.price_views import NUMBERED_SIDES
from salad.data.schemas import SELECTION
from salad.data.tables import Tables
from salad.markets.kinds import MARKETS, create_markets
from salad.markets.market import BaseMarket, Outlook

SELECTION_TYPES = {"game_id": "int64", "market": "str", "player_id": "Int32", "line": float, "side": "str"}
_MIN_PROBABILITY = 1e-9


def _group_by_market(selections: pd.DataFrame) -> Iterator[tuple[BaseMarket, np.ndarray]]:
    """Yield each registered market in `selections`, with the indices of its rows."""
    for name, rows in selections.groupby("market").indices.items():
        if name in MARKETS:
            yield MARKETS[name](), rows


def _group_by_line(selections: pd.DataFrame) -> Iterator[tuple[BaseMarket, float, np.ndarray]]:
    """Yield each registered market and line in `selections`, with the indices of its rows."""
    lines = selections["line"].to_numpy(float)
    for market, rows in _group_by_market(selections):
        unique_lines, line_indices = np.unique(lines[rows], return_inverse=True)
        for index, line in enumerate(unique_lines.tolist()):
            yield market, line, rows[line_indices == index]


def list_default_selections(game_ids: np.ndarray, lines: Collection[float] = ()) -> pd.DataFrame:
    """Return every side of each game market at its `usual_lines` and at any of `lines` that it accepts."""
    rows = [
        (name, None, line, side)
        for name, market in create_markets().items()
        if not market.is_player_prop
        for line in dict.fromkeys([*market.usual_lines, *lines, np.nan])
        if market.accepts_line(line)
        for side in market.sides
    ]
    per_game = pd.DataFrame(rows, columns=SELECTION[1:])
    return pd.DataFrame({"game_id": game_ids}).merge(per_game, how="cross").astype(SELECTION_TYPES)


def filter_valid_prices(prices: pd.DataFrame) -> pd.DataFrame:
    """Return the prices that have a valid market, line and side, with numbered sides replaced by their names."""
    sides = prices["side"].to_numpy(object, copy=True)
    is_known = np.zeros(len(prices), bool)
    has_player = prices["player_id"].notna().to_numpy()
    for market, line, rows in _group_by_line(prices):
        for number, side in zip(NUMBERED_SIDES, market.sides, strict=False):
            sides[rows[sides[rows] == number]] = side
        if market.accepts_line(line):
            is_known[rows] = np.isin(sides[rows], market.sides) & (has_player[rows] == market.is_player_prop)
    return prices.assign(side=pd.array(sides, dtype="str"))[is_known]


def add_probabilities(selections: pd.DataFrame, outlook: Outlook) -> pd.DataFrame:
    """Return `selections` with the win probability `p` and the push probability `p_push`."""
    p = np.full(len(selections), np.nan)
    p_push = np.full(len(selections), np.nan)
    for market, line, rows in _group_by_line(selections):
        p[rows], p_push[rows] = market.compute_probabilities(selections[SELECTION].iloc[rows], line, outlook)
    return selections.assign(p=p, p_push=p_push)


def settle_selections(selections: pd.DataFrame, tables: Tables) -> pd.Series:
    """Return each selection's result: `won`, `lost`, `push`, `void` or `open`. An unknown market is `open`."""
    outcomes = np.full(len(selections), "open", object)
    for market, rows in _group_by_market(selections):
        outcomes[rows] = market.settle(selections[SELECTION].iloc[rows], tables)
    return pd.Series(outcomes, selections.index, dtype="str")


def get_opinions(selections: pd.DataFrame) -> pd.Series:
    """Return each selection's correlation group, `BaseMarket.opinion`. That of an unknown market is `other`."""
    by_market = {name: market_class.opinion for name, market_class in MARKETS.items()}
    return selections["market"].map(by_market).astype("str").fillna("other").rename("opinion")


def format_labels(selections: pd.DataFrame, tables: Tables) -> pd.Series:
    """Return each selection's label, such as `TOR -1.5`. `selections` also needs `home` and `away`."""
    markets = create_markets()
    has_players = selections["player_id"].notna().any()
    names = tables.players["name"].to_dict() if has_players else {}
    texts = []
    for row in selections[[*SELECTION, "home", "away"]].itertuples():
        teams = {
            "home": row.home,
            "away": row.away,
            "player": names.get(row.player_id, f"Player {row.player_id}"),
        }
        is_known = row.market in markets
        texts.append(
            markets[row.market].label(row.side, row.line, teams) if is_known else f"{row.market} {row.side}"
        )
    return pd.Series(texts, selections.index, dtype="str")


def convert_closing_probabilities(selections: pd.DataFrame, tables: Tables) -> pd.Series:
    """Return each selection's probability at its `line`, excluding pushes, given `market_p` at its `closing_line`.

    It is interpolated between the market's reference outlooks. `p_home` is the market's probability of a home win,
    or NaN.
    """
    probabilities = pd.Series(np.nan, selections.index)
    for name, rows in selections.groupby("market"):
        outlooks = MARKETS[name]().build_reference_outlooks(rows, tables)
        at_closing_line = np.column_stack(
            [_compute_logits(rows.assign(line=rows["closing_line"]), outlook) for outlook in outlooks]
        )
        at_own_line = np.column_stack([_compute_logits(rows, outlook) for outlook in outlooks])
        probabilities[rows.index] = expit(
            _interpolate_rows(logit(rows["market_p"].to_numpy()), at_closing_line, at_own_line)
        )
    return probabilities


def _compute_logits(selections: pd.DataFrame, outlook: Outlook) -> np.ndarray:
    priced = add_probabilities(selections, outlook)
    decided = priced["p"] / (1 - priced["p_push"])
    return logit(decided.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY).to_numpy())


def _interpolate_rows(targets: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return, for each row, the value of `y` where `x` equals its target, or NaN outside the range of `x`."""
    order = np.argsort(x, axis=1)
    rows = zip(targets, np.take_along_axis(x, order, 1), np.take_along_axis(y, order, 1), strict=True)
    return np.array([np.interp(target, row_x, row_y, np.nan, np.nan) for target, row_x, row_y in rows])
