"""Ids, corrections and decisions in the terminal."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, precision_score, recall_score

from bayescl import load
from tests.commands import SMALL, answers


def tickets(rows, seed, labels=("fee", "card", "unknown")):
    rng, j = np.random.default_rng(seed), np.arange(rows) % len(labels)
    columns = {"x": 4 * j + rng.normal(size=rows), "z": rng.normal(size=rows)}
    ids = [f"{seed}-{i:03}" for i in range(rows)]
    return pd.DataFrame({"ticket": ids, **columns, "label": np.array(labels)[j]})


@pytest.fixture
def desk(run):
    """The commands, beside a model of first.csv that keeps its vectors."""
    tickets(150, 0).to_csv("first.csv", index=False)
    tickets(300, 1).to_csv("held.csv", index=False)
    run(f"learn m first.csv --id ticket --keep-vectors {SMALL}")
    return run


def test_a_wrong_label_is_suspected_corrected_and_unlearnt_by_its_id(desk):
    tickets(1, 0).assign(label="unknown").to_csv("slip.csv", index=False)
    assert "Replaced 1 row" in desk("learn m slip.csv").out
    assert answers(desk("suggest m"))[0] == {"id": "0-000", "label": "unknown", "likelier": "fee"}
    report = desk("learn m first.csv").out
    assert "Replaced 1 row" in report
    assert "Skipped 149 rows" in report
    assert "Unlearnt 2 rows" in desk("unlearn m --ids 0-000,0-001").out
    desk("unlearn m --ids 0-002,0-000", refused="no row with the id '0-000'")
    assert "id, label and vector" in desk("show m").out


def test_answers_carry_the_ids_and_their_neighbours(desk):
    lines = answers(desk("predict m first.csv --neighbours 2"))
    assert [line["id"] for line in lines] == tickets(150, 0).ticket.tolist()
    assert all(line["neighbour_1"] == line["id"] != line["neighbour_2"] for line in lines)


def test_a_class_named_unknown_is_not_the_reject_answer(desk):
    tickets(3, 2).assign(x=[0, 500, 8], z=0).to_csv("new.csv", index=False)
    lines = answers(desk("predict m new.csv --unknown-below 0.05"))
    assert [line["label"] for line in lines] == ["fee", "", "unknown"]


def test_evaluate_agrees_with_scikit_learn(desk):
    report, model, held = (
        json.loads(desk("evaluate m held.csv --json").out),
        load("m"),
        tickets(300, 1),
    )
    p, said = model.predict_proba(held[["x", "z"]]), model.predict(held[["x", "z"]])
    assert report["nll"] == pytest.approx(log_loss(held.label, p))
    assert report["errors_made"] == (said != held.label).sum()
    assert report["errors_expected"] == pytest.approx((1 - p.max(1)).sum())
    for name, score in {"precision": precision_score, "recall": recall_score}.items():
        expected = score(held.label, said, average=None)
        assert [each[name] for each in report["classes"]] == pytest.approx(expected)
    assert f"{report['errors_made']} made" in desk("evaluate m held.csv").out


def test_calibrate_adds_a_column_until_more_is_learnt(desk):
    assert "under 5%" in desk("calibrate m held.csv --max-error 0.05").out
    accepted = [line["accepted"] == "true" for line in answers(desk("predict m held.csv"))]
    assert np.mean(accepted) == load("m").threshold_.share > 0.5
    desk("learn m held.csv")
    assert "calibrated again" in desk("predict m held.csv").err
    assert "calibrate it again" in desk("show m").out


def test_suggest_lists_the_least_certain_rows(desk):
    lines = answers(desk("suggest m held.csv --top 3"))
    assert len(lines) == 3
    assert all(line["id"].startswith("1-") and float(line["probability"]) < 0.9 for line in lines)


def test_rename_renames_or_joins(desk):
    assert "Renamed" in desk("rename m unknown other").out
    assert "Joined" in desk("rename m fee card").out
    assert dict(zip(load("m").classes_, load("m").class_count_, strict=True)) == {
        "card": 100,
        "other": 50,
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rename m fees card", "no class 'fees'"),
        ("rename m fee ''", "empty"),
        ("learn m twice.csv", "more than once"),
        ("learn m blank.csv", "id"),
        ("learn m first.csv --id label", "cannot be the id"),
        ("predict m first.csv --id nope", "nope"),
        ("calibrate m unlabelled.csv", "has a label"),
        ("calibrate m held.csv --max-error 0", "max_error"),
        ("evaluate m unlabelled.csv", "has a label"),
        ("unlearn m first.csv --ids 0-000", "either"),
    ],
)
def test_a_mistake_gets_one_line(desk, line, cause):
    pd.concat([tickets(3, 2)] * 2).to_csv("twice.csv", index=False)
    tickets(3, 2).assign(ticket=["a", "", "b"]).to_csv("blank.csv", index=False)
    tickets(3, 2).drop(columns="label").to_csv("unlabelled.csv", index=False)
    desk(line, refused=cause)


def test_a_model_without_vectors_says_how_to_keep_them(run):
    run(f"learn m orders.csv {SMALL}")
    for line in ("suggest m", "predict m orders.csv --neighbours 1"):
        run(line, refused="--keep-vectors")
    run("unlearn m --ids 1", refused="vectors")
    run("learn m orders.csv --keep-vectors", refused="from the start")


def test_the_commands_of_a_year_in_service_run_in_order(run, monkeypatch):
    monkeypatch.setattr("bayescl.cli.learn.TEXT_BACKBONE", "words")  # no download
    guide = json.loads(
        (Path(__file__).parents[1] / "nbs/guides/a_year_in_service.ipynb").read_bytes()
    )
    lines = [
        line for cell in guide["cells"] for line in cell["source"] if line.startswith("bayescl ")
    ]
    intents = ["card_delivery_estimate", "card_arrival", "refund"]

    def write(name, numbers, intents):
        labels = [intents[i % 3] for i in numbers]
        messages = [f"{label} please {i}" for i, label in zip(numbers, labels, strict=True)]
        ids = [f"T{i}" for i in numbers]
        pd.DataFrame({"ticket": ids, "message": messages, "intent": labels}).to_csv(
            name, index=False
        )

    write("week1.csv", range(1490, 1520), intents)
    write("corrected.csv", range(1490, 1493), intents[::-1])
    for name in ("backlog.csv", "held_out.csv", "check.csv", "today.csv"):
        write(name, range(150), ["card_arrival", *intents[1:]])
    for line in lines:
        light = " --set n_features=0" * ("week1" in line)
        printed = run(line.removeprefix("bayescl ").partition("#")[0] + light)
    assert {"accepted", "neighbour_3"} <= answers(printed)[0].keys()
