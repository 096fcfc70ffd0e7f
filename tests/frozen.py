"""The frozen checkpoints. `python -m tests.frozen` adds those that today's format lacks."""

import json
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import nn

from bayescl import (
    ConjugateCL,
    ConjugateRegressor,
    ConjugateTagger,
    KalmanRegressor,
    OnlineLaplaceRegressor,
    VARGPRegressor,
)
from bayescl.core.checkpoint import FORMAT
from bayescl.core.registry import METHODS, get_method
from tests.gpytorch_kernels import matern

FOLDER = Path(__file__).parent / "fixtures" / "checkpoints"
_NOISE = np.sin(np.arange(48.0) ** 2).reshape(16, 3) / 2
TASKS = [
    (np.repeat([3 * axis, -3 * axis], 8, axis=0) + _NOISE, np.repeat(labels, 8))
    for axis, labels in zip(
        np.eye(3), [["owl", "bat"], ["ant", "yak"], ["eel", "cod"]], strict=True
    )
]
QUERIES = 4 * _NOISE[:6]


def as_images(X):
    """Rows of three numbers as 6×6 images, each a sum of three patterns."""
    return (X @ np.sin(np.arange(108.0) ** 2).reshape(3, 36)).reshape(-1, 6, 6)


def as_bytes(X):
    """Rows of three numbers as 12×12 images of bytes."""
    return (128 + 20 * np.tile(as_images(X), (2, 2))).clip(0, 255).astype(np.uint8)


def as_table(X):
    """Rows of three numbers as a table with a category and some gaps."""
    side = np.where(X[:, 1] > 1, "up", np.where(X[:, 1] < -1, "down", None))
    return pd.DataFrame(
        {"a": X[:, 0], "side": side, "c": np.where(X[:, 2] ** 2 < 0.01, None, X[:, 2])}
    )


def as_dated_table(X):
    """The same, with a date whose day comes first."""
    days = pd.Timestamp("2024-06-15") + pd.to_timedelta((20 * np.sin(X.sum(1))).round(), "D")
    return as_table(X).assign(day=days.strftime("%d.%m.%Y"))


def as_sparse_rows(X):
    return np.pad(X, ((0, 0), (0, 5)))


def small_module():
    """The same weights on every machine and in every version of torch."""
    module = nn.Sequential(nn.Linear(3, 6), nn.LeakyReLU(0.2))
    weight = torch.cat([torch.eye(3), -torch.eye(3)])
    module[0].load_state_dict({"weight": weight, "bias": torch.full((6,), 0.25)})
    return module


@dataclass(frozen=True)
class Case:
    """How one checkpoint was made."""

    method: str
    settings: dict = field(default_factory=dict)
    objects: object = dict  # a function that makes what `load` must be given
    inputs: object = np.asarray  # a function from TASKS' rows to the learner's
    tasks: int = 2  # how many of TASKS it learnt
    rows: int = 16  # and how many of their rows


CASES = {name: Case(name) for name in METHODS} | {
    "conjugate-splines": Case("conjugate", {"features": "splines", "n_features": 4}),
    "conjugate-conv": Case("conjugate", {"n_features": 36}, inputs=as_images),
    "conjugate-deep-conv": Case(
        "conjugate", {"features": "deep-conv", "n_features": 52, "mirror": True}, inputs=as_bytes
    ),
    "conjugate-identity": Case("conjugate", {"features": "identity", "memory_per_task": 4}),
    "conjugate-module": Case("conjugate", objects=lambda: {"features": small_module()}),
    "conjugate-early": Case("conjugate", tasks=1),
    "conjugate-one-class": Case("conjugate", tasks=1, rows=8),
    "conjugate-embedding": Case(
        "conjugate", {"features": "embedding", "n_features": 8, "ledger": True}
    ),
    "conjugate-table": Case("conjugate", {"features": "table", "n_features": 4}, inputs=as_table),
    "conjugate-dates": Case(
        "conjugate", {"features": "table", "n_features": 4}, inputs=as_dated_table
    ),
    "conjugate-vectors": Case(
        "conjugate", {"ledger": "vectors", "features": "identity"}, inputs=as_sparse_rows
    ),
    "kalman-embedding": Case("kalman", {"features": "embedding"}),
    "kalman-table": Case(
        "kalman", {"features": "table", "n_features": 4, "drift": 0}, inputs=as_table
    ),
    "replay-table": Case("replay", {"encoder": "table"}, inputs=as_table),
    "replay-bytes": Case("replay", inputs=as_bytes),
    "hmc-flow": Case("hmc", {"density": "flow", "hidden": (3,)}),
    "replay-cnn": Case("replay", {"encoder": "cnn", "learning_rate": 0.003}, inputs=as_images),
    "replay-frozen": Case(
        "replay", objects=lambda: {"encoder": small_module().requires_grad_(False)}
    ),
    "protocl-module": Case("protocl", objects=lambda: {"encoder": small_module()}),
    "online-laplace-gaussian": Case("online-laplace", {"likelihood": "gaussian"}),
    "ewc-heads": Case("ewc", {"multi_head": True}),
    "vcl-coreset": Case("vcl", {"multi_head": True, "memory_per_task": 4}),
    "hibnn-deep": Case("hibnn", {"hidden": (16, 16), "steps": 60, "prior_units": 30.0}),
    "vargp-variational": Case("vargp", {"hyperparameters": "variational", "shared_inputs": False}),
    "vargp-capped": Case("vargp", {"max_inducing_points": 8}),
    "hmc-pseudodata": Case("hmc", {"density": "pseudodata", "pseudo_steps": 20}),
    "protocl-learnt": Case("protocl", {"prototypes": "learnt"}),
    "protocl-carried": Case("protocl", {"prototypes": "carried"}),
    "vargp-deep": Case(
        "vargp",
        {"hyperparameters": "point", "posterior": "block-diagonal"},
        lambda: {"encoder": small_module(), "kernel": matern(nu=1.5)},
    ),
}


