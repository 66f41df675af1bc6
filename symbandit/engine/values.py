"""A part's formulas at given values of θ."""

from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp

from symbandit.calculus.stack import Stack
from symbandit.engine.backend import JAX, Array
from symbandit.problem.parts import Part


class Values:
    """Each arm's mean and utility at points, which have the parameters on the first axis."""

    def __init__(self, part: Part) -> None:
        self._means = differentiable(Stack(part.means, part.symbols))
        self._payoffs = None if part.is_plain else differentiable(Stack(part.payoffs, part.symbols))

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        means = self._means(theta)
        return means, means if self._payoffs is None else self._payoffs(theta)


def differentiable(stack: Stack) -> Callable[[Array], Array]:
    """The formulas, with a gradient wherever they have a value.

    In reverse mode a branch that is not taken, or a root of 0, turns the whole gradient to NaN.
    Forward mode skips the branch, and a difference stands in for a slope that is still lost.
    """

    @jax.custom_jvp
    def values(theta: Array) -> Array:
        return stack(JAX, theta)

    @values.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        (theta,), found = primals, values(*primals)

        def slope(i: int) -> Array:
            def along(x: Array) -> Array:
                return stack(JAX, [*theta[:i], x, *theta[i + 1 :]])

            exact = jax.jvp(along, (theta[i],), (jnp.ones_like(theta[i]),))[1]
            step = jnp.finfo(theta.dtype).eps ** 0.5 * (abs(theta[i]) + 1e-3)
            rough = (along(theta[i] + step) - found) / step
            return jnp.where(jnp.isfinite(exact), exact, jnp.where(jnp.isfinite(rough), rough, 0))

        return found, cast(Array, sum(slope(i) * change for i, change in enumerate(tangents[0])))

    return values
