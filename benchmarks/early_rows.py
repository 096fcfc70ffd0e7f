"""How many rows are enough to fix the units on? This chose `ENOUGH_ROWS`.

The units are fixed on a first call of a few random rows, and the other rows follow. Only validation
rows are scored. Run it as `python -m benchmarks.early_rows results/benchmarks/early_rows.json`.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn import datasets

from bayescl import ConjugateCL, Replay, Task, make_scenario
from benchmarks.record import used, write

FIRST_CALLS = (1, 2, 4, 8, 16, 32, 64)
SEEDS = 5
UNIT = 1000.0  # so that the fallback for a constant column is not right by luck


def tables() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    names = ("iris", "wine", "breast_cancer", "digits")
    return {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in names}


def accuracy(method: type, data: Task, first: int, seed: int) -> float:
    X, y = data.train
    model = method(scale=True, random_state=seed).partial_fit(X[:first], y[:first])
    return float(model.partial_fit(X[first:], y[first:]).score(*data.validation))


def main(path: str) -> None:
    warnings.simplefilter("ignore")  # the smallest first calls are meant to be poor
    record: dict[str, dict[int, float]] = {}
    for name, (X, y) in tables().items():
        used(name, X, y)
        splits = [
            make_scenario(UNIT * X, y, classes_per_task=10, seed=seed, validation_fraction=0.25)[0]
            for seed in range(SEEDS)
        ]
        for method in (ConjugateCL, Replay):
            row = record[f"{method.__name__} on {name}"] = {}
            for first in FIRST_CALLS:
                scores = [accuracy(method, data, first, seed) for seed, data in enumerate(splits)]
                row[first] = round(float(np.mean(scores)), 4)
            print(method.__name__, name, row, flush=True)
    write(Path(path), record)


if __name__ == "__main__":
    main(sys.argv[1])
