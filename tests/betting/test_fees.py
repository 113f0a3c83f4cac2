"""Fees, compared with worked examples."""

import numpy as np
import pandas as pd
import pytest

from salad.data.odds.fees import Fee, compute_fee_amounts, compute_net_decimals, get_fee, parse_fee
from salad.data.odds.prices import fair_american


def test_net_decimal_includes_contract_fee_or_commission():
    books = ["Kalshi", "betfair_ex_uk", "betfair_sb_uk", "Smarkets", "acme"]
    prices = pd.DataFrame({"book": books, "price": [100, 200, 200, 200, -200]})
    net_decimals = compute_net_decimals(prices, {"smarkets": "none", "ACME": "10%"})
    assert net_decimals == pytest.approx([1 / 0.5175, 2.9, 3, 3, 1.45])


def test_contract_fee_is_rounded_up_and_charged_on_losses():
    # 50 contracts at 48 cents are charged 0.07 * 50 * 0.48 * 0.52 = 0.8736.
    bets = pd.DataFrame(
        {"book": ["kalshi"] * 4 + ["smarkets"] * 2, "price": fair_american(0.48), "stake": 24}
    )
    profits = pd.Series([26, -24, 0, np.nan, 26, -24])
    assert compute_fee_amounts(bets, profits, {}).tolist() == pytest.approx([0.88, 0.88, 0, 0, 0.52, 0])


def test_configured_fee_replaces_default():
    assert get_fee("Kalshi", {"kalshi": "contract:0.0175"}) == Fee(contract_rate=0.0175)
    assert get_fee("betfair_ex_uk", {"betfair_ex": "2%"}) == Fee(commission=0.02)
    assert get_fee("broker", {"Broker": "Kalshi"}) == Fee(contract_rate=0.07)


@pytest.mark.parametrize("text", ["", "2", "-1%", "nan", "100%", "contract:", True])
def test_invalid_fee_raises(text):
    with pytest.raises(ValueError, match="such as 2%"):
        parse_fee(text)
