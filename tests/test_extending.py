"""A new encoder is one class and one row of a table."""

from dataclasses import dataclass

import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.datasets import make_circles

from bayescl import ConjugateCL, KalmanCL, Learner, load
from bayescl.core import records
from bayescl.core.registry import METHODS, get_method
from bayescl.encoders import auto
from bayescl.encoders.feature_maps import FeatureMap
from bayescl.testing.materials import FIRST, QUERIES
from tests.test_encoders import tiny

X, Y = make_circles(400, noise=0.03, random_state=0)


@pytest.fixture
def squares(monkeypatch):
    @dataclass(frozen=True, eq=False)
    class Squares(FeatureMap):
        kind, _tag = "squares", "test-squares"

        def __call__(self, X):
            return torch.cat([X, X.square()], dim=1)

    monkeypatch.setitem(records._RECORDS, Squares._tag, Squares)
    monkeypatch.setitem(auto.MAPS, "squares", lambda asked: Squares())


@pytest.mark.parametrize("method", [ConjugateCL, KalmanCL])
def test_a_new_map_serves_every_learner_with_fixed_features(method, squares, tmp_path):
    method(features="squares", random_state=0).fit(X[:300], Y[:300]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.encoder_.name == "squares"
    assert model.score(X[300:], Y[300:]) > 0.95


@pytest.mark.parametrize("name", list(METHODS))
def test_every_learner_has_an_encoder(name):
    model = tiny(get_method(name))
    assert not hasattr(model, "encoder_")
    encoder = model.fit(*FIRST).encoder_
    assert (encoder.takes, len(encoder.transform(QUERIES))) == ("numbers", len(QUERIES))
    assert_array_equal(model.predict_proba(encoder.read(QUERIES)), model.predict_proba(QUERIES))


def test_a_learner_cannot_replace_the_encoder_of_its_base_class():
    class Projector(Learner):
        def _learn(self, X, y, task):
            self.encoder_ = torch.eye(X.shape[1])

    with pytest.raises(AttributeError, match="encoder_"):
        Projector().fit(*FIRST)
