"""The θ that fits best, and the best-fitting θ at which its best arm loses."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from symbandit.data.arrays import TallyArrays
from symbandit.engine.backend import JAX, Array
from symbandit.engine.deviance import Deviance
from symbandit.engine.engine import Engine
from symbandit.evidence import partition
from symbandit.evidence.partition import Partitions


class Rival(NamedTuple):
    """Of a problem in one part.

    Attributes:
        cell: The cell of the partition that fits best.
        theta: Its centre.
        gaps: Each arm's gap there.
        lead: How much larger the rival's deviance is.
        loss: The gap, at the rival, of the arm that is best in the cell.
        divergences: How well one pull of each arm tells the two apart.
    """

    cell: Array | np.integer
    theta: Array
    gaps: Array
    lead: Array
    loss: Array
    divergences: Array


def nearest_rival(
    engine: Engine, state: Partitions, tally: TallyArrays, dispersion: Array, allowed: Array
) -> tuple[Rival, Partitions]:
    """Among the allowed arms, from the centres of the partition's cells; and the new state."""
    deviance = Deviance.of(engine.family, tally, dispersion)
    (bounds,), state = partition.current(engine, state, tally, deviance, uses_prior=False)
    cells = bounds.cells.among(jnp, allowed)
    deviances = deviance(cells.means)
    cell = deviances.argmin()
    own = cells.payoffs[:, cell]
    losses = cells.payoffs.max(0) - cells.payoffs[own.argmax()]
    beaten = jnp.where(losses > 0, deviances, jnp.inf)
    other = beaten.argmin()
    divergences = (
        engine.family.divergence(JAX, cells.means[:, cell], cells.means[:, other]) / dispersion
    )
    lead = beaten[other] - deviances[cell]
    return Rival(
        cell, cells.centre[:, cell], own.max() - own, lead, losses[other], divergences
    ), state
