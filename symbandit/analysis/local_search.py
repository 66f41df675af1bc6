"""The alternatives to θ* in any problem of several parameters, by local searches.

For a challenger, an arm that is not best at θ*, and given pulls n, a search solves

    minimise  Σ_k n_k KL_k(θ*, θ* + δ)   subject to   the challenger leads the best arms at θ* + δ

and, for a confusing alternative, to the best arms' means being unchanged. Missing an alternative
only lowers a lower bound. A gap may be many powers of ten below the means, so everything is
measured as a change from θ*, and in units of the challenger's own gap.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from flint import arb
from scipy.optimize import minimize

from symbandit.analysis.gaps import Alternative, Gaps
from symbandit.calculus import balls
from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.boxes import Axes
from symbandit.calculus.core import Undefined, to_core
from symbandit.calculus.stack import Stack
from symbandit.problem import tabulation
from symbandit.problem.problem import Problem

_STARTS = 4000
_LEAD = 1e-6
"""The challenger must be ahead by this share of its gap, since a tie is no alternative."""
_ROUNDED_GAP = 1e-5
"""Floats are too coarse for a gap below this share of the utilities, and balls take over."""
_STEP = 1e-8
_PASSES = 8


@lru_cache(maxsize=32)
def formulas_of(problem: Problem) -> Stack:
    """The arms' means, and then their utilities."""
    return Stack(problem.means + problem.payoffs, problem.symbols)


class _Local(NamedTuple):
    """Quantities at one δ. Each has its value in the first column, and its slopes in the others.

    Attributes:
        changes: The change of each arm's mean.
        leads: The challenger's lead over each best arm.
        room: What is left under each of the problem's constraints.
    """

    changes: np.ndarray
    leads: np.ndarray
    room: np.ndarray


