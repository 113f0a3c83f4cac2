"""The one check of prices, for imports, feeds, stakes and closing-line value.

A price is compared with its market's range, its game's moneyline, its opening line, the other books and the model.
A fault in `IMPOSSIBLE` keeps an offer out of the store. Later prices can overturn any other fault, so that offer is
stored, and is checked again at each use.
"""

import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, gammaincinv, logit

from salad.data.odds.consensus import FETCH_WINDOW, devig_prices, get_price_kinds, has_all_sides
from salad.data.odds.prices import PLAUSIBLE_TOTALS, to_decimal
from salad.data.price_views import PRICE_COLUMNS, split_sides
from salad.data.schemas import GAME_MARKET, OFFER, SELECTION
from salad.data.tables import Tables
from salad.hockey import calendar

INVALID_MARGIN = "the implied probabilities of its sides do not sum to about 1"
INVALID_TOTAL = "this line at these prices is not a game's total"
EXTREME_FAVOURITE = "no team is so heavy a favourite before a game, so this is a typo or an in-play price"
INVALID_PUCK_LINE = "this puck line and its prices do not fit the game's moneyline"
CLOSE_FAR_FROM_OPEN = "it is too far from its opening line, so it is a typo or an in-play price"
IMPOSSIBLE = (INVALID_MARGIN, INVALID_TOTAL, EXTREME_FAVOURITE, INVALID_PUCK_LINE, CLOSE_FAR_FROM_OPEN)
DISPUTED = "the other books disagree"
OUTDATED = "the market has moved since it was quoted"
UNCONFIRMED = "no other book confirms so large a move"
"""The fault of a lone quote that contradicts older prices. It gets no stake, but they do not outvote it."""

# The range of expected goals that prices can imply. Real totals lie from 4.5 to 8.
_EXPECTED_GOAL_RANGES = {"total": (3.75, 9.5), "home_total": (1.25, 5.25), "away_total": (1.25, 5.25)}
_MAX_PREGAME_PROBABILITY = 0.9  # no closing line in seventeen seasons exceeded 0.84
# A handicap of 1.5 goals shifts a real price by 1.0 in logits, and by 0.7 to 1.25 in 99.8% of games.
_LOGITS_PER_GOAL = 0.67
_MIN_SHIFT = 0.2
_MAX_EXCESS_SHIFT = 1.0
_ZERO_SHIFT_TOLERANCE = 0.35
_LOGITS_PER_ROOT_COUNT = 3.4  # 1.7 per standard deviation, which is 0.5 for the root of a Poisson count
_ONE_SIDED_MARGIN_LOGITS = 0.1
_MAX_ARCSINE_GAP = 0.075  # 7.5 percentage points at even odds, and 4.5 at 10%
_MAX_LOGIT_GAP = 1.2  # an extra digit shifts a price by 2.3
_MIN_ERROR_GAP = 0.035  # sound prices differ by less, as -105/-115 and -120/+100 do
_CORRECTIONS = ["swapped_p", "negated_p", "decimal_p"]
_MAX_RETURN = 0.2
_MAX_RETURN_BY_MARGIN = {0.005: 0.02, 0.02: 0.06}  # one mistyped side erases the margin of its offer
_LONG_SHOT_PROBABILITY = 0.1  # below it, books' sound prices differ by more than `_MAX_RETURN`
_MAX_LEVEL_GAP = 0.5
_MAX_LEVEL_MOVE = 0.8
_COMPARABLE_PROBABILITIES = (0.15, 0.85)  # further out, counts are too far from Poisson to compare lines
_MAX_MODEL_LOGIT_GAP = 1.0
_MAX_LOGGED_OFFERS = 5
log = logging.getLogger("salad")

type _Comparison = Callable[[pd.DataFrame, pd.Series], pd.Series]


