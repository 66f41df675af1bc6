"""Cuts a cell where a smooth formula changes sign."""

import math

import sympy as sp

from symbandit.calculus.balls import Sign, is_accurate, sharpen, sign, value
from symbandit.calculus.cells import Cell
from symbandit.calculus.core import ROUGH, TooComplex, X
from symbandit.calculus.enclosures import enclose, span
from symbandit.calculus.factors import factors
from symbandit.calculus.real import Real, is_identity
from symbandit.calculus.roots import MAX_CELLS, TOO_MANY, zeros
from symbandit.calculus.saturation import with_tails


def signs(expr: sp.Expr, cell: Cell) -> list[tuple[Cell, Sign]]:
    """The cell cut into parts on each of which `expr` has one sign, or an undecided one."""
    if cell.is_point or not expr.has(X):
        return [(cell, _sign_at(expr, cell.sample()))]
    if expr.has(*ROUGH):
        return [(cell, enclose(expr, span(cell.low.ball, cell.high.ball)).sign)]
    parts = factors(expr)
    roots: list[Real] = []
    undecided: list[Cell] = []
    for g, n in parts:
        if n > 0 and g.has(X):
            found = zeros(g, cell)
            if found.is_everywhere:
                return [(cell, Sign.ZERO)]
            roots += found.roots
            undecided += found.undecided
        elif n > 0 and _sign_at(g, cell.sample()) is Sign.ZERO:
            return [(cell, Sign.ZERO if is_identity(g) else Sign.UNDECIDED)]
    if 2 * sum(map(cell.holds, roots)) > MAX_CELLS:
        raise TooComplex(TOO_MANY)
    edges = [end for stretch in undecided for end in stretch]

    def sign_on(part: Cell) -> Sign:
        if any(stretch.meet(part) for stretch in undecided) or any(map(part.holds, edges)):
            return Sign.UNDECIDED
        if part.is_point:
            return Sign.ZERO
        found = [(_sign_between_roots(g, part), abs(n)) for g, n in parts]
        if not all(own.is_strict for own, _ in found):
            return Sign.UNDECIDED
        return Sign.POSITIVE if math.prod(own.unit**n for own, n in found) > 0 else Sign.NEGATIVE

    return [(part, sign_on(part)) for part in cell.cut(roots + edges)]


def _sign_at(expr: sp.Expr, x: Real) -> Sign:
    found = sign(value(expr, x.ball))
    if not found.is_strict and not expr.has(*ROUGH):
        expr = with_tails(expr, span(x.ball))
        found = sign(value(expr, x.ball))
    if found is Sign.ZERO and (x.ball.is_exact() or not expr.has(X)):
        return sign(sharpen(lambda: value(expr, x.ball), is_accurate))
    if found is Sign.UNDECIDED:
        found = enclose(expr, span(x.ball)).sign
    return sign(x.value(expr)) if found is Sign.UNDECIDED else found


def _sign_between_roots(expr: sp.Expr, cell: Cell) -> Sign:
    found = (_sign_at(expr, Real(cell.inside(share))) for share in (0.4937, 0.0713, 0.9371))
    return next((own for own in found if own.is_strict), Sign.UNDECIDED)
