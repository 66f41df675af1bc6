"""Regions of one continuous parameter: lists of cells.

Every mean is a list of monotone arcs, so a band's preimage and a mean's image follow arc by arc
from the arcs' ends and inverses. The atlas says where each arm is best.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import sympy as sp

from symbandit.analysis.atlas import Atlas
from symbandit.analysis.region import NOWHERE, Distance, Place, Region
from symbandit.calculus import cells
from symbandit.calculus.cells import Cell, Stretch
from symbandit.calculus.curve import Arc, Blur, Margin
from symbandit.calculus.real import Real
from symbandit.notes import Kind, Note
from symbandit.problem.formula import about


@dataclass(frozen=True)
class LineRegion(Region):
    """A subset of one parameter's range, as a sorted list of cells."""

    atlas: Atlas
    cells: Sequence[Cell]

    def _meet(self, other: Sequence[Cell]) -> Self:
        return replace(self, cells=cells.intersect(self.cells, other))

    def along(self, arcs: Sequence[Arc]) -> Iterator[tuple[Cell, Arc]]:
        """The region cut so that each cell lies under one of the arcs."""
        labelled = [(arc.cell, arc) for arc in arcs]
        for cell, _, arc in cells.overlay([(cell, None) for cell in self.cells], labelled):
            yield cell, arc

    @about("A formula")
    def _where(self, arcs: Sequence[Arc], values: Stretch) -> Self:
        touched = dict.fromkeys(arc for _, arc in self.along(arcs))
        return self._meet([cell for arc in touched for cell in arc.preimage(values)])

    def within(self, bands: Mapping[int, Stretch]) -> Self:
        for arm, band in bands.items():
            self = self._where(self.atlas.part.mean_curves[arm].arcs, band)
        return self

    def where_best(self, arm: int) -> Self:
        return self._meet(self.atlas.optimal(arm))

    def with_top(self, values: Stretch) -> Self:
        return self._where(self.atlas.tops, values)

    def is_empty(self) -> bool:
        return not self.cells

    def tops(self) -> Stretch:
        taken = cells.stretches(arc.image(cell) for cell, arc in self.along(self.atlas.tops))
        return taken[0]._replace(high=taken[-1].high, has_high=taken[-1].has_high)

    def values(self, arm: int) -> list[Stretch]:
        arcs = self.atlas.part.mean_curves[arm].arcs
        return cells.stretches(arc.image(cell) for cell, arc in self.along(arcs))

    @about("A mean")
    def nearest(self, arm: int, level: Real) -> Distance:
        options: list[tuple[Real, Real, int]] = []  # a distance, its place, and the side of a limit
        zero = Real.of(0)
        for cell, arc in self.along(self.atlas.part.mean_curves[arm].arcs):
            if isinstance(arc, Blur):
                low, high = arc.image(cell)
                options.append((level.distance(min(max(level, low), high)), cell.simplest(), 0))
            elif cell.is_point or not arc.direction:
                options.append((level.distance(arc.at(cell.low)), cell.simplest(), 0))
            elif arc.image(cell).holds(level):
                options.append((zero, arc.solve(level), 0))
            else:
                ends = zip(cell, (1, -1), strict=True)
                options += [(level.distance(arc.at(x)), x, side) for x, side in ends]
        if not options:
            return NOWHERE
        limits_last = sorted(options, key=lambda option: abs(option[2]))
        distance, x, side = min(limits_last, key=lambda option: option[0])
        return Distance(distance, distance, Place((x.expr,), side))

    def some_place(self) -> Place | None:
        return Place((self.cells[0].simplest().expr,)) if self.cells else None

    def to_set(self) -> sp.Set:
        return cells.to_set(self.cells)

    def is_exact(self) -> bool:
        return not self.notes() and cells.is_exact(self.cells)

    def notes(self) -> list[Note]:
        if not any(isinstance(end, Margin) for cell in self.cells for end in cell):
            return self.atlas.notes
        return [
            *self.atlas.notes,
            Note(
                Kind.UNDECIDED,
                f"Undecided: the set holds values of {self.atlas.part.symbols[0]} that 256 bits "
                "cannot tell from an end of a range, so it is widened there.",
            ),
        ]
