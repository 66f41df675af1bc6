"""Formulas at a point, and their Taylor coefficients, in Arb's ball arithmetic."""

import math
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, reduce
from typing import Any

import flint
import sympy as sp
from flint import arb, arb_series, fmpq

from symbandit.calculus.core import Arithmetic, Undefined, X

BITS = 256
INFINITY = arb.pos_inf()
_LOCK = threading.RLock()


@contextmanager
def precise() -> Iterator[None]:
    """Work at BITS of precision. Arb's precision is global, hence the lock."""
    with _LOCK, flint.ctx.workprec(BITS):
        yield


def sign(ball: arb) -> int:
    """The sign, or 0 where the ball holds zero."""
    return (ball > 0) - (ball < 0)


def is_sharp(ball: arb) -> bool:
    """Whether the ball fixes its number far beyond the 15 digits that are reported."""
    return ball.is_finite() and ball.rad() < 1e-24 * (1 + abs(ball.mid()))


def real_roots(polynomial: flint.fmpq_poly) -> list[arb]:
    """Certified real roots in rising order."""
    roots = [z.real for z, _ in polynomial.complex_roots() if z.imag.is_zero()]
    return sorted(roots, key=arb.mid)


@lru_cache(maxsize=65536)
def constant(number: sp.Basic) -> Any:
    """The ball of a SymPy atom."""
    if number in (sp.true, sp.false):
        return bool(number)
    if isinstance(number, sp.ComplexRootOf):
        coefficients = [int(c) for c in reversed(number.poly.all_coeffs())]
        return real_roots(flint.fmpq_poly(coefficients))[number.index]
    if number.is_Rational or number.is_Float:
        ratio = sp.Rational(number)
        return arb(fmpq(ratio.p, ratio.q))
    named = {sp.pi: arb.pi(), sp.E: arb.const_e(), sp.oo: INFINITY, -sp.oo: arb.neg_inf()}
    if number not in named:
        raise Undefined("it is not a real number")
    return named[number]


def _root(base: arb, exponent: sp.Rational) -> arb:
    if exponent.is_Integer and exponent > 0:
        return reduce(operator.mul, [base] * exponent.p) if sign(base) == 0 else base**exponent.p
    return (
        base**exponent.p if exponent.is_Integer and sign(base) else _pow(base, constant(exponent))
    )


def _pow(base: arb, exponent: arb) -> arb:
    if base < 0:
        whole = exponent.unique_fmpz() if is_sharp(exponent) else None
        if whole is None:
            raise Undefined("it takes a root of a negative number")
        return base**whole
    if base > 0:
        return base**exponent
    if exponent < 0:
        raise Undefined("it divides by zero")
    if not exponent > 0:
        return arb(1)
    return base if base.is_zero() else arb(0).union(base.upper() ** exponent)


def _log(u: arb) -> arb:
    if not u > 0:
        raise Undefined("it takes the logarithm of a number that is not positive")
    return u.log()


def _asin(u: arb) -> arb:
    if abs(u) > 1:
        raise Undefined("it takes asin or acos of a number outside [-1, 1]")
    return u.asin() if abs(u) < 1 else sign(u) * arb.pi() / 2


def _floor(u: arb) -> arb:
    whole = u.unique_fmpz()
    return u.floor() if whole is None else arb(whole)


def _piecewise(pairs: Sequence[tuple[Callable[[], arb], Callable[[], bool]]]) -> arb:
    for branch, test in pairs:
        if test():
            return branch()
    raise Undefined("no condition of its Piecewise holds")


def _lambert(u: arb, branch: arb | None = None) -> arb:
    return u.lambertw(0 if branch is None else int(float(branch)))


_SMOOTH: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    **{name: operator.methodcaller(name) for name in ("exp", "sin", "cos", "atan", "erf")},
}

BALLS = Arithmetic(
    constant,
    _SMOOTH
    | {
        "Root": _root,
        "Pow": _pow,
        "log": _log,
        "asin": _asin,
        "Abs": abs,
        "Max": lambda *values: reduce(arb.max, values),
        "Min": lambda *values: reduce(arb.min, values),
        "floor": _floor,
        "Piecewise": _piecewise,
        "Relation": lambda a, b, signs: (a > b) - (a < b) in signs,
        "And": lambda *tests: all(tests),
        "Or": lambda *tests: any(tests),
        "Not": operator.not_,
        "LambertW": _lambert,
        "erfinv": arb.erfinv,
    },
)
"""Values at a point. A ball that holds zero counts as zero."""

_SERIES = Arithmetic(
    constant,
    _SMOOTH
    | {
        "Root": lambda base, power: base ** (power.p if power.is_Integer else constant(power)),
        "Pow": lambda base, power: (power * base.log()).exp(),
        "log": operator.methodcaller("log"),
        "asin": operator.methodcaller("asin"),
    },
)


def value(expr: sp.Expr, x: arb | None = None) -> arb:
    """A formula in X at one point; NaN where it is undefined."""
    try:
        return BALLS(expr, {X: x})
    except Undefined:
        return arb.nan()


def taylor(expr: sp.Expr, x: arb, length: int) -> list[arb]:
    """The first Taylor coefficients of a smooth formula, valid at every point of the ball `x`.

    They are NaN where the ball reaches a singular point: undecided, not undefined.
    """
    try:
        series = _SERIES(expr, {X: arb_series([x, 1], prec=length)})
    except (ValueError, ZeroDivisionError):
        return [arb.nan()] * length
    return [series[n] for n in range(length)]


def to_float(ball: arb) -> float:
    """The nearest float, so that equal numbers give equal floats however they were computed."""
    if not ball.is_finite():
        return float(ball) if sign(ball) else math.nan
    return float(ball) if sign(ball) else 0.0
