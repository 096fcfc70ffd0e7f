import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import sem

from bayescl import ConjugateCL, evaluate, load_scenario, to_frame
from bayescl.experiments.result import Result, compare, group

FIXTURE = Path(__file__).parent / "fixtures" / "result-v1.json"


@pytest.fixture
def result():
    return Result.load(FIXTURE)


def reseeded(result, seed, **changes):
    return replace(result, seed=seed, params=result.params | {"random_state": seed}, **changes)


def test_format_1_still_reads_with_the_same_values(result):
    stored, read = json.loads(FIXTURE.read_text()), result.to_dict()
    for name in ("final_accuracy", "running_accuracy", "forgetting", "ece"):
        assert read[name] == pytest.approx(stored.pop(name))
    del stored["format"]
    assert {name: read[name] for name in stored} == stored
    assert np.isnan(result.accuracy[0, 1])


def test_awkward_values_survive_as_strict_json(result, tmp_path):
    extras = {"ess": np.array([1.5, np.nan]), "sizes": (np.int64(1), 2), "name": "größe"}
    odd = replace(result, nll=np.inf, tasks=["only"], accuracy=np.ones((1, 1)), extras=extras)
    odd.save(tmp_path / "odd.json")
    record = json.loads((tmp_path / "odd.json").read_text(), parse_constant=pytest.fail)
    assert record["nll"] is record["forgetting"] is None
    loaded = Result.load(tmp_path / "odd.json")
    assert loaded == odd != result
    assert loaded.nll == np.inf
    assert loaded.extras == odd.extras == {"ess": [1.5, None], "sizes": [1, 2], "name": "größe"}
    assert "inf" in str(loaded)


def test_extras_that_json_cannot_hold_are_refused_at_once(result):
    with pytest.raises(ValueError, match="cannot hold a set"):
        replace(result, extras={"seen": {1, 2}})


def test_every_truncation_is_reported():
    text = FIXTURE.read_text().rstrip()
    for length in range(len(text)):
        with pytest.raises(ValueError, match="truncated"):
            Result.from_json(text[:length])


@pytest.mark.parametrize("data", [b"<html>", b"\x89PNG\xff\x00", b"[1]", b'{"format": 1}', b"{}"])
def test_a_foreign_file_is_named(data, tmp_path):
    (tmp_path / "other.json").write_bytes(data)
    with pytest.raises(ValueError, match=r"other\.json.*not a bayescl result"):
        Result.load(tmp_path / "other.json")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": Result.format + 1}, "newer.*upgrade"),
        ({"accuracy": [[0.5]]}, "damaged.*accuracy"),
        ({"accuracy": [[None] * 5] * 5}, "damaged.*between 0 and 1"),
        ({"seconds": "long"}, "damaged.*seconds"),
        ({"reliability": {}}, "damaged.*missing"),
    ],
)
def test_a_newer_or_damaged_record_is_reported(result, change, message):
    with pytest.raises(ValueError, match=message):
        Result.from_json(json.dumps(result.to_dict() | change))


def test_tables_show_the_headline_and_escape_html(result):
    named = replace(result, method="<b>")
    for text in (str(named), named._repr_html_()):
        assert f"{100 * result.final_accuracy:.1f}" in text
        assert "nan" not in text
    assert "&lt;b&gt;" in named._repr_html_()


def test_comparison_averages_seeds_and_counts_each_once(result):
    finals = [0.5, 0.6, 0.9]
    runs = [reseeded(result, i, accuracy=np.full((5, 5), x)) for i, x in enumerate(finals)]
    (row,) = compare(runs + runs[:1]).rows
    assert row[:3] == ["replay", "3", f"{100 * np.mean(finals):.1f} ± {100 * sem(finals):.1f}"]


def test_comparison_warns_of_times_from_different_processors(result):
    elsewhere = reseeded(result, 1, hardware=result.hardware | {"processor": "another"})
    assert "different processors" in compare([result, elsewhere]).title
    assert "processors" not in compare([result, reseeded(result, 1)]).title


def test_different_configurations_are_never_averaged(result):
    longer = replace(result, params=result.params | {"steps": 7})
    assert list(group([result, longer]))[1] == "replay (steps=7)"
    others = [
        longer,
        replace(result, method="other"),
        replace(result, split="validation"),
        replace(result, setting="task"),
        replace(result, options={"class_order": [1, 0]}),
    ]
    assert len(group([result, *others])) == 6
    assert list(group({"mine": [result, reseeded(result, 1)], "yours": longer})) == [
        "mine",
        "yours",
    ]
    assert len(group({"both": [result, longer]})) == 2


@pytest.mark.parametrize("results", [[], {}, ["result.json"]])
def test_comparison_needs_results(results):
    with pytest.raises(ValueError, match="results"):
        compare(results)


def test_a_frame_has_the_scores_of_a_run_that_stops_after_each_task():
    def run(seed, tasks=None):
        scenario = load_scenario("split-digits", seed, class_order="shuffled", tasks=tasks)
        return evaluate(ConjugateCL(features="identity"), scenario)

    runs = [run(0), run(1)]
    frame = to_frame(runs, by_task=True)
    assert runs[0].tasks != runs[1].tasks
    assert frame.name.unique().tolist() == ["conjugate"]
    assert (frame.nll[4], frame.ece[9]) == (runs[0].nll, runs[1].ece)
    assert frame.backward_transfer[4] == runs[0].backward_transfer
    assert frame.nll[1] == pytest.approx(run(0, tasks=2).nll)
