"""Interval arithmetic on float arrays, for NumPy and JAX alike.

A number is a pair (low, high), and a condition a pair (surely, perhaps). The bounds hold
wherever the formula is defined. Sums are widened by their rounding error.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce
from types import ModuleType
from typing import Any

import sympy as sp

from symbandit.calculus.arrays import Backend, values
from symbandit.calculus.core import Arithmetic

Pair = tuple[Any, Any]
_ROUNDING = 2.0**-50


def times(xp: ModuleType, u: Pair, v: Pair) -> Pair:
    """The bounds of a product. Zero times infinity is zero, since infinity is only a limit."""
    # A constant has one object at both ends, so it needs only half of the products.
    u_ends, v_ends = (ends[:1] if ends[0] is ends[1] else ends for ends in (u, v))
    products = [a * b for a in u_ends for b in v_ends]
    products = [xp.where(xp.isnan(p), 0.0, p) for p in products]
    return reduce(xp.minimum, products), reduce(xp.maximum, products)


@cache
def intervals(backend: Backend) -> Arithmetic:
    """The arithmetic of lower and upper bounds, on one backend's arrays."""
    xp, special = backend
    plain = values(backend)

    def add(*terms: Pair) -> Pair:
        low = sum(term[0] - _ROUNDING * abs(term[0]) for term in terms)
        high = sum(term[1] + _ROUNDING * abs(term[1]) for term in terms)
        return xp.where(xp.isnan(low), -xp.inf, low), xp.where(xp.isnan(high), xp.inf, high)

    def rising(function: Callable[..., Any], *domain: float) -> Callable[[Pair], Pair]:
        return lambda u: tuple(function(xp.clip(x, *domain) if domain else x) for x in u)

    def endwise(function: Callable[[Any, Any], Any]) -> Callable[..., Pair]:
        return lambda *args: tuple(reduce(function, ends) for ends in zip(*args, strict=True))

    def magnitude(u: Pair) -> Pair:
        return xp.maximum(xp.maximum(u[0], -u[1]), 0.0), xp.maximum(-u[0], u[1])

    def root(u: Pair, exponent: sp.Rational) -> Pair:
        if exponent < 0:
            low, high = root(u, -exponent)
            is_split = (low < 0) & (high > 0)
            return (
                xp.where(is_split | (high == 0), -xp.inf, 1 / high),
                xp.where(is_split | (low == 0), xp.inf, 1 / low),
            )
        if not exponent.is_Integer:
            u = xp.maximum(u[0], 0.0), xp.maximum(u[1], 0.0)
        elif exponent.is_even:
            u = magnitude(u)
        return plain.operations["Root"](u[0], exponent), plain.operations["Root"](u[1], exponent)

    def cos(u: Pair) -> Pair:
        def reaches(phase: float) -> Any:
            return xp.floor((u[1] - phase) / math.tau) >= xp.ceil((u[0] - phase) / math.tau)

        ends = xp.cos(u[0]), xp.cos(u[1])
        return (
            xp.where(reaches(math.pi), -1.0, xp.minimum(*ends)),
            xp.where(reaches(0), 1.0, xp.maximum(*ends)),
        )

    def relation(a: Pair, b: Pair, signs: tuple[int, ...]) -> Pair:
        can_be = {-1: a[0] < b[1], 1: a[1] > b[0], 0: (a[0] <= b[1]) & (a[1] >= b[0])}
        fails = reduce(operator.or_, (can_be[s] for s in can_be if s not in signs))
        return xp.logical_not(fails), reduce(operator.or_, (can_be[s] for s in signs))

    def piecewise(pairs: Sequence[tuple[Callable[[], Pair], Callable[[], Pair]]]) -> Pair:
        low, high, reached = xp.inf, -xp.inf, True
        for branch, test in pairs:
            (surely, perhaps), ends = test(), branch()
            low = xp.where(reached & perhaps, xp.minimum(low, ends[0]), low)
            high = xp.where(reached & perhaps, xp.maximum(high, ends[1]), high)
            reached = reached & xp.logical_not(surely)
        return low, high

    exp, log = rising(xp.exp), rising(xp.log, 0.0, math.inf)
    return Arithmetic(
        lambda number: (plain.constant(number),) * 2,
        {
            "Add": add,
            "Mul": lambda *factors: reduce(lambda u, v: times(xp, u, v), factors),
            "Root": root,
            "Pow": lambda base, exponent: exp(times(xp, log(base), exponent)),
            "exp": exp,
            "log": log,
            "cos": cos,
            "sin": lambda u: cos(add(u, (-math.pi / 2,) * 2)),
            "asin": rising(xp.asin, -1.0, 1.0),
            "asinh": rising(xp.asinh),
            "atan": rising(xp.atan),
            "floor": rising(xp.floor),
            "erf": rising(special.erf),
            "expit": rising(special.expit),
            "Abs": magnitude,
            "Max": endwise(xp.maximum),
            "Min": endwise(xp.minimum),
            "And": endwise(xp.logical_and),
            "Or": endwise(xp.logical_or),
            "Not": lambda u: (xp.logical_not(u[1]), xp.logical_not(u[0])),
            "Relation": relation,
            "Piecewise": piecewise,
        },
    )
