"""The θ that fits a tally best: a global search by bounds, then Gauss–Newton steps."""

from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp

from symbandit._jax.backend import JAX, Array, while_loop
from symbandit.analysis.enclosure import Enclosure
from symbandit.calculus.boxes import Axes
from symbandit.calculus.core import to_core
from symbandit.inference.deviance import Deviance
from symbandit.inference.refinement import Divisible, refine
from symbandit.problem.parts import Part, Rivals
from symbandit.sets.boxes import LoweredBoxes
from symbandit.sets.convex import convex
from symbandit.sets.engine import Engine
from symbandit.sets.rivals import LoweredRivals
from symbandit.sets.table import LoweredTable
from symbandit.sets.utility_bounds import Lowered

_POLISH_STEPS = 60, 400
_NOT_SMOOTH = sp.Abs, sp.Max, sp.Min, sp.floor, sp.Piecewise


class Fit(NamedTuple):
    """`rank` counts the parameters that the data moved freely: not at an edge, kink or jump."""

    theta: Array
    means: Array
    rank: Array | int


@lru_cache(maxsize=256)
def coarse_cover(part: Lowered, stated: Part) -> Enclosure:
    """A part's cover that assumes no prior: even, or by powers of ten where it has no end."""
    domain = stated.domains[0]
    low, high = domain.starts[0], domain.ends[-1]
    powers = 10.0 ** np.arange(-1, 12)
    return part.cover(
        np.linspace(low, high, 33) if np.isfinite(high - low) else np.r_[0, powers, -powers]
    )


def _toward_zero(part: Lowered, stated: Part) -> Array:
    """Points of Θ at every scale. Far out in a wide range a formula may be flat, and no guide."""
    points = coarse_cover(part, stated).centre[:, ::8, None] * 10.0 ** -np.arange(1, 20)
    axes = Axes([(d.starts, d.ends) for d in stated.domains])
    return axes.below(np, points.reshape(len(points), -1))


def best_fit(engine: Engine, deviance: Deviance, fine: bool = False) -> Fit:
    """The fit of least deviance. `fine` searches longer."""
    parts = zip(engine.parts, engine.problem.parts, engine.arms, strict=True)
    found = [_of_part(part, stated, deviance.part(arms), fine) for part, stated, arms in parts]
    thetas, means, ranks = zip(*found, strict=True)
    return Fit(engine.by_param(thetas), engine.by_arm(means), sum(ranks))


def _of_rivals(part: LoweredRivals, stated: Rivals, deviance: Deviance, fine: bool) -> Fit:
    fits = [_of_part(*own, deviance, fine) for own in zip(part.rivals, stated.rivals, strict=True)]
    fits = [fit._replace(theta=stated.embedded(jnp, i, fit.theta)) for i, fit in enumerate(fits)]
    thetas, means, ranks = map(jnp.array, zip(*fits, strict=True))
    i = deviance(means.T).argmin()
    return Fit(thetas[i], means[i], ranks[i])


def _of_part(part: Lowered, stated: Part, deviance: Deviance, fine: bool) -> Fit:
    if isinstance(part, LoweredRivals) and isinstance(stated, Rivals):
        return _of_rivals(part, stated, deviance, fine)
    if stated.constraint and (solver := convex(stated)):
        each = jax.lax.map(
            lambda piece: solver.least(deviance, piece), np.arange(len(solver.pieces))
        )
        i = jnp.maximum(deviance(each.means.T), each.bound).argmin()
        return Fit(each.theta[i], each.means[i], each.rank[i])
    cells = coarse_cover(part, stated)
    if isinstance(part, Divisible):

        def urgency(measures: Array, _: Array) -> Array:
            least, found = measures
            return jnp.where(
                least < jnp.nanmin(found) - 0.05, -jnp.sqrt(least) - jnp.sqrt(found), -jnp.inf
            )

        size = (60, 64) if fine else (20, 6) if len(stated.params) == 1 else (8, 16)
        cells, _ = refine(
            part,
            cells,
            deviance.importance,
            lambda c: jnp.stack([deviance.least(c), deviance(c.means)]),
            urgency,
            size,
        )
    points, means = jnp.asarray(cells.centre), jnp.asarray(cells.means)
    if isinstance(part, LoweredBoxes) and stated.constraint is None:
        points = jnp.hstack([points, _toward_zero(part, stated)])
        means = jnp.asarray(part.values(points)[0])
    i = jnp.where(jnp.isnan(means).any(0), jnp.inf, deviance(means)).argmin()
    start = Fit(points[:, i], means[:, i], 0)
    if isinstance(part, LoweredTable):
        return start
    return _polished(part, stated, deviance, start, _POLISH_STEPS[fine])


def _polished(part: Lowered, stated: Part, deviance: Deviance, start: Fit, steps: int) -> Fit:
    """Levenberg and Marquardt's method, with the parameters that press on an edge held there."""
    axes = Axes([(d.starts, d.ends) for d in stated.domains])
    kinks = [x for mean in stated.means for x in to_core(mean).atoms(*_NOT_SMOOTH)]
    is_smooth = np.array([not any(x.has(s) for x in kinks) for s in stated.symbols])
    is_smooth &= stated.constraint is None

    def is_free(theta: Array, pull: Array) -> Array:
        return ~(((theta <= axes.low) & (pull < 0)) | ((theta >= axes.high) & (pull > 0)))

    def linearised(theta: Array, means: Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The weighted Jacobian with unit columns, their lengths, and the gradient."""
        weights = jnp.sqrt(deviance.information(means))[:, None]
        slopes = weights * jax.jacfwd(lambda x: part.values(x)[0])(theta)
        slopes = jnp.where(jnp.isfinite(slopes) & ~axes.is_discrete, slopes, 0)
        lengths = jnp.linalg.norm(slopes, axis=0) + 1e-300
        pull = (slopes / lengths).T @ (weights * (deviance.observed - means)[:, None])[:, 0]
        return slopes / lengths, lengths, pull

    def step(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        count, damping, theta, means = carry
        slopes, lengths, pull = linearised(theta, means)
        slopes, pull = (x * is_free(theta, pull) for x in (slopes, pull))
        change = _solve(slopes.T @ slopes + damping * jnp.eye(len(theta)), pull) / lengths
        moved = axes.below(jnp, theta + change)
        new = part.values(moved)[0]
        is_better = deviance(new[:, None])[0] < deviance(means[:, None])[0]
        is_better &= stated.constraint.holds(JAX, moved) if stated.constraint else True
        is_done = (abs(pull).max() < 1e-5) | (damping > 1e6)
        return (
            jnp.where(is_done, steps, count + 1),
            jnp.maximum(damping * jnp.where(is_better, 0.2, 8), 1e-12),
            jnp.where(is_better, moved, theta),
            jnp.where(is_better, new, means),
        )

    _, _, theta, means = while_loop(lambda c: c[0] < steps, step, (0, 1e-3, *start[:2]))
    slopes, _, pull = linearised(theta, means)
    # A pull that is left over shows a kink or a constraint, unless there is none.
    slopes = slopes * (is_free(theta, pull) & (is_smooth | (abs(pull) < 1e-2)))
    gram = slopes.T @ slopes
    return Fit(
        theta,
        means,
        jnp.round(jnp.trace(_solve(gram + 1e-10 * jnp.eye(len(theta)), gram))).astype(int),
    )


def _solve(matrix: Array, right: Array) -> Array:
    return right / matrix[0, 0] if len(matrix) == 1 else jnp.linalg.solve(matrix, right)
