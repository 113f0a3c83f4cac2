"""Converts each row of a sheet to a `Bet`. A row whose selection cannot be parsed becomes an unparsed bet."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from salad.importers.bets.bet import MAX_STAKE, OTHER_MARKET, Bet, BetParseError
from salad.importers.bets.fields import (
    Amounts,
    RowTimes,
    apply_boost,
    list_cells,
    read_amounts,
    read_boosts,
    read_texts,
    resolve_profit,
    resolve_result,
)
from salad.importers.bets.parser import BetParser, BetText, GameHint, ParsedBet, build_unparsed_bet
from salad.importers.bets.prices import parse_price_column
from salad.importers.bets.qualifiers import Qualifier, classify_leagues, find_qualifiers, validate_qualifiers
from salad.importers.bets.schema import PRICE_ROLES, SCHEMA, TEXT_ROLES
from salad.importers.bets.three_way import resolve_three_way_legs
from salad.importers.bets.vocabulary import PARLAY
from salad.tabular.columns import IGNORE, Column, SheetOptions, Table, read_table
from salad.tabular.loader import MAX_QUOTED_LENGTH
from salad.tabular.numbers import Notation, parse_flag
from salad.utils.errors import InputError
from salad.utils.text import normalize_name

MAX_ROWS = 100_000
_MIN_TICKET_LENGTH = 6  # a shorter id is a row number, which is not unique across sheets
_PRICE_AFFIXES = "$\u20ac\u00a3@ "
_FOOTER_LABELS = ("total", "totals", "sum")
_UNPARSED_MARKETS = (OTHER_MARKET, "parlay", "futures")
_NOTATION_BY_ROLE: dict[str, Notation] = {"american": "american", "decimal": "decimal"}
_PARTIAL_RESULT_NOTE = re.compile("cashed out|half won|half lost")


@dataclass
class BetSheet:
    """The result of reading one file."""

    path: Path
    columns: list[Column]
    bets: dict[Hashable, Bet] = field(default_factory=dict)
    """The bets, by row number."""
    other_leagues: Counter[str] = field(default_factory=Counter)
    """The number of skipped rows in each other league."""
    rejected_rows: dict[Hashable, str] = field(default_factory=dict)
    """The reason that each incomplete row was skipped, by row number."""


class _Row(NamedTuple):
    number: Hashable
    text: BetText
    spare_lines: tuple[str, ...]
    date_text: str
    placed: datetime | None
    price_text: str
    boost: float
    amounts: Amounts
    results: tuple[str, ...]
    listing_note: str
    book: str
    ticket: str
    league: tuple[str, str]
    qualifiers: list[Qualifier]
    is_overlong: bool

    @property
    def is_data(self) -> bool:
        """Whether the row is neither blank nor a footer of totals."""
        is_footer = any(
            text.lower().rstrip(":") in _FOOTER_LABELS for text in (self.date_text, self.league[0])
        )
        return bool(self.text.words or self.price_text) and not is_footer


def read_bet_sheet(path: Path, parser: BetParser, options: SheetOptions) -> BetSheet:
    """Read a file of bets. Only a file-level error, such as a missing column or ambiguous dates, raises."""
    table = read_table(path, SCHEMA, options)
    _validate_table(table)
    times = RowTimes(table)
    converter = _RowConverter(table, parser, times.placement_times)
    games = parser.games.games_by_id
    sheets = [converter.convert_rows(times.build_hints(games))]
    if times.is_all_utc_midnight:
        sheets.append(converter.convert_rows(times.build_hints(games, ignore_times=True)))
    return max(sheets, key=lambda sheet: sum(bet.market != OTHER_MARKET for bet in sheet.bets.values()))


def _validate_table(table: Table) -> None:
    if len(table.index) > MAX_ROWS:
        raise InputError(
            f"{table.path} has {len(table.index):,} rows; the limit for a bet sheet is {MAX_ROWS:,}."
        )
    if not table.get_column(*TEXT_ROLES):
        raise InputError(
            f"{table.path} has no column for the bet's text. Name it with --column 'HEADER=bet'."
        )
    first_columns: dict[tuple[str, str], Column] = {}
    for column in table.columns:
        first = first_columns.setdefault((column.role, normalize_name(column.header)), column)
        if column.role not in ("", IGNORE) and not column.cells.equals(first.cells):
            raise InputError(
                f"{table.path} has two different columns '{column.header}'. Rename or delete one."
            )


class _RowConverter:
    """Converts the rows of one table to bets."""

    def __init__(self, table: Table, parser: BetParser, placement_times: list[datetime | None]) -> None:
        self._table = table
        self._parser = parser
        self._resolved_path = str(Path(table.path).resolve())
        self._has_result_column = table.get_column("result") is not None
        has_price_column = table.get_column(*PRICE_ROLES) is not None
        for column in table.get_columns("boosted_price"):  # "no" or 0 means that the bet has no boost
            column.cells = column.cells.mask(column.cells.map(parse_flag).notna(), "")
        self._price_roles = PRICE_ROLES if has_price_column else ("line",)
        fields = (
            table.index,
            read_texts(table, has_line_column=has_price_column),
            list_cells(table, "spare_line"),
            table.get_text("date", "start", "placed").str[:MAX_QUOTED_LENGTH].tolist(),
            placement_times,
            table.get_text(*self._price_roles).str.strip(_PRICE_AFFIXES).str[:MAX_QUOTED_LENGTH].tolist(),
            read_boosts(table),
            read_amounts(table),
            list_cells(table, "result"),
            table.get_text("listing_note").tolist(),
            [cells[0] if cells else "" for cells in list_cells(table, "book")],
            table.get_text("ticket").tolist(),
            classify_leagues(list_cells(table, "league"), table.titles.tolist(), parser),
            find_qualifiers(table, parser),
            table.is_overlong.tolist(),
        )
        self._rows = list(map(_Row, *fields, strict=True))
        self._parlay_tickets = _find_parlay_tickets(self._rows)

    def convert_rows(self, hints: list[GameHint | None]) -> BetSheet:
        """Return the table's bets, given each row's `GameHint`."""
        sheet = BetSheet(Path(self._table.path), self._table.columns)
        selections = list(map(self._parse_selection, self._rows, hints, strict=True))
        prices = self._parse_prices(selections)
        for row, hint, selection, price in zip(self._rows, hints, selections, prices, strict=True):
            other_league, _ = row.league
            if not row.is_data:
                continue
            if other_league and not row.is_overlong:
                sheet.other_leagues[other_league] += 1
                continue
            try:
                sheet.bets[row.number] = self._build_bet(row, hint, selection, price)
            except BetParseError as error:
                sheet.rejected_rows[row.number] = str(error)
        resolve_three_way_legs(sheet.bets.values(), self._parser)
        return sheet

    def _parse_selection(self, row: _Row, hint: GameHint | None) -> ParsedBet | str:
        """Return a row's selection, or the reason that it has none."""
        other_league, league_error = row.league
        if (row.ticket, row.book) in self._parlay_tickets:
            return f"it shares its ticket with another row, so it is {PARLAY}"
        if hint is None or other_league or league_error:
            return league_error
        text = row.text
        if row.spare_lines and not self._parser.try_parse(text, hint):
            # A bet that lacks its line takes it from a column such as Total, if exactly one fits.
            completions = [text._replace(line=(*text.line, line)) for line in row.spare_lines]
            valid = [completion for completion in completions if self._parser.try_parse(completion, hint)]
            text = valid[0] if len(valid) == 1 else text
        try:
            parsed = self._parser.parse(text, hint)
            validate_qualifiers(row.qualifiers, self._parser, text, hint, parsed)
        except BetParseError as error:
            return str(error)
        return parsed

    def _parse_prices(self, selections: list[ParsedBet | str]) -> list[float | str]:
        """Return each row's result of `parse_price_column`, from the first of its price cells."""
        prices: list[float | str] = ["it has no price"] * len(selections)
        parsed_bets = [selection if isinstance(selection, ParsedBet) else None for selection in selections]
        books = [row.book for row in self._rows]
        for column in reversed(self._table.get_columns(*self._price_roles)):
            texts = column.cells.str.strip(_PRICE_AFFIXES).tolist()
            parsed = parse_price_column(texts, books, parsed_bets, _NOTATION_BY_ROLE.get(column.role))
            prices = [new if text else old for text, new, old in zip(texts, parsed, prices, strict=True)]
        return prices

    def _build_bet(
        self, row: _Row, hint: GameHint | None, selection: ParsedBet | str, price: float | str
    ) -> Bet:
        """Return a row's bet, parsed or unparsed. Raise `BetParseError` only if a required field is missing."""
        stake = row.amounts.stake
        if row.is_overlong:
            raise BetParseError("it has more cells than the header, so quote any cell that contains a comma")
        if hint is None:
            raise BetParseError(
                f"{row.date_text!r} is not a date with a year" if row.date_text else "it has no date"
            )
        if stake is None or not 0 < stake < MAX_STAKE:
            raise BetParseError("it has no stake above 0, in the same unit as the others")

        american = None if isinstance(price, str) else price
        if american and row.boost > 0:
            american = apply_boost(american, row.boost, stake, row.amounts)

        text = _join_cells(row.text, self._parser)
        partial_result = _PARTIAL_RESULT_NOTE.match(row.listing_note)
        result_cells = (partial_result[0],) if partial_result else row.results
        result = None
        try:
            result = resolve_result(result_cells, self._has_result_column, row.amounts.profit)
            if isinstance(selection, str):
                raise BetParseError(selection)
            if isinstance(price, str):
                raise BetParseError(price)
            if row.amounts.invalid_profit:
                raise BetParseError(
                    f"its profit {row.amounts.invalid_profit[:MAX_QUOTED_LENGTH]!r} is not a number"
                )
            bet = selection.build_bet(text, price, stake, row.book)
            bet.price = american
        except BetParseError as error:
            bet = build_unparsed_bet(text, hint, american, stake, row.book)
            bet.doubt = str(error)
            bet.free = any(token.kind == "free" for token in self._parser.tokenize(text))

        notes = row.listing_note.split("; ")
        bet.live |= "live" in notes or any(qualifier.live for qualifier in row.qualifiers)
        bet.free |= "free bet" in notes or any(qualifier.free for qualifier in row.qualifiers)
        bet.sheet = self._resolved_path
        bet.ticket = row.ticket if len(row.ticket) >= _MIN_TICKET_LENGTH else ""
        bet.placed = row.placed
        bet.sheet_result = result
        bet.sheet_profit = resolve_profit(result, stake, american, row.amounts)
        if isinstance(price, str) and bet.sheet_profit is None:
            raise BetParseError(price)
        return bet


def _find_parlay_tickets(rows: Iterable[_Row]) -> set[tuple[str, str]]:
    """Return each ticket and book whose rows have different texts, as the legs of a parlay do."""
    texts_by_ticket = defaultdict(set)
    for row in rows:
        if row.ticket:
            texts_by_ticket[row.ticket, row.book].add(row.text)
    return {ticket for ticket, texts in texts_by_ticket.items() if len(texts) > 1}


def _join_cells(text: BetText, parser: BetParser) -> str:
    """Join a bet's cells for display, omitting redundant ones."""
    if len(text.words) > 1 and text.words[-1].lower() in _UNPARSED_MARKETS:
        return " ".join(text.words[:-1])
    joined = ""
    for cell in (*text.words, *text.line, *text.game):
        is_filler = bool(joined) and all(token.kind == "filler" for token in parser.tokenize(cell))
        if not is_filler and cell.lower() not in joined.lower():
            joined = f"{joined} {cell}".strip()
    return joined
