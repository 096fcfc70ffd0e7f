import json
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from bayescl import (
    Experiment,
    FineTune,
    Result,
    Run,
    SweepError,
    evaluate,
    grid,
    load_results,
    load_scenario,
    make_scenario,
    sweep,
)
from bayescl.cli import main as cli
from bayescl.experiments import provenance, studies, workers
from bayescl.experiments import sweep as sweep_module
from bayescl.experiments.plans import run_name
from bayescl.experiments.result import group
from bayescl.experiments.studies.index import experiments

TINY = Run("finetune", "four-way", {"steps": 3, "hidden": (4,)})
PATHS = {"PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[:2]))}


@pytest.fixture
def made(monkeypatch):
    """Makes runs in this process, which is quicker, and lists their names."""
    names = []
    provenance.running_code.cache_clear()  # as in a new worker

    def run_here(jobs, count):
        for name, function in jobs:
            names.append(name)
            yield name, workers._call(workers.cloudpickle.dumps(function))

    monkeypatch.setattr(sweep_module, "run_locally", run_here)
    return names


def with_params(**params):
    return replace(TINY, params={**TINY.params, **params})


def points(seed):
    return np.random.default_rng(seed).normal(size=(80, 2)), np.arange(80) % 4


def classes_seen(learner, scenario, task):
    return {"classes": learner.classes_, "task": torch.tensor(task)}


def task_count(learner, scenario, task):
    return len(scenario)


def test_equal_configurations_share_a_name():
    same = [
        TINY,
        with_params(hidden=[4], random_state=0, progress=True, steps=np.int64(3)),
        replace(TINY, method=FineTune, setting="class", options={"tasks": None}),
        Run(FineTune(steps=3), "four-way", {"hidden": (4,)}, recorder=task_count),
    ]
    assert len(set(map(run_name, same))) == 1
    assert run_name(with_params(learning_rate=1)) == run_name(with_params(learning_rate=1.0))


def test_every_difference_changes_the_name():
    runs = [
        TINY,
        with_params(steps=4),
        with_params(random_state=1),
        *(with_params(encoder=torch.nn.Dropout(p)) for p in (0.1, 0.2)),
        replace(TINY, method="replay"),
        replace(TINY, seed=1),
        replace(TINY, setting="domain"),
        replace(TINY, split="validation"),
        replace(TINY, options={"tasks": 1}),
        *(replace(TINY, scenario=make_scenario(*points(seed))) for seed in (0, 1)),
    ]
    assert len(set(map(run_name, runs))) == len(runs)


@pytest.mark.parametrize("setting", [None, "task"])
def test_a_sweep_gives_what_evaluate_gives(made, tmp_path, setting):
    options = {"class_order": (3, 2, 1, 0)}
    run = replace(TINY, seed=2, setting=setting, options=options)
    learner = FineTune(**TINY.params, multi_head=setting == "task")
    direct = evaluate(learner, load_scenario("four-way", 2, setting, **options))
    [result] = sweep(run, tmp_path)
    assert result.nll == direct.nll
    assert run_name(direct) == run_name(result) == run_name(run)
    assert Result.load(tmp_path / f"{run_name(run)}.json") == result


def test_only_missing_and_damaged_runs_are_made(made, tmp_path):
    runs = grid(TINY, seeds=4)
    names = list(map(run_name, runs))
    assert len(sweep(runs + runs, tmp_path, limit=3)) == 3
    assert made == names[:3]
    files = [tmp_path / f"{name}.json" for name in names]
    files[0].write_bytes(files[0].read_bytes()[:100])
    files[1].write_bytes(files[2].read_bytes())
    made.clear()
    assert [result.seed for result in sweep(runs, tmp_path)] == [0, 1, 2, 3]
    assert made == [names[0], names[1], names[3]]


def test_a_newer_file_is_not_replaced(made, tmp_path):
    path = tmp_path / f"{run_name(TINY)}.json"
    path.write_text('{"format": 99, "method": "finetune"}')
    with pytest.raises(ValueError, match="upgrade"):
        sweep(TINY, tmp_path)
    assert json.loads(path.read_text())["format"] == 99


def test_a_file_from_before_a_setting_existed_is_found(made, tmp_path):
    [result] = sweep(TINY, tmp_path / "new")
    old = replace(result, params={k: v for k, v in result.params.items() if k != "batch_size"})
    old.save(tmp_path / f"{run_name(old)}.json")
    rows = {"default": TINY, "changed": with_params(batch_size=7)}
    assert load_results(Experiment("", rows, seeds=1), tmp_path, partial=True) == {"default": [old]}


def test_a_run_that_another_sweep_finishes_is_skipped(made, tmp_path):
    runs = grid(TINY, seeds=2)
    [other] = sweep(runs[1], tmp_path / "other")

    def meanwhile(learner, scenario, task):
        other.save(tmp_path / f"{run_name(other)}.json")

    made.clear()
    assert sweep([replace(runs[0], recorder=meanwhile), runs[1]], tmp_path)[1] == other
    assert made == [run_name(runs[0])]


def test_recorders_add_to_a_result(made, tmp_path):
    [plain] = sweep(TINY, tmp_path)
    sweep(replace(TINY, recorder=f"{__name__}:classes_seen"), tmp_path)
    [result] = sweep([TINY, replace(TINY, recorder=task_count)], tmp_path)
    assert result.extras["classes_seen"][1] == {"classes": [0, 1, 2, 3], "task": 1}
    assert result.extras["task_count"] == [2, 2]
    assert result.nll == plain.nll
    assert sweep([replace(TINY, recorder=classes_seen), TINY], tmp_path) == [result]
    assert len(made) == 3
    assert len(list(tmp_path.iterdir())) == 1


def test_own_data_is_run_again_when_it_changes(made, tmp_path):
    path = tmp_path / "points.npz"
    for seed in (0, 0, 1):
        X, y = points(seed)
        np.savez(path, X=X, y=y)
        sweep(replace(TINY, scenario=path), tmp_path)
    assert len(made) == 2


def test_seeds_of_own_scenarios_make_one_row(made, tmp_path):
    runs = [replace(TINY, scenario=make_scenario(*points(0), seed=s), seed=s) for s in (0, 1)]
    assert [len(row) for row in group(sweep(runs, tmp_path)).values()] == [2]


def test_the_jpeg_copy_leaves_no_path_in_results(made, tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESCL_DATA", str(tmp_path / "data"))
    run = replace(TINY, scenario="cifar10-jpeg")
    with pytest.raises(SweepError, match=r"no folder .*cifar10-jpeg"):
        sweep(run, tmp_path)
    for i in range(12):
        folder = tmp_path / "data/cifar10-jpeg" / ("train" if i > 3 else "test") / "ab"[i % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (20 * i, 0, 0)).save(folder / f"{i}.jpg")
    [result] = sweep(run, tmp_path)
    assert tmp_path.name not in result.to_json()
    monkeypatch.setenv("BAYESCL_DATA", str(tmp_path / "nowhere"))
    assert load_results(Experiment("", {"row": run}, seeds=1), tmp_path) == {"row": [result]}


def returns_an_object(learner, scenario, task):
    return learner


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (with_params(step=1), "Did you mean 'steps'"),
        (with_params(steps=-1), "steps must be"),
        (replace(TINY, method=dict), "a Learner class"),
        (replace(TINY, scenario="split-digit"), "split-digits"),
        (replace(TINY, scenario=[1]), "a path or a Scenario"),
        (replace(TINY, split="train"), "split must be"),
        (replace(TINY, setting="tasks"), "Unknown setting"),
        (replace(TINY, seed=-1), "seed must be"),
        (replace(TINY, options={"task": 1}), "Unknown scenario option"),
        (replace(TINY, scenario=make_scenario(*points(0)), setting="task"), "its own setting"),
        (replace(TINY, recorder="os:nothing"), "Cannot import the recorder"),
        (replace(TINY, recorder=lambda *_: 0), "made with def"),
        (replace(TINY, seed=1, recorder=returns_an_object), "returned a FineTune"),
    ],
)
def test_a_bad_run_is_reported_after_the_rest(made, tmp_path, run, message):
    with pytest.raises(SweepError, match=message) as caught:
        sweep([run, TINY], tmp_path)
    assert len(caught.value.failures) == 1
    assert [run_name(result) for result in caught.value.results] == [run_name(TINY)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(sweep, ["finetune"]), "Expected runs"),
        (partial(sweep, TINY, jobs=0), "jobs must be"),
        (partial(sweep, TINY, jobs=2, scheduler="unused"), "not both"),
        (lambda _: grid(TINY, steps=3), r"steps=\[3\]"),
        (lambda _: Experiment("", {"a": TINY}, seeds_for={"b": 1}), "seeds_for"),
    ],
)
def test_bad_arguments(tmp_path, call, message):
    with pytest.raises(ValueError, match=message):
        call(tmp_path)


