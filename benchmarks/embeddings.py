"""ConjugateCL beside other heads, on the same embeddings.

Run `python -m benchmarks.embeddings [ours|peers]` from the repository's root. Each side has a file
of its own, and the same code can resume it. Times are CPU seconds.
The peers choose their settings and their temperature on validation rows, which ours never sees.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn.functional import cross_entropy

from bayescl import ConjugateCL, Task
from bayescl.experiments.metrics import calibration_error, reliability
from benchmarks.embedded_data import TASKS, embedded, out_of_scope
from benchmarks.embedding_peers import PEERS
from benchmarks.record import resume, write

FILES, SEED = {"ours": "embeddings.json", "peers": "embedding_peers.json"}, 0
OURS: dict[str, dict[str, Any]] = {
    "ConjugateCL": {},
    "ConjugateCL, light": {"n_features": 1024, "rank": 10},
}


def measure(log_p: np.ndarray, y: np.ndarray) -> dict[str, float]:
    right = log_p.argmax(1) == y
    return {
        "accuracy": float(right.mean()),
        "confidence": float(np.exp(log_p.max(1)).mean()),
        "nll": float(-log_p[np.arange(len(y)), y].mean()),
        "ece": calibration_error(reliability(np.exp(log_p.max(1)), right)),
    }


def auroc(familiar: np.ndarray, strange: np.ndarray) -> float:
    is_familiar = np.repeat([True, False], [len(familiar), len(strange)])
    return float(roc_auc_score(is_familiar, np.concatenate([familiar, strange])))


def best_scale(scores: Tensor, y: Tensor) -> float:
    """One over the temperature that suits these scores."""

    def loss(log_scale: float) -> float:
        return float(cross_entropy(np.exp(log_scale) * scores, y))

    return float(np.exp(minimize_scalar(loss, bounds=(-8, 8), method="bounded").x))


def run_peer(name: str, data: Task, strange: np.ndarray | None, seed: int) -> dict[str, object]:
    torch.manual_seed(seed)
    (X, y), (X_held, y_held) = (map(torch.tensor, part) for part in (data.train, data.validation))
    start, tried = time.process_time(), []
    for settings, scorer in PEERS[name](X, y):
        scores = scorer(X_held)
        tried.append((float((scores.argmax(1) == y_held).float().mean()), settings, scorer, scores))
    _, settings, scorer, held_scores = max(tried, key=lambda trial: trial[0])
    scores = best_scale(held_scores, y_held) * scorer(torch.tensor(data.test.X))
    record = {"seconds": time.process_time() - start, "settings": settings}
    if strange is not None:
        best = (scorer(torch.tensor(rows)).amax(1).numpy() for rows in (data.test.X, strange))
        record["auroc"] = auroc(*best)
    return measure(scores.log_softmax(1).numpy(), data.test.y) | record


def checkpoint_bytes(model: ConjugateCL) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        return path.stat().st_size


def run_ours(
    name: str, data: Task, strange: np.ndarray | None, seed: int, tasks: int
) -> dict[str, object]:
    model, (X, y) = ConjugateCL(**OURS[name], random_state=seed), data.train
    seconds, false_alarms = 0.0, []
    for classes in np.split(np.random.default_rng(seed).permutation(y.max() + 1), tasks):
        start = time.process_time()
        model.partial_fit(X[np.isin(y, classes)], y[np.isin(y, classes)])
        seconds += time.process_time() - start
        familiar = data.test.X[np.isin(data.test.y, model.classes_)]
        false_alarms.append(float(np.mean(model.typicality(familiar) < 0.05)))
    start = time.process_time()
    log_p = model.predict_log_proba(data.test.X)
    record = {
        "seconds": seconds + time.process_time() - start,
        "stored_bytes": checkpoint_bytes(model),
        "false_alarms": false_alarms,
    }
    if strange is not None:
        typical = model.typicality(strange)
        record["auroc"] = auroc(model.typicality(data.test.X), typical)
        record["strange_flagged"] = float(np.mean(typical < 0.05))
    return measure(log_p, data.test.y) | record


def main(side: str = "ours") -> None:
    runs = resume(out := Path("results/benchmarks", FILES[side])).get("runs", [])
    for name, tasks in TASKS.items():
        data, done = embedded(name, SEED), {run["method"] for run in runs if run["data"] == name}
        strange = out_of_scope() if name == "clinc150" else None
        for method in [each for each in (OURS if side == "ours" else PEERS) if each not in done]:
            if side == "ours":
                record = run_ours(method, data, strange, SEED, tasks)
            else:
                record = run_peer(method, data, strange, SEED)
            runs.append({"data": name, "method": method, "seed": SEED} | record)
            print(runs[-1], flush=True)
            write(out, {"runs": runs})


if __name__ == "__main__":
    main(*sys.argv[1:])
