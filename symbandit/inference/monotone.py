"""Cells of one parameter within which every mean is monotone, and so is bounded by its two ends.

Corners are arrays of one parameter by cells, and values are arrays of arms by cells.
"""

from types import ModuleType
from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, Scalar
from symbandit._jax.forms import Numeric
from symbandit.analysis.enclosure import Enclosure
from symbandit.calculus.arrays import NUMPY, Backend
from symbandit.calculus.boxes import middle
from symbandit.inference.values import Values, values_of
from symbandit.problem.parts import Line

_FAR = 1e100
_ROUND = 8
"""The first cells come in multiples of this, so that one more kink seldom changes their shape."""


class Monotone(Numeric):
    """Bounds one parameter's means on monotone cells. It says nothing of which arm is best."""

    numeric: ClassVar[tuple[str, ...]] = ("values",)

    def __init__(self, values: Values) -> None:
        self.values = values

    def enclose(
        self,
        low: Array,
        high: Array,
        tag: Array,
        weights: Scalar,
        available: Array | None = None,
        backend: Backend = JAX,
    ) -> Enclosure:
        """Bound the means by their values just inside the ends, where a jump or a pole may lie."""
        xp, centre = backend[0], middle(backend[0], low, high)
        points = xp.stack([_inward(xp, low, centre), _inward(xp, high, centre), centre], axis=1)
        first, last, means = xp.moveaxis(self.values(points, backend)[0], 1, 0)
        least, most = xp.minimum(first, last), xp.maximum(first, last)
        least, most = xp.where(least == least, least, -xp.inf), xp.where(most == most, most, xp.inf)
        unused = xp.zeros((4, 0, len(tag)))
        return Enclosure(low, high, centre, means, least, most, *unused, tag)  # type: ignore[call-arg]

    def halve(self, low: Array, high: Array, tag: Array) -> tuple[Array, Array, Array]:
        """Make twice as many cells. One that spans powers of ten is cut at its geometric mean."""
        near, far = jnp.sort(jnp.abs(jnp.stack([low, high])), axis=0)
        is_vast = (jnp.sign(low) == jnp.sign(high)) & (far > 1e3 * near) & jnp.isfinite(far)
        geometric = jnp.sign(low) * jnp.sqrt(near) * jnp.sqrt(far)
        cut = jnp.where(is_vast, geometric, middle(jnp, low, high))
        return jnp.hstack([low, cut]), jnp.hstack([cut, high]), jnp.tile(tag, 2)


def _inward(xp: ModuleType, end: Array, centre: Array) -> Array:
    """A few floats from the end of a cell toward its centre."""
    end = xp.where(xp.isinf(end), xp.sign(end) * xp.maximum(_FAR, abs(centre)), end)
    step = xp.maximum(1e-15 * abs(end), 1e-300)
    return end + xp.clip(centre - end, -step, step)


def padded(cells: np.ndarray, count: int) -> np.ndarray:
    """Rows of a cell's two ends and its tag, filled up to a count with copies of a single point."""
    low, high, tag = cells[0]
    point = middle(np, low, high)
    return np.vstack([cells, np.tile([point, point, tag], (count - len(cells), 1))])


def monotone_cells(part: Line, knots: np.ndarray) -> Enclosure:
    """The part's domain, cut wherever a mean turns or jumps, and at the knots."""
    (domain,) = part.domains
    turns = np.unique(
        [float(x) for curve in part.mean_curves for arc in curve.arcs for x in arc.cell]
    )
    cuts = np.union1d(turns, knots)
    cells = np.c_[cuts[:-1], cuts[1:], np.zeros(len(cuts) - 1)]
    cells = cells[((domain.starts <= cells[:, :1]) & (cells[:, 1:2] <= domain.ends)).any(1)]
    low, high, tag = padded(cells, len(knots) + _ROUND * -(-len(turns) // _ROUND)).T
    with np.errstate(all="ignore"):
        line = Monotone(values_of(part))
        return line.enclose(low[None], high[None], tag.astype(int), 1.0, backend=NUMPY)
