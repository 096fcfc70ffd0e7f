"""Whether ConjugateCL's answers depend on how its rows came, and what corrections cost.

Run `python -m benchmarks.upkeep` from the repository's root. It resumes where it stopped.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from bayescl import ConjugateCL, Task, suggest, suspects
from bayescl.data.scenario import Part
from benchmarks.embedded_data import embedded, few_rows, out_of_scope
from benchmarks.record import resume, write

OUT = Path("results/benchmarks/upkeep.json")
WEEKS, WRONG_SHARE = 53, 0.1


def scores(model: Any, test: Part, strange: np.ndarray | None = None) -> dict[str, float]:
    log_p = model.predict_log_proba(test.X)
    found = {
        "accuracy": (log_p.argmax(1) == test.y).mean(),
        "nll": -log_p[np.arange(len(log_p)), test.y].mean(),
        "errors_expected": (1 - np.exp(log_p.max(1))).sum(),
        "errors_made": (log_p.argmax(1) != test.y).sum(),
    }
    if hasattr(model, "typicality") and model.class_count_.max() > 1:
        found["flagged"] = ((familiar := model.typicality(test.X)) < 0.05).mean()
        if strange is not None:
            found["caught"] = ((others := model.typicality(strange)) < 0.05).mean()
            is_strange = np.arange(len(familiar) + len(others)) >= len(familiar)
            found["auroc"] = roc_auc_score(is_strange, -np.r_[familiar, others])
    return {name: float(value) for name, value in found.items()}


def best_logistic(train: Part, held: Part) -> Any:
    """Logistic regression on all the rows, with its penalty chosen on validation rows."""
    tried = (LogisticRegression(C=C, max_iter=300).fit(*train) for C in (15.0, 75.0, 400.0))
    return min(tried, key=lambda model: scores(model, held)["nll"])


def with_wrong_labels(y: np.ndarray) -> np.ndarray:
    rng, classes = np.random.default_rng(0), y.max() + 1
    other = (y + rng.integers(1, classes, len(y))) % classes
    return np.where(rng.random(len(y)) < WRONG_SHARE, other, y)


def taught(train: Part, calls: list[np.ndarray], **settings: Any) -> Any:
    model = ConjugateCL(random_state=0, **settings)
    for call in calls:
        model.partial_fit(*train.take(call))
    return model


def corrected(train: Part, **settings: Any) -> Any:
    """A model that learnt some wrong labels, which were then unlearnt and put right."""
    wrong = (noisy := with_wrong_labels(train.y)) != train.y
    model = ConjugateCL(random_state=0, **settings).fit(train.X, noisy)
    return model.unlearn(train.X[wrong], noisy[wrong]).partial_fit(train.X[wrong], train.y[wrong])


def histories(train: Part, call_size: int) -> Iterator[tuple[str, Callable[[], Any]]]:
    rows = np.arange(len(train.y))
    shuffled = np.random.default_rng(0).permutation(rows)
    calls = {
        "One call": [rows],
        "A class a call": [rows[train.y == j] for j in np.unique(train.y)],
        f"{call_size} rows a call": np.array_split(shuffled, len(rows) // call_size),
        "Each row twice in a call": [np.r_[rows, rows]],
        "The whole call twice": [rows, rows],
    }
    for name, each in calls.items():
        yield name, lambda each=each: taught(train, each)  # type: ignore[misc]
    yield "Wrong labels put right", lambda: corrected(train)
    yield "The same, with kept vectors", lambda: corrected(train, ledger="vectors")
    yield "One call, with kept vectors", lambda: taught(train, [rows], ledger="vectors")


def compare_histories(data: Task, rows: int) -> dict[str, Any]:
    made, strange = histories(few_rows(data.train, rows, seed=0), rows), out_of_scope()
    return {name: scores(make(), data.test, strange) for name, make in made}


def labels_by_doubt(data: Task) -> dict[str, Any]:
    """From two rows a class, seven rounds of the rows that `suggest` picks."""
    X, y = data.train
    calls = [np.concatenate([np.flatnonzero(y == j)[:2] for j in np.unique(y)])]
    model = taught(data.train, calls)
    for _ in range(7):
        pool = np.setdiff1d(np.arange(len(y)), np.concatenate(calls))
        calls.append(pool[suggest(model, X[pool], n=len(model.classes_))])
        model.partial_fit(*data.train.take(calls[-1]))
    return {
        "One call": scores(taught(data.train, [np.concatenate(calls)]), data.test),
        "Round by round": scores(model, data.test),
        "Round by round, recalibrated": scores(model.recalibrate(*data.validation), data.test),
    }


def a_year(data: Task) -> dict[str, Any]:
    """Shuffled rows in weekly calls. The time is that of the last update and one prediction."""
    weeks = np.array_split(np.random.default_rng(0).permutation(len(data.train.y)), WEEKS)
    model, start = taught(data.train, weeks[:-1]), time.process_time()
    model.partial_fit(*data.train.take(weeks[-1])).predict(data.test.X[:1])
    found = {"ConjugateCL": {"seconds": time.process_time() - start} | scores(model, data.test)}
    peer, start = best_logistic(data.train, data.validation), time.process_time()
    peer.fit(*data.train).predict(data.test.X[:1])
    seconds = time.process_time() - start
    return found | {
        "Logistic regression, retrained": {"seconds": seconds} | scores(peer, data.test)
    }


def wrong_labels(data: Task) -> dict[str, float]:
    noisy = with_wrong_labels(data.train.y)
    model = ConjugateCL(ledger="vectors", random_state=0).fit(data.train.X, noisy)
    wrong, start = np.flatnonzero(noisy != data.train.y), time.process_time()
    listed = suspects(model)
    return {
        "seconds": time.process_time() - start,
        "wrong": len(wrong),
        "listed": len(listed),
        "found": float(np.isin(wrong, listed[: len(wrong)]).mean()),
    }


def main() -> None:
    report, banking, clinc = resume(OUT), embedded("banking77", 0), embedded("clinc150", 0)
    parts: dict[str, Callable[[], Any]] = {
        "clinc150, five rows": lambda: compare_histories(clinc, 5),
        "banking77, by doubt": lambda: labels_by_doubt(banking),
        "suspects": lambda: {"banking77": wrong_labels(banking)},
        "year": lambda: a_year(banking),
    }
    for name, measure in parts.items():
        if name not in report:
            report[name] = measure()
            print(name, report[name], flush=True)
            write(OUT, report)


if __name__ == "__main__":
    main()
