"""Groups a sheet's price columns into sets, each with the sides and lines of one market, book and timing."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.data.odds.prices import is_complete, to_decimal
from salad.importers.odds.schema import ColumnUsage
from salad.importers.odds.vocabulary import Terms, Vocabulary
from salad.tabular.columns import Column
from salad.tabular.contracts import MIN_LONG_SHOT, is_contract_exchange, parse_unsigned_number
from salad.tabular.numbers import (
    NO_PRICE_MARKERS,
    parse_line,
    parse_price,
    parse_prices,
    split_line_and_price,
)

ROW_SIDE = ""
"""The side of a price column whose rows each name their own side."""
_PAIRS = ({"home", "away"}, {"over", "under"})
_CANDIDATE_TAGS = "price juice line point market_name book_name timing_name home away draw over under"
_ALLOWED_TAGS = f"{_CANDIDATE_TAGS} line_value unknown score team player outcome book bet market game"
_ALLOWED_TAGS += " with_overtime full_time"
_REJECTED_TAGS = {
    "period partial_game first ordinal": "it is for a part of the game",
    "live": "it is in play",
    "extreme": "it is the lowest or highest of several",
    "estimate": "it is an estimate, and not a book's offer",
    "result": "it is a result",
}
# In probability: books differ by about 0.01, and two notations of one price only by rounding.
_MAX_BOOK_GAP = 0.025
_MAX_ROUNDING_GAP = 0.01
_MIN_PEER_BOOKS = 2
_PRICE_AND_BOOK = (
    re.compile(r"(?P<price>.*?\d\)?|(?i:evens?))[\s,@(\[-]+(?:at )?(?P<book>\w*[A-Za-z][\w .]*)[)\]]?"),
    re.compile(r"(?P<book>\w*[A-Za-z][\w .]*?):? (?P<price>\S+)"),
)


class Heading(NamedTuple):
    """What a header states about its prices or lines, apart from their side."""

    market: str
    timing: str
    book: str
    line: float | None
    """A handicap is the home team's."""
    needs_line: bool


class NumericColumn(Column):
    """An unknown column, examined as a possible source of prices or lines."""

    def __init__(self, source: Column, vocabulary: Vocabulary, names_exchange: bool = False) -> None:
        """`names_exchange` is whether some row's book is a contract exchange."""
        self.source = source
        self.terms = terms = vocabulary.parse(source.label)
        self.rejection = ""
        """Why the column is not used."""
        self.books: pd.Series | None = None
        """The book that each cell names beside its price, as in `-120 (FanDuel)`."""
        cells = source.cells.mask(source.cells.str.lower().isin(NO_PRICE_MARKERS), "")
        if terms.has_any(_CANDIDATE_TAGS) and source.compute_share(
            lambda value: _split_book(value, vocabulary)[1]
        ):
            self.books = source.map_values(lambda value: _split_book(value, vocabulary)[1]).fillna("")
            cells = source.map_values(lambda value: _split_book(value, vocabulary)[0]).fillna("")
        super().__init__(source.name, source.header, source.label, cells, source.is_explicit)

        market = terms.market
        if market == "total" and terms.direction and terms.side:
            market = next(
                (name for name, each in vocabulary.markets.items() if each.team == terms.side), market
            )
        line = terms.line
        if line is not None:
            line = abs(line) if terms.direction else -line if terms.side == "away" else line
        needs_line = terms.has_any("juice") or (terms.has_any("line point") and terms.has_any("price"))
        book = terms.book or " ".join(terms.unknown)
        self.heading = Heading(
            market, terms.timing, book, line, needs_line and not (market or terms.direction)
        )
        self.market = vocabulary.markets.get(market)
        self._may_hold_contracts = is_contract_exchange(terms.book) or (
            names_exchange and bool(terms.side or terms.direction)
        )

    @cached_property
    def has_contracts(self) -> bool:
        """Whether the column can be an exchange's, and has prices in dollars or in cents."""

        def is_contract_price(text: str) -> bool:
            number = parse_unsigned_number(text)
            return 0 < number < 1 or number >= MIN_LONG_SHOT

        return self._may_hold_contracts and self.compute_share(is_contract_price) > 0

    @cached_property
    def has_prices(self) -> bool:
        """Whether most cells can be prices. Small positive numbers can also be lines."""
        return self.has_type("price") or self.has_contracts

    @cached_property
    def has_lines(self) -> bool:
        """Whether most cells can be handicaps or totals."""
        return self.has_type("line")

    @cached_property
    def has_counts(self) -> bool:
        """Whether every cell is a small unsigned integer, such as a score."""
        return self.compute_share(re.compile(r"\d\d?([.,]0+)?").fullmatch) == 1 and not self.has_contracts

    @cached_property
    def has_inline_lines(self) -> bool:
        """Whether any cell has a line beside its price, as in `-1.5 (+200)`."""
        return self.compute_share(lambda value: split_line_and_price(value)[0]) > 0

    @cached_property
    def price_text(self) -> pd.Series:
        """The cells without any inline line."""
        if self.has_inline_lines:
            return self.map_values(lambda value: split_line_and_price(value)[1]).fillna("")
        return self.cells

    def describe_unused(self) -> ColumnUsage:
        """Return the usage of a column that has no role, which is `unused prices` if it may hold prices."""
        terms = self.terms
        if not self.has_prices or self.has_counts or terms.has_any("id"):
            may_hold_prices = False
        elif terms.has_any("price juice"):
            may_hold_prices = True
        elif self.has_lines or (terms.has_any("estimate") and not (terms.side or terms.direction)):
            may_hold_prices = False
        else:
            has_signs = self.compute_share(re.compile(r"[+-]\d{3,}(\.0)?").fullmatch) > 0
            has_decimals = self.compute_share(re.compile(r"\d\d?([.,]\d\d?)?|\d+/\d+").fullmatch) == 1
            may_hold_prices = has_signs or has_decimals or terms.has_any("market_name book_name over under")
        if may_hold_prices:
            return ColumnUsage("unused prices", self.rejection or "its header does not say what it prices")
        return ColumnUsage("ignored", self.rejection)


