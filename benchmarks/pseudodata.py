"""How near each propagated density comes to the posterior of the pooled tasks.

Run `python -m benchmarks.pseudodata` from the repository's root. It takes about twenty
minutes, and writes results/benchmarks/pseudodata.json. The same code can resume it.
"""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_diabetes
from torch import Tensor

from bayescl import SequentialHMC, load_scenario
from bayescl.data.scenario import Part
from bayescl.experiments.evaluation import describe_hardware
from bayescl.experiments.studies.hmc import ADAPTED
from bayescl.methods.hmc.pseudodata import Points
from benchmarks.record import resume, used, write

OUT = Path("results/benchmarks/pseudodata.json")
SEEDS, CONTROL_SEEDS = 5, 2


@dataclass(kw_only=True, eq=False, repr=False)
class RandomRows(SequentialHMC):
    """Keeps as many random rows, each standing for an equal share of its label."""

    def _points(self, rows: Points, draws: Tensor, precision: float) -> Points:
        by_label = [(rows.y == label).nonzero()[:, 0] for label in rows.y.unique()]
        kept = torch.cat([own[torch.randperm(len(own))[: self.pseudo_points]] for own in by_label])
        y = rows.y[kept]
        return Points(rows.X[kept], y, (rows.y.bincount(rows.weight) / y.bincount())[y])


LEARNERS: dict[str, Callable[..., SequentialHMC]] = {
    "Pseudodata": partial(SequentialHMC, density="pseudodata"),
    "k-means centres": partial(SequentialHMC, density="pseudodata", pseudo_steps=0),
    "Random rows": partial(RandomRows, density="pseudodata"),
    "Mixture": SequentialHMC,
}


def problem(name: str, seed: int) -> tuple[list[Part], Part, dict[str, Any]]:
    """The tasks, the test rows and the learner's settings."""
    if name != "diabetes":
        tasks = load_scenario(name, seed)
        test = Part(*map(np.concatenate, zip(*(task.test for task in tasks), strict=True)))
        return [task.train for task in tasks], test, ADAPTED
    # Is the disease's progress above the median? Patients arrive in order of body mass.
    X, progress = load_diabetes(return_X_y=True)
    X = X[:, [2, 3, 8]] / X.std(0)[[2, 3, 8]]  # body mass, blood pressure and triglycerides
    rows = Part(X, (progress > np.median(progress)).astype(int))
    held, train = np.split(np.random.default_rng(seed).permutation(len(X)), [122])
    by_mass = np.split(train[X[train, 0].argsort()], 4)
    return [rows.take(part) for part in by_mass], rows.take(held), ADAPTED | {"prior_precision": 3}


def runs(name: str, seed: int) -> dict[str, Any]:
    tasks, test, settings = problem(name, seed)
    used(f"{name} {seed}", *tasks, test)
    # Off the data: anywhere in a box twice as wide as they are.
    centre, width = (test.X.max(0) + test.X.min(0)) / 2, np.ptp(test.X, axis=0)
    box = centre + width * np.random.default_rng(0).uniform(-1, 1, (2000, len(centre)))
    pooled = [Part(*map(np.concatenate, zip(*tasks, strict=True)))]
    cases = {"Pseudodata": (LEARNERS["Pseudodata"], tasks)}
    if seed < CONTROL_SEEDS:
        exact = partial(SequentialHMC, components=1, align=False), pooled
        cases = {"Pooled": exact, "Pooled, other chains": exact}
        cases |= {label: (make, tasks) for label, make in LEARNERS.items()}
    found, reference = {}, None
    for label, (make, parts) in cases.items():
        began = time.process_time()
        model = make(**settings, random_state=seed + 100 * ("other" in label))
        for part in parts:
            model.partial_fit(*part)
        p = [model.predict_proba(X)[:, 1] for X in (test.X, box)]
        reference = p if label == "Pooled" else reference
        found[label] = {
            "accuracy": model.score(*test),
            "nll": -np.log(np.where(test.y, p[0], 1 - p[0]) + 1e-300).mean(),
            "gaps": reference and [abs(a - b).mean() for a, b in zip(p, reference, strict=True)],
            "seconds": round(time.process_time() - began, 1),
        }
        print(name, seed, label, found[label], flush=True)
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # the pooled chains settle in different modes, as is reported
    record = resume(OUT) or {"runs": {}}
    for seed in range(SEEDS):
        for name in ("ring", "blobs", "diabetes")[: 3 if seed < CONTROL_SEEDS else 2]:
            if f"{name} {seed}" not in record["runs"]:
                record["runs"][f"{name} {seed}"] = runs(name, seed)
                write(OUT, record | {"hardware": describe_hardware()})
