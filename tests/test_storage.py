"""Each form of the sums in a checkpoint, beside the model that was never saved."""

import copy
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

from bayescl import ConjugateCL, load
from bayescl.core.header import intact_header
from bayescl.methods.conjugate import classifier
from tests.frozen import LARGE, TASKS
from tests.frozen import QUERIES as FROZEN_QUERIES

RNG = np.random.default_rng(0)
y = np.arange(900) % 6
X = RNG.normal(size=(6, 48))[y] + 2 * RNG.normal(size=(900, 48))
QUERIES = X[800:]
FORMS = {
    "packed-sums": {},
    "packed-sums, few rows": {"rows": 60},
    "packed-sums, float64": {"dtype": "float64"},
    "omitted-sums": {"ledger": "vectors"},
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


def form_of(path):
    return intact_header(path)["state"]["sums_"]["record"][0]


def assert_alike(ours, theirs, tolerance, queries=QUERIES):
    for a, b in zip(ours.answer(queries)[1:3], theirs.answer(queries)[1:3], strict=True):
        assert_allclose(a, b, atol=tolerance, rtol=0)


@pytest.mark.filterwarnings("ignore:The temperature")
@pytest.mark.parametrize("form", FORMS)
def test_a_loaded_model_follows_the_one_that_was_never_saved(form, tmp_path):
    tolerance = 1e-9 if "float64" in form else 1e-5
    model, other = embedding_model(**FORMS[form]), embedding_model(**FORMS[form])
    other.fit(X[700:800], y[700:800])
    loaded = saved(model, tmp_path / "m")
    assert form_of(tmp_path / "m") == form.split(",")[0]
    assert_alike(loaded, model, tolerance)
    for change in (
        lambda m: m.describe({0: X[0], 9: -X[0]}),
        lambda m: m.partial_fit(X[600:650], y[600:650]),
        lambda m: m.merge(other),
        lambda m: m.unlearn(X[:50], y[:50]),
        lambda m: m.rename({4: 5}),
        lambda m: m.unlearn_class(1),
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


@pytest.mark.parametrize("ledger", [False, "vectors"])
def test_predicting_leaves_the_wide_moments_unopened(ledger, tmp_path):
    model = embedding_model(ledger=ledger).describe({0: X[0]})
    loaded = saved(model, tmp_path / "m")
    loaded.answer(QUERIES), loaded.to_module()
    assert "wide" not in vars(loaded.sums_)
    for twin in pickle.loads(pickle.dumps(loaded)), copy.deepcopy(loaded):
        more = X[600:620], y[600:620]
        assert_alike(twin.partial_fit(*more), copy.copy(model).partial_fit(*more), 1e-5)


def test_sums_that_are_slow_to_add_up_or_are_not_those_of_the_rows_are_stored(
    tmp_path, monkeypatch
):
    class Doubling(ConjugateCL):
        def _learn(self, X, y, task):
            super()._learn(X, y, task, weight=y.double() * 0 + 2)

    model = Doubling(features="embedding", n_features=500, ledger="vectors").fit(X[:60], y[:60])
    assert saved(model, tmp_path / "m").class_count_.sum() == 120
    monkeypatch.setattr(storage, "_ON_CHANGING", 1)
    embedding_model(ledger="vectors").save(tmp_path / "m")
    assert form_of(tmp_path / "m") == "packed-sums"


@pytest.mark.parametrize("features", ["table", "splines", "fourier"])
def test_a_small_table_takes_about_a_megabyte_at_most(features, tmp_path):
    wines = load_wine(as_frame=True).frame.sample(frac=1, random_state=0)
    labels = wines.pop("target")
    if features != "fourier":
        wines["cellar"] = pd.Series(RNG.choice(list("abcdefgh"), len(wines)), wines.index)
    model = ConjugateCL(features=features, random_state=0).fit(wines[:120], labels[:120])
    loaded = saved(model, tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < (1.2e6 if features == "fourier" else 1e6)
    assert_alike(loaded, model, 1e-8, wines[120:])
    both = (each.unlearn(wines[:20], labels[:20]) for each in (loaded, model))
    assert_alike(*both, 1e-7, wines[120:])


@pytest.mark.parametrize("file", sorted(LARGE.glob("*.safetensors")), ids=lambda file: file.stem)
def test_a_frozen_file_predicts_as_it_did_and_goes_on_learning(file):
    model, (before, after) = load(file), json.loads(file.with_suffix(".json").read_text())
    assert_allclose(model.predict_proba(FROZEN_QUERIES), before, atol=1e-5)
    assert_allclose(model.partial_fit(*TASKS[2]).predict_proba(FROZEN_QUERIES), after, atol=1e-5)


def test_a_kept_factor_gives_the_weights_of_a_fresh_one(monkeypatch):
    monkeypatch.setattr(ridge, "_LEAST_UPDATED", 0)
    model, factorised, factor = embedding_model(calibrate=False), [], ridge._factor
    monkeypatch.setattr(ridge, "_factor", lambda m, r: factorised.append(len(m)) or factor(m, r))
    for end in range(602, 610, 2):
        p = model.partial_fit(X[end - 2 : end], y[end - 2 : end]).predict_proba(QUERIES)
    assert factorised.count(548) == 1
    monkeypatch.setattr(ridge, "_LEAST_UPDATED", 10**6)
    assert_allclose(p, embedding_model(end, calibrate=False).predict_proba(QUERIES), atol=1e-8)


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
