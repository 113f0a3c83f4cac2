import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, logit

from salad.betting.stakes import compute_kelly_stake
from salad.data.odds.prices import devig, fair_american, is_complete, to_decimal
from salad.tabular.numbers import parse_prices
from salad.utils.errors import InputError

LINES = [(-150, 130), (-110, -110), (340, -450), (-900, 550), (102, 101)]


@pytest.mark.parametrize(
    ("american", "spellings"),
    [
        (
            -125,
            [-125, "-125.0000", "\u2212125", "(125)", "125-", "'-125", 1.8, "1,80", "1,800", "4/5", " 4 / 5"],
        ),
        (150, [150.0, "+150", "150", 2.5, "2,5", "6/4", "1.5E+02"]),
        (100, ["evens", "EVEN", "2", "1/1"]),
        (-1200, ["-1,200", "-1.200", "-1 200"]),
    ],
)
def test_every_price_notation_parses_to_american(american, spellings):
    assert parse_prices(spellings).tolist() == [american] * len(spellings)


def test_invalid_price_parses_to_nan():
    values = [
        None,
        np.nan,
        np.inf,
        True,
        "",
        "NL",
        "a100",
        0,
        1,
        0.55,
        "-1.5",
        "+50",
        "1/0",
        "0/1",
        "1.00001",
    ]
    assert np.isnan(parse_prices(values)).all()


@given(st.text() | st.text("0123456789+-.,/() ") | st.floats())
def test_any_value_gives_a_storable_price_or_nan(value):
    (price,) = parse_prices([value])
    assert np.isnan(price) or 100 <= abs(price) <= 100_000


@given(st.floats(0.01, 0.99))
def test_fair_price_breaks_even(p):
    assert p * to_decimal(fair_american(p)) == pytest.approx(1)


@pytest.mark.parametrize(("home", "away"), LINES)
def test_devigging_agrees_with_independent_routes(home, away):
    q, r = (100 / (ml + 100) if ml > 0 else ml / (ml - 100) for ml in (home, away))
    assert devig(home, away, "proportional") == pytest.approx(q / (q + r))
    shift = brentq(lambda shift: expit(logit([q, r]) - shift).sum() - 1, -1, 1)
    assert devig(home, away) == pytest.approx(expit(logit(q) - shift))
    assert devig(home, away, "power") == pytest.approx(q ** brentq(lambda k: q**k + r**k - 1, 0.1, 5))

    def shin_chance(implied, insiders):
        root = np.sqrt(insiders**2 + 4 * (1 - insiders) * implied**2 / (q + r))
        return (root - insiders) / (2 * (1 - insiders))

    insiders = brentq(lambda share: shin_chance(q, share) + shin_chance(r, share) - 1, -0.5, 0.5)
    assert devig(home, away, "shin") == pytest.approx(shin_chance(q, insiders))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["odds-ratio", "proportional", "power", "shin"])
def test_unknown_price_gives_an_unknown_probability(method):
    np.testing.assert_allclose(devig([np.nan, -110, 0], [100, -110, 100], method), [np.nan, 0.5, np.nan])


def test_unknown_devig_method_raises():
    with pytest.raises(InputError, match="Did you mean 'shin'"):
        devig(100, 100, "shinn")


def test_sixty_minute_prices_are_not_two_way():
    assert is_complete([-150, 120, -300, np.nan], [130, 170, -300, 100]).tolist() == [
        True,
        False,
        False,
        False,
    ]


def test_kelly_maximises_log_growth_and_never_bets_without_an_edge():
    best = minimize_scalar(lambda f: -0.55 * np.log(1 + 1.1 * f) - 0.45 * np.log(1 - f), bounds=(0, 0.9)).x
    np.testing.assert_allclose(
        compute_kelly_stake([0.55, 0.4, 0.5], [2.1, 2.1, np.nan]), [best, 0, np.nan], atol=1e-4
    )
