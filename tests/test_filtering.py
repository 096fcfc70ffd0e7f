"""Edge cases of the one-parameter filters."""

import math

import pytest

from bayescl.inference.filtering import Gaussian, filter_by_task, kalman_filter, update

PRIOR = Gaussian(0.0, 1.0)


def test_a_certain_belief_does_not_move():
    assert update(Gaussian(2.0, 0.0), 9.0, 1.0) == (2.0, 0.0)


def test_a_vague_belief_becomes_the_observation():
    assert update(Gaussian(0.0, 1e30), 3.0, 0.5) == pytest.approx((3.0, 0.5))


def test_the_variance_settles_at_the_root_of_the_riccati_equation():
    noise, drift = 0.7, 0.2
    root = (math.sqrt(drift**2 + 4 * drift * noise) - drift) / 2
    assert kalman_filter(PRIOR, [0.0] * 100, noise, drift)[-1].variance == pytest.approx(root)


def test_interleaved_tasks_are_filtered_apart():
    final = filter_by_task(PRIOR, [1.0, -5.0, 2.0], [7, 0, 7], 1.0)[-1]
    assert final == {7: pytest.approx((1.0, 1 / 3)), 0: pytest.approx((-2.5, 0.5))}


def test_no_observations_give_no_beliefs():
    assert kalman_filter(PRIOR, [], 1.0) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((PRIOR, [1.0], 0.0), "noise_variance"),
        ((PRIOR, [1.0], 1.0, -1.0), "process_variance"),
        ((PRIOR, [math.nan], 1.0), "finite"),
        ((Gaussian(0.0, -1.0), [1.0], 1.0), "variance"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        kalman_filter(*arguments)
