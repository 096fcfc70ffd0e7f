"""The device paths on a real GPU. Without one, these are skipped."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from bayescl import ConjugateCL, Replay
from tests.device_cases import (
    LEARNERS,
    large_images,
    learns_and_agrees_with_the_cpu,
    linear_learners_agree_with_the_cpu,
    regressors_agree_with_the_cpu,
)

GPU = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
pytestmark = pytest.mark.skipif(GPU is None, reason="there is no GPU")


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_works(name):
    learns_and_agrees_with_the_cpu(name, GPU)


def test_conjugate_learns_what_it_does_on_the_cpu():
    X, y = large_images(2000)
    there, here = (ConjugateCL(random_state=0, device=name).fit(X, y) for name in (GPU, "cpu"))
    assert_allclose(there.predict_proba(X[:50]), here.predict_proba(X[:50]), atol=1e-3)


def test_the_regressor_and_the_tagger_work():
    linear_learners_agree_with_the_cpu(GPU)
    regressors_agree_with_the_cpu(GPU)


def test_divergence_is_noticed():
    with pytest.raises(ValueError, match="diverged"):
        Replay(learning_rate=1e30, device=GPU).fit(np.eye(4), [0, 1, 0, 1])
