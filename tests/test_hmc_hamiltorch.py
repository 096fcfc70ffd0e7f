"""The hamiltorch back end. Tests that need the real library run wherever it can be imported."""

import inspect
import random
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from bayescl.inference import hmc
from bayescl.methods.hmc import hamiltorch_backend
from bayescl.methods.hmc.diagnostics import ess
from bayescl.methods.hmc.flat_network import Likelihood, logits, parameter_count

needs_hamiltorch = pytest.mark.skipif(not find_spec("hamiltorch"), reason="needs hamiltorch")
PRIOR = hmc.GaussianPrior(4.0)
SHORT = {"warmup": 4, "draws": 5, "step_size": 0.2, "leapfrog_steps": 3}


def test_both_samplers_take_the_same_arguments():
    assert inspect.signature(hamiltorch_backend.sample) == inspect.signature(hmc.sample)


def test_the_error_points_to_the_project_page(monkeypatch):
    monkeypatch.setitem(sys.modules, "hamiltorch", None)
    with pytest.raises(ValueError, match=r"github\.com/AdamCobb/hamiltorch"):
        hamiltorch_backend.sample(PRIOR, torch.zeros(1, 2), **SHORT)


def test_jitter_is_refused():
    with pytest.raises(ValueError, match="jitter"):
        hamiltorch_backend.sample(PRIOR, torch.zeros(1, 2), jitter=0.2, **SHORT)


@needs_hamiltorch
def test_importing_it_leaves_seeded_runs_repeatable(monkeypatch, capsys):
    def run():
        for name in [name for name in sys.modules if name.partition(".")[0] == "hamiltorch"]:
            monkeypatch.delitem(sys.modules, name)
        torch.manual_seed(0)
        random.seed(0)
        draws = hamiltorch_backend.sample(PRIOR, torch.zeros(2, 2), **SHORT).draws
        return draws.tolist(), random.random()

    assert run() == run()
    assert not capsys.readouterr().out


@needs_hamiltorch
def test_thinning_and_warm_up_only_drop_iterations():
    def run(**settings):
        torch.manual_seed(0)
        return hamiltorch_backend.sample(PRIOR, torch.ones(1, 3), adapt=False, **SHORT | settings)

    thinned = run(thin=3)
    assert torch.equal(thinned.draws, run(warmup=0, draws=19).draws[:, 6::3])
    assert_close(thinned.log_density[0], PRIOR(thinned.draws[0]))


@needs_hamiltorch
@pytest.mark.parametrize("adapt", [False, True])
def test_the_samplers_agree_on_a_networks_posterior(adapt):
    torch.manual_seed(0)
    sizes, X, probes = (2, 4, 2), torch.randn(40, 2), torch.randn(6, 2)
    posterior = hmc.Sum(Likelihood(X, (X[:, 0] > 0).long(), sizes), PRIOR)
    start = PRIOR.sample(20, parameter_count(sizes))
    settings = {
        "warmup": 100,
        "draws": 400,
        "step_size": 0.08,
        "leapfrog_steps": 10,
        "adapt": adapt,
    }
    runs = (
        hmc.sample(posterior, start, **settings),
        hamiltorch_backend.sample(posterior, start[:2], **settings),
    )

    means, variances = [], []
    for run in runs:
        predictions = torch.stack([logits(w, probes, sizes).softmax(-1)[..., 1] for w in run.draws])
        values = torch.cat([predictions, run.log_density[..., None]], dim=2).numpy()
        assert ess(values).min() > 50
        means.append(values.mean(axis=(0, 1)))
        variances.append(values.var(axis=(0, 1)) / ess(values))
    assert (abs(means[0] - means[1]) < 4 * np.sqrt(sum(variances))).all()
    if not adapt:
        assert runs[0].accept_rate == pytest.approx(runs[1].accept_rate, abs=0.05)
