"""The user's own bets: stores them in `bets.json`, and adds, lists, settles and removes them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import MISSING, fields
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy.special import logit

from salad.betting.settlement import SETTLED_COLUMNS, compute_profits, settle_bets
from salad.config.settings import load_settings
from salad.data.migrations import upgrade_bets
from salad.data.odds.consensus import get_price_kinds
from salad.data.odds.fees import compute_fee_amounts, compute_net_decimals
from salad.data.odds.prices import to_decimal
from salad.data.schemas import GAME_MARKET
from salad.data.store import load_tables, resolve_day
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.hockey.calendar import Day
from salad.importers.bets.bet import (
    MAX_STAKE,
    OTHER_MARKET,
    Bet,
    BetParseError,
    parse_status,
)
from salad.importers.bets.parser import (
    MAX_BET_LENGTH,
    MAX_GAME_DURATION,
    BetParser,
    BetText,
    GameHint,
    build_unparsed_bet,
)
from salad.importers.bets.prices import parse_price_column
from salad.tabular.datetimes import convert_to_utc
from salad.tabular.matching import PUCK_DROP_DELAY
from salad.tabular.numbers import Notation
from salad.utils.errors import InputError
from salad.utils.workspace import DocumentSchema, Home, Workspace, read_document, write_document

FORMAT_VERSION = 3
_FILE_NAME = "bets.json"
_FIELD_DEFAULTS = {field.name: field.default for field in fields(Bet)} | {"id": MISSING}
MISMATCH_PREFIX = "Salad has"
"""The prefix of the note on a bet whose given result or profit differs from the computed one."""
_FRAME_DTYPES = {
    "id": "int64",
    "date": "datetime64[us]",
    "game_id": "Int64",
    "bet": "str",
    "market": "str",
    "line": float,
    "side": "str",
    "player_id": "Int64",
    "price": float,
    "stake": float,
    "book": "str",
    "live": bool,
    "free": bool,
    "result": "str",
    "profit": float,
    "sheet_result": "str",
    "sheet_profit": float,
    "doubt": "str",
    "placed": object,
    "added_utc": "str",
}
_PARTIAL_RESULTS = ("cashed out", "half won", "half lost")
_PROFIT_TOLERANCE = 0.011  # of the stake, since trackers give a decimal price to two places
_CENT = 0.01
_MAX_PREGAME_LOGIT_GAP = 0.7  # between a bet's price and the close, about the effect of one goal


class BetsDocument(DocumentSchema):
    """The contents of `bets.json`."""

    newest_format = FORMAT_VERSION
    bets: list[Bet]
    """In insertion order."""
    last_id: int = 0
    """The highest id ever issued, so that a removed bet's id is not reused. Formats 1 and 2 lack it."""

    def model_post_init(self, context: object) -> None:
        self.last_id = max([self.last_id, *(bet.id for bet in self.bets)])

    def append_bets(self, new_bets: Iterable[Bet]) -> None:
        """Append `new_bets`, and set their `id` and `added_utc`."""
        now = calendar.now().isoformat()
        for bet in new_bets:
            self.last_id += 1
            bet.id = self.last_id
            bet.added_utc = now
            self.bets.append(bet)

    def get_bet(self, bet_id: int) -> Bet:
        """Return the bet with `bet_id`, or raise `InputError`."""
        for bet in self.bets:
            if bet.id == bet_id:
                return bet
        state = "was removed" if 0 < bet_id <= self.last_id else "does not exist"
        raise InputError(f"There is no bet {bet_id}: it {state}. `salad bets list` gives the ids.")


