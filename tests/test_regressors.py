"""What every regressor promises, and the network and the GP against their closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from bayescl import (
    ConjugateRegressor,
    KalmanRegressor,
    OnlineLaplaceRegressor,
    VARGPRegressor,
    load,
)
from tests import frozen

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, size=(300, 2))
TRUTH = 50 + 10 * np.sin(X[:, 0]) + 3 * X[:, 1]
Y = TRUTH + RNG.normal(size=300)
NEW = [OnlineLaplaceRegressor, VARGPRegressor]
ALL = [*NEW, ConjugateRegressor, KalmanRegressor]


@pytest.fixture(autouse=True)
def _short_tuning(monkeypatch):
    monkeypatch.setattr("bayescl.methods.vargp.regressor._TUNING_STEPS", 30)


def tiny(method, **settings):
    more = {"inducing_points": 20} if method is VARGPRegressor else {}
    return method(**{**method._tiny_settings, **more, "random_state": 0, **settings})


@pytest.mark.parametrize("method", ALL)
def test_draws_and_uncertainty_agree_with_the_prediction(method):
    model, at = tiny(method).fit(X[:200], Y[:200]), np.vstack([X[200:210], [[2.5, 0]]])
    draws, (mean, std) = model.predict_draws(at, 2000), model.predict(at, return_std=True)
    total, aleatoric, epistemic = model.uncertainty(at)
    assert draws.shape == (2000, 11)
    assert_allclose(total, std**2)
    assert_allclose(aleatoric + epistemic, total)
    assert_allclose(draws.var(0), epistemic, rtol=0.35)
    assert (abs(draws.mean(0) - mean) < 0.15 * epistemic**0.5).all()
    assert_array_equal(model.predict_draws(at, 2000), draws)
    assert_allclose(model.predict_draws(at[::-4], 2000), draws[:, ::-4], rtol=1e-5)


@pytest.mark.parametrize("method", ALL)
def test_more_rows_lower_the_ignorance_and_the_evidence_prefers_true_targets(method):
    few, many = (tiny(method).fit(X[:n], Y[:n]) for n in (20, 200))
    assert many.uncertainty(X[200:]).epistemic.mean() < few.uncertainty(X[200:]).epistemic.mean()
    assert many.log_evidence_ > tiny(method).fit(X[:200], Y[100:]).log_evidence_


@pytest.mark.parametrize("method", NEW)
def test_the_units_of_the_targets_do_not_matter(method):
    plain, moved = (tiny(method).fit(X[:200], y) for y in (Y[:200], 1e4 * Y[:200] - 7e6))
    low, high = plain.predict_interval(X[200:]).T
    assert np.mean((low < Y[200:]) & (Y[200:] < high)) > 0.85
    assert np.std(plain.predict(X[200:]) - TRUTH[200:]) < 1
    assert_allclose(moved.predict(X[200:]), 1e4 * plain.predict(X[200:]) - 7e6, rtol=1e-4)
    assert moved.log_evidence_ == pytest.approx(plain.log_evidence_ - 200 * np.log(1e4), abs=0.5)


@pytest.mark.filterwarnings("ignore:.*learnt badly")
@pytest.mark.parametrize("method", NEW)
@pytest.mark.parametrize("start", ["one row", "a constant target", "a constant row"])
def test_a_poor_start_is_mended(method, start):
    level = X[abs(TRUTH - 50).argsort()[:9]], np.full(9, 50.0)
    first = {"one row": (X[:1], Y[:1]), "a constant target": level}
    model = tiny(method).fit(*first.get(start, (X[[0] * 9], Y[[0] * 9])))
    assert np.isfinite(model.predict_interval(X[:3])).all()
    assert model.partial_fit(X[9:200], Y[9:200]).score(X[200:], Y[200:]) > 0.7


@pytest.mark.parametrize("method", NEW)
def test_a_table_is_learnt_saved_and_learnt_on(method, tmp_path):
    table = pd.DataFrame({"a": X[:, 0], "side": np.where(X[:, 1] > 0, "up", "down")})
    model = tiny(method, encoder="table", scale=True).fit(table[:100], Y[:100])
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    with pytest.raises(ValueError, match="NaN"):
        again.partial_fit(table[:2], [1.0, np.nan])
    for each in (model, again):
        each.partial_fit(table[100:200], Y[100:200])
    assert_allclose(again.predict_interval(table[200:]), model.predict_interval(table[200:]))
    assert again.log_evidence_ == pytest.approx(model.log_evidence_)
    assert again.score(table[200:], Y[200:]) > 0.8


@pytest.mark.parametrize("file", sorted(frozen.FUNCTIONS.glob("*.safetensors")), ids=str)
def test_a_frozen_file_opens_whole_and_learns_on(file):
    model, expected = load(file), json.loads(file.with_suffix(".json").read_text())
    assert_allclose(model.predict(frozen.QUERIES, return_std=True), expected, rtol=1e-3, atol=1e-3)
    rows = frozen.TASKS[2][0]
    assert model.partial_fit(rows, rows @ [1, 2, 3]).score(rows, rows @ [1, 2, 3]) > 0.9


def test_with_no_hidden_layer_the_network_is_bayesian_linear_regression():
    rows, y = X[:60] + X[:60, :1], Y[:60] - 50
    model = OnlineLaplaceRegressor(hidden=(), noise_variance=4, prior_precision=0.1, scale=False)
    for part in np.split(np.arange(60), 3):
        model.partial_fit(rows[part], y[part])
    a = np.column_stack([rows, np.ones(60)])
    covariance = np.linalg.inv(0.1 * np.eye(3) + a.T @ a / 4)
    assert_allclose(model.predict(rows), a @ covariance @ a.T @ y / 4, atol=1e-4)
    expected = a[:4] @ covariance @ a[:4].T
    drawn = np.cov(model.predict_draws(rows[:4], 5000).T)
    assert_allclose(drawn, expected, atol=0.06 * expected.max())
    evidence = stats.multivariate_normal(cov=4 * np.eye(60) + a @ a.T / 0.1).logpdf(y)
    assert model.log_evidence_ == pytest.approx(evidence, abs=1e-2)


GP = {"lengthscale": 1.2, "amplitude": 8, "noise_variance": 1.5, "scale": False}


def test_with_every_row_as_an_inducing_input_the_gp_is_exact():
    rows, y, weight = X[:25], Y[:25] - 50, 1 + np.arange(25) % 2
    kernel = ConstantKernel(64, "fixed") * RBF(1.2, "fixed")
    model = VARGPRegressor(**GP).fit(rows, y, sample_weight=weight)
    exact = GaussianProcessRegressor(kernel, alpha=1.5)
    exact.fit(rows.repeat(weight, 0), y.repeat(weight))
    mean, std = exact.predict(X[25:40], return_std=True)
    assert_allclose(model.predict(X[25:40]), mean, atol=0.01)
    assert_allclose(model.uncertainty(X[25:40]).epistemic, std**2, rtol=0.01)
    assert model.log_evidence_ == pytest.approx(exact.log_marginal_likelihood_value_, abs=0.02)
    sparse = VARGPRegressor(inducing_points=8, **GP).fit(rows, y, sample_weight=weight)
    assert sparse.log_evidence_ < model.log_evidence_


def test_the_gps_two_posteriors_share_their_mean_and_a_cap_holds_its_size():
    models = [
        VARGPRegressor(inducing_points=10, random_state=0, **GP, **settings)
        for settings in ({}, {"posterior": "block-diagonal"}, {"max_inducing_points": 16})
    ]
    for model in models:
        for side in (X[:, 0] < 0, X[:, 0] >= 0):
            model.partial_fit(X[side], Y[side] - 50)
    assert_allclose(models[1].predict(X), models[0].predict(X), atol=1e-6)
    assert [block.Z.shape[1] for block in models[2].blocks_] == [16]
    assert models[2].score(X, Y - 50) > 0.9
