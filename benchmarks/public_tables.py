"""Eight public tables, each cut once into rows for training, validation and testing.

They are read from tables/ in the data folder, as NAME.csv.gz with the target last. They are UCI's
adult (Becker and Kohavi), bank_marketing (Moro et al.), magic (Bock), satimage (Srinivasan),
covertype (Blackard; a balanced sample), concrete (Yeh) and abalone (Nash et al.), and
california_housing (Pace and Barry).
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from bayescl.data.downloads import data_folder
from benchmarks.record import used

CLASSES = ("adult", "bank_marketing", "magic", "satimage", "covertype")
AMOUNTS = ("concrete", "abalone", "california_housing")
MOST_ROWS = 20_000


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray

    def take(self, positions: np.ndarray) -> "Rows":
        return Rows(self.X.iloc[positions], self.y[positions])


class Split(NamedTuple):
    train: Rows  # three fifths
    validation: Rows
    both: Rows  # those two, for the final runs
    test: Rows


def split(name: str) -> Split:
    used(name, path := data_folder() / "tables" / f"{name}.csv.gz")
    frame = pd.read_csv(path)
    X = frame.iloc[:, :-1]
    X = X.astype({column: "category" for column in X if X[column].dtype.kind not in "if"})
    order = np.random.default_rng(0).permutation(len(frame))[:MOST_ROWS]
    whole, fifth = Rows(X, frame.iloc[:, -1].to_numpy()), np.arange(len(order)) % 5
    return Split(
        *(whole.take(order[kept]) for kept in (fifth > 1, fifth == 1, fifth > 0, fifth == 0))
    )


def loss(name: str, model: Any, rows: Rows) -> float:
    """The NLL for classes, or the RMSE over the targets' standard deviation."""
    if name in CLASSES:
        return float(log_loss(rows.y, model.predict_proba(rows.X), labels=model.classes_))
    return float(np.sqrt(np.mean((model.predict(rows.X) - rows.y) ** 2)) / rows.y.std())
