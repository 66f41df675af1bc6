"""Several parameters in any formulas: an outer set by branch and bound.

Interval bounds on a box of θ say whether its means can lie in the bands, and which arms can be best
there; `search.py` halves the boxes. The bands' edges are arrays with one entry for each arm.
"""

from symbandit._jax.backend import Array
from symbandit.analysis.box_region import first_cover
from symbandit.problem.parts import Boxes
from symbandit.sets.covers import BoxCover, cover_of
from symbandit.sets.search import searched
from symbandit.sets.utility_bounds import UtilityBounds


class LoweredBoxes:
    """A fixed cover settles most arms. Boxes that leave one open are halved, up to a budget."""

    is_exact = False
    cost = 1e5

    def __init__(self, part: Boxes) -> None:
        self._part = part
        self._steps = 24 if len(part.params) <= 2 else 96

    def bounds(self, low: Array, high: Array, available: Array | None = None) -> UtilityBounds:
        """The bounds on the utilities, for open bands from `low` to `high`."""
        first, cover = first_cover(self._part), cover_of(self._part)
        assert isinstance(cover, BoxCover)
        if available is not None:
            first = cover.enclose(first.low, first.high, first.axis, 1.0, available)
        return searched(cover, (first, True), (low, high), available, self._steps)
