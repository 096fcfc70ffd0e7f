"""Time the default learners beside another version of bayescl, on one thread.

    git worktree add ../before c80ca46
    python -m benchmarks.speedup ../before [JOB ...]

The two versions take turns, each in a process of its own. Times cover training and scoring. It
takes about ten minutes, and writes results/benchmarks/speedup.json. The photographs are CIFAR-10's,
from the folder cifar10-png that the results page describes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import bayescl

OUT = Path("results/benchmarks/speedup.json")
JOBS = {
    "conjugate": ("ConjugateCL", "split-mnist"),
    "protocl": ("ProtoCL", "split-mnist"),
    "replay": ("Replay", "split-mnist"),
    "vargp-digits": ("VARGP", "split-digits"),
    "vargp-clinc150": ("VARGP", "clinc150"),
    "photographs": ("ConjugateCL", "photographs"),
}
Rows = tuple[np.ndarray, np.ndarray]


def tasks_of(name: str) -> list[tuple[Rows, Rows]]:
    """The training and test rows of each task."""
    if name == "photographs":  # 250 to learn from
        from bayescl.data.downloads import data_folder

        [task] = bayescl.load_scenario(data_folder() / "cifar10-png", 0, classes_per_task=10)
        chosen = np.random.default_rng(0).permutation(len(task.test.y))[:1250]
        return [(task.test.take(chosen[:250]), task.test.take(chosen[250:]))]
    if name == "clinc150":
        from benchmarks.embedded_data import embedded

        data = embedded(name, seed=0)
        return [
            tuple(part.take(np.flatnonzero(part.y // 15 == t)) for part in (data.train, data.test))
            for t in range(10)
        ]
    return [(task.train, task.test) for task in bayescl.load_scenario(name, seed=0)]


def measure(method: str, data: Path) -> dict[str, Any]:
    """Learn each task and score all so far, with whichever bayescl this process imported."""
    arrays = list(np.load(data).values())
    train, test = (list(zip(arrays[i::4], arrays[i + 1 :: 4], strict=True)) for i in (0, 2))
    torch.set_num_threads(1)
    learner = getattr(bayescl, method)
    learner(random_state=0).fit(*(part[:20] for part in train[0]))  # imports and compiles
    model, seconds = learner(random_state=0), []
    for t, (X, y) in enumerate(train):
        began = time.process_time()
        model.partial_fit(X, y)
        accuracy = np.mean([model.score(*rows) for rows in test[: t + 1]])
        seconds.append(round(time.process_time() - began, 2))
    model.save(saved := data.with_suffix(".safetensors"))
    return {"accuracy": round(accuracy, 5), "seconds": seconds, "bytes": saved.stat().st_size}


def side_by_side(job: str, before: Path) -> dict[str, Any]:
    from bayescl.experiments.evaluation import describe_hardware

    (method, problem), sides = JOBS[job], {}
    threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "tasks.npz"
        np.savez(data, *(array for task in tasks_of(problem) for part in task for array in part))
        for side, root in {"before": before, "now": Path.cwd()}.items():
            command = [sys.executable, __file__, "--measure", method, str(data)]
            environment = os.environ | threads | {"PYTHONPATH": str(root.resolve())}
            sides[side] = json.loads(subprocess.check_output(command, env=environment))
    print(job, sides, file=sys.stderr)
    return sides | {"method": method, "problem": problem, "hardware": describe_hardware()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("before", type=Path, help="a checkout of the other version")
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    options = parser.parse_args()
    if not (options.before / "bayescl").is_dir():
        parser.error(f"{options.before} has no folder bayescl.")
    for job in options.jobs:
        result = side_by_side(job, options.before)
        record = json.loads(OUT.read_text()) if OUT.exists() else {}
        OUT.write_text(json.dumps(record | {job: result}) + "\n")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(sys.argv[2], Path(sys.argv[3]))))
    else:
        main()