def freeze(case, path):
    method = get_method(case.method)
    model = method(**{**method._tiny_settings, **case.settings, **case.objects()}, random_state=0)
    for X, y in TASKS[: case.tasks]:
        model.partial_fit(case.inputs(X[: case.rows]), y[: case.rows])
    model.save(path)
    if method is not ConjugateCL:  # whose head may improve
        expected = model.predict_proba(case.inputs(QUERIES)).tolist()
        path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


REGRESSORS, BACKBONES = FOLDER.parent / "regressor", FOLDER.parent / "backbone"


def freeze_texts(path, features):
    model = ConjugateCL(features=features, n_features=0, covariance="shared", random_state=0)
    model.fit(["card lost", "stolen card", "rain", "sun wind"], ["card", "card", "rain", "rain"])
    model.describe({"food": "soup bread tea"})
    model.recalibrate(["lost card", "wind"] * 10, ["card", "rain"] * 10, max_error=0.5)
    with patch("bayescl.core.packing._LEAST_FACTORED", 0):  # which keeps the file small
        model.save(path)


FUNCTIONS = FOLDER.parent / "functions"


def freeze_regressor(path, method=KalmanRegressor):
    X = np.vstack([X for X, _ in TASKS])
    small = {"n_features": 8} if method is KalmanRegressor else {}
    model = method(**method._tiny_settings | small, random_state=0).fit(X[:35], X[:35] @ [1, 2, 3])
    model.save(path)
    expected = [part.tolist() for part in model.predict(QUERIES, return_std=True)]
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


LINEAR = FOLDER.parent / "linear"


def linear_examples(are_tags):
    X = np.vstack([X for X, _ in TASKS])
    tags = [["right"] * (a > 0) + ["far"] * (abs(b) > 1) for a, b, _ in X.tolist()]
    return as_table(X)[["a"]], tags if are_tags else np.exp(X @ [0.1, 0.2, 0.3])


def freeze_linear(path, method):
    model = method(n_features=4, ledger=True, scale=True, random_state=0)
    model.fit(*linear_examples(method is ConjugateTagger), ids=range(48)).save(path)


def freeze_late(path):
    X, tags = linear_examples(are_tags=True)
    model = ConjugateTagger(n_features=4, scale=True, random_state=0)
    model.fit(X[:16], tags[:16]).partial_fit(X[16:], tags[16:], new_tags=["far"]).save(path)


def freeze_conformal(path):
    X, y = linear_examples(are_tags=False)
    model = ConjugateRegressor(n_features=4, scale=True, random_state=0).fit(X[::2], y[::2])
    model.recalibrate(X[1::2], y[1::2]).save(path)


LARGE = FOLDER.parent / "large"
LARGE_CASES = {"packed": {}, "omitted": {"ledger": "vectors"}, "root": {"features": "table"}}


def freeze_large(path, settings):
    """A small model, stored as a large one is."""
    model = ConjugateCL(**{"features": "embedding"} | settings, n_features=8, random_state=0)
    for X, y in TASKS[:2]:
        model.partial_fit(X, y)
    with (
        patch("bayescl.methods.conjugate.classifier._LEAST_ROUNDED", 0),
        patch.multiple("bayescl.core.packing", _WORTH_DRAWING=0, _LEAST_FACTORED=0),
    ):
        model.save(path)


if __name__ == "__main__":
    makers = {FOLDER / name: partial(freeze, case) for name, case in CASES.items()} | {
        **{LARGE / k: partial(freeze_large, settings=v) for k, v in LARGE_CASES.items()},
        REGRESSORS / "kalman-regressor": freeze_regressor,
        FUNCTIONS / "network": partial(freeze_regressor, method=OnlineLaplaceRegressor),
        FUNCTIONS / "process": partial(freeze_regressor, method=VARGPRegressor),
        LINEAR / "regressor": partial(freeze_linear, method=ConjugateRegressor),
        LINEAR / "tagger": partial(freeze_linear, method=ConjugateTagger),
        LINEAR / "late": freeze_late,
        LINEAR / "conformal": freeze_conformal,
        BACKBONES / "backbone": partial(freeze_texts, features="tests/fixtures/backbone/network"),
        BACKBONES / "words": partial(freeze_texts, features="words"),
    }
    for stem, make in makers.items():
        path = stem.with_name(f"v{FORMAT}-{stem.name}.safetensors")
        if not path.exists():  # a frozen file is never written again
            make(path)
