"""Regions of a linear part: polyhedra, decided by linear programming."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linprog

from symbandit.calculus.cells import Stretch
from symbandit.calculus.real import Real
from symbandit.exact.constrained import Constrained, place_at, rounded
from symbandit.exact.region import NOWHERE, Distance, Place
from symbandit.problem.parts import Linear

TOLERANCE = 1e-9
_INFEASIBLE, _UNBOUNDED = 2, 3


@dataclass(frozen=True)
class LinearRegion(Constrained):
    """All work is on the indices slopes @ θ + offsets, which the link keeps in order.

    The unknowns of each program are θ and one more number, z.
    """

    part: Linear

    def _index(self, level: Real, side: int) -> float:
        """The index at which the link takes a level; infinite beyond its reach on that side."""
        low, high = self.part.form.link.limits
        if not (low < level if side < 0 else level < high):
            return side * np.inf
        if level < low or high < level:
            return -side * np.inf
        return float(self.part.form.link.solve(level))

    def _mean(self, index: float) -> Real:
        link = self.part.form.link
        return link.at(min(max(rounded(index), link.cell.low), link.cell.high))

    @cached_property
    def _open_ends(self) -> list[tuple[int, int, float]]:
        """The parameter, the side and the value of each finite end that Θ leaves out."""
        return [
            (i, side, float(end))
            for i, domain in enumerate(self.part.domains)
            for own in getattr(domain, "parts", ())
            for side, end, is_in in ((-1, own.low, own.has_low), (1, own.high, own.has_high))
            if end.is_finite and not is_in
        ]

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The constraints a @ θ <= b, and which of them are strict."""
        slopes, offsets = self.part.form[:2]
        rows = [(np.zeros(slopes.shape[1]), 0.0, False)]
        for k, band in self.bands.items():
            rows.append((-slopes[k], offsets[k] - self._index(band.low, -1), not band.has_low))
            rows.append((slopes[k], self._index(band.high, 1) - offsets[k], not band.has_high))
        for i, side, end in self._open_ends:
            row = side * self.part.form.scales * (np.arange(slopes.shape[1]) == i)
            rows.append((row, row[i] * end, True))
        ceiling = self._index(self.top.high, 1)
        rivals = list(zip(slopes[self.available], offsets[self.available], strict=True))
        rows += [(a, ceiling - b, False) for a, b in rivals]
        if self.best is not None:
            k = self.best
            rows += [(a - slopes[k], offsets[k] - b, False) for a, b in rivals]
            rows.append((-slopes[k], offsets[k] - self._index(self.top.low, -1), False))
        a, b, strict = map(np.array, zip(*(row for row in rows if row[1] < np.inf), strict=True))
        return a, b, strict

    @property
    def _unit(self) -> float:
        """How far the indices range over Θ, if that is less than 1."""
        form = self.part.form
        return float(min(((form.high - form.low) * form.scales).max(), 1))

    def _least(
        self, a: np.ndarray, b: np.ndarray, slack: bool = False
    ) -> tuple[float, np.ndarray | None]:
        """The least z with a @ θ + b <= z over the region's closure, and where.

        With `slack`, the strict constraints must hold with room -z instead.
        """
        rows, limits, strict = self._rows
        if np.isneginf(limits).any():
            return np.inf, None
        form, unit = self.part.form, self._unit
        # HiGHS has absolute tolerances, so the unknowns and then the rows are brought to size 1.
        steps = unit / form.scales
        matrix = np.block(
            [
                [rows * steps / unit, -1.0 * (strict & slack)[:, None]],
                [a * steps / unit, -np.ones((len(a), 1))],
            ]
        )
        sizes = abs(matrix[:, :-1]).max(axis=1)
        sizes = np.where(sizes > 0, sizes, 1)
        found = linprog(
            np.eye(matrix.shape[1])[-1],
            matrix / sizes[:, None],
            np.concatenate([limits, -b]) / unit / sizes,
            bounds=[*zip(form.low / steps, form.high / steps, strict=True), (None, None)],
            options={"primal_feasibility_tolerance": TOLERANCE, "presolve": False},
        )
        if found.status in (_INFEASIBLE, _UNBOUNDED):
            return (np.inf if found.status == _INFEASIBLE else -np.inf), None
        if not found.success:
            raise ArithmeticError(f"HiGHS could not solve a linear program: {found.message}")
        return float(found.fun) * unit, found.x[:-1] * steps

    @cached_property
    def _interior(self) -> np.ndarray | None:
        room, point = self._least(
            np.zeros((1, len(self.part.params))), np.array([-self._unit]), slack=True
        )
        return point if room < 0 else None

    def is_empty(self) -> bool:
        return self._interior is None

    def tops(self) -> Stretch:
        slopes, offsets = self.part.form[:2]
        arms = np.flatnonzero(self.available).tolist() if self.best is None else [self.best]
        high = max(-self._least(-slopes[[k]], -offsets[[k]])[0] for k in arms)
        low = self._least(slopes[self.available], offsets[self.available])[0]
        return Stretch(self._mean(low), self._mean(high), True, True)

    def nearest(self, arm: int, level: Real) -> Distance:
        slope, offset = self.part.form.slopes[arm], self.part.form.offsets[arm]
        offsets = np.array([1, -1]) * (offset - float(self.part.form.link.solve(level)))
        away, point = self._least(np.array([slope, -slope]), offsets)
        if point is None or self._interior is None:
            return NOWHERE
        if any(point[i] == end for i, _, end in self._open_ends):
            point += 1e-12 * (self._interior - point)
        reached = self._mean(slope @ point + offset)
        distance = rounded(
            0 if away <= TOLERANCE * self._unit else abs(float(reached) - float(level))
        )
        return Distance(distance, distance, place_at(point))

    def some_place(self) -> Place | None:
        return None if self._interior is None else place_at(self._interior)

    def is_exact(self) -> bool:
        return True
