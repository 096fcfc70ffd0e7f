"""The constants of the splines and of the regression, each varied alone on validation rows.

Run `python -m benchmarks.spline_defaults` from the repository's root. It goes on where it stopped.
A model gets an eighth of the training rows in its first call, and then the rest.
"""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from bayescl import ConjugateCL, ConjugateRegressor
from bayescl.encoders import splines
from bayescl.inference.regression import choose_prior
from bayescl.methods.conjugate.experts import panel, regression
from benchmarks.public_tables import AMOUNTS, CLASSES, Rows, loss, split
from benchmarks.record import resume, write

OUT = Path("results/benchmarks/spline_defaults.json")


def learnt(name: str, rows: Rows, cuts: Any = None, **settings: Any) -> Any:
    method: Any = ConjugateCL if name in CLASSES else ConjugateRegressor
    model = method(**{"features": "splines", "random_state": 0} | settings)
    for call in np.split(np.arange(len(rows.y)), cuts or [len(rows.y) // 8]):
        model.partial_fit(*rows.take(call))
    return model


def varied(name: str, change: Any = None, **settings: Any) -> float:
    data = split(name)
    with change or nullcontext():
        return loss(name, learnt(name, data.train, **settings), data.validation)


def lowest_first(name: str) -> float:
    """The first call is 2,001 rows of one class or the lowest targets, or at most a fifth."""
    data = split(name)
    order = np.argsort(data.train.y, kind="stable")
    first = order[: min(2001, len(order) // 5)]
    rows = data.train.take(np.append(first, np.setdiff1d(order, first)))
    return loss(name, learnt(name, rows, [len(first)]), data.validation)


def with_leaves(name: str) -> float:
    """Sixteen more columns: a row's leaf in each of some trees grown on the first call."""
    data = split(name)
    first = data.train.take(np.arange(len(data.train.y) // 8))
    method = ExtraTreesClassifier if name in CLASSES else ExtraTreesRegressor
    forest = method(16, max_leaf_nodes=32, max_features=0.5, random_state=0)
    forest.fit(pd.get_dummies(first.X).fillna(0), first.y)

    def extended(rows: Rows) -> Rows:
        leaves = forest.apply(pd.get_dummies(rows.X).fillna(0)).T
        columns = {f"tree {i}": pd.Categorical(own) for i, own in enumerate(leaves)}
        return Rows(rows.X.assign(**columns), rows.y)

    return loss(name, learnt(name, extended(data.train)), extended(data.validation))


def few_rows() -> dict[str, float]:
    """On a made-up line and a made-up curve: the coverage and R² from 25 rows."""
    rng, found = np.random.default_rng(0), []
    for trial in range(24):
        X, noise = rng.normal(size=(525, 3)), rng.normal(size=525)
        y = X[:, 0] + noise if trial % 2 else np.sin(2 * X[:, 0]) + X[:, 1] + noise / 2
        model = ConjugateRegressor(n_features=256, random_state=0).fit(X[:25], y[:25])
        low, high = model.predict_interval(X[25:]).T
        found.append([np.mean((low < y[25:]) & (y[25:] < high)), model.score(X[25:], y[25:])])
    return dict(zip(("coverage", "r2"), np.mean(found, axis=0).tolist(), strict=True))


def evidence(**settings: Any) -> Any:
    return patch.object(regression, "choose_prior", partial(choose_prior, **settings))


SPLINES = panel.PANELS["splines"][0]
ONE_FORM = replace(SPLINES, mixes=SPLINES.mixes[: len(SPLINES.mixes) // 2])
VARIANTS: dict[str, Callable[[str], float]] = {
    "default": varied,
    "first calls of 1 and 4 rows": partial(varied, cuts=[1, 5, 300]),
    "one class or the lowest first": lowest_first,
    "no evidence steps": partial(varied, change=evidence(steps=0)),
    "12 intervals": partial(varied, change=patch.object(splines, "_INTERVALS", 12)),
    "no whitening": partial(varied, change=patch.object(splines, "_WHITENED_SHARE", 0)),
    "cosines of all columns": partial(varied, change=patch.object(splines, "_ORDERS", (np.inf,))),
    "bandwidths 2 and 4": partial(varied, change=patch.object(splines, "_BANDWIDTHS", (2, 4))),
    "512 cosines": partial(varied, n_features=512),
    "4,096 cosines": partial(varied, n_features=4096),
    "one form of offset": partial(
        varied, change=patch.dict(panel.PANELS, splines=(ONE_FORM, None))
    ),
    "leaves of trees": with_leaves,
    '"table"': partial(varied, features="table"),
    '"table", by regression': partial(
        varied, features="table", change=patch.dict(panel.PANELS, table=panel.PANELS["splines"])
    ),
}
ON_FEW_ROWS = {
    "default": nullcontext(),
    "first signal 10": patch.object(regression, "_FIRST_SIGNAL", 10.0),
    "τ = 2": evidence(tau=2.0),
}


def main() -> None:
    report = resume(OUT) or {"tables": {}, "few_rows": {}}
    for variant, change in ON_FEW_ROWS.items():
        with change:
            report["few_rows"][variant] = few_rows()
    for variant, score in VARIANTS.items():
        if variant not in report["tables"]:
            with warnings.catch_warnings(action="ignore"):
                report["tables"][variant] = {name: score(name) for name in (*CLASSES, *AMOUNTS)}
            print(variant, report["tables"][variant], flush=True)
            write(OUT, report)


if __name__ == "__main__":
    main()
