"""Descriptions, what to label, and when to answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from bayescl import ConjugateCL, load, suggest
from bayescl.decisions.thresholds import fit_threshold
from tests.test_histories import clouds, light, nll

NAMES = dict(enumerate(clouds(1, 5, spacing=1.0)[0]))


def test_descriptions_help_one_row_a_class_and_count_as_no_rows():
    train, test = clouds(1, 1), clouds(20, 2)
    plain, described = light().fit(*train), light().describe(NAMES).partial_fit(*train)
    assert described.score(*test) > plain.score(*test) + 0.1
    assert nll(described, *test) < nll(plain, *test)
    assert_allclose(described.class_count_, plain.class_count_)


def test_a_described_class_needs_no_rows_and_outlives_them(tmp_path):
    model = ConjugateCL(features="words", n_features=16).describe({"refund": "money back"})
    model.partial_fit(["lost card", "refund it"], ["card", "refund"]).save(tmp_path / "model")
    model = load(tmp_path / "model").unlearn(["refund it"], ["refund"])
    assert model.class_count_.tolist() == [1, 0]
    assert model.predict(["my money back"]).tolist() == ["refund"]
    assert model.unlearn_class("refund").classes_.tolist() == ["card"]


def test_a_second_description_replaces_the_first_whenever_it_comes():
    train, new = clouds(4, 1), clouds(1, 2)[0]
    early = light(ledger="vectors").describe({0: NAMES[1]}).describe(NAMES).partial_fit(*train)
    late = light(ledger="vectors").fit(*train).describe(NAMES)
    assert_allclose(early.predict_proba(new), late.predict_proba(new), atol=1e-6)


@pytest.mark.parametrize("descriptions", [{}, ["a"], {"a": ""}, {"a": None}])
def test_bad_descriptions_are_refused(descriptions):
    with pytest.raises(ValueError, match=r"descri|dict"):
        ConjugateCL(features="words").describe(descriptions)


@pytest.mark.parametrize("model", [light(), LogisticRegression()], ids=["ours", "theirs"])
def test_suggest_orders_by_margin_and_passes_over_near_copies(model):
    pool = clouds(10, 2, range(5))[0]
    p = np.sort(model.fit(*clouds(4, 1, range(5))).predict_proba(pool))
    by_margin = np.argsort(p[:, -1] - p[:, -2])
    assert suggest(model, pool, 8).tolist() == by_margin[:8].tolist()
    chosen = suggest(model, np.r_[pool, pool + 1e-4], 8)
    assert (chosen % len(pool)).tolist() == by_margin[:8].tolist()
    assert sorted(suggest(model, pool[[0, 0, 1]], 8)) == [0, 1, 2]


def test_the_promised_error_holds_over_splits_with_unknown_classes():
    model, (X, y) = light().fit(*clouds(10, 1)), clouds(150, 2, range(44))
    wrong, errors, shares = model.predict(X) != y, [], []
    for seed in range(20):
        held = np.random.default_rng(seed).integers(len(y), size=600)
        accepted = model.recalibrate(X[held], y[held], max_error=0.05).accepts(X)
        assert model.threshold_.share == accepted[held].mean()
        errors.append(wrong[accepted].sum() / max(1, accepted.sum()))
        shares.append(accepted.mean())
    assert wrong.mean() > 0.1
    assert np.mean(np.array(errors) > 0.05) <= 0.1
    assert np.mean(shares) > 0.5


def test_rounding_does_not_refuse_the_row_that_set_the_threshold():
    confidences = np.arange(300.0)
    threshold = fit_threshold(confidences, wrong=confidences < 100, max_error=0.05)
    assert 0.6 < threshold.share == np.mean(confidences - 1e-5 >= threshold.least)


def test_a_threshold_is_saved_and_accepts_nothing_once_the_model_has_changed(tmp_path):
    held = clouds(15, 2)
    model = light().fit(*clouds(10, 1)).recalibrate(*held, max_error=0.05)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model").rename({0: 99})
    assert (loaded.accepts(held[0]) == model.accepts(held[0])).all()
    assert model.accepts(held[0]).any()
    assert not loaded.partial_fit(*clouds(1, 3, [1])).accepts(held[0]).any()
    assert loaded.threshold_.outdated


def test_too_few_rows_for_a_threshold_accept_nothing_and_say_why():
    model, held = light().fit(*clouds(10, 1)), clouds(1, 2)
    with pytest.raises(ValueError, match="no threshold yet"):
        model.accepts(held[0])
    with pytest.warns(UserWarning, match="No threshold"):
        model.recalibrate(*held, max_error=0.01)
    assert not model.accepts(held[0]).any()


@pytest.mark.parametrize("max_error", [0, 1, 2, "2%", float("nan")])
def test_an_impossible_limit_is_refused(max_error):
    with pytest.raises(ValueError, match="max_error"):
        light().fit(*clouds(2, 1)).recalibrate(*clouds(1, 2), max_error=max_error)
