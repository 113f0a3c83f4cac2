import numpy as np
import pandas as pd
import pytest

import salad
from salad.models.config import TotalsConfig
from salad.models.totals import TotalsModel, get_totals_columns
from salad.utils.errors import ConfigError
from tests.backtesting import compute_backtest_table
from tests.conftest import TINY


def test_config_controls_totals_coefficients():
    """The simulated effect of pace is 0.5 goals in the older season and 0.1 in the newer."""
    rng = np.random.default_rng(0)
    names = ["extra.pace", "goalie.war"]
    features = pd.DataFrame(rng.normal(size=(4000, 6)), columns=get_totals_columns(names))
    features = features.assign(**{"game.playoff": 0, "home.league.goals": 3})
    pace = features["home.extra.pace"] + features["away.extra.pace"]
    games = pd.DataFrame(
        {"season": np.repeat([2018, 2019], 2000), "total": 6 + np.repeat([0.5, 0.1], 2000) * pace}
    )

    def fit_slopes(**parameters):
        return TotalsModel.fit(features, games, TotalsConfig(features=names, **parameters)).slopes

    assert fit_slopes(penalty=1, season_weight=1)[0] == pytest.approx(0.3, abs=0.03)
    assert fit_slopes(penalty=1, season_weight=0.001)[0] == pytest.approx(0.1, abs=0.01)
    assert fit_slopes(penalty=4000, season_weight=1)[0] == pytest.approx(0.15, abs=0.02)
    assert fit_slopes(least_goalie_effect=0.2)[1] == pytest.approx(-0.2, abs=0.01)


def compute_pace(teams, history):
    past = history.teams.before(teams["team"], teams["as_of"]).last(10)
    return {"pace": past.total(past.rows[["shots_all_for"]].to_numpy())[:, 0]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [{"totals.penalty": 5}, {"features.functions": [compute_pace], "totals.features": ["extra.pace"]}],
)
def test_totals_override_changes_expected_total_but_not_p_home(warm_home, change):
    day = salad.load_tables().games["date"].iloc[-100].date()
    for forecast in (
        lambda overrides: compute_backtest_table(overrides=overrides),
        lambda overrides: salad.forecast_games(day, TINY, overrides, offline=True, jobs=1),
    ):
        before = forecast({})
        after = forecast(change)
        assert after["p_home"].equals(before["p_home"])
        assert (after["expected_total"] - before["expected_total"]).abs().mean() > 0.005


@pytest.mark.slow
def test_unknown_totals_feature_error_names_feature(warm_home):
    with pytest.raises(ConfigError, match=r"totals.features: there is no feature 'away.extra.pace'"):
        salad.backtest(TINY, overrides={"totals.features": ["extra.pace"]}, jobs=1)
