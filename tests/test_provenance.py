"""Results and benchmark files say which code and which data made them."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayescl import FineTune, Result, evaluate, make_scenario
from bayescl.experiments.provenance import describe_code, name_code, running_code, same_code
from bayescl.experiments.studies.index import read_benchmark
from benchmarks import record


def commit(root):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Change"]):
        subprocess.run(["git", *identity, *words], cwd=root, check=True, capture_output=True)


@pytest.fixture
def package(tmp_path):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/mean.py").write_text("(a + b) / 2")
    commit(tmp_path)
    return tmp_path / "package"


def test_writing_and_committing_results_is_no_change_of_code(package):
    before = describe_code(package)
    assert (len(before["commit"]), before["dirty"]) == (40, False)
    (package.parent / "result.json").write_text("{}")
    assert describe_code(package) == before
    commit(package.parent)
    assert describe_code(package) == before


def test_each_state_of_the_source_is_other_code(package):
    states = [describe_code(package)]
    for name, text in [("new.py", ""), ("mean.py", "a + b / 2"), ("mean.py", "a + b")]:
        (package / name).write_text(text)
        states.append(describe_code(package))
    commit(package.parent)
    states.append(describe_code(package))
    assert [state["dirty"] for state in states] == [False, True, True, True, False]
    assert np.array_equal([[same_code(a, b) for a in states] for b in states], np.eye(5))


def test_an_installed_copy_does_not_borrow_the_commit_of_a_project_around_it(package, monkeypatch):
    (installed := package.parent / "environment").mkdir()
    code = describe_code(installed)
    assert name_code(code) == f"bayescl {code['version']}"
    assert not same_code(code, code | {"version": "0.0.1"})
    monkeypatch.setenv("PATH", str(installed))  # no git
    assert describe_code(package) == code


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame])
def test_a_result_records_its_code_and_data(kind):
    X, y = np.arange(40.0).reshape(20, 2), np.array(["cat", "dog"] * 10, dtype=object)
    first, *others = (
        evaluate(FineTune(steps=1), make_scenario(kind(rows), labels))
        for rows, labels in [(X, y), (X, y), (X + 1, y), (X, y + "s")]
    )
    assert [other.provenance == first.provenance for other in others] == [True, False, False]
    assert first.provenance.items() > running_code().items()
    assert Result.from_json(first.to_json()).provenance == first.provenance
    assert "provenance" not in replace(first, provenance={}).to_dict()


def test_an_older_result_keeps_what_it_had():
    result = Result.load(Path(__file__).parent / "fixtures/result-v1.json")
    assert name_code(result.provenance) == "commit not recorded"


@pytest.fixture
def path(tmp_path, monkeypatch):
    """The file of a benchmark that an earlier process began."""
    monkeypatch.setattr(record, "_used", {})
    monkeypatch.setattr(record, "_resumed", {})
    record.used("first", np.arange(3))
    record.write(path := tmp_path / "benchmarks/made_up.json", {"runs": [1]})
    record._used.clear()
    return path


def test_a_resumed_benchmark_keeps_its_rows_and_their_checksums(path):
    assert record.resume(path) == {"runs": [1]}
    record.used("second", np.arange(4))
    record.write(path, {"runs": [1, 2]})
    assert list(json.loads(path.read_text())["provenance"]["data"]) == ["first", "second"]
    assert read_benchmark(path) == {"runs": [1, 2]}
    assert name_code(json.loads(path.read_text())["provenance"]) == name_code(record.CODE)


def test_a_benchmark_is_not_resumed_on_other_data(path):
    record.resume(path)
    record.used("first", np.arange(4))
    with pytest.raises(SystemExit, match="'first' changed"):
        record.write(path, {})
    assert read_benchmark(path) == {"runs": [1]}


@pytest.mark.parametrize("earlier", [{}, {"provenance": {"version": "0", "commit": "0" * 40}}])
def test_old_rows_never_get_a_new_commit(path, earlier):
    path.write_text(json.dumps({"runs": [1]} | earlier))
    with pytest.raises(SystemExit, match="Other code"):
        record.resume(path)
