"""VAR-GP against the paper's recursion, and its options and edge cases."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.distributions import MultivariateNormal, kl_divergence
from torch.testing import assert_close

from bayescl import VARGP, evaluate, load_scenario
from bayescl.core.runtime import seeded
from bayescl.inference.gp_kernels import RadialCovariance, cholesky
from bayescl.inference.sparse_gp import (
    Block,
    Extension,
    Posterior,
    projector,
)
from bayescl.testing import check_learner
from bayescl.testing.materials import FIRST, QUERIES, SECOND

TINY = {**VARGP._tiny_settings, "random_state": 0}
OPTIONS = [
    {"hyperparameters": "variational", "shared_inputs": False, "hyperparameter_draws": 2},
    {"hyperparameters": "point", "posterior": "block-diagonal"},
]


@pytest.fixture(autouse=True)
def _seed():
    with seeded(0):
        yield


def fitted(**settings):
    return VARGP(**TINY | settings).partial_fit(*FIRST).partial_fit(*SECOND)


def random_block(groups, size, outputs=3):
    root = 0.3 * torch.randn(outputs, size, size).tril(-1) + 0.7 * torch.eye(size)
    parts = torch.randn(groups, size, 2), torch.randn(outputs, size), root
    return Block(*(part.double() for part in parts))


def rbf():
    k = RadialCovariance(2, 1.0, torch.zeros(1).double())
    return k.at(torch.tensor([-0.3, 0.2, 0.5]))


def recursion(K, blocks, output, autoregressive):
    """The joint mean and covariance of one output's inducing values, as the paper builds them."""
    mu, S = K.new_zeros(0), K.new_zeros(0, 0)
    for block in blocks:
        m, root, n = block.mean[output], block.root[output], len(mu)
        A = autoregressive * K[n : n + len(m), :n] @ K[:n, :n].inverse()
        mu = torch.cat([mu, A @ mu + m])
        corner = root @ root.T + A @ S @ A.T
        S = torch.cat([torch.cat([S, S @ A.T], 1), torch.cat([A @ S, corner], 1)])
    return mu, S


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("autoregressive", [True, False])
def test_three_tasks_equal_the_recursion_and_its_kl(groups, autoregressive):
    k, x = rbf(), torch.randn(7, 2).double()
    blocks = [random_block(groups, size) for size in (4, 2, 3)]
    Z = torch.cat([block.Z for block in blocks], 1).expand(3, -1, -1)
    means, variances, kl = [], [], 0
    for output, (K, K_zx) in enumerate(zip(k.gram(Z), k(Z, x), strict=True)):
        mu, S = recursion(K, blocks, output, autoregressive)
        a = K.inverse() @ K_zx
        means.append(mu @ a)
        variances.append(k.diagonal(x) + (a * ((S - K) @ a)).sum(0))
        # The prior of task 3 is the posterior of two tasks, times the GP's conditional.
        A = K[6:, :6] @ K[:6, :6].inverse()
        lift = torch.cat([torch.eye(6), A])
        cover = lift @ S[:6, :6] @ lift.T
        cover[6:, 6:] += K[6:, 6:] - A @ K[:6, 6:]
        kl += kl_divergence(MultivariateNormal(mu, S), MultivariateNormal(lift @ mu[:6], cover))
    expected = [torch.stack(means), torch.stack(variances)]

    whole = Posterior(k, blocks, autoregressive).project(x)
    assert_close([whole.mean, whole.remainder + whole.variance], expected)
    new = Extension(Posterior(k, blocks[:2], autoregressive), blocks[2].Z)
    v = new.whiten(blocks[2].mean, blocks[2].root)
    assert_close(new.marginals(x, new.past.project(x), *v), expected)
    assert_close(new.kl(*v), kl)
    assert_close(new.unwhiten(*v), (blocks[2].mean, blocks[2].root))


@pytest.mark.parametrize("groups", [1, 3])
def test_kept_projections_equal_fresh_ones(groups):
    past, X = Posterior(rbf(), [random_block(groups, 4)]), torch.randn(1100, 2).double()
    rows = torch.tensor([1099, 0, 5, 5])
    assert_close(projector(past, X, 10**6, "cpu")(rows), projector(past, X, 0, "cpu")(rows))


def test_the_cache_changes_only_the_cost():
    class InFloat64(VARGP):  # training amplifies rounding, so float32 would hide a small fault
        _dtype = torch.float64

    models = (
        InFloat64(**TINY, cache=cache).fit(*FIRST).partial_fit(*SECOND) for cache in (True, False)
    )
    assert_allclose(*(model.predict_proba(QUERIES) for model in models), atol=1e-9)


@pytest.mark.parametrize(("cache", "factorised"), [(True, {6}), (False, {6, 12})])
def test_a_cached_step_factorises_only_the_new_block(cache, factorised, monkeypatch):
    sizes, factorise = set(), torch.linalg.cholesky_ex

    def watched(K, **options):
        sizes.add(K.shape[-1])
        return factorise(K, **options)

    class Watched(VARGP):
        def _maximise(self, *args):
            with monkeypatch.context() as patch:
                patch.setattr(
                    torch.linalg,
                    "cholesky_ex",
                    watched,
                )
                super()._maximise(*args)

    Watched(**TINY, cache=cache).partial_fit(*FIRST).partial_fit(*SECOND).partial_fit(*FIRST)
    assert sizes == factorised


