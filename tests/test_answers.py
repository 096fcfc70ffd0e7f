"""One pass for all of a model's answers, and `predict MODEL -`."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_digits

from bayescl import ConjugateCL
from bayescl.encoders.encoder import Encoder
from tests.commands import SMALL, answers, orders

X, y = load_digits(return_X_y=True)
y = 9 - y


@pytest.mark.parametrize("features", ["fourier", "embedding", "table", "splines"])
def test_answer_says_what_the_four_methods_say_from_one_pass(features, monkeypatch):
    model = ConjugateCL(features=features, n_features=32, random_state=0)
    model.partial_fit(X[:300][y[:300] > 4], y[:300][y[:300] > 4]).partial_fit(
        X[300:600], y[300:600]
    )
    assert model.answer(X[:3]).accepted is None
    model.recalibrate(X[600:1200], y[600:1200], max_error=0.05)
    encoded, features = [], Encoder.features
    monkeypatch.setattr(Encoder, "features", lambda e, X: encoded.append(len(X)) or features(e, X))
    said = model.answer(rows := X[1200:])
    assert sum(encoded) == len(rows)
    assert_array_equal(said.labels, model.predict(rows))
    assert_allclose(said.probabilities, model.predict_proba(rows), atol=1e-12)
    assert_allclose(said.typicality, model.typicality(rows), atol=1e-12)
    expected = model.threshold_.accepts(model.predict_log_proba(rows), model.typicality(rows))
    assert_array_equal(said.accepted, expected)


def test_answer_waits_for_typicality():
    assert ConjugateCL(features="identity").fit(X[:2], y[:2]).answer(X[:1]).typicality is None


@pytest.fixture
def ask(run, monkeypatch):
    def replies(command, *lines):
        encoded = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in lines]
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\n".join(encoded))))
        found = [json.loads(line) for line in run(command).out.splitlines()]
        assert len(found) == len(lines)
        return found

    return replies


def test_lines_get_the_answers_of_the_same_rows_in_a_file(run, ask):
    run(f"learn m orders.csv --keep-vectors {SMALL}")
    orders(12, seed=1).to_json("new.jsonl", orient="records", lines=True)
    lines, flags = Path("new.jsonl").read_bytes().splitlines(), "--neighbours 1 --unknown-below 0.2"
    from_file = answers(run(f"predict m new.jsonl {flags}"))
    for reply, row in zip(ask(f"predict m - {flags}", *lines), from_file, strict=True):
        assert (str(reply["id"]), reply["label"]) == (row["id"], row["label"].lstrip("'"))
        assert reply["typicality"] == pytest.approx(float(row["typicality"]), rel=1e-3)
        assert str(reply["neighbours"][0]["id"]) == row["neighbour_1"]
        assert (reply["probability"] is None) == (reply["label"] == "unknown")
    [reply] = ask("predict m - --top 3", lines[0])
    assert sum(each["probability"] for each in reply["top"]) == pytest.approx(1)


def test_a_bad_line_gets_an_error_and_the_next_an_answer(run, ask):
    run(f"learn m orders.csv {SMALL}")
    good = {"id": "T7", "price": None, "shop": "north", "member": True, "day": "2024-02-03"}
    bad = {
        "not JSON": [b"{", b"", b'"\xff"', b"[" * 100_000],
        "empty": [{}],
        "limit": [b" " * 2**25 + b"1"],
        "'price'": [
            good | {"price": "cheap"},
            {key: value for key, value in good.items() if key != "price"},
            good | {"price": 1e999},
        ],
        "object": ["north", [1, 2, 3, 4], 7, None],
        "surrogate": [good | {"shop": "\ud800"}],
    }
    for cause, lines in bad.items():
        *errors, last = ask("predict m -", *lines, good)
        assert all(cause in each["error"] for each in errors), errors
        assert (last["id"], "error" in last) == ("T7", False)
    assert ask("predict m -", good | {"id": [1e999]})[0]["id"] == [None]


def test_texts_vectors_pictures_amounts_and_tags(run, ask):
    inbox = pd.DataFrame({"text": ["lost card", "refund me"] * 6, "label": ["card", "refund"] * 6})
    inbox.assign(key=range(12)).to_csv("inbox.csv", index=False)
    run("learn texts inbox.csv --text text --id key --features words --set n_features=0")
    first, second, third = ask("predict texts -", "my card", {"key": 7, "text": "a refund"}, [1])
    assert (first["label"], second["label"], second["id"]) == ("card", "refund", 7)
    assert "takes a text" in third["error"]

    np.savez("vectors.npz", X=X[:200], y=y[:200])
    np.savez("images.npz", X=X[:200].reshape(-1, 1, 8, 8), y=y[:200])
    Image.fromarray(X[3].reshape(8, 8).astype(np.uint8)).save("3.png")
    for name, row in {"vectors": X[3].tolist(), "images": "3.png"}.items():
        run(f"learn {name} {name}.npz --set n_features=128")
        *good, short, lost = ask(f"predict {name} -", row, {"id": 0, "x": row}, [1, 2], "4.png")
        assert [each["label"] for each in good] == [y[3]] * 2
        assert short.keys() == lost.keys() == {"id", "error"}

    row = json.loads(orders(1).to_json(orient="records"))[0]
    run(f"learn amounts orders.csv --method conjugate-regressor --label price {SMALL}")
    [reply] = ask("predict amounts -", row)
    assert reply["low"] < row["price"] < reply["high"]
    run(f"learn tags orders.csv --method conjugate-tagger {SMALL}")
    assert ask("predict tags -", row)[0]["tags"] == ["007"]


def test_each_line_is_answered_before_the_next_is_sent(run):
    np.savez("vectors.npz", X=X[:200], y=y[:200])
    run("learn m vectors.npz --features identity")
    code = "import sys; from bayescl.cli.main import main; sys.exit(main())"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", code, "predict", "m", "-"]
    with subprocess.Popen(command, env=environment, **pipes) as server:
        for i in range(2):
            print(X[i].tolist(), file=server.stdin, flush=True)
            assert json.loads(server.stdout.readline())["label"] == y[i]
    assert server.returncode == 0
