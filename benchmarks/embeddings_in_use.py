"""ConjugateCL on CLINC150 as people use it: few rows, small calls, and the light setting.

Run `python -m benchmarks.embeddings_in_use` from the repository's root, on one thread.
"""

import io
import time
from pathlib import Path

import numpy as np
import torch

from bayescl import ConjugateCL, Task
from benchmarks.embedded_data import embedded, few_rows
from benchmarks.embeddings import OURS, measure
from benchmarks.record import used, write

OUT = Path("results/benchmarks/embeddings_in_use.json")
LIGHT, SEEDS = OURS["ConjugateCL, light"], 1
CASES = {
    "five rows, one call": (5, 1),
    "five rows, one intent a call": (5, 150),
    "one row, one intent a call": (1, 150),
}


def few_shot(data: Task, rows: int, calls: int, seed: int) -> dict[str, float]:
    (X, y), model = few_rows(data.train, rows, seed), ConjugateCL(random_state=seed)
    for classes in np.split(np.random.default_rng(seed).permutation(150), calls):
        model.partial_fit(X[np.isin(y, classes)], y[np.isin(y, classes)])
    return measure(model.predict_log_proba(data.test.X), data.test.y)


def light_costs(data: Task) -> dict[str, float]:
    (X, y), model, start = data.train, ConjugateCL(**LIGHT), time.process_time()
    for task in range(10):
        model.partial_fit(X[y // 15 == task], y[y // 15 == task])
    model.predict(X[:1])
    learnt = time.process_time()
    for row in data.test.X[:200]:
        model.predict_proba(row[None])
    costs = {"learn_seconds": learnt - start, "row_ms": 1000 * (time.process_time() - learnt) / 200}
    torch.save(model.to_module().state_dict(), file := io.BytesIO())

    rng, labels = np.random.default_rng(0), np.repeat(np.arange(10_000), 5)
    rows = rng.normal(size=(10_000, 384))[labels] + rng.normal(size=(50_000, 384))
    used("made up", rows, labels)
    start = time.process_time()
    ConjugateCL(**LIGHT).fit(rows, labels).predict(rows[:1])
    return costs | {
        "exported_bytes": file.tell(),
        "many_classes_seconds": time.process_time() - start,
    }


def main() -> None:
    data = embedded("clinc150", seed=0)
    print(light := light_costs(data), flush=True)
    runs = []
    for name, case in CASES.items():
        for seed in range(SEEDS):
            runs.append({"case": name, "seed": seed} | few_shot(data, *case, seed))
            print(runs[-1], flush=True)
    write(OUT, {"light": light, "runs": runs})


if __name__ == "__main__":
    main()
