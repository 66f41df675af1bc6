"""Sequential Monte Carlo, which weighs separate modes and needs no gradient.

    π_s(z) ∝ prior(z) × L(z; s × the data's weight), for a share s that grows from 0 to 1

For a plain likelihood that is ordinary tempering. For the working model it is not a power of the
likelihood, along which a narrow mode inside a wide one would be lost; so BlackJAX cannot serve.
Coordinates z are arrays of parameters by particles.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array, Scalar, while_loop

if TYPE_CHECKING:
    from symbandit.inference.factors import Prior

_MOST_STAGES, _MOST_TRIALS = 10_000, 40
_FIRST_LEVEL = -600.0
"""The log of a share of the data that is as good as none, however wide the prior is."""
_HOPELESS = -1e25
"""Log likelihoods are cut off here, so below it they tell no particle from another."""
_EFFECTIVE = 0.35, 0.65
"""The share of the particles that a stage's weights should leave effective."""

ByShare = Callable[[Scalar], Array]
"""The particles' log likelihood for a share of the data's weight. It is 0 at a share of 0."""

LogLikelihood = Callable[[Array], ByShare]
"""From the particles' coordinates, their log likelihood as a function of the share."""


class Particles(NamedTuple):
    """Coordinates, a column each, and their log likelihood."""

    z: Array
    fit: Array


Mover = Callable[[Array, Particles, Scalar], Particles]
"""From a key, all the particles and a share of the data, new particles of the same law."""


def leaps(
    rng: Array, crowd: Array, count: int, blocks: int, size: int
) -> tuple[Array, Array, Array]:
    """The makings of a Metropolis step by differential evolution (ter Braak, 2006).

    Steps along the difference of two members of a crowd follow ridges, and stay on a simplex. A
    whole difference leaps between modes, and a short one stays in one.

    Returns:
        A difference for each of `count` particles. For each of so many `blocks` of `size`
        parameters, the factor on that difference, and the log of a uniform draw to accept by.
    """
    uniform = jax.random.uniform(rng, (2 + 4 * blocks, count), jnp.float32).astype(float)
    first, second = (jnp.asarray(crowd)[:, (u * crowd.shape[1]).astype(int)] for u in uniform[:2])
    is_whole, length, jitter, threshold = uniform[2:].reshape(4, blocks, count)
    factor = jnp.where(is_whole < 0.1, 1.0, 2.0 ** (1 - 6 * length**3) / size**0.5)
    return first - second, factor * (0.9 + 0.2 * jitter), jnp.log(threshold)


def move(
    rng: Array, old: Particles, prior: "Prior", fit: Callable[[Array], Array], crowd: Array
) -> Particles:
    """One Metropolis step of all the parameters together."""
    difference, (factor,), (log_uniform,) = leaps(rng, crowd, len(old.fit), 1, len(old.z))
    z = old.z + factor * difference
    new = Particles(z, fit(z))
    log_ratio = new.fit - old.fit + prior.log_prob(z) - prior.log_prob(old.z)
    is_taken = log_uniform < log_ratio
    return Particles(*(jnp.where(is_taken, x, y) for x, y in zip(new, old, strict=True)))


def together(prior: "Prior", log_likelihood: LogLikelihood, moves: Array | int) -> Mover:
    """Move the particles by so many steps of all the parameters together."""

    def mover(rng: Array, crowd: Particles, share: Scalar) -> Particles:
        def fit(z: Array) -> Array:
            return hopeful(log_likelihood(z)(share))

        def step(i: Array, old: Particles) -> Particles:
            return move(jax.random.fold_in(rng, i), old, prior, fit, crowd.z)

        moved: Particles = jax.lax.fori_loop(0, moves, step, crowd)
        return moved

    return mover


def resample(log_weights: Array, u: Array, count: int) -> Array:
    """So many indices in proportion to the weights, at even steps from the uniform draw `u`."""
    sums = jnp.exp(log_weights - log_weights.max()).cumsum()
    indices = jnp.searchsorted(sums, sums[-1] * (u + jnp.arange(count)) / count, side="right")
    return jnp.minimum(indices, len(sums) - 1)


def hopeful(fit: Array) -> Array:
    """A log likelihood, cut off where it is hopeless or has no value."""
    return jnp.where(fit > _HOPELESS, fit, _HOPELESS)


class _Search(NamedTuple):
    """The state of the search for a stage's step, which lies between `short` and `long`."""

    trials: Array
    short: Array
    long: Array
    guess: Array
    step: Array
    fit: Array


def _next_step(fit_at: ByShare, before: Array, level: Array, guess: Array) -> tuple[Array, Array]:
    """A step up from `level`, the log of the share so far, and the log likelihood after it."""

    def trial(search: _Search) -> _Search:
        step = jnp.minimum(search.guess, -level)
        fit = hopeful(fit_at(jnp.exp(level + step)))
        weights = jax.nn.softmax(fit - before)
        effective = 1 / (len(weights) * weights @ weights)
        least, most = _EFFECTIVE
        is_long = (effective < least) | (fit.max() <= _HOPELESS)
        is_done = ~is_long & ((effective < most) | (step == -level))
        short = jnp.where(is_long, search.short, step)
        long = jnp.where(is_long, step, search.long)
        trials = jnp.where(is_done, _MOST_TRIALS, search.trials + 1)
        next_guess = jnp.minimum(2 * step, (short + long) / 2)
        return _Search(trials, short, long, next_guess, step, fit)

    start = _Search._make((0, 0.0, np.inf, guess, guess, before))
    search = while_loop(lambda search: search.trials < _MOST_TRIALS, trial, start)
    return search.step, search.fit


class _Stage(NamedTuple):
    """One stage. `level` is the log of the data's share so far, and `guess` a trial next step."""

    number: Array
    level: Array
    guess: Array
    particles: Particles
    log_evidence: Array


def temper(
    rng: Array, prior: "Prior", log_likelihood: LogLikelihood, count: int, mover: Mover
) -> tuple[Array, Array]:
    """The coordinates of equally weighted draws from the posterior, and the log of the evidence."""

    def advance(old: _Stage) -> _Stage:
        z, before = old.particles
        step, fit = _next_step(log_likelihood(z), before, old.level, old.guess)
        key, level = jax.random.fold_in(rng, old.number), old.level + step
        survivors = resample(fit - before, jax.random.uniform(key), count)
        log_evidence = old.log_evidence + jax.nn.logsumexp(fit - before) - np.log(count)
        moved = mover(key, Particles(z[:, survivors], fit[survivors]), jnp.exp(level))
        return _Stage(old.number + 1, level, jnp.clip(step, 0.01, 2), moved, log_evidence)

    first = Particles(prior.sample(jax.random.fold_in(rng, _MOST_STAGES), count), jnp.zeros(count))
    start = _Stage._make((0, _FIRST_LEVEL, -_FIRST_LEVEL, first, 0.0))
    last = while_loop(lambda x: (x.level < 0) & (x.number < _MOST_STAGES), advance, start)
    return last.particles.z, last.log_evidence
