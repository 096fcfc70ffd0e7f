"""Every container is read the same, a chunk at a time, by learners and by scenarios."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import sparse
from torch.utils.data import DataLoader, Dataset, TensorDataset

from bayescl import ConjugateCL, Replay, make_scenario, read_images
from bayescl.inputs.rows import as_source

RNG = np.random.default_rng(0)
Y = np.arange(60) % 3
X = RNG.normal(size=(60, 3)) + 4 * np.eye(3)[Y]
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
CONTAINERS = {
    **{k: lambda X, make=v: make(dict(zip("abc", X.T, strict=True))) for k, v in FRAMES.items()},
    "csr": sparse.csr_array,
    "dok": sparse.dok_matrix,
    "sparse tensor": lambda X: torch.tensor(X).to_sparse(),
    "dataset": lambda X: TensorDataset(torch.tensor(X)),
}


def identity():
    return ConjugateCL(features="identity", calibrate=False)


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_a_scenario_splits_any_container_alike(make):
    expected, task = (make_scenario(rows, Y, classes_per_task=3)[0] for rows in (X, make(X)))
    assert_array_equal(as_source(task.test.X)[:], expected.test.X)
    assert identity().fit(*task.train).score(*task.test) > 0.9


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_a_missing_value_is_placed(make):
    rows = X.copy()
    rows[41, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN.* row 41, column (2|'c')"):
        identity().fit(make(rows), Y)


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize(
    "values",
    [["a", "b"], np.array(["2020-01-01", "2021-01-01"], "M8[ms]"), [1, None], [True, None]],
)
def test_a_column_that_is_not_numbers_is_named(make, values):
    with pytest.raises(ValueError, match="'odd'"):
        identity().fit(make({"size": [1.0, 2.0], "odd": values}), [0, 1])


def test_columns_are_checked_across_libraries():
    model = identity().fit(CONTAINERS["polars"](X), pl.Series(Y))
    assert model.score(CONTAINERS["pandas"](X), pa.array(Y)) > 0.9
    with pytest.raises(ValueError, match="out of order"):
        model.predict(CONTAINERS["arrow"](X).select(["b", "a", "c"]))


def test_pandas_oddities_are_read():
    frame = pd.DataFrame({"a": pd.Categorical([1, 2]), "b": np.array([0.5, 1], object)})
    assert as_source(frame.set_axis(["a", "a"], axis=1))[:].tolist() == [[1, 0.5], [2, 1]]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (np.ma.masked_greater(X, 4), "NaN"),
        (CONTAINERS["polars"](X).lazy(), "Collect"),
        (DataLoader(TensorDataset(torch.tensor(X))), "DataLoader"),
        (["Where is my card?"] * 60, "strings"),
    ],
    ids=["masked", "lazy", "loader", "text"],
)
def test_what_cannot_be_read_is_explained(rows, cause):
    with pytest.raises(ValueError, match=cause):
        identity().fit(rows, Y)


class Counted(Dataset):
    def __init__(self):
        self.reads = 0

    def __len__(self):
        return 3000

    def __getitem__(self, i):
        self.reads += 1
        return X[i % 60], "abc"[Y[i % 60]]


def test_a_dataset_brings_its_labels_and_is_read_in_chunks():
    dataset, read_so_far = Counted(), []

    class Watcher(torch.nn.Module):
        def forward(self, rows):
            read_so_far.append(dataset.reads)
            return rows

    model = ConjugateCL(features=Watcher(), calibrate=False).fit(dataset)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert np.diff(read_so_far).max() <= 1024


def test_a_memory_map_is_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.shares_memory(as_source(mapped)[:], mapped)
    assert_allclose(
        identity().fit(mapped, Y).predict_proba(X), identity().fit(X, Y).predict_proba(X)
    )


def test_sparse_rows_too_many_to_hold_are_refused():
    with pytest.raises(ValueError, match=r"limit.*fewer rows"):
        Replay(scale=False).fit(sparse.eye(100_000, 10_000), np.arange(100_000) % 2)


def test_image_files_give_what_their_pixels_give(tmp_path):
    paths = [tmp_path / f"{i}.png" for i in range(len(Y))]
    for path, label in zip(paths, Y, strict=True):
        Image.fromarray((80 * label + RNG.integers(60, size=(6, 8, 3))).astype("u1")).save(path)
    pixels = read_images(paths)
    model, expected = identity().fit(paths, Y), identity().fit(pixels, Y).predict_proba(pixels)
    for pictures in (pd.Series(map(str, paths)), [Image.open(path).copy() for path in paths]):
        assert_allclose(model.predict_proba(pictures), expected)
    assert model.predict([Image.new("L", (50, 50), 190)]) == 2  # given the shape that was learnt
    with pytest.raises(OSError, match=r"absent\.png"):
        model.partial_fit([paths[0], tmp_path / "absent.png"], [0, 1])


def test_classes_may_be_passed_by_position():
    assert len(identity().partial_fit(X, Y, range(10)).classes_) == 10


def test_a_regression_target_is_noticed():
    rows = RNG.normal(size=(1000, 3))
    with pytest.warns(UserWarning, match="regression"):
        identity().fit(rows, (100 * rows[:, 0]).round())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [np.arange(60), 7 * (np.arange(60) // 2), np.arange(60).astype(str)])
def test_many_small_classes_are_not_taken_for_one(y):
    assert len(identity().fit(X, y).classes_) == len(set(y))
