"""Reads the offers in a sheet with a row for each game, player or outcome."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.data.odds.offers import SLOTS, join_outcomes
from salad.data.odds.prices import devig
from salad.importers.odds.price_columns import ROW_SIDE, NumericColumn, PriceSet, find_price_sets
from salad.importers.odds.qualifiers import (
    LINE_CONFLICT,
    add_qualifiers,
    add_unlabelled_players,
    coalesce_text,
    merge_market,
)
from salad.importers.odds.schema import (
    HEADER_HINT,
    MATCHUP,
    ROLE_DESCRIPTIONS,
    ColumnUsage,
    OddsImportContext,
    SheetOffers,
)
from salad.importers.odds.times import add_times
from salad.importers.odds.vocabulary import DIRECTIONS, TEAM_SIDES
from salad.tabular.columns import IGNORE, Column, Table
from salad.tabular.contracts import AMBIGUOUS_PRICE, is_contract_exchange, mark_contract_prices
from salad.tabular.matching import quote_cells, reject_rows
from salad.tabular.numbers import parse_line, parse_prices, split_line_and_price
from salad.utils.errors import InputError
from salad.utils.text import normalize_name

_SIDES = {word: side for side, words in (TEAM_SIDES | DIRECTIONS).items() for word in words.split()}
_SIDES |= {"1": "home", "2": "away"}
_ANSWERS = {"yes": "over", "no": "under"}
_NAME_AND_LINE = re.compile(r"(?P<name>.*?[^\d\s.(+-]) ?\(?(?P<line>[+-]?\d\d?(?:[.,]\d\d?)?)\)?")
_TEAM_AND_DIRECTION = re.compile(r"(?P<team>.+?)[ _:-]*(?P<name>over|under)", re.IGNORECASE)
_CURRENT_PRICE = re.compile("current|latest", re.IGNORECASE)
_MAX_HANDICAP = 3.5
_HEAVY_FAVOURITE_PRICE = -500  # only the opposite side of such a price can be a long shot
# On real puck lines the team that gives goals is the bet's underdog in over 90% of games. On moneylines it is
# the favourite in all but the closest.
_MIN_PUCK_LINE_UNDERDOG_SHARE = 0.8
_MAX_MONEYLINE_UNDERDOG_SHARE = 0.2
_MIN_MONEYLINE_GAMES = 3
_NO_MARKET = "the row names no market; add a column for it, or say it with --column, as in 'line=saves line'"
_AMBIGUOUS_TOTAL = "this may be the total of the game or of the row's team, and the row does not say which"
_AMBIGUOUS_FULL_TIME = (
    "'full time' means 60 minutes at some books, and Salad stores only lines on the whole game"
)
_AMBIGUOUS_MARKET = (
    "these may be moneylines or puck-line prices; say which with --column, as in 'home_odds=home ml'"
)


class _Outcome(NamedTuple):
    """The parts of a cell such as "Over 5.5", "Toronto -1.5" or "away_over"."""

    name: str
    line: float
    team: str = ""
    """The team whose total an over or an under is on."""


def describe_columns(
    table: Table, context: OddsImportContext, unused: Sequence[NumericColumn] = ()
) -> dict[str, ColumnUsage]:
    """Return the usage of each column by name. `unused` supplies the rejections of columns without a role."""
    examined = {column.source: column for column in unused}
    usages = {}
    for column in table.columns:
        if column.role == IGNORE:
            usages[column.name] = ColumnUsage("ignored", "")
        elif column.role:
            usages[column.name] = ColumnUsage("used", ROLE_DESCRIPTIONS.get(column.role, column.role))
        else:
            numeric = examined.get(column) or NumericColumn(column, context.game_vocabulary)
            usages[column.name] = numeric.describe_unused()
    return usages


class SheetReader:
    """Reads one table, and assigns the roles that depend on more than one column."""

    def __init__(self, table: Table, context: OddsImportContext) -> None:
        self._table = table
        self._context = context
        self._games = context.players.games
        self._rows = pd.DataFrame({"reason": ""}, table.index, dtype="str")
        """What each row states apart from its prices and lines."""
        self._has_players = False

    def read_offers(self) -> SheetOffers:
        """Return the table's offers and the usage of its columns."""
        table = self._table
        context = self._context
        self._read_subjects()
        add_times(self._rows, table, context.game_vocabulary, self._has_players)
        self._read_books()

        # "Points" and "goals" in a header are markets only in a sheet of player props.
        vocabulary = context.vocabulary if self._has_players else context.game_vocabulary
        books = [context.source or "", *(book for each in table.get_columns("book") for book in each.counts)]
        names_exchange = any(map(is_contract_exchange, books))
        numeric = [NumericColumn(column, vocabulary, names_exchange) for column in table.unknown_columns]
        sets = find_price_sets(numeric, self._has_players)
        outcomes = None
        if any(ROW_SIDE in price_set.sides for price_set in sets):
            outcomes = self._find_outcome_column(sets)
            if not outcomes and not self._has_players:
                for price_set in sets:
                    price_set.reject("neither its header nor another column names a side")
                sets = []
        for price_set in sets:
            for column in (*price_set.sides.values(), *price_set.lines):
                column.source.role = "price"
        for name in ("team", "opponent"):
            self._rows[name] = coalesce_text(self._rows[name], table.get_text(name))
        add_qualifiers(self._rows, table, context)

        has_handicaps = any(price_set.is_handicap for price_set in sets)
        handicaps = [] if has_handicaps else list(filter(_is_unused_handicap, numeric))
        parts = [self._read_price_set(price_set, outcomes, handicaps) for price_set in sets]
        for price_set, part in zip(sets, parts, strict=True):
            part["implies_close"] |= _is_implied_close(price_set, sets)
        offers = _drop_blank_offers(pd.concat(parts)) if parts else pd.DataFrame()
        return SheetOffers(offers, describe_columns(table, context, numeric))

    def _read_subjects(self) -> None:
        """Read each row's teams and player, and reject a row that has neither, such as a footer."""
        table = self._table
        rows = self._rows
        has_team_columns = bool(table.get_column("home") and table.get_column("away"))
        matchups = table.get_column("matchup")
        for column in table.get_columns(*(["matchup"] if has_team_columns else ["home", "away"])):
            column.role = ""
        if matchups and not has_team_columns:
            teams = matchups.cells.str.extract(f"^{MATCHUP.pattern}$")
            rows["home"] = teams["home"].fillna(matchups.cells)
            rows["away"] = teams["away"].fillna("")
        else:
            rows["home"] = table.get_text("home")
            rows["away"] = table.get_text("away")

        # Beside prices on the teams, a goalie is only the starter.
        parse = self._context.game_vocabulary.parse
        if goalies := table.get_column("goalie"):
            prices_teams = any(
                parse(each.label).side and each.has_type("price") for each in table.unknown_columns
            )
            goalies.role = "" if prices_teams or table.get_column("player") else "player"
            for column in table.get_columns("player_id"):
                if prices_teams and parse(column.label).has_any("goalie"):
                    column.role = ""
        rows["player"] = table.get_text("player")
        rows["player_code"] = table.get_text("player_id")
        rows[["team", "opponent"]] = ""
        add_unlabelled_players(rows, table, self._context)

        has_player = rows["player"].ne("") | rows["player_code"].ne("")
        self._has_players = bool(has_player.any())
        if has_team_columns or matchups:
            errors = self._games.describe_team_errors(rows["home"], rows["away"])
            reject_rows(
                rows, errors.ne("") & (~has_player | rows["home"].ne("") | rows["away"].ne("")), errors
            )
        elif self._has_players:
            reject_rows(rows, ~has_player, "no player is named")
        else:
            raise InputError(
                f"{table.path} has no column for home, away, and names no player. {HEADER_HINT}."
            )

    def _read_books(self) -> None:
        """Give every column of books the role `book`, and set each row's default book and `implies_close`."""
        table = self._table
        context = self._context
        for column in table.unknown_columns:
            if column.compute_share(context.vocabulary.is_book) > 0.5:
                column.role = "book"
        for column in table.get_columns("source"):
            has_books = column.compute_share(context.vocabulary.is_book) > 0.5
            column.role = "book" if not table.get_column("book") and (has_books or not context.source) else ""
        home = table.get_column("home")
        is_oddsportal = home and context.game_vocabulary.parse(home.label).is_numbered
        self._rows["book"] = context.source or ("oddsportal" if is_oddsportal else "")
        self._rows["implies_close"] = bool(is_oddsportal)

    def _get_books(self, column: NumericColumn, price_set: PriceSet) -> pd.Series:
        """Return the book of each price in `column`: from its cell, a book column, its header or the default."""
        terms = column.terms
        market = price_set.heading.market or ("total" if terms.direction else "moneyline")
        next_index = self._table.columns.index(column.source) + 1
        ranks = {}
        for candidate in self._table.get_columns("book"):
            stated = self._context.game_vocabulary.parse(candidate.label)
            fields = [
                (stated.side, terms.side),
                (stated.direction, terms.direction),
                (stated.market, market),
                (stated.timing, terms.timing),
            ]
            specificity = sum(bool(value) for value, _ in fields)
            if all(value in ("", own) for value, own in fields) and (
                specificity or not price_set.heading.book
            ):
                is_adjacent = candidate in self._table.columns[next_index : next_index + 1]
                ranks[candidate] = (
                    bool(candidate.counts),
                    specificity,
                    not stated.has_any("id"),
                    is_adjacent,
                )
        # Adjacency decides only between columns with one header, such as a `book` after each price.
        best = max(ranks, key=lambda candidate: ranks[candidate][:-1], default=None)
        if best:
            peers = [candidate for candidate in ranks if candidate.label == best.label]
            best = max(peers, key=ranks.__getitem__)

        books = pd.Series(price_set.heading.book, self._table.index, dtype="str")
        for cells in (best.cells if best else None, column.books):
            if cells is not None:
                books = coalesce_text(cells.str.normalize("NFKC").str.lower().str.strip(" ."), books)
        return coalesce_text(books, self._rows["book"])

    def _find_outcome_column(self, sets: Sequence[PriceSet]) -> Column | None:
        """Return the column whose cells most often name a side, and give it the role `outcome`."""
        sides = {*_SIDES, *_ANSWERS, *(side for names in self._context.sides.values() for side in names)}
        reserved = [column.source for each in sets for column in (*each.sides.values(), *each.lines)]
        scores = {}
        # A scorer's name can be the outcome, so a column of players is a candidate too.
        for column in self._table.get_columns("", "market", "team", "player"):
            terms = self._context.game_vocabulary.parse(column.label)
            is_over_under = terms.market == "total" and terms.has_only("market_name outcome")
            if column in reserved or not (
                is_over_under or (terms.tags and terms.has_only("outcome team name bet type"))
            ):
                continue
            names = pd.Series([_parse_outcome(value).name for value in column.counts], dtype="str")
            counts = np.array(list(column.counts.values()), int)
            is_side = names.map(normalize_name).isin(sides).to_numpy()
            is_team = self._games.find_franchises(names).notna().to_numpy()
            if is_side.any() or (is_team.any() and not self._has_players):  # else they are the players' teams
                scores[column] = (counts[is_side | is_team].sum(), counts[is_side].sum())
        best = max(scores, key=scores.__getitem__, default=None)
        if best:
            best.role = "outcome"
        return best

    def _read_price_set(
        self, price_set: PriceSet, outcomes: Column | None, handicaps: Sequence[NumericColumn]
    ) -> pd.DataFrame:
        """Return the offers in one price set, and describe its columns in their roles."""
        rows = self._rows.copy()
        timing = price_set.heading.timing or max(
            (column.terms.timing for column in price_set.lines), default=""
        )
        rows["timing"] = timing or rows["timing"]
        self._add_header_market(rows, price_set)
        if column := price_set.sides.get(ROW_SIDE):
            _add_line(rows, price_set, self._add_sides(rows, outcomes))
            self._resolve_team_totals(rows)
            rows = rows.assign(price=column.price_text, book=self._get_books(column, price_set))
            rows = rows.drop(columns=["direction", "market_line"])
            for side in ("home", "away"):  # the sides of one offer may spell a team differently
                spellings = rows[side].groupby(self._games.find_franchises(rows[side])).transform("first")
                rows[side] = spellings.fillna(rows[side])
            rows = join_outcomes(rows, self._context.sides)
        else:
            _add_line(rows, price_set)
            self._resolve_team_totals(rows)
            sides = ("home", "away", "draw") if price_set.is_between_teams else ("over", "under", "draw")
            rows["first_side"] = sides[0]
            for slot, side in zip(SLOTS, sides, strict=True):
                column = price_set.sides.get(side)
                rows[slot] = column.price_text if column else ""
                rows[f"{slot}_book"] = self._get_books(column, price_set) if column else ""
            rows["book"] = rows["first_book"].where(
                rows["first"].ne("") | rows["second_book"].eq(""), rows["second_book"]
            )
        _mark_contracts(rows)
        self._infer_market(rows, price_set, handicaps)
        self._describe_price_set(price_set, rows, timing)
        return rows

    def _add_header_market(self, rows: pd.DataFrame, price_set: PriceSet) -> None:
        """Merge the market in a set's headers into `market`, which stays "" if nothing names one."""
        column = next(iter(price_set.sides.values()))
        line_markets = {each.heading.market for each in price_set.lines} - {""}
        if price_set.heading.market:
            stated = pd.Series(price_set.heading.market, rows.index)
            if price_set.heading.market == "moneyline":  # many files call any American price a moneyline
                stated = stated.mask(rows["market"].isin(self._context.list_markets("is_between_teams")), "")
            merge_market(rows, stated, column.name, self._context)
        elif len(line_markets) == 1:
            market = line_markets.pop()
            if not price_set.is_generic or self._context.markets[market].is_player_prop:
                rows["market"] = rows["market"].replace("", market)
        rows["is_full_time"] |= column.terms.has_any("full_time")

    def _find_team_sides(self, rows: pd.DataFrame, names: pd.Series) -> pd.Series:
        """Return the side that each of `names` spells, as a word or as one of its row's teams, or NaN."""
        sides = names.map({name: _SIDES.get(normalize_name(name)) for name in names.unique()}).astype("str")
        teams = self._games.find_franchises(names)
        for side in ("home", "away"):
            is_side = teams.eq(self._games.find_franchises(rows[side])) | (
                names.eq(rows[side]) & names.ne("")
            )
            sides = sides.mask(is_side, side)
        return sides

    def _add_sides(self, rows: pd.DataFrame, outcomes: Column | None) -> pd.Series:
        """Add each row's `side`, and return the lines in `outcomes`. Without them, the market must imply a side."""
        cells = outcomes.cells if outcomes else pd.Series("", rows.index, dtype="str")
        codes, values = pd.factorize(cells)
        parsed = pd.DataFrame(list(map(_parse_outcome, values))).iloc[codes].set_axis(rows.index)
        words = parsed["name"].map({name: normalize_name(name) for name in parsed["name"].unique()})
        sides = self._find_team_sides(rows, parsed["name"])
        for name in set(rows["market"].unique()) - {""}:
            market = self._context.markets[name]
            sides = sides.mask(rows["market"].eq(name) & words.isin(market.sides), words)
            if market.is_player_prop:
                sides = sides.mask(rows["market"].eq(name) & words.isin(_ANSWERS), words.map(_ANSWERS))

        # The words before "over" must be the row's player, or else one of its teams, which makes it a team total.
        has_team = parsed["team"].ne("") & ~cells.eq(rows["player"]) & ~parsed["team"].eq(rows["player"])
        if has_team.any():
            team_sides = self._find_team_sides(rows, parsed["team"])
            has_other_team = rows["team"].ne("") & self._find_team_sides(rows, rows["team"]).ne(team_sides)
            sides = sides.mask(has_team & (~team_sides.isin(["home", "away"]) | has_other_team))
            team_totals = {market.team: name for name, market in self._context.markets.items() if market.team}
            rows["market"] = rows["market"].mask(has_team & rows["needs_team"], "")
            rows["needs_team"] &= ~has_team
            stated = team_sides.map(team_totals).where(has_team).fillna("")
            merge_market(rows, stated, outcomes.name if outcomes else "", self._context)

        is_implied = (cells.eq("") | cells.eq(rows["player"])) & rows["direction"].ne("")
        rows["side"] = sides.mask(is_implied, rows["direction"]).fillna("")
        reject_rows(rows, rows["side"].eq("") & cells.eq(""), "the row does not say which side it prices")
        reject_rows(
            rows, rows["side"].eq(""), quote_cells(cells) + " is neither team, nor draw, over or under"
        )
        return parsed["line"]

    def _resolve_team_totals(self, rows: pd.DataFrame) -> None:
        """Assign a market such as "team total", which is parsed as the home team's, to the row's own team."""
        if rows["needs_team"].any():
            sides = self._find_team_sides(rows, rows["team"])
            problem = "the row does not say whose total it is"
            reject_rows(rows, rows["needs_team"] & ~sides.isin(["home", "away"]), problem)
            self._context.mirror_markets(rows, rows["needs_team"] & sides.eq("away"))

    def _infer_market(
        self, rows: pd.DataFrame, price_set: PriceSet, handicaps: Sequence[NumericColumn]
    ) -> None:
        """Infer each `market` that nothing names, and reject the rows that contradict their market."""
        is_unnamed = rows["market"].eq("")
        is_on_teams = rows["first_side"].eq("home")
        reject_rows(rows, is_unnamed & ~is_on_teams & self._has_players, _NO_MARKET)
        reject_rows(rows, is_unnamed & ~is_on_teams & rows["team"].ne(""), _AMBIGUOUS_TOTAL)

        has_handicap = is_unnamed & is_on_teams
        if price_set.is_generic and has_handicap.any():
            has_handicap &= _detect_puck_lines(rows, has_handicap, price_set, handicaps)
        conditions = {
            "other": rows["is_unsupported"] | (~is_on_teams & self._has_players),
            "total": ~is_on_teams,
            "puck_line": has_handicap,
        }
        inferred = np.select(list(conditions.values()), list(conditions), "moneyline")
        rows["market"] = rows["market"].mask(is_unnamed, inferred)

        first_sides = rows["market"].map({name: sides[0] for name, sides in self._context.sides.items()})
        reject_rows(
            rows, first_sides.ne(rows["first_side"]), "these sides are not those of " + rows["market"]
        )
        has_no_player = rows["player"].eq("") & rows["player_code"].eq("")
        reject_rows(rows, rows["needs_player"] & has_no_player, "no player is named")
        has_line = rows["market"].isin(self._context.list_markets("has_line"))
        reject_rows(rows, rows["is_full_time"] & has_line, _AMBIGUOUS_FULL_TIME)

    def _describe_price_set(self, price_set: PriceSet, rows: pd.DataFrame, timing: str) -> None:
        """Set the roles of a set's columns to descriptions such as "pinnacle close moneyline: home price"."""
        is_read = rows["reason"].eq("") & (rows["first"].ne("") | rows["second"].ne(""))
        markets = rows["market"].mask(rows["market"].eq("moneyline") & rows["draw"].ne(""), "three_way")
        names = (markets[is_read] if is_read.any() else markets).unique()
        subject = " ".join(filter(None, [price_set.heading.book, timing, ", ".join(names)]))
        for side, column in price_set.sides.items():
            column.source.role = f"{subject}: {side} price" if side else f"{subject}: price"
        with_lines = ", ".join(
            name for name in names if name in ("other", *self._context.list_markets("has_line"))
        )
        for column in price_set.lines:
            if with_lines:
                column.source.role = f"{column.terms.timing} {with_lines}: line".strip()
            elif column.source.role == "price":
                column.source.role = ""


