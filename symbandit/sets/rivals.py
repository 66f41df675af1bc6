"""Rival formulas against bands: each rival answers for itself, and the answers are joined."""

from collections.abc import Sequence

import jax.numpy as jnp

from symbandit._jax.backend import Array
from symbandit.sets.utility_bounds import Lowered, Reach, united


class LoweredRivals:
    """The union of the rivals' own sets."""

    is_exact = False

    def __init__(self, rivals: Sequence[Lowered]) -> None:
        self._rivals, self.cost = rivals, sum(rival.cost for rival in rivals)

    def reach(self, low: Array, high: Array, available: Array | None = None) -> Reach:
        """The bounds, for open bands from `low` to `high`."""
        by_rival = (rival.reach(low, high, available) for rival in self._rivals)
        return united(Reach(*map(jnp.stack, zip(*by_rival, strict=True))))
