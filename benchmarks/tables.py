"""ConjugateCL, fed a table call by call, beside models that are retrained on all of it.

Run `python -m benchmarks.tables` from the repository's root. A fifth of the rows are for testing,
and another fifth for validation: the peers choose their settings on those, and our constants are
varied on them.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bayescl import ConjugateCL
from benchmarks.constants import with_constants
from benchmarks.record import used, write
from benchmarks.table_data import TABLES

OUT = Path("results/benchmarks/tables.json")
SEEDS = 3
CONSTANTS: dict[str, tuple[Any, ...]] = {
    "value_rows": (3.0, 30.0),
    "slot_scatter": (7.5, 100.0),
    "cosine_scatter": (50.0, 500.0),
    "fading": (0.0, 1.5, 6.0),
    "mixes": (((0.0, 1.0),), ((1.0, 0.0),)),
}


def logistic_regressions() -> Iterator[Any]:
    for C in (0.03, 0.3, 3, 30):
        categories = make_column_selector(dtype_include="category")
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        columns = make_column_transformer((one_hot, categories), remainder=numbers)
        yield make_pipeline(columns, LogisticRegression(C=C, max_iter=2000))


def boosted_trees() -> Iterator[Any]:
    for leaves in (4, 15, 31):
        for rounds in (50, 100, 300):
            yield HistGradientBoostingClassifier(
                max_leaf_nodes=leaves, max_iter=rounds, early_stopping=False, random_state=0
            )


def in_calls(X: pd.DataFrame, y: np.ndarray, calls: np.ndarray, **constants: Any) -> Any:
    """Our model after every call, with some constants of its experts changed."""
    model: Any = ConjugateCL(features="table", calibrate=False, random_state=0).fit(X[:1], y[:1])
    model.panel_ = with_constants(model.panel_, **constants)
    model.set_params(calibrate=True)
    X, y, calls = X[1:], y[1:], calls[1:]
    for call in np.unique(calls):
        model.partial_fit(X[calls == call], y[calls == call])
    return model


def run(name: str, seed: int) -> tuple[list[dict[str, Any]], dict[str, float]]:
    """Each method's test scores, and for the first seed the validation NLL of each constant."""
    X, y, calls = TABLES[name](rng := np.random.default_rng(seed))
    used(f"{name}, seed {seed}", X.to_csv().encode(), y, calls)
    fifth = rng.permutation(len(y)) % 5
    train, held, test = fifth > 1, fifth == 1, fifth == 0

    def held_nll(model: Any) -> float:
        return float(log_loss(y[held], model.predict_proba(X[held])))

    ours = X[train], y[train], calls[train]
    models = {"ConjugateCL": in_calls(*ours)}
    for method, tried in [
        ("Logistic regression", logistic_regressions()),
        ("Boosted trees", boosted_trees()),
    ]:
        models[method] = min((model.fit(X[train], y[train]) for model in tried), key=held_nll)
    varied = {}
    if seed == 0:
        varied = {method: held_nll(model) for method, model in models.items()}
        for constant, values in CONSTANTS.items():
            varied |= {
                f"{constant}={v}": held_nll(in_calls(*ours, **{constant: v})) for v in values
            }
    runs = []
    for method, model in models.items():
        p = model.predict_proba(X[test])[:, 1]
        scores = {"nll": log_loss(y[test], p), "auroc": roc_auc_score(y[test], p)}
        rates = {"mean_probability": p.mean(), "base_rate": y[test].mean()}
        runs.append({"data": name, "method": method, "seed": seed} | scores | rates)
    return runs, varied


def main() -> None:
    report: dict[str, Any] = {"runs": [], "validation": {}}
    for name in TABLES:
        for seed in range(SEEDS):
            runs, varied = run(name, seed)
            report["runs"] += runs
            report["validation"].setdefault(name, varied)
    write(OUT, report)


if __name__ == "__main__":
    main()
