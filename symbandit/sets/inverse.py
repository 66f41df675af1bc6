"""Where monotone arcs take given values: by a closed form, or else by bracketed Newton steps.

A closed form is used only if it is accurate in floats on samples of the arc. Otherwise a table of
knots brackets the root, and a step that leaves the bracket gives way to halving it. The values and
the points are arrays with one entry for each arc.
"""

from collections.abc import Sequence
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp
from flint import arb

from symbandit._jax.backend import JAX, Array, while_loop
from symbandit.calculus.arrays import NUMPY, for_arrays
from symbandit.calculus.balls import precise, to_float, value
from symbandit.calculus.core import X
from symbandit.calculus.curve import Arc
from symbandit.calculus.inversion import invert
from symbandit.calculus.stack import Stack, take

_Y = sp.Dummy("y", real=True)
_KNOTS = 32
_FAR = 1e150


@lru_cache(maxsize=4096)
def _samples(arc: Arc) -> tuple[np.ndarray, np.ndarray]:
    """Points from the arc's lowest value to its highest, denser at the ends, with their values."""
    low, high = np.clip([*map(float, arc.cell)], -_FAR, _FAR)
    share = np.concatenate([np.geomspace(1e-12, 1e-2, 120), np.linspace(1e-2, 0.5, 200)])
    if high - low < _FAR:
        x = np.concatenate([low + share * (high - low), high - share * (high - low)])
    else:
        steps = np.geomspace(1e-9, 1e12, 400)
        x = float(arc.cell.inside()) + np.concatenate([steps, -steps])
    x = np.unique(x[(low < x) & (x < high)])
    with np.errstate(all="ignore"):
        y = Stack([arc.expr], [X])(NUMPY, [x])[0]
    # Floats can cancel to noise next to an end. Keep the runs of samples that balls confirm.
    checks = np.unique(np.r_[np.arange(0, len(x), 16), len(x) - 1]) if len(x) else np.zeros(0, int)
    with precise():
        true = np.array([to_float(value(arc.expr, arb(point))) for point in x[checks]])
    size = np.median(np.r_[abs(true[np.isfinite(true)]), 0])
    is_right = np.isclose(y[checks], true, rtol=1e-9, atol=1e-12 * size)
    is_kept = np.isfinite(y) & (
        np.interp(np.arange(len(x)), checks, is_right) == 1 if len(x) else False
    )
    first, last = map(float, arc.limits)
    x, y = np.r_[low, x[is_kept], high], np.r_[first, y[is_kept], last]
    return x[:: arc.direction], y[:: arc.direction]


def _closed_form(arc: Arc) -> sp.Expr | None:
    """A formula for the inverse, if one is found that is also accurate in floats."""
    with precise():
        form = invert(arc.expr, _Y, arc.cell.inside())
    if form is None or form.has(sp.I, sp.nan, sp.zoo):
        return None
    y = _samples(arc)[1][1:-1]
    scale = np.median(abs(y)) if len(y) else 0
    y = y[np.minimum(y - y[:1], y[-1:] - y) > 1e-9 * scale]
    with np.errstate(all="ignore"):
        back = Stack([arc.expr], [X])(NUMPY, Stack([form], [_Y])(NUMPY, [y]))[0]
    return form if np.allclose(back, y, rtol=1e-9, atol=1e-11 * scale) else None


