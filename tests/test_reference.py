"""The docstrings behind the reference: complete, true to the code, and with examples."""

import ast
import doctest
import inspect
import json
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

import bayescl
from bayescl.core.estimator import Estimator
from scripts import commands, reference
from tests.commands import SMALL, answers, orders

FOLDER = Path(__file__).parents[1] / "nbs" / "reference"
PAGES = {
    page.stem: reference.HELP_CALL.findall(page.read_text(encoding="utf-8"))
    for page in sorted(FOLDER.glob("*.ipynb"))
    if page.stem != "commands"
}
PATHS = [path for paths in PAGES.values() for path in paths]
DESCRIBED_BY_ATTRIBUTES = {
    "Result",
    "ClassStream",
    "AmountStream",
    "SweepError",
    "AmountAnswers",
    "Answers",
    "Uncertainty",
}


def is_estimator(item):
    return inspect.isclass(item) and issubclass(item, Estimator)


def test_every_public_name_is_on_one_page():
    expected = [f"bayescl.{name}" for name in [*bayescl.__all__, "testing.check_learner"]]
    assert sorted(PATHS) == sorted(expected)


@pytest.mark.parametrize("path", PATHS)
def test_every_parameter_is_described_with_its_true_default(path):
    item = resolve_name(path)
    assert all(text.endswith(".") for text in reference.descriptions(path).values())
    if item.__name__ in DESCRIBED_BY_ATTRIBUTES:
        assert set(getattr(item, "__annotations__", {})) - {"format"} <= {
            *reference.attributes(item)
        }
        return
    listed = {e.arg_name.lstrip("*"): e.default for e in reference.read_docstring(item).parameters}
    parameters = inspect.signature(item).parameters
    assert listed.keys() == parameters.keys()
    if is_estimator(item):
        defaults = {name: ast.literal_eval(text) for name, text in listed.items()}
        assert defaults == {name: each.default for name, each in parameters.items()}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run_and_leave_the_listed_attributes(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if page == "saving":
        pytest.importorskip("torch", minversion="2.9")
        pytest.importorskip("onnxruntime")
    runner = doctest.DocTestRunner()
    for item in map(resolve_name, PAGES[page]):
        text = reference.read_docstring(item).example
        example = doctest.DocTestParser().get_doctest(text, {}, item.__name__, None, 0)
        runner.run(example, clear_globs=False)
        if is_estimator(item) and text:
            assert all(hasattr(example.globs["model"], name) for name in reference.attributes(item))
        for method in reference.methods(item).values():
            text = reference.read_docstring(method).example
            runner.run(doctest.DocTestParser().get_doctest(text, {}, method.__name__, None, 0))
    assert runner.failures == 0 < runner.tries


def test_an_entry_has_inherited_settings_and_methods():
    entry = reference.markdown("bayescl.ConjugateCL", alone=True)
    for anchor in ("random_state", "features", "class_count_", "retire", "predict", "save"):
        assert f"{{#ConjugateCL.{anchor}}}" in entry
    for anchor in ("fitted", "head_module", "state_", "stored_state"):
        assert f"{{#ConjugateCL.{anchor}}}" not in entry


def test_the_settings_that_every_estimator_has_read_the_same_in_each():
    def described(item):
        return {(e.arg_name, e.description) for e in reference.read_docstring(item).parameters}

    estimators = filter(is_estimator, map(resolve_name, PATHS))
    assert all(described(bayescl.Learner) <= described(each) for each in estimators)


@pytest.mark.parametrize("path", PATHS)
def test_the_page_shows_the_defaults_of_the_signatures(path):
    entry, item = reference.markdown(path, alone=True), resolve_name(path)
    assert ">>>" not in entry
    for anchor, kind in re.findall(r"\{#\w+\.([\w.]+)\} \[`(.*)`\]\{\.kind\}", entry):
        *method, name = anchor.split(".")
        parameter = inspect.signature(getattr(item, *method) if method else item).parameters[name]
        described, stated, default = kind.partition("default ")
        assert bool(stated) == (parameter.default is not parameter.empty)
        assert not described.startswith("None")
        if stated and repr(parameter.default) != "<factory>":
            assert ast.literal_eval(default) == parameter.default


def test_a_learner_that_refuses_weights_does_not_offer_them():
    kalman, replay = (reference.markdown(f"bayescl.{n}", True) for n in ("KalmanCL", "Replay"))
    for anchor in ("fit.sample_weight}", "partial_fit.sample_weight}"):
        assert anchor not in kalman
        assert anchor in replay


COMMANDS = "\n".join(
    "".join(cell["source"])
    for cell in json.loads((FOLDER / "commands.ipynb").read_bytes())["cells"]
)


def test_every_command_has_an_entry_with_its_flags_and_their_defaults():
    assert sorted(commands.HELP_CELL.findall(COMMANDS)) == sorted(commands.parsers())
    for command in commands.parsers():
        entry = commands.markdown(command)
        for action in commands.arguments(command):
            assert f"{{#{commands.anchor(command, action)}}}" in entry
            if action.option_strings and type(action.default) in (int, float, str):
                default = commands.meaning(action)[1]
                assert type(action.default)(default) == action.default


def test_the_example_of_each_command_runs(run, monkeypatch):
    pytest.importorskip("torch", minversion="2.9")
    monkeypatch.setattr("bayescl.cli.main.demo_command", lambda args: 0)  # test_cli.py runs it
    for seed, name in enumerate(["sales", "new", "held_out"]):
        table = orders(90, seed, ("basic", "plus", "team"))[["price", "label"]]
        table.rename(columns={"label": "plan"}).to_csv(f"{name}.csv", index=False)
    run(f"learn north.model sales.csv --label plan {SMALL}")
    run("learn south.model new.csv --like north.model")
    for command in commands.parsers():
        run(commands.example(command).removeprefix("bayescl "))
    assert bayescl.load("shop.model").classes_.tolist() == ["premium", "team"]


def test_every_column_that_a_command_writes_is_described(run):
    def described(command):
        return set(
            re.findall(r"`(\w+)`", COMMANDS.split(f'("{command}")')[1].split("print_help")[0])
        )

    kinds = {
        "a": "",
        "b": "--method conjugate-regressor --label price",
        "c": "--method conjugate-tagger",
    }
    for model, flags in kinds.items():
        run(f"learn {model} orders.csv --keep-vectors {flags} {SMALL}")
    orders(seed=1).to_csv("held.csv", index=False)
    run("calibrate a held.csv --max-error 0.5")
    for model in kinds:
        said = answers(run(f"predict {model} orders.csv --neighbours 1 --explain 1"))
        assert {*said[0]} <= described("predict")
        assert {*json.loads(run(f"evaluate {model} orders.csv --json").out)} <= described(
            "evaluate"
        )
    for line in (f"suggest {model} {data}" for model in kinds for data in ("orders.csv", "")):
        assert {*run(line).out.splitlines()[0].split(",")} <= described("suggest")
