"""Tempered sequential Monte Carlo, which weighs separate modes and needs no gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from symbandit.bayes.prior import Prior
from symbandit.engine.backend import Array, while_loop

_MOST_TEMPERATURES = 200
LogDensity = Callable[[Array], Array]


def move(rng: Array, state: Any, log_density: LogDensity, crowd: Array) -> Any:
    """A Metropolis step along the difference of two members of a crowd (ter Braak, 2006).

    Such steps follow ridges, and stay on a simplex. A whole difference leaps between modes; a
    short one stays in one.
    """
    from blackjax.mcmc.random_walk import build_additive_step

    def step(rng: Array, position: Array) -> Array:
        u = jax.random.uniform(rng, (5,), jnp.float32).astype(float)
        a, b = (crowd[(x * len(crowd)).astype(int)] for x in u[:2])
        scale = jnp.where(u[2] < 0.1, 1.0, 2.0 ** (1 - 6 * u[3] ** 3) / len(position) ** 0.5)
        return scale * (a - b) * (0.9 + 0.2 * u[4])

    return build_additive_step()(rng, state, log_density, step)


def temper(rng: Array, prior: Prior, log_likelihood: LogDensity, count: int, moves: int) -> Array:
    """Coordinates of equally weighted draws from the posterior, a row each."""
    from blackjax.mcmc import random_walk  # slow to import, and most problems never need it
    from blackjax.smc import adaptive_tempered, resampling

    def bounded(z: Array) -> Array:
        found = log_likelihood(z)
        return jnp.where(found > -1e25, found, -1e25)

    kernel = adaptive_tempered.build_kernel(
        prior.log_prob, bounded, move, random_walk.init, resampling.systematic, 0.5
    )

    def step(carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        steps, state, _ = carry
        new, _ = kernel(
            jax.random.fold_in(rng, steps), state, moves, {"crowd": state.particles[None]}
        )
        # A step moves at the old temperature, so the first that starts at 1 is the last.
        return steps + 1, new, state.tempering_param >= 1 - 1e-12

    start = adaptive_tempered.init(
        prior.sample(jax.random.fold_in(rng, _MOST_TEMPERATURES), count).T
    )
    _, state, _ = while_loop(lambda c: ~c[2] & (c[0] < _MOST_TEMPERATURES), step, (0, start, False))
    return state.particles