def _split_book(text: str, vocabulary: Vocabulary) -> tuple[str, str]:
    """Split a cell into a price and a book. The book is "" unless the rest of the cell is a valid price."""
    for pattern in _PRICE_AND_BOOK:
        match = pattern.fullmatch(text)
        is_priced = match and math.isfinite(parse_price(split_line_and_price(match["price"])[1]))
        if match and is_priced and vocabulary.is_book(match["book"]):
            return match["price"], match["book"]
    return text, ""


@dataclass(eq=False)
class PriceSet:
    """The columns that together give one offer in each row."""

    heading: Heading
    sides: dict[str, NumericColumn] = field(default_factory=dict)
    lines: list[NumericColumn] = field(default_factory=list)

    @property
    def is_between_teams(self) -> bool:
        """Whether the sides are the home and the away team."""
        return "home" in self.sides or "away" in self.sides

    @property
    def is_generic(self) -> bool:
        """Whether the headers, such as `home_odds` and `away_odds`, leave open if there is a line."""
        heading = self.heading
        has_generic_sides = self.is_between_teams or ROW_SIDE in self.sides
        return has_generic_sides and not heading.market and not heading.needs_line and heading.line is None

    @property
    def is_handicap(self) -> bool:
        """Whether the headers state a handicap market, and the sheet gives the handicap."""
        return self.is_between_teams and bool(self.lines) and not self.is_generic

    def reject(self, reason: str) -> None:
        """Record why the price columns are not used."""
        for column in self.sides.values():
            column.rejection = reason


def find_price_sets(columns: Sequence[NumericColumn], has_players: bool) -> list[PriceSet]:
    """Return the complete price sets among `columns`, each with its line columns.

    The sets have a column for each side if the sheet has any such set, and else one for `ROW_SIDE`.
    """
    candidates = [column for column in columns if column.terms.has_any(_CANDIDATE_TAGS)]
    for column in candidates:
        column.rejection = _check_header(column, has_players)
    candidates = [column for column in candidates if not column.rejection]
    lines = [column for column in candidates if _is_line_column(column, candidates)]
    prices = [column for column in candidates if column not in lines and _is_price_column(column)]

    sets = _filter_complete(_group_prices(prices), has_players)
    sets = [price_set for price_set in sets if _has_known_book(price_set, sets)]
    if any(ROW_SIDE not in price_set.sides for price_set in sets):
        for price_set in [price_set for price_set in sets if ROW_SIDE in price_set.sides]:
            price_set.reject("its header names no side")
            sets.remove(price_set)
    for column in lines:
        column.rejection = "no prices go with these lines"
    for price_set in sorted(sets, key=lambda price_set: price_set.is_generic):
        price_set.lines = _select_lines(price_set, lines, sets)
    return sets


