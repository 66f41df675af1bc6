"""Stopping without the formulas: one arm against each other, valid however often one looks.

Each arm has a mixture martingale for its mean. A wrong stop needs the product of two of them,
the true best arm's and the named one's, to pass (K - 1) / δ; Ville's inequality bounds that.
"""

import jax
import jax.numpy as jnp
import numpy as np

from symbandit.data.arrays import TallyArrays
from symbandit.engine.backend import JAX, Array, Scalar
from symbandit.engine.engine import Engine

_SHARES = np.sin(np.linspace(0, np.pi / 2, 25)) ** 2


def winner(
    engine: Engine,
    tally: TallyArrays,
    dispersion: Array,
    delta: Scalar,
    margin: Scalar,
    available: Array,
) -> Array:
    """The available arm that no other beats by more than the margin, with error δ; or -1."""
    if engine.n_arms == 1 or engine.problem.utility_needs_theta:
        return jnp.where(available.sum() == 1, available.argmax(), -1)
    slope, cost = engine.family.mixture(JAX, tally.counts, tally.sums)
    looks = jnp.where(tally.counts > 0, jnp.maximum(engine.utility(tally.means), -1e300), -2e300)
    leader = jnp.where(available, looks, -jnp.inf).argmax()
    is_rival = available & (np.arange(engine.n_arms) != leader)
    # A pair's budget is shared between its two arms in every way; a step of slack covers the rest.
    budgets = jnp.log((engine.n_arms - 1) / delta) + cost + cost[leader]

    def extremes(budget: Array) -> Array:
        return jnp.stack(
            engine.utility.extremes(
                *engine.family.interval(
                    JAX, tally.means, dispersion * budget / jnp.maximum(slope, 1e-9)
                )
            )
        )

    most = jnp.where(is_rival, budgets, 0).max()
    lowest = jax.vmap(extremes)(most * _SHARES[1:, None] * np.ones(engine.n_arms))[:, 0, leader]
    left = budgets - most * _SHARES[:-1, None]
    highest = jax.vmap(extremes)(jnp.maximum(left, 0))[:, 1]
    is_clear = ((highest < lowest[:, None] + margin) | (left < 0)).all(0) & (tally.counts > 0)
    return jnp.where((is_clear | ~is_rival).all(), leader, -1)
