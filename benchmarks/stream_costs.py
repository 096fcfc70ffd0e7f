"""What the Kalman learners cost: a single call, and a million rows.

Run `python -m benchmarks.stream_costs` from the repository's root, on one thread, on Linux.
"""

import resource
import time
import warnings
from pathlib import Path

import numpy as np

from bayescl import KalmanCL, KalmanRegressor
from benchmarks.record import write
from benchmarks.stream_data import made_up

OUT = Path("results/benchmarks/stream_costs.json")
BLOCK = 10_000


def single_calls(
    model: KalmanCL | KalmanRegressor, X: np.ndarray, y: np.ndarray
) -> dict[str, float]:
    model.fit(X[:500], y[:500])
    times = []
    for i in range(500, 2500):
        start = time.perf_counter()
        model.predict(X[i : i + 1])
        middle = time.perf_counter()
        model.partial_fit(X[i : i + 1], y[i : i + 1])
        times.append([middle - start, time.perf_counter() - middle])
    return dict(zip(("predict_ms", "partial_fit_ms"), 1000 * np.median(times, axis=0), strict=True))


def long_stream() -> list[dict[str, float]]:
    """Each block has two wild rows, and from row 300,000 to 600,000 one row is repeated."""
    model, marks, seconds = KalmanRegressor(random_state=0), [], 0.0
    warnings.filterwarnings("ignore", "The target")
    for block in range(1, 101):
        X, y = made_up(BLOCK, seed=block)["Moving curve"]
        if 30 < block <= 60:
            X, y = np.ones_like(X), np.ones_like(y)
        X[1000], y[2000] = 1e9, -9999
        start = time.perf_counter()
        model.partial_fit(X, y)
        seconds += time.perf_counter() - start
        if block in (10, 60, 100):
            marks.append(
                {
                    "rows": block * BLOCK,
                    "row_microseconds": 1e6 * seconds / (block * BLOCK),
                    "peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
                    "stored_bytes": model.stored_bytes(),
                    "least_eigenvalue": np.linalg.eigvalsh(model.bank_.covariances()).min(),
                }
            )
    return marks


def main() -> None:
    streams = made_up()
    single = {
        "KalmanCL": single_calls(KalmanCL(), *streams["Turning boundary"]),
        "KalmanRegressor": single_calls(KalmanRegressor(), *streams["Moving curve"]),
    }
    print(report := {"single": single, "long": long_stream()})
    write(OUT, report)


if __name__ == "__main__":
    main()
