"""One parameter's range, cut once into cells on which the best arms do not change.

The best utility is the upper envelope of the arms' utilities, built by divide and conquer. The
envelopes of two halves of the arms are overlaid, and each cell is cut where the difference between
its two leaders changes sign. Where that sign is undecided both stay, and a note says so.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import sympy as sp

from symbandit.calculus.balls import Sign, precise
from symbandit.calculus.cells import Cell, join, overlay, stretches
from symbandit.calculus.core import TooComplex, X
from symbandit.calculus.curve import Arc, Blur
from symbandit.calculus.real import is_proved_zero
from symbandit.calculus.roots import MAX_CELLS
from symbandit.calculus.signs import signs
from symbandit.calculus.work import budget
from symbandit.notes import Kind, Note
from symbandit.problem.formula import about
from symbandit.problem.parts import Line

MAX_ATLAS = 10 * MAX_CELLS

Group = tuple[frozenset[int], sp.Expr]
Tie = tuple[Cell, sp.Expr | None]
"""A place, and the lead that balls take for 0 there; None if its sign is undecided."""


class Leaders(NamedTuple):
    """The arms that are best on a cell, in groups that tie, each with its utility there.

    There is more than one group only where their order is undecided.
    """

    groups: tuple[Group, ...]

    @property
    def arms(self) -> frozenset[int]:
        """The arms that are best, or may be."""
        return frozenset().union(*(arms for arms, _ in self.groups))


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
        self.notes: list[Note] = []
        for name, *curves in zip(part.names, part.mean_curves, part.payoff_curves, strict=True):
            self._doubt(f'the shape of arm "{name}"', [c for curve in curves for c in curve.doubts])
        self._unproved: dict[tuple[int, int], list[Tie]] = {}
        with precise():
            self.regions = self._envelope(available)
        for pair, ties in self._unproved.items():
            self._doubt(f"the order of arms {self._named(pair)}", self._still_open(pair, ties))

    def optimal(self, arm: int) -> list[Cell]:
        """Opt_k, the cells where the arm is best or ties for best."""
        return [cell for cell, leaders in self.regions if arm in leaders.arms]

    @cached_property
    def tops(self) -> list[Arc]:
        """The best utility, as arcs."""
        top_arcs = []
        for cell, leaders in self.regions:
            top = sp.Max(*(payoff for _, payoff in leaders.groups), evaluate=False)
            arcs = [(arc.cell, arc) for arc in self.part.payoff_curves[min(leaders.arms)].arcs]
            for both, _, arc in overlay([(cell, None)], arcs):
                top_arcs.append(arc.on(both) if len(leaders.groups) == 1 else Blur(both, top, 0))
        return top_arcs

    @cached_property
    def charts(self) -> list[Chart]:
        """The common refinement of the regions and of all arms' arcs."""
        curves = [*self.part.mean_curves, *self.part.payoff_curves]
        cuts = [arc.cell.low for c in set(curves) for arc in c.arcs if arc.cell.is_point]
        charts, count = [], len(self.part.arms)
        for region, leaders in self.regions:
            for cell in region.cut(cuts):
                x = cell.sample()
                arcs = tuple(curve.arc_at(x) for curve in curves)
                charts.append(Chart(cell, leaders.arms, arcs[:count], arcs[count:]))
        return charts

    def _envelope(self, arms: Sequence[int]) -> list[tuple[Cell, Leaders]]:
        if len(arms) == 1:
            pieces = self.part.payoff_curves[arms[0]].pieces
            return [(cell, Leaders(((frozenset(arms), payoff),))) for cell, payoff in pieces]
        halves = self._envelope(arms[: len(arms) // 2]), self._envelope(arms[len(arms) // 2 :])
        envelope = join(won for match in overlay(*halves) for won in self._contest(*match))
        if len(envelope) > MAX_ATLAS:
            with about("The problem"):
                raise TooComplex(f"it has more than the limit of {MAX_ATLAS:,} cells")
        return envelope

    def _contest(self, cell: Cell, left: Leaders, right: Leaders) -> list[tuple[Cell, Leaders]]:
        """The groups of both sides, less those that are proved to lose."""
        survivors = [(cell, dict(enumerate(left.groups + right.groups)))]
        count = len(left.groups)
        for i, j in product(range(count), range(count, count + len(right.groups))):
            survivors = [
                won for part, groups in survivors for won in self._duel(part, groups, i, j)
            ]
        return [(part, Leaders(tuple(groups.values()))) for part, groups in survivors]

    def _duel(
        self, cell: Cell, groups: dict[int, Group], i: int, j: int
    ) -> Iterator[tuple[Cell, dict[int, Group]]]:
        if not (i in groups and j in groups):
            yield cell, groups
            return
        (first, a), (second, b) = groups[i], groups[j]
        pair, lead = (min(first), min(second)), a - b
        with about(f"The crossing of arms {self._named(pair)}"), budget():
            lead_signs = signs(lead, cell)
        rest = {k: group for k, group in groups.items() if k not in (i, j)}
        outcomes = {
            Sign.POSITIVE: rest | {i: groups[i]},
            Sign.NEGATIVE: rest | {j: groups[j]},
            Sign.ZERO: rest | {i: (first | second, a)},
            Sign.UNDECIDED: groups,
        }
        in_order = [sign for _, sign in lead_signs]
        for n, (part, sign) in enumerate(lead_signs):
            crosses = 0 < n < len(in_order) - 1 and in_order[n - 1] is not in_order[n + 1]
            touches = sign is Sign.ZERO and not crosses and (part.is_point or not lead.free_symbols)
            if touches or sign is Sign.UNDECIDED:
                self._unproved.setdefault(pair, []).append((part, lead if touches else None))
            yield part, outcomes[sign]

    def _still_open(self, pair: tuple[int, int], ties: Sequence[Tie]) -> list[Cell]:
        """The cells where the two arms count as best without a proof that they tie."""
        shared = [cell for cell, leaders in self.regions if leaders.arms >= {*pair}]
        edges = [end for cell in shared if not cell.is_point for end in cell]

        def is_proved(cell: Cell, lead: sp.Expr | None) -> bool:
            if lead is None:
                return False
            ends_a_tie = cell.is_point and any(map(cell.low.same, edges)) and lead.has(X)
            return ends_a_tie or is_proved_zero(lead, cell.low)

        return [
            both
            for cell, lead in ties
            for other in shared
            if (both := cell.meet(other)) and not is_proved(cell, lead)
        ]

    def _named(self, pair: tuple[int, int]) -> str:
        return " and ".join(f'"{self.part.names[k]}"' for k in pair)

    def _doubt(self, subject: str, cells: Sequence[Cell]) -> None:
        for low, high, *_ in stretches(cells):
            place = Cell(low, high if low < high else low)
            note = Note(
                Kind.UNDECIDED,
                f"Undecided: {subject} for {self.part.symbols[0]} {place}. "
                "No arm and no value that may be right is dropped there.",
            )
            self.notes += [note] * (note not in self.notes)


_built = lru_cache(maxsize=256)(Atlas)


def atlas(part: Line, available: Sequence[int] = ()) -> Atlas:
    """The atlas of some of the part's arms, by default all. It is built once."""
    return _built(part, tuple(available or range(len(part.arms))))