def _parse_outcome(text: str) -> _Outcome:
    if re.fullmatch(r"\d\d?\+", text):
        return _Outcome("over", parse_line(text))
    name, line = text, np.nan
    if match := _NAME_AND_LINE.fullmatch(text):
        name, line = match["name"], parse_line(match["line"])
    if match := _TEAM_AND_DIRECTION.fullmatch(name):
        return _Outcome(match["name"], line, match["team"])
    return _Outcome(name, line)


def _add_line(rows: pd.DataFrame, price_set: PriceSet, *other_lines: pd.Series) -> None:
    """Set `line` from every source that states it, and reject the rows where they differ.

    A handicap is the home team's, unless the set has a row for each side.
    """

    def get_sign(column: NumericColumn) -> int:
        return -1 if column.terms.side == "away" and price_set.is_between_teams else 1

    lines = [rows["market_line"], *other_lines, pd.Series(price_set.heading.line, rows.index, dtype=float)]
    lines += [column.map_values(parse_line).astype(float) * get_sign(column) for column in price_set.lines]
    for column in price_set.sides.values():
        if column.has_inline_lines:
            inline = column.map_values(lambda value: parse_line(split_line_and_price(value)[0]))
            lines.append(inline.astype(float) * get_sign(column))
    highest = np.fmax.reduce(lines)
    reject_rows(rows, highest > np.fmin.reduce(lines), LINE_CONFLICT)
    rows["line"] = highest + 0.0  # turns -0 into 0