def add_bet(
    bet: str,
    price: float | str,
    stake: float,
    day: Day = None,
    book: str = "",
    other: bool = False,
    home: Home = None,
    game_id: int | None = None,
) -> pd.DataFrame:
    """Store one bet that you placed.

    Parameters
    ----------
    bet : str
        The selection, such as `TOR -1.5` or `Matthews over 3.5 shots`.
    price : float or str
        An American, decimal, fractional or contract price, such as `"+120"`, `1.85`, `"6/5"` or `"48c"`.
    stake : float
        The amount risked.
    day : str or datetime.date, optional
        The date of the game. The default is today.
    book : str, optional
        The book that took the bet.
    other : bool, default False
        Store `bet` unparsed, for `settle_bet`. Otherwise text that cannot be fully parsed raises `SaladError`.
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.
    game_id : int, optional
        The game, instead of `day`. `bet` then needs no team, as in `over 6.5`.

    Returns
    -------
    pandas.DataFrame
        One row, with the columns of `list_bets`.

    Examples
    --------
    >>> game_id = salad.load_tables().games["game_id"].iloc[-1]
    >>> salad.add_bet("over 6.5", price=-110, stake=10, game_id=game_id)["bet"].tolist()
    ['Over 6.5']
    """
    text = bet.strip()
    if not 0 < len(text) <= MAX_BET_LENGTH:
        raise InputError(f"A bet has from 1 to {MAX_BET_LENGTH} characters, and this one has {len(text):,}.")
    if not 0 < stake < MAX_STAKE:
        raise InputError(f"The stake must be an amount above 0, not {stake:g}.")

    tables = load_tables(home)
    parser = BetParser(tables)
    if game_id is None:
        hint = GameHint(resolve_day(tables, day).date())
    elif game := parser.games.games_by_id.get(game_id):
        hint = GameHint(game.date, game.game_id)
    else:
        raise InputError(f"There is no game {game_id} in the workspace.")

    try:
        selection = None if other else parser.parse(BetText((text,)), hint)
        # The number 150.0 is +150, but the text 151.00 may be a decimal price.
        notation: Notation | None = None if isinstance(price, str) else "american"
        (american,) = parse_price_column([str(price).strip()], [book], [selection], notation)
        if isinstance(american, str):
            raise InputError(f"{american}. Prices look like +120, -135, 1.85, 6/5 or 48c.")
        if selection:
            new_bet = selection.build_bet(text, american, float(stake), book)
        else:
            new_bet = build_unparsed_bet(text, hint, american, float(stake), book)
    except BetParseError as error:
        advice = "Correct it or its date. `salad bets add --other` stores it unparsed, for you to settle."
        raise InputError(f"Salad cannot read {text!r}: {error}. {advice}") from None
    with edit_bets(home) as document:
        document.append_bets([new_bet])
    return build_listing([new_bet], tables, home)


def list_bets(home: Home = None) -> pd.DataFrame:
    """List your bets by date, settled from the stored results.

    Parameters
    ----------
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.

    Returns
    -------
    pandas.DataFrame
        One row per bet: `id`, `date`, `game_id`, `home`, `away`, `bet`, `market`, `line` (a handicap is the home
        team's), `side`, `price` (American), `decimal`, `book`, `stake`, `result`, `profit` (after fees), `clv`
        (closing-line value), `player_id` and `note`.

    Examples
    --------
    >>> _ = salad.add_bet("Cup winner", price="+900", stake=10, other=True)
    >>> salad.list_bets()[["bet", "result"]].to_dict("records")
    [{'bet': 'Cup winner', 'result': 'open'}]
    """
    tables = load_tables(home)
    return build_listing(_read_bets(Workspace.from_home(home)).bets, tables, home)


def settle_bet(number: int, result: str, home: Home = None, profit: float | None = None) -> pd.DataFrame:
    """Set a bet's result manually.

    Parameters
    ----------
    number : int
        The bet's `id` in `list_bets`.
    result : str
        `won`, `lost`, `push`, `void`, `half won`, `half lost` or `cashed out`. `open` clears any given result.
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.
    profit : float, optional
        The profit, if it does not follow from the price. A cash-out requires it.

    Returns
    -------
    pandas.DataFrame
        One row, with the columns of `list_bets`.

    Examples
    --------
    >>> bet = salad.add_bet("Cup winner", price="+900", stake=10, other=True)
    >>> salad.settle_bet(bet["id"].item(), "won")["profit"].tolist()
    [90.0]
    """
    status = parse_status(result.strip() or "open")
    if status is None or status == "settled":
        choices = "won, lost, push, void, half won, half lost, cashed out or open"
        raise InputError(f"The result is '{result[:40]}' but must be {choices}.")
    if status == "cashed out" and profit is None:
        raise InputError("A cash-out needs its profit, as in --profit -2.50.")
    if profit is not None and (status == "open" or not math.isfinite(profit)):
        raise InputError("A profit must be a number, and an open bet has none.")

    tables = load_tables(home)
    with edit_bets(home) as document:
        bet = document.get_bet(number)
        if bet.price is None and profit is None:
            raise InputError(f"Bet {number} has no price, so its result needs --profit.")
        bet.result = None if status == "open" else status
        bet.profit = profit
        if status == "open":
            bet.sheet_result = None
            bet.sheet_profit = None
    return build_listing([bet], tables, home)


