"""ConjugateCL with a covariance for each class: exactness, calibration, the ledger and export."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from bayescl import ConjugateCL, load
from bayescl.methods.conjugate import sums
from bayescl.testing import check_learner
from tests.test_conjugate import QUERIES, X, Y, assert_same, quick

KINDS = {
    "embedding": {"features": "embedding", "n_features": 40},
    "light": {"features": "embedding", "n_features": 0, "rank": 2},
    "table": {"features": "identity", "covariance": "class"},
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def exact(kind, rows=slice(None), **more):
    return ConjugateCL(**KINDS[kind], calibrate=False, **more).fit(X[rows], Y[rows])


def clouds(rows, seed, classes=40, size=128):
    """Heavy-tailed classes that overlap, each stretched along a few directions of its own."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    means, axes = 0.6 * fixed.normal(size=(classes, size)), fixed.normal(size=(classes, 3, size))
    y = np.repeat(np.arange(classes), rows)
    own = np.einsum("nk,nkd->nd", 0.4 * rng.normal(size=(len(y), 3)), axes[y])
    noise = (own + rng.normal(size=(len(y), size))) * rng.lognormal(0, 0.4, size=(len(y), 1))
    return means[y] + noise, y


@each_kind
@quick
@given(order=st.permutations(range(60)), cuts=st.sets(st.integers(1, 59), min_size=1, max_size=9))
def test_order_batching_merging_and_unlearning_are_exact(kind, order, cuts):
    parts, model = (
        np.split(np.array(order), sorted(cuts)),
        ConjugateCL(**KINDS[kind], calibrate=False),
    )
    for rows in parts:
        model.partial_fit(X[rows], Y[rows])
    assert_same(model, exact(kind))
    first, rest = np.array(order[:30]), np.array(order[30:])
    assert_same(exact(kind, first).merge(exact(kind, rest)), model)
    assert_same(model.unlearn(X[rest], Y[rest]), exact(kind, first))


@each_kind
def test_the_contract(kind):
    checks = ["any_labels", "declared_classes", "one_class", "uneven_classes", "degenerate_data"]
    checks += [
        "independent_rows",
        "harmless_prediction",
        "interruption",
        "threads",
        "sample_weights",
    ]
    check_learner(ConjugateCL(**KINDS[kind]), checks)


def test_auto_takes_embeddings_for_what_they_are_from_one_row():
    rows, y = clouds(1, seed=1)
    model = ConjugateCL(n_features=0).fit(rows[:1], y[:1])
    assert model.sums_.scatters is not None
    assert not model.early_calls_


@pytest.mark.parametrize("settings", [{"n_features": 128}, {"features": "identity"}])
def test_calibration_survives_one_class_a_call(settings):
    (rows, y), (new_rows, new_y) = clouds(5, seed=1), clouds(25, seed=2)
    at_once, in_turn = (ConjugateCL(**settings, random_state=0) for _ in range(2))
    for label in range(40):
        in_turn.partial_fit(rows[y == label], y[y == label])
    losses = [log_loss(new_y, m.predict_proba(new_rows)) for m in (at_once.fit(rows, y), in_turn)]
    assert losses[1] < 1.15 * losses[0]


def test_rows_that_are_only_taken_for_embeddings_keep_their_length():
    rng = np.random.default_rng(0)
    loudness = rng.uniform(5, 15, 300)
    rows = loudness[:, None] * (np.cos(np.arange(200.0)) + 0.1 * rng.normal(size=(300, 200)))
    model = ConjugateCL(n_features=64).fit(rows[:200], loudness[:200] > 10)
    assert model.encoder_.name == "embedding"
    assert model.score(rows[200:], loudness[200:] > 10) > 0.9


def test_a_rare_class_keeps_its_base_rate():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(8000, 8))
    y = rng.random(8000) < 1 / (1 + np.exp(2.8 - rows[:, 0]))
    p = ConjugateCL(random_state=0).fit(rows[:4000], y[:4000]).predict_proba(rows[4000:])[:, 1]
    assert abs(p.mean() - y[:4000].mean()) < 0.01
    assert log_loss(y[4000:], p) < log_loss(y[4000:], np.full(4000, y.mean()))


