import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.special import expit

from salad.cache import Cache
from salad.shots.heat_map import MAP_MODELS, ShotMap
from salad.shots.predictors import CATEGORICAL_PREDICTORS, LOCATION_PREDICTORS
from salad.shots.selection import select_paper_shots
from salad.shots.spline import SplineShotModel
from salad.shots.table import has_goalie_in_net
from salad.utils.errors import InputError


@pytest.fixture(scope="module")
def shot_map(league):
    return ShotMap.from_tables(league.tables, Cache(), league.tables.list_seasons("events")[0])


@pytest.mark.parametrize("model", MAP_MODELS)
def test_grid_probabilities_are_valid_and_higher_in_slot_than_at_point(shot_map, model):
    grid = shot_map.grid(model, manpower="Even", minute=30)
    slot = grid.query("75 < x < 85 and abs(y) < 5")["p_goal"].mean()
    assert slot > 2 * grid.query("25 < x < 40")["p_goal"].mean()
    assert grid["p_goal"].between(0, 1).all() and grid.query("x > 95 and abs(y) > 35").empty


@pytest.mark.parametrize("model", MAP_MODELS)
def test_grid_without_predictors_equals_base_rate(shot_map, shots_on_goal, model):
    np.testing.assert_allclose(
        shot_map.grid(model, without=LOCATION_PREDICTORS, minute=None)["p_goal"],
        shots_on_goal.query("manpower != 'pulled'")["goal"].mean(),
    )


@pytest.mark.parametrize("model", MAP_MODELS)
def test_grid_with_one_predictor_equals_goal_rate_of_its_level(shot_map, shots_on_goal, model):
    goal_rates = shots_on_goal[has_goalie_in_net(shots_on_goal)].groupby("position")["goal"].mean()
    for position, expected in goal_rates.items():
        grid = shot_map.grid(model, without=LOCATION_PREDICTORS, position=position)
        np.testing.assert_allclose(grid["p_goal"], expected, atol=2e-4)


def test_goalie_argument_sets_height_weight_and_catch(shot_map):
    goalie = shot_map.goalies.nlargest(1, "shots").iloc[0]
    catch = {"L": "left", "R": "right"}[goalie["shoots_catches"]]
    expected = shot_map.grid(height=goalie["height_in"], weight=goalie["weight_lb"], catch=catch)
    assert shot_map.grid(goalie=goalie["name"].upper()).equals(expected)
    assert not expected.equals(shot_map.grid())


def test_caption_uses_display_phrases(shot_map):
    assert shot_map.format_caption() == "Any shot with a goalie in net."
    caption = shot_map.format_caption(without=["shot_side"], shot_type="wrist", home="away", manpower="short")
    assert caption == "Wrist shot, goalie on the road, shooter on the power play, ignoring shot side."
    assert shot_map.format_caption(height=75, catch="left") == "Against a goalie (75 inches, catches left)."
    assert shot_map.format_caption(manpower="pulled") == "Empty net (goalie pulled)."
    for predictor, levels in shot_map.levels.items():
        assert all(":" not in shot_map.format_caption(**{predictor: level}) for level in levels)


def test_spline_model_recovers_plateau_interaction_and_second_stage_effect():
    rng = np.random.default_rng(0)
    shot_count = 100_000
    shots = pd.DataFrame(
        {
            "distance": rng.uniform(2, 60, shot_count),
            "position": rng.choice(["forward", "defense"], shot_count),
            "home": rng.choice(["home", "away"], shot_count),
            "minute": rng.uniform(0, 65, shot_count),
        }
    )
    defence_effect = shots["position"].eq("defense") * np.interp(shots["distance"], [10, 45], [-0.5, 0.5])
    other_effects = 0.3 * shots["home"].eq("away") + 0.6 * shots["minute"].gt(60)
    p_goal = expit(np.interp(shots["distance"], [22, 60], [-1.2, -4]) + defence_effect + other_effects)
    model = SplineShotModel().fit(shots, rng.random(shot_count) < p_goal)
    errors = model.predict_proba(shots)[:, 1] - p_goal
    assert errors.abs().mean() < 0.008
    assert errors.groupby(shots["minute"].gt(60)).mean().abs().max() < 0.012


