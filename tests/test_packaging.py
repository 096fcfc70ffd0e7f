"""What gets built and installed, and what importing it costs."""

import ast
import configparser
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import bayescl

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
DEVELOPMENT_TOOLS = {"execnb", "fastcore", "nbdev"}


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    """The files of a wheel built from a tree in which nbdev has left its index."""
    source, unpacked = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("wheel")
    for name in ("bayescl", "scripts"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    (source / "bayescl" / "_modidx.py").touch()
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(command, cwd=source, check=True)
    (wheel,) = (source / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    return unpacked


def packages_loaded_by(code, folder):
    """The top-level packages in a new process, once `code` has run on the bayescl in `folder`."""
    script = f"import sys, bayescl\n{code}\nprint()\nprint(bayescl.__file__)\nprint(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    *_, origin, modules = output.splitlines()
    assert Path(origin).resolve().is_relative_to(folder.resolve())
    return {name.partition(".")[0] for name in modules.split()}


def test_settings_ini_mirrors_pyproject():
    settings = configparser.ConfigParser()
    settings.read(ROOT / "settings.ini")
    project, nbdev = PYPROJECT["project"], PYPROJECT["tool"]["nbdev"]
    assert settings.defaults() == {
        "lib_name": project["name"],
        "version": bayescl.__version__,
        "min_python": project["requires-python"].removeprefix(">="),
        **{key: nbdev[key] for key in ("nbs_path", "lib_path", "doc_path", "tst_flags")},
    }


def test_wheel_holds_the_whole_package_and_nothing_else(unpacked_wheel):
    modules = {path.relative_to(ROOT) for path in ROOT.glob("bayescl/**/*.py")}
    expected = modules - {Path("bayescl/_modidx.py")} | {
        Path("bayescl/py.typed"),
        Path("bayescl/__init__.pyi"),
    }
    shipped = {
        path.relative_to(unpacked_wheel)
        for path in unpacked_wheel.rglob("*")
        if path.is_file() and ".dist-info" not in str(path) and path.suffix != ".pyc"
    }
    assert shipped == expected
    assert {path.parent / "__init__.py" for path in modules} <= shipped


def test_no_module_imports_a_development_tool(unpacked_wheel):
    """Reads the source, so that imports inside functions count too."""
    for path in unpacked_wheel.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                names = [node.module]
            assert not {name.partition(".")[0] for name in names} & DEVELOPMENT_TOOLS, path


def test_public_names_load_from_the_wheel_without_development_tools(unpacked_wheel):
    assert not packages_loaded_by("from bayescl import *", unpacked_wheel) & DEVELOPMENT_TOOLS


def test_import_is_light(unpacked_wheel):
    assert not packages_loaded_by("", unpacked_wheel) & {"matplotlib", "torch"}


def test_help_is_light(unpacked_wheel):
    module, function = PYPROJECT["project"]["scripts"]["bayescl"].split(":")
    code = f"""
from {module} import {function}
sys.argv = ["bayescl", "--help"]
try:
    status = {function}()
except SystemExit as stop:
    status = stop.code
assert not status
"""
    assert not packages_loaded_by(code, unpacked_wheel) & {"matplotlib", "torch"}
