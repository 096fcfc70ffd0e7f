from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestCentroid

from bayescl.core.learner import Learner
from bayescl.data.catalogue import load_scenario
from bayescl.data.scenario import Task
from bayescl.experiments.evaluation import evaluate


class Centroids(Learner):
    """The nearest class mean, with optional noise so that seeds matter."""

    scale = False

    def __init__(self, sharpness=1.0, noise=0.0, random_state=None):
        self.sharpness, self.noise, self.random_state = sharpness, noise, random_state

    def _learn(self, X, y, task):
        means = {j: X[y == j].flatten(1).mean(0) for j in y.unique().tolist()}
        noisy = {j: mean + self.noise * torch.randn_like(mean) for j, mean in means.items()}
        self.means_ = getattr(self, "means_", {}) | noisy

    def _predictor(self, task):
        means = torch.stack([self.means_[j] for j in range(len(self.means_))])
        return lambda X: -self.sharpness * (X.flatten(1)[:, None] - means).square().sum(-1)


@pytest.fixture(scope="module")
def blobs():
    return load_scenario("blobs", seed=3, setting="class")


def pooled(parts):
    return map(np.concatenate, zip(*parts, strict=True))


@pytest.mark.parametrize("split", ["test", "validation"])
def test_scores_match_scikit_learn(blobs, split):
    learner, tasks = Centroids(), list(blobs.tasks)
    result = evaluate(learner, blobs, split=split)
    expected = np.full((5, 5), np.nan)
    for t in range(5):
        oracle = NearestCentroid().fit(*pooled(task.train for task in tasks[: t + 1]))
        expected[t, : t + 1] = [oracle.score(*getattr(task, split)) for task in tasks[: t + 1]]
    assert_allclose(result.accuracy, expected)
    X, y = pooled(getattr(task, split) for task in tasks)
    assert_allclose(result.nll, log_loss(y, learner.predict_proba(X)))
    assert result.reliability.counts.sum() == len(y)
    assert result.stored_bytes == learner.stored_bytes()
    assert (result.scenario, result.split, result.seed) == ("blobs", split, 3)


def test_only_the_task_setting_reveals_the_task(blobs):
    told = evaluate(Centroids(), load_scenario("blobs", seed=3, setting="task"))
    alone = [NearestCentroid().fit(*task.train).score(*task.test) for task in blobs.tasks]
    assert_allclose(told.accuracy[-1], alone)
    assert told.final_accuracy > evaluate(Centroids(), blobs).final_accuracy


def test_a_trained_learner_starts_afresh(blobs):
    learner = Centroids().fit(np.eye(3), ["a", "b", "c"])
    assert_array_equal(evaluate(learner, blobs).accuracy, evaluate(Centroids(), blobs).accuracy)


@pytest.mark.parametrize("random_state", [None, 11, np.random.RandomState(0)])
def test_the_record_is_enough_to_run_again(random_state):
    learner = Centroids(noise=0.1, random_state=random_state)
    first = evaluate(learner, load_scenario("four-way", seed=2, class_order=[3, 1, 2, 0]))
    scenario = load_scenario(first.scenario, first.seed, first.setting, **first.options)
    assert evaluate(Centroids(**first.params), scenario).nll == first.nll
    assert learner.random_state is random_state


def test_an_unseeded_learner_follows_each_scenario_even_after_an_interruption(blobs):
    def interrupt(t):
        raise KeyboardInterrupt

    learner = Centroids()
    with pytest.raises(KeyboardInterrupt):
        evaluate(learner, blobs, after_task=interrupt)
    results = [evaluate(learner, load_scenario("four-way", seed=seed)) for seed in (4, 5)]
    assert [result.params["random_state"] for result in results] == [4, 5]


def test_after_task_sees_the_learner_at_each_stage(blobs):
    learner, seen = Centroids(), []
    evaluate(learner, blobs, after_task=lambda t: seen.append((t, len(learner.classes_))))
    assert seen == [(t, 2 * t + 2) for t in range(5)]


def test_nll_is_finite_where_probabilities_underflow(blobs):
    assert 1e3 < evaluate(Centroids(sharpness=1e9), blobs).nll < np.inf


def test_a_label_never_taught_counts_as_wrong(blobs):
    task = Task(([[0.0], [1.0]], ["a", "b"]), ([], []), ([[0.0], [1.0]], ["a", "c"]))
    scenario = replace(blobs, tasks=[task])
    result = evaluate(Centroids(), scenario)
    assert (result.final_accuracy, result.nll, result.tasks) == (0.5, np.inf, ["task 1"])
    with pytest.raises(ValueError, match="no validation rows"):
        evaluate(Centroids(), scenario, split="validation")


def test_wrong_arguments_are_explained(blobs):
    with pytest.raises(ValueError, match="split must be"):
        evaluate(Centroids(), blobs, split="train")
    with pytest.raises(ValueError, match="load_scenario"):
        evaluate(Centroids(), "blobs")
    with pytest.raises(ValueError, match="Expected a learner"):
        evaluate(Centroids, blobs)
