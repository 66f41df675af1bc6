"""The θ that fits a tally best: a global search by bounds, then Gauss–Newton steps.

    θ̂ = argmin over Θ of the deviance D(μ(θ))

Each independent part is fitted on its own. Slopes are arrays of arms by parameters.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp

from symbandit._jax import keys
from symbandit._jax.backend import JAX, Array, while_loop
from symbandit._jax.forms import Numeric
from symbandit._jax.programs import cached
from symbandit.analysis.enclosure import Enclosure
from symbandit.calculus.core import to_core
from symbandit.inference.deviance import Deviance
from symbandit.inference.methods import QUICK, Tempering
from symbandit.inference.model import ByPart, Indices
from symbandit.inference.refinement import refine
from symbandit.problem.parts import Part, Rivals
from symbandit.problem.problem import Problem
from symbandit.sets.convex import convex
from symbandit.sets.covers import BoxCover, TableCover, cover_of, first_cells

_POLISH_STEPS = 60, 400
_NOT_SMOOTH = sp.Abs, sp.Max, sp.Min, sp.floor, sp.Piecewise
_AT_THE_EDGE = 1e-5
"""A parameter within so many standard errors of an edge of its range counts as on it,
if the data press it against the edge by as much."""


class Fit(NamedTuple):
    """A best fit. `rank` counts the parameters that moved freely: not at an edge, kink or jump."""

    theta: Array
    means: Array
    rank: Array | int


class _Descent(NamedTuple):
    steps: Array
    damping: Array
    theta: Array
    means: Array


class Fitter(Numeric):
    """Finds the best fit of one part. Deviances are of the part's own arms."""

    numeric = "_cover", "first", "_rivals", "_convex", "_by_blocks"

    def __init__(self, problem: Problem, part: Part) -> None:
        self._cover, self.first = cover_of(part), first_cells(part)
        self._rivals = [Fitter(problem, rival) for rival in getattr(part, "rivals", ())]
        self._layout = part.layout if isinstance(part, Rivals) else None
        self._axes, self._constraint = part.box, part.constraint
        self._convex = convex(part) if part.constraint else None
        # Halving boxes cannot reach the parameters of many segments, but SMC goes block by block.
        is_wide = isinstance(self._cover, BoxCover) and len(part.params) > 4 and not part.constraint
        sampler = Tempering(problem, part, stand_ins=True) if is_wide else None
        self._by_blocks = sampler if sampler and sampler.blocks else None
        kinks = {x for mean in set(part.mean_templates) for x in to_core(mean).atoms(*_NOT_SMOOTH)}
        kinked = {symbol for kink in kinks for symbol in kink.free_symbols}
        self._is_smooth = np.array([not (s in kinked or part.constraint) for s in part.symbols])

    def __call__(self, deviance: Deviance, fine: bool) -> Fit:
        """The fit of least deviance. `fine` searches longer."""
        if self._layout:
            fits = [rival(deviance, fine) for rival in self._rivals]
            thetas = [self._layout.embedded(jnp, i, fit.theta) for i, fit in enumerate(fits)]
            fitted, ranks = jnp.array([x.means for x in fits]), jnp.array([x.rank for x in fits])
            best = deviance(fitted.T).argmin()
            return Fit(jnp.array(thetas)[best], fitted[best], ranks[best])
        if solver := self._convex:
            pieces = np.arange(len(solver.pieces))
            by_piece = jax.lax.map(lambda piece: solver.least(deviance, piece), pieces)
            best = jnp.maximum(deviance(by_piece.means.T), by_piece.bound).argmin()
            return Fit(by_piece.theta[best], by_piece.means[best], by_piece.rank[best])
        cells = self._searched(deviance, fine)
        points, means = jnp.asarray(cells.centre), jnp.asarray(cells.means)
        if isinstance(self._cover, BoxCover) and self._constraint is None:
            points = jnp.hstack([points, self._toward_zero()])
            if self._by_blocks:
                points = jnp.hstack(
                    [points, self._by_blocks.build(deviance, keys.key(0), QUICK).low]
                )
            means = jnp.asarray(self._cover.values(points)[0])
        best = jnp.where(jnp.isnan(means).any(0), jnp.inf, deviance(means)).argmin()
        start = Fit(points[:, best], means[:, best], 0)
        if isinstance(self._cover, TableCover):
            return start
        return self._polished(deviance, start, _POLISH_STEPS[fine])

    def _searched(self, deviance: Deviance, fine: bool) -> Enclosure:
        """Cells that are finest where a better fit may lie."""
        size = len(self._axes.low)
        if isinstance(self._cover, TableCover) or self._by_blocks:
            return self.first

        def measure(cells: Enclosure) -> Array:
            return jnp.stack([deviance.least(cells), deviance(cells.means)])

        def urgency(measures: Array, _: Array) -> Array:
            least, at_centre = measures
            may_be_better = least < jnp.nanmin(at_centre) - 0.05
            return jnp.where(may_be_better, -jnp.sqrt(least) - jnp.sqrt(at_centre), -jnp.inf)

        steps = (60, 64) if fine else (20, 6) if size == 1 else (8, 16)
        return refine(self._cover, self.first, deviance.importance, measure, urgency, steps)[0]

    def _toward_zero(self) -> Array:
        """Points of Θ at every scale, since far out a formula may be flat and so no guide."""
        points = self.first.centre[:, ::8, None] * 10.0 ** -np.arange(1, 20)
        return self._axes.below(jnp, points.reshape(len(points), -1))

    def _polished(self, deviance: Deviance, start: Fit, most_steps: int) -> Fit:
        """Levenberg and Marquardt's method. A parameter that presses on an edge is held there."""
        axes, values, identity = self._axes, self._cover.values, np.eye(len(start.theta))

        def is_free(theta: Array, lengths: Array, pull: Array) -> Array:
            room = jnp.where(pull < 0, theta - axes.low, axes.high - theta)
            return (room * lengths > _AT_THE_EDGE) | (jnp.abs(pull) < _AT_THE_EDGE)

        def linearised(theta: Array, means: Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            """The weighted Jacobian with unit columns, their lengths, and the gradient."""
            weights = jnp.sqrt(deviance.information(means))[:, None]
            slopes = weights * jax.jacfwd(lambda x: values(x)[0])(theta)
            slopes = jnp.where(jnp.isfinite(slopes) & ~axes.is_discrete, slopes, 0)
            lengths = jnp.linalg.norm(slopes, axis=0) + 1e-300
            pull = (slopes / lengths).T @ (weights * (deviance.observed - means)[:, None])[:, 0]
            return slopes / lengths, lengths, pull

        def step(old: _Descent) -> _Descent:
            slopes, lengths, pull = linearised(old.theta, old.means)
            slopes, pull = (x * is_free(old.theta, lengths, pull) for x in (slopes, pull))
            change = _solve(slopes.T @ slopes + old.damping * identity, pull) / lengths
            theta = axes.below(jnp, old.theta + change)
            means = values(theta)[0]
            is_better = deviance(means[:, None])[0] < deviance(old.means[:, None])[0]
            is_better &= self._constraint.holds(JAX, theta) if self._constraint else True
            is_done = (abs(pull).max() < 1e-5) | (old.damping > 1e6)
            return _Descent(
                jnp.where(is_done, most_steps, old.steps + 1),
                jnp.maximum(old.damping * jnp.where(is_better, 0.2, 8), 1e-12),
                jnp.where(is_better, theta, old.theta),
                jnp.where(is_better, means, old.means),
            )

        first = _Descent._make((0, 1e-3, start.theta, start.means))
        _, _, theta, means = while_loop(lambda x: x.steps < most_steps, step, first)
        slopes, lengths, pull = linearised(theta, means)
        # A pull that is left over shows a kink or a constraint, unless there is none.
        slopes = slopes * (is_free(theta, lengths, pull) & (self._is_smooth | (abs(pull) < 1e-2)))
        gram = slopes.T @ slopes
        rank = jnp.round(jnp.trace(_solve(gram + 1e-10 * identity, gram))).astype(int)
        return Fit(theta, means, rank)


Fitters = ByPart[Fitter]


@cached
def fitters_of(problem: Problem) -> Fitters:
    """A fitter for each part of a problem."""
    return ByPart(problem, lambda part: Fitter(problem, part))


def best_fit(fitters: Fitters, deviance: Deviance, fine: bool = False) -> Fit:
    """The fit of least deviance. `fine` searches longer."""
    fits = fitters.map(lambda fitter, at: fitter(deviance.part(at.arms), fine))
    thetas, means, ranks = zip(*fits, strict=True)
    return Fit(fitters.by_param(thetas), fitters.by_arm(means), fitters.by_number(ranks).sum())


def coarse_fit(fitters: Fitters, deviance: Deviance) -> Array:
    """The means at the best of the first cells, which cost no search."""

    def of_part(fitter: Fitter, at: Indices) -> Array:
        means = jnp.asarray(fitter.first.means)
        return means[:, deviance.part(at.arms)(means).argmin()]

    return fitters.by_arm(fitters.map(of_part, at_once=True))


def _solve(matrix: Array, right: Array) -> Array:
    return right / matrix[0, 0] if len(matrix) == 1 else jnp.linalg.solve(matrix, right)
