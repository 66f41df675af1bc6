"""Regions of a linear part: polyhedra, decided by linear programming.

The means are link(slopes @ θ + offsets) with a rising link, and `slopes` has the shape (arms,
parameters). So a band, a best arm and a bound on the top are each some rows of a @ θ <= b. HiGHS
solves the programs in floats, and an extreme is exact where a dual solution in SymPy proves it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import cast

import numpy as np
import sympy as sp
from scipy.optimize import linprog, nnls

from symbandit.analysis.constrained import Constrained, place_at, rounded
from symbandit.analysis.region import NOWHERE, Distance, Place
from symbandit.analysis.union_region import Union
from symbandit.calculus.cells import Stretch
from symbandit.calculus.real import Real
from symbandit.problem.domain import Ranges
from symbandit.problem.linear import Form, float_rows, linear_row
from symbandit.problem.parts import Linear

TOLERANCE = 1e-9
_ROUNDING = 1e-14
_FAR = 1e7
_INFEASIBLE, _UNBOUNDED = 2, 3


@dataclass(frozen=True)
class LinearRegion(Constrained):
    """One polyhedron. All work is on the indices slopes @ θ + offsets, not on the means.

    The unknowns of each program are θ and one more number, z. Under constraints, the region lies
    in one `piece` of them.
    """

    part: Linear
    piece: int = 0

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
            for part in getattr(domain, "parts", ())
            for side, end, is_in in ((-1, part.low, part.has_low), (1, part.high, part.has_high))
            if end.is_finite and not is_in
        ]

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The constraints a @ θ <= b, and which of them are strict."""
        slopes, offsets = self.part.form.slopes, self.part.form.offsets
        rows = [(np.zeros(slopes.shape[1]), 0.0, False)]
        for k, band in self.bands.items():
            rows.append((-slopes[k], offsets[k] - self._index(band.low, -1), not band.has_low))
            rows.append((slopes[k], self._index(band.high, 1) - offsets[k], not band.has_high))
        for i, side, end in self._open_ends:
            row = side * self.part.form.scales * (np.arange(slopes.shape[1]) == i)
            rows.append((row, row[i] * end, True))
        if (constraint := self.part.constraint) and constraint.linear:
            walls = zip(*constraint.linear, constraint.is_strict, strict=True)
            rows += compress(walls, constraint.pieces[self.piece])
        ceiling = self._index(self.top.high, 1)
        slopes, offsets = self.part.ranking.slopes, self.part.ranking.offsets
        competitors = list(zip(slopes[self.available], offsets[self.available], strict=True))
        rows += [(a, ceiling - b, not self.top.has_high) for a, b in competitors]
        if self.best is not None:
            k = self.best
            rows += [(a - slopes[k], offsets[k] - b, False) for a, b in competitors]
            floor = self._index(self.top.low, -1)
            rows.append((-slopes[k], offsets[k] - floor, not self.top.has_low))
        a, b, strict = map(np.array, zip(*(row for row in rows if row[1] < np.inf), strict=True))
        return a, b, strict

    @cached_property
    def _band_indices(self) -> dict[int, np.ndarray]:
        """The two ends, as indices, of each band that has both."""
        ends = {
            k: np.array([self._index(band.low, -1), self._index(band.high, 1)])
            for k, band in self.bands.items()
        }
        return {
            k: pair for k, pair in ends.items() if np.isfinite(pair).all() and pair[0] < pair[1]
        }

    @cached_property
    def _unit(self) -> float:
        """The least of 1, how far the indices range over Θ, and the width of the narrowest band."""
        form, widths = self.part.form, (np.ptp(ends) for ends in self._band_indices.values())
        return float(min(((form.high - form.low) * form.scales).max(), 1, *widths))

    @cached_property
    def _origin(self) -> np.ndarray:
        """A point of Θ near the bands, from which the programs measure θ."""
        form, arms = self.part.form, [*self._band_indices]
        middles = (
            np.array([ends.mean() for ends in self._band_indices.values()]) - form.offsets[arms]
        )
        scaled = np.linalg.lstsq(form.slopes[arms] / form.scales, middles)[0]
        return np.asarray((scaled / form.scales).clip(form.low, form.high))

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
        if slack:  # room that is only rounding does not count
            limits = limits - _ROUNDING * strict * (abs(limits) + abs(rows * steps).max(axis=1))
        matrix = np.block(
            [
                [rows * steps / unit, -1.0 * (strict & slack)[:, None]],
                [a * steps / unit, -np.ones((len(a), 1))],
            ]
        )
        sizes, origin = abs(matrix[:, :-1]).max(axis=1), self._origin
        sizes = np.where(sizes > 0, sizes, 1)
        room = np.r_[limits - rows @ origin, -b - a @ origin] / unit / sizes
        ends = np.c_[(np.array([form.low, form.high]) - origin) / steps, [-np.inf, np.inf]]
        least, point = _least_last(matrix / sizes[:, None], room, ends)
        return least * unit, None if point is None else origin + point[:-1] * steps

    @cached_property
    def _interior(self) -> np.ndarray | None:
        room, point = self._least(
            np.zeros((1, len(self.part.params))), np.array([-self._unit]), slack=True
        )
        return point if room < 0 else None

    def is_empty(self) -> bool:
        return self._interior is None

    def tops(self) -> Stretch:
        ranking = self.part.ranking
        slopes, offsets = ranking.slopes, ranking.offsets
        arms = np.flatnonzero(self.available).tolist() if self.best is None else [self.best]
        walls = self.part.constraint
        # Under bands the slow exact ends are sought only where Θ may leave them out.
        if not self.bands or self._open_ends or (walls and walls.is_strict.any()):
            wins = {k: region for k in arms if not (region := self.where_best(k)).is_empty()}
            ends = [region._ends(ranking, self.part.payoffs, k) for k, region in wins.items()]
            if ends:
                return self._tops(min(x.low for x in ends), max(x.high for x in ends))
        high = max(-self._least(-slopes[[k]], -offsets[[k]])[0] for k in arms)
        low = self._least(slopes[self.available], offsets[self.available])[0]
        low, high = low - _ROUNDING * abs(low), high + _ROUNDING * abs(high)
        return self._tops(self._mean(low), self._mean(high))

    @cached_property
    def _exact_rows(self) -> tuple[list[list[sp.Expr]], np.ndarray]:
        """The closure's inequalities but the bands, exactly and in floats.

        A row holds the slopes, and then the value at θ = 0, of a formula that must be at most 0.
        """
        part, indices, link = self.part, self.part.ranking.indices, self.part.form.link
        excesses = [
            side * (symbol - end.expr)
            for symbol, domain in zip(part.symbols, part.domains, strict=True)
            for side, end in zip((-1, 1), cast(Ranges, domain).parts[0][:2], strict=True)
            if end.is_finite
        ]
        if part.constraint:
            excesses += compress(part.constraint.excesses, part.constraint.pieces[self.piece])
        arm_indices = [
            indices[k] if k in indices else link.solve(Real.of(payoff)).expr
            for k, payoff in enumerate(part.payoffs)
        ]
        competitors = [*compress(arm_indices, self.available)]
        low, high = self.top.low, self.top.high
        if np.isfinite(self._index(high, 1)):
            excesses += [index - link.solve(high).expr for index in competitors]
        if self.best is not None:
            floor = [link.solve(low).expr] if np.isfinite(self._index(low, -1)) else []
            excesses += [index - arm_indices[self.best] for index in (*competitors, *floor)]
        rows = [linear_row(excess, part.symbols) for excess in excesses]
        return rows, float_rows(rows)

    def _extreme(self, form: Form, arm: int, side: int) -> Real:
        """The form's least value, or for `side` -1 its most; exact if a dual solution proves it."""
        least, point = self._least(side * form.slopes[[arm]], side * form.offsets[[arm]])
        if point is not None:
            goal = linear_row(side * form.indices[arm], self.part.symbols)
            exact = _proved(goal, *self._exact_rows, point)
            if exact is not None and abs(float(exact) - least) <= 1e-7 * (abs(least) + self._unit):
                index = min(max(Real.of(side * exact), form.link.cell.low), form.link.cell.high)
                return form.link.at(index)
        return self._mean(side * least - side * TOLERANCE * self._unit)

    def _ends(self, form: Form, formulas: Sequence[sp.Expr], arm: int) -> Stretch:
        if arm not in form.indices:
            return Stretch(Real.of(formulas[arm]), Real.of(formulas[arm]), True, True)
        return Stretch(self._extreme(form, arm, 1), self._extreme(form, arm, -1), True, True)

    def values(self, arm: int) -> list[Stretch]:
        return [] if self.is_empty() else [self._ends(self.part.form, self.part.means, arm)]

    def nearest(self, arm: int, level: Real) -> Distance:
        slope, offset = self.part.form.slopes[arm], self.part.form.offsets[arm]
        offsets = np.array([1, -1]) * (offset - float(self.part.form.link.solve(level)))
        away, point = self._least(np.array([slope, -slope]), offsets)
        if point is None or self._interior is None:
            return NOWHERE
        is_top_open = self.top.low.is_finite and not self.top.has_low
        if is_top_open or any(np.isclose(point[i], end, 1e-14, 0) for i, _, end in self._open_ends):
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