@pytest.mark.parametrize("settings", [{"n_features": 0}, {"features": "identity"}])
def test_typicality_keeps_its_meaning_as_classes_are_added(settings):
    (rows, y), (new_rows, new_y) = clouds(50, seed=1), clouds(40, seed=2)
    model = ConjugateCL(**settings, random_state=0)
    for known in (10, 20, 30):
        model.partial_fit(rows[y // 10 == known // 10 - 1], y[y // 10 == known // 10 - 1])
        familiar = model.typicality(new_rows[new_y < known])
        assert 0.01 < np.mean(familiar < 0.05) < 0.12
        assert np.mean(familiar) == pytest.approx(0.5, abs=0.12)
    assert np.median(model.typicality(new_rows[new_y >= 30])) < np.median(familiar)


def test_typicality_with_nothing_to_compare_with_is_explained():
    with pytest.raises(ValueError, match="recalibrate"):
        exact("embedding").typicality(QUERIES)


def test_recalibrating_finds_the_best_temperature_for_the_rows():
    (rows, y), (held, held_y) = clouds(10, seed=1), clouds(20, seed=2)
    held_y = np.where(np.arange(len(held_y)) % 4, held_y, held_y[::-1])  # noisier than training
    model = ConjugateCL(n_features=64, random_state=0).fit(rows, y)
    before = log_loss(held_y, model.predict_proba(held))
    log_p = torch.tensor(model.recalibrate(held, held_y).predict_log_proba(held))
    cold, fitted, warm = (log_loss(held_y, (s * log_p).softmax(1)) for s in (1.15, 1, 0.87))
    assert fitted < min(cold, warm, before)
    with pytest.raises(ValueError, match="no class 99"):
        model.recalibrate(held[:1], [99])


@pytest.mark.parametrize("kind", ["light", "table"])
def test_unlearning_a_class_is_exact_when_nothing_else_holds_its_spread(kind):
    assert_same(exact(kind).unlearn_class(2), exact(kind, Y != 2))


@pytest.mark.parametrize("settings", [KINDS["embedding"], {"features": "identity"}])
def test_otherwise_it_is_refused_and_retiring_hardly_moves_the_rest(settings, tmp_path):
    model = ConjugateCL(**settings, calibrate=False, ledger=True).fit(X, Y)
    expected = copy.copy(model).fit(X[Y != 2], Y[Y != 2]).predict_proba(X)
    with pytest.raises(ValueError, match="retire the class"):
        model.unlearn_class(2)
    model.retire(2).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert np.abs(model.predict_proba(X) - expected).mean() < 0.06
    assert len(model.ledger_) == model.class_count_.sum() == np.sum(Y != 2)
    with pytest.raises(ValueError, match="no class 9"):
        model.unlearn_class(9)


def test_the_ledger_skips_what_it_has_and_counts_true_repeats():
    model = exact("light", slice(40), ledger=True).partial_fit(X.astype(object), Y.astype(float))
    assert_same(model, exact("light"))
    assert len(model.partial_fit(X, Y).task_classes_) == 2
    assert model.partial_fit(X[[0, 0, 0]], Y[[0, 0, 0]]).sums_.moments.counts.sum() == 62


@pytest.mark.parametrize("ledger", ["counts", True, "vectors"])
def test_equal_rows_of_a_table_all_count(ledger):
    model = exact("table", ledger=ledger).partial_fit(X[:7], Y[:7])
    assert model.merge(exact("table", slice(3), ledger=ledger)).class_count_.sum() == 70


def test_the_ledger_refuses_a_repeated_or_mistaken_deletion():
    model = ConjugateCL(features="identity", calibrate=False, ledger=True).fit(X, Y, 1 + Y)
    model.unlearn(X[:2], Y[:2])  # with the weights that they were learnt with
    for rows, labels in [(X[:2], Y[:2]), (X[2:4], (Y[2:4] + 1) % 4), (X[[5, 5]], Y[[5, 5]])]:
        with pytest.raises(ValueError, match="not among"):
            model.unlearn(rows, labels)
    assert_same(model, copy.copy(model).fit(X[2:], Y[2:], 1 + Y[2:]))


def test_a_ledger_cannot_have_gaps_or_count_a_row_twice():
    kept = exact("light", slice(40), ledger=True)
    for other, cause in [
        (exact("light", slice(30, 60), ledger=True), "10 of"),
        (exact("light", ledger=False), "none"),
    ]:
        with pytest.raises(ValueError, match=cause):
            kept.merge(other)
    with pytest.raises(ValueError, match="from the start"):
        exact("table", ledger=False).set_params(ledger=True).partial_fit(X, Y)


def test_scatters_that_grow_too_large_are_dropped_or_refused(monkeypatch):
    model = exact("light", slice(8))
    monkeypatch.setattr(sums, "MOST_SCATTER_NUMBERS", 100)
    with pytest.warns(UserWarning, match="share one covariance"):
        model.partial_fit(X[8:], Y[8:])
    assert_same(model, exact("light", covariance="shared"))
    with pytest.raises(ValueError, match="limit"):
        exact("table")


@pytest.mark.parametrize("settings", [*KINDS.values(), {"features": "identity"}])
def test_the_exported_module_predicts_as_the_model_does(settings):
    model = (
        ConjugateCL(**settings, random_state=0)
        .fit(X[Y > 1], Y[Y > 1])
        .partial_fit(X[Y < 2], Y[Y < 2])
    )
    rows, batch = torch.tensor(QUERIES).float(), {0: torch.export.Dim("rows")}
    program = torch.export.export(model.to_module(), (rows[:3],), dynamic_shapes=(batch,))
    assert_allclose(program.module()(rows).exp(), model.predict_proba(QUERIES), atol=1e-4)
