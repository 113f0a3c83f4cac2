"""Validates offers from files and feeds, and matches them to games and players.

An offer is one book's prices for all sides of one market and line. Its input columns are `TEXT_COLUMNS`,
`DATE_COLUMNS`, `TIME_COLUMNS`, a numeric `line`, and `FLAG_COLUMNS`. All are optional.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from salad.data.odds.checks import check_offers
from salad.data.odds.consensus import ARCHIVES
from salad.data.odds.prices import PLAUSIBLE_TOTALS, sum_implied_probabilities
from salad.data.price_merging import merge_prices
from salad.data.price_views import PRICE_COLUMNS, split_sides
from salad.data.schemas import OFFER, ORIGIN, TIMINGS
from salad.data.store import Store
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.tabular.loader import MAX_QUOTED_LENGTH
from salad.tabular.matching import SAME_START_TOLERANCE, PlayerMatcher, quote_cells, reject_rows
from salad.tabular.numbers import (
    MAX_AMERICAN_PRICE,
    MISSING_MARKERS,
    NO_PRICE_MARKERS,
    detect_notation,
    parse_lines,
    parse_prices,
)
from salad.utils.text import normalize_name

type MarketSides = Mapping[str, Sequence[str]]

SLOTS = ("first", "second", "draw")
"""The columns of price text, in the order of a market's sides."""
SLOT_BOOKS = [f"{slot}_book" for slot in SLOTS]
TEXT_COLUMNS = [
    "file",
    "date",  # as written, for messages
    "home",
    "away",
    "player",  # a name or the league's id
    "player_code",  # an id beside the name, used only if it is the league's
    "team",
    "opponent",
    "book",
    "timing",
    "market",  # the registry's name, or "" for a moneyline
    "listing",  # the market as written
    "reason",  # why the row is rejected
    *SLOTS,
    *SLOT_BOOKS,  # the book of one side, where it differs from `book`
]
DATE_COLUMNS = [
    "day",  # the date of the game
    "quoted_on",  # the date of the prices
    "listed_on",  # a date that may be either
]
TIME_COLUMNS = [
    "start",
    "quoted_utc",
    "latest_utc",  # the row's latest timestamp, which must precede the start
    "ambiguous_utc",  # either the start or the time of the prices
]
FLAG_COLUMNS = [
    "has_invalid_line",
    "is_goalie",
    "implies_close",  # whether the layout shows that a price without a timing is a closing line
]
FEED_SIDES = {
    "moneyline": ("home", "away"),
    "three_way": ("home", "away", "draw"),
    "puck_line": ("home", "away"),
    "total": ("over", "under"),
}
UNSUPPORTED_MARKET = "Salad does not store this market"
_FEED_LINE_RANGES = {"puck_line": (-20, 20), "total": (0, 20)}
_ARCHIVE_DELAY = pd.Timedelta(days=1)  # a timestamp this long after the start is when an archive was copied
_MIN_START_SHARE = 0.8
_DATE_LIKE = r"\d{4}-\d\d-|\d+-[A-Za-z]{3}$"


def validate_offers(offers: pd.DataFrame, players: PlayerMatcher, sides: MarketSides) -> pd.DataFrame:
    """Return `offers` with their game, player, prices and timing, a `row` number, a `game` label and a `reason`.

    `reason` is "" for a valid offer, and `is_swapped` marks one whose home team is the league's away team.
    """
    rows = _normalize_columns(offers)
    _add_prices(rows, sides)
    rows = _match_offers(rows, players)
    _unswap_sides(rows, sides)
    _resolve_timing(rows)
    _reject_duplicate_listings(rows)
    return rows


def convert_to_prices(offers: pd.DataFrame, sides: MarketSides) -> pd.DataFrame:
    """Convert valid offers to rows of `book_prices`. An offer's prices keep its index label."""
    return split_sides(
        offers[[*OFFER, *PRICE_COLUMNS, "timing_stated", *offers.columns.intersection(ORIGIN)]], sides
    )


def validate_feed_offers(offers: pd.DataFrame, tables: Tables) -> pd.DataFrame:
    """Apply `validate_offers` to a feed's offers in the markets of `FEED_SIDES`, whose `line` may be text."""
    offers = offers.reindex(columns=offers.columns.union(["market", "line"]))
    lines = parse_lines(offers["line"]).where(offers["market"].isin(_FEED_LINE_RANGES))
    is_invalid = pd.Series(False, offers.index)
    for market, bounds in _FEED_LINE_RANGES.items():
        is_invalid |= offers["market"].eq(market) & ~(
            lines.between(*bounds, "neither") & (lines * 2 % 1 == 0)
        )
    return validate_offers(
        offers.assign(line=lines, has_invalid_line=is_invalid), PlayerMatcher(tables), FEED_SIDES
    )


