"""Formulas at a point, and their Taylor coefficients, in Arb's ball arithmetic.

A ball is a midpoint and a radius that together surely hold the true number. The work is at 256
bits, and `sharpen` repeats it at 1,024 and 4,096 where terms cancel. Coefficient n of a Taylor
series is the n-th derivative divided by n!.
"""

import math
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import lru_cache, reduce
from typing import Any, NoReturn

import flint
import sympy as sp
from flint import arb, arb_series, fmpq

from symbandit.calculus.core import (
    ASIN_OUTSIDE,
    DIVIDES_BY_ZERO,
    LOG_OF_NEGATIVE,
    NO_BRANCH,
    ROOT_OF_NEGATIVE,
    Arithmetic,
    Undecided,
    Undefined,
    X,
)
from symbandit.calculus.work import spend

BITS = 256
INFINITY = arb.pos_inf()
_LOCK = threading.RLock()


@contextmanager
def precise() -> Iterator[None]:
    """Work at BITS of precision. Arb's precision is global, hence the lock."""
    with _LOCK, flint.ctx.workprec(BITS):
        yield


class Sign(Enum):
    """A sign, or the lack of one. It is no number and has no truth value, so a caller must ask.

    ZERO means that 256 bits cannot tell the number from 0. NaN and a wide ball are UNDECIDED.
    """

    NEGATIVE = "negative"
    ZERO = "zero"
    POSITIVE = "positive"
    UNDECIDED = "undecided"

    def __bool__(self) -> NoReturn:
        raise TypeError("A sign may be undecided. Ask for is_strict or unit.")

    @property
    def is_strict(self) -> bool:
        """Whether the number is proved not to be zero."""
        return self is Sign.POSITIVE or self is Sign.NEGATIVE

    @property
    def unit(self) -> int:
        """The sign as -1, 0 or 1. Raises Undecided if there is no sign."""
        if self is Sign.UNDECIDED:
            raise Undecided
        return (self is Sign.POSITIVE) - (self is Sign.NEGATIVE)


def sign(ball: arb) -> Sign:
    """The sign of the number in a ball."""
    if ball > 0:
        return Sign.POSITIVE
    if ball < 0:
        return Sign.NEGATIVE
    return Sign.ZERO if is_sharp(ball) else Sign.UNDECIDED


def is_sharp(ball: arb) -> bool:
    """Whether the ball fixes its number far beyond the 15 digits that are reported."""
    return ball.is_finite() and ball.rad() < 1e-24 * (1 + abs(ball.mid()))


def is_infinite(ball: arb) -> bool:
    """Whether the ball is one of the two infinities, rather than NaN or the whole line."""
    return not ball.is_finite() and sign(ball).is_strict


def is_accurate(ball: arb) -> bool:
    """Whether the ball has 30 correct digits, which one that holds zero never has."""
    return ball.is_finite() and ball.rad() <= 1e-30 * abs(ball.mid())


def sharpen(compute: Callable[[], arb], is_enough: Callable[[arb], bool] = is_sharp) -> arb:
    """A ball, computed again with more bits while its terms cancel."""
    ball = compute()
    for bits in (4 * BITS, 16 * BITS):
        if is_enough(ball) or is_infinite(ball):
            break
        with flint.ctx.workprec(bits):
            ball = compute()
    return ball


def real_roots(polynomial: flint.fmpq_poly) -> list[arb]:
    """Certified real roots in rising order."""
    roots = [z.real for z, _ in polynomial.complex_roots() if z.imag.is_zero()]
    return sorted(roots, key=arb.mid)


def constant(number: sp.Basic) -> Any:
    """The ball of a SymPy atom, at the working precision."""
    return _constant(number, flint.ctx.prec)


@lru_cache(maxsize=65536)
def _constant(number: sp.Basic, bits: int) -> Any:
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


