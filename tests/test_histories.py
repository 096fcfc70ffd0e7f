"""What ConjugateCL says depends on the rows that it holds, and not on how they came."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayescl import ConjugateCL, ConjugateTagger

CLASSES = 40


def clouds(per_class, seed, classes=range(CLASSES), spacing=0.55):
    centres, y = np.random.default_rng(0).normal(size=(60, 130)), np.repeat(classes, per_class)
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(len(y), 130)) * rng.lognormal(0, 0.3, (len(y), 1))  # some rows are odd
    return spacing * centres[y] + noise, y


def light(**settings):
    return ConjugateCL(features="embedding", n_features=0, random_state=0, **settings)


def nll(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), y].mean()


def flagged(model, X):
    return (model.typicality(X) < 0.05).mean()


def calls_of(y, batching, rng):
    rows = rng.permutation(len(y))
    return {
        "a class a call": [rows[y[rows] == j] for j in rng.permutation(CLASSES)],
        "five a call": np.array_split(rows, len(y) // 5),
        "uneven calls": np.split(rows, np.unique(rng.integers(1, len(y), 6))),
        "each row twice": [np.r_[rows, rows]],
        "the call twice": [rows, rows],
    }[batching]


@pytest.mark.parametrize(
    "batching",
    ["a class a call", "five a call", "uneven calls", "each row twice", "the call twice"],
)
@pytest.mark.parametrize(("per_class", "seed"), [(6, 3), (6, 4), (12, 5)])
def test_any_batching_gives_about_the_answers_of_one_call(batching, per_class, seed):
    (X, y), test, model = clouds(per_class, seed), clouds(30, 2), light()
    for call in calls_of(y, batching, np.random.default_rng(seed)):
        model.partial_fit(X[call], y[call])
    assert 0.01 <= flagged(model, test[0]) <= 0.10
    chance = 1.15 if per_class == 6 else 1.1  # a temperature from so few rows is noisy
    assert nll(model, *test) < chance * nll(light().fit(X, y), *test)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(["learn", "mislabel", "unlearn", "repeat"]), max_size=6))
def test_with_kept_vectors_equal_rows_give_equal_answers(steps):
    (X, y), (new, _), rng = clouds(8, 1, range(6)), clouds(5, 2), np.random.default_rng(len(steps))
    ids, model = np.arange(len(y)), light(ledger="vectors")
    model.partial_fit(X[::2], y[::2], ids=ids[::2])
    held = set(ids[::2].tolist())
    for step in steps:
        rows = rng.choice(ids, 7, replace=False)
        if step == "unlearn":
            model.unlearn(ids=(gone := sorted(held)[:3]))
            held -= set(gone)
        else:
            labels = y[rows] + 9 * (step == "mislabel")
            model.partial_fit(X[rows], labels, ids=rows)
            held |= set(rows.tolist())
    model.partial_fit(X, y, ids=ids)
    direct = light(ledger="vectors").fit(X, y, ids=ids)
    assert_allclose(model.predict_proba(new), direct.predict_proba(new), atol=1e-6)
    assert_allclose(model.typicality(new), direct.typicality(new), atol=1e-6)


def test_rows_that_were_learnt_and_unlearnt_leave_the_answers_as_they_were():
    (X, y), more, test = clouds(12, 1), clouds(4, 3), clouds(30, 2)
    model = light().fit(X, y).partial_fit(*more).unlearn(*more)
    assert 0.02 <= flagged(model, test[0]) <= 0.10
    assert nll(model, *test) == pytest.approx(nll(light().fit(X, y), *test), rel=0.1)


def test_wrong_labels_that_are_put_right_leave_little_trace():
    (X, y), test = clouds(30, 1), clouds(30, 2)
    wrong = np.arange(len(y)) % 7 == 0
    noisy = np.where(wrong, (y + 1 + np.arange(len(y)) % 30) % CLASSES, y)
    model = light().fit(X, noisy)
    model.unlearn(X[wrong], noisy[wrong])
    model.partial_fit(X[wrong], y[wrong])
    assert nll(model, *test) < 1.1 * nll(light().fit(X, y), *test)
    assert 0.02 <= flagged(model, test[0]) <= 0.10


def loss_when_sorted(method, features, seed):
    """Over the loss of one call, for a problem and a number of calls that follow from the seed."""
    classes, calls = 2 + seed % 7, [2, 3, 5, 12][seed % 4]
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(1600, 6)), rng.normal(size=(6, classes))
    logits = np.tanh(X) @ weights * 2
    if method is ConjugateCL:
        y = key = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    else:
        y = (logits - 2 + rng.logistic(size=logits.shape) > 0).astype(int)
        key = np.where(y.any(1), y.argmax(1), classes)
    whole = method(features=features, n_features=32, random_state=0).fit(X[:600], y[:600])
    in_turn = method(features=whole.feature_map_)
    for rows in np.array_split(np.argsort(key[:600], kind="stable"), calls):
        in_turn.partial_fit(X[rows], y[rows])
    assert_array_equal(in_turn.predict(X[600:]), whole.predict(X[600:]))

    def loss(model):
        p, truth = model.predict_proba(X[600:]), y[600:]
        right = p[truth[:, None] == model.classes_] if y.ndim == 1 else np.where(truth, p, 1 - p)
        return -np.log(right).mean()

    return loss(in_turn) / loss(whole)


@pytest.mark.parametrize("features", ["splines", "embedding", "identity"])
@pytest.mark.parametrize("method", [ConjugateCL, ConjugateTagger])
def test_rows_sorted_by_label_give_the_same_labels_and_nearly_the_loss(method, features):
    ratios = [loss_when_sorted(method, features, seed) for seed in range(14)]
    assert max(ratios) < 1.1
    assert np.mean(ratios) < 1.03


@pytest.mark.parametrize("method", [ConjugateCL, ConjugateTagger])
def test_recalibrating_follows_new_base_rates_until_they_are_learnt(method):
    rng = np.random.default_rng(0)

    def rows(count, rate):
        y = (rng.random(count) < rate).astype(int)
        return rng.normal(size=(count, 3)) + y[:, None] / 2, y if method is ConjugateCL else y[
            :, None
        ]

    model = method(features="identity").fit(*rows(600, 0.5)).recalibrate(*rows(800, 0.1))
    new = rows(3000, 0.1)[0]
    assert model.predict_proba(new)[:, -1].mean() == pytest.approx(0.1, abs=0.025)
    model.partial_fit(*rows(20_000, 0.1))
    assert model.predict_proba(new)[:, -1].mean() == pytest.approx(0.1, abs=0.025)


def test_a_table_of_few_distinct_rows_is_believed():
    plans, rng = np.array(["free", "basic", "gold"]), np.random.default_rng(0)
    plan = rng.integers(3, size=900)
    for rates in np.array([[1.0, 0.0, 0.0], [0.6, 0.1, 0.3]]):
        model = ConjugateCL(n_features=16, random_state=0)
        model.fit(pd.DataFrame({"plan": plans[plan]}), rng.random(900) < rates[plan])
        assert_allclose(model.predict_proba(pd.DataFrame({"plan": plans}))[:, 1], rates, atol=0.1)


def test_small_weights_give_finite_answers():
    X, y = clouds(3, 1, range(4))
    for weight in (1e-3, 0.3, 0.6):
        model = light().fit(X, y, sample_weight=np.full(len(y), weight))
        assert np.isfinite(model.predict_log_proba(X)).all()


def test_weekly_rows_of_known_numbered_classes_are_not_taken_for_measurements():
    X, y = clouds(3, 1, range(60))
    model = light().fit(X, y)
    with warnings.catch_warnings(action="error"):
        model.partial_fit(*clouds(1, 3, [j for j in range(3, 60) if j % 9]))


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    j = rng.integers(3, size=rows)
    X = pd.DataFrame({"x": 10 + 3 * j + rng.normal(size=rows), "z": rng.normal(size=rows)})
    return X, np.array(list("abc"))[j]


def table_model(**settings):
    return ConjugateCL(features="table", n_features=32, random_state=0, **settings).fit(*table(400))


def test_a_huge_row_is_unlearnt_exactly_from_kept_vectors_and_otherwise_refused():
    (X, y), new = table(1, 2), table(50, 3)[0]
    kept, plain = table_model(ledger="vectors"), table_model()
    before = kept.predict_proba(new)
    for model in (kept, plain):
        model.partial_fit(X.assign(x=1e15), y)
    assert_allclose(kept.unlearn(X.assign(x=1e15), y).predict_proba(new), before, atol=1e-6)
    with pytest.raises(ValueError, match=r"swamp|precision|rounding"):
        plain.unlearn(X.assign(x=1e15), y)


def test_an_empty_text_is_unfamiliar():
    rng, words = np.random.default_rng(0), np.array(["card", "lost", "fee", "pay", "my", "new"])
    texts = [" ".join(rng.choice(words[j % 2 :: 2], 4)) + f" {j}" for j in range(60)]
    model = ConjugateCL(features="words", n_features=0).fit(texts, np.arange(60) % 2)
    assert model.typicality([""])[0] < 0.05


def test_words_do_not_merge_with_embeddings_of_the_same_width():
    words = ConjugateCL(features="words", n_features=0).fit(["lost card", "refund"], ["a", "b"])
    vectors = np.random.default_rng(0).normal(size=(40, words.n_features_in_))
    with pytest.raises(ValueError, match="different feature maps"):
        words.merge(light().fit(vectors, ["a", "z"] * 20))
