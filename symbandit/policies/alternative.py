"""The θ that fits best, and the best-fitting θ at which its best arm loses.

    alternative = argmin of the deviance D(θ), over the θ at which the best fit's leader is beaten

Both are sought among the centres of the partition's cells, and they differ in one part only. A
part's means and utilities are arrays of its arms by its cells.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit.data.arrays import TallyArrays
from symbandit.inference.deviance import Deviance
from symbandit.sets.engine import Engine
from symbandit.sets.partition import PartitionState, partitions_of


class NearestAlternative(NamedTuple):
    """The best fit and its nearest alternative, which differ in one part of the problem.

    Attributes:
        cell: The cell of the first part's partition that fits best.
        theta: Its centre.
        gaps: Each arm's gap at the best fit.
        lead: How much larger the alternative's deviance is.
        loss: The gap, at the alternative, of the arm that is best at the best fit.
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
    """The nearest alternative among the allowed arms, and the partition's new state."""
    deviance = Deviance.of(engine.family, tally, dispersion)
    bounds, state = partitions_of(engine.problem, uses_prior=False).current(state, tally, deviance)
    parts = [
        part.cells.among(jnp, allowed[arms]) for part, arms in zip(bounds, engine.arms, strict=True)
    ]
    # A centre that breaks a constraint has no means. Even with no data it is no fit.
    deviances = [
        jnp.where(jnp.isnan(x.cells.means).any(0), jnp.inf, x.deviance(x.cells.means))
        for x in bounds
    ]
    fits = [by_cell.argmin() for by_cell in deviances]
    payoffs = engine.by_arm([cells.payoffs[:, i] for cells, i in zip(parts, fits, strict=True)])
    is_leader = np.arange(engine.n_arms) == payoffs.argmax()
    candidates = []
    for cells, arms, by_cell, fit in zip(parts, engine.arms, deviances, fits, strict=True):
        leads_here = is_leader[arms, None]
        best_elsewhere = payoffs.at[arms].set(-jnp.inf).max()  # type: ignore[union-attr]
        leading = jnp.where(
            leads_here.any(), jnp.where(leads_here, cells.payoffs, -jnp.inf).max(0), best_elsewhere
        )
        losses = jnp.maximum(cells.payoffs.max(0), best_elsewhere) - leading
        beaten = jnp.where((losses > 0) | (leads_here & ~cells.possible).any(0), by_cell, jnp.inf)
        nearest = beaten.argmin()
        divergences = engine.family.divergence(JAX, cells.means[:, fit], cells.means[:, nearest])
        candidates.append((beaten[nearest] - by_cell[fit], losses[nearest], divergences))
    leads, lost, by_part = zip(*candidates, strict=True)
    nearest_part = jnp.stack(leads).argmin()
    divergences = engine.by_arm(
        [jnp.where(nearest_part == i, of_part, 0) for i, of_part in enumerate(by_part)]
    )
    alternative = NearestAlternative(
        cell=fits[0],
        theta=parts[0].centre[:, fits[0]],
        gaps=payoffs.max() - payoffs,
        lead=jnp.stack(leads)[nearest_part],
        loss=jnp.stack(lost)[nearest_part],
        divergences=divergences / dispersion,
    )
    return alternative, state
