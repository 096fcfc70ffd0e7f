"""What is SequentialHMC's own, beyond the learner contract."""

import sys
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

from bayescl import SequentialHMC, load
from bayescl.core.runtime import seeded
from bayescl.inference import hmc
from bayescl.inference.density import fit_mixture
from bayescl.methods.hmc.diagnostics import MixingWarning
from bayescl.methods.hmc.flat_network import logits, parameter_count
from bayescl.methods.hmc.learner import DensityWarning, Extended, align_units, propagate
from bayescl.testing import check_learner


def tiny(**settings):
    return SequentialHMC(**{**SequentialHMC._tiny_settings, "random_state": 0, **settings})


def task(*labels, rows=20):
    y = np.repeat(labels, rows)
    X = 2 * np.stack([np.cos(1.5 * y), np.sin(1.5 * y)], axis=1)
    return X + 0.3 * np.random.default_rng(0).normal(size=X.shape), y


def test_the_pipeline_matches_bayesian_linear_regression():
    sampler = partial(hmc.sample, warmup=100, draws=400, step_size=0.1, leapfrog_steps=10)
    with seeded(0):
        X = torch.randn(3, 6, 5)
        y = X @ torch.randn(5) + torch.randn(3, 6)
        prior = hmc.GaussianPrior(1.0)
        start = prior.sample(20, 5)
        for A, b in zip(X, y, strict=True):
            chains, fit = propagate(
                prior,
                lambda theta, A=A, b=b: -0.5 * (theta @ A.T - b).square().sum(1),
                start,
                sampler,
                partial(fit_mixture, sizes=[1, 2]),
            )
            prior, start = fit.density, chains.draws[:, -1]
        theta = prior.sample(50_000)
    X, y = X.flatten(0, 1), y.flatten()
    covariance = (torch.eye(5) + X.T @ X).inverse()
    white = (theta - covariance @ X.T @ y) @ torch.linalg.cholesky(covariance).inverse().T
    assert_close(white.mean(0), torch.zeros(5), atol=0.15, rtol=0)
    assert_close(white.T.cov(), torch.eye(5), atol=0.15, rtol=0)


def test_the_learner_matches_the_pooled_posterior_where_that_is_nearly_gaussian():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)) * np.repeat([[1, 0.05], [0.05, 1]], 100, axis=0)
    y = (X @ [1.5, -1.5] + rng.logistic(size=200) > 0).astype(int)
    settings = {"hidden": (), "scale": False, "chains": 10, "warmup": 100, "draws": 200}
    learner = partial(tiny, leapfrog_steps=10, components="auto", **settings)
    pooled, last = learner().fit(X, y), learner().fit(X[100:], y[100:])
    sequential = learner().fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    expected = pooled.predict_proba(X)
    assert abs(sequential.predict_proba(X) - expected).max() < 0.04
    assert abs(last.predict_proba(X) - expected).max() > 0.2


@pytest.mark.parametrize("sizes", [(3, 2), (3, 6, 2), (3, 5, 4, 6, 2)])
def test_alignment_keeps_the_function(sizes):
    with seeded(0):
        theta, X = torch.randn(9, parameter_count(sizes)).double(), torch.randn(7, 3)
    assert_close(logits(align_units(theta, sizes), X, sizes), logits(theta, X, sizes))


def test_alignment_undoes_a_shuffle():
    with seeded(0):
        below, above = torch.randn(6, 4), torch.randn(2, 7)
        orders = [torch.randperm(6) for _ in range(5)]
    copies = [torch.cat([below[o].flatten(), above[:, [*o, 6]].flatten()]) for o in orders]
    assert len(align_units(torch.stack(copies), (3, 6, 2)).unique(dim=0)) == 1


def test_a_new_class_takes_the_first_prior():
    model = tiny(prior_precision=4.0).fit(*task(0, 1))
    size = model.draws_.shape[2]
    prior = model._prior(size + 5)
    assert isinstance(prior, Extended)
    theta = torch.cat([model.draws_[:, -1], torch.ones(2, 5)], dim=1)
    new = 5 * torch.distributions.Normal(0, 0.5).log_prob(torch.tensor(1.0))
    assert_close(prior(theta), model.density_(theta[:, :size]) + new)
    assert_close(prior.value_and_grad(theta), hmc.autograd(prior, theta), atol=1e-3, rtol=1e-3)


