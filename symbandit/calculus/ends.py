"""Proves the sign of a smooth formula next to a singular or infinite end of its cell.

Each factor must be shown to have no zero there: by its exact roots if it is a polynomial, by
interval bounds, or by its order of growth. Failing those, a factor whose derivative has no zero is
monotone, and so lies between its value at the inner point and its limit at the end.
"""

import sympy as sp

from symbandit.calculus import balls
from symbandit.calculus.cells import Cell
from symbandit.calculus.core import Undecided, X
from symbandit.calculus.enclosures import Span, enclose, span
from symbandit.calculus.factors import factors
from symbandit.calculus.growth import Growth
from symbandit.calculus.limits import limit
from symbandit.calculus.polynomials import as_polynomial, polynomial_roots
from symbandit.calculus.real import Real
from symbandit.calculus.saturation import with_tails
from symbandit.calculus.work import spend

_MAX_SIZE = 150


def swings(expr: sp.Expr, over: Span) -> bool:
    """Whether the formula holds a wave whose phase is unbounded on the range."""
    phases = [enclose(wave.args[0], over) for wave in expr.atoms(sp.sin, sp.cos)]
    return not all(phase.is_bounded for phase in phases)


def keeps_sign(expr: sp.Expr, end: Real, inner: Real, depth: int) -> bool:
    """Try to prove that `expr` has no zero between `inner` and `end`, by `depth` derivatives."""
    over, growth = span(end.ball, inner.ball), Growth(end, inner.ball)

    def has_no_zero(product: sp.Expr, depth: int) -> bool:
        return all(n < 0 or not g.has(X) or definite(g, depth) for g, n in factors(product))

    def definite(g: sp.Expr, depth: int) -> bool:
        if (polynomial := as_polynomial(g)) is not None:
            sliver = Cell(*sorted((end, inner)))
            return not any(map(sliver.holds, polynomial_roots(polynomial)))
        if enclose(g, over).sign.is_strict or growth.sign(g).is_strict:
            return True
        size = sum(1 for _ in sp.preorder_traversal(g))
        if not depth or size > _MAX_SIZE or swings(g, over):
            return False
        # Leading terms cancel. A monotone formula still lies between its value and its limit.
        spend(100 * size)  # SymPy is that much slower than Arb
        if not has_no_zero(g.diff(X), depth - 1):
            return False
        try:
            last = balls.sign(limit(g, end, inner.ball).ball)
        except Undecided:
            return False
        return last in (balls.Sign.ZERO, balls.sign(balls.value(g, inner.ball)))

    return has_no_zero(with_tails(expr, over), depth)
