"""All zeros of a smooth formula on an open interval, with a proof that none is missing.

An interval is cleared when bounds exclude zero from the formula, or from one of its
derivatives: by Rolle's theorem the zeros of each lower derivative then follow in turn.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import sympy as sp
from flint import arb

from symbandit.calculus import ends
from symbandit.calculus.balls import sign, taylor, value
from symbandit.calculus.cells import Cell, stretches
from symbandit.calculus.core import TooComplex, X
from symbandit.calculus.enclosures import enclose, span
from symbandit.calculus.inversion import root_form
from symbandit.calculus.polynomials import as_polynomial, polynomial_roots
from symbandit.calculus.real import Real, is_identity

MAX_CELLS = 2_000
MAX_STEPS = 20_000
TOO_MANY = f"it needs more than the limit of {MAX_CELLS:,} cells. Narrow the range"
_FAR = 2.0**100
_FARTHEST = 2.0**900
_NEAR = 2.0**-100


@dataclass
class Zeros:
    """Roots, and stretches where the sign is undecided: too near zero, or too near an end."""

    roots: list[Real] = field(default_factory=list)
    flat: list[Cell] = field(default_factory=list)


def zeros(expr: sp.Expr, cell: Cell) -> Zeros:
    """The zeros of `expr`, which is smooth on the open `cell`."""
    polynomial = as_polynomial(expr)
    if polynomial is not None:
        return Zeros(flat=[cell]) if polynomial == 0 else Zeros(polynomial_roots(polynomial))
    for term in expr.args if expr.is_Add else ():
        # a + b = 0 implies a² = b², which is rid of a square root.
        squared = as_polynomial(term**2 - (expr - term) ** 2) if term.has(sp.S.Half) else None
        if squared is not None and squared != 0:
            return Zeros([x for x in polynomial_roots(squared) if not sign(value(expr, x.ball))])
    whole = span(cell.low.ball, cell.high.ball)
    if enclose(expr, whole).sign:
        return Zeros()
    if not any(map(sign, taylor(expr, cell.inside(), 6))) and is_identity(expr):
        return Zeros(flat=[cell])

    found = Zeros()
    core = [_trim(expr, cell, end, found) for end in cell]
    pending = [(core[0], core[1])]
    flat: list[Cell] = []
    for _ in range(MAX_STEPS):
        if not pending:
            break
        low, high = pending.pop()
        if enclose(expr, span(low, high)).sign:
            continue
        bounds = _derivative_bounds(expr, low, high)
        order = next((n for n, bound in enumerate(bounds) if sign(bound)), None)
        if order is not None:
            found.roots += _descend(expr, order, low, high)
        elif _is_flat(expr, bounds[0], low, high):
            flat += [Cell(Real(low), Real(high)), Cell(*[Real(high)] * 2)]
        else:
            middle = _split(low, high, cell)
            pending += [(middle, high), (low, middle)]
        if 2 * len(found.roots) > MAX_CELLS:
            raise TooComplex(TOO_MANY)
    else:
        raise TooComplex(f"its roots are not found within {MAX_STEPS:,} steps. Narrow the range")
    for low, high, *_ in stretches(flat):
        found.flat.append(
            Cell(
                cell.low if low.ball.overlaps(core[0]) else low,
                cell.high if high.ball.overlaps(core[1]) else high,
            )
        )
    return found


def _trim(expr: sp.Expr, cell: Cell, end: Real, found: Zeros) -> arb:
    """Where the search starts at this end: the end itself, unless it is singular or infinite."""
    if end.is_finite and all(c.is_finite() for c in taylor(expr, end.ball, 2)):
        return end.ball
    middle = cell.inside()
    if end.is_finite:
        steps = [
            end.ball + (middle - end.ball) * share
            for share in (2.0**-10, _NEAR, 1 / _FARTHEST if end.ball.is_zero() else _NEAR)
        ]
    else:
        steps = [
            middle + sign(end.ball) * (1 + abs(middle)) * far for far in (2.0**10, _FAR, _FARTHEST)
        ]
    for step in steps:
        inner = Real(step.mid())
        if ends.keeps_sign(expr, end, inner):
            return inner.ball
    inner = Real(steps[1].mid())
    if ends.swings(expr, span(end.ball, inner.ball)):
        raise TooComplex(ends.ENDLESS)
    found.flat.append(Cell(*sorted((end, inner))))
    return inner.ball


def _split(low: arb, high: arb, cell: Cell) -> arb:
    """A point between; geometric where the range spans many orders of magnitude."""
    for origin in (*(end.ball for end in cell if end.is_finite), arb(0)):
        near, far = sorted((low - origin, high - origin), key=lambda d: abs(d).mid())
        if sign(near) == sign(far) and abs(far) > 64 * abs(near):
            return (origin + sign(far) * (near * far).sqrt()).mid()
    if high - low > 64:
        middle = (low.asinh() * 0.5063 + high.asinh() * 0.4937).sinh().mid()
        if low < middle < high:
            return middle
    return (low + (high - low) * 0.4937).mid()


def _derivative_bounds(expr: sp.Expr, low: arb, high: arb) -> list[arb]:
    """Bounds of the Taylor coefficients over the range, each tightened by the next."""
    ball = low.union(high)
    length = 10 if ball.rad() < 1e-2 * (1 + abs(ball.mid())) else 5
    bounds, centre = taylor(expr, ball, length), taylor(expr, ball.mid(), length)
    reach = arb(0, ball.rad())
    for n in reversed(range(length - 1)):
        tight = centre[n] + (n + 1) * bounds[n + 1] * reach
        if tight.is_finite() and bounds[n].is_finite():
            bounds[n] = tight.intersection(bounds[n])
    return bounds


def _is_flat(expr: sp.Expr, bound: arb, low: arb, high: arb) -> bool:
    """Whether balls cannot tell the formula from zero here, however the range is cut."""
    if not high - low > _NEAR**2 * (abs(low) + abs(high)):
        return True
    if any(sign(value(expr, x)) for x in (low, (low + high) / 2, high)):
        return False
    if abs(bound) < 1e-40:
        return True
    return all(abs(end) < 1e-40 for end in enclose(expr, span(low, high)))


def _descend(expr: sp.Expr, order: int, low: arb, high: arb) -> list[Real]:
    """The zeros of `expr` on a closed range where its derivative of this order has none."""
    roots: list[Real] = []
    for n in reversed(range(order)):
        points = [Real(low, partial(root_form, expr, low)), *roots]
        points.append(Real(high, partial(root_form, expr, high)))
        signs = [sign(taylor(expr, x.ball, n + 1)[n]) for x in points]
        roots = [x for x, s in zip(points, signs, strict=True) if s == 0]
        for (a, rise), (b, fall) in pairwise(zip(points, signs, strict=True)):
            if rise * fall < 0:
                ball = refine(partial(_with_slope, expr, n), a.ball, b.ball, fall)
                roots.append(Real(ball, partial(_form_of_root, expr, n, ball)))
        roots.sort()
    return roots


def _form_of_root(expr: sp.Expr, n: int, root: arb) -> sp.Expr | None:
    return root_form(expr.diff(X, n), root)


def _with_slope(expr: sp.Expr, n: int, x: arb) -> tuple[arb, arb]:
    series = taylor(expr, x, n + 2)
    return series[n], (n + 1) * series[n + 1]


def refine(function: Callable[..., tuple[arb, arb]], low: arb, high: arb, direction: int) -> arb:
    """A ball around the one root of a monotone function, which returns its value and slope.

    Newton's method inside a bracket; the ball is certified by the signs at its two ends.
    """
    low, high = low.mid(), high.mid()
    x, last = ((low + high) / 2).mid(), high - low
    for _ in range(2000):
        y, slope = function(x)
        step = y / slope
        if not sign(y) or abs(step) < 2.0**-240 * abs(x):
            break
        low, high = (low, x) if sign(y) == direction else (x, high)
        guess = (x - step).mid()
        if not (low < guess < high and 2 * abs(step) < last):
            is_wide = high - low > 64 * (1 + min(abs(low), abs(high)))
            guess = ((low.asinh() + high.asinh()) / 2).sinh() if is_wide else (low + high) / 2
        x, last = guess.mid(), abs(guess - x).mid()
    radius = (2.0**-235 * (abs(x) + 2.0**-40)).mid()
    while radius < high - low:
        if sign(function(x - radius)[0]) == -direction == -sign(function(x + radius)[0]):
            return arb(x, radius)
        radius *= 2**12
    return low.union(high)


def solve_monotone(expr: sp.Expr, cell: Cell, level: Real, direction: int) -> Real:
    """The point of `cell` where a strictly monotone formula takes a value inside its range."""

    def function(x: arb) -> tuple[arb, arb]:
        y, slope = taylor(expr, x, 2)
        return y - level.ball, slope

    bracket = []
    for end, side in zip(cell, (-1, 1), strict=True):
        x = end.ball if end.is_finite else cell.inside()
        while not end.is_finite and sign(function(x)[0]) != side * direction:
            x = side * (2 + abs(x)) ** 2
            if abs(x) > 2.0**1000:
                return end
        bracket.append(x)
    ball = refine(function, bracket[0], bracket[1], direction)
    return Real(ball, lambda: root_form(expr - level.expr, ball) if level.exact else None)
