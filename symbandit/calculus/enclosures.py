"""Bounds of a smooth formula over a wide or endless range, by interval arithmetic on end points.

A ball cannot say that exp(u) is positive on a wide range, nor reach infinity.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import sympy as sp
from flint import arb

from symbandit.calculus.balls import INFINITY, constant, sign
from symbandit.calculus.core import Arithmetic, X

MINUS_INFINITY = arb.neg_inf()
_EXP_LIMIT = arb(2) ** 400  # Arb gives up on exp beyond about 2**512


class Span(NamedTuple):
    """A closed range whose ends are exact balls, perhaps infinite."""

    low: arb
    high: arb

    @property
    def sign(self) -> int:
        """The sign of all its numbers, or 0."""
        return (self.low > 0) - (self.high < 0)


def span(*balls: arb) -> Span:
    """The least range that holds the balls."""
    if any(not ball.is_finite() and not sign(ball) for ball in balls):
        return Span(MINUS_INFINITY, INFINITY)
    return Span(
        min(ball.lower() if ball.is_finite() else ball for ball in balls),
        max(ball.upper() if ball.is_finite() else ball for ball in balls),
    )


def add(*terms: Span) -> Span:
    """The range of a sum."""
    lows, highs = zip(*terms, strict=True)
    return Span(
        sum(lows, arb(0)).lower() if all(map(arb.is_finite, lows)) else MINUS_INFINITY,
        sum(highs, arb(0)).upper() if all(map(arb.is_finite, highs)) else INFINITY,
    )


def _times(a: arb, b: arb) -> arb:
    if a.is_finite() and b.is_finite():
        return a * b
    return (arb(0), INFINITY, MINUS_INFINITY)[sign(a) * sign(b)]


def _mul(*factors: Span) -> Span:
    return reduce(lambda u, v: span(*(_times(a, b) for a in u for b in v)), factors)


def _rising(function: Callable[[arb], arb]) -> Callable[[Span], Span]:
    return lambda u: span(function(u.low), function(u.high))


def _exp(u: Span) -> Span:
    low = arb(0) if u.low < -_EXP_LIMIT else min(u.low, _EXP_LIMIT).exp()
    return span(low, INFINITY if u.high > _EXP_LIMIT else max(u.high, -_EXP_LIMIT).exp())


_log = _rising(lambda u: MINUS_INFINITY if u <= 0 else u.log() if u.is_finite() else u)


def _root(base: Span, exponent: sp.Rational) -> Span:
    if not exponent.is_Integer:
        return _exp(_mul(_log(base), span(constant(exponent))))
    if exponent < 0:
        low, high = _root(base, -exponent)
        if low < 0 < high:
            return Span(MINUS_INFINITY, INFINITY)
        pole = INFINITY if high > 0 else MINUS_INFINITY
        return span(*(pole if end.is_zero() else 1 / end for end in (low, high)))
    ends = [
        end**exponent.p if end.is_finite() else _times(INFINITY, arb(sign(end) ** exponent.p))
        for end in base
    ]
    return span(*ends, arb(0)) if base.sign == 0 else span(*ends)


def _wave(function: Callable[[arb], arb]) -> Callable[[Span], Span]:
    def over(u: Span) -> Span:
        if not (u.low.is_finite() and u.high.is_finite()):
            return Span(arb(-1), arb(1))
        return span(function(u.low.union(u.high)))

    return over


_SPANS = Arithmetic(
    lambda number: span(constant(number)),
    {
        "Add": add,
        "Mul": _mul,
        "Root": _root,
        "Pow": lambda base, exponent: _exp(_mul(_log(base), exponent)),
        "exp": _exp,
        "log": _log,
        "sin": _wave(arb.sin),
        "cos": _wave(arb.cos),
        "asin": _rising(lambda u: max(min(u, arb(1)), arb(-1)).asin()),
        "atan": _rising(arb.atan),
        "erf": _rising(lambda u: u.erf() if u.is_finite() else arb(sign(u))),
    },
)


def enclose(expr: sp.Expr, over: Span) -> Span:
    """Bounds of a smooth formula in X, wherever in `over` it is defined."""
    return _SPANS(expr, {X: over})
