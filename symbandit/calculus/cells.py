"""Sets of reals as sorted lists of cells: single points and open intervals.

With points as cells of their own, an open end and a closed one need no special cases: [0, 1) is
the point 0 followed by the interval (0, 1). A `Stretch` is a connected run of cells.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import sympy as sp
from flint import arb

from symbandit.calculus.balls import precise
from symbandit.calculus.real import Real

A = TypeVar("A")
B = TypeVar("B")


class Cell(NamedTuple):
    """The open interval (low, high), or the single point if both ends are one object."""

    low: Real
    high: Real

    @property
    def is_point(self) -> bool:
        """Whether the cell is a single point."""
        return self.low is self.high

    def holds(self, x: Real) -> bool:
        """Whether `x` lies in the cell."""
        return self.low.same(x) if self.is_point else self.low < x < self.high

    def inside(self, share: float = 0.4937) -> arb:
        """An exact point of the cell. The odd default keeps clear of round numbers."""
        low, high = self.low.ball, self.high.ball
        with precise():
            if self.is_point:
                return low
            if low.is_finite() and high.is_finite():
                return (low + (high - low) * share).mid()
            if low.is_finite():
                return (low + (1 + abs(low)) * share).mid()
            return (high - (1 + abs(high)) * share).mid() if high.is_finite() else arb(share)

    def sample(self) -> Real:
        """Some point of the cell."""
        return self.low if self.is_point else Real(self.inside())

    def simplest(self) -> Real:
        """A point of the cell that is easy to read: a decimal with few digits."""
        if self.is_point:
            return self.low
        with precise():
            middle = self.inside(0.5)
            for digits in range(80):
                whole = (middle * 10**digits + 0.5).mid().floor().unique_fmpz()
                candidate = Real.of(sp.Rational(int(whole), 10**digits))
                if self.holds(candidate):
                    return candidate
        return Real(middle)

    def meet(self, other: "Cell") -> "Cell | None":
        """The intersection, if there is one."""
        if self.is_point:
            return self if other.holds(self.low) else None
        if other.is_point:
            return other if self.holds(other.low) else None
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Cell(low, high) if low < high else None

    def cut(self, points: Iterable[Real]) -> list["Cell"]:
        """The cell cut at those of the points that lie inside it. A point stays as it is."""
        if self.is_point:
            return [self]
        cells, low = [], self.low
        for x in sorted(points):
            if low < x < self.high:
                cells += [Cell(low, x), point(x)]
                low = x
        return [*cells, Cell(low, self.high)]

    def __str__(self) -> str:
        return f"at {self.low}" if self.is_point else f"between {self.low} and {self.high}"


def point(x: Real) -> Cell:
    """The cell {x}."""
    return Cell(x, x)


def overlay(
    first: Sequence[tuple[Cell, A]], second: Sequence[tuple[Cell, B]]
) -> Iterator[tuple[Cell, A, B]]:
    """The common refinement of two sorted lists of labelled cells, where both are present."""
    i = j = 0
    while i < len(first) and j < len(second):
        (a, left), (b, right) = first[i], second[j]
        if (both := a.meet(b)) is not None:
            yield both, left, right
        tie = a.high.same(b.high)
        i += a.high < b.high or (tie and (b.is_point or not a.is_point))
        j += b.high < a.high or (tie and (a.is_point or not b.is_point))


def join(pieces: Iterable[tuple[Cell, A]]) -> list[tuple[Cell, A]]:
    """Merge neighbours that carry the same label."""
    joined: list[tuple[Cell, A]] = []
    for cell, label in pieces:
        if len(joined) > 1 and not cell.is_point:
            (before, before_label), (middle, middle_label) = joined[-2:]
            is_alike = middle_label == label == before_label
            if is_alike and middle.is_point and not before.is_point and before.high.same(cell.low):
                joined[-2:] = [(Cell(before.low, cell.high), label)]
                continue
        joined.append((cell, label))
    return joined


def intersect(first: Sequence[Cell], second: Sequence[Cell]) -> list[Cell]:
    """The intersection of two sets."""
    both = overlay([(cell, None) for cell in first], [(cell, None) for cell in second])
    return [cell for cell, _, _ in both]


class Stretch(NamedTuple):
    """A connected set: an interval with open or closed ends, or one point."""

    low: Real
    high: Real
    has_low: bool
    has_high: bool

    def closure(self) -> "Stretch":
        """The stretch with both its ends."""
        return self._replace(has_low=True, has_high=True)

    def touches(self, x: Real) -> bool:
        """Whether `x` lies in the stretch or is one of its ends."""
        return not (x < self.low or self.high < x)

    def cells(self) -> list[Cell]:
        """The stretch as cells."""
        if not self.low < self.high:
            return [point(self.low)] if self.has_low and self.has_high else []
        return [
            *([point(self.low)] if self.has_low and self.low.is_finite else []),
            Cell(self.low, self.high),
            *([point(self.high)] if self.has_high and self.high.is_finite else []),
        ]


def stretches(cells: Iterable[Cell]) -> list[Stretch]:
    """The connected components of a union of cells, which may overlap and be in any order."""
    components: list[Stretch] = []
    points_first = sorted(cells, key=lambda c: not c.is_point)
    for cell in sorted(points_first, key=lambda c: c.low):
        closed = cell.is_point
        last = components[-1] if components else None
        if last is None or last.high < cell.low:
            components.append(Stretch(*cell, closed, closed))
        elif not (cell.low < last.high or closed or last.has_high):
            components.append(Stretch(*cell, False, False))
        elif last.high < cell.high:
            components[-1] = last._replace(high=cell.high, has_high=closed)
        elif closed and last.high.same(cell.high):
            components[-1] = last._replace(has_high=True)
    return components


def merged(parts: Iterable[Stretch]) -> list[Stretch]:
    """The connected components of a union of stretches."""
    return stretches(cell for part in parts for cell in part.cells())


def to_set(cells: Iterable[Cell]) -> sp.Set:
    """The union of cells as a SymPy set."""
    parts = stretches(cells)
    points = [part.low.expr for part in parts if not part.low < part.high]
    sets = [_interval(part) for part in parts if part.low < part.high]
    sets += [sp.FiniteSet(*points)] if points else []
    return sp.Union(*sets, evaluate=False) if len(sets) > 1 else sets[0] if sets else sp.EmptySet


def _interval(part: Stretch) -> sp.Set:
    ends = [part.low.expr, part.high.expr]
    if float(part.low) == float(part.high):  # 15 digits would make the interval empty
        ends = [
            e.closed_form or sp.Float(e.ball.str(70, radius=False), 70)
            for e in (part.low, part.high)
        ]
    return sp.Interval(*ends, not part.has_low, not part.has_high)


def is_exact(cells: Iterable[Cell]) -> bool:
    """Whether every end point of the union has a closed form."""
    return all(part.low.exact and part.high.exact for part in stretches(cells))
