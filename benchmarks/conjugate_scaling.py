"""Time and peak memory against rows, for ConjugateCL's learning and ProtoCL's prediction.

Run `python -m benchmarks.conjugate_scaling` from the repository's root. Each size gets a fresh
process, so that its peak memory is its own. Times are CPU seconds.
"""

import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np

from bayescl import ConjugateCL, ProtoCL
from bayescl.experiments.evaluation import describe_hardware, describe_versions
from benchmarks.record import used, write

OUT = Path("results/benchmarks/conjugate_scaling.json")
CHUNK, COLUMNS = 10_000, 50


def chunk(seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    y = rng.integers(10, size=CHUNK)
    return rng.standard_normal((CHUNK, COLUMNS), dtype=np.float32) + 2 * np.eye(10, COLUMNS)[y], y


def learn(rows: int) -> dict[str, float]:
    model, start = ConjugateCL(random_state=0), time.process_time()
    for seed in range(rows // CHUNK):
        model.partial_fit(*chunk(seed), task=0)
    seconds, (X, y) = time.process_time() - start, chunk(rows)
    start = time.process_time()
    for i in range(200):
        model.partial_fit(X[i, None], y[i, None], task=0)
    return {"seconds": seconds, "single_row_seconds": (time.process_time() - start) / 200}


def predict(rows: int) -> dict[str, float]:
    model = ProtoCL(steps=10, random_state=0).fit(*chunk(0))
    X = np.random.default_rng(0).integers(3, size=(rows, COLUMNS), dtype=np.uint8)
    start = time.process_time()
    model.predict_proba(X)
    return {"seconds": time.process_time() - start}


def measure(job: str, rows: int) -> dict[str, object]:
    record = {"learn": learn, "predict": predict}[job](rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    unit = 1 if sys.platform == "darwin" else 1024
    return {"job": job, "rows": rows, "peak_memory_bytes": peak * unit, **record}


if __name__ == "__main__":
    jobs = [(job, rows) for job in ("learn", "predict") for rows in (20_000, 200_000)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        runs = pool.starmap(measure, jobs, chunksize=1)
    report = {"hardware": describe_hardware(), "versions": describe_versions(), "runs": runs}
    for seed in range(max(rows for _, rows in jobs) // CHUNK):
        used("made up", chunk(seed))
    write(OUT, report)
    print(*runs, sep="\n")
