"""Each expert's left-out scores are those that it gives once the row is unlearnt."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from bayescl import ConjugateCL

RNG = np.random.default_rng(0)
Y = np.arange(240) % 4
X = 0.25 * RNG.normal(size=(4, 40))[Y] + RNG.normal(size=(240, 40))
CASES = {
    "shared": (X, {"features": "fourier", "n_features": 64}),
    "table": (pd.DataFrame(X[:, :6]).add_prefix("x"), {"features": "table", "n_features": 64}),
    "ridge from its rows": (X, {"features": "embedding", "n_features": 1000}),
    "ridge from its scatter": (X, {"features": "embedding", "n_features": 200}),
}


def centred(values):
    return values - values.mean(-1, keepdim=True)


@pytest.mark.parametrize("case", CASES)
def test_left_out_scores_are_the_scores_without_the_row(case):
    data, settings = CASES[case]
    model = ConjugateCL(**settings, random_state=0).fit(data, Y)
    z = torch.from_numpy(model.encoder_.transform(data[:1]))
    chunk, without = (
        (z, torch.tensor([0]), z.new_ones(1)),
        copy.copy(model).unlearn(data[:1], Y[:1]),
    )
    for expert in model.panel_.experts:
        left_out = centred(expert.left_out(model._given(), chunk, enough=1).scores.values)
        unlearnt, learnt = (centred(expert.scores(m._given(), z).values) for m in (without, model))
        # Only the priors, which are read from all the rows, differ.
        assert (left_out - unlearnt).norm() < 0.15 * (learnt - unlearnt).norm(), expert


@pytest.mark.parametrize("case", CASES)
def test_the_calibrator_is_fitted_to_the_scores_that_it_divides(case):
    data, settings = CASES[case]
    model = ConjugateCL(**settings, random_state=0).fit(data, Y)
    z = torch.from_numpy(model.encoder_.transform(data[:1]))
    chunk, without = (z, torch.arange(1), z.new_ones(1)), copy.copy(model).unlearn(data[:1], Y[:1])
    evidence, (mix, temperature) = (
        model.panel_.left_out(model._given(), chunk, 1),
        model._choice(),
    )
    p = (evidence.scores[mix] / temperature + evidence.log_prior).softmax(1)
    assert_allclose(p, without.predict_proba(data[:1]), atol=0.04)
