"""Health checks: their estimates, their false alarm rate, and what they detect."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

import salad
from benchmarks.health_alarms import find_breaches, simulate_season
from salad.service.drift import compute_out_of_range_shares
from salad.service.health import check_accuracy, check_health
from tests.conftest import TINY
from tests.small_league import DAY, TODAY, merge_frames, run_forecast, set_clock


@pytest.mark.slow
def test_sound_seasons_rarely_breach():
    assert sum(bool(find_breaches(simulate_season(seed))) for seed in range(30)) <= 2


def test_uninformative_noisy_and_biased_forecasts_breach():
    assert "slope" in find_breaches(simulate_season(0, slope=0), 100)
    assert {"gap", "slope"} <= find_breaches(simulate_season(0, noise=0.7), 100)
    assert "bias" in find_breaches(simulate_season(0).eval("p_home = p_home - 0.08"), 100)


def test_estimates_match_independent_calculations():
    games = simulate_season(1, slope=0.8)
    gap, bias, slope = check_accuracy(games)
    home_ratio = games.market_p_home / games.p_home
    away_ratio = (1 - games.market_p_home) / (1 - games.p_home)
    gaps = np.log(home_ratio.where(games.home_win, away_ratio))
    assert [gap.value, gap.high] == pytest.approx([gaps.mean(), gaps.mean() + 1.96 * gaps.sem()], abs=1e-6)
    assert bias.value == pytest.approx(games.home_win.mean() - games.p_home.mean())
    regression = LogisticRegression(alpha=1e-9).fit(logit(games[["p_home"]]), games.home_win)
    assert slope.value == pytest.approx(regression.coef_.item(), abs=0.02)


def test_out_of_range_shares_count_extreme_and_newly_missing_values():
    training = pd.DataFrame({"stable": [0, 1], "shifted": [0, 1], "lost": [0, 1], "sparse": [np.nan, 1]})
    recent = pd.DataFrame({"stable": [0, 1], "shifted": [1, 2], "lost": np.nan, "sparse": np.nan})
    assert compute_out_of_range_shares(training, recent).tolist() == [0, 0.5, 1, 0]


def test_empty_workspace_has_unknown_health():
    assert check_health().status.eq("unknown").all()


@pytest.mark.slow
def test_slate_and_status_show_age_of_inputs_when_sources_are_down(morning, monkeypatch, cli):
    seen_utc = set_clock(monkeypatch, TODAY - 2 * DAY)
    news = {"source": "ESPN's injury list", "player_id": 1000167, "team": "BUF", "status": "out"}
    merge_frames(news=pd.DataFrame([news]).assign(seen_utc=seen_utc, date=TODAY - 2 * DAY, until=pd.NaT))
    quoted_utc = set_clock(monkeypatch, hour=9)
    quote = {"game_id": 2022020032, "book": "a", "quoted_utc": quoted_utc, "home_ml": 110, "away_ml": -130}
    merge_frames(quotes=pd.DataFrame([quote]))
    set_clock(monkeypatch, hour=13)

    slate = run_forecast(offline=False)
    health = check_health(config=TINY).set_index("check")
    assert health.status[["news", "prices", "forecast", "drift"]].tolist() == ["breach", "ok", "ok", "ok"]
    assert health.value[["news", "prices"]].tolist() == [50, 4]

    set_clock(monkeypatch, TODAY + 2 * DAY, hour=13)
    outcome = cli("status")
    assert outcome.status == 0 and "results   breach   Recent games without a result: 2" in outcome.out
    assert slate.results_utc.tolist() == [salad.load_tables().games.start_utc.max()] * 2
    assert slate.news_utc.tolist() == [seen_utc] * 2
    assert slate.prices_utc[0] == quoted_utc and pd.isna(slate.prices_utc[1])
