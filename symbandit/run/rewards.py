"""Draws a simulation's rewards: one at a time, or a batch's totals at once.

A reward comes from the family at the arm's true mean and dispersion, from uniform noise with that
variance, or from the arm's recorded rewards by the inverse of their cumulative weights. Each
function serves one run, whose arrays are by arm; all runs share the `Pool`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit._jax.draws import Draws
from symbandit.data.arrays import TallyArrays
from symbandit.problem.families.family import Family


class Source(NamedTuple):
    """One run's rewards by arm. Those of records are rows `start` to `stop` of a shared pool."""

    means: Array
    dispersion: Array
    is_uniform: Array
    start: Array
    stop: Array


class Pool(NamedTuple):
    """Recorded rewards, and the sum of the weights up to each."""

    rewards: Array
    cumulative: Array


class Kinds(NamedTuple):
    """Which ways of drawing the compiled code needs."""

    family: Family
    uniform: bool
    records: bool


def reward(kinds: Kinds, source: Source, pool: Pool, arm: Array, rng: Array) -> Array:
    """The arm's reward. One key a round serves whichever arm is pulled."""

    def of_arm(values: Array) -> Array:
        return jnp.where(np.arange(len(values)) == arm, values, 0).sum()  # no gather: it is slow

    mean, dispersion = of_arm(source.means), of_arm(source.dispersion)
    earned = kinds.family.reward(JAX, Draws(rng), mean, dispersion)
    if kinds.uniform:
        noise = jnp.sqrt(3 * dispersion) * jax.random.uniform(rng, minval=-1)
        earned = jnp.where(source.is_uniform, mean + noise, earned)
    if kinds.records:
        start, stop = of_arm(source.start), of_arm(source.stop)
        share = jax.random.uniform(rng, minval=pool.cumulative[start], maxval=pool.cumulative[stop])
        row = jnp.clip(jnp.searchsorted(pool.cumulative, share, side="right") - 1, start, stop - 1)
        earned = jnp.where(stop > start, pool.rewards[row], earned)
    return earned


def delivered(
    kinds: Kinds,
    batch: int,
    source: Source,
    pool: Pool,
    tally: TallyArrays,
    stream: Array,
    first: Array | None = None,
) -> TallyArrays:
    """The tally once its pending rewards, at most a `batch` of them, have come in.

    Where the family knows the joint law of a sum and its squares, these are drawn at once.
    `first` is the round of the first pull, if the tally does not show it.
    """
    first = tally.t.astype(int) if first is None else first
    counts, draws = tally.waiting, Draws(jax.random.fold_in(stream, first))
    sums = kinds.family.total(JAX, draws, counts, source.means, source.dispersion)
    squares = kinds.family.squares(JAX, draws, counts, sums, source.dispersion)
    if squares is not None and not (kinds.uniform or kinds.records):
        return tally.merged(TallyArrays(counts, sums, squares))
    ends, width = counts.cumsum(), _at_once(batch, len(counts))

    def add(i: Array, tally: TallyArrays) -> TallyArrays:
        slots = i * width + np.arange(width)
        arms = (ends[:, None] <= slots).sum(0)
        earned = jax.vmap(
            lambda arm, t: reward(kinds, source, pool, arm, jax.random.fold_in(stream, t))
        )(arms, first + slots)
        is_pulled = np.arange(len(ends))[:, None] == arms
        new = TallyArrays(
            is_pulled.sum(1, float), jnp.where(is_pulled, earned, 0).sum(1), tally.squares
        )
        squares = jnp.where(is_pulled, (earned - new.means[:, None]) ** 2, 0).sum(1)
        return tally.merged(new._replace(squares=squares))

    done: TallyArrays = jax.lax.fori_loop(0, -(-batch // width), add, tally)
    return done


def _at_once(batch: int, arms: int) -> int:
    """How many rounds of a batch to take as one array: about evenly, and within the cache."""
    return -(-batch // -(-batch // int(np.clip(2048 // arms, 16, 128))))
