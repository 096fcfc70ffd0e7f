"""A poor start does not spoil the units, or else the user is told."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.model_selection import train_test_split

from bayescl import ConjugateCL, FineTune, ProtoCL, Replay
from bayescl.core.early_rows import MOST_ROWS
from bayescl.encoders.units import fit_scaler
from tests.frozen import TASKS

X, X_TEST, Y, Y_TEST = train_test_split(*load_digits(return_X_y=True), random_state=0)
WINE = train_test_split(*load_wine(return_X_y=True), random_state=0)
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("method", [Replay, ConjugateCL])
@pytest.mark.parametrize(("share", "least"), [(0.0, 0.95), (0.03, 0.9)])
def test_sentinels_do_not_spoil_a_table(method, share, least):
    rows, test_rows, y, y_test = WINE
    rows = np.where(np.random.default_rng(0).random(rows.shape) < share, -999, rows)
    rows[0] = -999
    assert method(random_state=0).fit(rows, y).score(test_rows, y_test) > least


def test_a_wild_image_does_not_set_the_units():
    images = load_digits().images[:200].copy()
    expected = fit_scaler(images)
    images[:3] = 1e6 * RNG.normal(size=(3, 8, 8))
    assert fit_scaler(images).spread == pytest.approx(expected.spread, rel=0.01)


def test_a_rare_flag_is_not_wild_but_a_sentinel_beside_it_is():
    flag = (np.arange(200) < 4)[:, None] * 50.0
    assert fit_scaler(flag).spread == 50
    flag[100:130] = -9999
    assert fit_scaler(flag).spread == 50


@pytest.mark.parametrize(("method", "unit"), [(ProtoCL, 1e-4), (ConjugateCL, 1e4)])
def test_a_first_task_of_one_row(method, unit):
    model = method(random_state=0).partial_fit(unit * X[:1], Y[:1]).partial_fit(unit * X[1:], Y[1:])
    assert model.score(unit * X_TEST, Y_TEST) > 0.96
    assert not model.early_calls_


def test_rows_one_at_a_time():
    model = ConjugateCL(random_state=0)
    for i in range(300):
        model.partial_fit(X[i : i + 1], Y[i : i + 1], task=0)
    at_once = ConjugateCL(random_state=0).fit(X[:300], Y[:300])
    assert model.score(X_TEST, Y_TEST) > at_once.score(X_TEST, Y_TEST) - 0.02
    assert (model.n_updates_, model.sums_.moments.counts.sum()) == (300, 300)


def test_a_narrow_first_class():
    rows, test_rows, y, y_test = train_test_split(
        *load_iris(return_X_y=True), random_state=0, test_size=0.4
    )
    model = Replay(random_state=0)
    for label in range(3):
        model.partial_fit(rows[y == label], y[y == label])
    assert model.score(test_rows, y_test) > 0.9


def test_learning_again_does_not_help_a_learner_to_remember():
    first, second = (X[Y == 0], Y[Y == 0]), (X[Y % 8 == 1], Y[Y % 8 == 1])
    assert FineTune(steps=100, random_state=0).fit(*first).partial_fit(*second).score(*first) < 0.1


def test_early_rows_are_the_models_own():
    rows, y = X[:5].copy(), Y[:5].copy()
    model, twin = (
        Replay(steps=5, random_state=0).partial_fit(*each) for each in [(rows, y), (X[:5], Y[:5])]
    )
    rows[:], y[:] = 0, 0
    assert_array_equal(*(each.partial_fit(X, Y).predict_proba(X) for each in (model, twin)))


def test_each_early_call_is_learnt_again_with_its_own_settings():
    seen = []

    class Watched(Replay):
        _revises_units = True

        def _learn(self, X, y, task):
            seen.append(self.steps)
            super()._learn(X, y, task)

    model = Watched(steps=3).fit(X[:2], Y[:2]).set_params(steps=4).partial_fit(X, Y)
    assert (seen, model.steps) == ([3, 3, 4], 4)


@pytest.mark.parametrize("settings", [{"scale": True}, {"scale": False}, {"features": "identity"}])
def test_no_row_is_kept_where_none_is_needed(settings):
    assert not ConjugateCL(n_features=8, **settings).fit(X[:2], Y[:2]).early_calls_


def test_a_narrow_class_too_large_to_keep_gives_a_warning_later():
    narrow = RNG.normal(size=(MOST_ROWS + 1, 2))
    model = ConjugateCL(n_features=8).fit(narrow, [0] * len(narrow))
    assert not model.early_calls_
    with pytest.warns(UserWarning, match="column 1 .* units"):
        model.partial_fit(narrow[:20] + np.array([0, 100]), [1] * 20)


@pytest.mark.parametrize("factor", [1 / 255, 255.0])
def test_pixels_in_other_units_give_a_warning(factor):
    images = X.reshape(-1, 8, 8)[:100]
    with pytest.warns(UserWarning, match="units"):
        Replay(steps=1).fit(images, Y[:100]).partial_fit(factor * images, Y[:100])


def test_looking_at_a_model_does_not_fix_its_map():
    plain, shown = (ConjugateCL(n_features=16, random_state=0).fit(X[:2], Y[:2]) for _ in range(2))
    shown._repr_mimebundle_(), shown.feature_map_
    both = (model.partial_fit(X[2:300], Y[2:300]) for model in (plain, shown))
    assert_array_equal(*(model.predict_proba(X_TEST) for model in both))


def test_a_map_is_final_from_the_first_call_if_asked():
    first = ConjugateCL(n_features=16, scale=True, calibrate=False).fit(X[:20], Y[:20])
    second = ConjugateCL(features=first.feature_map_).fit(X[100:200], Y[100:200])
    merged = first.partial_fit(X[20:100], Y[20:100]).merge(second)
    whole = ConjugateCL(features=first.feature_map_, calibrate=False).fit(X[:200], Y[:200])
    assert_allclose(merged.predict_proba(X_TEST), whole.predict_proba(X_TEST), atol=1e-6)


def test_unlearnt_rows_do_not_come_back_with_the_early_calls():
    rows, y = TASKS[0]
    model = ConjugateCL(n_features=8).fit(rows[:8], y[:8]).unlearn(rows[:3], y[:3])
    assert not model.early_calls_
    assert model.partial_fit(rows[8:], y[8:]).sums_.moments.counts.sum() == 13


def test_a_subclass_with_its_own_learn_is_not_taught_twice_but_is_warned():
    class Logged(Replay):
        def _learn(self, X, y, task):
            self.log_ = [*getattr(self, "log_", []), len(X)]
            super()._learn(X, y, task)

    with pytest.warns(UserWarning, match="only 2 rows"):
        model = Logged(steps=1).fit(X[:2], Y[:2])
    assert model.partial_fit(X[:50], Y[:50]).log_ == [2, 50]


def test_many_different_wild_values_do_not_set_the_units():
    column = np.r_[RNG.normal(size=80), 1e6 + np.arange(20)][:, None]
    assert fit_scaler(column).spread < 1.5
