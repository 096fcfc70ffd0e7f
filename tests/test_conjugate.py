"""ConjugateCL is exact: in any order, when merged, and when rows are unlearnt."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.datasets import load_digits, load_wine
from torch import nn

from bayescl import ConjugateCL, load
from bayescl.methods.conjugate import head

RNG = np.random.default_rng(0)
Y = RNG.integers(4, size=60)
X = RNG.normal(size=(60, 6)) + 0.7 * np.eye(4, 6)[Y]
QUERIES = RNG.normal(size=(20, 6))
FOURIER = ConjugateCL(features="fourier", n_features=100, random_state=0).fit(X, Y).feature_map_
MAPS = {"identity": "identity", "fourier": FOURIER, "module": nn.Tanh()}
each_map = pytest.mark.parametrize("features", MAPS.values(), ids=MAPS)
quick = settings(max_examples=15, derandomize=True, deadline=None, database=None)


def exact(features="identity", rows=slice(None), **more):
    return ConjugateCL(features=features, calibrate=False, **more).fit(X[rows], Y[rows])


def assert_same(a, b, queries=QUERIES):
    assert_array_equal(a.classes_, b.classes_)
    assert_allclose(a.predict_proba(queries), b.predict_proba(queries), atol=1e-6, rtol=0)


@each_map
@quick
@given(order=st.permutations(range(60)), cuts=st.sets(st.integers(1, 59), max_size=20))
def test_order_and_batching_do_not_matter(features, order, cuts):
    model = ConjugateCL(features=features, calibrate=False)
    for rows in np.split(np.array(order), sorted(cuts)):
        model.partial_fit(X[rows], Y[rows])
    assert_same(model, exact(features))


@each_map
@quick
@given(order=st.permutations(range(60)), cut=st.integers(1, 59))
def test_merge_and_unlearn(features, order, cut):
    first, second = order[:cut], order[cut:]
    assert_same(exact(features, first).merge(exact(features, second)), exact(features))
    assert_same(exact(features).unlearn(X[second], Y[second]), exact(features, first))


def test_order_does_not_matter_for_images_in_float64():
    images, y = RNG.integers(256, size=(40, 3, 20, 20), dtype=np.uint8), np.arange(40) % 3
    common = {"calibrate": False, "dtype": "float64"}
    together = ConjugateCL(n_features=256, **common).fit(images[:30], y[:30])
    singly = ConjugateCL(features=together.feature_map_, **common)
    for i in reversed(range(30)):
        singly.partial_fit(images[i, None], y[i, None])
    assert_same(singly, together, images[30:])


def test_the_density_is_scipys_student_t():
    model = exact(prior_strength=2.0)
    counts, means = np.bincount(Y), np.stack([X[j == Y].mean(0) for j in range(4)])
    df, within = 60 - 4 + 2.0, X - means[Y]
    psi = 2.0 * np.diag(X.var(0)) + within.T @ within
    each = (stats.multivariate_t(means[j], psi * (1 + 1 / counts[j]) / df, df) for j in range(4))
    joint = np.log((counts + 1) / 64) + np.column_stack([t.logpdf(QUERIES) for t in each])
    assert_allclose(model.score_samples(QUERIES), special.logsumexp(joint, axis=1))


def test_offsets_and_units_do_not_matter():
    def change(X):
        return X * [1, 1, 1e-9, 1e7, 1, 1] + [1e8, -1e8, 0, 0, 1e8, 0]

    model = ConjugateCL(features="identity", calibrate=False)
    for label in range(4):
        model.partial_fit(change(X[label == Y]), Y[label == Y])
    assert_allclose(model.predict_proba(change(QUERIES)), exact().predict_proba(QUERIES), atol=1e-6)


def test_unlearning_the_only_rows_in_which_a_column_varied():
    def flagged(X, value):
        return np.c_[X, np.broadcast_to(value, len(X))]

    model = ConjugateCL(features="identity", calibrate=False)
    expected = copy.copy(model).fit(flagged(X[Y > 0], 0.1), Y[Y > 0])
    rows = flagged(X, np.where(Y == 0, RNG.normal(size=60), 0.1))
    assert_same(model.fit(rows, Y).unlearn(rows[Y == 0], Y[Y == 0]), expected, flagged(QUERIES, 3))


@pytest.mark.parametrize("ledger", ["counts", False])
@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (np.vstack([X, X]), np.r_[Y, Y], "not among"),
        (X[:1], [9], "not among|no class 9"),
        (X[:1] + 50, Y[:1], "not among"),
        (X[Y == 0] + 0.01, Y[Y == 0], "not among"),
        (X[:2], Y[:1], "2 rows"),
    ],
)
def test_unlearning_what_was_not_learnt_changes_nothing(rows, labels, message, ledger):
    model = exact(ledger=ledger)
    with pytest.raises(ValueError, match=message):
        model.unlearn(rows, labels)
    assert_same(model, exact())


def test_a_row_is_unlearnt_as_often_as_it_was_learnt_and_no_more():
    model = exact().partial_fit(X[:5], Y[:5], sample_weight=np.full(5, 2))
    model.unlearn(X[:5], Y[:5]).unlearn(X[:5], Y[:5], sample_weight=np.full(5, 2))
    with pytest.raises(ValueError, match="unlearnt already"):
        model.unlearn(X[4:9], Y[4:9])
    assert_same(model, exact(rows=slice(5, None)))


def test_an_unlearnt_class_leaves_the_memory_even_if_its_rows_were_rounded():
    model = exact(memory_per_task=60, ledger=False).unlearn(X[Y == 1].round(12), Y[Y == 1])
    assert len(model.memory_) == np.sum(Y != 1)


def test_unlearning_a_whole_task_is_explained_when_it_is_named():
    model = exact(rows=Y > 0).partial_fit(X[Y == 0], Y[Y == 0]).unlearn(X[Y == 0], Y[Y == 0])
    with pytest.raises(ValueError, match="task 1 was unlearnt"):
        model.predict(QUERIES, task=1)


def test_unlearnt_rows_leave_the_memory_and_the_class_can_return():
    model = exact(memory_per_task=60).unlearn(X[Y == 1], Y[Y == 1]).unlearn(X[Y == 2][:3], [2] * 3)
    assert len(model.memory_) == np.sum(Y != 1) - 3
    stored = {tuple(row): label for row, label in zip(X, Y, strict=True)}
    assert [stored[tuple(row)] for row in model.memory_.X.numpy()] == (
        model.labels_[model.memory_.y].tolist()
    )
    assert_same(
        model.partial_fit(X[Y == 1], Y[Y == 1]).partial_fit(X[Y == 2][:3], [2] * 3), exact()
    )


def test_unlearning_everything_leaves_an_unfitted_model():
    assert not hasattr(exact().unlearn(X, Y), "classes_")


def test_merge_keeps_tasks_and_memories_and_changes_neither_model():
    first, second = (
        ConjugateCL(features=FOURIER, memory_per_task=6).fit(X[rows], Y[rows])
        for rows in (Y >= 2, Y < 2)
    )
    merged = first.merge(second)
    assert set(merged.predict(QUERIES, task=1)) == {0, 1}
    assert merged.memory_.y.bincount().tolist() == [3, 3, 3, 3]
    assert (first.classes_.tolist(), second.classes_.tolist()) == ([2, 3], [0, 1])


def test_mismatched_models_are_not_merged():
    other_map = ConjugateCL(features="fourier", n_features=100, random_state=1).fit(X, Y)
    for a, b in [(exact(FOURIER), other_map), (exact(), exact(FOURIER))]:
        with pytest.raises(ValueError, match="different feature maps"):
            a.merge(b)
    a, b = (
        ConjugateCL(features="identity").fit(pd.DataFrame(X, columns=list(names)), Y)
        for names in ("abcdef", "bacdef")
    )
    with pytest.raises(ValueError, match="out of order"):
        a.merge(b)


def test_single_rows_neither_factorise_nor_copy_the_scatter(monkeypatch, tmp_path):
    model = ConjugateCL(features=FOURIER).fit(X[:-3], Y[:-3])
    scatter = model.sums_.moments.scatter
    with monkeypatch.context() as patch:
        patch.setattr(head, "regress", None)
        patch.setattr(head, "fit_density", None)
        for i in (-3, -2, -1):
            model.partial_fit(X[i, None], Y[i, None], task=0)
    assert model.sums_.moments.scatter is scatter
    model.save(tmp_path / "model")
    assert len(load(tmp_path / "model").sums_.moments.pending) == 0
    assert_same(load(tmp_path / "model"), model)


def test_a_shared_map_is_saved_with_the_model(tmp_path):
    exact(FOURIER).save(tmp_path / "model")
    assert_same(
        load(tmp_path / "model").merge(exact(FOURIER)), exact(FOURIER).merge(exact(FOURIER))
    )


def test_own_module_is_left_alone_and_must_come_back_unchanged(tmp_path):
    module = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))
    model = exact(module)
    assert model.feature_map_ is module
    assert module.training
    assert module[1].num_batches_tracked == 0
    model.save(tmp_path / "model")
    twin = copy.deepcopy(module)
    assert_same(load(tmp_path / "model", features=twin), model)
    with torch.no_grad():
        twin[0].bias += 1
    with pytest.raises(ValueError, match="weights differ"):
        load(tmp_path / "model", features=twin)


def test_rows_too_wide_for_a_scatter_matrix_are_refused():
    with pytest.raises(ValueError, match="limit"):
        ConjugateCL(features="identity").fit(np.eye(2, 10**6), [0, 1])


def test_a_new_class_with_few_examples_is_not_drowned():
    images, y = load_digits().images, load_digits().target
    model = ConjugateCL(random_state=0).fit(images[y < 9], y[y < 9])
    model.partial_fit(images[y == 9][:15], [9] * 15)
    assert np.mean(model.predict(images[y == 9][15:]) == 9) > 0.6


def test_defaults_on_thirty_rows_of_an_unscaled_table():
    X, y = load_wine(return_X_y=True)
    model = ConjugateCL(random_state=0)
    for label in range(3):
        model.partial_fit(X[::6][y[::6] == label], y[::6][y[::6] == label])
    assert model.score(X[1::2], y[1::2]) > 0.85


def test_many_classes_are_told_apart_by_two_columns():
    rng, y = np.random.default_rng(1), np.arange(1200) % 12
    X = 8 * np.c_[y % 4, y // 4] + rng.normal(size=(1200, 2))
    assert ConjugateCL(features="identity").fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.99


def test_a_class_that_one_column_gives_away_does_not_cost_the_others():
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"void": rng.choice(["y", "n"], 1200), "a": rng.normal(size=1200)})
    y = np.where(X.void == "y", "void", np.where(np.sin(3 * X.a) > 0, "up", "down"))
    model = ConjugateCL(n_features=64, random_state=0).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.95


def test_an_outlier_that_cannot_be_removed_exactly_is_refused():
    outlier = np.full((1, 6), 1e9)
    with pytest.raises(ValueError, match="extreme"):
        exact().partial_fit(outlier, [0]).unlearn(outlier, [0])


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (0.1, 0.7), (1e4, -3e5)])
def test_a_sliding_window_in_which_columns_fall_constant(unit, offset):
    X, y = load_digits(return_X_y=True)
    X = unit * X + offset
    model = ConjugateCL(features="identity", calibrate=False).fit(X[:100], y[:100])
    for i in range(100, 1500, 20):
        model.partial_fit(X[i : i + 20], y[i : i + 20])
        model.unlearn(X[i - 100 : i - 80], y[i - 100 : i - 80])
        fresh = copy.copy(model).fit(X[i - 80 : i + 20], y[i - 80 : i + 20])
        assert_same(model, fresh, X[1500:])


def test_a_pickle_holds_no_more_than_a_checkpoint():
    model = ConjugateCL(n_features=256, random_state=0).fit(X, Y).partial_fit(QUERIES[:1], [0])
    assert len(model.sums_.moments.pending)
    twin = pickle.loads(pickle.dumps(model))
    assert not len(twin.sums_.moments.pending)
    assert_same(twin, model)


def test_modules_that_differ_in_an_attribute_are_not_merged():
    with pytest.raises(ValueError, match="negative_slope"):
        exact(nn.LeakyReLU(0.1)).merge(exact(nn.LeakyReLU(0.5)))
