"""Mixtures and flows: their draws, their gradients and the search for a size."""

import sys

import pytest
import torch
from torch.testing import assert_close

from bayescl.core.runtime import seeded
from bayescl.inference.density import (
    Mixture,
    fit_flow,
    fit_mixture,
    mixture_sizes,
    split_chains,
)
from bayescl.inference.hmc import autograd


@pytest.fixture(autouse=True)
def _seed():
    with seeded(0):
        yield


def modes(count, draws=200, dimensions=3):
    """Chains that each stay in a mode of their own."""
    return 30 * torch.randn(count, 1, dimensions) + torch.randn(count, draws, dimensions)


def test_draws_have_the_moments_of_the_mixture():
    weights, means = torch.tensor([0.2, 0.8]), torch.tensor([[-2.0, 0.0], [1.0, 1.0]])
    factors = torch.tensor([[[1.0, 0.0], [0.9, 0.3]], [[0.5, 0.0], [-1.0, 1.0]]])
    theta = Mixture(weights.log(), means, factors).sample(100_000)
    mean = weights @ means
    moments = factors @ factors.mT + means[:, :, None] * means[:, None]
    covariance = torch.einsum("k,kij->ij", weights, moments) - mean.outer(mean)
    assert_close(theta.mean(0), mean, atol=0.02, rtol=0)
    assert_close(theta.T.cov(), covariance, atol=0.05, rtol=0)


@pytest.mark.parametrize("distance", [1.0, 1000.0])
def test_the_gradient_holds_with_fewer_draws_than_dimensions(distance):
    draws = modes(3, draws=10, dimensions=40)
    mixture = fit_mixture(draws, [3]).density
    theta = draws[:, 0] + distance * torch.randn(3, 40)
    assert_close(mixture.value_and_grad(theta), autograd(mixture, theta), rtol=1e-3, atol=1e-2)


def test_chains_that_never_moved_give_a_finite_density():
    draws = torch.randn(2, 1, 5).expand(-1, 20, -1)
    mixture = fit_mixture(draws, [1, 2, 64]).density
    assert all(part.isfinite().all() for part in mixture.value_and_grad(draws[:, 0] + 0.1))


def test_the_end_of_every_chain_is_held_out_after_a_gap():
    train, held_out = split_chains(torch.arange(100.0).expand(3, -1)[..., None])
    assert (train.max(), held_out.min(), len(held_out)) == (69, 80, 60)


@pytest.mark.parametrize(
    "draws", [torch.zeros(9, 2), torch.zeros(2, 3, 2), torch.full((2, 9, 2), torch.nan)]
)
def test_unusable_draws_are_refused(draws):
    with pytest.raises(ValueError, match="draws must be"):
        fit_mixture(draws, [1])


def test_the_search_finds_the_modes_and_stops_when_the_score_falls():
    checked = []
    fit = fit_mixture(
        modes(3), [1, 3, 30, 60], lambda density: checked.append(len(density.means)) or 0.0
    )
    assert len(fit.density.means) == 3
    assert checked == [1, 3]


def test_the_search_goes_on_until_a_mixture_passes():
    fit = fit_mixture(modes(1), [1, 4, 8], lambda density: float(len(density.means) < 8))
    assert (len(fit.density.means), fit.shortfall) == (8, 0)


def test_if_none_passes_the_closest_is_returned_with_its_shortfall():
    fit = fit_mixture(modes(1), [1, 4, 8], lambda density: 1 + abs(len(density.means) - 4))
    assert (len(fit.density.means), fit.shortfall) == (4, 1)


def test_sizes_respect_the_limit():
    assert mixture_sizes(20, 24) == [1, 2, 4, 8, 16, 20, 24]
    assert mixture_sizes(20, 1) == [1]


def test_a_flow_has_a_true_gradient_and_draws_from_its_own_density():
    pytest.importorskip("zuko")
    draws = 5 + 3 * torch.randn(4, 300, 2, dtype=torch.float64)
    flow = fit_flow(draws, steps=50).density
    assert torch.autograd.gradcheck(flow, draws[:, 0].clone().requires_grad_())
    # The mean of p/q under q is one, for any narrower density p.
    theta = flow.sample(20_000)
    log_p = torch.distributions.Normal(5.0, 2.0).log_prob(theta).sum(1)
    assert float((log_p - flow(theta)).exp().mean()) == pytest.approx(1, abs=0.03)


def test_a_missing_zuko_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "zuko.flows", None)
    with pytest.raises(ValueError, match="pip install zuko"):
        fit_flow(modes(2))
