"""Frames with categories, dates and gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from bayescl import ConjugateCL, evaluate, load, make_scenario
from bayescl.core.registry import METHODS, get_method


def table(rows=300, seed=0, towns=("Ely", "Rye", "Ayr")):
    """Rows, their labels, and the true chance that a label is True."""
    rng = np.random.default_rng(seed)
    income, town = rng.normal(size=rows), rng.integers(len(towns), size=rows)
    chance = 1 / (1 + np.exp(2 - 2 * income - 3 * (town == 0)))
    X = pd.DataFrame(
        {
            "income": np.where(rng.random(rows) < 0.05, np.nan, 4e4 + 9e3 * income),
            "town": np.array(towns)[town],
            "member": rng.random(rows) < 0.3,
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(999, size=rows), "D"),
        }
    )
    return X, rng.random(rows) < chance, chance


X, Y, _ = table()
QUERIES = table(40, seed=1)[0]


def model(**settings):
    return ConjugateCL(features="table", n_features=32, random_state=0, **settings)


def same(first, second):
    assert_allclose(first.predict_proba(QUERIES), second.predict_proba(QUERIES), atol=1e-7)


def test_order_merging_and_unlearning_are_exact():
    whole, in_parts = model(calibrate=False).fit(X, Y), model(calibrate=False)
    for part in np.array_split(np.argsort(X.town.to_numpy())[::-1], [1, 2, 150]):
        in_parts.partial_fit(X.iloc[part], Y[part])
    same(in_parts, whole)
    first, second = (model(calibrate=False).fit(X[s], Y[s]) for s in (slice(99), slice(99, None)))
    same(first.merge(second), whole)
    same(whole.unlearn(X[99:], Y[99:]), first)


def test_the_probabilities_come_near_the_true_ones():
    learnt = model()
    for month in range(8):
        learnt.partial_fit(*table(seed=10 + month)[:2])
    rows, y, chance = table(2000, seed=2)
    p = learnt.predict_proba(rows)[:, 1]
    assert log_loss(y, p) < 1.15 * log_loss(y, chance)
    assert p.mean() == pytest.approx(y.mean(), abs=0.03)


def test_a_later_category_counts_as_itself():
    learnt = model().fit(X, Y).partial_fit(*table(600, 3, towns=("Hay", "Wye"))[:2])
    hay, wye = (learnt.predict_proba(QUERIES.assign(town=t))[:, 1].mean() for t in ("Hay", "Wye"))
    assert hay > wye + 0.25


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.iloc[:, ::-1],
        lambda frame: frame.convert_dtypes().astype({"town": "category"}),
        lambda frame: frame.assign(joined=frame.joined.dt.strftime("%Y-%m-%d")),
    ],
)
def test_the_container_and_the_order_of_columns_do_not_matter(form):
    same(model().fit(form(X), Y), model().fit(X, Y))


def test_an_empty_column_takes_its_kind_later(tmp_path):
    learnt = model().fit(X.assign(town=None), Y)
    learnt.partial_fit(X, Y).save(tmp_path / "model")
    assert load(tmp_path / "model").encoder_.columns["town"] == "category"
    same(load(tmp_path / "model"), learnt)


def test_changed_columns_are_named():
    learnt = model().fit(X, Y)
    with pytest.raises(ValueError, match=r"lacks the columns \['town'\]"):
        learnt.predict(X.drop(columns="town"))
    with pytest.raises(ValueError, match=r"'income'.*'high'"):
        learnt.partial_fit(X.assign(income="high"), Y)
    with pytest.warns(UserWarning, match=r"\['age'\] are new"):
        learnt.partial_fit(X.assign(age=3), Y)
    with pytest.warns(UserWarning, match="own value in column 'id'"):
        model().fit(X.assign(id=[f"u{i}" for i in range(len(X))]), Y)


def test_a_tables_map_is_refused_for_other_rows():
    with pytest.raises(ValueError, match="features='table'"):
        ConjugateCL(features=model().fit(X, Y).encoder_.maps[0]).fit(np.eye(2), [0, 1])


@pytest.mark.parametrize("name", [n for n in METHODS if get_method(n)._module_setting == "encoder"])
def test_it_is_an_encoder_for_the_other_learners(name, tmp_path):
    method, y = get_method(name), X.town == "Ely"
    learner = method(**{**method._tiny_settings, "encoder": "table", "random_state": 0})
    assert learner.fit(X, y).score(QUERIES, QUERIES.town == "Ely") > 0.85
    learner.save(tmp_path / "model")
    same(load(tmp_path / "model"), learner)


def test_a_scenario_keeps_the_frame():
    scenario = make_scenario(X, X.town, classes_per_task=1)
    assert evaluate(model(), scenario).final_accuracy > 0.95
