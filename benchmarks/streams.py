"""The Kalman learners beside river's models, with labels on time and 48 rows late.

Run `python -m benchmarks.streams [ours|peers]` from the repository's root, on one thread. The peers
need river. Each side has a file of its own, and goes on where it stopped. Our defaults were chosen
on the first fifth of each stream. Each peer chooses its settings there too, for each delay, and
whether to take the last label as a column.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bayescl import KalmanCL, KalmanRegressor, prequential
from bayescl.experiments.evaluation import describe_hardware
from benchmarks.record import resume, write
from benchmarks.stream_data import REAL, REGRESSION, real

FILES = {"ours": "streams.json", "peers": "stream_peers.json"}
SEEDS, DELAYS, HOUR = 3, (0, 48), 3
Maker = Callable[[int], Any]  # from a seed to one of river's models


def clipped(row: dict[int, float]) -> dict[int, float]:
    """Without this, a column that has been constant throws a linear model off when it moves."""
    return {key: min(max(value, -5.0), 5.0) for key, value in row.items()}


def linear(is_amount: bool, rate: float, intercept_rate: float, seed: int) -> Any:
    from river import compose, linear_model, optim, preprocessing

    method: Any = linear_model.LinearRegression if is_amount else linear_model.LogisticRegression
    head = method(optim.SGD(rate), intercept_lr=intercept_rate)
    return preprocessing.StandardScaler() | compose.FuncTransformer(clipped) | head


def peers(name: str) -> dict[str, dict[str, Maker]]:
    from river import forest

    is_amount = name in REGRESSION
    rates = (0.0003, 0.001, 0.003, 0.01, 0.03) if is_amount else (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)
    intercept_rates = (0.0003, 0.003, 0.03, 0.3) if is_amount else (0.01, 0.1, 1, 3, 10)
    trees: Any = forest.ARFRegressor if is_amount else forest.ARFClassifier
    return {
        "river's linear model": {
            f"rates {a} and {b}": partial(linear, is_amount, a, b)
            for a, b in product(rates, intercept_rates)
        },
        "river's forest": {
            f"{columns} columns": partial(lambda n, seed: trees(max_features=n, seed=seed), columns)
            for columns in (3, 6)
        },
    }


def scores(name: str, predicted: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Of predictions for the last rows of the stream, and of those after its first fifth."""
    errors = predicted - y[-len(predicted) :]
    parts = {"all": errors, "rest": errors[len(y) // 5 - len(y) :]}
    measure: Any = np.abs if name in REGRESSION else np.logical_not
    return {part: float(measure(values).mean()) for part, values in parts.items()}


def run_peer(name: str, model: Any, X: np.ndarray, y: np.ndarray, delay: int, lagged: bool) -> Any:
    if lagged:
        X = np.c_[X, np.r_[np.zeros(delay + 1), y[: -delay - 1]]]
    rows, labels, predicted = [dict(enumerate(row)) for row in X.tolist()], y.tolist(), []
    start = time.perf_counter()
    for t in range(delay + 1, len(y)):
        model.learn_one(rows[t - delay - 1], labels[t - delay - 1])
        predicted.append(model.predict_one(rows[t]))
    rate = len(y) / (time.perf_counter() - start)
    return scores(name, np.array(predicted, float), y) | {"rows_a_second": rate}


def tuned_peer(name: str, makers: dict[str, Maker], delay: int, seeds: int) -> dict[str, Any]:
    X, y = real(name)
    first, tuning = (X[: len(y) // 5], y[: len(y) // 5]), {}
    for setting, lagged in product(makers, (False, True)):
        tuning[setting, lagged] = run_peer(name, makers[setting](0), *first, delay, lagged)["all"]
    sign = 1 if name in REGRESSION else -1
    setting, lagged = min(tuning, key=lambda key: np.nan_to_num(sign * tuning[key], nan=np.inf))
    runs = [run_peer(name, makers[setting](seed), X, y, delay, lagged) for seed in range(seeds)]
    named = {key + ", last label" * flag: score for (key, flag), score in tuning.items()}
    return {"setting": setting + ", last label" * lagged, "tuning": named, "runs": runs}


def ours(name: str, delay: int) -> dict[str, Any]:
    (X, y), runs = real(name), []
    method = KalmanRegressor if name in REGRESSION else KalmanCL
    prequential(method(), X[:300], y[:300])  # compiles the loops
    for seed in range(SEEDS):
        stream: Any = prequential(method(random_state=seed), X, y, delay=delay)
        extra = ("coverage",) if name in REGRESSION else ("nll", "ece")
        found = scores(name, stream.predicted, y) | {key: getattr(stream, key) for key in extra}
        runs.append(found | {"rows_a_second": len(y) / stream.seconds})
    return {"setting": "default", "runs": runs}


def last_label(name: str, delay: int) -> dict[str, Any]:
    _, y = real(name)
    return {"setting": "", "runs": [scores(name, y[: -delay - 1], y)]}


def coverage_by_hour(seed: int) -> list[float]:
    """For bike sharing, with 24 hours predicted at a time."""
    X, y = real("Bike sharing")
    stream: Any = prequential(KalmanRegressor(random_state=seed), X, y, batch_size=24)
    inside = (stream.interval[:, 0] <= stream.y) & (stream.y <= stream.interval[:, 1])
    return [float(inside[X[stream.rows, HOUR] == hour].mean()) for hour in range(24)]


def own_methods(name: str, delay: int) -> dict[str, Callable[[], Any]]:
    return {"KalmanRegressor" if name in REGRESSION else "KalmanCL": partial(ours, name, delay)}


def peer_methods(name: str, delay: int) -> dict[str, Callable[[], Any]]:
    methods: dict[str, Callable[[], Any]] = {
        "Repeat the last label": partial(last_label, name, delay)
    }
    for peer, makers in peers(name).items():
        seeds = SEEDS if "forest" in peer else 1  # a linear model draws nothing at random
        methods[peer] = partial(tuned_peer, name, makers, delay, seeds)
    return methods


def main(side: str = "ours") -> None:
    warnings.filterwarnings("ignore", "The target")
    report = resume(out := Path("results/benchmarks", FILES[side])) or {"streams": {}}
    report["hardware"] = describe_hardware()
    if side == "ours":
        report["by_hour"] = [coverage_by_hour(seed) for seed in range(SEEDS)]
    else:
        report["river"] = version("river")
    for delay, name in product(DELAYS, REAL):
        methods = (own_methods if side == "ours" else peer_methods)(name, delay)
        found = report["streams"].setdefault(name, {}).setdefault(str(delay), {})
        for method in [method for method in methods if method not in found]:
            found[method] = methods[method]()
            print(name, delay, method, found[method]["setting"], found[method]["runs"], flush=True)
            write(out, report)


if __name__ == "__main__":
    main(*sys.argv[1:])
