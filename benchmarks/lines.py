"""What `bayescl predict MODEL -` takes for a line of a table, with and without a date.

    OMP_NUM_THREADS=1 python -m benchmarks.lines

It takes about a minute, and writes results/benchmarks/lines.json.
"""

import io
import statistics
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from bayescl.cli.main import main as bayescl
from benchmarks.record import used, write

OUT = Path("results/benchmarks/lines.json").resolve()
LEARNT, ASKED, TURNS = 2000, 500, 3


def orders(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns = {
        "price": rng.gamma(2, 30, rows).round(2),
        "items": rng.integers(1, 9, rows),
        "shop": rng.choice(["north", "south", "east"], rows),
        "day": (np.datetime64("2024-01-01") + rng.integers(365, size=rows)).astype(str),
    }
    return pd.DataFrame(columns).assign(label=lambda table: table.price // 50 % 3)


def seconds(table: pd.DataFrame) -> float:
    with patch("sys.stdin", io.StringIO(table.to_json(orient="records", lines=True))):
        start = time.process_time()
        assert bayescl(["predict", "model", "-", "--out", "replies"]) == 0
    taken = time.process_time() - start
    assert '"error"' not in Path("replies").read_text()
    return taken


def seconds_a_line(table: pd.DataFrame) -> float:
    """Beyond the first line, which pays for opening the model."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        table[:LEARNT].to_csv("orders.csv", index=False)
        assert bayescl(["learn", "model", "orders.csv"]) == 0
        asked = table[LEARNT:].drop(columns="label")
        turns = [seconds(asked) - seconds(asked[:1]) for _ in range(TURNS)]
    return statistics.median(turns) / (ASKED - 1)


def main() -> None:
    used("made up", table := orders(LEARNT + ASKED))
    plain = table.drop(columns="day")
    write(OUT, {"dated": seconds_a_line(table), "plain": seconds_a_line(plain)})


if __name__ == "__main__":
    main()
