"""OnlineLaplace and IVON, on networks of every kind."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from bayescl import EWC, IVON, OnlineLaplace, evaluate, load, load_scenario
from bayescl.core.runtime import seeded
from bayescl.testing import CHECKS, check_learner
from bayescl.testing.materials import FIRST, QUERIES, SECOND, taught

TINY = OnlineLaplace._tiny_settings


class Odd(nn.Module):
    """Shared, tied, frozen, unused and bare parameters, and layers that work in place."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Linear(4, 8, bias=False), nn.LayerNorm(8)
        names = ("twice", "tied", "twin", "frozen", "unused")
        self.part = nn.ModuleDict({name: nn.Linear(8, 8) for name in names})
        self.part.twin.weight = self.part.tied.weight
        self.part.frozen.requires_grad_(False)
        self.gain = nn.Parameter(torch.tensor(1.0))

    def forward(self, x):
        x = self.norm(self.first(input=x).relu_())
        for name in ("twice", "twice", "tied", "twin", "frozen"):
            x = x + self.part[name](x).tanh()
        return self.gain * x


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.widen = nn.Linear(2, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)

    def forward(self, x):
        return self.block(self.widen(x.view(-1, 2, 2))).flatten(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTM(2, 8, batch_first=True)

    def forward(self, x):
        return self.cell(x.view(-1, 2, 2))[0].flatten(1)


def convolutions():
    layers = nn.Conv1d(2, 6, 2, padding=1), nn.BatchNorm1d(6), nn.Conv1d(6, 6, 1, groups=2)
    return nn.Sequential(nn.Unflatten(1, (2, 2)), *layers, nn.ReLU())


MODULES = {
    Odd: {"first", "part.twice"},
    Attention: {"widen", "block.linear1", "block.linear2"},
    Recurrent: set(),
    convolutions: {"1"},
}


@pytest.mark.parametrize("make", MODULES)
@pytest.mark.parametrize("method", [OnlineLaplace, IVON])
def test_any_module_is_inside_the_posterior(method, make, tmp_path):
    with seeded(0):
        module = make()
    settings = {"steps": 40, "batch_size": 16, "learning_rate": 0.02, "multi_head": True}
    model = taught(method(encoder=module, **settings), FIRST, SECOND)
    assert min(model.score(*FIRST, task=0), model.score(*SECOND, task=1)) > 0.9

    factors = getattr(model, "factors_", {})
    covered = {*model.fisher_, *(f"{name}.{own}" for name in factors for own in ("weight", "bias"))}
    assert covered >= {
        f"encoder.{name}" for name, w in module.named_parameters() if w.requires_grad
    }
    if method is OnlineLaplace:
        assert set(factors) == {f"encoder.{name}" for name in MODULES[make]}
    if make is Odd:
        for name in ("part.frozen.weight", "part.unused.weight"):
            assert_array_equal(model.weights_[f"encoder.{name}"], module.state_dict()[name])

    model.save(tmp_path / "model")
    p = load(tmp_path / "model", encoder=module).predict_draws(QUERIES, 4)
    assert_allclose(p, model.predict_draws(QUERIES, 4), atol=1e-6)
    assert p.std(0).max() > 1e-4
    assert np.isfinite(model.log_evidence_)


@pytest.mark.parametrize("likelihood", ["softmax", "gaussian"])
def test_token_ids_train_an_embedding(likelihood):
    y = FIRST[1]
    ids = 2 * y[:, None] + np.random.default_rng(0).integers(2, size=(len(y), 5))
    with seeded(0):
        module = nn.Sequential(nn.EmbeddingBag(6, 4), nn.Linear(4, 4))
    model = OnlineLaplace(encoder=module, likelihood=likelihood, steps=20, learning_rate=0.05)
    model = taught(model, (ids, y), (ids, y))
    assert model.score(ids, y) == 1
    assert model.uncertainty(ids, 8).epistemic.min() > 0


def test_layers_may_thaw_and_freeze_between_calls_but_not_by_halves():
    with seeded(0):
        module = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8)).requires_grad_(False)
    model = taught(OnlineLaplace(**TINY, encoder=module, scale=True), FIRST)
    assert set(model.factors_) == {"head"}
    module = model.encoder.requires_grad_(True)
    first = model.partial_fit(*SECOND).factors_["encoder.0"]
    module[0].requires_grad_(False)
    assert model.partial_fit(*SECOND).factors_["encoder.0"] is first
    module[2].bias.requires_grad_(False)
    with pytest.raises(ValueError, match="freeze all of it or none"):
        model.partial_fit(*SECOND)


