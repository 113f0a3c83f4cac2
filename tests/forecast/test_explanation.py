import io
import re
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import salad
from salad.forecast.explanation import explain
from salad.hockey import calendar
from tests.conftest import TINY
from tests.small_league import DAY, TODAY, build_moneylines, merge_frames, run_forecast, set_clock

pytestmark = pytest.mark.slow


def assert_sums_match_slate(rows, game):
    assert rows["game_id"].eq(game["game_id"]).all()
    np.testing.assert_allclose(rows["p_home"], game["p_home"])
    sums = rows.groupby("kind")["points"].sum()
    assert sums.to_dict() == pytest.approx(
        dict.fromkeys(["feature", "group", "sub_model"], 100 * game["p_home"] - 50), abs=1e-4
    )
    for kind in ("group", "feature"):
        by_group = rows[rows["kind"] == kind].groupby("group")["points"].sum().add_prefix("points_")
        assert by_group.to_dict() == pytest.approx(game.filter(like="points_").to_dict())


@pytest.mark.parametrize("day", [None, TODAY - 2 * DAY], ids=["today", "past"])
def test_each_kind_sums_to_forecast_and_features_sum_to_groups(morning, day):
    game = run_forecast(day, what_if=True).iloc[-1]
    assert_sums_match_slate(explain(game["away"], day, TINY), game)


def test_market_blend_is_a_row_of_each_kind(morning):
    game = run_forecast(what_if=True).iloc[0]
    price = {"game_id": game["game_id"], "book": "fanduel", "quoted_utc": calendar.now()}
    merge_frames(quotes=pd.DataFrame([price | build_moneylines(game["p_home"] - 0.1)]))
    overrides = {"market_blend": True}
    blended = run_forecast(what_if=True, overrides=overrides).iloc[0]
    assert blended["points_market"] < -1
    assert_sums_match_slate(explain(game["game_id"], config=TINY, overrides=overrides), blended)


def test_points_agree_with_independent_shapley_estimates(morning):
    forecaster = salad.open_forecaster(config=TINY)
    model, matrix = forecaster.model.winner, forecaster.predict((), None).matrix
    is_game = matrix.game_id == matrix.game_id[0]
    features, probability = matrix.features[is_game], matrix.probability[is_game]
    points = explain(matrix.game_id[0], config=TINY).set_index(["kind", "name"])["points"]

    first_layer = pd.DataFrame({name: member.predict(features) for name, member in model.members.items()})
    orders = list(permutations(model.members))
    expected = pd.Series(0.0, list(model.members))
    for order in orders:
        stacks = [
            model.second_layer.ensembles.predict(first_layer.assign(**dict.fromkeys(order[count:], 0.5)))[
                "stack"
            ]
            for count in range(len(order) + 1)
        ]
        expected[list(order)] += 100 * np.diff(np.array(stacks) @ probability) / len(orders)
    np.testing.assert_allclose(points["sub_model"][expected.index], expected, atol=0.02)

    # The model is nearly additive, so masking one feature alone removes about its Shapley value.
    largest = points["feature"].drop("home_ice")[:5]
    for name, feature_points in largest.items():
        masked = features.assign(**{name: np.float32(np.nan)})
        loss = 100 * (model.predict(features)["stack"] - model.predict(masked)["stack"]) @ probability
        assert feature_points == pytest.approx(loss, rel=0.2)


def test_command_uses_workspace_config_and_sums_features_beyond_top(morning, cli):
    cli("settings", "--config", TINY)
    rows = pd.read_csv(io.StringIO(cli("explain", "CHI", "--format", "csv").out))
    assert_sums_match_slate(rows, run_forecast(what_if=True).iloc[0])
    others = rows.query("kind == 'feature' and group == 'team'")["points"][2:]
    expected = rf"team\s+{len(others)} more\s+{re.escape(f'{others.sum():+z.2f}')}"
    assert re.search(expected, cli("explain", "CHI", "--top", 2).out)
    assert "neither one team" in cli("explain", "Nowhere").err


def test_explain_warns_if_ledger_has_another_forecast(morning, monkeypatch, caplog):
    game = run_forecast().iloc[0]
    set_clock(monkeypatch, hour=12)
    explain(game["game_id"], config=TINY)
    assert "The ledger has" not in caplog.text
    explain(game["game_id"], config=TINY, overrides={"stack.total_weight": 0.3})
    assert f"The ledger has p_home={game['p_home']:.3f}" in caplog.text
