"""The problems that the link is fitted on: what a default regression says of held-out rows.

They come from tuning/ and extra/ (see `benchmarks.suite_data`), the sets of
`benchmarks.embedded_data` and `benchmarks.tags`, MNIST, Fashion-MNIST, and the folders cifar10-png
and cifar100-png. Of the sets whose test figures we publish, no test row is used. The outputs are
cached in link/ in the data folder. Delete that when the regression or the features change.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bayescl import ConjugateCL, ConjugateTagger, load_scenario, read_images
from bayescl.data.downloads import data_folder
from bayescl.methods.conjugate.density import distances, votes
from bayescl.methods.conjugate.head import as_choices, left_out_noises
from benchmarks import tags
from benchmarks.embedded_data import TASKS, embedded, few_rows
from benchmarks.record import used
from benchmarks.suite_data import Case, cases

_MOST_HELD, _MOST_LEARNT = 2000, 5000
Recipe = tuple[str, Case, dict[str, Any]]  # the group, the rows, and the learner's settings


class Problem(NamedTuple):
    group: str
    outputs: Tensor  # (rows, questions, choices)
    truth: Tensor  # (rows, questions)
    rates: Tensor
    noise: Tensor
    leverage: float
    votes: Tensor | None  # of the Gaussians, if they vote
    vote_features: int
    isotropic: bool


def tables() -> Iterator[Recipe]:
    for group, folder in (("suite", "tuning"), ("extra", "extra")):
        for case in cases(folder, ("classes",)):
            yield group, case, {}
            yield "120 rows", case.first(120), {}
            if group == "suite":
                yield "table", case, {"features": "table"}
            if case.X.select_dtypes("number").notna().all().sum() == case.X.shape[1]:
                arrays = case._replace(X=case.X.to_numpy(float), X_test=case.X_test.to_numpy(float))
                for some in (arrays, arrays.first(60)):
                    yield "identity", some, {"features": "identity"}


def texts() -> Iterator[Recipe]:
    for case in cases("tuning", ("text",)):
        yield case.kind, case, {}
        if case.kind == "text":
            yield "light", case.first(600), {"n_features": 0}


def embeddings() -> Iterator[Recipe]:
    rng, settings = np.random.default_rng(0), {"features": "embedding"}
    for name in TASKS:
        data = embedded(name, seed=0)
        train, held = (p.take(rng.permutation(len(p.y))) for p in (data.train, data.validation))
        case = Case(name, "classes", *train, *held).first(_MOST_LEARNT)
        yield "embeddings", case, settings
        yield "light", case, settings | {"n_features": 0}
        ten = train.take(np.flatnonzero(train.y < 10)[:1500])
        yield "embeddings", Case(f"{name}, ten classes", "classes", *ten, *held), settings
        for rows in (1, 5):
            yield "shots", Case(name, "classes", *few_rows(train, rows, 0), *held), settings


def tagged() -> Iterator[Recipe]:
    for name, sizes in (("nlupp_banking", (200, 2000)), ("goemotions", (5000,))):
        data = tags.split(name)
        for rows in sizes:
            yield "tags", Case(name, "tags", *data["train"], *data["validation"]).first(rows), {}


def pictures() -> Iterator[Recipe]:
    found = []
    for name in ("split-mnist", "split-fashion"):
        [data] = load_scenario(name, 0, classes_per_task=10)
        found.append(Case(name, "classes", *data.train, *data.validation))
    for name in ("cifar10-png", "cifar100-png"):
        files = np.array(sorted((data_folder() / name / "train").glob("*/*.png")))
        files = np.random.default_rng(0).permutation(files)[:3000]
        X, y = read_images(list(files)), np.array([file.parent.name for file in files])
        found.append(Case(name, "classes", X[:2000], y[:2000], X[2000:], y[2000:]))
    for case in found:
        used(case.name, case.X, case.y)
        yield "pictures", case.first(2000), {}


def solved(group: str, case: Case, settings: dict[str, Any]) -> Problem:
    are_tags = case.kind == "tags"
    method: Any = ConjugateTagger if are_tags else ConjugateCL
    model = method(random_state=0, calibrate=False, **settings).fit(case.X, case.y)
    X, truth = case.X_test[:_MOST_HELD], case.y_test[:_MOST_HELD]
    if not are_tags:
        known = np.isin(truth, model.labels_)
        X, truth = X[known], np.searchsorted(model.labels_, truth[known])[:, None]
    fitted, z = model.fitted, model._features(model._scaled(model.encoder_.read(X))[:])
    head, state, rates = fitted.head, fitted.state, fitted.rates()
    noise = left_out_noises(fitted.linear, rates, state.evidence_share * state.sums.rows, are_tags)
    said = None if head.density is None else votes(head.density, distances(head.density, z))
    return Problem(
        group,
        as_choices(z @ head.weights + head.intercepts, are_tags).float(),
        torch.tensor(truth),
        rates.float(),
        noise.float(),
        float(fitted.linear.leverage),
        None if said is None else (said - said.amax(1, keepdim=True)).float().unsqueeze(1),
        fitted.mapping.density_features(state.size),
        fitted.mapping.isotropic,
    )


def problems() -> Iterator[Problem]:
    (folder := data_folder() / "link").mkdir(exist_ok=True)
    for recipes in (tables, texts, embeddings, tagged, pictures):
        for group, case, settings in recipes():
            if not (path := folder / f"{group}, {case.name}, {len(case.y)}.pt").exists():
                torch.save(tuple(solved(group, case, settings)), path)
            yield Problem(*torch.load(path))
