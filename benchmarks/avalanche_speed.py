"""Time replay and streaming LDA beside Avalanche's, on Split MNIST, in CPU time on one thread.

    python -m benchmarks.avalanche_speed [--out DIR] [--only replay|lda]

Run it in an environment of its own that has bayescl and avalanche-lib. It takes about ten
minutes, and writes DIR/avalanche_speed.json.
"""

import argparse
import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bayescl import ConjugateCL, Learner, Replay, load_scenario
from bayescl.core.networks import mlp
from bayescl.core.writing import prepare_folder
from bayescl.experiments.evaluation import describe_hardware, describe_versions
from benchmarks.record import resume, used, write

SEEDS = (0, 1, 2)
HIDDEN, DROPOUT, SMOOTHING, MEMORY, BATCH, FEATURES = (256, 256), 0.3, 0.02, 1000, 128, 512
RATES = (3e-4, 1e-3, 3e-3)
SHRINKAGES = (1e-4, 1e-2)

Rows = tuple[Tensor, Tensor]
Predictor = Callable[[Tensor], Tensor]  # from rows to labels
Trainer = Callable[..., Predictor]  # from a seed and settings to a trained model


@cache
def tasks(seed: int, part: str) -> list[Rows]:
    """One part of each task as flat tensors, standardised by the first task's training pixels."""
    scenario = load_scenario("split-mnist", seed=seed)
    used(f"split-mnist {part}, seed {seed}", *(getattr(task, part) for task in scenario))
    first = torch.tensor(scenario[0].train.X).float()
    return [
        ((torch.tensor(X).flatten(1) - first.mean()) / first.std(), torch.tensor(y).long())
        for X, y in (getattr(task, part) for task in scenario)
    ]


@cache
def their_tasks(seed: int) -> list[Any]:
    """The same training rows as Avalanche's experiences, with no transform to slow it down."""
    from avalanche.benchmarks import nc_benchmark

    X, y = map(torch.cat, zip(*tasks(seed, "train"), strict=True))
    rows: Any = torch.utils.data.TensorDataset(X, y)
    rows.targets = y.tolist()
    return list(nc_benchmark(rows, rows, 5, task_labels=False, shuffle=False).train_stream)


