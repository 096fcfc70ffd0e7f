"""The sampler, its warm-up and its diagnostics."""

import math
import warnings

import numpy as np
import pytest
import torch
from torch.distributions import MultivariateNormal, Normal
from torch.testing import assert_close

from bayescl.inference import hmc
from bayescl.inference.hmc import windows
from bayescl.methods.hmc.diagnostics import MixingWarning, check_mixing, ess, r_hat

PRIOR = hmc.GaussianPrior(1.0)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def sample(log_density, start, **settings):
    defaults = {"warmup": 10, "draws": 10, "step_size": 0.3, "leapfrog_steps": 5}
    return hmc.sample(log_density, start, **defaults | settings)


def quartic(theta):
    return -(theta**4).sum(1) / 4 - theta[:, 0] * theta[:, 1] / 2


@pytest.mark.parametrize("adapt", [True, False])
def test_moments_of_a_correlated_gaussian(adapt):
    mean = torch.tensor([1.0, -2.0, 0.5])
    covariance = torch.tensor([[1.0, 0.8, 0.0], [0.8, 1.0, -0.3], [0.0, -0.3, 0.5]])
    target = MultivariateNormal(mean, covariance)
    run = sample(target.log_prob, 3 * torch.randn(200, 3), warmup=80, draws=150, adapt=adapt)
    draws = run.draws.flatten(0, 1)
    assert_close(draws.mean(0), mean, rtol=0, atol=0.04)
    assert_close(draws.T.cov(), covariance, rtol=0, atol=0.05)
    assert_close(run.log_density, target.log_prob(run.draws))


def test_the_accept_step_corrects_a_coarse_integrator():
    # Uncorrected, leapfrog with this step would give a variance of 1 / (1 - 1.5² / 4) = 2.3.
    run = sample(
        PRIOR, torch.randn(2000, 1), draws=50, step_size=1.5, leapfrog_steps=1, adapt=False
    )
    assert run.draws.var() == pytest.approx(1, abs=0.03)
    assert run.accept_rate < 0.8


@pytest.mark.parametrize("first_step", [1e-5, 100.0])
def test_warm_up_copes_with_unequal_scales_and_a_bad_first_step(first_step):
    scales = torch.tensor([0.01, 1.0, 30.0])
    run = sample(
        lambda x: PRIOR(x / scales), torch.randn(20, 3), warmup=300, draws=200, step_size=first_step
    )
    assert_close(run.draws.std(dim=(0, 1)), scales, rtol=0.1, atol=0)
    assert 0.7 < run.accept_rate < 0.97


def test_jitter_breaks_a_periodic_trajectory():
    start, period = torch.randn(4, 1), {"step_size": 2 * math.sin(math.pi / 8), "leapfrog_steps": 8}
    stuck = sample(PRIOR, start, draws=200, adapt=False, **period)
    free = sample(PRIOR, start, draws=200, adapt=False, jitter=0.3, **period)
    assert stuck.draws.std(dim=1).max() < 1e-3
    assert free.draws.std(dim=1).min() > 0.7


def test_leapfrog_is_reversible():
    position, momentum = torch.randn(2, 5, 3, dtype=torch.float64)
    state, step = hmc.initial_state(quartic, position, 1), 0.1 * torch.rand_like(position)
    there, final = hmc.leapfrog(quartic, state, momentum, step, 30)
    back, returned = hmc.leapfrog(quartic, there, -final, step, 30)
    assert not torch.allclose(there.position, position)
    assert_close((back.position, -returned), (position, momentum))


def test_energy_error_is_second_order():
    position, momentum = torch.randn(2, 20, 3, dtype=torch.float64)
    state = hmc.initial_state(quartic, position, 1)

    def error(steps):
        end = hmc.leapfrog(quartic, state, momentum, torch.tensor(1 / steps).double(), steps)
        return (hmc.energy(*end) - hmc.energy(state, momentum)).abs().mean()

    assert error(50) / error(100) == pytest.approx(4, rel=0.02)


def test_a_rejected_proposal_repeats_the_draw():
    start = torch.randn(10, 4)
    run = sample(PRIOR, start, warmup=0, draws=100, step_size=1.6, adapt=False)
    moved = torch.cat([start[:, None], run.draws], dim=1).diff(dim=1).any(dim=2)
    assert 0.05 < run.accept_rate < 0.9
    assert moved.double().mean() == pytest.approx(run.accept_rate)
    assert_close(run.log_density.flatten(), PRIOR(run.draws.flatten(0, 1)))


@pytest.mark.parametrize("outside", [math.nan, math.inf, -math.inf])
def test_a_density_that_is_not_finite_in_places(outside):
    def half_normal(theta):
        return torch.where(theta[:, 0] > 0, PRIOR(theta), outside)

    run = sample(
        half_normal, torch.rand(200, 1), warmup=50, draws=100, leapfrog_steps=3, adapt=False
    )
    assert run.draws.min() > 0
    assert run.log_density.isfinite().all()
    assert run.divergences > 1000
    assert run.draws.mean() == pytest.approx(math.sqrt(2 / math.pi), abs=0.04)


def test_a_nan_gradient_never_reaches_a_density_that_validates():
    def density(theta):
        return Normal(0.0, 1.0).log_prob(theta).sum(1) + theta.sqrt().sum(1)

    run = sample(density, torch.ones(10, 1), warmup=60, draws=50)
    assert run.draws.min() > 0
    assert run.divergences > 0


