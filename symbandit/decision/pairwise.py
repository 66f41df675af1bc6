"""Stopping without the formulas: one arm against each other, valid however often one looks.

Each arm has a mixture martingale for its mean. A wrong stop needs the product of two of them,
the true best arm's and the named one's, to pass (K - 1) / δ; Ville's inequality bounds that.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, refresh
from symbandit.data.arrays import TallyArrays
from symbandit.sets.engine import Engine

_SHARES = np.linspace(0, 1, 41)[:, None] ** 2


def winner(
    engine: Engine,
    tally: TallyArrays,
    dispersion: Array,
    delta: float,
    margin: float,
    available: Array,
    is_wanted: Array | bool = True,
) -> Array:
    """The available arm that no other beats by more than the margin, with error δ; or -1."""
    if engine.n_arms == 1 or engine.problem.utility_needs_theta:
        return jnp.where(available.sum() == 1, available.argmax(), -1)
    counts, level = tally.counts, math.log((engine.n_arms - 1) / delta)
    looks = jnp.where(counts > 0, jnp.maximum(engine.utility(tally.means), -1e300), -2e300)
    leader = jnp.where(available, looks, -jnp.inf).argmax()
    is_rival = available & (np.arange(engine.n_arms) != leader)
    # Evidence is at most n·KL/φ. So while these intervals overlap, the costly test would fail.
    budget = dispersion * level / 2 / jnp.maximum(counts, 1)
    lowest, highest = engine.utility.extremes(*engine.family.interval(JAX, tally.means, budget))
    is_near = is_wanted & ~(is_rival & (highest > lowest[leader] + margin)).any()
    test, untested = partial(_is_clear, engine, level, margin), jnp.array(False)
    return jnp.where(
        refresh(is_near, test, untested, tally, dispersion, leader, is_rival), leader, -1
    )


def _is_clear(
    engine: Engine,
    level: float,
    margin: float,
    _: Array,
    tally: TallyArrays,
    dispersion: Array,
    leader: Array,
    is_rival: Array,
) -> jax.Array:
    """Whether the evidence passes the level at all means at which a rival would beat the leader."""
    family, counts, is_leader = engine.family, tally.counts, np.arange(engine.n_arms) == leader
    # The means are cut into cells, out to where one arm's evidence alone would do.
    most = level + jnp.maximum(jnp.log1p(counts.max() / 8) + 1, 8)
    budgets = dispersion * most * _SHARES * (counts + 8) / jnp.maximum(counts, 1) ** 2
    low, high = family.interval(JAX, tally.means, budgets)
    evidence = family.evidence(
        JAX, counts, tally.sums, dispersion, jnp.stack([low, high]), is_leader
    )
    evidence, ends = jnp.concatenate(evidence), np.ones((2, 1, engine.n_arms))
    bottom, top = np.reshape(family.link[:2], (2, 1, 1)) * ends
    lowest, highest = jax.vmap(engine.utility.extremes)(
        jnp.concatenate([low[1:], bottom, high]), jnp.concatenate([low, high[1:], top])
    )
    is_beaten = highest < lowest[:, leader, None, None] + margin
    is_unlikely = evidence + evidence[:, leader, None, None] >= level
    is_clear = (is_beaten | is_unlikely).all((0, 1)) & (counts > 0)
    return jnp.all(is_clear | ~is_rival)
