"""Data for the frozen checkpoints. `python -m tests.frozen METHOD` adds one for today's format."""

import json
import sys
from pathlib import Path

import numpy as np

from bayescl.core.checkpoint import FORMAT
from bayescl.core.registry import get_method

FOLDER = Path(__file__).parent / "fixtures" / "checkpoints"

_NOISE = np.sin(np.arange(48.0) ** 2).reshape(16, 3) / 2
TASKS = [
    (np.repeat([3 * axis, -3 * axis], 8, axis=0) + _NOISE, np.repeat(labels, 8))
    for axis, labels in zip(
        np.eye(3), [["owl", "bat"], ["ant", "yak"], ["eel", "cod"]], strict=True
    )
]
QUERIES = 4 * _NOISE[:6]


def freeze(name):
    path = FOLDER / f"v{FORMAT}-{name}.safetensors"
    if path.exists():
        sys.exit(f"{path.name} exists, and a frozen file is never written again.")
    method = get_method(name)
    model = method(**method._tiny_settings).set_params(random_state=0)
    model.partial_fit(*TASKS[0]).partial_fit(*TASKS[1]).save(path)
    path.with_suffix(".json").write_text(json.dumps(model.predict_proba(QUERIES).tolist()) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        freeze(name)