def _mark_contracts(rows: pd.DataFrame) -> None:
    """Rewrite the contract prices among `SLOTS` in the form `48c`, and reject the rows with ambiguous ones."""
    opposites = {"first": "second", "second": "first", "draw": "first"}
    prices = pd.concat(
        pd.DataFrame(
            {
                "text": rows[slot],
                "book": rows[f"{slot}_book"],
                "may_be_long_shot": ~(parse_prices(rows[opposites[slot]]) > _HEAVY_FAVOURITE_PRICE),
            }
        )
        for slot in SLOTS
    )
    texts, is_ambiguous = (each.to_numpy().reshape(len(SLOTS), -1) for each in mark_contract_prices(prices))
    for index, slot in enumerate(SLOTS):
        reject_rows(rows, is_ambiguous[index], quote_cells(rows[slot]) + f" {AMBIGUOUS_PRICE}")
        rows[slot] = pd.array(texts[index], dtype="str")


def _is_implied_close(price_set: PriceSet, sets: Sequence[PriceSet]) -> bool:
    """Return whether a sheet's opening lines show that a set without a timing is the close, as in `ML Open, ML`."""
    if any(_CURRENT_PRICE.search(column.label) for column in price_set.sides.values()):
        return False
    has_close = any(
        other.heading == price_set.heading._replace(timing="close")
        and other.sides.keys() == price_set.sides.keys()
        for other in sets
    )
    return not has_close and any(other.heading.timing == "open" for other in sets)


