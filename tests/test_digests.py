"""A result is reused only while its data, its objects and the user's own code are the same."""

import linecache
import os
import shutil
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from torch import nn

from bayescl import Run, make_scenario
from bayescl.experiments.plans import data_digest, make_plan, run_name, source_digest
from tests.gpytorch_kernels import matern

SOURCE = """
import torch
from bayescl import FineTune

def helper(X):
    return (X + 1) / 2

class Base(FineTune):
    limit = 5

class Mine(Base):
    def _learn(self, X, y, task):
        super()._learn(helper(X).clamp(max=self.limit), y, task)

class Squash(torch.nn.Module):
    def forward(self, X):
        return X.tanh()

def blur(X, by=0.1):
    return X.sin() * by

def count(learner, scenario, task):
    return 7
"""


@pytest.fixture(params=["file", "notebook"])
def plan_of(request, monkeypatch, tmp_path):
    """Runs source from one of the places where people write it, and plans a run of its learner."""

    def plan(source):
        mine, path = ModuleType("mine"), tmp_path / "mine.py"
        monkeypatch.setitem(sys.modules, "mine", mine)
        path.write_text(source)
        linecache.checkcache(str(path))
        if request.param == "file":
            mine.__file__ = str(path)
        exec(compile(source, str(path), "exec"), vars(mine))
        params = {"steps": 1, "encoder": mine.Squash(), "augment": mine.blur}
        return make_plan(Run(mine.Mine, "four-way", params, recorder=mine.count))

    return plan


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("max=self.limit", "max=(self.limit + 1)"),
        ("limit = 5", "limit = 50"),
        ("tanh", "sigmoid"),
        ("X.sin()", "X.sinh()"),
        ("return 7", "return 70"),
    ],
)
def test_changed_code_is_run_again(plan_of, tmp_path, old, new):
    plan = plan_of(SOURCE)
    plan.execute().save(tmp_path / f"{plan.name}.json")
    assert plan_of(SOURCE).find(tmp_path)
    assert plan_of(SOURCE.replace(old, new)).find(tmp_path) is None


@pytest.mark.parametrize("plan_of", ["file"], indirect=True)
def test_the_whole_file_counts_down_to_its_brackets(plan_of):
    assert plan_of(SOURCE).name != plan_of(SOURCE.replace("(X + 1) / 2", "X + 1 / 2")).name


def test_kernels_that_differ_in_a_plain_attribute():
    runs = [Run("vargp", "four-way", {"kernel": matern(nu=nu)}) for nu in (0.5, 2.5, 2.5)]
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


def test_code_without_source_is_never_taken_for_the_same():
    typed = {"__name__": "prompt"}
    exec("def halve(X): return X / 2", typed)
    assert source_digest(typed["halve"]) != source_digest(typed["halve"])
