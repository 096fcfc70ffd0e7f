"""How good a model is and why it answers so, in the terminal, in plain words and numbers."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

from bayescl import Run, explain, load, load_results, sweep
from tests.commands import SMALL, answers

REGRESSOR = f"--method conjugate-regressor --label price {SMALL}"


def houses(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    area, age = rng.normal(1500, 300, rows).round(), rng.uniform(0, 80, rows).round(1)
    return pd.DataFrame({"area": area, "age": age}).assign(
        price=(3000 * area - 5000 * age + rng.normal(0, 1e5, rows)).round()
    )


@pytest.fixture
def priced(run):
    houses().to_csv("a.csv", index=False)
    houses(seed=1).to_csv("b.csv", index=False)
    run(f"learn m a.csv {REGRESSOR} --keep-vectors")
    return run


def test_amounts_are_plain_and_stand_beside_the_mean(priced):
    report, new = json.loads(priced("evaluate m b.csv --json").out), houses(seed=1)
    assert report["r2"] == pytest.approx(r2_score(new.price, load("m").predict(new)))
    assert report["baseline_rmse"] == pytest.approx(new.price.std(ddof=0))
    assert re.search(r"Always giving the mean: \d{3},\d{3}\n", priced("evaluate m b.csv").out)
    printed = priced("predict m b.csv")
    assert "e+" not in printed.out + printed.err
    assert all(row["prediction"].isdecimal() for row in answers(printed))


def test_a_small_spread_keeps_its_digits(run):
    fine = houses().assign(price=lambda each: 1e6 + each.price / 1e7)
    fine.to_csv("a.csv", index=False)
    run(f"learn m a.csv {REGRESSOR}")
    said = [float(row["prediction"]) for row in answers(run("predict m a.csv"))]
    np.testing.assert_allclose(said, load("m").predict(fine), atol=1e-4, rtol=0)


def test_a_regressor_has_every_verb(priced):
    houses(2, seed=2).assign(area=[1500, 140]).to_csv("c.csv", index=False)
    usual, strange = answers(
        priced("predict m c.csv --unknown-below 0.01 --explain 2 --neighbours 1")
    )
    assert usual["prediction"]
    assert not strange["prediction"]
    assert strange["column_1"] == "area"
    effects = explain(load("m"), pd.read_csv("c.csv"))
    assert float(usual["effect_2"]) == pytest.approx(effects[usual["column_2"]][0], rel=1e-5)
    assert len(answers(priced("suggest m b.csv --top 3"))) == 3
    priced("calibrate m b.csv")
    assert json.loads(priced("evaluate m b.csv --json").out)["coverage"] == pytest.approx(
        0.9, abs=0.01
    )
    assert "m.columns.json" in priced("export m m.onnx").out


@pytest.mark.parametrize("copies", [1, 2])
def test_folds_never_score_a_row_that_was_learnt(run, copies):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(80, 100))).add_prefix("x")
    noise = pd.concat([noise, pd.Series(rng.choice(["a", "b"], 80), name="label")], axis=1)
    pd.concat([noise] * copies).to_csv("a.csv", index=False)
    run("learn m a.csv --features identity")
    assert json.loads(run("evaluate m a.csv --json").out)["auc"] > 0.9
    report = json.loads(run("evaluate m a.csv --folds 4 --json").out)
    assert report["auc"] < 0.7
    assert (report["rows"], report["rows_learnt"]) == (80 * copies, 0)
    run("evaluate m a.csv --folds 1", refused="from 2")


def test_folds_agree_with_new_rows(priced):
    folds, new = (
        json.loads(priced(f"evaluate m {on} --json").out) for on in ("a.csv --folds 5", "b.csv")
    )
    assert folds["rmse"] == pytest.approx(new["rmse"], rel=0.15)


def test_two_classes_have_an_auc_and_a_baseline(run):
    table = houses().assign(label=lambda each: np.where(each.pop("price") > 4.8e6, "dear", "cheap"))
    table[:150].to_csv("a.csv", index=False)
    table[150:].to_csv("b.csv", index=False)
    run(f"learn m a.csv {SMALL}")
    report, dear = json.loads(run("evaluate m b.csv --json").out), table.label[150:] == "dear"
    p = load("m").predict_proba(table[150:])[:, 1]
    assert report["auc"] == pytest.approx(roc_auc_score(dear, p))
    assert report["baseline_accuracy"] == pytest.approx(1 - dear.mean())


def test_tags_in_columns_and_one_that_comes_late(run):
    table = houses(900).drop(columns="price")
    table["large"], table["old"] = (
        np.where(table.area > 1600, "Yes", "no"),
        np.where(table.age > 50, "x", ""),
    )
    table[:500].drop(columns="old").to_csv("a.csv", index=False)
    table[500:650].to_csv("b.csv", index=False)
    table[650:].to_csv("c.csv", index=False)
    run(f"learn m a.csv --tag-columns large {SMALL}")
    run("learn m b.csv --new-tags odl", refused="no column 'odl'")
    run("learn m b.csv --tag-columns age", refused="as an input")
    run("learn m b.csv --tag-columns old")
    run("evaluate m a.csv", refused="no column for the tag 'old'")
    assert list(load("m").feature_names_in_) == ["area", "age"]
    for flags in ("", "--folds 3"):
        report = json.loads(run(f"evaluate m c.csv --json {flags}").out)
        assert (
            min(each["recall"] for each in report["classes"]) > 0.85 > report["baseline_micro_f1"]
        )
    assert "accepts" in run("calibrate m c.csv --max-error 0.1").out
    rows = answers(run("predict m c.csv --explain 1"))
    assert {(row["column_1"], row["tag_1"]) for row in rows if row["accepted"] == "old"} >= {
        ("age", "old")
    }
    table.assign(large="maybe").to_csv("d.csv", index=False)
    run("learn m d.csv", refused="'maybe' in the tag's column 'large'")
    table.assign(large=table.large.mask(table.index < 9)).to_csv("d.csv", index=False)
    run("learn m d.csv", refused="is empty in row 1")
    assert "Unlearnt 500 rows" in run("unlearn m a.csv").out
    run("unlearn m --class old")
    assert len(json.loads(run("evaluate m c.csv --json").out)["classes"]) == 1


def test_a_late_tag_among_others_with_a_separator(run):
    table = houses(900).drop(columns="price")
    large, old = np.where(table.area > 1600, "large", ""), np.where(table.age > 50, "old", "")
    both = [f"{one};{other}" for one, other in zip(large, old, strict=True)]
    table.assign(label=large)[:700].to_csv("a.csv", index=False)
    table.assign(label=both)[700:].to_csv("b.csv", index=False)
    table.assign(label="large|old").to_csv("c.csv", index=False)
    run(f"learn m a.csv --method conjugate-tagger --tag-separator ';' {SMALL}")
    run("learn m b.csv --new-tags odl", refused="No row has the tag 'odl'")
    run("learn m c.csv", refused="not joined by ';'")
    run("learn m b.csv --new-tags old")
    assert load("m").predict_proba(table)[table.age > 55, 1].min() > 0.5


def test_amounts_are_not_taken_for_classes(run):
    houses(150).to_csv("a.csv", index=False)
    run("learn m a.csv --label price", refused="conjugate-regressor")
    assert "150 classes" in run(f"learn m a.csv --label price --categories price {SMALL}").out


def test_a_model_that_cannot_correct_a_row_takes_no_ids(run):
    houses().assign(sale=[f"S{i}" for i in range(300)]).to_csv("a.csv", index=False)
    line = "learn m a.csv --method kalman-regressor --label price"
    run(f"{line} --id sale", refused="--ignore sale")
    run(f"{line} --ignore sale")
    assert answers(run("predict m a.csv --id sale"))[0]["id"] == "S0"
    run("evaluate m a.csv --folds 3", refused="the future")


def test_a_sweeps_folder_is_enough_to_load_it(tmp_path):
    runs = [
        Run("conjugate", "split-digits", seed=s, params={"n_features": n})
        for s in (0, 1)
        for n in (36, 72)
    ]
    made = sweep(runs, tmp_path, jobs=1, progress=False)
    rows = load_results(tmp_path)
    assert sorted(rows.values(), key=lambda row: row[0].params["n_features"]) == [
        made[::2],
        made[1::2],
    ]
    with pytest.raises(ValueError, match="Pass a folder"):
        load_results("table-mnist")
