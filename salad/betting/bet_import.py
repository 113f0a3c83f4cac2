"""Merges imported sheets into the stored bets: each row is a duplicate, a correction or a new bet.

A file with the same name may be the next period's export. So an import never removes a stored bet, and without a
ticket id it updates one only if the row can be nothing else.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from difflib import SequenceMatcher
from functools import lru_cache
from operator import ne
from pathlib import Path

import pandas as pd

from salad.betting.bets import MISMATCH_PREFIX, BetsDocument, build_listing, edit_bets
from salad.config.settings import load_settings
from salad.data.store import load_tables
from salad.importers.bets.bet import OTHER_MARKET, Bet, compute_placement_gap, convert_price_to_decimal
from salad.importers.bets.parser import BetParser
from salad.importers.bets.sheet import BetSheet, read_bet_sheet
from salad.tabular.columns import IGNORE, SheetOptions
from salad.tabular.datetimes import DateOrder
from salad.utils.errors import InputError
from salad.utils.text import normalize_name
from salad.utils.workspace import Home

type Key = Callable[[Bet], Hashable]

_MAX_COMPARED_LENGTH = 200  # format 1 truncated a bet's text to this
_MIN_SPELLING_SIMILARITY = 0.75
_MAX_PLACEMENT_GAP = timedelta(minutes=1)  # sources round a time differently
_MAX_LISTED_LINES = 20
_MAX_QUOTED_LENGTH = 110
_COMPARED_COLUMNS = ("date", "game_id", "bet", "price", "stake", "book", "result", "profit")
_normalize_book = lru_cache(maxsize=1_000)(normalize_name)
log = logging.getLogger("salad")


def import_bets(
    files: Path | str | Sequence[Path | str],
    home: Home = None,
    date_order: DateOrder | None = None,
    timezone: str | None = None,
    columns: Mapping[str, str] | None = None,
    dry_run: bool = False,
) -> pd.DataFrame:
    """Import your bets from spreadsheets or from trackers' exports.

    Importing a sheet again adds its new rows and updates corrected ones. The roles of its columns, and any unparsed
    or skipped rows, are logged.

    Parameters
    ----------
    files : str, pathlib.Path, or a sequence of them
        Delimited text, xlsx, xls or ods files, each with a date, the bet's text, a price and a stake.
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.
    date_order : {"day-first", "month-first"}, optional
        The order of ambiguous dates such as 01/02/2024.
    timezone : str, optional
        The time zone of times that name none, such as `ET` or `Europe/Helsinki`. The default is the workspace's.
    columns : mapping of str to str, optional
        The role of a header, as in `{"Einsatz": "stake"}`. It overrides the detected role.
    dry_run : bool, default False
        Return the same result, but store nothing.

    Returns
    -------
    pandas.DataFrame
        The new and updated bets, with the columns of `list_bets` and `change`: `new`, or the fields that changed.

    Examples
    --------
    >>> game_id = salad.load_tables().games["game_id"].iloc[-1]
    >>> sheet = pd.DataFrame({"game_id": [game_id], "bet": "over 6.5", "odds": -110, "stake": 10})
    >>> sheet.to_csv("bets.csv", index=False)
    >>> salad.import_bets("bets.csv")[["bet", "change"]].to_dict("records")
    [{'bet': 'Over 6.5', 'change': 'new'}]
    """
    options = SheetOptions.from_user(date_order, timezone, columns, load_settings(home).timezone)
    tables = load_tables(home)
    parser = BetParser(tables)
    paths = [files] if isinstance(files, Path | str) else files
    sheets = [read_bet_sheet(Path(path), parser, options) for path in paths]
    for sheet in sheets:
        if sheet.rejected_rows and not sheet.bets:
            raise InputError(
                f"{sheet.path} has no complete bet. Nothing was imported.{_format_rejected_rows(sheet)}"
            )
        _log_sheet(sheet)

    with edit_bets(home, dry_run) as document:
        bets = document.bets
        previous = {bet.id: bet for bet in bets}
        missing = []
        for sheet in sheets:
            missing += _merge_sheet(document, list(sheet.bets.values()))

    modified = [bet for bet in bets if bet != previous.get(bet.id)]
    listing = build_listing(modified, tables, home)
    changes = {bet.id: "new" for bet in modified if bet.id not in previous}
    if replaced := [previous[bet.id] for bet in modified if bet.id in previous]:
        changes |= _describe_changes(build_listing(replaced, tables, home), listing)
    listing["change"] = listing["id"].map(changes).astype("str")
    listing = listing.dropna(subset="change").reset_index(drop=True)
    _log_changes(listing, missing)
    return listing


def _merge_sheet(document: BetsDocument, rows: Sequence[Bet]) -> list[Bet]:
    """Update `document` with a sheet's rows, and return the bets that came from it and are no longer in it."""
    bets = document.bets
    pairing = _Pairing(bets, rows)
    _pair_same_bets(pairing)
    earlier_versions = _find_earlier_versions(pairing, bets, rows)
    if earlier_versions and pairing.rows:
        _pair_corrections(pairing, earlier_versions, rows)

    for index, stored in enumerate(bets):
        if row := pairing.rows_by_id.get(stored.id):
            bets[index] = _update_bet(stored, row)
    document.append_bets(pairing.rows)
    return [bet for bet in earlier_versions if bet.id not in pairing.rows_by_id]


