"""VCL's bookkeeping: what is propagated, what is thrown away, and what is left alone."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

from bayescl import VCL, load, load_scenario
from bayescl.inference.coresets import k_centre_ranks
from bayescl.methods.variational import training
from bayescl.testing import check_learner
from tests.frozen import FOLDER


def task(t, rows=20):
    y = np.repeat([2 * t, 2 * t + 1], rows)
    return 3 * np.eye(6)[y] + 0.3 * np.random.default_rng(t).normal(size=(len(y), 6)), y


def tiny(**settings):
    return VCL(**{**VCL._tiny_settings, "random_state": 0, "scale": False, **settings})


def learn(model, tasks=2):
    for t in range(tasks):
        model.partial_fit(*task(t))
    return model


@pytest.mark.parametrize("multi_head", [False, True])
@pytest.mark.parametrize("coreset", ["random", "k-centre"])
def test_each_row_is_in_the_coreset_or_absorbed_once(coreset, multi_head, monkeypatch):
    absorbed, update = [], training.posterior_after

    def watched(learner, first_prior, rows, task, times=1.0, **options):
        if times == 1:  # the posterior that is passed on
            absorbed.extend(rows.X.tolist())
        return update(learner, first_prior, rows, task, times, **options)

    monkeypatch.setattr(training, "posterior_after", watched)
    model = VCL(hidden=4, steps=2, scale=False, random_state=0, multi_head=multi_head)
    learn(model.set_params(memory_per_task=8, memory_size=9, coreset=coreset), 3)
    everything = np.vstack([task(t)[0] for t in range(3)]).astype("float32")
    assert len(model.memory_) == 9
    assert sorted(absorbed + model.memory_.X.tolist()) == sorted(everything.tolist())


def test_the_copy_predicts_but_is_not_propagated():
    light, heavy = (learn(tiny(memory_per_task=6, coreset_weight=w)) for w in (1, 100))
    assert_close(light.posterior_, heavy.posterior_, atol=0, rtol=0)
    X = task(0)[0]
    assert np.abs(light.predict_proba(X) - heavy.predict_proba(X)).max() > 0.01


def test_a_coreset_keeps_old_classes():
    assert learn(tiny(), 3).score(*task(0)) < 0.6
    assert learn(tiny(memory_per_task=6), 3).score(*task(0)) > 0.95


def test_a_coreset_may_take_every_row():
    model = learn(tiny(memory_per_task=100))
    assert all(not value.any() for value in model.posterior_.values())
    assert model.score(*task(0)) == model.score(*task(1)) == 1


def test_dropping_the_coreset_drops_the_copy():
    model = learn(tiny(memory_per_task=6), 1).set_params(memory_per_task=0)
    model.partial_fit(*task(1))
    assert model.coreset_posterior_ is None
    assert len(model.memory_) == 0


def test_an_old_head_is_left_exactly_as_it_was():
    before, after = (learn(tiny(multi_head=True), tasks).posterior_ for tasks in (1, 2))
    for name in ("head.mean", "head.log_variance"):
        assert torch.equal(after[name][:2], before[name])
    assert not torch.equal(after["hidden.0.mean"], before["hidden.0.mean"])


def test_draws_are_shared_between_chunks():
    p = learn(tiny()).predict_proba(np.ones((2500, 6)))
    assert_allclose(p, np.broadcast_to(p[0], p.shape), atol=1e-5)


def test_prediction_is_the_average_over_drawn_weights():
    model = learn(tiny(draws=20_000), 1)
    torch.manual_seed(0)
    h = torch.full((20_000, 1, 6), 1.5)
    for name in ("hidden.0", "head"):
        mean, log_variance = (model.posterior_[f"{name}.{k}"] for k in ("mean", "log_variance"))
        w = torch.distributions.Normal(mean, (log_variance / 2).exp()).sample((20_000,))
        h = h.relu() @ w[..., :-1].mT + w[..., -1:].mT
    assert_allclose(model.predict_proba(np.full((1, 6), 1.5)), h.softmax(-1).mean(0), atol=0.015)


def test_k_centre_starts_in_the_middle_and_then_spreads():
    X = torch.tensor([[0.0], [4.0], [5.0], [11.0], [6.0]])
    assert k_centre_ranks(X, 3).tolist() == [2, 3, 0, 1, 3]
    assert sorted(k_centre_ranks(torch.ones(3, 2), 5).tolist()) == [0, 1, 2]


def test_k_centre_coreset_holds_an_outlier():
    X, y = task(0)
    X[7, 5] = 30
    assert tiny(memory_per_task=4, coreset="k-centre").fit(X, y).memory_.X.max() == 30


@pytest.mark.parametrize(
    "setting",
    [
        *({"coreset": "kcenter"}, {"coreset_weight": 0}, {"draws": 0}, {"hidden": 0}),
        *({"variance_rate": "slow"}, {"kl_weight": 0}),
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        tiny(**setting).fit(*task(0))


def test_the_defaults_relearn_an_old_class_from_forty_rows():
    check_learner(VCL(), ["any_labels"])


def test_the_default_budget_converges_the_variances_and_keeps_permuted_digits():
    digits = load_scenario("split-digits", classes_per_task=10)[0]
    orders = [np.arange(64), *(np.random.default_rng(t).permutation(64) for t in range(3))]

    def shuffled(part, order):
        return part.X.reshape(-1, 64)[:, order].reshape(-1, 8, 8), part.y

    model = VCL(hidden=100, random_state=0)
    for order in orders:
        model.partial_fit(*shuffled(digits.train, order))
    assert np.mean([model.score(*shuffled(digits.validation, order)) for order in orders]) > 0.88
    assert model.posterior_["hidden.0.log_variance"].median() > -2  # it starts at -6


@pytest.mark.parametrize(("rows", "rate"), [(20, 0.06), (2500, 0.005)])  # of each of two classes
def test_large_tasks_get_the_slow_variance_rate(rows, rate):
    auto, named = (tiny(steps=5, variance_rate=r).fit(*task(0, rows)) for r in ("auto", rate))
    assert_close(auto.posterior_, named.posterior_, atol=0, rtol=0)


@pytest.mark.parametrize("setting", [{"variance_rate": 0.003}, {"kl_weight": 0.001}])
def test_a_slow_rate_or_a_light_divergence_leaves_the_variances_narrow(setting):
    usual, narrow = (learn(tiny(**s), 1).posterior_["hidden.0.log_variance"] for s in ({}, setting))
    assert narrow.mean() < usual.mean() - 0.2


def test_a_model_from_before_the_variance_rate_keeps_the_fast_one():
    assert load(FOLDER / "v3-vcl.safetensors").variance_rate == 0.06