def remove_bet(number: int | Sequence[int], home: Home = None) -> None:
    """Delete one or more of your bets.

    Parameters
    ----------
    number : int or sequence of int
        The bets' `id` values in `list_bets`. If any is unknown, nothing is deleted.
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.

    Examples
    --------
    >>> bet = salad.add_bet("Cup winner", price="+900", stake=10, other=True)
    >>> salad.remove_bet(bet["id"].item())
    >>> len(salad.list_bets())
    0
    """
    bet_ids = number if isinstance(number, Sequence) else [number]
    load_tables(home)  # raises unless `home` is a workspace
    with edit_bets(home) as document:
        removed_ids = {document.get_bet(bet_id).id for bet_id in bet_ids}
        document.bets = [bet for bet in document.bets if bet.id not in removed_ids]


def load_stored_bets(workspace: Workspace) -> pd.DataFrame:
    """Return the stored bets as a frame, without settling them."""
    return build_bet_frame(_read_bets(workspace).bets)


def _read_bets(workspace: Workspace) -> BetsDocument:
    path = workspace.root / _FILE_NAME
    if not path.exists():
        return BetsDocument(bets=[])
    return BetsDocument.model_validate(read_document(path, BetsDocument, upgrade_bets))


@contextmanager
def edit_bets(home: Home, dry_run: bool = False) -> Iterator[BetsDocument]:
    """Yield the stored bets under a lock, and write them back on a normal exit unless `dry_run` is true."""
    workspace = Workspace.from_home(home)
    with workspace.lock("bets"):
        document = _read_bets(workspace)
        yield document
        if not dry_run:
            content = {"last_id": document.last_id, "bets": list(map(_serialize_bet, document.bets))}
            write_document(workspace.root / _FILE_NAME, content, FORMAT_VERSION)


def _serialize_bet(bet: Bet) -> dict[str, object]:
    return {
        name: value for name, default in _FIELD_DEFAULTS.items() if (value := getattr(bet, name)) != default
    }


def build_bet_frame(bets: Sequence[Bet]) -> pd.DataFrame:
    """Return one row per bet, with its stored fields."""
    rows = list(map(attrgetter(*_FRAME_DTYPES), bets))
    return pd.DataFrame(rows, columns=list(_FRAME_DTYPES), dtype=object).astype(_FRAME_DTYPES)


def build_listing(bets: Sequence[Bet], tables: Tables, home: Home) -> pd.DataFrame:
    """Return `bets` by date, settled. The user's result overrides the sheet's, which overrides the computed one."""
    stored = build_bet_frame(bets)
    stored["decimal"] = to_decimal(stored["price"])
    is_manual = stored["result"].notna()
    given_result = stored["result"].where(is_manual, stored["sheet_result"])
    given_profit = stored["profit"].where(is_manual, stored["sheet_profit"])

    fees = load_settings(home).fees
    by_score = _settle_by_score(stored, tables, fees)
    result = given_result.fillna(by_score["result"])
    gross_profit = _compute_implied_profits(stored, result)
    profit_by_price = gross_profit - compute_fee_amounts(stored, gross_profit, fees)
    profit = given_profit.fillna(profit_by_price)
    by_sign = np.select([profit > 0, profit < 0, profit == 0], ["won", "lost", "push"], "open")
    is_partial = result.isin(_PARTIAL_RESULTS)
    is_gross = (profit - gross_profit).abs() <= _PROFIT_TOLERANCE * stored["stake"] + _CENT

    notes = [
        result.where(is_partial, ""),
        _build_notes(stored["live"], "live"),
        _build_notes(stored["free"], "free bet"),
        _build_notes(given_profit.isna() & (profit < gross_profit), "after fees"),
        by_score["clv_note"],
        _describe_mismatches(
            stored["stake"], result, by_score["result"], profit.mask(is_gross), profit_by_price
        ),
        stored["doubt"],
    ]
    rows = zip(*(note.tolist() for note in notes), strict=True)
    listed = stored.assign(
        result=result.mask(is_partial, by_sign),
        profit=profit,
        clv=by_score["clv"],
        note=pd.array(["; ".join(filter(None, row)) for row in rows], dtype="str"),
    )
    listed = listed.merge(
        tables.calendar[["game_id", "home", "away"]].astype({"game_id": "Int64"}), how="left"
    )
    return listed.sort_values(["date", "id"], ignore_index=True)[["id", *SETTLED_COLUMNS, "note"]]


