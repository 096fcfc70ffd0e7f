"""Time our HMC beside BlackJAX and hamiltorch, on one posterior, in CPU time on one core.

    python -m benchmarks.hmc_speed [--seed N] [--out DIR]

It needs BlackJAX (`pip install blackjax`) and hamiltorch (https://github.com/AdamCobb/hamiltorch),
takes about five minutes, and writes DIR/hmc_speed-seedN.json.
"""

import argparse
import math
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bayescl import load_scenario
from bayescl.core.writing import prepare_folder
from bayescl.experiments.evaluation import describe_hardware, describe_versions
from bayescl.inference import hmc
from bayescl.methods.hmc import hamiltorch_backend
from bayescl.methods.hmc.diagnostics import ess, r_hat
from bayescl.methods.hmc.flat_network import Likelihood, logits, parameter_count
from benchmarks.record import used, write

SIZES, PRECISION = (2, 10, 10, 2), 10.0
CHAINS, HAMILTORCH_CHAINS, NUTS_CHAINS = 20, 4, 4
PAPER_STEP, PAPER_LEAPFROG = 0.001, 20
WARMUP, DRAWS, FIRST_STEP = 150, 300, 0.01
LEAPFROGS = (15, 30, 60)
REPEATS = 3
PROBES = torch.cartesian_prod(torch.linspace(-3, 3, 7), torch.linspace(-3, 3, 7))


class Problem:
    """The posterior after the first task of `ring`, in the form that suits each sampler."""

    def __init__(self, seed: int) -> None:
        train = load_scenario("ring", seed=seed).tasks[0].train
        used("ring", train)
        self.X, self.y = torch.tensor(train.X), torch.tensor(train.y).long()
        self.prior = hmc.GaussianPrior(PRECISION)
        self.compiled = hmc.Sum(Likelihood(self.X, self.y, SIZES), self.prior)
        self.start = self.prior.sample(CHAINS, parameter_count(SIZES))
        self.pieces = [(a + 1) * b for a, b in pairwise(SIZES)]
        self.constant = sum(self.pieces) * math.log(PRECISION / (2 * math.pi)) / 2
        # This also compiles the kernel, before any clock starts.
        value, _ = self.compiled.value_and_grad(self.start)
        torch.testing.assert_close(self.for_peers(self.start), value, rtol=1e-4, atol=1e-3)

        from benchmarks import blackjax_peer

        self.jax = blackjax_peer
        self.in_jax = self.jax.log_posterior(self.X.numpy(), self.y.numpy(), SIZES, PRECISION)
        theirs = [float(self.in_jax(theta)) + self.constant for theta in self.start.numpy()]
        torch.testing.assert_close(torch.tensor(theirs), value, rtol=1e-4, atol=1e-3)

    def in_torch(self, theta: Tensor) -> Tensor:
        """Our posterior with its fast gradient hidden, so that autograd is used."""
        return self.compiled(theta)

    def one_chain(self, theta: Tensor) -> Tensor:
        """The same density for one vector, with no batch axis to slow the peers down."""
        values = self.X.T
        for depth, layer in enumerate(theta.split(self.pieces)):
            weight, bias = layer.view(SIZES[depth + 1], -1).split([SIZES[depth], 1], dim=1)
            values = torch.addmm(bias, weight, values.relu() if depth else values)
        likelihood = values.log_softmax(dim=0).gather(0, self.y[None]).sum()
        return likelihood - PRECISION / 2 * theta.dot(theta) + self.constant

    def for_peers(self, theta: Tensor) -> Tensor:
        if len(theta) == 1:
            return self.one_chain(theta[0])[None]
        return torch.stack([self.one_chain(row) for row in theta])


