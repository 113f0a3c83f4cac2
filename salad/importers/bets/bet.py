"""The record of one user's bet, with the spellings of its result."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal

from salad.data.odds.prices import to_decimal
from salad.tabular.numbers import parse_flag
from salad.utils.errors import InputError
from salad.utils.text import normalize_name

Result = Literal["won", "lost", "push", "void", "cashed out", "half won", "half lost"]
type Status = Result | Literal["open", "settled"]
"""A result, or `open` if there is none yet, or `settled` if a sheet does not say which."""

OTHER_MARKET = "other"
"""The market of an unparsed bet, which Salad never settles."""
MAX_STAKE = 1e9
_PRICE_TOLERANCE = 0.01  # relative to the decimal price
_STATUS_SPELLINGS: dict[Status, str] = {
    "won": "won win wins w winner hit",
    "lost": "lost loss lose l loser miss \u274c \u2717",
    "push": "push pushed p tie tied",
    "void": "void voided v cancelled canceled refund refunded returned noaction postponed",
    "cashed out": "cashout cashedout earlycashout sold",
    "half won": "halfwon halfwin winhalf wonhalf hw",
    "half lost": "halflost halfloss halflose losehalf losthalf hl",
    "open": "open pending placed unsettled active accepted running live inprogress tbd",
    "settled": "settled closed graded complete completed final",
}
_STATUS_BY_SPELLING = {word: status for status, words in _STATUS_SPELLINGS.items() for word in words.split()}


class BetParseError(InputError):
    """Raised when a bet does not resolve to exactly one selection. The message is a clause that gives the reason."""


@dataclass(slots=True, kw_only=True)
class Bet:
    """A selection with its price and stake. A field that equals its default is not stored."""

    id: int = 0
    date: date
    game_id: int | None
    bet: str
    """The market's label for the selection, or the text of an unparsed bet."""
    market: str
    line: float | None
    side: str | None
    player_id: int | None
    price: float | None
    """The American price. It is unknown only if the bet's sheet gave its profit instead."""
    stake: float
    book: str
    live: bool = False
    free: bool = False
    """Whether the stake was the book's, so that a loss costs nothing."""
    result: Result | None = None
    """The result entered by the user, which overrides `sheet_result`."""
    profit: float | None = None
    sheet_result: Result | None = None
    """The result from the bet's sheet, which overrides the computed one."""
    sheet_profit: float | None = None
    written: str = ""
    """The bet's original text. Format 1 did not store it."""
    doubt: str = ""
    """The reason that the bet could not be parsed."""
    sheet: str = ""
    """The path of the sheet that the bet came from."""
    ticket: str = ""
    """The book's or the tracker's own id for the bet."""
    placed: datetime | None = None
    """When the bet was placed, according to its sheet. It is naive if the time zone is unknown."""
    added_utc: str = ""


def compute_placement_gap(first: Bet, second: Bet) -> timedelta | None:
    """Return the interval between two bets' `placed` times, or None unless both have one.

    The same clock time is a gap of zero, since a sheet may be imported again with another time zone.
    """
    if first.placed is None or second.placed is None:
        return None
    gap = abs(first.placed.replace(tzinfo=None) - second.placed.replace(tzinfo=None))
    return (
        min(gap, abs(first.placed - second.placed)) if first.placed.tzinfo and second.placed.tzinfo else gap
    )


@lru_cache(maxsize=1_000)
def parse_status(text: str) -> Status | None:
    """Return the status that `text` spells, such as `W`, `yes` or `SETTLED_CASH_OUT`, or None."""
    if text.startswith(("+", "-")) or "." in text[:-1]:  # an amount
        return None
    key = normalize_name(text) or text.strip("\ufe0f ")
    if (is_won := parse_flag(key)) is not None:
        return "won" if is_won else "lost"
    return _STATUS_BY_SPELLING.get(key) or _STATUS_BY_SPELLING.get(key.removeprefix("settled"))


@lru_cache(maxsize=10_000)
def convert_price_to_decimal(american: float) -> float:
    """Return the decimal form of one American price."""
    return float(to_decimal(american))


def is_same_price(number: float, american: float) -> bool:
    """Return whether `number`, as an American or a decimal price, equals `american` up to rounding."""
    decimal = convert_price_to_decimal(american)
    return any(
        abs(form / decimal - 1) < _PRICE_TOLERANCE for form in (number, convert_price_to_decimal(number))
    )