def _is_unused_handicap(column: NumericColumn) -> bool:
    return not column.source.role and column.compute_share(lambda value: abs(parse_line(value)) == 1.5) > 0.8


def _detect_puck_lines(
    rows: pd.DataFrame, is_undecided: pd.Series, price_set: PriceSet, handicaps: Sequence[NumericColumn]
) -> pd.Series:
    """Mark the generic prices that are for the handicap beside them, which many files also put beside moneylines.

    The rows in `is_undecided` are judged together, and are rejected if their numbers are inconclusive.
    `handicaps` are unused columns that look like puck lines.
    """
    lines = rows["line"]
    uses_unknown_column = bool(handicaps) and not lines.abs().between(0.5, _MAX_HANDICAP).any()
    if uses_unknown_column:
        sign = -1 if handicaps[0].terms.side == "away" else 1
        lines = sign * handicaps[0].map_values(parse_line).astype(float).reindex(rows.index)
    has_handicap = is_undecided & lines.abs().between(0.5, _MAX_HANDICAP)
    if not has_handicap.any() or not (price_set.is_between_teams or uses_unknown_column):
        return has_handicap  # an outcome's row has a line only if its price is for that line

    p_home = pd.Series(devig(parse_prices(rows["first"]), parse_prices(rows["second"])), rows.index)
    is_sample = has_handicap & p_home.notna()
    underdog_share = ((p_home - 0.5) * lines > 0)[is_sample].mean()
    if underdog_share >= _MIN_PUCK_LINE_UNDERDOG_SHARE and not uses_unknown_column:
        return has_handicap
    if not (underdog_share <= _MAX_MONEYLINE_UNDERDOG_SHARE and is_sample.sum() >= _MIN_MONEYLINE_GAMES):
        reject_rows(rows, is_sample, _AMBIGUOUS_MARKET)
    return pd.Series(False, rows.index)


def _drop_blank_offers(offers: pd.DataFrame) -> pd.DataFrame:
    """Drop the offers without a price. A row that has no price at all keeps one, so that it is reported."""
    is_blank = offers["first"].eq("") & offers["second"].eq("")
    has_no_price = is_blank.groupby(level=0).transform("all")
    return offers[~is_blank | (has_no_price & ~offers.index.duplicated())]
