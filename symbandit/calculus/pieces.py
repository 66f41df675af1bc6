"""Rewrites a formula with kinks and jumps as smooth pieces, and finds where it is undefined.

The formula is walked from its leaves up. Each Abs, Max, Min or condition cuts the cell where some
smooth formula changes sign, so that one branch holds on each part; a floor cuts it at every step.
The same cuts show where a logarithm, a root, a quotient or asin has no value.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import sympy as sp
from flint import arb

from symbandit.calculus.balls import Sign
from symbandit.calculus.cells import Cell, join, point
from symbandit.calculus.core import (
    ASIN_OUTSIDE,
    DIVIDES_BY_ZERO,
    LOG_OF_NEGATIVE,
    NO_BRANCH,
    RELATIONS,
    ROOT_OF_NEGATIVE,
    ROUGH,
    TooComplex,
    Undefined,
    X,
    to_core,
)
from symbandit.calculus.factors import denominator
from symbandit.calculus.limits import limit
from symbandit.calculus.real import TOO_LARGE, Real
from symbandit.calculus.roots import ENDLESS, MAX_CELLS, TOO_MANY, solve_monotone
from symbandit.calculus.signs import signs

Piece = tuple[Cell, sp.Expr]


class Gap(sp.Dummy):
    """A stand-in for the formula where it has no value. Its name is the cause."""


UNKNOWN = sp.Dummy("unknown")
"""Stands for the formula where it is undecided which branch holds, or whether it has a value."""


def smooth(expr: sp.Basic, cell: Cell) -> list[Piece]:
    """The cell cut so that each part has one smooth formula, a truth value, a Gap or UNKNOWN."""
    if expr.is_Atom:
        return [(cell, expr)]
    if isinstance(expr, sp.Piecewise):
        return list(_branches(expr.args, cell))
    parts: list[tuple[Cell, tuple[sp.Expr, ...]]] = [(cell, ())]
    for arg in expr.args:
        parts = [(c, (*args, e)) for part, args in parts for c, e in smooth(arg, part)]
        if len(parts) > MAX_CELLS:
            raise TooComplex(TOO_MANY)
    pieces: list[Piece] = []
    for part, args in parts:
        lacking = [arg for arg in args if isinstance(arg, Gap)] + [UNKNOWN] * (UNKNOWN in args)
        pieces += [(part, lacking[0])] if lacking else _apply(expr, args, part)
    return join(pieces)


def _branches(pairs: Sequence[sp.Basic], cell: Cell) -> Iterator[Piece]:
    if not pairs:
        yield cell, Gap(NO_BRANCH)
        return
    branch, test = pairs[0]
    for part, holds in smooth(test, cell):
        if isinstance(holds, Gap) or holds == UNKNOWN:
            yield part, holds
        else:
            yield from smooth(branch, part) if holds else _branches(pairs[1:], part)


def _by_sign(switch: sp.Expr, cell: Cell, *outcomes: object) -> list[Piece]:
    """The outcomes for a negative, a zero and a positive `switch`, each where it holds."""
    chosen = dict(zip(Sign, (*outcomes, UNKNOWN), strict=True))
    return [(part, chosen[sign]) for part, sign in signs(switch, cell)]


def _apply(node: sp.Basic, args: Sequence[sp.Expr], cell: Cell) -> list[Piece]:
    """The pieces of one operation, whose arguments are smooth on the cell."""

    def larger(pieces: list[Piece], new: sp.Expr) -> list[Piece]:
        extremes: list[Piece] = []
        for part, old in pieces:
            lead = new - old if isinstance(node, sp.Max) else old - new
            extremes += [(part, old)] if old == UNKNOWN else _by_sign(lead, part, old, old, new)
        return join(extremes)

    def with_zero(pieces: list[Piece], switch: sp.Expr, *outcomes: object) -> list[Piece]:
        """The pieces, with each one that is None decided by a second sign."""
        return [
            piece
            for part, e in pieces
            for piece in (_by_sign(switch, part, *outcomes) if e is None else [(part, e)])
        ]

    u = args[0]
    if type(node) in RELATIONS:
        return _by_sign(u - args[1], cell, *(sp.S(s in RELATIONS[type(node)]) for s in (-1, 0, 1)))
    if isinstance(node, sp.Max | sp.Min):
        return reduce(larger, args[1:], [(cell, u)])
    if isinstance(node, sp.Abs):
        return _by_sign(u, cell, -u, sp.S.Zero, u)
    if isinstance(node, sp.floor):
        return list(_steps(u, cell))
    is_singular = isinstance(node, sp.log) or (
        node.is_Pow and not (args[1].is_Integer and args[1] > 0)
    )
    if is_singular and u.is_Add and len(u.args) == 2 and any(denominator(t) != 1 for t in u.args):
        joined = sp.together(u)  # 1 - x/(1 + x) cancels far out, and 1/(1 + x) does not
        u = u if sp.numer(joined).has(sp.Add) else joined
        args = (u, *args[1:])
    plain = node if tuple(args) == node.args else to_core(node.func(*args))
    if plain is not node and plain.has(*ROUGH):  # SymPy writes sqrt(x²) as |x|
        return smooth(plain, cell)
    if isinstance(node, sp.log):
        gap = Gap(LOG_OF_NEGATIVE)
        return _by_sign(u, cell, gap, gap, plain)
    if isinstance(node, sp.asin):
        gap = Gap(ASIN_OUTSIDE)
        pieces = _by_sign((1 - u) * (1 + u), cell, gap, None, plain)
        return with_zero(pieces, u, -sp.pi / 2, UNKNOWN, sp.pi / 2)
    if is_singular:
        negative = plain if args[1].is_Integer else Gap(ROOT_OF_NEGATIVE)
        # With every varying exponent under exp, the rules for exponentials hold for all of them.
        positive = sp.exp(args[1] * sp.log(u)) if args[1].has(X) else plain
        pieces = _by_sign(u, cell, negative, None, positive)
        return with_zero(pieces, args[1], Gap(DIVIDES_BY_ZERO), sp.S.One, sp.S.Zero)
    return [(cell, plain)]


def _steps(u: sp.Expr, cell: Cell) -> Iterator[Piece]:
    """floor(u) as constant pieces."""
    for part, slope in [(cell, Sign.ZERO)] if cell.is_point else signs(u.diff(X), cell):
        cuts = []
        if slope.is_strict:
            low, high = sorted(limit(u, end, part.inside()) for end in part)
            if not (low.is_finite and high.is_finite):
                raise TooComplex(ENDLESS)
            if not 2 * (high.ball - low.ball) < MAX_CELLS:
                raise TooComplex(TOO_MANY)
            levels = map(Real.of, range(_whole(low.ball.mid()), _whole(high.ball.mid()) + 2))
            cuts = [solve_monotone(u, part, n, slope.unit) for n in levels if low < n < high]
        for step in part.cut(cuts):
            if slope is Sign.UNDECIDED:
                yield step, UNKNOWN
                continue
            # The nearest whole number is the floor, or one too many. A sign tells which.
            x = step.sample()
            n = sp.Integer(_whole(x.image(u).ball.mid() + 0.5))
            _, floor = _by_sign(u - n, point(x), n - 1, n, n)[0]
            yield step, floor


def _whole(ball: arb) -> int:
    if not abs(ball) < 1e50:
        raise TooComplex(TOO_LARGE)
    return int(ball.mid().floor().unique_fmpz())


def defined(pieces: list[Piece]) -> list[Piece]:
    """The pieces, after checking that the formula has a value on each."""
    gaps = [(cell, expr) for cell, expr in pieces if isinstance(expr, Gap)]
    if gaps:
        cell, gap = min(gaps, key=lambda piece: piece[0].is_point)
        raise Undefined(gap.name, cell)
    return pieces