def _check_header(column: NumericColumn, has_players: bool) -> str:
    """Return why a header cannot be that of a book's prices or lines on a whole game, or ""."""
    terms = column.terms
    is_team_total = bool(column.market and column.market.team)
    problems = {problem: terms.has_any(tags) for tags, problem in _REJECTED_TAGS.items()} | {
        _describe_unknown(terms): bool(terms.unknown and terms.book),
        "its header says more than a market, a side, a book and a timing": not terms.has_only(_ALLOWED_TAGS),
        "its header does not say whose total it is": (
            terms.needs_team or bool(terms.side and terms.direction and not is_team_total)
        ),
        "its header does not say which team it is for": (
            terms.has_any("team") and not terms.side and not terms.has_any("price")
        ),
        "it is a score": terms.has_any("score") and terms.market != "total",
        "the sheet names no player": terms.has_any("player") and not has_players,
    }
    return next((problem for problem, applies in problems.items() if applies), "")


def _describe_unknown(terms: Terms) -> str:
    return f"Salad does not know '{' '.join(terms.unknown)}'; if that is a book, name it with --source or --column"


def _is_line_column(column: NumericColumn, candidates: Sequence[NumericColumn]) -> bool:
    """Distinguish lines from prices and scores: by the cells, or by the header where they could be either."""
    terms = column.terms
    market = column.market
    if terms.has_any("price juice") or (market and not market.has_line):
        return False
    has_line_header = terms.has_any("line point") or market is not None
    if not column.has_lines:  # missing or invalid lines are still lines, which each row then reports
        has_numbers = (
            not column.counts or column.compute_share(lambda value: math.isfinite(parse_line(value))) > 0
        )
        may_be_prices = column.has_prices and not terms.has_any("point")
        return has_line_header and not (terms.side or terms.direction) and has_numbers and not may_be_prices
    if column.has_counts and not terms.has_any("line timing_name"):
        is_score = terms.has_any("score") or (terms.side and not terms.direction)
        if is_score or (market and market.is_player_prop):
            return False
    has_price_sibling = bool(terms.direction) and any(
        other.terms.direction == terms.direction and other.terms.has_any("price juice")
        for other in candidates
    )
    return has_line_header or has_price_sibling or not column.has_prices


def _is_price_column(column: NumericColumn) -> bool:
    if column.terms.has_any("price juice"):
        return True
    if not column.counts:
        return bool(column.terms.side or column.terms.direction)
    return column.has_prices and (column.terms.side == "draw" or not column.has_counts)


def _group_prices(prices: Sequence[NumericColumn]) -> list[PriceSet]:
    """Group `prices` by heading. A set with two different columns for one side is dropped."""
    sets: dict[tuple, PriceSet] = {}
    conflicting = []
    for column in prices:
        side = column.terms.direction or column.terms.side
        key = (column.heading, bool(column.terms.direction), side == ROW_SIDE)
        price_set = sets.setdefault(key, PriceSet(column.heading))
        other = price_set.sides.setdefault(side, column)
        if other is column:
            continue
        if not other.counts or not column.counts or _compute_gaps(other, column).max() <= _MAX_ROUNDING_GAP:
            kept, duplicate = sorted((other, column), key=lambda each: -sum(each.counts.values()))
            price_set.sides[side] = kept
            duplicate.rejection = f"it repeats '{kept.name}'"
        else:
            column.rejection = f"it and '{other.name}' give different prices for one side"
            other.rejection = f"it and '{column.name}' give different prices for one side"
            conflicting.append(price_set)
    return [price_set for price_set in sets.values() if price_set not in conflicting]


def _compute_gaps(first: NumericColumn, second: NumericColumn) -> pd.Series:
    """Return the absolute difference between two columns' implied probabilities, by row."""
    implied = [1 / to_decimal(parse_prices(column.price_text)) for column in (first, second)]
    return pd.Series(np.abs(implied[0] - implied[1]))


