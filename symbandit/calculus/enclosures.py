"""Bounds of a formula over a wide or endless range, by interval arithmetic on end points.

A ball cannot say that exp(u) is positive on a wide range, nor reach infinity.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import sympy as sp
from flint import arb

from symbandit.calculus.balls import INFINITY, Sign, constant, evaluate, is_infinite, sign
from symbandit.calculus.core import Arithmetic

MINUS_INFINITY = arb.neg_inf()
_EXP_LIMIT = arb(2) ** 400  # Arb gives up on exp beyond about 2**512


class Span(NamedTuple):
    """A closed range whose ends are exact balls, perhaps infinite."""

    low: arb
    high: arb

    @property
    def is_bounded(self) -> bool:
        """Whether both ends are finite."""
        return self.low.is_finite() and self.high.is_finite()

    @property
    def sign(self) -> Sign:
        """The strict sign of all its numbers, if they share one."""
        return Sign.POSITIVE if self.low > 0 else Sign.NEGATIVE if self.high < 0 else Sign.UNDECIDED


def span(*balls: arb) -> Span:
    """The least range that holds the balls."""
    if not all(ball.is_finite() or is_infinite(ball) for ball in balls):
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
    return (arb(0), INFINITY, MINUS_INFINITY)[sign(a).unit * sign(b).unit]


def mul(*factors: Span) -> Span:
    """The range of a product."""
    return reduce(lambda u, v: span(*(_times(a, b) for a in u for b in v)), factors)


def _rising(function: Callable[[arb], arb]) -> Callable[[Span], Span]:
    return lambda u: span(function(u.low), function(u.high))


def _exp(u: Span) -> Span:
    low = arb(0) if u.low < -_EXP_LIMIT else min(u.low, _EXP_LIMIT).exp()
    return span(low, INFINITY if u.high > _EXP_LIMIT else max(u.high, -_EXP_LIMIT).exp())


_log = _rising(lambda u: MINUS_INFINITY if u <= 0 else u.log() if u.is_finite() else u)


def _root(base: Span, exponent: sp.Rational) -> Span:
    if not exponent.is_Integer:
        return _exp(mul(_log(base), span(constant(exponent))))
    if exponent < 0:
        low, high = _root(base, -exponent)
        if low < 0 < high:
            return Span(MINUS_INFINITY, INFINITY)
        pole = INFINITY if high > 0 else MINUS_INFINITY
        return span(*(pole if end.is_zero() else 1 / end for end in (low, high)))
    ends = [
        end**exponent.p if end.is_finite() else _times(INFINITY, arb(sign(end).unit ** exponent.p))
        for end in base
    ]
    return span(*ends) if base.sign.is_strict else span(*ends, arb(0))


def _wave(function: Callable[[arb], arb]) -> Callable[[Span], Span]:
    def over(u: Span) -> Span:
        if not u.is_bounded:
            return Span(arb(-1), arb(1))
        return span(function(u.low.union(u.high)))

    return over


def _erfc(u: Span) -> Span:
    low = u.high.erfc() if u.high < _EXP_LIMIT.sqrt() else arb(0)
    return span(low, min(u.low, _EXP_LIMIT.sqrt()).erfc() if u.low.is_finite() else arb(2))


def _abs(u: Span) -> Span:
    return Span(max(u.low, -u.high, arb(0)), max(-u.low, u.high))


def _piecewise(pairs: Sequence[tuple[Callable[[], Span], object]]) -> Span:
    return span(*(end for branch, _ in pairs for end in branch()))


_SPANS = Arithmetic(
    lambda number: span(constant(number)),
    {
        "Add": add,
        "Mul": mul,
        "Root": _root,
        "Pow": lambda base, exponent: _exp(mul(_log(base), exponent)),
        "exp": _exp,
        "log": _log,
        "sin": _wave(arb.sin),
        "cos": _wave(arb.cos),
        "asin": _rising(lambda u: max(min(u, arb(1)), arb(-1)).asin()),
        "asinh": _rising(lambda u: u.asinh() if u.is_finite() else u),
        "atan": _rising(arb.atan),
        "erf": _rising(lambda u: u.erf() if u.is_finite() else arb(sign(u).unit)),
        "erfc": _erfc,
        "floor": _rising(arb.floor),
        "Abs": _abs,
        "Max": lambda *spans: Span(*map(max, zip(*spans, strict=True))),
        "Min": lambda *spans: Span(*map(min, zip(*spans, strict=True))),
        "Piecewise": _piecewise,
    },
)


def enclose(expr: sp.Expr, over: Span) -> Span:
    """Bounds of a formula in X, wherever in `over` it is defined."""
    return evaluate(_SPANS, expr, over, 3)