@pytest.mark.parametrize(("count", "cap", "threads"), [(2, "", "4"), (2, "1", "1"), (16, "", "1")])
def test_cores_are_shared_out(monkeypatch, count, cap, threads):
    monkeypatch.setattr(workers.joblib, "cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", cap)
    assert set(workers.thread_limits(count).values()) == {threads}
    assert workers.thread_limits(1) == {}


def test_workers_survive_a_death_and_a_job_that_cannot_be_sent():
    jobs = {
        "dies": partial(os._exit, 9),
        "unsendable": partial(print, threading.Lock()),
        "prints": partial(print, "noise"),
        **{str(n): partial(pow, n, 2) for n in range(5)},
    }
    outcomes = dict(workers.run_locally(jobs.items(), 2))
    assert "died with status 9" in outcomes.pop("dies").message
    assert "pickle" in outcomes.pop("unsendable").message
    assert outcomes == {"prints": None} | {str(n): n**2 for n in range(5)}


def test_a_local_class_runs_in_a_worker_and_has_its_own_peak_memory(tmp_path):
    @dataclass(kw_only=True, eq=False, repr=False)
    class Hungry(FineTune):
        megabytes: int = 0

        def _learn(self, X, y, task):
            np.ones(self.megabytes * 2**20, dtype=np.uint8)
            super()._learn(X, y, task)

    learner = Hungry(**TINY.params)
    runs = grid(Run(learner, make_scenario(*points(0))), megabytes=[300, 0])
    large, small = sweep(runs, tmp_path, jobs=1)
    assert large.nll == small.nll == evaluate(Hungry(**TINY.params), runs[0].scenario).nll
    assert not hasattr(learner, "classes_")
    if "peak_memory_bytes" in large.extras:
        assert large.extras["peak_memory_bytes"] - small.extras["peak_memory_bytes"] > 200e6


