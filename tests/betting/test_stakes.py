"""Blending, Kelly stakes and caps, compared with closed-form values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.special import expit

from salad.betting.blend import fit_model_weight
from salad.betting.stakes import POSITION, compute_stakes, compute_worst_prices, get_positions
from salad.config.schema import StakesConfig
from salad.data.odds.prices import to_decimal

UNCAPPED = StakesConfig(kelly_fraction=0.25, game_cap=1, night_cap=1)
DEFAULT_SELECTION = {
    "game_id": 1,
    "date": 0,
    "market": "moneyline",
    "player_id": None,
    "side": "home",
    "p": 0.6,
    "p_push": 0.0,
    "market_p": 0.5,
    "best_decimal": 2.0,
    "suspect_price": np.nan,
}
P_BET = 1.5**0.5 / (1 + 1.5**0.5)  # halfway between odds of 1.5 and of 1
STAKE = 0.25 * (2 * P_BET - 1)


def build_selections(*rows):
    return pd.DataFrame(
        [DEFAULT_SELECTION | {"is_stale": False, "exclusion": ""} | row for row in rows]
    ).astype({"player_id": "Int32"})


def build_exposure(stake, is_own_bet=False, **selection):
    return get_positions(build_selections(selection)).assign(stake=stake, is_own_bet=is_own_bet)


def test_edge_and_stake_use_blended_probability():
    bet = compute_stakes(build_selections({}), UNCAPPED).iloc[0]
    assert [bet.p_bet, bet.edge, bet.stake] == pytest.approx([P_BET, 2 * P_BET - 1, STAKE])
    with_push = compute_stakes(
        build_selections({"market": "total", "p": 0.48, "p_push": 0.2}), UNCAPPED
    ).iloc[0]
    assert [with_push.edge, with_push.stake] == pytest.approx([0.8 * (2 * P_BET - 1), STAKE])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"p": 0.45}, "no edge"),
        ({"p": 0.515}, "small edge"),
        ({"p": 0.65}, "check the news"),
        ({"is_stale": True}, "old price"),
        ({"best_decimal": np.nan}, "no price"),
        ({"market": "home_total"}, "unproven market"),
        ({"market": "player_saves", "player_id": 1}, "unproven market"),
        ({"market": "player_blocks", "player_id": 1}, "unproven market"),
        ({"market_p": np.nan}, "one side priced"),
        ({"exclusion": "started"}, "started"),
    ],
)
def test_no_stake_names_each_exclusion(row, reason):
    assert compute_stakes(build_selections(row), UNCAPPED).loc[0, ["stake", "no_stake"]].tolist() == [
        0,
        reason,
    ]


def test_correlated_bets_share_stake_and_game_cap():
    rows = build_selections({"market": "puck_line", "p": 0.58}, {"market": "total"}, {})
    assert compute_stakes(rows, UNCAPPED).stake.tolist() == pytest.approx([0, STAKE, STAKE])
    capped = compute_stakes(rows, UNCAPPED.model_copy(update={"game_cap": 0.03}))
    assert (
        capped.stake.tolist() == pytest.approx([0, 0.03 - STAKE, STAKE])
        and capped.no_stake[0] == "better bet"
    )


def test_later_run_only_tops_up_within_night_cap():
    assert compute_stakes(build_selections({}), UNCAPPED, exposure=build_exposure(0.01)).stake[
        0
    ] == pytest.approx(STAKE - 0.01)
    assert (
        compute_stakes(build_selections({}), UNCAPPED, exposure=build_exposure(0.04)).no_stake[0]
        == "advised earlier"
    )
    assert (
        compute_stakes(
            build_selections({}), UNCAPPED, exposure=build_exposure(0.04, is_own_bet=True)
        ).no_stake[0]
        == "already staked"
    )
    night = compute_stakes(
        build_selections({}, {"game_id": 2}),
        UNCAPPED.model_copy(update={"night_cap": 0.05}),
        exposure=build_exposure(0.02, game_id=3),
    )
    assert night.stake.tolist() == pytest.approx([0.015, 0.015])


def test_opposing_stake_is_not_subtracted():
    bet = compute_stakes(build_selections({}), UNCAPPED, exposure=build_exposure(0.02, side="away")).iloc[0]
    assert [bet.stake, bet.staked] == pytest.approx([STAKE, 0])


def test_players_get_one_stake_each_within_game_cap():
    shots = {"market": "player_shots", "side": "over", "player_id": 1}
    rows = build_selections(shots, shots | {"market": "player_points", "p": 0.58}, shots | {"player_id": 2})
    assert compute_stakes(rows, UNCAPPED).stake.tolist() == pytest.approx([STAKE, 0, STAKE])
    capped = compute_stakes(rows, UNCAPPED.model_copy(update={"game_cap": 0.03}))
    assert capped.stake.tolist() == pytest.approx([STAKE, 0, 0.03 - STAKE])


SELECTIONS = st.fixed_dictionaries({"game_id": st.integers(1, 5), "p": st.floats(0.3, 0.7)})
MARKETS = st.sampled_from(
    [{"market": "moneyline"}, {"market": "puck_line"}, {"market": "total", "side": "over"}]
    + [{"market": "player_shots", "side": "over", "player_id": player} for player in (1, 2, 3)]
)


@pytest.mark.slow
@given(st.lists(st.tuples(SELECTIONS, MARKETS), min_size=1))
def test_repeated_runs_never_exceed_caps(rows):
    settings = StakesConfig()
    offered = build_selections(*(selection | market for selection, market in rows))
    first = compute_stakes(offered, settings)
    placed = get_positions(first).assign(stake=first.stake).groupby(POSITION, as_index=False).sum()
    both = first.stake + compute_stakes(offered, settings, exposure=placed.assign(is_own_bet=False)).stake
    assert both.min() >= 0 and both.sum() <= settings.night_cap + 1e-9
    assert both.groupby(first.game_id).sum().max() <= settings.game_cap + 1e-9


def test_worst_price_has_exactly_min_edge():
    priced, unpriced = compute_worst_prices(build_selections({}, {"market_p": np.nan}), UNCAPPED, 0.5)
    assert P_BET * to_decimal(priced) >= 1.02 > P_BET * to_decimal(priced - 1)
    decimal = to_decimal(unpriced)
    assert compute_stakes(
        build_selections({"market_p": 1 / decimal / 1.045, "best_decimal": decimal}), UNCAPPED
    ).edge[0] == pytest.approx(0.02, abs=0.003)


@pytest.mark.parametrize("true_weight", [0.1, 0.9])
def test_weight_converges_on_untuned_seasons_only(true_weight):
    rng = np.random.default_rng(0)
    market = rng.normal(0.2, 0.4, 200_000)
    model = market + rng.normal(0, 0.25, len(market))
    won = rng.random(len(market)) < expit(true_weight * model + (1 - true_weight) * market)
    graded = pd.DataFrame({"p_home": expit(model), "market_p_home": expit(market), "home_win": won})
    assert fit_model_weight(graded.assign(season=2021)) == pytest.approx(true_weight, abs=0.06)
    assert fit_model_weight(graded.assign(season=2019)) == 0.5
    assert fit_model_weight(graded.assign(season=2021).head(100)) == pytest.approx(0.5, abs=0.04)
