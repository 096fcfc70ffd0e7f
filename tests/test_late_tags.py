"""A tag that the earlier rows were not checked for is learnt from the checked rows alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayescl import ConjugateTagger, load, suspects
from tests.frozen import LINEAR, linear_examples

X = np.random.default_rng(0).normal(size=(1400, 3))
NEW, EARLY, LATE = X[1000:], slice(800), slice(800, 1000)


def tags_of(rows, names="abc"):
    return [[k for k, v in zip("abc", row, strict=True) if v > 0.5 and k in names] for row in rows]


def tagger(**settings):
    return ConjugateTagger(**{"features": "identity", "calibrate": False} | settings)


def late_tagger(ids=False, **settings):
    model = tagger(**settings)
    for part, names, new in [(EARLY, "ab", None), (LATE, "abc", ["c"])]:
        named = range(1000)[part] if ids else None
        model.partial_fit(X[part], tags_of(X[part], names), ids=named, new_tags=new)
    return model


def assert_learnt_from(model, rows, tag="c"):
    alone = tagger().fit(rows, tags_of(rows, tag))
    column = model.classes_.tolist().index(tag)
    assert_allclose(model.predict_proba(NEW)[:, column], alone.predict_proba(NEW)[:, 0], atol=0.02)
    [late] = (each for each in model.state_.late if model.labels_[each.tags[0]] == tag)
    expected = np.column_stack([rows, rows[:, "abc".index(tag)] > 0.5])
    assert_allclose(late.sums.moments.settled().scatter, np.cov(expected.T) * (len(rows) - 1))


@pytest.mark.parametrize("features", ["splines", "embedding", "fourier", "table"])
def test_a_late_tag_is_found(features):
    def recall(new_tags):
        model = ConjugateTagger(features=features, n_features=600, random_state=0)
        model.fit(X[EARLY], tags_of(X[EARLY], "ab"))
        model.partial_fit(X[LATE], tags_of(X[LATE]), new_tags=new_tags)
        said, true = model.predict_proba(NEW)[:, 2] > 0.5, NEW[:, 2] > 0.5
        assert not new_tags or true[said].mean() > 0.75
        return said[true].mean()

    assert recall(None) < 0.2 < 0.75 < recall(["c"])


def test_the_other_tags_use_every_row():
    early = tagger().fit(X[:1000], tags_of(X[:1000], "ab"))
    assert_allclose(late_tagger().predict_proba(NEW)[:, :2], early.predict_proba(NEW), atol=1e-9)
    alone = tagger().fit(X[LATE], tags_of(X[LATE], "c"))
    assert late_tagger().log_evidence_ == pytest.approx(early.log_evidence_ + alone.log_evidence_)


def test_later_calls_are_checked_with_or_without_naming_it(tmp_path):
    late_tagger().save(tmp_path / "m")
    model = load(tmp_path / "m").partial_fit(X[1000:1100], tags_of(X[1000:1100]), new_tags=["c"])
    assert_learnt_from(model.partial_fit(X[1100:1200], tags_of(X[1100:1200])), X[800:1200])


@pytest.mark.parametrize("ledger", ["counts", True, "vectors"])
def test_unlearning_knows_which_rows_were_checked(ledger, tmp_path):
    late_tagger(ledger=ledger).save(tmp_path / "m")
    gone = tags_of(X[750:800], "ab") + tags_of(X[800:850])
    assert_learnt_from(load(tmp_path / "m").unlearn(X[750:850], gone), X[850:1000])


def test_with_no_ledger_that_is_refused():
    with pytest.raises(ValueError, match="cannot tell which rows were checked"):
        late_tagger(ledger=False).unlearn(X[:5], tags_of(X[:5], "ab"))


def test_old_rows_can_be_checked_under_their_ids_even_if_they_lack_the_tag():
    model = late_tagger(ids=True, ledger=True)
    model.partial_fit(X[700:800], tags_of(X[700:800]), ids=range(700, 800), new_tags=["c"])
    assert model.n_rows_ == 1000
    assert_learnt_from(model, X[700:1000])


@pytest.mark.parametrize("ledger", [True, "vectors"])
def test_a_corrected_row_stays_unchecked_unless_the_tag_is_named(ledger):
    model = late_tagger(ids=True, ledger=ledger)
    model.partial_fit(X[:400], tags_of(X[:400], "b"), ids=range(400))
    with pytest.raises(ValueError, match="never checked for 'c'"):
        model.partial_fit(X[:400], tags_of(X[:400]), ids=range(400))
    assert_learnt_from(model, X[LATE])
    assert_learnt_from(model.unlearn(X[:400], tags_of(X[:400], "b")), X[LATE])


def test_a_new_tag_that_every_row_has_is_refused():
    with pytest.raises(ValueError, match="Every row has the new tag 'd'"):
        late_tagger().partial_fit(NEW[:5], [["d"]] * 5, new_tags=["d"])


@pytest.mark.parametrize(("names", "checked"), [("ab", 1000), ("abc", 1200)])
@pytest.mark.parametrize("order", [1, -1])
def test_merging_adds_the_rows_that_were_checked(names, checked, order):
    other = tagger().fit(X[1000:1200], tags_of(X[1000:1200], names))
    first, second = [late_tagger(), other][::order]
    both = first.merge(second)
    assert_learnt_from(both, X[800:checked])
    both.unlearn(X[1000:1200], tags_of(X[1000:1200], names))
    assert_learnt_from(both, X[LATE])


def test_tags_that_came_at_different_times_survive_edits():
    model = tagger().fit(X[:300], tags_of(X[:300], "a"))
    model.partial_fit(X[300:600], tags_of(X[300:600], "ab"), new_tags=["b"])
    model.partial_fit(X[600:900], tags_of(X[600:900]), new_tags="c")
    model.unlearn_class("a").rename({"b": "z"}).rename({"z": "b"})
    assert_learnt_from(model, X[300:900], "b")
    assert_learnt_from(model.unlearn_class("b"), X[600:900])


def test_a_tag_that_is_not_new_is_refused():
    model = late_tagger()
    with pytest.raises(ValueError, match="'a' is not new"):
        model.partial_fit(NEW, tags_of(NEW), new_tags=["a"])
    assert model.n_rows_ == 1000


def test_draws_and_suspects_use_the_late_regression():
    model = late_tagger(ids=True, ledger="vectors")
    draws = model.predict_draws(NEW, 50)
    assert np.abs(draws.mean(0) - model.predict_proba(NEW)).mean() < 0.01
    assert draws[..., 2].std(0).mean() > 1.5 * draws[..., 0].std(0).mean()
    wrong = 800 + int(X[LATE, 2].argmax())
    model.partial_fit(X[[wrong]], tags_of(X[[wrong]], "ab"), ids=[wrong])
    ids, _, likelier = suspects(model, return_labels=True)
    assert ids[0] == wrong
    assert not any("c" in tags for tags in likelier[ids < 800])


@pytest.mark.parametrize("path", sorted(LINEAR.glob("*-late.safetensors")), ids=lambda p: p.stem)
def test_a_frozen_model_goes_on(path):
    rows, tags = linear_examples(are_tags=True)
    model = load(path).unlearn(rows[12:20], tags[12:20])
    assert (model.n_rows_, model.state_.late[0].sums.rows) == (40, 28)
