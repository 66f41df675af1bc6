"""Rival formulas against bands: each rival answers for itself, and the answers are joined."""

from collections.abc import Sequence

import jax.numpy as jnp

from symbandit._jax.backend import Array
from symbandit.sets.utility_bounds import Lowered, UtilityBounds, united


class LoweredRivals:
    """The union of the rivals' own sets."""

    is_exact = False

    def __init__(self, rivals: Sequence[Lowered]) -> None:
        self._rivals, self.cost = rivals, sum(rival.cost for rival in rivals)

    def bounds(self, low: Array, high: Array, available: Array | None = None) -> UtilityBounds:
        """The bounds on the utilities, for open bands from `low` to `high`."""
        by_rival = (rival.bounds(low, high, available) for rival in self._rivals)
        return united(UtilityBounds(*map(jnp.stack, zip(*by_rival, strict=True))))
