"""Checkpoints open whole, for ever, and bad ones say what is wrong with them."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from sklearn.exceptions import NotFittedError
from torch import nn

from bayescl import ProtoCL, load
from bayescl.core.registry import METHODS
from tests.frozen import CASES, FOLDER, QUERIES, TASKS

FROZEN = sorted(FOLDER.glob("*.safetensors"))


def small(**settings):
    return ProtoCL(**{"hidden": 8, "steps": 5, "random_state": 0} | settings).fit(*TASKS[0])


@pytest.fixture
def path(tmp_path):
    small().save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def edit_header(path, **changes):
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["bayescl"]) | changes
    tensors = safetensors.torch.load(path.read_bytes())
    path.write_bytes(safetensors.torch.save(tensors, {"bayescl": json.dumps(header)}))


@pytest.mark.parametrize("file", FROZEN, ids=lambda file: file.stem)
def test_frozen_file_predicts_as_it_did_and_learns_on(file):
    case = CASES[file.stem.partition("-")[2]]
    model = load(file, **case.objects())
    expected = json.loads(file.with_suffix(".json").read_text())
    assert_allclose(model.predict_proba(case.inputs(QUERIES)), expected, atol=1e-4)
    X, y = case.inputs(TASKS[2][0]), TASKS[2][1]
    assert np.mean(model.partial_fit(X, y).predict(X, task=case.tasks) == y) > 0.8


def test_every_method_has_a_frozen_file():
    built_in = {name for name, method in METHODS.items() if method.target.startswith("bayescl.")}
    assert built_in <= {file.stem.split("-")[1] for file in FROZEN}


def test_settings_and_column_names_survive(tmp_path):
    X, y = TASKS[0]
    model = ProtoCL(hidden=(8, np.int64(4)), steps=5, random_state=None, device=torch.device("cpu"))
    model.fit(pd.DataFrame(X, columns=["größe", "b", "c"]), y).save(tmp_path / "new" / "m")
    restored = load(tmp_path / "new" / "m")
    assert restored.get_params() == model.get_params() | {"device": "cpu"}
    assert restored.feature_names_in_.tolist() == ["größe", "b", "c"]
    assert_array_equal(
        restored.partial_fit(*TASKS[1]).predict_proba(QUERIES),
        model.partial_fit(*TASKS[1]).predict_proba(QUERIES),
    )


@pytest.mark.parametrize("keep", [0, 5, 100, -1])
def test_truncated(path, keep):
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match="truncated"):
        load(path)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_text("<html>Not found</html>"),
        lambda path: path.write_text("no"),
        lambda path: torch.save({"w": torch.ones(2)}, path),
        lambda path: safetensors.torch.save_file({"w": torch.ones(2)}, path),
    ],
)
def test_foreign(path, write):
    write(path)
    with pytest.raises(ValueError, match="not a bayescl checkpoint"):
        load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 99}, "newer"),
        ({"format": "one"}, "damaged"),
        ({"state": {"x_": {"tensor": "absent"}}}, "damaged"),
        ({"state": {}}, "damaged"),
        ({"state": {"predict": 1}}, "damaged"),
        ({"settings": {"warp": 9}}, "warp"),
        ({"method": "sorcery"}, "sorcery.*unknown"),
    ],
)
def test_bad_header(path, changes, message):
    edit_header(path, **changes)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_file_cannot_make_load_import_a_module(path, monkeypatch):
    (path.parent / "uninvited.py").write_text("")
    monkeypatch.syspath_prepend(path.parent)
    edit_header(path, method="uninvited:Learner")
    with pytest.raises(ValueError, match="unknown"):
        load(path)
    assert "uninvited" not in sys.modules


def test_own_objects_are_passed_back(path):
    model = small(encoder=nn.Linear(3, 5))
    model.save(path)
    with pytest.raises(ValueError, match=r"encoder=\.\.\."):
        load(path)
    with pytest.raises(ValueError, match="do not fit"):
        load(path, encoder=nn.Linear(3, 6))
    restored = load(path, encoder=nn.Linear(3, 5))
    assert_array_equal(restored.predict_proba(QUERIES), model.predict_proba(QUERIES))


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        small(random_state=1).save(path)
    assert path.read_bytes() == before
    assert list(Path(path.parent).iterdir()) == [path]


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        ProtoCL().save(tmp_path / "model")


def test_another_architecture_with_the_same_weights_gets_a_warning(path):
    small(encoder=nn.Sequential(nn.Linear(3, 5), nn.ReLU())).save(path)
    with pytest.warns(UserWarning, match="other layers"):
        load(path, encoder=nn.Sequential(nn.Linear(3, 5), nn.Tanh()))
