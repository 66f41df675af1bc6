"""A smooth random curve along the arms' settings, as a few normal features.

    k(r) = (1 + √3·r/ℓ)·exp(−√3·r/ℓ)

This is Matérn's kernel of order 3/2. The distance r is in shares of the range of each setting of
the mean, and ℓ is 0.3. The features are Nyström's, on some anchors that are spread over the arms.
What they leave out joins the arm's own noise (Snelson and Ghahramani, 2006). Loadings are arrays of
arms by features.
"""

import numpy as np

from symbandit._jax.backend import Array
from symbandit._jax.forms import Numeric
from symbandit.calculus.arrays import Backend
from symbandit.data.places import distances, in_ranges, spread_out
from symbandit.problem.problem import Problem

LENGTH, OWN_NOISE = 0.3, 0.1
_ANCHORS = 20, 40
"""The most anchors along one setting, and along several."""


class Kernel(Numeric):
    """The covariance of the curve. Each segment has a curve of its own.

    Attributes:
        is_on: By segment and arm, marks the cells that lie on the curve. They have settings, and
            are of one part, so that the parts stay independent.
        is_all_on: Whether that is every cell.
    """

    numeric = "is_on", "_places", "_anchors"

    def __init__(self, problem: Problem) -> None:
        cells = problem.cells
        axes = {name for shared in problem.shared for name in shared.axes(cells)}
        self._places = cells.places[:, [name in axes or not axes for name in cells.settings]]
        has_place, part_of = cells.has_place, np.empty(cells.shape, int)
        for number, part in enumerate(problem.parts):
            part_of.flat[[*part.arms]] = number
        main_parts = [np.bincount(row[has_place]).argmax() for row in part_of]
        self.is_on = has_place & (part_of == np.array(main_parts)[:, None])
        self.is_all_on = bool(self.is_on.all())
        count = min(_ANCHORS[self._places.shape[1] > 1], has_place.sum())
        shares = in_ranges(np, self._places, has_place)
        self._anchors = spread_out(np, shares, has_place, has_place.argmax(), count)

    @classmethod
    def of(cls, problem: Problem) -> "Kernel | None":
        """The kernel; None if no two arms have settings, or if constraints chain the means."""
        has_curve = problem.cells.has_place.sum() > 1
        is_chained = any(part.differences for part in problem.separate_models)
        return cls(problem) if has_curve and not is_chained else None

    def loadings(self, backend: Backend, is_counted: Array) -> tuple[Array, Array]:
        """Each arm's loadings, and the standard deviation of its own noise.

        The ranges are those of the cells that are counted.
        """
        xp = backend[0]
        shares = in_ranges(xp, xp.asarray(self._places), (self.is_on & is_counted).any(0))
        scaled = 3**0.5 / LENGTH * distances(xp, shares, shares[self._anchors])
        to_anchors = (1 + scaled) * xp.exp(-scaled)
        root = xp.linalg.cholesky(to_anchors[self._anchors] + 1e-6 * np.eye(len(self._anchors)))
        loadings = xp.linalg.solve(root, to_anchors.T).T
        return loadings, xp.sqrt(OWN_NOISE**2 + xp.maximum(1 - (loadings**2).sum(1), 0))