def hang(learner, scenario, task):
    Path("pid.part").write_text(str(os.getpid()))
    Path("pid.part").replace("pid")
    time.sleep(600)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_stopped_sweep_leaves_no_worker_and_resumes(made, tmp_path, how):
    runs = grid(TINY, seeds=2)
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from bayescl import Run, sweep;"
        f"sweep({[runs[0], replace(runs[1], recorder='test_sweep:hang')]}, 'out', jobs=1)"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | PATHS) as p:
        try:
            wait_for(lambda: (tmp_path / "pid").exists() or p.poll() is not None)
            worker = psutil.Process(int((tmp_path / "pid").read_text()))
            p.send_signal(getattr(signal, how))
            wait_for(lambda: has_ended(worker) and p.poll() is not None)
        finally:
            p.kill()
    assert len(sweep(runs, tmp_path / "out")) == 2
    assert made == [run_name(runs[1])]


@pytest.fixture
def family(tmp_path, monkeypatch):
    """Puts one new module in place of the declared families."""
    (tmp_path / "new_family.py").write_text(
        "from bayescl import Experiment, Run\n"
        f"run = {TINY}\n"
        "EXPERIMENTS = {\n"
        "    'good': Experiment('Works', {'Tiny': run}, seeds=2),\n"
        "    'mixed': Experiment('Half works', {'Bad': Run('nope', 'ring'), 'Same': run}, 1),\n"
        "}\n"
    )
    monkeypatch.setattr(studies, "__path__", [str(tmp_path)])
    yield
    sys.modules.pop(f"{studies.__name__}.new_family", None)


