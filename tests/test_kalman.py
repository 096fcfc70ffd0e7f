"""KalmanCL and KalmanRegressor."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_iris

from bayescl import KalmanCL, KalmanRegressor, load, load_scenario, prequential
from bayescl.cli.main import main
from bayescl.inference.kalman import Belief, correct, wander
from bayescl.methods.kalman.bank import FLAT, Bank
from tests import frozen

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(1500, 3)), RNG.normal(size=1500)
Y = 5 + X @ [1, -2, 0.5] + NOISE / 2


def regressor(**settings):
    return KalmanRegressor(**{"n_features": 16, "random_state": 0} | settings)


def classifier(**settings):
    return KalmanCL(**{"n_features": 16, "random_state": 0} | settings)


@pytest.mark.parametrize("seed", range(3))
def test_without_drift_it_is_batch_regression_in_any_order(seed):
    model = regressor(features="identity", scale=False, drift=0, prior_variance=0.3)
    for part in np.split(np.random.default_rng(seed).permutation(50), [1, 2, 30]):
        model.partial_fit(X[part], Y[part])
    Z, queries = (np.c_[np.ones(50), rows / np.sqrt(3)] for rows in (X[:50], X[50:100]))
    penalty = np.diag([0, 1, 1, 1]) / 0.3
    covariance = np.linalg.inv(Z.T @ Z + penalty)
    w = covariance @ Z.T @ Y[:50]
    squares = ((Y[:50] - Z @ w) ** 2).sum() + w @ penalty @ w
    spread = 1 + np.einsum("ni,ij,nj->n", queries, covariance, queries)
    student = stats.t(51, queries @ w, np.sqrt(squares / 51 * spread))
    assert_allclose(
        model.predict(X[50:100], return_std=True), [student.mean(), student.std()], atol=1e-4
    )
    assert_allclose(model.predict_interval(X[50:100], 0.8).T, student.interval(0.8), atol=1e-5)


def test_nor_does_the_order_matter_within_a_first_call():
    forwards, backwards = (regressor(drift=0).fit(X[::step], Y[::step]) for step in (1, -1))
    assert_allclose(forwards.predict(X, True), backwards.predict(X, True), atol=1e-6)


@pytest.mark.parametrize("size", [4, 5])
def test_the_compiled_filter_against_a_joint_gaussian(size):
    Z, y = np.c_[np.ones(40), np.random.default_rng(1).normal(size=(40, size - 1))], Y[:40, None]
    bank, said = Bank.prior(np.array([[0.02, 0.4]]), size, 2.0).with_targets(1).learn(Z, y)
    steps = np.minimum.outer(np.arange(1, 41), np.arange(1, 41))
    joint = (2 + 0.02 * steps) * (Z @ Z.T) + (FLAT - 2 + 0.4 * steps) + np.eye(40)
    gain = np.linalg.solve(joint[:39, :39], joint[:39, 39])
    expected = gain @ y[:39, 0], joint[39, 39] - gain @ joint[:39, 39]
    assert_allclose([said.means[39, 0, 0], said.variances[39, 0]], expected, rtol=1e-4)
    assert_allclose(bank.learn(Z[:1], y[:1])[1].variances, bank.forecast(Z[:1]).variances)


@pytest.mark.filterwarnings("ignore:The target", "ignore:.*learnt badly")
@pytest.mark.parametrize(("scale", "wild"), [("auto", 1e9), (False, 0)])
def test_covariances_stay_positive_through_constant_stretches_and_wild_rows(scale, wild):
    model = regressor(n_features=6, scale=scale).fit(X[:200], Y[:200])
    model.partial_fit(np.tile(X[0], (100_000, 1)), np.full(100_000, Y[0]))
    model.partial_fit(1e9 * X[:2], [wild, -wild]).partial_fit(X[:1000], Y[:1000])
    for covariance in model.bank_.covariances():
        assert np.linalg.eigvalsh(covariance).min() > 0
    assert model.score(X[1000:], Y[1000:]) > 0.9


def test_the_division_into_calls_does_not_matter_at_a_fixed_horizon():
    whole, parts = (regressor(horizon=3).fit(X[:200], Y[:200]) for _ in range(2))
    whole.partial_fit(100 * X[200:900], Y[200:900])  # so that the units are revised
    for part in np.array_split(np.arange(200, 900), 37):
        parts.partial_fit(100 * X[part], Y[part])
    assert_allclose(whole.predict(X, True), parts.predict(X, True), atol=1e-6)


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e6, 0), (1, 1e7)])
def test_units_do_not_matter(unit, origin):
    plain = prequential(regressor(), X[:400], Y[:400])[20:]
    other = prequential(regressor(), unit * X[:400] + origin, unit * Y[:400] + origin)[20:]
    assert other.mae / unit == pytest.approx(plain.mae, rel=0.02)


@pytest.mark.parametrize("later", [lambda x: 1e-5 * x, lambda x: 1e4 * x, lambda x: 1e4 + x])
def test_a_column_that_was_constant_at_first_is_used_later(later):
    x, noise = np.random.default_rng(1).normal(size=(2, 4000))
    x[:300] = 0
    column = np.where(x == 0, 0, later(x))
    assert prequential(regressor(), np.c_[column, noise], 3 * x + noise)[3000:].mae < 0.3


def test_a_wild_target_is_ignored_and_a_new_level_is_believed():
    model = regressor().fit(X[:500], Y[:500])
    with pytest.warns(UserWarning, match="-9999"):
        model.partial_fit(X[500:510], np.r_[-9999, Y[501:510]])
    assert model.score(X[1000:], Y[1000:]) > 0.9
    with pytest.warns(UserWarning, match="far from"):
        assert prequential(model, X[510:], Y[510:] + 1000)[800:].mae < 3


@pytest.mark.filterwarnings("ignore:The target")
def test_spikes_that_recur_are_learnt_and_an_early_one_is_ignored():
    promotion = np.arange(1500) % 100 == 99
    model = regressor().fit(np.c_[X, promotion], Y + 1000 * promotion)
    assert model.predict([[0, 0, 0, 1]])[0] > 750
    assert regressor().fit(X, np.where(np.arange(1500) == 5, 99999, Y)).score(X, Y) > 0.9


@pytest.mark.filterwarnings("ignore:The target")
@pytest.mark.parametrize("rows", [[0], [2], [0, 1, 2], slice(5, None, 60), slice(1, None, 5)])
def test_wild_targets_cost_little_however_early_or_frequent(rows):
    y = Y[:700].copy()
    y[rows] = 9999
    for model in (regressor().fit(X[:700], y), prequential(regressor(), X[:700], y).learner):
        assert model.score(X[700:], Y[700:]) > 0.93
        assert np.diff(model.predict_interval(X[700:])).mean() < 2.5


@pytest.mark.filterwarnings("ignore:The target")
def test_demand_that_is_mostly_zero_is_not_taken_for_wild():
    y = 10.0 * (NOISE > 1.3)
    assert regressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.4)


@pytest.mark.filterwarnings("ignore:The target")
@pytest.mark.parametrize("kind", ["claims", "bulk orders"])
def test_large_targets_that_recur_count_towards_the_mean(kind):
    rng = np.random.default_rng(3)
    bulk = rng.poisson(5, 3000) + (rng.random(3000) < 0.04) * rng.integers(200, 900, 3000)
    y = rng.gamma(0.1, 300, 3000) if kind == "claims" else bulk
    stream = prequential(regressor(), np.tile(X, (2, 1)), y, batch_size=40)[1000:]
    assert stream.predicted.mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.filterwarnings("ignore:The target")
def test_nothing_is_negative_until_a_target_is():
    y = np.maximum(0, X[:, 0] + NOISE / 4)
    y[700] = -9999
    stream = prequential(regressor(), X, y)
    model = stream.learner
    said = stream.predicted, stream.interval[5:], model.predict(9 * X), model.predict_interval(X)
    assert [each.min() for each in said] == [0, 0, 0, 0]
    assert model.partial_fit(X, X[:, 0]).predict([[-2, 0, 0]])[0] < -1.5


@pytest.mark.parametrize("slope", [0, 0.3])
def test_later_dates_carry_on_a_real_trend_and_no_other(slope):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1500), "x": X[:, 0]})
    y = 50 + X[:, 0] + slope * np.arange(1500) + NOISE
    for seed in range(3):
        model = KalmanRegressor(features="table", random_state=seed).fit(days[:400], y[:400])
        low, high = model.predict_interval(days[1000:]).T
        assert np.abs(model.predict(days[1000:]) - y[1000:]).mean() < 1.3 + 30 * slope
        assert np.mean((low < y[1000:]) & (y[1000:] < high)) > 0.9


def test_a_step_is_no_trend():
    rows, y = np.c_[np.arange(1500), X[:, 0]], 20 + 5 * (np.arange(1500) > 400) + NOISE
    model = KalmanRegressor(random_state=0).fit(rows[:800], y[:800])
    assert model.predict(rows[1200:]).mean() == pytest.approx(25, abs=1)


@pytest.mark.parametrize("far", [-400, 15, 1e6])
def test_far_from_the_rows_the_interval_holds_the_line(far):
    model = regressor().fit(X[:300], Y[:300])
    near, (low, high) = model.predict_interval([[0, 0, 0], [0, far, 0]])
    assert low < 5 - 2 * far < high
    assert high - low > 3 * np.ptp(near)


def test_a_missing_target_lets_time_pass():
    Z, y = np.c_[np.ones(40), X[:40]], np.where(np.arange(40) < 10, Y[:40], np.nan)[:, None]
    prior = Bank.prior(np.array([[0.1, 0.0]]), 4, 2.0).with_targets(1)
    before, after = prior.learn(Z[:10], y[:10])[0], prior.learn(Z, y)[0]
    assert_array_equal(before.weights, after.weights)
    assert_allclose(after.covariances()[0], before.covariances()[0] + 3 * np.eye(4), atol=1e-8)

    gappy = np.where(np.arange(1500) % 3 == 0, np.nan, Y)
    stream = prequential(regressor(), X, gappy)
    assert stream.learner.n_rows_ == len(stream.rows) + 1 == 1000
    assert stream.coverage == pytest.approx(0.9, abs=0.04)
    assert stream.mae < 0.5 < stream.baseline_mae


def test_intervals_follow_noise_that_depends_on_the_row():
    loud = X[:, 2] > 0.5
    stream = prequential(regressor(n_features=64), X, X[:, 0] + NOISE * (1 + 4 * loud), 24)[500:]
    inside = (stream.interval[:, 0] < stream.y) & (stream.y < stream.interval[:, 1])
    assert_allclose([inside[loud[500:] == kind].mean() for kind in (0, 1)], 0.89, atol=0.08)


@pytest.mark.parametrize(("classes", "mean_run"), [(3, 20), (15, 3), (40, 10)])
def test_classes_in_runs_beat_repeating_the_last_label(classes, mean_run):
    rng = np.random.default_rng(1)
    lengths = rng.geometric(1 / mean_run, 2500 // mean_run)
    y = np.repeat(rng.integers(classes, size=len(lengths)), lengths)
    light = np.repeat(rng.normal(size=(len(lengths), 12)), lengths, axis=0)
    rows = rng.normal(size=(classes, 12))[y] + light + 0.4 * rng.normal(size=light.shape)
    stream = prequential(classifier(), rows, y)
    assert stream.accuracy > stream.baseline_accuracy + 0.005


def test_a_trend_carries_on():
    time = np.arange(1500.0)
    stream = prequential(KalmanRegressor(random_state=0), time[:, None], time / 2 + NOISE, 20)[300:]
    assert stream.mae < stream.baseline_mae / 2


def test_intervals_allow_for_a_delay():
    stream = prequential(regressor(n_features=0), X, NOISE.cumsum(), batch_size=4, delay=20)
    assert stream.coverage > 0.75


def test_drift_shows_when_the_world_changed():
    stream = prequential(regressor(), X, np.where(np.arange(1500) < 900, Y, 10 - Y))
    assert np.median(stream[400:900].drift) == 0
    assert stream[930:1000].drift.min() >= 3e-3
    assert stream[1200:].coverage == pytest.approx(0.9, abs=0.07)


def test_rows_sorted_by_class_are_not_forgotten():
    iris, species = load_iris(return_X_y=True)
    assert KalmanCL(random_state=0).fit(iris, species).score(iris, species) > 0.95
    assert prequential(KalmanCL(random_state=0), iris, species).learner.score(iris, species) > 0.95


def test_tasks_of_two_classes_are_not_taken_for_runs():
    digits = load_scenario("split-digits")
    model, plain = classifier(n_features=144), classifier(n_features=144, drift=0)
    for task in digits:
        model.partial_fit(*task.train)
        plain.partial_fit(*task.train)
    scores = [np.mean([m.score(*task.test) for task in digits]) for m in (model, plain)]
    assert scores[0] > scores[1] - 0.01


def test_a_class_that_is_replaced_gives_way():
    labels = np.where(X[:, 0] < 0, "low", np.where(np.arange(1500) < 1200, "old", "new"))
    assert prequential(classifier(), X, labels)[1300:].accuracy > 0.85


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(2)
    rows = rng.normal(size=(6000, 2))
    chance = 1 / (1 + np.exp(2 - 2 * rows[:, 0]))
    stream = prequential(classifier(), rows, rng.random(6000) < chance)
    assert stream.ece < 0.03
    assert stream.learner.predict_proba(rows)[:, 1].mean() == pytest.approx(chance.mean(), abs=0.03)


def test_single_rows_leave_the_size_flat():
    model = classifier().fit(X[:200], Y[:200] > 5)
    size = model.stored_bytes()
    for i in range(200, 500):
        model.partial_fit(X[i : i + 1], Y[i : i + 1] > 5)
    assert model.stored_bytes() <= size + 8


@pytest.mark.parametrize(
    ("rows", "y", "cause"),
    [
        (X[:2], [1, np.inf], "infinity"),
        (X[:2], ["a", "b"], "real numbers"),
        (X[:2], [1], "2 rows but y has 1"),
        (X[:2], np.eye(2), "one target"),
        (X[:2, :2], [1, 2], "2 features"),
        (np.r_[X[:300], [[np.inf, 0, 0]]], Y[:301], "row 300"),
    ],
)
def test_bad_input_leaves_the_regressor_as_it_was(rows, y, cause):
    model = regressor().fit(X[:200], Y[:200])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(rows, y)
    assert pickle.dumps(model) == before


def test_drift_cannot_change():
    with pytest.raises(ValueError, match="`drift` cannot change"):
        regressor().fit(X[:200], Y[:200]).set_params(drift=0).partial_fit(X, Y)


def test_a_saved_regressor_goes_on_as_it_would_have(tmp_path):
    rows = 200  # enough to settle the units, which saving makes final
    model = regressor().fit(X[:rows], Y[:rows])
    model.save(tmp_path / "model")
    both = [
        m.partial_fit(X[rows:], Y[rows:]).predict(X, True)
        for m in (model, load(tmp_path / "model"))
    ]
    assert_array_equal(*both)


@pytest.mark.parametrize(
    "file", sorted(frozen.REGRESSORS.glob("*.safetensors")), ids=lambda file: file.stem
)
def test_a_frozen_regressor_predicts_as_it_did_and_learns_on(file):
    model, expected = load(file), file.with_suffix(".json").read_text()
    assert_allclose(model.predict(frozen.QUERIES, return_std=True), json.loads(expected), 1e-6)
    assert model.partial_fit(X, X @ [1, 2, 3]).score(X, X @ [1, 2, 3]) > 0.99


def test_the_regressor_runs_the_tutorials_filter():
    y = X[:60] @ [1, 2, 3] + np.sin(np.arange(60))
    model = KalmanRegressor(n_features=6, drift=0.05, scale=True, random_state=0).fit(X[:60], y)
    Z = torch.from_numpy(model.encoder_.transform(X[:70]))
    prior = Z.new_tensor([FLAT] + [model.prior_variance] * (Z.shape[1] - 1))
    belief = Belief(Z.new_zeros(Z.shape[1], 1), prior.diag())
    for z, target in zip(Z[:60], torch.from_numpy(y - y[0]), strict=True):
        belief = correct(wander(belief, torch.full_like(z, 0.05)), z, target[None])
    assert_allclose(model.predict(X[60:70]), y[0] + (Z[60:] @ belief.mean)[:, 0], atol=1e-4)


def test_texts():
    texts, labels = ["lost card", "my card is lost", "a refund", "refund me"], list("aabb")
    assert classifier(features="words").fit(texts, labels).predict(["cards"]) == ["a"]


def test_both_work_from_the_command_line(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = np.array(["north", "south", "east"])[np.arange(1500) % 3]
    frame = pd.DataFrame(
        {"x": X[:, 0], "shop": shop, "sales": X[:, 0] + 4 * (shop == "east") + NOISE / 9}
    )
    frame.loc[5, "sales"] = None
    frame[:1200].to_csv("past.csv", index=False)
    frame[1200:].to_csv("next.csv", index=False)
    for line in (
        "learn amounts past.csv --label sales --method kalman-regressor",
        "learn classes past.csv --label shop --method kalman",
        "show amounts",
    ):
        assert main(line.split()) == 0
    assert "1,199 rows" in capsys.readouterr().out
    assert main(["predict", "amounts", "next.csv", "--out", "said.csv"]) == 0
    said = pd.read_csv("said.csv")
    assert list(said) == ["id", "prediction", "std", "low", "high"]
    assert np.abs(said.prediction.to_numpy() - frame.sales[1200:]).mean() < 0.15
    assert main(["predict", "classes", "next.csv", "--out", "said.csv"]) == 0
    assert_array_equal(pd.read_csv("said.csv").label == "east", shop[1200:] == "east")
