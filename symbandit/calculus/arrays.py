"""Formulas on float arrays, for NumPy and JAX alike.

A formula is rewritten to the core functions, with the logistic function and softplus in forms that
do not overflow. It is then evaluated entry by entry, so the arrays of its symbols broadcast.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, reduce
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy.special
import sympy as sp

from symbandit.calculus.core import Arithmetic, to_core

if TYPE_CHECKING:
    import jax
    from numpy.typing import NDArray

    Array: TypeAlias = jax.Array | NDArray[Any]
    """A JAX array, or a NumPy array outside compiled code."""
else:
    Array = Any  # stating and analysing a problem must not import JAX

Scalar: TypeAlias = Array | float
"""One number: an array without axes in compiled code, or a plain number outside it."""

Backend = tuple[ModuleType, ModuleType]
"""An array module and its special functions."""

NUMPY: Backend = (np, scipy.special)


class expit(sp.Function):
    """1 / (1 + exp(-u)) as one operation, which cannot overflow."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return expit(self.args[0]) * expit(-self.args[0])


def _is_one_plus_exp(e: sp.Basic) -> bool:
    return e.is_Add and len(e.args) == 2 and bool(e.free_symbols) and isinstance(e - 1, sp.exp)


def _stable(e: sp.Basic) -> sp.Basic:
    """The logistic function and softplus, in forms that do not overflow."""
    if not _is_one_plus_exp(e.args[0]):
        return e
    u = (e.args[0] - 1).args[0]
    if isinstance(e, sp.log):
        return sp.Max(u, 0) - sp.log(expit(abs(u)))
    return expit(-u) if e.exp == -1 else e


@lru_cache(maxsize=4096)
def for_arrays(expr: sp.Expr) -> sp.Expr:
    """A formula in the form that is best evaluated in floats."""
    return to_core(expr).replace(lambda e: isinstance(e, sp.Pow | sp.log), _stable)


@cache
def values(backend: Backend) -> Arithmetic:
    """The arithmetic of plain floats, which gives NaN where a formula is undefined."""
    xp, special = backend

    def root(base: Any, exponent: sp.Rational) -> Any:
        if exponent.q == 2:
            return xp.sqrt(base) ** exponent.p
        return xp.asarray(base) ** (exponent.p if exponent.is_Integer else float(exponent))

    def piecewise(pairs: Sequence[tuple[Callable[[], Any], Callable[[], Any]]]) -> Any:
        return reduce(lambda rest, pair: xp.where(pair[1](), pair[0](), rest), pairs[::-1], xp.nan)

    def relation(a: Any, b: Any, signs: tuple[int, ...]) -> Any:
        return reduce(operator.or_, ((xp.equal, xp.greater, xp.less)[s](a, b) for s in signs))

    def fold(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        return lambda *args: reduce(function, args)

    return Arithmetic(
        lambda number: bool(number) if number in (sp.true, sp.false) else float(number),
        {
            "Add": fold(operator.add),
            "Mul": fold(operator.mul),
            "Max": fold(xp.maximum),
            "Min": fold(xp.minimum),
            "And": fold(xp.logical_and),
            "Or": fold(xp.logical_or),
            "Not": xp.logical_not,
            "Root": root,
            "Pow": xp.power,
            "Relation": relation,
            "Piecewise": piecewise,
            "Abs": xp.abs,
            **{name: getattr(xp, name) for name in ("exp", "log", "sin", "cos", "asin", "atan")},
            "asinh": xp.asinh,
            "floor": xp.floor,
            **{name: getattr(special, name) for name in ("erf", "erfinv", "expit")},
        },
    )
