"""Serving and learning in threads. The contract has the check that concerns every learner."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from bayescl import ConjugateCL, KalmanCL, Learner, Replay
from bayescl.core.identity import fingerprint
from bayescl.core.registry import METHODS, get_method
from bayescl.core.runtime import borrowed
from bayescl.testing.materials import FIRST, QUERIES, SECOND
from tests.test_encoders import network, tiny


def test_threads_that_share_a_module_leave_it_as_it_was():
    before = fingerprint(module := network())
    models = [tiny(ConjugateCL, part).fit(*FIRST) for part in (module, nn.Sequential(module))]
    alone = models[0].predict_proba(QUERIES)
    with ThreadPoolExecutor(4) as pool:
        for p in pool.map(lambda i: models[i % 2].predict_proba(QUERIES), range(200)):
            assert_allclose(p, alone, atol=1e-6)
    assert all(part.training for part in module.modules())
    assert fingerprint(module) == before


@pytest.mark.parametrize("name", list(METHODS))
def test_a_built_in_prediction_touches_no_global_state(name, monkeypatch):
    model = tiny(get_method(name)).fit(*FIRST)
    expected, before = model.predict_proba(QUERIES), torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(torch, "set_default_dtype", pytest.fail)
            patch.setattr(torch, "set_rng_state", pytest.fail)
            assert_array_equal(model.predict_proba(QUERIES), expected)
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_model_answers_from_its_old_state_while_it_learns():
    learning, answered = threading.Event(), threading.Event()

    def pause(X):
        learning.set()
        assert answered.wait(60)
        return X

    model = tiny(Replay).fit(*FIRST)
    before = model.predict_proba(QUERIES)
    with ThreadPoolExecutor(1) as pool:
        update = pool.submit(model.set_params(augment=pause).partial_fit, *SECOND)
        assert learning.wait(60)
        during = model.predict_proba(QUERIES)
        answered.set()
        update.result()
    assert_array_equal(during, before)
    assert len(model.classes_) == 4


def test_two_threads_that_teach_one_model_lose_nothing():
    model = tiny(ConjugateCL).fit(*FIRST)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: model.partial_fit(*SECOND), range(10)))
    assert model.sums_.moments.counts.sum() == 11 * 40


class Guesser(Learner):
    def _learn(self, X, y, task):
        self.noise_ = torch.randn(len(self.classes_))

    def _predictor(self, task):
        noise = self.noise_ + torch.randn(len(self.classes_))
        return lambda X: noise.expand(len(X), -1)


class AlwaysNoisy(nn.Module):
    def forward(self, X):
        return X + torch.randn(4)


@pytest.mark.parametrize("model", [Guesser(random_state=0), tiny(ConjugateCL, AlwaysNoisy())])
def test_your_own_random_predictions_are_seeded_in_any_thread(model):
    alone = model.fit(*FIRST).predict_proba(QUERIES)
    with ThreadPoolExecutor(4) as pool:
        for p in pool.map(model.predict_proba, [QUERIES] * 50):
            assert_array_equal(p, alone)


def test_a_hook_may_wait_for_exact_learners_in_other_threads():
    class Committee(Guesser):
        def _learn(self, X, y, task):
            super()._learn(X, y, task)
            with ThreadPoolExecutor(2) as pool:
                members = pool.map(lambda m: tiny(m).fit(X, y), [ConjugateCL, KalmanCL])
                self.scores_ = [member.score(X, y) for member in members]

    assert Committee().fit(*FIRST).scores_ == [1, 1]


def test_a_learner_that_waits_long_says_why_and_keeps_its_turn(monkeypatch):
    monkeypatch.setattr("bayescl.core.runtime._LONG_WAIT", 0.01)
    alone, warned = Guesser(random_state=0).fit(*FIRST).noise_, threading.Event()
    monkeypatch.setattr("warnings.warn", lambda text, **_: "use processes" in text and warned.set())
    with ThreadPoolExecutor(1) as pool:
        with borrowed(1, device=torch.device("cpu")):
            waiting = pool.submit(Guesser(random_state=0).fit, *FIRST)
            assert warned.wait(60)
            assert not waiting.done()
        assert torch.equal(waiting.result().noise_, alone)


@pytest.mark.parametrize(
    "switch",
    ["cudnn.allow_tf32 = True", "fp32_precision = 'tf32'", "cudnn.conv.fp32_precision = 'ieee'"],
)
@pytest.mark.skipif(torch.__version__ < "2.9", reason="older torch has only one switch")
def test_tf32_is_off_within_and_as_the_program_set_it_after(switch):
    program = f"""
import torch
from bayescl.core.runtime import without_tf32
torch.backends.{switch}
gpu, cudnn = torch.device("cuda"), torch.backends.cudnn
now = lambda: [cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision]
before = now()
with without_tf32(gpu):
    with without_tf32(gpu):
        pass
    assert now() == ["ieee", "ieee"]
assert now() == before
assert {"allow_tf32" not in switch} or cudnn.allow_tf32
"""
    subprocess.run([sys.executable, "-c", program], check=True)
