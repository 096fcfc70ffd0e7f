import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.metrics import log_loss

from bayescl.experiments import metrics


@pytest.mark.parametrize("size", [2, 3, 7])
def test_summaries_match_loops(size):
    R = np.where(np.tri(size), np.random.default_rng(size).random((size, size)), np.nan)
    seen = [R[t, i] for t in range(size) for i in range(t + 1)]
    falls = [max(R[t, i] for t in range(i, size - 1)) - R[-1, i] for i in range(size - 1)]
    assert_allclose(metrics.final_accuracy(R), sum(seen[-size:]) / size)
    assert_allclose(metrics.running_accuracy(R), sum(seen) / len(seen))
    assert_allclose(metrics.forgetting(R), sum(falls) / len(falls))


def test_forgetting_is_negative_after_improvement_and_undefined_for_one_task():
    assert metrics.forgetting(np.array([[0.5, np.nan], [0.75, 1]])) == -0.25
    assert np.isnan(metrics.forgetting(np.ones((1, 1))))


def test_log_probability_of_string_labels_matches_scikit_learn():
    rng, classes = np.random.default_rng(0), np.array(["ant", "bee", "wasp"])
    log_proba, y = log_softmax(rng.normal(size=(50, 3)), axis=1), rng.choice(classes, 50)
    loss = -metrics.true_log_probability(log_proba, classes, y).mean()
    assert_allclose(loss, log_loss(y, np.exp(log_proba)))


def test_log_probability_is_not_clipped_and_unknown_labels_are_impossible():
    log_proba = np.array([[0, -2000.0], [0, -2000.0]])
    values = metrics.true_log_probability(log_proba, np.array([3, 7]), np.array([7, 5]))
    assert_array_equal(values, [-2000, -np.inf])


@pytest.mark.parametrize("rows", [1, 10, 1000])
def test_calibration_error_matches_a_loop_over_bins(rows):
    rng = np.random.default_rng(rows)
    confidence, correct = rng.random(rows), rng.random(rows) < 0.7
    expected = 0
    for b in range(15):
        inside = (b / 15 < confidence) & (confidence <= (b + 1) / 15)
        expected += abs(correct[inside].sum() - confidence[inside].sum()) / rows
    assert_allclose(metrics.calibration_error(metrics.reliability(confidence, correct)), expected)


def test_certain_predictions_fall_in_the_last_bin():
    bins = metrics.reliability(np.array([1.0, 1.0 + 1e-12]), np.array([True, False]))
    assert bins.counts.tolist() == [0] * 14 + [2]
    assert_allclose(metrics.calibration_error(bins), 0.5)
