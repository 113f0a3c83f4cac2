"""Finds the columns that change what a row's prices are for, by naming a player, a market, a period or a timing.

Unknown columns are judged by their cells as a whole, so that no header can hide a qualifier.
"""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.data.odds.offers import UNSUPPORTED_MARKET
from salad.importers.odds.schema import OddsImportContext
from salad.importers.odds.vocabulary import Terms
from salad.tabular.columns import Column, Table
from salad.tabular.loader import MAX_QUOTED_LENGTH
from salad.tabular.matching import quote_cells, reject_rows
from salad.tabular.numbers import parse_flag
from salad.utils.text import normalize_name

LINE_CONFLICT = "the row gives two different lines"
_PARTIAL_GAME = "Salad stores only prices on the whole game"
_PROBLEMS = {
    "period": _PARTIAL_GAME,
    "partial_game": _PARTIAL_GAME,
    "live": "in-play price",
    "other_league": "not an NHL game",
    "special": "not a book's usual price",
}
_MARKET_CELL_TAGS = """market_name line_value timing_name home away draw over under price line team player goalie
    market bet game season with_overtime full_time"""
_WHOLE_GAME = ("0", "00", "all", "full")  # Pinnacle numbers the whole game as period 0
_PLAYER_ID = re.compile(r"\d{7}(\.0)?")
_BET_SUFFIX = re.compile(r"[ :-]+(over|under|o|u) ?[\d.]*$", re.IGNORECASE)
_NOT_SURNAMES = ("may", "march", "day", "night", "fall", "winter", "spring")
_SIDE_WORDS = ("home", "away", "draw", "over", "under", "yes", "no")


class _Qualifier(NamedTuple):
    """What one cell states about the prices in its row."""

    market: str = ""
    needs_team: bool = False
    needs_player: bool = False
    market_line: float = np.nan
    """The line in the market's name, as in "3+ shots" or "anytime scorer"."""
    direction: str = ""
    is_full_time: bool = False
    timing: str = ""
    problem: str = ""


_NEUTRAL = _Qualifier()


def coalesce_text(cells: pd.Series, fallback: pd.Series) -> pd.Series:
    """Fill the empty strings in `cells` from `fallback`."""
    return cells.mask(cells.eq(""), fallback)


def add_unlabelled_players(rows: pd.DataFrame, table: Table, context: OddsImportContext) -> None:
    """Fill `player` from each unknown column that consists of players, and `team` from any teams among them."""
    parse = context.game_vocabulary.parse
    headers = [parse(column.label) for column in table.columns]
    names_game_market = any(terms.market for terms in headers) and not table.get_column("market")
    for column in table.unknown_columns:
        # A starting goalie or an injured player is not bet on. Nor is one who is listed for only some totals.
        is_sparse = column.cells.eq("").any()
        if parse(column.label).has_any("goalie personnel date home away") or (
            names_game_market and is_sparse
        ):
            continue
        names, teams = _find_players_and_teams(column, context)
        if not names:
            continue
        column.role = "player"
        players = column.cells.where(column.cells.isin(names), "")
        pairs = list(zip(rows["player"].tolist(), players.tolist(), strict=True))
        is_conflict = {pair: all(pair) and not context.players.resolve_names(*pair) for pair in set(pairs)}
        reject_rows(
            rows, np.array([is_conflict[pair] for pair in pairs]), f"'{column.name}' names another player"
        )
        rows["player"] = coalesce_text(rows["player"], players)
        rows["team"] = coalesce_text(rows["team"], column.cells.where(column.cells.isin(teams), ""))


def _find_players_and_teams(column: Column, context: OddsImportContext) -> tuple[list[str], list[str]]:
    """Split a column's words into players and teams. There are no players unless the column consists of them."""
    if column.has_type("flag"):
        return [], []
    values = [value for value in column.counts if value in column.statements or _PLAYER_ID.fullmatch(value)]
    is_team = context.players.games.find_franchises(pd.Series(values, dtype="str")).notna().tolist()
    teams = [value for value, is_match in zip(values, is_team, strict=True) if is_match]
    names = [value for value in values if value not in teams and value.lower() not in _SIDE_WORDS]
    known = [
        name
        for name in names
        if name.lower() not in _NOT_SURNAMES and context.players.find_players(_BET_SUFFIX.sub("", name))
    ]
    # Many words are also surnames, so surnames alone must account for the whole column.
    min_share = 0.5 if any(not name.isalpha() for name in known) else 1
    has_players = sum(map(column.counts.__getitem__, known)) >= min_share * sum(
        map(column.counts.__getitem__, names)
    )
    return names if has_players else [], teams


