"""Interprets the cells that qualify a bet from outside its text: its league, and those of unknown columns."""

import re
from dataclasses import dataclass, replace
from functools import cache, partial

from salad.importers.bets.bet import BetParseError, parse_status
from salad.importers.bets.grammar import MAX_TEAM_TOTAL
from salad.importers.bets.parser import MAX_BET_LENGTH, BetParser, BetText, GameHint, ParsedBet
from salad.importers.bets.vocabulary import OTHER_LEAGUE, OVERTIME
from salad.tabular.columns import Column, Table
from salad.tabular.loader import MAX_QUOTED_LENGTH
from salad.tabular.numbers import parse_flag
from salad.tabular.tokenizer import Token
from salad.utils.text import tokenize_name

_HANDICAP = re.compile(r"[+-]?[0-4][.,]5")
_SLUG = re.compile(r"[a-z0-9]+(-[a-z0-9]+){3,}")
_LETTER = re.compile(r"[^\W\d_]")
_NAME_KINDS = frozenset(("team", "player", "at", "versus", "dash"))
_HOCKEY_WORDS = frozenset(("hockey", "ice", "icehockey", "nhl"))
_NHL_WORDS = _HOCKEY_WORDS | {
    *("national", "league", "us", "usa", "regular", "season", "playoff", "playoffs", "stanley", "cup")
}


@dataclass(frozen=True)
class Qualifier:
    """A cell outside a bet's text that may change its meaning."""

    header: str
    cell: str
    text: str = ""
    """Text that must not change the parsed selection when it is added to the bet."""
    is_name: bool = False
    """Whether `text` is only a team or a player, which affects only a bet that lacks one."""
    is_handicap: bool = False
    """Whether `text` is a handicap, which affects only a bet that names a team and nothing else."""
    is_unsupported: bool = False
    """Whether the cell makes the row unparsable, as a period or a parlay does."""
    live: bool = False
    free: bool = False


def find_qualifiers(table: Table, parser: BetParser) -> list[list[Qualifier]]:
    """Return each row's qualifiers, from the unknown and the `spare_line` columns."""
    interpret = partial(_interpret_column, parser)
    by_column = [findings.tolist() for _, findings in table.check_unknown_columns(interpret)]
    by_column += [
        list(map(interpret(column).get, column.cells)) for column in table.get_columns("spare_line")
    ]
    by_row: list[list[Qualifier]] = [[] for _ in table.index]
    for findings in by_column:
        for qualifiers, finding in zip(by_row, findings, strict=True):
            if isinstance(finding, Qualifier):
                qualifiers.append(finding)
    return by_row


def validate_qualifiers(
    qualifiers: list[Qualifier], parser: BetParser, text: BetText, hint: GameHint, parsed: ParsedBet
) -> None:
    """Raise `BetParseError` if any of `qualifiers` would change `parsed`, which is the result for `text`."""
    for qualifier in qualifiers:
        if qualifier.is_unsupported or _changes_selection(qualifier, parser, text, hint, parsed):
            raise BetParseError(
                f"its column {qualifier.header[:MAX_QUOTED_LENGTH]!r} has {qualifier.cell[:MAX_QUOTED_LENGTH]!r}, "
                "and --column can give that column a role, or ignore it"
            )


def _changes_selection(
    qualifier: Qualifier, parser: BetParser, text: BetText, hint: GameHint, parsed: ParsedBet
) -> bool:
    is_low_total = parsed.market == "total" and (parsed.line or 0) <= MAX_TEAM_TOTAL
    if not qualifier.text or (qualifier.is_name and not is_low_total):
        return False
    if qualifier.is_handicap:
        return (
            parsed.line is None and parser.try_parse(text._replace(line=(qualifier.text,)), hint) is not None
        )
    qualified = parser.try_parse(text._replace(words=(*text.words, qualifier.text)), hint)
    return qualified is None or (qualified.game, qualified.label) != (parsed.game, parsed.label)


