"""Properties and edge cases of inputs, scaling, the memory and the registry."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine

import bayescl
from bayescl import FineTune, Learner, ProtoCL, Replay, load, register
from bayescl.core import registry
from bayescl.core.memory import Memory
from bayescl.core.registry import get_method
from bayescl.encoders.units import fit_scaler
from bayescl.inputs.rows import as_labels, as_source
from bayescl.testing import check_learner
from tests.frozen import QUERIES, TASKS

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@quick
@given(
    calls=st.lists(
        st.tuples(st.integers(0, 2), st.lists(st.integers(0, 4), min_size=1, max_size=30)),
        min_size=1,
        max_size=5,
    ),
    per_task=st.integers(5, 20),
    size=st.none() | st.integers(5, 30),
)
def test_memory_keeps_every_class_within_its_limits(calls, per_task, size):
    memory, offered = Memory(), []
    for task, labels in calls:
        X = len(offered) + torch.arange(len(labels)).float()[:, None]
        memory = memory.add(X, torch.tensor(labels), task, per_task, size)
        offered += [(task, label) for label in labels]
    rows = memory.X[:, 0].long().tolist()
    assert len(set(rows)) == len(rows)
    assert [offered[i] for i in rows] == list(
        zip(memory.task.tolist(), memory.y.tolist(), strict=True)
    )
    assert set(memory.y.tolist()) == {label for _, label in offered}
    assert memory.task.bincount().max() <= per_task
    if size is None:
        supply = np.bincount([task for task, _ in offered])
        assert len(memory) == np.minimum(supply, per_task).sum()
    else:
        assert len(memory) <= size


@pytest.mark.parametrize("calls", [1, 7, 200])
def test_memory_counts_copies_however_they_arrive(calls):
    generator, memory = torch.Generator().manual_seed(0), Memory()
    X, y = (
        torch.randint(3, (200, 1), generator=generator).float(),
        (torch.arange(200) % 5 > 0).long(),
    )
    weight = torch.rand(200, generator=generator, dtype=torch.float64)
    for part in torch.arange(200).tensor_split(calls):
        memory = memory.add(X[part], y[part], 0, 10, weight=weight[part])
    copies = (memory.X == X.T) & (memory.y[:, None] == y)
    assert memory.count.tolist() == copies.sum(1).tolist()
    torch.testing.assert_close(memory.weight * memory.count, copies.double() @ weight)


@pytest.mark.parametrize("name", ["replay", "der", "protocl"])
def test_a_rule_among_few_distinct_rows_outlives_its_task(name):
    rng = np.random.default_rng(1)
    X = rng.integers(4, size=(1200, 1)).astype(float)
    y = (X[:, 0] % 2 == 0) ^ (rng.random(1200) < 0.15)
    model = get_method(name)(hidden=32, steps=250, learning_rate=0.01, random_state=0)
    model.fit(np.eye(5)[X[:, 0].astype(int)], y.astype(int)).partial_fit(
        np.eye(5)[[4] * 50], [2] * 50
    )
    assert (model.predict_proba(np.eye(5))[range(5), [1, 0, 1, 0, 2]] > 0.7).all()


def test_memory_stores_a_repeated_task_once():
    X, y = torch.eye(4), torch.tensor([0, 0, 1, 1])
    assert len(Memory().add(X, y, 0, 10).add(X, y, 1, 10)) == 4


@quick
@given(unit=st.sampled_from([1e-8, 1e-2, 1e6]), offset=st.sampled_from([0, -3.0, 1e8]))
def test_scaling_does_not_depend_on_a_columns_unit(unit, offset):
    X = np.random.default_rng(0).normal(size=(50, 3))
    changed = X.copy()
    changed[:, 1] = (X[:, 1] + offset) * unit
    assert_allclose(fit_scaler(changed)(changed), fit_scaler(X)(X), atol=1e-5)


@pytest.mark.parametrize("method", [Replay, ProtoCL])
def test_defaults_learn_a_small_unscaled_table_one_class_at_a_time(method):
    X, y = load_wine(return_X_y=True)
    X = np.c_[X, np.where(y == 0, 1e-9, 1) * np.random.default_rng(0).normal(size=len(y))]
    model = method(random_state=0)
    for label in range(3):
        model.partial_fit(X[::3][y[::3] == label], y[::3][y[::3] == label])
    assert model.score(X[1::3], y[1::3]) > 0.85


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([1.0, 2.0], "Reshape"),
        ([[1.0], [1.0, 2.0]], "differ in length"),
        ([["a"]], "strings"),
        ([[1.0, None]], "NaN"),
        (np.ones((2, 1, 1, 1, 1)), "shape"),
        (np.ones((2, 0)), "0 feature"),
        (np.ones((2, 2), complex), "Complex"),
        (pd.DataFrame({"when": pd.to_datetime(["2020-01-01"])}), "'when'"),
        (pd.DataFrame({"n": pd.array([1, None], dtype="Int64")}), "column 'n'"),
    ],
)
def test_bad_rows(X, message):
    with pytest.raises(ValueError, match=message):
        as_source(X)[:]


@pytest.mark.parametrize("y", [["a", None], pd.Series(["a", None]), [1.0, np.nan], [[1, 2]]])
def test_bad_labels(y):
    with pytest.raises(ValueError, match=r"missing|NaN|1d"):
        as_labels(y)


def test_lists_of_tensors_and_boolean_labels():
    X, y = TASKS[0]
    model = FineTune(**FineTune._tiny_settings, random_state=0)
    model.fit(list(torch.tensor(X)), list(torch.tensor(y == "owl")))
    assert_array_equal(model.predict(X), y == "owl", strict=True)


@pytest.mark.parametrize(
    "setting",
    [
        {"steps": 0},
        {"hidden": (8, -1)},
        {"learning_rate": "fast"},
        {"memory_per_task": 0.5},
        {"encoder": "resnet"},
        {"encoder": "cnn"},
        {"augment": True},
        {"device": "abacus"},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    model = ProtoCL(**setting)
    with pytest.raises(ValueError, match=next(iter(setting))):
        model.fit(*TASKS[0])
    assert not hasattr(model, "classes_")


def test_task_ids():
    model = Replay(**Replay._tiny_settings).fit(*TASKS[0]).partial_fit(*TASKS[1])
    used = model.predict_proba(QUERIES, task=1).sum(0) > 0
    assert model.classes_[used].tolist() == ["ant", "yak"]
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.predict(QUERIES, task=2)
    with pytest.raises(ValueError, match="from 0 to 2"):
        model.partial_fit(*TASKS[2], task=3)
    with pytest.raises(ValueError, match=r"\['eel'\]"):
        model.partial_fit(*TASKS[2], classes=["cod"])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_learning_ignores_the_callers_gradient_mode(mode):
    model = ProtoCL(**ProtoCL._tiny_settings, random_state=0)
    expected = model.fit(*TASKS[0]).predict_proba(QUERIES)
    with mode():
        model.fit(*TASKS[0])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(QUERIES), expected)


def test_progress_goes_to_standard_error(capsys):
    FineTune(steps=2, progress=True).fit(*TASKS[0])
    out, err = capsys.readouterr()
    assert out == ""
    assert "FineTune, task 1" in err


class NearestRow(Learner):
    """A researcher's learner, with a constructor in scikit-learn's style."""

    _exemptions = {"continued_task": "It keeps every row."}  # noqa: RUF012

    def __init__(self, sharpness=5.0):
        self.sharpness = sharpness

    def _learn(self, X, y, task):
        self.rows_ = [*getattr(self, "rows_", []), (X.double(), y)]

    def _predictor(self, task):
        rows, y = (torch.cat(part) for part in zip(*self.rows_, strict=True))
        votes = torch.nn.functional.one_hot(y, len(self.classes_)).double()
        return lambda X: (
            (-self.sharpness * torch.cdist(X.double(), rows)).softmax(1) @ votes
        ).log()


def test_an_unregistered_learner_keeps_the_contract():
    check_learner(NearestRow)


def test_a_registered_learner_is_saved_under_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    register("nearest", NearestRow)
    NearestRow(2.0).fit(*TASKS[0]).save(tmp_path / "model")
    assert b"nearest" in (tmp_path / "model").read_bytes()
    assert load(tmp_path / "model").sharpness == 2.0
    with pytest.raises(ValueError, match="not a subclass"):
        register("dict", dict)


def test_every_public_name_can_be_imported():
    assert [getattr(bayescl, name).__name__ for name in bayescl.__all__] == bayescl.__all__
