"""The `posteriors` package beside ours: ten permutations of MNIST, one network, the same steps.

    pip install posteriors
    OMP_NUM_THREADS=1 python -m benchmarks.posteriors_peer

Each of its methods gets a few settings, and the validation images choose among them.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import posteriors
import torch
import torchopt
from torch import Tensor, nn
from torch.func import functional_call

from bayescl import EWC, IVON, Learner, OnlineLaplace, Task, load_scenario
from bayescl.core.networks import mlp
from bayescl.core.training import schedule, train
from benchmarks import record

OUT = Path("results/benchmarks/posteriors_peer.json")
STEPS, BATCH, FISHER_ROWS = 400, 128, 1024
Weights = dict[str, Tensor]


class Peer:
    """Their posterior of each task, as the prior of the next."""

    def __init__(self, update: Callable[..., None], prior_std: float, **settings: float) -> None:
        torch.manual_seed(0)
        self.network = nn.Sequential(mlp(784, (256, 256)), nn.Linear(256, 10))
        self.mean = {name: w.detach() for name, w in self.network.named_parameters()}
        self.std = {name: torch.full_like(w, prior_std) for name, w in self.mean.items()}
        self.update = partial(update, self, **settings)

    def log_likelihood(self, weights: Weights, X: Tensor, y: Tensor) -> Tensor:
        logits = functional_call(self.network, weights, X)
        return -nn.functional.cross_entropy(logits, y, reduction="none")

    def log_posterior(self, weights: Weights, batch: Any, rows: int) -> tuple[Tensor, Tensor]:
        prior = posteriors.diag_normal_log_prob(weights, self.mean, self.std, normalize=False)
        return self.log_likelihood(weights, *batch).mean() + prior / rows, torch.empty(0)

    def partial_fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.update(standardised(X), torch.tensor(y))

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        logits = functional_call(self.network, self.mean, standardised(X))
        return float(np.mean(logits.argmax(1).numpy() == y))


def standardised(X: np.ndarray) -> Tensor:
    return (torch.tensor(X).float() - float(X[:1000].mean())) / float(X[:1000].std())


def batches(X: Tensor, y: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    return ((X[rows], y[rows]) for rows in torch.randint(len(X), (STEPS, BATCH)))


def laplace(peer: Peer, X: Tensor, y: Tensor, strength: float) -> None:
    weights = {name: w.clone().requires_grad_() for name, w in peer.mean.items()}
    drawn = batches(X, y)

    def loss() -> Tensor:
        return -peer.log_posterior(weights, next(drawn), len(X))[0]

    def by_row(weights: Weights, batch: Any) -> tuple[Tensor, Tensor]:
        return peer.log_likelihood(weights, *batch), torch.empty(0)

    train(weights.values(), loss, steps=STEPS, learning_rate=1e-3)
    peer.mean = {name: w.detach() for name, w in weights.items()}
    transform = posteriors.laplace.diag_fisher.build(by_row, per_sample=True)
    state = transform.init(peer.mean)
    for rows in torch.randperm(len(X))[:FISHER_ROWS].split(16):
        state, _ = transform.update(state, (X[rows], y[rows]))
    for name, std in peer.std.items():
        peer.std[name] = (std**-2 + strength * len(X) / FISHER_ROWS * state.prec_diag[name]).rsqrt()


def variational(peer: Peer, X: Tensor, y: Tensor, rate: float) -> None:
    transform = posteriors.vi.diag.build(
        partial(peer.log_posterior, rows=len(X)),
        torchopt.adam(lambda step: rate * schedule(int(step), STEPS)),
        temperature=1 / len(X),
        init_log_sds={name: std.log().clamp(max=-3) for name, std in peer.std.items()},
    )
    state = transform.init({name: w.clone() for name, w in peer.mean.items()})
    for batch in batches(X, y):
        state, _ = transform.update(state, batch)
    peer.mean = {name: state.params[name].detach() for name in peer.mean}
    peer.std = {name: state.log_sd_diag[name].detach().exp() for name in peer.mean}


def run(learner: Peer | Learner, tasks: list[Task]) -> dict[str, float]:
    start = time.process_time()
    for task in tasks:
        learner.partial_fit(*task.train)
    measured = {"seconds": time.process_time() - start}
    for split in ("validation", "test"):
        measured[split] = float(np.mean([learner.score(*getattr(task, split)) for task in tasks]))
    return measured


def main() -> None:
    rows: dict[str, Callable[[], Peer | Learner]] = {
        **{
            f"posteriors, diagonal Laplace: λ = {strength}": partial(
                Peer, laplace, 1.0, strength=strength
            )
            for strength in (10, 60, 300)
        },
        **{
            f"posteriors, mean-field: rate {rate}": partial(Peer, variational, 1.0, rate=rate)
            for rate in (0.003, 0.01)
        },
        **{
            f"bayescl, {method.__name__}": partial(method, steps=STEPS, dropout=0, random_state=0)
            for method in (EWC, IVON, OnlineLaplace)
        },
    }
    tasks, measured = list(load_scenario("permuted-mnist")), record.resume(OUT)
    record.used("mnist", *tasks[0].train)
    for name in (name for name in rows if name not in measured):
        measured[name] = run(rows[name](), tasks)
        print(name, measured[name], flush=True)
        record.write(OUT, measured)


if __name__ == "__main__":
    main()