def add_qualifiers(rows: pd.DataFrame, table: Table, context: OddsImportContext) -> None:
    """Add the fields of `_Qualifier` to `rows`, and reject the rows that Salad cannot store.

    Also adds `listing`, the market as written, and `is_unsupported`, which marks a market that Salad lacks.
    """
    for field, default in _NEUTRAL._asdict().items():
        if field != "problem":
            rows[field] = default
    rows["listing"] = ""
    rows["is_unsupported"] = False
    interpret = partial(_interpret_column, context=context, has_quote_times="quoted_utc" in rows)
    for column in table.get_columns(
        "timing", "period", "market", "book"
    ):  # a book may be "ESPN BET - Live Odds"
        qualifiers = interpret(column)
        _apply_qualifiers(rows, column, qualifiers, context)
    for column, findings in table.check_unknown_columns(interpret):
        qualifiers = findings.set_axis(column.raw_cells).dropna().to_dict()
        stated = {"market": any(each.market for each in qualifiers.values())}
        stated["timing"] = any(each.timing for each in qualifiers.values())
        column.role = next((role for role, is_stated in stated.items() if is_stated), "filter")
        _apply_qualifiers(rows, column, qualifiers, context)

    for title in table.titles.unique():
        terms = context.vocabulary.parse(title)
        if terms.has_any("partial_game live") or (terms.has_any("period") and terms.has_any("first ordinal")):
            problem = _PROBLEMS["live"] if terms.has_any("live") else _PARTIAL_GAME
            reject_rows(
                rows, table.titles.eq(title), f"{problem} (the title is '{title[:MAX_QUOTED_LENGTH]}')"
            )


def _interpret_column(
    column: Column, context: OddsImportContext, has_quote_times: bool
) -> dict[str, _Qualifier]:
    """Return the qualifier of each value in `column` that has one."""
    if column.role == "timing":
        return {value: _Qualifier(timing=value) for value in column.counts}
    if column.role == "period":
        values = [value for value in column.counts if normalize_name(value) not in _WHOLE_GAME]
        return {value: _parse_qualifier(value, context, _PARTIAL_GAME) for value in values}
    if column.role == "market":
        return {value: _parse_qualifier(value, context, UNSUPPORTED_MARKET) for value in column.counts}

    header = context.game_vocabulary.parse(column.label)
    if header.has_any("goalie personnel"):
        return {}
    if column.has_type("flag") and (qualifiers := _interpret_flags(column, header)) is not None:
        return qualifiers
    qualifiers = {
        value: _parse_qualifier(value, context) for value in _list_statements(column, header, context)
    }
    # A timestamp overrides a label, and the status "open" means only that bets are accepted.
    if has_quote_times or header.has_any("result"):
        qualifiers = {value: qualifier._replace(timing="") for value, qualifier in qualifiers.items()}
    market_count = sum(column.counts[value] for value, qualifier in qualifiers.items() if qualifier.market)
    if 2 * market_count > sum(column.counts.values()):
        return {value: _parse_qualifier(value, context, UNSUPPORTED_MARKET) for value in column.counts}
    return {value: qualifier for value, qualifier in qualifiers.items() if qualifier != _NEUTRAL}


def _interpret_flags(column: Column, header: Terms) -> dict[str, _Qualifier] | None:
    """Return the problem of each value in a flag column such as `is_live`, or None if its header has none."""
    problem = next((_PROBLEMS[tag] for tag in ("live", "special") if header.has_any(tag)), "")
    if not header.has_only("live special bet price line"):
        problem = ""
    is_period_score = column.compute_share(str.isdigit) > 0
    if header.has_any("with_overtime") or (header.has_any("partial_game") and not is_period_score):
        problem = _PARTIAL_GAME
    if not problem:
        return None
    expected = header.has_any("with_overtime")
    return {
        value: _Qualifier(problem=problem) for value in column.counts if parse_flag(value) is not expected
    }


