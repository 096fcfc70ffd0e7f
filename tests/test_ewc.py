"""What EWC promises beyond the contract, and the curvature that it is built on."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from bayescl import EWC
from bayescl.core.networks import Network, cnn, mlp
from bayescl.core.runtime import seeded
from bayescl.inference import curvature
from bayescl.inference.curvature import (
    dense_parameters,
    diagonal_fisher,
    jacobian_kernel,
    learnable,
    softmax_directions,
)
from tests.frozen import TASKS


class Odd(nn.Module):
    """An encoder of 6 inputs and 6 features, which uses its dense layers as `how` says."""

    def __init__(self, how):
        super().__init__()
        self.how, self.a, self.b = how, nn.Linear(6, 6), nn.Linear(6, 6, bias=False)
        self.token, self.rnn = nn.Linear(2, 2), nn.GRU(2, 6, batch_first=True)

    def forward(self, X):
        return self.how(self, X).tanh()


def tied():
    encoder = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 6))
    encoder[2].weight = encoder[0].weight
    return encoder


def half_frozen():
    encoder = mlp(6, [6, 6])
    encoder[2].requires_grad_(False)
    encoder[4].weight.requires_grad_(False)
    return encoder


ENCODERS = {
    "mlp": lambda: mlp(6, [1, 6], dropout=0.5),
    "batch norm": lambda: nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6), nn.Tanh()),
    "in place": lambda: nn.Sequential(nn.ReLU(True), nn.Linear(6, 6), nn.ReLU(True)),
    "tied": tied,
    "half frozen": half_frozen,
    "called twice": lambda: Odd(lambda m, X: m.a(m.a(X).tanh())),
    "weight reused": lambda: Odd(lambda m, X: m.b(X).tanh() @ m.b.weight),
    "tokens": lambda: Odd(lambda m, X: m.token(X.view(-1, 3, 2)).flatten(1)),
    "folded tokens": lambda: Odd(lambda m, X: m.token(X.view(-1, 2)).view(-1, 6)),
    "constant input": lambda: Odd(lambda m, X: X * m.a(X.new_ones(2, 6)).sum(0)),
    "output unused": lambda: Odd(lambda m, X: (m.a(X), m.b(X))[1]),
    "branching": lambda: Odd(lambda m, X: m.a(m.a(X)) if X.abs().sum() > 0 else X),
    "recurrent": lambda: Odd(lambda m, X: m.rnn(X.view(-1, 3, 2))[0][:, -1]),
    "cnn": lambda: cnn((5, 5), [6]),
}


def brute_force(network, X, function):
    """The Jacobian of function(logits) for each row: (rows, outputs, weights)."""
    weights = [*learnable(network).values()]

    def gradient(x, k):
        value = function(network(x[None].clone())[0])[k]
        parts = torch.autograd.grad(value, weights, materialize_grads=True)
        return torch.cat([part.flatten() for part in parts])

    return torch.stack([torch.stack([gradient(x, k) for k in range(3)]) for x in X])


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors.values()])


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("budget", [curvature.BUDGET, 1])
@pytest.mark.parametrize("name", ENCODERS)
def test_fisher_and_kernel_equal_brute_force(name, budget):
    with seeded(0):
        network = Network(ENCODERS[name](), 6, 3).double().eval()
        X = torch.randn(3, *((5, 5) if name == "cnn" else (6,))).double()
        variance = {key: torch.rand_like(w) for key, w in learnable(network).items()}
    logits, before = network(X.clone()).detach(), X.clone()

    scores = brute_force(network, X, lambda f: f.log_softmax(0))
    fisher = diagonal_fisher(network, X, softmax_directions(logits, 0.5), budget)
    assert_close(flat(fisher), torch.einsum("nk,nkw->w", logits.softmax(1), scores**2))

    J = brute_force(network, X, lambda f: f.softmax(0))
    K = jacobian_kernel(network, X, softmax_directions(logits, 1)(slice(None)), variance, budget)
    assert_close(K, torch.einsum("nkw,w,mkw->knm", J, flat(variance), J))
    assert torch.equal(X, before)
    assert not any(part._forward_hooks for part in network.modules())


def test_plain_dense_layers_take_the_quick_path():
    network = Network(ENCODERS["batch norm"](), 6, 3).eval()
    expected = {"encoder.0.weight", "encoder.0.bias", "head.weight", "head.bias"}
    assert dense_parameters(network, torch.ones(1, 6)) == expected


def tiny(**settings):
    return EWC(**EWC._tiny_settings | {"random_state": 0} | settings)


@pytest.mark.parametrize("batch_size", [1, 3, 8])
def test_logistic_regression_accumulates_its_fisher(batch_size):
    model, expected = tiny(hidden=(), scale=False, steps=5, batch_size=batch_size), 0
    for X, _ in TASKS[:2]:
        p = model.partial_fit(X, np.repeat([0, 1], 8)).predict_proba(X)[:, 1]
        expected = expected + (p * (1 - p)) @ X**2
    assert_close(model.fisher_["head.weight"][1], torch.tensor(expected).float())


def test_a_sample_of_rows_estimates_the_fisher():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    exact, sampled = (
        tiny(hidden=(), fisher_rows=rows).fit(X, X[:, 0] > 0).fisher_ for rows in (None, 1000)
    )
    assert not torch.equal(flat(sampled), flat(exact))
    assert_close(flat(sampled), flat(exact), rtol=0.2, atol=0)


def test_a_head_gets_only_its_own_fisher():
    model = tiny(multi_head=True, steps=5).fit(*TASKS[0])
    first = model.fisher_["head.weight"]
    both = model.partial_fit(*TASKS[1]).fisher_["head.weight"]
    assert torch.equal(both[:2], first)
    assert both[2:].sum() > 0


def test_strength_holds_the_important_weights():
    def damage(strength):
        model = tiny(multi_head=True, steps=10, learning_rate=0.01).fit(*TASKS[0])
        fisher, old = model.fisher_["encoder.2.weight"], model.weights_["encoder.2.weight"]
        model.set_params(strength=strength, steps=100).partial_fit(*TASKS[1])
        return (fisher * (model.weights_["encoder.2.weight"] - old) ** 2).sum()

    assert damage(1e4) < damage(0) / 100


def test_batch_norm_statistics_are_left_alone():
    with seeded(0):
        encoder = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Tanh())
    model = tiny(encoder=encoder, steps=7).fit(*TASKS[0])
    first = model.weights_
    assert first["encoder.1.num_batches_tracked"] == 7  # none were added by the Fisher
    later = model.partial_fit(*TASKS[1]).weights_
    for name in ("running_mean", "running_var", "num_batches_tracked"):
        assert torch.equal(later[f"encoder.1.{name}"], first[f"encoder.1.{name}"])


def test_a_frozen_encoder_has_no_fisher():
    with seeded(0):
        encoder = nn.Linear(3, 8).requires_grad_(False)
    model = tiny(encoder=encoder).fit(*TASKS[0]).partial_fit(*TASKS[1])
    assert set(model.fisher_) == {"head.weight", "head.bias"}
    assert set(model.weights_) == {"head.weight", "head.bias"}


@pytest.mark.parametrize("bad", [{"strength": -1}, {"prior_precision": 0}, {"fisher_rows": 0}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        tiny(**bad).fit(*TASKS[0])
