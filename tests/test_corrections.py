"""Ids, kept vectors and renaming."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.neighbors import NearestNeighbors

from bayescl import ConjugateCL, load, neighbours, suspects
from tests.test_histories import clouds, light, table

X, y = clouds(12, 1, range(5))
NEW, IDS = clouds(4, 2, range(5))[0], np.array([f"T{i}" for i in range(len(y))])
TEXTS, INTENTS = ["dog bites man", "my card is lost", "refund me"], ["news", "card", "refund"]


def assert_same(model, other, new=NEW):
    assert model.classes_.tolist() == other.classes_.tolist()
    assert_allclose(model.class_count_, other.class_count_)
    assert_allclose(model.predict_proba(new), other.predict_proba(new), atol=1e-6)


def kept():
    return light(ledger="vectors").fit(X, y, ids=IDS)


def test_a_known_id_replaces_its_row_after_saving_and_loading(tmp_path):
    kept().save(tmp_path / "model")
    model = load(tmp_path / "model").partial_fit(NEW[:2], [3, 7], ids=IDS[:2])
    assert_same(model, light(ledger="vectors").fit(np.r_[NEW[:2], X[2:]], np.r_[3, 7, y[2:]]))


def test_an_id_is_any_text_and_a_whole_float_is_its_number():
    model = light(ledger="vectors").fit(X[:3], y[:3], ids=["(row 1)", "(row x)", 7.0])
    model.partial_fit(X[3:5], y[3:5]).partial_fit(X[5:7], y[5:7], ids=["(row x)", 7])
    assert model.n_rows_ == 5


def test_ids_alone_unlearn_rows_and_an_emptied_class_goes():
    model = kept().unlearn(ids=IDS[:14])
    assert_same(model, light(ledger="vectors").fit(X[14:], y[14:]))


def test_a_plain_ledger_corrects_a_label_but_refuses_other_content():
    model = light(ledger=True, calibrate=False).fit(X, y, ids=IDS)
    model.partial_fit(X[:1], [4], ids=IDS[:1])
    assert_same(model, light(calibrate=False).fit(X, np.r_[4, y[1:]]))
    with pytest.raises(ValueError, match="'T1' was learnt with other content"):
        model.partial_fit(NEW[:1], [0], ids=["T1"])


@pytest.mark.parametrize("ledger", [True, "vectors"])
def test_ids_tell_a_repeat_from_an_equal_row(ledger):
    model = light(ledger=ledger).fit(X, y, ids=IDS)
    assert model.partial_fit(X[:2], y[:2], ids=["T0", "another"]).class_count_.sum() == len(y) + 1


def test_the_same_words_in_another_order_are_another_text():
    model = ConjugateCL(features="words", n_features=0, ledger=True).fit(TEXTS, INTENTS)
    with pytest.raises(ValueError, match="not among"):
        model.unlearn(["MAN bites dog"], ["news"])


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda m: m.partial_fit(X[:2], y[:2], ids=["a"]), "one for each of the 2 rows"),
        (lambda m: m.partial_fit(X[:2], y[:2], ids=["a", "a"]), "more than once"),
        (lambda m: m.partial_fit(X[:2], y[:2], ids=["a", None]), "number 2 is None"),
        (lambda m: m.partial_fit(X[:2], y[:2], ids=["a", " "]), "number 2"),
        (lambda m: m.partial_fit(X[:2] * np.nan, y[:2], ids=IDS[:2]), "NaN"),
        (lambda m: m.partial_fit(X[:2], ["a", "b"], ids=IDS[:2]), "Labels of mixed types"),
        (lambda m: m.unlearn(ids=["T0", "T999"]), "no row with the id 'T999'"),
        (lambda m: m.unlearn(ids="T0"), "Pass a list"),
        (lambda m: m.unlearn(), "Pass the rows"),
        (lambda m: m.rename({9: 1}), "no class 9"),
        (lambda m: m.rename({0: "zero"}), "label"),
        (lambda m: m.rename([0, 1]), "Pass a dict"),
        (lambda m: neighbours(m, NEW, k=0), "k"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(mistake, cause):
    model = kept()
    with pytest.raises(ValueError, match=cause):
        mistake(model)
    assert_same(model, kept())


def test_what_needs_a_ledger_or_vectors_says_so():
    with pytest.raises(ValueError, match="ids need a ledger"):
        light().fit(X, y, ids=IDS)
    model = light(ledger=True).fit(X, y, ids=IDS)
    for ask in (lambda: model.unlearn(ids=["T0"]), lambda: suspects(model)):
        with pytest.raises(ValueError, match="ledger='vectors'"):
            ask()


@pytest.mark.parametrize("settings", [{"ledger": "vectors"}, {"calibrate": False}])
@pytest.mark.parametrize("names", [{0: 9}, {0: 1}, {0: 1, 1: 0}, {0: 7, 4: 7, 2: 3}])
def test_renaming_equals_learning_under_the_new_labels(names, settings):
    def make():
        return ConjugateCL(features="embedding", n_features=64, random_state=0, **settings)

    assert_same(make().fit(X, y).rename(names), make().fit(X, [names.get(j, j) for j in y]))


def test_renamed_rows_of_a_table_can_still_be_unlearnt():
    def make():
        return ConjugateCL(features="table", n_features=16, ledger=True, calibrate=False)

    rows, labels = table(90)
    joined = np.where(labels == "a", "b", labels)
    model = make().fit(rows, labels).rename({"a": "b"}).unlearn(rows[:30], joined[:30])
    assert_same(model, make().fit(rows[30:], joined[30:]), rows)


def test_models_with_kept_vectors_merge_into_the_one_of_all_rows():
    first, second = (light(ledger="vectors").fit(X[i::2], y[i::2], ids=IDS[i::2]) for i in (0, 1))
    assert_same(first.merge(second), kept())
    with pytest.raises(ValueError, match="Both models have learnt 30"):
        first.merge(kept())
    plain = light(ledger=False).fit(NEW, np.arange(len(NEW)) % 5)
    assert plain.merge(first).ledger_ is light().fit(X, y).merge(plain).ledger_ is None


def test_neighbours_are_the_nearest_by_cosine():
    ids, labels = neighbours(kept(), NEW, k=3)
    nearest = NearestNeighbors(metric="cosine").fit(X).kneighbors(NEW, 3, return_distance=False)
    assert (ids == IDS[nearest]).all()
    assert (labels == y[nearest]).all()


def test_suspects_are_the_wrong_labels_even_if_they_were_given_twice():
    rows, truth = clouds(30, 1, range(8), spacing=0.7)
    wrong = np.arange(len(truth)) % 10 == 3
    rows, truth, wrong = (np.r_[each, each[wrong][:5]] for each in (rows, truth, wrong))
    model = light(ledger="vectors").fit(rows, (truth + wrong) % 8, ids=range(len(truth)))
    ids, _, likelier = suspects(model, return_labels=True)
    assert wrong[ids[: wrong.sum() - 2]].all()
    assert set(ids) >= set(np.flatnonzero(wrong))
    assert (likelier == truth[ids])[: wrong.sum() - 2].all()
