"""The flat network, and the compiled gradient against autograd."""

import math
import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from bayescl.inference.hmc import autograd
from bayescl.methods.hmc.flat_network import Likelihood, logits, parameter_count

SIZES = (2, 10, 10, 2)


def problem(sizes=SIZES, n=100):
    torch.manual_seed(0)
    likelihood = Likelihood(torch.randn(n, sizes[0]), torch.randint(sizes[-1], (n,)), sizes)
    return likelihood, torch.randn(3, parameter_count(sizes)) / 2


def assert_matches_autograd(likelihood, theta):
    expected = autograd(likelihood, theta.double())
    for found, exact in zip(likelihood.value_and_grad(theta), expected, strict=True):
        assert_close(found.double(), exact, rtol=0, atol=1e-5 * max(1, exact.abs().max().item()))


def test_a_new_class_only_appends():
    X, theta = torch.randn(5, 2), torch.randn(3, parameter_count((2, 10, 10, 3)))
    assert parameter_count(SIZES) == 162
    assert_close(logits(theta, X, (2, 10, 10, 3))[..., :2], logits(theta[:, :162], X, SIZES))


@pytest.mark.parametrize("n", [1, 63, 64, 65, 800])
@pytest.mark.parametrize(
    "sizes", [SIZES, (1, 1), (4, 3), (3, 1, 2), (64, 20, 10), (2, 3, 4, 5, 300)]
)
def test_the_kernel_matches_autograd(sizes, n):
    likelihood, theta = problem(sizes, n)
    assert likelihood.kernel is not None
    assert_matches_autograd(likelihood, theta)


@pytest.mark.parametrize("scale", [0.0, 1e-3, 100.0])
def test_dead_and_saturated_networks(scale):
    likelihood, theta = problem()
    assert_matches_autograd(likelihood, scale * theta)


def test_any_layout_of_inputs_and_weights():
    likelihood, theta = problem()
    X = likelihood.X.double().T.contiguous().T
    other = Likelihood(X, likelihood.y.to(torch.uint8), list(SIZES))
    assert_matches_autograd(other, theta.T.contiguous().T.requires_grad_())
    assert other.value_and_grad(theta.double())[1].dtype == torch.float64


@pytest.mark.parametrize("index", [0, 50, 161])
def test_a_nan_stays_in_its_own_chain_and_call(index):
    likelihood, theta = problem()
    clean = likelihood.value_and_grad(theta)
    broken = theta.clone()
    broken[0, index] = math.nan
    value, grad = likelihood.value_and_grad(broken)
    assert value[0].isnan()
    assert torch.equal(grad[1:], clean[1][1:])
    assert_close(likelihood.value_and_grad(theta), clean, rtol=0, atol=0)


@pytest.mark.parametrize(("sizes", "n"), [((200, 200, 2), 5), (SIZES, 0)])
def test_wide_networks_and_empty_data_use_torch(sizes, n):
    likelihood, theta = problem(sizes, n)
    assert likelihood.kernel is None
    assert_matches_autograd(likelihood, theta / 10)


def test_without_numba(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    likelihood, theta = problem()
    assert likelihood.kernel is None
    assert_matches_autograd(likelihood, theta)


@pytest.mark.slow
def test_the_kernel_compiles_with_nowhere_to_cache_it():
    # This locator serves only notebook cells, so Numba finds no folder for a module.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    script = (
        "import torch; from bayescl.methods.hmc import compiled_gradient as kernel\n"
        "value, _ = kernel.Kernel(torch.ones(1, 1), torch.tensor([0]), (1, 2))(torch.zeros(1, 4))\n"
        "print(kernel._gradients.stats.cache_path, f'{value.exp().item():.3f}')"
    )
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == ["None", "0.500"]


@pytest.mark.parametrize(
    ("X", "y", "sizes", "message"),
    [
        (torch.zeros(2, 3), [0, 1], SIZES, "shapes"),
        (torch.zeros(2, 2), [0], SIZES, "shapes"),
        (torch.zeros(2, 2), [0, 2], SIZES, "from 0 to 1"),
        (torch.zeros(2, 2), [-1, 0], SIZES, "from 0 to 1"),
        (torch.zeros(2, 2), [0.5, 1], SIZES, "whole numbers"),
        (torch.full((2, 2), math.inf), [0, 1], SIZES, "infinite"),
        (torch.zeros(2, 2), [0, 1], (2, 0, 2), "positive widths"),
    ],
)
def test_bad_data(X, y, sizes, message):
    with pytest.raises(ValueError, match=message):
        Likelihood(X, y, sizes)


@pytest.mark.parametrize("shape", [(162,), (3, 161), (1, 3, 162)])
def test_weights_of_the_wrong_shape(shape):
    likelihood, _ = problem()
    for evaluate in (likelihood, likelihood.value_and_grad):
        with pytest.raises(ValueError, match=r"\(chains, 162\)"):
            evaluate(torch.zeros(shape))