class _Pairing:
    """The unmatched stored bets, the unmatched rows, and the matched rows by bet id."""

    def __init__(self, stored: Iterable[Bet], rows: Iterable[Bet]) -> None:
        self.stored = list(stored)
        self.rows = list(rows)
        self.rows_by_id: dict[int, Bet] = {}

    def pair_by_key(self, key: Key, accepts: Callable[[Bet, Bet], object] = lambda stored, row: True) -> None:
        """Pair each row with the first stored bet that has its key, unless that is None, and that `accepts` allows."""
        candidates: dict[Hashable, dict[int, Bet]] = defaultdict(dict)
        for bet in self.stored if self.rows else ():
            candidates[key(bet)][bet.id] = bet
        candidates.pop(None, None)
        for row in self.rows if candidates else ():
            same_key = candidates.get(key(row), {})
            matches = (bet for bet in same_key.values() if _may_be_same(bet, row) and accepts(bet, row))
            if match := next(matches, None):
                row.id = same_key.pop(match.id).id
                self.rows_by_id[row.id] = row
        self.stored = [bet for bet in self.stored if bet.id not in self.rows_by_id]
        self.rows = [row for row in self.rows if not row.id]


def _may_be_same(stored: Bet, row: Bet) -> bool:
    """Return false if two bets have different tickets or, without tickets, were placed at different times."""
    if stored.ticket and row.ticket:
        return stored.ticket == row.ticket
    return (compute_placement_gap(stored, row) or timedelta()) <= _MAX_PLACEMENT_GAP


def _pair_same_bets(pairing: _Pairing) -> None:
    """Pair the rows with the bets that they repeat, wherever those came from."""
    pairing.pair_by_key(lambda bet: (bet.ticket, _get_book_key(bet), bet.written) if bet.ticket else None)
    pairing.pair_by_key(lambda bet: (bet.ticket, _get_book_key(bet), bet.date) if bet.ticket else None)
    pairing.pair_by_key(lambda bet: (_get_selection_key(bet), _get_amounts_key(bet), _get_book_key(bet)))
    pairing.pair_by_key(
        lambda bet: (_get_text_key(bet), _get_amounts_key(bet), _get_book_key(bet)), _is_reinterpreted
    )
    pairing.pair_by_key(
        lambda bet: (_get_selection_key(bet), _get_amounts_key(bet)),
        lambda stored, row: not (stored.book and row.book),
    )


def _is_reinterpreted(stored: Bet, row: Bet) -> bool:
    """Return whether two bets with the same text are one row that was parsed differently, as with another option."""
    if not (_is_unparsed(stored) or _is_unparsed(row)):
        return stored.game_id == row.game_id and (stored.market, row.market) == ("moneyline", "three_way")
    if stored.date == row.date or compute_placement_gap(stored, row) == timedelta():
        return True
    # A time zone moves the date by a day at most.
    is_resolved = stored.sheet == row.sheet and not _is_unparsed(row)
    return is_resolved and abs(stored.date - row.date) <= timedelta(days=1)


def _find_earlier_versions(pairing: _Pairing, bets: Sequence[Bet], rows: Sequence[Bet]) -> list[Bet]:
    """Return the bets that came from this sheet before: from its path, or from a sheet that it mostly repeats."""
    sizes = Counter(bet.sheet for bet in bets)
    repeated = Counter(bet.sheet for bet in bets if bet.id in pairing.rows_by_id)
    paths = {path for path in repeated if path and 2 * repeated[path] > sizes[path]}
    paths |= {row.sheet for row in rows[:1]}
    return [bet for bet in bets if bet.sheet in paths]


