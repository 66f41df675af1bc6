"""One continuous parameter as arrays: a band meets each monotone arc in one interval.

Within a chart of the atlas, the θ that all bands allow therefore run from the largest of those
intervals' starts to the smallest of their stops, and the utilities are extreme at these two ends.
The bands' edges are arrays by arm; utilities and the mask of best arms are arms by charts.
"""

from collections.abc import Sequence
from operator import attrgetter

import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array
from symbandit.calculus.core import X
from symbandit.calculus.curve import Arc
from symbandit.calculus.stack import Stack, take
from symbandit.problem.parts import Line
from symbandit.sets.covers import LineCover, charts_of, cover_of
from symbandit.sets.inverse import Inverse
from symbandit.sets.search import searched
from symbandit.sets.utility_bounds import UtilityBounds, over_cells, rows_inside

_SEARCH_STEPS = 96


class LoweredLine:
    """The charts of the atlas, with each arc's inverse."""

    is_exact = True

    def __init__(self, part: Line) -> None:
        self._part, (self.spans, self.points) = part, charts_of(part)
        arms = range(len(part.arms))
        self.best = np.array(
            [[k in chart.best for chart in self.spans + self.points] for k in arms]
        )
        self.ends = np.array([[*map(float, chart.cell)] for chart in self.spans]).T
        self.point_means, self.point_payoffs = (
            np.array([[float(arcs(c)[k].at(c.cell.low)) for c in self.points] for k in arms])
            for arcs in map(attrgetter, ("means", "payoffs"))
        )

        owners = {arc: k for chart in self.spans for k, arc in enumerate(chart.means)}
        self._moving = [arc for arc in owners if arc.direction]
        self._moving.sort(key=owners.__getitem__)
        flat = [arc for arc in owners if not arc.direction]
        number = {arc: i for i, arc in enumerate(self._moving + flat)}
        uses = np.zeros((len(self.spans), len(number)), bool)
        for chart_uses, chart in zip(uses, self.spans, strict=True):
            chart_uses[[number[arc] for arc in chart.means]] = True
        first, from_last = uses.argmax(0), uses[::-1].argmax(0)
        self._arc_lows, self._arc_highs = self.ends[0][first], self.ends[1][::-1][from_last]
        self._forward, self._backward = (_RunningMax(x, len(uses)) for x in (first, from_last))
        self._moving_arms, self._flat_arms = (
            np.array([owners[arc] for arc in arcs], int) for arcs in (self._moving, flat)
        )
        self._levels = np.array([[*map(float, arc.image())] for arc in flat]).reshape(-1, 2).T
        self._inverse = Inverse(self._moving) if self._moving else None
        iterates = self._inverse is not None and self._inverse.iterates
        self.cost = len(self._moving) * (200.0 if iterates else 1.0)
        self._payoffs = _Payoffs([chart.payoffs[k] for k in arms for chart in self.spans])

    def bounds(self, low: Array, high: Array, available: Array | None = None) -> UtilityBounds:
        """The bounds on the utilities, for open bands from `low` to `high`."""
        is_level = (take(low, self._flat_arms) < self._levels[1]) & (
            self._levels[0] < take(high, self._flat_arms)
        )
        starts = jnp.where(is_level, -jnp.inf, jnp.inf)
        stops = -starts
        if self._inverse is not None:
            a, b = (self._inverse(take(edge, self._moving_arms)) for edge in (low, high))
            starts = jnp.concatenate([jnp.minimum(a, b), starts])
            stops = jnp.concatenate([jnp.maximum(a, b), stops])
        starts, stops = jnp.minimum(starts, self._arc_highs), jnp.maximum(stops, self._arc_lows)
        left = jnp.maximum(self.ends[0], self._forward(starts))
        right = jnp.minimum(self.ends[1], -self._backward(-stops)[::-1])
        if available is not None:
            return self._among(left, right, (low, high), available)
        at = [self._payoffs(jnp.tile(x, len(low))).reshape(len(low), -1) for x in (left, right)]
        is_met, lowest, highest = left < right, jnp.minimum(*at), jnp.maximum(*at)
        if self.points:
            is_met = jnp.concatenate([is_met, rows_inside(self.point_means, low, high)])
            lowest, highest = (jnp.hstack([x, self.point_payoffs]) for x in (lowest, highest))
        return over_cells(is_met, self.best, lowest, highest)

    def _among(
        self, left: Array, right: Array, bands: tuple[Array, Array], available: Array
    ) -> UtilityBounds:
        """The bounds among some arms, by a search, since the atlas knows only the best of all."""
        points = np.array([float(chart.cell.low) for chart in self.points])
        is_met = jnp.r_[left < right, np.ones(len(points), bool)]
        low, high = (
            jnp.r_[jnp.where(left < right, x, end), points][None]
            for x, end in zip((left, right), self.ends, strict=True)
        )
        cover = cover_of(self._part)
        assert isinstance(cover, LineCover)
        first = cover.enclose(low, high, np.arange(len(is_met)), 1.0, available)
        return searched(cover, (first, is_met), bands, available, _SEARCH_STEPS)


class _RunningMax:
    """For each chart, the largest value among the arcs that begin at or before it.

    A value that lies within its arc cannot cut a later chart, so the arcs that have ended need not
    be left out. That keeps the work near the number of arcs, not its square.
    """

    def __init__(self, begins: np.ndarray, charts: int) -> None:
        order = np.argsort(begins, kind="stable")
        self._first, self._later = np.split(order, [(begins == 0).sum()])
        self._rows = np.searchsorted(begins[self._later], np.arange(charts), side="right")

    def __call__(self, values: Array) -> Array:
        maxima = jnp.r_[take(values, self._first).max(), take(values, self._later)]
        for gap in 2 ** np.arange(len(self._later).bit_length()):
            maxima = jnp.r_[maxima[:gap], jnp.maximum(maxima[gap:], maxima[:-gap])]
        return take(maxima, self._rows)


class _Payoffs:
    """Arcs evaluated one point each, with their limits at their own ends."""

    def __init__(self, arcs: Sequence[Arc]) -> None:
        self._formulas = Stack([arc.expr for arc in arcs], [X])
        self._ends = np.array([[*map(float, (*arc.cell, *arc.limits))] for arc in arcs]).T

    def __call__(self, x: Array) -> Array:
        low, high, first, last = self._ends
        return jnp.where(
            x <= low, first, jnp.where(x >= high, last, self._formulas.rowwise(JAX, x))
        )