def _filter_complete(sets: list[PriceSet], has_players: bool) -> list[PriceSet]:
    """Return the sets that have both sides, after attaching each separate draw column to its set."""
    by_heading = {price_set.heading: price_set for price_set in reversed(sets) if price_set.is_between_teams}
    for draw in [price_set for price_set in sets if set(price_set.sides) == {"draw"}]:
        markets = ("three_way", "moneyline", "")
        headings = [draw.heading._replace(market=market) for market in markets]
        owner = next((by_heading[heading] for heading in headings if heading in by_heading), None)
        if owner and draw.heading.market in markets:
            owner.sides.setdefault("draw", draw.sides["draw"])

    complete = []
    for price_set in sets:
        if any(pair <= price_set.sides.keys() for pair in _PAIRS):
            problem = "" if _sums_like_prices(price_set) else "its numbers do not add up as prices"
        elif ROW_SIDE in price_set.sides or (has_players and "over" in price_set.sides):
            problem = ""
        else:
            problem = "the other side is missing"
        price_set.reject(problem)
        if not problem:
            complete.append(price_set)
    return complete


def _sums_like_prices(price_set: PriceSet) -> bool:
    """Return whether a set holds prices, where headers such as `BookA_H` could also be a statistic's."""
    columns = price_set.sides.values()
    if price_set.heading.market or any(
        column.terms.has_any("price juice") or column.has_contracts for column in columns
    ):
        return True
    prices = [parse_prices(column.price_text) for column in columns]
    is_present = ~np.isnan(prices).any(axis=0)
    if not is_present.any():
        return any(column.terms.direction or column.terms.book for column in columns)
    return bool(is_complete(*prices)[is_present].mean() > 0.5)


def _has_known_book(price_set: PriceSet, sets: Sequence[PriceSet]) -> bool:
    """Return whether a set's headers are understood. An unknown word could be a period as well as a book.

    It counts as a book only in an explicit label, or where other headers have known books with similar prices.
    """
    side, column = next(iter(price_set.sides.items()))
    if not column.terms.unknown or column.is_explicit:
        return True
    peer_terms = replace(column.terms, unknown=(), tags=column.terms.tags - {"unknown"} | {"book_name"})
    peers = [other.sides[side] for other in sets if side in other.sides]
    peers = [peer for peer in peers if replace(peer.terms, book="") == peer_terms]
    if sum(_compute_gaps(peer, column).median() <= _MAX_BOOK_GAP for peer in peers) >= _MIN_PEER_BOOKS:
        return True
    price_set.reject(_describe_unknown(column.terms))
    return False


def _select_lines(
    price_set: PriceSet, lines: Sequence[NumericColumn], sets: Sequence[PriceSet]
) -> list[NumericColumn]:
    """Return the line columns that fit `price_set` best. If there are several, they must agree in each row."""
    heading = price_set.heading
    market = next(iter(price_set.sides.values())).market
    if (market and not market.has_line) or heading.line is not None:
        return []
    # A generic set may hold moneylines, so another set's handicap is not its line.
    reserved = [
        column for other in sets if other.is_handicap and price_set.is_generic for column in other.lines
    ]
    distances = {
        column: (
            not column.counts,
            bool(heading.market) and column.heading.market != heading.market,
            column.heading.timing != heading.timing,
            column.heading.book != heading.book,
            column.has_counts and not column.terms.has_any("line"),  # such a `total` may be the score
            not (column.market or column.terms.side or column.terms.direction),
        )
        for column in lines
        if column not in reserved and _is_compatible_line(column, price_set, sets)
    }
    return [column for column, distance in distances.items() if distance == min(distances.values())]


def _is_compatible_line(column: NumericColumn, price_set: PriceSet, sets: Sequence[PriceSet]) -> bool:
    """Return whether the header of `column` allows it to hold the lines of `price_set`."""
    actual = column.heading
    expected = price_set.heading
    if actual.book not in ("", expected.book) or actual.line is not None:
        return False
    if actual.market and expected.market and actual.market != expected.market:
        return False
    if column.market or column.terms.side or column.terms.direction:
        is_handicap = column.market.is_between_teams if column.market else not column.terms.direction
        if ROW_SIDE not in price_set.sides and is_handicap != price_set.is_between_teams:
            return False
    if column.market and column.market.team and not expected.market:  # a bare over is never a team total
        return False
    if actual.timing:
        return actual.timing == (expected.timing or "close")
    # A line without a timing belongs to the later prices, since the opening line may have differed.
    return not any(
        other.heading.timing != "open" and other.heading._replace(timing="open") == expected
        for other in sets
        if other.sides.keys() == price_set.sides.keys()
    )