def test_thinning_and_warm_up_only_drop_iterations():
    start = torch.randn(3, 2)
    torch.manual_seed(1)
    every = sample(PRIOR, start, warmup=0, draws=19, adapt=False)
    torch.manual_seed(1)
    thinned = sample(PRIOR, start, warmup=4, draws=5, thin=3, adapt=False)
    assert torch.equal(thinned.draws, every.draws[:, 6::3])
    assert thinned.step_size == 0.3


def test_the_start_is_left_alone_and_no_graph_is_kept():
    start = torch.randn(3, 2, dtype=torch.float64, requires_grad=True)
    before = start.clone()
    run = sample(quartic, start, warmup=50)
    assert torch.equal(start, before)
    assert run.draws.dtype == torch.float64
    assert not run.draws.requires_grad


def test_a_sum_keeps_each_terms_own_gradient():
    class OnlyFast:
        def value_and_grad(self, theta):
            return PRIOR.value_and_grad(theta)

    theta = torch.randn(4, 3)
    expected = hmc.autograd(lambda x: Normal(0.0, 1.0).log_prob(x).sum(1) + quartic(x), theta)
    assert_close(hmc.value_and_grad(hmc.Sum(OnlyFast(), quartic), theta), expected)
    assert_close(hmc.autograd(hmc.Sum(PRIOR, quartic), theta), expected)


@pytest.mark.parametrize(
    ("density", "start", "settings", "message"),
    [
        (PRIOR, torch.zeros(3), {}, r"shape \(chains, D\)"),
        (PRIOR, torch.zeros(0, 3), {}, r"shape \(chains, D\)"),
        (PRIOR, torch.zeros(2, 3, dtype=torch.long), {}, "must hold floats"),
        (PRIOR, torch.full((2, 3), math.nan), {}, "not finite at the start"),
        (torch.sum, torch.zeros(2, 3), {}, "one value for each"),
        (lambda x: x.detach().sum(1), torch.zeros(2, 3), {}, "with torch"),
        (PRIOR, torch.zeros(2, 3), {"draws": 0}, "draws must be"),
        (PRIOR, torch.zeros(2, 3), {"draws": 10**9}, "Keep fewer draws"),
        (PRIOR, torch.zeros(2, 3), {"step_size": 0.0}, "step_size must be"),
        (PRIOR, torch.zeros(2, 3), {"leapfrog_steps": 2.5}, "leapfrog_steps must be"),
        (PRIOR, torch.zeros(2, 3), {"jitter": 1.0}, "jitter must be"),
    ],
)
def test_bad_input(density, start, settings, message):
    with pytest.raises(ValueError, match=message):
        sample(density, start, **settings)


def test_windows_adjoin_and_leave_time_to_tune_the_step():
    for warmup in range(400):
        covered = [i for window in windows(warmup) for i in window]
        assert covered in ([], list(range(int(0.15 * warmup), int(0.75 * warmup))))
        assert all(len(window) >= 20 for window in windows(warmup))


@pytest.mark.parametrize("chains", [1, 4])
def test_independent_draws_pass_and_a_drift_does_not(chains):
    draws = torch.randn(chains, 1000, 2, 3)
    assert ess(draws).shape == r_hat(draws).shape == (2, 3)
    np.testing.assert_allclose(ess(draws), chains * 1000, rtol=0.3)
    assert r_hat(draws).max() < 1.02
    assert r_hat(draws[..., 0, 0] + torch.linspace(0, 10, 1000)) > 1.3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("chains", [1, 2])
@pytest.mark.parametrize("length", range(10))
def test_short_chains_and_constant_columns(chains, length):
    draws = torch.randn(chains, length, 3)
    draws[..., 1], draws[..., 2] = 1, math.nan
    assert np.isnan([ess(draws)[1:], r_hat(draws)[1:]]).all()
    assert np.isnan(ess(draws)[0]) == (length < 4)
    with pytest.warns(MixingWarning, match="draws"):
        check_mixing(draws, accept_rate=0.8)


@pytest.mark.parametrize(
    ("noise", "offset", "rates", "advice"),
    [
        (1, 0, {"accept_rate": 0.1}, "10% of proposals were accepted. Lower step_size"),
        (1, 0, {"accept_rate": 0.8, "divergence_rate": 0.05}, "5% of proposals diverged"),
        (1, 3, {"accept_rate": 0.8}, "R-hat.*Raise leapfrog_steps"),
        (0, 3, {"accept_rate": 0.8}, "R-hat"),
        (1, 3, {"accept_rate": 1.0}, "adapt=True"),
    ],
)
def test_the_warning_says_what_to_change(noise, offset, rates, advice):
    draws = noise * torch.randn(4, 200) + offset * torch.arange(4.0)[:, None]
    with pytest.warns(MixingWarning, match=advice):
        check_mixing(draws, **rates)


def test_good_chains_raise_no_warning():
    draws = torch.randn(4, 200, 3)
    draws[..., 2] = 0
    with warnings.catch_warnings(action="error"):
        worst = check_mixing(draws, accept_rate=0.99)
    assert worst == (ess(draws)[:2].min(), r_hat(draws)[:2].max())
