"""What ConjugateCL says depends on the rows that it holds, and not on how they came."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayescl import ConjugateCL, suggest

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
    assert 0.02 <= flagged(model, test[0]) <= 0.10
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


def test_wrong_labels_that_are_put_right_get_a_fresh_temperature_and_a_warning():
    (X, y), test = clouds(30, 1), clouds(30, 2)
    wrong = np.arange(len(y)) % 7 == 0
    noisy = np.where(wrong, (y + 1 + np.arange(len(y)) % 30) % CLASSES, y)
    model = light().fit(X, noisy)
    with pytest.warns(UserWarning, match="recalibrate"):
        model.unlearn(X[wrong], noisy[wrong])
    model.partial_fit(X[wrong], y[wrong])
    assert nll(model, *test) < 1.1 * nll(light().fit(X, y), *test)
    assert 0.02 <= flagged(model, test[0]) <= 0.10


@pytest.mark.parametrize("by_doubt", [False, True])
def test_labels_that_were_chosen_by_doubt_get_a_warning_and_random_ones_none(by_doubt):
    model, (X, y) = light().fit(*clouds(6, 1)), clouds(60, 3)
    chosen = (
        suggest(model, X, 60) if by_doubt else np.random.default_rng(0).permutation(len(y))[:60]
    )
    with warnings.catch_warnings(record=True, action="always") as said:
        model.partial_fit(X[chosen], y[chosen])
    assert any("recalibrate" in str(warning.message) for warning in said) == by_doubt


def test_a_shared_covariance_warns_of_rows_that_come_again():
    X, y = clouds(5, 1)
    model = light(covariance="shared").fit(X, y)
    with pytest.warns(UserWarning, match="ledger=True, or recalibrate"):
        model.partial_fit(X, y)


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


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: x.mask(x.index == 0, 9999),
        lambda x: x.mask(x.index == 0, -999),
        lambda x: x * 1000,
        lambda x: x / 1000,
    ],
)
def test_values_that_swamp_a_column_are_named(spoil):
    X, y = table(40, 1)
    with pytest.warns(UserWarning, match="Column 'x'"):
        table_model().partial_fit(X.assign(x=spoil(X.x)), y)


@pytest.mark.filterwarnings("ignore:Column 'x'")
def test_a_huge_row_is_unlearnt_exactly_from_kept_vectors_and_otherwise_refused():
    (X, y), new = table(1, 2), table(50, 3)[0]
    kept, plain = table_model(ledger="vectors"), table_model()
    before = kept.predict_proba(new)
    for model in (kept, plain):
        model.partial_fit(X.assign(x=1e15), y)
    assert_allclose(kept.unlearn(X.assign(x=1e15), y).predict_proba(new), before, atol=1e-6)
    with pytest.raises(ValueError, match=r"swamp|precision|rounding"):
        plain.unlearn(X.assign(x=1e15), y)


@pytest.mark.filterwarnings("ignore:Column 'x'")
def test_a_far_class_that_leaves_its_spread_behind_gets_a_warning():
    X, _ = table(50, 1)
    model = table_model().partial_fit(X.assign(x=X.x * 1000), ["junk"] * 50)
    with pytest.warns(UserWarning, match="spread stays"):
        model.unlearn_class("junk")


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
