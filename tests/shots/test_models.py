import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from salad.cache import Cache
from salad.shots.backtest import SKILL_PRIOR_GOALS, compute_skill_logits
from salad.shots.boosted import BoostedShotModel, correct_arena_biases, estimate_arena_biases
from salad.shots.logistic import LogisticShotModel
from salad.shots.models import PAPER_MODELS
from salad.shots.naive_bayes import (
    MIN_DENSITY,
    EmpiricalNaiveBayes,
    Gamma,
    KernelDensity,
    Normal,
    ParametricNaiveBayes,
    Weibull,
    WeightedUniform,
    estimate_bandwidth,
)
from salad.shots.predictors import PREDICTORS
from salad.shots.table import shot_table
from salad.shots.walk_forward import correct_drift
from salad.utils.errors import NotEnoughDataError

SAMPLE = np.random.default_rng(0).gamma(3, 9, 2000).round() + 1
POINTS = np.linspace(2, 80, 40)


@pytest.fixture(scope="module")
def unblocked_shots(league):
    return shot_table(league.tables, league.tables.list_seasons("events")[0], Cache())


def test_naive_bayes_agrees_with_scikit_learn(shots_on_goal):
    for names, reference in [
        (["height", "weight"], GaussianNB(var_smoothing=0)),
        (["home", "position"], CategoricalNB(alpha=1e-10)),
    ]:
        shots = shots_on_goal.dropna(subset=names)
        numbers = shots[names].apply(lambda c: c.cat.codes if c.dtype == "category" else c.astype(float))
        actual = ParametricNaiveBayes(names).fit(shots, shots["goal"]).predict_proba(shots)
        np.testing.assert_allclose(
            actual, reference.fit(numbers, shots["goal"]).predict_proba(numbers), rtol=1e-6
        )


def test_logistic_model_maximizes_likelihood(shots_on_goal):
    design = np.column_stack(
        [np.ones(len(shots_on_goal)), shots_on_goal["distance"] / 30, shots_on_goal["home"] == "home"]
    )
    sign = np.where(shots_on_goal["goal"], -1, 1)
    coefficients = minimize(lambda beta: np.logaddexp(0, sign * (design @ beta)).sum(), np.zeros(3)).x
    model = LogisticShotModel(["distance", "home"]).fit(shots_on_goal, shots_on_goal["goal"])
    np.testing.assert_allclose(model.decision_function(shots_on_goal), design @ coefficients, atol=2e-3)


@pytest.mark.parametrize("model_class", [EmpiricalNaiveBayes, ParametricNaiveBayes])
@pytest.mark.parametrize("name", ["distance", "height", "shot_type"])
def test_omitting_predictor_at_prediction_equals_fitting_without_it(shots_on_goal, model_class, name):
    full = model_class().fit(shots_on_goal, shots_on_goal["goal"])
    expected = (
        model_class([p for p in PREDICTORS if p != name])
        .fit(shots_on_goal, shots_on_goal["goal"])
        .predict_proba(shots_on_goal)
    )
    np.testing.assert_allclose(full.predict_proba(shots_on_goal.drop(columns=name)), expected)
    np.testing.assert_allclose(full.predict_proba(shots_on_goal.assign(**{name: None})), expected)
    assert not np.allclose(full.predict_proba(shots_on_goal), expected)


@pytest.mark.parametrize("model_class", PAPER_MODELS.values())
def test_outlier_probabilities_are_strictly_between_0_and_1(shots_on_goal, model_class):
    outliers = pd.DataFrame(
        {"angle": [0, 170, 20], "distance": [0, 8, 190], "shot_type": ["wrist", None, "new"]}
    )
    probabilities = model_class().fit(shots_on_goal, shots_on_goal["goal"]).predict_proba(outliers)
    assert (probabilities > 0).all() and (probabilities < 1).all()


@pytest.mark.parametrize("model_class", PAPER_MODELS.values())
def test_models_support_cross_val_score_and_reject_single_class(shots_on_goal, model_class):
    assert (
        cross_val_score(model_class(), shots_on_goal, shots_on_goal["goal"], cv=2, scoring="roc_auc").min()
        > 0.6
    )
    with pytest.raises(NotEnoughDataError):
        model_class().fit(shots_on_goal, np.zeros(len(shots_on_goal)))


def test_default_bandwidth_removes_papers_bias_from_integer_heights(shots_on_goal):
    shots = shots_on_goal.dropna(subset="height")
    paper, shared = (
        create_model(["height"]).fit(shots, shots["goal"]).predict_proba(shots)[:, 1].mean()
        for create_model in (PAPER_MODELS["empirical"], EmpiricalNaiveBayes)
    )
    assert paper < 0.9 * shared and shared == pytest.approx(shots["goal"].mean(), rel=0.03)


def test_boosted_features_do_not_leak_missing_shot_type_or_goalie(unblocked_shots):
    goals = unblocked_shots["goal"]
    leaky = unblocked_shots.assign(
        shot_type=np.where(goals, None, "wrist"), goalie_id=unblocked_shots["goalie_id"].mask(goals)
    )
    model = BoostedShotModel(rounds=30).fit(leaky, goals)
    assert model.build_features(leaky).equals(model.build_features(unblocked_shots.assign(shot_type="wrist")))
    assert 0.65 < roc_auc_score(goals, model.decision_function(leaky)) < 0.9


