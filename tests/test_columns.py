"""A column is read in one way, whatever holds it, or else it is questioned."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import get_tags

from bayescl import ConjugateCL, ConjugateRegressor, KalmanRegressor, Replay, load
from bayescl.data.table_files import Columns, open_table
from bayescl.encoders.learnt_days import LearntDays, as_days
from bayescl.encoders.tables import TableEncoding
from bayescl.inputs.cells import as_cells
from bayescl.inputs.spellings import forms
from tests.commands import SMALL, answers, orders

WHEN = pd.Timestamp("2024-03-30")
COLUMNS = {
    "floats": lambda r: pd.Series(r.normal(size=9) * 10.0 ** r.integers(-8, 12, 9)),
    "rounded": lambda r: pd.Series(r.normal(size=9).round(2)),
    "float32": lambda r: pd.Series(r.normal(size=9).astype("f4")),
    "whole": lambda r: pd.Series(r.integers(-5000, 5000, 9), dtype="Int64"),
    "truths": lambda r: pd.Series(r.random(9) < 0.5, dtype="boolean"),
    "words": lambda r: pd.Series(["EU", *r.choice(["NA", "süd", 'a "b", c', "007"], 8)]),
    "categorical": lambda r: pd.Series(r.choice(["u", "v"], 9), dtype="category"),
    "numbers as text": lambda r: pd.Series(["1.5", *r.choice(["2.25", "NA", "3"], 8)]),
    "days": lambda r: pd.Series(WHEN + pd.to_timedelta(r.integers(400, size=9), "D")),
    "zoned": lambda r: pd.Series(
        WHEN.tz_localize("Europe/Paris") + pd.to_timedelta(r.integers(10**6, size=9), "s")
    ),
    "durations": lambda r: pd.Series(pd.to_timedelta(r.integers(-(10**6), 10**6, 9), "s")),
}


def encoded_file(path):
    with open_table(path) as table:
        return TableEncoding()(Columns(table, table.fields).cells({}))[:]


@pytest.mark.filterwarnings("ignore:Nearly every row")
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(list(COLUMNS)), min_size=1), st.integers(0, 999), st.booleans())
def test_the_same_rows_in_any_container_are_encoded_alike(tmp_path_factory, names, seed, gaps):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("containers")
    frame = pd.DataFrame({name: COLUMNS[name](rng) for name in sorted(names)})
    frame = frame.apply(lambda c: c.mask(gaps & (c.index == rng.integers(1, 9)))).assign(row=1)
    expected = TableEncoding()(frame)[:]
    frame.to_parquet(folder / "a.parquet")
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_csv(folder / "a.tsv", index=False, sep="\t", decimal=",", lineterminator="\r\n")
    for path in folder.iterdir():
        assert_array_equal(encoded_file(path), expected, err_msg=path.name)
    for other in (pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        assert_array_equal(TableEncoding()(other)[:], expected)


def read(folder, *cells):
    pd.DataFrame({"x": cells, "other": "a"}).to_csv(folder / "a.csv", index=False)
    with open_table(folder / "a.csv") as table:
        found = Columns(table, ["x"]).cells({})
        return found.kinds["x"], found.read(found.kinds, slice(None))["x"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["07", "12", "100"], [7, 12, 100]),
        (["1 250", "980", "1\u202f000\u202f000"], [1250, 980, 1e6]),
        (["1 250,5", "−2,5"], [1250.5, -2.5]),
        (["1,250.75", "1,250", "3"], [1250.75, 1250, 3]),
        (["1.250,75", "1.250"], [1250.75, 1250]),
        (["1'250", "+5", "1e3", " 2 "], [1250, 5, 1000, 2]),
        (["1,25,000", "12,34,567.5", "1,250"], [125_000, 1_234_567.5, 1250]),
        (["1.234", "2.718"], [1.234, 2.718]),
        (["-nan", "#N/A", "2"], [np.nan, np.nan, 2]),
        (["P1DT0H1M30S", "2 days"], [86_490, 172_800]),
        (["12kg", "9.5 Kg", "0", "NA"], [12, 9.5, 0, np.nan]),
        (["$1,250", "-$4", "$ 980"], [1250, -4, 980]),
        (["1.250,5 €", "3 €"], [1250.5, 3]),
        (["$12k", "$7.5k"], [12, 7.5]),
        (["900 sq. ft.", "1200 sq. ft."], [900, 1200]),
        (["3 µg/100ml", "4 µg/100ml"], [3, 4]),
        (["1 year", "2 years"], [1, 2]),
        (["-3°C", "21 °C"], [-3, 21]),
        (["45 m²", "1 200 m²"], [45, 1200]),
        (["18.9 km/l", "7 km/l"], [18.9, 7]),
        (["00:05", "22:20:30", "12:00 AM", "1:15 pm"], [300, 80_430, 0, 47_700]),
    ],
)
def test_numbers_that_can_be_read_in_one_way(tmp_path, cells, values):
    assert_array_equal(read(tmp_path, *cells)[1], values)


@pytest.mark.parametrize(
    "cells",
    [
        ["012", "12"],
        ["07", "7"],
        ["01067", "10115"],
        [*map(str, range(1000, 1030)), "PC 17599", "A/5 21171", "STON/O2. 3101282"],
        ["10.0.0.1", "192.168.100.200", "10.0.0.2"],
        ["1.2.10", "1.3.0"],
        ["2", "3", "4", "5more"] * 2,
        ["1", "2", "3", "more"] * 2,
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABCD"],
    ],
)
def test_codes_are_categories(tmp_path, cells):
    assert read(tmp_path, *cells)[1].tolist() == cells


@pytest.mark.parametrize(
    "format",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y-%m-%d", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y"),
        *("%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f+05:30"),
    ],
)
def test_dates_that_can_be_read_in_one_way(tmp_path, format):
    dates = pd.date_range("2024-01-01", periods=60, freq="13h" if ":" in format else "D")
    assert_array_equal(read(tmp_path, *dates.strftime(format))[1], dates.to_numpy())


@pytest.mark.parametrize(
    "cell",
    [
        *("Tue, 03 Sep 2024 18:00:00 GMT", "3rd Sept 2024 18.00.00", "2024-09-03T18"),
        *("Tuesday, September 3rd, 2024 at 6 p.m.", "2024-09-03 6:00PM"),
    ],
)
def test_other_spellings_of_one_time(tmp_path, cell):
    expected = np.array(["2024-09-03T18", "2024-09-04T00"], "M8[s]")
    assert_array_equal(read(tmp_path, cell, "2024-09-03 24:00")[1], expected)


def test_dates_in_an_unknown_spelling_are_questioned():
    X = pd.DataFrame({"x": [f"2024年3月{1 + i % 20}日" for i in range(100)]})
    with pytest.warns(UserWarning, match="--date-format"):
        ConjugateCL(features="table", n_features=16).fit(X, [0, 1] * 50)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([f"{i}{'kg' if i % 2 else 'lb'}" for i in range(30)], "units differ"),
        ([*(f"{i} bhp" for i in range(30)), "null bhp"], "'null bhp' in row 31"),
        ([*(f"{i}:30" for i in range(20)), "noon"], "'noon' in row 21"),
        ([f"paid the bill of shop {i}" for i in range(30)], "--text"),
        (["1,250 km", "980 km"], "thousands"),
    ],
)
def test_a_frame_is_refused_as_its_file_is(tmp_path, cells, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, *cells)
    with pytest.raises(ValueError, match=cause):
        as_cells(pd.DataFrame({"x": cells}))


def test_whole_numbers_held_as_strings_are_codes_only_if_they_recur():
    frame = pd.DataFrame({"x": [str(i * i) for i in range(30)]})
    assert as_cells(pd.concat([frame] * 2)).kinds == {"x": "category"}
    with pytest.raises(ValueError, match="convert it"):
        as_cells(frame)


def test_a_unit_is_remembered(run):
    rows = orders().dropna()
    for unit in ("", " kg", "KG", "lbs"):
        rows.assign(price=rows.price.astype(str) + unit).to_csv(f"a{unit.strip()}.csv", index=False)
    for name, flags in {"m": "", "r": "--label price --method conjugate-regressor"}.items():
        run(f"learn {name} akg.csv {flags} {SMALL}")
        run(f"learn bare-{name} a.csv {flags} {SMALL}")
        assert run(f"predict {name} aKG.csv") == run(f"predict bare-{name} a.csv")
        assert run(f"predict {name} a.csv") == run(f"predict bare-{name} a.csv")
        run(f"learn {name} albs.csv", refused="in 'lb', but was learnt in 'kg'")
        run(f"learn bare-{name} akg.csv", refused="plain numbers")


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"019.,-:/ $é°\n\u202f", "kg", "PM", "May", "2024"]), max_size=7))
def test_a_cell_has_one_form_alone_and_among_many(parts):
    assert forms(pa.array(["".join(parts)]))[0] == forms(pa.array(["".join(parts)] * 100))[0]


def test_the_case_of_a_category_does_not_count():
    X = orders().drop(columns="label")
    assert_array_equal(TableEncoding()(X.assign(shop=X.shop.str.upper()))[:], TableEncoding()(X)[:])


@pytest.mark.parametrize("dtype", [">f8", ">i4", "f2", "g", "m8[h]", "M8[h]"])
def test_an_array_of_any_type_is_read(dtype):
    X = np.arange(6).reshape(3, 2).astype(dtype)
    cells = as_cells(X)
    expected = X[:, 1] / np.timedelta64(1, "s") if X.dtype.kind == "m" else X[:, 1]
    assert_array_equal(cells.read(cells.kinds, slice(None))["1"], expected)


def dated(format, first="2024-02-01", rows=9):
    days = pd.date_range(first, periods=rows)
    return pd.DataFrame(
        {"day": days.strftime(format), "label": np.where(days.day_of_week > 4, "a", "b")}
    )


@pytest.mark.parametrize("format", ["%d/%m/%Y", "%m/%d/%Y %H:%M", "%Y%m%d"])
def test_a_date_format_is_taken_and_remembered(run, format):
    for name, spelling in (("iso", "%Y-%m-%d"), ("own", format)):
        dated(spelling).to_csv(f"{name}.csv", index=False)
    if "/" in format:
        run("learn m own.csv", refused="--date-format")
    run(f"learn m own.csv --date-format {shlex.quote(format)} {SMALL}")
    assert "Nothing changed" in run("learn m iso.csv").out
    assert answers(run("predict m own.csv")) == answers(run("predict m iso.csv"))


def test_an_earlier_file_shows_the_order_of_a_later_one(run):
    dated("%d/%m/%Y", rows=28).to_csv("month.csv", index=False)
    run(f"learn m month.csv {SMALL}")
    assert load("m").predict(dated("%d/%m/%Y")[["day"]]).tolist() == dated("%d").label.tolist()
    dated("%m/%d/%Y", "2024-03-10").to_csv("american.csv", index=False)
    assert "fit only" in run("learn m american.csv").err
    dated("%d/%m/%Y").to_csv("either.csv", index=False)
    run("predict m either.csv", refused="--date-format")


def test_serial_dates_are_questioned(run):
    orders().assign(day=45_292 + np.arange(60) % 9).to_csv("serial.csv", index=False)
    assert "stand for dates" in run(f"learn a serial.csv {SMALL}").err
    run(f"learn b orders.csv {SMALL}")
    run("predict b serial.csv", refused="read as dates")


def test_all_unclear_columns_are_named_at_once(run):
    frame = orders().assign(total="1,250", due="01/02/2024")
    frame.to_csv("a.csv", index=False)
    said = run("learn m a.csv", refused="--categories").err
    assert all(repr(name) in said for name in ("total", "due"))
    with pytest.raises(ValueError, match=r"'total'.*'due'"):
        model().fit(frame.drop(columns="label"), frame.label)


def test_a_sure_mark_is_a_gap_and_is_refused_as_a_target(run):
    rows = orders().drop(columns="label")
    assert_array_equal(TableEncoding()(rows.fillna(-9999))[:], TableEncoding()(rows)[:])
    orders().fillna(-9999).to_csv("marked.csv", index=False)
    line = f"learn m marked.csv --label price --method conjugate-regressor {SMALL}"
    run(line, refused="--missing=-9999")
    assert "5 rows with no label" in run(f"{line} --missing=-9999").out


@pytest.mark.parametrize("flags", ["", "--label price --method conjugate-regressor"])
def test_a_row_of_totals_is_refused(run, flags):
    rows = orders()
    rows.loc[60] = {"price": rows.price.sum().round(1), "label": "All"}
    rows.to_csv("a.csv", index=False)
    run(f"learn m a.csv {flags} {SMALL}", refused="totals")
    rows.loc[60, "price"] *= 2
    rows.to_csv("a.csv", index=False)
    assert "Learnt" in run(f"learn m a.csv {flags} {SMALL}").out


@pytest.mark.parametrize("name", ["label", "outcome"])
def test_a_copy_of_the_label_is_left_out(run, name):
    rows = orders()
    pd.concat([rows, rows.label.rename(name)], axis=1).to_csv("a.csv", index=False)
    assert f"Skipped the columns {name}" in run(f"learn m a.csv {SMALL}").out
    assert load("m").feature_names_in_.tolist() == list(rows)[:-1]
    pd.concat([rows, rows.shop.rename("label")], axis=1).to_csv("a.csv", index=False)
    run("learn other a.csv", refused="--ignore label_1")


@pytest.mark.parametrize("mark", [-200, 9999])
def test_a_far_value_in_many_cells_is_questioned_until_it_is_declared(run, mark):
    orders().fillna(mark).to_csv("marked.csv", index=False)
    assert f"--missing {mark}" in run(f"learn a marked.csv {SMALL}").err
    assert "--missing" not in run(f"learn b marked.csv --missing {mark} {SMALL}").err
    assert "Nothing changed" in run("learn b orders.csv").out
    rows = orders().drop(columns="label")
    assert_allclose(load("b").predict_proba(rows.fillna(mark)), load("b").predict_proba(rows))
    line = "marked.csv --label price --method kalman-regressor --set n_features=4"
    assert f"--missing {mark}" in run(f"learn c {line}").err
    assert "5 rows with no label" in run(f"learn d {line} --missing {mark}").out


def test_names_match_in_any_case(run):
    run(f"learn m orders.csv --ignore DAY --label Label {SMALL}")
    orders().rename(columns=str.upper).to_csv("capitals.csv", index=False)
    assert "Nothing changed" in run("learn m capitals.csv").out
    rows = orders()[["price", "shop", "member"]]
    assert_array_equal(load("m").predict(rows.rename(columns=str.title)), load("m").predict(rows))


@pytest.mark.parametrize("across_files", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        ("1", "1.0", True),
        ("true", "TRUE", True),
        ("süd", "su\u0308d", True),
        *(("paid", other, False) for other in ("PAID", "paid.", "ｐａｉｄ", "paid|other")),
        ("1.5", "1.50", False),
    ],
)
def test_labels_that_look_alike_are_joined_or_questioned(run, first, second, joined, across_files):
    parts = orders(6, 1, [first, "other"]), orders(3, 2, [second])
    for part in parts if across_files else [pd.concat(parts)]:
        part.to_csv("a.csv", index=False)
        said = run(f"learn m a.csv {SMALL}").err
    assert (len(load("m").classes_), " look" in said) == ((2, False) if joined else (3, True))


def model(**settings):
    return ConjugateCL(features="table", n_features=64, random_state=0, **settings)


def hours(first, days):
    when = pd.date_range(first, periods=24 * days, freq="h")
    noise = np.random.default_rng(days).normal(size=len(when))
    warm_spell = when.day * (when.month == 1) / 12  # a trend that January alone has
    return pd.DataFrame({"when": when}), 3 * when.hour.isin(
        range(8, 18)
    ) + warm_spell + noise / 2 > 3.2


def test_later_dates_are_no_stranger_than_the_last_that_were_learnt():
    january = model().fit(*hours("2024-01-01", 31))
    last_week, a_year_on = hours("2024-01-25", 7)[0], hours("2025-03-06", 7)[0]
    assert (january.predict(a_year_on) == january.predict(last_week)).mean() > 0.9
    assert (january.typicality(a_year_on) < 0.05).mean() < 0.3


def test_the_learnt_days_are_merged_and_unlearnt_exactly(tmp_path):
    parts, later = (hours("2024-01-01", 20), hours("2024-02-09", 9)), hours("2024-02-01", 70)[0]
    first, second = (model(calibrate=False).fit(*part) for part in parts)
    both = model(calibrate=False).fit(*parts[0]).partial_fit(*parts[1])
    assert_allclose(first.merge(second).predict_proba(later), both.predict_proba(later), atol=1e-7)
    both.unlearn(*parts[1]).save(tmp_path / "m")
    assert_allclose(
        load(tmp_path / "m").predict_proba(later), first.predict_proba(later), atol=1e-6
    )
    # A model from before the days were counted merges too, and knows the same rows.
    old = replace(second.encoder_.reader, days=None, verbatim=True)
    second._keep_encoder(replace(second.encoder_, reader=old))
    merged, learnt = second.merge(first), parts[0][0]
    assert_allclose(
        merged.predict_proba(learnt), first.merge(second).predict_proba(learnt), atol=1e-7
    )


def test_a_stream_still_follows_a_trend_in_its_dates():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=1100)})
    stream = KalmanRegressor(features="table", n_features=0, drift=0).fit(X[:800], np.arange(800.0))
    assert stream.predict(X[-100:]).mean() > 900


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_running_id_is_refused(run, shuffled):
    rows = orders().assign(number=np.arange(500, 560))
    rows = rows.sample(frac=1, random_state=0) if shuffled else rows.assign(number=rows.number**2)
    with pytest.raises(ValueError, match="'number' counts the rows"):
        model().fit(rows.drop(columns="label"), rows.label)
    model().fit(rows.drop(columns="label").astype({"number": float}), rows.label)
    rows.to_csv("a.csv", index=False)
    run("learn m a.csv", refused="--numbers")
    run(f"learn m a.csv --numbers number {SMALL}")
    assert load("m").encoder_.columns["number"] == "number"


@pytest.mark.parametrize("day", ["2024-01-20", "2024-02-01"])
def test_a_class_that_a_date_would_give_away_is_refused(day):
    X, y = hours("2024-01-01", 9)
    learnt = model().fit(X, y.astype(int)).partial_fit(X + pd.Timedelta(days=9), y.astype(int))
    with pytest.raises(ValueError, match=f"begins only on {day}"):
        learnt.partial_fit(hours(day, 2)[0], [2] * 48)
    assert 2 in learnt.partial_fit(X, [2] * len(X)).classes_


@pytest.mark.parametrize(("years", "change"), [(1, 0), (3, -20)])
def test_a_season_needs_two_years(years, change):
    """Winters are dearer. After only one, the rise may as well have been for good."""
    days = pd.date_range("2020-05-01", periods=365 * years)
    y = 100 + 20 * days.month.isin([11, 12, 1, 2, 3, 4]) + np.sin(np.arange(len(days)))
    learnt = ConjugateRegressor(n_features=0, random_state=0).fit(pd.DataFrame({"day": days}), y)
    june = pd.DataFrame({"day": pd.date_range(days[-1] + pd.Timedelta(days=35), periods=14)})
    assert learnt.predict(june).mean() == pytest.approx(120 + change, abs=4)


def test_only_months_are_counted():
    born = pd.to_datetime(["1980-03-17", "1980-03-02", "1991-12-31"]).to_numpy()
    months = LearntDays.of({"born": as_days(born)})
    assert months.counts == {"born": {3712: 2, 8004: 1}}
    assert LearntDays({"born": dict.fromkeys(as_days(born), 1)}).from_storage() == months


def test_object_columns_keep_local_times_and_know_pandas_na():
    times = [pd.Timestamp("2024-01-01 09:00", tz=zone) for zone in ("UTC", "Asia/Tokyo")]
    cells = as_cells(np.array([[times[0], 1, "10115"], [times[1], pd.NA, "20095"]], object))
    assert list(cells.kinds.values()) == ["date", "number", "category"]
    assert (cells.read({"0": "date"}, slice(None))["0"] == np.datetime64("2024-01-01T09")).all()


def test_parquet_keeps_a_categorical_of_numbers(tmp_path):
    frame = pd.DataFrame({"zip": pd.Categorical([10115, 20095])})
    frame.to_parquet(tmp_path / "a.parquet")
    assert_array_equal(encoded_file(Path(tmp_path, "a.parquet")), TableEncoding()(frame)[:])


def test_scikit_learn_is_told_of_the_users_columns():
    X, y = orders().drop(columns="label"), orders().label
    learnt, tags = model().fit(X, y), get_tags(model()).input_tags
    assert (learnt.feature_names_in_.tolist(), learnt.n_features_in_) == (list(X), 4)
    assert (tags.allow_nan, tags.sparse) == (True, False)
    assert learnt.merge(model().fit(X.iloc[:, ::-1], y)).class_count_.sum() == 120


def test_a_network_takes_a_later_table_with_one_category():
    X, y = orders().drop(columns="label"), orders().label
    network = Replay(encoder="table", steps=2, random_state=0).fit(X, y)
    assert network.partial_fit(X.assign(shop="north"), y).n_updates_ == 2
