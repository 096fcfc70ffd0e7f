"""Draws and the evidence, against closed forms and against HMC."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.base import clone

from bayescl import (
    HIBNN,
    IVON,
    VARGP,
    VCL,
    ConjugateCL,
    ConjugateRegressor,
    ConjugateTagger,
    KalmanCL,
    KalmanRegressor,
    OnlineLaplace,
    ProtoCL,
    SequentialHMC,
    load,
)
from bayescl.testing.materials import FIRST, QUERIES, SECOND, taught
from tests import frozen

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 2))
Y = (RNG.random(150) < special.expit(X @ [1.5, -0.5])).astype(int)
AMOUNTS = X @ [1.5, -0.5] + RNG.normal(size=150)
AT = np.array([[0.0, 0.0], [1.0, 1.0], [-2.0, 0.5]])


def with_ones(rows):
    return np.column_stack([rows, np.ones(len(rows))])


def log_odds(model, draws):
    return special.logit(model.predict_draws(AT, draws)[..., 1])


@pytest.fixture(scope="module")
def logistic():
    """The evidence of logistic regression under a prior of N(0, 1) on a softmax, on a grid."""
    ticks = np.linspace(-3.5, 3.5, 45)
    weights = np.stack(np.meshgrid(ticks, ticks, ticks), -1).reshape(-1, 3)
    likelihood = special.log_expit((2 * Y - 1) * (weights @ with_ones(X).T)).sum(1)
    joint = likelihood + stats.norm.logpdf(weights, scale=2**0.5).sum(1)
    return special.logsumexp(joint) + 3 * np.log(ticks[1] - ticks[0])


@pytest.fixture(scope="module")
def sampled():
    settings = {"chains": 4, "warmup": 100, "draws": 250, "leapfrog_steps": 12, "components": 1}
    model = SequentialHMC(hidden=(), prior_precision=1, scale=False, random_state=0, **settings)
    return log_odds(model.fit(X, Y), 500)


LINEAR = {"hidden": (), "scale": False, "random_state": 0, "steps": 500}
ON_LOGISTIC = [
    OnlineLaplace(strength=1, prior_precision=1, learning_rate=0.05, **LINEAR),
    IVON(strength=1, prior_precision=1, max_std=10, batch_size=32, **LINEAR),
    VCL(**LINEAR),
]


@pytest.mark.filterwarnings("ignore:HMC mixed poorly")
@pytest.mark.parametrize("model", ON_LOGISTIC, ids=lambda model: type(model).__name__)
def test_on_logistic_regression_the_draws_are_hmcs_and_the_evidence_is_the_integral(
    model, sampled, logistic
):
    ours = log_odds(model.fit(X, Y), 2000)
    assert_allclose(ours.mean(0), sampled.mean(0), atol=0.25)
    # A diagonal misses that only the two classes' difference matters. That doubles the variance of
    # the difference, and costs a few nats.
    widening, loss = (1, 0.7) if isinstance(model, OnlineLaplace) else (2**0.5, 6)
    # Kronecker factors give each row the mean curvature, so they are too sure at the outer point.
    tolerance = 0.3 if isinstance(model, OnlineLaplace) else 0.2
    assert_allclose(ours.std(0), widening * sampled.std(0), rtol=tolerance)
    assert logistic - loss < model.log_evidence_ < logistic + 0.7


@pytest.mark.parametrize("method", [VCL, HIBNN, VARGP, ProtoCL, IVON, KalmanCL, ConjugateCL])
def test_the_mean_of_the_draws_is_near_the_prediction(method):
    more = {"draws": 1000} if method in (VCL, HIBNN) else {}
    model = taught(method(**method._tiny_settings | more), FIRST, SECOND)
    mean = model.predict_draws(QUERIES, 500, task=1).mean(0)
    assert_allclose(mean[10:], model.predict_proba(QUERIES, task=1)[10:], atol=0.06)


def test_the_gps_draws_have_its_latent_variance():
    model = VARGP(inducing_points=5, steps=30, amplitude=1, random_state=0).fit(X, Y)
    (mean, variance), drawn = model.predict_latent(AT), log_odds(model, 4000)
    assert_allclose(drawn.mean(0), mean[:, 1] - mean[:, 0], atol=0.08)
    assert_allclose(drawn.var(0), variance.sum(1), rtol=0.1)


def ridge_of(model):
    """The prior variances that an exact learner chose for the columns of X, in units of noise."""
    fit = model.amounts.regression if isinstance(model, ConjugateRegressor) else None
    return (fit or model.fitted.regression()).posterior.variances.numpy()


def contrast_evidence(Z, variances, targets):
    """Of centred targets that share a noise under Jeffreys' prior, by integrating over that."""
    basis = np.linalg.svd(np.ones((1, len(Z))))[2][1:]
    normal = stats.multivariate_normal
    shape = basis @ (np.eye(len(Z)) + Z * variances @ Z.T) @ basis.T
    logs = np.linspace(-4, 2, 121)
    each = [normal(cov=np.exp(s) * shape).logpdf((basis @ targets).T).sum() for s in logs]
    return special.logsumexp(each) + np.log(logs[1] - logs[0])


