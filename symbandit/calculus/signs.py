"""Cuts a cell where a smooth formula changes sign."""

import math

import sympy as sp

from symbandit.calculus.balls import sign, value
from symbandit.calculus.cells import Cell
from symbandit.calculus.core import TooComplex, X
from symbandit.calculus.factors import factors
from symbandit.calculus.real import Real, is_identity
from symbandit.calculus.roots import MAX_CELLS, TOO_MANY, zeros


def signs(expr: sp.Expr, cell: Cell, doubts: list[Cell]) -> list[tuple[Cell, int]]:
    """The cell cut into parts on each of which `expr` has one sign.

    Where balls cannot decide, the sign is 0 and the stretch is added to `doubts`.
    """
    if cell.is_point or not expr.has(X):
        return [(cell, sign(value(expr, cell.low.ball)))]
    parts = factors(expr)
    cuts: list[Real] = []
    flat: list[Cell] = []
    for g, n in parts:
        if n > 0 and g.has(X):
            found = zeros(g, cell)
            cuts += found.roots + [end for stretch in found.flat for end in stretch]
            flat += found.flat
            doubts += [] if found.flat and is_identity(g) else found.flat
    if 2 * sum(map(cell.holds, cuts)) > MAX_CELLS:
        raise TooComplex(TOO_MANY)

    def sign_on(part: Cell) -> int:
        if part.is_point or any(stretch.meet(part) for stretch in flat):
            return 0
        return math.prod(_sign_between_roots(g, part) ** abs(n) for g, n in parts)

    return [(part, sign_on(part)) for part in cell.cut(cuts)]


def _sign_between_roots(expr: sp.Expr, cell: Cell) -> int:
    found = (sign(value(expr, cell.inside(share))) for share in (0.4937, 0.0713, 0.9371))
    return next(filter(None, found), 0)
