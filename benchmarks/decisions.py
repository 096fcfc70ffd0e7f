"""Descriptions, what to label, and when to answer, on Banking77.

Run `python -m benchmarks.decisions` from the repository's root. It resumes where it stopped.
"""

import copy
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from bayescl import ConjugateCL, Task, load_scenario, suggest
from bayescl.data.scenario import Part
from bayescl.decisions.thresholds import confidence, fit_threshold
from benchmarks.embedded_data import embed, embedded, few_rows
from benchmarks.record import resume, write
from benchmarks.upkeep import best_logistic, scores

OUT = Path("results/benchmarks/decisions.json")
SEEDS, ROUNDS, SPLITS, HELD_OUT = 1, 10, 10, 1540
UNSEEN = 19  # intents that a model lacks, a quarter of them
LIMITS = {"All intents known": (0, 0.02), "A quarter unknown": (UNSEEN, 0.05)}


def descriptions(data: Task) -> list[dict[str, Any]]:
    """Each intent's name, with spaces for its underscores, as its description."""
    [texts] = load_scenario("banking77", 0, classes_per_task=1000)
    names = dict(enumerate(embed([name.replace("_", " ") for name in np.unique(texts.train.y)])))
    model = ConjugateCL(features="embedding").describe(names)
    runs = [{"rows": 0, "described": True} | scores(model, data.test)]
    for rows in (1, 2, 5):
        for seed in range(SEEDS):
            model = ConjugateCL(features="embedding", random_state=0)
            train = few_rows(data.train, rows, seed)
            runs.append({"rows": rows, "described": False} | scores(model.fit(*train), data.test))
            model = ConjugateCL(features="embedding", random_state=0).describe(names)
            model.partial_fit(*train)
            runs.append({"rows": rows, "described": True} | scores(model, data.test))
    return runs


def labelling(data: Task, learner: Any, by_doubt: bool, seed: int) -> list[float]:
    """The accuracy with two rows a class, and after each round of one more for each class."""
    (X, y), accuracies = data.train, []
    order = np.random.default_rng(seed).permutation(len(y))
    labelled = np.concatenate([order[y[order] == j][:2] for j in np.unique(y)])
    for _ in range(ROUNDS + 1):
        accuracies.append(float(learner.fit(X[labelled], y[labelled]).score(*data.test)))
        pool, count = order[~np.isin(order, labelled)], y.max() + 1
        chosen = suggest(learner, X[pool], n=count) if by_doubt else np.arange(count)
        labelled = np.r_[labelled, pool[chosen]]
    return accuracies


def learning_curves(data: Task) -> dict[str, list[list[float]]]:
    C = best_logistic(few_rows(data.train, 8, seed=0), data.validation).C
    learners = {
        "ConjugateCL": ConjugateCL(random_state=0),
        "Logistic regression": LogisticRegression(C=C, max_iter=300),
    }
    return {
        f"{name}, {way}": [labelling(data, learner, way != "random", seed) for seed in range(SEEDS)]
        for name, learner in learners.items()
        for way in ("suggest", "random")
    }


def without_intents(train: Part, unseen: int) -> Any:
    return ConjugateCL(random_state=0).fit(*train.take(np.flatnonzero(train.y >= unseen)))


def promise(model: Any, data: Task, limit: float) -> dict[str, Any]:
    """The test set stands for the future. Each draw from it sets a threshold, which it scores."""
    X, y = data.test
    shares, errors = [], []
    for seed in range(SPLITS):
        held = np.random.default_rng(seed).integers(len(y), size=HELD_OUT)
        tuned = copy.copy(model).recalibrate(X[held], y[held], max_error=limit)
        accepted, wrong = tuned.accepts(X), tuned.predict(X) != y
        shares.append(float(accepted.mean()))
        errors.append(float(wrong[accepted].mean()) if accepted.any() else 0.0)
    sureness = confidence(tuned.predict_log_proba(X), tuned.typicality(X), tuned.threshold_.weight)
    running = wrong[np.argsort(-sureness)].cumsum() / np.arange(1, len(y) + 1)
    curve = np.interp(np.linspace(0.02, 1, 50) * len(y), np.arange(1, len(y) + 1), running)
    return {"limit": limit, "shares": shares, "errors": errors, "curve": curve.round(5).tolist()}


def typicality_weights(model: Any, data: Task, limit: float) -> dict[str, float]:
    """The share answered on validation rows, for each weight of the typicality."""
    X, y = data.validation
    log_p, typicality, wrong = (
        model.predict_log_proba(X),
        model.typicality(X),
        model.predict(X) != y,
    )
    return {
        str(weight): fit_threshold(confidence(log_p, typicality, weight), wrong, limit).share
        for weight in (0.0, 0.5, 1.0, 2.0, 4.0)
    }


def main() -> None:
    report, data = resume(OUT), embedded("banking77", seed=0)
    model = cache(partial(without_intents, data.train))

    def at_limits(measure: Callable[[Any, Task, float], Any]) -> dict[str, Any]:
        return {
            name: measure(model(unseen), data, limit) for name, (unseen, limit) in LIMITS.items()
        }

    parts: dict[str, Callable[[], Any]] = {
        "labelling": lambda: learning_curves(data),
        "promises": lambda: at_limits(promise),
        "weights": lambda: at_limits(typicality_weights),
        "descriptions": lambda: descriptions(data),
    }
    for name, measure in parts.items():
        if name not in report:
            report[name] = measure()
            print(name, report[name], flush=True)
            write(OUT, report)


if __name__ == "__main__":
    main()
