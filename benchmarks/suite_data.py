"""Public sets of texts, classes and amounts, each cut into rows to learn and rows to test on.

Each is a file NAME.csv.gz in the data folder, with its target last. Texts have the columns `text`
and `label`. The results page "Many data sets" lists the sets and their makers.

- tuning/, with the folders text, classes and amounts, has the 36 shuffled sets that chose the
  defaults. extra/classes has further tables that the link was fitted on.
- blind/ is laid out alike. Its sets chose nothing, nor did those of `UNSHUFFLED`.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescl import Backbone
from bayescl.data.downloads import data_folder
from benchmarks.embedded_data import TEXT
from benchmarks.record import used

KINDS = ("text", "classes", "amounts")
UNSHUFFLED = {
    "hwu64": ("text", "more/hwu-train.csv.gz"),
    "pendigits": ("classes", "more/tables/pendigits.csv.gz"),
    "online_shoppers": ("classes", "more/tables/online_shoppers.csv.gz"),
    "wine_quality": ("amounts", "more/tables/wine_quality.csv.gz"),
    "diamonds": ("amounts", "more/tables/diamonds.csv.gz"),
}
_TEXTS_LEARNT, _TEXTS_TESTED, _ROWS_LEARNT, _ROWS_TESTED = 1500, 1000, 4000, 2000


class Case(NamedTuple):
    name: str
    kind: str  # one of KINDS, or "few" for a text set of which few rows are learnt
    X: Any  # vectors, or a frame
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray

    def first(self, rows: int) -> "Case":
        return self._replace(X=self.X[:rows], y=self.y[:rows])


def _vectors(name: str, texts: list[str]) -> np.ndarray:
    if not (path := data_folder() / "suite" / f"{name}.csv.npy").exists():
        path.parent.mkdir(exist_ok=True)
        np.save(path, Backbone(TEXT).embed(texts))
    return np.asarray(np.load(path))


def _cases(name: str, kind: str, path: Path, shuffle: bool = False) -> Iterator[Case]:
    used(name, path)
    frame = pd.read_csv(path, keep_default_na=kind != "text")
    if shuffle:
        frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    if kind == "text":
        frame = frame.head(_TEXTS_LEARNT + _TEXTS_TESTED)
        X, y = _vectors(name, frame.text.tolist()), frame.label.to_numpy(str)
        cut = -_TEXTS_TESTED
        yield (case := Case(name, kind, X[:cut], y[:cut], X[cut:], y[cut:]))
        yield case.first(max(100, 6 * len(set(y))))._replace(kind="few")
    else:
        columns, cut = frame.iloc[:, :-1], -min(_ROWS_TESTED, len(frame) * 3 // 10)
        y = frame.iloc[:, -1].to_numpy(str if kind == "classes" else float)
        yield Case(name, kind, columns[:cut], y[:cut], columns[cut:], y[cut:]).first(_ROWS_LEARNT)


def cases(folder: str, kinds: tuple[str, ...] = KINDS) -> Iterator[Case]:
    for kind in kinds:
        for path in sorted((data_folder() / folder / kind).glob("*.csv.gz")):
            yield from _cases(path.name.removesuffix(".csv.gz"), kind, path)


def blind_cases() -> Iterator[Case]:
    yield from cases("blind")
    for name, (kind, path) in UNSHUFFLED.items():
        yield from _cases(name, kind, data_folder() / path, shuffle=True)
