"""A finite Θ as arrays.

A row of the table is in the set if low_k < μ_k(θ) < high_k for every arm k. Means and utilities are
arrays of arms by rows.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit.problem.parts import Table
from symbandit.sets.covers import first_cells
from symbandit.sets.utility_bounds import UtilityBounds, over_cells, rows_inside

_MANY_ROWS = 256


class LoweredTable:
    """The table, with the arms on the first axis."""

    is_exact = True

    def __init__(self, part: Table) -> None:
        self._rows = first_cells(part)
        self.means = np.asarray(self._rows.means)
        self.cost = float(self.means.size)

    def bounds(self, low: Array, high: Array, available: Array | None = None) -> UtilityBounds:
        """The bounds on the utilities, for open bands from `low` to `high`."""
        is_large = self.means.shape[1] >= _MANY_ROWS
        is_met = self._inside_by_rank(low, high) if is_large else rows_inside(self.means, low, high)
        cells = self._rows.among(jnp, available)
        return over_cells(is_met, cells.possible, cells.payoffs, cells.payoffs)

    def _inside_by_rank(self, low: Array, high: Array) -> Array:
        """Marks the rows inside all bands by their ranks, which compare faster than floats."""
        ranks = self.means.argsort(1).argsort(1).astype(np.min_scalar_type(self.means.shape[1]))
        first, stop = (
            jax.vmap(partial(jnp.searchsorted, side=side))(np.sort(self.means), edge).astype(
                ranks.dtype
            )[:, None]
            for edge, side in ((low, "right"), (high, "left"))
        )
        return ((first <= ranks) & (ranks < stop)).all(0)
