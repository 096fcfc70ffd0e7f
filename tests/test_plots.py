from dataclasses import replace
from io import BytesIO
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayescl.core.registry import METHODS
from bayescl.experiments.plots import plot_accuracy, plot_predictions
from bayescl.experiments.result import Result
from bayescl.experiments.run_plots import plot_matrix, plot_reliability
from bayescl.experiments.style import METHOD_COLOURS, PALETTE, colour
from bayescl.methods.baselines import Joint

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def result():
    return Result.load(Path(__file__).parent / "fixtures" / "result-v1.json")


def constant(result, size, value, seed=0):
    accuracy = np.where(np.tri(size), value, np.nan)
    return replace(result, seed=seed, accuracy=accuracy, tasks=[str(i) for i in range(size)])


def test_every_built_in_method_has_its_own_colour():
    built_in = {name for name, entry in METHODS.items() if entry.target.startswith("bayescl.")}
    assert built_in <= METHOD_COLOURS.keys()
    assert len(set(METHOD_COLOURS.values())) == len(METHOD_COLOURS)
    assert colour("mine:Learner") not in METHOD_COLOURS.values()


def test_panels_show_the_mean_and_standard_error(result):
    figure = plot_accuracy([constant(result, 3, 0.4), constant(result, 3, 0.6, seed=1)])
    (line,), (band,) = figure.axes[1].lines, figure.axes[1].collections
    assert_allclose(line.get_ydata(), [np.nan, 50, 50])
    assert line.get_color() == colour("replay")
    assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1].round(6)), [40, 60])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1, 12])
def test_any_number_of_tasks_draws_without_changing_defaults(result, size):
    before, run = dict(plt.rcParams), constant(result, size, 0.5)
    for figure, panels in ((plot_accuracy(run), size), (run.plot(), 4)):
        figure.savefig(BytesIO(), dpi=30)
        assert len(figure.axes) == panels
    assert dict(plt.rcParams) == before


def test_unequal_numbers_of_tasks_are_refused(result):
    with pytest.raises(ValueError, match="different numbers of tasks"):
        plot_accuracy([result, replace(constant(result, 2, 0.5), scenario="other")])


def test_matrix_and_reliability_draw_the_result_into_given_axes(result):
    figure, (left, right) = plt.subplots(1, 2)
    assert plot_matrix(result, ax=left) is plot_reliability(result, ax=right) is figure
    assert_allclose(left.images[0].get_array().filled(np.nan), 100 * result.accuracy)
    bins = np.column_stack(result.reliability[1:])[result.reliability.counts > 0]
    assert_allclose(right.collections[0].get_offsets(), bins)


@pytest.mark.filterwarnings("error")
def test_maps_put_each_class_where_it_is_predicted():
    X = pd.DataFrame({"width": [0.0, 0, 4, 4], "height": [0.0, 1, 0, 1]})
    y = ["low", "high", "low", "high"]
    model = Joint(hidden=(16,), steps=200, learning_rate=0.02, random_state=0).fit(X, y)
    (ax,) = plot_predictions(model, X, y).axes
    image = ax.images[0]
    assert (image.origin, ax.get_xlabel()) == ("lower", "width")
    assert matplotlib.colors.to_hex(image.get_array()[-1, 100, :3]).upper() == PALETTE[0]
    high, low, _ = plot_predictions(model, X, y, per_class=True).axes
    assert high.get_title() == "Class high"
    assert high.images[0].get_array()[-1, 100] > 0.5 > low.images[0].get_array()[-1, 100]
    with pytest.raises(ValueError, match=r"\(n, 2\)"):
        plot_predictions(model, np.eye(4), y)