def test_a_layer_too_wide_for_factors_gets_a_diagonal(monkeypatch):
    monkeypatch.setattr("bayescl.inference.layers.WIDEST", 10)
    model = taught(OnlineLaplace(**TINY | {"hidden": (8, 16)}), FIRST, SECOND)
    assert set(model.factors_) == {"encoder.2"}
    assert set(model.fisher_) == {"encoder.4.weight", "encoder.4.bias", "head.weight", "head.bias"}


def test_ewc_is_the_diagonal_case():
    ewc = taught(EWC(**TINY), FIRST, SECOND)
    general = taught(OnlineLaplace(curvature="diagonal", **ewc.get_params()), FIRST, SECOND)
    assert_array_equal(general.predict_draws(QUERIES, 3), ewc.predict_draws(QUERIES, 3))
    assert not {"curvature", "likelihood", "noise_variance"} & set(ewc.get_params())


def test_a_class_that_comes_late_has_the_exact_posterior():
    """Every earlier row has said "zero" to it."""
    model = OnlineLaplace(likelihood="gaussian", hidden=(), scale=False, prior_precision=2)
    model.fit(*FIRST).partial_fit(*SECOND, sample_weight=np.full(40, 3))
    X, y = (np.concatenate(parts) for parts in zip(FIRST, SECOND, strict=True))
    a = np.column_stack([X, np.ones(80)])
    weighted = a.T * np.repeat([1, 3], 40) / model.noise_variance
    covariance = np.linalg.inv(2 * np.eye(5) + weighted @ a)
    mean = covariance @ weighted @ np.eye(4)[y]
    assert_allclose(model.weights_["head.weight"], mean[:4].T, atol=1e-5)

    p = model.predict_draws(X[:3], 4000)
    gaps = model.noise_variance * np.log(p[..., 3] / p[..., 0])
    assert_allclose(gaps.var(0), 2 * np.diag(a[:3] @ covariance @ a[:3].T), rtol=0.1)


def test_a_last_layer_alone_gives_way_to_rows_that_outweigh_the_old():
    X, y = FIRST
    noisy = np.where(np.arange(len(y)) % 4, y, 1 - y)  # so that the first task has curvature
    model = OnlineLaplace(hidden=(), strength=1, scale=True, random_state=0).fit(X, noisy)
    assert model.partial_fit(X, 1 - y, sample_weight=np.full(len(y), 2)).score(X, 1 - y) > 0.9


def test_the_gaussian_likelihood_keeps_classes_that_the_softmax_forgets():
    digits, small = load_scenario("split-digits"), {"hidden": 200, "steps": 40}
    gaussian = evaluate(OnlineLaplace(likelihood="gaussian", **small), digits)
    diagonal = evaluate(OnlineLaplace(curvature="diagonal", **small), digits)
    assert gaussian.final_accuracy > 0.93 > 0.7 > diagonal.final_accuracy


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"curvature": "diagonal"}, "cannot change"),
        ({"likelihood": "softmax"}, "cannot change"),
        ({"multi_head": True}, "likelihood='softmax'"),
        ({"label_smoothing": 0.1}, "likelihood='softmax'"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    model = taught(OnlineLaplace(**TINY, likelihood="gaussian"), FIRST)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).partial_fit(*SECOND)


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [
        OnlineLaplace(**TINY | {"steps": 10}, likelihood="gaussian"),
        IVON(**IVON._tiny_settings, hessian="reparameterised"),
    ],
    ids=["gaussian", "reparameterised"],
)
def test_the_other_variants_keep_the_contract(learner):
    check_learner(learner, set(CHECKS) - {"resumption", "own_encoder", "containers", "bad_input"})