def test_diagnostics_have_one_entry_for_each_task():
    model = tiny().fit(*task(0, 1)).partial_fit(*task(2, 3))
    before = model.diagnostics_
    after = model.partial_fit(*task(0, 1), task=0).diagnostics_
    assert after[0] != before[0]
    assert after[1:] == before[1:]
    for entry in after:
        assert {"divergences", "ess", "r_hat", "components"} <= entry.keys()
        assert 0 < entry["accept_rate"] <= 1
        assert entry["sampling_seconds"] > 0


def test_timid_steps_raise_a_warning():
    with pytest.warns(MixingWarning, match="step_size"):
        tiny(adapt=False, step_size=1e-4).fit(*task(0, 1))


def test_a_density_that_fails_its_check_raises_a_warning():
    # One Gaussian over all reorderings of the units is centred on a network that knows nothing.
    model = tiny(hidden=(10, 10), chains=100, warmup=60, draws=20, leapfrog_steps=15, scale=False)
    X = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.warns(DensityWarning, match="Raise components.*align=True"):
        model.set_params(components=1, align=False).fit(X, X[:, 0] * X[:, 1] > 0)
    assert not model.diagnostics_[0]["density_passed"]


def test_a_large_network_is_refused_with_the_limit_and_an_alternative():
    with pytest.raises(ValueError, match=r"limit is 1,000.*VCL"):
        SequentialHMC().fit(np.eye(2, 784), [0, 1])


def test_chains_may_change_between_tasks_but_the_network_may_not():
    model = tiny().fit(*task(0, 1))
    assert len(model.set_params(chains=25).partial_fit(*task(2, 3)).draws_) == 25
    assert len(model.set_params(chains=1).partial_fit(*task(2, 3)).draws_) == 1
    with pytest.raises(ValueError, match="hidden cannot change"):
        model.set_params(hidden=5).partial_fit(*task(0, 1))


@pytest.mark.slow
def test_a_flow_survives_a_checkpoint(tmp_path):
    pytest.importorskip("zuko")
    model = tiny(density="flow").fit(*task(0, 1))
    model.save(tmp_path / "model.safetensors")
    resumed = load(tmp_path / "model.safetensors").partial_fit(*task(2, 3))
    X, y = task(2, 3)
    assert_allclose(resumed.predict_proba(X), model.partial_fit(X, y).predict_proba(X))
    assert model.diagnostics_[1]["components"] is None


def test_hamiltorch_learns_two_tasks():
    pytest.importorskip("hamiltorch")
    model = tiny(sampler="hamiltorch", warmup=30).fit(*task(0, 1)).partial_fit(*task(2, 3))
    assert np.mean(model.predict(task(2, 3)[0], task=1) == task(2, 3)[1]) > 0.85


@pytest.mark.parametrize(
    ("module", "settings", "advice"),
    [
        ("zuko.flows", {"density": "flow"}, "pip install zuko"),
        ("hamiltorch", {"sampler": "hamiltorch"}, "github.com/AdamCobb/hamiltorch"),
    ],
)
def test_a_missing_package_is_reported_before_sampling(monkeypatch, module, settings, advice):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(hmc, "sample", None)
    with pytest.raises(ValueError, match=advice):
        tiny(**settings).fit(*task(0, 1))


@pytest.mark.filterwarnings("ignore::bayescl.methods.hmc.diagnostics.MixingWarning")
def test_pseudodata_keep_old_classes_when_new_ones_arrive(tmp_path):
    model = tiny(
        density="pseudodata", pseudo_points=2, pseudo_steps=30, warmup=60, leapfrog_steps=10
    )
    model.fit(*task(0, 1)).save(tmp_path / "model")
    model = load(tmp_path / "model").partial_fit(*task(2, 3))
    assert model.score(*task(0, 1, 2, 3)) > 0.9
    assert model.density_.y.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    with pytest.raises(ValueError, match="cannot change"):
        model.set_params(density="gmm").partial_fit(*task(0, 1))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pseudodata_keep_the_contract():
    check_learner(tiny(density="pseudodata", pseudo_steps=3), ["one_class", "degenerate_data"])