@pytest.mark.parametrize("settings", OPTIONS)
def test_the_options_keep_the_contract(settings):
    checks = ["one_class", "independent_rows", "divergence", "own_encoder"]
    check_learner(VARGP(**TINY | {"steps": 12}, **settings), checks)


def test_four_way_is_remembered():
    accuracy = evaluate(VARGP(), load_scenario("four-way", seed=0)).accuracy
    assert accuracy[1, 0] >= 0.9
    assert accuracy[1, 1] >= 0.75


def test_a_variational_theta_moves_on_every_task_and_beta_holds_it():
    moves = {}
    for beta in (1, 1000):
        model = VARGP(**TINY, hyperparameters="variational", beta=beta).fit(*FIRST)
        mean, std = model.theta_mean_, model.theta_std_
        model.partial_fit(*SECOND)
        moves[beta] = (model.theta_mean_ - mean).abs().max()
        assert not torch.equal(model.theta_std_, std)
    assert moves[1] > max(0.03, 3 * moves[1000])


def test_theta_can_be_learnt_once_and_then_fixed():
    model = VARGP(**TINY, hyperparameters="point").fit(*FIRST)
    theta = model.theta_mean_
    assert not torch.equal(theta, fitted().theta_mean_)
    assert torch.equal(
        model.set_params(hyperparameters="fixed").partial_fit(*SECOND).theta_mean_, theta
    )


def test_a_late_class_starts_from_the_spare():
    declared = VARGP(**TINY).partial_fit(*FIRST).partial_fit(*SECOND, classes=[2, 3, 4])
    block = declared.blocks_[0].widened(6, torch.zeros(1))
    assert torch.equal(block.mean[3:], block.mean[:1].expand(3, -1))
    assert (declared.predict_latent(FIRST[0])[0][:, 2:].mean(0) < 0).all()


@pytest.mark.parametrize("shared", [True, False])
def test_outputs_follow_the_labels_and_the_units(shared):
    X, y = 1000 * FIRST[0] + 5e4, np.array(["b", "c"])[FIRST[1]]
    model = VARGP(**TINY, shared_inputs=shared).partial_fit(X, y)
    model.partial_fit(1000 * SECOND[0][:4] + 5e4, ["a"] * 4)
    mean, variance = model.predict_latent(X)
    assert_array_equal(model.classes_[mean.argmax(1)], y)
    assert (variance > 0).all()
    first, second = model.inducing_inputs_
    assert (first.shape, second.shape) == (((6, 4), (4, 4)) if shared else ((3, 6, 4), (3, 4, 4)))
    assert np.abs(first - 5e4).max() < 1e4


def test_the_length_scale_follows_the_data():
    small, large = (
        VARGP(**TINY, scale=False).fit(c * FIRST[0], FIRST[1]) for c in (1 / 1024, 1024)
    )
    assert large.unit_ == pytest.approx(2**20 * small.unit_)
    assert small.score(FIRST[0] / 1024, FIRST[1]) == large.score(FIRST[0] * 1024, FIRST[1]) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"function_draws": 10**9}, "limit"),
        ({"hyperparameters": "variational", "hyperparameter_draws": 10**9}, "limit"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fitted(**settings)


@pytest.mark.parametrize("change", [{"posterior": "block-diagonal"}, {"shared_inputs": False}])
def test_the_structure_cannot_change(change):
    with pytest.raises(ValueError, match="cannot change"):
        VARGP(**TINY).fit(*FIRST).set_params(**change).partial_fit(*SECOND)


def test_cholesky_adds_jitter_only_where_it_must_and_then_explains():
    nearly = torch.tensor([[1.0, 1.001], [1.001, 1.0]])
    with pytest.warns(RuntimeWarning, match="jitter"):
        L = cholesky(torch.stack([torch.eye(2), nearly]))
    assert torch.equal(L[0], torch.eye(2))
    assert_close(L[1] @ L[1].T, nearly, atol=0.02, rtol=0)
    with pytest.raises(ValueError, match=r"Cholesky.*positive definite"):
        cholesky(torch.tensor([[1.0, 2.0], [2.0, 1.0]]))
    with pytest.raises(ValueError, match="diverged"):
        cholesky(torch.full((2, 2), torch.nan))


def test_many_copies_of_the_same_inducing_inputs_train():
    X, y = np.repeat(FIRST[0][[0, -1]], 60, axis=0), np.repeat([0, 1], 60)
    model = VARGP(steps=20, random_state=0)
    for _ in range(3):
        model.partial_fit(X, y)
    assert model.score(X, y) == 1


def test_a_convolutional_encoder_gets_images_and_may_have_a_part_called_head():
    encoder = nn.Sequential(nn.Conv2d(1, 3, 2), nn.Flatten())
    encoder.add_module("head", nn.BatchNorm1d(3))
    X, y = FIRST[0].reshape(-1, 1, 2, 2), FIRST[1]
    model = VARGP(**TINY, encoder=encoder, hyperparameters="point").fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.inducing_inputs_[0].shape == (6, 1, 2, 2)


@pytest.mark.parametrize("settings", [{}, *OPTIONS])
def test_a_cap_holds_and_changes_little(settings):
    free, capped = (fitted(**settings, max_inducing_points=cap) for cap in (None, 11))
    assert [block.Z.shape[1] for block in capped.blocks_] == [11]
    X = np.vstack([FIRST[0], SECOND[0]])
    assert abs(capped.predict_proba(X) - free.predict_proba(X)).mean() < 0.03
    size = capped.partial_fit(*FIRST).stored_bytes()
    assert capped.partial_fit(*SECOND).stored_bytes() < size + 50