def test_spline_model_omits_shot_type_by_its_frequency_at_each_distance():
    rng = np.random.default_rng(0)
    distance = rng.uniform(2, 60, 60_000)
    is_tip = rng.random(len(distance)) < np.interp(distance, [6, 22], [0.8, 0.05])
    is_goal = rng.random(len(distance)) < expit(np.interp(distance, [22, 60], [-1.2, -4]) - 0.6 * is_tip)
    shots = pd.DataFrame({"distance": distance, "shot_type": np.where(is_tip, "tip-in", "wrist")})

    crease = pd.DataFrame({"distance": [6.0], "shot_type": "wrist"})
    any_type, wrist = (
        SplineShotModel(predictors).fit(shots, is_goal).predict_proba(crease)[0, 1]
        for predictors in (["distance"], ["distance", "shot_type"])
    )
    assert any_type == pytest.approx(0.8 * expit(-1.8) + 0.2 * expit(-1.2), abs=0.015)
    assert wrist == pytest.approx(expit(-1.2), abs=0.02)


@pytest.mark.slow
def test_default_map_is_calibrated_on_real_shots(real_tables):
    shots = select_paper_shots(real_tables, 2023, Cache())
    shots = shots[has_goalie_in_net(shots)]
    grid = ShotMap.from_tables(real_tables, Cache(), 2023).grid()
    top_of_crease = "81 <= x <= 85 and abs(y) <= 3"
    slot = "65 <= x <= 75 and abs(y) <= 8"
    point = "28 <= x <= 40 and abs(y) <= 25"
    for area in (top_of_crease, slot, point):
        assert grid.query(area).p_goal.mean() == pytest.approx(shots.query(area).goal.mean(), abs=0.025)


@pytest.mark.slow
def test_each_level_is_calibrated_by_distance_on_real_shots(real_tables):
    shots = select_paper_shots(real_tables, "2018-2019", Cache())
    shots = shots[has_goalie_in_net(shots)]
    bands = pd.cut(shots["distance"], [0, 10, 20, 30, 45, 60, 200])
    levels = shots[list(CATEGORICAL_PREDICTORS)].assign(minute=pd.cut(shots["minute"], [0, 20, 40, 60, 65]))
    for name in levels:
        model = SplineShotModel([*LOCATION_PREDICTORS, name]).fit(shots, shots["goal"])
        errors = (shots["goal"] - model.predict_proba(shots)[:, 1]).groupby([levels[name], bands])
        assert errors.mean()[errors.size() >= 2000].abs().max() < 0.01, name


def test_figure_has_equal_aspect_and_fixed_color_limits(shot_map):
    for manpower in ("even", "pulled"):
        figure = shot_map.figure(manpower=manpower)
        assert figure.axes[0].images[0].get_clim() == (0, 0.4) and figure.axes[0].get_aspect() == 1
        assert any("simulated" in text.get_text() for text in figure.texts)


def test_source_names_seasons_by_both_years(shot_map, league):
    season = league.tables.list_seasons("events")[0]
    assert shot_map.source.endswith(f"simulated shots on goal, {season}-{season - 1999}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "boosted"}, "Choose from: empirical"),
        ({"shot_type": "rist"}, "Did you mean 'wrist'"),
        ({"minute": 70}, "from 0 to 65"),
        ({"height": "tall"}, "must be a number"),
        ({"angle": 10}, "derived from each location"),
        ({"goalie": "Nobody At All"}, "Nobody At All"),
        ({"goalie": "Anyone", "height": 74}, "one or the other"),
        ({"goalie": "Anyone", "manpower": "pulled"}, "net is empty"),
    ],
)
def test_grid_rejects_invalid_arguments(shot_map, arguments, message):
    with pytest.raises(InputError, match=message):
        shot_map.grid(**arguments)


@pytest.mark.slow
def test_map_command_saves_image_and_prints_grid(league, shot_map, home, cli, tmp_path):
    season = league.tables.list_seasons("events")[0]
    image_path = tmp_path / "new" / "map.png"
    out = cli(
        "shots", "map", "--seasons", season, "--out", image_path, "--goalie-at", "away", "--format", "csv"
    ).out
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out))["p_goal"], shot_map.grid(home="away")["p_goal"])
    assert imread(image_path).std() > 0.05
