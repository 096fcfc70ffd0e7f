"""Run nbdev on a copy of the project, since its commands rewrite files in place."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nbdev.test import test_nb

ROOT = Path(__file__).resolve().parents[1]


@contextmanager
def project_copy() -> Iterator[Path]:
    """A temporary copy of the sources, uncommitted changes included."""
    generated = shutil.ignore_patterns(".*", "__pycache__", "_modidx.py")
    with tempfile.TemporaryDirectory(prefix="bayescl-") as folder:
        copy = Path(folder).resolve()
        for name in ("bayescl", "nbs", "scripts"):
            shutil.copytree(ROOT / name, copy / name, ignore=generated)
        shutil.copy(ROOT / "pyproject.toml", copy)
        yield copy


def run(folder: Path, *command: str) -> None:
    """Run `command` in `folder`, importing from there, and exit if it fails."""
    if shutil.which(command[0]) is None:
        sys.exit(f"{command[0]} is not on PATH. Install it and try again.")
    environment = os.environ | {"PYTHONPATH": str(folder)}
    if subprocess.run(command, cwd=folder, env=environment).returncode:
        sys.exit(f"Failed: {' '.join(command)}")


def runs_alone(name: str) -> bool:
    """Whether this notebook of nbs/ runs in an empty folder."""
    with tempfile.TemporaryDirectory() as top:
        (folder := Path(top, "a", "b", "c", "downloads")).mkdir(parents=True)  # no parent has files
        notebook = shutil.copy(ROOT / "nbs" / name, folder)
        passed, seconds = test_nb(notebook, skip_flags=["notest", "slow"], profile=False)
    print(f"{name}: {seconds:.0f} s" if passed else f"{name}: FAILED", flush=True)
    return bool(passed)


def contents(root: Path, pattern: str) -> dict[str, bytes]:
    """The files that match `pattern`, by path from `root`, less hidden ones and nbdev's index."""
    paths = (path.relative_to(root) for path in root.glob(pattern) if path.is_file())
    return {
        path.as_posix(): (root / path).read_bytes()
        for path in paths
        if path.name != "_modidx.py" and not any(part.startswith(".") for part in path.parts)
    }


def differing(left: dict[str, bytes], right: dict[str, bytes]) -> list[str]:
    """The names that one side lacks or that have different contents."""
    return sorted(name for name in left | right if left.get(name) != right.get(name))
