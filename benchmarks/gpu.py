"""Time ConjugateCL, ProtoCL and 1,000 chains of HMC on a device, beside one core's HMC.

    python -m benchmarks.gpu [--device cuda]

It writes results/benchmarks/gpu.json. `pytest tests/test_gpu.py` checks the answers.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch

from bayescl import ConjugateCL, Learner, ProtoCL, evaluate, load_scenario
from bayescl.core.runtime import as_device
from bayescl.inference import hmc
from bayescl.methods.hmc.flat_network import Likelihood, parameter_count
from benchmarks.record import used, write

SIZES, LEAPFROG = (2, 10, 10, 2), 20


def timed(learner: Learner, name: str) -> dict[str, float]:
    """Training and scoring, after a first task that wakes the device and its libraries."""
    scenario = load_scenario(name, seed=0)
    used(name, *((task.train, task.test) for task in scenario))
    learner.fit(*scenario[0].train).predict(scenario[0].test.X)
    result = evaluate(learner, scenario)
    return {"seconds": round(result.seconds, 2), "accuracy": float(result.accuracy[-1].mean())}


def leapfrog_steps_per_second(device: torch.device, chains: int, draws: int) -> int:
    used("ring", train := load_scenario("ring", seed=0)[0].train)
    X, y = map(torch.tensor, train)
    prior = hmc.GaussianPrior(10.0)
    density = hmc.Sum(Likelihood(X.float().to(device), y, SIZES), prior)
    start = prior.sample(chains, parameter_count(SIZES)).to(device)
    settings: dict[str, Any] = {"warmup": 0, "step_size": 0.001, "leapfrog_steps": LEAPFROG}
    hmc.sample(density, start, draws=5, **settings)
    return round(
        chains * draws * LEAPFROG / hmc.sample(density, start, draws=draws, **settings).seconds
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--photographs", default="split-cifar100", help="a scenario or a folder")
    parser.add_argument("--chains", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks/gpu.json"))
    options = parser.parse_args()
    try:
        device = as_device(options.device)
    except ValueError as error:
        parser.exit(2, f"{error}\n")
    record = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "conjugate": timed(ConjugateCL(device=options.device), "split-mnist"),
        "deep-conv": timed(
            ConjugateCL(features="deep-conv", mirror=True, device=options.device),
            options.photographs,
        ),
        "protocl": timed(ProtoCL(device=options.device), "split-mnist"),
        "hmc": leapfrog_steps_per_second(device, options.chains, draws=200),
        "hmc_on_one_core": leapfrog_steps_per_second(torch.device("cpu"), 20, draws=200),
    }
    print(json.dumps(record, indent=1))
    write(options.out, record)


if __name__ == "__main__":
    main()
