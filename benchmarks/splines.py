"""The exact learners on public tables in eight calls, beside boosted trees and river.

Install river, and run `python -m benchmarks.splines` from the repository's root, on one thread.
It goes on where it stopped. Each peer's settings are chosen on the validation rows. Every method
then learns the training and validation rows, in an order that the seed gives.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, optim, preprocessing, tree
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from bayescl import ConjugateCL, ConjugateRegressor
from benchmarks.public_tables import AMOUNTS, CLASSES, Rows, loss, split
from benchmarks.record import resume, write

OUT = Path("results/benchmarks/splines.json")
SEEDS, CALLS = 3, 8
Trainer = Callable[[Rows, int], Any]  # from rows and a seed to a model


def ours(name: str, features: str, rows: Rows, seed: int) -> Any:
    method: Any = ConjugateCL if name in CLASSES else ConjugateRegressor
    model = method(features=features, random_state=seed)
    for call in np.array_split(np.arange(len(rows.y)), CALLS):
        model.partial_fit(*rows.take(call))
    return model


def trees(name: str, leaves: int, rows: Rows, seed: int) -> Any:
    method = HistGradientBoostingClassifier if name in CLASSES else HistGradientBoostingRegressor
    settings = {"max_leaf_nodes": leaves, "max_iter": 1000, "early_stopping": True}
    return method(**settings, random_state=seed).fit(*rows)


class River:
    """One of river's models, which learns a row at a time, with one-hot or nominal categories."""

    def __init__(self, name: str, kind: str, setting: float, rows: Rows, seed: int) -> None:
        self.classes_, self.is_tree = np.unique(rows.y), kind == "tree"
        nominal = list(rows.X.select_dtypes("category"))
        model: Any
        if self.is_tree:
            method = (
                tree.HoeffdingTreeClassifier if name in CLASSES else tree.HoeffdingTreeRegressor
            )
            leaves = "mc" if name in CLASSES else "mean"
            model = method(tau=setting, leaf_prediction=leaves, nominal_attributes=nominal)
        elif name in CLASSES:
            model = preprocessing.StandardScaler() | linear_model.SoftmaxRegression(
                optim.SGD(setting)
            )
        else:
            scaled = preprocessing.TargetStandardScaler(
                linear_model.LinearRegression(optim.SGD(setting))
            )
            model = preprocessing.StandardScaler() | scaled
        for row, label in zip(self.records(rows.X), rows.y.tolist(), strict=True):
            model.learn_one(row, label)
        self.model = model

    def records(self, X: pd.DataFrame) -> list[dict[Any, Any]]:
        every = (X if self.is_tree else pd.get_dummies(X, dtype=float)).to_dict("records")
        return [{key: value for key, value in row.items() if value == value} for row in every]

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return np.array([self.model.predict_one(row) for row in self.records(X)])

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        said = map(self.model.predict_proba_one, self.records(X))
        p = 1e-3 + np.array([[each.get(label, 0) for label in self.classes_] for each in said])
        return np.asarray(p / p.sum(1, keepdims=True))


def candidates(name: str) -> dict[str, dict[str, Trainer]]:
    """For each method, a trainer for each of its settings."""
    incremental = [("tree", 0.05), ("tree", 0.3), ("linear", 0.001), ("linear", 0.005)]
    return {
        "splines": {"default": partial(ours, name, "splines")},
        "table": {"default": partial(ours, name, "table")},
        "Boosted trees": {f"{n} leaves": partial(trees, name, n) for n in (7, 31, 63)},
        "river": {f"{kind}, {v}": partial(River, name, kind, v) for kind, v in incremental},
    }


def coverage(model: Any, rows: Rows) -> dict[str, Any]:
    low, high = model.predict_interval(rows.X, 0.9).T
    inside = ((low <= rows.y) & (rows.y <= high))[np.argsort(model.predict(rows.X))]
    thirds = [float(part.mean()) for part in np.array_split(inside, 3)]
    return {"coverage": float(inside.mean()), "thirds": thirds, "scale": model.target_}


def run(name: str, trainers: dict[str, Trainer]) -> dict[str, Any]:
    data, tuning, runs = split(name), {}, []
    if len(trainers) > 1:
        tuning = {
            k: loss(name, train(data.train, 0), data.validation) for k, train in trainers.items()
        }
    best = min(trainers, key=lambda setting: tuning.get(setting, 0))
    for seed in range(SEEDS):
        rows = data.both.take(np.random.default_rng(seed).permutation(len(data.both.y)))
        start = time.perf_counter()
        model = trainers[best](rows, seed)
        scores = {"loss": loss(name, model, data.test), "seconds": time.perf_counter() - start}
        runs.append(scores | (coverage(model, data.test) if hasattr(model, "target_") else {}))
    return {"tuning": tuning, "setting": best, "runs": runs}


def main() -> None:
    report = resume(OUT)
    for name in (*AMOUNTS, *CLASSES):
        for method, trainers in candidates(name).items():
            if method not in report.setdefault(name, {}):
                with warnings.catch_warnings(action="ignore"):
                    report[name][method] = run(name, trainers)
                print(name, method, report[name][method], flush=True)
                write(OUT, report)


if __name__ == "__main__":
    main()
