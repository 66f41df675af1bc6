"""A part's formulas at given values of θ."""

from collections.abc import Callable
from functools import lru_cache
from typing import cast

import jax
import jax.numpy as jnp
import sympy as sp

from symbandit._jax.backend import JAX, Array
from symbandit.calculus.arrays import expit, for_arrays
from symbandit.calculus.stack import Stack
from symbandit.problem.families.family import IDENTITY
from symbandit.problem.parts import Part

_SATURATING = expit, sp.exp, sp.erf


class Values:
    """Each arm's mean and utility at points, which have the parameters on the first axis."""

    def __init__(self, part: Part) -> None:
        self._means = differentiable(Stack(part.means, part.symbols))
        self._payoffs = None if part.is_plain else differentiable(Stack(part.payoffs, part.symbols))

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        means = self._means(theta)
        return means, means if self._payoffs is None else self._payoffs(theta)


@lru_cache(maxsize=256)
def saturation_depth(part: Part) -> Callable[[Array], Array | None]:
    """By arm, the size of the arguments of the functions that round to a constant far out.

    For the mean expit(u) that is |u|. The function returns None if no mean can round to an end.
    """

    def depth(mean: sp.Expr) -> sp.Expr:
        arguments = {call.args[0] for call in for_arrays(mean).atoms(*_SATURATING)}
        return sp.Add(*(sp.Abs(u, evaluate=False) for u in arguments if not u.has(*_SATURATING)))

    depths = [] if part.family.link is IDENTITY else [*map(depth, part.means)]
    if not any(depths):
        return lambda theta: None
    stack = Stack(depths, part.symbols)
    return lambda theta: jnp.nan_to_num(stack(JAX, jax.lax.stop_gradient(theta)), posinf=0)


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
