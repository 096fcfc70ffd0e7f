"""Time our HMC beside hamiltorch and Pyro's NUTS, on one posterior, in CPU time on one thread.

    python benchmarks/hmc_speed.py [--seed N] [--out DIR]

It needs Pyro (`pip install pyro-ppl`) and hamiltorch (https://github.com/AdamCobb/hamiltorch),
takes about three minutes, and writes DIR/hmc_speed-seedN.json.
"""

import argparse
import json
import math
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
from bayescl.core.writing import prepare_folder, write_atomically
from bayescl.experiments.evaluation import describe_hardware, describe_versions
from bayescl.inference import hamiltorch_backend, hmc
from bayescl.inference.diagnostics import ess, r_hat
from bayescl.inference.flat_network import Likelihood, logits, parameter_count

SIZES, PRECISION = (2, 10, 10, 2), 10.0
CHAINS, PEER_CHAINS, NUTS_CHAINS = 20, 4, 2
PAPER_STEP, PAPER_LEAPFROG = 0.001, 20
WARMUP, DRAWS, FIRST_STEP = 150, 300, 0.01
LEAPFROGS = (15, 30, 60)
REPEATS = 3
PROBES = torch.cartesian_prod(torch.linspace(-3, 3, 7), torch.linspace(-3, 3, 7))


class Problem:
    """The posterior after the first task of `ring`, in the form that suits each sampler."""

    def __init__(self, seed: int) -> None:
        train = load_scenario("ring", seed=seed).tasks[0].train
        self.X, self.y = torch.tensor(train.X), torch.tensor(train.y).long()
        self.prior = hmc.GaussianPrior(PRECISION)
        self.compiled = hmc.Sum(Likelihood(self.X, self.y, SIZES), self.prior)
        self.start = self.prior.sample(CHAINS, parameter_count(SIZES))
        self.pieces = [(a + 1) * b for a, b in pairwise(SIZES)]
        self.constant = sum(self.pieces) * math.log(PRECISION / (2 * math.pi)) / 2
        # This also compiles the kernel, before any clock starts.
        value, _ = self.compiled.value_and_grad(self.start)
        torch.testing.assert_close(self.for_peers(self.start), value, rtol=1e-4, atol=1e-3)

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

    cases: list[tuple[str, Callable[[int, int], None], int, int]] = [
        ("bayescl", partial(ours, problem.compiled), CHAINS, 250),
        ("bayescl", partial(ours, problem.compiled), 1, 1000),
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


def pyro_nuts(problem: Problem) -> Tensor:
    """Pyro's NUTS with its default adaptation, on a traced potential."""
    from pyro.infer import MCMC, NUTS

    potential = torch.jit.trace(lambda theta: -problem.one_chain(theta), problem.start[0])
    chains = []
    for start in problem.start[:NUTS_CHAINS]:
        kernel = NUTS(potential_fn=lambda site: potential(site["theta"]), step_size=FIRST_STEP)
        run = MCMC(
            kernel, DRAWS, WARMUP, initial_params={"theta": start.clone()}, disable_progbar=True
        )
        run.run()
        chains.append(run.get_samples()["theta"])
    return torch.stack(chains)


def effective_draws(problem: Problem) -> list[dict[str, Any]]:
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
    theirs = partial(draws, hamiltorch_backend.sample, problem.for_peers, PEER_CHAINS)
    cases: list[tuple[str, int | None, Callable[[], Tensor]]] = []
    for length in LEAPFROGS:
        cases += [("bayescl", length, partial(ours, n, length)) for n in (CHAINS, PEER_CHAINS)]
        cases.append(("hamiltorch", length, partial(theirs, length)))
    cases.append(("Pyro NUTS", None, partial(pyro_nuts, problem)))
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
        peers |= {name: version(name) for name in ("pyro-ppl", "numba", "arviz-stats")}
        prepare_folder(options.out)
    except (ImportError, OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")

    warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")
    torch.set_num_threads(1)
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
        "mixing": effective_draws(problem),
    }
    path = options.out / f"hmc_speed-seed{options.seed}.json"
    write_atomically(path, (json.dumps(record) + "\n").encode())
    print(path)


if __name__ == "__main__":
    main()
