"""A formula of one variable, cut into arcs on which it is constant or strictly monotone.

The formula is first cut into smooth pieces, and each piece where its derivative changes sign. An
arc's image then follows from the limits at its two ends, and a preimage from at most two roots.
Where the derivative's sign is undecided, a `Blur` with interval bounds stands in for the arc.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import sympy as sp
from flint import arb

from symbandit.calculus.balls import Sign, precise, sign
from symbandit.calculus.cells import Cell, Stretch, point
from symbandit.calculus.core import TooComplex, X, to_core
from symbandit.calculus.enclosures import enclose, span
from symbandit.calculus.limits import limit
from symbandit.calculus.pieces import UNKNOWN, Gap, Piece, defined, smooth
from symbandit.calculus.real import TOO_LARGE, Real
from symbandit.calculus.roots import MAX_CELLS, OUTERMOST, TOO_MANY, solve_monotone
from symbandit.calculus.signs import signs
from symbandit.calculus.work import budget


class Margin(Real):
    """A stand-in for a point that is too near an end of its cell, or too far out, to compute."""


class Arc:
    """A smooth formula on a cell, where it rises (`direction` 1), falls (-1) or is constant (0)."""

    def __init__(self, cell: Cell, expr: sp.Expr, direction: int) -> None:
        self.cell, self.expr, self.direction = cell, expr, direction

    def on(self, part: Cell) -> "Arc":
        """The arc on a part of its cell."""
        return type(self)(part, self.expr, 0 if part.is_point else self.direction)

    @cached_property
    def limits(self) -> tuple[Real, Real]:
        """The values towards the cell's low and high end."""
        with precise():
            if self.direction:
                return self.at(self.cell.low), self.at(self.cell.high)
            level = self.cell.simplest().image(self.expr)
            return level, level

    def at(self, x: Real) -> Real:
        """The value at a point of the cell, or the limit at one of its ends."""
        if not self.direction:
            return self.limits[0]
        return _value(self.expr, self.cell, x)

    def image(self, part: Cell | None = None) -> Cell:
        """The values taken on the cell, or on a part of it."""
        if part is not None and (part.is_point or not self.direction):
            return point(self.at(part.low))
        low, high = sorted(self.limits if part is None else map(self.at, part))
        return Cell(low, high) if low < high else point(low)

    def solve(self, level: Real) -> Real:
        """The point where a monotone arc takes this value; the nearer end if it does not."""
        first, last = self.limits[:: self.direction]
        if not first < level < last:
            return self.cell[:: self.direction][first < level]
        with precise():
            return solve_monotone(self.expr, self.cell, level, self.direction)

    def preimage(self, values: Stretch) -> list[Cell]:
        """The part of the cell where the value lies in a stretch."""
        taken = self.image()
        if taken.is_point:
            return [self.cell] if any(cell.holds(taken.low) for cell in values.cells()) else []
        if not (values.low < taken.high and taken.low < values.high):
            return []
        low = self.solve(values.low)
        high = self.solve(values.high) if values.low < values.high else low
        bottom, top = self.cell[:: self.direction]
        low = self._margin(top) if low.same(top) else low
        high = self._margin(bottom) if high.same(bottom) else high
        closed = (
            values.has_low and taken.low < values.low,
            values.has_high and values.high < taken.high,
        )
        rising = self.direction > 0
        return (
            Stretch(low, high, *closed) if rising else Stretch(high, low, closed[1], closed[0])
        ).cells()

    def _margin(self, end: Real) -> Margin:
        """A point just inside an end, so that a set that is pressed against it is not lost."""
        with precise():
            if not end.is_finite:
                return Margin(sign(end.ball).unit * OUTERMOST.sqrt())
            inward = sign(self.cell.inside() - end.ball).unit
            return Margin((end.ball + inward * _hair(end.ball)).mid())


@lru_cache(maxsize=4096)  # an analysis asks about the same ends for every pair of arms
def _value(expr: sp.Expr, cell: Cell, x: Real) -> Real:
    with precise():
        return x.image(expr) if cell.holds(x) else limit(expr, x, cell.inside())


def _hair(x: arb) -> arb:
    """A distance from `x` that is tiny, but that balls can tell from 0; 0 from an infinity."""
    return 2**30 * x.rad() + 2.0**-200 * (abs(x) + 2.0**-40) if x.is_finite() else arb(0)


class Blur(Arc):
    """A formula on a cell where its shape is undecided. It may take any value within bounds."""

    def image(self, part: Cell | None = None) -> Cell:
        """Values that include all those taken on the cell, or on a part of it."""
        with precise():
            low, high = enclose(self.expr, span(*(end.ball for end in part or self.cell)))
            return Cell(Real(low - _hair(low)), Real(high + _hair(high)))

    def solve(self, level: Real) -> Real:
        """Some point where the formula may take this value."""
        return self.cell.simplest()

    def preimage(self, values: Stretch) -> list[Cell]:
        """The whole cell, unless the bounds rule it out."""
        return [self.cell] if any(map(self.image().meet, values.cells())) else []


class Curve:
    """A formula in X on a set of cells. `partial` skips the places where it is undefined."""

    def __init__(self, expr: sp.Expr, domain: Iterable[Cell], *, partial: bool = False) -> None:
        expr = to_core(expr)
        with precise(), budget():
            pieces = [piece for cell in domain for piece in smooth(expr, cell)]
            if partial:
                pieces = [(c, e) for c, e in pieces if not isinstance(e, Gap)]
            else:
                pieces = defined(pieces)
            self.pieces: Sequence[Piece] = [(c, expr if e == UNKNOWN else e) for c, e in pieces]
            self.arcs: list[Arc] = []
            for cell, formula in sorted(pieces, key=lambda piece: not piece[0].is_point):
                for arc in [Blur(cell, expr, 0)] if formula == UNKNOWN else _arcs(formula, cell):
                    if not all(math.isfinite(float(v)) or not v.is_finite for v in arc.limits):
                        raise TooComplex(TOO_LARGE)
                    self.arcs.append(arc)
                if len(self.arcs) > MAX_CELLS:
                    raise TooComplex(TOO_MANY)
        # The loop takes points first: they show at once if the values pass the range of floats.
        self.arcs.sort(key=lambda arc: not arc.cell.is_point)
        self.arcs.sort(key=lambda arc: arc.cell.low)

    @property
    def doubts(self) -> list[Cell]:
        """The cells on which the shape is undecided."""
        return [arc.cell for arc in self.arcs if isinstance(arc, Blur)]

    def arc_at(self, x: Real) -> Arc:
        """The arc whose cell holds `x`."""
        start = bisect_left(self.arcs, x, key=lambda arc: arc.cell.high)
        return next(arc for arc in self.arcs[start:] if arc.cell.holds(x))

    def __call__(self, x: Real) -> Real:
        """The value at a point of the domain."""
        return self.arc_at(x).at(x)

    def preimage(self, values: Stretch) -> list[Cell]:
        """The cells on which the value lies in a stretch."""
        return [cell for arc in self.arcs for cell in arc.preimage(values)]


def _arcs(formula: sp.Expr, cell: Cell) -> list[Arc]:
    slopes = [(cell, Sign.ZERO)] if cell.is_point else signs(formula.diff(X), cell)
    return [
        Blur(part, formula, 0) if slope is Sign.UNDECIDED else Arc(part, formula, slope.unit)
        for part, slope in slopes
    ]
