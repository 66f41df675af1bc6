"""Cuts a cell where a smooth formula changes sign.

The formula is split into factors, and the cell is cut at the zeros of each. Between two cuts no
factor changes sign, so one point gives each factor's sign, and their product is the formula's.
"""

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
            factor_zeros = zeros(g, cell)
            if factor_zeros.is_everywhere:
                return [(cell, Sign.ZERO)]
            roots += factor_zeros.roots
            undecided += factor_zeros.undecided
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
        factor_signs = [(_sign_between_roots(g, part), abs(n)) for g, n in parts]
        if not all(factor_sign.is_strict for factor_sign, _ in factor_signs):
            return Sign.UNDECIDED
        product = math.prod(factor_sign.unit**n for factor_sign, n in factor_signs)
        return Sign.POSITIVE if product > 0 else Sign.NEGATIVE

    return [(part, sign_on(part)) for part in cell.cut(roots + edges)]


def _sign_at(expr: sp.Expr, x: Real) -> Sign:
    point_sign = sign(value(expr, x.ball))
    if not point_sign.is_strict and not expr.has(*ROUGH):
        expr = with_tails(expr, span(x.ball))
        point_sign = sign(value(expr, x.ball))
    if point_sign is Sign.ZERO and (x.ball.is_exact() or not expr.has(X)):
        return sign(sharpen(lambda: value(expr, x.ball), is_accurate))
    if point_sign is Sign.UNDECIDED:
        point_sign = enclose(expr, span(x.ball)).sign
    return sign(x.value(expr)) if point_sign is Sign.UNDECIDED else point_sign


def _sign_between_roots(expr: sp.Expr, cell: Cell) -> Sign:
    sampled_signs = (_sign_at(expr, Real(cell.inside(share))) for share in (0.4937, 0.0713, 0.9371))
    return next((sampled for sampled in sampled_signs if sampled.is_strict), Sign.UNDECIDED)
