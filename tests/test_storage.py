"""Each form of the sums in a checkpoint, beside the model that was never saved."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

from bayescl import ConjugateCL, ConjugateTagger, load
from bayescl.core.header import intact_header
from bayescl.methods.conjugate import classifier, head, storage
from tests.frozen import LARGE, TASKS

RNG = np.random.default_rng(0)
y = np.arange(900) % 6
X = RNG.normal(size=(6, 48))[y] + 2 * RNG.normal(size=(900, 48))
QUERIES = X[800:]
FORMS = {
    "rounded": {},
    "few rows": {"rows": 60},
    "float64": {"dtype": "float64"},
    "kept vectors": {"ledger": "vectors"},
}


@pytest.fixture(autouse=True)
def small_sums_count_as_large(monkeypatch):
    monkeypatch.setattr(classifier, "_LEAST_ROUNDED", 0)


def embedding_model(rows=600, **settings):
    settings = {"features": "embedding", "n_features": 500, "random_state": 0} | settings
    return ConjugateCL(**settings).fit(X[:rows], y[:rows])


def saved(model, path):
    model.save(path)
    return load(path)


def assert_alike(ours, theirs, tolerance, queries=QUERIES):
    for a, b in zip(ours.answer(queries)[1:3], theirs.answer(queries)[1:3], strict=True):
        assert_allclose(a, b, atol=tolerance, rtol=0)


@pytest.mark.parametrize("form", FORMS)
def test_a_loaded_model_follows_the_one_that_was_never_saved(form, tmp_path):
    tolerance = 1e-9 if "float64" in form else 1e-5
    model, other = embedding_model(**FORMS[form]), embedding_model(**FORMS[form])
    other.fit(X[700:800], y[700:800])
    loaded = saved(model, tmp_path / "m")
    assert loaded.sums_.moments.rounded == (form != "float64")
    assert_alike(loaded, model, tolerance)
    for change in (
        lambda m: m.describe({0: X[0], 9: -X[0]}),
        lambda m: m.partial_fit(X[600:650], y[600:650]),
        lambda m: m.merge(other),
        lambda m: m.unlearn(X[:50], y[:50]),
        lambda m: m.rename({4: 5}),
        lambda m: m.retire(1),
    ):
        model, loaded = change(model), change(saved(loaded, tmp_path / "m"))
        assert_alike(loaded, model, tolerance)
        assert_alike(saved(loaded, tmp_path / "m"), model, tolerance)


def test_rounded_sums_give_back_nearly_all_their_rows(tmp_path):
    loaded = saved(embedding_model(calibrate=False), tmp_path / "m").unlearn(X[18:600], y[18:600])
    expected = embedding_model(18, calibrate=False).predict_proba(QUERIES)
    assert_allclose(loaded.predict_proba(QUERIES), expected, atol=1e-4)
    with pytest.raises(ValueError, match="not among"):
        loaded.unlearn(X[700:701], y[700:701])


def test_stored_weights_answer_unless_they_are_stale(tmp_path, monkeypatch):
    model, fits, regress = embedding_model(), [], head.regress
    model.save(tmp_path / "m")
    monkeypatch.setattr(head, "regress", lambda *given: fits.append(1) or regress(*given))
    assert_alike(load(tmp_path / "m"), model, 1e-5)
    assert not fits
    monkeypatch.setattr(storage, "RECIPE", -1)
    assert_alike(load(tmp_path / "m"), model, 1e-5)
    assert fits


def test_ids_and_tags_stay_out_of_the_header(tmp_path):
    ids = [f"ticket {i} é\ud800" for i in range(900)]
    model = ConjugateTagger(features="identity", ledger=True).fit(X, y[:, None].tolist(), ids=ids)
    loaded = saved(model, tmp_path / "m")
    assert len(json.dumps(intact_header(tmp_path / "m"))) < 6000
    assert loaded.unlearn(X[:2], [[0], [1]], ids=ids[:2]).n_rows_ == 898


@pytest.mark.parametrize("features", ["table", "splines", "fourier"])
def test_a_small_table_makes_a_small_file(features, tmp_path):
    wines = load_wine(as_frame=True).frame.sample(frac=1, random_state=0)
    labels = wines.pop("target")
    if features != "fourier":
        wines["cellar"] = pd.Series(RNG.choice(list("abcdefgh"), len(wines)), wines.index)
    model = ConjugateCL(features=features, scale=True, random_state=0).fit(
        wines[:120], labels[:120]
    )
    loaded = saved(model, tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < (3e6 if features == "splines" else 1.2e6)
    assert_alike(loaded, model, 1e-8, wines[120:])
    both = (each.unlearn(wines[:20], labels[:20]) for each in (loaded, model))
    assert_alike(*both, 1e-7, wines[120:])


@pytest.mark.parametrize("file", sorted(LARGE.glob("*.safetensors")), ids=lambda file: file.stem)
def test_a_frozen_file_has_its_sums_and_goes_on_learning(file):
    model = load(file)
    fresh = ConjugateCL(**model.get_params()).partial_fit(*TASKS[0]).partial_fit(*TASKS[1])
    for _ in range(2):
        ours, theirs = (each.sums_.moments.settled() for each in (model, fresh))
        assert_allclose(ours.scatter, theirs.scatter, atol=1e-4)
        assert_allclose(ours.means, theirs.means, atol=1e-6)
        assert model.score(*TASKS[0]) == 1
        model, fresh = (each.partial_fit(*TASKS[2]) for each in (model, fresh))


def test_show_imports_no_torch_and_still_notices_damage(run):
    run("learn m orders.csv --set n_features=16")
    code = (
        "import sys; from bayescl.cli.main import main; main(['show', 'm']); "
        "print([name for name in ('torch', 'sklearn') if name in sys.modules])"
    )
    root = {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, env=os.environ | root)
    assert done.stdout.decode().splitlines() == [*run("show m").out.splitlines(), "[]"]
    Path("m").write_bytes(Path("m").read_bytes()[:-1] + b"?")
    run("show m", refused="checksum")