def _interpret_column(parser: BetParser, column: Column) -> dict[str, Qualifier]:
    """Return the qualifier for each value that has one. The whole column decides what kind of values it holds."""
    values = column.counts
    may_hold_lines = column.role == "spare_line" or any(value[0] in "+-" for value in values)
    if may_hold_lines and all(map(_HANDICAP.fullmatch, values)):
        return {value: Qualifier(column.name, value, value, is_handicap=True) for value in values}

    identifiers = column.find_identifiers(lambda code: len(parser.tokenize(code)) == 1)
    holds_flags = column.has_type("flag")
    header = column.header[:MAX_BET_LENGTH]
    header_tokens = parser.tokenize(header)
    counts_legs = any(token.text == "legs" for token in header_tokens)
    qualifiers = {}
    for value in values:
        empty = Qualifier(column.name, value)
        flag = value.lower() == "x" or parse_flag(value)
        if flag is False or (counts_legs and value == "1"):
            excludes_overtime = any(token.kind == "no_draw" for token in header_tokens)
            qualifier = replace(empty, is_unsupported=excludes_overtime)
        elif flag and (holds_flags or not value[0].isdigit()):
            qualifier = _interpret_text(parser, empty, header.rstrip("?"), header_tokens, is_header=True)
        else:
            qualifier = _interpret_text(parser, empty, "" if value in identifiers else value, header_tokens)
        if qualifier != empty:
            qualifiers[value] = qualifier
    return qualifiers


def _interpret_text(
    parser: BetParser, qualifier: Qualifier, text: str, header_tokens: list[Token], is_header: bool = False
) -> Qualifier:
    """Return `qualifier` with what `text` asserts. `text` is the cell, or the header if the cell is a true flag."""
    tokens = parser.tokenize(text) if len(text) > 1 and _LETTER.search(text) else []
    kinds = {token.kind for token in tokens}
    is_recognized = bool(tokens) and "unknown" not in kinds and not _SLUG.fullmatch(text)
    # Under a header such as "Parlay id" or "Live?", an unrecognized value counts as true.
    asserted = tokens if is_recognized and not is_header else [*tokens, *header_tokens]
    qualifier = replace(
        qualifier,
        is_unsupported=any(map(_is_unsupported_in_prose, asserted)),
        live=any(token.kind == "live" for token in asserted),
        free=any(token.kind == "free" for token in asserted),
    )

    is_description = is_recognized and not (is_header and kinds == {"unsupported"})
    is_only_venue = all(token.value in ("home", "away") for token in tokens)
    if is_description and not is_only_venue and not parse_status(text):
        return replace(qualifier, text=text, is_name=kinds <= _NAME_KINDS)
    # Even in prose, a market that has a draw implies that overtime is excluded.
    markets = [token for token in tokens if token.kind == "market"]
    with_draw = [
        token.text for token in markets if all("draw" in parser.markets[name].sides for name in token.value)
    ]
    return replace(qualifier, text=" ".join(with_draw))


def _is_unsupported_in_prose(token: Token) -> bool:
    """Return whether `token` prevents parsing even in prose, where symbols, "other" and "OT" are common."""
    is_common = token.value == OVERTIME or token.text in ("|", "+", "&", "other")
    return token.kind == "unsupported" and not is_common


def classify_leagues(
    league_cells: list[tuple[str, ...]], titles: list[str], parser: BetParser
) -> list[tuple[str, str]]:
    """Return, for each row, the name of its league unless that is the NHL, and an error if it spans several.

    A row without league cells takes the league in its title, as in a workbook with one tab per league.
    """

    @cache
    def classify_league(cells: tuple[str, ...], title: str) -> tuple[str, str]:
        if not cells:
            others = [token.text for token in parser.tokenize(title) if token.value == OTHER_LEAGUE]
            is_other_league = others and _HOCKEY_WORDS.isdisjoint(tokenize_name(title))
            return others[0].upper() if is_other_league else "", ""
        words = {word for cell in cells for word in tokenize_name(cell)}
        if words and words <= _NHL_WORDS:
            return "", ""
        if "nhl" in words:
            return "", f"it is not only on an NHL game, but on {cells[0][:MAX_QUOTED_LENGTH]!r}"
        return cells[0], ""

    return list(map(classify_league, league_cells, titles, strict=True))