@pytest.mark.usefixtures("family")
def test_reproduce(made, tmp_path, capsys):
    out = ["--out", str(tmp_path / "out")]
    assert cli.main(["reproduce", "--list"]) == 0
    assert capsys.readouterr().out.split()[:4] == ["good", "2", "runs", "Works"]

    assert cli.main(["reproduce", "good", "--limit", "1", *out]) == 0
    with pytest.raises(FileNotFoundError, match=r"lacks 1 of 2 runs.*bayescl reproduce good"):
        load_results("good", out[1])

    assert cli.main(["reproduce", "--seeds", "3", *out]) == 1
    printed = capsys.readouterr()
    assert "Unknown method 'nope'" in printed.err
    assert "left]" in printed.err
    assert "Same" in printed.out
    assert len(made) == 3
    assert [result.seed for result in load_results("good", out[1])["Tiny"]] == [0, 1]

    assert "Nothing was trained" not in printed.err
    assert cli.main(["reproduce", "good", *out]) == 0
    assert "Nothing was trained" in capsys.readouterr().err


@pytest.mark.usefixtures("family")
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("good", "--out DIR"),
        ("god --out unused", "Did you mean 'good'"),
        ("good --seeds 0 --out unused", "at least 1"),
        ("good --out new_family.py", "it is a file"),
    ],
)
def test_mistakes_get_one_line(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["reproduce", *words.split()]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_every_declared_run_is_valid():
    for name, experiment in experiments().items():
        names = [run_name(run) for run in experiment.rows.values()]
        assert names, f"{name} has no rows"


@pytest.mark.usefixtures("family")
def test_a_folder_for_each_experiment(made, tmp_path, capsys):
    out = tmp_path / "out"
    (out / "mixed").mkdir(parents=True)
    command = ["reproduce", "good", "--out", str(out)]
    assert cli.main([*command, "--check"]) == 1
    assert cli.main(command) == 0
    first, second = sorted((out / "good").iterdir())
    first.rename(out / "mixed" / first.name)  # as if the other experiment had made it
    assert cli.main(command) == cli.main([*command, "--check"]) == 0
    assert len(made) == 2

    second.unlink()
    replace(Result.load(kept := out / "mixed" / first.name), provenance={}).save(kept)
    assert cli.main(command) == 2
    assert "commit not recorded" in capsys.readouterr().err


@pytest.mark.usefixtures("family")
@pytest.mark.parametrize(
    ("field", "factor", "status"), [("nll", 1.01, 0), ("nll", 1.2, 1), ("accuracy", 0.5, 1)]
)
def test_check_reruns_the_quickest_run_and_writes_nothing(
    made, tmp_path, capsys, field, factor, status
):
    slow, quick = sweep(grid(TINY, seeds=2), out := tmp_path / "out")
    replace(slow, seconds=9.0, nll=99.0).save(out / f"{run_name(slow)}.json")
    altered = replace(quick, seconds=1.0, provenance={}, **{field: factor * getattr(quick, field)})
    altered.save(out / f"{run_name(quick)}.json")
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert cli.main(["reproduce", "good", "--check", "--out", str(out)]) == status
    printed = capsys.readouterr().out
    assert f"{run_name(quick)} (commit not recorded)" in printed
    assert f"Reran 1 of the 2 stored runs, and {1 - status} agreed" in printed
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize("other", [{}, {"version": "0.0.1", "commit": "0" * 40, "dirty": False}])
def test_runs_from_other_code_are_read_but_not_added_to(made, tmp_path, other):
    [result] = sweep(replace(TINY, recorder=classes_seen), tmp_path)
    (old := replace(result, provenance=other)).save(tmp_path / f"{run_name(TINY)}.json")
    assert sweep(TINY, tmp_path) == [old]
    with pytest.raises(ValueError, match=r"Other code .* Use a new folder"):
        sweep(grid(TINY, seeds=2), tmp_path)
    assert len(made) == 1
    [again] = sweep(replace(TINY, recorder=task_count), tmp_path)
    assert again.provenance == result.provenance
    assert "classes_seen" not in again.extras
