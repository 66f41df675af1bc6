"""A formula of one variable, cut into arcs on which it is constant or strictly monotone."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property

import sympy as sp

from symbandit.calculus import ends
from symbandit.calculus.balls import precise
from symbandit.calculus.cells import Cell, Stretch, point
from symbandit.calculus.core import TooComplex, X, to_core
from symbandit.calculus.pieces import Gap, Piece, defined, smooth
from symbandit.calculus.real import Real
from symbandit.calculus.roots import MAX_CELLS, TOO_MANY, solve_monotone
from symbandit.calculus.signs import signs


class Arc:
    """A smooth formula on a cell, where it rises (`direction` 1), falls (-1) or is constant (0)."""

    def __init__(self, cell: Cell, expr: sp.Expr, direction: int) -> None:
        self.cell, self.expr, self.direction = cell, expr, direction

    @cached_property
    def limits(self) -> tuple[Real, Real]:
        """The values towards the cell's low and high end."""
        with precise():
            if self.direction:
                return ends.limit(self.expr, self.cell.low, 1), self.at(self.cell.high)
            level = self.cell.simplest().image(self.expr)
            return level, level

    def at(self, x: Real) -> Real:
        """The value at a point of the cell, or the limit at one of its ends."""
        if not self.direction:
            return self.limits[0]
        with precise():
            if self.cell.holds(x):
                return x.image(self.expr)
            return ends.limit(self.expr, x, 1 if x < self.cell.high else -1)

    def image(self, part: Cell | None = None) -> Cell:
        """The values taken on the cell, or on a part of it."""
        if part is not None and (part.is_point or not self.direction):
            return point(self.at(part.low))
        low, high = sorted(self.limits if part is None else map(self.at, part))
        return Cell(low, high) if low < high else point(low)

    def solve(self, level: Real) -> Real:
        """Where a monotone arc takes this value; the nearer end if it does not."""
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
        closed = (
            values.has_low and taken.low < values.low,
            values.has_high and values.high < taken.high,
        )
        rising = self.direction > 0
        return (
            Stretch(low, high, *closed) if rising else Stretch(high, low, closed[1], closed[0])
        ).cells()


class Curve:
    """A formula in X on a set of cells. `partial` skips the places where it is undefined."""

    def __init__(self, expr: sp.Expr, domain: Iterable[Cell], *, partial: bool = False) -> None:
        self.doubts: list[Cell] = []
        with precise():
            pieces = [p for cell in domain for p in smooth(to_core(expr), cell, self.doubts)]
            self.pieces: Sequence[Piece] = (
                [p for p in pieces if not isinstance(p[1], Gap)] if partial else defined(pieces)
            )
            self.arcs: list[Arc] = []
            for cell, formula in self.pieces:
                slopes = [(cell, 0)] if cell.is_point else signs(formula.diff(X), cell, self.doubts)
                self.arcs += [Arc(part, formula, direction) for part, direction in slopes]
                if len(self.arcs) > MAX_CELLS:
                    raise TooComplex(TOO_MANY)
            for arc in self.arcs:
                if not all(math.isfinite(float(v)) or not v.is_finite for v in arc.limits):
                    raise TooComplex("its values are too large to compute with")

    def arc_at(self, x: Real) -> Arc:
        """The arc whose cell holds `x`."""
        start = bisect_left(self.arcs, x, key=lambda arc: arc.cell.high)
        return next(arc for arc in self.arcs[start:] if arc.cell.holds(x))

    def __call__(self, x: Real) -> Real:
        """The value at a point of the domain."""
        return self.arc_at(x).at(x)

    def preimage(self, values: Stretch) -> list[Cell]:
        """Where the value lies in a stretch."""
        return [cell for arc in self.arcs for cell in arc.preimage(values)]
