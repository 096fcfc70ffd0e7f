"""BlackJAX on the posterior of hmc_speed.py: jitted, with the chains under vmap.

Each function compiles first, and returns a function that only runs.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

Density = Callable[[Any], Any]
Runner = Callable[[], np.ndarray]  # gives draws, shaped (chains, draws, D)


def log_posterior(X: np.ndarray, y: np.ndarray, sizes: Sequence[int], precision: float) -> Density:
    """Up to a constant. The points are on the last axis, as they are in ours."""
    inputs, labels = jnp.asarray(X.T), jax.nn.one_hot(y, sizes[-1]).T

    def density(theta: Any) -> Any:
        values, start = inputs, 0
        for depth, (a, b) in enumerate(pairwise(sizes)):
            layer = theta[start : start + (a + 1) * b].reshape(b, a + 1)
            values = layer[:, :a] @ (jax.nn.relu(values) if depth else values) + layer[:, a:]
            start += layer.size
        return (labels * jax.nn.log_softmax(values, axis=0)).sum() - precision / 2 * theta @ theta

    return density


def _draws(kernel: Any, state: Any, key: Any, count: int) -> Any:
    def step(state: Any, key: Any) -> tuple[Any, Any]:
        state, _ = kernel.step(key, state)
        return state, state.position

    return jax.lax.scan(step, state, jax.random.split(key, count))[1]


def _compiled(chain: Callable[[Any, Any], Any], start: np.ndarray, seed: int) -> Runner:
    arguments = jax.random.split(jax.random.key(seed), len(start)), jnp.asarray(start)
    run = jax.jit(jax.vmap(chain)).lower(*arguments).compile()
    return lambda: np.array(run(*arguments))


def plain(density: Density, start: np.ndarray, draws: int, step: float, steps: int) -> Runner:
    """HMC with a fixed step and a unit mass."""
    kernel = blackjax.hmc(density, step, jnp.ones(start.shape[1]), steps)
    return _compiled(lambda key, theta: _draws(kernel, kernel.init(theta), key, draws), start, 0)


def adapted(
    density: Density,
    start: np.ndarray,
    warmup: int,
    draws: int,
    first_step: float,
    steps: int | None,  # None for NUTS
    seed: int,
) -> Runner:
    """HMC or NUTS, after BlackJAX's window adaptation of the step and a diagonal mass."""
    sampler = blackjax.nuts if steps is None else blackjax.hmc
    fixed = {} if steps is None else {"num_integration_steps": steps}
    tuner = blackjax.window_adaptation(sampler, density, initial_step_size=first_step, **fixed)

    def chain(key: Any, theta: Any) -> Any:
        first, second = jax.random.split(key)
        (state, tuned), _ = tuner.run(first, theta, warmup)
        return _draws(sampler(density, **(tuned | fixed)), state, second, draws)

    return _compiled(chain, start, seed)