def _least_last(
    matrix: np.ndarray, room: np.ndarray, ends: np.ndarray
) -> tuple[float, np.ndarray | None]:
    """The least last unknown x with matrix @ x <= room and x between the two rows of `ends`.

    HiGHS fails on limits that are far larger than the others, so it is first asked without them.
    If they turn out to matter, the answer is itself large, and is sought in larger units.
    """
    unit, goal = 1.0, np.eye(matrix.shape[1])[-1]
    while True:
        is_near, is_bound = room < _FAR * unit, ends * [[-1], [1]] < _FAR * unit
        solution = linprog(
            goal,
            matrix[is_near],
            room[is_near] / unit,
            bounds=np.where(is_bound, ends / unit, [[-np.inf], [np.inf]]).T,
            options={"primal_feasibility_tolerance": TOLERANCE, "presolve": False},
        )
        if solution.status == _INFEASIBLE:
            return np.inf, None
        if solution.success:
            point = solution.x * unit
            is_inside = is_bound | (point * [[-1], [1]] <= ends * [[-1], [1]])
            if is_inside.all() and (is_near | (matrix @ point <= room)).all():
                return float(solution.fun) * unit, point
        elif solution.status == _UNBOUNDED and is_near.all() and (is_bound | np.isinf(ends)).all():
            return -np.inf, None
        if (unit := unit * 1e3) > 1e290:
            raise ArithmeticError(f"HiGHS could not solve a linear program: {solution.message}")


