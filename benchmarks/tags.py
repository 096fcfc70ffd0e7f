"""ConjugateTagger in eight calls, beside a logistic regression for each tag, on MiniLM's vectors.

Run `python -m benchmarks.tags [ours|peers]` from the repository's root, on one thread. The peers
need river. It reads tags/nlupp_banking.csv.gz (Casanueva et al. 2022) and tags/goemotions.csv.gz
(Demszky et al. 2020) in the data folder, whose column `labels` has tags joined by |.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from bayescl import ConjugateTagger
from bayescl.data.downloads import data_folder
from benchmarks.embedded_data import embed
from benchmarks.record import resume, used, write

FILES = {"ours": "tags.json", "peers": "tag_peers.json"}
CALLS, BATCH = 8, 64
Rows = tuple[np.ndarray, np.ndarray]  # the vectors, and a column of 0 and 1 for each tag
Predictor = Callable[[np.ndarray], np.ndarray]


def split(name: str) -> dict[str, Rows]:
    """The rows to tune with and on, and those to learn and to score at the end."""
    used(name, path := data_folder() / "tags" / f"{name}.csv.gz")
    frame = pd.read_csv(path, keep_default_na=False)
    Y = frame.labels.str.get_dummies("|").drop(columns="", errors="ignore").to_numpy(int)
    if "fold" in frame:
        train, test = frame.fold < 12, frame.fold >= 16
        validation, final = ~train & ~test, ~test
    else:
        train = final = frame.split == "train"
        validation, test = ~train & (frame.split != "test"), frame.split == "test"
    X, rng = embed(frame.text.tolist()).astype(np.float64), np.random.default_rng(0)
    parts = {"train": train, "validation": validation, "final": final, "test": test}
    orders = {part: rng.permutation(np.flatnonzero(rows)) for part, rows in parts.items()}
    return {part: (X[order], Y[order]) for part, order in orders.items()}


def ours(X: np.ndarray, Y: np.ndarray) -> Predictor:
    model = ConjugateTagger(random_state=0)
    for call in np.array_split(np.arange(len(X)), CALLS):
        model.partial_fit(X[call], Y[call])
    return model.predict_proba


def logistic(X: np.ndarray, Y: np.ndarray, C: float) -> Any:
    return OneVsRestClassifier(LogisticRegression(C=C, max_iter=1000)).fit(X, Y).predict_proba


def incremental(X: np.ndarray, Y: np.ndarray, rate: float) -> Predictor:
    """river's logistic regressions, in one pass of small batches over centred vectors."""
    from river import linear_model, optim

    centre = X[:BATCH].mean(0)
    models = [linear_model.LogisticRegression(optim.SGD(rate), intercept_lr=2.0) for _ in Y.T]
    size = max(8, min(BATCH, len(X) // 200))
    for start in range(0, len(X), size):
        batch = pd.DataFrame(X[start : start + size] - centre)
        for model, column in zip(models, Y[start : start + size].T, strict=True):
            model.learn_many(batch, pd.Series(column))
    return lambda rows: np.column_stack(
        [model.predict_proba_many(pd.DataFrame(rows - centre))[True] for model in models]
    )


def scores(predict: Predictor, rows: Rows, rates: np.ndarray) -> dict[str, float]:
    (X, Y), rare = rows, rates <= np.quantile(rates, 0.25)
    p = predict(X).clip(1e-9, 1 - 1e-9)
    losses = -np.log(np.where(Y, p, 1 - p))
    return {
        "micro_f1": f1_score(Y, p > 0.5, average="micro"),
        "log_loss": losses.mean(),
        "rare_log_loss": losses[:, rare].mean(),
        "rare_expected": p[:, rare].sum(),
        "rare_seen": int(Y[:, rare].sum()),
    }


OURS: dict[str, dict[str, Any]] = {"ConjugateTagger": {"default": ours}}
PEERS: dict[str, dict[str, Any]] = {
    "Logistic regression": {f"C={C}": partial(logistic, C=C) for C in (1, 3, 10, 30, 100)},
    "river": {f"rate {rate}": partial(incremental, rate=rate) for rate in (3, 10, 40, 160)},
}


def main(side: str = "ours") -> None:
    report = resume(out := Path("results/benchmarks", FILES[side]))
    for name in ("nlupp_banking", "goemotions"):
        data, found = split(name), report.setdefault(name, {})
        rates = data["train"][1].mean(0)
        tried = data["train"][0][:10_000], data["train"][1][:10_000]
        for method, trainers in (OURS if side == "ours" else PEERS).items():
            if method in found:
                continue
            tuning = {
                setting: scores(train(*tried), data["validation"], rates)["log_loss"]
                for setting, train in trainers.items()
                if len(trainers) > 1
            }
            best, start = min(trainers, key=lambda k: tuning.get(k, 0)), time.process_time()
            test = scores(trainers[best](*data["final"]), data["test"], rates)
            found[method] = test | {"seconds": time.process_time() - start, "tuning": tuning}
            print(name, method, found[method], flush=True)
            write(out, report)


if __name__ == "__main__":
    main(*sys.argv[1:])
