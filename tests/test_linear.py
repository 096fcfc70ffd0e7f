"""What ConjugateRegressor and ConjugateTagger share: the contract, merging and the ledger."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse

from bayescl import ConjugateRegressor, ConjugateTagger, load, neighbours
from bayescl.testing.contract import _Interrupter
from bayescl.testing.materials import snapshot, unchanged
from tests import frozen

RNG = np.random.default_rng(0)
X = np.round(64 * RNG.normal(size=(600, 3))) / 64
TABLE = pd.DataFrame(
    {"a": X[:, 0] + np.arange(600) / 1e6, "b": X[:, 1], "shop": RNG.choice(list("uvw"), 600)}
)
TABLE.loc[::9, "b"] = None
SCORES = X[:, :2] + 0.3 * RNG.normal(size=(600, 2))
TARGETS = {
    ConjugateRegressor: np.exp(SCORES[:, 0] / 2),
    ConjugateTagger: np.array(
        ["|".join(["x"] * (a > 0) + ["y"] * (b > 1)) for a, b in SCORES.tolist()], object
    ),
}


@pytest.fixture(params=list(TARGETS))
def method(request):
    return request.param


def make(method, **settings):
    """A tagger's temperature depends on the calls unless it keeps vectors, so it is left out."""
    link = {"calibrate": settings.get("ledger") == "vectors"} if method is ConjugateTagger else {}
    return method(**{"n_features": 16, "random_state": 0} | link | settings)


def answers(model, rows):
    if isinstance(model, ConjugateTagger):
        return model.predict_proba(rows)
    return np.column_stack([*model.predict(rows, return_std=True), model.predict_interval(rows)])