def test_downsampling_non_goals_preserves_expected_total(unblocked_shots):
    model = BoostedShotModel(rounds=30, most_non_goals=6000).fit(unblocked_shots, unblocked_shots["goal"])
    assert model.logit_offset_ < 0
    assert model.predict_proba(unblocked_shots)[:, 1].sum() == pytest.approx(
        unblocked_shots["goal"].sum(), rel=0.05
    )


def test_arena_distance_bias_is_corrected(unblocked_shots):
    in_arena = (
        (unblocked_shots["arena"] == unblocked_shots["arena"].iloc[0]) & ~unblocked_shots["neutral_site"]
    ).to_numpy()
    biased = unblocked_shots.assign(distance=unblocked_shots["distance"] - 8 * in_arena)
    unbiased_shift, biased_shift = (
        correct_arena_biases(shots, estimate_arena_biases(pd.concat([shots] * 10)))["true_distance"]
        - shots["distance"]
        for shots in (unblocked_shots, biased)
    )
    assert (
        6 < (biased_shift - unbiased_shift)[in_arena].mean() < 8
        and abs((biased_shift - unbiased_shift)[~in_arena].mean()) < 1
    )


def test_correct_drift_tracks_goal_rate(unblocked_shots):
    stale = np.full(len(unblocked_shots), logit(unblocked_shots["goal"].mean()) - 0.3)
    late = (unblocked_shots["date"] > unblocked_shots["date"].median()).to_numpy()
    corrected = expit(correct_drift(unblocked_shots, stale, np.ones(len(stale))))
    assert corrected[late].sum() == pytest.approx(unblocked_shots["goal"][late].sum(), rel=0.1)


def test_skill_uses_shrunk_earlier_dates_and_excludes_empty_nets():
    shots = pd.DataFrame(
        {
            "date": pd.to_datetime(["2020-01-01"] * 3 + ["2020-01-02"] * 3),
            "player_id": pd.array([1, 1, 1, 1, None, 2], "Int32"),
            "goalie_id": pd.array([9, 9, None, 8, 9, 8], "Int32"),
            "empty_net": [0, 0, 1, 0, 0, 0],
            "goal": [True, True, True, False, True, True],
        }
    )
    shooter, goalie = (np.log((2 + prior) / (0.2 + prior)) for prior in SKILL_PRIOR_GOALS.values())
    np.testing.assert_allclose(
        compute_skill_logits(shots, np.full(6, 0.1)), [0, 0, 0, shooter, goalie, 0], rtol=1e-3
    )


def count_values(sample):
    return np.unique(np.asarray(sample, float), return_counts=True)


@pytest.mark.parametrize(
    ("family", "reference", "fixed"),
    [(Gamma, stats.gamma, {"floc": 0}), (Weibull, stats.weibull_min, {"floc": 0}), (Normal, stats.norm, {})],
)
def test_maximum_likelihood_fits_agree_with_scipy(family, reference, fixed):
    expected = reference(*reference.fit(SAMPLE, **fixed)).logpdf(POINTS)
    np.testing.assert_allclose(family.fit(*count_values(SAMPLE)).logpdf(POINTS), expected, atol=1e-3)


def test_kernel_density_matches_scipy_and_is_floored_outside_grid():
    bandwidth = 0.9 * min(SAMPLE.std(ddof=1), stats.iqr(SAMPLE) / 1.34) * len(SAMPLE) ** -0.2
    kernel = KernelDensity.fit(*count_values(SAMPLE))
    expected = stats.gaussian_kde(SAMPLE, bandwidth / SAMPLE.std(ddof=1))(POINTS)
    np.testing.assert_allclose(np.exp(kernel.logpdf(POINTS)), expected, rtol=2e-3)
    outside = np.array([SAMPLE.min() - 3.01 * bandwidth, SAMPLE.max() + 3.01 * bandwidth])
    assert (kernel.logpdf(outside) == np.log(MIN_DENSITY)).all()


@given(st.lists(st.integers(0, 30), min_size=2).filter(lambda sample: stats.iqr(sample) > 0))
def test_bandwidth_from_counts_matches_raw_sample(sample):
    expected = 0.9 * min(np.std(sample, ddof=1), stats.iqr(sample) / 1.34) * len(sample) ** -0.2
    assert estimate_bandwidth(*count_values(sample)) == pytest.approx(expected)


def test_minute_density_is_piecewise_uniform():
    density = WeightedUniform.fit(*count_values([1, 30, 60, 61]))
    np.testing.assert_allclose(np.exp(density.logpdf(np.array([60, 60.1]))), [0.75 / 60, 0.25 / 5])


@pytest.mark.parametrize("family", [KernelDensity, Gamma, Weibull, Normal, WeightedUniform])
@given(sample=st.lists(st.integers(0, 180), min_size=1))
def test_logpdf_is_finite_for_any_sample(family, sample):
    assert np.isfinite(family.fit(*count_values(sample)).logpdf(np.array([0.0, 45, 200]))).all()
