"""Labels, encoders and torch modes that are unusual but legitimate."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from torch import nn

from bayescl import FineTune, ProtoCL, load
from bayescl.core.registry import get_method

y = np.repeat([0, 1], 20)
X = np.random.default_rng(0).normal(size=(40, 4)) + 5 * y[:, None]


def tiny(method=ProtoCL, **settings):
    return method(**method._tiny_settings | settings, random_state=0)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.array([2**63 + 1, 2**63 + 2], np.uint64), np.array([2, 3])),
        (np.array([2**60 + 1, 2**60 + 2], np.uint64), np.array([-1, 2**60 + 3])),
        (np.array([2**60 + 1, 2**60 + 2]), np.array([2.0, 3.0])),
        (np.array([5, 2**63 + 1], object), np.array([2**63 + 2, 6], object)),
        (np.array([0, 1], ">i4"), np.array([2, 3], ">i4")),
    ],
)
def test_labels_stay_exact(first, second, tmp_path):
    tiny(FineTune).fit(X, first[y]).save(tmp_path / "model")
    model = load(tmp_path / "model").partial_fit(X, second[y])
    assert model.classes_.tolist() == sorted(first.tolist() + second.tolist())
    assert model.predict(X, task=1).tolist() == second[y].tolist()


@pytest.mark.parametrize("labels", [[2**70, 5], [2**63 + 1, -5]])
def test_labels_beyond_64_bits_are_refused(labels):
    with pytest.raises(ValueError, match="Use strings"):
        tiny().fit(X[:2], labels)


def test_classes_may_be_a_set():
    assert tiny().fit(X, y, classes={2, 1, 0}).classes_.tolist() == [0, 1, 2]


def test_columns_named_by_strings_and_numbers_are_checked():
    frame = pd.DataFrame(X, columns=["age", "pulse", 0, 1])
    with pytest.raises(ValueError, match="out of order"):
        tiny().fit(frame, y).predict(frame[["pulse", "age", 0, 1]])


def test_frozen_batch_norm_keeps_its_statistics():
    encoder = nn.Sequential(nn.BatchNorm1d(4).requires_grad_(False), nn.BatchNorm1d(4))
    weights = tiny(encoder=encoder).fit(X, y).partial_fit(X + 9, y + 2).weights_
    assert not weights["encoder.0.running_mean"].any()
    assert weights["encoder.1.running_mean"].all()


def test_the_callers_precision_does_not_matter():
    expected = tiny().fit(X, y).predict_proba(X)
    with torch.autocast("cpu"):
        assert_array_equal(tiny().fit(X, y).predict_proba(X), expected)
    torch.set_default_dtype(torch.float64)
    try:
        assert_array_equal(tiny().fit(X, y).predict_proba(X), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_misplaced_channels_are_explained():
    with pytest.raises(ValueError, match="channel axis"):
        tiny(encoder=nn.Conv2d(1, 4, 3)).fit(np.ones((40, 8, 8)), y)
    with pytest.raises(ValueError, match="channels first"):
        tiny(augment=True).fit(np.ones((40, 8, 8, 3)), y)


def test_load_checks_changed_settings(tmp_path):
    tiny().fit(X, y).save(tmp_path / "model")
    with pytest.raises(ValueError, match="noise_variance must"):
        load(tmp_path / "model", noise_variance=-1)


@pytest.mark.parametrize("name", ["./mine.py:Mine", ".mine:Mine", ":Mine"])
def test_a_path_is_not_a_module(name):
    with pytest.raises(ValueError, match="module:Class"):
        get_method(name)
