"""The limit of a smooth formula at an end of its cell.

It follows from the limits of the formula's parts, or from their orders of growth where they meet as
∞ - ∞ or 0 · ∞. Only if leading terms cancel is SymPy asked, and its answer counts only if values on
the way to the end close in on it.
"""

from functools import cache, lru_cache, partial

import sympy as sp
from flint import arb

from symbandit.calculus import balls
from symbandit.calculus.balls import INFINITY, Sign, sign
from symbandit.calculus.core import Undecided, Undefined, X, erfc
from symbandit.calculus.growth import Growth
from symbandit.calculus.real import Real
from symbandit.calculus.work import spend

_MAX_SIZE = 80


def limit(expr: sp.Expr, end: Real, inner: arb) -> Real:
    """The limit of `expr` at `end`. It must be smooth from there to the point `inner`."""
    if not expr.has(X) or (end.is_finite and balls.is_sharp(balls.value(expr, end.ball))):
        return end.image(expr)
    side = 1 if end.ball < inner else -1
    indeterminate: set[sp.Expr] = set()

    @cache
    def ball(e: sp.Expr) -> arb:
        if e == X or not e.has(X):
            return end.ball if e == X else balls.value(e)
        from_parts = _extended(e, [*map(ball, e.args)], inner)
        if from_parts.is_nan() and any(map(has_pole, e.args)):
            indeterminate.add(e)
            return _indeterminate(e, end, side)
        return from_parts

    def has_pole(e: sp.Expr) -> bool:
        return e.has(X) and (balls.is_infinite(ball(e)) or any(map(has_pole, e.args)))

    def form(e: sp.Expr) -> sp.Expr:
        if not e.has(X):
            return e
        if not ball(e).is_finite() or ball(e).is_zero():
            return sp.S.Zero if ball(e).is_zero() else sp.oo if ball(e) > 0 else -sp.oo
        if e in indeterminate:
            return _proposal(e, end.expr, side)
        return end.expr if e == X else e.func(*map(form, e.args))

    if not (balls.is_sharp(ball(expr)) or balls.is_infinite(ball(expr))):
        if has_pole(expr):
            raise Undecided(f"its limit at {end}")
        return end.image(expr)  # no pole, so the terms cancel or overflow
    is_plain = ball(expr).is_zero() or not ball(expr).is_finite()
    return Real(ball(expr), lambda: form(expr) if is_plain or end.exact else None)


def _extended(expr: sp.Expr, args: list[arb], inner: arb) -> arb:
    """One operation on the extended real line; NaN for an indeterminate form."""
    u, *_ = args
    infinite = [sign(arg).unit for arg in args if balls.is_infinite(arg)]
    if isinstance(expr, sp.sin | sp.cos) and not u.is_finite():
        return arb(0, 1)
    if not all(arg.is_finite() or balls.is_infinite(arg) for arg in args):
        return arb.nan()
    if expr.is_Add and infinite:
        return _infinity(infinite[0]) if len({*infinite}) == 1 else arb.nan()
    if expr.is_Mul and infinite:
        is_strict = all(sign(arg).is_strict for arg in args)
        return _infinity((-1) ** sum(arg < 0 for arg in args)) if is_strict else arb.nan()
    if expr.is_Pow and expr.exp.has(X) and (infinite or not u > 0):
        return arb.nan()
    if expr.is_Pow and (infinite or sign(u) is Sign.ZERO):
        if (args[1] > 0) != bool(infinite):
            return arb(0)
        # The base has no zero in the cell, so one point gives its sign.
        base = sign(u if infinite else _accurate(expr.base, inner))
        if not base.is_strict:
            return arb.nan()
        return _infinity(base.unit ** abs(expr.exp.p) if expr.exp.is_Integer else 1)
    if isinstance(expr, sp.log) and (infinite or sign(u) is Sign.ZERO):
        return _infinity(1 if infinite else -1)
    if infinite and isinstance(expr, erfc):
        return arb(0 if u > 0 else 2)
    if infinite:
        ends = {sp.erf: arb(1), sp.atan: arb.pi() / 2, sp.asinh: INFINITY, sp.exp: INFINITY}
        end = ends.get(type(expr), arb.nan())
        return end if u > 0 else arb(0) if isinstance(expr, sp.exp) else -end
    try:
        return balls.BALLS(expr, dict(zip(expr.args, args, strict=True)))
    except Undefined:
        return arb.nan()


def _infinity(side: int) -> arb:
    return INFINITY if side > 0 else -INFINITY


def _accurate(expr: sp.Expr, x: arb) -> arb:
    return balls.sharpen(lambda: balls.value(expr, x), balls.is_accurate)


def _indeterminate(expr: sp.Expr, end: Real, side: int) -> arb:
    """The limit of an indeterminate form; NaN if none is found and confirmed."""
    if end.is_finite:
        near = end.ball + side * (2.0**-200 * (abs(end.ball) + 2.0**-600) + 2**20 * end.ball.rad())
    else:
        near = arb(-side * 2.0**900)
    by_growth = Growth(end, near.mid()).limit(expr)
    if balls.is_infinite(by_growth) or (by_growth.is_finite() and by_growth.rad() < 1e-50):
        return by_growth
    if not end.exact:
        return arb.nan()
    spend(1_000 * min(sp.count_ops(expr), _MAX_SIZE))
    number = _proposal(expr, end.expr, side)
    is_confirmed = number is not sp.nan and _is_approached(expr, end, side, number)
    return Real.of(number).ball if is_confirmed else arb.nan()


@lru_cache(maxsize=1024)
def _proposal(expr: sp.Expr, end: sp.Expr, side: int) -> sp.Expr:
    """SymPy's limit, or NaN. It stalls on large formulas and on towers, so it gets none."""
    if sp.count_ops(expr) > _MAX_SIZE or _height(expr) > 2:
        return sp.nan
    try:
        number = sp.limit(expr.replace(erfc, sp.erfc), X, end, "+" if side > 0 else "-")
    except Exception:  # SymPy fails in many ways, from PoleError to RecursionError
        return sp.nan
    is_number = number.is_extended_real and not number.has(sp.Limit, sp.AccumBounds, X)
    return number if is_number else sp.nan


def _height(expr: sp.Expr) -> int:
    """How deep exponentials of X are nested."""
    return isinstance(expr, sp.exp) + max((_height(e) for e in expr.args if e.has(X)), default=0)


def _is_approached(expr: sp.Expr, end: Real, side: int, number: sp.Expr) -> bool:
    """Whether the distance to `number` keeps shrinking as that to the end is squared."""

    def miss(step: arb) -> arb:
        y = balls.value(expr, end.tight() + side / step if end.is_finite else -side * step)
        if number.is_finite:
            return abs(y - balls.value(number))
        return 1 / abs(y) if (y > 0 if number > 0 else y < 0) else arb.nan()

    misses = [balls.sharpen(partial(miss, arb(2) ** 2**k)) for k in range(10)]
    misses = [miss for miss in misses if balls.is_sharp(miss)][-3:]
    if len(misses) < 3:
        return False
    first, second, third = misses
    return third < 1e-60 or (second < 0.95 * first and third < 0.95 * second)