def steps_per_second(problem: Problem) -> list[dict[str, Any]]:
    """Leapfrog steps of one chain per second, in whole iterations at the paper's settings."""
    hamiltorch = hamiltorch_backend.import_hamiltorch()
    layers = [part for a, b in pairwise(SIZES) for part in (nn.Linear(a, b), nn.ReLU())]
    module = nn.Sequential(*layers[:-1])
    theirs = {"num_steps_per_sample": PAPER_LEAPFROG, "step_size": PAPER_STEP, "verbose": False}

    def ours(density: hmc.LogDensity, chains: int, iterations: int) -> None:
        hmc.sample(
            density,
            problem.start[:chains],
            warmup=0,
            draws=iterations,
            step_size=PAPER_STEP,
            leapfrog_steps=PAPER_LEAPFROG,
            adapt=False,
        )

    def as_function(chains: int, iterations: int) -> None:
        hamiltorch.sample(problem.one_chain, problem.start[0], num_samples=iterations, **theirs)

    def as_module(chains: int, iterations: int) -> None:
        precisions = torch.full((len(list(module.parameters())),), PRECISION)
        hamiltorch.sample_model(
            module,
            problem.X,
            problem.y,
            problem.start[0],
            num_samples=iterations,
            tau_list=precisions,
            **theirs,
        )

    def blackjax(chains: int, iterations: int) -> Callable[[int, int], object]:
        start = problem.start[:chains].numpy()
        run = problem.jax.plain(problem.in_jax, start, iterations, PAPER_STEP, PAPER_LEAPFROG)
        return lambda *_: run()

    cases: list[tuple[str, Callable[[int, int], object], int, int]] = [
        ("bayescl", partial(ours, problem.compiled), CHAINS, 150),
        ("BlackJAX", blackjax(CHAINS, 150), CHAINS, 150),
        ("bayescl", partial(ours, problem.compiled), 1, 500),
        ("BlackJAX", blackjax(1, 500), 1, 500),
        ("bayescl, autograd", partial(ours, problem.in_torch), CHAINS, 25),
        ("hamiltorch.sample", as_function, 1, 150),
        ("hamiltorch.sample_model", as_module, 1, 25),
    ]
    rates: list[list[float]] = [[] for _ in cases]
    for _ in range(REPEATS):
        for found, (_, run, chains, iterations) in zip(rates, cases, strict=True):
            began = time.process_time()
            run(chains, iterations)
            found.append(chains * iterations * PAPER_LEAPFROG / (time.process_time() - began))
    return [
        {"sampler": name, "chains": chains, "steps_per_second": round(statistics.median(found))}
        for found, (name, _, chains, _) in zip(rates, cases, strict=True)
    ]


def effective_draws(problem: Problem, seed: int) -> list[dict[str, Any]]:
    """How well, and how fast, each adapted sampler estimates the predictions at `PROBES`."""

    def draws(
        sample: Callable[..., hmc.Chains], density: hmc.LogDensity, chains: int, steps: int
    ) -> Tensor:
        return sample(
            density,
            problem.start[:chains],
            warmup=WARMUP,
            draws=DRAWS,
            step_size=FIRST_STEP,
            leapfrog_steps=steps,
        ).draws

    ours = partial(draws, hmc.sample, problem.compiled)

    def blackjax(chains: int, steps: int | None) -> Callable[[], Tensor]:
        start = problem.start[:chains].numpy()
        run = problem.jax.adapted(problem.in_jax, start, WARMUP, DRAWS, FIRST_STEP, steps, seed)
        return lambda: torch.from_numpy(run())

    cases: list[tuple[str, int | None, Callable[[], Tensor]]] = []
    for length in LEAPFROGS:
        cases.append(("bayescl", length, partial(ours, CHAINS, length)))
        cases.append(("BlackJAX", length, blackjax(CHAINS, length)))
    cases.append(("BlackJAX NUTS", None, blackjax(NUTS_CHAINS, None)))
    theirs = partial(draws, hamiltorch_backend.sample, problem.for_peers, HAMILTORCH_CHAINS)
    cases.append(("hamiltorch", LEAPFROGS[0], partial(theirs, LEAPFROGS[0])))
    rows = []
    for name, steps, run in cases:
        began = time.process_time()
        weights = run()
        seconds = time.process_time() - began
        predictions = torch.stack([logits(w, PROBES, SIZES).softmax(-1)[..., 1] for w in weights])
        sizes = ess(predictions)
        rows.append(
            {
                "sampler": name,
                "chains": len(weights),
                "leapfrog_steps": steps,
                "seconds": round(seconds, 3),
                "r_hat": round(float(r_hat(predictions).max()), 4),
                "ess": sizes.round(1).tolist(),
                "mean": predictions.double().mean(dim=(0, 1)).numpy().round(5).tolist(),
                "deviation": predictions.double().std(dim=(0, 1)).numpy().round(5).tolist(),
            }
        )
        print(
            f"{name}, {steps=}: {np.min(sizes):.0f} effective draws in {seconds:.1f} s",
            file=sys.stderr,
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"))
    options = parser.parse_args()
    try:
        peers = {"hamiltorch": hamiltorch_backend.import_hamiltorch().__version__}
        peers |= {name: version(name) for name in ("blackjax", "jax", "numba", "arviz-stats")}
        prepare_folder(options.out)
    except (ImportError, OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")

    warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")
    torch.set_num_threads(1)
    if hasattr(os, "sched_setaffinity"):  # JAX starts a thread for each core that it may use
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    torch.manual_seed(options.seed)
    problem = Problem(options.seed)
    record = {
        "seed": options.seed,
        "sizes": SIZES,
        "points": len(problem.y),
        "warmup": WARMUP,
        "draws": DRAWS,
        "versions": describe_versions() | peers,
        "hardware": describe_hardware(),
        "steps": steps_per_second(problem),
        "mixing": effective_draws(problem, options.seed),
    }
    path = options.out / f"hmc_speed-seed{options.seed}.json"
    write(path, record)
    print(path)


if __name__ == "__main__":
    main()
