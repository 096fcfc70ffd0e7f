"""The peak memory of the commands, on a short and on a long table.

Run `python -m benchmarks.file_memory` from the repository's root, on Linux. The files are made up.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.record import used, write

OUT = Path("results/benchmarks/file_memory.json").resolve()


def write_table(path: Path, count: int) -> None:
    rng, i = np.random.default_rng(0), np.arange(count)
    price = rng.integers(1000, size=count) / 1000
    columns = {
        "price": price,
        "age": np.where(i % 50, i % 50, np.nan),
        "shop": np.char.add("shop ", (i % 37).astype(str)),
        "day": np.datetime64("2024-01-01") + i % 365,
        "label": np.where(price + rng.random(count) > 1.5, "late", "on time"),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def measure(command: str) -> dict[str, float]:
    code = "import sys; from bayescl.cli.main import main; sys.exit(main())"
    process = subprocess.Popen(
        [sys.executable, "-c", code, *command.split()], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"bayescl {command} failed")
    return {"peak_bytes": 1024 * usage.ru_maxrss, "seconds": usage.ru_utime + usage.ru_stime}


def cases() -> Iterator[tuple[str, int, str]]:
    """What is measured, on how many rows, and by which command."""
    for count in (50_000, 500_000):
        write_table(Path("rows.csv"), count)
        used(f"{count} rows", Path("rows.csv"))
        yield "learn", count, f"learn table{count} rows.csv --features splines"
        yield "predict", count, f"predict table{count} rows.csv"


def main() -> None:
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["BAYESCL_DATA"] = folder
        for case, count, command in cases():
            runs.append({"case": case, "rows": count} | measure(command))
            print(runs[-1], flush=True)
    write(OUT, {"runs": runs})


if __name__ == "__main__":
    main()