def store_feed_offers(store: Store, tables: Tables, feed: str, offers: pd.DataFrame) -> pd.DataFrame:
    """Validate a feed's `offers` and pass them to `store_live_offers`."""
    return store_live_offers(store, feed, validate_feed_offers(offers, tables), FEED_SIDES)


def store_live_offers(store: Store, feed: str, offers: pd.DataFrame, sides: MarketSides) -> pd.DataFrame:
    """Store the validated `offers` on games that have not started, and return the others with their `reason`."""
    now = calendar.now()
    reject_rows(offers, offers["start_utc"] <= now, "the game has started")
    check_offers(offers, sides, store.load())
    valid = offers[offers["reason"].eq("")]
    valid = valid.assign(origin=feed, quoted_utc=valid["quoted_utc"].fillna(now).clip(upper=now))
    if len(valid):
        store.update(lambda stored: merge_prices(stored, convert_to_prices(valid, sides))[0])
    return offers.loc[offers["reason"].ne(""), ["game", "book", "market", "reason"]]


def join_outcomes(outcomes: pd.DataFrame, sides: MarketSides) -> pd.DataFrame:
    """Join rows that each have a `side`, its `price` and its own `line` into offers, under the first row's label.

    The result has `SLOTS`, the side of the first slot as `first_side`, and any handicap as the home team's.
    """
    rows = outcomes.drop(columns=["side", "price"])
    slot_by_side = {side: slot for names in sides.values() for side, slot in zip(names, SLOTS, strict=False)}
    first_sides = {side: names[0] for names in sides.values() for side in names} | {"": "home"}
    slots = outcomes["side"].map(slot_by_side).fillna("first")
    rows["first_side"] = outcomes["side"].map(first_sides)
    rows["line"] = rows["line"].mask(outcomes["side"].eq("away"), 0 - rows["line"])

    offer_ids = _assign_offer_ids(rows, slots)
    prices = pd.DataFrame(
        {"offer": offer_ids, "slot": slots, "price": outcomes["price"], "book": rows["book"]}
    )
    prices = prices.drop_duplicates()
    is_conflict = prices.duplicated(["offer", "slot"])
    problem = "the book has two prices for one side at the same time"
    reject_rows(rows, offer_ids.isin(prices["offer"][is_conflict]), problem)

    is_first_row = ~offer_ids.duplicated()
    offers = rows[is_first_row]
    for field, columns in (("price", list(SLOTS)), ("book", SLOT_BOOKS)):
        by_slot = prices[~is_conflict].pivot(index="offer", columns="slot", values=field)
        by_slot = by_slot.reindex(index=offer_ids[is_first_row], columns=SLOTS).astype("str").fillna("")
        offers[columns] = by_slot.set_axis(offers.index)
    return offers


def _assign_offer_ids(rows: pd.DataFrame, slots: pd.Series) -> pd.Series:
    """Return an id that the sides of one offer share. Unpaired sides are paired across books if that is unique."""
    keys = rows.drop(columns=["date", "team", "opponent"], errors="ignore")
    for name in keys.columns.intersection(["player", "listing"]):
        keys[name] = keys[name].map({text: normalize_name(text) for text in keys[name].unique()})
    ids = keys.groupby(list(keys), dropna=False, sort=False).ngroup()
    is_unpaired = ~ids.duplicated(keep=False)
    if "player" in keys:
        is_unpaired &= keys["player"].eq("")
    unpaired = keys[is_unpaired].drop(columns="book")
    shared_ids = unpaired.groupby(list(unpaired), dropna=False, sort=False).ngroup()
    by_offer = slots[is_unpaired].groupby(shared_ids)
    is_unique = by_offer.transform("nunique") == by_offer.transform("size")
    return (shared_ids[is_unique] + len(rows)).reindex(ids.index).fillna(ids).astype(int)


def _normalize_columns(offers: pd.DataFrame) -> pd.DataFrame:
    rows = offers.reindex(columns=[*TEXT_COLUMNS, *DATE_COLUMNS, *TIME_COLUMNS, "line", *FLAG_COLUMNS])
    rows = rows.rename_axis("row").reset_index()
    for name in TEXT_COLUMNS:
        rows[name] = rows[name].astype("str").fillna("")
    for name in TIME_COLUMNS:
        rows[name] = pd.to_datetime(rows[name], utc=True).dt.as_unit("us")
    rows = rows.astype(dict.fromkeys(DATE_COLUMNS, "datetime64[us]") | {"line": float})
    rows[FLAG_COLUMNS] = rows[FLAG_COLUMNS].eq(True)
    rows["book"] = rows["book"].replace("", "user")
    rows["player"] = rows["player"].mask(rows["player"].eq(""), rows["player_code"])

    date, home, away, player = (
        rows[name].str[:MAX_QUOTED_LENGTH] for name in ("date", "home", "away", "player")
    )
    teams = (" " + away + " at " + home).where(home.ne("") | away.ne(""), "")
    rows["game"] = (date + teams + " " + player).str.strip()
    return rows


