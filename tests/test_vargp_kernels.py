"""VAR-GP against gpytorch's SVGP, and with gpytorch's kernels."""

import copy

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.testing import assert_close

from bayescl import VARGP, load
from bayescl.core.identity import fingerprint
from bayescl.core.runtime import seeded
from bayescl.inference.gp_kernels import JITTER, scaled_kernel
from bayescl.inference.sparse_gp import (
    Extension,
    Posterior,
    expected_log_likelihood,
)
from bayescl.testing.materials import FIRST, QUERIES, SECOND
from tests.gpytorch_kernels import gpytorch_or_skip

gpytorch = gpytorch_or_skip()
TINY = {**VARGP._tiny_settings, "random_state": 0}


@pytest.fixture(autouse=True)
def _seed():
    with seeded(0):
        yield


def fitted(**settings):
    return VARGP(**TINY | settings).partial_fit(*FIRST).partial_fit(*SECOND)


class SVGP(gpytorch.models.ApproximateGP):
    def __init__(self, Z, outputs, kernel):
        q = gpytorch.variational.CholeskyVariationalDistribution(Z.shape[1], torch.Size([outputs]))
        jitter = JITTER * kernel.outputscale.item()
        each = gpytorch.variational.VariationalStrategy(self, Z, q, jitter_val=jitter)
        super().__init__(
            gpytorch.variational.IndependentMultitaskVariationalStrategy(each, outputs)
        )
        self.kernel = kernel

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(0 * x[..., 0], self.kernel(x))


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("kernel", [None, gpytorch.kernels.MaternKernel(nu=2.5)])
def test_one_task_equals_gpytorchs_svgp(shared, kernel):
    settings = {"scale": False, "lengthscale": 1.0, "shared_inputs": shared, "kernel": kernel}
    model = VARGP(**TINY, **settings, function_draws=10).fit(*FIRST)
    X, y = torch.tensor(FIRST[0]), torch.tensor(FIRST[1]) + 1
    block = model.blocks_[0].widened(3, X)
    new = Extension(Posterior(model._covariance(X), []), block.Z)
    mean, root = new.whiten(block.mean, block.root)

    svgp = SVGP(block.Z.expand(3, -1, -1), 3, scaled_kernel(kernel, 4, 4.0).double()).double()
    svgp(X)  # the first call overwrites q
    q = svgp.variational_strategy.base_variational_strategy._variational_distribution
    q.variational_mean.data, q.chol_variational_covar.data = mean, root
    with torch.no_grad():
        f = svgp(X)
        assert_allclose(model.predict_latent(X), [f.mean[:, 1:], f.variance[:, 1:]], atol=1e-6)

        softmax = gpytorch.likelihoods.SoftmaxLikelihood(3, 3, mixing_weights=False)
        with seeded(1):
            theirs = gpytorch.mlls.VariationalELBO(softmax, svgp, num_data=len(X))(f, y)
        with seeded(1):
            noise = torch.randn(10, len(X), 3, dtype=torch.float64).mT
        old = new.past.project(X)
        fit = expected_log_likelihood(*new.marginals(X, old, mean, root), y, noise)
        assert_close(fit - new.kl(mean, root) / len(X), theirs, atol=1e-6, rtol=0)

        model.function_draws = 5000
        assert_close(model._bound(new, (mean, root), X, old, y, len(X)), theirs, atol=0.1, rtol=0)
        draws = f.mean + f.stddev * torch.randn(20000, 1, 3)
        assert_allclose(model.predict_proba(X), draws[..., 1:].softmax(2).mean(0), atol=0.02)


@pytest.mark.parametrize("mode", ["fixed", "variational"])
def test_own_objects_are_copied_and_passed_back(mode, tmp_path):
    own = {"kernel": gpytorch.kernels.MaternKernel(ard_num_dims=5), "encoder": nn.Linear(4, 5)}
    before = copy.deepcopy(own)
    model = fitted(**own, hyperparameters=mode)
    assert all(fingerprint(own[name]) == fingerprint(before[name]) for name in own)
    assert own["encoder"].weight.requires_grad
    assert torch.equal(model.weights_["weight"], own["encoder"].weight) == (mode == "fixed")

    model.save(path := tmp_path / "model.safetensors")
    again = load(path, kernel=own["kernel"], encoder=nn.Linear(4, 5))
    assert_array_equal(again.predict_proba(QUERIES), model.predict_proba(QUERIES))
    with pytest.raises(ValueError, match="kernel="):
        load(path, encoder=own["encoder"])
    with pytest.raises(ValueError, match="do not fit this kernel"):
        load(path, kernel=gpytorch.kernels.MaternKernel(), encoder=own["encoder"])


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("matern", "gpytorch kernel"),
        (nn.Linear(4, 4), "gpytorch kernel"),
        (gpytorch.kernels.RBFKernel(ard_num_dims=3), "4 features"),
    ],
)
def test_bad_kernels_are_named(kernel, message):
    with pytest.raises(ValueError, match=message):
        fitted(kernel=kernel)
