"""A part's Θ covered by cells, with bounds of the means and utilities on each.

Likelihood sets, the verdict and the best fit search these covers. They take the settings as data,
so they compile nothing for another price. Cells are on the last axis of every array.
"""

from functools import cache, lru_cache
from itertools import pairwise
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, Scalar
from symbandit._jax.forms import Numeric
from symbandit.analysis.atlas import Chart, atlas
from symbandit.analysis.box_region import first_cover
from symbandit.analysis.enclosure import Enclosure, encloser
from symbandit.calculus.arrays import NUMPY, Backend
from symbandit.calculus.boxes import middle
from symbandit.inference.monotone import Monotone, padded
from symbandit.inference.values import values_of
from symbandit.problem.parts import Boxes, Line, Part, Rivals, Table

_SPARE_CHARTS = 32


def _stands_out(charts: list[Chart], i: int) -> bool:
    """Whether a point tells more than its neighbours. Bands are open, so most do not."""
    point = charts[i]
    x = point.cell.low
    covered: set[int] = set()
    for other in charts[max(i - 1, 0) : i + 2]:
        if not other.cell.is_point and any(map(x.same, other.cell)):
            pairs = zip(point.means + point.payoffs, other.means + other.payoffs, strict=True)
            if all(a.expr == b.expr or a.at(x).same(b.at(x)) for a, b in pairs):
                covered |= other.best
    return not point.best <= covered


@lru_cache(maxsize=256)
def charts_of(part: Line) -> tuple[list[Chart], list[Chart]]:
    """The open cells of the atlas, and those of its points at which something jumps or touches."""
    charts = [*atlas(part).charts]
    points = [x for i, x in enumerate(charts) if x.cell.is_point and _stands_out(charts, i)]
    return [chart for chart in charts if not chart.cell.is_point], points


class LineCover(Monotone):
    """One parameter. A cell's tag is its chart, in which the best arms stay and all are monotone.

    The charts are repeated up to a round number, so that other settings seldom change the shapes.
    """

    numeric = "values", "_ends", "_limits", "_best"

    def __init__(self, part: Line) -> None:
        super().__init__(values_of(part))
        charts, arms = [x for kind in charts_of(part) for x in kind], range(len(part.arms))
        count = 1 << (max(len(charts), min(len(arms), _SPARE_CHARTS), 4) - 1).bit_length()
        order = np.arange(count) % len(charts)
        limit = cache(lambda arc, x: float(arc.at(x)))  # charts share arcs and ends
        limits = [
            [[[limit(arc, x) for arc in arcs] for arcs in (c.means, c.payoffs)] for x in c.cell]
            for c in charts
        ]
        self._ends = np.array([[*map(float, chart.cell)] for chart in charts])[order].T
        # The limits are by end, quantity, arm and chart.
        self._limits = np.moveaxis(np.array(limits)[order], 0, -1)
        self._best = np.array([[k in chart.best for k in arms] for chart in charts])[order].T

    def first(self, part: Line, knots: np.ndarray) -> Enclosure:
        """The cells that refinement starts from: the charts, cut also at the knots."""
        cells = []
        for tag in range(sum(map(len, charts_of(part)))):
            low, high = self._ends[:, tag]
            cuts = [low, *np.unique(knots[(low < knots) & (knots < high)]), high]
            cells += [(start, end, tag) for start, end in pairwise(cuts)]
        lows, highs, tags = padded(np.array(cells), self._ends.shape[1] + len(knots)).T
        with np.errstate(all="ignore"):
            return self.enclose(lows[None], highs[None], tags.astype(int), 1.0, backend=NUMPY)

    def enclose(
        self,
        low: Array,
        high: Array,
        tag: Array,
        weights: Scalar,
        available: Array | None = None,
        backend: Backend = JAX,
    ) -> Enclosure:
        """Exact bounds, from the values at a cell's ends or the limits at its chart's."""
        xp, centre = backend[0], middle(backend[0], low, high)
        inner = xp.stack(self.values(xp.stack([low, high, centre], axis=1), backend))
        is_end = xp.concatenate([low, high]) == xp.asarray(self._ends)[:, tag]
        first, last = (
            xp.where(is_end[i], xp.asarray(self._limits[i])[..., tag], inner[:, :, i])
            for i in (0, 1)
        )
        least, most = xp.fmin(first, last), xp.fmax(first, last)
        values = xp.where((low == high) | xp.isnan(inner[:, :, 2]), first, inner[:, :, 2])
        means, payoffs = ((values[i], least[i], most[i]) for i in (0, 1))
        best = xp.asarray(self._best)[:, tag]
        return Enclosure(low, high, centre, *means, *payoffs, best, tag).among(xp, available)