def _settle_by_score(stored: pd.DataFrame, tables: Tables, fees: Mapping[str, str]) -> pd.DataFrame:
    """Return the `result` that the stored games give each bet, its `clv`, and a `clv_note` that qualifies that."""
    bets = stored[stored["market"] != OTHER_MARKET].drop(columns="result").astype({"game_id": "int64"})
    starts = tables.calendar.set_index("game_id")["start_utc"].reindex(bets["game_id"]).set_axis(bets.index)
    times = _get_latest_placement_times(bets)
    is_pregame = times <= starts + PUCK_DROP_DELAY
    bets = bets.assign(issued_utc=times.where(times < starts), decimal=compute_net_decimals(bets, fees))
    prices = tables.read_prices(bets["game_id"])
    settled = settle_bets(bets, tables, prices)

    # A bet of unknown time is compared with untimed pre-game prices, if its market has no other kind.
    is_untimed = get_price_kinds(prices).eq("pregame")
    has_only_untimed = is_untimed.groupby([prices[name] for name in GAME_MARKET], dropna=False).transform(
        "all"
    )
    untimed = prices[has_only_untimed].assign(timing="close")
    lacks_close = settled["clv"].isna() & bets["issued_utc"].isna() & bets["game_id"].isin(untimed["game_id"])
    clv = settled["clv"]
    if lacks_close.any():
        clv = clv.fillna(settle_bets(bets[lacks_close], tables, untimed)["clv"])

    logit_gap = logit((1 + clv) / bets["decimal"]) - logit(1 / bets["decimal"])
    reasons = {
        "": bets["live"],
        "no CLV: logged during the game": ~is_pregame & (times < starts + MAX_GAME_DURATION),
        "no CLV: not a pre-game price": ~is_pregame & (logit_gap.abs() > _MAX_PREGAME_LOGIT_GAP),
    }
    notes = reasons | {"CLV against a pre-game price": lacks_close & clv.notna()}
    # Some books count a live handicap or total from the time of the bet, so only live winners are settled.
    depends_on_the_book = bets["live"] & bets["line"].notna()
    by_score = pd.DataFrame(
        {
            "result": settled["result"].mask(depends_on_the_book),
            "clv": clv.mask(np.logical_or.reduce(list(reasons.values()))),
            "clv_note": np.select(list(notes.values()), list(notes), ""),
        }
    )
    return by_score.reindex(stored.index).fillna({"result": "open", "clv_note": ""})


def _get_latest_placement_times(bets: pd.DataFrame) -> pd.Series:
    """Return the UTC time by which each bet was placed: that in its sheet, or else when it was logged."""
    added = pd.to_datetime(bets["added_utc"], format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    return convert_to_utc(bets["placed"], has_times=True).fillna(added)


def _compute_implied_profits(stored: pd.DataFrame, result: pd.Series) -> pd.Series:
    """Return the profit that each bet's price gives for a result. It is unknown for a cash-out."""
    is_half = result.isin(["half won", "half lost"])
    at_stake = stored["stake"].mask(is_half, stored["stake"] / 2)
    profit = compute_profits(stored.assign(stake=at_stake, result=result.str.removeprefix("half ")))
    return profit.mask(stored["free"] & (profit < 0), 0)


def _describe_mismatches(
    stake: pd.Series,
    result: pd.Series,
    result_by_score: pd.Series,
    profit: pd.Series,
    profit_by_price: pd.Series,
) -> pd.Series:
    """Return a note for each bet whose result is not the score's, or whose profit is not the price's."""
    are_both_returned = result.isin(["push", "void"]) & result_by_score.isin(["push", "void"])
    is_comparable = result_by_score.ne("open") & result.ne("cashed out") & ~are_both_returned
    has_other_result = is_comparable & result.ne(result_by_score)
    has_other_profit = (profit - profit_by_price).abs() > _PROFIT_TOLERANCE * stake + _CENT

    notes = _build_notes(has_other_profit, f"{MISMATCH_PREFIX} a profit of ")
    notes[has_other_profit] += profit_by_price[has_other_profit].map("{:+.2f}".format).astype("str")
    return notes.mask(has_other_result, f"{MISMATCH_PREFIX} it " + result_by_score)


def _build_notes(applies: pd.Series, note: str) -> pd.Series:
    return pd.Series(np.where(applies, note, ""), applies.index, dtype="str")
