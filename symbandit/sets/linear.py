"""Linear means: one small linear program for each arm, by the dual simplex method.

    maximise goal @ θ   subject to   link⁻¹(low) ≤ slopes @ θ + offsets ≤ link⁻¹(high)

Further rows hold θ to Θ and, to see whether the arm can be best, hold the other arms behind it.
`slopes` is arms by parameters, and a program's `rows` are inequalities by parameters.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from symbandit._jax.backend import JAX, Array, while_loop
from symbandit.calculus.core import X
from symbandit.calculus.stack import Stack
from symbandit.problem.parts import Linear
from symbandit.sets.boxes import LoweredBoxes
from symbandit.sets.inverse import Inverse
from symbandit.sets.utility_bounds import UtilityBounds, united

_FAR = 1e7
_TINY = 1e-11


class LoweredLinear(LoweredBoxes):
    """The linear programs of one part. An arm is dropped only on a dual certificate.

    The solver is our own, since HiGHS cannot run inside compiled code.
    """

    def __init__(self, part: Linear) -> None:
        super().__init__(part)
        form = self._form = part.form
        self._inverse, self._link = Inverse([form.link]), Stack([form.link.expr], [X])
        self._slopes, self._is_plain = form.slopes / form.scales, part.is_plain
        self._ranking = part.ranking.slopes / form.scales, part.ranking.offsets
        self._box = np.concatenate([form.high * form.scales, -form.low * form.scales])

    def bounds(self, low: Array, high: Array, available: Array | None = None) -> UtilityBounds:
        """The bounds on the utilities, for open bands from `low` to `high`."""
        constraint = self._part.constraint
        if not (constraint and constraint.linear):
            return self._bounds(
                low, high, available, np.zeros((0, len(self._box) // 2)), np.zeros(0)
            )
        coefficients, constants = constraint.linear
        walls = coefficients / self._form.scales
        limits = np.where(constraint.pieces, constants, np.inf)
        sizes = np.maximum(abs(walls).max(1), 1e-300)
        by_piece = jax.lax.map(
            lambda x: self._bounds(low, high, available, walls / sizes[:, None], x), limits / sizes
        )
        return united(by_piece)

    def _bounds(
        self, low: Array, high: Array, available: Array | None, walls: np.ndarray, room: Array
    ) -> UtilityBounds:
        """The bounds within one piece of the constraints, where walls @ θ <= room."""
        slopes, offsets, link = self._slopes, self._form.offsets, self._form.link
        bottom, top = (jax.vmap(self._inverse)(edge[:, None])[:, 0] for edge in (low, high))
        rows = np.vstack([slopes, -slopes, walls])
        limits = jnp.concatenate([top - offsets, offsets - bottom, room])
        is_alive = (bottom < top).all()
        largest = partial(self._largest, tolerance=1e-9 * jnp.nanmin(jnp.r_[top - bottom, 1]))
        is_in = np.ones(len(slopes), bool) if available is None else available
        slopes, offsets = self._ranking
        if not self._is_plain:  # the bands say nothing more of a utility
            low, high = np.array(-np.inf), np.array(np.inf)

        def where_best(slope: Array, offset: Array) -> Array:
            leads = jnp.where(is_in, offset - offsets, jnp.inf)
            ahead = jnp.vstack([rows, slopes - slope]), jnp.concatenate([limits, leads])
            return largest(slope, *ahead) + offset

        def mean(index: Array) -> Array:
            inside = self._link(JAX, [index])[0]
            first, last = map(float, link.limits)
            low, high = map(float, link.cell)
            return jnp.where(index <= low, first, jnp.where(index >= high, last, inside))

        peak = jax.vmap(where_best)(slopes, offsets)
        goals = np.vstack([slopes, -slopes])
        most, least = jnp.split(jax.vmap(lambda row: largest(row, rows, limits))(goals), 2)
        possible = is_alive & is_in & (peak > -jnp.inf)
        floor = jnp.where(is_in, jnp.maximum(mean(offsets - least), low), -jnp.inf).max()
        return UtilityBounds(
            possible,
            jnp.where(
                is_alive & (most > -jnp.inf), jnp.minimum(mean(most + offsets), high), -jnp.inf
            ),
            jnp.where(possible, mean(peak), -jnp.inf),
            jnp.where(is_alive & (most > -jnp.inf).all(), floor, jnp.inf),
        )

    def _largest(self, goal: Array, rows: Array, limits: Array, tolerance: Array) -> Array:
        """An upper bound of goal @ θ under rows @ θ <= limits; -inf if they cannot all hold.

        Far walls close an unbounded range. A bound that leans on one of them is not used.
        """
        size = len(goal)
        rows = jnp.vstack([np.eye(size), -np.eye(size), rows])
        limits = jnp.concatenate([np.where(np.isinf(self._box), _FAR, self._box), limits])
        is_wall = jnp.zeros(len(limits), bool).at[: 2 * size].set(np.isinf(self._box))

        def pivot(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            count, basis, inverse, _, _ = carry
            theta = inverse @ limits[basis]
            excess = rows @ theta - limits
            entering = excess.argmax()
            is_solved = excess[entering] <= tolerance + 1e-13 * abs(theta).max()
            column = rows[entering] @ inverse
            ratios = jnp.where(column > _TINY, jnp.maximum(goal @ inverse, 0) / column, jnp.inf)
            leaving = ratios.argmin()
            is_stuck = jnp.isinf(ratios[leaving])
            is_void = ~is_solved & is_stuck & ~(is_wall[basis] & (column < -_TINY)).any()
            is_done = is_solved | is_stuck
            change = (column - (jnp.arange(size) == leaving)) / column[leaving]
            inverse = jnp.where(is_done, inverse, inverse - jnp.outer(inverse[:, leaving], change))
            basis = jnp.where(is_done, basis, basis.at[leaving].set(entering))
            return count + 1, basis, inverse, is_done, is_void

        def goes_on(carry: tuple[jax.Array, ...]) -> jax.Array:
            count, _, _, is_done, _ = carry
            return ~is_done & (count < 30 + 10 * size)

        corner = jnp.arange(size) + size * (goal < 0)
        start = 0, corner, jnp.diag(jnp.where(goal < 0, -1.0, 1.0)), False, False
        _, basis, inverse, _, is_void = while_loop(goes_on, pivot, start)
        prices = goal @ inverse
        is_leaning = (is_wall[basis] & (prices > _TINY)).any()
        bound = jnp.where(is_wall[basis], 0, prices * limits[basis]).sum()
        return jnp.where(
            is_void, -jnp.inf, jnp.where(is_leaning | jnp.isnan(bound), jnp.inf, bound)
        )
