"""Two layers of patches and the mirror: an oracle, exact upkeep, and odd images."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from torch import nn

from bayescl import ConjugateCL, load
from bayescl.encoders.deep_conv import DeepConvMap

RNG = np.random.default_rng(0)
Y = np.arange(48) % 4
IMAGES = (
    RNG.integers(128, size=(4, 3, 18, 15))[Y] + RNG.integers(128, size=(48, 3, 18, 15))
).astype(np.uint8)
QUERIES = RNG.integers(256, size=(9, 3, 18, 15), dtype=np.uint8)
DEEP = {"features": "deep-conv", "n_features": 144, "mirror": True, "random_state": 0}
EXACT = {"calibrate": False, "dtype": "float64"}
SHARED = ConjugateCL(**DEEP).fit(IMAGES, Y).feature_map_


def learnt(rows=slice(None)):
    return ConjugateCL(features=SHARED, **EXACT).fit(IMAGES[rows], Y[rows])


def assert_same(a, b):
    assert_allclose(a.predict_proba(QUERIES), b.predict_proba(QUERIES), atol=1e-6, rtol=0)


def layer_in_numpy(layer, image):
    """One image's pooled responses, shaped (2, rows of cells, columns of cells, filters)."""
    patches = sliding_window_view(image, (len(image), layer.side, layer.side))[0]
    patches = patches.reshape(*patches.shape[:2], -1)
    spread = np.sqrt(patches.var(2, keepdims=True) + layer.contrast_floor)
    responses = (patches - patches.mean(2, keepdims=True)) / spread @ layer.filters.numpy()
    passed = np.maximum(np.stack([responses, -responses]) - layer.threshold, 0)
    return np.einsum("ar,bc,srcf->sabf", layer.down.numpy(), layer.across.numpy(), passed)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])  # compiled, and in torch
def test_the_two_layers_are_what_numpy_gives(dtype):
    images = (IMAGES - IMAGES.mean()) / IMAGES.std()
    deep = DeepConvMap.fit(images, 144, scale=False, generator=torch.Generator().manual_seed(0))
    for image, features in zip(
        images[:3], deep(torch.tensor(images[:3], dtype=dtype)), strict=True
    ):
        fine = layer_in_numpy(deep.first, image)
        first = deep.pooling.numpy() @ fine.reshape(2, -1, fine.shape[3])
        axes, centre = deep.components.axes.numpy(), deep.components.centre.numpy()
        components = np.einsum("sabf,sfk->kab", np.sqrt(fine + deep.root_floor), axes)
        bordered = np.pad(components - centre[:, None, None], [(0, 0), (1, 1), (1, 1)])
        second = layer_in_numpy(deep.second, bordered)
        roots = [np.sqrt(layer.ravel() + deep.root_floor) for layer in (first, second)]
        assert_allclose(features, np.r_[roots[0], deep.second_weight * roots[1]], atol=2e-4)


def test_one_class_a_task_gives_the_same_model():
    model = ConjugateCL(features=SHARED, **EXACT)
    for label in (2, 0, 3, 1):
        model.partial_fit(IMAGES[label == Y], Y[label == Y])
    assert_same(model, learnt())


def test_merging_and_unlearning_are_exact():
    first, second = slice(20), slice(20, None)
    assert_same(learnt(first).merge(learnt(second)), learnt())
    assert_same(learnt().unlearn(IMAGES[second], Y[second]), learnt(first))


def test_later_tasks_leave_the_filters_alone():
    digits, y = load_digits().images, load_digits().target
    model = ConjugateCL(**DEEP).fit(digits[y < 2], y[y < 2])
    before = model.feature_map_(torch.tensor(digits[:5]))
    model.partial_fit(digits[y >= 2], y[y >= 2])
    assert torch.equal(model.feature_map_(torch.tensor(digits[:5])), before)


def test_a_saved_model_predicts_as_it_did_and_goes_on_learning(tmp_path):
    model = ConjugateCL(**DEEP).fit(IMAGES[:24], Y[:24])
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_same(loaded, model)
    assert_same(*(each.partial_fit(IMAGES[24:], Y[24:]) for each in (loaded, model)))


@pytest.mark.parametrize("features", ["conv", "deep-conv", nn.Flatten()], ids=str)
def test_a_reflection_gets_the_same_answer(features):
    model = ConjugateCL(**DEEP | {"features": features}).fit(IMAGES, Y)
    upright, reflected, upside_down = (
        model.predict_log_proba(images)
        for images in (QUERIES, QUERIES[..., ::-1], QUERIES[:, :, ::-1])
    )
    assert_allclose(reflected, upright, rtol=1e-3, atol=1e-3)
    assert not np.allclose(upside_down, upright, rtol=1e-2)


def test_models_with_and_without_a_mirror_are_not_merged():
    plain = ConjugateCL(features=SHARED.inner, **EXACT).fit(IMAGES, Y)
    with pytest.raises(ValueError, match="different feature maps"):
        plain.merge(learnt())


def test_a_shared_map_may_be_given_a_mirror():
    assert_same(ConjugateCL(features=SHARED.inner, mirror=True, **EXACT).fit(IMAGES, Y), learnt())


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"mirror": True}, IMAGES[:, 0, 0], "mirror=True needs images"),
        ({"mirror": True, "features": "fourier"}, IMAGES, "mirror=True needs images"),
        (
            {"mirror": True, "features": nn.Flatten()},
            IMAGES.transpose(0, 2, 3, 1),
            "channels first",
        ),
        ({"mirror": "yes"}, IMAGES, "mirror must be"),
        ({"features": "deep-conv"}, IMAGES[:, 0, 0], "features='deep-conv' needs images"),
    ],
)
def test_a_misuse_is_named(settings, X, message):
    with pytest.raises(ValueError, match=message):
        ConjugateCL(**settings).fit(X, Y)


@pytest.mark.parametrize("shape", [(5, 5), (1, 6, 40), (3, 90, 70), (4, 9, 9)])
@pytest.mark.parametrize("n_features", [1, 144])
def test_images_of_any_size_are_learnt(shape, n_features):
    rng, y = np.random.default_rng(0), np.arange(20) % 2
    stripes = np.stack(
        [np.indices(shape)[axis] // (1 + min(shape[-2:]) // 20) % 2 for axis in (-1, -2)]
    )
    X = stripes[y] + rng.normal(size=(20, *shape)) / 10
    assert ConjugateCL(**DEEP | {"n_features": n_features}).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("first", [IMAGES[:1], np.zeros_like(IMAGES[:3])], ids=["one", "blank"])
def test_a_poor_first_call_is_made_good(first):
    model = ConjugateCL(**DEEP).fit(first, np.zeros(len(first), int))
    assert np.isfinite(model.predict_proba(QUERIES)).all()
    assert model.partial_fit(IMAGES, Y).score(IMAGES, Y) == 1


@pytest.mark.parametrize("calibrate", [True, False])
def test_the_exported_module_gives_the_same_probabilities(calibrate):
    model = ConjugateCL(**DEEP, calibrate=calibrate).fit(IMAGES, Y)
    features = torch.tensor(model.get_encoder().transform(QUERIES), dtype=torch.float32)
    assert_allclose(model.to_module()(features).exp(), model.predict_proba(QUERIES), atol=1e-3)
