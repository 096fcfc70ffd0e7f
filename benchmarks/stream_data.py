"""Three real streams and five made-up ones, in time order.

The real ones are read from streams/ in the data folder: elec.csv (Harries 1999), weather.csv
(Elwell and Polikar 2011) and hour.csv of the bike sharing data (Fanaee-T and Gama 2013).
"""

import numpy as np
import pandas as pd

from bayescl.data.downloads import data_folder
from benchmarks.record import used

REAL = {"Electricity": "elec.csv", "Weather": "weather.csv", "Bike sharing": "hour.csv"}
REGRESSION = ("Bike sharing", "Still curve", "Moving curve")


def real(name: str) -> tuple[np.ndarray, np.ndarray]:
    used(name, path := data_folder() / "streams" / REAL[name])
    frame = pd.read_csv(path)
    leaks = ["casual", "registered", "instant", "dteday"]
    values = frame.drop(columns=leaks, errors="ignore").to_numpy(float)
    return values[:, :-1], values[:, -1] if name in REGRESSION else values[:, -1].astype(int)


def in_runs(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Forty classes in runs of ten rows. Each run has conditions of its own."""
    y = np.repeat(rng.integers(40, size=300), 10)
    conditions = np.repeat(rng.normal(size=(300, 20)), 10, axis=0)
    return 0.7 * rng.normal(size=(40, 20))[y] + conditions + 0.3 * rng.normal(size=(3000, 20)), y


def made_up(rows: int = 6000, seed: int = 0) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(seed)
    X, noise, time = rng.normal(size=(rows, 5)), rng.normal(size=rows), np.arange(rows)
    used("made up", X, noise)
    turning = X[:, 0] * np.cos(time / 500) + X[:, 1] * np.sin(time / 500)
    jumping = X[time, time // 1500 % 5] + X[:, 4] ** 2 / 2
    curve = np.sin(2 * X[:, 2]) + X[:, 3] * X[:, 4] / 2
    return {
        "Turning boundary": (X, turning + 0.2 * noise > 0),
        "Jumping boundary": (X, np.digitize(jumping + 0.2 * noise, [0, 1])),
        "Classes in runs": in_runs(rng),
        "Still curve": (X, curve + 0.3 * noise),
        "Moving curve": (X, curve + turning + 0.3 * noise),
    }