def find_price_faults(prices: pd.DataFrame) -> pd.Series:
    """Return the fault of each row of `book_prices`, or "". All sides of an offer have the same fault.

    The prices are each other's references, so pass all that are known for their games. Of one book's quotes, only
    the latest is compared with the other books.
    """
    if prices.empty:
        return pd.Series("", prices.index, dtype="str")
    rows = _add_measures(prices[[*OFFER, "side", "price"]].reset_index(drop=True))
    is_untimed = rows["quoted_utc"].isna()
    conditions = {
        INVALID_MARGIN: rows["is_complete"] & ~rows["implied_sum"].between(*PLAUSIBLE_TOTALS),
        INVALID_TOTAL: _find_invalid_totals(rows),
        EXTREME_FAVOURITE: is_untimed
        & rows["market"].eq("moneyline")
        & (rows["p"] > _MAX_PREGAME_PROBABILITY),
    }
    conditions[INVALID_PUCK_LINE] = _find_invalid_puck_lines(rows[~_combine(conditions, rows)])

    latest_time = rows.groupby(["market_id", "book"])["quoted_utc"].transform("max")
    is_latest = is_untimed | rows["quoted_utc"].eq(latest_time)
    candidates = rows[is_latest & ~_combine(conditions, rows)]
    by_selection = _compare_books(candidates, "selection_id", "p", _differ_in_probability)
    has_level = candidates["level"].notna() & candidates["p"].between(*_COMPARABLE_PROBABILITIES)
    by_level = _compare_books(candidates[has_level], "market_id", "level", _differ_in_level)
    has_moved = _find_moves_from_open(candidates)
    by_books = by_selection.reindex(candidates.index, fill_value=False) | by_level.reindex(
        candidates.index, fill_value=False
    )
    conditions |= {
        DISPUTED: by_books[DISPUTED],
        OUTDATED: by_books[OUTDATED],
        CLOSE_FAR_FROM_OPEN: has_moved & candidates["kind"].eq("close"),
        UNCONFIRMED: by_books[UNCONFIRMED] | has_moved,
    }
    by_offer = [_combine({fault: condition}, rows) for fault, condition in conditions.items()]
    return pd.Series(np.select(by_offer, list(conditions), ""), prices.index, dtype="str")


def contradicts_model(p: ArrayLike, decimal_price: ArrayLike) -> np.ndarray:
    """Return whether each price is too long to believe, given the model's probability `p` without pushes."""
    return logit(np.asarray(p)) - logit(1 / np.asarray(decimal_price)) > _MAX_MODEL_LOGIT_GAP


def check_offers(offers: pd.DataFrame, sides: Mapping[str, Sequence[str]], tables: Tables) -> None:
    """Check the valid `offers` of an import or a feed against each other and against the stored prices.

    An impossible offer gets its fault as `reason`. Offers that the other books contradict are logged.
    """
    valid = offers[offers["reason"].eq("")]
    if valid.empty:
        return
    now = calendar.now()
    is_current = valid["quoted_utc"].isna() & valid["timing"].ne("open") & (valid["start_utc"] > now)
    valid = valid.assign(quoted_utc=valid["quoted_utc"].mask(is_current, now)).astype({"game_id": "int64"})
    prices = split_sides(valid[[*OFFER, *PRICE_COLUMNS]].drop_duplicates(OFFER), sides)
    stored = tables.read_prices(valid["game_id"].unique())[list(prices)]
    is_replaced = stored.merge(valid[OFFER].drop_duplicates(), how="left", indicator=True)["_merge"].eq(
        "both"
    )
    all_faults = find_price_faults(pd.concat([prices, stored[~is_replaced]]))
    checked = prices[OFFER].assign(fault=all_faults.iloc[: len(prices)].to_numpy()).drop_duplicates(OFFER)
    faults = valid[OFFER].merge(checked, how="left")["fault"].set_axis(valid.index)

    impossible = faults[faults.isin(IMPOSSIBLE)]
    offers.loc[impossible.index, "reason"] = impossible
    suspect = valid.assign(fault=faults)[faults.isin([DISPUTED, UNCONFIRMED])]
    for offer in suspect.head(_MAX_LOGGED_OFFERS).itertuples():
        log.warning("Check the %s of %s in %s: %s.", offer.market, offer.book, offer.game, offer.fault)
    if len(suspect):
        log.warning("Offers that are stored, but get no stake until other books agree: %d.", len(suspect))


