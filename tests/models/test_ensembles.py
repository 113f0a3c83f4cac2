import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

import salad
from salad.models.config import StackConfig
from salad.models.ensembles import Ensembles
from salad.models.ridge import MarginRidge
from salad.models.stack_solver import fit_logistic_batch
from salad.numerics.solvers import fit_constrained_logistic

SHARES = {"sharp": 1, "overconfident": 1, "noise": 1}


def simulate_first_layer(games, seed):
    rng = np.random.default_rng(seed)
    truth, error, noise = rng.normal(0, 0.6, (3, games))
    logits = {"sharp": truth, "overconfident": 2 * (truth + error / 2), "noise": noise}
    return expit(pd.DataFrame(logits)), (rng.random(games) < expit(truth)).astype(int)


def test_shrunk_logistic_with_zero_prior_matches_sklearn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    weight = rng.uniform(0.5, 2, 500)
    y = rng.random(500) < expit(0.3 + X @ [1, 0.5, 0.8])
    expected = LogisticRegression(alpha=20, tol=1e-10).fit(X, y, weight)
    actual = fit_constrained_logistic(X, y, weight, np.zeros(4), np.array([0, 20, 20, 20.0]))
    np.testing.assert_allclose(actual, [*expected.intercept_, *expected.coef_[0]], atol=1e-5)
    assert fit_constrained_logistic(-X, y, weight, np.zeros(4), 1.0)[1:].tolist() == [0, 0, 0], (
        "slopes are never negative"
    )


def test_shrunk_logistic_with_share_limits_matches_slsqp():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 5))
    y = rng.random(800) < expit(X @ [1.5, 0.4, 0.2, 0.1, -0.9])
    prior = np.array([0, 0.2, 0.2, 0.2, 0.2, 0.2])
    shares = np.array([0.35, 0.35, 1, 0.35, 0.35])

    def compute_loss(b):
        return (
            log_loss(y, expit(b[0] + X @ b[1:]), normalize=False) + 5 / 2 * ((b - prior) ** 2).sum()
        ) / 800

    constraints = {"type": "ineq", "fun": lambda b: np.append(b[1:], shares * b[1:].sum() - b[1:])}
    expected = minimize(compute_loss, prior, method="SLSQP", constraints=constraints, tol=1e-12).x
    actual = fit_constrained_logistic(X, y, np.ones(800), prior, 5.0, shares)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert actual[1] / actual[1:].sum() == pytest.approx(0.35) and actual[5] == 0


def test_batch_matches_separate_fits_with_and_without_active_constraints():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 3))
    y = (rng.random(800) < expit(X @ [0.5, 0.4, 0.02])).astype(float)
    weights = rng.poisson(1, (8, 800)).astype(float)
    prior, penalty, shares = np.array([0, 0.3, 0.3, 0.3]), np.full(4, 2.0), np.full(3, 0.58)
    expected = np.array([fit_constrained_logistic(X, y, row, prior, penalty, shares) for row in weights])
    assert 0 < (expected[:, 3] == 0).sum() < 8
    np.testing.assert_allclose(
        fit_logistic_batch(X, y, weights, prior, penalty[None], shares), expected, atol=1e-6
    )


def test_margin_ridge_coefficients_are_proportional_to_sklearn_ridge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 4)).astype(np.float32)
    truth = expit(X @ [0.4, 0.2, 0, -0.3])
    y = rng.random(30_000) < truth
    model = MarginRidge(30_000).fit(X, y)
    ratio = model.coef_ / Ridge(30_000).fit(X, y).coef_
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-3)
    assert abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.01, "the link undoes the shrinkage"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lasso", "shrunk"])
def test_stack_gives_most_weight_to_best_sub_model(method):
    train = simulate_first_layer(20_000, 0)
    test, y = simulate_first_layer(20_000, 1)
    ensembles = Ensembles(StackConfig(method=method, shrinkage=30), SHARES, 0).fit(*train, np.ones(20_000))
    loss = ensembles.predict(test).apply(lambda p: log_loss(y, p))
    assert max(loss["stack"], loss["weighted_mean"]) < loss["mean"] - 0.002
    assert loss["stack"] == pytest.approx(log_loss(y, test["sharp"]), abs=0.001)
    assert ensembles.stack_weights.idxmax() == "sharp"


def test_calibration_corrects_overconfident_sub_model():
    train = simulate_first_layer(20_000, 0)
    test, y = simulate_first_layer(20_000, 1)
    ensembles = Ensembles(StackConfig(method="shrunk"), SHARES, 0).fit(*train, np.ones(20_000))
    assert log_loss(y, ensembles.predict(test)["overconfident"]) < log_loss(y, test["overconfident"]) - 0.03


def test_calibration_preserves_calibrated_sub_model():
    slopes = [
        Ensembles(StackConfig(method="shrunk"), SHARES, 0)
        .fit(*simulate_first_layer(2000, seed), np.ones(2000))
        .calibration_[0, 1]
        for seed in range(10)
    ]
    assert np.median(abs(np.array(slopes) - 1)) < 0.01, "a free slope would be off by about 0.05"