def _pair_corrections(pairing: _Pairing, earlier_versions: Sequence[Bet], rows: Sequence[Bet]) -> None:
    """Pair the rows that correct the spelling, or else one of the price, stake and book, of this sheet's bets."""
    neighbours = _find_neighbours(earlier_versions, pairing) | _find_neighbours(rows, pairing)

    def is_correction(stored: Bet, row: Bet) -> bool:
        fields = [(*_get_amounts_key(bet), _get_book_key(bet)) for bet in (stored, row)]
        has_same_position = neighbours[id(stored)] == neighbours[id(row)] != (0, 0)
        is_same_row = has_same_position or compute_placement_gap(stored, row) == timedelta()
        return is_same_row and sum(map(ne, *fields, strict=True)) == 1

    pairing.stored = [bet for bet in pairing.stored if id(bet) in neighbours]
    pairing.pair_by_key(_get_selection_key, is_correction)
    pairing.pair_by_key(lambda bet: (bet.date, _get_amounts_key(bet), _get_book_key(bet)), _is_respelled)


def _is_respelled(stored: Bet, row: Bet) -> bool:
    """Return whether `row` is the unparsed `stored` with a misspelt word corrected."""
    if not _is_unparsed(stored) or _is_unparsed(row):
        return False
    old, new = _get_text_key(stored).split(), _get_text_key(row).split()
    changes = [words for words in zip(old, new, strict=False) if words[0] != words[1]]
    is_one_word = len(old) == len(new) and len(changes) == 1
    return is_one_word and SequenceMatcher(None, *changes[0]).ratio() >= _MIN_SPELLING_SIMILARITY


def _find_neighbours(bets: Sequence[Bet], pairing: _Pairing) -> dict[int, tuple[int, int]]:
    """Map the `id()` of each of `bets` to the bet ids of the nearest paired bets before and after it, or 0."""
    paired_ids = [bet.id if bet.id in pairing.rows_by_id else 0 for bet in bets]
    before = _forward_fill_ids(paired_ids)
    after = _forward_fill_ids(paired_ids[::-1])[::-1]
    return dict(zip(map(id, bets), zip(before, after, strict=True), strict=True))


def _forward_fill_ids(bet_ids: list[int]) -> list[int]:
    """Replace each 0 in `bet_ids` with the nearest nonzero id before it."""
    last_id = 0
    return [last_id := bet_id or last_id for bet_id in bet_ids]


def _update_bet(stored: Bet, row: Bet) -> Bet:
    """Return `stored` updated from `row`. A row from another sheet may add fields, but never clears any."""
    bet = replace(
        row, added_utc=stored.added_utc, book=row.book or stored.book, sheet=stored.sheet or row.sheet
    )
    if row.sheet != stored.sheet and row.bet == stored.bet:
        bet.written = stored.written or row.written
        bet.ticket = stored.ticket or row.ticket
        bet.placed = stored.placed or row.placed
        bet.live |= stored.live
        bet.free |= stored.free
        if _is_unparsed(stored) and _is_unparsed(row) and stored.written:
            bet.doubt = stored.doubt
        if row.sheet_result is None or (row.sheet_result == stored.sheet_result and row.sheet_profit is None):
            bet.sheet_result = stored.sheet_result
            bet.sheet_profit = stored.sheet_profit
    has_new_result = bet.sheet_result and (bet.sheet_result, bet.sheet_profit) != (
        stored.sheet_result,
        stored.sheet_profit,
    )
    if not has_new_result:
        bet.result = stored.result
        bet.profit = stored.profit
    return bet


def _is_unparsed(bet: Bet) -> bool:
    return bet.market == OTHER_MARKET


def _get_text_key(bet: Bet) -> str:
    words = bet.bet if _is_unparsed(bet) else bet.written or bet.bet
    return words[:_MAX_COMPARED_LENGTH].casefold()


def _get_selection_key(bet: Bet) -> Hashable:
    if _is_unparsed(bet):
        return bet.date, _get_text_key(bet)
    return bet.game_id, bet.market, bet.player_id, bet.line, bet.side


def _get_amounts_key(bet: Bet) -> tuple[float | None, float]:
    """Return a bet's price and stake, rounded as trackers round them, so that -110 is 1.91."""
    return bet.price and round(convert_price_to_decimal(bet.price), 2), round(bet.stake, 2)


def _get_book_key(bet: Bet) -> str:
    return _normalize_book(bet.book)


def _format_list(lines: Sequence[str]) -> str:
    """Return the first `_MAX_LISTED_LINES` of `lines`, indented, with a count of the rest."""
    shown = list(lines[:_MAX_LISTED_LINES])
    if len(lines) > len(shown):
        shown.append(f"and {len(lines) - len(shown):,} more")
    return "".join(f"\n  {line}" for line in shown)


