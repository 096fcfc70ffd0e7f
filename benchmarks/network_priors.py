"""The first prior of the network posteriors, on small tables that they meet in two calls.

    python -m benchmarks.network_priors

Everything is scored on the last third of each table's training rows.
"""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import log_loss

from bayescl import IVON, ConjugateRegressor, OnlineLaplace, OnlineLaplaceRegressor, VARGPRegressor
from benchmarks import record
from benchmarks.suite_data import Case, cases

OUT = Path("results/benchmarks/network_priors.json")
ROWS = 900
LEARNERS: dict[str, dict[str, Any]] = {
    "classes": {
        f"{method.__name__}, {prior}": partial(method, encoder="table", prior_precision=prior)
        for method, priors in [(OnlineLaplace, (1, 5, 20)), (IVON, (5,))]
        for prior in priors
    },
    "amounts": {
        **{
            f"OnlineLaplaceRegressor, {prior}": partial(
                OnlineLaplaceRegressor, encoder="table", prior_precision=prior
            )
            for prior in (1, 10)
        },
        "VARGPRegressor": partial(VARGPRegressor, encoder="table"),
        "ConjugateRegressor": ConjugateRegressor,
    },
}


def scores(model: Any, case: Case) -> dict[str, float]:
    rows = np.arange(min(ROWS, len(case.y)))
    *calls, held = np.array_split(rows, 3)
    for call in calls:
        model.partial_fit(case.X.iloc[call], case.y[call])
    X, y = case.X.iloc[held], case.y[held]
    if is_regressor(model):
        low, high = model.predict_interval(X).T
        error = np.sqrt(np.mean((model.predict(X) - y) ** 2)) / y.std()
        return {"error": float(error), "coverage": float(np.mean((low <= y) & (y <= high)))}
    known = np.isin(y, model.classes_)
    nll = log_loss(y[known], model.predict_proba(X[known]), labels=model.classes_)
    return {"accuracy": model.score(X, y), "nll": float(nll)}


def main() -> None:
    measured = record.resume(OUT)
    for kind, every in (("classes", 4), ("amounts", 2)):
        for case in islice(cases("tuning", (kind,)), 0, None, every):
            if case.name not in measured.setdefault(kind, {}):
                own = {n: scores(make(random_state=0), case) for n, make in LEARNERS[kind].items()}
                measured[kind][case.name] = own
                print(case.name, [np.round([*each.values()], 3).tolist() for each in own.values()])
                record.write(OUT, measured)


if __name__ == "__main__":
    main()
