"""A finite Θ as arrays."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit.analysis.enclosure import Enclosure
from symbandit.problem.parts import Table
from symbandit.sets.utility_bounds import Reach, over_cells, rows_inside

_MANY_ROWS = 256


class LoweredTable:
    """The table, with the arms on the first axis."""

    is_exact = True

    def __init__(self, part: Table) -> None:
        self._axes = [(axis.order.copy(), axis.starts.copy()) for axis in part.axes]
        self._points, self._kept = part.points.T, part.kept if part.constraint else None
        self.means, self.payoffs, self.best = (
            table.T.copy() for table in (part.mean_table, part.payoff_table, part.best)
        )
        self.cost = float(self.means.size)

    def cover(self, knots: np.ndarray) -> Enclosure:
        """Every row as a cell of its own."""
        thrice = (x for x in (self._points, self.means, self.payoffs) for _ in range(3))
        return Enclosure(*thrice, self.best, np.zeros(self.best.shape[1], int))  # type: ignore[call-arg]

    def reach(self, low: Array, high: Array, available: Array | None = None) -> Reach:
        """The bounds, for open bands from `low` to `high`."""
        is_large = self.means.shape[1] >= _MANY_ROWS
        is_met = self._inside_by_rank(low, high) if is_large else rows_inside(self.means, low, high)
        cells = self.cover(np.zeros(0)).among(jnp, available)
        return over_cells(is_met, cells.possible, cells.payoffs, cells.payoffs)

    def _inside_by_rank(self, low: Array, high: Array) -> Array:
        """A band is a range of ranks, and small integers compare faster than floats."""
        ranks = self.means.argsort(1).argsort(1).astype(np.min_scalar_type(self.means.shape[1]))
        first, stop = (
            jax.vmap(partial(jnp.searchsorted, side=side))(np.sort(self.means), edge).astype(
                ranks.dtype
            )[:, None]
            for edge, side in ((low, "right"), (high, "left"))
        )
        return ((first <= ranks) & (ranks < stop)).all(0)

    def values(self, theta: Array) -> tuple[Array, Array]:
        """Each arm's mean and utility at points of the table."""
        row: Array | int = 0
        for x, (order, values) in zip(theta, self._axes, strict=True):
            row = row * len(order) + jnp.asarray(order)[jnp.searchsorted(values, x)]
        row = row if self._kept is None else jnp.searchsorted(self._kept, row)
        return jnp.asarray(self.means)[:, row], jnp.asarray(self.payoffs)[:, row]
