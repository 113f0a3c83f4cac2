import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from salad.models.lasso import BaggedLasso
from salad.models.lasso_solver import solve_path
from tests.simulated_matrix import predict_win_probability, simulate_games


def fit_reference_model(X, y, weight, penalty, l1_ratio=1.0):
    """scikit-learn's fit of the same objective. A soft target becomes a weighted win and a weighted loss."""
    stacked_weights = np.concatenate([weight * y, weight * (1 - y)])
    logistic = LogisticRegression(
        alpha=penalty * weight.sum(),
        l1_ratio=l1_ratio,
        solver="saga",
        tol=1e-7,
        max_iter=5000,
        random_state=0,
    )
    return make_pipeline(StandardScaler(), logistic).fit(
        np.vstack([X, X]).astype(float),
        np.repeat([1, 0], len(y)),
        standardscaler__sample_weight=stacked_weights,
        logisticregression__sample_weight=stacked_weights,
    )


@pytest.mark.parametrize(("l1_ratio", "signal"), [(1.0, 2), (0.5, 2), (0.0, 2), (1.0, 10)])
def test_bags_match_sklearn_on_weighted_soft_targets(l1_ratio, signal):
    X, y, truth = simulate_games(400, signal=signal)
    X = X * np.arange(1, 13, dtype=np.float32) + 3
    y = (y + truth) / 2
    weight = np.linspace(0.5, 1.5, 400)
    model = BaggedLasso(bags=2, l1_ratio=l1_ratio).fit(X, y, weight)
    expected = [
        predict_win_probability(
            fit_reference_model(X[rows], y[rows], weight[rows] * counts, penalty, l1_ratio), X
        )
        for (rows, counts, _), penalty in zip(model.generate_resamples(400), model.penalty_, strict=True)
    ]
    np.testing.assert_allclose(predict_win_probability(model, X), np.mean(expected, axis=0), atol=1e-4)


def test_selected_penalty_matches_sklearn_cross_validation():
    X, y, _ = simulate_games(500, signal=2)
    model = BaggedLasso(bags=1, penalties=8, smallest_penalty=0.01).fit(X, y)
    rows, counts, fold = next(model.generate_resamples(500))
    X, y, fold = (np.repeat(array, counts, axis=0) for array in (X[rows], y[rows], fold))
    max_penalty = np.abs(StandardScaler().fit_transform(X).T @ (y - y.mean())).max() / 500

    def compute_loss(penalty):
        p = np.empty(500)
        for test in fold == np.arange(5)[:, None]:
            p[test] = predict_win_probability(
                fit_reference_model(X[~test], y[~test], np.ones(sum(~test)), penalty), X[test]
            )
        return log_loss(y, p)

    candidates = max_penalty * np.geomspace(1, 0.01, 8)
    best = min(candidates, key=compute_loss)
    assert candidates[-1] < best < candidates[0]
    assert model.penalty_[0] == pytest.approx(best, rel=1e-4)


def test_duplicates_share_fold_so_noise_coefficients_are_zero():
    X, y, _ = simulate_games(400, columns=40, signal=0)
    model = BaggedLasso(bags=10, penalties=30).fit(X, y)
    assert (model.coef_ != 0).mean() < 0.25
    for rows, counts, fold in model.generate_resamples(400):
        assert len(set(rows)) == len(fold) < counts.sum() == 400


def test_fit_on_collinear_inputs_recovers_true_probabilities():
    _, y, truth = simulate_games(4000)
    noise = np.random.default_rng(1).normal(0, 0.02, (4000, 10))
    first_layer = expit(0.5 * np.log(truth / (1 - truth))[:, None] + noise)
    first_layer = np.column_stack([first_layer, first_layer[:, 0]])
    p = predict_win_probability(BaggedLasso(bags=5).fit(first_layer, y), first_layer)
    assert np.abs(p - truth).mean() < 0.02


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 30), st.sampled_from([0.0, 0.3, 1.0]))
def test_solutions_satisfy_kkt_conditions_with_singular_hessian(seed, rows, l1_ratio):
    rng = np.random.default_rng(seed)
    design = rng.standard_normal((rows, 10)) + rng.standard_normal((rows, 1))
    hessian = design.T @ design / rows
    gradients = rng.standard_normal((6, rows)) @ design / rows
    penalties = np.geomspace(1, 0.001, 6)
    scale = np.r_[0, rng.uniform(0.5, 2, 9)]
    b = solve_path(hessian, gradients, np.zeros((6, 10)), penalties, l1_ratio, scale)
    residual_gradient = gradients - b @ hessian - (1 - l1_ratio) * np.outer(penalties, scale**2) * b
    limit = l1_ratio * np.outer(penalties, scale)
    assert (np.abs(residual_gradient) <= limit + 1e-5).all()
    np.testing.assert_allclose(residual_gradient[b != 0], (limit * np.sign(b))[b != 0], atol=1e-5)
