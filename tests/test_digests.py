"""A result is reused only while its data, its objects and the user's own code are the same."""

import os
import shutil
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from gpytorch.kernels import MaternKernel
from PIL import Image
from torch import nn

from bayescl import Run, make_scenario
from bayescl.experiments.digests import data_digest
from bayescl.experiments.plans import make_plan, run_name

SOURCE = """
from types import SimpleNamespace
import torch
from bayescl import FineTune

SHIFT = 1.0
BEND, CONFIG = torch.sin, SimpleNamespace(gain=1)

def helper(X):
    return X + SHIFT  # a remark

class Base(FineTune):
    limit = 5

class Mine(Base):
    def _learn(self, X, y, task):
        super()._learn(helper(X).clamp(max=self.limit), y, task)

class Squash(torch.nn.Module):
    def forward(self, X):
        return X.tanh()

def blur(X, by=0.1):
    return BEND(X) * by * CONFIG.gain

def count(learner, scenario, task):
    return 7
"""


@pytest.fixture
def plan_of(monkeypatch):
    """Runs source as a notebook would, with no file behind it, and plans a run of its learner."""

    def plan(source):
        mine = ModuleType("notebook")
        monkeypatch.setitem(sys.modules, "notebook", mine)
        exec(source, vars(mine))
        params = {"steps": 1, "encoder": mine.Squash(), "augment": mine.blur}
        return make_plan(Run(mine.Mine, "four-way", params, recorder=mine.count))

    return plan


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("max=", "min="),
        ("X + SHIFT", "X - SHIFT"),
        ("SHIFT = 1.0", "SHIFT = 2.0"),
        ("limit = 5", "limit = 6"),
        ("tanh", "relu"),
        ("torch.sin", "torch.cos"),
        ("gain=1", "gain=2"),
        ("by=0.1", "by=0.2"),
        ("return 7", "return 8"),
    ],
)
def test_changed_code_is_run_again(plan_of, tmp_path, old, new):
    plan = plan_of(SOURCE)
    plan.execute().save(tmp_path / f"{plan.name}.json")
    assert plan_of("\n\n" + SOURCE.replace("a remark", "") + "clamp = 3").find(tmp_path)
    assert plan_of(SOURCE.replace(old, new)).find(tmp_path) is None


def test_kernels_that_differ_in_a_plain_attribute():
    runs = [Run("vargp", "four-way", {"kernel": MaternKernel(nu=nu)}) for nu in (0.5, 2.5, 2.5)]
    assert len(set(map(run_name, runs))) == 2


def test_a_folder_is_known_by_its_pixels_and_labels(tmp_path):
    folder = tmp_path / "photos"
    for shade, label in enumerate(["cat", "dog"]):
        (folder / label).mkdir(parents=True)
        Image.new("L", (4, 4), shade).save(folder / label / "1.bmp")
    first = data_digest(folder)
    assert (
        data_digest(shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)) == first
    )

    before = os.stat(image := folder / "cat" / "1.bmp")
    Image.new("L", (4, 4), 9).save(image)
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    second = data_digest(folder)
    (folder / "dog").rename(folder / "emu")
    assert len({first, second, data_digest(folder)}) == 3


def test_a_frame_is_known_by_its_values_and_not_its_library():
    columns, y = {"a": np.arange(20.0), "b": np.arange(20) % 3}, np.arange(20) % 2
    frames = pd.DataFrame(columns), pl.DataFrame(columns), pd.DataFrame(columns) + 1
    first, second, third = (data_digest(make_scenario(frame, y)) for frame in frames)
    assert first == second != third


def test_freezing_an_encoder_makes_another_run():
    run = Run("replay", "four-way", {"encoder": (encoder := nn.Linear(2, 2))})
    before = run_name(run)
    encoder.requires_grad_(False)
    assert run_name(run) != before
