"""ProtoCL's two kinds of prototype beside Replay, when classes are many and some are rare.

    python -m benchmarks.many_classes [validation|test]

It takes about three minutes, and writes results/benchmarks/many_classes-SPLIT.json. On validation
data it also tries the constants that the default trains with.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score

from bayescl import Learner, ProtoCL, Replay
from bayescl.data.scenario import Part
from benchmarks.embedded_data import embedded, few_rows, out_of_scope
from benchmarks.record import used, write

LEARNERS: dict[str, Callable[..., Learner]] = {
    "Replay": Replay,
    "ProtoCL, anchored": partial(ProtoCL, prototypes="anchored"),
    "ProtoCL, learnt": partial(ProtoCL, prototypes="learnt"),
    "ProtoCL": ProtoCL,
}


def learn(model: Learner, train: Part, tasks: int) -> None:
    for classes in np.array_split(np.unique(train.y), tasks):
        model.partial_fit(*train.take(np.flatnonzero(np.isin(train.y, classes))))


def separable(model: Learner, seed: int) -> dict[str, float]:
    """1,000 Gaussian classes of five rows, in five tasks."""
    rng = np.random.default_rng(seed)
    centres, y = rng.normal(size=(1000, 64)), np.arange(1000).repeat(5)
    train, held = (Part(centres[y] + 0.3 * rng.normal(size=(len(y), 64)), y) for _ in range(2))
    used("separable", train, held)
    learn(model, train, tasks=5)
    return {"accuracy": model.score(*held)}


def intents(model: Learner, split: str) -> dict[str, float]:
    """CLINC150 in ten tasks, with only five rows of every fifth intent."""
    data = embedded("clinc150", seed=0)
    learn(model, few_rows(data.train, np.resize([5, 100, 100, 100, 100], 150), seed=0), tasks=10)
    X, y = getattr(data, split)
    log_p = model.predict_log_proba(X)
    right = log_p.argmax(1) == y
    scores = {
        "accuracy": right.mean(),
        "rare": right[y % 5 == 0].mean(),
        "nll": -log_p[np.arange(len(y)), y].mean(),
    }
    if isinstance(model, ProtoCL):
        strangers = out_of_scope()[split == "test" :: 2]  # half for each split
        density = model.score_samples(np.vstack([X, strangers]))
        scores["auroc"] = roc_auc_score(np.arange(len(density)) < len(X), density)
    return scores


def try_constants() -> dict[str, dict[str, dict[str, float]]]:
    """The default's validation scores with other amounts of noise and smoothing in training."""
    record = {}
    for noise, smoothing in product((0.5, 0.7, 1.0, 2.0), (0.02, 0.05)):
        with patch.multiple("bayescl.methods.protocl", _TRAINING_NOISE=noise, _SMOOTHING=smoothing):
            scores = intents(ProtoCL(random_state=0), "validation")
        record[f"ProtoCL, noise {noise}, smoothing {smoothing}"] = {"clinc150": scores}
    return record


if __name__ == "__main__":
    split = sys.argv[1] if sys.argv[1:] else "test"
    record = {
        name: {
            "separable": separable(make(random_state=0), seed=int(split == "test")),
            "clinc150": intents(make(random_state=0), split),
        }
        for name, make in LEARNERS.items()
    }
    if split == "validation":
        record |= try_constants()
    print(json.dumps(record, indent=1))
    write(Path(f"results/benchmarks/many_classes-{split}.json"), record)
