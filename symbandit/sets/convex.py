"""The least deviance on a polytope, where it is convex in θ: an interior-point method.

    minimise D(link(slopes @ z + offsets))   subject to   a @ z ≤ b

Each Newton step moves z, the constraints' slacks and their prices together. The prices also give a
lower bound of the minimum. `slopes` is arms by parameters, and `a` is constraints by parameters.
"""

from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, while_loop
from symbandit._jax.forms import Numeric
from symbandit.calculus.arrays import NUMPY
from symbandit.calculus.core import X
from symbandit.calculus.stack import Stack
from symbandit.inference.deviance import Deviance
from symbandit.problem import linear
from symbandit.problem.parts import Boxes, Linear, Part, Rivals

_MOST_STEPS = 80
_GAP = 1e-4
"""The duality gap, in units of the deviance, at which the work ends."""


class Least(NamedTuple):
    """The best θ and its means; a lower bound of their deviance; and the directions left free."""

    theta: Array
    means: Array
    bound: Array
    rank: Array


class Convex(Numeric):
    """The solver for means that are a link of linear formulas. z is θ in units of the index."""

    numeric = (
        "_link",
        "_slopes",
        "_offsets",
        "_scales",
        "ranking",
        "_width",
        "_start",
        "_box",
        "_walls",
    )

    def __init__(self, part: Part, form: linear.Form) -> None:
        self._link = Stack([form.link.expr, form.link.expr.diff(X)], [X])
        self._has_link, self._offsets, self._scales = form.link.expr != X, form.offsets, form.scales
        ranking = part.ranking if isinstance(part, Linear) else form
        self.ranking = ranking.slopes, ranking.offsets
        self._slopes, size = form.slopes / form.scales, len(form.scales)
        low, high = form.low * form.scales, form.high * form.scales
        widths = (high - low)[np.isfinite(high - low)]
        self._width = np.array(np.median(widths) if len(widths) else 1.0)
        room = np.where(np.isfinite(high - low), (high - low) / 4, self._width)
        self._start = np.clip(0, low + room, high - room)
        ends = np.r_[high, -low]
        self._box = (
            np.vstack([np.eye(size), -np.eye(size)])[np.isfinite(ends)],
            ends[np.isfinite(ends)],
        )
        constraint = part.constraint
        no_walls = np.zeros((0, size)), np.zeros(0)
        a, b = constraint.linear if constraint and constraint.linear else no_walls
        self._walls = a / form.scales, b
        self.pieces = constraint.pieces if constraint else np.zeros((1, 0), bool)

    def least(
        self, deviance: Deviance, piece: Array, best: tuple[Array, Array] | None = None
    ) -> Least:
        """The least deviance on one piece of Θ.

        With `best`, an arm and a mask, it is taken only where no marked arm beats that arm.
        """
        slopes, offsets = self.ranking[0] / self._scales, self.ranking[1]
        rows: list[tuple[Array, Array, Array]] = [(*self._box, np.ones(len(self._box[1]), bool))]
        rows.append((*self._walls, jnp.asarray(self.pieces)[piece]))
        if best is not None:
            arm, competitors = best
            relative_slopes = slopes - jnp.asarray(slopes)[arm]
            leads = jnp.asarray(offsets)[arm] - offsets
            rows.append((relative_slopes, leads, competitors))
        a, b, is_on = map(jnp.concatenate, zip(*rows, strict=True))
        sizes = jnp.abs(a).max(1, initial=0)
        is_on &= (sizes > 0) | (b < 0)
        sizes = jnp.where(sizes > 0, sizes, 1)
        return self._solve(
            deviance, a * (is_on / sizes)[:, None], jnp.where(is_on, b / sizes, self._width)
        )

    def _solve(self, deviance: Deviance, a: Array, b: Array) -> Least:
        """The least deviance under a @ z <= b.

        The rows past the box may give way a little, so that an empty polytope costs much.
        """
        slopes, offsets, family = self._slopes, self._offsets, deviance.family

        def means(z: Array) -> Array:
            return self._link(JAX, [slopes @ z + offsets])[0]

        def pull(index: Array) -> Array:
            mean, slope = self._link(JAX, [index])
            variance = family.variance(JAX, family.inside(JAX, mean))
            return 2 * deviance.weights * (mean - deviance.observed) * slope / variance

        def system(z: Array, slack: Array, price: Array) -> tuple[Array, Array, Array, Array]:
            first, second = jax.jvp(pull, (slopes @ z + offsets,), (jnp.ones(len(offsets)),))
            curvature = slopes.T @ (jnp.maximum(jnp.nan_to_num(second), 0)[:, None] * slopes)
            stiffness = price / (slack + give * price)
            matrix = (
                curvature + a.T @ (stiffness[:, None] * a) + np.eye(len(z)) * 1e-8 / self._width**2
            )
            return matrix, curvature, slopes.T @ first + a.T @ price, stiffness

        def step(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            count, z, slack, price, _ = carry
            matrix, _, residual, stiffness = system(z, slack, price)
            gap = slack @ price
            aim = jnp.maximum(0.2 * gap, _GAP / 2) / max(len(b), 1)
            excess = a @ z - b + slack - give * price
            push = stiffness * (excess + aim / price - slack)
            move, alone = jnp.linalg.solve(matrix, jnp.c_[-residual - a.T @ push, residual]).T
            rise = stiffness * (a @ move) + push
            room = give * rise - a @ move - excess
            longest = jnp.maximum(-room / slack, -rise / price).max(initial=0) / 0.98
            if self._has_link:  # Newton's step overshoots on a link's flat tails
                longest = jnp.maximum(longest, jnp.abs(slopes @ move).max() / 2)
            share = 1 / jnp.maximum(longest, 1)
            error = gap + jnp.abs(residual @ alone) + jnp.abs(price * excess).sum()
            return count + 1, z + share * move, slack + share * room, price + share * rise, error

        def goes_on(carry: tuple[Array, ...]) -> Array:
            count, *_, error = carry
            return (count < _MOST_STEPS) & (error > 2 * _GAP)

        start: Array = jnp.asarray(self._start)
        steep = (
            deviance.information(means(start)) * self._link(JAX, [slopes @ start + offsets])[1] ** 2
        )
        give = (np.arange(len(b)) >= len(self._box[1])) * 1e-6 / (steep.sum() + self._width**-2)
        slack: Array = jnp.where(
            give > 0, jnp.maximum(b - a @ start, self._width / 4), b - a @ start
        )
        price: Array = (deviance(means(start)[:, None])[0] + 1) / slack
        _, z, slack, price, error = while_loop(goes_on, step, (0, start, slack, price, np.inf))
        matrix, curvature, *_ = system(z, slack, price)
        z, value = jnp.where(jnp.isfinite(z).all(), z, start), deviance(means(z)[:, None])[0]
        bound = value + price @ (a @ z - b - give * price / 2) - 2 * error
        return Least(
            z / self._scales,
            means(z),
            jnp.where(error < 0.1 + 0.01 * bound, jnp.maximum(bound, 0), 0),
            jnp.round(jnp.nan_to_num(jnp.trace(jnp.linalg.solve(matrix, curvature)))).astype(int),
        )


@lru_cache(maxsize=64)
def convex(part: Part) -> Convex | None:
    """The solver, if the constraints are linear and the deviance is convex whatever the data."""
    if not isinstance(part, Boxes) or isinstance(part, Rivals):
        return None
    form = linear.form(part.means, part.symbols, part.domains)
    if form is None or (part.constraint and part.constraint.linear is None):
        return None
    # The deviance's slope is (mean - observed) × rate, which must rise for every observed mean.
    first, last = np.clip([*map(float, form.link.cell)], -15, 15)
    index = np.linspace(first, last, 603)[1:-1]
    with np.errstate(all="ignore"):
        mean, slope = Stack([form.link.expr, form.link.expr.diff(X)], [X])(NUMPY, [index])
        low, high = part.family.link.low, part.family.link.high
        is_in = (mean > low + 1e-9) & (mean < high - 1e-9)
        mean, rate = mean[is_in], (slope / part.family.variance(NUMPY, mean))[is_in]
    gradients = [
        (mean - end) * rate if np.isfinite(end) else -np.sign(end) * rate for end in (low, high)
    ]
    is_convex = is_in.any() and all(
        (np.diff(gradient) >= -1e-6 * abs(gradient[1:])).all() for gradient in gradients
    )
    return Convex(part, form) if is_convex else None
