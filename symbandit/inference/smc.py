"""Sequential Monte Carlo, which weighs separate modes and needs no gradient.

It goes from the prior to the posterior by letting in a growing share of the data's weight. For a
plain likelihood that is ordinary tempering. For the robust one it is not a power of the
likelihood, along which a narrow mode inside a wide one would be lost; so BlackJAX cannot serve.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar, while_loop

if TYPE_CHECKING:
    from symbandit.inference.prior import Prior

_MOST_STAGES, _MOST_TRIALS = 10_000, 40
_FIRST_LEVEL = -600.0
"""The log of a share of the data that is as good as none, however wide the prior is."""
_HOPELESS = -1e25
"""Log likelihoods are cut off here, so below it they tell no particle from another."""
_EFFECTIVE = 0.35, 0.65
"""The share of the particles that a stage's weights should leave effective."""

LogLikelihood = Callable[[Array, Scalar], Array]
"""At columns of coordinates, for a share of the data's weight. It is 0 at a share of 0."""


class Particles(NamedTuple):
    """Coordinates, a column each, and their log likelihood."""

    z: Array
    fit: Array


def move(
    rng: Array, old: Particles, prior: "Prior", fit: Callable[[Array], Array], crowd: Array
) -> Particles:
    """A Metropolis step along the difference of two members of a crowd (ter Braak, 2006).

    Such steps follow ridges, and stay on a simplex. A whole difference leaps between modes; a
    short one stays in one.
    """
    u = jax.random.uniform(rng, (6, old.z.shape[1]), jnp.float32).astype(float)
    a, b = (jnp.asarray(crowd)[:, (x * crowd.shape[1]).astype(int)] for x in u[:2])
    scale = jnp.where(u[2] < 0.1, 1.0, 2.0 ** (1 - 6 * u[3] ** 3) / len(old.z) ** 0.5)
    z = old.z + scale * (a - b) * (0.9 + 0.2 * u[4])
    new = Particles(z, fit(z))
    is_taken = jnp.log(u[5]) < new.fit - old.fit + prior.log_prob(z) - prior.log_prob(old.z)
    return Particles(*(jnp.where(is_taken, x, y) for x, y in zip(new, old, strict=True)))


def resample(log_weights: Array, u: Array, count: int) -> Array:
    """So many indices in proportion to the weights, at even steps from the uniform draw `u`."""
    sums = jnp.exp(log_weights - log_weights.max()).cumsum()
    found = jnp.searchsorted(sums, sums[-1] * (u + np.arange(count)) / count, side="right")
    return jnp.minimum(found, len(sums) - 1)


def _stage(old: Particles, fit: LogLikelihood, level: Array, guess: Array) -> tuple[Array, Array]:
    """A step up from `level`, the log of the share so far, and the log likelihood after it."""

    def trial(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        trials, short, long, step, _, _ = carry
        step = jnp.minimum(step, -level)
        found = fit(old.z, jnp.exp(level + step))
        weights = jax.nn.softmax(found - old.fit)
        effective = 1 / (len(weights) * weights @ weights)
        is_long = (effective < _EFFECTIVE[0]) | (found.max() <= _HOPELESS)
        is_done = ~is_long & ((effective < _EFFECTIVE[1]) | (step == -level))
        short, long = jnp.where(is_long, short, step), jnp.where(is_long, step, long)
        after = jnp.minimum(2 * step, (short + long) / 2)
        return jnp.where(is_done, _MOST_TRIALS, trials + 1), short, long, after, step, found

    start = 0, 0.0, np.inf, guess, guess, old.fit
    *_, step, found = while_loop(lambda carry: carry[0] < _MOST_TRIALS, trial, start)
    return step, found


def temper(
    rng: Array, prior: "Prior", log_likelihood: LogLikelihood, count: int, moves: Array | int
) -> tuple[Particles, Array]:
    """Equally weighted draws from the posterior, and the log of the evidence."""

    def fit(z: Array, share: Scalar) -> Array:
        found = log_likelihood(z, share)
        return jnp.where(found > _HOPELESS, found, _HOPELESS)

    def stage(
        carry: tuple[Array, Array, Array, Particles, Array],
    ) -> tuple[Array, Array, Array, Particles, Array]:
        stages, level, guess, old, evidence = carry
        step, found = _stage(old, fit, level, guess)
        own, share = jax.random.fold_in(rng, stages), jnp.exp(level + step)
        kept = resample(found - old.fit, jax.random.uniform(own), count)
        crowd = Particles(old.z[:, kept], found[kept])

        def one(i: Array, particles: Particles) -> Particles:
            key = jax.random.fold_in(own, i)
            return move(key, particles, prior, lambda z: fit(z, share), crowd.z)

        evidence += jax.nn.logsumexp(found - old.fit) - np.log(count)
        moved = jax.lax.fori_loop(0, moves, one, crowd)
        return stages + 1, level + step, jnp.clip(step, 0.01, 2), moved, evidence

    first = Particles(prior.sample(jax.random.fold_in(rng, _MOST_STAGES), count), jnp.zeros(count))
    start = 0, _FIRST_LEVEL, -_FIRST_LEVEL, first, 0.0
    return while_loop(lambda c: (c[1] < 0) & (c[0] < _MOST_STAGES), stage, start)[3:]
