"""The device paths, on a simulated accelerator: see simulated_device.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from torch.utils import backend_registration

pytestmark = pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this version of torch cannot have a device written in Python",
)


def run_on(like, part):
    command = [sys.executable, "-m", "tests.device_cases", like, part]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("like", ["cuda", "mps"])
def test_every_learner_works_and_more_work_means_no_more_waiting(like):
    report = run_on(like, "methods")
    assert not report["failures"], "\n".join(report["failures"].values())
    for name, (long, short) in report["counts"].items():  # 60 and 10 steps, or 600 and 100 rows
        assert long["transfers"] == short["transfers"] < 50, name
        assert long["read-backs"] <= short["read-backs"] + 1 < 40, name
        if like == "cuda" and name == "conjugate":
            assert long["bytes read"] < 1.25 * 600 * 64 * 8  # the scored rows, and no queries


@pytest.mark.slow
@pytest.mark.parametrize("like", ["cuda", "mps"])
def test_the_variants_work(like):
    failures = run_on(like, "variants")["failures"]
    assert not failures, "\n".join(failures.values())
