"""A backtest's use of pre-game prices, its refusal of features that hold the close, and its list of bets."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import salad
from salad.data.odds.prices import devig, fair_american, to_decimal
from salad.data.store import open_workspace
from salad.evaluation.backtest import Backtest
from salad.evaluation.price_timing import describe_market, find_closing_line_features
from salad.training.workers import Workers
from tests.conftest import TINY
from tests.small_league import SEASON, get_frames, store_frames


def create_backtest(overrides=None):
    with open_workspace(None) as workspace:
        config = salad.load_config(TINY, overrides)
        return Backtest(workspace.tables, config, [SEASON], "actual", workspace.cache, Workers(1))


def test_closing_line_is_detected_in_any_notation():
    opening, news, other_news, noise = np.random.default_rng(0).normal(
        0, [[0.4], [0.05], [0.1], [1]], (4, 500)
    )
    closing = opening + news + other_news
    features = {
        "close": closing,
        "away_american": fair_american(expit(-closing)),
        "movement": closing - opening,
        "open": opening,
        "rating": opening + 0.1 * noise,
        "news": news,
        "constant": 1.0,
        "missing": np.nan,
    }
    leaking = find_closing_line_features(pd.DataFrame(features), pd.Series(opening), pd.Series(closing))
    assert leaking == ["close", "away_american", "movement"]


@pytest.mark.slow
def test_backtest_without_closes_scores_and_bets_at_pregame_prices():
    frames = get_frames()
    odds = frames["odds"].query("timing == 'close'").drop_duplicates("game_id").assign(source="acme")
    odds = odds[
        np.abs(devig(odds.home_ml, odds.away_ml) - 0.5) < 0.39
    ]  # heavier favourites fail the price check
    store_frames(frames | {"odds": odds.assign(timing="pregame")})
    backtest = create_backtest()
    games = backtest.predictions.merge(odds)
    np.testing.assert_allclose(games.closing_line, devig(games.home_ml, games.away_ml))
    assert describe_market(backtest.predictions) == "the last pre-game price"
    assert backtest.scores.gap.notna().all()

    bets = backtest.bet_log.merge(odds.drop(columns="timing")).merge(frames["games"])
    assert len(bets) == len(backtest.placed_bets) > 0 and bets.clv.isna().all()
    assert set(zip(bets.timing, bets.book, strict=True)) == {("pregame", "acme")}
    is_home = bets.side.eq("home")
    assert bets.price.equals(bets.home_ml.where(is_home, bets.away_ml).astype(float))
    is_won = is_home.eq(bets.home_score > bets.away_score)
    np.testing.assert_allclose(bets.profit, bets.stake * (is_won * to_decimal(bets.price) - 1))


@pytest.mark.slow
def test_feature_with_closing_line_gets_no_bets_at_open(tmp_path, caplog):
    frames = get_frames()
    store_frames(frames)
    closes = frames["odds"].query("timing == 'close'").drop_duplicates("game_id")
    feature = closes[["game_id"]].assign(strength=devig(closes.home_ml, closes.away_ml))
    feature.to_csv(tmp_path / "feature.csv", index=False)
    overrides = {"features.files": [str(tmp_path / "feature.csv")], "sets.key": ["key", "game.extra.*"]}
    assert set(create_backtest(overrides).bet_log.timing) == {"close"}
    assert "game.extra.strength" in caplog.text and "hold the closing line" in caplog.text
