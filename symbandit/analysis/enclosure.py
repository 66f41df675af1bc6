"""Bounds of every arm on boxes of several parameters, for NumPy and JAX alike.

A formula f is bounded by interval arithmetic, and also by the mean-value form

    |f(θ) - f(centre)| <= Σ_i radius_i · sup |∂f/∂θ_i|

with the sup over the box. The same form bounds each arm's gain on the arm that leads at the centre.
Corners and centres have the shape (parameters, boxes), means and utilities (arms, boxes), and the
bounds of the slopes (formulas, parameters, boxes).
"""

from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

import numpy as np
import sympy as sp

from symbandit.calculus.arrays import Array, Backend, Scalar, for_arrays
from symbandit.calculus.stack import Stack
from symbandit.problem.parts import Part

_ROUNDING = 1e-13


class Enclosure(NamedTuple):
    """What is known of some boxes. The boxes are on the last axis of every field.

    `means` and `payoffs` are the values at `centre`; `possible` marks the arms that may be
    best somewhere in the box; `axis` is the parameter along which to halve it. Where the centre
    breaks a constraint its means are NaN, and so are their bounds where the whole box does.
    """

    low: Array
    high: Array
    centre: Array
    means: Array
    mean_low: Array
    mean_high: Array
    payoffs: Array
    payoff_low: Array
    payoff_high: Array
    possible: Array
    axis: Array

    def among(self, xp: ModuleType, available: Array | None) -> "Enclosure":
        """The enclosure among the marked arms, or all if None. The rest get a utility of -inf."""
        if available is None:
            return self
        is_in = available[:, None]
        utilities = self.payoffs, self.payoff_low, self.payoff_high
        at, least, most = (xp.where(is_in, x, -xp.inf) for x in utilities)
        floor = least.max(0)
        may = is_in & (most >= floor - _ROUNDING * abs(xp.clip(floor, -1e300, 1e300)))
        # Where every arm that may be best is available, it is best among the available too.
        possible = xp.where((self.possible & ~is_in).any(0), may, self.possible)
        return self._replace(payoffs=at, payoff_low=least, payoff_high=most, possible=possible)


def _slope(formula: sp.Expr, symbol: sp.Symbol) -> sp.Expr | None:
    """The derivative; None if the formula may jump as the symbol changes."""
    if not formula.has(symbol):
        return sp.S.Zero
    return None if formula.has(sp.floor, sp.Piecewise) else formula.diff(symbol)


def _once(xp: ModuleType, least: Array, most: Array) -> tuple[Array, Array]:
    """The same bounds. XLA would work them out for each of their users, but not a reduction."""
    ends = xp.stack([least, -most])
    least, negated = xp.stack([ends, xp.full_like(ends, xp.inf)]).min(0)
    return least, -negated


