"""Whether intervals hold in each group of rows, and how well a tag that comes late is learnt.

Run `python -m benchmarks.amounts_and_tags` from the repository's root, on one thread. It needs the
files of `benchmarks.suite_data` and `benchmarks.tags`.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import precision_score, recall_score

from bayescl import ConjugateRegressor, ConjugateTagger
from benchmarks.record import write
from benchmarks.suite_data import Case, blind_cases, cases
from benchmarks.tags import split

OUT = Path("results/benchmarks/amounts_and_tags.json")
CALLS, LEAST_GROUP, FEW_VALUES = 4, 60, 12
UNCHECKED, CHECKED, LATE_TAGS = 800, 200, 4


def groups(X: pd.DataFrame) -> Iterator[np.ndarray]:
    """The rows of each category, and of each quarter of a number's range."""
    for _, column in X.items():
        is_number = column.dtype.kind in "if" and column.nunique() > FEW_VALUES
        levels = pd.factorize(pd.qcut(column, 4, duplicates="drop") if is_number else column)[0]
        for level in np.unique(levels):
            if (rows := levels == level).sum() >= LEAST_GROUP:
                yield rows


def intervals(case: Case) -> dict[str, float]:
    model = ConjugateRegressor(random_state=0)
    for call in np.array_split(np.arange(len(case.y)), CALLS):
        model.partial_fit(case.X.iloc[call], case.y[call])
    said, y = model.answer(case.X_test), case.y_test
    low, high = said.intervals.T
    misses = np.maximum(low - y, y - high).clip(min=0)
    by_group = [np.mean(misses[rows] == 0) for rows in groups(case.X_test)]
    return {
        "rmse": float(np.sqrt(np.mean((said.predictions - y) ** 2)) / y.std()),
        "covered": float(np.mean(misses == 0)),
        "groups": len(by_group),
        "groups_under_80": int(np.less(by_group, 0.8).sum()),
        "worst_group": float(min(by_group, default=np.mean(misses == 0))),
        "interval_score": float(np.mean(high - low + 20 * misses) / y.std()),
        "flagged": float(np.mean(np.asarray(said.typicality) < 0.05)),
    }


def late_tags(X: np.ndarray, Y: np.ndarray, X_test: np.ndarray, Y_test: np.ndarray) -> Any:
    """Each of the commonest tags is late in its turn, and their answers are scored together."""
    old, new = slice(UNCHECKED), slice(UNCHECKED, UNCHECKED + CHECKED)
    late, said = np.argsort(-Y[: new.stop].sum(0))[:LATE_TAGS].tolist(), dict[str, list[Any]]()
    for tag in late:
        for way in ("unnamed", "new_tags", "alone"):
            model = ConjugateTagger(random_state=0)
            if way != "alone":
                model.fit(X[old], Y[old] * (np.arange(Y.shape[1]) != tag))
            model.partial_fit(X[new], Y[new], new_tags=[tag] if way == "new_tags" else None)
            said.setdefault(way, []).append(model.predict(X_test)[:, tag])
    truth, metrics = (
        Y_test[:, late].T.ravel(),
        {"recall": recall_score, "precision": precision_score},
    )
    return {
        way: {name: metric(truth, np.concatenate(each)) for name, metric in metrics.items()}
        for way, each in said.items()
    }


def main() -> None:
    warnings.simplefilter("ignore")  # of wild targets, and of tags that are never given
    report: dict[str, dict[str, Any]] = {"intervals": {}, "late_tags": {}}
    data = split("nlupp_banking")
    report["late_tags"]["nlupp_banking"] = late_tags(*data["final"], *data["test"])
    for case in [*cases("tuning"), *blind_cases()]:
        if case.kind == "amounts":
            with patch("bayescl.methods.conjugate.amounts.fit_noise", return_value=None):
                even = intervals(case)
            report["intervals"][case.name] = {"even": even, "default": intervals(case)}
        elif case.kind == "text" and case.name in ("ag_news", "reuters_r52", "stackoverflow"):
            Y, Y_test = (1 * (y[:, None] == np.unique(case.y)) for y in (case.y, case.y_test))
            report["late_tags"][case.name] = late_tags(case.X, Y, case.X_test, Y_test)
    write(OUT, report)


if __name__ == "__main__":
    main()
