"""VAR-GP's time and size over 50 tasks that share two labels, with and without a cap.

Run `python -m benchmarks.inducing_budget` from the repository's root. It takes about two minutes.
"""

import time
from pathlib import Path

import numpy as np
import torch

from bayescl import VARGP
from bayescl.experiments.evaluation import describe_hardware
from benchmarks.record import used, write

OUT = Path("results/benchmarks/inducing_budget.json")
TASKS, ROWS, COLUMNS = 50, 200, 16


def run(cap: int | None) -> dict[str, object]:
    """Each task is two new clusters, labelled 0 and 1."""
    rng, y = np.random.default_rng(0), np.arange(ROWS) % 2
    model = VARGP(inducing_points=20, max_inducing_points=cap, random_state=0)
    seconds, sizes, held = [], [], []
    for _ in range(TASKS):
        X, X_test = 1.5 * rng.normal(size=(2, COLUMNS))[y] + rng.normal(size=(2, ROWS, COLUMNS))
        used("made up", X, X_test, y)
        began = time.process_time()
        model.partial_fit(X, y)
        seconds.append(round(time.process_time() - began, 2))
        sizes.append(model.stored_bytes())
        held.append(X_test)
    accuracy = model.score(np.vstack(held), np.tile(y, TASKS))
    return {"seconds": seconds, "bytes": sizes, "accuracy": accuracy}


if __name__ == "__main__":
    torch.set_num_threads(1)
    record = {"no cap": run(None), "capped at 300": run(300)}
    write(OUT, record | {"hardware": describe_hardware()})