class _Newton:
    def __init__(self, arcs: Sequence[Arc]) -> None:
        formulas = [for_arrays(arc.expr) for arc in arcs]
        self._values = Stack(formulas, [X])
        self._slopes = Stack([formula.diff(X) for formula in formulas], [X])
        self._direction = np.array([arc.direction for arc in arcs])
        knots = []
        for x, y in map(_samples, arcs):
            # Knots at even steps along the curve, so that steep and flat stretches both get some.
            steps = abs(np.diff(np.arcsinh(np.clip([x, y], -1e12, 1e12))))
            length = np.r_[0, (steps / (steps.sum(1, keepdims=True) + 1e-300)).sum(0).cumsum()]
            chosen = np.searchsorted(length, np.linspace(0, length[-1], _KNOTS)[:-1])
            knots.append(np.array([x, y])[:, np.r_[chosen, -1]])
        self._x, self._y = np.swapaxes(knots, 0, 1)

    def __call__(self, y: Array) -> Array:
        rows = np.arange(len(self._x))
        i = (self._y[:, 1:-1] < y[:, None]).sum(1)
        (a, b), (ya, yb) = (
            (jnp.asarray(v)[rows, i], jnp.asarray(v)[rows, i + 1]) for v in (self._x, self._y)
        )
        is_done = (y <= self._y[:, 0]) | (y >= self._y[:, -1])
        span = abs(b - a)

        def inside(x: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
            is_wide = abs(b - a) > 4 * (1 + jnp.minimum(abs(a), abs(b)))
            far = jnp.sign(a + b) * jnp.sqrt((1 + abs(a)) * (1 + abs(b)))
            is_inside = (jnp.minimum(a, b) <= x) & (x <= jnp.maximum(a, b)) & ~is_wide
            return jnp.where(
                is_inside, x, jnp.where(is_wide & (abs(a + b) > abs(a - b) / 2), far, (a + b) / 2)
            )

        def step(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            count, x, a, b, is_done = carry
            miss = self._values.rowwise(JAX, x) - y
            is_past = jnp.where(jnp.isnan(miss), x * self._direction > 0, miss > 0)
            a, b = jnp.where(is_past, a, x), jnp.where(is_past, x, b)
            newton = x - jnp.where(miss == 0, 0, miss / self._slopes.rowwise(JAX, x))
            # After a few steps every other one halves the bracket, which bounds the work.
            new = inside(jnp.where((count > 6) & (count % 2 == 1), jnp.nan, newton), a, b)
            tolerance = 1e-9 * jnp.minimum(span, 1 + abs(x)) + 4e-16 * abs(x)
            is_close = (abs(new - x) <= tolerance) & ((new == newton) | (abs(b - a) <= tolerance))
            return count + 1, jnp.where(is_done, x, new), a, b, is_done | is_close

        def goes_on(carry: tuple[jax.Array, ...]) -> jax.Array:
            count, *_, is_done = carry
            return ~is_done.all() & (count < 200)

        interpolated = a + (b - a) * (y - ya) / (yb - ya)
        start = 0, inside(interpolated, a, b), a, b, is_done
        _, root, *_ = while_loop(goes_on, step, start)
        return root


class Inverse:
    """The inverses of strictly monotone arcs. A value out of range gives the nearer end."""

    def __init__(self, arcs: Sequence[Arc]) -> None:
        forms = [_closed_form(arc) for arc in arcs]
        self._solved = np.flatnonzero([form is not None for form in forms])
        self._rest = np.flatnonzero([form is None for form in forms])
        self.iterates = len(self._rest) > 0
        if len(self._solved):
            self._forms = Stack([forms[i] for i in self._solved], [_Y])
        if self.iterates:
            self._newton = _Newton([arcs[i] for i in self._rest.tolist()])
        self._ends = np.array([[*map(float, arc.cell[:: arc.direction])] for arc in arcs]).T
        self._range = np.array([[*map(float, arc.limits[:: arc.direction])] for arc in arcs]).T

    def __call__(self, y: Array) -> Array:
        """For each arc, the point where it takes its entry of `y`."""
        by_method = [self._forms.rowwise(JAX, take(y, self._solved))] if len(self._solved) else []
        by_method += [self._newton(take(y, self._rest))] if self.iterates else []
        x = take(jnp.concatenate(by_method), np.argsort(np.r_[self._solved, self._rest]))
        low, high = self._range
        is_lost = jnp.isnan(x)  # rounding can leave a closed form's domain next to an end
        x = jnp.where((y >= high) | is_lost, self._ends[1], x)
        return jnp.where((y <= low) | (is_lost & (y - low < high - y)), self._ends[0], x)
