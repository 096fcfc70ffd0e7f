"""Run each notebook that the site offers, alone in an empty folder, as its reader would."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from scripts.doc_procs import is_offered
from scripts.scratch import ROOT, contents, runs_alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2, help="notebooks to run at once")
    names = sorted(name for name in contents(ROOT / "nbs", "**/*.ipynb") if is_offered(Path(name)))
    with ProcessPoolExecutor(parser.parse_args().workers) as pool:
        passed = list(pool.map(runs_alone, names))
    if failed := [name for name, ok in zip(names, passed, strict=True) if not ok]:
        sys.exit(f"These do not run from an empty folder: {', '.join(failed)}")
    print(f"All {len(names)} downloads run from an empty folder.")


if __name__ == "__main__":
    main()
