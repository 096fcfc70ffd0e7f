"""What test_devices.py and test_gpu.py ask of a device, and the former's other process."""

import json
import sys
import traceback
import warnings

import numpy as np
import torch
from numpy.testing import assert_allclose

from bayescl import (
    ConjugateCL,
    ConjugateRegressor,
    ConjugateTagger,
    OnlineLaplaceRegressor,
    ProtoCL,
    Replay,
    VARGPRegressor,
)
from bayescl.core.estimator import takes_weights
from bayescl.core.registry import METHODS, get_method
from bayescl.inference import hmc
from bayescl.methods.hmc.flat_network import Likelihood, parameter_count
from tests.frozen import CASES, TASKS, Case, as_images

SLOW_OR_REPEATED = (
    "hmc-flow",
    "hibnn-deep",
    "conjugate-early",
    "conjugate-one-class",
    "joint",
    "replay-bytes",
    "replay-table",
    "kalman-table",
    "ewc-heads",
    "vargp-variational",
)
LEARNERS = {name: case for name, case in CASES.items() if name not in SLOW_OR_REPEATED} | {
    "replay-shifted": Case("replay", {"augment": "flip"}, inputs=as_images),
    "fromp-heads": Case("fromp", {"multi_head": True}),
}


def learns_and_agrees_with_the_cpu(name, device, tasks=3):
    case = LEARNERS[name]
    method = get_method(case.method)
    settings = method._tiny_settings | case.settings | case.objects()
    if settings.get("steps") in (60, 100):  # the simulated device is slow
        settings["steps"] = 40 if case.method == "vcl" else 25
    model = method(**settings, random_state=0, device=device)
    for X, y in TASKS[-tasks:]:
        weights = np.resize([1, 2], len(y)) if takes_weights(model) else None
        model.partial_fit(case.inputs(X), y, sample_weight=weights)
    X = case.inputs(X)
    assert np.mean(model.predict(X, task=tasks - 1) == y) > 0.8
    there, here = model.predict_proba(X), model.set_params(device="cpu").predict_proba(X)
    draws_on_the_device = case.method in ("vcl", "hibnn")
    assert_allclose(there, here, atol=0.5 if draws_on_the_device else 2e-3)
    if hasattr(model, "predict_draws"):
        here, there = (model.set_params(device=d).predict_draws(X, 2) for d in ("cpu", device))
        assert_allclose(there, here, atol=5e-3)


def linear_learners_agree_with_the_cpu(device):
    X = np.vstack([X for X, _ in TASKS])
    for method, y, verb in [
        (ConjugateRegressor, X @ [1, 2, 3], "predict_interval"),
        (ConjugateTagger, X > 0, "predict_proba"),
    ]:
        for features in ("auto", "embedding"):
            settings = {"features": features, "n_features": 8, "random_state": 0}
            both = (method(**settings, device=name).fit(X, y) for name in (device, "cpu"))
            assert_allclose(*(getattr(model, verb)(X) for model in both), atol=2e-3)


def regressors_agree_with_the_cpu(device):
    X = np.vstack([X for X, _ in TASKS])
    for method in (OnlineLaplaceRegressor, VARGPRegressor):
        quick = {"steps": 10} if method is OnlineLaplaceRegressor else {}
        model = method(**method._tiny_settings | quick, random_state=0, scale=True, device=device)
        for rows in (X[::2], X[1::2]):
            model.partial_fit(rows, rows @ [1, 2, 3])
        assert model.score(X, X @ [1, 2, 3]) > 0.9
        there, here = (model.set_params(device=d).predict_draws(X, 2) for d in (device, "cpu"))
        assert_allclose(there, here, atol=0.02)


def large_images(rows):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % 3
    return (rng.random((3, 16, 16))[y] + rng.random((rows, 16, 16))) * 127, y


def train(method, steps, device):
    return method(steps=steps, hidden=8, augment=True, random_state=0, device=device).fit(
        *large_images(60)
    )


def sample(draws, device):
    torch.manual_seed(0)
    X, sizes, prior = torch.randn(30, 2), (2, 4, 2), hmc.GaussianPrior(1.0)
    density = hmc.Sum(Likelihood(X.to(device), (X[:, 0] > 0).long(), sizes), prior)
    start = prior.sample(8, parameter_count(sizes)).to(device)
    return hmc.sample(density, start, warmup=10, draws=draws, step_size=0.05, leapfrog_steps=3)


def conjugate(rows, device):
    X, y = large_images(rows)
    return ConjugateCL(n_features=64, random_state=0, device=device).fit(X, y).predict_proba(X)


WORK = {
    "replay": lambda size, device: train(Replay, size, device).predict_proba(large_images(9)[0]),
    "protocl": lambda size, device: train(ProtoCL, size, device).predict_proba(large_images(9)[0]),
    "hmc": lambda size, device: sample(size, device).draws.cpu().numpy(),
    "conjugate": lambda size, device: conjugate(10 * size, device),
}


def failures_among(names, like):
    from tests.simulated_device import simulated

    failures = {}
    for name in names:
        try:
            with simulated(like):
                learns_and_agrees_with_the_cpu(name, "sim", tasks=2)
        except Exception:
            failures[name] = traceback.format_exc()
    return failures


def variants(like):
    """The learners that fail with settings other than their usual ones."""
    from tests.simulated_device import simulated

    with simulated(like):
        linear_learners_agree_with_the_cpu("sim")
        regressors_agree_with_the_cpu("sim")
    return {"failures": failures_among([name for name in LEARNERS if name not in METHODS], like)}


def methods(like):
    """The learners that fail, and the counts for a long and a short piece of work."""
    from tests.simulated_device import simulated

    failures = failures_among([name for name in LEARNERS if name in METHODS], like)
    counts = {name: [] for name in WORK}
    for name, work in WORK.items():
        for size in (60, 10):
            with simulated(like) as count:
                work(size, "sim")
            counts[name].append(count)
    return {"failures": failures, "counts": counts}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    like, part = sys.argv[1:]
    print(json.dumps({"methods": methods, "variants": variants}[part](like)))
