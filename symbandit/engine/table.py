"""A finite Θ as arrays."""

import jax.numpy as jnp

from symbandit.engine.backend import Array
from symbandit.engine.reach import Reach, over_cells, rows_inside
from symbandit.problem.parts import Table


class LoweredTable:
    """The table, with the arms on the first axis."""

    is_exact = True

    def __init__(self, part: Table) -> None:
        self._axes = part.axes
        self.means, self.payoffs, self.best = (
            table.T.copy() for table in (part.mean_table, part.payoff_table, part.best)
        )
        self.cost = float(self.means.size)

    def reach(self, low: Array, high: Array) -> Reach:
        """The bounds, for open bands from `low` to `high`."""
        return over_cells(rows_inside(self.means, low, high), self.best, self.payoffs, self.payoffs)

    def values(self, theta: Array) -> tuple[Array, Array]:
        """Each arm's mean and utility at points of the table."""
        row = 0
        for x, axis in zip(theta, self._axes, strict=True):
            row = row * len(axis.order) + jnp.asarray(axis.order)[jnp.searchsorted(axis.starts, x)]
        return jnp.asarray(self.means)[:, row], jnp.asarray(self.payoffs)[:, row]
