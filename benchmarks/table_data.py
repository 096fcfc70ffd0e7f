"""Tables with mixed columns and a rare class, each in the order in which it would arrive."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

from bayescl.data.downloads import data_folder

Table = tuple[pd.DataFrame, np.ndarray, np.ndarray]  # the columns, the labels and each row's call
CODES = ["season", "mnth", "hr", "weekday", "weathersit"]


def bikes(rng: np.random.Generator) -> Table:
    """Whether an hour is among the busiest tenth, with 5% of the weather's cells removed."""
    hours = pd.read_csv(data_folder() / "streams/hour.csv")
    X = hours.drop(columns=["instant", "dteday", "casual", "registered", "cnt"])
    for name in ("weathersit", "temp", "atemp", "hum", "windspeed"):
        X[name] = X[name].mask(rng.random(len(X)) < 0.05)
    X = X.astype(dict.fromkeys(CODES, "category") | {"holiday": bool, "workingday": bool})
    return (
        X,
        (hours.cnt > hours.cnt.quantile(0.9)).to_numpy(),
        (12 * hours.yr + hours.mnth).to_numpy(),
    )


def rain(rng: np.random.Generator) -> Table:
    days = pd.read_csv(data_folder() / "streams/weather.csv")
    return days.iloc[:, :-1], days.iloc[:, -1].to_numpy(), np.arange(len(days)) // 1500


def tumours(rng: np.random.Generator) -> Table:
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    return X, y.to_numpy(), rng.integers(5, size=len(y))


def straight_odds(rng: np.random.Generator) -> Table:
    """Made up so that a logistic regression is the true model."""
    rows, shops = 8000, rng.zipf(1.5, 8000) % 100
    numbers = rng.normal(size=(rows, 6))
    odds = numbers @ rng.normal(size=6) + rng.normal(size=100)[shops]
    X = pd.DataFrame(numbers * 10.0 ** np.arange(-2, 4)).add_prefix("x")
    X["shop"] = pd.Categorical(shops)
    y = rng.logistic(size=rows) + odds
    return X, y > np.quantile(y, 0.95), np.arange(rows) // 1000


TABLES: dict[str, Callable[[np.random.Generator], Table]] = {
    "Bike sharing": bikes,
    "Rain": rain,
    "Breast cancer": tumours,
    "Straight odds": straight_odds,
}
