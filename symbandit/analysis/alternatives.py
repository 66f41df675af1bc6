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
    """A search for the alternatives that given numbers of pulls tell least well from θ*."""

    def __call__(self, pulls: np.ndarray) -> Iterator[Alternative]: ...


def alternatives(at_truth: Gaps, *, confusing: bool) -> Alternatives:
    """The search that suits the problem."""
    part, *others = at_truth.problem.parts
    if isinstance(part, Line) and not others:
        return _OnLine(at_truth, part, confusing)
    if isinstance(part, Table) and not others:
        is_alternative = ~part.best[:, at_truth.best].any(axis=1)
        if confusing:
            is_alternative &= (part.mean_table == at_truth.floats)[:, at_truth.best].all(axis=1)
        rows = np.flatnonzero(is_alternative & at_truth.allows(part.mean_table))
        table = at_truth.divergences(part.mean_table[rows])
        return lambda pulls: (
            Alternative(table[i], partial(_in_row, part, int(rows[i])))
            for i in np.argsort(table @ pulls + 1e-12 * table.sum(axis=1))[:20]
        )
    if isinstance(part, Linear) and not others and InOrder.serves(part):
        return InOrder(at_truth, part, confusing)
    return LocalSearch(at_truth, confusing)


class _OnLine:
    """The alternatives on a line: the exact ends of the atlas's cells, and a search inside them."""

    def __init__(self, at_truth: Gaps, part: Line, confusing: bool) -> None:
        self._at_truth, self._stack = at_truth, formulas_of(at_truth.problem)
        region = LineRegion(atlas(part), part.cells)
        if confusing:
            unchanged = {
                k: Stretch(at_truth.means[k], at_truth.means[k], True, True) for k in at_truth.best
            }
            region = region.within(unchanged)
        charts = [
            (c.cell, c.means) for c in region.atlas.charts if c.best.isdisjoint(at_truth.best)
        ]
        self._ends: list[Alternative] = []
        self._scans: list[tuple[np.ndarray, np.ndarray]] = []
        for cell, _, arcs in overlay([(cell, None) for cell in region.cells], charts):
            for x in dict.fromkeys(cell):
                means = [arc.at(x) for arc in arcs]
                if at_truth.allows(np.array(means, float)):
                    divergences = at_truth.divergences_after(at_truth.changes(means))
                    self._ends.append(Alternative(divergences, partial(_exact, arcs, x)))
            if not cell.is_point:
                points = _scan(cell)
                self._scans.append((points, self._at(points)))

    def _at(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            means = self._stack(NUMPY, [x])[: len(self._at_truth.means)].T
            return np.nan_to_num(self._at_truth.divergences(means), nan=1e100, posinf=1e100)

    def __call__(self, pulls: np.ndarray) -> Iterator[Alternative]:
        yield from self._ends
        for x, table in self._scans if pulls.any() else ():
            i = int((table @ pulls).argmin())
            if table[i] @ pulls < 1.5:
                around = x[max(i - 1, 0)], x[min(i + 1, len(x) - 1)]
                tolerance = {"xatol": 1e-7 * (around[1] - around[0])}
                minimum = minimize_scalar(
                    lambda x: self._at(x) @ pulls, bounds=around, options=tolerance
                )
                yield Alternative(self._at(minimum.x))
        yield from (Alternative(table[0]) for _, table in self._scans if not self._ends)


def _in_row(part: Table, row: int, arm: int) -> sp.Expr:
    mean, _ = part.exact(row, arm)
    return mean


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
