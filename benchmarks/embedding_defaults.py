"""The constants of ConjugateCL on embeddings, each varied alone and scored on validation rows.

Run `python -m benchmarks.embedding_defaults` from the repository's root.
"""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from bayescl import ConjugateCL
from bayescl.data.scenario import Part
from benchmarks.constants import with_constants
from benchmarks.embedded_data import TASKS, embedded, few_rows
from benchmarks.embeddings import OURS, best_scale
from benchmarks.record import write

OUT = Path("results/benchmarks/embedding_defaults.json")
CONSTANTS = {
    "isotropy": (2.0, 32.0),
    "degrees": (8.0, 100.0),
    "gain": (0.1, 1.6),
    "penalty": (0.5,),
    "softness": (0.05, 0.2),
    "halfway_rows": (10.0, 160.0),
    "grown_mixes": (((1.0, 0.0, 0.0),), ((0.57, 2.4, 0.0),)),
}


def score(model: Any, held: Part, **constants: Any) -> list[float]:
    """The accuracy, and the NLL at the best temperature, with some constants changed."""
    model = copy.copy(model)
    model.panel_ = with_constants(model.panel_, **constants)
    log_p, y = torch.tensor(model.predict_log_proba(held.X)), torch.tensor(held.y)
    nll = cross_entropy(best_scale(log_p, y) * log_p, y)
    return [round(float(value), 4) for value in ((log_p.argmax(1) == y).float().mean(), nll)]


def main() -> None:
    report = {}
    model: Any
    for name in TASKS:
        data = embedded(name, seed=0)
        model, held = ConjugateCL(calibrate=False).fit(*data.train), data.validation
        rows = report[name] = {"default": score(model, held)}
        for constant, values in CONSTANTS.items():
            rows |= {f"{constant}={v}": score(model, held, **{constant: v}) for v in values}
        rows["rank=16"] = score(copy.copy(model).set_params(rank=16), held)
        light = ConjugateCL(**OURS["ConjugateCL, light"], calibrate=False).fit(*data.train)
        rows["light"] = score(light, held)
        model.fit(*few_rows(data.train, 5, seed=0))
        for mix in (model.panel_.mixes[0], (0.45, 1.0, 0.0), (1.0, 0.0, 0.0)):
            rows[f"five rows, mix={mix}"] = score(model, held, mixes=(mix,))
        # Classes of 1 to 100 rows, with a prior so firm that they count as equally common.
        sizes = np.resize([1, 3, 10, 30, 100], data.train.y.max() + 1)
        model.set_params(concentration=1e6).fit(*few_rows(data.train, sizes, seed=0))
        rows |= {f"uneven, noise_rows={v}": score(model, held, noise_rows=v) for v in (0, 4, 8)}
        print(name, rows, flush=True)
    write(OUT, report)


if __name__ == "__main__":
    main()
