"""The fees of books: an exchange's fee on each contract, or its commission on net winnings."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from salad.data.odds.prices import to_decimal
from salad.utils.text import normalize_name

DEFAULT_FEES = {
    "kalshi": "contract:0.07",
    "polymarket": "contract:0.05",
    "betfair_ex": "5%",
    **dict.fromkeys(("betdaq", "matchbook", "prophetx", "smarkets", "sporttrade"), "2%"),
}
"""Each applies to the books whose names start with its key, such as `betfair_ex_uk` or `Betfair Exchange`."""
_FEE_ALIASES = {"none": "0%", "kalshi": DEFAULT_FEES["kalshi"]}
_FEE_PATTERN = re.compile(r"(?P<contract>contract:)?(?P<number>\d*\.?\d+)(?P<percent>%)?")
_MAX_RATE = 0.5


class Fee(NamedTuple):
    """One book's fee."""

    contract_rate: float = 0.0
    """A contract that costs p and pays 1 is charged `contract_rate * p * (1 - p)`, whether it wins or loses."""
    commission: float = 0.0
    """The share of net winnings that the book keeps."""


def parse_fee(text: object) -> Fee:
    """Parse `2%` (of net winnings), `contract:0.07`, `kalshi` or `none`, or raise `ValueError`."""
    spelling = str(text).lower().replace(" ", "")
    if match := _FEE_PATTERN.fullmatch(_FEE_ALIASES.get(spelling, spelling)):
        rate = float(match["number"]) / (100 if match["percent"] else 1)
        if rate < _MAX_RATE:
            return Fee(contract_rate=rate) if match["contract"] else Fee(commission=rate)
    raise ValueError(
        f"expected a share of net winnings under {_MAX_RATE:.0%} such as 2%, kalshi, contract:RATE or none"
    )


def _validate_fee_text(text: object) -> str:
    parse_fee(text)
    return str(text)


FeeText = Annotated[str, BeforeValidator(_validate_fee_text)]


def get_fee(book: str, fees: Mapping[str, str]) -> Fee:
    """Return the fee of `book`: its entry in `fees`, else that of its prefix in `DEFAULT_FEES`, else no fee."""
    name = normalize_name(book)
    configured = {normalize_name(key): text for key, text in fees.items()}
    if name in configured:
        return parse_fee(configured[name])
    for key, default in DEFAULT_FEES.items():
        if name.startswith(prefix := normalize_name(key)):
            return parse_fee(configured.get(prefix, default))
    return parse_fee("none")


def _get_rates(books: pd.Series, fees: Mapping[str, str]) -> np.ndarray:
    """Return two rows: the `contract_rate` and the `commission` of each of `books`."""
    codes, names = pd.factorize(books.fillna(""))
    return np.array([get_fee(name, fees) for name in names]).reshape(-1, 2)[codes].T


def compute_net_decimals(prices: pd.DataFrame, fees: Mapping[str, str]) -> np.ndarray:
    """Return what each American `price` at its `book` returns on a win, for an outlay of 1 that includes fees."""
    contract_rate, commission = _get_rates(prices["book"], fees)
    decimal = to_decimal(prices["price"])
    return (decimal - commission * (decimal - 1)) / (1 + contract_rate * (1 - 1 / decimal))


def compute_fee_amounts(bets: pd.DataFrame, profits: pd.Series, fees: Mapping[str, str]) -> pd.Series:
    """Return the fee on each bet, in money, given its `book`, `price` and `stake` and its profit before fees.

    A contract fee is rounded up to a cent, and is paid on top of `stake`. A returned or open bet has no fee.
    """
    contract_rate, commission = _get_rates(bets["book"], fees)
    cents = 100 * contract_rate * bets["stake"] * (1 - 1 / to_decimal(bets["price"]))
    contract_fee = np.ceil(cents.round(6)).fillna(0) / 100
    return (contract_fee + commission * profits.clip(lower=0)).where(profits.abs() > 0, 0.0)