def _add_measures(prices: pd.DataFrame) -> pd.DataFrame:
    """Return `prices` with group ids, `kind`, and these measures:

    `p` is the probability without the margin, and `swapped_p` is what it would be with the sides swapped. A one-sided
    price has no margin to check, so it also has `negated_p` for a lost sign, and `decimal_p` for +230 meaning 2.30.
    `level`, on a complete offer's home side or over, is in logits and is the same for equivalent over/under lines.
    """
    rows = prices.assign(kind=get_price_kinds(prices))
    for name, columns in {"offer_id": OFFER, "market_id": GAME_MARKET, "selection_id": SELECTION}.items():
        rows[name] = rows.groupby(columns, dropna=False, sort=False).ngroup()
    offer_ids = rows["offer_id"].to_numpy()
    implied = 1 / to_decimal(rows["price"])
    is_complete = has_all_sides(rows, offer_ids)
    p = np.where(is_complete, devig_prices(rows, offer_ids=offer_ids), _remove_usual_margin(implied))
    one_sided_price = rows["price"].where(~is_complete & (rows["price"] > 100)).to_numpy()
    is_draw = rows["side"].eq("draw").to_numpy()
    p_draw = np.bincount(offer_ids, p * is_draw)[offer_ids]

    is_over = is_complete & rows["side"].eq("over").to_numpy()
    expected_count = np.full(len(rows), np.nan)
    expected_count[is_over] = gammaincinv(rows["line"].to_numpy(float)[is_over] + 0.5, p[is_over])
    is_winner = is_complete & rows["side"].eq("home") & rows["market"].eq("moneyline")
    return rows.assign(
        is_complete=is_complete,
        implied=implied,
        implied_sum=np.bincount(offer_ids, implied)[offer_ids],
        p=p,
        swapped_p=np.where(is_draw, p, 1 - p_draw - p),
        negated_p=_remove_usual_margin(1 / to_decimal(-one_sided_price)),
        decimal_p=_remove_usual_margin(100 / one_sided_price),
        expected_count=expected_count,
        level=np.where(is_winner, logit(p), _LOGITS_PER_ROOT_COUNT * np.sqrt(expected_count)),
    )


def _remove_usual_margin(implied: np.ndarray) -> np.ndarray:
    return expit(logit(implied) - _ONE_SIDED_MARGIN_LOGITS)


def _combine(conditions: Mapping[str, pd.Series], rows: pd.DataFrame) -> np.ndarray:
    """Return whether any of `conditions`, which cover subsets of `rows`, holds for a side of each row's offer."""
    offer_ids = rows["offer_id"].to_numpy()
    is_faulty = np.zeros(len(rows), bool)
    for condition in conditions.values():
        is_faulty[offer_ids[condition.index[condition]]] = True
    return is_faulty[offer_ids]


def _find_invalid_totals(rows: pd.DataFrame) -> pd.Series:
    is_invalid = pd.Series(False, rows.index)
    for market, (lowest, highest) in _EXPECTED_GOAL_RANGES.items():
        goals = rows["expected_count"].where(rows["market"].eq(market))
        is_invalid |= (goals < lowest) | (goals > highest)
    return is_invalid


def _find_invalid_puck_lines(rows: pd.DataFrame) -> pd.Series:
    """Return whether each puck line fits neither its own book's moneyline nor the median of its game's."""
    home = rows[rows["side"].eq("home") & rows["is_complete"]]
    moneylines = home["level"].where(home["market"].eq("moneyline"))
    own_snapshot = [home[name] for name in ("game_id", "book", "timing", "quoted_utc")]
    median = moneylines.groupby(home["game_id"]).transform("median")
    own = moneylines.groupby(own_snapshot, dropna=False).transform("median").fillna(median)

    goals = home["line"].abs()
    # No game ends level, so half a goal changes nothing. A price that it does change is for 60 minutes.
    min_shift = np.where(goals > 1, _MIN_SHIFT, -_ZERO_SHIFT_TOLERANCE)
    max_shift = np.where(goals < 1, _ZERO_SHIFT_TOLERANCE, goals * _LOGITS_PER_GOAL + _MAX_EXCESS_SHIFT)
    is_invalid = home["market"].eq("puck_line")
    for reference in (own, median):
        shift = (logit(home["p"]) - reference) * np.where(home["line"] < 0, -1, 1)
        is_invalid &= (shift < min_shift) | (shift > max_shift)
    return is_invalid


