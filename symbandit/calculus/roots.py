"""All zeros of a smooth formula on an open interval, with a proof that none is missing.

An interval is cleared when bounds exclude zero from the formula, or from one of its
derivatives: by Rolle's theorem the zeros of each lower derivative then follow in turn.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import flint
import sympy as sp
from flint import arb

from symbandit.calculus import ends
from symbandit.calculus.balls import BITS, Sign, is_accurate, is_sharp, sharpen, sign, taylor, value
from symbandit.calculus.cells import Cell, stretches
from symbandit.calculus.core import TooComplex, Undecided, X
from symbandit.calculus.enclosures import enclose, span
from symbandit.calculus.inversion import root_form
from symbandit.calculus.polynomials import as_polynomial, polynomial_roots
from symbandit.calculus.real import Real, is_identity
from symbandit.calculus.saturation import rescaled, with_tails

MAX_CELLS = 2_000
TOO_MANY = f"it needs more than the limit of {MAX_CELLS:,} cells. Narrow the range"
ENDLESS = "it swings without end, so it has endless cells. Give the parameter a bounded range"
_PLAIN_STEPS = 40
_TAIL_STEPS = 400
_FAR = 2.0**100
_FARTHEST = 2.0**900
_NEAR = 2.0**-100
OUTERMOST = arb(2) ** 2**14


@dataclass
class Zeros:
    """Roots, and stretches where the sign is undecided: too near zero, or too near an end."""

    roots: list[Real] = field(default_factory=list)
    undecided: list[Cell] = field(default_factory=list)
    is_everywhere: bool = False


def zeros(expr: sp.Expr, cell: Cell) -> Zeros:
    """The zeros of `expr`, which is smooth on the open `cell`."""
    polynomial = as_polynomial(expr)
    if polynomial is not None:
        return Zeros(is_everywhere=True) if polynomial == 0 else Zeros(polynomial_roots(polynomial))
    for term in expr.args if expr.is_Add else ():
        # a + b = 0 implies a² = b², which is rid of a square root.
        squared = as_polynomial(term**2 - (expr - term) ** 2) if term.has(sp.S.Half) else None
        if squared is not None and squared != 0:
            roots = {x: sign(x.value(expr)) for x in polynomial_roots(squared) if cell.holds(x)}
            if Sign.UNDECIDED not in roots.values():
                return Zeros([x for x in roots if roots[x] is Sign.ZERO])
    if enclose(expr, span(cell.low.ball, cell.high.ball)).sign.is_strict:
        return Zeros()
    form = with_tails(expr, span(cell.inside()))
    if all(sign(c) is Sign.ZERO for c in taylor(form, cell.inside(), 6)):
        if is_identity(expr):
            return Zeros(is_everywhere=True)
        if not sign(sharpen(lambda: value(form, cell.inside(0.0713)), is_accurate)).is_strict:
            return Zeros(undecided=[cell])

    located = Zeros()
    (body_low, search_low), (body_high, search_high) = (
        _trim(expr, cell, end, located) for end in cell
    )
    pending = [(search_low, search_high)]
    undecided: list[Cell] = []
    steps, spare = 0, _TAIL_STEPS
    while pending:
        # Nearest to the middle first, so that what is left when a tail gives up is its far part.
        low, high = pending.pop()
        over, steps = span(low, high), steps + 1
        form = with_tails(expr, over)
        if enclose(form, over).sign.is_strict:
            continue
        if steps > _PLAIN_STEPS and enclose(rescaled(form, over), over).sign.is_strict:
            continue
        bounds = _derivative_bounds(form, low, high)
        order = next((n for n, bound in enumerate(bounds) if sign(bound).is_strict), None)
        if order is not None:
            with suppress(Undecided):
                located.roots += _descend(form, order, low, high)
                if 2 * len(located.roots) > MAX_CELLS:
                    raise TooComplex(TOO_MANY)
                continue
        is_far = high < body_low or body_high < low
        spare -= is_far
        if (is_far and spare < 0) or _is_hopeless(form, bounds[0], low, high):
            undecided += [Cell(Real(low), Real(high)), Cell(*[Real(high)] * 2)]
        else:
            middle = _split(low, high, cell)
            halves = [(middle, high), (low, middle)]
            pending += halves if middle > cell.inside() else halves[::-1]
    for low, high, *_ in stretches(undecided):
        located.undecided.append(
            Cell(
                cell.low if low.ball.overlaps(search_low) else low,
                cell.high if high.ball.overlaps(search_high) else high,
            )
        )
    return located


def _trim(expr: sp.Expr, cell: Cell, end: Real, located: Zeros) -> tuple[arb, arb]:
    """Where the tail at this end begins, and how far into it the search must go.

    Both are the end itself, unless it is singular or infinite.
    """
    around = end.ball + arb(0, 1 / _FARTHEST)  # at an exact 0, Arb takes x² times NaN for 0
    if end.is_finite and all(c.is_finite() for c in taylor(expr, around, 2)):
        return end.ball, end.ball
    middle = cell.inside()
    if end.is_finite:
        steps = [
            end.ball + (middle - end.ball) * share
            for share in (2.0**-10, _NEAR, 1 / _FARTHEST if end.ball.is_zero() else _NEAR)
        ]
    else:
        side = sign(end.ball).unit
        steps = [middle + side * (1 + abs(middle)) * far for far in (2.0**10, _FAR, _FARTHEST)]
        early = Real((middle + side * (1 + abs(middle)) * 8).mid())
        if ends.keeps_sign(expr, end, early, 0):
            return early.ball, early.ball
        for _ in range(20):  # come back from where the terms cancel or overflow
            if is_accurate(value(with_tails(expr, span(steps[0])), steps[0].mid())):
                break
            steps[0] = (middle + steps[0]) / 2
    for step in steps:
        inner = Real(step.mid())
        if cell.holds(inner) and ends.keeps_sign(expr, end, inner, 3):
            return steps[0], inner.ball
    inner = Real(steps[1].mid())
    if ends.swings(expr, span(end.ball, inner.ball)):
        raise TooComplex(ENDLESS)
    located.undecided.append(Cell(*sorted((end, inner))))
    return steps[0], inner.ball


def _split(low: arb, high: arb, cell: Cell) -> arb:
    """A point at which to cut the range; geometric where it spans many orders of magnitude."""
    for origin in (*(end.ball for end in cell if end.is_finite), arb(0)):
        near, far = sorted((low - origin, high - origin), key=lambda d: abs(d).mid())
        if near * far > 0 and abs(far) > 64 * abs(near):
            return (origin + sign(far).unit * (near * far).sqrt()).mid()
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
    offsets = arb(0, ball.rad())
    for n in reversed(range(length - 1)):
        tight = centre[n] + (n + 1) * bounds[n + 1] * offsets
        if tight.is_finite() and bounds[n].is_finite():
            bounds[n] = tight.intersection(bounds[n])
    return bounds


def _is_hopeless(expr: sp.Expr, bound: arb, low: arb, high: arb) -> bool:
    """Whether balls cannot tell the formula from zero here, however the range is cut."""
    if not high - low > _NEAR**2 * (abs(low) + abs(high)) + 1 / _FARTHEST:
        return True
    values = [value(expr, x) for x in (low, (low + high) / 2, high)]
    if any(sign(y).is_strict for y in values):
        return False
    if abs(bound) < 1e-40 or not any(map(is_sharp, values)):
        return True
    return all(abs(end) < 1e-40 for end in enclose(expr, span(low, high)))


def _descend(expr: sp.Expr, order: int, low: arb, high: arb) -> list[Real]:
    """The zeros of `expr` on a closed range where its derivative of this order has none."""
    roots: list[Real] = []
    for n in reversed(range(order)):
        points = [Real(low, partial(root_form, expr, low)), *roots]
        points.append(Real(high, partial(root_form, expr, high)))
        signs = [_derivative_sign(expr, n, order, x.ball, high - low).unit for x in points]
        roots = [x for x, s in zip(points, signs, strict=True) if s == 0]
        for (a, rise), (b, fall) in pairwise(zip(points, signs, strict=True)):
            if rise * fall < 0:
                ball = refine(partial(_with_slope, expr, n), a.ball, b.ball, fall)
                roots.append(Real(ball, partial(_form_of_root, expr, n, ball)))
        roots.sort()
    return roots


def _derivative_sign(expr: sp.Expr, n: int, order: int, x: arb, width: arb) -> Sign:
    """The sign of a derivative at a point.

    A ball that holds zero marks a root only if the higher derivatives tower over its radius.
    Otherwise terms have cancelled, as in 1 - erf(20), and more bits must decide.
    """
    ball = taylor(expr, x, n + 1)[n]
    if sign(ball).is_strict:
        return sign(ball)
    rises = enumerate(taylor(expr, x, order + 1)[n + 1 :], 1)
    if ball.is_finite() and any(
        ball.rad() < 1e-45 * abs(c) * (abs(x) + width) ** k for k, c in rises
    ):
        return Sign.ZERO
    ball = sharpen(lambda: taylor(expr, x.mid(), n + 1)[n], is_accurate)
    return sign(ball) if sign(ball).is_strict else Sign.UNDECIDED


def _form_of_root(expr: sp.Expr, n: int, root: arb) -> sp.Expr | None:
    return root_form(expr.diff(X, n), root)


def _with_slope(expr: sp.Expr, n: int, x: arb) -> tuple[arb, arb]:
    series = taylor(expr, x, n + 2)
    return series[n], (n + 1) * series[n + 1]


def refine(function: Callable[..., tuple[arb, arb]], low: arb, high: arb, direction: int) -> arb:
    """A ball around the one root of a monotone function, which returns its value and slope."""
    for bits in (BITS, 4 * BITS, 16 * BITS):
        with flint.ctx.workprec(bits):
            ball = _newton(function, low.mid(), high.mid(), direction)
        if ball.rad() < 1e-45 * (abs(ball.mid()) + min(high - low, arb(1))):
            return ball
    if is_sharp(ball):
        return ball
    raise Undecided("one of its roots")


def _newton(function: Callable[..., tuple[arb, arb]], low: arb, high: arb, direction: int) -> arb:
    """Newton's method inside a bracket; the ball is certified by the signs at its two ends."""
    x, last = ((low + high) / 2).mid(), high - low
    for _ in range(600):
        y, slope = function(x)
        step = y / slope
        if not sign(y).is_strict or abs(step) < 2.0**-240 * abs(x):
            break
        low, high = (low, x) if y * direction > 0 else (x, high)
        guess = (x - step).mid()
        if not (low < guess < high and 2 * abs(step) < last):
            guess = _between(low, high)
        if not low < guess.mid() < high:
            break
        x, last = guess.mid(), abs(guess - x).mid()
    for radius in (
        2.0**-235 * abs(x),
        *(2.0**-k * (abs(x) + 2.0**-40) for k in range(235, 0, -12)),
    ):
        if not radius < high - low:
            break
        if (
            function(x - radius.mid())[0] * direction
            < 0
            < function(x + radius.mid())[0] * direction
        ):
            return arb(x, radius.mid())
    return low.union(high)


