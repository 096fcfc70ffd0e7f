"""HIBNN's gates, its hierarchical prior, and the two ways of choosing a head."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from bayescl import HIBNN
from bayescl.methods.variational.hibnn import GatedNetwork
from bayescl.testing import check_learner


def task(t):
    y = np.repeat([2 * t, 2 * t + 1], 20)
    return 3 * np.eye(4)[y] + 0.3 * np.random.default_rng(t).normal(size=(len(y), 4)), y


def learnt(**settings):
    model = HIBNN(**{**HIBNN._tiny_settings, "random_state": 0, **settings})
    return model.partial_fit(*task(0)).partial_fit(*task(1))


def network(hidden):
    torch.manual_seed(0)
    return GatedNetwork(3, hidden, 2, prior_units=5, concentration=4, temperature=0.7)


@pytest.mark.parametrize("hidden", [(20,), (20, 10)])
def test_gates_open_as_the_prior_says(hidden):
    prior = network(hidden)
    draws = [prior.gates(16) for _ in range(400)]
    for width, gates in zip(hidden, zip(*draws, strict=True), strict=True):
        share = (torch.cat(gates) > 0.5).float().mean(0)
        assert_allclose(share, (5 / 6) ** np.arange(1, width + 1), atol=0.025)


@pytest.mark.parametrize("hidden", [(1000,), (1000, 1000)])
def test_very_wide_layers_have_finite_gradients(hidden):
    q, prior = network(hidden), network(hidden)
    (q(torch.ones(4, 3)).mean() + q.kl(prior)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in q.parameters())


@pytest.mark.parametrize("hidden", [(10,), (10, 10)])
def test_moving_the_sticks_costs_divergence(hidden):
    q, prior = network(hidden), network(hidden)
    with torch.no_grad():
        same = np.mean([q.kl(prior) for _ in range(50)])
        q.log_shapes[:, 1] += 2
        assert 0 < same < np.mean([q.kl(prior) for _ in range(50)]) / 2


def test_the_batch_is_the_whole_call_and_not_a_chunk():
    model = learnt(head_choice="batch")
    first, second = task(0)[0], task(1)[0]
    for t, X in enumerate([first, second]):
        assert_array_equal(model.predict_proba(X), model.predict_proba(X, task=t))
    mixed = np.vstack([np.tile(first, (26, 1)), np.tile(second, (500, 1))])
    assert_array_equal(model.predict_proba(mixed), model.predict_proba(mixed, task=1))
    assert set(model.predict(second, task=0)) <= {0, 1}


def test_choice_per_example_leaves_every_class_possible():
    assert np.isfinite(learnt().predict_log_proba(task(0)[0])).all()


def test_one_head_leaves_nothing_to_choose():
    a, b = (learnt(multi_head=False, head_choice=choice) for choice in ("batch", "example"))
    assert_array_equal(a.predict_proba(task(0)[0]), b.predict_proba(task(0)[0]))


def test_two_layers_keep_the_contract():
    model = HIBNN(**{**HIBNN._tiny_settings, "hidden": (12, 8), "steps": 60})
    check_learner(model, ["declared_classes", "independent_rows", "seeds", "divergence"])


def test_active_units_follow_the_sticks():
    model = learnt(steps=1, learning_rate=1e-9, hidden=(60, 3))
    assert_allclose(model.active_units(), [5, (5 / 6) + (5 / 6) ** 2 + (5 / 6) ** 3], atol=0.25)


@pytest.mark.parametrize("setting", [{"head_choice": "task"}, {"temperature": 0}, {"hidden": ()}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        learnt(**setting)