def _find_moves_from_open(rows: pd.DataFrame) -> pd.Series:
    """Return whether each price is too far from its book's opening line, with no other book at its new level."""
    is_open = rows["kind"].eq("open")
    opening = rows["level"].where(is_open).groupby([rows["market_id"], rows["book"]]).transform("median")
    has_moved = ~is_open & ((rows["level"] - opening).abs() > _MAX_LEVEL_MOVE)
    if not has_moved.any():
        return has_moved
    later = rows.loc[~is_open, ["market_id", "book", "level"]]
    pairs = later[has_moved[~is_open]].reset_index(names="row").merge(later, on="market_id")
    confirms = pairs["book_x"].ne(pairs["book_y"]) & (
        (pairs["level_x"] - pairs["level_y"]).abs() <= _MAX_LEVEL_GAP
    )
    return has_moved & ~rows.index.isin(pairs["row"][confirms])


def _compare_books(rows: pd.DataFrame, group_id: str, measure: str, differ: _Comparison) -> pd.DataFrame:
    """Return whether each row is `DISPUTED`, `OUTDATED` or `UNCONFIRMED`, among those of its kind and `group_id`.

    Only the newest quotes vote. A price must agree with both their lower and their upper median, so that neither
    half of an evenly split market is trusted.
    """
    groups = rows.groupby([group_id, "kind"], sort=False).ngroup()
    has_peers = groups.duplicated(keep=False)
    rows = rows[has_peers]
    groups = groups[has_peers]
    age = rows["quoted_utc"].groupby(groups).transform("max") - rows["quoted_utc"]
    is_older = age > FETCH_WINDOW
    voters = rows[measure].mask(is_older).groupby(groups)
    differs = pd.Series(False, rows.index)
    for interpolation in ("lower", "higher"):
        differs |= differ(rows, groups.map(voters.quantile(0.5, interpolation=interpolation)))

    has_one_voter = rows["book"].mask(is_older).groupby(groups).transform("nunique").eq(1)
    older_median = rows[measure].where(is_older).groupby(groups).transform("median")
    is_unconfirmed = ~is_older & has_one_voter & differ(rows, older_median)
    return pd.DataFrame(
        {DISPUTED: differs & ~is_older, OUTDATED: differs & is_older, UNCONFIRMED: is_unconfirmed}
    )


def _differ_in_probability(rows: pd.DataFrame, reference: pd.Series) -> pd.Series:
    """Return whether each `p` is far from `reference`, pays too much, or fits it only once an error is undone."""
    p = rows["p"]
    gap = (p - reference).abs()
    corrected_gap = rows[_CORRECTIONS].sub(reference, axis=0).abs().min(axis=1)
    margin = rows["implied_sum"].where(rows["is_complete"]) - 1
    is_below = [margin < limit for limit in _MAX_RETURN_BY_MARGIN]
    max_return = np.select(is_below, list(_MAX_RETURN_BY_MARGIN.values()), _MAX_RETURN)
    return (
        ((np.arcsin(np.sqrt(p)) - np.arcsin(np.sqrt(reference))).abs() > _MAX_ARCSINE_GAP)
        | ((logit(p) - logit(reference)).abs() > _MAX_LOGIT_GAP)
        | ((reference > _LONG_SHOT_PROBABILITY) & (reference / rows["implied"] - 1 > max_return))
        | ((gap > _MIN_ERROR_GAP) & (corrected_gap < gap / 2))
    )


def _differ_in_level(rows: pd.DataFrame, reference: pd.Series) -> pd.Series:
    return (rows["level"] - reference).abs() > _MAX_LEVEL_GAP
