"""Rival formulas as arrays: each answers for itself, and the answers are joined."""

from collections.abc import Sequence
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, Scalar
from symbandit.analysis.box_region import first_cover
from symbandit.analysis.enclosure import Enclosure, encloser
from symbandit.inference.values import Values
from symbandit.problem.parts import Rivals
from symbandit.sets.utility_bounds import Lowered, Reach, united


class LoweredRivals:
    """A cell is a box of one rival's parameters, with that rival's number in the first row."""

    is_exact = False

    def __init__(self, part: Rivals, rivals: Sequence[Lowered]) -> None:
        self._part, self.rivals, self.values = part, rivals, Values(part)
        self.cost = sum(rival.cost for rival in rivals)

    def reach(self, low: Array, high: Array, available: Array | None = None) -> Reach:
        """The bounds, for open bands from `low` to `high`."""
        found = (rival.reach(low, high, available) for rival in self.rivals)
        return united(Reach(*map(jnp.stack, zip(*found, strict=True))))

    def _embedded(self, xp: ModuleType, i: int, cells: Enclosure) -> Enclosure:
        low, high, centre = (self._part.embedded(xp, i, points) for points in cells[:3])
        axis = xp.asarray(self._part.rivals[i].params)[cells.axis]
        return cells._replace(low=low, high=high, centre=centre, axis=axis)

    def cover(self, knots: np.ndarray) -> Enclosure:
        """The boxes that refinement starts from."""
        found = [self._embedded(np, i, first_cover(x, 6)) for i, x in enumerate(self._part.rivals)]
        cells = Enclosure(*(np.concatenate(field, -1) for field in zip(*found, strict=True)))
        distinct = np.unique(np.vstack(cells[:2]), axis=1, return_index=True)[1]
        return Enclosure(*(field[..., distinct] for field in cells))

    def enclose(
        self, low: Array, high: Array, tag: Array, weights: Scalar, available: Array | None = None
    ) -> Enclosure:
        """Interval bounds on boxes."""
        found, number = [], low[0].astype(int)
        for i, rival in enumerate(self._part.rivals):
            rows = np.array(rival.params)
            own = encloser(rival)(JAX, low[rows], high[rows], weights, available)
            found.append(self._embedded(jnp, i, own))
        cells: Enclosure = jax.tree.map(lambda *x: jnp.choose(number, x, mode="clip"), *found)
        return cells._replace(low=low, high=high)

    def halve(self, low: Array, high: Array, tag: Array) -> tuple[Array, Array, Array]:
        """Twice as many boxes. A point's copy is moved off its rival's number, to have no mass."""
        is_copy = jnp.r_[np.zeros(len(tag), bool), (low == high).all(0)]
        halves = self._part.axes.split(jnp, low, high, tag)
        low, high = (jnp.asarray(x).at[0].max(is_copy * (x[0] // 1 + 0.25)) for x in halves)
        return low, high, jnp.tile(tag, 2)
