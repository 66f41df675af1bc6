"""Several parameters in any formulas: an outer set by branch and bound."""

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, Scalar
from symbandit.analysis.box_region import first_cover
from symbandit.analysis.enclosure import Enclosure, encloser
from symbandit.inference.values import Values
from symbandit.problem.parts import Boxes
from symbandit.sets.search import searched
from symbandit.sets.utility_bounds import Reach


class LoweredBoxes:
    """A fixed cover settles most arms. Boxes that leave one open are halved, up to a budget."""

    is_exact = False
    cost = 1e5

    def __init__(self, part: Boxes) -> None:
        self.values = Values(part)
        self._part = part
        self._steps = 24 if len(part.params) <= 2 else 96

    def cover(self, knots: np.ndarray) -> Enclosure:
        """The boxes that refinement starts from."""
        return first_cover(self._part, 7)

    def enclose(
        self, low: Array, high: Array, tag: Array, weights: Scalar, available: Array | None = None
    ) -> Enclosure:
        """Interval bounds on boxes."""
        return encloser(self._part)(JAX, low, high, weights, available)

    def halve(self, low: Array, high: Array, tag: Array) -> tuple[Array, Array, Array]:
        """Twice as many boxes. A box's tag is the axis to cut."""
        return *encloser(self._part).axes.split(jnp, low, high, tag), jnp.tile(tag, 2)

    def reach(self, low: Array, high: Array, available: Array | None = None) -> Reach:
        """The bounds, for open bands from `low` to `high`."""
        first = first_cover(self._part)
        if available is not None:
            first = self.enclose(first.low, first.high, first.axis, 1.0, available)
        return searched(self, (first, True), (low, high), available, self._steps)
