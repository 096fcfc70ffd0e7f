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

from bayescl import ConjugateCL, FineTune, KalmanCL, ProtoCL, Replay, load
from bayescl.core import checkpoint
from bayescl.core.checkpoint import FORMAT
from bayescl.core.records import _RECORDS
from bayescl.core.registry import METHODS
from bayescl.formats.migrations import upgrade_state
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


def assert_has_its_rows(model, case):
    """An exact learner's head may change, so its sums are checked against the definition."""
    learnt = TASKS[: case.tasks]
    X, y = (np.concatenate([task[i][: case.rows] for task in learnt]) for i in (0, 1))
    z = model.fitted.mapping.widened(torch.tensor(model.encoder_.transform(case.inputs(X)))).numpy()
    numbers, moments = (y[:, None] == model.labels_).argmax(1), model.sums_.moments.settled()
    means = np.stack([z[numbers == j].mean(0) for j in range(len(model.labels_))])
    assert_array_equal(moments.counts, np.bincount(numbers))
    assert_allclose(moments.means, means, atol=1e-3)
    assert_allclose(moments.scatter, (z - means[numbers]).T @ (z - means[numbers]), atol=1e-2)
    assert model.score(case.inputs(X), y) == 1
    if model.ledger:
        assert model.unlearn(case.inputs(X[:16])[:1], y[:1]).n_rows_ == len(y) - 1


@pytest.mark.parametrize("file", FROZEN, ids=lambda file: file.stem)
def test_a_frozen_file_opens_whole_and_learns_on(file):
    case = CASES[file.stem.partition("-")[2]]
    model = load(file, **case.objects())
    if case.method == "conjugate":
        assert_has_its_rows(model, case)
    else:
        expected = json.loads(file.with_suffix(".json").read_text())
        assert_allclose(model.predict_proba(case.inputs(QUERIES)), expected, atol=1e-4)
    X, y = case.inputs(TASKS[2][0]), TASKS[2][1]
    assert np.mean(model.partial_fit(X, y).predict(X, task=case.tasks) == y) > 0.8


def test_every_method_has_a_frozen_file():
    built_in = {name for name, method in METHODS.items() if method.target.startswith("bayescl.")}
    assert built_in <= {file.stem.partition("-")[2] for file in FROZEN}


def header_of(path):
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["bayescl"])


def records(data):
    """The tag and the fields of every record in encoded data."""
    children = data.values() if isinstance(data, dict) else data if isinstance(data, list) else []
    found = set().union(*map(records, children))
    if isinstance(data, dict) and "record" in data:
        tag, fields = data["record"]
        found.add((tag, *(name for name, _ in fields["dict"])))
    return found


@pytest.mark.parametrize("file", FROZEN, ids=lambda file: file.stem)
def test_a_file_saved_again_has_todays_frozen_layout(file, tmp_path):
    """If this fails, the format has changed: raise FORMAT, and write a migration."""
    name = file.stem.partition("-")[2]
    model = load(file, **CASES[name].objects())
    model.save(tmp_path / "again")
    paths = tmp_path / "again", FOLDER / f"v{FORMAT}-{name}.safetensors"
    new, frozen = (header_of(path)["state"] for path in paths)
    assert set(new) == set(frozen)
    fields = {tag: names for tag, *names in records(frozen)}
    assert all(fields.get(tag, names) == names for tag, *names in records(new))
    if "state_" in new:
        assert [key for key, _ in new["state_"]["dict"]] == [
            key for key, _ in frozen["state_"]["dict"]
        ]
    again, queries = load(paths[0], **CASES[name].objects()), CASES[name].inputs(QUERIES)
    assert_allclose(again.predict_proba(queries), model.predict_proba(queries), atol=1e-12)


def test_every_record_has_a_frozen_file():
    files = FOLDER.parent.rglob("*.safetensors")  # a backbone's is beside its network
    frozen = {
        tag for file in files if file.name.startswith("v") for tag, *_ in records(header_of(file))
    }
    assert {tag for tag, cls in _RECORDS.items() if cls.__module__.startswith("bayescl")} <= frozen


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_constant_that_changes_does_not_change_a_saved_model(version, monkeypatch):
    monkeypatch.setattr("bayescl.encoders.conv.THRESHOLD", 2.0)
    monkeypatch.setattr("bayescl.methods.vargp.learner.JITTER", 0.5)
    assert_has_its_rows(
        load(FOLDER / f"v{version}-conjugate-conv.safetensors"), CASES["conjugate-conv"]
    )
    p = load(file := FOLDER / f"v{version}-vargp.safetensors").predict_proba(QUERIES)
    assert_allclose(p, json.loads(file.with_suffix(".json").read_text()), atol=1e-4)


def test_any_changed_byte_is_noticed(path):
    intact = path.read_bytes()
    for position in np.random.default_rng(0).integers(len(intact), size=300):
        damaged = bytearray(intact)
        damaged[position] ^= 1
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged|not a bayescl checkpoint|newer"):
            load(path)


@pytest.mark.parametrize("name", list(METHODS))
def test_a_state_that_lacks_anything_is_refused(name, tmp_path):
    for attribute in header_of(file := FOLDER / f"v{FORMAT}-{name}.safetensors")["state"]:
        state = (model := load(file)).stored_state()
        del state[attribute]
        checkpoint.save(model, state, tmp_path / "model", {})
        with pytest.raises(ValueError, match=f"lacks {attribute}"):
            load(tmp_path / "model")


@pytest.mark.skipif(os.name != "posix", reason="sets POSIX permissions")
def test_a_private_file_stays_private(path):
    path.chmod(0o600)
    small().save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["v2-conjugate-table", "v7-conjugate-dates"])
def test_a_model_started_like_an_old_table_merges_with_it(name, tmp_path):
    old, (X, y) = load(FOLDER / f"{name}.safetensors"), TASKS[2]
    rows = CASES[name.partition("-")[2]].inputs(X)
    ConjugateCL(features=old.feature_map_).fit(rows, y).save(tmp_path / "new")
    both = old.merge(load(tmp_path / "new"))
    assert_allclose(both.sums_.moments.means, old.partial_fit(rows, y).sums_.moments.means)


def test_a_learners_own_encoder_comes_back_under_another_name():
    old = load(FOLDER / "v7-finetune.safetensors").stored_state()
    old |= {"input_encoder_": old["encoder_"], "encoder_": "mine"}
    new = upgrade_state(old, 7, FineTune())
    assert (new["own_encoder_"], new["encoder_"]) == ("mine", old["input_encoder_"])


@pytest.mark.parametrize("method", [ConjugateCL, KalmanCL, Replay])
def test_a_file_holds_no_early_rows(method, tmp_path):
    X = np.random.default_rng(0).normal(size=(12, 2))
    model = method(**method._tiny_settings).fit(X, ["ill"] * 12)
    model.save(tmp_path / "model")
    assert model.early_calls_ or method is KalmanCL
    assert not any(value.tobytes() in (tmp_path / "model").read_bytes() for value in X.ravel())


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
