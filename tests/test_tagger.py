"""ConjugateTagger's tags and probabilities."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import cross_val_score

from bayescl import ConjugateTagger, suggest
from bayescl.inputs.tags import as_tags, tag_lists, tags_in_cell

RNG = np.random.default_rng(0)
X = RNG.normal(size=(9000, 4))
NAMES = np.array(["common", "even", "rare", "rare by chance"])
CHANCE = expit(np.c_[3 + 2 * X[:, 0], 3 * X[:, 1], 2.5 * X[:, 2] - 6.5, np.full(9000, -4.5)])
PRESENT = RNG.random(CHANCE.shape) < CHANCE
TAGS = [NAMES[row].tolist() for row in PRESENT]


def tagger(**settings):
    return ConjugateTagger(**{"n_features": 32, "random_state": 0} | settings)


@pytest.mark.parametrize("history", ["one call", "twelve calls", "vectors", "held out"])
def test_probabilities_hold_for_every_tag(history):
    model = tagger(ledger="vectors" if history == "vectors" else False)
    for rows in np.array_split(np.arange(6000), 12 if history == "twelve calls" else 1):
        model.partial_fit(X[rows], [TAGS[i] for i in rows])
    if history == "held out":
        model.recalibrate(X[6000:], TAGS[6000:])
    p = model.predict_proba(X[6000:])
    assert_allclose(p.mean(0), CHANCE[6000:].mean(0), rtol=0.25, atol=0.01)
    for ours, best, truth in zip(p.T, CHANCE[6000:].T, PRESENT[6000:].T, strict=True):
        assert log_loss(truth, ours) < 1.2 * log_loss(truth, best)
    assert model.score(X[6000:], TAGS[6000:]) == f1_score(PRESENT[6000:], p > 0.5, average="micro")


def test_a_new_tag_is_absent_from_earlier_rows():
    early = [[tag for tag in own if tag != "even"] for own in TAGS[:300]]
    model = tagger(calibrate=False).fit(X[:300], early)
    whole = tagger(calibrate=False, features=model.feature_map_).fit(X[:600], early + TAGS[300:600])
    model.partial_fit(X[300:600], TAGS[300:600])
    assert_allclose(model.predict_proba(X[:50]), whole.predict_proba(X[:50]), atol=1e-8)
    assert model.class_count_[1] == PRESENT[300:600, 1].sum()
    assert "even" not in model.unlearn(X[300:600], TAGS[300:600]).classes_


def test_rows_may_have_no_tags_from_the_start():
    model = tagger().fit(X[:300], [[]] * 300)
    assert model.predict(X[:2]) == [[], []]
    assert len(suggest(model, X, 3)) == 3
    assert model.answer(X).probabilities.size == 0
    assert model.partial_fit(X[300:310], [[7]] * 10).classes_.tolist() == [7]
    with pytest.raises(ValueError, match="mixed types"):
        model.partial_fit(X[:1], [["seven"]])
    with pytest.raises(ValueError, match="not among"):
        model.unlearn(X[:1], [[8]])


def test_renaming_and_removing_tags_keep_the_ledger_true():
    model = tagger(ledger=True).fit(X[:400], TAGS[:400])
    before = model.predict_proba(X[:9])
    model.rename({"common": "usual"})
    assert model.classes_[-1] == "usual"
    assert_allclose(model.predict_proba(X[:9]), np.roll(before, -1, axis=1), atol=1e-5)
    with pytest.raises(ValueError, match="cannot be joined"):
        model.rename({"rare": "even"})
    now = [
        [{"common": "usual"}.get(tag, tag) for tag in own if tag != "even"] for own in TAGS[:400]
    ]
    assert "even" not in model.unlearn_class("even").classes_
    assert model.unlearn(X[:100], now[:100]).n_rows_ == 300


def test_a_matrix_in_gives_a_matrix_out_with_its_own_columns():
    frame = pd.DataFrame({"z": X[:400, 0] > 0, "never": False, "a": X[:400, 1] > 0}).astype(int)
    model = tagger().fit(X[:400], frame).unlearn(X[:5], frame[:5])
    assert model.classes_.tolist() == ["z", "never", "a"]
    assert (model.predict(X[:400]) == frame.to_numpy()).mean() > 0.97
    assert cross_val_score(tagger(), X[:400], frame, cv=2, scoring="f1_micro").min() > 0.9


def test_models_with_different_tags_merge():
    first = tagger(features="table").fit(X[:300], [["b"] * (x > 0) for x in X[:300, 0].tolist()])
    second = tagger(features="table").fit(X[300:600], [["a"]] * 300)
    both = first.merge(second)
    assert_array_equal(both.classes_, ["a", "b"])
    assert_array_equal(both.class_count_, [300, (X[:300, 0] > 0).sum()])
    assert both.predict_proba(X[:5]).shape == (5, 2)


@pytest.mark.parametrize(
    "y",
    [
        [(0, 2), [], {1}],
        np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]]),
        sparse.csr_matrix([[1, 0, 1], [0, 0, 0], [0, 1, 0]]),
        pd.Series([np.array([2, 0]), None, [1]]),
        pl.Series([[0, 2], None, [1]]),
        pa.array([[0, 2], [], [1]]),
        ["[2, 0]", "", 1],
    ],
)
def test_the_forms_of_tags(y):
    assert tag_lists(as_tags(y, rows=3)) == [[0, 2], [], [1]]


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([["a"], [1]], "mixed"),
        ([[0.5], []], "continuous"),
        (["['a', 'b']", ""], "double quotes"),
        (np.array([[0, 2], [1, 0]]), "only 0 and 1"),
        ([{"a": 1}, {}], "list"),
        ("ab", "each row"),
        ([[["a"]], [["b"]]], "list"),
    ],
)
def test_tags_that_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        as_tags(y, rows=2)


@pytest.mark.parametrize("tags", [[], ["a", "b c"], ["a|b"], ["[x]"], [" é"]])
def test_a_written_cell_reads_back(tags):
    assert tag_lists(as_tags([tags_in_cell(tags)], rows=1)) == [tags]
