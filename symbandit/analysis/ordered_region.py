"""Regions of arms whose means are bounded by their differences: shortest paths decide them.

In each piece of the constraints, μ_j <= μ_i + reach[i, j]. With each mean between `low` and `high`,
μ_j then fills the interval from max_i (low_i - reach[j, i]) to min_i (high_i + reach[i, j]). That
arm k is best adds the bounds μ_j <= μ_k, which shorten the paths through k.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from symbandit.analysis.constrained import Constrained, place_at, rounded
from symbandit.analysis.region import NOWHERE, Distance, Place
from symbandit.calculus.cells import Stretch, merged
from symbandit.calculus.real import Real
from symbandit.problem.orders import extent
from symbandit.problem.parts import Ordered


class _Extents(NamedTuple):
    """The pieces of a region that are not empty.

    Attributes:
        reach: The bounds on the differences, in the shape (pieces, arms, arms).
        lowest: Each arm's least mean, in the shape (pieces, arms).
        highest: Each arm's greatest mean, in the same shape.
    """

    reach: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray


@dataclass(frozen=True)
class OrderedRegion(Constrained):
    """A region in each of whose pieces every mean fills an interval. The work is in floats."""

    part: Ordered

    def _inner(self, values: Stretch) -> tuple[float, float]:
        """The ends of a stretch, each moved inward if it is left out."""
        hair = self.part.differences.hair
        return (
            float(values.low) + hair * (not values.has_low),
            float(values.high) - hair * (not values.has_high),
        )

    @cached_property
    def _pieces(self) -> _Extents:
        """The pieces of the constraints in which the region has a point."""
        form = self.part.differences
        reach, low, high = form.reach, form.low.copy(), form.high.copy()
        for k, band in self.bands.items():
            floor, ceiling = self._inner(band)
            low[k], high[k] = max(low[k], floor), min(high[k], ceiling)
        floor, ceiling = self._inner(self.top)
        high[self.available] = np.minimum(high[self.available], ceiling)
        if self.best is not None:
            k = self.best
            low[k] = max(low[k], floor)
            onward = np.minimum(reach[:, k], reach[:, self.available].min(1))
            is_feasible = onward[:, k] > -form.hair / 100
            reach = np.minimum(reach, reach[:, :, k, None] + onward[:, None])[is_feasible]
        lowest, highest = map(np.asarray, extent(np, reach, low, high))
        is_feasible = (lowest <= highest + form.hair / 100).all(1)
        highest = np.maximum(lowest, highest)
        return _Extents(reach[is_feasible], lowest[is_feasible], highest[is_feasible])

    def _number(self, x: float, side: int = 0) -> Real:
        """A float as a Real: exact if its fraction can be told, else rounded toward `side`."""
        for end, inner in zip((self.top.low, self.top.high), self._inner(self.top), strict=True):
            if x == inner:
                return end
        form = self.part.differences
        exact = form.exact(x)
        # The edge of a band may lie near a fraction by chance.
        if exact is None or (self.bands and abs(float(exact) - x) > 2 * form.hair):
            return rounded(x + side * 1e-14 * abs(x))
        return Real.of(exact)

    def _place(self, piece: int, wish: float, arm: int = 0) -> Place:
        """A point whose means are about as near to the `wish` as they can be, the arm's nearest."""
        reach, low, high = (by_piece[piece] for by_piece in self._pieces)
        fixed = np.clip(wish, low[arm], high[arm])
        low, high = np.maximum(low, fixed - reach[:, arm]), np.minimum(high, fixed + reach[arm])
        point = np.zeros(len(low))
        point[self.part.differences.params] = (np.clip(wish, low, high) - reach).max(1)
        return place_at(point)

    def is_empty(self) -> bool:
        return not len(self._pieces.reach)

    def tops(self) -> Stretch:
        lowest = self._pieces.lowest[:, self.available].max(1)
        highest = self._pieces.highest[:, self.available].max(1)
        return self._tops(self._number(lowest.min(), -1), self._number(highest.max(), 1))

    def values(self, arm: int) -> list[Stretch]:
        lowest, highest = self._pieces.lowest[:, arm], self._pieces.highest[:, arm]
        ends = np.unique([lowest, highest], axis=1).T.tolist()
        intervals = (Stretch(self._number(a, -1), self._number(b, 1), True, True) for a, b in ends)
        return merged(intervals)

    def nearest(self, arm: int, level: Real) -> Distance:
        if self.is_empty():
            return NOWHERE
        reached = np.clip(float(level), self._pieces.lowest[:, arm], self._pieces.highest[:, arm])
        piece = int(abs(reached - float(level)).argmin())
        is_met = abs(reached[piece] - float(level)) < 1000 * self.part.differences.hair
        distance = Real.of(0) if is_met else level.distance(self._number(reached[piece]))
        return Distance(distance, distance, self._place(piece, float(level), arm))

    def some_place(self) -> Place | None:
        return None if self.is_empty() else self._place(0, 0.0)

    def is_exact(self) -> bool:
        return True
