"""ConjugateRegressor's predictions, its intervals and its choice of scale."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayescl import ConjugateRegressor, prequential

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2400, 3)), RNG.normal(size=2400)


def regressor(**settings):
    return ConjugateRegressor(**{"n_features": 32, "random_state": 0} | settings)


def inside(model, rows, y):
    low, high = model.predict_interval(rows).T
    return (low <= y) & (y <= high)


@pytest.mark.parametrize("rows", [12, 200])
def test_it_is_bayesian_regression_with_a_flat_intercept(rows):
    y = (X @ [1, -2, 0] + NOISE)[:rows]
    model = regressor(scale=True, n_features=8).fit(X[:rows], y)
    fit = model.amounts.regression
    v = fit.idle.index_put((fit.kept,), fit.posterior.variances).numpy()
    Z, queries = model.encoder_.transform(X[:rows]), model.encoder_.transform(2 * X[-20:])
    Z, queries = np.c_[np.ones(rows), Z], np.c_[np.ones(20), queries]
    penalty = np.diag(np.r_[0, 1 / v])
    covariance = np.linalg.inv(Z.T @ Z + penalty)
    w = covariance @ Z.T @ y
    noise = (((y - Z @ w) ** 2).sum() + w @ penalty @ w) / (rows - 1)
    spread = 1 + (queries @ covariance * queries).sum(1)
    student = stats.t(rows - 1, queries @ w, np.sqrt(noise * spread))
    assert_allclose(model.predict_interval(2 * X[-20:], 0.8).T, student.interval(0.8), atol=1e-5)
    assert_allclose(model.predict(2 * X[-20:], True), [student.mean(), student.std()], atol=1e-5)


@pytest.mark.parametrize(
    ("scale", "y"),
    [
        ("identity", 9 + 2 * X[:, 0] + NOISE / 2),
        ("sqrt", (5 + X[:, 0] + NOISE / 3) ** 2),
        ("log", np.exp(X[:, 0] + NOISE / 2)),
    ],
)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_evidence_finds_the_scale_and_intervals_hold_at_every_level(scale, y, unit):
    model = regressor().fit(X[:900], unit * y[:900])
    assert model.target_ == scale
    assert model.predict_interval(10 * X).min() > 0
    held = inside(model, X[900:], unit * y[900:])[np.argsort(model.predict(X[900:]))]
    assert_allclose(held.reshape(3, -1).mean(1), 0.9, atol=0.045)


@pytest.mark.parametrize("rows", [8, 25, 80])
def test_intervals_hold_on_few_rows(rows):
    y = np.sin(2 * X[:, 0]) + X[:, 1] + NOISE / 2
    starts = range(0, 10 * rows, rows)
    models = (regressor(n_features=128).fit(X[i : i + rows], y[i : i + rows]) for i in starts)
    assert np.mean([inside(m, X[-300:], y[-300:]) for m in models]) == pytest.approx(0.9, abs=0.06)


def test_counts_with_zeros_are_covered_and_never_negative():
    y = np.random.default_rng(1).poisson(np.exp(1 + X[:, 0]))
    model = regressor().fit(X[:1200], y[:1200])
    assert model.predict_interval(X).min() == 0
    assert 0.85 < inside(model, X[1200:], y[1200:]).mean() < 0.96
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.05)


def test_claims_that_are_mostly_zero_keep_their_total():
    y = np.exp(X[:, 0] + NOISE / 2) * (np.arange(2400) % 10 == 0)
    assert regressor().fit(X, y).predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


@pytest.mark.parametrize("shape", [1.0, 0.3, 0.1])
def test_the_mean_of_skewed_amounts_is_right_in_each_group(shape):
    group, rng = np.arange(6000) % 2, np.random.default_rng(2)
    y = rng.gamma(shape, np.where(group, 200, 10) / shape)
    model = regressor().fit(group[:, None], y)
    assert_allclose(model.predict([[0], [1]]), [10, 200], rtol=0.3)
    assert (model.predict_interval([[0], [1]])[:, 1] < [300, 6000]).all()


@pytest.mark.parametrize("how", ["weights", "uneven weights", "copies", "passes", "no ledger"])
def test_copies_and_weights_are_no_evidence_about_the_noise(how):
    y, rows = np.sin(X[:, 0]) + X[:, 1] + NOISE / 2, np.arange(200)
    plain = regressor(n_features=256, scale=True).fit(X[rows], y[rows])
    model = regressor(features=plain.feature_map_, ledger=how != "no ledger" and "counts")
    if how in ("copies", "passes"):
        for part in np.array_split(np.tile(rows, 8), 8 if how == "passes" else 1):
            model.partial_fit(X[part], y[part])
    else:
        model.fit(X[rows], y[rows], 20 + 10 * (how == "uneven weights") * np.sin(rows))
    assert model.score(X[200:], y[200:]) > plain.score(X[200:], y[200:]) - 0.02
    assert inside(model, X[200:], y[200:]).mean() == pytest.approx(0.9, abs=0.04)


def test_far_along_a_trend_the_interval_admits_its_doubt():
    model = regressor().fit(X[:400], 5 * X[:400, 0] + NOISE[:400])
    far = np.array([[-300.0, 0, 0], [80, 0, 0]])
    assert inside(model, far, 5 * far[:, 0]).all()
    assert np.diff(model.predict_interval([[0, 0, 0]])) < 4


@pytest.mark.parametrize("mark", [-999, -9999, 99999])
def test_a_mark_for_a_missing_target_is_refused(mark):
    with pytest.raises(ValueError, match=f"row 3 is {mark}"):
        regressor().fit(X[:300], np.where(np.arange(300) % 50 == 3, mark, NOISE[:300]))


def test_a_negative_target_rules_out_the_logarithm_until_it_is_unlearnt():
    y = np.exp(X[:400, 0] + NOISE[:400] / 2)
    model = regressor().fit(X[:400], y).partial_fit(X[-1:], [-1.0])
    assert model.target_ == "identity"
    with pytest.raises(ValueError, match="positive targets"):
        model.set_params(target="log").predict(X)
    assert model.set_params(target="auto").unlearn(X[-1:], [-1.0]).target_ == "log"
    with pytest.raises(ValueError, match="y has 0"):
        model.set_params(target="log").partial_fit(X[:1], [0])


def test_a_line_carries_on_and_identity_may_cross_zero():
    x = np.arange(1.0, 301)[:, None]
    model = regressor(target="identity").fit(x, 2 * x[:, 0])
    assert_allclose(model.predict([[-100.0], [900.0]]), [-200, 1800], rtol=0.01)


def test_one_row_promises_nothing():
    model = regressor().fit(X[:1], [5.0])
    assert_allclose(model.predict(X[:2], return_std=True), [[5, 5], [np.inf, np.inf]])
    assert model.predict_interval(X[:1]).tolist() == [[0, np.inf]]


def test_an_unseen_category_widens_the_interval_and_is_learnt_later():
    shop = np.array(list("abcd"))[np.arange(2400) % 4]
    frame, y = pd.DataFrame({"x": X[:, 0], "shop": shop}), NOISE + 5.0 * (np.arange(2400) % 4)
    model = regressor().fit(frame[shop != "d"], y[shop != "d"])
    widths = np.diff(model.predict_interval(frame[:4]))[:, 0]
    assert widths[3] > 1.3 * widths[:3].max()
    model.partial_fit(frame[shop == "d"], y[shop == "d"])
    assert_allclose(model.predict(frame[:4]), [0, 5, 10, 15], atol=0.3)


def test_useless_columns_cost_little():
    y, useless = np.sin(2 * X[:, 0]) + NOISE / 3, np.random.default_rng(1).normal(size=(2400, 15))
    alone, among = (
        regressor().fit(rows[:300], y[:300]).score(rows[300:], y[300:])
        for rows in (X[:, :1], np.c_[X[:, :1], useless])
    )
    assert among > alone - 0.03


@pytest.mark.parametrize("rows", [1, 100])
def test_a_wild_target_is_named_and_can_be_unlearnt(rows):
    y = 100 + 5 * X[:, 0] + NOISE
    model, wild = regressor().fit(X[:300], y[:300]), np.r_[876_543, y[301 : 300 + rows]]
    before = model.predict(X[:9])
    with pytest.warns(UserWarning, match="876543"):
        model.partial_fit(X[300 : 300 + rows], wild)
    assert_allclose(model.unlearn(X[300 : 300 + rows], wild).predict(X[:9]), before, rtol=1e-4)


def test_prequential_scores_its_intervals():
    frame = pd.DataFrame({"x": X[:900, 0], "side": np.where(X[:900, 1] > 0, "up", "down")})
    stream = prequential(regressor(), frame, X[:900, 0] + NOISE[:900], batch_size=150)
    assert stream.coverage == pytest.approx(0.9, abs=0.04)
