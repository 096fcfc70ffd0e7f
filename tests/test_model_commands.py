"""learn, predict, unlearn, merge and show."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.datasets import load_sample_image

import bayescl
from bayescl import ConjugateCL, load
from bayescl.cli import run as run_module
from bayescl.cli.model_files import locked
from bayescl.encoders import backbones, pretrained
from tests.commands import SMALL, answers, orders, probabilities

TINY_BACKBONE = Path(__file__).parent / "fixtures" / "backbone" / "network"


def save_pictures(folder, names, side=12):
    rng = np.random.default_rng(len(names))
    for name in names:
        Path(folder, name).mkdir(parents=True)
        for i in range(8):
            pixels = rng.integers(40, size=(side, side, 3), dtype=np.uint8)
            pixels[::2, :, ["cat", "dog", "owl"].index(name)] += 200
            Image.fromarray(pixels).save(Path(folder, name, f"{i}.png"))


def test_a_table_is_learnt_as_in_python_and_only_once(run):
    assert "Learnt 60 rows of 3 classes" in run(f"learn m orders.csv {SMALL}").out
    direct = ConjugateCL(n_features=16, random_state=0)
    direct.fit(orders().drop(columns="label"), orders().label).save("direct")
    assert_allclose(probabilities("m"), probabilities("direct"), atol=1e-9)
    before = Path("m").read_bytes()
    assert "Nothing changed" in run("learn m orders.csv").out
    assert Path("m").read_bytes() == before
    pd.concat([orders(), orders(5, 1, ["new"])]).to_csv("grown.csv", index=False)
    report = run("learn m grown.csv").out
    assert all(part in report for part in ("Learnt 5 rows", "New classes: new", "Skipped 60 rows"))


def test_predict_needs_no_flags_and_scores_itself(run):
    orders().rename(columns={"label": "fate"}).to_csv("orders.csv", index=False)
    run(f"learn m orders.csv --label fate {SMALL}")
    later = orders(6, 1).rename(columns={"label": "fate"}).fillna(25.0)
    later.loc[0, "fate"] = "NA"
    later.iloc[:, ::-1].assign(extra=1).to_csv("later.csv", index=False)
    printed = run("predict m later.csv")
    assert [row["label"] for row in answers(printed)] == ["007", "NA", "'=late"] * 2
    assert list(answers(printed)[0]) == ["id", "label", "probability", "typicality"]
    assert "83.3% of 6" in printed.err
    assert "NA taken for 007" in printed.err
    run("predict m later.csv --out answers.csv")
    assert Path("answers.csv").read_text() == printed.out
    top = answers(run("predict m later.csv --top 9"))
    assert [row["id"] for row in top[:4]] == ["1", "1", "1", "2"]
    assert sum(float(row["probability"]) for row in top) == pytest.approx(6, abs=1e-4)
    later.assign(price=1e4).drop(columns="fate").to_csv("odd.csv", index=False)
    printed = run("predict m odd.csv --unknown-below 0.05")
    assert ({row["label"] for row in answers(printed)}, printed.err) == ({"unknown"}, "")


def test_codes_ignored_columns_and_missing_labels(run):
    frame = orders().assign(id=range(60), zip=[10115, 80331] * 30)
    frame.loc[[3, 7], "label"] = None
    frame.to_csv("coded.csv", index=False)
    report = run(f"learn m coded.csv --ignore id,day --categories zip {SMALL}").out
    assert "Skipped 2 rows with no label: 4, 8" in report
    kinds = {"member": "number", "price": "number", "shop": "category", "zip": "category"}
    assert load("m").encoder_.columns == kinds
    assert "new to the model" not in run("learn m coded.csv").out
    frame.assign(price="cheap").to_csv("later.csv", index=False)
    run("learn m later.csv", refused="'price' holds 'cheap' in row 1")
    run("learn m coded.csv --categories price", refused="Start a new one")


def test_merge_and_unlearn_undo_each_other(run):
    orders(30, 1, ["007", "new"]).to_csv("more.csv", index=False)
    exact = f"{SMALL} --features table --set calibrate=false"
    for line in ("a orders.csv", "b more.csv", "both orders.csv", "both more.csv"):
        run(f"learn {line} {exact}")
    assert "90 rows of 4 classes" in run("merge ab a b").out
    assert_allclose(probabilities("ab"), probabilities("both"), atol=1e-6)
    assert "Removed classes: new" in run("unlearn ab more.csv").out
    assert_allclose(probabilities("ab"), probabilities("a"), atol=1e-6)
    run("unlearn ab more.csv", refused="unlearnt already")
    run("unlearn ab orders.csv", refused="Delete the file")
    run("merge ab a b", refused="exists")
    run("merge c a both", refused="Both models")
    run("unlearn ab --class NA", refused="use --retire")
    assert "Removed classes: NA" in run("unlearn ab --retire NA").out
    shown = run("show ab").out
    assert all(part in shown for part in ("2 classes, 40 rows", "20 007", "Format    10", "table"))


def test_labels_and_names_that_could_mislead(run):
    frame = pd.DataFrame({"column0": range(9), "column1": 2, "c": 3, "label": [0, 1, 1] * 3})
    frame.to_csv("whole.csv", index=False)
    frame.assign(c=4, label=[0, 1, None] * 3).to_csv("gaps.csv", index=False, na_rep="NaN")
    assert "column0, column1, c" in run(f"learn a whole.csv {SMALL}").out
    assert "'NaN' is now a class" in run(f"learn b gaps.csv {SMALL}").err
    run("merge c a b", refused="Spell the labels alike")
    run("predict a whole.csv --out b", refused="overwrite the model")
    Path("holes.csv").write_text("column0,column1,c\n1,2,3\n,,\n4,2,3\n")
    assert "Skipped 1 row" in run("predict a holes.csv").err


@pytest.mark.filterwarnings("ignore:typicality rests")
@pytest.mark.parametrize("features", ["conv", "deep-conv --set mirror=true"])
def test_pictures(run, features):
    save_pictures("photos", ["cat", "dog"])
    save_pictures("later", ["owl"], side=20)
    Path("photos/cat/broken.png").write_bytes(Path("photos/cat/0.png").read_bytes()[:200])
    Path("photos/dog/notes.txt").touch()
    report = run(f"learn m photos --features {features} --set n_features=64").out
    assert all(part in report for part in ("16 rows of 2 classes", "broken.png", "notes.txt"))
    assert "New classes: owl" in run("learn m later").out
    assert "100.0% of 16" in run("predict m photos").err
    flat = run("predict m later/owl")
    assert [row["label"] for row in answers(flat)] == ["owl"] * 8
    assert "Accuracy" not in flat.err
    [one] = answers(run("predict m photos/dog/3.png"))
    assert (Path(one["id"]), one["label"]) == (Path("photos/dog/3.png"), "dog")
    run("predict m photos/cat/broken.png", refused="broken.png")
    run("predict m orders.csv", refused="takes pictures")


@pytest.mark.parametrize("features", ["words", TINY_BACKBONE])
def test_texts(run, features):
    texts = ["my card is lost", "lost my card", "refund me", "where is my refund", ""]
    pd.DataFrame({"message": texts, "label": list("aabbb")}).to_csv("inbox.csv", index=False)
    line = f"learn m inbox.csv --text message --features '{features}' {SMALL}"
    assert "Skipped 1 row with no label or no text: 5" in run(line).out
    assert load("m").predict(texts[:4]).tolist() == list("aabb")
    assert [row["label"] for row in answers(run("predict m inbox.csv"))][:4] == list("aabb")
    pd.DataFrame({"message": ["card", "", "message", "refund"]}).to_csv("one.csv", index=False)
    assert [row["id"] for row in answers(run("predict m one.csv"))] == list("1234")


@pytest.mark.slow
def test_the_default_backbones_know_texts_and_photographs(run):
    """The test messages share no telling word with the learnt ones, so only meaning can help."""
    learnt = ["I lost my card", "my card was stolen", "will it rain", "is it sunny today"]
    asked = ["someone took my wallet", "cannot find Visa", "snow forecast", "how cold outside"]
    for name, texts in {"learnt": learnt, "asked": asked}.items():
        labels = ["bank", "bank", "weather", "weather"]
        pd.DataFrame({"message": texts, "label": labels}).to_csv(f"{name}.csv", index=False)
    run("learn inbox learnt.csv --text message")
    assert [row["label"] for row in answers(run("predict inbox asked.csv"))] == labels
    assert "all-MiniLM-L6-v2" in run("show inbox").out

    for label in ("china", "flower"):
        photograph = Image.fromarray(load_sample_image(f"{label}.jpg"))
        for i, folder in enumerate(["learnt", "learnt", "asked", "learnt"]):
            Path(folder, label).mkdir(parents=True, exist_ok=True)
            crop = photograph.crop((50 * i, 20 * i, 50 * i + 400, 20 * i + 350))
            crop.save(Path(folder, label, f"{i}.jpg"))
    run("learn album learnt")
    assert [row["label"] for row in answers(run("predict album asked"))] == ["china", "flower"]
    assert "dinov2-small" in run("show album").out


def test_without_the_extra_the_error_offers_both_ways_out(run, monkeypatch):
    monkeypatch.setattr(pretrained, "find_spec", lambda name: None)
    backbones._commit_folder.cache_clear()  # another test may have found these models
    save_pictures("photos", ["cat", "dog"])
    assert "'conv'" in run("learn m photos", refused="pip install transformers").err
    run("learn m orders.csv --text shop", refused="'words'")


def test_archives_and_tables_share_classes_that_are_numbers(run):
    X, y = (
        np.repeat(np.eye(3), 8, axis=0) + np.sin(np.arange(72)).reshape(24, 3) / 9,
        np.repeat([1, 2, 3], 8),
    )
    np.savez_compressed("first.npz", X=X[:16], y=y[:16])
    pd.DataFrame(X[16:], columns=list("abc")).assign(label=3.0).to_csv("later.csv", index=False)
    run("learn m first.npz --features identity")
    run("learn m later.csv")
    assert load("m").predict(X).tolist() == y.tolist()
    assert "100.0%" in run("predict m first.npz").err


@pytest.mark.slow
def test_a_wide_table_of_numbers_is_left_to_the_learner(run):
    X = np.random.default_rng(0).normal(size=(6, 1100))
    pd.DataFrame(X).add_prefix("e").assign(label=list("aabbcc")).to_csv("wide.csv", index=False)
    run(f"learn m wide.csv {SMALL}")
    assert "auto (embedding)" in run("show m").out


def test_another_method(run):
    line = "learn m orders.csv --method replay --set steps=60 --set hidden=16,"
    run(line)
    assert "Nothing changed" in run(line).out
    run(f"{line} --again")
    assert "40 007" in run("show m").out
    assert {row["typicality"] for row in answers(run("predict m orders.csv"))} == {""}
    run("unlearn m --class NA", refused="only a conjugate")
    run("predict m orders.csv --unknown-below 0.1", refused="typicality")
    load("m").partial_fit(orders().drop(columns="label"), orders().label).save("m")
    assert "? 007" in run("show m").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("learn m nowhere.csv", "no file"),
        ("learn orders.csv orders.csv", "not a bayescl checkpoint"),
        ("learn m m", "no known type"),
        ("learn m orders.csv --method ewc", "holds a conjugate"),
        ("learn m orders.csv --features words", "cannot change"),
        ("learn m orders.csv --label shop", "make another model"),
        ("learn m orders.csv --ignore shop", "as an input"),
        ("learn m orders.csv --text shop", "no text"),
        ("learn m orders.csv --set rnak=3", "'rank'"),
        ("learn new orders.csv --label lable", "no column 'lable'"),
        ("learn new orders.csv --ignore prise", "no column 'prise'"),
        ("predict none orders.csv", "no model"),
        ("predict m orders.csv --out orders.csv", "overwrite"),
        ("predict m orders.csv --unknown-below 5", "from 0 to 1"),
        ("unlearn m", "either"),
        ("unlearn m --class 7", "no class '7'"),
        ("merge new m m", "twice"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, line, cause):
    run(f"learn m orders.csv {SMALL}")
    run(line, refused=cause)


def start(code):
    env = os.environ | {"PYTHONPATH": str(Path(bayescl.__file__).parents[1])}
    command = [sys.executable, "-c", f"from bayescl.cli.main import main\n{code}"]
    return subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)


def test_a_second_learn_waits_and_a_killed_one_leaves_no_lock(run):
    run(f"learn m orders.csv {SMALL}")
    orders(6, 1, ["second"]).to_csv("second.csv", index=False)
    learn, before = "main(['learn', 'm', 'second.csv'])", Path("m").read_bytes()
    with start(f"import os\nos.fsync = lambda file: os._exit(9)\n{learn}") as killed:
        assert killed.wait() == 9
    assert Path("m").read_bytes() == before
    assert list(Path().glob(".*part*"))
    with locked(Path("m")):
        assert not list(Path().glob(".*part*"))
        assert Path(".m.lock").stat().st_mode & 0o666 == 0o666  # so that any account can take it
        second = start(learn)
        assert "Waiting" in second.stderr.readline()
        first = orders(6, 2, ["first"])
        load("m").partial_fit(first.drop(columns="label"), first.label).save("m")
    second.communicate()
    assert {"first", "second"} < set(load("m").classes_)


def test_run_reduces_a_large_folder_unless_it_is_given_a_size(run, monkeypatch):
    monkeypatch.setattr(run_module, "_MOST_PIXELS", 1000)
    save_pictures("photos", ["cat", "dog"], side=80)
    line = "run finetune photos --set steps=1 --set hidden=4, --json"
    assert '"image_size": 64' in run(line).out
    assert '"image_size": 16' in run(f"{line} --image-size 16").out
