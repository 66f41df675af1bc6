"""Stopping without the formulas: one arm against each other, valid however often one looks.

Each arm has a mixture martingale for its mean. A wrong stop needs the product of two of them,
the true best arm's and the named one's, to pass (K - 1) / δ; Ville's inequality bounds that.
"""

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, refresh
from symbandit.data.arrays import TallyArrays
from symbandit.inference.model import Model

_SHARES = np.linspace(0, 1, 41)[:, None] ** 2


def winner(
    model: Model,
    tally: TallyArrays,
    dispersion: Array,
    level: float,
    margin: float,
    available: Array,
    is_wanted: Array | bool = True,
) -> Array:
    """The available arm that no other beats by more than the margin, or -1.

    `level` is log((K - 1) / δ).
    """
    if model.n_arms == 1 or model.utility_needs_theta:
        return jnp.where(available.sum() == 1, available.argmax(), -1)
    counts = tally.counts
    looks = jnp.where(counts > 0, jnp.maximum(model.utility(tally.means), -1e300), -2e300)
    leader = jnp.where(available, looks, -jnp.inf).argmax()
    is_challenger = available & (np.arange(model.n_arms) != leader)
    # Evidence is at most n·KL/φ. So while these intervals overlap, the costly test would fail.
    budget = dispersion * level / 2 / jnp.maximum(counts, 1)
    lowest, highest = model.utility.extremes(*model.family.interval(JAX, tally.means, budget))
    is_near = is_wanted & ~(is_challenger & (highest > lowest[leader] + margin)).any()
    untested: Array = jnp.array(False)
    args = model, tally, dispersion, level, margin, leader, is_challenger
    return jnp.where(refresh(is_near, lambda _: _is_clear(*args), untested), leader, -1)


def _is_clear(
    model: Model,
    tally: TallyArrays,
    dispersion: Array,
    level: float,
    margin: float,
    leader: Array,
    is_challenger: Array,
) -> jax.Array:
    """Whether the evidence passes the level wherever a challenger would beat the leader."""
    family, counts, is_leader = model.family, tally.counts, np.arange(model.n_arms) == leader
    # The means are cut into cells, out to where one arm's evidence alone would do.
    most = level + jnp.maximum(jnp.log1p(counts.max() / 8) + 1, 8)
    budgets = dispersion * most * _SHARES * (counts + 8) / jnp.maximum(counts, 1) ** 2
    low, high = family.interval(JAX, tally.means, budgets)
    evidence = family.evidence(
        JAX, counts, tally.sums, dispersion, jnp.stack([low, high]), is_leader
    )
    evidence, ends = jnp.concatenate(evidence), np.ones((2, 1, model.n_arms))
    bottom, top = np.reshape((family.link.low, family.link.high), (2, 1, 1)) * ends
    lowest, highest = jax.vmap(model.utility.extremes)(
        jnp.concatenate([low[1:], bottom, high]), jnp.concatenate([low, high[1:], top])
    )
    is_beaten = highest < lowest[:, leader, None, None] + margin
    is_unlikely = evidence + evidence[:, leader, None, None] >= level
    is_clear = (is_beaten | is_unlikely).all((0, 1)) & (counts > 0)
    return jnp.all(is_clear | ~is_challenger)