def _add_prices(rows: pd.DataFrame, sides: MarketSides) -> None:
    """Add `PRICE_COLUMNS`, and reject the offers that are incomplete for their market."""
    for slot in SLOTS:
        texts = rows[slot]
        rows[f"{slot}_price"] = parse_prices(texts)
        is_invalid = rows[f"{slot}_price"].isna() & ~texts.str.lower().isin(
            [*MISSING_MARKERS, *NO_PRICE_MARKERS]
        )
        if is_invalid.any():
            hint = np.where(
                texts.str.match(_DATE_LIKE), "; a spreadsheet may have turned a fraction into a date", ""
            )
            reject_rows(rows, is_invalid, quote_cells(texts) + " is not a price" + hint)
    has_draw = rows["draw_price"].notna()
    market = rows["market"].replace("", "moneyline")
    rows["market"] = market.mask(market.eq("moneyline") & has_draw, "three_way")

    # Books price only the over of a scorer or of an alternate line.
    price_counts = rows[["first_price", "second_price"]].notna().sum(axis=1)
    is_one_sided = rows["player"].ne("") & price_counts.eq(1)
    reject_rows(rows, price_counts.lt(2) & ~is_one_sided, "no price")
    reject_rows(rows, ~rows["market"].isin(sides), UNSUPPORTED_MARKET)
    if is_one_sided.any():
        _apply_book_notation(rows, is_one_sided)

    is_three_way = rows["market"].isin([name for name in sides if len(sides[name]) == len(SLOTS)])
    reject_rows(rows, is_three_way & ~has_draw, "a three-way price needs the price of the draw")
    reject_rows(rows, ~is_three_way & has_draw, "the draw is priced, but this market has none")
    problem = "the line is missing, or is not a whole or half number that this market can have"
    reject_rows(rows, rows["has_invalid_line"], problem)

    draw = pd.Series(sum_implied_probabilities(rows["draw_price"]), rows.index).fillna(0)
    total = sum_implied_probabilities(rows["first_price"], rows["second_price"]) + draw
    is_invalid = ~total.between(*PLAUSIBLE_TOTALS) & ~is_one_sided & rows["reason"].eq("")
    if is_invalid.any():
        ways = is_three_way[is_invalid].map({True: "three", False: "two"})
        totals = total[is_invalid].map("{:.2f}".format)
        reject_rows(
            rows, is_invalid, "not a " + ways + "-way price: the implied probabilities sum to " + totals
        )


def _apply_book_notation(rows: pd.DataFrame, is_one_sided: pd.Series) -> None:
    """Parse one-sided prices in the notation of their book's other prices, since no second side can check 151."""
    for _, of_book in rows.groupby(["file", "book"]):
        notation = detect_notation([*of_book["first"].unique(), *of_book["second"].unique()])
        if notation not in ("decimal", "mixed"):
            continue
        one_sided = of_book[is_one_sided[of_book.index]]
        for slot in ("first", "second"):
            decimal = pd.Series(parse_prices(one_sided[slot], "decimal"), one_sided.index)
            differs = decimal.ne(one_sided[f"{slot}_price"]) & one_sided[f"{slot}_price"].notna()
            is_invalid = differs & (decimal.gt(MAX_AMERICAN_PRICE) | (notation == "mixed"))
            problem = " may be a decimal or an American price" if notation == "mixed" else " is not a price"
            reject_rows(
                rows, rows.index.isin(one_sided.index[is_invalid]), quote_cells(one_sided[slot]) + problem
            )
            rows.loc[one_sided.index, f"{slot}_price"] = decimal