class TableCover(Numeric):
    """A finite Θ. Every row is a cell of its own, which cannot be halved."""

    numeric = ("values",)

    def __init__(self, part: Table) -> None:
        self.values = values_of(part)

    def first(self, part: Table, knots: np.ndarray) -> Enclosure:
        """The table's rows, each as a cell that is a single point."""
        tables = part.points, part.mean_table, part.payoff_table
        thrice = (x for x in (table.T.copy() for table in tables) for _ in range(3))
        return Enclosure(*thrice, part.best.T.copy(), np.zeros(len(part.best), int))  # type: ignore[call-arg]


class BoxCover(Numeric):
    """Several parameters, by interval bounds. A box's tag is the axis along which to cut it."""

    numeric = "values", "_encloser"

    def __init__(self, part: Boxes) -> None:
        self.values, self._encloser = values_of(part), encloser(part)

    def first(self, part: Boxes, knots: np.ndarray) -> Enclosure:
        """The boxes that refinement starts from."""
        return first_cover(part, 7)

    def enclose(
        self, low: Array, high: Array, tag: Array, weights: Scalar, available: Array | None = None
    ) -> Enclosure:
        """Interval bounds on boxes."""
        return self._encloser(JAX, low, high, weights, available)

    def halve(self, low: Array, high: Array, tag: Array) -> tuple[Array, Array, Array]:
        """Make twice as many boxes."""
        return *self._encloser.axes.split(jnp, low, high, tag), jnp.tile(tag, 2)


class RivalCover(Numeric):
    """Rival formulas. A cell is a box of one rival's parameters, led by that rival's number."""

    numeric = "values", "_enclosers"

    def __init__(self, part: Rivals) -> None:
        self.values, self._enclosers = values_of(part), [*map(encloser, part.rivals)]
        self._layout, self._axes = part.layout, part.box

    def _embedded(self, xp: ModuleType, rival: int, cells: Enclosure) -> Enclosure:
        corners = cells.low, cells.high, cells.centre
        low, high, centre = (self._layout.embedded(xp, rival, points) for points in corners)
        axis = xp.asarray(self._layout.rows[rival])[cells.axis]
        return cells._replace(low=low, high=high, centre=centre, axis=axis)

    def first(self, part: Rivals, knots: np.ndarray) -> Enclosure:
        """The boxes that refinement starts from."""
        by_rival = [self._embedded(np, i, first_cover(x, 6)) for i, x in enumerate(part.rivals)]
        cells = Enclosure(*(np.concatenate(field, -1) for field in zip(*by_rival, strict=True)))
        distinct = np.unique(np.vstack([cells.low, cells.high]), axis=1, return_index=True)[1]
        return Enclosure(*(field[..., distinct] for field in cells))

    def enclose(
        self, low: Array, high: Array, tag: Array, weights: Scalar, available: Array | None = None
    ) -> Enclosure:
        """Interval bounds on boxes."""
        by_rival, number = [], low[0].astype(int)
        for i, rows in enumerate(map(np.array, self._layout.rows)):
            bounds = self._enclosers[i](JAX, low[rows], high[rows], weights, available)
            by_rival.append(self._embedded(jnp, i, bounds))
        cells: Enclosure = jax.tree.map(lambda *x: jnp.choose(number, x, mode="clip"), *by_rival)
        return cells._replace(low=low, high=high)

    def halve(self, low: Array, high: Array, tag: Array) -> tuple[Array, Array, Array]:
        """Make twice as many boxes. A point's copy leaves its rival's number, to have no mass."""
        is_copy = jnp.r_[np.zeros(len(tag), bool), (low == high).all(0)]
        halves = self._axes.split(jnp, low, high, tag)
        low, high = (jnp.asarray(x).at[0].max(is_copy * (x[0] // 1 + 0.25)) for x in halves)
        return low, high, jnp.tile(tag, 2)


Cover = LineCover | TableCover | BoxCover | RivalCover


@lru_cache(maxsize=256)
def cover_of(part: Part) -> Cover:
    """The cover that suits a part."""
    if isinstance(part, Line):
        return LineCover(part)
    if isinstance(part, Table):
        return TableCover(part)
    assert isinstance(part, Boxes)
    return RivalCover(part) if isinstance(part, Rivals) else BoxCover(part)


def first_cells(part: Part, knots: np.ndarray | None = None) -> Enclosure:
    """The cells that a search starts from. One parameter is cut at the knots.

    Without any, the cuts assume no prior: they are even, or by powers of ten on an endless range.
    """
    if knots is None:
        low, high, powers = part.box.low[0], part.box.high[0], 10.0 ** np.arange(-1, 12)
        knots = (
            np.linspace(low, high, 33)[1:-1] if high - low < np.inf else np.r_[0, powers, -powers]
        )
    return cover_of(part).first(part, knots)  # type: ignore[arg-type]
