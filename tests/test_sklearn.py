"""Learners work with scikit-learn's own checks and tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayescl import (
    ConjugateCL,
    ConjugateRegressor,
    ConjugateTagger,
    KalmanCL,
    KalmanRegressor,
    OnlineLaplaceRegressor,
    ProtoCL,
    VARGPRegressor,
)
from bayescl.core.registry import METHODS, get_method

Y = np.array(["left", "right"] * 12)
NOISE = np.random.default_rng(0).normal(size=(24, 2))
X = pd.DataFrame(NOISE + 6 * (Y == "right")[:, None], columns=["a", "b"]) * [1, 1000]


def tiny(method, **settings):
    return method(**{**method._tiny_settings, "random_state": 0, **settings})


def expected_failures(estimator):
    if isinstance(estimator, ConjugateTagger):
        checks = [f"estimator_sparse_{kind}" for kind in ("array", "matrix")]
        checks += [f"sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
        return {f"check_{name}": "It predicts lists of tags, and not an array." for name in checks}
    if not isinstance(estimator, ProtoCL | OnlineLaplaceRegressor | VARGPRegressor):
        return {}
    reason = "With random batches, a weight equals repeated rows on average and not digit by digit."
    if isinstance(estimator, VARGPRegressor):
        reason = "The units and the inducing inputs are chosen without the weights."
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


@parametrize_with_checks(
    [
        tiny(ConjugateCL),
        tiny(ProtoCL, steps=20),
        KalmanCL(),
        KalmanRegressor(),
        tiny(ConjugateRegressor),
        tiny(ConjugateTagger),
        tiny(OnlineLaplaceRegressor, steps=5, noise_variance=0.1),
        VARGPRegressor(lengthscale=5, amplitude=3, noise_variance=0.1),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    """All that `check_estimator` runs."""
    check(estimator)


@pytest.fixture(scope="module", params=list(METHODS))
def search(request):
    """A finished search over a pipeline that ends in the learner."""
    pipeline = make_pipeline(StandardScaler(), tiny(get_method(request.param)))
    pipeline.set_output(transform="pandas")
    grid = {f"{pipeline.steps[-1][0]}__scale": ["auto", False]}
    halves = [(np.arange(12), np.arange(12, 24))]
    search = GridSearchCV(pipeline, grid, cv=halves, scoring="neg_log_loss", error_score="raise")
    return search.fit(X, Y)


def test_search_over_a_pipeline(search):
    assert (search.cv_results_["mean_test_score"] > np.log(0.5)).all()
    assert search.best_estimator_.score(X, Y) > 0.9
    assert search.best_estimator_[-1].feature_names_in_.tolist() == ["a", "b"]


def test_clone_is_unfitted_and_learns_the_same(search):
    twin = clone(search.best_estimator_)
    with pytest.raises(NotFittedError):
        twin[-1].predict(X)
    assert_array_equal(twin.fit(X, Y).predict_proba(X), search.predict_proba(X))


def test_pickle(search):
    assert_allclose(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


def test_protocl_as_a_step_that_gives_a_table():
    plain = tiny(ProtoCL, embedding_size=2)
    pipeline = make_pipeline(clone(plain), tiny(ConjugateCL)).set_output(transform="pandas")
    rows = X.set_axis(range(100, 124))
    table = pipeline.fit(rows, Y)[0].transform(rows)
    assert list(table) == list(pipeline[-1].feature_names_in_) == ["protocl0", "protocl1"]
    assert table.index.equals(rows.index)
    assert_allclose(table, plain.fit_transform(rows, Y))


def test_score_takes_a_task_and_weights():
    model = tiny(ConjugateCL).fit(X, Y).partial_fit(X + 100, ["far"] * 24)
    assert model.score(X + 100, ["far"] * 24) == 1
    assert model.score(X + 100, ["far"] * 24, task=0) == 0
    assert model.score(X, ["left"] * 24, sample_weight=1 + 2 * (Y == "left")) == 0.75