def _between(low: arb, high: arb) -> arb:
    """A point that halves the bracket, or its orders of magnitude if it spans many."""
    near, far = sorted((low, high), key=abs)
    if near.is_zero() and abs(far) < 2.0**-8:
        return far * abs(far)
    if near * far > 0 and abs(far) > 64 * abs(near):
        return sign(far).unit * (near * far).sqrt()
    if high - low > 64 * (1 + abs(near)):
        return ((low.asinh() + high.asinh()) / 2).sinh()
    return (low + high) / 2


def solve_monotone(expr: sp.Expr, cell: Cell, level: Real, direction: int) -> Real:
    """The point of `cell` where a strictly monotone formula takes a value inside its range.

    It is the cell's end if it is too near that end, or too far out, to be told from it.
    """

    def function(x: arb) -> tuple[arb, arb]:
        y, slope = taylor(expr, x, 2)
        if not y.is_finite():  # an exponential overflows, and its bounds still give the sign
            low, high = enclose(expr, span(x))
            y = low if low > level.ball else high if high < level.ball else y
        return y - level.ball, slope

    bracket = []
    for end, side in zip(cell, (-1, 1), strict=True):
        x = end.ball if end.is_finite else cell.inside()
        while not (end.is_finite or function(x)[0] * side * direction > 0):
            x = (side * (2 + abs(x)) ** 2).mid()
            if abs(x) > OUTERMOST:
                return end
        bracket.append(x)
    ball = refine(function, bracket[0], bracket[1], direction)
    return Real(ball, lambda: root_form(expr - level.expr, ball) if level.exact else None)
