"""The benchmarks on embeddings, as arrays that every method shares."""

import numpy as np
import pandas as pd

from bayescl import Backbone, Task, load_scenario
from bayescl.data.datasets import clinc150_out_of_scope
from bayescl.data.downloads import data_folder
from bayescl.data.scenario import Part, three_way
from bayescl.experiments.evaluation import reusing_embeddings
from benchmarks.record import used

TEXT, PHOTOGRAPHS = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
TASKS = {"banking77": 7, "clinc150": 10, "split-cifar100": 10, "goemotions": 7}
_MOST_EMOTIONS = 15_000  # training rows


def embed(X: object, name: str = TEXT) -> np.ndarray:
    with reusing_embeddings(data_folder() / "embeddings.sqlite"):
        return Backbone(name, long_texts="cut").embed(X)  # as in the peers' runs


def out_of_scope() -> np.ndarray:
    """The requests of CLINC150 that fit none of its intents."""
    used("clinc150, out of scope", X := embed(clinc150_out_of_scope()))
    return X


def _emotions() -> list[Part]:
    """The comments of GoEmotions (Demszky et al. 2020) that have one emotion, in its own splits."""
    frame = pd.read_csv(data_folder() / "tags/goemotions.csv.gz", keep_default_na=False)
    frame = frame[~frame.labels.str.contains("|", regex=False)]
    train, test = frame.split == "train", frame.split == "test"
    parts = frame[train].sample(_MOST_EMOTIONS, random_state=0), frame[~train & ~test], frame[test]
    return [Part(embed(part.text.tolist()), part.labels.to_numpy(str)) for part in parts]


def embedded(name: str, seed: int) -> Task:
    """The whole data set, with its labels numbered from 0.

    Embedding CIFAR-100 takes hours on a CPU. If the data folder holds cifar100-dinov2-small.npz,
    with the arrays X_train, y_train, X_test and y_test, that is used instead.
    """
    ready = data_folder() / "cifar100-dinov2-small.npz"
    if name == "split-cifar100" and ready.exists():
        arrays = np.load(ready)
        train, test = (Part(arrays[f"X_{part}"], arrays[f"y_{part}"]) for part in ("train", "test"))
        data = three_way(train, test=test, seed=seed)
        parts = [data.train, data.validation, data.test]
    elif name == "goemotions":
        parts = _emotions()
    else:
        [data] = load_scenario(name, seed, classes_per_task=1000)
        backbone = PHOTOGRAPHS if name == "split-cifar100" else TEXT
        parts = [Part(embed(X, backbone), y) for X, y in (data.train, data.validation, data.test)]
    used(f"{name}, seed {seed}", *parts)
    labels = np.unique(parts[0].y)
    train, held, test = (Part(X.astype(np.float32), np.searchsorted(labels, y)) for X, y in parts)
    return Task(train, held, test)


def few_rows(part: Part, rows: int | np.ndarray, seed: int) -> Part:
    """So many random rows of each class, in class order."""
    rng, counts = np.random.default_rng(seed), np.broadcast_to(rows, part.y.max() + 1)
    chosen = [rng.permutation(np.flatnonzero(part.y == j))[:n] for j, n in enumerate(counts)]
    return part.take(np.concatenate(chosen))
