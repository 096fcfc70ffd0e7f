"""Tasks, scenarios and the catalogue."""

import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from bayescl.data.catalogue import load_scenario
from bayescl.data.scenario import Scenario, Task, make_scenario

GOOD = ([[0.0], [1.0]], [0, 1])


def parts(task):
    return task.train, task.validation, task.test


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.integers(2, 30), min_size=1, max_size=7), st.integers(1, 4), st.integers(0, 99))
def test_every_row_lands_in_one_part_with_its_label(sizes, per_task, seed):
    y = np.repeat(np.arange(len(sizes)) * 7 - 3, sizes)
    scenario = make_scenario(np.arange(len(y))[:, None], y, classes_per_task=per_task, seed=seed)
    rows = np.concatenate([part.X[:, 0] for task in scenario for part in parts(task)])
    assert sorted(rows) == list(range(len(y)))
    for t, task in enumerate(scenario):
        classes = set(np.unique(y)[t * per_task : (t + 1) * per_task])
        assert set(task.train.y) == set(task.test.y) == classes
        for part in parts(task):
            assert_array_equal(y[part.X[:, 0]], part.y)


def test_tiny_classes_are_trained_on_first():
    [task] = make_scenario(np.zeros((3, 2)), ["a", "b", "b"])
    assert [sorted(part.y) for part in parts(task)] == [["a", "b"], [], ["b"]]
    with pytest.raises(ValueError, match="test part of task 'a' has no rows"):
        make_scenario(np.zeros((3, 2)), ["a", "b", "b"], classes_per_task=1)


def test_tables_keep_their_columns_and_are_split_by_position():
    table = pd.DataFrame({"size": np.arange(40.0), "age": 1}, index=[5] * 40)
    labels = pd.Series(["ant", "bee"] * 20, index=range(40, 0, -1), dtype="category")
    for X, y in parts(make_scenario(table, labels)[0]):
        assert list(X.columns) == ["size", "age"]
        assert_array_equal(X["size"] % 2 == 1, y == "bee")


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (np.zeros((2, 2)), "must be a pair"),
        (([[0.0]], [0, 1]), "1 rows but y has 2"),
        (([0.0, 1.0], [0, 1]), "reshape"),
        (([[0.0], [1.0, 2.0]], [0, 1]), "rows of one shape"),
        (([["a"], ["b"]], [0, 1]), "encode them"),
        (([[0.0, 1.0]], [0]), r"rows of shape \(2,\)"),
        (([], []), "no rows"),
        ((GOOD[0], [0, "a"]), "mixed"),
        ((GOOD[0], ["a", None]), "missing"),
        ((GOOD[0], pd.Series(["a", None])), "missing"),
        ((GOOD[0], [0, np.nan]), "missing"),
        ((GOOD[0], [0, 0.5]), "continuous"),
        ((GOOD[0], np.eye(2)), "one label per row"),
        ((GOOD[0], ["0", "1"]), "string and number"),
    ],
)
def test_bad_part_is_named(test, cause):
    with pytest.raises(ValueError, match=f"The test part.*{cause}"):
        Task(GOOD, GOOD, test)


def test_parts_must_share_their_columns():
    train, test = (pd.DataFrame([[1, 2]], columns=list(names)) for names in ["ab", "ba"])
    with pytest.raises(ValueError, match=r"columns \['b', 'a'\]"):
        Task((train, [0]), ([], []), (test, [0]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tasks": []}, "at least one Task"),
        ({"tasks": [GOOD]}, "must be a Task"),
        ({"setting": "online"}, "Unknown setting"),
        ({"options": {"scale": object()}}, "JSON"),
    ],
)
def test_bad_scenario_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        dataclasses.replace(Scenario("mine", [Task(GOOD, GOOD, GOOD)]), **change)


@pytest.mark.parametrize(
    ("name", "setting", "tasks", "rows"),
    [("ring", "domain", 5, 800), ("blobs", "domain", 5, 800), ("four-way", "class", 2, 100)],
)
def test_toys(name, setting, tasks, rows):
    scenario = load_scenario(name)
    assert scenario.setting == setting
    assert [task.train.X.shape for task in scenario] == [(rows, 2)] * tasks
    assert (scenario[0].train.X != load_scenario(name, seed=1)[0].train.X).any()


@pytest.mark.parametrize("name", ["split-digits", "ring"])
def test_settings_and_orders_change_labels_but_not_rows(name):
    original = load_scenario(name, setting="class")[1]
    told = load_scenario(name, setting="task")[1]
    swapped = load_scenario(name, setting="domain", class_order=[3, 2, 9, 0])[0]
    for a, b, c in zip(parts(original), parts(told), parts(swapped), strict=True):
        assert set(a.y) == {2, 3}
        assert_array_equal(a.y, b.y)
        assert_array_equal(a.X, c.X)
        assert_array_equal(c.y, 3 - a.y)


def test_scenario_is_rebuilt_from_its_record():
    first = load_scenario(
        "split-digits", 4, class_order=np.arange(10)[::-1], classes_per_task=np.int64(3), tasks=2
    )
    options = json.loads(json.dumps(first.options))
    for again in (
        load_scenario(first.name, first.seed, **options),
        pickle.loads(pickle.dumps(first)),
    ):
        assert [task.name for task in again] == ["9, 8, 7", "6, 5, 4"]
        assert_array_equal(again[1].train.X, first[1].train.X)
    assert load_scenario("split-digits").options == {}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "split_mnist"}, r"Did you mean 'split-mnist'\?"),
        ({"name": "MNIST"}, "'split-mnist' or 'permuted-mnist'"),
        ({"name": ""}, "Unknown scenario"),
        ({"name": np.zeros(3)}, "make_scenario"),
        ({"setting": "Class"}, "Unknown setting"),
        ({"seed": -1}, "seed must"),
        ({"class_order": [0, 10]}, r"unknown classes \[10\]"),
        ({"class_order": [0, 1, 0]}, r"repeats \[0\]"),
        ({"class_order": "01"}, "list of labels"),
        ({"classes_per_task": 0}, "classes_per_task must"),
        ({"tasks": 6}, "make 5"),
        ({"image_size": 8}, "image folders"),
    ],
)
def test_bad_arguments_are_explained(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        load_scenario(**({"name": "ring"} | arguments))


def test_toy_tasks_that_share_their_labels_are_not_named_after_their_clusters():
    assert [task.name for task in load_scenario("ring", tasks=2)] == ["task 1", "task 2"]
    assert load_scenario("ring", setting="class")[1].name == "2, 3"
