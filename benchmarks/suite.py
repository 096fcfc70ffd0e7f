"""The default exact learners on many data sets, beside logistic regression and LightGBM.

Install lightgbm, and run `python -m benchmarks.suite` from the repository's root, on one thread.
`benchmarks.suite_data` says which files it needs. Ours learns in four calls, and a peer gets all
the rows at once. Times are CPU seconds, for learning and then answering the test rows.
"""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

from bayescl import ConjugateCL, ConjugateRegressor
from benchmarks.record import resume, write
from benchmarks.suite_data import Case, blind_cases, cases

OUT = Path("results/benchmarks/suite.json")
CALLS, PATIENCE, MOST_TREES = 4, 30, 2000
PENALTIES = (1, 3, 10, 30, 100, 300)
BOOSTING = {
    "learning_rate": 0.08,
    "num_leaves": 24,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.7,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 1.0,
    "num_threads": 1,
    "verbosity": -1,
}
Scores = dict[str, float]


def nll(p: np.ndarray, truth: np.ndarray) -> float:
    """A row costs at most 16."""
    return float(-np.log(p[np.arange(len(truth)), truth].clip(np.exp(-16))).mean())


def scores(case: Case, answers: np.ndarray) -> Scores:
    """Of amounts, or of probabilities. Rows of a class that was never learnt are left out."""
    if case.kind == "amounts":
        return {"rmse": np.sqrt(np.mean((answers - case.y_test) ** 2)) / case.y_test.std()}
    known = np.isin(case.y_test, classes := np.unique(case.y))
    p, truth = answers[known], np.searchsorted(classes, case.y_test[known])
    accuracy = np.mean(p.argmax(1) == truth)
    return {"accuracy": accuracy, "nll": nll(p, truth), "confidence": p.max(1).mean()}


def ours(case: Case) -> Scores:
    model: Any = (ConjugateRegressor if case.kind == "amounts" else ConjugateCL)(random_state=0)
    for call in np.array_split(np.arange(len(case.y)), CALLS):
        rows = slice(call[0], call[-1] + 1)
        model.partial_fit(case.X[rows], case.y[rows])
    if case.kind != "amounts":
        return scores(case, model.predict_proba(case.X_test))
    low, high = model.predict_interval(case.X_test, 0.9).T
    covered = np.mean((low <= case.y_test) & (case.y_test <= high))
    return scores(case, model.predict(case.X_test)) | {"covered": covered}


def logistic(case: Case) -> Scores:
    """Its penalty is chosen by the NLL in three folds."""
    truth = np.unique(case.y, return_inverse=True)[1]

    def loss(model: Any) -> float:
        p = cross_val_predict(model, case.X, truth, cv=KFold(3), method="predict_proba")
        return nll(p, truth)

    best = min((LogisticRegression(C=C, max_iter=500) for C in PENALTIES), key=loss)
    return scores(case, best.fit(case.X, truth).predict_proba(case.X_test))


def boosted(case: Case) -> Scores:
    """The mean of five models, each stopped early on its own fold."""
    X = pd.concat([case.X, case.X_test])
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X.columns = pd.Index([f"x{j}" for j in range(X.shape[1])])  # LightGBM refuses some names
    classes, y = np.unique(case.y, return_inverse=True)
    task: dict[str, Any] = {"objective": "multiclass", "num_class": len(classes)}
    if case.kind == "amounts":
        task, y = {"objective": "regression"}, case.y
    elif len(classes) == 2:
        task = {"objective": "binary"}
    answers = []
    for fold in KFold(5).split(y):
        train, held = (lightgbm.Dataset(X.iloc[rows], y[rows]) for rows in fold)
        stop = lightgbm.early_stopping(PATIENCE, verbose=False)
        model = lightgbm.train(BOOSTING | task, train, MOST_TREES, [held], callbacks=[stop])
        answers.append(np.asarray(model.predict(X[len(y) :], num_threads=1)))
    mean = np.mean(answers, axis=0)
    return scores(case, np.c_[1 - mean, mean] if task["objective"] == "binary" else mean)


def timed(method: Callable[[Case], Scores], case: Case) -> Scores:
    start = time.process_time()
    found = {name: float(value) for name, value in method(case).items()}
    return found | {"seconds": time.process_time() - start}


def main() -> None:
    warnings.simplefilter("ignore")  # of rare classes, and of labels that look alike
    runs = resume(OUT).get("runs", [])
    done = {(run["data"], run["kind"]) for run in runs}
    for blind, some in ((False, cases("tuning")), (True, blind_cases())):
        for case in (case for case in some if (case.name, case.kind) not in done):
            peer = logistic if case.kind in ("text", "few") else boosted
            about = {"data": case.name, "kind": case.kind, "blind": blind, "rows": len(case.y)}
            runs.append(about | {"ours": timed(ours, case), "peer": timed(peer, case)})
            print(runs[-1], flush=True)
            write(OUT, {"lightgbm": lightgbm.__version__, "runs": runs})


if __name__ == "__main__":
    main()
