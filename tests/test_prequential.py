"""Predicting each batch, and then learning it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.metrics import log_loss

from bayescl import ConjugateCL, KalmanCL, KalmanRegressor, prequential

TIME = np.arange(420)
X = np.random.default_rng(0).normal(size=(420, 2)) * np.where(TIME < 150, 1, 50)[:, None]
REGRESSION = np.tanh(X[:, 0]) + TIME / 100
LABELS = np.where(X[:, 0] > 0, "plus", np.where(TIME < 300, "minus", "late"))
SMALL = {"n_features": 8, "warm_up": 30, "random_state": 0}


def test_the_quick_path_gives_what_a_plain_loop_would():
    model, stream = KalmanCL(**SMALL), prequential(KalmanCL(**SMALL), X, LABELS)
    model.partial_fit(X[:1], LABELS[:1])
    for i in range(1, 420):
        p = dict(zip(model.classes_, model.predict_proba(X[i : i + 1])[0], strict=True))
        assert stream.confidence[i - 1] == pytest.approx(max(p.values()), abs=1e-6)
        expected = p.get(LABELS[i], np.nan)
        assert_allclose(np.exp(stream.log_probability[i - 1]), expected, atol=1e-6)
        assert stream.drift[i - 1] == model.drift_
        model.partial_fit(X[i : i + 1], LABELS[i : i + 1])


def test_and_so_it_does_for_amounts():
    model = KalmanRegressor(**SMALL).fit(X[:1], REGRESSION[:1])
    stream = prequential(KalmanRegressor(**SMALL), X, REGRESSION)
    for i in range(1, 420):
        if i > 1:
            assert_allclose(
                stream.interval[i - 1], model.predict_interval(X[i : i + 1])[0], atol=1e-6
            )
        model.partial_fit(X[i : i + 1], REGRESSION[i : i + 1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cut", [20, 260])
@pytest.mark.parametrize(("batch_size", "delay"), [(1, 0), (10, 0), (10, 7)])
@pytest.mark.parametrize(
    ("learner", "y", "other"),
    [
        (KalmanCL(**SMALL), LABELS, "aside"),
        (KalmanRegressor(**SMALL), REGRESSION, 1e5),
    ],
)
def test_nothing_from_the_future_reaches_a_prediction(learner, y, other, batch_size, delay, cut):
    """Row `cut` keeps its inputs. Later inputs change, and so does every label still to come."""
    changed = (
        np.where((cut < TIME)[:, None], 1e6 - 1e3 * X, X),
        np.where(cut - delay <= TIME, other, y),
    )
    first, second = (
        prequential(learner, *data, batch_size, delay=delay) for data in ((X, y), changed)
    )
    for name in ("predicted", "last_label", "drift", "confidence" if y is LABELS else "interval"):
        assert_array_equal(*(getattr(stream[: cut + 1], name) for stream in (first, second)))


def test_the_baseline_knows_only_labels_that_have_arrived():
    stream = prequential(SGDRegressor(), np.zeros((8, 1)), np.arange(8.0), batch_size=2, delay=3)
    assert stream.rows.tolist() == [4, 5, 6, 7]
    assert stream.last_label.tolist() == [0, 0, 2, 2]
    assert stream.baseline_mae == 4.5
    assert "Repeat the last label" in str(stream)


def test_any_learner_is_scored_and_left_as_it_was():
    frame = pd.DataFrame({"x": np.tanh(X[:, 0]), "half": np.where(TIME % 2, "odd", "even")})
    learner, y = ConjugateCL(features="table", n_features=4, random_state=0), X[:, 0] > 0
    stream = prequential(learner, frame, y, batch_size=210)
    assert not hasattr(learner, "classes_")
    p = learner.fit(frame[:210], y[:210]).predict_proba(frame[210:])
    assert stream.nll == pytest.approx(log_loss(y[210:], p), abs=1e-6)
    assert stream.learner.class_count_.sum() == 420
    assert prequential(KalmanCL(features="table", **SMALL), frame, y).accuracy > 0.9
    assert prequential(SGDClassifier(random_state=0), frame[["x"]], y, 20).accuracy > 0.9


def test_the_plot_has_the_baseline_and_the_drift():
    scores, drift = prequential(KalmanRegressor(**SMALL), X, REGRESSION).plot(window=20).axes
    assert [line.get_label() for line in scores.lines] == [
        "KalmanRegressor",
        "Repeat the last label",
    ]
    assert drift.get_ylabel() == "Inferred drift"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((KalmanCL, X, LABELS), "such as KalmanCL()"),
        ((KalmanCL(), X, LABELS[1:]), "419 labels"),
        ((KalmanCL(), X, REGRESSION), "continuous"),
        ((KalmanCL(), X, LABELS, 0), "batch_size"),
        ((KalmanCL(), X, LABELS, 420), "No label arrived"),
        ((KalmanCL(), np.where((TIME == 333)[:, None], np.nan, X), LABELS), "row 333"),
    ],
)
def test_mistakes(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        prequential(*arguments)
