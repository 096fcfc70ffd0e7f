"""What `features="deep-conv"` costs.

Run `python -m benchmarks.photograph_costs` from the repository's root, with `cifar100-png` in the
data folder.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bayescl import Scenario, load_scenario
from bayescl.data.downloads import data_folder
from bayescl.encoders.deep_conv import DeepConvMap, PatchLayer
from bayescl.encoders.patches import pooled_in_torch
from bayescl.inference.moments import Moments
from benchmarks.record import used, write

OUT = Path("results/benchmarks/photograph_costs.json")
TIMED, AT_ONCE = 512, 16  # images; the second is what the map takes at a time


def in_torch(layer: PatchLayer, images: Tensor) -> Tensor:
    pooling, constants = (
        torch.kron(layer.down, layer.across),
        (layer.threshold, layer.contrast_floor),
    )
    return pooled_in_torch(images, layer.side, layer.filters, pooling, *constants)


def seconds_an_image(
    step: Callable[[Tensor], Any], inputs: Tensor, at_once: int = AT_ONCE
) -> float:
    def run() -> None:
        for group in inputs.split(at_once):
            step(group)

    return min(repeat(run, number=1, repeat=3)) / len(inputs)


def profile(cifar: Scenario) -> dict[str, dict[str, float]]:
    """The seconds that each step takes for one view of one image."""
    first_images = np.concatenate([task.train.X for task in cifar[:10]])
    deep = DeepConvMap.fit(first_images, 9216, generator=torch.Generator().manual_seed(0))
    pixels = torch.from_numpy(first_images[: 2 * TIMED]).float()
    images = deep.scaler.of_tensor(pixels[:TIMED])
    components = deep.components((deep.first(images) + deep.root_floor).sqrt())
    layers = {"First layer": (deep.first, images), "Second layer": (deep.second, components)}
    found = {
        name: {
            "compiled": seconds_an_image(layer, inputs),
            "torch": seconds_an_image(partial(in_torch, layer), inputs),
        }
        for name, (layer, inputs) in layers.items()
    }
    rest = seconds_an_image(deep, pixels[:TIMED]) - sum(part["compiled"] for part in found.values())
    features = deep(pixels)
    moments, labels = Moments.empty(features.shape[1]), torch.zeros(len(features), dtype=torch.long)
    adding = seconds_an_image(
        lambda z: moments.update([(z, labels)] * 3, 1, torch.float32), features, len(features)
    )
    shared = {"Roots and components": rest, "Adding to the sums": adding / 3}
    return found | {
        name: {"compiled": seconds, "torch": seconds} for name, seconds in shared.items()
    }


def main() -> None:
    cifar = load_scenario(
        data_folder() / "cifar100-png", classes_per_task=1, class_order="shuffled"
    )
    used("cifar100-png", *(part.X for task in cifar for part in (task.train, task.test)))
    write(OUT, {"profile": profile(cifar)})


if __name__ == "__main__":
    main()
