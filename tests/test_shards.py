"""Shards that are learnt in other processes merge into the model that one process makes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

from bayescl import ConjugateCL, ConjugateRegressor

distributed = pytest.importorskip("distributed")

X, y = load_digits(return_X_y=True)
SHARDS = np.array_split(np.argsort(y[:900], kind="stable"), 4)  # each lacks most classes


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **options) as client:
        yield client


def merged_on(client, model):
    def learn(X, y, ids):
        return model.fit(X, y, **({"ids": ids} if model.ledger == "vectors" else {}))

    parts = [client.submit(learn, X[rows], y[rows], rows) for rows in SHARDS]
    pairs = [client.submit(type(model).merge, *parts[i : i + 2]) for i in (0, 2)]
    return client.submit(type(model).merge, *pairs).result()


def test_classes_kept_vectors_and_amounts(client):
    features = ConjugateCL(n_features=64).fit(X[:100], y[:100]).feature_map_
    alone = ConjugateCL(features=features).fit(X[:900], y[:900])
    pairs = [[merged_on(client, ConjugateCL(features=features)), alone]]
    pairs[0] = [model.recalibrate(X[900:1300], y[900:1300]) for model in pairs[0]]
    kept = ConjugateCL(features="embedding", n_features=32, ledger="vectors")
    pairs.append([merged_on(client, kept), kept.fit(X[:900], y[:900], ids=range(900))])
    for merged, alone in pairs:
        ours, theirs = merged.answer(X[1300:]), alone.answer(X[1300:])
        assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-6)
        assert_allclose(ours.typicality, theirs.typicality, atol=1e-6)

    amounts = ConjugateRegressor(features=features, target="identity")
    merged = merged_on(client, amounts)
    assert_allclose(merged.predict(X[1300:]), amounts.fit(X[:900], y[:900]).predict(X[1300:]), 1e-5)
