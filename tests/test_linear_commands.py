"""Amounts, tags and --like in the terminal."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from bayescl import load
from bayescl.cli.main import main

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 2)).round(4)
INPUTS = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "zip": RNG.choice([1010, 2020], 900)})
LABELS = {
    "conjugate": np.where(X[:, 0] > 0, "up", "down"),
    "conjugate-regressor": np.exp(X[:, 0] + RNG.normal(size=900) / 5).round(4),
    "conjugate-tagger": ["|".join(["up"] * (a > 0) + ["far"] * (b > 1)) for a, b in X.tolist()],
}


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(shlex.split(line)) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        return err if status else out

    return run


def write_thirds(method):
    frame = INPUTS.assign(y=LABELS[method], key=[f"r{i}" for i in range(900)])
    for i, name in enumerate("abc"):
        frame[300 * i : 300 * (i + 1)].to_csv(f"{name}.csv", index=False)
    return f"--method {method} --label y --id key --categories zip --set n_features=16"


@pytest.mark.parametrize("features", ["splines", "table"])
@pytest.mark.parametrize("method", LABELS)
def test_a_model_started_like_another_merges_with_it(cli, method, features):
    cli(f"learn first a.csv {write_thirds(method)} --features {features} --keep-vectors")
    cli("learn second b.csv --like first")
    cli("learn second b.csv --like first")  # as a script would, again and again
    assert "600 rows" in cli("merge both first second")
    cli("learn first b.csv")
    merged, straight = (
        pd.read_csv(io.StringIO(cli(f"predict {m} c.csv"))) for m in ("both", "first")
    )
    pd.testing.assert_frame_equal(merged, straight, rtol=1e-4)
    assert "zip (category)" in cli("show second")
    assert "Unlearnt 300 rows" in cli("unlearn both b.csv")
    assert "Unlearnt 2 rows" in cli("unlearn both --ids r0,r1")
    assert "neighbour_1" in cli("predict both c.csv --neighbours 1")


def test_like_takes_any_encoder_and_refuses_what_it_cannot_do(cli):
    for name, rows in (("a", slice(300)), ("b", slice(300, 600))):
        np.savez(name, X=X[rows], y=LABELS["conjugate"][rows])
    cli("learn first a.npz --set n_features=16")
    cli("learn second b.npz --like first")
    cli("merge both first second")
    cli("learn apart b.npz --set n_features=16")
    assert "--like" in cli("merge none first apart", status=2)
    assert "unlike" in cli("learn apart a.npz --like first", status=2)
    assert "cannot change" in cli("learn new b.npz --like first --features table", status=2)
    cli("learn filter a.npz --method kalman")
    assert "only a conjugate" in cli("learn new b.npz --like filter", status=2)


def test_amounts(cli):
    assert "Learnt 300 rows." in cli(f"learn model a.csv {write_thirds('conjugate-regressor')}")
    assert "Nothing changed" in cli("learn model a.csv")
    said = pd.read_csv(io.StringIO(cli("predict model c.csv")))
    report, y = json.loads(cli("evaluate model c.csv --json")), LABELS["conjugate-regressor"][600:]
    assert_allclose(report["mae"], np.abs(said.prediction - y).mean(), rtol=1e-4)
    assert report["coverage"] == np.mean((said.low <= y) & (y <= said.high)) > 0.84
    assert "log" in cli("show model")
    for line in (
        "rename model 1 2",
        "calibrate model c.csv --max-error .1",
        "unlearn model --class 1",
    ):
        assert "regressor" in cli(line, status=2)


def test_tags(cli):
    said = cli(f"learn model a.csv {write_thirds('conjugate-tagger')}")
    assert "Learnt 300 rows." in said
    assert "New tags: far, up" in said
    later = pd.read_csv("b.csv", keep_default_na=False)
    later.assign(y=[[*filter(None, cell.split("|"))] for cell in later.y]).to_json(
        "b.jsonl", orient="records", lines=True
    )
    cli("learn model b.jsonl")
    assert "Nothing changed" in cli("learn model b.csv")
    said = pd.read_csv(io.StringIO(cli("predict model c.csv")), keep_default_na=False)
    expected = load("model").predict(INPUTS[600:])
    assert [sorted(filter(None, cell.split("|"))) for cell in said.tags] == expected
    assert (
        pd.read_csv(io.StringIO(cli("predict model c.csv --top 2"))).tags.str.contains(r"\|").all()
    )
    assert json.loads(cli("evaluate model c.csv --json"))["micro_f1"] > 0.9
    assert "Micro-F1" in cli("evaluate model c.csv")
    assert "300 rows" in cli("calibrate model c.csv")
    cli("rename model far wide")
    assert "Removed tags: up" in cli("unlearn model --class up")
    assert "1 tag, 600 rows" in cli("show model")
    assert cli("suggest model c.csv").startswith("id,tags,probabilities\n")


def test_tags_from_an_archive_and_amounts_from_folders_of_pictures(cli):
    np.savez("rows", X=X, y=X > 0)
    assert "New tags: 0, 1" in cli(
        "learn tags rows.npz --method conjugate-tagger --set n_features=8"
    )
    assert json.loads(cli("evaluate tags rows.npz --json"))["micro_f1"] > 0.95
    for i, level in enumerate(RNG.choice([40, 80, 160], 30)):
        (folder := Path("pictures", f"{level / 10}")).mkdir(parents=True, exist_ok=True)
        pixels = level * RNG.uniform(size=(8, 8))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{i}.png")
    cli("learn light pictures --method conjugate-regressor --features conv --set n_features=72")
    assert json.loads(cli("evaluate light pictures --json"))["mae"] < 2


def test_a_filter_skips_what_it_has_learnt_and_steps_over_gaps(cli):
    frame = INPUTS.assign(label=np.where(np.arange(900) % 10, X[:, 0], np.nan))
    frame[:300].to_csv("log.csv", index=False)
    assert "Learnt 270 rows" in cli("learn model log.csv --method kalman-regressor")
    assert load("model").bank_.rows == 300
    for rows, report in ((300, "Nothing changed"), (400, "Learnt 90 rows")):
        frame[:rows].to_csv("log.csv", index=False)
        assert report in cli("learn model log.csv")
        assert load("model").bank_.rows == rows
