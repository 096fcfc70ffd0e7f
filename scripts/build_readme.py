"""Write README.md and its figures from nbs/index.ipynb, or check that they are up to date."""

import argparse
import re
import shutil
import sys
from pathlib import Path
from posixpath import normpath

from fastcore.nbio import read_nb
from nbdev.frontmatter import nb_frontmatter

from scripts.scratch import ROOT, contents, differing, project_copy, run

FIGURES = "nbs/_readme"
# Either a block of code, which is left alone, or the relative target of a link or an image.
CODE_OR_TARGET = re.compile(
    r'^```.*?^```|(?:(?<=\]\()|(?<=src=")|(?<=href="))(?![a-z]+:|#)(?P<target>[^)"\s#]+)',
    re.DOTALL | re.MULTILINE,
)


def from_root(match: re.Match[str]) -> str:
    """Turn a target that is relative to nbs/ into one that works from the repository's root."""
    target = match["target"]
    if target is None:
        return match[0]
    if target.startswith("index_files/"):
        return f"{FIGURES}/{Path(target).name}"
    path = normpath(f"nbs/{target}")
    if not (ROOT / path).exists():
        sys.exit(f"nbs/index.ipynb links to {target}, but there is no {path}.")
    return path


def subtitle() -> str:
    """The line under the title, which Quarto shows on the site but drops from Markdown."""
    return str(nb_frontmatter(read_nb(ROOT / "nbs" / "index.ipynb")).get("description", ""))


def render() -> dict[str, bytes]:
    """The README and its figures, by path."""
    with project_copy() as copy:
        run(copy, "nbdev-readme")
        text = CODE_OR_TARGET.sub(from_root, (copy / "README.md").read_text(encoding="utf-8"))
        figures = contents(copy, "index_files/**/*")
    text = text.replace("\n\n\n", f"\n\n{subtitle()}\n\n", 1)
    text = text.replace(" data-fig-alt=", " alt=")
    files = {f"{FIGURES}/{Path(name).name}": data for name, data in figures.items()}
    return files | {"README.md": text.encode()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare, and change no file")
    check = parser.parse_args().check

    if not (ROOT / "nbs" / "index.ipynb").exists():
        sys.exit("README.md is written from nbs/index.ipynb, which is missing.")
    expected = render()
    if check:
        actual = contents(ROOT, "README.md") | contents(ROOT, f"{FIGURES}/*")
        if stale := differing(actual, expected):
            sys.exit(f"Behind nbs/index.ipynb: {', '.join(stale)}. Run `make readme`.")
        print("README.md matches nbs/index.ipynb.")
        return
    shutil.rmtree(ROOT / FIGURES, ignore_errors=True)
    for name, data in expected.items():
        (ROOT / name).parent.mkdir(exist_ok=True)
        (ROOT / name).write_bytes(data)


if __name__ == "__main__":
    main()
