"""The `market` family uses each price only from the time at which it was known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import salad
from salad.data.odds.consensus import load_market_p_home
from salad.data.tables import Tables
from salad.features.config import select_columns
from salad.features.families.market import compute_market_features
from salad.features.matrix import select_fixtures
from tests.alterations import delete_from_day, scramble_from_day
from tests.conftest import TINY

EARLIER, TONIGHT = 2023020001, 2023020002


def compute_features(odds=(), quotes=(), days_early=0):
    """Return tonight's features. A price is the home side's odds to 1, without a margin."""
    games = pd.DataFrame(
        {"game_id": [EARLIER, TONIGHT], "date": pd.to_datetime(["2023-12-01", "2023-12-03"])}
    )
    games = games.assign(
        home=["BOS", "TOR"], away=["TOR", "BOS"], home_score=2, away_score=1, decided_in="REG"
    )
    start = games["date"].dt.tz_localize("UTC") + pd.Timedelta(hours=24)
    frames = {"games": games.assign(season=2023, playoff=False, neutral_site=False, start_utc=start)}
    if odds:
        frames["odds"] = pd.DataFrame(
            {
                "game_id": game_id,
                "source": "a",
                "timing": timing,
                "home_ml": -100 * price,
                "away_ml": 100 * price,
            }
            for game_id, timing, price in odds
        )
    if quotes:
        frames["quotes"] = pd.DataFrame(
            {"quoted_utc": pd.Timestamp(time, tz="UTC"), "home_ml": -100 * price, "away_ml": 100 * price}
            for time, price in quotes
        ).assign(game_id=TONIGHT, book="a")
    tables = Tables.from_frames(frames)
    return np.exp(compute_market_features(tables, select_fixtures(tables, [TONIGHT], days_early)).iloc[0])


OPEN_AND_CLOSE = [(TONIGHT, "open", 2), (TONIGHT, "close", 9)]
QUOTES = [("2023-12-03 13:00", 4), ("2023-12-03 16:59", 5), ("2023-12-03 17:00", 8)]


@pytest.mark.parametrize(
    "odds, quotes, days_early, expected",
    [
        ([], [], 0, [np.nan, np.nan]),
        ([(TONIGHT, "close", 9)], QUOTES[2:], 0, [np.nan, np.nan]),
        (OPEN_AND_CLOSE, [], 0, [2, 2]),
        ([*OPEN_AND_CLOSE, (TONIGHT, "pregame", 3)], [], 0, [2, 3]),
        ([*OPEN_AND_CLOSE, (TONIGHT, "pregame", 3)], QUOTES, 0, [2, 5]),
        ([*OPEN_AND_CLOSE, (TONIGHT, "pregame", 3)], QUOTES, 1, [2, 2]),
    ],
)
def test_lines_use_only_prices_known_in_time(odds, quotes, days_early, expected):
    features = compute_features(odds, quotes, days_early)
    np.testing.assert_allclose(features[["game.market.open", "game.market.morning"]], expected, rtol=1e-5)


def test_past_close_uses_only_games_before_as_of():
    odds = [(EARLIER, "close", 4), *OPEN_AND_CLOSE]
    assert compute_features(odds).filter(like="past_close").tolist() == pytest.approx([1 / 2, 2, 1 / 4])
    assert compute_features(odds, days_early=2).filter(like="past_close").isna().all()


def test_only_pattern_that_names_market_selects_it():
    columns = ["game.playoff", "game.market.open"]
    assert select_columns(columns, ["game.*"], "set") == ["game.playoff"]
    assert select_columns(columns, ["*.market.*"], "set") == ["game.market.open"]
    assert not any(salad.load_config(preset).features.market for preset in ("default", "paper"))


@pytest.mark.slow
def test_features_are_invariant_to_scrambled_future(league):
    tables = league.tables
    day = tables.games["date"].iloc[-100]
    games = select_fixtures(tables, tables.games["game_id"][tables.games["date"] == day])
    opening_lines = tables.read("odds").query("timing == 'open'").merge(games[["game_id"]])
    expected = compute_market_features(tables, games)
    assert expected.notna().all(axis=None)
    for altered in (scramble_from_day(tables, day), delete_from_day(tables, day)):
        features = compute_market_features(altered.merge_frames({"odds": opening_lines}), games)
        pd.testing.assert_frame_equal(features, expected, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("lineups", ["actual", "projected"])
def test_feature_matrix_holds_opening_line(warm_home, league, lineups):
    overrides = {"features.market": True, "sets.mine": ["game.market.open"]}
    X, _, _ = salad.feature_matrix("mine", league.tables.seasons[-1], lineups, TINY, overrides=overrides)
    expected = load_market_p_home(league.tables, X.index, "open")
    np.testing.assert_allclose(expit(X["game.market.open"]), expected, atol=1e-5)
