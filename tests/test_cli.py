import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import bayescl
from bayescl.cli import main as cli
from bayescl.cli.run import DEMO, parse_setting
from bayescl.core.registry import METHODS, get_method
from bayescl.data.catalogue import SCENARIOS
from bayescl.experiments import evaluation
from bayescl.experiments.result import Result

TINY = ["run", "finetune", "four-way", "--set", "steps=5", "--set", "hidden=4,4"]


def python(code, *args, cwd=None):
    """Run `code` in a new process, without the current folder on its path."""
    env = os.environ | {"PYTHONPATH": str(Path(bayescl.__file__).parents[1])}
    command = [sys.executable, "-P", "-c", code, *args]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, check=True)


def run_json(capsys, *args):
    assert cli.main([*TINY, "--json", *args]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("1e-3", 0.001),
        ("True", True),
        ("false", False),
        ("none", None),
        ("256,256", (256, 256)),
        ("64,", (64,)),
        ("()", ()),
        ("[1, null]", [1, None]),
        ("'none'", "none"),
        ("auto", "auto"),
        ("a=b c", "a=b c"),
    ],
)
def test_values_are_literals_or_else_strings(text, value):
    assert repr(parse_setting(f"key={text}")) == repr(("key", value))


def test_the_seed_reaches_scenario_and_learner(capsys):
    first, again, other = (run_json(capsys, "--seed", seed) for seed in "778")
    assert first["seed"] == first["params"]["random_state"] == 7
    assert first["params"]["hidden"] == [4, 4]
    assert first["nll"] == again["nll"] != other["nll"]


def test_the_task_setting_turns_heads_on_unless_told_otherwise(capsys):
    assert not run_json(capsys)["params"]["multi_head"]
    assert run_json(capsys, "--setting", "task")["params"]["multi_head"]
    told = run_json(capsys, "--setting", "task", "--set", "multi_head=false")
    assert not told["params"]["multi_head"]


def test_out_keeps_each_distinct_run(capsys, tmp_path):
    folder = tmp_path / "new" / "folder"
    for extra in ([], [], ["--set", "steps=6"], ["--split", "validation"]):
        printed = run_json(capsys, "--out", str(folder), *extra)
        assert printed in [Result.load(path).to_dict() for path in folder.glob("*.json")]
    assert sorted(path.suffix for path in folder.iterdir()) == [".json"] * 3 + [".png"] * 3


@pytest.mark.parametrize("command", [TINY, ["demo"]])
def test_a_bad_folder_is_found_before_training(command, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(evaluation, "evaluate", lambda *args, **kwargs: pytest.fail("trained"))
    (tmp_path / "file").write_text("mine")
    assert cli.main([*command, "--out", str(tmp_path / "file")]) == 2
    assert "--out" in capsys.readouterr().err
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["walk"], "walk"),
        (["run", "replay"], "SCENARIO"),
        (["run", "replai", "ring"], "replay"),
        (["run", "no_such_module:Learner", "ring"], "no_such_module"),
        (["run", "replay", "split-digit"], "split-digits"),
        (["run", "replay", "missing.npz"], "missing.npz"),
        ([*TINY, "--seed", "-1"], "--seed"),
        ([*TINY, "--setting", "tasks"], "--setting"),
        ([*TINY, "--set", "steps"], "KEY=VALUE"),
        ([*TINY, "--set", "step=1"], "'steps'"),
        ([*TINY, "--set", "steps=many"], "steps"),
        ([*TINY, "--set", "device=abacus"], "device"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(args, cause, capsys):
    assert cli.main(args) == 2
    out, err = capsys.readouterr()
    assert not out
    assert len(err.splitlines()) == 1
    assert cause in err


def test_ctrl_c_is_quiet(capsys, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(evaluation, "evaluate", interrupt)
    assert cli.main(TINY) == 130
    assert not "".join(capsys.readouterr()).strip()


def test_help_and_list_import_nothing_heavy():
    code = """
import contextlib, sys
from bayescl.cli.main import main
assert main(["list"]) == main([]) == 0
with contextlib.suppress(SystemExit):
    main(["run", "--help"])
assert not {"torch", "matplotlib"} & sys.modules.keys()
"""
    words = python(code).stdout.split()
    built_in = {name for name, entry in METHODS.items() if entry.target.startswith("bayescl.")}
    assert {*built_in, *SCENARIOS, "--setting"} <= set(words)


def test_a_learner_in_the_current_folder_runs_and_may_print(tmp_path):
    (tmp_path / "mine.py").write_text("""
from bayescl import Learner
print("imported")
class Guess(Learner):
    def _learn(self, X, y, task):
        print("learning")
    def _predictor(self, task):
        return lambda X: X.new_zeros(len(X), len(self.classes_))
""")
    code = "import sys; from bayescl.cli.main import main; sys.exit(main())"
    done = python(code, "run", "mine:Guess", "four-way", "--json", cwd=tmp_path)
    result = Result.from_json(done.stdout)
    assert (result.method, result.final_accuracy) == ("mine:Guess", 0.25)


def test_demo_prints_a_table_and_writes_a_figure(capsys, monkeypatch, tmp_path):
    tiny = {name: {**own, **get_method(name)._tiny_settings} for name, own in DEMO.items()}
    monkeypatch.setattr("bayescl.cli.run.DEMO", tiny)
    monkeypatch.chdir(tmp_path)
    assert cli.main(["demo"]) == 0
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    results = [Result.load(path) for path in Path("bayescl-demo").glob("*.json")]
    assert {result.method for result in results} == tiny.keys()
    for result in results:
        assert f"{100 * result.final_accuracy:.1f}" in rows[result.method]
    assert Path("bayescl-demo/demo.png").read_bytes().startswith(b"\x89PNG")
