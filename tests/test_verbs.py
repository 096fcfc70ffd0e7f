"""Classes, tags and amounts have the same verbs."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayescl import (
    ConjugateCL,
    ConjugateRegressor,
    ConjugateTagger,
    KalmanCL,
    explain,
    export,
    suggest,
    suspects,
)

rng = np.random.default_rng(0)
X = pd.DataFrame({"area": rng.lognormal(7, 0.3, 3000), "age": rng.uniform(0, 80, 3000)})
X["idle"], X["town"] = rng.normal(size=3000), rng.choice(["a", "b"], 3000, p=[0.7, 0.3])
PRICE = (100 * X.area - 500 * X.age + 2e4 * (X.town == "b") + rng.normal(5e4, 5e3, 3000)).to_numpy()
TAGS = np.column_stack([PRICE > 1.6e5, X.age + rng.normal(0, 8, 3000) > 50]).astype(int)
KINDS = {ConjugateCL: TAGS[:, 0], ConjugateTagger: TAGS, ConjugateRegressor: PRICE}
NEW = X[1500:]


def fitted(method, rows=X, y=None, **settings):
    model, y = method(n_features=64, random_state=0, **settings), KINDS[method] if y is None else y
    for part in np.s_[:200, 200:400, 400:600, 600:800]:
        model.partial_fit(rows[part], y[part])
    return model


@pytest.mark.parametrize("method", KINDS)
@pytest.mark.parametrize("ledger", ["counts", "vectors"])
def test_typicality_flags_few_familiar_rows_and_most_in_another_unit(method, ledger):
    model = fitted(method, ledger=ledger)
    assert 0.02 < (model.typicality(NEW) < 0.05).mean() < 0.1
    assert (model.typicality(NEW.assign(area=NEW.area / 10.76)) < 0.05).mean() > 0.95


@pytest.mark.parametrize("method", KINDS)
def test_answer_is_the_other_verbs_at_once(method):
    answers = (model := fitted(method)).answer(NEW)
    assert_allclose(answers[0], model.predict(NEW))
    assert_allclose(answers.typicality, model.typicality(NEW))
    if method is ConjugateRegressor:
        assert_allclose(answers.intervals, model.predict_interval(NEW))
    else:
        assert_allclose(answers.probabilities, model.predict_proba(NEW))


def test_accepted_tags_have_the_promised_precision_until_the_model_changes():
    model = fitted(ConjugateTagger).recalibrate(X[800:1500], TAGS[800:1500], max_error=0.06)
    accepted, said = model.accepts(NEW), model.predict(NEW) == 1
    assert TAGS[1500:][said].mean() < 0.94 < TAGS[1500:][accepted].mean()
    assert accepted.sum() > said.sum() / 2
    assert not (accepted & ~said).any()
    assert not model.partial_fit(X[:1], TAGS[:1]).accepts(NEW).any()


@pytest.mark.filterwarnings("ignore:The target")
@pytest.mark.parametrize("target", ["auto", "identity"])
def test_prices_that_are_far_too_large_are_the_first_suspects(target):
    y = PRICE.copy()
    y[[17, 300]] *= 1000
    ids, given, _ = suspects(fitted(ConjugateRegressor, y=y, ledger="vectors", target=target), True)
    assert sorted(ids[:2]) == [17, 300]
    assert sorted(given[:2]) == sorted(y[[17, 300]])
    assert len(suspects(fitted(ConjugateRegressor, ledger="vectors", target=target))) < 5


def test_a_missing_tag_is_the_first_suspect():
    y, row = TAGS.copy(), int(PRICE[:800].argsort()[-60])
    y[row, 0] = 0
    ids, _, likelier = suspects(fitted(ConjugateTagger, y=y, ledger="vectors"), True)
    assert row in ids[:3]
    assert likelier[ids == row][0].startswith("[0")


def test_suggest_asks_for_what_the_model_lacks():
    pool = NEW[:200].assign(town=np.where(np.arange(200) == 7, "new", "a"))
    assert 7 in suggest(fitted(ConjugateRegressor), pool, 3)
    p = (tagger := fitted(ConjugateTagger)).predict_proba(NEW)[suggest(tagger, NEW, 5)]
    assert np.abs(p - 0.5).min(1).max() < 0.1


@pytest.mark.parametrize("features", ["splines", "identity", "fourier", "table"])
def test_effects_are_the_known_ones(features):
    rows = X if features == "splines" else X.drop(columns="town")
    y = PRICE - 2e4 * (X.town == "b").to_numpy() * (features != "splines")
    effects = explain(fitted(ConjugateRegressor, rows, y, features=features), rows[1500:])
    usual = X[:800].drop(columns="town").agg("median" if features == "splines" else "mean")
    known = {"area": 100 * (NEW.area - usual.area), "age": -500 * (NEW.age - usual.age), "idle": 0}
    for name, effect in effects.items():
        assert np.median(np.abs(effect - known.get(name, 2e4 * (NEW.town == "b")))) < 1500, name


@pytest.mark.parametrize("method", [ConjugateCL, ConjugateTagger])
def test_an_effect_is_the_change_in_probability(method):
    model, rows = fitted(method), NEW[:50]
    change = (p := model.predict_proba(rows)) - model.predict_proba(rows.assign(town="a"))
    expected = change[np.arange(50), p.argmax(1)] if method is ConjugateCL else change
    assert_allclose(explain(model, rows)["town"], expected, atol=1e-9)
    assert np.abs(expected).max() > 0.3


@pytest.mark.parametrize("method", [ConjugateCL, KalmanCL])
def test_explain_refuses_what_it_cannot_take_apart(method):
    with pytest.raises(ValueError, match="explain"):
        explain(method(features="table", n_features=8).fit(X[:99], TAGS[:99, 0]), X[:2])


NUMBERS = X.drop(columns="town").mask(rng.random((3000, 3)) < 0.03)
VECTORS = X.drop(columns="town").to_numpy() / [1000, 40, 1]


@pytest.mark.parametrize(
    ("method", "rows", "y", "settings"),
    [
        (ConjugateCL, NUMBERS, None, {}),
        (ConjugateTagger, NUMBERS, None, {}),
        (ConjugateTagger, VECTORS, None, {"features": "embedding"}),
        (ConjugateRegressor, NUMBERS, None, {"target": "log"}),
        (ConjugateRegressor, VECTORS, rng.poisson(X.age / 10), {"features": "fourier"}),
        (ConjugateRegressor, VECTORS, PRICE - 1e5, {"features": "embedding"}),
    ],
)
def test_an_export_gives_the_same_answers(method, rows, y, settings, tmp_path):
    model, y = fitted(method, rows, y, **settings), KINDS[method] if y is None else y
    promise = {} if method is ConjugateRegressor else {"max_error": 0.2}
    export(model.recalibrate(rows[800:1500], y[800:1500], **promise), tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    [wanted], answers = session.get_inputs(), model.answer(rows[1500:])
    fed = np.asarray(rows[1500:], np.float64 if "double" in wanted.type else np.float32)
    for output, values in zip(
        session.get_outputs(), session.run(None, {wanted.name: fed}), strict=True
    ):
        ours = getattr(answers, output.name).astype(float)
        assert np.quantile(np.abs(values - ours), 0.999) < 1e-3 * ours.std() + 1e-4, output.name
