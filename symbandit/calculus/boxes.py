"""Boxes in a product of domains: their centres and halves, for NumPy and JAX alike.

The corners `low` and `high`, and the centres, have the shape (parameters, boxes). A domain may
have holes, so a centre or a cut that falls into one moves to its edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from symbandit.calculus.arrays import Array


def middle(xp: ModuleType, low: Array, high: Array) -> Array:
    """The midpoint; on an endless range, a point about twice as far out as its finite end."""
    has_low, has_high = xp.isfinite(low), xp.isfinite(high)
    a, b = xp.where(has_low, low, 0.0), xp.where(has_high, high, 0.0)
    return xp.where(
        has_low == has_high, a / 2 + b / 2, xp.where(has_low, a + 1 + abs(a), b - 1 - abs(b))
    )


@dataclass(eq=False)
class Axes:
    """For each parameter, the sorted starts and ends of its closed ranges, which may be points.

    A set of boxes is two arrays, `low` and `high`, with the parameters on their first axis.
    """

    ranges: Sequence[tuple[np.ndarray, np.ndarray]]

    def __post_init__(self) -> None:
        ranges = self.ranges
        self.low = np.array([starts[0] for starts, _ in ranges])
        self.high = np.array([ends[-1] for _, ends in ranges])
        self.is_discrete = np.array([(starts == ends).all() for starts, ends in ranges])

    def below(self, xp: ModuleType, points: Array) -> Array:
        """The nearest point of the domain that is not above each point, or else its lowest."""
        rows = []
        for x, (starts, ends) in zip(points, self.ranges, strict=True):
            i = (
                xp.maximum(xp.searchsorted(starts, x, side="right") - 1, 0)
                if len(starts) > 1
                else 0
            )
            rows.append(xp.clip(x, starts[0], xp.asarray(ends)[i]))
        return xp.stack(rows)

    def _above(self, xp: ModuleType, points: Array) -> Array:
        rows = []
        for x, (starts, ends) in zip(points, self.ranges, strict=True):
            i = (
                xp.minimum(xp.searchsorted(ends, x, side="right"), len(ends) - 1)
                if len(ends) > 1
                else 0
            )
            rows.append(xp.maximum(x, xp.asarray(starts)[i]))
        return xp.stack(rows)

    def centre(self, xp: ModuleType, low: Array, high: Array) -> Array:
        """A point of the domain in each box."""
        return self.below(xp, middle(xp, low, high))

    def split(self, xp: ModuleType, low: Array, high: Array, axis: Array) -> tuple[Array, Array]:
        """Each box halved along its `axis`: all the lower halves, then all the upper."""
        cut = middle(xp, low, high)
        chosen = xp.arange(len(self.ranges))[:, None] == axis
        lower_top = xp.where(chosen, self.below(xp, cut), high)
        upper_bottom = xp.where(chosen, xp.minimum(self._above(xp, cut), high), low)
        return xp.concatenate([low, upper_bottom], 1), xp.concatenate([lower_top, high], 1)