class Encloser:
    """Intersects plain interval bounds with the mean-value form, tighter on small boxes."""

    def __init__(self, part: Part) -> None:
        self.axes = part.box
        self.arms, self._constraint = len(part.arms), part.constraint
        templates, settings = part.mean_templates, part.settings
        if not part.is_plain:
            templates, settings = templates + part.payoff_templates, settings * 2
        formulas = [*map(for_arrays, templates)]
        self.values = Stack(formulas, part.symbols, settings)
        slopes = {f: [_slope(f, symbol) for symbol in part.symbols] for f in set(formulas)}
        self.jumps = np.array([[slope is None for slope in slopes[f]] for f in formulas])
        self.slopes = Stack(
            [sp.S.Zero if slope is None else slope for f in formulas for slope in slopes[f]],
            part.symbols,
            [numbers for numbers in settings for _ in part.symbols],
        )

    def __call__(
        self,
        backend: Backend,
        low: Array,
        high: Array,
        weights: Scalar = 1.0,
        available: Array | None = None,
    ) -> Enclosure:
        """Enclose the boxes. `weights` says by arm how much a change of mean matters."""
        xp = backend[0]
        centre = self.axes.centre(xp, low, high)
        radius = xp.maximum(centre - low, high - centre)
        values = self.values(backend, centre)
        least, most = _once(xp, *self.values.bounds(backend, low, high))
        down, up = (
            xp.where(self.jumps[..., None], sign * xp.inf, end.reshape(-1, *low.shape))
            for sign, end in zip((-1, 1), self.slopes.bounds(backend, low, high), strict=True)
        )

        def change(steepest: Array) -> Array:
            product = xp.where((steepest == 0) | (radius == 0), 0.0, steepest * radius)
            return xp.where(xp.isnan(product), xp.inf, product)

        swing = change(xp.maximum(-down, up))
        deviation = swing.sum(1) + _ROUNDING * xp.abs(values)
        least, most = xp.fmax(least, values - deviation), xp.fmin(most, values + deviation)
        least, most = (
            xp.where(xp.isnan(least), -xp.inf, least),
            xp.where(xp.isnan(most), xp.inf, most),
        )

        mean_rows, payoff_rows = slice(self.arms), slice(-self.arms, None)
        payoffs, payoff_low, payoff_high = (
            x[payoff_rows]
            if available is None
            else xp.where(available[:, None], x[payoff_rows], -xp.inf)
            for x in (values, least, most)
        )
        leader, top = payoffs.argmax(0)[None], payoffs.max(0)
        lead_down, lead_up = (
            xp.take_along_axis(end[payoff_rows], leader[None], 0) for end in (down, up)
        )
        gain = change(xp.maximum(up[payoff_rows] - lead_down, lead_up - down[payoff_rows])).sum(1)
        is_behind = payoffs + gain + _ROUNDING * abs(top) < top
        possible = (payoff_high >= payoff_low.max(0)) & ~is_behind
        possible = possible if available is None else possible & available[:, None]

        effect = (swing[mean_rows] * xp.reshape(weights, (-1, 1, 1))).sum(0)
        effect = effect / (effect.sum(0) + 1e-300)
        if len(self.jumps) > self.arms:
            effect = effect + 0.5 * swing[payoff_rows].sum(0) / (
                swing[payoff_rows].sum((0, 1)) + 1e-300
            )
        effect = xp.where(xp.isnan(effect).any(0), 0.0, effect)
        axis = (effect + 0.2 * self._size(xp, low, high)).argmax(0)
        means = values[mean_rows], least[mean_rows], most[mean_rows]
        if self._constraint:
            is_inside, may = self._constraint.on_boxes(backend, low, high)
            marks = self._constraint.holds(backend, centre), may, may
            means = tuple(xp.where(mark, x, xp.nan) for mark, x in zip(marks, means, strict=True))
            payoff_low, payoff_high = (
                xp.where(may, payoff_low, xp.inf),
                xp.where(may, payoff_high, -xp.inf),
            )
            # A box on the edge may be cut by a parameter that the means hardly depend on.
            sides = self._size(xp, low, high)
            is_thin = ~is_inside & (xp.take_along_axis(sides, axis[None], 0)[0] < 0.3)
            possible, axis = possible & may, xp.where(is_thin, sides.argmax(0), axis)
        return Enclosure(
            low, high, centre, *means, payoffs, payoff_low, payoff_high, possible, axis
        )

    def _size(self, xp: ModuleType, low: Array, high: Array) -> Array:
        """Each side's share of its whole range, relative to the largest share."""
        whole = (self.axes.high - self.axes.low)[:, None]
        share = (high - low) / np.where(np.isfinite(whole) & (whole > 0), whole, 1)
        if not np.isfinite(whole).all():
            share = xp.where(np.isfinite(whole), share, (xp.atan(high) - xp.atan(low)) / np.pi)
        return share / (share.max(0) + 1e-300)

    def even(self, backend: Backend, halvings: int) -> Enclosure:
        """The enclosure of the whole domain, after every box is halved so many times."""
        boxes = self(backend, self.axes.low[:, None], self.axes.high[:, None])
        for _ in range(halvings):
            boxes = self(backend, *self.axes.split(backend[0], boxes.low, boxes.high, boxes.axis))
        return boxes


@lru_cache(maxsize=256)
def encloser(part: Part) -> Encloser:
    """The part's Encloser, built once."""
    return Encloser(part)
