"""The docstrings behind the reference: complete, true to the code, and with examples."""

import ast
import doctest
import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

import bayescl
from bayescl.core.estimator import Estimator
from scripts import reference

PAGES = {
    page.stem: reference.HELP_CALL.findall(page.read_text(encoding="utf-8"))
    for page in sorted(Path(__file__).parents[1].glob("nbs/reference/*.ipynb"))
}
PATHS = [path for paths in PAGES.values() for path in paths]
DESCRIBED_BY_ATTRIBUTES = {"Result", "ClassStream", "AmountStream", "SweepError"}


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
    runner = doctest.DocTestRunner()
    for item in map(resolve_name, PAGES[page]):
        text = reference.read_docstring(item).example
        example = doctest.DocTestParser().get_doctest(text, {}, item.__name__, None, 0)
        runner.run(example, clear_globs=False)
        if is_estimator(item) and text:
            assert all(hasattr(example.globs["model"], name) for name in reference.attributes(item))
    assert runner.failures == 0 < runner.tries


def test_an_entry_has_inherited_settings_and_methods():
    entry = reference.markdown("bayescl.ConjugateCL", alone=True)
    for anchor in ("random_state", "features", "class_count_", "unlearn", "predict", "save"):
        assert f"{{#ConjugateCL.{anchor}}}" in entry


def test_the_settings_that_every_estimator_has_read_the_same_in_each():
    def described(item):
        return {(e.arg_name, e.description) for e in reference.read_docstring(item).parameters}

    estimators = filter(is_estimator, map(resolve_name, PATHS))
    assert all(described(bayescl.Learner) <= described(each) for each in estimators)
