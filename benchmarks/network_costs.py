"""What a posterior costs, beside plain Adam on the same network.

    OMP_NUM_THREADS=1 python -m benchmarks.network_costs

Everything is CPU time on a second task, since the first has no factors to rotate by.
"""

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from bayescl import EWC, IVON, FineTune, Learner, OnlineLaplace, load_scenario
from bayescl.core import training
from bayescl.methods.curvature import laplace
from benchmarks import record

OUT = Path("results/benchmarks/network_costs.json")
NETWORKS: dict[str, tuple[dict[str, Any], int]] = {  # the settings, and how many steps to time
    "784-256-256": ({"hidden": (256, 256)}, 100),
    "Four convolutions": ({"encoder": "cnn", "hidden": (64,), "batch_size": 32}, 15),
}


@contextmanager
def timing(module: Any, name: str) -> Iterator[list[float]]:
    """Within the block, the CPU seconds of each call of this function."""
    function: Callable[..., Any] = getattr(module, name)
    seconds = []

    def timed(*args: Any, **options: Any) -> Any:
        start = time.process_time()
        value = function(*args, **options)
        seconds.append(time.process_time() - start)
        return value

    with patch.object(module, name, timed):
        yield seconds


def main() -> None:
    first, second = (task.train for task in load_scenario("permuted-mnist", tasks=2))
    record.used("mnist", *first)
    few = [(X[:300], y[:300]) for X, y in (first, second)]
    measured: dict[str, Any] = {"step_ms": {}}
    for network, (settings, steps) in NETWORKS.items():
        models: dict[str, Learner] = {
            method.__name__: method(**settings, dropout=0, steps=2, random_state=0).fit(*few[0])
            for method in (FineTune, EWC, OnlineLaplace, IVON)
        }
        with timing(training, "train") as seconds:
            for model in [*models.values()] * 2:  # in turn, so that all meet the same load
                copy.copy(model).set_params(steps=steps).partial_fit(*few[1])
        measured["step_ms"][network] = {
            name: 1000 * min(seconds[i :: len(models)]) / steps for i, name in enumerate(models)
        }
    model = OnlineLaplace(random_state=0).fit(*first)
    with timing(OnlineLaplace, "partial_fit") as whole, timing(laplace, "with_curvature") as part:
        model.partial_fit(*second)
    measured["task_seconds"] = {"whole": whole[0], "curvature": part[0]}
    record.write(OUT, measured)
    print(measured)


if __name__ == "__main__":
    main()