@pytest.mark.parametrize(("share", "expected"), [(1, 0.4), (6, 0.75)])
def test_fitted_share_is_capped_at_max_share_or_prior(share, expected):
    forecasts, y = simulate_first_layer(20_000, 0)
    forecasts["noise"] = forecasts["overconfident"]  # an uninformative sub-model would give up its share
    config = StackConfig(method="shrunk", max_share=0.4, release_odds=None)
    weights = Ensembles(config, SHARES | {"sharp": share}, 0).fit(forecasts, y, np.ones(20_000)).stack_weights
    assert weights["sharp"] / weights.sum() == pytest.approx(expected, abs=0.01)


def test_new_sub_model_gets_mean_share():
    shares = salad.load_config("lean", {"models.new": {"kind": "ridge", "set": "key"}}).stack_shares
    assert shares["new"] == 25 and sum(shares.values()) == 125


def test_user_stacker_matches_direct_fit_on_named_logits():
    forecasts, y = simulate_first_layer(2000, 0)
    config = salad.load_config("paper", {"stack.kind": LogisticRegression(), "stack.alpha": 5.0})
    ensembles = Ensembles(config.stack, SHARES, 0).fit(forecasts, y, np.ones(2000))
    expected = LogisticRegression(alpha=5.0).fit(logit(forecasts), y)
    assert list(ensembles.user_steps_[-1].estimator.feature_names_in_) == list(SHARES)
    np.testing.assert_allclose(ensembles.stack_weights, expected.coef_[0], atol=1e-4)
    p_home = expected.predict_proba(logit(forecasts))[:, 1]
    np.testing.assert_allclose(ensembles.predict(forecasts)["stack"], p_home, atol=1e-4)


@pytest.mark.parametrize("preset", ["default", "lean"])
def test_presets_cap_sub_model_share_at_35_percent(preset):
    config = salad.load_config(preset)
    shares = pd.Series(config.stack_shares)
    assert shares.max() / shares.sum() <= config.stack.max_share <= 0.35


def test_stack_without_training_data_uses_prior_shares():
    forecasts, y = simulate_first_layer(5, 0)
    ensembles = Ensembles(StackConfig(), SHARES | {"sharp": 1e9}, 0).fit(forecasts[:0], y[:0], np.ones(0))
    np.testing.assert_allclose(ensembles.predict(forecasts)["stack"], forecasts["sharp"], atol=1e-6)


def score_simulated_stack(seed, best_model, noise_models=0, overrides=None):
    """Return each model's expected log loss after training on 14,000 games. `best_model` beats the ridge by 0.0047."""
    rng = np.random.default_rng(seed)
    config = salad.load_config("default", overrides)
    shared_signal = rng.normal(0.18, 0.45, 64_000)
    extra_signal = rng.normal(0, 0.2 if best_model else 0, 64_000)
    logits = {
        name: 0.95 * shared_signal + rng.normal(0, 0.12, len(shared_signal)) for name in config.models
    } | {"margin_ridge": shared_signal}
    logits |= {best_model: shared_signal + extra_signal} if best_model else {}
    truth = expit(shared_signal + extra_signal)
    won = rng.random(len(shared_signal)) < expit(shared_signal + extra_signal)
    noise = {f"noise_{number}": rng.normal(0, 0.5, len(shared_signal)) for number in range(noise_models)}
    forecasts = expit(pd.DataFrame(logits | noise))
    stack = Ensembles(
        config.stack, config.stack_shares | dict.fromkeys(noise, 100 / len(config.models)), seed, noise
    )
    stack.fit(forecasts[:14_000], won[:14_000], np.ones(14_000))
    predictions = stack.predict(forecasts[14_000:]).assign(ridge=forecasts["margin_ridge"])
    truth = truth[14_000:]
    return predictions.assign(truth=truth).apply(
        lambda p: -(truth * np.log(p) + (1 - truth) * np.log(1 - p)).mean()
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_stack_recovers_gain_and_ignores_noise(seed):
    loss = score_simulated_stack(seed, "xgboost")
    assert loss["ridge"] - loss["truth"] == pytest.approx(0.0047, abs=0.0003)
    assert (loss["ridge"] - loss["stack"]) / (loss["ridge"] - loss["truth"]) >= 0.8
    assert score_simulated_stack(seed, "xgboost", noise_models=5)["stack"] - loss["stack"] < 0.0001
    null_loss = score_simulated_stack(seed, None, noise_models=5)
    assert null_loss["stack"] - null_loss["ridge"] <= 0.0003, (
        "broad shares cost a little when the ridge is the truth"
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_stack_without_release_recovers_only_capped_gain(seed):
    loss = score_simulated_stack(seed, "xgboost", overrides={"stack.release_odds": None})
    share_of_gain = (loss["ridge"] - loss["stack"]) / (loss["ridge"] - loss["truth"])
    assert share_of_gain == pytest.approx(1 - (1 - 0.35) ** 2, abs=0.1)
