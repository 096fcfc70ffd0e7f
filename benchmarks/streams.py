"""The Kalman learners beside river's adaptive random forest, one row at a time.

Install river, and run `python -m benchmarks.streams` from the repository's root, on one thread.
Our defaults were chosen on the first fifth of each stream, so the rest is also scored alone.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
import river
from river import forest

from bayescl import AmountStream, ClassStream, KalmanCL, KalmanRegressor, prequential
from bayescl.experiments.evaluation import describe_hardware
from benchmarks.record import write
from benchmarks.stream_data import REAL, REGRESSION, real

OUT = Path("results/benchmarks/streams.json")
SEEDS = 3


def scores(stream: AmountStream | ClassStream) -> dict[str, float]:
    is_amounts = isinstance(stream, AmountStream)
    names = ("mae", "rmse", "coverage") if is_amounts else ("accuracy", "nll", "ece")
    return {name: getattr(stream, name) for name in names}


def plain_scores(name: str, predicted: np.ndarray, y: np.ndarray) -> dict[str, dict[str, float]]:
    """The scores of predictions for every row but the first."""

    def score(start: int) -> dict[str, float]:
        errors = (predicted - y[1:])[start:]
        if name in REGRESSION:
            return {"mae": np.abs(errors).mean(), "rmse": np.sqrt(np.mean(errors**2))}
        return {"accuracy": np.mean(errors == 0)}

    return {"all": score(0), "rest": score(len(y) // 5 - 1)}


def run_forest(name: str, X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    model = (forest.ARFRegressor if name in REGRESSION else forest.ARFClassifier)(seed=0)
    rows, predicted = [dict(enumerate(row)) for row in X.tolist()], []
    start = time.perf_counter()
    for row, label in zip(rows, y.tolist(), strict=True):
        predicted.append(model.predict_one(row))
        model.learn_one(row, label)
    rate = len(y) / (time.perf_counter() - start)
    return plain_scores(name, np.array(predicted[1:], float), y) | {"rows_a_second": rate}


def main() -> None:
    runs = []
    for name in REAL:
        X, y = real(name)
        method = KalmanRegressor if name in REGRESSION else KalmanCL
        prequential(method(), X[:300], y[:300])  # compiles the loops
        found = []
        for seed in range(SEEDS):
            stream = prequential(method(random_state=seed), X, y)
            parts = {"all": scores(stream), "rest": scores(stream[len(y) // 5 :])}
            found.append((method.__name__, parts | {"rows_a_second": len(y) / stream.seconds}))
        found += [
            ("Repeat the last label", plain_scores(name, y[:-1], y)),
            ("river's forest", run_forest(name, X, y)),
            (
                "river's forest, given the last label",
                run_forest(name, np.c_[X, np.r_[0, y[:-1]]], y),
            ),
        ]
        runs += [{"data": name, "method": label} | record for label, record in found]
        print(*runs[-len(found) :], sep="\n", flush=True)
    report = {"hardware": describe_hardware(), "river": river.__version__, "runs": runs}
    write(OUT, report)


if __name__ == "__main__":
    main()
