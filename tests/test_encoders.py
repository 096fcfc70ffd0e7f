"""The user's module: identified once, and run as it is."""

import numpy as np
import pytest
import torch
from torch import nn

from bayescl import VARGP, VCL, ConjugateCL, Replay, load
from bayescl.core import identity
from bayescl.core.runtime import seeded
from bayescl.testing.materials import FIRST, QUERIES, SECOND
from tests.gpytorch_kernels import matern


def tiny(method, module=None, **settings):
    own = {} if module is None else {method._module_setting: module}
    return method(**{**method._tiny_settings, "random_state": 0, **own, **settings})


def network(frozen=True):
    with seeded(0):
        layers = nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.LeakyReLU()
    return nn.Sequential(*layers).requires_grad_(not frozen)


each_kind = pytest.mark.parametrize("method", [ConjugateCL, Replay, VCL, VARGP])


@each_kind
def test_a_frozen_module_is_neither_hashed_nor_copied_again(method, monkeypatch):
    model = tiny(method, network()).fit(*FIRST)
    monkeypatch.setattr(identity, "_hash_weights", None)
    monkeypatch.setattr(nn.Sequential, "__deepcopy__", pytest.fail, raising=False)
    assert model.partial_fit(*SECOND).score(*SECOND, task=1) > 0.85


@each_kind
def test_a_frozen_module_must_come_back_unchanged(method, tmp_path):
    model, path = tiny(method, network()).fit(*FIRST), tmp_path / "model"
    model.save(path)
    restored = load(path, **{method._module_setting: network()})
    np.testing.assert_allclose(restored.predict_proba(QUERIES), model.predict_proba(QUERIES))
    other_slope, other_weights = network(), network()
    other_slope[3].negative_slope, other_weights[0].bias[0] = 0.3, 5.0
    for module, cause in [(other_slope, "3.negative_slope is 0.3"), (other_weights, "weights")]:
        with pytest.raises(ValueError, match=cause):
            load(path, **{method._module_setting: module})


@pytest.mark.parametrize(
    "change",
    [
        lambda module: module[0].weight.add_(1),
        lambda module: module[0].weight.data[:2].mul_(2),
        lambda module: module.train()(torch.randn(5, 4)),
        lambda module: module.append(nn.Tanh()),
    ],
)
def test_a_change_to_a_module_in_use_is_noticed(change):
    model = tiny(ConjugateCL, module := network()).fit(*FIRST)
    change(module)
    with pytest.raises(ValueError, match="not the module"):
        model.predict(QUERIES)


def test_counters_and_caches_are_no_part_of_an_identity(tmp_path):
    class Busy(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls, self.last_shape, self.cache = 0, None, None

        def forward(self, X):
            self.calls, self.last_shape, self.cache = self.calls + 1, X.shape, X.new_ones(4)
            return X * self.cache

    tiny(ConjugateCL, Busy()).fit(*FIRST).save(tmp_path / "model")
    assert load(tmp_path / "model", features=Busy()).score(*FIRST) == 1


def test_a_kernel_with_another_attribute_gets_a_warning(tmp_path):
    tiny(VARGP, kernel=matern(nu=0.5)).fit(*FIRST).save(tmp_path / "model")
    with pytest.warns(UserWarning, match=r"nu is 2\.5, and was 0\.5"):
        load(tmp_path / "model", kernel=matern(nu=2.5))


def test_a_module_that_is_unfrozen_is_trained_from_then_on():
    model = tiny(Replay, module := network()).fit(*FIRST)
    module.requires_grad_(True)
    weights = model.partial_fit(*SECOND).weights_
    assert not torch.equal(weights["encoder.0.weight"], module[0].weight)
    assert model.score(*FIRST) > 0.85


def test_a_frozen_encoder_sees_each_row_once_in_a_call():
    rows = []
    (module := network()).register_forward_hook(lambda _, X, z: rows.append(len(z)))
    tiny(Replay, module).fit(*FIRST)
    assert sum(rows) < 2 * len(FIRST[1])  # the rest are trial runs


def test_training_in_another_dtype_is_announced():
    with pytest.warns(UserWarning, match="bfloat16.*float32"):
        assert tiny(Replay, network(frozen=False).bfloat16()).fit(*FIRST).score(*FIRST) > 0.85


def test_vcl_fits_its_encoder_once():
    model = tiny(VCL, module := network(frozen=False)).fit(*FIRST)
    first = model.weights_
    assert not torch.equal(first["0.weight"], module[0].weight)
    torch.testing.assert_close(model.partial_fit(*SECOND).weights_, first, atol=0, rtol=0)


class Words(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids.long() % self.num_embeddings).mean(1)


@each_kind
@pytest.mark.parametrize("frozen", [True, False])
def test_ids_too_large_for_float32_arrive_whole(method, frozen):
    y = np.arange(80) % 4
    ids = 2**40 + 3 * y[:, None] + np.random.default_rng(0).integers(3, size=(80, 12))
    with seeded(0):
        model = tiny(method, Words(64, 16).requires_grad_(not frozen)).fit(ids[:40], y[:40])
    assert model.score(ids[40:].astype(float), y[40:]) > 0.9
    with pytest.raises(ValueError, match="token ids"):
        model.predict(ids + 0.5)


def test_pixels_are_not_taken_for_ids_by_a_module_with_a_table_of_positions():
    class Positioned(nn.Embedding):
        def forward(self, X):
            return X.float() + super().forward(torch.arange(4))[:, 0]

    model = tiny(Replay, Positioned(4, 1)).fit((10 * FIRST[0]).astype(np.uint8), FIRST[1])
    assert not model.encoder_.module_use.takes_ids


def test_one_column_of_ids_among_counts_arrives_whole():
    class Mixed(nn.Embedding):
        def forward(self, X):
            return torch.cat([super().forward(X[:, 2].long()), X[:, :2].float()], dim=1)

    X = np.random.default_rng(0).integers(1, 9, size=(40, 4))
    assert tiny(Replay, Mixed(9, 2)).fit(X, FIRST[1]).encoder_.module_use.takes_ids
