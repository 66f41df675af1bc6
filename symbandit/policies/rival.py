"""The θ that fits best, and the best-fitting θ at which its best arm loses."""

from typing import NamedTuple

import jax.numpy as jnp

from symbandit.engine.backend import Array
from symbandit.engine.engine import Engine
from symbandit.evidence.survey import View


class Rival(NamedTuple):
    """Of a problem in one part.

    Attributes:
        cell: The cell of the cover that fits best.
        leader: The best arm there.
        gaps: Each arm's gap there.
        lead: How much larger the rival's deviance is.
        loss: The leader's gap at the rival.
        divergences: How well one pull of each arm tells the two apart.
    """

    cell: Array
    leader: Array
    gaps: Array
    lead: Array
    loss: Array
    divergences: Array


def nearest_rival(engine: Engine, view: View, allowed: Array) -> Rival:
    """Among the allowed arms, from the centres of a survey's cells."""
    cells, deviances = view.cells.among(jnp, allowed), view.deviance(view.cells.means)
    cell = deviances.argmin()
    own = cells.payoffs[:, cell]
    losses = cells.payoffs.max(0) - cells.payoffs[own.argmax()]
    beaten = jnp.where(losses > 0, deviances, jnp.inf)
    other = beaten.argmin()
    divergences = engine.family.kl(cells.means[:, cell], cells.means[:, other])
    return Rival(
        cell,
        own.argmax(),
        own.max() - own,
        beaten[other] - deviances[cell],
        losses[other],
        divergences,
    )
