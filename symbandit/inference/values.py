"""A part's means and utilities at given values of θ.

Points have the parameters on their first axis, and results have the arms on theirs.
"""

from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import sympy as sp

from symbandit._jax.backend import JAX, Array
from symbandit._jax.forms import Numeric
from symbandit.calculus.arrays import Backend, expit, for_arrays
from symbandit.calculus.stack import Stack
from symbandit.problem.families.family import IDENTITY
from symbandit.problem.parts import Part, Table
from symbandit.problem.problem import Problem

_SATURATING = expit, sp.exp, sp.erf


class Formulas(Numeric):
    """The values of a part whose means are formulas."""

    numeric = "_means", "_payoffs", "_depths"

    def __init__(self, part: Part) -> None:
        def stack(formulas: list[sp.Expr]) -> Stack:
            return Stack(formulas, part.symbols, part.settings)

        self._means = stack(part.mean_templates)
        self._payoffs = None if part.is_plain else stack(part.payoff_templates)
        depths = [] if part.family.link is IDENTITY else [*map(_depth, part.mean_templates)]
        self._depths = stack(depths) if any(depths) else None

    def __call__(self, theta: Array, backend: Backend = JAX) -> tuple[Array, Array]:
        """Each arm's mean and utility."""

        def evaluate(stack: Stack) -> Array:
            return differentiable(stack, theta) if backend is JAX else stack(backend, theta)

        means = evaluate(self._means)
        return means, means if self._payoffs is None else evaluate(self._payoffs)

    def depth(self, theta: Array) -> Array | None:
        """By arm, the size of the arguments of the functions that round to a constant far out.

        For the mean expit(u) that is |u|. It is None if no mean can round to an end of its range.
        """
        if self._depths is None:
            return None
        return jnp.nan_to_num(self._depths(JAX, jax.lax.stop_gradient(theta)), posinf=0)


class Lookup(Numeric):
    """The values of a part with a finite Θ, which are those of its exact table."""

    numeric = "means", "payoffs"

    def __init__(self, part: Table) -> None:
        self._axes = [(axis.order, axis.starts) for axis in part.axes]
        self._feasible_rows = part.kept if part.constraint else None
        self.means, self.payoffs = part.mean_table.T.copy(), part.payoff_table.T.copy()

    def __call__(self, theta: Array, backend: Backend = JAX) -> tuple[Array, Array]:
        """Each arm's mean and utility at points of the table."""
        xp = backend[0]
        row: Array | int = 0
        for x, (order, values) in zip(theta, self._axes, strict=True):
            row = row * len(order) + xp.asarray(order)[xp.searchsorted(values, x)]
        row = row if self._feasible_rows is None else xp.searchsorted(self._feasible_rows, row)
        return xp.asarray(self.means)[:, row], xp.asarray(self.payoffs)[:, row]

    def depth(self, theta: Array) -> None:
        """None, since no sampler has to be led across a table."""


Values = Formulas | Lookup


@lru_cache(maxsize=256)
def values_of(part: Part) -> Values:
    """The values of a part of any kind."""
    return Lookup(part) if isinstance(part, Table) else Formulas(part)


def derived_at(problem: Problem, theta: Array) -> dict[str, Array]:
    """Each derived quantity at points of θ."""
    stacks = {name: Stack([formula], problem.symbols) for name, formula in problem.derived.items()}
    return {name: differentiable(stack, theta)[0] for name, stack in stacks.items()}


@lru_cache(maxsize=4096)
def _depth(mean: sp.Expr) -> sp.Expr:
    arguments = {call.args[0] for call in for_arrays(mean).atoms(*_SATURATING)}
    return sp.Add(*(sp.Abs(u, evaluate=False) for u in arguments if not u.has(*_SATURATING)))


@jax.custom_jvp
def differentiable(stack: Any, theta: Array) -> Array:
    """A stack's formulas, with a gradient wherever they have a value.

    In reverse mode a branch that is not taken, or a root of 0, turns the whole gradient to NaN.
    Forward mode skips the branch, and a difference stands in for a slope that is still lost.
    """
    values: Array = stack(JAX, theta)
    return values


@differentiable.defjvp
def _(primals: tuple[Stack, Array], tangents: tuple[Stack, Array]) -> tuple[Array, Array]:
    (stack, theta), (_, direction) = primals, tangents
    changes = []
    for g, group in enumerate(stack.groups):
        inputs, change = stack.inputs(jnp, g, theta), jnp.zeros((len(group.rows), *theta.shape[1:]))
        for slot, step in enumerate(stack.inputs(jnp, g, direction)):
            change += _slope(stack, g, inputs, slot, theta.shape[1:]) * step
        changes.append(change)
    return differentiable(stack, theta), stack.joined(jnp, changes)


def _slope(stack: Stack, g: int, inputs: list[Array], slot: int, shape: tuple[int, ...]) -> Array:
    """The slope of group `g` along one of its inputs."""

    def along(x: Array) -> Array:
        return stack.evaluate(JAX, g, [*inputs[:slot], x, *inputs[slot + 1 :]], shape)

    x = inputs[slot]
    values, exact = jax.jvp(along, (x,), (jnp.ones_like(x),))
    step = jnp.finfo(x.dtype).eps ** 0.5 * (jnp.abs(x) + 1e-3)
    rough = (along(x + step) - values) / step
    return jnp.where(jnp.isfinite(exact), exact, jnp.where(jnp.isfinite(rough), rough, 0))
