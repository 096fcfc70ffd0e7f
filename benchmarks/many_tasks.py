"""How the cost of a task grows for EWC and FROMP, when every task brings two new classes.

Run `python -m benchmarks.many_tasks` from the repository's root. It takes about five minutes.
"""

import time
from pathlib import Path

import numpy as np
import torch

from bayescl import EWC, FROMP, Learner
from bayescl.experiments.evaluation import describe_hardware
from benchmarks.record import used, write

OUT = Path("results/benchmarks/many_tasks.json")
COLUMNS, ROWS = 64, 200


def seconds(model: Learner, timed: tuple[int, ...], hurried: int | str) -> dict[int, float]:
    """The CPU time of the tasks in `timed`, counted from 1. The others get `hurried` steps."""
    rng, found = np.random.default_rng(0), {}
    for task in range(1, max(timed) + 1):
        y = np.repeat([0, 1], ROWS // 2)
        X = rng.normal(size=(2, COLUMNS))[y] + rng.normal(size=(ROWS, COLUMNS))
        used("made up", X, y)
        began = time.process_time()
        model.set_params(steps="auto" if task in timed else hurried).partial_fit(X, y + 2 * task)
        if task in timed:
            found[task] = round(time.process_time() - began, 2)
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    record = {
        "ewc": seconds(EWC(random_state=0), (2, 27, 124), hurried=10),
        "fromp": seconds(FROMP(random_state=0), (2, 14, 27), hurried="auto"),
    }
    print(record)
    write(OUT, record | {"hardware": describe_hardware()})
