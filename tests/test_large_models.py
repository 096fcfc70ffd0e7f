"""What makes large models quick and small must not change what they predict."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.testing import assert_close

from bayescl import FROMP, VARGP, ConjugateCL, Replay, load
from bayescl.core.networks import mlp
from bayescl.encoders.conv import ConvMap
from bayescl.inference import hmc
from bayescl.inference.curvature import jacobian_kernel, kernel_traces, learnable
from bayescl.inference.functional_prior import functional_penalty, functional_prior
from bayescl.methods.hmc.flat_network import Likelihood, parameter_count


def pictures(rows, shape=(16, 16), seed=0):
    rng, y = np.random.default_rng(seed), np.arange(rows) % 4
    patterns = np.random.default_rng(0).random((4, *shape))
    return (80 * patterns[y] + 170 * rng.random((rows, *shape))).astype(np.uint8), y


@pytest.mark.parametrize("shape", [(16, 16), (3, 17, 22), (2, 6, 9), (1, 90, 50)])
def test_compiled_patches_match_torch(shape):
    X = pictures(23, shape)[0]
    X[::2, ..., :8] = 0  # flat patches
    X[5] = 7
    torch.manual_seed(0)
    features = ConvMap.fit(X, 600)
    assert_close(
        features(torch.tensor(X).float()).double(),
        features(torch.tensor(X).double()),
        atol=2e-5,
        rtol=0,
    )


@pytest.fixture
def rounded(monkeypatch):
    monkeypatch.setattr("bayescl.methods.conjugate.classifier._SLOW_PRODUCTS", 10**7)
    return ConjugateCL(n_features=640, random_state=0).fit(*pictures(1500))


def test_float32_factor_agrees_with_float64(rounded):
    X, y = pictures(200, seed=1)
    exact = ConjugateCL(n_features=640, random_state=0, dtype="float64").fit(*pictures(1500))
    p = rounded.predict_proba(X)
    assert rounded.fitted.density.classes.whiten.dtype == torch.float32
    assert 0.4 < p[np.arange(200), y].mean() < 0.98  # so that differences would show
    assert_allclose(p, exact.predict_proba(X), atol=1e-3)
    assert_allclose(rounded.score_samples(X), exact.score_samples(X), rtol=1e-4)
    assert_allclose(np.vstack([rounded.predict_proba(x[None]) for x in X[:20]]), p[:20], atol=1e-5)


def test_rounded_model_is_saved_small_and_goes_on(rounded, tmp_path):
    X, y = pictures(60, seed=1)
    rounded.partial_fit(X[:3], y[:3]).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 0.6 * 4 * 640**2 + 60_000
    loaded = load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(X), rounded.predict_proba(X), atol=1e-6)
    for model in (loaded, rounded):
        model.partial_fit(X, y).unlearn(*pictures(700))
    assert_allclose(loaded.predict_proba(X), rounded.predict_proba(X), atol=1e-3)


def test_a_few_rows_make_a_small_file(tmp_path):
    X, y = pictures(70)
    model = ConjugateCL(n_features=2400, scale=True, random_state=0).fit(X[:50], y[:50])
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < (50 + 8) * 2400 * 8 + 100_000
    loaded = load(tmp_path / "model")
    assert_allclose(loaded.predict_log_proba(X), model.predict_log_proba(X), atol=1e-8)
    for each in (loaded, model):
        each.unlearn(X[:9], y[:9]).partial_fit(X[50:], y[50:])
    assert_allclose(loaded.predict_log_proba(X), model.predict_log_proba(X), atol=1e-7)


def test_stored_images_are_bytes(tmp_path):
    X, y = pictures(400)
    model, bare = (Replay(hidden=4, steps=2, memory_per_task=n).fit(X, y) for n in (400, 0))
    assert model.stored_bytes() - bare.stored_bytes() < 1.1 * X.nbytes
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").memory_.X, model.memory_.X)


def test_shared_roots_predict_as_their_copies_do():
    rng, model = np.random.default_rng(0), VARGP(inducing_points=5, steps=10, random_state=0)
    for task in range(3):
        y = np.repeat([2 * task, 2 * task + 1], 10)
        model.partial_fit(X := rng.normal(size=(20, 2)) + y[:, None], y)
    assert [len(block.root) for block in model.blocks_] == [3, 3, 3]
    twin = copy.copy(model)
    twin.blocks_ = [replace(b, root=b.root[b.source], source=None) for b in model.blocks_]
    assert_allclose(twin.predict_latent(X), model.predict_latent(X), atol=1e-10)


def test_negligible_kernels_hardly_change_the_penalty():
    torch.manual_seed(0)
    network = torch.nn.Sequential(mlp(3, [8]), torch.nn.Linear(8, 9)).double().eval()
    network[1].bias.data[[1, 4, 5, 6]] = -9.0
    X, units = torch.randn(12, 3).double(), torch.arange(9)
    variance = {name: torch.rand_like(weight) for name, weight in learnable(network).items()}
    directions = torch.randn(12, 4, 9).double()
    K = jacobian_kernel(network, X, directions, variance)
    assert_close(kernel_traces(network, X, directions, variance), K.diagonal(0, 1, 2).sum(1))
    full, short = (functional_prior(network, X, units, variance, 1e-3, cut) for cut in (0, 0.02))
    assert short.loose.tolist() == [0, 2, 3, 7, 8]
    p = torch.randn(12, 11).double().softmax(1)
    assert_close(
        *(functional_penalty(prior, p, 1e-3) for prior in (full, short)), rtol=0.02, atol=0
    )


def test_fromp_with_many_classes():
    rng = np.random.default_rng(0)
    centres, model = (
        4 * rng.normal(size=(20, 8)),
        FROMP(hidden=32, memory_per_task=40, steps=150, learning_rate=0.01, random_state=0),
    )
    for first in (0, 10):
        y = np.repeat(np.arange(first, first + 10), 12)
        model.partial_fit(centres[y] + rng.normal(size=(120, 8)), y)
    assert model.score(centres, np.arange(20)) >= 0.8


@pytest.mark.parametrize("weighted", [False, True])
def test_compiled_trajectory_matches_leapfrog_by_autograd(weighted):
    torch.manual_seed(0)
    X, sizes, prior = torch.randn(150, 2), (2, 5, 3), hmc.GaussianPrior(3.0)
    weight = torch.cat([torch.ones(100), 3 * torch.rand(50)]).double() if weighted else None
    density = hmc.Sum(Likelihood(X, torch.randint(3, (150,)), sizes, weight), prior)
    start = prior.sample(4, parameter_count(sizes))
    state, momentum = hmc.State(start, *hmc.autograd(density, start)), torch.randn_like(start)
    step = 0.01 * torch.rand(4, 1)
    compiled = hmc._fastest_leapfrog(density, state, momentum, step, 7)
    plain = hmc.leapfrog(lambda theta: density(theta), state, momentum, step, 7)
    assert_close(compiled, plain, atol=1e-3, rtol=1e-4)
