"""Rewrites a formula with kinks and jumps as smooth pieces, and finds where it is undefined."""

from collections.abc import Iterator, Sequence
from functools import reduce

import sympy as sp

from symbandit.calculus import ends
from symbandit.calculus.balls import BALLS, value
from symbandit.calculus.cells import Cell
from symbandit.calculus.core import RELATIONS, TooComplex, Undefined, X
from symbandit.calculus.real import Real
from symbandit.calculus.roots import MAX_CELLS, TOO_MANY, solve_monotone
from symbandit.calculus.signs import signs

Piece = tuple[Cell, sp.Expr]


class Gap(sp.Dummy):
    """Stands for the formula where it has no value. Its name is the cause."""


def smooth(expr: sp.Basic, cell: Cell, doubts: list[Cell]) -> list[Piece]:
    """The cell cut so that on each part `expr` is one smooth formula, a truth value or a Gap."""
    if expr.is_Atom:
        return [(cell, expr)]
    if isinstance(expr, sp.Piecewise):
        return list(_branches(expr.args, cell, doubts))
    parts: list[tuple[Cell, tuple[sp.Expr, ...]]] = [(cell, ())]
    for arg in expr.args:
        parts = [(c, (*args, e)) for part, args in parts for c, e in smooth(arg, part, doubts)]
        if len(parts) > MAX_CELLS:
            raise TooComplex(TOO_MANY)
    found: list[Piece] = []
    for part, args in parts:
        gap = next((arg for arg in args if isinstance(arg, Gap)), None)
        found += _apply(expr, args, part, doubts) if gap is None else [(part, gap)]
    return join(found)


def join(pieces: Sequence[Piece]) -> list[Piece]:
    """Merge neighbours that carry the same formula."""
    found: list[Piece] = []
    for cell, expr in pieces:
        if len(found) > 1 and not cell.is_point and found[-1][1] == expr == found[-2][1]:
            (before, _), (middle, _) = found[-2:]
            if middle.is_point and not before.is_point and before.high.same(cell.low):
                found[-2:] = [(Cell(before.low, cell.high), expr)]
                continue
        found.append((cell, expr))
    return found


def _branches(pairs: Sequence[sp.Basic], cell: Cell, doubts: list[Cell]) -> Iterator[Piece]:
    if not pairs:
        yield cell, Gap("no condition of its Piecewise holds")
        return
    branch, test = pairs[0]
    for part, holds in smooth(test, cell, doubts):
        if isinstance(holds, Gap):
            yield part, holds
        else:
            yield from smooth(branch, part, doubts) if holds else _branches(pairs[1:], part, doubts)


def _apply(node: sp.Basic, args: Sequence[sp.Expr], cell: Cell, doubts: list[Cell]) -> list[Piece]:
    """One operation on arguments that are smooth on the cell."""

    def by_sign(switch: sp.Expr, negative: object, zero: object, positive: object) -> list[Piece]:
        return [(c, (zero, positive, negative)[s]) for c, s in signs(switch, cell, doubts)]

    def larger(pieces: list[Piece], new: sp.Expr) -> list[Piece]:
        wins = 1 if isinstance(node, sp.Max) else -1
        return join(
            [
                (c, new if s == wins else old)
                for part, old in pieces
                for c, s in signs(new - old, part, doubts)
            ]
        )

    u = args[0]
    if type(node) in RELATIONS:
        return by_sign(u - args[1], *(sp.S(s in RELATIONS[type(node)]) for s in (-1, 0, 1)))
    if isinstance(node, sp.Max | sp.Min):
        return reduce(larger, args[1:], [(cell, u)])
    if isinstance(node, sp.Abs):
        return by_sign(u, -u, sp.S.Zero, u)
    if isinstance(node, sp.floor):
        return list(_steps(u, cell, doubts))
    plain = node if tuple(args) == node.args else node.func(*args)
    if isinstance(node, sp.log):
        gap = Gap("it takes the logarithm of a number that is not positive")
        return by_sign(u, gap, gap, plain)
    if isinstance(node, sp.asin):
        gap = Gap("it takes asin or acos of a number outside [-1, 1]")
        return [
            (c, (sp.pi / 2 if value(u, c.inside()) > 0 else -sp.pi / 2) if e is None else e)
            for c, e in by_sign((1 - u) * (1 + u), gap, None, plain)
        ]
    if isinstance(node, sp.Pow) and not (args[1].is_Integer and args[1] > 0):
        negative = plain if args[1].is_Integer else Gap("it takes a root of a negative number")
        at_zero = (sp.S.One, sp.S.Zero, Gap("it divides by zero"))
        return [
            piece
            for c, e in by_sign(u, negative, None, plain)
            for piece in (
                [(part, at_zero[s]) for part, s in signs(args[1], c, doubts)]
                if e is None
                else [(c, e)]
            )
        ]
    return [(cell, plain)]


def _steps(u: sp.Expr, cell: Cell, doubts: list[Cell]) -> Iterator[Piece]:
    """floor(u) as constant pieces."""
    for part, direction in signs(u.diff(X), cell, doubts) if not cell.is_point else [(cell, 0)]:
        cuts = []
        if direction:
            low, high = sorted((ends.limit(u, part.low, 1), ends.limit(u, part.high, -1)))
            if not (low.is_finite and high.is_finite):
                raise TooComplex(ends.ENDLESS)
            if 2 * (float(high) - float(low)) > MAX_CELLS:
                raise TooComplex(TOO_MANY)
            levels = map(Real.of, range(int(float(low)) - 1, int(float(high)) + 2))
            cuts = [solve_monotone(u, part, n, direction) for n in levels if low < n < high]
        for step in part.cut(cuts):
            floor = BALLS.operations["floor"](value(u, step.inside()))
            yield step, sp.Integer(int(floor.unique_fmpz()))


def defined(pieces: list[Piece]) -> list[Piece]:
    """The pieces, after checking that the formula has a value on each."""
    gaps = [(cell, expr) for cell, expr in pieces if isinstance(expr, Gap)]
    if gaps:
        cell, gap = min(gaps, key=lambda piece: piece[0].is_point)
        raise Undefined(gap.name, cell)
    return pieces
