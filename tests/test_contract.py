"""Every registered learner keeps the contract."""

import multiprocessing
import subprocess

import pytest

from bayescl.core.registry import METHODS, get_method
from bayescl.testing import CHECKS, check_learner


@pytest.fixture
def _quick_processes(monkeypatch):
    """Fork each new process from one that has imported torch, and has never seen a learner."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return
    context, run = multiprocessing.get_context("forkserver"), subprocess.run
    context.set_forkserver_preload(["torch._dynamo", "sklearn.metrics"])

    def run_script(command, **options):
        if command[1:2] != ["-c"]:
            return run(command, **options)
        script = f"import sys\nsys.argv[1:] = {[*map(str, command[3:])]}\n{command[2]}"
        process = context.Process(target=exec, args=(script, {}))
        process.start()
        process.join()
        assert process.exitcode == 0

    monkeypatch.setattr(subprocess, "run", run_script)


@pytest.mark.usefixtures("_quick_processes")
@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", list(METHODS))
def test_contract(name, check):
    method = get_method(name)
    if check in method._exemptions:
        pytest.skip(method._exemptions[check])
    check_learner(method, [check])


@pytest.mark.slow
@pytest.mark.parametrize("name", list(METHODS))
def test_contract_with_the_other_kind_of_head(name):
    method = get_method(name)
    learner = method(**method._tiny_settings)
    if not hasattr(learner, "multi_head"):
        pytest.skip("It has one kind of head.")
    learner.set_params(multi_head=not learner.multi_head)
    check_learner(learner, set(CHECKS) - {"resumption", "containers", "bad_input"})
