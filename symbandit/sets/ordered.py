"""Arms whose means are bounded by their differences: the bands are passed along shortest paths.

    highest_j = min_i (high_i + d_ij),   lowest_i = max_j (low_j − d_ij)

d_ij is the most by which the constraints let arm j's mean exceed arm i's. These extents are arrays
of the constraints' pieces by arms.
"""

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import Array
from symbandit.problem.orders import extent
from symbandit.problem.parts import Ordered
from symbandit.sets.boxes import LoweredBoxes
from symbandit.sets.utility_bounds import UtilityBounds


class LoweredOrdered(LoweredBoxes):
    """An arm can be best if its highest mean reaches the lowest of every other."""

    is_exact = True

    def __init__(self, part: Ordered) -> None:
        super().__init__(part)
        self._form = part.differences
        self.cost = float(self._form.reach.size)

    def bounds(self, low: Array, high: Array, available: Array | None = None) -> UtilityBounds:
        """The bounds on the utilities, for open bands from `low` to `high`."""
        form = self._form
        is_in = np.ones(len(form.low), bool) if available is None else available
        low, high = jnp.maximum(low + form.hair, form.low), jnp.minimum(high - form.hair, form.high)
        lowest, highest = extent(jnp, form.reach, low, high)
        is_alive = (lowest <= highest + form.hair / 100).all(1, keepdims=True)
        floor = jnp.where(is_in, lowest, -jnp.inf).max(1, keepdims=True)
        is_held_below = ((form.reach < -form.hair / 100) & is_in[:, None]).any(1)
        wins = is_alive & is_in & ~is_held_below & (highest >= floor - form.hair / 100)
        return UtilityBounds(
            jnp.any(wins, 0),
            jnp.where(is_alive, highest, -jnp.inf).max(0),
            jnp.where(wins, highest, -jnp.inf).max(0),
            jnp.where(is_alive, floor, jnp.inf).min(),
        )
