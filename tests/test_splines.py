"""ConjugateCL with features="splines"."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from bayescl import ConjugateCL, ConjugateRegressor, KalmanCL, KalmanRegressor
from bayescl.testing import CHECKS, check_learner

RNG = np.random.default_rng(0)
A, B, SHOP = RNG.normal(size=4000), RNG.lognormal(size=4000), RNG.integers(6, size=4000)
CHANCE = expit(2 * np.sin(2 * A) + 2 * A * (SHOP % 2) + 2 * (B > 2) - 2)
Y = RNG.random(4000) < CHANCE
TABLE = pd.DataFrame({"a": A, "b": 1e6 * B, "shop": [f"shop {i}" for i in SHOP]})
BEST = log_loss(Y[3000:], CHANCE[3000:])


def learner(**settings):
    return ConjugateCL(**{"features": "splines", "n_features": 96, "random_state": 0} | settings)


def test_the_contract():
    others = {"bad_input", "containers"}  # a table may have gaps, and is dense
    check_learner(learner(n_features=24), set(CHECKS) - others)


@pytest.mark.parametrize(
    ("order", "cuts"),
    [
        (np.arange(3000), range(375, 3000, 375)),
        (np.arange(3000), [1, 3, 20]),
        (np.argsort(Y[:3000], kind="stable"), [300, (~Y[:3000]).sum()]),
        (np.argsort(Y[:3000], kind="stable"), [(~Y[:3000]).sum()]),
        (np.argsort(SHOP[:3000]), range(400, 3000, 400)),
        (np.argsort(A[:3000]), range(600, 3000, 600)),
    ],
    ids=["shuffled", "small start", "one class", "a class a call", "by shop", "by a column"],
)
def test_any_start_comes_near_the_true_model(order, cuts):
    model = learner()
    for rows in np.split(order, list(cuts)):
        model.partial_fit(TABLE.iloc[rows], Y[rows])
    assert log_loss(Y[3000:], model.predict_proba(TABLE[3000:])) < BEST + 0.04
    assert not model.early_calls_


def test_auto_chooses_it_for_any_table():
    assert learner(features="auto").fit(TABLE, Y).encoder_.name == "splines"
    assert learner(features="auto").fit(np.c_[A, B], Y).encoder_.name == "splines"


@pytest.mark.parametrize("method", [ConjugateCL, KalmanCL, ConjugateRegressor, KalmanRegressor])
def test_a_frame_that_still_holds_its_target_is_refused(method):
    frame = pd.DataFrame({"a": A[:50], "late": 1 * Y[:50]})
    with pytest.raises(ValueError, match="own column 'late'"):
        method().fit(frame, frame.late)


def test_no_knot_is_a_rows_value():
    mapping = learner().fit(TABLE[:300], Y[:300]).feature_map_
    knots = 5 * np.sinh(mapping.knots[1] / 5) * mapping.scaler.spread[1] + mapping.scaler.centre[1]
    assert np.abs(knots[:, None] - 1e6 * B[:300]).min() > 0.01


@pytest.mark.parametrize("features", ["auto", "splines"])
def test_merging_and_unlearning_are_exact(features):
    first = learner(features=features, ledger="vectors").fit(TABLE[:400], Y[:400])
    like = {"features": first.feature_map_, "ledger": "vectors"}
    second = learner(**like).fit(TABLE[["shop", "b", "a"]][400:900], Y[400:900])
    whole = learner(**like).fit(TABLE[:1000], Y[:1000]).unlearn(TABLE[900:1000], Y[900:1000])
    assert_allclose(first.merge(second).predict_proba(TABLE), whole.predict_proba(TABLE), atol=1e-6)


def test_typicality_flags_far_values_and_few_familiar_rows():
    model = learner().fit(TABLE[:3000], Y[:3000])
    assert np.mean(model.typicality(TABLE[3000:]) < 0.05) == pytest.approx(0.05, abs=0.025)
    assert model.typicality(TABLE[:50].assign(a=15.0)).max() < 0.01


def test_the_exported_module_agrees():
    model = learner().fit(TABLE[:500], Y[:500])
    said = model.to_module()(torch.tensor(model.encoder_.transform(TABLE[:50])).float())
    assert_allclose(said.exp(), model.predict_proba(TABLE[:50]), atol=1e-3)


@pytest.mark.parametrize("data", [load_iris, load_wine])
def test_small_tables(data):
    assert cross_val_score(learner(), *data(return_X_y=True), cv=3).mean() > 0.93


@pytest.mark.parametrize("later", [A, np.where(A > 0, "up", "down")])
def test_a_column_that_starts_empty_is_used_later(later):
    first = pd.DataFrame({"b": B[:300], "late": [None] * 300})
    frame = pd.DataFrame({"b": B, "late": later})
    model = learner().fit(first, A[:300] > 0).partial_fit(frame[300:1500], A[300:1500] > 0)
    assert model.score(frame[1500:], A[1500:] > 0) > 0.95


def test_a_kalman_learner_takes_them_too():
    model = KalmanCL(features="splines", n_features=8, drift=0).fit(TABLE[:600], A[:600] > 0)
    assert model.score(TABLE[600:], A[600:] > 0) > 0.9
