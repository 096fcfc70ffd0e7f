"""Fail if a page that only reads `results/` shows other text than its code now prints."""

import sys
from pathlib import Path
from typing import Any

from fastcore.nbio import read_nb

from scripts.scratch import ROOT, project_copy, run


def printed(cell: Any) -> list[str]:
    """The text of a cell's outputs, apart from figures."""
    outputs = [out for out in cell.get("outputs", []) if "image/png" not in out.get("data", {})]
    return ["".join(out.get("text") or out["data"]["text/plain"]) for out in outputs]


def differing_cells(stored: Path, fresh: Path) -> list[int]:
    pairs = zip(read_nb(stored).cells, read_nb(fresh).cells, strict=True)
    return [i for i, (old, new) in enumerate(pairs) if printed(old) != printed(new)]


def main() -> None:
    with project_copy() as copy:
        (copy / "results").symlink_to(ROOT / "results")
        run(copy, "nbdev-test", "nbs/results", "--n-workers", "0", "--save")
        stale = [
            f"{page.relative_to(copy)}, cell {cell}"
            for page in sorted(copy.glob("nbs/results/*.ipynb"))
            for cell in differing_cells(ROOT / page.relative_to(copy), page)
        ]
    if stale:
        sys.exit("These outputs are out of date. Run the pages, and save:\n" + "\n".join(stale))
    print("The results pages show what their code prints.")


if __name__ == "__main__":
    main()
