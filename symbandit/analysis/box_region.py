"""Regions of several parameters in any formulas, bounded by branch and bound.

To minimise a score over a region, the boxes with the lowest bounds are halved first. A box is
dropped once it surely misses the region, or cannot improve on the best centre seen so far. Arrays
have the boxes on their last axis, as in an `Enclosure`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from symbandit.analysis.constrained import Constrained, place_at, rounded
from symbandit.analysis.enclosure import Enclosure, encloser
from symbandit.analysis.images import Image, images
from symbandit.analysis.region import Distance, Place
from symbandit.calculus.arrays import NUMPY, Array
from symbandit.calculus.cells import Stretch
from symbandit.calculus.real import Real
from symbandit.notes import Kind, Note
from symbandit.problem.parts import Boxes

_STEPS = 120
_AT_ONCE = 512
_CLOSE = 1e-6
RESOLUTION = Note(
    Kind.RESOLUTION,
    "An outer set by interval bounds: boxes are halved until a point or a proof settles each "
    f"arm. The resolution is at most {_STEPS} halvings and {2 * _STEPS * _AT_ONCE:,} boxes an arm; "
    "an arm that is still open then is kept.",
)

Score = Callable[[Enclosure], tuple[Array, Array]]
"""A lower bound of some quantity on each box, and its value at the centre."""


class LeastScore(NamedTuple):
    """A least score, which lies between `low` and `high`, and a point where it is `high`."""

    low: float
    high: float
    point: np.ndarray | None


@lru_cache(maxsize=64)
def first_cover(part: Boxes, halvings: int = 10) -> Enclosure:
    """The boxes from which a search starts."""
    with np.errstate(all="ignore"):
        return encloser(part).even(NUMPY, halvings)


@dataclass(frozen=True)
class BoxRegion(Constrained):
    """An outer set: a box is given up only when bounds prove that it holds no point."""

    def _status(self, boxes: Enclosure) -> tuple[np.ndarray, np.ndarray]:
        """Which boxes may meet the region, and which have their centre in it."""
        low, high = self.limits()[..., None]
        floor, ceiling, top = float(self.top.low), float(self.top.high), boxes.payoffs.max(0)
        may = ((low <= boxes.mean_high) & (boxes.mean_low <= high) & (low < high)).all(0)
        may &= (boxes.payoff_low.max(0) <= ceiling) & (boxes.payoff_high.max(0) >= floor)
        does = (
            ((low < boxes.means) & (boxes.means < high)).all(0) & (floor <= top) & (top <= ceiling)
        )
        if self.best is not None:
            may &= boxes.possible[self.best] & (boxes.payoff_high[self.best] >= floor)
            does &= boxes.payoffs[self.best] == top
        return may, does

    def least(self, score: Score) -> LeastScore:
        """Bounds of the least score over the region, and a point where the upper one is taken."""
        enclose, boxes = encloser(self.part), first_cover(self.part)
        weights = 1 / np.maximum(np.diff(self.limits(), axis=0)[0], 1e-300)
        weights = weights + 0.1 * weights.max() + 1e-300
        incumbent, point, settled = np.inf, None, np.inf
        # A column for each open box: its bound, its axis, its low corner and its high corner.
        waiting = np.zeros((2 * len(self.part.params) + 2, 0))
        with np.errstate(all="ignore"):
            if not self.available.all():
                boxes = enclose(NUMPY, boxes.low, boxes.high, 1.0, self.available)
            for _ in range(_STEPS):
                (may, does), (bound, value) = self._status(boxes), score(boxes)
                value = np.where(does, value, np.inf)
                if value.min() < incumbent:
                    incumbent, point = value.min(), np.asarray(boxes.centre[:, value.argmin()])
                fresh = np.vstack([bound, boxes.axis, boxes.low, boxes.high])
                waiting = np.hstack([waiting, fresh[:, may]])
                is_open = waiting[0] < incumbent - _CLOSE * min(max(abs(incumbent), 1e-3), 1e300)
                settled = min(settled, waiting[0, ~is_open].min(initial=np.inf))
                waiting = waiting[:, is_open]
                if not waiting.size:
                    break
                waiting = waiting[:, np.argsort(waiting[0], kind="stable")]
                chosen, waiting = waiting[:, :_AT_ONCE], waiting[:, _AT_ONCE:]
                low, high = np.split(chosen[2:], 2)
                halves = enclose.axes.split(np, low, high, chosen[1])
                boxes = enclose(NUMPY, *halves, weights / weights.max(), self.available)
                unseen = chosen[0].min()
            else:
                settled = min(settled, unseen)
        lowest = min(settled, incumbent, waiting[0].min(initial=np.inf))
        return LeastScore(lowest, incumbent, point)

    @cached_property
    def _search(self) -> LeastScore:
        return self.least(lambda boxes: (np.zeros(len(boxes.axis)),) * 2)

    def is_empty(self) -> bool:
        return self._search.low == np.inf

    def tops(self) -> Stretch:
        low = self.least(lambda b: (b.payoff_low.max(0), b.payoffs.max(0))).low
        high = -self.least(lambda b: (-b.payoff_high.max(0), -b.payoffs.max(0))).low
        return Stretch(rounded(low), rounded(high), True, True)

    @cached_property
    def images(self) -> list[Image]:
        """The enclosure of each arm's means."""
        enclose, boxes = encloser(self.part), first_cover(self.part)
        available = None if self.available.all() else self.available
        with np.errstate(all="ignore"):
            return images(
                enclose,
                enclose(NUMPY, boxes.low, boxes.high, 1.0, available),
                self._status,
                available,
            )

    def values(self, arm: int) -> list[Stretch]:
        outward = self.images[arm].intervals + 1e-14 * abs(self.images[arm].intervals) * [-1, 1]
        return [Stretch(rounded(low), rounded(high), True, True) for low, high in outward]

    def nearest(self, arm: int, level: Real) -> Distance:
        y = float(level)

        def away(boxes: Enclosure) -> tuple[Array, Array]:
            bound = abs(np.clip(y, boxes.mean_low[arm], boxes.mean_high[arm]) - y)
            value = abs(boxes.means[arm] - y)
            # Among boxes that all reach the level, those whose centre is nearest go first.
            return np.where(bound > 0, bound, -1e-300 / (1 + value)), value

        low, high, point = self.least(away)
        return Distance(
            rounded(max(low, 0)), rounded(high), None if point is None else place_at(point)
        )

    def some_place(self) -> Place | None:
        return None if (point := self._search.point) is None else place_at(point)

    def is_exact(self) -> bool:
        return False

    def notes(self) -> list[Note]:
        if self.is_empty() or self.some_place():
            return []
        arms = () if self.best is None else (self.part.names[self.best],)
        subject = "{arms} can be best" if arms else "the set is not empty"
        wording = (
            f"Undecided at the resolution of the boxes: whether {subject}. It is taken to be so."
        )
        return [Note(Kind.UNDECIDED, wording, arms)]
