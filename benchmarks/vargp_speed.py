"""Time a training step of VAR-GP on one thread: beside the authors' code, and over 20 tasks.

    python -m benchmarks.vargp_speed [--out DIR]

It takes about a minute, and writes DIR/vargp_speed.json. The comparison needs the package
`var_gp` (https://github.com/uber-research/vargp) on PYTHONPATH, and is left out without it.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bayescl import VARGP, Scenario, load_scenario
from bayescl.core.writing import prepare_folder
from bayescl.experiments.evaluation import describe_hardware, describe_versions
from benchmarks.record import used, write

PAPER: dict[str, Any] = {
    "inducing_points": 60,
    "shared_inputs": False,
    "hyperparameters": "variational",
    "hyperparameter_draws": 3,
    "function_draws": 10,
    "batch_size": 512,
}
REPEATS = 3
TASKS, TIMED_TASKS, ROWS = 20, (1, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20), 512


class Timed(VARGP):
    """Notes the median time of a whole step: batch, bound, gradient and update."""

    def _maximise(self, free: nn.Module, bound: Callable[[Tensor], Tensor], *args: Any) -> None:
        starts = []

        def watched(batch: Tensor) -> Tensor:
            starts.append(time.process_time())
            return bound(batch)

        super()._maximise(free, watched, *args)
        self.steps_made = len(starts)
        self.step = statistics.median(b - a for a, b in pairwise([*starts, time.process_time()]))


def our_step(scenario: Scenario, steps: int | str, **settings: Any) -> dict[str, float]:
    """Seconds for a step of task 5, alone and with its share of the task's set-up."""
    model = Timed(**settings, steps=1, random_state=0)
    for t in range(4):
        X, y = scenario.tasks[t].train
        model.partial_fit(X[:ROWS], y[:ROWS])
    X, y = scenario.tasks[4].train
    start = time.process_time()
    model.set_params(steps=steps).partial_fit(X, y)
    return {"step": model.step, "with_set_up": (time.process_time() - start) / model.steps_made}


def authors_step(scenario: Scenario, peer: Any) -> dict[str, float]:
    """Seconds for a step of task 5 in the authors' code, with the settings of `PAPER`."""
    earlier: list[dict[str, Tensor]] = []
    for task in scenario.tasks:
        X, y = torch.tensor(task.train.X).flatten(1).float(), torch.tensor(task.train.y).long()
        X = X / X.max()
        rows: Any = torch.utils.data.TensorDataset(X, y)
        rows.targets = torch.arange(10)
        model = peer.VARGP.create_clf(
            rows,
            M=PAPER["inducing_points"],
            n_f=PAPER["function_draws"],
            n_var_samples=PAPER["hyperparameter_draws"],
            prev_params=list(earlier),
        )
        earlier.append(model.state_dict())
    # Length-scales like ours, so that it is not slowed by a kernel that underflows.
    model.kernel.log_mean.data[:-1] = (torch.pdist(X[:ROWS]).median() / 3).log()
    optimizer, times = torch.optim.Adam(model.parameters(), lr=3e-3), []
    for _ in range(REPEATS):
        start, batch = time.process_time(), torch.randint(len(X), (PAPER["batch_size"],))
        optimizer.zero_grad()
        kl_theta, kl_u, nll = model.loss(X[batch], y[batch])
        (10 * kl_theta + kl_u + len(X) / len(batch) * nll).backward()
        optimizer.step()
        times.append(time.process_time() - start)
    return {"step": statistics.median(times)}


def growth() -> dict[str, list[float]]:
    """Seconds for a step as tasks of Permuted MNIST pile up, with 100 inducing inputs each."""
    scenario = load_scenario("permuted-mnist", seed=0, tasks=TASKS)
    model = Timed(inducing_points=100, steps=REPEATS, random_state=0)
    times: dict[str, list[float]] = {"tasks": [], "cached": [], "uncached": []}
    for t, task in enumerate(scenario.tasks, start=1):
        X, y = task.train.X[:ROWS], task.train.y[:ROWS]
        used("permuted-mnist", X, y)
        if t in TIMED_TASKS:
            twin = Timed()
            twin.__dict__ = vars(model) | {"cache": False}
            times["uncached"].append(twin.partial_fit(X, y).step)
        model.partial_fit(X, y)
        if t in TIMED_TASKS:
            times["tasks"].append(t)
            times["cached"].append(model.step)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"), metavar="DIR")
    options = parser.parse_args()
    try:
        prepare_folder(options.out)
        scenario = load_scenario("split-mnist", seed=0)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")

    used("split-mnist", *(task.train for task in scenario))
    torch.set_num_threads(1)
    torch.manual_seed(0)
    steps = {}
    try:
        steps["authors"] = authors_step(scenario, import_module("var_gp.vargp"))
    except (ImportError, RuntimeError) as error:
        print(f"The authors' code is left out: {error}", file=sys.stderr)
    steps["same_model"] = our_step(scenario, REPEATS, **PAPER)
    steps["defaults"] = our_step(scenario, "auto")
    record = {
        "settings": PAPER,
        "versions": describe_versions() | {"gpytorch": version("gpytorch")},
        "hardware": describe_hardware(),
        "task_5": steps,
        "growth": growth(),
    }
    path = options.out / "vargp_speed.json"
    write(path, record)
    print(path)


if __name__ == "__main__":
    main()
