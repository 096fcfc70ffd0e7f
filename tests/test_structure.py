"""The shape of the package: which way imports point, how deep classes go, and where code lives."""

import ast
import graphlib
import json
import re
from pathlib import Path

import pytest

from bayescl import Learner
from bayescl.core.estimator import Estimator
from bayescl.core.registry import METHODS, get_method

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in ROOT.glob("bayescl/*/**/*.py")
    if path.stem != "__init__"
}
# The estimator and its networks build on the encoders. The rest of `core` lies under everything.
ABOVE_ENCODERS = {
    *("checkpoint", "draws", "early_rows", "estimator", "learner", "networks", "regressor"),
    "summary",
}
LAYERS = [
    *("base", "inputs", "encoders", "core", "inference", "decisions", "methods"),
    *("experiments", "cli"),
]
MAY_IMPORT = {layer: LAYERS[:i] for i, layer in enumerate(LAYERS)} | {
    "data": LAYERS[:3],
    "testing": LAYERS[:4],
    "experiments": [*LAYERS[:7], "data"],
    "cli": [*LAYERS[:7], "data", "experiments"],
    "formats": LAYERS[:7],
    "serving": LAYERS[:7],
}
REACH_FORMATS = {"bayescl.core.checkpoint", "bayescl.core.estimator"}


def layer_of(module):
    _, package, *_, name = module.split(".")
    return "base" if package == "core" and name not in ABOVE_ENCODERS else package


def imported_by(module):
    """Our modules that it imports anywhere: in a function too, or only for type checking."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            parents = module.split(".")[: -node.level] if node.level else []
            source = ".".join(filter(None, [*parents, node.module]))
            yield from {source, *(f"{source}.{a.name}" for a in node.names)} & MODULES.keys()


def test_imports_point_one_way():
    graph = {module: set(imported_by(module)) for module in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)
    for module, imports in graph.items():
        allowed = {layer_of(module), *MAY_IMPORT[layer_of(module)]}
        allowed |= {"formats"} if module in REACH_FORMATS else set()
        assert set(map(layer_of, imports)) <= allowed, module


def test_the_commands_use_nothing_private_of_a_model():
    for module in (name for name in MODULES if layer_of(name) == "cli"):
        for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                # A learner's author declares this one, as the guide says.
                assert ast.unparse(node.value) == "self" or node.attr == "_module_setting", module


def test_a_notebook_in_a_folder_is_named_for_its_module():
    for path in ROOT.glob("nbs/*/**/*.ipynb"):
        if ".ipynb_checkpoints" not in path.parts:
            cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
            code = "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code")
            expected = ".".join(path.relative_to(ROOT / "nbs").with_suffix("").parts)
            assert re.findall(r"(?m)^#\| default_exp (\S+)", code) in ([], [expected])


@pytest.mark.parametrize("name", list(METHODS))
def test_a_learner_is_shallow(name):
    method = get_method(name)
    ours = [c for c in method.__mro__ if "bayescl" in c.__module__]
    ours = [c for c in ours if c.__module__ != "bayescl.core.draws"]  # which only add answers
    assert ours[-2:] == [Learner, Estimator]
    assert len(ours) <= 6  # the exact learners share their sums, their typicality and their labels