def _proved(
    goal: list[sp.Expr], rows: list[list[sp.Expr]], table: np.ndarray, point: np.ndarray
) -> sp.Expr | None:
    """The goal's least value, from prices on the rows that bind at the best point."""
    at = np.r_[point, 1]
    table = table.reshape(-1, len(at))
    binding = np.flatnonzero(abs(table @ at) <= 1e-8 * (abs(table) @ abs(at)) + 1e-12)
    if not len(binding):
        return None
    weights = nnls(table[binding, :-1].T, -np.array(goal[:-1], float))[0]
    if not weights.any():
        return None
    used = sp.Matrix([rows[i] for i in binding[weights > 1e-10 * weights.max()]])
    try:
        prices, free = used[:, :-1].T.gauss_jordan_solve(-sp.Matrix(goal[:-1]))
    except ValueError:
        return None
    return None if len(free) or any(x < 0 for x in prices) else goal[-1] + used[:, -1].dot(prices)


@dataclass(frozen=True)
class PolytopesRegion(Union, Constrained):
    """A linear part under constraints that have several pieces."""

    part: Linear

    @cached_property
    def members(self) -> list[LinearRegion]:
        assert self.part.constraint is not None
        same = self.part, self.available, self.bands, self.best, self.top
        return [LinearRegion(*same, piece) for piece in range(len(self.part.constraint.pieces))]