def _power(base: Any, n: int) -> Any:
    """base**n by squaring, for n > 0. Arb's own power of a ball that holds zero is NaN."""
    if n == 1:
        return base
    half = _power(base, n // 2)
    return half * half * base if n % 2 else half * half


def _root(base: arb, exponent: sp.Rational) -> arb:
    if exponent.is_Integer and exponent.p > 0:
        return _power(base, exponent.p)
    return _pow(base, constant(exponent))


def _pow(base: arb, exponent: arb) -> arb:
    if base > 0:
        return base**exponent
    if sign(base) is Sign.UNDECIDED or not is_sharp(exponent):
        return arb.nan()
    if base < 0:
        if not exponent.contains_integer():
            raise Undefined(ROOT_OF_NEGATIVE)
        return base ** _floor(exponent)
    if exponent < 0:
        raise Undefined(DIVIDES_BY_ZERO)
    if not exponent > 0:
        return arb(1)
    return base if base.is_zero() else arb(0).union(base.abs_upper() ** exponent)


def _log(u: arb) -> arb:
    if sign(u) in (Sign.NEGATIVE, Sign.ZERO):
        raise Undefined(LOG_OF_NEGATIVE)
    return u.log()


def _asin(u: arb) -> arb:
    if abs(u) > 1:
        raise Undefined(ASIN_OUTSIDE)
    return sign(u).unit * arb.pi() / 2 if sign(abs(u) - 1) is Sign.ZERO else u.asin()


def _floor(u: arb) -> arb:
    if not u.rad() < 1e-24:
        return arb.nan()
    return (u + 0.5).floor() if u.contains_integer() else u.floor()


def _relation(a: arb, b: arb, signs: tuple[int, ...]) -> bool:
    return (0 if a.overlaps(b) and is_sharp(a) and is_sharp(b) else sign(a - b).unit) in signs


def _piecewise(pairs: Sequence[tuple[Callable[[], arb], Callable[[], bool]]]) -> arb:
    try:
        for branch, test in pairs:
            if test():
                return branch()
    except Undecided:
        return arb.nan()
    raise Undefined(NO_BRANCH)


def _lambert(u: arb, branch: arb | None = None) -> arb:
    return u.lambertw(0 if branch is None else int(float(branch)))


_SMOOTH: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    **{name: operator.methodcaller(name) for name in ("exp", "sin", "cos", "atan", "erf", "erfc")},
}

BALLS = Arithmetic(
    constant,
    _SMOOTH
    | {
        "Root": _root,
        "Pow": _pow,
        "log": _log,
        "asin": _asin,
        "asinh": arb.asinh,
        "Abs": abs,
        "Max": lambda *values: reduce(arb.max, values),
        "Min": lambda *values: reduce(arb.min, values),
        "floor": _floor,
        "Piecewise": _piecewise,
        "Relation": _relation,
        "And": lambda *tests: all(tests),
        "Or": lambda *tests: any(tests),
        "Not": operator.not_,
        "LambertW": _lambert,
        "erfinv": arb.erfinv,
    },
)
"""Values at a point. A sharp ball that holds zero counts as zero; what is undecided is NaN."""


def _series_root(base: Any, exponent: sp.Rational) -> Any:
    if not exponent.is_Integer:
        return base ** constant(exponent)
    return _power(base, exponent.p) if exponent.p > 0 else base**exponent.p


def _series_asinh(u: Any) -> Any:
    if isinstance(u, arb):
        return u.asinh()
    start = arb_series([u[0].asinh()], prec=u.prec)
    return start + (u.derivative() * (1 + u * u).rsqrt()).integral() if len(u) > 1 else start


_SERIES = Arithmetic(
    constant,
    _SMOOTH
    | {
        "Root": _series_root,
        "Pow": lambda base, power: (power * base.log()).exp(),
        "log": operator.methodcaller("log"),
        "asin": operator.methodcaller("asin"),
        "asinh": _series_asinh,
    },
)


def evaluate(arithmetic: Arithmetic, expr: sp.Expr, x: Any, cost: int = 1) -> Any:
    """Evaluate a formula in X, and spend `cost` from the budget for each operation."""
    known = {X: x}
    try:
        return arithmetic(expr, known)
    finally:
        spend(len(known) * cost * flint.ctx.prec // BITS)


def value(expr: sp.Expr, x: arb | None = None) -> arb:
    """The value of a formula in X at one point; NaN where it is undefined or undecided."""
    try:
        return evaluate(BALLS, expr, x)
    except Undefined:
        return arb.nan()


def taylor(expr: sp.Expr, x: arb, length: int) -> list[arb]:
    """The first Taylor coefficients of a smooth formula, valid at every point of the ball `x`.

    They are NaN where the ball reaches a singular point: undecided, not undefined.
    """
    try:
        series = evaluate(_SERIES, expr, arb_series([x, 1], prec=length), 1 + length // 4)
    except (ValueError, ZeroDivisionError):
        return [arb.nan()] * length
    return [series[n] for n in range(length)]


def to_float(ball: arb) -> float:
    """The nearest float, so that equal numbers give equal floats however they were computed."""
    ball_sign = sign(ball)
    if ball_sign.is_strict:
        return float(ball)
    return 0.0 if ball_sign is Sign.ZERO else math.nan
