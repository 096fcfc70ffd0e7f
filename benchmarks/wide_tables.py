"""The time and memory of reading wide tables, beside pandas.

Run `python -m benchmarks.wide_tables` from the repository's root, on Linux. The files are made up.
Each reading runs in a process of its own, and its imports are not counted.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from bayescl.data.table_files import Columns, open_table
from bayescl.inputs.sources import chunks
from benchmarks.record import used, write

OUT = Path("results/benchmarks/wide_tables.json")
REPEATS = 3


def frames() -> Iterator[tuple[str, pd.DataFrame]]:
    rng = np.random.default_rng(0)
    for rows in (15_000, 60_000):
        pixels = rng.integers(256, size=(rows, 784), dtype=np.uint8)
        yield "pixels.csv", pd.DataFrame(pixels * (rng.random(pixels.shape, np.float32) < 0.2))
    for rows in (20_000, 80_000):
        yield "vectors.parquet", pd.DataFrame(rng.standard_normal((rows, 1536), np.float32))
    yield "genes.csv", pd.DataFrame(rng.normal(size=(60, 1500)))


def with_bayescl(path: Path) -> None:
    """Open the file, find each column's kind, and turn every cell into a number."""
    with open_table(path) as table:
        rows = Columns(table, table.fields).numbers()
        for part in chunks(len(rows), rows.width):
            rows[part]


def with_pandas(path: Path) -> None:
    (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path).to_numpy()


def peak_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def measure(read: Callable[[Path], None], path: Path) -> dict[str, float]:
    pa.set_cpu_count(1)
    before, times = peak_bytes(), []
    for _ in range(REPEATS):
        start = time.process_time()
        read(path)
        times.append(time.process_time() - start)
    return {"seconds": min(times), "added_bytes": peak_bytes() - before}


def main() -> None:
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in frames():
            path, frame = Path(folder, name), frame.add_prefix("x")
            (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)
            used(f"{name}, {len(frame)} rows", path)
            run = {"file": name, "shape": frame.shape, "bytes": path.stat().st_size}
            for reader, read in (("bayescl", with_bayescl), ("pandas", with_pandas)):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    run[reader] = process.submit(measure, read, path).result()
            runs.append(run)
            print(run, flush=True)
    write(OUT, {"runs": runs})


if __name__ == "__main__":
    main()
