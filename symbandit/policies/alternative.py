"""The θ that fits best, and the best-fitting θ at which its best arm loses."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit.data.arrays import TallyArrays
from symbandit.inference.deviance import Deviance
from symbandit.sets.engine import Engine
from symbandit.sets.partition import PartitionState, partitions_of


class NearestAlternative(NamedTuple):
    """The rival differs from the best fit in one part of the problem.

    Attributes:
        cell: The cell of the first part's partition that fits best.
        theta: Its centre.
        gaps: Each arm's gap at the best fit.
        lead: How much larger the rival's deviance is.
        loss: The gap, at the rival, of the arm that is best at the best fit.
        divergences: How well one pull of each arm tells the two apart.
    """

    cell: Array | np.integer
    theta: Array
    gaps: Array
    lead: Array
    loss: Array
    divergences: Array


def nearest_alternative(
    engine: Engine, state: PartitionState, tally: TallyArrays, dispersion: Array, allowed: Array
) -> tuple[NearestAlternative, PartitionState]:
    """Among the allowed arms, from the centres of the partition's cells; and the new state."""
    deviance = Deviance.of(engine.family, tally, dispersion)
    bounds, state = partitions_of(engine.problem, uses_prior=False).current(state, tally, deviance)
    parts = [
        own.cells.among(jnp, allowed[arms]) for own, arms in zip(bounds, engine.arms, strict=True)
    ]
    # A centre that breaks a constraint has no means. Even with no data it is no fit.
    deviances = [
        jnp.where(jnp.isnan(x.cells.means).any(0), jnp.inf, x.deviance(x.cells.means))
        for x in bounds
    ]
    fits = [own.argmin() for own in deviances]
    payoffs = engine.by_arm([cells.payoffs[:, i] for cells, i in zip(parts, fits, strict=True)])
    is_leader, found = np.arange(engine.n_arms) == payoffs.argmax(), []
    for cells, arms, own, i in zip(parts, engine.arms, deviances, fits, strict=True):
        mine, others = is_leader[arms, None], payoffs.at[arms].set(-jnp.inf).max()  # type: ignore[union-attr]
        leading = jnp.where(mine.any(), jnp.where(mine, cells.payoffs, -jnp.inf).max(0), others)
        losses = jnp.maximum(cells.payoffs.max(0), others) - leading
        beaten = jnp.where((losses > 0) | (mine & ~cells.possible).any(0), own, jnp.inf)
        other = beaten.argmin()
        divergences = engine.family.divergence(JAX, cells.means[:, i], cells.means[:, other])
        found.append((beaten[other] - own[i], losses[other], divergences))
    leads, lost, by_part = zip(*found, strict=True)
    g = jnp.stack(leads).argmin()
    divergences = engine.by_arm([jnp.where(g == i, own, 0) for i, own in enumerate(by_part)])
    return NearestAlternative(
        fits[0],
        parts[0].centre[:, fits[0]],
        payoffs.max() - payoffs,
        jnp.stack(leads)[g],
        jnp.stack(lost)[g],
        divergences / dispersion,
    ), state
