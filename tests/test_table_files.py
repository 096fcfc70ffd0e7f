"""Every line of a file is a row, is reported as skipped, or is named in an error."""

import io
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import uuid
from datetime import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import bayescl
from bayescl import load
from bayescl.cli.main import main
from bayescl.data.table_files import Columns, open_table
from tests.commands import SMALL, answers, orders, probabilities


def as_csv(**options):
    return orders().to_csv(index=False, **options)


def as_workbook(**sheets):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
            book.sheets[name]["B1"] = "A title"
            for cell in book.sheets[name]["F"]:
                cell.data_type = "s"  # so that "=late" is no formula
    return content.getvalue()


SAVED = {
    "book.xlsx": as_workbook(
        notes=pd.DataFrame({"Read me": ["In euros"]}), orders=orders().astype({"day": "M8[s]"})
    ),
    "european.csv": "\ufeff" + as_csv(sep=";", decimal=",", lineterminator="\r\n"),
    "empty-rows.csv": as_csv().replace(",007\n", ",007\n,,,,\n\n"),
    "title.csv": "Orders of 2024\n\n" + as_csv(),
    "wide-title.csv": "Orders, 2024;;;;\nIn euros\n;;;;\n" + as_csv(sep=";"),
    "long-title.csv": "# Made on Monday, in May, in 2024, by the shop, for us, in euros\n"
    + as_csv(),
    "joined-quoted.csv": "".join(
        "\ufeff" + part.to_csv(index=False, quoting=1) for part in (orders()[:9], orders()[9:])
    ),
    "mixed-case.jsonl": orders().to_json(orient="records", lines=True).replace("label", "Label", 9),
    "excel.csv": "sep=|\n" + as_csv(sep="|"),
    "line-ends.csv": as_csv().replace("late\n", "late\r\n").replace(",007\n", ",007\r"),
    "spaces.csv": as_csv().replace(",007\n", ",007\n  \n").replace("price,", " price , ", 1),
    "capitals.csv": as_csv().replace("label", "LABEL"),
    "decomposed.csv": as_csv().replace("ü", "u\u0308"),
    "day-first.csv": orders().astype({"day": "M8[s]"}).to_csv(index=False, date_format="%d.%m.%Y"),
    "marks.csv": as_csv(na_rep="N/A").replace("True", "TRUE").replace(",NA\n", ", NA \n"),
    "indexed.csv": orders().to_csv(),
    "indexed.parquet": orders().set_axis(np.arange(60) ** 2).to_parquet(),
    "trailing.csv": as_csv()
    .replace("label\n", "label,\n")
    .replace("007\n", "007,\n")
    .replace("NA\n", "NA,\n")
    .replace("late\n", "late,\n"),
    "joined.csv": orders()[:9].to_csv(index=False) + orders()[9:].to_csv(index=False),
    "it's [1]*.TSV": as_csv(sep="\t"),
    "lines.jsonl": orders().to_json(orient="records", lines=True),
    "typed.parquet": orders().astype({"day": "datetime64[s]"}).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(run, name):
    Path(name).write_bytes(SAVED[name].encode() if isinstance(SAVED[name], str) else SAVED[name])
    run(f"learn clean orders.csv {SMALL}")
    run(f"learn m {shlex.quote(name)} {SMALL}")
    assert_allclose(probabilities("m"), probabilities("clean"), atol=1e-9)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"x,label\n", "no rows"),
        (b"x,y,label\n1,2,a\n3,4,b\nTotal: 2\n", "number of cells"),
        (b"1,2,a\n3,4,b\n", "no header"),
        ("x,label\n1,süd\n".encode("cp1252"), "UTF-8"),
        ("x,label\n1,a\n".encode("utf-16"), "UTF-8"),
        (b'x,label\n"1,250",a\n980,b\n', "thousands"),
        (b"x;y;label\n1.250;2,5;a\n980;1;b\n", "thousands"),
        (b"x,label\n11,a\n12,b\nl0,a\n", "'l0' in row 3"),
        (b"x;label\n1.250;a\n980;b\n", "thousands"),
        (b"x;label\n12,5;a\n0.5;b\n", "one decimal mark"),
        (b"x,label\n$12.50,a\n9.50 EUR,b\n", "units differ"),
        (b"label,x,y\na,1,2\nb,3\na,4,5\n", "line 3 has another number"),
        (b'x,label\n"one,a\n6",a\n', "line 2 opens a quote"),
        (b"x,label\n03/04/2024,a\n", "--date-format"),
        (b"x,label\n2024-02-31,a\n", "2024-02-31"),
        (b"x,label\ninf,a\n1,b\n", "infinity"),
        (b"x,label\n1,\n2,\n", "label"),
        (b"x,label\n1,a\nx,z,label\n2,3,b\n", "line 3"),
        (b"x,z,label\n1,2,a\nz,x,label\n2,3,b\n", "line 3 is a second header"),
        (b'x,label\n1,a\n"2,b\n3,a\n', "line 3"),
        (b'x,label\n"one,a\n' + b"two,b\n" * 5 + b'6",a\n', "line 2 opens a quote"),
        (b"x,label\n1,a\n2,b\n3,\xfc\n", "line 4 is not UTF-8"),
        (b"x,label\n1,\"['a', 'b']\"\n", "is a list"),
        (b"x,label\n1," + b"a" * 501 + b"\n", "limit"),
        (b"x," * 50_000 + b"label\n", "limit"),
        (b"label\na\nb\n", "no column to learn"),
        ("".join(["x,label\n", *(f"{i},{i}.5\n" for i in range(30))]).encode(), "regressor"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_or_else_a_message_names_the_cause(run, content, cause):
    Path("bad.csv").write_bytes(content)
    run("learn m bad.csv", refused=cause)


def rows_of(name, text, wanted=("text", "label")):
    Path(name).write_text(text)
    with open_table(Path(name), wanted) as table:
        return table.texts(table.fields[0], slice(None)).tolist()


@pytest.mark.parametrize(
    ("name", "text", "first_column"),
    [
        ("a.tsv", 'text\tlabel\n"Great\ta\nbad\tb\n6"\tb\n', ['"Great', "bad", '6"']),
        ("a.tsv", 'text\tlabel\n"Great" film\ta\n', ['"Great" film']),
        ("a.tsv", 'text\tlabel\n"two\nlines"\ta\n"a ""b"""\tb\n', ["two\nlines", 'a "b"']),
        (
            "a.csv",
            'text\nmy card\n"a, b"\nrain, sun; wind\n',
            ["my card", "a, b", "rain, sun; wind"],
        ),
        ("a.csv", 'text,label\n"Hello,\nBob",a\n', ["Hello,\nBob"]),
        ("a.csv", 'text,label\n"1,000\nlost",a\n"b\nc",b\n', ["1,000\nlost", "b\nc"]),
        ("a.csv", "text,label,note\na,a,seen\nb,b\nc,a\n", ["a", "b", "c"]),
        ("a.csv", "Name:,Bob\nMonth:,May\ntext,label\none,a\n", ["one"]),
        ("a.csv", '"text\n(long)",label\none,a\n', ["one"]),
        ("a.csv", "text,label\n" + "x" * 200_000 + ",a\n", ["x" * 200_000]),
        ("a.jsonl", '{"text": 1.50}\n\n{"label": "a"}\n{"text": "007"}\n', ["1.5", "", "007"]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_no_row_is_swallowed(run, name, text, first_column):
    assert rows_of(name, text) == first_column


def test_a_sheet_is_named_if_there_are_several(run):
    Path("a.xlsx").write_bytes(as_workbook(May=orders(), June=orders(9, 1)))
    for flags in ("", "--sheet July"):
        run(f"learn m a.xlsx {flags}", refused="['May', 'June']")
    assert "Learnt 9 rows" in run(f"learn m a.xlsx --sheet June {SMALL}").out
    run("learn m orders.csv --sheet June", refused="for .xlsx")
    Path("a.xlsx").write_text(as_csv())
    run("learn m a.xlsx", refused="Cannot read")


def test_the_numbers_and_times_of_a_sheet_are_exact(run):
    book = openpyxl.Workbook()
    for row in [("x", "y", "at"), (1.234, 1e-12, time(22, 20)), (980, 1 / 3, time(0, 0, 5))]:
        book.active.append(row)
    book.save("a.xlsx")
    with open_table(Path("a.xlsx")) as table:
        cells = Columns(table, table.fields).cells({})
        columns = list(cells.read(cells.kinds, slice(None)).values())
    assert_allclose(columns, [[1.234, 980], [1e-12, 1 / 3], [80_400, 5]], rtol=1e-14)


def test_a_typed_thousand_among_the_numbers_of_a_sheet_is_refused(run):
    pd.DataFrame({"x": [980, "1.250"], "label": ["a", "b"]}).to_excel("a.xlsx", index=False)
    run("learn m a.xlsx", refused="thousands")


def test_the_rarer_types_of_parquet(run):
    ids, codes = [uuid.UUID(int=i) for i in range(4)], ['"u"', '"v"'] * 2
    cells = {"id": pa.array([id.bytes for id in ids], pa.uuid()), "at": [time(9), time(17)] * 2}
    cells |= {"view": pa.array(codes, pa.string_view()), "json": pa.array(codes, pa.json_())}
    pq.write_table(pa.table(cells | {"label": list("abab")}), "a.parquet")
    run(f"learn m a.parquet --id id {SMALL}")
    assert load("m").encoder_.columns == {"at": "number", "json": "category", "view": "category"}
    assert [row["id"] for row in answers(run("predict m a.parquet"))] == list(map(str, ids))


@pytest.mark.parametrize("mark", [",", "; ", " "])
def test_tags_joined_by_another_mark_need_it_named(run, mark):
    tags = [f"a long tag {i}".replace(" ", "_") for i in range(50)]
    cells = [tags[0], tags[1], mark.join(tags[:2]), mark.join(tags), ""]
    orders(5).assign(label=cells).to_csv("a.csv", index=False)
    line = f"learn m a.csv --method conjugate-tagger {SMALL}"
    run(line, refused=f"--tag-separator {mark[0]!r}")
    run(f"{line} --label label --label shop", refused="--label once")
    run(f"{line} --tag-separator {mark[0]!r}")
    assert set(load("m").classes_) == set(tags)
    assert "Micro-F1" in run("evaluate m a.csv").out


def test_control_characters_stay_text(run):
    ids = [f"r{i}\r=1" for i in range(60)]
    orders(labels=["\x1b[2Ja", "b\rc"]).assign(id=ids).to_csv("a.csv", index=False, quoting=1)
    for line in (f"learn m a.csv --id id {SMALL}", "show m", "evaluate m a.csv"):
        printed = "".join(run(line))
        assert "\\x1b[2Ja" in printed
        assert not {"\x1b", "\r"} & set(printed)
    run("predict m a.csv --out b.csv")
    assert pd.read_csv("b.csv").id.tolist() == ids


def test_what_is_skipped_is_counted(run):
    Path("a.csv").write_text("Orders\n\nx,label\n1,a\n,\n \nX,Label\n2,\n3,b\n")
    report = run(f"learn m a.csv {SMALL}").out
    counts = ("Learnt 2 rows", "2 lines above", "3 rows (empty", "1 row with no label")
    assert all(part in report for part in counts)
    Path("a.jsonl").write_text('{"x": 1, "label": "a"}\n[1]\n')
    run("learn m a.jsonl", refused="line 2")


def test_a_json_number_has_no_thousands_separator(run):
    Path("a.jsonl").write_text('{"x": 1.234, "X": 1}\n{"x": 980, "X": 2}\n')
    with open_table(Path("a.jsonl")) as table:
        assert_allclose(Columns(table, ["x", "X"]).numbers()[:], [[1.234, 1], [980, 2]])


def test_json_lines_may_have_many_and_sparse_keys(run):
    lines = [json.dumps({f"k{i}": i, "label": "a"}) for i in range(300)]
    assert len(rows_of("a.jsonl", "\n".join(lines))) == 300


def test_rows_come_back_from_any_batch_in_any_order(run, monkeypatch):
    monkeypatch.setattr("bayescl.inputs.tables.BATCH_ROWS", 7)
    X, order = np.arange(120.0).reshape(40, 3), np.random.default_rng(0).integers(40, size=50)
    frame = pd.DataFrame(X, columns=list("abc"))
    frame.to_csv("a.csv", index=False)
    frame.to_parquet("a.parquet", row_group_size=25)
    monkeypatch.setattr("bayescl.data.table_files.BATCH_ROWS", 7)
    monkeypatch.setattr("bayescl.data.table_files._PARQUET_COLUMNS", 2)
    for name in ("a.csv", "a.parquet"):
        with open_table(Path(name)) as table:
            rows = Columns(table, ["c", "a"]).numbers()
            assert (rows[order] == X[order][:, [2, 0]]).all()
            assert (rows[5:30] == X[5:30, [2, 0]]).all()


def test_an_unused_binary_column_does_no_harm(run):
    cells = {"picture": [b"\xff\xd8", b"\x89P"], "text": ["card", "rain"], "label": ["a", "b"]}
    pq.write_table(pa.table(cells), "a.parquet")
    report = run(f"learn m a.parquet --text text --features words {SMALL}").out
    assert "1 column beside the text: picture" in report


def test_several_columns_of_text_are_read_together(run):
    rows = [("lost", "card", "a"), ("rain", "", "b"), ("", "", "b"), ("", "stolen card", "a")]
    pd.DataFrame(rows, columns=["Subject", "Body", "label"]).to_csv("a.csv", index=False)
    assert "Learnt 3 rows" in run(f"learn m a.csv --text subject,body --features words {SMALL}").out
    Path("b.csv").write_text("body,subject\ncard,\n,rain\n")
    assert [row["label"] for row in answers(run("predict m b.csv"))] == ["a", "b"]
    assert load("m").unlearn(["lost\ncard"], ["a"]).class_count_.sum() == 2


@pytest.mark.parametrize("name", ["a.csv", "a.npz"])
def test_a_full_disk_is_named(run, name):
    orders(3000).to_csv("a.csv", index=False)
    np.savez("a.npz", X=np.ones((3000, 3)), y=np.arange(3000) % 2)
    run(f"learn first orders.csv {SMALL}")  # so that nothing is still to be imported
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
    try:
        run(f"learn m {name}", refused="disk space")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_sigterm_leaves_no_copy_of_the_data(run, tmp_path):
    np.savez("a.npz", X=np.eye(4), y=[0, 1, 0, 1])
    (scratch := tmp_path / "scratch").mkdir()
    code = """
import os, signal, contextlib
from bayescl import ConjugateCL
from bayescl.cli.main import main
ConjugateCL.partial_fit = lambda *args, **options: os.kill(os.getpid(), signal.SIGTERM)
with contextlib.suppress(SystemExit):
    main(["learn", "m", "orders.csv"])
main(["learn", "m", "a.npz"])
"""
    env = os.environ | {
        "PYTHONPATH": str(Path(bayescl.__file__).parents[1]),
        "TMPDIR": str(scratch),
    }
    assert subprocess.run([sys.executable, "-c", code], env=env).returncode == 128 + signal.SIGTERM
    assert not [path for path in scratch.rglob("*") if path.is_file()]


def test_redirected_answers_are_utf8_under_any_code_page(run, monkeypatch):
    Path("a.csv").write_text("x,label\n1,猫\n9,犬\n", encoding="utf-8")
    run(f"learn m a.csv {SMALL}")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(out := io.BytesIO(), encoding="cp1252"))
    assert main(["predict", "m", "a.csv"]) == 0
    assert "猫" in out.getvalue().decode()