def assert_same(first, second, rows=TABLE[:40]):
    assert_allclose(answers(first, rows), answers(second, rows), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("ledger", [False, True, "vectors"])
@pytest.mark.parametrize("features", ["splines", "table"])
def test_every_history_gives_the_same_model(method, features, ledger):
    y = TARGETS[method]
    first = make(method, features=features, ledger=ledger).fit(TABLE[:300], y[:300])

    def fresh():
        return make(method, features=first.feature_map_, ledger=ledger)

    whole, backwards = fresh().fit(TABLE[:500], y[:500]), fresh()
    for rows in np.array_split(np.arange(500)[::-1], 7):
        backwards.partial_fit(TABLE.iloc[rows], y[rows])
    assert_same(whole, backwards)
    assert_same(whole, first.merge(fresh().fit(TABLE[300:500], y[300:500])))
    assert_same(whole, fresh().fit(TABLE, y).unlearn(TABLE[500:], y[500:]))
    assert whole.n_rows_ == 500


@pytest.mark.parametrize("ledger", [True, "vectors"])
def test_a_ledger_skips_corrects_and_refuses(method, ledger, tmp_path):
    y = TARGETS[method]
    right = make(method, ledger=ledger).fit(TABLE, y, ids=range(600))
    wrong = np.concatenate([y[:100][::-1], y[100:]])
    make(method, ledger=ledger).fit(TABLE, wrong, ids=range(600)).save(tmp_path / "model")
    model = load(tmp_path / "model").partial_fit(TABLE[:200], y[:200], ids=range(200))
    assert_same(model, right)
    model.unlearn(TABLE[:5], y[:5])
    with unchanged(model), pytest.raises(ValueError, match="not among"):
        model.unlearn(TABLE[:5], y[:5])
    if ledger == "vectors":
        assert_same(right.unlearn(ids=range(5)), model)
        assert neighbours(model, TABLE[7:8], k=1)[0].tolist() == [[7]]


@pytest.mark.parametrize("ledger", ["counts", "vectors"])
@pytest.mark.parametrize("wild", [1e7, 1e13])
def test_a_wild_value_is_unlearnt_or_that_is_refused(method, wild, ledger):
    y, row = TARGETS[method], [[wild, 0.0, 0.0]]
    model = make(method, features="identity", ledger=ledger).fit(X, y)
    before = answers(model, X)
    model.partial_fit(row, y[:1])
    if wild > 1e7 and ledger == "counts":
        with pytest.raises(ValueError, match="swamped"):
            model.unlearn(row, y[:1])
    else:
        assert_allclose(answers(model.unlearn(row, y[:1]), X), before, rtol=0.01, atol=1e-3)


def test_a_ledger_may_come_to_keep_less_but_not_more(method):
    y = TARGETS[method]
    model = make(method, features="identity", ledger="vectors").fit(X[:50], y[:50], ids=range(50))
    model.set_params(ledger="counts").partial_fit(X[50:60], y[50:60]).unlearn(X[:5], y[:5])
    plain = make(method, features="identity").fit(X[5:60], y[5:60])
    assert_equal(model.ledger_.entries.columns, plain.ledger_.entries.columns)
    with pytest.raises(ValueError, match="from the start"):
        model.set_params(ledger=True).unlearn(X[5:6], y[5:6])
    with pytest.raises(ValueError, match="none to add"):
        make(method, features="identity", ledger=True).fit(X[:3], y[:3]).merge(plain)


def test_a_weight_is_a_count(method):
    y, counts = TARGETS[method][:300], np.arange(300) % 4
    weighted = method(n_features=16, random_state=0).fit(X[:300], y, counts)
    repeated = method(n_features=16, random_state=0).fit(
        X[:300].repeat(counts, 0), y.repeat(counts)
    )
    assert_same(weighted, repeated, X[:40])


def test_unlearning_everything_leaves_it_unfitted_and_more_is_refused(method):
    model = make(method).fit(X[:50], TARGETS[method][:50])
    with pytest.raises(ValueError, match="not among"):
        model.unlearn(X[:51], TARGETS[method][:51])
    assert not model.unlearn(X[:50], TARGETS[method][:50]).__sklearn_is_fitted__()


def test_models_with_other_features_or_targets_are_not_merged(method):
    first, second = (make(method).fit(X[i::2], TARGETS[method][i::2]) for i in (0, 1))
    with pytest.raises(ValueError, match="feature_map_"):
        first.merge(second)
    with pytest.raises(ValueError, match="Only another"):
        first.merge("model")


def test_the_container_does_not_matter(method):
    y, columns = TARGETS[method], dict(zip("cab", X.T, strict=True))
    expected = answers(make(method).fit(X, y), X)
    frames = [frame(columns) for frame in (pd.DataFrame, pl.DataFrame, pa.table)]
    for rows in (torch.tensor(X).float(), X.tolist(), sparse.coo_matrix(X), *frames):
        assert_allclose(answers(make(method).fit(rows, pd.Series(y)), rows), expected, atol=1e-6)


def test_a_frame_is_read_by_name_and_may_have_gaps_later(method):
    y, frame = TARGETS[method], TABLE[["a", "b"]]
    model = make(method).fit(frame[1:9], y[1:9]).partial_fit(frame, y)
    assert_array_equal(answers(model, frame[["b", "a"]]), answers(model, frame))
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        model.predict(frame.rename(columns={"b": "c"}))


def test_rows_are_independent_in_any_thread(method):
    model = method(n_features=16).fit(X, TARGETS[method])
    with unchanged(model), ThreadPoolExecutor(2) as pool:
        singly = list(pool.map(lambda row: answers(model, row[None]), X[:20]))
    assert_allclose(np.vstack(singly), answers(model, X[:20]), atol=1e-8)


@pytest.mark.parametrize("rows", [20, 300])
def test_saving_changes_nothing_about_the_next_call(method, rows, tmp_path):
    y = TARGETS[method]
    model = method(n_features=16, scale=True, random_state=0).fit(TABLE[:rows], y[:rows])
    model.save(tmp_path / "model")
    copies = model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    first, *others = (each.partial_fit(TABLE[rows:], y[rows:]) for each in copies)
    for other in others:
        assert_same(first, other)


@pytest.mark.parametrize("file", sorted(frozen.LINEAR.glob("*r.safetensors")), ids=lambda f: f.stem)
def test_a_frozen_model_has_its_rows_and_learns_on(file):
    model, (rows, y) = load(file), frozen.linear_examples("tagger" in file.stem)
    fresh = type(model)(features=model.feature_map_, ledger=True).fit(rows, y, ids=range(48))
    theirs = fresh.sums_.moments.leading(model.sums_.moments.size)  # older ones have no products
    assert_allclose(model.sums_.moments.scatter, theirs.settled().scatter, atol=1e-9)
    assert model.score(rows, y) == pytest.approx(fresh.score(rows, y))
    assert model.partial_fit(rows[:8], y[8:16], ids=range(8)).n_rows_ == 48
    assert model.partial_fit(TABLE[["a"]], TARGETS[type(model)]).n_rows_ == 648


def test_bad_input_and_interruption_change_nothing(method):
    y = TARGETS[method]
    model = method(n_features=16).fit(X[:300], y[:300])
    for cause, rows, targets in [
        ("NaN", X * np.nan, y),
        ("no rows", X[:0], y[:0]),
        ("2 features", X[:, :2], y),
        ("600 rows", X, y[1:]),
        ("NaN", X, np.full(600, np.nan)),
    ]:
        with unchanged(model), pytest.raises(ValueError, match=cause):
            model.partial_fit(rows, targets)
    for at in (1, 20, 60):
        with unchanged(model), suppress(KeyboardInterrupt), _Interrupter(at):
            model.partial_fit(X, y)
    with pytest.raises(ValueError, match="limit"):
        method(n_features=10**6).fit(X, y)


@pytest.mark.parametrize("features", ["auto", "identity", "table"])
def test_degenerate_data_give_finite_answers(method, features):
    y = TARGETS[method]
    for rows, targets in [
        (0 * X, y),
        (X[:5], y[:5]),
        (X[[0, 1] * 9], y[[0, 1] * 9]),
        (X, y[[0] * 600]),
    ]:
        model = method(features=features, n_features=16).fit(rows, targets)
        assert np.isfinite(answers(model, X[:9])).all()


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_start_of_one_row_in_any_unit_costs_nothing(method, unit):
    y = TARGETS[method]
    usual = make(method).fit(X[:400], y[:400]).score(X[400:], y[400:])
    model = make(method).fit(unit * X[:1], y[:1]).partial_fit(unit * X[1:400], y[1:400])
    assert model.score(unit * X[400:], y[400:]) == pytest.approx(usual, abs=0.01)
    assert not model.early_calls_


def test_the_seed_decides_and_the_size_stays_flat(method):
    y = TARGETS[method]
    first, second = (make(method, ledger=False).fit(X[:300], y[:300]) for _ in range(2))
    assert_equal(snapshot(first), snapshot(second))
    size = first.stored_bytes()
    for start in range(300, 600, 6):
        first.partial_fit(X[start : start + 6], y[start : start + 6])
    assert first.stored_bytes() <= size + 64


def test_texts_and_pictures(method):
    y, sizes = TARGETS[method][:200], np.digitize(SCORES[:200, 0], [-1, 0, 1])
    texts = [f"a {['tiny', 'small', 'large', 'huge'][size]} parcel" for size in sizes]
    pictures = frozen.as_images(X[:200])
    for rows, settings in ((texts, {"features": "words"}), (pictures, {"n_features": 72})):
        model = make(method, **settings).fit(rows[:150], y[:150])
        assert model.score(rows[150:], y[150:]) > 0.4
