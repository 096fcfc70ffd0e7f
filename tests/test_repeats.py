"""In the terminal, each row counts once: no more, and no less."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayescl import ConjugateCL, load
from tests.commands import SMALL, orders
from tests.test_model_commands import save_pictures

PLAN = pd.DataFrame({"plan": [*"aabb"], "label": ["stay", "churn", "stay", "stay"]})


def rows_in(path):
    return load(path).n_rows_


@pytest.mark.parametrize("method", ["conjugate", "conjugate-tagger", "conjugate-regressor"])
def test_a_file_is_known_in_any_format_and_when_it_has_grown(run, method):
    rows = orders(90).assign(label=np.arange(90) % 3)
    rows[:60].to_csv("a.csv", index=False)
    rows[:60].to_parquet("a.parquet")
    rows.to_excel("grown.xlsx", index=False)
    run(f"learn m a.csv --method {method} {SMALL}")
    assert "Nothing changed" in run("learn m a.parquet").out
    assert "Skipped 60 rows" in run("learn m grown.xlsx").out
    assert rows_in("m") == 90
    run("unlearn m a.csv")
    assert "Learnt 60 rows" in run("learn m grown.xlsx").out


def test_equal_rows_of_other_files_all_count_and_stay(run):
    for day in range(3):
        PLAN.to_csv(f"{day}.csv", index=False)
        run(f"learn m {day}.csv {SMALL}")
    assert "Nothing changed" in run("learn m 1.csv").out
    assert rows_in("m") == 12
    run("unlearn m 1.csv")
    run("unlearn m 1.csv", refused="unlearnt already")
    assert rows_in("m") == 8
    assert "Learnt 4 rows" in run("learn m 1.csv").out
    run("unlearn m 1.csv")


def test_rows_from_python_are_known_unless_they_could_be_chance(run):
    many = pd.concat([PLAN] * 10)
    for rows, learnt in ((orders(), 60), (many, 80)):
        model = ConjugateCL(n_features=16, random_state=0)
        model.fit(rows.drop(columns="label"), rows.label).save("m")
        rows.to_csv("a.csv", index=False)
        run("learn m a.csv")
        assert rows_in("m") == learnt


def test_a_retired_class_comes_back_with_its_file(run):
    run(f"learn m orders.csv {SMALL}")
    assert "Removed classes: NA" in run("unlearn m --retire NA").out
    run("rename m 007 bond")
    assert "Learnt 20 rows of 1 class" in run("learn m orders.csv").out


def test_a_merged_model_knows_the_files_of_both(run):
    orders(30, 1).to_csv("more.csv", index=False)
    for line in (f"learn a orders.csv {SMALL}", "learn b more.csv --like a", "merge c a b"):
        run(line)
    assert "Nothing changed" in run("learn c more.csv").out
    run("merge d c b", refused="the same file")


def test_learnt_rows_do_not_pass_for_held_out_ones(run):
    run(f"learn m orders.csv {SMALL}")
    pd.concat([orders(30, 1), orders()[5:15]]).to_csv("mixed.csv", index=False)
    orders(30, 1).to_csv("fresh.csv", index=False)
    for name, learnt in {"orders": 60, "mixed": 10, "fresh": 0}.items():
        assert json.loads(run(f"evaluate m {name}.csv --json").out)["rows_learnt"] == learnt
    assert "has learnt 10 of these" in run("evaluate m mixed.csv").out
    run("calibrate m orders.csv", refused="other rows")


def test_an_id_is_the_same_as_a_float(run):
    orders().assign(id=np.arange(60.0)).to_csv("a.csv", index=False)
    orders(3).assign(id=range(3), label="other").to_csv("b.csv", index=False)
    run(f"learn m a.csv --id id --keep-vectors {SMALL}")
    assert "Replaced 3 rows" in run("learn m b.csv").out
    assert "Unlearnt 2 rows" in run("unlearn m --ids 7,8.0").out


@pytest.mark.parametrize("flags", ["", "--keep-vectors"])
def test_a_picture_is_the_same_by_another_path(run, flags):
    save_pictures("photos", ["cat", "dog"])
    run(f"learn m photos --features conv --set n_features=64 {flags}")
    Path("photos").rename("album")
    Path("album/cat/3.png").rename("album/cat/z.png")
    assert "Nothing changed" in run("learn m album").out
    assert rows_in("m") == 16


def test_a_setting_is_checked_and_kept_when_no_row_is_new(run):
    run(f"learn m orders.csv {SMALL}")
    run("learn m orders.csv --set rank=-1", refused="rank")
    assert "Nothing changed" in run("learn m orders.csv --set rank=3").out
    assert (load("m").rank, rows_in("m")) == (3, 60)


def test_a_late_class_is_learnt_once_it_is_confirmed(run):
    run(f"learn m orders.csv {SMALL}")
    orders(30, 1, ["new"]).assign(day="2025-03-01").to_csv("a.csv", index=False)
    run("learn m a.csv", refused="--late-classes")
    assert "New classes: new" in run("learn m a.csv --late-classes").out
