"""Run each notebook that the site offers, alone in an empty folder, as its reader would."""

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from nbdev.test import test_nb

from scripts.doc_procs import is_offered
from scripts.scratch import ROOT, contents


def runs(name: str) -> bool:
    with tempfile.TemporaryDirectory() as top:
        (folder := Path(top, "a", "b", "c", "downloads")).mkdir(parents=True)  # no parent has files
        notebook = shutil.copy(ROOT / "nbs" / name, folder)
        passed, seconds = test_nb(notebook, skip_flags=["notest", "slow"], profile=False)
    print(f"{name}: {seconds:.0f} s" if passed else f"{name}: FAILED", flush=True)
    return bool(passed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2, help="notebooks to run at once")
    names = sorted(name for name in contents(ROOT / "nbs", "**/*.ipynb") if is_offered(Path(name)))
    with ProcessPoolExecutor(parser.parse_args().workers) as pool:
        passed = list(pool.map(runs, names))
    if failed := [name for name, ok in zip(names, passed, strict=True) if not ok]:
        sys.exit(f"These do not run from an empty folder: {', '.join(failed)}")
    print(f"All {len(names)} downloads run from an empty folder.")


if __name__ == "__main__":
    main()
