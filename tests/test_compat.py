"""What earlier releases showed of a fitted model, and what their pickles name."""

import pickle
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayescl import ConjugateCL, KalmanCL, Replay
from bayescl.compat.old_names import PICKLED
from bayescl.core import checkpoint
from bayescl.testing.materials import FIRST, QUERIES
from tests import frozen


def test_old_attributes_are_read_from_their_new_places():
    exact = ConjugateCL(n_features=8, covariance="class").fit(*FIRST)
    assert exact.map_ is exact.feature_map_
    assert_array_equal(exact.moments_.counts, exact.class_count_)
    assert len(exact.class_scatters_.roots) == 2
    assert exact.backbone_ is exact.table_encoding_ is exact.wide_moments_ is None

    stream = KalmanCL(features="waves", n_features=8).fit(*FIRST)
    features = stream.waves_(stream.waves_.standardised(np.asarray(QUERIES, float)))
    assert_array_equal(features, stream.encoder_.transform(QUERIES))
    assert stream.judge_.shares.sum() == pytest.approx(1)

    network = Replay(steps=1).fit(*FIRST)
    assert network.scaler_.is_learnt
    assert not network.module_use_.takes_ids
    assert not any(
        hasattr(m, name) for m in (network, ConjugateCL()) for name in ("map_", "moments_")
    )


def test_every_class_that_an_old_pickle_names_is_found():
    for module, homes in PICKLED.items():
        for name in " ".join(homes.values()).split():
            assert getattr(import_module(f"bayescl.{module}"), name.partition("=")[0])._tag


@pytest.mark.parametrize(
    "name", ["conjugate-embedding", "conjugate-table", "kalman", "replay-table"]
)
def test_a_pickle_with_the_state_of_format_3_predicts_as_it_did(name):
    file = frozen.FOLDER / f"v3-{name}.safetensors"
    saved = checkpoint._unpack(file, *checkpoint._read(file)[:2])
    vars(old := saved.method(**saved.settings)).update(saved.state)
    queries = frozen.CASES[name].inputs(frozen.QUERIES)
    expected = checkpoint.load(file).predict_proba(queries)
    assert_allclose(pickle.loads(pickle.dumps(old)).predict_proba(queries), expected)