def _list_statements(column: Column, header: Terms, context: OddsImportContext) -> list[str]:
    """Return the values of an unknown column, without those that the rest of the column shows to be unrelated."""
    parse = context.vocabulary.parse
    is_about_teams = header.has_any("estimate home away")  # such as each team's line or unit
    identifiers = column.find_identifiers(lambda code: not (is_about_teams or parse(code).unknown))
    terms = {
        value: parse(value)
        for value, words in column.statements.items()
        if words == value and value not in identifiers
    }
    # In a column of results or game types, REG is not the 60-minute market.
    is_result = header.has_any("result overtime season") or header.tags >= {"game", "type"}
    is_result = is_result or any(each.tags == {"overtime"} for each in terms.values())
    return [value for value in terms if not (is_result and terms[value].market == "three_way")]


def _parse_qualifier(value: str, context: OddsImportContext, unknown_problem: str = "") -> _Qualifier:
    """Parse one cell. `unknown_problem` applies if any of its words is not understood."""
    terms = context.vocabulary.parse(value)
    for tag, problem in _PROBLEMS.items():
        if terms.has_any(tag):
            return _Qualifier(problem=problem)
    if terms.tags and terms.has_only("first ordinal"):
        return _Qualifier(problem=_PARTIAL_GAME)

    market = context.markets.get(terms.market)
    if market is None:
        changes_market = bool(terms.side)
    else:
        narrows_to_team = terms.has_any("home away draw team") and not market.team
        widens_to_game = terms.has_any("game") and market.is_player_prop
        changes_market = narrows_to_team or widens_to_game or terms.has_any("season")
    if changes_market or not terms.has_only(_MARKET_CELL_TAGS):
        return _Qualifier(problem=unknown_problem or (UNSUPPORTED_MARKET if terms.mentions_market else ""))
    return _Qualifier(
        market=terms.market,
        needs_team=terms.needs_team,
        needs_player=bool(market and market.is_player_prop) or terms.has_any("player goalie"),
        market_line=terms.line if market and terms.line is not None else np.nan,
        direction=terms.direction if market else "",
        is_full_time=terms.has_any("full_time"),
        timing=terms.timing,
    )


def _apply_qualifiers(
    rows: pd.DataFrame, column: Column, qualifiers: dict[str, _Qualifier], context: OddsImportContext
) -> None:
    """Combine one column's qualifiers with those that `rows` already has."""
    if not qualifiers:
        return
    by_value = pd.DataFrame([*qualifiers.values(), _NEUTRAL])
    quoted = quote_cells(pd.Series([*qualifiers, ""], dtype="str"))
    by_value["reason"] = by_value["problem"] + " (" + quoted + f" under '{column.name}')"
    indexes = pd.Index(list(qualifiers), dtype="str").get_indexer(column.raw_cells)  # -1 selects `_NEUTRAL`
    stated = by_value.iloc[indexes].set_axis(rows.index)

    reject_rows(rows, stated["problem"].ne(""), stated["reason"])
    rows["is_unsupported"] |= stated["problem"].isin([UNSUPPORTED_MARKET, _PARTIAL_GAME])
    rows["listing"] += column.cells.where(stated["market"].ne(""), "")
    merge_market(rows, stated["market"], column.name, context)
    reject_rows(rows, (rows["market_line"] - stated["market_line"]).abs().gt(0), LINE_CONFLICT)
    rows["market_line"] = rows["market_line"].fillna(stated["market_line"])
    for field in ("direction", "timing"):
        rows[field] = coalesce_text(rows[field], stated[field])
    for field in ("needs_team", "needs_player", "is_full_time"):
        rows[field] |= stated[field]


def merge_market(rows: pd.DataFrame, stated: pd.Series, column_name: str, context: OddsImportContext) -> None:
    """Merge `stated` into the `market` of `rows`, and reject the rows where they conflict."""
    markets = coalesce_text(rows["market"], stated)
    differs = markets.ne(stated) & stated.ne("")
    for current, other in set(zip(markets[differs], stated[differs], strict=True)):
        is_pair = rows["market"].eq(current) & stated.eq(other)
        merged = context.vocabulary.merge_markets([current, other])
        markets = markets.mask(is_pair, merged[0])
        if len(merged) > 1:
            reject_rows(rows, is_pair, f"the row is marked as {current}, but '{column_name}' says {other}")
    rows["market"] = markets
