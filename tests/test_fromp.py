"""What FROMP promises beyond the contract. Its kernels meet brute force in test_ewc.py."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.testing import assert_close

from bayescl import FROMP
from bayescl.core.runtime import seeded
from bayescl.methods.curvature.fromp import functional_penalty, functional_prior
from tests.frozen import QUERIES, TASKS


def tiny(**settings):
    return FROMP(**FROMP._tiny_settings | {"random_state": 0} | settings)


def test_a_new_class_is_one_whose_logit_was_minus_infinity():
    with seeded(0):
        network, X = nn.Linear(2, 3).double(), torch.randn(5, 2).double()
        p = torch.randn(5, 3).double().softmax(1)
    network.bias.data[2] = -100
    variance = {name: torch.ones_like(w) for name, w in network.named_parameters()}
    without, with_unit = (
        functional_penalty(functional_prior(network, X, torch.arange(k), variance, 0.01), p, 0.01)
        for k in (2, 3)
    )
    assert_close(without, with_unit)


def test_the_most_doubtful_rows_of_each_class_are_kept():
    X, y = TASKS[0]
    model = tiny(memory_per_task=4, memorable_share=1, scale=False, steps=5).fit(X, y)
    p = model.predict_proba(X)
    order = np.argsort(-(p * (1 - p)).sum(1))
    expected = np.concatenate([order[y[order] == label][:2] for label in np.unique(y)])
    assert_allclose(model.memory_.X, X[np.sort(expected)], rtol=1e-6)


@pytest.mark.parametrize("batch_size", [4, 32])  # one old task in each step, or all of them
@pytest.mark.parametrize("multi_head", [False, True])
def test_old_tasks_are_kept(multi_head, batch_size):
    model = tiny(multi_head=multi_head, batch_size=batch_size, steps=100, strength=0.1)
    for task in TASKS:
        model.partial_fit(*task)
    for t, (X, y) in enumerate(TASKS):
        assert_array_equal(model.predict(X, task=t if multi_head else None), y)


def test_without_memory_it_forgets():
    model = tiny(memory_per_task=0)
    for task in TASKS:
        model.partial_fit(*task)
    assert len(model.memory_) == 0
    assert model.score(*TASKS[0]) <= 0.5


def test_stored_labels_play_no_part_in_training():
    honest, misled = tiny().fit(*TASKS[0]), tiny().fit(*TASKS[0])
    misled.memory_ = replace(misled.memory_, y=1 - misled.memory_.y)
    assert_array_equal(*(m.partial_fit(*TASKS[1]).predict_proba(QUERIES) for m in (honest, misled)))


def test_a_head_may_gain_a_class():
    model = tiny(multi_head=True).fit(*TASKS[0]).partial_fit(*TASKS[1])
    model.partial_fit(*TASKS[2], task=0)
    for t, (X, y) in zip((0, 1, 0), TASKS, strict=True):
        assert_array_equal(model.predict(X, task=t), y)


@pytest.mark.parametrize("multi_head", [False, True])
def test_the_cnn_keeps_an_old_task(multi_head):
    y = np.arange(32) // 8
    X = np.eye(6)[y][:, :, None] + np.random.default_rng(0).normal(size=(32, 6, 6)) / 20
    model = tiny(encoder="cnn", multi_head=multi_head, batch_size=8, learning_rate=2e-3)
    model.fit(X[:16], y[:16]).partial_fit(X[16:], y[16:])
    for t, rows in enumerate([slice(16), slice(16, 32)]):
        assert_array_equal(model.predict(X[rows], task=t if multi_head else None), y[rows])


def test_kernels_that_cannot_fit_are_refused_before_training():
    X, y = np.arange(20_000.0)[:, None], np.arange(20_000) % 2
    with pytest.raises(ValueError, match=r"limit.*memory_per_task"):
        tiny(memory_per_task=20_000, steps=10**9).fit(X, y)
    assert len(tiny(memory_per_task=20_000, memory_size=10, steps=1).fit(X, y).memory_) == 10


@pytest.mark.parametrize(
    "bad", [{"memorable_share": 1.5}, {"memorable_share": True}, {"jitter": 0}, {"clip": 0}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        tiny(**bad).fit(*TASKS[0])


@pytest.mark.parametrize(("memory_batch", "tasks"), [(1, 1), (16, 2), (None, 2), ("auto", 1)])
def test_each_step_compares_as_many_tasks_as_fit_the_batch(memory_batch, tasks, monkeypatch):
    model = tiny(memory_batch=memory_batch, batch_size=4, steps=3).fit(*TASKS[0])
    model.partial_fit(*TASKS[1])
    penalty = Mock(wraps=functional_penalty)
    monkeypatch.setattr("bayescl.methods.curvature.fromp.functional_penalty", penalty)
    model.partial_fit(*TASKS[2])
    assert penalty.call_count == 3 * tasks


@pytest.mark.parametrize(
    ("labels", "strength"), [(range(5), 0.01), (range(1, 6), 0.1), (range(2), 0.1)]
)
def test_the_penalty_is_gentle_only_on_many_classes_that_are_all_known(labels, strength):
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 6
    first, second = y < 5, np.isin(y, labels)
    auto, named = (
        tiny(strength=value, steps=5).fit(X[first], y[first]).partial_fit(X[second], y[second])
        for value in ("auto", strength)
    )
    assert_close(auto.weights_, named.weights_, atol=0, rtol=0)
