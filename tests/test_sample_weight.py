"""A weight counts a row that many times. The contract checks its direction; these, its size."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.ensemble import BaggingClassifier
from sklearn.utils.validation import has_fit_parameter
from torch.testing import assert_close

from bayescl import EWC, VARGP, VCL, ConjugateCL, FineTune, Joint, KalmanCL, ProtoCL, Replay
from bayescl.methods.hmc.flat_network import Likelihood

RNG = np.random.default_rng(0)
Y = np.arange(40) % 2
X = RNG.normal(size=(40, 3)) + Y[:, None]
COUNTS = RNG.integers(4, size=40)
REPEATED = np.repeat(X, COUNTS, axis=0), np.repeat(Y, COUNTS)


@pytest.mark.parametrize("features", ["identity", "fourier"])
def test_conjugate_weights_are_repeated_rows(features):
    model = ConjugateCL(features=features, n_features=30, random_state=0)
    expected = model.fit(*REPEATED).predict_proba(X)
    assert_allclose(model.fit(X, Y, COUNTS).predict_proba(X), expected, atol=1e-9)


def test_fractional_weights_add_up_and_can_be_unlearnt():
    share, model = RNG.random(40), ConjugateCL(features="identity", calibrate=False)
    expected = model.fit(X, Y).predict_proba(X)
    model.fit(X, Y, share).partial_fit(X, Y, sample_weight=1 - share)
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    model.partial_fit(X + 5, Y + 2, sample_weight=share).unlearn(
        X[::-1] + 5, Y[::-1] + 2, share[::-1]
    )
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_the_likelihood_of_hmc():
    theta, sizes = torch.tensor(RNG.normal(size=(2, 14)), dtype=torch.float32), (3, 2, 2)
    weighted = Likelihood(torch.tensor(X), torch.tensor(Y), sizes, torch.tensor(COUNTS))
    repeated = Likelihood(*map(torch.tensor, REPEATED), sizes)
    assert_close(
        weighted.value_and_grad(theta), repeated.value_and_grad(theta), rtol=1e-4, atol=1e-3
    )


@pytest.mark.parametrize("method", [FineTune, Joint, Replay, EWC, VCL, VARGP, ProtoCL])
def test_rows_that_look_alike_get_the_odds_of_their_weights(method):
    model = method(**{**method._tiny_settings, "steps": 300}, random_state=0)
    p = model.fit(np.zeros((40, 3)), Y, 10 + 30 * Y).predict_proba(np.zeros((1, 3)))
    assert p[0, 1] == pytest.approx(0.8, abs=0.05)


def test_the_fisher_and_the_dirichlet_count_the_weights():
    model = EWC(hidden=(), scale=False, steps=5, random_state=0).fit(X, Y, COUNTS)
    p = model.predict_proba(X)[:, 1]
    assert_allclose(model.fisher_["head.weight"][1], (COUNTS * p * (1 - p)) @ X**2, rtol=1e-4)
    alpha = ProtoCL(hidden=4, steps=1).fit(X, Y, COUNTS).alpha_
    assert_allclose(alpha, 1 + np.bincount(REPEATED[1]))


def test_a_remembered_row_keeps_its_weight():
    memory = Replay(hidden=4, steps=1).fit(X, Y, 2 + Y).partial_fit(X + 3, Y + 2).memory_
    assert memory.weight.tolist() == [[2, 3, 1, 1][label] for label in memory.y]


@pytest.mark.parametrize(
    ("weights", "cause"),
    [([1, 2], "shape"), (-1.0 * Y, "negative"), (0 * Y, "zero"), (np.nan, "finite")],
)
def test_bad_weights(weights, cause):
    with pytest.raises(ValueError, match=cause):
        Replay().fit(X, Y, weights)


@dataclass(kw_only=True, eq=False, repr=False)
class Clipped(ConjugateCL):
    def _learn(self, X, y, task):
        super()._learn(X.clamp(-1, 1), y, task)


def test_a_subclass_gets_its_learn_called_with_a_tensor():
    expected = ConjugateCL(features="identity").fit(X.clip(-1, 1), Y).sums_.moments.means
    assert_close(Clipped(features="identity").fit(X, Y).sums_.moments.means, expected)


def test_a_learn_without_weights_refuses_them():
    with pytest.raises(ValueError, match="Clipped cannot take sample_weight"):
        Clipped().fit(X, Y, COUNTS)


@pytest.mark.parametrize("model", [ConjugateCL(features="identity"), KalmanCL()])
def test_an_ensemble_passes_weights_only_to_a_learner_that_takes_them(model):
    assert has_fit_parameter(model, "sample_weight") == isinstance(model, ConjugateCL)
    assert BaggingClassifier(model, 2, random_state=0).fit(X, Y).score(X, Y) > 0.6