def test_the_exact_evidence_is_the_integral_over_weights_and_noise():
    settings, rows = {"features": "identity", "scale": False}, X[:30]
    model = ConjugateRegressor(target="identity", **settings).fit(rows, AMOUNTS[:30])
    expected = contrast_evidence(rows, ridge_of(model), AMOUNTS[:30, None])
    assert model.log_evidence_ == pytest.approx(expected, abs=1e-3)

    model, tags = ConjugateCL(**settings).fit(rows, Y[:30]), np.c_[Y, X[:, 1] > 0][:30]
    between_classes = (2 * Y[:30, None] - 1) / 2**0.5
    expected = contrast_evidence(rows, ridge_of(model), between_classes)
    assert model.log_evidence_ == pytest.approx(expected, abs=1e-3)

    model = ConjugateTagger(**settings).fit(rows, tags)
    expected = contrast_evidence(rows, ridge_of(model), tags)
    assert model.log_evidence_ == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("rows", "columns"), [(40, 2), (12, 60)])
def test_the_exact_draws_have_the_posteriors_covariance(rows, columns):
    rng = np.random.default_rng(1)
    Z, at = rng.normal(size=(rows, columns)), rng.normal(size=(3, columns))
    at[2] = Z[0]
    model = ConjugateRegressor(features="identity", scale=False, target="identity")
    model.fit(Z, Z[:, 0] + rng.normal(size=rows))
    centred, at_centred = Z - Z.mean(0), at - Z.mean(0)
    inverse = np.linalg.inv(centred.T @ centred + np.diag(1 / ridge_of(model)))
    expected = model.uncertainty(at).aleatoric[0] * (1 / rows + at_centred @ inverse @ at_centred.T)
    assert_allclose(np.cov(model.predict_draws(at, 20_000).T), expected, atol=0.05 * expected.max())


def test_a_taggers_draws_follow_its_tags():
    tags = [["right"] * (a > 0) + ["high"] * (b > 0) for a, b in X.tolist()]
    few, many = (ConjugateTagger(random_state=0).fit(X[:n], tags[:n]) for n in (15, 150))
    p = many.predict_draws(X, 60)
    assert abs(p.mean(0) - many.predict_proba(X)).mean() < 0.03
    assert_allclose(many.predict_draws(X[3:5], 60), p[:, 3:5])
    total, aleatoric, epistemic = many.uncertainty(X, 60)
    assert_allclose(total, stats.bernoulli.entropy(p.mean(0)).sum(1), atol=1e-7)
    assert_allclose(aleatoric + epistemic, total)
    assert epistemic.mean() < few.uncertainty(X, 60).epistemic.mean()

    bare = ConjugateTagger().fit(X[:5], [[]] * 5)
    assert bare.predict_draws(AT, 4).shape == (4, 3, 0)
    assert bare.log_evidence_ == 0 == bare.uncertainty(AT).total.max()


@pytest.mark.parametrize("method", [KalmanCL, KalmanRegressor])
def test_a_filters_evidence_is_its_record_of_predictions(method):
    y = Y if method is KalmanCL else AMOUNTS
    model = method(n_features=8, scale=True, horizon=1, random_state=0).fit(X[:100], y[:100])
    at_once, expected = clone(model).fit(X[:100], y[:100]), model.log_evidence_
    for row, target in zip(X[100:120, None], y[100:120], strict=True):
        if method is KalmanCL:
            expected += model.predict_log_proba(row)[0, target]
        else:
            mean, std, degrees = model._student(row)[0]
            expected += stats.t.logpdf(target, degrees, mean, std * (1 - 2 / degrees) ** 0.5)
        model.partial_fit(row, [target])
    assert model.log_evidence_ == pytest.approx(expected, abs=0.2)
    assert at_once.partial_fit(X[100:120], y[100:120]).log_evidence_ == pytest.approx(
        model.log_evidence_
    )


@pytest.mark.parametrize("name", ["ewc", "vcl", "vargp", "kalman"])
def test_an_older_checkpoint_draws_and_says_why_it_has_no_evidence(name):
    model = load(frozen.FOLDER / f"v8-{name}.safetensors").partial_fit(*frozen.TASKS[2])
    assert model.predict_draws(frozen.QUERIES, 3).shape == (3, 6, 6)
    with pytest.raises(AttributeError, match="did not keep it"):
        _ = model.log_evidence_
    assert np.isfinite(model.fit(*frozen.TASKS[0]).log_evidence_)


def test_draws_that_do_not_fit_are_drawn_again_and_too_many_are_refused(monkeypatch):
    model = taught(OnlineLaplace(**OnlineLaplace._tiny_settings), FIRST)
    rows = np.tile(QUERIES, (60, 1))
    kept = model.predict_draws(rows, 3)
    monkeypatch.setattr("bayescl.core.draws._MOST_KEPT", 0)
    with torch.inference_mode():
        assert_array_equal(model.predict_draws(rows, 3), kept)
    assert_allclose(kept[:, -20:], kept[:, :20], atol=1e-5)
    with pytest.raises(ValueError, match="fewer draws"):
        model.uncertainty(rows, 10**9)