class LocalSearch:
    """A search that starts from several random points at first, and later from its last end."""

    def __init__(self, at_truth: Gaps, confusing: bool) -> None:
        self._at_truth, self._confusing, problem = at_truth, confusing, at_truth.problem
        self._axes = Axes([(d.starts, d.ends) for d in problem.domains])
        self._theta = np.array(at_truth.values, float)
        self._gaps = np.array(at_truth.gaps, float)
        self._constraint = problem.part(range(len(self._theta)), ()).constraint
        with np.errstate(all="ignore"):
            points = self._random_points()
            self._means, self._payoffs = np.split(formulas_of(problem)(NUMPY, points), 2)
        self._shifts = points - self._theta[:, None]
        usual = np.nanmedian(abs(self._shifts), axis=1)
        self._scale = np.where(usual > 0, usual, 1)
        self._challengers = [k for k in range(len(at_truth.means)) if k not in at_truth.best]
        self._last: dict[int, np.ndarray] = {}

    def _random_points(self) -> np.ndarray:
        """The true θ* and then random points of Θ, a column each."""
        theta, rng = self._theta[:, None], np.random.default_rng(0)
        shares = rng.random((len(theta), _STARTS))
        ranges = [
            np.array(ends)[:, rng.integers(len(ends[0]), size=_STARTS)]
            for ends in self._axes.ranges
        ]
        low, high = np.swapaxes(ranges, 0, 1)
        wide = theta + (1 + abs(theta)) * np.tan(np.pi * (shares - 0.5))
        spread = np.where(np.isfinite(high - low), low + shares * (high - low), wide)
        # Each point keeps a random share of θ*'s own values, where most alternatives lie.
        is_unmoved = rng.random(shares.shape) < rng.random(_STARTS) - 0.3
        points = np.where(is_unmoved, theta, spread.clip(low, high))
        if self._constraint:
            points = points[:, self._constraint.holds(NUMPY, points)]
        return np.hstack([theta, points])

    def __call__(self, pulls: np.ndarray) -> Iterator[Alternative]:
        at_truth, best = self._at_truth, self._at_truth.best
        weights = pulls / (pulls.max() or 1) + 1e-9
        weights[best] += 1e3 * self._confusing
        costs = np.nan_to_num(at_truth.divergences(self._means.T) @ weights, nan=np.inf)
        for arm in self._challengers:
            is_ahead = self._payoffs[arm] > self._payoffs[best].max(axis=0)
            wins = np.flatnonzero(is_ahead & at_truth.allows(self._means.T))
            cheapest = wins[np.argsort(costs[wins])[: 1 if arm in self._last else 4]]
            for start in [self._last.get(arm, self._shifts[:, 0]), *self._shifts[:, cheapest].T]:
                with np.errstate(all="ignore"):
                    divergences = self._descend(arm, pulls, start)
                if divergences is not None:
                    yield Alternative(divergences)
        self._challengers = list(self._last)

    def _differences(self, arm: int, shifts: np.ndarray) -> np.ndarray:
        """The changes of the means and then the challenger's leads, at a δ and at steps from it.

        The first column is their value, and each other column its difference from that.
        """
        at_truth, problem = self._at_truth, self._at_truth.problem
        size = max(abs(at_truth.floats).max(), abs(float(max(at_truth.payoffs))))
        if self._gaps[arm] > _ROUNDED_GAP * size:
            values = np.asarray(formulas_of(problem)(NUMPY, self._theta[:, None] + shifts))
            return _differenced(values, at_truth.floats, arm, at_truth.best)
        with balls.precise():
            theta = np.array([balls.value(to_core(x)) for x in at_truth.values], object)
            points = theta[:, None] + np.frompyfunc(arb, 1, 1)(np.c_[np.zeros(len(theta)), shifts])
            at = dict(zip(problem.symbols, points, strict=True))
            try:
                values = np.array(
                    [tabulation.column(f, at) for f in problem.means + problem.payoffs]
                )
            except Undefined:
                values = np.full((2 * len(problem.names), points.shape[1]), arb("nan"))
            exact = _differenced(values[:, 1:], values[: len(problem.names), 0], arm, at_truth.best)
            return np.asarray(np.frompyfunc(balls.to_float, 1, 1)(exact), float)

    def _around(self, arm: int, shift: np.ndarray, piece: np.ndarray | None) -> _Local:
        """Values and forward differences at one δ."""
        point = self._theta + shift
        steps = _STEP * np.minimum(self._scale, 1 + abs(point))
        steps = np.where(point < self._axes.high - steps, steps, -steps)
        shifts = shift[:, None] + np.c_[np.zeros(len(shift)), np.diag(steps)]
        table = self._differences(arm, shifts)
        room = table[:0]
        if self._constraint:
            room = -np.asarray(self._constraint.excess(NUMPY, self._theta[:, None] + shifts))[piece]
            room[:, 1:] -= room[:, :1].copy()
        changes, leads = np.split(table / np.r_[1, steps], [len(self._gaps)])
        return _Local(changes, leads, room / np.r_[1, steps])

    def _descend(self, arm: int, pulls: np.ndarray, shift: np.ndarray) -> np.ndarray | None:
        """The divergences at the alternative that a search from this δ ends at, if it is one.

        SLSQP has absolute tolerances, so it runs again in new units while the cost falls steeply.
        """
        at_truth, piece, divergences = self._at_truth, None, None
        if constraint := self._constraint:
            excess = np.maximum(constraint.excess(NUMPY, self._theta + shift), 0)
            piece = constraint.pieces[(constraint.pieces @ excess).argmin()]
        local = self._around(arm, shift, piece)
        for _ in range(_PASSES):
            before = at_truth.divergences_after(local.changes[:, 0])
            # Among alternatives that the pulls cannot tell apart, the nearest is taken.
            weights = pulls + 1e-9 / (before.sum() or 1)
            shift = self._minimised(arm, weights, shift, piece, local)
            local = self._around(arm, shift, piece)
            after = at_truth.divergences_after(local.changes[:, 0])
            if self._is_alternative(arm, local) and np.isfinite(after).all():
                divergences, self._last[arm] = after, shift
                if 0.01 < after @ weights / (before @ weights) < 100:
                    break
            elif divergences is not None or not (
                after.sum() < before.sum() / 100 or not before.any()
            ):
                break
        return divergences

    def _drift_unit(self, arm: int) -> float:
        """A change of mean that matters as much as the challenger's gap."""
        means = self._at_truth.floats
        return float((np.ptp(means) or abs(means).max() or 1) * self._gaps[arm] / self._gaps.max())

    def _is_alternative(self, arm: int, local: _Local) -> bool:
        drift = abs(local.changes[self._at_truth.best, 0]).max() * self._confusing
        return bool(
            (local.leads[:, 0] > _LEAD / 2 * self._gaps[arm]).all()
            and (local.room[:, 0] > -1e-9 * self._scale.max()).all()
            and drift <= 1e-8 * self._drift_unit(arm)
        )

    def _minimised(
        self,
        arm: int,
        weights: np.ndarray,
        start: np.ndarray,
        piece: np.ndarray | None,
        local: _Local,
    ) -> np.ndarray:
        """One run of SLSQP, on δ in units that each cost about as much as the start."""
        at_truth, best, gap = self._at_truth, self._at_truth.best, self._gaps[arm]
        pull = local.leads[0, 1:] * self._scale**2
        closing = pull * gap / (pull @ local.leads[0, 1:])  # the δ that would close the gap
        reference = start if start.any() else np.nan_to_num(closing).clip(-self._scale, self._scale)
        units = self._scale * (abs(reference / self._scale).max() or 1)
        changes = local.changes[:, 0] if start.any() else local.changes[:, 1:] @ reference
        cost = np.nan_to_num(at_truth.divergences_after(changes) @ weights) or 1
        curvature = weights * at_truth.information(changes) @ local.changes[:, 1:] ** 2
        units = np.fmin(units * 1e3, np.sqrt(cost / curvature))

        @lru_cache(maxsize=4)
        def measure(*z: float) -> list[np.ndarray]:
            """The cost, and what must be at least 0, at least 0, and 0; with slopes in z."""
            changes, leads, room = (
                x * np.r_[1, units] for x in self._around(arm, units * z, piece)
            )
            value = at_truth.divergences_after(changes[:, 0]) @ weights
            slopes = at_truth.information(changes[:, 0]) * changes[:, 0] * weights @ changes[:, 1:]
            ahead = leads / gap - _LEAD * np.eye(len(z) + 1)[0]
            return [np.r_[value, slopes] / cost, ahead, room, changes[best] / self._drift_unit(arm)]

        # Each constraint is one entry of `measure`: the leads, the room, or the best arms' drift.
        kinds = [(1, "ineq")]
        if piece is not None:
            kinds.append((2, "ineq"))
        if self._confusing:
            kinds.append((3, "eq"))
        constraints = [
            {
                "type": kind,
                "fun": lambda z, i=i: measure(*z)[i][:, 0],
                "jac": lambda z, i=i: measure(*z)[i][:, 1:].copy(),
            }
            for i, kind in kinds
        ]
        bounds = []
        for i, (starts, ends) in enumerate(self._axes.ranges):
            x = self._theta[i] + start[i]
            stretch = np.maximum(starts - x, x - ends).argmin()
            bounds.append((np.array([starts[stretch], ends[stretch]]) - self._theta[i]) / units[i])
        solution = minimize(
            lambda z: measure(*z)[0][0],
            start / units,
            jac=lambda z: measure(*z)[0][1:].copy(),
            method="SLSQP",
            bounds=bounds,
            constraints=constraints,
            options={"ftol": 1e-12, "maxiter": 40},
        )
        return np.asarray(solution.x * units)


def _differenced(
    values: np.ndarray, true_means: np.ndarray, arm: int, best: list[int]
) -> np.ndarray:
    means, payoffs = np.split(values, 2)
    table = np.vstack([means - true_means[:, None], payoffs[arm] - payoffs[best]])
    return np.c_[table[:, 0], table[:, 1:] - table[:, :1]]
