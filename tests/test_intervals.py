"""A regressor's intervals follow the noise, from its sums, and can be made conformal."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from bayescl import ConjugateRegressor, load
from bayescl.methods.conjugate import noise
from tests.frozen import LINEAR, linear_examples

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=4500), "w": rng.normal(size=4500)})
X["site"] = rng.choice(list("abcde"), len(X))
X["gauge"] = np.where(rng.random(len(X)) < 0.2, np.nan, rng.normal(size=len(X)))
NOISE, NEW = rng.normal(size=len(X)), slice(1500, None)
GROUPS = {"category": X.site == "b", "range": X.w > 1, "gap": X.gauge.isna()}


def targets(group):
    return (3 * X.x + NOISE * np.where(GROUPS[group], 3, 0.5)).to_numpy()


def regressor(**settings):
    return ConjugateRegressor(**{"n_features": 64, "random_state": 0} | settings)


def covered(model, rows, y, coverage=0.9):
    low, high = model.predict_interval(rows, coverage).T
    return (low <= y) & (y <= high)


@pytest.mark.parametrize(
    ("group", "features"), [*((g, "auto") for g in GROUPS), ("category", "table"), ("gap", "table")]
)
@pytest.mark.parametrize("unit", [lambda y: y, lambda y: 1e6 + y, lambda y: np.exp(y / 10)])
def test_each_group_is_covered(group, features, unit):
    y, noisy = unit(targets(group)), GROUPS[group].to_numpy()[NEW]
    model = regressor(features=features).fit(X[:1500], y[:1500])
    inside = covered(model, X[NEW], y[NEW])
    assert 0.8 < inside[noisy].mean() < 0.95
    assert inside[~noisy].mean() > 0.85


def test_a_noisy_site_that_opens_later_is_covered():
    y, noisy = targets("category"), GROUPS["category"].to_numpy()
    model = regressor()
    for part in (~noisy[:1500], noisy[:1500]):
        model.partial_fit(X[:1500][part], y[:1500][part])
    assert covered(model, X[NEW], y[NEW])[noisy[NEW]].mean() > 0.8


@pytest.mark.parametrize("noisy", [X.site == "e", X.w.between(0.2, 0.45)], ids=["site", "stretch"])
def test_a_noisy_group_leaves_no_stretch_of_any_column_uncovered(noisy):
    y = (2 * X.x + NOISE * np.where(noisy, 5, 1)).to_numpy()
    inside = pd.Series(covered(regressor().fit(X[:2000], y[:2000]), X, y))[2000:]
    for groups in (noisy, pd.qcut(X.x, 8), pd.qcut(X.w, 8)):
        assert inside.groupby(groups, observed=True).mean().min() > 0.78


def test_even_noise_stays_even():
    model = regressor().fit(X[:1500], (X.x + NOISE)[:1500])
    assert model.amounts.local is None
    assert_allclose(model.uncertainty(X[NEW]).aleatoric, 1, rtol=0.1)


@pytest.mark.parametrize("rows", [100, 900])  # fewer rows than features, and more
def test_the_sums_give_what_the_rows_would(rows, monkeypatch):
    seen, y = [], targets("category")[:rows]
    monkeypatch.setattr(noise, "_posterior", lambda *a: seen.extend(a) or (a[1], a[0]))
    fit = (model := regressor(target="identity").fit(X[:rows], y)).amounts
    z = torch.tensor(model.encoder_.transform(X[:rows]))
    u = z[:, : len(fit.local.basis)] @ fit.local.basis - fit.local.centre
    Z, t = fit.regression.offsets(z)[:, fit.regression.kept], torch.tensor(y - y.mean())
    residual = torch.linalg.inv(torch.eye(rows) + (Z * fit.regression.posterior.variances) @ Z.T)
    p = u * t[:, None] - (u * t[:, None]).mean(0)
    W, T, S = u.T @ u, p.T @ residual @ t, p.T @ residual @ p
    for ours, theirs in zip(seen, [W, T / fit.noise, S / fit.noise + W], strict=True):
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def test_intervals_are_a_function_of_the_sums():
    y = 1e6 * targets("category")
    whole = regressor().fit(X[:900], y[:900])
    parts = [regressor(features=whole.feature_map_).fit(X[p], y[p]) for p in np.s_[:400, 400:1200]]
    both = parts[1].merge(parts[0]).unlearn(X[900:1200], y[900:1200])
    assert_allclose(both.predict_interval(X[NEW]), whole.predict_interval(X[NEW]), atol=10)


def test_a_whole_category_of_large_amounts_can_be_unlearnt():
    y, own = 1e8 + 1e7 * targets("category")[:900], GROUPS["category"].to_numpy()[:900]
    model = regressor().fit(X[:900], y).unlearn(X[:900][own], y[own])
    assert model.n_rows_ == (~own).sum()


@pytest.mark.parametrize("shape", ["heavy", "claims", "prices"])
def test_recalibrated_intervals_hold_what_they_promise(shape, tmp_path):
    draw = np.random.default_rng(1)
    y = {
        "heavy": X.x + draw.standard_t(1.5, len(X)),
        "claims": draw.poisson(np.exp(X.x / 2 - 1)) * draw.gamma(2, 100, len(X)),
        "prices": np.exp(X.x + NOISE * np.where(X.index < 500, 0.1, 0.4)),  # the noise has grown
    }[shape].tolist()
    regressor().fit(X[:500], y[:500]).recalibrate(X[500:1500], y[500:1500]).save(tmp_path / "m")
    for coverage in (0.8, 0.95):
        share = covered(load(tmp_path / "m"), X[NEW], np.array(y[NEW]), coverage).mean()
        assert share == pytest.approx(coverage, abs=0.03)


def test_conformal_intervals_fade_as_the_model_learns():
    y = (X.x + NOISE * np.where(X.index < 4000, 1, 3)).to_numpy()
    model = regressor().fit(X[:400], y[:400]).recalibrate(X[4000:], y[4000:])
    widths = []
    for more in (slice(400, 401), slice(401, 4000)):
        widths.append(np.diff(model.partial_fit(X[more], y[more]).predict_interval(X[:99])).mean())
    assert_allclose(widths, [3 * 3.29, 3.29], rtol=0.12)


def test_too_few_held_out_rows_are_refused():
    with pytest.raises(ValueError, match="9 held-out rows"):
        regressor().fit(X[:99], X.x[:99] + 1).recalibrate(X[99:104], X.x[99:104] + 1)


@pytest.mark.parametrize("path", sorted(LINEAR.glob("*-conformal*")), ids=lambda path: path.stem)
def test_a_frozen_model_keeps_its_held_out_errors(path):
    rows, y = linear_examples(are_tags=False)
    assert len((model := load(path)).state_.calibration.errors) == 24
    assert 9 <= covered(model, rows[1::2], y[1::2], 0.5).sum() <= 15


def test_sums_from_before_the_products_merge_with_new_ones():
    (rows, y), old = linear_examples(are_tags=False), load(LINEAR / "v9-regressor.safetensors")
    new = ConjugateRegressor(features=old.feature_map_, ledger=True).fit(rows + 0.1, y)
    expected = new.merge(old).predict_interval(rows)
    assert_allclose(old.partial_fit(rows + 0.1, y).predict_interval(rows), expected, rtol=1e-6)
