"""The peak memory of the commands, on small and on large DATA.

Run `python -m benchmarks.file_memory` from the repository's root, on Linux. The files are made up.
The backbone is a tiny ViT with random weights, since a real one would take hours.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.record import used, write

OUT = Path("results/benchmarks/file_memory.json").resolve()
MAKE_BACKBONE = """
from transformers import ViTConfig, ViTImageProcessor, ViTModel
sizes = {"hidden_size": 384, "intermediate_size": 64, "num_attention_heads": 2, "patch_size": 32}
ViTModel(ViTConfig(num_hidden_layers=1, **sizes)).save_pretrained("vit")
ViTImageProcessor().save_pretrained("vit")
"""


def write_pictures(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    patterns = rng.integers(128, size=(10, 8, 8, 3))
    for i in range(count):
        (folder / str(i % 10)).mkdir(parents=True, exist_ok=True)
        pixels = (patterns[i % 10] + rng.integers(128, size=(8, 8, 3))).astype(np.uint8)
        Image.fromarray(pixels).resize((256, 256)).save(folder / str(i % 10) / f"{i}.jpg")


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
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-c", code, *command.split()], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"bayescl {command} failed")
    return {"peak_bytes": 1024 * usage.ru_maxrss, "seconds": time.perf_counter() - start}


def cases() -> Iterator[tuple[str, int, str]]:
    """What is measured, on how many rows, and by which command."""
    for count in (100_000, 1_000_000):
        write_table(Path("rows.csv"), count)
        used(f"{count} rows", Path("rows.csv"))
        yield "learn, table", count, f"learn table{count} rows.csv"
        yield "predict, table", count, f"predict table{count} rows.csv"
    subprocess.run([sys.executable, "-c", MAKE_BACKBONE], check=True)
    for count in (5_000, 50_000):
        write_pictures(Path(f"{count}"), count)
        used(f"{count} pictures", *sorted(Path(f"{count}").glob("*/*.jpg")))
        yield "learn, pictures", count, f"learn vit{count} {count} --features ./vit"
        yield "predict, pictures", count, f"predict vit{count} {count}"
    yield "run protocl, pictures", 5_000, "run protocl 5000"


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
