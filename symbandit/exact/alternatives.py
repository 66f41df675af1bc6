"""The θ at which the arms that are best at θ* are beaten: what a policy must rule out.

For regret only the confusing ones count, at which those arms keep their means.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Protocol

import numpy as np
import sympy as sp
from scipy.optimize import minimize, minimize_scalar

from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.boxes import Axes
from symbandit.calculus.cells import Cell, Stretch, overlay
from symbandit.calculus.curve import Arc
from symbandit.calculus.real import Real
from symbandit.calculus.stack import Stack
from symbandit.exact.atlas import atlas
from symbandit.exact.line_region import LineRegion
from symbandit.exact.ordered_alternatives import InOrder
from symbandit.exact.standing import Alternative, Standing
from symbandit.problem.parts import Line, Linear, Table
from symbandit.problem.problem import Problem

_STEP = 1e-8


class Alternatives(Protocol):
    """Finds the alternatives that given numbers of pulls tell least well from θ*."""

    def __call__(self, pulls: np.ndarray) -> Iterator[Alternative]: ...


def alternatives(standing: Standing, *, confusing: bool) -> Alternatives:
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
    return _Numerical(standing, confusing)


@lru_cache(maxsize=32)
def _stacked(problem: Problem) -> Stack:
    return Stack(problem.means + problem.payoffs, problem.symbols)


class _OnLine:
    """Cells from the exact atlas. Their ends are exact; inside them the least is searched for."""

    def __init__(self, standing: Standing, part: Line, confusing: bool) -> None:
        self._standing, self._stack = standing, _stacked(standing.problem)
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
                means = np.array([float(arc.at(x)) for arc in arcs])
                if standing.allows(means):
                    self._ends.append(
                        Alternative(standing.divergences(means), partial(_exact, arcs, x))
                    )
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


class _Numerical:
    """Local searches from several starts. Missing an alternative only lowers a lower bound."""

    def __init__(self, standing: Standing, confusing: bool) -> None:
        self._standing, self._confusing = standing, confusing
        self._stack = _stacked(standing.problem)
        self._axes = Axes([(d.starts, d.ends) for d in standing.problem.domains])
        theta = np.array(standing.values, float)[:, None]
        rng = np.random.default_rng(0)
        shares = rng.random((len(theta), 4000))
        picks = [
            np.array(ends)[:, rng.integers(len(ends[0]), size=4000)] for ends in self._axes.ranges
        ]
        low, high = np.swapaxes(picks, 0, 1)
        with np.errstate(all="ignore"):
            wide = theta + (1 + abs(theta)) * np.tan(np.pi * (shares - 0.5))
            spread = np.where(np.isfinite(high - low), low + shares * (high - low), wide)
            # Each point keeps a random share of θ*'s own values, where most alternatives lie.
            is_kept = rng.random(shares.shape) < rng.random(4000) - 0.3
            self._points = np.hstack([theta, np.where(is_kept, theta, spread.clip(low, high))])
            self._whole = standing.problem.part(range(len(theta)), ()).constraint
            if self._whole:
                self._points = self._points[
                    :, self._whole.holds(NUMPY, self._points) | (np.arange(4001) == 0)
                ]
            self._means, self._payoffs = np.split(self._stack(NUMPY, self._points), 2)
        self._rivals = [k for k in range(len(standing.means)) if k not in standing.best]
        self._last: dict[int, np.ndarray] = {}

    def __call__(self, pulls: np.ndarray) -> Iterator[Alternative]:
        best = self._standing.best
        pulls = pulls / (pulls.max() or 1) + 1e-9
        weights = pulls + 1e3 * self._confusing * np.isin(np.arange(len(pulls)), best)
        costs = np.nan_to_num(self._standing.divergences(self._means.T) @ weights, nan=np.inf)
        for arm in self._rivals:
            is_ahead = self._payoffs[arm] > self._payoffs[best].max(axis=0)
            wins = np.flatnonzero(is_ahead & self._standing.allows(self._means.T))
            chosen = wins[np.argsort(costs[wins])[: 1 if arm in self._last else 4]]
            for start in [self._last.get(arm, self._points[:, 0]), *self._points[:, chosen].T]:
                with np.errstate(all="ignore"):
                    found = self._descend(arm, pulls, start)
                if found is not None:
                    yield Alternative(found)
        self._rivals = list(self._last)

    def _descend(self, arm: int, pulls: np.ndarray, start: np.ndarray) -> np.ndarray | None:
        standing, best = self._standing, self._standing.best
        lead = 1e-6 * float(max(standing.gaps))
        scale = np.nanmedian(abs(self._points - self._points[:, :1]), axis=1)
        scale = np.where(scale > 0, scale, 1)
        own = self._whole
        if own:
            piece = own.pieces[(own.pieces @ np.maximum(own.excess(NUMPY, start), 0)).argmin()]

        @lru_cache(maxsize=4)
        def measure(*z: float) -> list[np.ndarray]:
            """Divergences, leads, drifts and room in the constraints: at z, then their slopes."""
            steps = np.where(np.array(z) * scale < self._axes.high - _STEP * scale, _STEP, -_STEP)
            points = np.array(z)[:, None] + np.c_[np.zeros(len(z)), np.diag(steps)]
            means, payoffs = np.split(self._stack(NUMPY, points * scale[:, None]), 2)
            drift = means[best] - standing.floats[best, None]
            room = -own.excess(NUMPY, points * scale[:, None])[piece] if own else drift[:0]
            found = (
                standing.divergences(means.T).T,
                payoffs[arm] - payoffs[best] - lead,
                drift,
                room,
            )
            return [np.c_[x[:, 0], (x[:, 1:] - x[:, :1]) / steps] for x in found]

        constraints = [
            {
                "type": kind,
                "fun": lambda z, i=i: measure(*z)[i][:, 0],
                "jac": lambda z, i=i: measure(*z)[i][:, 1:].copy(),
            }
            for i, kind in [(1, "ineq"), *[(2, "eq")] * self._confusing, *[(3, "ineq")] * bool(own)]
        ]
        bounds = []
        for x, unit, (starts, ends) in zip(start, scale, self._axes.ranges, strict=True):
            i = max(np.searchsorted(starts, x, side="right") - 1, 0)
            bounds.append((starts[i] / unit, ends[i] / unit))
        z = minimize(
            lambda z: pulls @ measure(*z)[0][:, 0],
            start / scale,
            jac=lambda z: pulls @ measure(*z)[0][:, 1:],
            method="SLSQP",
            bounds=bounds,
            constraints=constraints,
            options={"ftol": 1e-12, "maxiter": 40},
        ).x
        divergences, margins, drift, room = (x[:, 0] for x in measure(*z))
        if not ((margins > -lead / 2).all() and (room > -1e-9 * scale.max()).all()) or (
            self._confusing and abs(drift).max() > 1e-9 * np.ptp(standing.floats)
        ):
            return None
        self._last[arm] = z * scale
        return divergences