def _log_sheet(sheet: BetSheet) -> None:
    """Log each column's role, an example of each market, and the unparsed and skipped rows."""
    log.info("%s: %s", sheet.path, _describe_columns(sheet))
    rows_by_kind = defaultdict(list)
    unparsed = []
    for row, bet in sheet.bets.items():
        if bet.market == OTHER_MARKET:
            unparsed.append(f"row {row}, {_quote_text(bet.bet)}: {bet.doubt}")
        else:
            rows_by_kind[f"live {bet.market}" if bet.live else bet.market].append(row)
    for kind, rows in rows_by_kind.items():
        bet = sheet.bets[rows[0]]
        price = _format_value("price", bet.price)
        example = f"row {rows[0]}, {_quote_text(bet.written)}, is {bet.bet} at {price} on {bet.date}"
        log.info("Parsed as %s: %d. For example, %s.", kind, len(rows), example)
    if unparsed:
        log.warning(
            "Stored unparsed, for you or the sheet to settle: %d.%s", len(unparsed), _format_list(unparsed)
        )
    if sheet.other_leagues:
        counts = [
            f"{_quote_text(league)} {count}"
            for league, count in sheet.other_leagues.most_common(_MAX_LISTED_LINES)
        ]
        log.warning("Skipped other leagues' bets: %d (%s).", sheet.other_leagues.total(), ", ".join(counts))
    if sheet.rejected_rows:
        log.warning("Skipped incomplete rows: %d.%s", len(sheet.rejected_rows), _format_rejected_rows(sheet))


def _format_rejected_rows(sheet: BetSheet) -> str:
    """Return the skipped rows with their reasons, as a list for a message."""
    return _format_list([f"row {row}: {reason}" for row, reason in sheet.rejected_rows.items()])


def _describe_changes(before: pd.DataFrame, after: pd.DataFrame) -> dict[int, str]:
    """Return a description of the differences between two listings, by bet id."""
    old = before.set_index("id")[list(_COMPARED_COLUMNS)]
    new = after.set_index("id").loc[old.index, list(_COMPARED_COLUMNS)]
    differences = defaultdict(list)
    for name in _COMPARED_COLUMNS:
        if old[name].dtype.kind == "f":
            differs = (old[name] - new[name]).abs().gt(0.005)
        else:
            differs = old[name].ne(new[name]).fillna(False) & old[name].notna()
        differs |= old[name].isna() != new[name].isna()
        for number, old_value, new_value in zip(
            old.index[differs], old[name][differs], new[name][differs], strict=True
        ):
            differences[number].append(
                f"{name} {_format_value(name, old_value)} to {_format_value(name, new_value)}"
            )
    return {number: ", ".join(texts) for number, texts in differences.items()}


def _log_changes(bets: pd.DataFrame, missing: Sequence[Bet]) -> None:
    """Log the updated bets, those whose result contradicts the score, and those that are `missing` from the sheet."""
    updated = bets[bets["change"] != "new"]
    if len(updated):
        log.warning("Updated: %d.%s", len(updated), _format_bets(updated, "change"))
    disputed = bets[bets["note"].str.contains(MISMATCH_PREFIX)]
    if len(disputed):
        heading = "The sheet and Salad disagree, so the sheet's result and profit are used"
        log.warning("%s: %d.%s", heading, len(disputed), _format_bets(disputed, "note"))
    if missing:
        lines = [f"bet {bet.id}, {_quote_text(bet.bet)} on {bet.date}" for bet in missing]
        heading = "No longer in the sheet, but kept until `salad bets remove ID...`"
        log.warning("%s: %d.%s", heading, len(missing), _format_list(lines))


def _format_bets(bets: pd.DataFrame, column: str) -> str:
    rows = bets[["id", "bet", "result", column]].to_numpy().tolist()
    return _format_list(
        [f"bet {number}, {_quote_text(label)}, {result}: {text}" for number, label, result, text in rows]
    )


def _describe_columns(sheet: BetSheet) -> str:
    names_by_role = defaultdict(list)
    for column in sheet.columns:
        names_by_role[column.role or IGNORE].append(_quote_text(column.name))
    unused = names_by_role.pop(IGNORE, [])
    used = [f"{role} from {' and '.join(names)}" for role, names in names_by_role.items()]
    return f"{', '.join(used)}." + (f" Not used: {', '.join(unused)}." if unused else "")


def _quote_text(text: str) -> str:
    """Return `text` truncated and quoted, with control characters escaped."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else f"{text[:_MAX_QUOTED_LENGTH]}...")


def _format_value(name: str, value: object) -> str:
    if pd.isna(value):
        return "none"
    if isinstance(value, str):
        return _quote_text(value)
    return format(
        value, {"date": "%Y-%m-%d", "price": "+.0f", "stake": ".2f", "profit": "+.2f"}.get(name, "")
    )
