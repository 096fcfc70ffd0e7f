"""Declared classes, a larger first task, and the score on classes that are not yet learnt."""

import json
import math

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from bayescl import (
    ConjugateCL,
    FineTune,
    Result,
    Run,
    evaluate,
    load_scenario,
    make_scenario,
    sweep,
    to_frame,
)
from bayescl.cli.main import main

QUICK = {"hidden": 8, "steps": 5}


def sizes(scenario):
    return [len(np.unique(task.train.y)) for task in scenario]


def test_the_first_task_may_have_more_classes():
    X, y = load_digits(return_X_y=True)
    scenario = make_scenario(X, y, first_task=5, classes_per_task=2)
    assert sizes(scenario) == [5, 2, 2, 1]
    assert scenario.options == {"first_task": 5}
    assert sizes(make_scenario(X, y, first_task=10)) == [10]
    assert sizes(load_scenario("split-digits", first_task=4, classes_per_task=3, tasks=2)) == [4, 3]
    for bad in (0, 11, 2.5, True):
        with pytest.raises(ValueError, match="first_task"):
            make_scenario(X, y, first_task=bad)
    with pytest.raises(ValueError, match="make 2"):
        load_scenario("split-digits", first_task=8, tasks=3)


@pytest.mark.parametrize(("declared", "outputs"), [(False, [2, 4, 6]), (True, [6, 6, 6])])
def test_declared_classes_have_their_outputs_from_the_start(declared, outputs):
    model, seen = FineTune(**QUICK), []
    result = evaluate(
        model,
        load_scenario("split-digits", tasks=3),
        declare_classes=declared,
        after_task=lambda t: seen.append(len(model.classes_)),
    )
    assert seen == outputs
    assert result.options.get("declare_classes", False) == declared


def test_classes_cannot_be_declared_for_several_heads():
    with pytest.raises(ValueError, match="one head"):
        evaluate(FineTune(), load_scenario("split-digits", setting="task"), declare_classes=True)


def test_a_sweep_and_the_command_tell_declared_runs_apart(tmp_path, capsys):
    runs = [Run("finetune", "split-digits", QUICK, declare_classes=d) for d in (False, True)]
    plain, declared = sweep(runs, tmp_path)
    assert len(list(tmp_path.glob("*.json"))) == 2
    assert plain.nll != declared.nll
    assert sweep(runs[1:], tmp_path)[0] == declared

    capsys.readouterr()
    line = "run finetune split-digits --declare-classes --json --set hidden=8 --set steps=5"
    assert main(line.split()) == 0
    assert json.loads(capsys.readouterr().out)["nll"] == pytest.approx(declared.nll)


def test_the_auroc_is_that_of_the_entropy_on_the_next_tasks_classes():
    scenario, expected = load_scenario("split-digits", tasks=3), []
    model = ConjugateCL(features="identity")

    def by_hand(t):
        if t < 2:
            X = np.concatenate([task.test.X for task in scenario[: t + 2]])
            is_new = np.arange(len(X)) >= len(X) - len(scenario[t + 1].test.y)
            expected.append(roc_auc_score(is_new, stats.entropy(model.predict_proba(X), axis=1)))

    result = evaluate(model, scenario, after_task=by_hand)
    assert result.auroc_by_task == pytest.approx(expected)
    assert to_frame(result).auroc[0] == result.auroc == pytest.approx(np.mean(expected))
    assert Result.from_json(result.to_json()) == result

    shared = evaluate(model, load_scenario("split-digits", setting="domain", tasks=2))
    assert "auroc_by_task" not in shared.to_dict()
    assert math.isnan(shared.auroc)
