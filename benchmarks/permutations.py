"""The network posteriors on ten and on fifty permutations of MNIST, with no stored image.

    python -m benchmarks.permutations

`evaluate` would score every task after every other. This scores only after the tenth and the last.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bayescl import IVON, Learner, OnlineLaplace, load_scenario
from benchmarks import record

OUT = Path("results/benchmarks/permutations.json")
# Each row has a learner, and how many tasks each seed gets.
ROWS: dict[str, tuple[Callable[..., Learner], tuple[int, ...]]] = {
    "OnlineLaplace": (OnlineLaplace, (50, 50, 50)),
    "OnlineLaplace, λ = 1": (partial(OnlineLaplace, strength=1), (50, 10, 10)),
    "OnlineLaplace, 1,200 steps": (partial(OnlineLaplace, steps=1200), (10,)),
    "IVON, our variant": (IVON, (10, 10, 10)),
    "IVON, our variant, λ = 1": (partial(IVON, strength=1), (10, 10, 10)),
    "IVON, the paper's Hessian": (partial(IVON, hessian="reparameterised"), (10, 10, 10)),
}


def run(learner: Learner, seed: int, tasks: int) -> dict[str, dict[str, float]]:
    """The mean test accuracy and the seconds of learning, after ten tasks and after all."""
    tests, seconds, after = [], 0.0, {}
    for t, task in enumerate(load_scenario("permuted-mnist", seed, tasks=tasks), start=1):
        start = time.process_time()
        learner.partial_fit(*task.train)
        seconds += time.process_time() - start
        tests.append(task.test)
        if t in (10, tasks):
            accuracy = np.mean([learner.score(*test) for test in tests])
            after[str(t)] = {"accuracy": float(accuracy), "seconds": seconds}
    return after


def main() -> None:
    measured = record.resume(OUT)
    record.used("mnist", *load_scenario("permuted-mnist", tasks=1)[0].train)
    for seed in range(3):
        for name, (make, tasks) in ROWS.items():
            if len(own := measured.setdefault(name, [])) == seed < len(tasks):
                own.append(run(make(random_state=seed), seed, tasks[seed]))
                print(name, seed, own[-1], flush=True)
                record.write(OUT, measured)


if __name__ == "__main__":
    main()