def frozen_layer(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    return mlp(784, [FEATURES]).requires_grad_(False)


def train_ours(model: Learner, seed: int) -> Predictor:
    for X, y in tasks(seed, "train"):
        if isinstance(model, Replay):  # as many steps as Avalanche takes in one epoch
            model.steps = math.ceil(len(X) / (BATCH // 2))
        model.partial_fit(X, y)
    return lambda X: torch.as_tensor(model.predict(X))


def our_replay(seed: int, **settings: Any) -> Predictor:
    model = Replay(
        hidden=HIDDEN,
        dropout=DROPOUT,
        label_smoothing=SMOOTHING,
        memory_per_task=MEMORY,
        memory_size=MEMORY,
        batch_size=BATCH,
        scale=False,
        random_state=seed,
        **settings,
    )
    return train_ours(model, seed)


def our_lda(seed: int) -> Predictor:
    return train_ours(ConjugateCL(features=frozen_layer(seed), random_state=seed), seed)


def train_theirs(strategy: Any, seed: int) -> None:
    for experience in their_tasks(seed):
        strategy.train(experience, pin_memory=False)


def their_replay(seed: int, learning_rate: float, epochs: int = 1) -> Predictor:
    from avalanche.training import ClassBalancedBuffer, Naive
    from avalanche.training.plugins import ReplayPlugin

    torch.manual_seed(seed)
    network = nn.Sequential(mlp(784, HIDDEN, DROPOUT), nn.Linear(HIDDEN[-1], 10))
    strategy = Naive(
        model=network,
        optimizer=torch.optim.Adam(network.parameters(), learning_rate, fused=True),
        criterion=nn.CrossEntropyLoss(label_smoothing=SMOOTHING),
        train_mb_size=BATCH // 2,  # it adds as many rows from the memory
        train_epochs=epochs,
        plugins=[ReplayPlugin(MEMORY, storage_policy=ClassBalancedBuffer(MEMORY))],
        evaluator=None,
    )
    train_theirs(strategy, seed)
    return lambda X: network.eval()(X).argmax(1)


def their_lda(seed: int, shrinkage: float) -> Predictor:
    from avalanche.training import StreamingLDA

    layer = frozen_layer(seed)
    strategy = StreamingLDA(
        slda_model=layer,
        criterion=nn.CrossEntropyLoss(),
        input_size=FEATURES,
        num_classes=10,
        shrinkage_param=shrinkage,
        train_mb_size=10**5,  # it inverts the covariance once a batch, so one batch is quickest
        evaluator=None,
    )
    train_theirs(strategy, seed)
    return lambda X: strategy.predict(layer(X)).argmax(1)


def measure(trainer: Trainer, seed: int, part: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Final accuracy on `part`, and the time to learn every task and answer for one row."""
    row, scored = tasks(seed, "train")[0][0][:1], tasks(seed, part)
    their_tasks(seed)  # preparing data is not timed
    began = time.process_time()
    predict = trainer(seed, **settings)
    predict(row)  # both discriminants put off factorising until they are asked
    seconds = time.process_time() - began
    accuracy = sum(float((predict(X) == y).double().mean()) for X, y in scored) / len(scored)
    print(f"{trainer.__name__} {settings} {part}: {accuracy:.2%}, {seconds:.1f} s", file=sys.stderr)
    return {"settings": settings, "accuracy": round(accuracy, 5), "seconds": round(seconds, 2)}


def tune(trainer: Trainer, **grid: tuple[float, ...]) -> list[dict[str, Any]]:
    choices = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    return [measure(trainer, 0, "validation", settings) for settings in choices]


def best(trials: list[dict[str, Any]]) -> dict[str, Any]:
    """The settings of the most accurate trial."""
    return dict(max(trials, key=lambda trial: trial["accuracy"])["settings"])


def side_by_side(**sides: tuple[Trainer, dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """Test runs of each side, taking turns."""
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in sides}
    for seed, (name, (trainer, settings)) in product(SEEDS, sides.items()):
        runs[name].append(measure(trainer, seed, "test", settings))
    return runs


def compare_replay() -> dict[str, Any]:
    theirs, ours = (tune(trainer, learning_rate=RATES) for trainer in (their_replay, our_replay))
    pair = side_by_side(avalanche=(their_replay, best(theirs)), bayescl=(our_replay, best(ours)))
    return {"validation": {"avalanche": theirs, "bayescl": ours}, "test": [pair]}


def compare_lda() -> dict[str, Any]:
    theirs = tune(their_lda, shrinkage=SHRINKAGES)
    pair = side_by_side(avalanche=(their_lda, best(theirs)), bayescl=(our_lda, {}))
    return {"validation": {"avalanche": theirs}, "test": [pair]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"), metavar="DIR")
    parser.add_argument("--only", choices=["replay", "lda"], help="keep the other's last result")
    options = parser.parse_args()
    try:
        peer = {"avalanche-lib": version("avalanche-lib")}
        prepare_folder(options.out)
        tasks(0, "train")
    except PackageNotFoundError:
        parser.exit(2, "This needs Avalanche: pip install avalanche-lib\n")
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")

    torch.set_num_threads(1)
    their_replay(0, epochs=0, learning_rate=RATES[0])  # imports, before any clock starts
    path = options.out / "avalanche_speed.json"
    record = resume(path) if options.only else {}
    for name, compare in {"replay": compare_replay, "lda": compare_lda}.items():
        if options.only in (None, name):
            machine = {"versions": describe_versions() | peer, "hardware": describe_hardware()}
            record[name] = compare() | machine
    write(path, record)
    print(path)


if __name__ == "__main__":
    with warnings.catch_warnings(record=True):  # Avalanche warns of itself on every task
        main()
