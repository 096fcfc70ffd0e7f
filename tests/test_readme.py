"""Every snippet in the README, run as a reader would run it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bayescl.cli import learn
from bayescl.cli import main as cli
from bayescl.cli.run import DEMO

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^``` ?(\w*)\n(.*?)^```", README, re.DOTALL | re.MULTILINE)
COMMANDS = [
    shlex.split(line, comments=True)
    for language, code in BLOCKS
    if language == "sh"
    for line in code.splitlines()
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def make(*words):
    command = [
        "make",
        "--no-print-directory",
        "-f",
        ROOT / "Makefile",
        f"USE_ENV={sys.prefix}",
        *words,
    ]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_every_snippet_is_of_a_kind_that_is_run_here():
    assert {language for language, _ in BLOCKS} == {"python", "sh"}
    others = [words for words in COMMANDS if words[0] != "bayescl"]
    assert others == [["make", "demo"], ["make", "test"]]


def test_the_python_snippets_run_in_order():
    names = {}
    exec("\n".join(code for language, code in BLOCKS if language == "python"), names)
    assert names["model"].score(names["X_test"], names["y_test"]) > 0.95


def test_the_commands_succeed_in_order(capsys, monkeypatch):
    monkeypatch.setattr(learn, "PICTURE_BACKBONE", "conv")  # no download
    rng = np.random.default_rng(0)
    for shade, name in enumerate(["cats", "dogs", "owls", "yaks"]):
        Path("photos", name).mkdir(parents=True)
        for i in range(10):
            pixels = 60 * shade + rng.integers(60, size=(8, 8, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(f"photos/{name}/{i}.png")
    expected = {"learn": "40 rows", "predict": "yaks"}
    for _, *words in (command for command in COMMANDS if command[0] == "bayescl"):
        assert cli.main(words) == 0
        assert expected[words[0]] in capsys.readouterr().out


def test_make_demo_would_compare_every_learner_that_suits_the_digits():
    assert make("--dry-run", "demo").strip().endswith("/bayescl demo")  # test_cli.py runs that
    assert {"conjugate", "protocl", "vargp", "vcl", "ewc", "fromp", "hibnn"} < set(DEMO)


def test_a_python_that_the_pinned_torch_has_no_build_for_is_named():
    Path("constraints.txt").write_text("torch==0.0.1\n")
    command = ["sh", ROOT / "scripts/explain_install.sh", sys.executable]
    done = subprocess.run(
        command, env=os.environ | {"PIP_NO_INDEX": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert f"torch==0.0.1, and pip finds no build of it for Python {sys.version[:4]}" in done.stderr


def test_make_test_would_run_the_notebooks_and_pytest():
    plan = make("--dry-run", "test")  # for real, it would run this test again
    assert "nbdev-test" in plan
    assert "pytest" in plan