def _match_offers(rows: pd.DataFrame, players: PlayerMatcher) -> pd.DataFrame:
    """Match `rows` to games and players, deciding for each file whether `ambiguous_utc` holds start times."""
    matched = _match_rows(rows.assign(start=rows["start"].fillna(rows["ambiguous_utc"])), players)
    is_ambiguous = rows["ambiguous_utc"].notna()
    if not is_ambiguous.any():
        return matched

    times = matched[is_ambiguous & matched["game_id"].notna()].drop_duplicates(
        ["file", "game_id", "ambiguous_utc"]
    )
    is_start = (times["ambiguous_utc"] - times["start_utc"]).abs() <= SAME_START_TOLERANCE
    is_start &= ~times.duplicated(["file", "game_id"], keep=False)
    start_shares = is_start.groupby(times["file"]).mean()
    is_quote_time = is_ambiguous & ~rows["file"].map(start_shares).ge(_MIN_START_SHARE)
    if not is_quote_time.any():
        return matched
    quote_times = rows["ambiguous_utc"].where(is_quote_time)
    rows = rows.assign(
        start=rows["start"].fillna(rows["ambiguous_utc"].mask(is_quote_time)),
        quoted_utc=rows["quoted_utc"].fillna(quote_times),
        latest_utc=rows["latest_utc"].fillna(quote_times),
    )
    return _match_rows(rows, players)


def _match_rows(rows: pd.DataFrame, players: PlayerMatcher) -> pd.DataFrame:
    """Match each row to its game by its teams, or else by its player, and match its player."""
    has_player = rows["player"].ne("")
    has_no_teams = has_player & rows["home"].eq("") & rows["away"].eq("")
    matched = players.games.match_rows(rows).assign(player_id=np.nan)
    matched["reason"] = matched["reason"].mask(has_no_teams, rows["reason"])
    if (needs_player := has_player & matched["reason"].eq("")).any():
        matched = pd.concat([matched[~needs_player], players.match_rows(matched[needs_player])]).sort_index()
    return matched.astype({"player_id": "Int32"})


def _unswap_sides(rows: pd.DataFrame, sides: MarketSides) -> None:
    """Where `is_swapped` is set, move each price, book and handicap to the league's side for its team."""
    is_swapped = rows["is_swapped"] & rows["market"].isin(
        [name for name in sides if sides[name][0] == "home"]
    )
    for first, second in (("first_price", "second_price"), ("first_book", "second_book")):
        rows.loc[is_swapped, [first, second]] = rows.loc[is_swapped, [second, first]].to_numpy()
    rows["line"] = rows["line"].mask(is_swapped, 0 - rows["line"])


def _resolve_timing(rows: pd.DataFrame) -> None:
    """Set `timing`, `timing_stated` and `quoted_utc`, and reject in-play prices."""
    stated = rows["timing"]
    reject_rows(rows, ~stated.isin(["", *TIMINGS]), f"the timing is not one of {', '.join(TIMINGS)}")
    start = rows[["start", "start_utc"]].min(axis=1)
    is_archived = rows["quoted_utc"] >= start + _ARCHIVE_DELAY
    reject_rows(rows, (rows["latest_utc"] >= start) & ~is_archived, "in-play price")

    # `listed_on` is a download date, and not the start's UTC date, if any row of its file precedes that.
    utc_date = rows["start"].dt.tz_localize(None).dt.normalize()
    has_download_dates = rows["file"].isin(rows["file"][rows["listed_on"] < utc_date].unique())
    is_late = has_download_dates & rows["listed_on"].eq(rows["game_date"] + pd.Timedelta(days=1))
    problem = "the row is dated after its game began, so it may be an in-play price"
    reject_rows(rows, is_late & rows["quoted_utc"].isna() & stated.ne("open"), problem)

    is_early = rows["quoted_on"].fillna(rows["listed_on"]) < rows["game_date"]
    is_archive = rows["book"].isin(ARCHIVES)
    is_close = (rows["implies_close"] | is_archive) & ~is_early
    rows["timing"] = stated.mask(stated.eq(""), np.where(is_close, "close", "pregame"))
    rows["timing_stated"] = stated.ne("") | is_archive
    rows["quoted_utc"] = rows["quoted_utc"].mask(is_archived | stated.isin(["open", "close"]))


def _reject_duplicate_listings(rows: pd.DataFrame) -> None:
    """Where a book lists one line under two names, keep the two-sided offer, or else the better price.

    Over 0.5 goals is also "anytime scorer", and a book's alternate lines often include its main one.
    """
    valid = rows[rows["reason"].eq("") & rows["player_id"].notna()]
    if valid["listing"].nunique() < 2:
        return
    valid = valid.assign(is_one_sided=valid["first_price"].isna() | valid["second_price"].isna())
    ranked = valid.sort_values(["is_one_sided", "first_price"], ascending=[True, False])
    best_listing = ranked.groupby(["file", *OFFER], dropna=False)["listing"].transform("first")
    duplicates = ranked.index[ranked["is_one_sided"] & ranked["listing"].ne(best_listing)]
    reject_rows(rows, rows.index.isin(duplicates), "the book also lists this line under another name")
