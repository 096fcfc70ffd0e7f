"""The validation runs behind `features="deep-conv"`, and behind the prior on images.

Run `python -m benchmarks.photograph_defaults` from the repository's root, with `cifar100-png` in
the data folder. It takes a quarter of an hour and 6 GB, and the same code can resume it.
No test image is read. Features are scored by the Gaussians of tutorial 15 alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bayescl import load_scenario
from bayescl.data.downloads import data_folder
from bayescl.encoders.conv import ConvMap
from bayescl.encoders.deep_conv import DeepConvMap, Design
from bayescl.inference.conjugate import Gaussians, distances, infer, left_out_distances, whitened
from bayescl.inference.moments import Moments
from benchmarks.record import resume, used, write

OUT = Path("results/benchmarks/photograph_defaults.json")
USUAL_PRIOR = 0.02  # rows that the prior is worth, for each feature
PRIORS = (0.002, 0.006, USUAL_PRIOR, 0.06, 0.2)
START = Design(whitening_floor=0.02, fine_cells=10)  # the default adopts the changes that gain
CHANGES: list[dict[str, Any]] = [
    {},
    {"rounds": 0},
    {"whitening_floor": 0.1},
    {"whitening_floor": 0.005},
    {"fine_cells": 8},
    {"fine_cells": 12},
    {"components": 16},
    {"components": 64},
    {"component_power": 0.25},
    {"second_threshold": 0.5},
    {"first_share": 0.25},
    {"first_share": 0.75},
]


class Images(NamedTuple):
    """The training images and then the validation ones, which `held` marks."""

    X: Tensor
    y: Tensor
    held: Tensor
    first_task: np.ndarray


def images(name: str | Path, classes_per_task: int, tasks: int | None = None) -> Images:
    scenario = load_scenario(name, classes_per_task=classes_per_task, tasks=tasks)
    train, validation = [task.train for task in scenario], [task.validation for task in scenario]
    X, labels = map(np.concatenate, zip(*train, *validation, strict=True))
    used(f"{Path(name).name}, {len(scenario)} tasks", X, labels)
    y = torch.from_numpy(np.unique(labels, return_inverse=True)[1])
    held = torch.arange(len(y)) >= sum(len(part.y) for part in train)
    return Images(torch.from_numpy(X), y, held, train[0].X)


def mapped(mapping: Callable[[Tensor], Tensor], X: Tensor) -> Tensor:
    return torch.cat([mapping(some.float()) for some in X.split(1000)])


def posteriors(z: Tensor, y: Tensor, priors: tuple[float, ...]) -> Iterator[Gaussians]:
    """The classes' Gaussians on these features, for each strength of the prior."""
    chunks = zip(z.split(1000), y.split(1000), strict=True)
    moments = Moments.empty(z.shape[1]).update(chunks, int(y.max()) + 1, torch.float32)
    variance = (moments.scatter.trace() + moments.pending.square().sum()) / z.shape[1] / len(z)
    for prior in priors:
        yield infer(moments, variance.expand(z.shape[1]), prior * z.shape[1])


def distances_of(classes: Gaussians, z: Tensor) -> Tensor:
    return torch.cat(
        [distances(classes, whitened(classes, some.double())) for some in z.split(1000)]
    )


def share_right(q: Tensor, y: Tensor) -> float:
    return float((q.argmin(1) == y).double().mean())


def validated(z: Tensor, data: Images, priors: tuple[float, ...] = (USUAL_PRIOR,)) -> Any:
    learnt = int((~data.held).sum())
    found = posteriors(z[:learnt], data.y[:learnt], priors)
    accuracy = [share_right(distances_of(p, z[learnt:]), data.y[learnt:]) for p in found]
    return {"features": z.shape[1], "accuracy": dict(zip(map(str, priors), accuracy, strict=True))}


def seeded() -> torch.Generator:
    return torch.Generator().manual_seed(0)


def design(cifar: Path) -> dict[str, Any]:
    """One change at a time, on 30 classes with half the features. Each image is left out."""
    data, found = images(cifar, 10, tasks=3), {}
    for change in CHANGES:
        changed = replace(START, **change)
        deep = DeepConvMap.fit(data.first_task, 4608, generator=seeded(), design=changed)
        z = mapped(deep, data.X)
        (posterior,) = posteriors(z, data.y, (USUAL_PRIOR,))
        q, counts = distances_of(posterior, z), data.y.bincount().double()
        q = left_out_distances(posterior, q, data.y, counts, q.new_ones(len(q)))
        name = ", ".join(f"{key}={value}" for key, value in change.items()) or "The design"
        found[name] = share_right(q, data.y)
        print(name, found[name], flush=True)
    return found


def steps(cifar: Path) -> dict[str, Any]:
    """What each step adds, at full size."""
    data = images(cifar, 10)
    conv = ConvMap.fit(data.first_task, 4608, generator=seeded())
    found = {"Pixels": validated(data.X.flatten(1).float(), data, (0.5,))}  # their usual prior
    found["Random patches"] = validated(mapped(conv, data.X), data, PRIORS)
    deep = DeepConvMap.fit(data.first_task, 9216, generator=seeded(), design=START)
    z = mapped(deep, data.X)
    found["First layer"], found["Both layers"] = validated(z[:, :4608], data), validated(z, data)
    z.lerp_(mapped(deep, data.X.flip(-1)), 0.5)
    return found | {"Both layers and the mirror": validated(z, data, PRIORS)}


def grey_priors(name: str) -> Any:
    data = images(name, 2)
    conv = ConvMap.fit(data.first_task, 3840, generator=seeded())
    return validated(mapped(conv, data.X), data, PRIORS)


def main() -> None:
    record, cifar = resume(OUT), data_folder() / "cifar100-png"
    jobs: dict[str, Callable[[], Any]] = {
        "design": lambda: design(cifar),
        "steps": lambda: steps(cifar),
        "split-mnist": lambda: grey_priors("split-mnist"),
        "split-fashion": lambda: grey_priors("split-fashion"),
    }
    for name, job in jobs.items():
        if name not in record:
            record[name] = job()
            print(name, record[name], flush=True)
            write(OUT, record)


if __name__ == "__main__":
    main()
