"""The θ at which the arms that are best at θ* are beaten: what a policy must rule out.

For regret only the confusing ones count, at which those arms keep their means.
"""

from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np
import sympy as sp
from scipy.optimize import minimize_scalar

from symbandit.analysis.atlas import atlas
from symbandit.analysis.gaps import Alternative, Gaps
from symbandit.analysis.line_region import LineRegion
from symbandit.analysis.local_search import LocalSearch, formulas_of
from symbandit.analysis.ordered_alternatives import InOrder
from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.cells import Cell, Stretch, overlay
from symbandit.calculus.curve import Arc
from symbandit.calculus.real import Real
from symbandit.problem.parts import Line, Linear, Table


class Alternatives(Protocol):
    """Finds the alternatives that given numbers of pulls tell least well from θ*."""

    def __call__(self, pulls: np.ndarray) -> Iterator[Alternative]: ...


def alternatives(standing: Gaps, *, confusing: bool) -> Alternatives:
    """The search that suits the problem."""
    part, *others = standing.problem.parts
    if isinstance(part, Line) and not others:
        return _OnLine(standing, part, confusing)
    if isinstance(part, Table) and not others:
        is_rival = ~part.best[:, standing.best].any(axis=1)
        if confusing:
            is_rival &= (part.mean_table == standing.floats)[:, standing.best].all(axis=1)
        rows = np.flatnonzero(is_rival & standing.allows(part.mean_table))
        table = standing.divergences(part.mean_table[rows])
        return lambda pulls: (
            Alternative(table[i], partial(_in_row, part, int(rows[i])))
            for i in np.argsort(table @ pulls + 1e-12 * table.sum(axis=1))[:20]
        )
    if isinstance(part, Linear) and not others and InOrder.serves(part):
        return InOrder(standing, part, confusing)
    return LocalSearch(standing, confusing)


class _OnLine:
    """Cells from the exact atlas. Their ends are exact; inside them the least is searched for."""

    def __init__(self, standing: Gaps, part: Line, confusing: bool) -> None:
        self._standing, self._stack = standing, formulas_of(standing.problem)
        region = LineRegion(atlas(part), part.cells)
        if confusing:
            kept = {
                k: Stretch(standing.means[k], standing.means[k], True, True) for k in standing.best
            }
            region = region.within(kept)
        charts = [
            (c.cell, c.means) for c in region.atlas.charts if c.best.isdisjoint(standing.best)
        ]
        self._ends: list[Alternative] = []
        self._scans: list[tuple[np.ndarray, np.ndarray]] = []
        for cell, _, arcs in overlay([(cell, None) for cell in region.cells], charts):
            for x in dict.fromkeys(cell):
                means = [arc.at(x) for arc in arcs]
                if standing.allows(np.array(means, float)):
                    divergences = standing.divergences_after(standing.changes(means))
                    self._ends.append(Alternative(divergences, partial(_exact, arcs, x)))
            if not cell.is_point:
                points = _scan(cell)
                self._scans.append((points, self._at(points)))

    def _at(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            means = self._stack(NUMPY, [x])[: len(self._standing.means)].T
            return np.nan_to_num(self._standing.divergences(means), nan=1e100, posinf=1e100)

    def __call__(self, pulls: np.ndarray) -> Iterator[Alternative]:
        yield from self._ends
        for x, table in self._scans if pulls.any() else ():
            i = int((table @ pulls).argmin())
            if table[i] @ pulls < 1.5:
                around = x[max(i - 1, 0)], x[min(i + 1, len(x) - 1)]
                tolerance = {"xatol": 1e-7 * (around[1] - around[0])}
                found = minimize_scalar(
                    lambda x: self._at(x) @ pulls, bounds=around, options=tolerance
                )
                yield Alternative(self._at(found.x))
        yield from (Alternative(table[0]) for _, table in self._scans if not self._ends)


def _in_row(part: Table, row: int, arm: int) -> sp.Expr:
    return part.exact(row, arm)[0]


def _exact(arcs: tuple[Arc, ...], x: Real, arm: int) -> sp.Expr:
    return arcs[arm].at(x).expr


def _scan(cell: Cell) -> np.ndarray:
    """Points inside the cell, denser toward its ends."""
    low, high = map(float, cell)
    if np.isfinite(high - low):
        shares = np.r_[np.geomspace(1e-7, 1e-2, 50), np.linspace(1e-2, 0.5, 150)]
        x = np.r_[low + (high - low) * shares, high - (high - low) * shares]
    else:
        x = float(cell.inside()) + np.sinh(np.linspace(-20, 20, 801))
    return np.unique(np.r_[x[(low < x) & (x < high)], float(cell.inside())])
