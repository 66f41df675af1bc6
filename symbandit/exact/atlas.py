"""One parameter's range, cut once into cells on which the best arms do not change."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import sympy as sp

from symbandit.calculus.balls import precise
from symbandit.calculus.cells import Cell, overlay
from symbandit.calculus.core import TooComplex
from symbandit.calculus.curve import Arc
from symbandit.calculus.real import is_proved_zero
from symbandit.calculus.roots import MAX_CELLS
from symbandit.calculus.signs import signs
from symbandit.problem.formula import about
from symbandit.problem.parts import Line

MAX_ATLAS = 10 * MAX_CELLS


class Leaders(NamedTuple):
    """The arms that are best on a cell, and their utility there."""

    arms: frozenset[int]
    payoff: sp.Expr


class Chart(NamedTuple):
    """A cell on which every arm's mean and utility is a single arc."""

    cell: Cell
    best: frozenset[int]
    means: tuple[Arc, ...]
    payoffs: tuple[Arc, ...]


class Atlas:
    """Where each arm of a Line is best among the `available` ones, numbered within the part."""

    def __init__(self, part: Line, available: Sequence[int]) -> None:
        self.part = part
        self.notes: list[str] = []
        for name, *curves in zip(part.names, part.mean_curves, part.payoff_curves, strict=True):
            self._doubt(f'the shape of arm "{name}"', [c for curve in curves for c in curve.doubts])
        with precise():
            self.regions = self._envelope(available)

    def optimal(self, arm: int) -> list[Cell]:
        """Opt_k: where the arm is best or ties for best."""
        return [cell for cell, leaders in self.regions if arm in leaders.arms]

    @cached_property
    def tops(self) -> list[Arc]:
        """The best utility, as arcs."""
        found = []
        for cell, leaders in self.regions:
            arcs = [(arc.cell, arc) for arc in self.part.payoff_curves[min(leaders.arms)].arcs]
            for both, _, arc in overlay([(cell, None)], arcs):
                found.append(Arc(both, arc.expr, 0 if both.is_point else arc.direction))
        return found

    @cached_property
    def charts(self) -> list[Chart]:
        """The common refinement of the regions and of all arms' arcs."""
        curves = [*self.part.mean_curves, *self.part.payoff_curves]
        cuts = [arc.cell.low for c in set(curves) for arc in c.arcs if arc.cell.is_point]
        found, count = [], len(self.part.arms)
        for region, leaders in self.regions:
            for cell in [region] if region.is_point else region.cut(cuts):
                x = cell.sample()
                arcs = tuple(curve.arc_at(x) for curve in curves)
                found.append(Chart(cell, leaders.arms, arcs[:count], arcs[count:]))
        return found

    def _envelope(self, arms: Sequence[int]) -> list[tuple[Cell, Leaders]]:
        if len(arms) == 1:
            pieces = self.part.payoff_curves[arms[0]].pieces
            return [(cell, Leaders(frozenset(arms), payoff)) for cell, payoff in pieces]
        halves = self._envelope(arms[: len(arms) // 2]), self._envelope(arms[len(arms) // 2 :])
        found: list[tuple[Cell, Leaders]] = []
        for cell, leaders in (won for match in overlay(*halves) for won in self._contest(*match)):
            is_joined = (
                len(found) > 1 and found[-1][0].is_point and found[-2][0].high.same(cell.low)
            )
            if is_joined and not cell.is_point and found[-2][1] == found[-1][1] == leaders:
                found[-2:] = [(Cell(found[-2][0].low, cell.high), leaders)]
            else:
                found.append((cell, leaders))
        if len(found) > MAX_ATLAS:
            with about("The problem"):
                raise TooComplex(f"it has more than the limit of {MAX_ATLAS:,} cells")
        return found

    def _contest(self, cell: Cell, a: Leaders, b: Leaders) -> Iterator[tuple[Cell, Leaders]]:
        pair = " and ".join(f'"{self.part.names[min(side.arms)]}"' for side in (a, b))
        lead = a.payoff - b.payoff
        doubts: list[Cell] = []
        with about(f"The crossing of arms {pair}"):
            found = signs(lead, cell, doubts)
        for i, (part, sign) in enumerate(found):
            crosses = 0 < i < len(found) - 1 and found[i - 1][1] != found[i + 1][1]
            if sign == 0 and (part.is_point or len(found) == 1) and not crosses:
                is_open = part.is_point or not lead.free_symbols
                doubts += [part] if is_open and not is_proved_zero(lead, part.low) else []
            yield part, (Leaders(a.arms | b.arms, a.payoff), a, b)[sign]
        self._doubt(f"the order of arms {pair}", doubts)

    def _doubt(self, subject: str, cells: Sequence[Cell]) -> None:
        for place in dict.fromkeys(map(str, cells)):
            self.notes.append(
                f"Undecided: {subject} for {self.part.symbols[0]} {place}. "
                "Values that 256 bits cannot tell apart count as equal."
            )


_built = lru_cache(maxsize=256)(Atlas)


def atlas(part: Line, available: Sequence[int] = ()) -> Atlas:
    """The atlas of some of the part's arms, by default all. It is built once."""
    return _built(part, tuple(available or range(len(part.arms))))
